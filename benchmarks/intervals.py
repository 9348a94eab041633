"""Intervals of a million distributions, all with different shapes, beside SciPy."""

import numpy as np
from harness import Race
from scipy import special

import exactbayes as eb

SIZE = 10**6


def level(round_number):
    return 0.95 - round_number / 1000


def both_tails(inverse, *shapes):
    return lambda k: [inverse(*shapes, (1 + side * level(k)) / 2) for side in (-1, 1)]


def races():
    rng = np.random.default_rng(1)
    spreads = {
        "shapes 0.5 to 10^5": 10 ** rng.uniform(-0.3, 5, (2, SIZE)),
        "shapes 1 to 1,000": rng.uniform(1, 1000, (2, SIZE)),
    }
    for label, (a, b) in spreads.items():
        theirs = both_tails(special.betaincinv, a, b)
        yield Race(
            f"10^6 beta intervals, {label}",
            "betaincinv",
            20,
            lambda k, a=a, b=b: eb.Beta(a, b).interval(level(k)),
            theirs,
            rounds=3,
        )
        yield Race(
            f"10^6 beta HDIs, {label}",
            "betaincinv, equal tails",
            2,
            lambda k, a=a, b=b: eb.Beta(a, b).highest_density_region(level(k)),
            theirs,
            tolerance=None,
            rounds=3,
        )
    shape = spreads["shapes 0.5 to 10^5"][0]
    gamma_tails = both_tails(special.gammaincinv, shape)
    for work, target, ours, tolerance in (
        ("intervals", 8, lambda k: eb.Gamma(shape).interval(level(k)), 1e-9),
        ("HDIs", 2, lambda k: eb.Gamma(shape).hdi(level(k)), None),
    ):
        yield Race(f"10^6 gamma {work}", "gammaincinv", target, ours, gamma_tails, tolerance, 3)
    yield Race(
        "10^6 t intervals",
        "stdtrit, one tail",
        8,
        lambda k: eb.StudentT(shape).interval(level(k))[1],
        lambda k: special.stdtrit(shape, (1 + level(k)) / 2),
        rounds=3,
    )
