"""An empirical prior for 10⁶ groups, from the table to the fitted prior. All data are generated."""

import numpy as np
from harness import Race
from scipy import optimize, stats

import exactbayes as eb

GROUPS = 10**6
ROUNDS = 3


def race(work, model, make_table, peer, log_mass, start, from_free=np.exp):
    """The peer starts at the moment estimates, on a scale that leaves it unconstrained."""
    tables = [{"group": np.arange(GROUPS), **make_table()} for _ in range(ROUNDS + 1)]

    def ours(round_number):
        prior = eb.fit(model, tables[round_number], "empirical", by="group").prior
        return list(prior.parameters.values())

    def theirs(round_number):
        table = tables[round_number]
        found = optimize.minimize(
            lambda free: -log_mass(table, *from_free(free)).sum(), start(table), method="L-BFGS-B"
        )
        return from_free(found.x)

    work, peer = f"Empirical prior, 10⁶ groups, {work}", f"`minimize` on `{peer}`"
    # The peer's own stopping rule leaves it this far from the optimum.
    return Race(work, peer, 10, ours, theirs, tolerance=2e-3, rounds=ROUNDS)


def binomial(rng, work, draw_trials):
    def make_table():
        n = draw_trials()
        return {"n": n, "y": rng.binomial(n, rng.beta(2, 14, GROUPS))}

    def start(table):
        shares = table["y"] / table["n"]
        mean = shares.mean()
        return np.log(np.array([mean, 1 - mean]) * (mean * (1 - mean) / shares.var() - 1))

    def log_mass(table, a, b):
        return stats.betabinom.logpmf(table["y"], table["n"], a, b)

    return race(work, "y ~ Binomial(n, p)", make_table, "betabinom.logpmf", log_mass, start)


def poisson(rng):
    def make_table():
        t = rng.lognormal(2, 1, GROUPS)
        return {"t": t, "y": rng.poisson(t * rng.gamma(3, 1 / 2, GROUPS))}

    def start(table):
        rates = table["y"] / table["t"]
        return np.log(np.array([rates.mean(), 1]) * rates.mean() / rates.var())

    def log_mass(table, shape, rate):
        return stats.nbinom.logpmf(table["y"], shape, rate / (rate + table["t"]))

    model = "y ~ Poisson(rate * t)"
    return race("exposures all different", model, make_table, "nbinom.logpmf", log_mass, start)


def normal(rng):
    def make_table():
        se = rng.lognormal(1, 0.5, GROUPS)
        return {"se": se, "y": rng.normal(rng.normal(5, 2, GROUPS), se)}

    def log_mass(table, mu, tau):
        return stats.norm.logpdf(table["y"], mu, np.sqrt(tau**2 + table["se"] ** 2))

    return race(
        "errors all different",
        "y ~ Normal(mu, se)",
        make_table,
        "norm.logpdf",
        log_mass,
        lambda table: [table["y"].mean(), np.log(table["y"].std())],
        lambda free: [free[0], np.exp(free[1])],
    )


def races():
    rng = np.random.default_rng(1)
    yield binomial(rng, "10 to 200 trials", lambda: rng.integers(10, 201, GROUPS))
    yield binomial(rng, "trials all different", lambda: 10 + rng.permutation(GROUPS))
    yield poisson(rng)
    yield normal(rng)
