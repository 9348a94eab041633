"""Underflow is no edge, and rounding is no verdict. Data are generated."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb

ROWS = np.array([1.3, 2.2, 1.7, 4.1, 2.9, 1.4])
LEVELS = [0.025, 0.5, 0.975]
NORMALS = {
    "density": lambda: eb.from_density(lambda x: np.exp(-x * x / 2)),
    "cdf": lambda: eb.from_cdf(special.ndtr),
}


@pytest.mark.parametrize(
    ("kind", "known", "lost"),
    [("density", [0, 30], [38, 100, -1e4]), ("cdf", [0, 4, -30], [7, 10, -39, -100])],
)
def test_a_function_prior_is_used_only_as_far_as_it_is_known(kind, known, lost):
    prior = NORMALS[kind]()
    for y in known:
        found = eb.fit("y ~ Normal(m, 1)", {"y": [y] * 50}, prior)["m"]
        assert_allclose(found.interval(), eb.Normal(y * 50 / 51, 51**-0.5).interval(), rtol=1e-8)
    for y in lost:
        with pytest.raises(eb.AccuracyError):
            eb.fit("y ~ Normal(m, 1)", {"y": [y] * 50}, prior)["m"]


def test_a_true_edge_of_a_function_prior_stays_an_edge():
    post = eb.fit("y ~ Normal(m, 1)", {"y": [50.0]}, eb.from_density(lambda x: 1.0 * (abs(x) < 1)))
    assert_allclose(post["m"].mean(), stats.truncnorm.mean(-51, -49, loc=50), rtol=1e-9)


def test_no_tail_is_invented_for_a_cdf():
    dist = NORMALS["cdf"]()
    assert_allclose(dist.icdf(1e-20), stats.norm.ppf(1e-20), rtol=1e-9)
    assert (dist.ccdf(10), dist.pdf(10)) == (0, 0)
    with pytest.raises(eb.AccuracyError, match="hides this tail"):
        dist.iccdf(1e-20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cdf", "support", "expected"),
    [
        ("1 - exp(-x)*(1 + x + x**2/2 + x**3/6)", "(0, inf)", stats.gamma.ppf(0.3, 4)),
        ("erf(x + 5) + erf(x - 5)", "(-inf, inf)", special.erfinv(0.2) - 5),
    ],
)
def test_a_cdf_with_a_part_that_is_flat_to_rounding(cdf, support, expected):
    assert_allclose(eb.from_cdf(cdf, support).icdf(0.3), expected, rtol=1e-9)


def test_a_prior_that_cancels_in_its_tail():
    post = eb.fit("y ~ Exponential(scale=m)", {"y": [2]}, "log((m+1)/m)")
    # In r = 1/m the density is exp(−2r) log(1 + r) / r.
    below, above = (
        mpmath.quad(lambda r: mpmath.exp(-2 * r) * mpmath.log1p(r) / r, ends)
        for ends in ([0.5, 5, 50], [0, 0.5])
    )
    assert_allclose(post["m"].cdf(2), float(below / (below + above)), rtol=1e-9)


@pytest.mark.parametrize("prior", ["1/abs(3*t - 1)", "1/abs(0.7*t - 0.3)", "1/abs(t**2 - 2)"])
def test_a_pole_between_two_floats(prior):
    with pytest.raises(eb.ImproperPosteriorError, match=r"like 1/\|t"):
        eb.fit("y ~ Normal(t, 1)", {"y": [1]}, prior)["t"]


def test_tight_angles_have_the_precision_of_a_normal_sample():
    x = 1 + 1e-5 * np.array([1, 4, 2, -3, -1])
    expected = stats.gamma.ppf(LEVELS, 2, scale=2 / (x.var() * x.size))
    assert_allclose(eb.fit("x ~ VonMises(mu, k)", {"x": x})["k"].icdf(LEVELS), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        ("x ~ VonMises(mu, k)", 1 + 1e-7 * ROWS),
        ("x ~ VonMises(mu, k)", 1e-10 * ROWS),
        ("x ~ Gamma(a, rate=b)", 1.7e9 + ROWS),
    ],
)
def test_close_rows_are_not_taken_for_equal_ones(model, rows):
    with pytest.raises(eb.AccuracyError):
        eb.fit(model, {"x": rows[:1]}).update({"x": rows[1:]}).summary()
    assert not eb.fit(model, {"x": np.full(6, rows[0])}).is_proper


@pytest.mark.parametrize("scale", [1e-17, 1e-40])
def test_tiny_proportions_follow_a_gamma(scale):
    beta = eb.fit("x ~ Beta(a, b)", {"x": scale * ROWS}, "1/(a*b)")
    gamma = eb.fit("x ~ Gamma(a, rate=b)", {"x": scale * ROWS}, "1/(a*b)")
    for name in "ab":
        assert_allclose(beta[name].icdf(LEVELS), gamma[name].icdf(LEVELS), rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "rows", "options"),
    [
        (
            "[a, b] ~ Weibull(k, scale=s)",
            {"a": [0, 0, 10, 30.0], "b": [20, 40, np.nan, np.nan], "n": [9, 60, 70, 11]},
            {"weights": "n"},
        ),
        (
            "t ~ Weibull(k, scale=s)",
            {"t": 70 + 4 * ROWS, "e": 65 + ROWS},
            {"truncated": "(e, inf)"},
        ),
    ],
    ids=["inspected once", "entered late"],
)
def test_the_reason_is_the_true_rate_of_divergence(model, rows, options):
    """As k → 0 the likelihood has a limit along a ridge, whose width in log s is 1/k."""
    with pytest.raises(eb.ImproperPosteriorError, match=r"like k\*\*-2 as k → 0"):
        eb.fit(model, rows, "1/(k*s)", **options)["k"]


def test_a_unit_censored_at_time_zero_says_nothing():
    rows = {"t": [0, 2, 3, 5, 8, 9.0], "seen": [0, 1, 1, 1, 1, 0]}
    found, expected = (
        eb.fit("t ~ Weibull(k, scale=s)", x, observed="seen")["k"].icdf(LEVELS)
        for x in (rows, {name: column[1:] for name, column in rows.items()})
    )
    assert_allclose(found, expected, rtol=1e-9)


def test_a_mixture_prior_with_a_part_from_quadrature():
    model = "t ~ LogLogistic(2, scale=s)"
    parts = [eb.InverseGamma(3, scale=2), eb.fit(model, {"t": ROWS})["s"]]
    mixed, *each = (eb.fit(model, {"t": ROWS + 1}, x) for x in (eb.Mixture(parts, [1, 3]), *parts))
    expected = special.logsumexp([x.log_evidence() for x in each], b=[0.25, 0.75])
    assert_allclose(mixed.log_evidence(), expected, rtol=1e-9)


def test_nearly_equal_rows_are_not_called_improper_after_saving(tmp_path):
    rows = {"x": 5 + 1e-9 * np.arange(6)}
    eb.fit("x ~ Gamma(a, rate=b)", rows).save(tmp_path / "close.json")
    with pytest.raises(eb.AccuracyError):
        eb.load(tmp_path / "close.json")["a"].median()


def test_a_summary_leaves_out_a_mean_that_cannot_be_certified():
    y = np.random.default_rng(1).uniform(-1, 1.5, 20)
    prior = {"m": "Normal(0, 10)", "s": "HalfCauchy(5)"}
    table = eb.fit("y ~ Normal(m, s)", {"y": y}, prior, truncated="(-1, 1.5)").summary()
    assert table["mean"][1] in (None, np.inf)
