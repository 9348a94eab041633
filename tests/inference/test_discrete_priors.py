"""Priors on single values, against the sums written out."""

import pickle
from contextlib import suppress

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
    assert pickle.loads(pickle.dumps(post["r"])).cdf(1.5) == post["r"].cdf(1.5)
    draws = post.sample(20_000, rng=1)
    assert (draws["k"] * draws["r"]).mean() == pytest.approx(shares @ (shapes * a / b), rel=0.02)


def test_a_grid_loses_the_rounding_of_its_steps():
    post = eb.fit("y ~ Normal(m, 1)", {"y": [0.2]}, eb.Discrete(np.arange(-1, 1, 0.1)))
    tenths = np.arange(-10, 10)
    shares = special.softmax(stats.norm.logpdf(0.2, tenths / 10))
    assert post["m"].values.tolist() == (tenths / 10).tolist()
    for event, holds in {
        "m == 0": tenths == 0,
        "m > 0": tenths > 0,
        "3*m == 0.9": tenths == 3,
        "m - 0.1 - 0.2 >= 0": tenths >= 3,
    }.items():
        assert post.probability(event) == pytest.approx(shares @ holds)


@pytest.mark.parametrize(
    "values",
    [[1.0000001, 2.0000001, 3.0000001], [1e-20, 1, 2], np.linspace(1e-9, 1 - 1e-9, 11)[[0, 5, 10]]],
)
def test_values_that_are_only_near_round_ones_stay(values):
    assert eb.Discrete(values).values == pytest.approx(values, rel=1e-15, abs=0)


def test_ties_between_grids_that_reach_the_ends():
    rows, grid = {"k": [0, 3], "n": [4, 3], "b": [0, 1]}, np.arange(11) / 10
    prior = {"p1": eb.Discrete(np.arange(0, 1.05, 0.1)), "p2": eb.Discrete(np.linspace(0, 1, 11))}
    post = eb.fit("k ~ Binomial(n, p1*(1 - b) + p2*b)", rows, prior)
    joint = np.outer((1 - grid) ** 4, grid**3)
    assert post.log_evidence() == pytest.approx(np.log(joint.mean()))
    joint /= joint.sum()
    assert post.probability("p1 == p2") == pytest.approx(np.trace(joint))
    assert post.probability("p2 - p1 >= 0.2") == pytest.approx(np.triu(joint, 2).sum())
    assert post.probability("p1 + p2 == 1") == pytest.approx(np.trace(joint[::-1]))
    assert post.predictive(n=2, b=1).pmf(2) == pytest.approx(joint.sum(axis=0) @ grid**2)
    arms = eb.fit(BINOMIAL, rows, prior["p1"], by="b")
    assert arms.probability("p[0] == p[1]") == pytest.approx(np.trace(joint))


@pytest.mark.parametrize(
    ("family", "seen", "values", "law"),
    [
        ("Bernoulli(p)", 1, [0, 0.5, 1], stats.bernoulli),
        ("Binomial(3, p)", 0, [0, 0.5, 1], lambda p: stats.binom(3, p)),
        ("Binomial(3, p)", 3, [0, 0.5, 1], lambda p: stats.binom(3, p)),
        ("Poisson(r)", 0, [0, 1, 2], stats.poisson),
        ("NegativeBinomial(3, p)", 0, [0.5, 1], lambda p: stats.nbinom(3, p)),
    ],
)
def test_predictions_from_values_at_the_ends(family, seen, values, law):
    new = eb.fit(f"y ~ {family}", {"y": [seen]}, eb.Discrete(values)).predictive()
    shares = law(values).pmf(seen) / law(values).pmf(seen).sum()
    assert new.pmf(range(4)) == pytest.approx(law(values).pmf(np.c_[:4]) @ shares)
    assert new.mean() == pytest.approx(law(values).mean() @ shares)


def test_a_prediction_far_from_zero():
    post = eb.fit("y ~ Normal(m, 1)", {"y": [1e9]}, eb.Discrete([1e9, 1e9 + 1]))
    expected = np.average(stats.norm.cdf([0, -1]), weights=stats.norm.pdf([0, 1]))
    assert post.predictive().cdf(1e9) == pytest.approx(expected)


