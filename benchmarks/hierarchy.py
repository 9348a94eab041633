"""Hierarchical posteriors, from the table to the whole summary.

Eight schools is Rubin's (1981). The other data are generated; the 71 groups resemble Tarone's rats.
"""

import numpy as np
from harness import Race

import exactbayes as eb

BINOMIAL, META = "y ~ Binomial(n, p)", "y ~ Normal(theta, se)"
SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "se": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}


def summary(model, table, prior="hierarchical", hyperprior=None):
    rows = table | {"group": np.arange(len(table["y"]))}
    return eb.fit(model, rows, prior, by="group", hyperprior=hyperprior).summary()["mean"]


def nuts(model, seed, start=None):
    """Four chains of 1,000 draws after as many to warm up, with compilation, and their summary."""
    import jax
    from numpyro.infer import MCMC, NUTS, init_to_value

    jax.clear_caches()
    run = MCMC(
        NUTS(model, init_strategy=init_to_value(values=start or {})),
        num_warmup=1000,
        num_samples=1000,
        num_chains=4,
        chain_method="sequential",
        progress_bar=False,
    )
    run.run(jax.random.PRNGKey(seed))
    draws = np.asarray(run.get_samples()["value"])
    return draws.mean(axis=0), draws.std(axis=0), np.quantile(draws, [0.025, 0.5, 0.975], axis=0)


def schools():
    import numpyro
    from numpyro import distributions as d

    def model():
        mu, tau = numpyro.sample("mu", d.Normal(0, 20)), numpyro.sample("tau", d.HalfNormal(10))
        value = numpyro.deterministic(
            "value", mu + tau * numpyro.sample("z", d.Normal().expand([8]))
        )
        numpyro.sample("y", d.Normal(value, SCHOOLS["se"]), obs=SCHOOLS["y"])

    def ours(_):
        return summary(META, SCHOOLS, hyperprior={"mu": "Normal(0, 20)", "tau": "HalfNormal(10)"})

    work = "Hierarchical, eight schools"
    return Race(work, "NumPyro's NUTS", 200, ours, lambda k: nuts(model, k)[0], 0.15, rounds=1)


def rates(groups, target, most_trials):
    import numpyro
    from numpyro import distributions as d

    rng = np.random.default_rng(groups)
    n = rng.integers(14, most_trials, groups)
    table = {"n": n, "y": rng.binomial(n, rng.beta(2.3, 14, groups))}
    capped = np.minimum(n, np.sort(n)[-2])
    size, pooled = capped @ capped / capped.sum(), table["y"].sum() / n.sum()
    least = 1 / (4 * pooled * (1 - pooled))
    # From a random start, a chain can stick where the population has no spread.
    start = {"mean": pooled, "share": 0.5, "value": (table["y"] + 1) / (n + 2)}

    def model():
        # The default hyperprior: the log of (size + total) / (least + total) is uniform.
        mean, share = numpyro.sample("mean", d.Beta(0.5, 0.5)), numpyro.sample("share", d.Uniform())
        inflation = (size / least) ** share
        total = (size - least * inflation) / (inflation - 1)
        value = numpyro.sample("value", d.Beta(mean * total, (1 - mean) * total).expand([groups]))
        numpyro.sample("y", d.Binomial(n, value), obs=table["y"])

    work, ours = f"Hierarchical, {groups:,} rates", lambda _: summary(BINOMIAL, table)
    return Race(
        work, "NumPyro's NUTS", target, ours, lambda k: nuts(model, k, start)[0], 0.1, rounds=1
    )


def million(work, model, table):
    def under(prior):
        return lambda _: summary(model, table, prior)

    work = f"Hierarchical, 10⁶ groups, {work}"
    return Race(
        work,
        "our empirical prior",
        0.33,
        under("hierarchical"),
        under("empirical"),
        0.01,
        rounds=3,
        view=lambda x: x.mean(),
    )


def millions():
    rng, size = np.random.default_rng(1), 10**6
    for work, n in [
        ("10 to 200 trials", rng.integers(10, 201, size)),
        ("trials all different", 10 + rng.permutation(size)),
    ]:
        yield million(work, BINOMIAL, {"n": n, "y": rng.binomial(n, rng.beta(2, 14, size))})
    t = rng.lognormal(2, 1, size)
    table = {"t": t, "y": rng.poisson(t * rng.gamma(3, 1 / 2, size))}
    yield million("exposures all different", "y ~ Poisson(rate * t)", table)
    se = rng.lognormal(1, 0.5, size)
    yield million(
        "errors all different", META, {"se": se, "y": rng.normal(rng.normal(5, 2, size), se)}
    )


def races():
    yield schools()
    yield rates(71, 200, 53)
    yield rates(1000, 300, 200)
    yield from millions()
