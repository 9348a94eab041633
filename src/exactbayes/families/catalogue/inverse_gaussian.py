"""The times at which a drifting Brownian motion first reaches a level."""

from exactbayes.families.base import Density, Entry, Slot, Values
from exactbayes.families.gamma_rule import GammaRule
from exactbayes.numerics.domains import POSITIVE
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.statistics import Operations, Term


class InverseGaussian(GammaRule):
    """`t ~ InverseGaussian(mu, shape)`. It is conjugate if the mean is known."""

    outcome = Slot("x", "an InverseGaussian value", POSITIVE)
    slots = (
        Slot("mean", "an InverseGaussian mean", POSITIVE, ("mu", "mean"), "alone"),
        Slot("shape", "an InverseGaussian shape", POSITIVE, ("shape",), "alone"),
    )
    no_exposure = "no row off the mean"
    entries = (
        Entry("InverseGaussian(1, k)", "Gamma", "shape + n/2, rate + Σ(x − 1)²/2x", "", "1/k"),
        Entry("InverseGaussian(mu, k)", jeffreys="1/(mu**1.5*k)"),
    )

    def density(self) -> Density:
        density = "sqrt(shape / (2 * pi * x**3)) * exp(-shape * x * (1 / x - 1 / mu)**2 / 2)"
        near, far = (f"normaltail(sqrt(shape / x) * (x / mu {sign} 1))" for sign in "-+")
        tail = f"{near} - exp(2 * shape / mu) * {far}"
        return Density(density, "(0, inf)", tail, {"mu": "shape / mu", "shape": "1 / 2"})

    def count(self, values: Values) -> Term:
        return 0.5

    def exposure(self, ops: Operations, values: Values) -> Term:
        relative = (values["x"] - values["mean"]) / values["mean"]
        return relative * relative / (2.0 * values["x"])

    def log_constant(self, ops: Operations, values: Values) -> Term:
        return -1.5 * ops.log(values["x"]) - LOG_TWO_PI / 2

    def jeffreys_formula(self, joint: bool) -> str:
        return "1 / mu**1.5 / sqrt(shape)" if joint else "1 / mu**1.5 / shape"
