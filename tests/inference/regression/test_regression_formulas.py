"""Formulas of a regression's coefficients. With a count for each label, the rates are gammas."""

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

LEVELS = np.linspace(0.01, 0.99, 15)
DATA = {"y": [9, 14, 2], "u": [0, 1, 0], "v": [0, 0, 1]}


@pytest.fixture(scope="module")
def post():
    return eb.fit("y ~ Poisson(exp(a + b*u + c*v))", DATA, "flat")


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("exp(b)", stats.betaprime(14, 9)),
        ("100*(exp(c) - 1)", stats.betaprime(2, 9, -100, 100)),
        ("exp(a + b)", stats.gamma(14)),
        ("logistic(-b)", stats.beta(9, 14)),
        ("exp(a) + exp(a + b)", stats.gamma(23)),
        ("exp(c)/(1 + exp(b) + exp(c))", stats.beta(2, 23)),
        ("exp(-a - c)", stats.invgamma(2)),
        ("exp(-2*(a + c))", stats.gengamma(2, -0.5)),
    ],
)
def test_probabilities_and_the_moments_that_exist(post, text, exact):
    dist = post[text]
    assert np.abs(dist.cdf(exact.ppf(LEVELS)) - LEVELS).max() < 1e-3
    assert dist.cdf(dist.icdf(LEVELS)) == pytest.approx(LEVELS, abs=1e-8)
    wanted = {"exp(-a - c)": (1, np.inf), "exp(-2*(a + c))": (np.inf, np.inf)}.get(text)
    found = dist.mean(), dist.standard_deviation()
    assert found == pytest.approx(wanted or (exact.mean(), exact.std()), rel=0.01)


def test_a_ratio_has_no_mean_and_an_event_has_a_chance(post):
    assert np.isnan(post["-a/b"].mean())
    assert np.isfinite(post["(exp(b) - 1)/b"].mean())
    largest = np.mean(stats.dirichlet([9, 14, 2]).rvs(2_000_000, 0).argmax(axis=1) == 1)
    assert post.probability("(b > 0)*(b > c)") == pytest.approx(largest, abs=1.5e-3)


def test_a_formula_that_is_not_always_a_number_is_refused(post):
    with pytest.raises(eb.ModelError, match="not a number with probability"):
        post["log(b)"].median()
