"""Interval censoring and truncation, against SciPy's CDFs on a grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb

WEIBULL = "[lo, hi] ~ Weibull(shape=k, scale=s)"
NAN = np.nan
LIVES = {
    "lo": np.array([1.2, 0.0, 2.0, 0.7, NAN, 1.5, 0.9]),
    "hi": np.array([1.2, 1.1, NAN, 1.9, 0.8, 1.5, 9.0]),
    "entry": np.array([0.2, 0.5, 1.0, 0.0, 0.3, NAN, 0.6]),
}
COUNTS = {
    "lo": np.array([2, 1, 3, NAN, 4, 2.5]),
    "hi": np.array([2, 3, NAN, 2, 4, 6.0]),
    "entry": np.array([0, 1, 2, 0, NAN, 1]),
}
U = np.arange(-7, 5, 0.004)[:, None]


def mean_by_grid(log, prior):
    """Of a positive parameter whose logs are U."""
    return np.sum(special.softmax(log + (prior.logpdf(np.exp(U)) + U)[:, 0]) * np.exp(U[:, 0]))


@np.errstate(all="ignore")
def log_likelihood(dist, rows, entry, exit_):
    lo, hi = np.nan_to_num(rows["lo"], nan=-np.inf), np.nan_to_num(rows["hi"], nan=np.inf)
    entry = np.nan_to_num(entry, nan=-np.inf)
    is_count = hasattr(dist, "pmf")
    exact = dist.pmf(lo) if is_count else dist.pdf(lo)
    start = np.maximum(np.ceil(lo) - 1 if is_count else lo, entry)

    def between(a, b):
        return np.where(dist.cdf(a) < 0.5, dist.cdf(b) - dist.cdf(a), dist.sf(a) - dist.sf(b))

    chance = np.where(lo == hi, exact, between(start, np.minimum(hi, exit_)))
    logs = np.log(chance / between(entry, exit_)).sum(-1)
    return np.where(np.isfinite(logs), logs, -np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, "(entry, inf)", "(entry, 7]", "(-inf, 7]", "(0.1, 7]"])
@pytest.mark.parametrize(
    ("call", "dist", "rows"),
    [
        ("Exponential(v)", lambda v: stats.expon(scale=1 / v), LIVES),
        ("Weibull(v, scale=2)", lambda v: stats.weibull_min(v, scale=2), LIVES),
        ("Gamma(v, rate=2)", lambda v: stats.gamma(v, scale=0.5), LIVES),
        ("Normal(1, v)", lambda v: stats.norm(1, v), LIVES),
        ("LogNormal(0.3, v)", lambda v: stats.lognorm(v, scale=np.exp(0.3)), LIVES),
        ("Gumbel(1, v)", lambda v: stats.gumbel_r(1, v), LIVES),
        ("StudentT(3, 1, v)", lambda v: stats.t(3, 1, v), LIVES),
        ("Laplace(1, v)", lambda v: stats.laplace(1, v), LIVES),
        ("LogLogistic(v, scale=2)", lambda v: stats.fisk(v, scale=2), LIVES),
        ("Poisson(v)", stats.poisson, COUNTS),
        ("NegativeBinomial(v, 0.4)", lambda v: stats.nbinom(v, 0.4), COUNTS),
    ],
)
def test_any_censoring_in_any_window(call, dist, rows, window):
    entry = rows["entry"] if "entry" in (window or "") else 0.1 if "0.1" in (window or "") else NAN
    log = log_likelihood(dist(np.exp(U)), rows, entry, 7 if "7" in (window or "") else np.inf)
    post = eb.fit(f"[lo, hi] ~ {call}", rows, "Gamma(3, rate=2)", truncated=window)
    assert_allclose(post["v"].mean(), mean_by_grid(log, stats.gamma(3, scale=0.5)), rtol=1e-8)


def test_an_end_of_the_support_that_is_unknown():
    rows = {"t": [1.0, 2.0, 3.0], "seen": [1, 1, 0]}
    post = eb.fit("t ~ Uniform(0, top)", rows, observed="seen")
    # The density of 3 / top is proportional to u (1 − u).
    assert_allclose(post["top"].median(), 3 / 0.5, rtol=1e-8)
    post = eb.fit("t ~ Pareto(2, minimum=m)", {"t": [4.0, 1.0], "seen": [1, 0]}, observed="seen")
    # m**3 below 1, and m from there to 4.
    assert_allclose(post["m"].cdf(1), 0.25 / (0.25 + 7.5), rtol=1e-8)


def test_the_brackets_of_a_window_of_counts():
    fits = [
        eb.fit("k ~ Poisson(r)", {"k": [1, 1, 2, 3]}, "flat", truncated=x)["r"].median()
        for x in ("(0, inf)", "[1, inf)", "1..inf", (0, None))
    ]
    assert fits == [fits[0]] * 4
    with pytest.raises(eb.DataError, match="row 1: k = 1; it must lie in the window"):
        eb.fit("k ~ Poisson(r)", {"k": [1]}, truncated="(1, inf)")


def test_late_entry_keeps_the_closed_form():
    rows = {"t": [3, 5, 4, 2], "entry": [1, 2, 0, 2], "seen": [1, 0, 1, 0]}
    options = {"observed": "seen", "truncated": "(entry, inf)"}
    assert eb.fit("t ~ Exponential(r)", rows, **options)["r"] == eb.Gamma(2, rate=9)
    assert eb.fit("t ~ Geometric(p)", rows, "flat", **options)["p"] == eb.Beta(3, 8)


def test_a_unit_censored_at_time_0_says_nothing():
    rows = {"t": [0, 2, 3, 5, 8, 9], "seen": [0, 1, 1, 1, 1, 0]}
    shape = eb.fit("t ~ Weibull(shape=k, scale=s)", rows, observed="seen")["k"]
    assert_allclose(shape.icdf([0.025, 0.5, 0.975]), [0.3448996, 1.2637137, 2.9016122], rtol=2e-7)


def test_grouped_lifetimes_from_a_file(tmp_path):
    (path := tmp_path / "lives.csv").write_text(
        "lo,hi,n\n0,10,50\n10,20,25\n20,25,15\n25,30,9\n30,,1\n"
    )
    shape = eb.fit(WEIBULL, path, weights="n")["k"]
    assert_allclose(
        shape.icdf([0.025, 0.5, 0.975]), [1.11806823, 1.42883535, 1.77643925], rtol=1e-8
    )


def test_only_a_row_with_no_end_is_missing():
    rows = {"lo": [1, None, 2], "hi": [2, None, None]}
    assert eb.fit("[lo, hi] ~ Exponential(r)", rows, missing="drop").dropped == 1
    with pytest.raises(eb.DataError, match=r"row 2: .* at least one end"):
        eb.fit("[lo, hi] ~ Exponential(r)", rows)
    with pytest.raises(eb.DataError, match=r"row 1: .* below the support"):
        eb.fit("[lo, hi] ~ Exponential(r)", {"lo": [-9], "hi": [None]}, missing="drop")
    with pytest.raises(eb.DataError, match="row 1: lo = 3 and hi = 2; the lower end"):
        eb.fit("[lo, hi] ~ Exponential(r)", {"lo": [3], "hi": [2]})


def test_inspections_of_cracks(public_data):
    post = eb.fit(
        "[lower, upper] ~ Weibull(k, scale=s)", public_data / "part_cracks.csv", weights="count"
    )
    p = (np.arange(20_000) + 0.5) / 20_000
    assert_allclose(np.log(post["k"].icdf(p)).mean(), 0.380182, atol=2e-6)
    assert not eb.fit(post.family, public_data / "turbine_wheels.csv", weights="count").is_proper


@pytest.mark.parametrize("side", [1, -1])
def test_an_interval_far_out_in_either_tail(side):
    starts = np.r_[0, np.full(20, 60.0)]
    lower, upper = np.sort(side * np.array([starts, starts + 1]), axis=0)
    post = eb.fit("[a, b] ~ Normal(m, 1)", {"a": lower, "b": upper})
    m = np.linspace(55, 60, 2001)
    log = stats.norm.logcdf(1 - m) + 20 * np.log(stats.norm.sf(60 - m) - stats.norm.sf(61 - m))
    assert side * post["m"].mean() == pytest.approx(special.softmax(log) @ m, rel=1e-9)


def test_a_window_far_below_the_mean():
    y, m = 1 - np.random.default_rng(1).exponential(0.02, 30), np.linspace(5, 140, 2001)
    post = eb.fit("y ~ Normal(m, 1)", {"y": y}, "Normal(0, 20)", truncated="(0, 1)")
    log = stats.norm.logpdf(y[:, None], m).sum(axis=0) - 30 * stats.norm.logcdf(1 - m) - m * m / 800
    assert post["m"].mean() == pytest.approx(special.softmax(log) @ m, rel=1e-8)
