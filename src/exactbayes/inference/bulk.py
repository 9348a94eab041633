"""Where a posterior lies."""

from itertools import product

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.inference.methods.base import Solution
from exactbayes.numerics.arrays import Array

_LEVELS = (1e-3, 0.5, 1 - 1e-3)
# For each parameter, groups are taken evenly by rank, the least and the greatest included.
_GROUPS = 5


@np.errstate(all="ignore")
def bulk_of(solution: Solution) -> dict[str, Array]:
    """A grid across the posterior of each of a few groups; nothing if there is no posterior."""
    try:
        if not (proper := np.ravel(solution.is_proper())).any():
            return {}
        dists = solution.marginals()
        # By parameter, level and group.
        quantiles = np.array(
            [[np.ravel(dist.icdf(p))[proper] for p in _LEVELS] for dist in dists.values()]
        )
    except AccuracyError:  # raised again when a number is asked for
        return {}
    ranks = np.linspace(0, quantiles.shape[-1] - 1, _GROUPS).astype(int)
    groups = np.unique(np.argsort(quantiles[:, 1])[:, ranks])
    points = np.array([x for k in groups for x in product(*quantiles[..., k])])
    return dict(zip(dists, points.T, strict=True))