def test_a_strict_bound_rules_out_a_tie():
    family = eb.derive("(x < t) / t", x="(0, inf)", params={"t": "(0, inf)"})
    assert eb.fit(family, {"x": [2.0]}, eb.Discrete([1, 2, 3]))["t"].weights.tolist() == [0, 0, 1]


LINE = {"x": np.array([-1, 0, 1, 2.0]), "y": np.array([0.1, 0.5, 1.2, 1.1])}
AT_ZERO = eb.Mixture([eb.Discrete([0]), eb.Normal(0, 1)], [0.5, 0.5])


def test_formulas_under_two_spikes():
    post = eb.fit("y ~ Normal(a + b*x, 1)", LINE, {"a": AT_ZERO, "b": AT_ZERO})
    # With neither coefficient, with a, with b, and with both.
    designs = [np.c_[np.ones(4), LINE["x"]] * x for x in ([0, 0], [1, 0], [0, 1], [1, 1])]
    logs = [stats.multivariate_normal(cov=np.eye(4) + x @ x.T).logpdf(LINE["y"]) for x in designs]
    means = [np.linalg.solve(np.eye(2) + x.T @ x, x.T @ LINE["y"]).sum() for x in designs]
    shares = special.softmax(logs)
    assert post.log_evidence() == pytest.approx(special.logsumexp(logs) - np.log(4))
    assert post.probability("a == b") == pytest.approx(shares[0])
    assert post.probability("(a != 0) * (b == 0)") == pytest.approx(shares[1])
    assert post.probability("a*b == 0") == pytest.approx(1 - shares[3])
    assert post["a + b"].mean() == pytest.approx(shares @ means)
    assert post.predictive(x=1).mean() == pytest.approx(shares @ means)


def test_slopes_beside_an_unknown_intercept_and_spread():
    prior, slopes = {"a": "flat", "s": "1/s"}, np.linspace(-8, 8, 4001)
    likelihood = np.var(LINE["y"] - slopes[:, None] * LINE["x"], axis=1) ** -1.5
    post = eb.fit("y ~ Normal(a + b*x, s)", LINE, prior | {"b": eb.Discrete([0, 1])})
    odds = post["b"].weights[0] / post["b"].weights[1]
    assert odds == pytest.approx(likelihood[2000] / likelihood[2250])
    post = eb.fit("y ~ Normal(a + b*x, s)", LINE, prior | {"b": AT_ZERO})
    share = 1 / (1 + likelihood @ stats.norm.pdf(slopes) * 0.004 / likelihood[2000])
    assert post.probability("b == 0") == pytest.approx(share, abs=post.error)
    assert np.mean(post.sample(4000, rng=1)["b"] == 0) == pytest.approx(share, abs=0.03)


def test_a_change_point_in_a_regression():
    x, y = np.arange(8), np.array([0.3, -0.5, 0.1, 1.1, 2.2, 1.6, 2.4, 1.9])
    prior = {"a": "flat", "b": "flat", "s": "1/s", "c": eb.Discrete([2, 3, 4])}
    post = eb.fit("y ~ Normal(a + b*(x > c), s)", {"x": x, "y": y}, prior)
    n = np.array([3, 4, 5])
    squares = np.array([k * y[:k].var() + (8 - k) * y[k:].var() for k in n])
    shares = special.softmax(-np.log(n * (8 - n)) / 2 - 3 * np.log(squares))
    assert post["c"].weights == pytest.approx(shares, abs=post.error)
    jumps = [y[k:].mean() - y[:k].mean() for k in n]
    law = stats.t(6, jumps, np.sqrt(squares / 6 * (1 / n + 1 / (8 - n))))
    assert post["b"].cdf(1.5) == pytest.approx(shares @ law.cdf(1.5), abs=post.error)
    after = [y[k:].mean() for k in n]
    assert post.predictive(x=9).mean() == pytest.approx(shares @ after, abs=0.005)


