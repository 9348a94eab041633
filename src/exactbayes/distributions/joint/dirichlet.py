"""The Dirichlet distribution of shares that sum to 1."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape, generator, named
from exactbayes.distributions.continuous.beta import Beta
from exactbayes.distributions.continuous.powered import log_gamma_draws
from exactbayes.distributions.joint.labelled import Concentrations, Labelled
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.simplex import log_dirichlet, sum_of_others, total_of
from exactbayes.numerics.special import digamma_gap, log_gamma_peak

# Shares whose sum is this close to 1 differ from it by rounding, even in single precision.
_SUM_TOLERANCE = 1e-6


@named
class Dirichlet(Labelled):
    """Density ∝ Π xₖ^(alphaₖ − 1), for shares on the last axis that sum to 1.

    `alpha` may be a mapping from label to value. One number without labels is a prior for
    however many labels the data have.

    >>> Dirichlet({"red": 1, "blue": 3}).marginal("red")
    Beta(1, 3)
    """

    domains: ClassVar[dict[str, Domain]] = {"alpha": POSITIVE}
    positional, ranks = 1, (1,)

    def __init__(self, alpha: Concentrations, labels: Iterable[Any] | None = None) -> None:
        super().__init__(alpha=alpha, labels=labels)

    def _elements(self) -> Beta:
        return Beta.unchecked(self._alpha, sum_of_others(self._alpha))

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log density of all the shares but one. It is −inf unless they sum to 1."""
        shares = self._points(x)
        with np.errstate(all="ignore"):
            total = total_of(shares)
            possible = ((shares >= 0) & (np.abs(total - 1) <= _SUM_TOLERANCE)).all(axis=-1)
            return np.where(possible, log_dirichlet(shares / total, self._alpha), -np.inf)[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """The density of all the shares but one."""
        return np.exp(self.logpdf(x))

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        """Independent draws, of shape `shape + batch_shape + (categories,)`."""
        source, alpha = generator(rng), self._alpha
        full = self.draw_shape(shape) + alpha.shape[-1:]
        if (alpha.max(axis=-1, initial=0) >= 1).all():
            gammas = source.standard_gamma(alpha, full)
        else:
            logs = log_gamma_draws(alpha, source, full)  # Every gamma draw could underflow.
            gammas = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return gammas / total_of(gammas)

    def mode(self) -> Floats:
        """The point of greatest density, or NaN if it is infinite at more than one."""
        if self._alpha.shape[-1] == 2:
            return self._elements().mode()
        excess = self._alpha - 1
        excess = np.where((excess == 0).all(axis=-1, keepdims=True), 1.0, excess)
        excess = np.where((excess < 0).any(axis=-1, keepdims=True), np.nan, excess)
        return excess / total_of(excess)

    def entropy(self) -> Floats:
        """The joint entropy in nats."""
        alpha, total = self._alpha, total_of(self._alpha)
        gaps = (alpha - 1) * (digamma_gap(alpha) - digamma_gap(total))
        each = gaps + np.log(alpha / total) - log_gamma_peak(alpha)
        return each.sum(axis=-1) + log_gamma_peak(total)[..., 0]
