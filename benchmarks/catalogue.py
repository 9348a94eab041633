"""Each scalar family's grouped summary beside the binomial's, and count predictives beside SciPy.

All data are generated.
"""

import numpy as np
import polars as pl
from harness import Race
from intervals import level
from scipy import stats

import exactbayes as eb

ROWS, GROUPS = 10**7, 10**5
BINOMIAL = "k ~ Binomial(trials, p)"
MODELS = (
    "won ~ Bernoulli(p)",
    "trials ~ Geometric(p)",
    "k ~ NegativeBinomial(3, p)",
    "k ~ Hypergeometric(population=5000, successes=K, draws=trials)",
    "k ~ Poisson(r * t)",
    "t ~ Exponential(r)",
    "t ~ Gamma(shape=3, rate=r)",
    "t ~ Weibull(shape=1.5, scale=s)",
    "t ~ HalfNormal(s)",
    "t ~ Rayleigh(s)",
    "t ~ Maxwell(s)",
    "t ~ InverseGamma(shape=3, scale=s)",
    "t ~ InverseGaussian(2, shape)",
    "t ~ Pareto(shape=a, minimum=0.5)",
    "t ~ Pareto(shape=3, minimum=m)",
    "t ~ Uniform(0, theta)",
    "t ~ Laplace(2, s)",
    "t ~ VonMises(mu, 2)",
    "t ~ Normal(mu, sigma)",
    "t ~ LogNormal(mu, sigma)",
)
# SciPy sums a beta-binomial's masses one distribution at a time, so it gets a part of the batch.
SCIPY_GROUPS = 500


def table():
    rng = np.random.default_rng(2)
    group, trials = rng.integers(0, GROUPS, ROWS), rng.integers(1, 50, ROWS)
    chance = rng.uniform(0.02, 0.6, GROUPS)[group]
    columns = {"k": rng.binomial(trials, chance), "won": rng.random(ROWS) < chance}
    return pl.DataFrame({"g": group, "trials": trials, "t": rng.uniform(0.5, 4, ROWS), **columns})


def summaries():
    frame = table()

    def summary(model):
        return lambda k: eb.fit(model, frame, by="g").summary(level(k))

    for model in MODELS:
        work = f"10^7 rows in 10^5 groups, `{model.split(' ~ ')[1]}`"
        yield Race(work, "our Binomial", 0.5, summary(model), summary(BINOMIAL), None, rounds=3)


def predictives():
    rng = np.random.default_rng(3)
    a, b = rng.uniform(1, 1000, (2, GROUPS))
    part = slice(SCIPY_GROUPS)
    for trials in (100, 1000):
        yield Race(
            f"10^5 beta-binomial intervals, {trials} trials",
            f"scipy.stats, scaled from {SCIPY_GROUPS}",
            5,
            lambda k, n=trials: eb.BetaBinomial(n, a, b).interval(level(k)),
            lambda k, n=trials: stats.betabinom.interval(level(k), n, a[part], b[part]),
            rounds=3,
            view=lambda ends: np.asarray(ends)[:, part],
            their_share=SCIPY_GROUPS / GROUPS,
        )
    for periods in (10, 1000):
        rate = b / periods
        yield Race(
            f"10^5 negative binomial intervals, {periods} periods",
            "scipy.stats",
            5,
            lambda k, rate=rate: eb.GammaPoisson(a, rate=rate).interval(level(k)),
            lambda k, rate=rate: stats.nbinom.interval(level(k), a, rate / (1 + rate)),
            rounds=3,
        )


def races():
    yield from predictives()
    yield from summaries()
