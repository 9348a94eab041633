import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import exactbayes as eb

U = np.concatenate(
    [np.logspace(-12, -2, 11), np.linspace(0.02, 0.98, 49), 1 - np.logspace(-2, -12, 11)]
)


@pytest.mark.parametrize(
    ("cdf", "support", "known"),
    [
        ("1 - exp(-x)", "(0, inf)", stats.expon()),
        ("x**3", (0, 1), stats.powerlaw(3)),
        ("sqrt(x)", (0, 4), stats.powerlaw(0.5, scale=4)),
        ("1 - (1-x)**0.3", (0, 1), stats.beta(1, 0.3)),
        ("1 - x**-2.5", "(1, inf)", stats.pareto(2.5)),
        ("1/(1 + exp(-(x - 1e4)))", "(-inf, inf)", stats.logistic(1e4)),
        ("atan(x)/pi + 0.5", "(-inf, inf)", stats.cauchy()),
        ("min(max(x, 0), 1)", "(-inf, inf)", stats.uniform()),
        (special.ndtr, "(-inf, inf)", stats.norm()),
        (stats.gamma(0.4).cdf, "(0, inf)", stats.gamma(0.4)),
        (stats.norm(777, 1e-3).cdf, "(-inf, inf)", stats.norm(777, 1e-3)),
        (stats.cauchy.cdf, "(-inf, inf)", stats.cauchy()),
        (lambda x: 1 - np.exp(-x), "(0, inf)", stats.expon()),
        (special.ndtr, (1, 2), stats.truncnorm(1, 2)),
    ],
)
def test_a_given_cdf(cdf, support, known):
    dist = eb.from_cdf(cdf, support)
    x = dist.icdf(U)
    step = 3 * np.spacing(np.abs(x))
    assert max(np.max(known.cdf(x - step) - U), np.max(U - known.cdf(x + step))) < 1e-12
    middle = known.ppf([0.1, 0.6])
    assert_allclose(dist.pdf(middle), known.pdf(middle), rtol=1e-8)
    assert_allclose([dist.mean(), dist.variance()], known.stats(), rtol=1e-8, atol=1e-10)


def test_a_cdf_formula_keeps_its_upper_tail():
    dist = eb.from_cdf("1 - exp(-x**2)", "(0, inf)")
    assert_allclose(dist.iccdf([1e-15, 1e-100]), np.sqrt(np.log([1e15, 1e100])), rtol=1e-9)
    assert_allclose(float(dist.icdf_formula.subs("u", 0.3)), dist.icdf(0.3), rtol=1e-11)


def test_a_moment_that_a_rounded_cdf_cannot_fix_is_refused():
    dist = eb.from_cdf(stats.pareto(1.05).cdf, "(1, inf)")
    with pytest.raises(eb.AccuracyError, match="mean"):
        dist.mean()


def test_a_cdf_on_the_integers():
    dist = eb.from_cdf(stats.poisson(4).cdf, "0..inf")
    assert_array_equal(dist.icdf(U[5:-5]), stats.poisson(4).ppf(U[5:-5]))
    assert_allclose(eb.from_cdf("1 - 0.5**x", "1..inf").mean(), 2, rtol=1e-13)
    assert_allclose(eb.from_cdf("1 - 0.5**x", "3..4").pmf([3, 4]), [14 / 15, 1 / 15], rtol=1e-13)


@pytest.mark.parametrize(
    ("cdf", "support", "message"),
    [
        ("sin(x)", (0, 3), "decreases"),
        ("x", "(0, inf)", "does not level off toward inf"),
        ("log(x)", (0, 1), "does not level off toward 0"),
        ("1", (0, 1), "constant"),
        ("x/2 + (x > 0.3)/2", (0, 1), "jumps.*0.3"),
        (lambda x: x / 2 + (x > 0.3) / 2, (0, 1), "jumps.*0.3"),
        ("x + 0*sqrt(abs(x)-0.5)", (-1, 1), "not a finite number"),
    ],
)
def test_what_is_not_a_continuous_cdf_is_refused(cdf, support, message):
    with pytest.raises(eb.InvalidDensityError, match=message):
        eb.from_cdf(cdf, support)


@pytest.mark.parametrize("start", [-1, 5, 40, 1e3, 1e5])
def test_a_normal_tail_however_far(start):
    dist = eb.Normal().truncate(start)
    x = dist.icdf(U)
    with mp.workdps(50):
        exact = np.array([float(1 - mp.ncdf(-mp.mpf(value)) / mp.ncdf(-start)) for value in x])
        excess = float(mp.npdf(start) / mp.ncdf(-start) - start)
    assert np.max(np.abs(exact - U)) <= 1e-12 + 4 * np.spacing(float(abs(start))) / excess
    assert_allclose(dist.mean(), start + excess, rtol=1e-12)
    assert_allclose(dist.log_normalising_constant, special.log_ndtr(-start), rtol=1e-11)


@pytest.mark.parametrize(
    ("dist", "limits", "known"),
    [
        (eb.Gamma(1, rate=2), (5000, np.inf), stats.expon(5000, 0.5)),
        (eb.Beta(3, 1), (-5, 1e-120), stats.powerlaw(3, scale=1e-120)),
        (eb.Beta(0.5, 0.5), (-np.inf, np.inf), stats.arcsine()),
        (eb.StudentT(3), (1e50, np.inf), stats.pareto(3, scale=1e50)),
        (eb.Normal(1e5, 1e-3), (0, 1e9), stats.norm(1e5, 1e-3)),
        (eb.from_density("exp(-x)", "(0, inf)"), (900, np.inf), stats.expon(900)),
        (eb.from_density("exp(-x**2/2) + exp(-(x-1e5)**2/2)"), (50, np.inf), stats.norm(1e5)),
        (eb.GammaPoisson(1, rate=1), (4000.5, np.inf), stats.geom(0.5, loc=4000)),
        (eb.BetaBinomial(100, 1, 1), (10, 16), stats.randint(10, 17)),
    ],
)
def test_truncating_any_distribution(dist, limits, known):
    cut = dist.truncate(*limits)
    assert_allclose(cut.icdf([0.01, 0.4, 0.99]), known.ppf([0.01, 0.4, 0.99]), rtol=1e-10)
    assert_allclose(cut.mean(), known.mean(), rtol=1e-10)


def test_truncation_is_refused_where_there_is_no_mass():
    for call, message in [
        (lambda: eb.Beta(2, 2).truncate(1, 2), "no mass between"),
        (lambda: eb.Normal().truncate(2, 1), "no mass between"),
        (lambda: eb.GammaPoisson(2).truncate(1.2, 1.8), "no mass between"),
        (lambda: eb.Normal([0, 1]).truncate(0), "one distribution"),
    ]:
        with pytest.raises(eb.ModelError, match=message):
            call()
