"""Logistic regression, beside NumPyro's NUTS and statsmodels. All data are generated."""

from functools import cache

import jax
import numpy as np
import numpyro
import statsmodels.api as sm
from harness import Race
from numpyro import distributions
from numpyro.infer import MCMC, NUTS
from scipy.special import expit

import exactbayes as eb

PRIOR_SD = 2.5


@cache
def generated(rows, width, seed):
    """The design with its intercept, and the outcomes."""
    rng = np.random.default_rng(seed)
    x = np.asfortranarray(np.column_stack([np.ones(rows), rng.normal(size=(rows, width - 1))]))
    return x, (rng.random(rows) < expit(x @ rng.normal(size=width) / width**0.5)) * 1.0


def ours(x, y, prior):
    columns = {f"x{k}": column for k, column in enumerate(x.T) if k}
    terms = " + ".join(["b0", *(f"b{name[1:]}*{name}" for name in columns)])
    priors = prior and {f"b{k}": prior for k in range(x.shape[1])}
    post = eb.fit(f"y ~ Bernoulli(logistic({terms}))", {"y": y, **columns}, priors)
    return post.summary()["median"]


def nuts(x, y, seed):
    """Four chains of 1,000 warm-up steps and 1,000 draws, compiled afresh as in any script."""

    def model():
        b = numpyro.sample("b", distributions.Normal(0.0, PRIOR_SD).expand([x.shape[1]]))
        numpyro.sample("y", distributions.Bernoulli(logits=x @ b), obs=y)

    options = {"num_warmup": 1000, "num_samples": 1000, "num_chains": 4, "progress_bar": False}
    sampler = MCMC(NUTS(model), chain_method="vectorized", **options)
    sampler.run(jax.random.PRNGKey(seed))
    return np.median(sampler.get_samples()["b"], axis=0)


def chances(medians):
    """Agreement is relative, and a coefficient may be near 0."""
    return expit(np.asarray(medians))


def races():
    for rows, width, target in ((200, 6, 100), (3000, 6, 20), (1000, 20, 20)):
        for prior, name in ((f"Normal(0, {PRIOR_SD})", "normal"), (None, "Jeffreys")):
            yield Race(
                f"logistic regression, {rows:,} rows by {width}, {name} prior",
                "NumPyro NUTS",
                target,
                lambda k, n=rows, p=width, prior=prior: ours(*generated(n, p, k), prior),
                lambda k, n=rows, p=width: nuts(*generated(n, p, k), k),
                tolerance=0.05,
                rounds=3,
                view=chances,
            )
    x, y = generated(10**6, 10, 0)
    for prior in ("flat", None):
        yield Race(
            f"logistic regression, 10⁶ rows by 10, {prior or 'Jeffreys'} prior",
            "statsmodels, point estimate",
            0.33,
            lambda _, prior=prior: ours(x, y, prior),
            lambda _: sm.Logit(y, x).fit(disp=False).params,
            tolerance=1e-4,
            rounds=3,
            view=chances,
        )
