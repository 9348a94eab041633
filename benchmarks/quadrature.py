"""Posteriors with no closed form, beside NumPyro's NUTS. All data are generated."""

import jax
import numpy as np
import numpyro
from harness import Race
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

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
    return eb.fit("y ~ Weibull(k, 3)", data, PRIORS["k"], **options).summary()["median"]


def races():
    yield Race(
        "Weibull shape and scale, 200 rows",
        "NumPyro NUTS",
        20,
        lambda k: eb.fit("y ~ Weibull(k, s)", {"y": lifetimes(k)}, PRIORS).summary()["median"],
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
