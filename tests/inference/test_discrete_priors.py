"""Priors on single values, against the sums written out."""

import numpy as np
import pytest
from scipy import special, stats

import exactbayes as eb

# Albert's sleep study (Bayesian Computation with R, section 2.3).
VALUES, WEIGHTS = np.arange(0.05, 1, 0.1), np.array([1, 5.2, 8, 7.2, 4.6, 2.1, 0.7, 0.1, 0, 0])
BINOMIAL = "k ~ Binomial(n, p)"
SPIKED = eb.Mixture([eb.Discrete([0.5]), eb.Beta(2, 3)], [0.3, 0.7])


def test_a_discrete_distribution():
    dist = eb.Discrete([3, 1, 2, 1], [1, 1, 4, 2])
    assert dist.pmf([1, 1.5, 2, 3]) == pytest.approx([3 / 8, 0, 1 / 2, 1 / 8])
    assert dist.cdf([0, 1, 2.5, 3]) == pytest.approx([0, 3 / 8, 7 / 8, 1])
    assert dist.icdf([0, 3 / 8, 0.38, 1]).tolist() == [1, 1, 2, 3]
    assert dist.iccdf(1 / 8) == 2
    assert (dist.mean(), dist.mode(), dist.hdi(0.8)) == (pytest.approx(1.75), 2, (1, 2))
    assert dist.sample(20_000, rng=1).mean() == pytest.approx(1.75, abs=0.02)


def test_the_posterior_is_the_prior_times_the_likelihood(tmp_path):
    rows = {"k": [11, 2], "n": [27, 9], "g": ["A", "B"]}
    post = eb.fit(BINOMIAL, rows, eb.Discrete(VALUES, WEIGHTS), by="g")
    joint = WEIGHTS / WEIGHTS.sum() * stats.binom.pmf([[11], [2]], [[27], [9]], VALUES)
    shares = joint / joint.sum(axis=1, keepdims=True)
    assert post["p"].weights == pytest.approx(shares, abs=1e-13)
    assert post.log_evidence() == pytest.approx(np.log(joint.sum(axis=1)))
    assert post.probability("p == 0.35") == pytest.approx(shares[:, 3])
    assert post.probability("0.25 <= p < 0.45") == pytest.approx(shares[:, 2:4].sum(axis=1))
    assert post["p/(1-p)"].mean() == pytest.approx(shares @ (VALUES / (1 - VALUES)))
    assert post.probability("p[A] > p[B]") == pytest.approx(np.tril(np.outer(*shares), -1).sum())
    assert post.predictive(n=20).pmf(5) == pytest.approx(shares @ stats.binom.pmf(5, 20, VALUES))
    post.save(tmp_path / "state.json")
    assert eb.load(tmp_path / "state.json").summary().equals(post.summary())


def test_values_that_the_rows_rule_out():
    assert eb.fit("y ~ Bernoulli(p)", {"y": [0, 0]}, "Discrete([0, 0.5, 1])")["p"].weights == (
        pytest.approx([0.8, 0.2, 0])
    )
    post = eb.fit("y ~ Uniform(0, t)", {"y": [1.5, 2.5]}, eb.Discrete([1, 2, 3, 4]))
    assert post["t"].weights == pytest.approx([0, 0, 0.64, 0.36])
    with pytest.raises(eb.ImproperPosteriorError, match="allows no value"):
        eb.fit("y ~ Bernoulli(p)", {"y": [0, 1]}, eb.Discrete([0, 1]))["p"]


def test_a_spike_and_a_slab(tmp_path):
    post = eb.fit(BINOMIAL, {"k": [437], "n": [980]}, SPIKED)
    spike, slab = 0.3 * stats.binom.pmf(437, 980, 0.5), 0.7 * stats.betabinom.pmf(437, 980, 2, 3)
    share, beta = spike / (spike + slab), stats.beta(439, 546)
    assert post.probability("p == 0.5") == pytest.approx(share, rel=1e-8)
    assert post.probability("p < 0.5") == pytest.approx((1 - share) * beta.cdf(0.5), rel=1e-8)
    assert post.log_evidence() == pytest.approx(np.log(spike + slab), rel=1e-9)
    assert post["p"].icdf(0.99) == 0.5
    assert post["p"].median() == pytest.approx(beta.ppf(0.5 / (1 - share)), rel=1e-8)
    assert post.predictive(n=1).mean() == pytest.approx(share / 2 + (1 - share) * beta.mean())
    assert np.mean(post.sample(20_000, rng=1)["p"] == 0.5) == pytest.approx(share, abs=0.005)
    post.save(tmp_path / "state.json")
    assert eb.load(tmp_path / "state.json").summary().equals(post.summary())


def test_values_for_one_parameter_and_a_density_for_another():
    y, shapes = np.array([1.2, 0.4, 3.1, 2.2, 1.7]), np.array([1.0, 2, 3, 4])
    prior = {"k": eb.Discrete(shapes), "r": eb.Gamma(2, rate=1)}
    post = eb.fit("y ~ Gamma(shape=k, rate=r)", {"y": y}, prior)
    a, b = 2 + 5 * shapes, 1 + y.sum()
    logs = (shapes - 1) * np.log(y).sum() - 5 * special.gammaln(shapes)
    logs += special.gammaln(a) - a * np.log(b)
    shares = special.softmax(logs)
    assert post["k"].weights == pytest.approx(shares, rel=1e-8)
    assert post["r"].cdf(1.5) == pytest.approx(shares @ stats.gamma.cdf(1.5, a, scale=1 / b), 1e-8)
    assert post.log_evidence() == pytest.approx(special.logsumexp(logs) - np.log(4), rel=1e-9)
    draws = post.sample(20_000, rng=1)
    assert (draws["k"] * draws["r"]).mean() == pytest.approx(shares @ (shapes * a / b), rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eb.Discrete([1, 2], [1]), "one for each of the 2 values"),
        (lambda: eb.fit("y ~ Bernoulli(p)", {"y": [1]}, eb.Discrete([10, 50])), "value 10, which"),
        (lambda: eb.fit("y ~ Normal(m, s)", {"y": [1]}, eb.Discrete([1])), "for one parameter"),
        (
            lambda: eb.fit(
                "y ~ Bernoulli(p)", {"y": [1, 0], "g": [1, 2]}, SPIKED, by="g"
            ).compare(),
            "arms may tie",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(eb.ModelError, match=message):
        call()
