"""Limits that cancel in floats, kinks at every row, poles along curves, and extreme scales."""

import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb

LINE, POSITIVE, UNIT = "(-inf, inf)", "(0, inf)", "(0, 1)"
STUDENT = "gamma((v+1)/2)/(sqrt(v*pi)*gamma(v/2))*(1+x**2/v)**(-(v+1)/2)"
ROWS = np.array([1.3, 2.2, 1.7, 4.1, 2.9, 1.4])


def fit(density, support, rows, prior, **params):
    return eb.fit(eb.derive(density, x=support, params=params), {"x": rows}, prior)


def quantiles(dist, count):
    return dist.ppf((np.arange(count) + 0.5) / count)


def grid_means(log_density, first, second):
    """By the trapezoid rule in the logs of two positive parameters."""
    a, b = np.meshgrid(np.geomspace(*first, 400), np.geomspace(*second, 400))
    log = log_density(a, b) + np.log(a * b)
    return [np.average(x, weights=np.exp(log - log.max())) for x in (a, b)]


@pytest.mark.parametrize(
    ("density", "support", "dist"),
    [
        (STUDENT, LINE, stats.t(3)),
        (
            "gamma(x+v)/(gamma(v)*factorial(x))*(v/(v+3))**v*(3/(v+3))**x",
            "0..inf",
            stats.nbinom(3, 0.5),
        ),
    ],
    ids=["Student", "negative binomial"],
)
def test_a_likelihood_that_settles_far_below_its_peak(density, support, dist):
    rows = quantiles(dist, 2000)
    with pytest.raises(eb.ImproperPosteriorError, match="like 1/v as v → ∞"):
        fit(density, support, rows, "1/v", v=POSITIVE)["v"]
    assert fit(density, support, rows, "1/(1+v)**2", v=POSITIVE)["v"].mean() == np.inf


@pytest.mark.slow
def test_degrees_of_freedom_have_no_mean_under_jeffreys():
    post = fit(STUDENT, LINE, quantiles(stats.t(3), 2000), "jeffreys", v=POSITIVE)
    assert post["v"].mean() == np.inf


def test_degrees_of_freedom_with_mass_in_the_normal_limit():
    rows = quantiles(stats.t(8), 20)
    u = np.linspace(-8, 45, 4000)
    terms = stats.t.logpdf(rows[:, None], np.exp(u)).sum(axis=0) + u - 2 * np.logaddexp(0, u)
    post = fit(STUDENT, LINE, rows, "1/(1+v)**2", v=POSITIVE)
    assert_allclose(post.log_evidence(), special.logsumexp(terms, b=u[1] - u[0]), atol=1e-8)


def test_a_limit_that_rounding_hides_gives_no_number():
    with pytest.raises((eb.AccuracyError, eb.ImproperPosteriorError)):
        fit("a*a**a/(a+x)**(a+1)", POSITIVE, quantiles(stats.lomax(2), 2000), "1/a", a=POSITIVE)[
            "a"
        ]


@pytest.mark.parametrize(
    ("density", "support", "row", "span"),
    [
        ("r**x/(factorial(x)*(exp(r)-1))", "1..inf", 1, POSITIVE),
        ("-r**x/(x*log(1-r))", "1..inf", 1, UNIT),
        ("binomial(5,x)*r**x*(1-r)**(5-x)/(1-(1-r)**5)", "1..5", 1, UNIT),
        ("x**(r-1)*exp(-(x**r-1)/r)", "(1, inf)", 2, POSITIVE),
    ],
    ids=["zero-truncated Poisson", "logarithmic", "zero-truncated binomial", "Box-Cox"],
)
def test_a_likelihood_that_cancels_at_zero(density, support, row, span):
    with pytest.raises(eb.ImproperPosteriorError, match="like 1/r as r → 0"):
        fit(density, support, np.full(2000, row), "1/r", r=span)["r"]


