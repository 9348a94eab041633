"""A marginal density at one value, as the mass with that unknown held over the whole mass.

A curve through weighted points has an absolute error, which says nothing of a density far out in
its tail. A Bayes factor needs that density, and so it gets an integral of its own.
"""

import numpy as np

from exactbayes.inference.methods.regression.quantities import Points
from exactbayes.integration.importance.adapting import adapted
from exactbayes.integration.importance.climbing import Held, climbed
from exactbayes.integration.importance.normals import Normals, joined
from exactbayes.integration.importance.sample import Sample

_MOST_STARTS = 6


@np.errstate(all="ignore")
def log_density(points: Points, name: str, value: float) -> float:
    k, axis = next(x for x in enumerate(points.target.axes) if x[1].name == name)
    if not axis.support[0] < value < axis.support[1]:
        return float(points.of_name(name).curve.log_density(np.float64(value)))
    place = float(axis.position(np.log(value) if axis.is_logged else np.float64(value)))
    held, normals = Held(points.target.density, k, place), points.sample.normals
    # With the held axis first in a triangular root, the rest of the root is the conditional's.
    order = np.r_[k, np.delete(np.arange(normals.dimensions), k)]
    lower = np.linalg.qr(normals.root[:, order].swapaxes(1, 2)).R.swapaxes(1, 2)
    score = (place - normals.mean[:, k]) / lower[:, 0, 0]
    mean = normals.mean[:, order[1:]] + lower[:, 1:, 0] * score[:, None]
    log = np.log(normals.share / np.abs(lower[:, 0, 0])) - score**2 / 2
    given = Normals(np.exp(log - log.max()), mean, lower[:, 1:, 1:])
    starts = np.unique(
        [log.argmax(), *np.argsort(-normals.share)[: _MOST_STARTS * (held.cost < 1e4)]]
    )
    peaks = climbed(held, mean[starts], given.root[starts])
    guesses = (
        [joined([peaks]), joined([peaks, given])]
        if abs(score[log.argmax()]) > 3
        else [joined([given])]
    )
    mass = Sample(held, adapted(held, guesses, points.tolerance)).log_mass(points.tolerance)
    log_slope = axis.log_slope(np.float64(place)) + (np.log(value) if axis.is_logged else 0)
    return float(mass + points.target.log_constant - points.log_mass - log_slope)
