"""Arms with gaps, faint tails or long tails, unusual keys, and the words for unusual options."""

import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes import comparison

MODEL = "k ~ Binomial(100, p)"


def pair(baseline, other, **options):
    return comparison({"a": baseline, "b": other}, baseline="a", **options)


def test_lift_over_a_baseline_with_two_far_modes():
    modes = eb.Mixture([eb.Normal(0, 0.01), eb.Normal(100, 0.01)], [0.5, 0.5])
    found = pair(modes, eb.Normal(50, 1)).estimates
    # Only the mode at 0 gives so large a ratio, when 0 < Y < X / ratio.
    ratio = 1 + found["lift_upper"][1]
    above = stats.norm(50, 1).expect(
        lambda x: (special.ndtr(x / ratio / 0.01) - 0.5) / 2, lb=40, ub=60
    )
    assert above == pytest.approx(0.025, abs=1e-9)


def test_marginals_of_a_two_parameter_quadrature():
    rng = np.random.default_rng(0)
    data = {"g": ["a", "b"] * 12, "y": rng.gamma(3, 1, 24)}
    post = eb.fit("y ~ Gamma(a, rate=r)", data, "1/(a*r)", by="g")
    found = post.comparison("a", baseline="a").estimates

    def marginal(y):
        def kernel(a):
            log = special.gammaln(12 * a) - 12 * special.gammaln(a) - 12 * a * np.log(y.sum())
            return np.exp(log + a * np.log(y).sum()) / a

        total = integrate.quad(kernel, 0, 60, epsabs=0, epsrel=1e-12)[0]
        return lambda a: kernel(a) / total

    first, second = marginal(data["y"][::2]), marginal(data["y"][1::2])
    d = found["diff_upper"][1]
    above = integrate.dblquad(lambda x, y: first(y) * second(x), 0, 60, lambda y: y + d, 80)[0]
    assert above == pytest.approx(0.025, abs=1e-8)


@pytest.mark.parametrize("margin", [0, 2.5, -3])
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_a_small_chance_between_whole_numbers_keeps_its_digits(better, margin):
    dists = [(600, 900, 100), (600, 100, 900)][:: 1 if better == "higher" else -1]
    k = np.arange(601)
    y, x = (stats.betabinom(*dist).pmf(k) for dist in dists)
    lead = (k[:, None] - k) * (1 if better == "higher" else -1)
    found = pair(*(eb.BetaBinomial(*dist) for dist in dists), better=better, margin=margin)
    exact = x @ (lead > margin) @ y
    assert 0 < exact < 1e-100
    assert found.estimates["prob_beats_baseline"][1] == pytest.approx(exact, rel=1e-8, abs=0)


def test_repeated_small_counts_match_each_pair_alone():
    counts = [0, 1, 0, 2, 1, 40]
    post = eb.fit(MODEL, {"g": range(6), "k": counts}, by="g")
    together = post.comparison(baseline=0).estimates
    for row in (2, 4, 5):
        alone = pair(post["p"][0], post["p"][row]).estimates
        for name in ("prob_beats_baseline", "diff_lower", "lift_upper"):
            assert together[name][row] == pytest.approx(alone[name][1], rel=1e-8)


@pytest.mark.parametrize(
    ("keys", "baseline"),
    [
        ([1.0, 2.0], "2"),
        (np.float32([0.1, 0.2]), 0.2),
        ([False, True], "TRUE"),
        ([dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 2)], "2020-01-02"),
    ],
)
def test_a_baseline_is_read_as_the_type_of_its_column(keys, baseline):
    post = eb.fit(MODEL, {"g": keys, "k": [10, 20]}, by="g")
    assert post.comparison(baseline=baseline).baselines.tolist() == [1, 1]


@pytest.mark.parametrize(
    "options", [{"baseline": np.array([1, 2])}, {"baseline": pd.NA}, {"within": [["g"]]}]
)
def test_options_of_the_wrong_kind_are_refused(options):
    with pytest.raises(eb.ModelError):
        eb.fit(MODEL, {"g": [1, 2], "k": [10, 20]}, by="g").compare(**options)


def test_a_huge_integer_names_an_arm():
    arms = {10**30: eb.Beta(1, 1), 2: eb.Beta(2, 1)}
    assert comparison(arms, baseline=10**30).baselines.tolist() == [0, 0]


def test_no_lift_is_printed_over_a_negative_baseline():
    # The ratio is below 1 although b is the higher.
    text = repr(pair(eb.Normal(-10, 1), eb.Normal(-5, 1)))
    assert text.splitlines()[2].endswith(" -")
    assert "No lift is shown" in " ".join(text.split())


def test_words_for_a_negative_margin():
    sentence = pair(eb.Beta(30, 70), eb.Beta(30, 70), margin=-0.01).conclusion()[-1]
    assert "The chance that b is less than 0.01 lower than a, if lower at all," in sentence


def test_words_for_an_extreme_level():
    words = pair(eb.Beta(30, 70), eb.Beta(3, 70), level=1 - 1e-12).conclusion()
    assert words[0].startswith("There is no clear winner")
    assert words[0].endswith("a winner needs 99.99999999995%.")
    assert re.search(r"the difference is -[\d.]+ to \+", words[-1])
    assert "With 99.9999999999% probability" in words[-1]
    batches = {"a": eb.Beta([30, 30], 70), "b": eb.Beta(31, 70)}
    assert comparison(batches, level=0.3).conclusion()[0].startswith("In 0 of 2 experiments")


def test_the_density_of_a_difference_of_two_poles():
    """The difference of two χ²(1) variables has the density K₀(|x|/2)/2π."""
    chi_square = eb.Gamma(0.5, rate=0.5)
    comparison = eb.comparison({"A": chi_square, "B": chi_square}, baseline="A")
    x = np.array([-6, -0.3, 0.3, 2])
    exact = special.k0(np.abs(x) / 2) / (2 * np.pi)
    assert comparison.difference_density(1, x) == pytest.approx(exact, rel=1e-5)
