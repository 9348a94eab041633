"""Calibration of hierarchical models, where each replication is a fit of its own.

NumPy and SciPy draw the hyperparameters, the groups and their rows. One more group is held out.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import exactbayes as eb

SIZES = np.array([4, 10, 25, 25, 60, 20])
DOSES = np.array([0.0, 1, 2, 3, 1, 2])
DRAWS = 9


class Case(NamedTuple):
    model: str
    population: str
    # Each is log-normal or normal, as (distribution, mean, sd) of the normal.
    hyperprior: dict
    groups: Callable
    rows: Callable
    replications: int = 150


def _normal_rows(t, sigma=8, **_):
    return stats.norm(t, sigma / np.sqrt(SIZES))


_SHAPES = {"a": (eb.LogNormal, 0.7, 0.8), "b": (eb.LogNormal, 1.8, 0.6)}
_NORMAL = {"mu": (eb.Normal, -1, 1.5), "tau": (eb.LogNormal, -0.5, 0.8)}
CASES = [
    Case(
        "y ~ Binomial(n, t)",
        "t ~ Beta(a, b)",
        _SHAPES,
        lambda a, b: stats.beta(a, b),
        lambda t, **_: stats.binom(SIZES, t),
    ),
    Case(
        "y ~ Poisson(t * n)",
        "t ~ Gamma(a, rate=b)",
        _SHAPES,
        lambda a, b: stats.gamma(a, scale=1 / b),
        lambda t, **_: stats.poisson(SIZES * t),
    ),
    Case(
        "y ~ Normal(t, 8 / sqrt(n))",
        "t ~ Normal(mu, tau)",
        _NORMAL,
        lambda mu, tau: stats.norm(mu, tau),
        _normal_rows,
    ),
    Case(
        "y ~ Normal(t, 8 / sqrt(n))",
        "t ~ Normal(mu + b*dose, tau)",
        _NORMAL | {"b": (eb.Normal, 0.5, 1)},
        lambda mu, b, tau: stats.norm(mu + b * DOSES, tau),
        _normal_rows,
    ),
    Case(
        "y ~ Normal(t, sigma / sqrt(n))",
        "t ~ Normal(mu, tau)",
        _NORMAL | {"sigma": (eb.LogNormal, 1, 0.5)},
        lambda mu, tau, sigma: stats.norm(mu, tau),
        _normal_rows,
        60,
    ),
    Case(
        "y ~ Binomial(n, t)",
        "logit(t) ~ Normal(mu, tau)",
        _NORMAL,
        lambda mu, tau: stats.norm(mu, tau),
        lambda t, **_: stats.binom(SIZES, t),
        20,
    ),
]


def _replication(case, rng):
    """Values that are uniform if the posterior is right."""
    truth = {k: rng.normal(*x[1:]) for k, x in case.hyperprior.items()}
    truth = {k: np.exp(x) if case.hyperprior[k][0] is eb.LogNormal else x for k, x in truth.items()}
    t = case.groups(**truth).rvs(SIZES.size, random_state=rng)
    t = special.expit(t) if case.population.startswith("logit") else t
    y = case.rows(t, **truth).rvs(random_state=rng)
    table = {"y": y[:-1], "n": SIZES[:-1], "dose": DOSES[:-1]}
    hyperprior = {k: kind(*arguments) for k, (kind, *arguments) in case.hyperprior.items()}
    post = eb.fit(case.model, table, case.population, hyperprior=hyperprior)
    new = post.new_group(**{"dose": DOSES[-1]} if "dose" in case.population else {})
    spread = list(truth)[1]
    # The groups' scatter about each other shows whether their draws depend on each other.
    below = np.sum(post.sample(DRAWS, rng=rng)["t"].std(axis=1) < t[:-1].std())
    found = post["t"][0].cdf(t[0]), post.population[spread].cdf(truth[spread]), new.cdf(t[-1])
    return *found, (below + rng.random()) / (DRAWS + 1)


def positions(case, count):
    rng = np.random.default_rng(zlib.crc32(f"{case.model} {case.population}".encode()))
    return np.array([_replication(case, rng) for _ in range(count)]).T


def section(p_value):
    """The text, and the least p-value in it times their number."""
    found = [[p_value(u) for u in positions(case, case.replications)] for case in CASES]
    rows = (
        f"| `{x.model}` | `{x.population}` | {x.replications} | "
        + " | ".join(f"{p:.2g}" for p in ps)
        + " |\n"
        for x, ps in zip(CASES, found, strict=True)
    )
    return _HEAD + "".join(rows), np.min(found) * np.size(found)


_HEAD = """\
## Hierarchical models

Each replication draws the hyperparameters, five groups with their rows, and a new group. The cells
are p-values as above. Joint draws are ranked by the standard deviation of their five groups.

| Model | Population | Replications | A group | The population | A new group | Joint draws |
| --- | --- | --- | --- | --- | --- | --- |
"""
