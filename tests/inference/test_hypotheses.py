"""Bayes factors, and a prior for each group."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import exactbayes as eb

Y = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, -1.4])
ROWS = {"y": Y, "x": np.linspace(-1, 1, 10), "g": list("ababababab")}
ARMS = {"arm": ["placebo", "drug"], "k": [1, 14], "n": [6, 24]}
HISTORY = eb.Mixture([eb.Beta(34, 103), eb.Beta(1, 1)], [0.8, 0.2])


def factor(post, against):
    return np.array(post.bayes_factor(against)["bayes_factor"])


def test_a_point_null_for_a_proportion():
    post = eb.fit("k ~ Binomial(n, p)", {"k": [437], "n": [980]}, "Beta(1, 1)")
    assert_allclose(factor(post, {"p": 0.5}), 1 / 981 / stats.binom.pmf(437, 980, 0.5), rtol=1e-11)


def test_the_bayesian_t_test_both_ways():
    n, t = Y.size, stats.ttest_1samp(Y, 0).statistic

    def by_variance(g):  # Rouder et al. (2009), equation 1
        spread = 1 + n * g
        prior = stats.invgamma.pdf(g, 0.5, scale=0.7**2 / 2)
        return prior * spread**-0.5 * (1 + t * t / (spread * (n - 1))) ** (-n / 2)

    wanted = integrate.quad(by_variance, 0, np.inf)[0] / (1 + t * t / (n - 1)) ** (-n / 2)
    prior = {"delta": "Cauchy(0, 0.7)", "sigma": "1/sigma"}
    post = eb.fit("y ~ Normal(delta * sigma, sigma)", ROWS, prior)
    assert_allclose(factor(post, {"delta": 0}), wanted, rtol=1e-7)
    for null in (None, "3/sigma"):
        assert_allclose(factor(post, eb.fit("y ~ Normal(0, sigma)", ROWS, null)), wanted, rtol=1e-7)


def test_a_flat_intercept_that_both_models_share():
    prior = {"a": "flat", "b": "Normal(0, 2)"}
    post = eb.fit("y ~ Normal(a + b*x, 1)", ROWS, prior, by="g")
    wanted = []
    for k in (0, 1):
        x, y = ROWS["x"][k::2] - ROWS["x"][k::2].mean(), Y[k::2]
        slope, error = x @ y / (x @ x), (x @ x) ** -0.5
        wanted.append(
            stats.norm.pdf(slope, 0, np.hypot(error, 2)) / stats.norm.pdf(slope, 0, error)
        )
    assert_allclose(factor(post, {"b": 0}), wanted, rtol=1e-10)
    assert_allclose(factor(post, eb.fit("y ~ Normal(a, 1)", ROWS, by="g")), wanted, rtol=1e-10)


@pytest.mark.slow
def test_two_families_with_the_same_improper_priors():
    s, m = np.meshgrid(np.exp(np.arange(-2, 6, 0.01)), np.arange(-30, 30, 0.01))
    logs = [sum(x.logpdf(y, m, s) for y in Y) for x in (stats.norm, stats.logistic)]
    wanted = np.exp(special.logsumexp(logs[0]) - special.logsumexp(logs[1]))
    normal = eb.fit("y ~ Normal(m, s)", ROWS)
    assert_allclose(factor(normal, eb.fit("y ~ Logistic(m, s)", ROWS)), wanted, rtol=1e-7)


@pytest.mark.parametrize(
    ("against", "message"),
    [
        (lambda: {"m": 0}, "prior of 'm' is improper"),
        (lambda: {"mm": 0}, "no parameter 'mm'"),
        (lambda: eb.fit("y ~ Normal(0, s)", ROWS), "'m' is improper in only one"),
        (lambda: eb.fit("y ~ Normal(m, s)", ROWS, "jeffreys"), "different improper priors"),
        (lambda: eb.fit("y ~ Normal(m, s)", {"y": Y[1:]}), "other numbers of rows"),
        (lambda: eb.fit("y ~ Normal(m, precision=s)", ROWS), "another meaning"),
        (lambda: eb.fit("2*y ~ Normal(m, s)", ROWS), "same observations"),
    ],
)
def test_refusals(against, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        eb.fit("y ~ Normal(m, s)", ROWS).bayes_factor(against())


@pytest.mark.parametrize("drug", ["Beta(0.5, 1)", None, "Normal(0.5, 0.3)"])
@pytest.mark.parametrize("placebo", [HISTORY, "Beta(11, 32)"])
def test_each_group_is_its_rows_under_its_own_prior(placebo, drug, tmp_path):
    priors = {"placebo": placebo, "drug": drug}
    eb.fit("k ~ Binomial(n, p)", ARMS, eb.ByGroup(priors), by="arm").save(tmp_path / "state.json")
    post = eb.load(tmp_path / "state.json").update(ARMS)
    alone = {
        arm: eb.fit("k ~ Binomial(n, p)", {"k": [k] * 2, "n": [n] * 2}, priors[arm])
        for arm, k, n in zip(*ARMS.values(), strict=True)
    }
    for k, arm in enumerate(post.groups):
        wanted = alone[arm]
        assert_allclose(np.array(post["p"].interval())[:, k], wanted["p"].interval(), rtol=1e-8)
        assert_allclose(post.group(arm)["p"].mean(), wanted["p"].mean(), rtol=1e-8)
        assert_allclose(post.log_evidence()[k], wanted.log_evidence(), rtol=1e-8)
        assert_allclose(post.predictive(n=5).pmf(2)[k], wanted.predictive(n=5).pmf(2), rtol=1e-8)
        assert abs(post.sample(4000, rng=1)["p"][:, k].mean() - wanted["p"].mean()) < 0.005
    chance = integrate.quad(
        lambda p: alone["drug"]["p"].pdf(p) * alone["placebo"]["p"].cdf(p), 0, 1
    )
    assert_allclose(post.compare(dispersion="model")["prob_best"][0], chance[0], rtol=1e-7)
    assert "for placebo" in repr(post)


def test_a_prior_for_each_group_as_text_and_with_a_gap():
    text = "ByGroup({'placebo': 'Beta(2, 3)', 'drug': 'flat'})"
    post = eb.fit("k ~ Binomial(n, p)", ARMS, text, by="arm")
    assert post["p"] == eb.Beta([15, 3], [11, 8])
    assert post.merge(post)["p"] == eb.Beta([29, 4], [21, 13])
    with pytest.raises(eb.ModelError, match="no prior for the group 'other'"):
        post.update({"arm": ["other"], "k": [1], "n": [2]})


def test_a_null_that_fixes_two_parameters():
    y = np.array([0.3, 0.8, 0.3, -1.3, 0.9, 0.4])
    post = eb.fit("y ~ Normal(m, s)", {"y": y}, {"m": "Normal(0, 1)", "s": "HalfNormal(2)"})

    def given(s):
        rows = stats.multivariate_normal(np.zeros(6), s * s * np.eye(6) + 1)
        return rows.pdf(y) * stats.halfnorm.pdf(s, 0, 2)

    expected = integrate.quad(given, 0.05, 15)[0] / stats.norm.pdf(y).prod()
    assert post.bayes_factor({"m": 0, "s": 1})["bayes_factor"][0] == pytest.approx(expected, 1e-7)
