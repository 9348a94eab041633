import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

RNG = np.random.default_rng(4)
COUNTS = RNG.negative_binomial(2, 0.2, 600).astype(float)
TIMES = RNG.lognormal(0, 1.2, 600)
TABLE = {"g": np.arange(600) % 2, "k": COUNTS, "tries": COUNTS + 1, "t": TIMES, "rest": 90 - COUNTS}


def variance_over(x, allowed):
    return np.var(x, ddof=1) / allowed(np.mean(x))


@pytest.mark.parametrize(
    ("model", "values", "allowed"),
    [
        ("k ~ Poisson(r)", COUNTS, lambda m: m),
        ("k ~ Binomial(90, p)", COUNTS, lambda m: m * (1 - m / 90)),
        ("(k, rest) ~ Multinomial(p)", COUNTS, lambda m: m * (1 - m / 90)),
        ("k ~ Hypergeometric(100000, K, 90)", COUNTS, lambda m: m * (1 - m / 90)),
        ("k ~ NegativeBinomial(5, p)", COUNTS, lambda m: m + m * m / 5),
        ("tries ~ Geometric(p)", COUNTS + 1, lambda m: m * (m - 1)),
        ("t ~ Exponential(r)", TIMES, lambda m: m * m),
        ("t ~ Gamma(3, scale=s)", TIMES, lambda m: m * m / 3),
        ("t ~ Weibull(2, scale=s)", TIMES**2, lambda m: m * m),
        ("t ~ Normal(mu, 0.5)", TIMES, lambda m: 0.25),
        ("t ~ LogNormal(mu, 0.5)", np.log(TIMES), lambda m: 0.25),
        ("t ~ Normal(0, s)", TIMES**2, lambda m: 2 * m * m),
    ],
)
def test_dispersion_is_the_variance_over_the_models(model, values, allowed):
    expected = [variance_over(values[k::2], allowed) for k in (0, 1)]
    assert_allclose(eb.fit(model, TABLE, by="g").dispersion, expected, rtol=1e-11)
    frame = pl.DataFrame(TABLE)
    in_parts = eb.fit(model, frame[:1], by="g").update(frame[1:77]).update(frame[77:])
    assert_allclose(in_parts.dispersion, expected, rtol=1e-11)


def test_any_prior_and_a_derived_family_measure_it_too():
    expected = variance_over(COUNTS, lambda m: m)
    assert eb.fit("k ~ Poisson(r)", TABLE, "LogNormal(0, 3)").dispersion == pytest.approx(expected)
    family = eb.derive("exp(u*x - exp(u))/factorial(x)", "0..inf", {"u": "(-inf, inf)"})
    assert eb.fit(family, TABLE, known={"x": "k"}).dispersion == pytest.approx(expected)


def test_a_known_spread_in_a_regression_or_a_vector():
    fitted = np.polyval(np.polyfit(TIMES, COUNTS, 1), TIMES)
    expected = np.sum((COUNTS - fitted) ** 2) / 598 / 4
    assert eb.fit("k ~ Normal(a + b*t, 2)", TABLE).dispersion == pytest.approx(expected)
    post = eb.fit("(k, t) ~ MultivariateNormal(m, C)", TABLE, known={"C": [[4, 1], [1, 2]]})
    assert post.dispersion == pytest.approx((COUNTS.var(ddof=1) / 4 + TIMES.var(ddof=1) / 2) / 2)


def test_measurements_far_from_zero_keep_their_digits():
    frame = pl.DataFrame({"y": 1.7e9 + np.round(TIMES * 64) / 64})
    post = eb.fit("y ~ Normal(mu, 1)", frame[:100]).update(frame[100:])
    assert post.dispersion == pytest.approx(np.var(np.round(TIMES * 64) / 64, ddof=1), rel=1e-9)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        ("Bernoulli(p)", [0, 1, 1]),
        ("Binomial(1, p)", [0, 1, 1]),
        ("Poisson(r)", [7]),
        ("Poisson(r)", [0, 0]),
        ("Poisson(r)", [1e15, 1e15 + 3e7]),
        ("Exponential(r)", [1e200, 3e200]),
        ("Normal(mu, s)", [1, 2, 4]),
    ],
)
def test_what_cannot_be_told_is_nan(model, y):
    assert np.isnan(eb.fit(f"y ~ {model}", {"y": y}).dispersion)


