"""The Dirichlet-multinomial distribution: the predictive for labels and their counts."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape, generator, named
from exactbayes.distributions.counts.beta_binomial import BetaBinomial
from exactbayes.distributions.joint.dirichlet import Dirichlet
from exactbayes.distributions.joint.labelled import Concentrations, Labelled
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import COUNT, EXACT_COUNT, POSITIVE, Domain
from exactbayes.numerics.simplex import log_dirichlet_ratio, log_multinomial, sum_of_others


@named
class DirichletMultinomial(Labelled):
    """The count of each category in `n` draws that share one Dirichlet(alpha) set of shares.

    >>> print("%.4f" % DirichletMultinomial(2, [1, 1, 1]).pmf([1, 0, 1]))
    0.1667
    """

    domains: ClassVar[dict[str, Domain]] = {"n": EXACT_COUNT, "alpha": POSITIVE}
    positional, ranks = 2, (0, 1)
    n: Array

    def __init__(
        self, n: ArrayLike, alpha: Concentrations, labels: Iterable[Any] | None = None
    ) -> None:
        super().__init__(n, alpha=alpha, labels=labels)

    def _elements(self) -> BetaBinomial:
        return BetaBinomial.unchecked(self.n[..., None], self._alpha, sum_of_others(self._alpha))

    def logpmf(self, x: Any) -> Floats:
        """The log probability of counts on the last axis. A label alone is one draw of it."""
        if not (isinstance(x, list | tuple) or np.ndim(x)):
            x = np.arange(self._alpha.shape[-1]) == self._position(x)
        counts = self._points(x)
        with np.errstate(all="ignore"):
            possible = COUNT.holds(counts).all(axis=-1) & (counts.sum(axis=-1) == self.n)
            p, ratio = log_dirichlet_ratio(self._alpha, counts)
            given_p = log_multinomial(*(list(np.moveaxis(x, -1, 0)) for x in (counts, p)))
            return np.where(possible, given_p + ratio, -np.inf)[()]

    def pmf(self, x: Any) -> Floats:
        """The probability of counts on the last axis. A label alone is one draw of it."""
        return np.exp(self.logpmf(x))

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        """Independent counts, of shape `shape + batch_shape + (categories,)`."""
        source = generator(rng)
        shares = Dirichlet.unchecked(self._alpha).sample(shape, rng=source)
        return source.multinomial(self.n.astype(np.int64), shares)
