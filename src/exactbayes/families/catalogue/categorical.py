"""Labels, one to a row or as columns of counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from exactbayes.distributions import DirichletMultinomial
from exactbayes.errors import ModelError, quote
from exactbayes.families.base import (
    Argument,
    Check,
    ConjugateFamily,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.roles import Quantity
from exactbayes.formulas.parser import Call
from exactbayes.formulas.tree import ONE, Expression, Name
from exactbayes.numerics.domains import COUNT, EXACT_COUNT, PROBABILITY
from exactbayes.priors.conjugate.dirichlet import DirichletPrior
from exactbayes.statistics import Rows, Term
from exactbayes.statistics.counts import Counts, RowCount
from exactbayes.statistics.scatter import BinomialScatter

_SHARED = ("DirichletMultinomial", "Dirichlet(0.5)")


class _Shares(ConjugateFamily):
    outcome = Slot("x", "a Multinomial count", COUNT)
    # The model does not name the number of draws. `predictive` takes it, and by default it is 1.
    slots = (
        Slot("n", "the number of draws", EXACT_COUNT),
        Slot("p", "a probability", PROBABILITY, ("p",), unknown="alone"),
    )

    @classmethod
    def _read_arguments(cls, call: Call, columns: tuple[str, ...]) -> tuple[Argument, ...]:
        given = [*call.positional, *call.keywords.values()]
        if len(given) != 1 or call.keywords.keys() - {"p"} or not isinstance(given[0], Name):
            raise ModelError(
                f"{call.name} takes one argument, a new name for the labels' probabilities. "
                f"Write {call.name}(p)."
            )
        if given[0].name in columns:
            raise ModelError(
                f"{call.name} has no unknown parameter left: the table has a column "
                f"{quote(given[0].name)}. Give the parameter another name, such as theta."
            )
        return Argument("n", None, ONE), Argument("p", given[0].name, ONE)

    def why_no_density(self) -> str:
        return (
            f"the model {self} has only its closed form, so its prior must be a Dirichlet, "
            "'jeffreys', 'flat' or 'haldane'. Write one such as 'Dirichlet(2)'."
        )

    def predictive(self, posterior: DirichletPrior, values: Values) -> Any:
        return DirichletMultinomial.over(posterior.labels, values["n"], posterior.alpha)

    def size(self, statistics: Counts, scatter: object) -> Term:
        return statistics.counts.sum(axis=-1)

    def quantity(self, name: str) -> Quantity:
        label = name.removeprefix(f"{self.parameters[0]}[").removesuffix("]")
        return Quantity("shares", f"share of {label}", is_probability=True)

    def named(self, statistics: Counts) -> dict[str, Term]:
        return {f"count[{x}]": statistics.counts[..., k] for k, x in enumerate(statistics.labels)}

    def shortfalls(self, hyperparameter: str, statistics: Counts) -> dict[str, Term]:
        absent = {quote(x): statistics.counts[..., k] == 0 for k, x in enumerate(statistics.labels)}
        return {
            f"no count of {hyperparameter}": absent.get(hyperparameter, True),
            f"too small a count of {hyperparameter}": True,
        }


class Categorical(_Shares):
    """`colour ~ Categorical(p)`. Engines count its rows with the label as one more group key."""

    entries = (Entry("Categorical(p)", "Dirichlet", "alpha + each label's rows", *_SHARED),)

    @classmethod
    def from_call(cls, responses: tuple[str, ...], call: Call, columns: tuple[str, ...]) -> Self:
        if len(responses) > 1:
            raise ModelError(
                f"Categorical describes one column of labels, not {len(responses)}. "
                "For columns of counts, write Multinomial(p)."
            )
        return cls(responses[0], cls._read_arguments(call, columns))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return (self.response,)

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        return {"n": ONE}

    def checks(self, values: Values) -> list[Check]:
        return []

    def jeffreys_prior(self, joint: bool) -> DirichletPrior:
        return DirichletPrior(self.parameters[0], 0.5)

    def reduce(self, rows: Rows, values: Values) -> RowCount:
        return RowCount(rows.sum(1.0))

    def __repr__(self) -> str:
        return f"{Name(self.response)} ~ Categorical({self.arguments[1]})"


@dataclass(frozen=True, repr=False)
class Multinomial(_Shares):
    """`(a, b, c) ~ Multinomial(p)`. The labels are the columns' names, in that order."""

    entries = (Entry("Multinomial(p)", "Dirichlet", "alpha + each column's sum", *_SHARED),)

    responses: tuple[str, ...]

    @classmethod
    def from_call(cls, responses: tuple[str, ...], call: Call, columns: tuple[str, ...]) -> Self:
        if len(set(responses)) < max(len(responses), 2):
            raise ModelError(
                f"Multinomial describes two or more different columns of counts, not "
                f"{quote(list(responses))}. Write (a, b, c) ~ Multinomial(p), or for one column "
                "of labels, Categorical(p)."
            )
        return cls(responses[0], cls._read_arguments(call, columns), responses)

    @cached_property
    def _roles(self) -> list[str]:
        return [f"x{k or ''}" for k in range(len(self.responses))]

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        return {**dict(zip(self._roles, map(Name, self.responses), strict=True)), "n": ONE}

    def checks(self, values: Values) -> list[Check]:
        rule = f"{self.outcome.noun} must be {COUNT.words}"
        return [Check(COUNT.holds(values[role]), f"{{{role}}}; {rule}") for role in self._roles]

    def jeffreys_prior(self, joint: bool) -> DirichletPrior:
        return DirichletPrior(self.parameters[0], 0.5, self.responses)

    def reduce(self, rows: Rows, values: Values) -> Counts:
        return Counts.reduce(rows, [values[role] for role in self._roles], self.responses)

    def scatter(self, rows: Rows, values: Values) -> BinomialScatter:
        """Of each label against the rest, on a last axis."""
        counts = [values[role] for role in self._roles]
        trials = sum(counts)
        each = [BinomialScatter.reduce(rows, x, trials - x).terms()[2:] for x in counts]
        sums = (np.stack(by_label, axis=-1) for by_label in zip(*each, strict=True))
        return BinomialScatter(rows.sum(1.0), 0.0, *sums)

    def __repr__(self) -> str:
        columns = ", ".join(str(Name(name)) for name in self.responses)
        return f"({columns}) ~ Multinomial({self.arguments[1]})"
