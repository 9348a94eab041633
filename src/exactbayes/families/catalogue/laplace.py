"""Measurements with double-exponential errors."""

from exactbayes.distributions import DoubleLomax
from exactbayes.families.base import (
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.gamma_rule import GammaRule
from exactbayes.numerics.domains import POSITIVE, REAL
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Operations, Term


class Laplace(GammaRule):
    """`y ~ Laplace(loc, scale)`. It is conjugate if the location is known."""

    outcome = Slot("x", "a Laplace value", REAL)
    slots = (
        Slot("loc", "a Laplace location", REAL, ("loc",), "alone"),
        Slot("factor", "the factor on a scale", POSITIVE, ("scale",), "scaled"),
    )
    no_exposure = "no row off the location"
    entries = (
        Entry("Laplace(0, s)", "InverseGamma", "shape + n, scale + Σ abs(x)", "DoubleLomax", "1/s"),
        Entry("Laplace(m, s)", jeffreys="1/s"),
    )

    def density(self) -> Density:
        density = "exp(-abs(x - loc) / scale) / (2 * scale)"
        tail = "exp(-max(x - loc, 0) / scale) * (1 - exp(min(x - loc, 0) / scale) / 2)"
        return Density(density, "(-inf, inf)", tail, {"loc": "1 / scale**2", "scale": "1"})

    def exposure(self, ops: Operations, values: Values) -> Term:
        return ops.functions["abs"](values["x"] - values["loc"]) / values["factor"]

    def log_constant(self, ops: Operations, values: Values) -> Term:
        return ops.log(0.5 / values["factor"])

    def jeffreys_formula(self, joint: bool) -> str:
        return "1 / scale**2" if joint else "1 / scale"

    def predictive(self, posterior: GammaPrior, values: Values) -> DoubleLomax:
        scale = posterior.rate * values["factor"]
        return DoubleLomax(posterior.shape, loc=values["loc"], scale=scale)
