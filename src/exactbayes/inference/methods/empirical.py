"""Empirical Bayes: the closed form, under the conjugate prior that best explains the groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exactbayes.data.totals import Totals
from exactbayes.errors import ModelError
from exactbayes.families import Family
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.base import Method
from exactbayes.inference.methods.conjugate import Conjugate
from exactbayes.priors import NormalGammaPrior
from exactbayes.priors.choosing.empirical import Fittable, fitted_prior
from exactbayes.priors.parsing.specification import Choice
from exactbayes.statistics import Moments, Statistics


@dataclass(frozen=True, eq=False)
class Empirical(Conjugate):
    """Until it is fitted, `prior` is any member of the family."""

    has_clear_spread: bool = True

    @property
    def pools_groups(self) -> bool:
        return True

    @property
    def caution(self) -> str:
        doubt = (
            "the fitted prior's spread is uncertain, so intervals may be too narrow; "
            "prior='hierarchical' allows for that"
        )
        return "" if self.has_clear_spread else doubt

    def fitted_to(self, totals: Totals) -> Self:
        statistics = totals.statistics
        if not isinstance(rule := self.prior, Fittable):
            assert isinstance(rule, NormalGammaPrior)
            assert isinstance(statistics, Moments)
            raise ModelError(_unknown_spread(self.family, rule, statistics))
        prior, is_clear = fitted_prior(rule, statistics, totals.copies)
        return replace(self, prior=prior, has_clear_spread=is_clear)

    def with_weak_prior(self, statistics: Statistics) -> Method:
        """It is centred on the groups already."""
        return self

    def for_one_group(self, group: int) -> Method:
        return Conjugate(self.family, self.prior, Choice("", self.prior.joint()))


def _unknown_spread(family: Family, rule: NormalGammaPrior, statistics: Moments) -> str:
    """Each group has its own spread in this model, so sharing one is the user's decision."""
    spread, freedom = Name(rule.spread.name), np.maximum(statistics.n - 1, 0).sum()
    message = (
        f"an empirical prior for {Name(rule.mean.name)} needs a known spread, but {spread} in "
        f"{family} is not a column, so each group has an unknown one. Use "
        f"prior='hierarchical', under which the groups share one, or replace {spread} with a "
        "column of standard errors, or with a number"
    )
    if not (freedom > 0 and (squares := np.sum(statistics.squares)) > 0):
        return message + "."
    value = (freedom / squares) ** rule.spread.power
    value = np.log(value) if rule.spread.logged else value
    return f"{message}: pooled within the groups, {spread} is {value:.6g}."
