"""Replicates of one scrambled Sobol sequence, each with a digital shift of its own.

Each replicate gives an unbiased estimate, and their spread gives its error (randomised quasi-Monte
Carlo; L'Ecuyer and Lemieux, 2002). The seeds are fixed, so the same input gives the same numbers.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from exactbayes.numerics.arrays import Array

REPLICATES = 16
_BITS = 30
# The inverse of the normal CDF is a large part of the cost of a small fit, so some are kept.
_MOST_KEPT = 1 << 12


def scores(dimensions: int, start: int, stop: int, seed: int = 0) -> tuple[Array, Array]:
    """A uniform and `dimensions` standard normals for each point, one replicate after another."""
    return (_scores if stop <= _MOST_KEPT else _scores.__wrapped__)(dimensions, start, stop, seed)


@lru_cache(maxsize=32)
def _scores(dimensions: int, start: int, stop: int, seed: int) -> tuple[Array, Array]:
    directions, shifts = _generator(dimensions + 1, seed, max(int(stop - 1).bit_length(), 12))
    index = np.arange(start, stop)
    digits = np.zeros((dimensions + 1, index.size), np.int32)
    for bit in range(int(stop - 1).bit_length()):
        digits ^= directions[:, [bit]] * ((index >> bit) & 1).astype(np.int32)
    uniform = ((digits[:, None] ^ shifts[..., None]) + 0.5).reshape(dimensions + 1, -1) / 2**_BITS
    return uniform[0].copy(), ndtri(uniform[1:])


@lru_cache(maxsize=64)
def _generator(dimensions: int, seed: int, bits: int) -> tuple[Array, Array]:
    """Point i is the exclusive or of the directions at the bits of i, and of a shift."""
    from scipy.stats import qmc

    rng = np.random.default_rng([dimensions, seed])
    shifts = rng.integers(1 << _BITS, size=(dimensions, REPLICATES), dtype=np.int32)
    engine, directions = qmc.Sobol(dimensions, bits=_BITS, rng=rng), []
    for bit in range(bits):
        # In SciPy's order, points 2ᵏ − 1 and 2ᵏ differ by direction k.
        if skipped := max((1 << bit) - 1 - engine.num_generated, 0):
            engine.fast_forward(skipped)
        if engine.num_generated < 1 << bit:
            before = engine.random(1)[0]
        after = engine.random(1)[0]
        directions.append(np.bitwise_xor(*(np.array([before, after]) * 2**_BITS).astype(np.int32)))
        before = after
    return np.transpose(directions), shifts
