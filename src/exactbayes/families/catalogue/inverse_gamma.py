"""Values whose reciprocals are gamma variables."""

from exactbayes.distributions import BetaPrime
from exactbayes.families.base import (
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.catalogue.gamma import GammaRows
from exactbayes.numerics.domains import POSITIVE
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Operations, Term


class InverseGamma(GammaRows):
    """`y ~ InverseGamma(shape=k, scale=s)`. It is conjugate if the shape is known."""

    outcome = Slot("x", "an InverseGamma value", POSITIVE)
    slots = (
        Slot("shape", "an InverseGamma shape", POSITIVE, ("shape",), "alone"),
        Slot("factor", "the factor on a scale", POSITIVE, ("scale",), "scaled"),
    )
    entries = (
        Entry("InverseGamma(3, scale=s)", "Gamma", "shape + 3n, rate + Σ1/x", "BetaPrime", "1/s"),
        Entry(
            "InverseGamma(shape=k, scale=s)",
            jeffreys="sqrt(polygamma(1, k))/s; the default is sqrt(polygamma(1, k) - 1/k)/s",
        ),
    )

    def density(self) -> Density:
        density = "scale**shape * exp(-scale / x) / (x**(shape + 1) * gamma(shape))"
        return Density(density, "(0, inf)", "gammacdf(shape, scale / x)", self._information(True))

    @property
    def power(self) -> float:
        return 1.0

    def exposure(self, ops: Operations, values: Values) -> Term:
        return values["factor"] / values["x"]

    def log_constant(self, ops: Operations, values: Values) -> Term:
        shape = values["shape"]
        normaliser = shape * ops.log(values["factor"]) - ops.log_gamma(shape)
        return (-1.0 - shape) * ops.log(values["x"]) + normaliser

    def predictive(self, posterior: GammaPrior, values: Values) -> BetaPrime:
        return BetaPrime(posterior.shape, values["shape"], scale=values["factor"] / posterior.rate)
