import mpmath
import numpy as np
import polars as pl
import pytest
from scipy import stats

import exactbayes as eb
from exactbayes.numerics.log_tails import log_gamma_tail

TIMES = np.array([1.3, 2.9, 0.4, 5.0, 3.3, 5.0, 1.1, 2.2, 4.1, 0.9, 5.0, 2.6])
SEEN = np.array([1, 1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 1])
TABLE = {"t": TIMES, "seen": SEEN}
PRIOR = stats.gamma(4, scale=1 / 2)


def log_likelihood(dist):
    return sum(
        dist.logpdf(t) if seen else dist.logsf(t) for t, seen in zip(TIMES, SEEN, strict=True)
    )


def test_only_events_and_total_time_matter_to_an_exponential():
    weeks, relapsed = [10.0] * 20 + [159.0], [1] * 9 + [0] * 12
    post = eb.fit("t ~ Exponential(rate)", {"t": weeks, "seen": relapsed}, observed="seen")
    assert post["rate"] == eb.Gamma(9, rate=359)
    assert post.route == "closed form"
    assert post.predictive().ccdf(20) == pytest.approx((359 / 379) ** 9)


@pytest.mark.parametrize(
    ("model", "dist", "route"),
    [
        ("Exponential(a)", lambda a: stats.expon(scale=1 / a), "closed form"),
        ("Exponential(scale=a)", lambda a: stats.expon(scale=a), "quadrature"),
        ("Weibull(2, scale=a)", lambda a: stats.weibull_min(2, scale=a), "quadrature"),
        ("Weibull(a, scale=3)", lambda a: stats.weibull_min(a, scale=3), "quadrature"),
        ("Gamma(3, rate=a)", lambda a: stats.gamma(3, scale=1 / a), "quadrature"),
        ("Gamma(a, scale=2)", lambda a: stats.gamma(a, scale=2), "quadrature"),
        ("Rayleigh(a)", lambda a: stats.rayleigh(scale=a), "quadrature"),
        ("HalfNormal(a)", lambda a: stats.halfnorm(scale=a), "quadrature"),
        ("Maxwell(a)", lambda a: stats.maxwell(scale=a), "quadrature"),
        ("Pareto(a, minimum=0.3)", lambda a: stats.pareto(a, scale=0.3), "closed form"),
        ("LogNormal(1, a)", lambda a: stats.lognorm(a, scale=np.e), "quadrature"),
        ("Normal(a, 2)", lambda a: stats.norm(a, 2), "quadrature"),
        ("Normal(3, variance=a)", lambda a: stats.norm(3, np.sqrt(a)), "quadrature"),
    ],
)
def test_one_parameter_matches_a_grid(model, dist, route):
    post = eb.fit(f"t ~ {model}", TABLE, "Gamma(4, rate=2)", observed="seen")
    a = np.exp(np.linspace(-9, 4, 4001))
    with np.errstate(all="ignore"):
        mass = np.exp(log_likelihood(dist(a)) + PRIOR.logpdf(a)) * a * 13 / 4000
    assert post.route == route
    assert post.log_evidence() == pytest.approx(np.log(mass.sum()), abs=1e-8)
    assert post["a"].mean() == pytest.approx(mass @ a / mass.sum(), rel=1e-8)


@pytest.mark.parametrize(
    ("model", "dist", "prior"),
    [
        ("Weibull(a, scale=b)", lambda a, b: stats.weibull_min(a, scale=b), lambda a, b: 1 / a / b),
        ("Normal(a, b)", lambda a, b: stats.norm(a, b), lambda a, b: 1 / b),
        ("Gamma(a, rate=b)", lambda a, b: stats.gamma(a, scale=1 / b), None),
    ],
)
def test_two_parameters_match_a_grid(model, dist, prior):
    given = None if prior else dict.fromkeys("ab", "Gamma(4, rate=2)")
    prior = prior or (lambda a, b: PRIOR.pdf(a) * PRIOR.pdf(b))
    post = eb.fit(f"t ~ {model}", TABLE, given, observed="seen")
    steps, b = np.linspace(-1, 1, 301)[:, None], np.exp(np.linspace(-6, 12, 601))
    a = 3 + np.sinh(6 * steps) if "Normal" in model else np.exp(4 * steps)
    width = np.cosh(6 * steps) if "Normal" in model else a
    with np.errstate(all="ignore"):
        mass = np.exp(log_likelihood(dist(a, b))) * prior(a, b) * width * b
    assert post["a"].mean() == pytest.approx((mass * a).sum() / mass.sum(), rel=1e-6)


@pytest.mark.parametrize(
    ("model", "prior", "same"),
    [
        ("Exponential(scale=a)", "InverseGamma(3, scale=2)", "a**-4 * exp(-2 / a)"),
        ("Weibull(2, scale=a)", "RootInverseGamma(3, scale=2)", "a**-7 * exp(-2 / a**2)"),
        ("Rayleigh(a)", "RootInverseGamma(3, scale=2)", "a**-7 * exp(-2 / a**2)"),
        ("Geometric(a)", "Beta(2, 3)", "a * (1 - a)**2"),
    ],
)
def test_closed_forms_match_quadrature(model, prior, same):
    table = {"t": np.ceil(TIMES), "seen": SEEN}
    exact, numerical = (
        eb.fit(f"t ~ {model}", table, x, observed="seen")
        for x in (prior, f"{same} * (1 + 1e-30 * atan(a)**2)")
    )
    assert (exact.route, numerical.route) == ("closed form", "quadrature")
    assert exact.log_evidence() == pytest.approx(numerical.log_evidence(), abs=1e-8)
    assert exact["a"].interval() == pytest.approx(numerical["a"].interval(), rel=1e-8)


