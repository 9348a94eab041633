"""Summaries of rows give the posterior of the rows themselves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb

RNG = np.random.default_rng(4)
DAY = np.r_[RNG.integers(0, 5, 80), 5]
ROWS = pd.DataFrame(
    {
        "day": DAY,
        "arm": DAY % 2,
        "real": RNG.normal(1e4, 2, 81),
        "time": RNG.exponential(2, 81) ** 2,
        "count": RNG.negative_binomial(1, 0.4, 81),
        "won": RNG.integers(0, 2, 81),
    }
)
SPELLINGS = [("mean", "sd"), ("sum", "variance"), ("sum", "sum_squares")]


def summarised(column):
    squares = lambda x: (x * x).sum()  # noqa: E731
    each = {"n": "size", "mean": "mean", "sum": "sum", "sd": "std", "variance": "var"}
    return ROWS.groupby(["day", "arm"])[column].agg(**each, sum_squares=squares).reset_index()


@pytest.mark.parametrize("keys", SPELLINGS)
@pytest.mark.parametrize(
    ("model", "prior", "has_evidence"),
    [
        ("real ~ Normal(m, s)", "NormalInverseGamma(mu=1e4, kappa=1, shape=2, scale=3)", True),
        ("real ~ Normal(m, 2)", "StudentT(3, loc=1e4, scale=1)", True),
        ("real ~ Normal(a + b*day, s)", None, None),
        ("won ~ Bernoulli(p)", "Beta(2, 3)", True),
        ("won ~ Bernoulli(logistic(b*(day + 1)))", None, None),
        ("count ~ Poisson(r)", "Gamma(2, rate=3)", False),
        ("count ~ Poisson(r)", "LogNormal(0, 1)", False),
        ("count ~ Binomial(40, p)", "Beta(2, 3)", False),
        ("count ~ NegativeBinomial(2, p)", "Beta(2, 3)", False),
        ("time ~ Exponential(r)", "Gamma(2, rate=3)", True),
        ("time ~ Gamma(3, rate=r)", "Gamma(2, rate=3)", False),
        ("time ~ Rayleigh(s)", "RootInverseGamma(2, scale=3)", False),
    ],
)
def test_the_posterior_is_that_of_the_rows(model, prior, has_evidence, keys):
    table, given = summarised(model.split()[0]), {key: key for key in ("n", *keys)}
    post, raw = (
        eb.fit(model, table, prior, by="arm", aggregates=given),
        eb.fit(model, ROWS, prior, by="arm"),
    )
    # A sum of squares near 1e9 has lost that many digits of the spread.
    tolerance = 1e-7 if "sum_squares" in keys else 1e-10
    for name in raw:
        assert_allclose(post[name].interval(), raw[name].interval(), rtol=tolerance)
    assert_allclose(post.statistics["n"], raw.statistics["n"])
    assert_allclose(post.dispersion, np.nan if "Rayleigh" in model else raw.dispersion, rtol=1e-7)
    if has_evidence:
        assert_allclose(post.log_evidence(), raw.log_evidence(), rtol=tolerance)
    elif has_evidence is not None:
        with pytest.raises(eb.ModelError, match="not the probability of the observations"):
            post.log_evidence()


def test_a_count_needs_no_spread_and_an_empty_cell_no_mean():
    rows = {"users": [10, 0, 5], "rate": [0.3, None, 1.0]}
    post = eb.fit("y ~ Bernoulli(p)", rows, "flat", aggregates={"n": "users", "mean": "rate"})
    assert post["p"] == eb.Beta(9, 8)


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        ("y ~ Normal(m, s)", {"n": "n", "mean": "a"}, "needs the observations' spread"),
        ("y ~ LogNormal(m, s)", {"n": "n", "mean": "a", "sd": "b"}, "do not determine"),
        ("y ~ Gamma(k, rate=r)", {"n": "n", "mean": "a", "sd": "b"}, "do not determine"),
        ("y ~ Uniform(0, top)", {"n": "n", "mean": "a", "sd": "b"}, "do not determine"),
        ("y ~ Revenue(m)", {"n": "n", "mean": "a", "sd": "b"}, "do not determine"),
        ("log(y) ~ Normal(m, s)", {"n": "n", "mean": "a", "sd": "b"}, "plain name"),
        ("y ~ Poisson(r)", {"n": "n", "avg": "a"}, "no key 'avg'"),
        ("y ~ Poisson(r)", {"n": "n", "mean": "a", "sum": "a"}, "one centre"),
        ("y ~ Bernoulli(p)", {"n": "n", "mean": "a"}, "row 1: a = 2.5; it cannot be the mean"),
        ("y ~ Poisson(r)", {"n": "a", "mean": "n"}, "row 1: a = 2.5; the number of obs"),
        ("y ~ Normal(m, s)", {"n": "n", "mean": "a", "sd": "c"}, "row 1: c = nan; the spread"),
        ("y ~ Normal(m, s)", {"n": "n", "mean": "a", "sum_squares": "b"}, "sum of the obs"),
    ],
)
def test_refusals(model, given, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        eb.fit(model, {"n": [4], "a": [2.5], "b": [1.0], "c": [None]}, aggregates=given)


@pytest.mark.parametrize("sd", [1.0, 30.0])
@pytest.mark.parametrize("prior", [None, {"mu": "flat", "s": "HalfCauchy(5)"}])
def test_a_sum_of_squares_that_has_lost_the_spread_is_refused(sd, prior):
    y = 1.7e9 + sd * np.random.default_rng(1).normal(size=(5, 8))
    rows = {"n": [8] * 5, "total": y.sum(axis=1), "squares": (y * y).sum(axis=1)}
    names = {"n": "n", "sum": "total", "sum_squares": "squares"}
    with pytest.raises(eb.AccuracyError, match="survive rounding"):
        eb.fit("y ~ Normal(mu, s)", rows, prior, aggregates=names)["s"].median()
    known = eb.fit("y ~ Normal(mu, 30)", rows, aggregates=names)
    assert known["mu"].mean() == pytest.approx(y.mean(), abs=1e-5)
