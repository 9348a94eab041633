"""Places where textbook formulas, or SciPy, lose their digits or their meaning."""

import mpmath as mp
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb


def test_student_t_far_out():
    assert_allclose(eb.StudentT(3).icdf(1e-240), -1.033110836044653e80, rtol=1e-12)
    assert_allclose(eb.StudentT(1).icdf(1e-240), -1e240 / np.pi, rtol=1e-12)
    assert_allclose(eb.StudentT(1).cdf(-1e240), 1e-240 / np.pi, rtol=1e-12)
    assert_allclose(eb.StudentT(1).icdf(0.5 + 2**-40), np.pi * 2**-40, rtol=1e-12)
    assert_allclose(eb.StudentT(1e18).interval(), eb.Normal().interval(), rtol=1e-13)


@pytest.mark.parametrize(
    "dist",
    [
        eb.BetaBinomial(1000, 5e12, 5e12),
        eb.BetaBinomial(10**9, 3e8, 7e8),
        eb.BetaBinomial(10**7, 0.5, 2.5),
        eb.GammaPoisson(1e12, rate=1e11),
        eb.GammaPoisson(2.5, rate=1e-9),
        eb.Gamma(1e10),
        eb.Beta(2, 1e12),
        eb.Beta(1e7, 3e7),
        eb.StudentT(1e12),
        eb.BetaPrime(3, 1e12, scale=1e12),
    ],
    ids=repr,
)
def test_log_densities_with_huge_parameters(dist):
    x = dist.icdf([0.001, 0.5, 0.99])
    with mp.workdps(50):
        expected = [float(oracles.log_density(dist)(value)) for value in x]
    assert_allclose(
        dist.logpmf(x) if hasattr(dist, "pmf") else dist.logpdf(x), expected, atol=2e-11
    )


def test_beta_binomial_that_is_nearly_binomial():
    assert_allclose(eb.BetaBinomial(1000, 5e12, 5e12).logpmf(500), -3.6799189921441293, rtol=1e-13)


@pytest.mark.parametrize(("a", "b"), [(3.5, 900), (4e4, 6e4), (0.3, 0.5), (2, 1e-4), (1.001, 1e5)])
def test_beta_binomial_tails_equal_the_sum_of_every_term(a, b):
    dist = eb.BetaBinomial(200_000, a, b)
    mass = dist.pmf(np.arange(200_001)).astype(np.longdouble)
    k = np.unique([0, 1, 199_999, *dist.icdf([1e-12, 1e-3, 0.3, 0.5, 0.7, 0.999]).clip(0, 199_999)])
    index = k.astype(int)
    assert_allclose(dist.cdf(k), np.cumsum(mass)[index].astype(float), rtol=1e-10, atol=1e-300)
    above = np.cumsum(mass[::-1])[::-1][index + 1].astype(float)
    assert_allclose(dist.ccdf(k), above, rtol=1e-10, atol=1e-300)
    mass = mass[mass > 0]
    assert_allclose(dist.entropy(), float(-np.sum(mass * np.log(mass))), rtol=1e-10)


def test_counts_in_the_billions_are_not_summed_one_by_one():
    uniform = eb.BetaBinomial(10**12 - 1, 1, 1)
    assert_allclose(uniform.cdf(25 * 10**10 - 1), 0.25, rtol=1e-12)
    assert_allclose(uniform.entropy(), np.log(1e12), rtol=1e-12)
    geometric = eb.GammaPoisson(1, rate=1e-9)
    assert geometric.hdi(0.5) == (0, np.ceil(np.log(2) / np.log1p(1e-9)) - 1)


def test_moments_and_entropy_with_huge_shapes():
    with mp.workdps(60):
        a = mp.mpf(10) ** 14
        mean = mp.exp(mp.loggamma(a - 0.5) - mp.loggamma(a))
        assert_allclose(eb.RootInverseGamma(1e14).mean(), float(mean), rtol=1e-14)
        assert_allclose(
            eb.RootInverseGamma(1e14).variance(), float(1 / (a - 1) - mean**2), rtol=1e-12
        )
    for dist in (eb.Beta(1e14, 9e14), eb.Gamma(1e15), eb.InverseGamma(1e15), eb.StudentT(1e15)):
        normal = eb.Normal(0, dist.standard_deviation())
        assert_allclose(dist.entropy(), normal.entropy(), rtol=1e-12)


def test_infinite_and_undefined_moments():
    assert_array_equal(eb.StudentT([1, 2, 4], loc=3).mean(), [np.nan, 3, 3])
    assert_allclose(eb.StudentT([1, 2, 4]).variance(), [np.nan, np.inf, 2])
    for dist in (
        eb.InverseGamma([1, 2, 3]),
        eb.RootInverseGamma([0.5, 1, 2]),
        eb.BetaPrime(2, [1, 2, 3]),
    ):
        assert_array_equal(np.isposinf(dist.mean()), [True, False, False])
        assert_array_equal(np.isposinf(dist.variance()), [True, True, False])


