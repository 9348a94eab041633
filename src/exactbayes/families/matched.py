"""A family whose conjugate form, if it has one, is recognised in the formula of its density."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.families.base import ConjugateFamily, Values
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import Apply, Expression, names_in
from exactbayes.priors import ConjugatePrior
from exactbayes.statistics import Rows, Statistics, Term
from exactbayes.statistics.scatter import Scatter

if TYPE_CHECKING:
    from exactbayes.families.derived.closed_form import ClosedForm


class Matched(ConjugateFamily):
    @cached_property
    def _form(self) -> "ClosedForm | None":
        return _closed_form(self.bound_likelihood)

    @property
    def required_form(self) -> "ClosedForm":
        assert self._form is not None
        return self._form

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None:
        return None if self._form is None else self._form.member

    def reduce(self, rows: Rows, values: Values) -> Statistics:
        return self.required_form.reduce(rows, values)

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        return None if self._form is None else self._form.scatter(rows, values)

    def size(self, statistics: Any, scatter: Scatter | None) -> Term:
        if self._form is None or self._form.terms is not None:
            return statistics.n
        return self._form.relative.size(statistics, scatter)

    def named(self, statistics: Any) -> dict[str, Term]:
        return self.required_form.relative.named(statistics)

    def shortfalls(self, hyperparameter: str, statistics: Any) -> dict[str, Term]:
        return self.required_form.relative.shortfalls(hyperparameter, statistics)

    def predictive(self, posterior: Any, values: Values) -> Distribution | None:
        # A new row may have other numbers than the rows that were fitted.
        same = all(
            not np.ndim(values[role]) and values[role] == evaluate(formula, {})
            for role, formula in self.formulas.items()
            if role in values and not names_in(formula)
        )
        form = self._form if same else _closed_form(self.likelihood)
        return None if form is None else form.predictive(posterior, values)


def _closed_form(likelihood: Likelihood) -> "ClosedForm | None":
    if len(likelihood.parameters) > 2:
        return None
    from exactbayes.families.derived.matching import closed_form

    return closed_form(replace(likelihood, density=_without_logistic(likelihood.density)))


def _without_logistic(node: Expression) -> Expression:
    """The update rules know a log-odds by its exponential."""
    if not isinstance(node, Apply):
        return node
    operands = tuple(map(_without_logistic, node.operands))
    if node.operator == "logistic":
        return filled("exp(u) / (1 + exp(u))", operands)
    return Apply(node.operator, operands)
