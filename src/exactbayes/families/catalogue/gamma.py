"""Waiting times: the gamma likelihood and the exponential."""

from exactbayes.distributions import BetaPrime
from exactbayes.families.base import (
    Density,
    Entry,
    JeffreysPrior,
    Slot,
    Values,
)
from exactbayes.families.gamma_rule import GammaRule
from exactbayes.numerics.domains import NON_NEGATIVE, POSITIVE
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Events, Operations, Rows, Term


def _rate_slot(keyword_only: bool) -> Slot:
    noun = "the factor on a rate or scale"
    return Slot("factor", noun, POSITIVE, ("rate", "scale"), "scaled", keyword_only)


class _Waiting(GammaRule):
    def _rate_factor(self, values: Values) -> Term:
        return self.arguments[-1].as_rate(values["factor"])

    def exposure(self, ops: Operations, values: Values) -> Term:
        return self._rate_factor(values) * values["x"]

    def predictive(self, posterior: GammaPrior, values: Values) -> BetaPrime:
        scale = posterior.rate / self._rate_factor(values)
        return BetaPrime(self.count(values), posterior.shape, scale=scale)


class Exponential(_Waiting):
    """`t ~ Exponential(rate)` or `t ~ Exponential(scale=mean)`."""

    outcome = Slot("x", "an Exponential value", NON_NEGATIVE)
    slots = (_rate_slot(keyword_only=False),)
    stays_conjugate_if_censored = True
    entries = (
        Entry("Exponential(rate)", "Gamma", "shape + n, rate + Σx", "BetaPrime", "1/rate"),
        Entry("Exponential(scale=m)", "InverseGamma", "shape + n, scale + Σx", "BetaPrime", "1/m"),
    )

    def density(self) -> Density:
        if self.arguments[0].keyword == "rate":
            return Density("rate * exp(-rate * x)", "(0, inf)", "exp(-rate * x)", {"rate": "1"})
        return Density("exp(-x / scale) / scale", "(0, inf)", "exp(-x / scale)", {"scale": "1"})

    def log_constant(self, ops: Operations, values: Values) -> Term:
        return ops.log(self._rate_factor(values))


class GammaRows(GammaRule):
    """Rows whose exposure, a multiple of x or of 1 / x, is a gamma variable of known shape."""

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        """The separate rules ignore that the rate is estimated too, and overstate the shape."""
        if len(self.parameters) < 2:
            return None
        formula = f"sqrt(polygamma(1, shape) - 1 / shape) / {self.arguments[1].keyword}"
        return self._in_unknowns(formula), "reference"

    def jeffreys_formula(self, joint: bool) -> str:
        information = "shape * polygamma(1, shape) - 1" if joint else "polygamma(1, shape)"
        return f"sqrt({information}) / {self.arguments[1].keyword}"

    def _information(self, is_rate: bool) -> dict[str, str]:
        other = self.arguments[1].keyword
        own = {"shape": "shape**2 * polygamma(1, shape)", other: "shape"}
        return own | {f"shape {other}": "-shape" if is_rate else "shape"}

    def count(self, values: Values) -> Term:
        return values["shape"]

    def reduce(self, rows: Rows, values: Values) -> Events:
        ops, shape = rows.operations, values["shape"]
        if rows.are_small(shape):
            return super().reduce(rows, values)
        # The density is shape / x times the Poisson mass at the shape.
        exposure, log_ratio = self.exposure(ops, values), ops.log(shape) - ops.log(values["x"])
        return Events.reduce_anchored(
            rows, shape, exposure, lambda rate: ops.log_poisson(shape, rate * exposure) + log_ratio
        )


class Gamma(_Waiting, GammaRows):
    """`t ~ Gamma(shape=k, rate=r)`, or with `scale=`. It is conjugate if the shape is known."""

    outcome = Slot("x", "a Gamma value", POSITIVE)
    slots = (
        Slot("shape", "a Gamma shape", POSITIVE, ("shape",), "alone"),
        _rate_slot(keyword_only=True),
    )
    entries = (
        Entry("Gamma(shape=3, rate=r)", "Gamma", "shape + 3n, rate + Σx", "BetaPrime", "1/r"),
        Entry("Gamma(3, scale=s)", "InverseGamma", "shape + 3n, scale + Σx", "BetaPrime", "1/s"),
        Entry(
            "Gamma(shape=k, rate=r)",
            jeffreys="sqrt(polygamma(1, k))/r; the default is sqrt(polygamma(1, k) - 1/k)/r",
        ),
    )

    def density(self) -> Density:
        by_rate = self.arguments[1].keyword == "rate"
        kernel = "rate**shape * exp(-rate * x)" if by_rate else "exp(-x / scale) / scale**shape"
        tail = "gammatail(shape, rate * x)" if by_rate else "gammatail(shape, x / scale)"
        density = f"{kernel} * x**(shape - 1) / gamma(shape)"
        return Density(density, "(0, inf)", tail, self._information(by_rate))

    def log_constant(self, ops: Operations, values: Values) -> Term:
        shape = values["shape"]
        normaliser = shape * ops.log(self._rate_factor(values)) - ops.log_gamma(shape)
        return (shape - 1.0) * ops.log(values["x"]) + normaliser
