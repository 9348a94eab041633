"""Eliciting a prior and checking it, against SciPy and against simulation."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

CDFS = {
    "Beta": lambda x, a, b: stats.beta.cdf(x, a, b),
    "Gamma": lambda x, shape, rate: stats.gamma.cdf(x * rate, shape),
    "InverseGamma": lambda x, shape, scale: stats.invgamma.cdf(x / scale, shape),
    "RootInverseGamma": lambda x, shape, scale: stats.invgamma.cdf(x * x / scale, shape),
    "LogNormal": lambda x, mu, sigma: stats.norm.cdf(np.log(x), mu, sigma),
    "Normal": lambda x, mu, sigma: stats.norm.cdf(x, mu, sigma),
}
ROWS = pd.DataFrame({"g": ["a", "a", "b"], "y": [1, 2, 19], "n": [10, 10, 20]})
BINOMIAL = "y ~ Binomial(n, p)"


@pytest.mark.parametrize("family", CDFS)
@settings(max_examples=25)
@given(st.floats(0.001, 0.8), st.floats(0.1, 0.99), st.floats(-14, 5), st.floats(-5, 2))
def test_elicited_quantiles_are_met(family, low, gap, place, log_width):
    p = [low, low + gap * (1 - low)]
    x = np.exp([place, place + np.exp(log_width)])
    x = x / (1 + x) if family == "Beta" else x
    prior = eb.elicit(family, quantiles={p[1]: x[1], p[0]: x[0]})
    assert_allclose(CDFS[family](x, *prior.parameters.values()), p, rtol=1e-7)


@pytest.mark.parametrize("unit", ["exposure", "events"])
@pytest.mark.parametrize("family", CDFS)
def test_a_mean_and_a_strength_are_met(family, unit):
    prior = eb.elicit(getattr(eb, family), mean=0.2, strength=12, sigma=3, unit=unit)
    assert_allclose([prior.mean(), eb.effective_sample_size(prior, sigma=3, unit=unit)], [0.2, 12])


@pytest.mark.parametrize(
    ("family", "request_", "message"),
    [
        ("Beta", {"mean": 1.2, "strength": 3}, "between 0 and 1"),
        ("Beta", {"mean": 0.2, "strength": 0}, "strength = 0"),
        ("Beta", {"mean": 0.2}, "either"),
        ("Beta", {"mean": [0.1, 0.2], "strength": [1, 2, 3]}, "do not broadcast"),
        ("beta", {"mean": 0.2, "strength": 3}, "Did you mean 'Beta'"),
        ("Normal", {"mean": 0, "strength": 3}, "sigma="),
        ("InverseGamma", {"mean": 1, "strength": 2}, "no mean"),
        ("Gamma", {"quantiles": {0.1: 5, 0.9: 5}}, "greater value"),
        ("Gamma", {"quantiles": {0.1: 0, 0.9: 5}}, "above 0"),
        ("Gamma", {"quantiles": {10: 1, 90: 5}}, "probability = 10"),
        ("Gamma", {"quantiles": [1, 5]}, "two probabilities"),
        ("Gamma", {"quantiles": {0.5: 1e-100, 0.5000001: 1e100}}, "floats can hold"),
    ],
)
def test_impossible_requests_are_refused(family, request_, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        eb.elicit(family, **request_)


def test_effective_sample_sizes():
    size = eb.effective_sample_size
    assert size(eb.Dirichlet([1, 2, 4])) == 7
    assert (size(eb.Gamma(3, rate=8)), size(eb.Gamma(3, rate=8), unit="events")) == (8, 3)
    assert size(eb.Normal(5, 2), sigma=10) == 25
    # These two components add up to the uniform distribution.
    assert_allclose(size(eb.Mixture([eb.Beta(2, 1), eb.Beta(1, 2)], [1, 1])), 2)
    gammas = eb.Mixture([eb.Gamma(3, rate=8), eb.Gamma(1, rate=1)], [3, 1])
    assert_allclose(size(gammas), gammas.mean() / gammas.variance())
    normals = eb.Mixture([eb.Normal(0, 1), eb.Mixture([eb.Normal(2, 1)] * 2, [1, 2])], [1, 1])
    assert_allclose(size(normals, sigma=4), 8)
    with pytest.raises(eb.ModelError, match="needs a distribution"):
        size(eb.StudentT(3))


def test_conflict_with_a_mixture_is_the_mixed_tail():
    prior = eb.Mixture([eb.Beta(5, 45), eb.Beta(1, 1)], [0.9, 0.1])
    table = eb.fit(BINOMIAL, ROWS, prior, by="g").check_prior()
    above = 0.9 * stats.betabinom.sf([2, 18], 20, 5, 45) + 0.1 * np.array([18, 2]) / 21
    assert_allclose(table["tail_probability"], 2 * above)
    assert_allclose(table["prior_n"], eb.effective_sample_size(prior) / np.array([10, 20]))
    assert table[["g", "statistic", "observed"]].values.tolist() == [
        ["a", "successes", 3],
        ["b", "successes", 19],
    ]


def test_a_tiny_conflict_keeps_its_digits():
    table = eb.fit("y ~ Poisson(r * n)", {"y": [400], "n": [2]}, "Gamma(6, rate=3)").check_prior()
    assert_allclose(table["tail_probability"], 2 * stats.nbinom.sf(399, 6, 3 / 5), rtol=1e-9)
    assert table["prior_n"][0] == 1.5


@pytest.mark.parametrize(
    ("model", "prior", "prior_n"),
    [
        ("y ~ Binomial(5000, p)", eb.Beta(2, 8), 0.002),
        ("y ~ Geometric(p)", eb.Beta(3, 900), 3),
        ("y ~ Poisson(rate)", eb.Gamma(3, rate=0.01), 0.01),
        ("y ~ Exponential(rate)", eb.Gamma(3, rate=2), 3),
        ("y ~ Normal(1, variance=v)", eb.InverseGamma(3, scale=2), 6),
        ("y ~ Normal(mu, 6)", eb.Normal(1, 2), 9),
        ("y ~ Normal(mu, s)", eb.NormalInverseGamma(mu=1, kappa=6, shape=3, scale=2), 6),
    ],
)
def test_rows_drawn_from_the_prior_give_uniform_tails(model, prior, prior_n):
    rng, shape = np.random.default_rng(1), (4, 3000)
    x = prior.sample(shape[1], rng=rng)
    y = {
        "Binomial(5000, p)": lambda: rng.binomial(5000, x, shape),
        "Geometric(p)": lambda: rng.geometric(x, shape),
        "Poisson(rate)": lambda: rng.poisson(x, shape),
        "Exponential(rate)": lambda: rng.exponential(1 / x, shape),
        "Normal(1, variance=v)": lambda: rng.normal(1, np.sqrt(x), shape),
        "Normal(mu, 6)": lambda: rng.normal(x, 6, shape),
        "Normal(mu, s)": lambda: rng.normal(x[:, 0], np.sqrt(x[:, 1]), shape),
    }[model[4:]]()
    rows = pd.DataFrame({"y": y.ravel(), "g": np.arange(y.size) % shape[1]})
    post = eb.fit(model, rows, prior, by="g")
    for (_, statistic), table in post.check_prior().groupby(["parameter", "statistic"]):
        assert stats.kstest(table["tail_probability"], "uniform").pvalue > 0.01
        assert_allclose(table["observed"], post.statistics[statistic])
        assert abs(np.mean(table["observed"] > table["predicted"]) - 0.5) < 0.04
        assert_allclose(table["prior_n"], prior_n)


def test_a_group_without_data_has_no_conflict():
    rows = pa.table({"g": [1, 2], "y": [0, 1], "n": [0, 4]})
    table = eb.fit(BINOMIAL, rows, "Beta(1, 1)", by="g").check_prior()
    assert table["tail_probability"].to_pylist() == [None, pytest.approx(0.8)]


def test_checks_without_an_answer_are_refused():
    with pytest.raises(eb.ImproperPosteriorError, match="predicts nothing"):
        eb.fit("y ~ Poisson(r)", ROWS).check_prior()
    with pytest.raises(eb.DataError, match="fractional"):
        eb.fit(BINOMIAL, ROWS).discount(0.3).check_prior()
    with pytest.raises(eb.ModelError, match="conjugate"):
        eb.fit("y ~ Poisson(r)", ROWS, "LogNormal(0, 1)").check_prior()
    with pytest.raises(eb.ModelError, match="censored"):
        eb.fit(
            "y ~ Exponential(r)", ROWS.assign(seen=1), "Gamma(1, rate=1)", observed="seen"
        ).check_prior()


def test_bayes_factors():
    post = eb.fit(BINOMIAL, ROWS, "Beta(5, 45)", by="g")
    expected = stats.betabinom.pmf([3, 19], 20, 5, 45) * 21
    assert_allclose(post.bayes_factor("flat")["bayes_factor"], expected)
    # The same flat prior, in a form that only quadrature reads
    table = post.bayes_factor("Normal(0, 1e7)", data=ROWS)
    assert_allclose(table["log_bayes_factor"], np.log(expected), rtol=1e-8)
    with pytest.raises(eb.ImproperPosteriorError, match="improper"):
        post.bayes_factor("1/p")
    with pytest.raises(eb.ModelError, match="twice"):
        post.bayes_factor("empirical")


def test_sensitivity_equals_separate_fits():
    rows = ROWS.rename(columns={"g": "prior"})
    priors = [None, "1/p", eb.Beta(5, 45), "empirical", "Normal(0.3, 0.1)"]
    table = eb.fit(BINOMIAL, rows, by="prior").sensitivity(priors, 0.8, data=rows)
    assert list(table.columns[:3]) == ["prior_key", "parameter", "prior"]
    assert list(table["prior"][:3]) == ["default", "1/p", "Beta(5, 45)"]
    for k, prior in enumerate(priors):
        alone = eb.fit(BINOMIAL, rows, prior, by="prior").summary(0.8)
        assert_allclose(table[k::5][["mean", "lower", "upper"]], alone[["mean", "lower", "upper"]])


def test_sensitivity_notes_an_improper_posterior():
    post = eb.fit("y ~ Poisson(r)", {"y": [0, 0]})
    table = post.sensitivity({"vague": "1/r", "flat": "flat"})
    assert table["prior"].to_list() == ["vague", "flat"]
    assert table["mean"].to_list() == [None, 0.5]
    assert "no events" in table["note"][0]


def test_rows_are_needed_only_to_change_route():
    post = eb.fit("y ~ Poisson(r)", ROWS, "LogNormal(0, 1)")
    expected = eb.fit("y ~ Poisson(r)", ROWS, "LogNormal(1, 2)")["r"].mean()
    assert_allclose(post.with_prior("LogNormal(1, 2)")["r"].mean(), expected)
    assert post.with_prior("flat", ROWS)["r"] == eb.Gamma(23, rate=3)
    with pytest.raises(eb.ModelError, match="data="):
        post.with_prior("flat")
    with pytest.raises(eb.DataError, match="fitted to"):
        post.with_prior("flat", ROWS[:2])


@pytest.mark.parametrize(
    "prior", [eb.Beta(2, 8), eb.Mixture([eb.Beta(2, 8), eb.Beta(9, 3)], [0.7, 0.3])], ids=repr
)
def test_groups_with_equal_counts_get_the_tails_that_they_get_alone(prior):
    x, n = [3, 9, 3, 3, 0, 9], [10, 10, 20, 10, 10, 10]
    post = eb.fit("x ~ Binomial(n, p)", {"x": x, "n": n, "g": range(6)}, prior, by="g")
    alone = [
        eb.fit(post.family, {"x": [a], "n": [b]}, prior).check_prior()["tail_probability"][0]
        for a, b in zip(x, n, strict=True)
    ]
    assert post.check_prior()["tail_probability"].to_list() == pytest.approx(alone, rel=1e-12)