def test_a_grid_of_four_unknowns():
    prior = {"a": [0, 1], "b": [0, 1], "s": [1, 2], "v": [1, 5]}
    post = eb.fit(
        "y ~ StudentT(v, a + b*x, s)", LINE, {k: eb.Discrete(x) for k, x in prior.items()}
    )
    a, b, s, v = (x[..., None] for x in np.meshgrid(*prior.values()))
    likelihood = stats.t.pdf(LINE["y"], v, a + b * LINE["x"], s).prod(axis=-1)
    assert post.log_evidence() == pytest.approx(np.log(likelihood.mean()))


def test_an_unknown_number_of_trials(tmp_path):
    rows, sizes = {"y": [3, 5, 1], "g": ["A", "A", "B"]}, np.arange(9)
    first = eb.fit("y ~ Binomial(N, p)", rows, {"N": eb.Discrete(sizes), "p": "flat"}, by="g")
    first.save(tmp_path / "state.json")
    post = eb.load(tmp_path / "state.json").update({"y": [0], "g": ["B"]})
    nodes, weights = special.roots_sh_legendre(30)
    law = stats.binom(sizes[:, None], nodes)
    joint = np.array([law.pmf(3) * law.pmf(5), law.pmf(1) * law.pmf(0)]) * weights
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    assert post["N"].weights == pytest.approx(joint.sum(axis=2))
    assert post["p"].mean() == pytest.approx(joint.sum(axis=1) @ nodes)
    assert post["p"].cdf(post["p"].icdf(0.3)) == pytest.approx(0.3)
    assert post["N*p"].mean() == pytest.approx(sizes @ joint @ nodes)
    assert post.predictive().pmf(6) == pytest.approx((joint * law.pmf(6)).sum(axis=(1, 2)))
    draws = post.sample(5000, rng=1)
    assert (draws["N"] * draws["p"]).mean(axis=0) == pytest.approx(sizes @ joint @ nodes, 0.05)


@pytest.mark.slow
def test_the_densest_interval_under_hundreds_of_values():
    sizes = np.arange(3, 230)
    post = eb.fit("y ~ Binomial(N, p)", {"y": [3]}, {"N": eb.Discrete(sizes), "p": "Beta(8, 2)"})
    shares, law = stats.betabinom.pmf(3, sizes, 8, 2), stats.beta(11, sizes - 1)
    lower, upper = post["p"].hdi()
    assert shares @ (law.cdf(upper) - law.cdf(lower)) == pytest.approx(0.95 * shares.sum())
    assert shares @ law.pdf(lower) == pytest.approx(shares @ law.pdf(upper))


def test_aggregates_whose_spread_reaches_below_the_support():
    rows = {"n": [4], "mean": [1], "sd": [(16 / 3) ** 0.5]}
    prior = {"a": eb.Discrete([1, 2]), "b": eb.Gamma(1, rate=1)}
    post = eb.fit("y ~ Poisson(a*b)", rows, prior, aggregates={x: x for x in rows})
    assert post["a"].weights == pytest.approx(special.softmax(np.log([1 / 5**5, 16 / 9**5])))


def test_a_line_far_from_zero_is_right_or_refused():
    prior, y = {"a": eb.Discrete([1e9]), "b": eb.Discrete([0, 1])}, LINE["y"]
    post = eb.fit("y ~ Normal(a + b*x, 1)", LINE | {"y": y + 1e9}, prior)
    shares = special.softmax(stats.norm.logpdf([y, y - LINE["x"]]).sum(axis=1))
    with suppress(eb.AccuracyError):
        assert post["b"].weights == pytest.approx(shares)


def trials(prior):
    return eb.fit("y ~ Binomial(N, p)", {"y": [1]}, prior and {"N": prior, "p": "flat"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: trials(None), "give it a prior by name"),
        (lambda: trials("Gamma(2, rate=1)"), "Discrete of whole numbers"),
        (lambda: trials(eb.Discrete([1.5, 2])), "Discrete of whole numbers"),
        (lambda: eb.Discrete([1e15, 1e15 + 1]), "count as one"),
        (lambda: eb.fit("y ~ Normal(m, s)", LINE, {"m": AT_ZERO, "s": "s**m"}), "free of the"),
        (
            lambda: eb.fit(
                "y ~ Cauchy(a + b*(x > c), s)",
                LINE,
                dict.fromkeys("abs", "flat") | {"c": "Discrete([0, 1])"},
            ),
            "leaves 3 unknowns",
        ),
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
