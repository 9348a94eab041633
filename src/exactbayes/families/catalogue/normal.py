"""Measurements with normal errors."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from exactbayes import distributions
from exactbayes.families import regression
from exactbayes.families.base import (
    ConjugateFamily,
    Density,
    Entry,
    Family,
    Slot,
    Values,
)
from exactbayes.families.regression import SPREAD, Regression
from exactbayes.formulas.parser import Call
from exactbayes.numerics.domains import REAL
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.priors import GammaPrior, NormalGammaPrior, NormalPrior
from exactbayes.statistics import Events, Moments, Rows, Term
from exactbayes.statistics.moments import unless_underflowed
from exactbayes.statistics.scatter import GammaScatter, NormalScatter, Scatter

_Rule = NormalPrior | GammaPrior | NormalGammaPrior
_SPREAD_UPDATE = "shape + n/2, scale + Σx²/2"
_JOINT_UPDATE = (
    "(kappa·mu + Σx)/(kappa + n), kappa + n, shape + n/2, "
    "scale + Σ(x − x̄)²/2 + kappa·n·(x̄ − mu)²/2(kappa + n)"
)
_DENSITIES = {
    "sigma": "exp(-(x - mu)**2 / (2 * sigma**2)) / (sigma * sqrt(2 * pi))",
    "variance": "exp(-(x - mu)**2 / (2 * variance)) / sqrt(2 * pi * variance)",
    "precision": "sqrt(precision / (2 * pi)) * exp(-precision * (x - mu)**2 / 2)",
}
_INFORMATION = {
    "sigma": {"mu": "1 / sigma**2", "sigma": "2"},
    "variance": {"mu": "1 / variance", "variance": "1 / 2"},
    "precision": {"mu": "precision", "precision": "1 / 2"},
}
_SCORES = {
    "sigma": "(x - mu) / sigma",
    "variance": "(x - mu) / sqrt(variance)",
    "precision": "(x - mu) * sqrt(precision)",
}


class Normal(ConjugateFamily):
    """`y ~ Normal(mu, sigma)`, with the mean, the spread or both unknown."""

    outcome = Slot("x", "a Normal value", REAL)
    slots: ClassVar[tuple[Slot, ...]] = (
        Slot("mean", "a Normal mean", REAL, ("mu", "mean"), "alone", synonyms=("median",)),
        SPREAD,
    )
    entries: ClassVar[tuple[Entry, ...]] = (
        Entry("Normal(mu, se)", "Normal", "precisions add and weight the means", "Normal", "1"),
        Entry("Normal(0, s)", "RootInverseGamma", _SPREAD_UPDATE, "StudentT", "1/s"),
        Entry("Normal(0, variance=v)", "InverseGamma", _SPREAD_UPDATE, "StudentT", "1/v"),
        Entry("Normal(0, precision=t)", "Gamma", "shape + n/2, rate + Σx²/2", "StudentT", "1/t"),
        Entry("Normal(mu, s)", "NormalInverseGamma", _JOINT_UPDATE, "StudentT", "1/s"),
        *regression.ENTRIES,
    )

    @classmethod
    def from_call(
        cls, responses: tuple[str, ...], call: Call, columns: tuple[str, ...]
    ) -> Family | None:
        # A subclass has another density, so a linear mean does not make it this regression.
        return Regression.from_call(responses, call, columns) if cls is Normal else None

    def density(self) -> Density:
        keyword = self.arguments[1].keyword
        tail = f"normaltail({_SCORES[keyword]})"
        return Density(_DENSITIES[keyword], "(-inf, inf)", tail, _INFORMATION[keyword])

    def reduce(self, rows: Rows, values: Values) -> Moments | Events:
        ops, (mean, spread) = rows.operations, self.arguments
        precision = spread.as_rate(values["spread"])
        log_constant = (ops.log(precision) - LOG_TWO_PI) / 2
        if mean.unknown:
            return Moments.reduce(rows, values["x"], precision, log_constant)
        deviation = values["x"] - values["mean"]
        events = Events.reduce(rows, 0.5, precision / 2 * deviation * deviation, log_constant)
        varied = rows.max(ops.functions["abs"](deviation)) > 0
        return replace(events, b=unless_underflowed(rows, events.b, varied))

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        mean, spread = self.arguments
        if mean.unknown and spread.unknown:
            return None
        precision = spread.as_rate(values["spread"])
        if mean.unknown:
            return NormalScatter.of_values(rows, values["x"], precision)
        deviation = values["x"] - values["mean"]
        return GammaScatter.reduce(rows, 0.5, precision / 2 * deviation * deviation)

    def jeffreys_prior(self, joint: bool) -> _Rule:
        mean, spread = self.arguments
        if spread.unknown is None:
            return NormalPrior(self.parameters[0], precision=0.0)
        if mean.unknown is None:
            return GammaPrior(spread.unknown, spread.power, shape=0.0, rate=0.0)
        # 1/σ² by the joint rule, and 1/σ by the separate ones
        scale = GammaPrior(spread.unknown, spread.power, shape=0.0 if joint else -0.5, rate=0.0)
        return NormalGammaPrior(NormalPrior(mean.unknown, precision=0.0), scale)

    def predictive(self, posterior: _Rule, values: Values) -> distributions.Distribution:
        noise = 1 / self.arguments[1].as_rate(values["spread"])
        if isinstance(posterior, NormalPrior):
            return distributions.Normal(posterior.centre, np.sqrt(noise + 1 / posterior.precision))
        if isinstance(posterior, GammaPrior):
            centre, spread = values["mean"], posterior
        else:
            centre, spread = posterior.mean.centre, posterior.spread
            noise = noise + 1 / posterior.mean.precision
        scale = np.sqrt(spread.rate / spread.shape * noise)
        return distributions.StudentT(2 * spread.shape, loc=centre, scale=scale)

    def named(self, statistics: Moments | Events) -> dict[str, Term]:
        if isinstance(statistics, Events):
            return {"sum_of_squares": 2 * statistics.b}
        return {
            "weight": statistics.weight,
            "mean": statistics.mean,
            "sum_of_squares": statistics.squares,
        }

    def shortfalls(self, hyperparameter: str, statistics: Moments | Events) -> dict[str, Term]:
        if hyperparameter != "rate":
            return {"only one row": statistics.n == 1, "too few rows": True}
        if isinstance(statistics, Events):
            return {"no row off the mean": statistics.b == 0, "too little spread": True}
        equal = {
            "only one row": statistics.n == 1,
            "rows that are all equal": statistics.squares == 0,
        }
        return {**equal, "too little spread": True}
