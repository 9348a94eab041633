"""The chance that all of an arm's other arms are worse than a value."""

import numpy as np

from exactbayes.numerics.arrays import Array


def log_of_others(worse: Array, better: Array) -> Array:
    """Σ log `worse` over the other arms, which are on axis 1. `better` is 1 − `worse`.

    Sums run in from each side, since subtracting an arm from the total would lose a small sum.
    """
    log = np.where(worse < 0.5, np.log(worse), np.log1p(-better))
    if log.shape[1] == 2:
        return log[:, ::-1]
    others = np.zeros(log.shape)
    np.cumsum(log[:, :-1], axis=1, out=others[:, 1:])
    others[:, :-1] += np.cumsum(log[:, :0:-1], axis=1)[:, ::-1]
    return others