def test_a_row_per_user_gives_the_delta_methods_answer():
    rng, arm = np.random.default_rng(1), np.arange(40_000) % 2
    views = 1 + rng.geometric(0.05, arm.size)
    clicks = rng.binomial(views, rng.beta(0.5, 4.5, arm.size))
    rates, variances = [], []
    for k, n in ((clicks[arm == j], views[arm == j]) for j in (0, 1)):
        rates.append(k.sum() / n.sum())
        variances.append(np.var(k - rates[-1] * n) * len(n) / n.sum() ** 2)
    expected = stats.norm(rates[1] - rates[0], np.sqrt(sum(variances)))
    data = {"g": arm, "k": clicks, "n": views}
    for prior in (None, "LogNormal(-2, 3)"):
        row = (
            eb.fit("k ~ Binomial(n, p)", data, prior, by="g").compare(baseline=0).row(1, named=True)
        )
        assert row["prob_beats_baseline"] == pytest.approx(expected.sf(0), abs=1e-3)
        assert (row["diff_lower"], row["diff_upper"]) == pytest.approx(
            expected.interval(0.95), abs=1e-5
        )
        assert (row["size"], "widened" in row["note"]) == (views[1::2].sum(), True)


def test_cookie_cats_rounds(public_data):
    post = eb.fit("sum_gamerounds ~ Poisson(rate)", public_data / "cookie_cats.csv", by="version")
    result = post.comparison(baseline="gate_30")
    assert result.table()["prob_beats_baseline"][1] == pytest.approx(0.186, abs=1e-3)
    assert result.winner is None
    assert post.compare(baseline="gate_30", dispersion="model")["prob_beats_baseline"][1] < 1e-100


def test_a_fit_keeps_its_posterior_and_notes_the_excess():
    post = eb.fit("k ~ Poisson(r)", TABLE)
    assert post["r"] == eb.Gamma(COUNTS.sum() + 0.5, rate=600)
    assert "overdispersion" in post.summary()["note"][0]
    assert "times as much as the model allows" in post.describe()


def test_only_the_experiments_with_an_excess_are_widened():
    k = np.r_[np.random.default_rng(0).poisson(8, 600), COUNTS]
    post = eb.fit(
        "k ~ Poisson(r)", {"k": k, "e": np.arange(1200) // 600, "g": [0, 1] * 600}, by=["e", "g"]
    )
    result = post.comparison(baseline=0, within="e")
    plain = post.compare(baseline=0, within="e", dispersion="model")
    assert result.table()[:2].equals(plain[:2])
    assert result.table()["diff_upper"][3] > plain["diff_upper"][3] + 0.3
    assert "dispersion='model'" in result.conclusion()[-1]
    assert post.summary()["note"].is_null().to_list() == [True, True, False, False]


def test_an_arm_with_one_row_takes_the_others_dispersion():
    data = {"g": [0] * 600 + [1], "k": [*COUNTS, 20]}
    assert eb.fit("k ~ Poisson(r)", data, by="g").comparison(dispersion="model").winner == 1
    assert eb.fit("k ~ Poisson(r)", data, by="g").comparison().winner is None


def test_items_that_were_drawn_stay_known():
    data = {"g": [0, 1] * 4, "k": [0, 1, 25, 24, 2, 25, 23, 3]}
    post = eb.fit("k ~ Hypergeometric(100, K, 25)", data, by="g")
    assert post.compare(baseline=0).row(1, named=True)["diff_lower"] == 3


def test_it_is_saved_and_an_old_file_measures_the_rows_that_follow(tmp_path, request):
    post = eb.fit("(k, rest) ~ Multinomial(p)", TABLE, by="g")
    post.save(tmp_path / "state.json")
    assert np.array_equal(eb.load(tmp_path / "state.json").dispersion, post.dispersion)
    old = eb.load(request.config.rootpath / "tests/saved/version-1/exponential.json")
    rows = dict.fromkeys(old.family.columns, TIMES)
    assert np.isnan(old.dispersion)
    assert old.update(rows).dispersion == eb.fit(old.family, rows).dispersion


def test_arms_with_rows_of_different_sizes_keep_their_order():
    k = [100, 110, 90, 100, 105, 95, 900, 8, 9, 7, 8, 9, 7, 8]
    data = {"g": [*"AAAAAAABBBBBBB"], "k": k, "n": [10_000] * 7 + [1000] * 7}
    result = eb.fit("k ~ Binomial(n, p)", data, by="g").comparison(baseline="A", better="higher")
    assert result.table()["estimate"].to_list() == pytest.approx([1500 / 70_000, 0.008], rel=0.15)
    assert "safest choice is B" not in " ".join(result.conclusion())


@pytest.mark.parametrize("prior", [None, "Gamma(2, rate=1)"])
def test_separate_fits_are_widened_as_groups_are(prior):
    post = eb.fit("k ~ Poisson(r)", TABLE, prior, by="g")
    apart = {j: eb.fit("k ~ Poisson(r)", {"k": COUNTS[j::2]}, prior)["r"] for j in (0, 1)}
    for arms in (apart, {j: post["r"][j] for j in (0, 1)}):
        assert eb.compare(arms, baseline=0)[:, 1:].equals(post.compare(baseline=0)[:, 1:])
    with pytest.raises(eb.ModelError, match="vary more than its model allows"):
        eb.compare({0: apart[0], 1: eb.Gamma(80, rate=10)})
