"""Linear regression and products of Gaussians. All data are generated."""

import numpy as np
from harness import Race
from statsmodels.regression.linear_model import OLS

import exactbayes as eb


def regression(rng):
    x = rng.normal(size=(10**6, 20))
    y = x @ rng.normal(size=20) + rng.normal(size=10**6)

    def ours(round_number):
        post = eb.fit(*eb.regression(x, y + round_number, intercept=False))
        return [post[f"b{k}"].interval(0.95) for k in range(1, 21)]

    def theirs(round_number):
        return OLS(y + round_number, x).fit().conf_int(0.05)

    return Race(
        "Regression intervals, 10⁶ rows by 20", "statsmodels OLS", 2, ours, theirs, rounds=3
    )


def products(rng):
    means, factors = rng.normal(size=(10**5, 4, 3)), rng.normal(size=(10**5, 4, 3, 3))
    covs = factors @ factors.mT + 0.1 * np.eye(3)

    def ours(round_number):
        fused, log_c = eb.gaussian_product(means + 10 * round_number, covs)
        return fused.mu, fused.variance(), log_c

    def theirs(round_number):
        given, precisions = means + 10 * round_number, np.linalg.inv(covs)
        cov = np.linalg.inv(precisions.sum(1))
        mu = np.einsum("nij,nj->ni", cov, np.einsum("nkij,nkj->ni", precisions, given))
        gaps = given - mu[:, None]
        log_c = -np.einsum("nki,nki->n", gaps, np.einsum("nkij,nkj->nki", precisions, gaps)) / 2
        return mu, np.diagonal(cov, 0, 1, 2), log_c

    work = "10⁵ products of four 3-D Gaussians"
    return Race(work, "batched `numpy.linalg`", 2, ours, theirs, view=np.column_stack)


def races():
    rng = np.random.default_rng(1)
    yield regression(rng)
    yield products(rng)
