"""Lifetimes with a hazard that is a power of age."""

from exactbayes.distributions import PowerBetaPrime
from exactbayes.families.base import (
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.catalogue.location_scale import DIGAMMA_OF_2
from exactbayes.families.gamma_rule import GammaRule
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import names_in
from exactbayes.numerics.domains import POSITIVE
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Operations, Term


class Weibull(GammaRule):
    """`t ~ Weibull(shape=k, scale=s)`. The scale has a conjugate prior if the shape is a number."""

    outcome = Slot("x", "a Weibull value", POSITIVE)
    slots = (
        Slot("shape", "a Weibull shape", POSITIVE, ("shape",), "alone"),
        Slot("factor", "the factor on a scale", POSITIVE, ("scale",), "scaled", keyword_only=True),
    )
    stays_conjugate_if_censored = True
    may_underflow = True
    entries = (
        Entry(
            "Weibull(3, scale=s)", "PowerGamma", "shape + n, rate + Σx³", "PowerBetaPrime", "1/s"
        ),
        Entry("Weibull(shape=k, scale=s)", jeffreys="1/(k*s)"),
    )

    def density(self) -> Density:
        density = "shape / scale * (x / scale)**(shape - 1) * exp(-(x / scale)**shape)"
        information = {
            "shape": f"{DIGAMMA_OF_2}**2 + pi**2 / 6",
            "scale": "shape**2",
            "shape scale": f"-{DIGAMMA_OF_2} * shape",
        }
        return Density(density, "(0, inf)", "exp(-(x / scale)**shape)", information)

    @property
    def power(self) -> float | None:
        shape = self.arguments[0].known
        return None if names_in(shape) else -1 / float(evaluate(shape, {}))

    def exposure(self, ops: Operations, values: Values) -> Term:
        return (values["x"] / values["factor"]) ** values["shape"]

    def log_constant(self, ops: Operations, values: Values) -> Term:
        shape = values["shape"]
        normaliser = ops.log(shape) - shape * ops.log(values["factor"])
        return (shape - 1.0) * ops.log(values["x"]) + normaliser

    def predictive(self, posterior: GammaPrior, values: Values) -> PowerBetaPrime:
        power = 1 / values["shape"]
        scale = values["factor"] * posterior.rate**power
        return PowerBetaPrime(1.0, posterior.shape, scale=scale, power=power)

    def jeffreys_formula(self, joint: bool) -> str:
        return "1 / scale" if joint else "1 / shape / scale"
