"""The rule for a purchase rate times a mean amount. Unlike the other rules, it approximates."""

from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn, Self

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.continuous.scaled_beta import ScaledBetaOrPrime
from exactbayes.errors import ModelError
from exactbayes.formulas.log_terms import Terms
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault
from exactbayes.statistics import Moments, Term

# Few skewed amounts usually lack the large ones, and then show too little spread. These two
# numbers widen it, and were chosen by the simulation in benchmarks/revenue_coverage.py.
_FOR_FEW, _FOR_SKEW = 4.0, 24.0
# An inverse gamma has almost no lower tail, so alone it would let one huge order pick the winner.
_FOR_OUTLIER = 2.0
# Amounts that add less than this share to the rate's variance are one price, rounded.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class RevenuePrior(ConjugatePrior[Moments]):
    """Jeffreys's priors for the rate and the mean amount. `squares` is relative to amount²."""

    is_exact: ClassVar[bool] = False
    has_formula: ClassVar[bool] = False

    name: str
    buyers: Term = 0.0
    others: Term = 0.0
    amount: Term = 1.0
    squares: Term = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def update(self, statistics: Moments) -> Self:
        buyers = statistics.weight
        amount = np.where(buyers > 0, statistics.mean, 1.0)
        others, squares = np.maximum(statistics.n - buyers, 0), statistics.squares / amount / amount
        return replace(self, buyers=buyers, others=others, amount=amount, squares=squares)

    def faults(self) -> list[Fault]:
        return [
            Fault(np.less_equal(self.buyers, 0), "buyers", "the mean amount → 0 or ∞"),
            Fault(np.less_equal(self.buyers, 1), "buyers", "the spread of the amounts → ∞"),
        ]

    def _amount_variance(self) -> tuple[Array, Array]:
        """The variance of the mean amount over its square: as seen, and widened."""
        spread = np.divide(self.squares, self.buyers - 1)
        widening = 1 + np.divide(_FOR_FEW + _FOR_SKEW * spread, self.buyers)
        return spread / self.buyers, spread * widening / self.buyers

    def marginals(self) -> dict[str, Distribution]:
        # The rate is Beta(a, b). The gamma with its mean and variance, times an inverse gamma for
        # the mean amount, is a beta prime. With one price the amount is known, and the beta stays.
        a, b = self.buyers + 0.5, self.others + 0.5
        with np.errstate(all="ignore"):
            seen, variance = self._amount_variance()
            rate_shape = 1 / (b / a / (a + b + 1) + _FOR_OUTLIER * seen**2)
            amount_shape = 2 + 1 / variance
            scale = self.amount * (a / (a + b)) * (amount_shape / rate_shape)
            one_price = variance * rate_shape < _NEGLIGIBLE
        first, second, scale = (
            np.where(one_price, exact, matched)
            for exact, matched in ((a, rate_shape), (b, amount_shape), (self.amount, scale))
        )
        return {self.name: ScaledBetaOrPrime.simplest(first, second, scale, one_price)}

    def log_evidence(self, statistics: Moments) -> NoReturn:
        raise ModelError(f"there is no evidence under an improper prior, and {self.example()}.")

    def with_log_density(self, terms: Terms) -> None:
        return None

    def factors(self) -> list[str]:
        return ["rate**-0.5", "(1 - rate)**-0.5", "amount**-1"]

    def remedy(self) -> str:
        return "Add rows until there are two buyers, or fit who bought with Bernoulli."

    def example(self) -> str:
        return "Revenue takes none, but a Bernoulli model of who bought does"