def test_a_truncated_normal_whose_mass_above_zero_is_tiny():
    x = quantiles(stats.expon, 30)
    density = "2*exp(-(x-m)**2/2)/(sqrt(2*pi)*(1+erf(m/sqrt(2))))"
    post = fit(density, POSITIVE, x / 10, "StudentT(3, loc=0, scale=10)", m=LINE)
    m = np.linspace(-60, 10, 2000)
    log = stats.truncnorm.logpdf(x[:, None] / 10, -m, np.inf, loc=m).sum(axis=0)
    weights = np.exp(log - log.max()) * stats.t.pdf(m, 3, scale=10)
    assert_allclose(post["m"].mean(), np.average(m, weights=weights), rtol=1e-8)


def test_kumaraswamy_with_a_log_uniform_prior():
    x = quantiles(stats.beta(2, 5), 20)
    post = fit("a*b*x**(a-1)*(1-x**a)**(b-1)", UNIT, x, "1/(a*b)", a=POSITIVE, b=POSITIVE)

    def log_density(a, b):
        return sum(np.log(a * b) + a * np.log(y) + (b - 1) * np.log1p(-(y**a)) for y in x) - np.log(
            a * b
        )

    expected = grid_means(log_density, (0.05, 12), (0.05, 1e6))
    assert_allclose([post["a"].mean(), post["b"].mean()], expected, rtol=1e-8)


def test_beta_with_its_jeffreys_prior():
    x = quantiles(stats.beta(2, 5), 20)
    post = fit("x**(a-1)*(1-x)**(b-1)/beta(a,b)", UNIT, x, "jeffreys", a=POSITIVE, b=POSITIVE)

    def log_density(a, b):
        first, second, both = (special.polygamma(1, z) for z in (a, b, a + b))
        prior = np.log(first * second - (first + second) * both) / 2
        return prior + sum(stats.beta.logpdf(y, a, b) for y in x)

    expected = grid_means(log_density, (0.03, 30), (0.03, 100))
    assert_allclose([post["a"].mean(), post["b"].mean()], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("density", "left", "right", "count"),
    [
        ("exp(-abs(x-m))/2", 1, 1, 2000),
        ("exp(-abs(x-m))/2", 1, 1, 200_000),
        ("0.21*exp(-max(0.3*(x-m), -0.7*(x-m)))", 0.7, 0.3, 3000),
    ],
)
def test_a_kink_at_every_row(density, left, right, count):
    x = np.sort(np.random.default_rng(1).laplace(size=count))
    below = np.arange(1, count)
    slope, width = right * (count - below) - left * below, np.diff(x)
    log = np.r_[0, np.cumsum(slope * width)]
    heights = np.exp(np.maximum(log[1:], log[:-1]) - log.max())
    cumulative = np.cumsum(heights * width * special.exprel(-np.abs(slope) * width))
    k = log.argmax() + np.array([-30, 0, 30])
    post = fit(density, LINE, x, "flat", m=LINE)
    assert_allclose(post["m"].cdf(x[k]), cumulative[k - 1] / cumulative[-1], atol=1e-8)
    assert pickle.loads(pickle.dumps(post))["m"].mean() == post["m"].mean()


def test_kinks_with_groups_and_weights():
    family = eb.derive("exp(-abs(x-m))/2", x=LINE, params={"m": LINE})
    weights, groups = np.array([2, 1, 3, 1, 4, 2]), np.array(list("abbaba"))
    post = eb.fit(family, {"x": ROWS, "w": weights, "g": groups}, "flat", by="g", weights="w")
    for group, mean in zip("ab", post["m"].mean(), strict=True):
        x, w = ROWS[groups == group], weights[groups == group]
        mass, moment = (
            mpmath.quad(
                lambda m, k=k, x=x, w=w: m**k * mpmath.exp(-w @ abs(x - m)), [-20, *sorted(x), 20]
            )
            for k in (0, 1)
        )
        assert_allclose(mean, float(moment / mass), rtol=1e-9)


