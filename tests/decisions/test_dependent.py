"""Comparisons of a hierarchical posterior's groups, against sums over a grid of hyperparameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb


def test_two_normal_groups():
    y, se = np.array([1.0, 4.0]), np.array([1.0, 2.0])
    post = eb.fit(
        "y ~ Normal(t, se)",
        {"y": y, "se": se},
        "t ~ Normal(mu, tau)",
        hyperprior={"mu": "flat", "tau": "HalfNormal(2)"},
    )
    row = post.compare(baseline=0, margin=0.5).row(1, named=True)
    # The difference has the prior Normal(0, 2τ²), and is seen with a variance of 5.
    tau = np.exp(np.arange(-25, 3.5, 0.02))
    weights = tau * stats.halfnorm.pdf(tau, scale=2) * stats.norm.pdf(3, 0, np.sqrt(5 + 2 * tau**2))
    weights /= weights.sum()
    share = 2 * tau**2 / (5 + 2 * tau**2)
    gap = stats.norm(3 * share, np.sqrt(5 * share))
    assert_allclose(row["prob_best"], weights @ gap.sf(0), atol=1e-7)
    assert_allclose(row["prob_beats_baseline"], weights @ gap.sf(0.5), atol=1e-7)
    for name, p in {"diff_lower": 0.025, "diff": 0.5, "diff_upper": 0.975}.items():
        assert_allclose(weights @ gap.cdf(row[name]), p, atol=1e-7)
    asked = post["t[1] - t[0]"]
    assert_allclose(asked.cdf(1), weights @ gap.cdf(1), atol=1e-7)
    assert_allclose(asked.variance() + asked.mean() ** 2, weights @ gap.moment(2), 1e-7)
    assert_allclose(post.probability("t[1] > t[0]"), row["prob_best"], atol=1e-7)
    z = gap.mean() / gap.std()
    loss = gap.std() * (stats.norm.pdf(z) - z * stats.norm.sf(z))
    assert_allclose(row["expected_loss"], weights @ loss, atol=1e-7)
    draws = post.sample(100_000, rng=1)["t"]
    for name, p in {"lift_lower": 0.025, "lift": 0.5, "lift_upper": 0.975}.items():
        assert_allclose(np.mean(draws[:, 1] / draws[:, 0] - 1 < row[name]), p, atol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_rates_with_few_events(better):
    y, n = np.array([0.0, 6, 2]), np.array([5.0, 11, 9])
    hyperprior = {"a": "LogNormal(0.5, 0.5)", "b": "LogNormal(1.5, 0.6)"}
    post = eb.fit("y ~ Poisson(r*n)", {"y": y, "n": n}, "hierarchical", hyperprior=hyperprior)
    table = post.compare(baseline=0, better=better)
    row = table.row(1, named=True)
    a, b = (
        np.exp(x).reshape(-1, 1)
        for x in np.meshgrid(np.arange(-2.5, 4, 0.2), np.arange(-2.5, 5.5, 0.2))
    )
    weights = stats.nbinom.pmf(y, a, b / (b + n)).prod(axis=1)
    weights *= (stats.norm.pdf(np.log(a), 0.5, 0.5) * stats.norm.pdf(np.log(b), 1.5, 0.6)).ravel()
    weights /= weights.sum()
    shape, rate = a + y, b + n

    def ratio_below(r):
        return weights @ special.betainc(
            shape[:, 1], shape[:, 0], 1 / (1 + rate[:, 0] / (r * rate[:, 1]))
        )

    assert_allclose(
        row["prob_beats_baseline"], abs((better == "higher") - ratio_below(1)), atol=1e-7
    )
    assert_allclose(
        [ratio_below(1 + row[x]) for x in ("lift_lower", "lift")], [0.025, 0.5], atol=1e-7
    )
    t = np.arange(-9, 2.3, 0.03)[:, None]
    x, stretch = np.exp(t - np.exp(-t / 2)), 0.03 * (1 + np.exp(-t / 2) / 2)
    arms = [stats.gamma(shape[:, k], scale=1 / rate[:, k]) for k in range(3)]
    below = np.sum(stretch * x * arms[0].pdf(x) * arms[1].cdf(x + row["diff_upper"]), axis=0)
    assert_allclose(weights @ below, 0.975, atol=1e-6)
    others = [arm.cdf(x) if better == "higher" else arm.sf(x) for arm in arms]
    best = np.sum(stretch * x * arms[2].pdf(x) * others[0] * others[1], axis=0)
    assert_allclose(table["prob_best"][2], weights @ best, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "prior"),
    [
        ("y ~ Binomial(n, p)", "hierarchical"),
        ("y ~ Binomial(n, p)", "logit(p) ~ Normal(mu, 0.4)"),
        ("n ~ Exponential(scale=p)", "1/p ~ Gamma(6, rate=b)"),
        ("y ~ Normal(p, 2)", "p ~ Normal(b0 + b1*n, 3)"),
    ],
)
def test_against_joint_draws(model, prior):
    post = eb.fit(model, {"y": [9, 14, 20], "n": [30, 34, 40]}, prior)
    table, draws = post.compare(baseline=0), post.sample(60_000, rng=2)["p"]
    assert_allclose(
        table["prob_best"], np.bincount(draws.argmax(axis=1), minlength=3) / 60_000, atol=0.008
    )
    assert_allclose(
        table["expected_loss"], (draws.max(axis=1, keepdims=True) - draws).mean(axis=0), 0.06
    )
    assert_allclose(np.mean(draws[:, 2] - draws[:, 0] < table["diff_lower"][2]), 0.025, atol=0.003)
    assert_allclose(
        np.mean(draws[:, 2] / draws[:, 0] - 1 < table["lift_upper"][2]), 0.975, atol=0.003
    )


def test_marginals_are_not_taken_as_independent():
    post = eb.fit("y ~ Normal(t, 1)", {"y": [1, 2, 4]}, "hierarchical")
    for other in (post["t"][1], post.group(1)["t"], post.new_group()):
        with pytest.raises(eb.ModelError, match="not independent"):
            eb.compare({"one": post["t"][0], "other": other})
