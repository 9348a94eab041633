"""Series for beta quantiles and tables of tails are as accurate as the ways that they replace."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb
from exactbayes.numerics import beta_inverse


def log_odds_error(t, p, a, b):
    with mp.workdps(40):
        t, p, a, b = map(mp.mpf, (t, p, a, b))
        x = a / (a + b * mp.exp(-t))
        density = x**a * (1 - x) ** b / mp.beta(a, b)
        return float((mp.betainc(a, b, 0, x, regularized=True) - p) / density)


@pytest.mark.parametrize("p", [0.5, 0.2, 0.025, 5e-4, 1e-6])
def test_the_series_is_right_wherever_it_answers(p):
    a, b = 10 ** np.random.default_rng(1).uniform(0, 2.7, (2, 150))
    with np.errstate(all="ignore"):
        t = beta_inverse.lower_quantile(np.float64(p), a, b)
    found = np.flatnonzero(~np.isnan(t))
    assert found.size > (149 if p > 1e-3 else 100)
    assert max(abs(log_odds_error(t[k], p, a[k], b[k])) for k in found) < 1e-14


def test_a_batch_of_ordinary_and_other_shapes():
    a, b = np.meshgrid([1e-3, 0.5, 1, 2.5, 40, 9e4, 1e8], [0.01, 1, 7, 9e3, 1e12])
    for level in (0.01, 0.95, 1 - 1e-5, 1 - 1e-12):
        each = [eb.Beta(*x).interval(level) for x in zip(a.flat, b.flat, strict=True)]
        assert_allclose(np.reshape(eb.Beta(a, b).interval(level), (2, -1)).T, each, rtol=1e-13)


TABULATED = [
    eb.Beta(12.5, 30),
    eb.Beta(0.06, 0.5),
    eb.Beta(2, 4e3),
    eb.Beta(3e6, 5e7),
    eb.Gamma(0.05),
    eb.Gamma(1e-5),
    eb.Gamma(12.5, rate=3),
    eb.Gamma(1e9),
    eb.InverseGamma(3, scale=2),
    eb.LogitBeta(1, 2),
]


@pytest.mark.parametrize("dist", TABULATED, ids=repr)
def test_many_points_have_the_tails_of_few(dist):
    tails = np.geomspace(1e-9, 0.5, 2000)
    x = np.r_[dist.icdf(tails), dist.iccdf(tails), -np.inf, -1, 0, 1, 1e300, np.inf]
    for tail in (dist.cdf, dist.ccdf):
        many = tail(np.tile(x, (30, 1)))
        assert_allclose(many[0], tail(x), rtol=1e-12)
        assert_array_equal(many[-1], many[0])


def test_a_table_against_mpmath():
    beta, gamma = eb.Beta(12.5, 30), eb.Gamma(12.5)
    p = np.r_[np.geomspace(2e-6, 0.5, 20), 1 - np.geomspace(2e-6, 0.4, 20)]
    for tail, x, exact in (
        (beta.cdf, beta.icdf(p), lambda x: mp.betainc(12.5, 30, 0, x, regularized=True)),
        (gamma.ccdf, gamma.icdf(p), lambda x: mp.gammainc(12.5, x, regularized=True)),
    ):
        with mp.workdps(30):
            assert_allclose(tail(np.tile(x, 3000))[:40], [float(exact(k)) for k in x], rtol=2e-14)
