"""A sceptic's view of a mean that comes from a much smaller arm than the one it is compared with.

Skewed rows tie a sample's spread to its mean: s² ≈ σ²·(1 + γz/√n), where γ is the skewness and z
the mean's error in standard errors. So a small arm that lacks the rare large rows looks both low
and sure. Equal arms cancel that, and uneven ones do not. The pooled t statistic is free of it, as
it approximates the permutation test, and its variance exceeds Welch's by

    (s₂² − s₁²) · (1/n₁ − 1/n₂).

Where that is positive it is added to the small arm. A claim must then pass both tests.
"""

import numpy as np

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.design import Evidence
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Statistics
from exactbayes.statistics.moments import Moments
from exactbayes.statistics.vector_moments import VectorMoments

# A gap in spread that this skewness times z cannot give is real, which matters from 1,600 rows.
_MOST_SKEW = 40.0
# A smaller factor is within the slack that a claim has anyway.
_LEAST_FACTOR = 1.1


@np.errstate(all="ignore")
def with_borrowed_spread(
    evidence: Evidence, arms: Arms, statistics: Statistics, experiments: Array
) -> Evidence:
    """Widens the weak arms that are both smaller and tighter than their experiment's largest."""
    arms = evidence.weak or arms
    dist = arms.batch
    if not (isinstance(dist, StudentT) and isinstance(statistics, Moments | VectorMoments)):
        return evidence
    size = np.where(arms.proper, statistics.weight, 0)
    order = np.lexsort((size, experiments))
    largest = order[np.cumsum(np.bincount(experiments)) - 1][experiments]
    variance = dist.scale**2 * size
    excess = (variance[largest] / variance - 1) * (1 - size / size[largest])
    factor = np.minimum(1 + excess, 1 / np.fmax(1 - _MOST_SKEW / np.sqrt(statistics.n), 0))
    if not (is_wider := arms.proper & (factor > _LEAST_FACTOR)).any():
        return evidence
    for_skew = np.sqrt(np.where(is_wider, factor, 1))
    weak = Arms.of_batch(StudentT(dist.df, dist.loc, dist.scale * for_skew), arms.proper)
    return evidence._replace(weak=weak, for_skew=for_skew)
