"""Waiting times: the gamma likelihood and the exponential."""

from exactbayes.distributions import BetaPrime
from exactbayes.families.base import Family, JeffreysPrior, Slot, Values
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.numerics.domains import NON_NEGATIVE, POSITIVE
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Events, Rows, Term


def _rate_slot(keyword_only: bool) -> Slot:
    noun = "the factor on a rate or scale"
    return Slot("factor", noun, POSITIVE, ("rate", "scale"), "scaled", keyword_only)


class _Waiting(Family):
    def _rate_factor(self, values: Values) -> Term:
        return self.arguments[-1].as_rate(values["factor"])

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        return GammaPrior(self.parameters[0], self.arguments[-1].power, shape=0.0, rate=0.0)

    def predictive(self, posterior: GammaPrior, values: Values) -> BetaPrime:
        scale = posterior.rate / self._rate_factor(values)
        return BetaPrime(values.get("shape", 1), posterior.shape, scale=scale)

    def named(self, statistics: Events) -> dict[str, Term]:
        return {"events": statistics.a, "exposure": statistics.b}

    def shortfalls(self, hyperparameter: str, statistics: Events) -> dict[str, Term]:
        if hyperparameter == "shape":
            return {"too few rows": True}
        return {"a total of 0": statistics.b == 0, "too small a total": True}


class Exponential(_Waiting):
    """`t ~ Exponential(rate)` or `t ~ Exponential(scale=mean)`."""

    outcome = Slot("x", "an Exponential value", NON_NEGATIVE)
    slots = (_rate_slot(keyword_only=False),)

    @property
    def likelihood(self) -> Likelihood:
        by_rate = self.arguments[0].keyword == "rate"
        density = "rate * exp(-rate * x)" if by_rate else "exp(-x / scale) / scale"
        return self._written(density, "(0, inf)", "(0, inf)")

    def reduce(self, rows: Rows, values: Values) -> Events:
        factor = self._rate_factor(values)
        return Events.reduce(rows, 1.0, factor * values["x"], rows.operations.log(factor))


class Gamma(_Waiting):
    """`t ~ Gamma(shape=k, rate=r)`, or with `scale=`. It is conjugate if the shape is known."""

    outcome = Slot("x", "a Gamma value", POSITIVE)
    slots = (
        Slot("shape", "a Gamma shape", POSITIVE, ("shape",), "alone"),
        _rate_slot(keyword_only=True),
    )

    @property
    def likelihood(self) -> Likelihood:
        by_rate = self.arguments[1].keyword == "rate"
        kernel = "rate**shape * exp(-rate * x)" if by_rate else "exp(-x / scale) / scale**shape"
        return self._written(f"{kernel} * x**(shape - 1) / gamma(shape)", *["(0, inf)"] * 3)

    def reduce(self, rows: Rows, values: Values) -> Events:
        ops, x, shape = rows.operations, values["x"], values["shape"]
        factor = self._rate_factor(values)
        exposure = factor * x
        if rows.are_small(shape):
            normaliser = shape * ops.log(factor) - ops.log_gamma(shape)
            return Events.reduce(rows, shape, exposure, (shape - 1.0) * ops.log(x) + normaliser)
        # The gamma density is shape / x times the Poisson mass at the shape.
        log_ratio = ops.log(shape) - ops.log(x)
        return Events.reduce_anchored(
            rows, shape, exposure, lambda rate: ops.log_poisson(shape, rate * exposure) + log_ratio
        )

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        shape, rate = self.arguments
        if shape.unknown is None:
            return super().jeffreys_prior(joint)
        information = (
            "shape * polygamma(1, shape) - 1" if joint and rate.unknown else "polygamma(1, shape)"
        )
        return self._in_unknowns(f"sqrt({information}) / {rate.keyword}")
