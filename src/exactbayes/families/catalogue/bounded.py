"""Families whose support ends at a parameter."""

from dataclasses import dataclass
from typing import Any

from exactbayes.distributions import DoublePareto
from exactbayes.errors import NotRegularError
from exactbayes.families.base import (
    Check,
    ConjugateFamily,
    ConjugateForm,
    Density,
    Entry,
    Family,
    JeffreysPrior,
    Slot,
    Values,
)
from exactbayes.families.gamma_rule import GammaRule
from exactbayes.formulas.tree import Name
from exactbayes.numerics.domains import NON_NEGATIVE, POSITIVE, Domain
from exactbayes.priors import ConjugatePrior
from exactbayes.priors.conjugate.pareto import ParetoPrior
from exactbayes.statistics import Operations, Rows, Term
from exactbayes.statistics.extremes import Extremes

_ZERO = Domain("0; subtract any other lower end from the column", lambda x: x == 0)
_RULE = "scale-invariant"


def _not_regular(family: Family, end: str) -> NotRegularError:
    return NotRegularError(
        f"the support of {family} depends on {Name(end)}, so there is no Fisher information and no "
        f"Jeffreys prior. Leave the prior out for the default, 1/{Name(end)}, or give another."
    )


class Uniform(ConjugateFamily):
    """`y ~ Uniform(0, theta)`."""

    outcome = Slot("x", "a Uniform value", NON_NEGATIVE)
    slots = (
        Slot("lower", "a Uniform's lower end", _ZERO, ("lower",)),
        Slot("upper", "a Uniform's upper end", POSITIVE, ("upper",), "alone"),
    )
    entries = (
        Entry(
            "Uniform(0, theta)",
            "Pareto",
            "shape + n, max(minimum, x)",
            "DoublePareto",
            "none; the default is 1/theta",
        ),
    )

    def density(self) -> Density:
        return Density("1 / upper", "(0, upper)", "1 - x / upper")

    def reduce(self, rows: Rows, values: Values) -> Extremes:
        return Extremes.reduce(rows, 1.0, values["x"], 0.0)

    @property
    def conjugate(self) -> ParetoPrior:
        return ParetoPrior.scale_invariant(self.parameters[0], side=1)

    def default_prior(self) -> tuple[JeffreysPrior, str]:
        return self.conjugate, _RULE

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        raise _not_regular(self, self.parameters[0])

    def reference_prior(self, of: str) -> JeffreysPrior:
        """That of any scale, whether or not it has an information."""
        return self.conjugate

    def predictive(self, posterior: ParetoPrior, values: Values) -> DoublePareto:
        return DoublePareto(1.0, posterior.shape, scale=posterior.bound)

    def named(self, statistics: Extremes) -> dict[str, Term]:
        return {"greatest": statistics.reach}

    def shortfalls(self, hyperparameter: str, statistics: Extremes) -> dict[str, Term]:
        return {"too few rows" if hyperparameter == "shape" else "no row above 0": True}


@dataclass(frozen=True)
class _ParetoMinimum:
    """The conjugate form where the shape is known and the minimum is not."""

    keeps_rows = False

    def reduce(self, rows: Rows, values: Values) -> Extremes:
        ops, x, shape = rows.operations, values["x"], values["shape"]
        return Extremes.reduce(rows, shape, -1.0 * x, (-1.0 - shape) * ops.log(x) + ops.log(shape))

    def predictive(self, posterior: ParetoPrior, values: Values) -> DoublePareto:
        return DoublePareto(posterior.shape, values["shape"], scale=posterior.bound)

    def named(self, statistics: Extremes) -> dict[str, Term]:
        return {"total_shape": statistics.exponent, "least": 0.0 - statistics.reach}

    def shortfalls(self, hyperparameter: str, statistics: Extremes) -> dict[str, Term]:
        return {"too few rows": True}


class Pareto(GammaRule):
    """`y ~ Pareto(shape=a, minimum=m)`. It is conjugate if either is known."""

    outcome = Slot("x", "a Pareto value", POSITIVE)
    slots = (
        Slot("shape", "a Pareto shape", POSITIVE, ("shape",), "alone"),
        Slot("minimum", "a Pareto minimum", POSITIVE, ("minimum",), "alone"),
    )
    rule_position = 0
    stays_conjugate_if_censored = True
    no_exposure = "no row above the minimum"
    entries = (
        Entry("Pareto(a, minimum=2)", "Gamma", "shape + n, rate + Σ log(x/2)", "", "1/a"),
        Entry(
            "Pareto(3, minimum=m)",
            "PowerLaw",
            "shape + 3n, min(maximum, x)",
            "DoublePareto",
            "none; the default is 1/m",
        ),
        Entry("Pareto(shape=a, minimum=m)", jeffreys="none; the default is 1/(a*m)"),
    )

    @property
    def _end(self) -> str | None:
        """The minimum's name, if it is unknown."""
        return self.arguments[1].unknown

    def density(self) -> Density:
        density = "shape * minimum**shape / x**(shape + 1)"
        return Density(density, "(minimum, inf)", "(minimum / x)**shape", {"shape": "1"})

    def joint_checks(self, values: Values) -> list[Check]:
        rule = "{x} is below the minimum, {minimum}; a Pareto value is at least its minimum"
        return [] if self._end else [Check(values["x"] >= values["minimum"], rule)]

    def exposure(self, ops: Operations, values: Values) -> Term:
        return ops.log(values["x"] / values["minimum"])

    def log_constant(self, ops: Operations, values: Values) -> Term:
        return -1.0 * ops.log(values["x"])

    @property
    def conjugate_form(self) -> ConjugateForm:
        return _ParetoMinimum() if self._end else self

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None:
        if self.parameters == (self._end,):
            return ParetoPrior.scale_invariant(self.parameters[0], side=-1)
        return super().conjugate

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        if not self._end:
            return None
        return self.conjugate or self._in_unknowns("1 / shape / minimum"), _RULE

    def reference_prior(self, of: str) -> JeffreysPrior:
        if self.parameters == (self._end,):
            return ParetoPrior.scale_invariant(of, side=-1)
        return super().reference_prior(of)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        if self._end:
            raise _not_regular(self, self._end)
        return super().jeffreys_prior(joint)
