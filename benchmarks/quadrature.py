"""Posteriors with no closed form, beside NumPyro's NUTS and SciPy. All data are generated."""

import jax
import numpy as np
import numpyro
from harness import Race
from numpyro import distributions
from numpyro.infer import MCMC, NUTS
from scipy import stats

import exactbayes as eb

ROWS = 200
PRIORS = {"k": eb.Gamma(2), "s": eb.Gamma(2, rate=0.5)}


def lifetimes(k, rows=ROWS):
    return 3 * np.random.default_rng(k).weibull(1.7, rows)


def nuts_medians(y, scale_is_known, seed):
    """Four chains of 1,000 warm-up steps and 1,000 draws, compiled afresh as in any script."""

    def model():
        shape = numpyro.sample("k", distributions.Gamma(2.0, 1.0))
        scale = 3.0 if scale_is_known else numpyro.sample("s", distributions.Gamma(2.0, 0.5))
        numpyro.sample("y", distributions.Weibull(scale, shape), obs=y)

    options = {"num_warmup": 1000, "num_samples": 1000, "num_chains": 4, "progress_bar": False}
    sampler = MCMC(NUTS(model), chain_method="vectorized", **options)
    sampler.run(jax.random.PRNGKey(seed))
    return [np.median(draws) for draws in sampler.get_samples().values()]


def one_parameter(data, **options):
    return eb.fit("y ~ Weibull(k, scale=3)", data, PRIORS["k"], **options).summary()["median"]


def censored(k, rows):
    """About a third of the rows are cut short, each at its own time."""
    life, stop = lifetimes(k, rows), np.random.default_rng([k, 1]).uniform(0, 8, rows)
    return {"y": np.minimum(life, stop), "seen": life < stop, "g": np.arange(rows) % 4}


def censored_race(family, peer, rows, by=None):
    """The whole posterior beside a point estimate, which is near its median for so many rows."""

    def ours(k):
        post = eb.fit(f"y ~ {family}(k, scale=s)", censored(k, rows), observed="seen", by=by)
        post.summary()
        return np.ravel(post["k"].median())

    def theirs(k):
        data = censored(k, rows)
        groups = [data["g"] == g for g in range(4)] if by else [slice(None)]
        parts = (stats.CensoredData.right_censored(data["y"][g], ~data["seen"][g]) for g in groups)
        return [peer.fit(part, floc=0)[0] for part in parts]

    work = f"Censored {family} shape and scale, {rows:,} rows{' in 4 groups' if by else ''}"
    target = 2 if rows == 1000 else None
    return Race(work, "scipy.stats, maximum likelihood only", target, ours, theirs, 1e-2, rounds=3)


def predictive_race(family, peer):
    """The time by which a tenth of new units fail, beside that of the fitted curve."""

    def ours(k):
        post = eb.fit(f"y ~ {family}(k, scale=s)", censored(k, 1000), observed="seen")
        return post.predictive().icdf(0.1)

    def theirs(k):
        data = censored(k, 1000)
        rows = stats.CensoredData.right_censored(data["y"], ~data["seen"])
        return peer.ppf(0.1, *peer.fit(rows, floc=0))

    work = f"Censored {family}, 1,000 rows, B10 life"
    return Race(work, "scipy.stats, maximum likelihood only", 1, ours, theirs, 1e-2, rounds=3)


def small_groups_race():
    groups = np.repeat(np.arange(200), 2 + np.arange(200) % 2)

    def medians(rows, **options):
        return eb.fit("y ~ Weibull(k, scale=s)", rows, **options).summary()["median"].to_numpy()

    def theirs(k):
        y = lifetimes(k, groups.size)
        return np.ravel([medians({"y": y[groups == g]}) for g in range(20)])

    return Race(
        "Weibull shape and scale, 200 groups of 2 or 3 rows",
        "20 of those fits, one by one",
        1,
        lambda k: medians({"y": lifetimes(k, groups.size), "g": groups}, by="g")[:40],
        theirs,
        tolerance=1e-7,
        rounds=3,
    )


def races():
    yield Race(
        "Weibull shape and scale, 200 rows",
        "NumPyro NUTS",
        200,
        lambda k: eb.fit("y ~ Weibull(k, scale=s)", {"y": lifetimes(k)}, PRIORS).summary()[
            "median"
        ],
        lambda k: nuts_medians(lifetimes(k), False, k),
        tolerance=1e-2,
        rounds=3,
    )
    yield Race(
        "Weibull shape, 200 rows",
        "NumPyro NUTS",
        200,
        lambda k: one_parameter({"y": lifetimes(k)}),
        lambda k: nuts_medians(lifetimes(k), True, k),
        tolerance=1e-2,
        rounds=3,
    )
    groups = np.repeat(np.arange(1000), ROWS)
    yield Race(
        "Weibull shape, 1,000 groups of 200 rows",
        "100 of those fits, one by one",
        1,
        lambda k: one_parameter({"y": lifetimes(k, groups.size), "g": groups}, by="g")[:100],
        lambda k: [one_parameter({"y": y})[0] for y in lifetimes(k, 100 * ROWS).reshape(100, -1)],
        rounds=3,
    )
    for family, peer in (("Weibull", stats.weibull_min), ("Gamma", stats.gamma)):
        for rows, by in ((1000, None), (10_000, "g"), (100_000, None)):
            yield censored_race(family, peer, rows, by)
        yield predictive_race(family, peer)
    yield small_groups_race()
