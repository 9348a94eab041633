"""Densities whose arithmetic rounds, overflows or breaks down somewhere."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb

LINE, POSITIVE, UNIT = (-np.inf, np.inf), (0, np.inf), (0, 1)
U = np.linspace(0.001, 0.999, 41)


@pytest.mark.parametrize(
    ("density", "support", "constant"),
    [
        ("abs(x-1/3)**-0.9", UNIT, 10 * ((1 / 3) ** 0.1 + (2 / 3) ** 0.1)),
        ("abs(3*x-1)**-0.7", UNIT, (1 + 2**0.3) / 0.9),
        ("abs(cos(x))**-0.8", "(0, pi)", special.beta(0.1, 0.5)),
        ("abs(x-sqrt(2))**-0.95*exp(-abs(x-sqrt(2)))", LINE, 2 * special.gamma(0.05)),
        (lambda x: np.tan(x) ** 0.9, "(0, pi/2)", np.pi / 2 / np.cos(0.45 * np.pi)),
    ],
)
def test_a_pole_between_floats(density, support, constant):
    assert_allclose(eb.from_density(density, support).normalising_constant, constant, rtol=1e-10)


@pytest.mark.parametrize(
    ("function", "support", "constant"),
    [
        (lambda x: np.log(x) / (x**2 - 1), POSITIVE, np.pi**2 / 4),
        (np.vectorize(lambda x: 1 / (1 + x**2)), LINE, np.pi),
        (np.vectorize(lambda x: 1 / math.cosh(x)), LINE, np.pi),
        (np.vectorize(lambda x: math.sin(x - 1) / (x - 1)), (0, 2), 2 * special.sici(1)[0]),
        (np.vectorize(lambda x: 0 if x < 0 else 3 * math.exp(-x)), (-1, 50), 3),
        (np.vectorize(lambda k: 3**k / math.gamma(k + 1)), "0..inf", np.exp(3)),
        (lambda x: special.gamma(x + 3) / special.gamma(x + 1) * np.exp(-x), POSITIVE, 7),
        (lambda x: 2, (0, 3), 6),
    ],
)
def test_functions_as_people_write_them(function, support, constant):
    assert_allclose(eb.from_density(function, support).normalising_constant, constant, rtol=1e-12)


@pytest.mark.parametrize(
    "log_likelihood", [lambda p: np.sum(np.log(p)), lambda p: -np.sum((p - np.arange(3)) ** 2)]
)
def test_a_function_that_sums_over_its_points_is_refused(log_likelihood):
    with pytest.raises(eb.ModelError, match="must be vectorised"):
        eb.from_density(log_likelihood, UNIT, log=True)


@pytest.mark.parametrize(
    ("density", "support", "message"),
    [
        ("2**x", "0..inf", "not integrable.*x → inf"),
        ("sqrt(x)", "-3..3", "not a number at x = -1"),
        ("x**5*exp(-x)/(x-200)**2", "0..300", "infinite at x = 200"),
        ("1/(x**2-2*x+1)", (0, 3), "infinite at x = 1: .*not integrable"),
        ("exp(x**2)", POSITIVE, "not integrable.*x → inf"),
        ("exp(1/x**2)", UNIT, "not integrable.*x → 0"),
        ("1/abs(3*x+1)", (-1, 0), r"not integrable.*\|x \+ 0.3333"),
        (lambda x: x**-2, UNIT, r"not integrable.*\|x\|\*\*-2 as x → 0"),
        ("sqrt(x)", (-1e-5, 1e-5), "undefined at x = -"),
        (lambda x: (x > 0) * np.sqrt(x), (-1, 1), "undefined.*np.where"),
        ("x*exp(-x)", LINE, r"negative at x = -10\."),
        (lambda x: x == 0.5, UNIT, "no mass"),
        (lambda x: 1e-290 * np.exp(-(x**2)), LINE, "lost to rounding.*log=True"),
    ],
)
def test_refusals_give_the_true_reason(density, support, message):
    with pytest.raises(eb.InvalidDensityError, match=message):
        eb.from_density(density, support)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "support"), [("1+sin(1/x)", UNIT), ("(sqrt(1+x**2)-x)**2", POSITIVE)]
)
def test_noise_is_not_taken_for_infinite_mass(formula, support):
    with pytest.raises(eb.AccuracyError):
        eb.from_density(formula, support)


def test_a_far_tail_too_rough_to_follow_leaves_the_mean_and_the_cdf():
    dist = eb.from_density(lambda x: np.sin(x) ** 2 * np.exp(-x / 100), POSITIVE)
    rate = 0.01 - 2j
    assert_allclose(dist.mean(), (1e4 - rate**-2).real / (100 - 1 / rate).real, rtol=1e-11)
    assert_allclose([dist.cdf(1e4), dist.ccdf(1e4)], [1, 0], rtol=0, atol=2 * np.spacing(1.0))
    with pytest.raises(eb.AccuracyError, match="too rough"):
        dist.iccdf(1e-100)


def test_a_region_of_many_pieces():
    dist = eb.from_density(lambda x: 1 - np.cos(2 * np.pi * x), (0, 40))
    region = dist.highest_density_region(0.5 + 1 / np.pi)
    assert_allclose(region, np.arange(40)[:, None] + [0.25, 0.75], atol=1e-8)


def test_the_smallest_region_of_counts_is_the_mode():
    assert eb.from_density("x**3*exp(-x)", "0..inf").hdi(1e-20) == (3, 3)


@pytest.mark.parametrize(
    ("cdf", "support", "known"),
    [
        (lambda x: (1 + special.erf(x / np.sqrt(2))) / 2, LINE, stats.norm()),
        (lambda x: np.exp(-(x**-3.0)), POSITIVE, stats.invweibull(3)),
        (stats.norm(170, 0.01).cdf, LINE, stats.norm(170, 0.01)),
        (stats.wald.cdf, POSITIVE, stats.wald()),
    ],
)
def test_a_cdfs_rounding_is_not_roughness(cdf, support, known):
    dist = eb.from_cdf(cdf, support)
    assert_allclose(dist.icdf(U), known.ppf(U), rtol=1e-10, atol=1e-12)
    assert_allclose(dist.mean(), known.mean(), rtol=1e-8, atol=1e-12)
    assert np.all(np.diff(dist.iccdf([1e-10, 1e-13, 1e-15, 1e-16])) >= 0)


@pytest.mark.parametrize("cdf", [stats.gumbel_r(-0.01).cdf, "exp(-exp(-x-0.01))"])
def test_a_cdfs_density_and_mode_are_not_disturbed_at_zero(cdf):
    dist, x = eb.from_cdf(cdf), np.r_[0, np.logspace(-16, -1, 31)]
    assert_allclose(dist.pdf(x), stats.gumbel_r(-0.01).pdf(x), rtol=1e-6)
    assert_allclose(dist.mode(), -0.01, atol=1e-6)


def test_a_variance_that_a_cdfs_rounding_blurs_is_refused():
    with pytest.raises(eb.AccuracyError, match="variance"):
        eb.from_cdf(stats.t(2.5).cdf).variance()


def test_truncating_what_was_given_as_a_cdf():
    dist = eb.from_cdf(stats.expon.cdf, POSITIVE)
    cut = dist.truncate(1).truncate(3)
    assert_allclose(cut.icdf(U), stats.expon(3).ppf(U), rtol=1e-11)
    assert_allclose(cut.log_normalising_constant, -2, rtol=1e-12)
    with pytest.raises(eb.AccuracyError, match="rises by only 1e-11"):
        dist.truncate(25)


def test_truncating_what_was_given_as_a_function():
    dist = eb.from_density(lambda x: 5 * np.exp(-x), POSITIVE)
    assert_allclose(dist.truncate(100).truncate(300).log_normalising_constant, -200, rtol=1e-13)
    with pytest.raises(eb.InvalidDensityError, match=r"lost to rounding at x = 69\d"):
        dist.truncate(680)
