import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import exactbayes as eb

U = np.array([1e-12, 1e-5, 0.013, 0.31, 0.52, 0.77, 0.9991])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("density", "support", "known"),
    [
        ("3.5**x/factorial(x)", "0..inf", stats.poisson(3.5)),
        ("1e6**x/factorial(x)", "0..inf", stats.poisson(1e6)),
        ("binomial(40, x)*0.3**x*0.7**(40-x)", "0..inf", stats.binom(40, 0.3)),
        ("binomial(2000, x)", "0..2000", stats.binom(2000, 0.5)),
        ("(1-2**-27)**x", "1..inf", stats.geom(2.0**-27)),
        ("exp(-abs(x-7)/3)", "-inf..inf", stats.dlaplace(1 / 3, 7)),
        ("1", "1..7", stats.randint(1, 8)),
        ("1", range(10**9 + 7), stats.randint(0, 10**9 + 7)),
        (lambda k: stats.nbinom.pmf(k, 2.5, 0.1), "0..inf", stats.nbinom(2.5, 0.1)),
        (lambda k: np.array([1, 3, 3, 1])[k.astype(int)], "0..3", stats.binom(3, 0.5)),
    ],
)
def test_against_scipy(density, support, known):
    dist = eb.from_density(density, support)
    k = dist.icdf(U)
    assert_array_equal(k, known.ppf(U))
    assert_array_equal(dist.iccdf(U[1:]), known.isf(U[1:]))
    assert_allclose([dist.cdf(k), dist.ccdf(k)], [known.cdf(k), known.sf(k)], rtol=1e-8)
    assert_allclose(dist.pmf(k), known.pmf(k), rtol=1e-8)
    assert_allclose([dist.mean(), dist.variance()], known.stats(), rtol=1e-10)
    assert dist.u_error < 1e-11
    draws = dist.sample(70_000, rng=2)
    assert draws.dtype == np.int64
    assert_array_equal(draws, dist.icdf(np.random.default_rng(2).random(70_000)))


@pytest.mark.parametrize("power", [1.2, 2, 2.5, 3.5])
def test_a_heavy_tail_is_not_cut_off(power):
    dist, total = eb.from_density(f"x**-{power}", "1..inf"), special.zeta(power)
    k = np.array([1, 10, 32768, 32769, 32770, 1e5, 1e12])
    assert_allclose(dist.normalising_constant, total, rtol=1e-13)
    assert_allclose(dist.ccdf(k), special.zeta(power, k + 1) / total, rtol=1e-10)
    assert_array_equal(dist.iccdf(dist.ccdf(k[:-1]) * (1 + 1e-9)), k[:-1])
    assert_allclose(
        dist.mean(), special.zeta(power - 1) / total if power > 2 else np.inf, rtol=1e-10
    )
    assert np.isinf(dist.variance()) == (power <= 3)
    entropy = np.log(total) - power * float(mp.zeta(power, derivative=1)) / total
    assert_allclose(dist.entropy(), entropy, rtol=1e-10)


def test_terms_whose_logs_cancel_far_out():
    dist = eb.from_density("beta(x, 3)", "1..inf")
    assert_allclose([dist.normalising_constant, dist.mean()], [0.5, 2], rtol=1e-9)


def test_a_far_second_mode():
    dist = eb.from_density("exp(-(x-3)**2) + exp(-(x-5e9)**2) + (x == 123456789)", "-inf..inf")
    peak = sum(np.exp(-(k**2)) for k in range(-9, 10))
    assert_allclose(dist.cdf([1e3, 1e9]), np.array([peak, peak + 1]) / (2 * peak + 1), rtol=1e-13)
    assert dist.highest_density_region(0.6) == [(3, 3), (123456789, 123456789), (5e9, 5e9)]


def test_ties_and_regions():
    die = eb.from_density("1", "1..6")
    assert_array_equal(die.icdf(np.arange(7) / 6), [1, 1, 2, 3, 4, 5, 6])
    assert_array_equal(die.iccdf(np.arange(7) / 6), [6, 5, 4, 3, 2, 1, 1])
    assert (die.hdi(0.5), die.mode(), die.pmf(2.5), die.cdf(0), die.cdf(6)) == ((1, 3), 1, 0, 0, 1)
    assert_array_equal(eb.from_density("x != 2", "1..3").icdf([0.5, 0.51]), [1, 3])
    assert eb.from_density("1", "4..4").sample(rng=0) == 4
    named, same = (
        eb.GammaPoisson(4.5, rate=0.25),
        eb.from_density("gamma(x+4.5)/factorial(x)*0.8**x", "0..inf"),
    )
    assert (same.hdi(0.9), same.mode()) == (named.hdi(0.9), named.mode())


@pytest.mark.parametrize(
    ("density", "support", "message"),
    [
        ("1/x", "1..inf", "not integrable"),
        ("1", "0..inf", "not integrable"),
        ("1/x**2", "0..inf", "infinite at x = 0"),
        ("5 - x", "0..9", "negative"),
        ("0", "0..9", "no mass"),
        ("x < 0", "0..inf", "no mass"),
    ],
)
def test_invalid_mass_functions(density, support, message):
    with pytest.raises(eb.InvalidDensityError, match=message):
        eb.from_density(density, support)


@pytest.mark.slow
def test_an_irregular_heavy_tail_is_refused_rather_than_smoothed():
    with pytest.raises(eb.AccuracyError):
        eb.from_density("(2 + (-1)**x) / x**2", "1..inf")
