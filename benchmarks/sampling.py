"""Draws and quantiles from a density, beside UNU.RAN's PINV and NumPy's generator."""

import os
from types import SimpleNamespace
from unittest import mock

import numpy as np
from harness import Race
from scipy.stats.sampling import NumericalInversePolynomial

import exactbayes as eb

MANY = 10**7
# The density, its support, and the central point that PINV needs to be told.
DENSITIES = {
    "normal": (lambda x: np.exp(-x * x / 2), (-np.inf, np.inf), 0.0),
    "gamma": (lambda x: x**1.5 * np.exp(-x), (0, np.inf), 1.5),
    "Cauchy": (lambda x: 1 / (1 + x * x), (-np.inf, np.inf), 0.0),
    "cubic": (lambda x: 3 * x * x, (0, 1), 0.7),
    "two modes": (lambda x: np.exp(-x * x / 2) + np.exp(-((x - 4) ** 2)), (-np.inf, np.inf), 0.0),
    "triangle": (lambda x: np.minimum(x, 1 - x), (0, 1), 0.5),
}


def pinv(density, support, centre):
    with np.errstate(all="ignore"):
        return NumericalInversePolynomial(
            SimpleNamespace(pdf=density), domain=support, center=centre
        )


def in_probability(dist, x):
    """PINV promises 1e-10 in u, so the answers are compared there, shifted clear of 0."""
    return 1 + dist.cdf(x[:20])


def density_races(name, density, support, centre, u):
    dist, peer = eb.from_density(density, support), pinv(density, support, centre)

    def ours(k):
        return dist.sample(MANY, rng=k)

    def theirs(k):
        return peer.rvs(MANY, random_state=np.random.default_rng(k))

    def on_one_thread(k):
        with mock.patch.dict(os.environ, EXACTBAYES_THREADS="1"):
            return ours(k)

    def race(work, beside, target, ours, theirs, rounds=5):
        return Race(
            f"{work}, {name}",
            beside,
            target,
            ours,
            theirs,
            rounds=rounds,
            view=lambda x: in_probability(dist, x),
        )

    yield race("10^7 draws", "PINV rvs", 6, ours, theirs)
    yield race("10^7 draws on one thread", "PINV rvs", 3.5, on_one_thread, theirs)
    yield race("10^7 quantiles", "PINV ppf", 8, lambda _: dist.icdf(u), lambda _: peer.ppf(u))
    yield race(
        "set-up and 10^6 draws",
        "PINV",
        2,
        lambda k: eb.from_density(density, support).sample(10**6, rng=k),
        lambda k: pinv(density, support, centre).rvs(10**6, random_state=np.random.default_rng(k)),
        rounds=15,
    )


def races():
    rng = np.random.default_rng(4)
    u = rng.random(MANY)
    for name, given in DENSITIES.items():
        yield from density_races(name, *given, u)
    for name, ours, theirs in (
        ("Gamma", lambda k: eb.Gamma(2.5 + k), lambda k: rng.standard_gamma(2.5 + k, MANY)),
        ("Beta", lambda k: eb.Beta(2.5 + k, 40), lambda k: rng.beta(2.5 + k, 40, MANY)),
        ("t", lambda k: eb.StudentT(3.5 + k), lambda k: rng.standard_t(3.5 + k, MANY)),
    ):
        work = f"set-up and 10^7 draws, one {name}"
        yield Race(
            work, "NumPy", 4, lambda k, dist=ours: dist(k).sample(MANY, rng=rng), theirs, None
        )
    one, shapes = eb.Gamma(2.5, rate=2), rng.uniform(1, 50, 10**6)
    batch = eb.Gamma(shapes, rate=2)
    yield Race(
        "10 draws, one Gamma",
        "NumPy",
        None,
        lambda _: one.sample(10, rng=rng),
        lambda _: rng.gamma(2.5, 0.5, 10),
        None,
        calls=1000,
    )
    yield Race(
        "a draw from each of 10^6 Gammas",
        "NumPy",
        0.9,
        lambda _: batch.sample(rng=rng),
        lambda _: rng.gamma(shapes, 0.5),
        None,
    )