def test_a_pole_at_every_row():
    density = "abs(x-m)**-0.5*exp(-abs(x-m))/(2*sqrt(pi))"
    # Rows at ±1 leave the density exp(−2 max(|m|, 1)) / √|m² − 1|.
    outside, inside = special.k0(2), np.exp(-2) * np.pi / 2
    post = fit(density, LINE, [-1, 1], "flat", m=LINE)
    assert_allclose(post["m"].cdf(-1), outside / (outside + inside) / 2, rtol=1e-8)
    tied = np.r_[np.arange(60.0), 7]
    assert not fit(density, LINE, tied, "flat", m=LINE).is_proper


@pytest.mark.parametrize("prior", ["1/(s*abs(m-s))", "1/(s*abs(m-s-10))", "1/(s*(m*s-7)**2)"])
def test_a_prior_with_a_pole_along_a_curve(prior):
    assert not eb.fit("x ~ Normal(m, s)", {"x": quantiles(stats.norm, 50)}, prior).is_proper


def test_a_narrow_window():
    post = eb.fit("x ~ Normal(m, 1)", {"x": [0.5]}, "(abs(m-3) < 1e-3)")
    dist = stats.truncnorm(2.499, 2.501, loc=0.5)
    assert_allclose(post["m"].median(), dist.median(), rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-60, 1e-9, 1e12])
@pytest.mark.parametrize(
    ("density", "support", "prior"),
    [
        ("exp(-(x-m)/s)/(s*(1+exp(-(x-m)/s))**2)", LINE, "1/s"),
        ("exp(-(x-m)**2/(2*s**2))/(s*sqrt(2*pi))", LINE, "1/(s+{scale})"),
    ],
    ids=["logistic", "normal"],
)
def test_the_unit_does_not_matter(density, support, prior, scale):
    plain, scaled = (
        fit(density, support, unit * ROWS, prior.format(scale=unit), m=LINE, s=POSITIVE)
        for unit in (1, scale)
    )
    assert scaled.error < 1e-8
    for name in "ms":
        assert_allclose(
            scaled[name].interval(0.9), scale * np.array(plain[name].interval(0.9)), rtol=1e-8
        )


def test_a_shifted_exponential_on_a_huge_scale():
    x = 1e12 * ROWS
    post = fit("r*exp(-r*(x-m))", "(m, inf)", x, "1/r/(1+r*1e-9)", m=LINE, r=POSITIVE)
    assert_allclose(post["r"].mean(), (x.size - 1) / (x - x.min()).sum(), rtol=1e-8)


def test_a_peak_that_rounding_hides_is_not_called_improper():
    with pytest.raises(eb.AccuracyError, match="rounding moves it"):
        eb.fit("x ~ Gamma(shape=a, rate=r)", {"x": 1e5 + quantiles(stats.norm, 20)}).summary()


def test_a_vague_log_normal_prior_has_a_variance_beyond_the_floats_of_its_parameter():
    post = eb.fit("x ~ Exponential(scale=m)", {"x": [2]}, "LogNormal(0, 30)")
    # The second moment is the prior's first, since the likelihood is 1/m where it arises.
    assert_allclose(np.log(post["m"].variance()) + post.log_evidence(), 450, atol=1e-7)


def test_huge_counts_keep_their_digits():
    post = eb.fit("x ~ Poisson(r)", {"x": np.full(1000, 10**8)}, "1/r * (1+r**2)/(r**2+1)")
    assert post.route == "quadrature"
    assert_allclose(post["r"].variance(), 1e5, rtol=1e-7)


def test_the_jeffreys_prior_of_a_large_concentration():
    family = eb.derive("exp(k*cos(x))/(2*pi*besseli(0, k))", x="(-pi, pi)", params={"k": POSITIVE})
    k = np.geomspace(1e9, 1e15, 13)
    assert_allclose(family.jeffreys.log_kernel({"k": k}), -np.log(k * np.sqrt(2)), atol=1e-8)