def test_many_rows_give_what_their_weights_give():
    rng = np.random.default_rng(3)
    times, seen = rng.weibull(1.5, 800), rng.random(800) < 0.7
    model = "t ~ Weibull(a, scale=1)"
    many = eb.fit(model, {"t": np.tile(times, 5), "e": np.tile(seen, 5)}, observed="e")
    few = eb.fit(model, {"t": times, "e": seen, "w": [5] * 800}, observed="e", weights="w")
    assert many["a"].interval() == pytest.approx(few["a"].interval(), rel=1e-8)


def test_engines_and_updates_agree():
    table = pl.DataFrame({**TABLE, "g": [0, 1] * 6}).with_columns(pl.col("seen") == 1)
    model = "t ~ Weibull(2, scale=s)"
    parts = eb.fit(model, table[:5], by="g", observed="seen").update(table[5:].lazy())
    assert parts.route == "closed form"
    assert parts["s"].shape == pytest.approx([SEEN[::2].sum(), SEEN[1::2].sum()])
    assert parts["s"].scale == pytest.approx([(TIMES[::2] ** 2).sum(), (TIMES[1::2] ** 2).sum()])


def test_no_events_is_improper_and_the_offered_prior_works():
    table = {"t": [3.0, 4.0], "seen": [0, 0]}
    with pytest.raises(eb.ImproperPosteriorError, match=r"only censored rows.*rate\*\*-0.5"):
        eb.fit("t ~ Exponential(rate)", table, observed="seen")["rate"]
    post = eb.fit("t ~ Exponential(rate)", table, "rate**-0.5", observed="seen")
    assert post["rate"] == eb.Gamma(0.5, rate=7)


@pytest.mark.parametrize("model", ["Normal(a, 1)", "Weibull(a, scale=b)", "Gamma(2, rate=a)"])
def test_no_events_is_improper_by_quadrature(model):
    assert not eb.fit(f"t ~ {model}", {"t": [3.0, 4.0], "e": [0, 0]}, observed="e").is_proper


def test_one_event_among_censored_rows_has_no_spread_of_its_own():
    post = eb.fit("t ~ Normal(m, 1)", {"t": [0.0, -40.0], "e": [1, 0]}, observed="e")
    assert post["m"].cdf(1.0) == pytest.approx(stats.norm.cdf(1.0), rel=1e-8)


def test_refusals():
    with pytest.raises(eb.DataError, match="row 2: e = 2; it must be 1 where"):
        eb.fit("t ~ Exponential(r)", {"t": [1, 2], "e": [1, 2]}, observed="e")
    with pytest.raises(eb.ModelError, match="cannot be censored"):
        eb.fit("t ~ VonMises(m, 2)", {"t": [1], "e": [1]}, observed="e")
    with pytest.raises(eb.ModelError, match="no column 'event'"):
        eb.fit("t ~ Exponential(r)", {"t": [1], "e": [1]}, observed="event")


@pytest.mark.parametrize("log_shape", [-500, -30, -1, 0, 2, 7])
@pytest.mark.parametrize("log_x", [-800, -20, 0, 5, 8, 30])
def test_the_log_gamma_tail(log_shape, log_x):
    with mpmath.workdps(300 if log_x <= 0 else 30):
        shape, x = mpmath.exp(log_shape), mpmath.exp(log_x)
        if log_x <= 0:
            expected = float(mpmath.log1p(-mpmath.gammainc(shape, 0, x, regularized=True)))
        else:
            expected = float(mpmath.log(mpmath.gammainc(shape, x, regularized=True)))
    with np.errstate(all="ignore"):
        found = log_gamma_tail(np.float64(log_shape), np.float64(log_x))
    assert found == pytest.approx(expected, rel=1e-11, abs=1e-14)


@pytest.mark.parametrize(
    ("model", "tail"),
    [
        ("Weibull(shape=a, scale=b)", lambda t, a, b: stats.weibull_min.sf(t, a, scale=b)),
        ("Gamma(shape=a, rate=b)", lambda t, a, b: stats.gamma.sf(t, a, scale=1 / b)),
        ("LogNormal(a, b)", lambda t, a, b: stats.lognorm.sf(t, b, scale=np.exp(a))),
    ],
)
def test_survival_with_two_unknowns_is_the_mean_of_the_survival_curves(model, tail):
    lifetimes = np.random.default_rng(3).weibull(2, 40) * np.tile([1, 1.5], 20)
    data = {"t": np.minimum(lifetimes, 1.4), "seen": lifetimes < 1.4, "g": np.arange(40) % 2}
    post = eb.fit(f"t ~ {model}", data, by="g", observed="seen")
    t = np.array([[0.5], [1.2]])
    curves = tail(t[:, None], **post.sample(20_000, rng=1))
    error = 4 * curves.std(axis=1) / np.sqrt(20_000)
    assert np.all(np.abs(post.predictive().ccdf(t) - curves.mean(axis=1)) < error)
    assert post.predictive().cdf(t) == pytest.approx(1 - post.predictive().ccdf(t), abs=1e-12)


def test_an_interval_far_below_the_mean_keeps_its_chance():
    """Both of its upper tails round to 1. The rows are symmetric about 12."""
    post = eb.fit("[y - 0.5, y + 0.5] ~ Normal(mu, 0.01)", {"y": [10, 14]})
    assert post["mu"].median() == pytest.approx(12, abs=1e-9)