def test_densities_at_the_ends_are_their_limits():
    assert_allclose(eb.Beta([0.5, 1, 2], 3).pdf(0), [np.inf, 3, 0])
    assert_allclose(eb.Beta(3, [0.5, 1, 2]).pdf(1), [np.inf, 3, 0])
    assert_allclose(eb.Gamma([0.5, 1, 2], rate=4).pdf(0), [np.inf, 4, 0])
    assert_allclose(eb.BetaPrime([0.5, 1, 2], 3, scale=2).pdf(0), [np.inf, 1.5, 0])
    assert eb.InverseGamma(0.5).pdf(0) == 0


def test_an_hdi_keeps_a_boundary_end():
    assert_allclose(eb.Beta(1, 2).hdi(0.99), (0, 0.9), rtol=1e-14)
    assert_allclose(eb.Beta(2, 1).hdi(0.99), (0.1, 1), rtol=1e-14)
    assert_allclose(eb.Gamma(1, rate=2).hdi(0.9), (0, np.log(10) / 2), rtol=1e-14)
    assert_allclose(eb.Beta(1, 1).hdi(0.9), (0.05, 0.95), rtol=1e-14)
    assert_allclose(eb.Beta(1 + 1e-12, 2).hdi(0.99), (0, 0.9), rtol=1e-10)
    assert_array_equal(eb.Beta([0.5, 3, 1, 0.5], [3, 0.5, 1, 0.5]).mode(), [0, 1, 0.5, np.nan])


def test_a_u_shaped_region_comes_in_two_pieces():
    dist = eb.Beta(0.4, 0.7)
    with pytest.raises(eb.ModelError, match=r"not one interval but \[0, .*highest_density_region"):
        dist.hdi(0.9)
    (start, left), (right, end) = dist.highest_density_region(0.9)
    assert (start, end) == (0, 1)
    assert_allclose(float(mp.betainc(0.4, 0.7, left, right, regularized=True)), 0.1, rtol=1e-11)
    assert_allclose(dist.pdf(left), dist.pdf(right), rtol=1e-12)
    mixed = eb.Beta([2, 0.4], [3, 0.7])
    assert_allclose(mixed.highest_density_region(0.9)[1], [[np.nan, right], [np.nan, 1]])
    with pytest.raises(eb.ModelError, match="element 1 of"):
        mixed.hdi(0.9)


def test_gamma_takes_a_rate_or_a_scale():
    assert eb.Gamma(2, scale=4) == eb.Gamma(2, rate=0.25)
    with pytest.raises(eb.ModelError, match="not both"):
        eb.Gamma(2, rate=1, scale=1)


def test_normal_inverse_gamma():
    dist = eb.NormalInverseGamma(mu=1.5, kappa=0.4, shape=5, scale=3)

    def log_density(mean, variance):
        given = oracles.LOG_DENSITIES[eb.Normal](mean, 1.5, mp.sqrt(variance / 0.4))
        return float(given + oracles.LOG_DENSITIES[eb.InverseGamma](variance, 5, 3))

    assert_allclose(dist.logpdf([[0.3, 2], [0.3, -1]]), [log_density(0.3, 2), -np.inf])
    assert_allclose(dist.pdf([0.3, 2]), np.exp(log_density(0.3, 2)))
    draws = dist.sample(400_000, rng=1)
    assert_allclose(draws.mean(axis=0), dist.mean(), rtol=0.01)
    assert_allclose(draws.std(axis=0), dist.standard_deviation(), rtol=0.02)
    assert_allclose(-dist.logpdf(draws).mean(), dist.entropy(), atol=0.01)
    nearby = dist.mode() + 1e-5 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    assert np.all(dist.logpdf(nearby) < dist.logpdf(dist.mode()))
    assert_array_equal(dist.support(), [[-np.inf, 0], [np.inf, np.inf]])


@pytest.mark.parametrize("gap", [1e-15, 1e-10])
def test_a_von_mises_tail_beside_the_cut(gap):
    dist, x = eb.VonMises(0, 2.3), np.pi - gap
    with mp.workdps(45):
        expected = float(oracles.tails(dist, x)[1])
    assert_allclose([dist.ccdf(x), dist.cdf(-x)], expected, rtol=1e-13)


def test_tails_down_to_underflow():
    for dist, x in ((eb.Beta(3000, 10000), 0.1165), (eb.Gamma(1e6), 963_400.0)):
        with mp.workdps(45):
            expected = float(oracles.tails(dist, x)[0])
        assert 0 < expected < 1e-280
        assert_allclose(dist.cdf([x, x / 2]), [expected, 0], rtol=1e-10)
        assert dist.ccdf(x / 2) == 1


def test_a_quantile_of_a_tiny_shape_near_the_end_of_the_floats():
    dist, p = eb.BetaPrime(0.000231866575787, 0.384785200331, scale=4), 0.1423458876378314
    with mp.workdps(45):
        # One rounding of log a, over a, is 8e-12.
        assert oracles.quantile_error(dist, dist.iccdf(p), p, True) < 2e-11
