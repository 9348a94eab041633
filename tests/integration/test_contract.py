"""Every route from a formula to a tabulated distribution keeps the same promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula

LINE, POSITIVE, UNIT = "(-inf, inf)", "(0, inf)", "(0, 1)"
TAILS = np.array([1e-12, 1e-4, 0.3])


def as_function(formula, support):
    tree = parse_formula(formula)
    return eb.from_density(lambda x: evaluate(tree, {"x": x}), support)


def as_posterior(formula, support):
    """Its one row has no trials, so the posterior is the prior."""
    model = {LINE: "logistic(x)", POSITIVE: "x/(1 + x)", UNIT: "x"}[support]
    rows, prior = {"k": [0], "n": [0]}, f"({formula}) * (1 + x**2)/(x**2 + 1)"
    post = eb.fit(f"k ~ Binomial(n, {model})", rows, prior, ranges={"x": support})
    assert post.route == "quadrature"
    return post["x"]


ROUTES = pytest.mark.parametrize("route", [eb.from_density, as_function, as_posterior])


@ROUTES
@pytest.mark.parametrize(
    ("formula", "support", "known"),
    [
        ("exp(-(x - 3)**2/2)", LINE, stats.norm(3)),
        ("exp(-abs(x - 0.7))", LINE, stats.laplace(0.7)),
        ("(1 + x**2/3)**-2", LINE, stats.t(3)),
        ("x**-0.9 * exp(-x)", POSITIVE, stats.gamma(0.1)),
        ("(1 + x)**-2.5", POSITIVE, stats.lomax(1.5)),
        ("(1 + x)**-2", POSITIVE, stats.lomax(1)),
        ("x**2 * exp(-1e9*x)", POSITIVE, stats.gamma(3, scale=1e-9)),
        ("x**-0.5 * (1 - x)**3", UNIT, stats.beta(0.5, 4)),
    ],
)
def test_quantiles_tails_and_moments(route, formula, support, known):
    dist = route(formula, support)
    assert_allclose(dist.icdf(TAILS), known.ppf(TAILS), rtol=1e-7)
    assert_allclose(dist.ccdf(known.isf(TAILS)), TAILS, rtol=1e-7)
    assert_allclose(
        [dist.mean(), dist.variance()], known.stats("mv"), rtol=1e-8, atol=1e-12 * known.ppf(0.9)
    )


@ROUTES
@pytest.mark.parametrize(
    ("formula", "support"),
    [
        ("1/(1 + x)", POSITIVE),
        ("exp(-x)/x", POSITIVE),
        ("1/(1 - x)", UNIT),
        ("(1 + x**2)**-0.4", LINE),
    ],
)
def test_infinite_mass_gives_no_number(route, formula, support):
    with pytest.raises((eb.ImproperPosteriorError, eb.InvalidDensityError), match="infinite"):
        route(formula, support)


@pytest.mark.parametrize(("y", "se"), [(1e4, 2e3), (1e6, 1.2e5)])
def test_a_faint_far_mode_counts_in_the_variance(y, se):
    post = eb.fit("y ~ Normal(x, se)", {"y": [y], "se": [se]}, eb.StudentT(4, 0, 0.2))
    x = 0.2 * np.sinh(u := np.arange(-25, 25, 0.002))
    mass = stats.t.pdf(x, 4, 0, 0.2) * stats.norm.pdf(y, x, se) * np.cosh(u)
    variance = np.cov(x, aweights=mass, ddof=0)
    assert_allclose(post["x"].standard_deviation(), np.sqrt(variance), 1e-8)


def test_a_likelihood_with_only_a_ceiling_does_not_make_the_priors_tail_rise():
    """Where mu has underflowed, 1/mu is unknown, but the log-normal prior is still exact."""
    x, prior = np.array([0.87, 0.76, 0.91, 2.1, 1.36]), eb.LogNormal(0.3, 0.5)
    post = eb.fit("x ~ InverseGaussian(mu, k)", {"x": x}, {"mu": prior, "k": prior})
    logs = np.meshgrid(*[np.arange(-4, 5, 0.05)] * 2)
    mu, k = np.exp(logs)
    mass = stats.invgauss.pdf(x[:, None, None], mu / k, scale=k).prod(axis=0)
    mass *= stats.norm.pdf(logs, 0.3, 0.5).prod(axis=0)
    expected = [np.average(each, weights=mass) for each in (mu, k)]
    assert_allclose([post["mu"].mean(), post["k"].mean()], expected, 1e-8)


def test_a_new_row_whose_range_ends_at_the_parameter():
    """Beside x = 1, where a panel ends, no node of either rule sees the jump."""
    post = eb.fit("x ~ Uniform(0, end)", {"x": [0.776, 0.47, 0.245]}, "exp(-end)")
    x = np.r_[np.linspace(0.998, 1.002, 41), 0.8, 3]
    expected = special.expn(4, x) / x**3 / (special.expn(3, 0.776) / 0.776**2)
    assert_allclose(post.predictive().pdf(x), expected, 1e-8)
    assert_allclose(post.predictive().icdf(0.5), 0.5 / post.predictive().pdf(0.1), 1e-8)


@pytest.mark.slow
def test_a_new_rows_quantile_is_not_taken_from_a_tail_that_rounding_hides():
    prior = {"m": "Normal(0, 2)", "s": "Gamma(2, rate=1)"}
    post = eb.fit("x ~ Laplace(m, s)", {"x": [0.776, 0.47, 0.245, 0.127, 0.563]}, prior)
    assert_allclose(post.predictive().ccdf(post.predictive().icdf(0.025)), 0.975, 1e-8)


@ROUTES
def test_two_modes_with_a_gulf_between(route):
    dist = route("exp(-x**2/2) + 3*exp(-(x - 80)**2/2)", LINE)
    assert_allclose([dist.cdf(40), dist.mean(), dist.mode()], [0.25, 60, 80], rtol=1e-7)
