"""Densities of directions are periodic, and a mixture is cut opposite its mean direction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import exactbayes as eb

MIXTURES = [
    ([3.0, -3.0], [20, 9], [0.6, 0.4]),
    ([0.3, 2.5, -7.0], [1, 3, 0], [0.5, 0.3, 0.2]),
    ([0.0, 3.1], [40, 30], [0.7, 0.3]),
    ([6.2, 0.1], [900, 2000], [0.2, 0.8]),
]


def mixed(mu, kappa, weights):
    return eb.Mixture(list(map(eb.VonMises, mu, kappa)), weights)


def test_a_density_is_the_same_after_whole_turns():
    x = np.linspace(-20, 20, 81)
    assert_allclose(eb.VonMises(4, 2).pdf(x), stats.vonmises.pdf(x, 2, loc=4), rtol=1e-13)
    assert eb.VonMises(4, 2).logpdf(np.inf) == -np.inf
    by_quadrature = eb.fit("a ~ VonMises(m, k)", {"a": [4.0, 4.2, 4.7]})["m"]
    assert_allclose(by_quadrature.pdf(4.2), by_quadrature.pdf(4.2 - 2 * np.pi), rtol=1e-12)


def test_beside_a_distribution_on_the_line_it_has_one_turn():
    dist = eb.Mixture([eb.VonMises(0, 2), eb.Normal(0, 3)], [1, 1])
    assert_allclose(dist.pdf(2 * np.pi), stats.norm(0, 3).pdf(2 * np.pi) / 2)


@pytest.mark.parametrize("case", MIXTURES)
def test_a_mixture_against_its_integrated_density(case):
    dist, (mu, kappa, weights) = mixed(*case), map(np.array, case)

    def density(x):
        return weights @ (np.exp(kappa * (np.cos(x - mu) - 1)) / special.i0e(kappa)) / (2 * np.pi)

    def integral(function, a, b):
        peaks = [x for x in np.ravel(mu[:, None] + 2 * np.pi * np.arange(-2, 3)) if a < x < b]
        return integrate.quad(
            lambda x: function(x) * density(x), a, b, points=peaks, epsabs=1e-14, epsrel=1e-11
        )[0]

    low, high = dist.support()
    assert_allclose(high - low, 2 * np.pi)
    centre = np.arctan2(integral(np.sin, low, high), integral(np.cos, low, high))
    assert_allclose(np.exp(1j * low), -np.exp(1j * centre), atol=1e-9)
    assert_allclose(dist.pdf([-9, 0.2, 9]), [density(x) for x in (-9, 0.2, 9)], rtol=1e-11)
    mean = integral(lambda x: x, low, high)
    assert_allclose(dist.mean(), mean, rtol=1e-10)
    assert_allclose(dist.variance(), integral(lambda x: (x - mean) ** 2, low, high), rtol=1e-9)
    for p in (1e-4, 0.1, 0.5, 0.8):
        assert_allclose(integral(np.ones_like, low, dist.icdf(p)), p, rtol=1e-9)
        assert_allclose(integral(np.ones_like, dist.iccdf(p), high), p, rtol=1e-9)
        assert_allclose([dist.cdf(dist.icdf(p)), dist.ccdf(dist.iccdf(p))], p, rtol=1e-9)
    assert (dist.icdf(0), dist.icdf(1), dist.cdf(low), dist.cdf(high)) == (low, high, 0, 1)
    pieces = dist.highest_density_region(0.9)
    assert_allclose(sum(integral(np.ones_like, *x) for x in pieces), 0.9, rtol=1e-8)
    assert density(dist.mode()) >= max(map(density, np.linspace(low, high, 999)))
    assert stats.kstest(dist.sample(4000, rng=0), dist.cdf).pvalue > 0.01


def test_a_batch_and_a_nested_mixture_agree_with_a_plain_one():
    batch = eb.Mixture([eb.VonMises([0, 3], 20), eb.VonMises([1, -3], [1, 9])], [0.6, 0.4])
    parts = mixed(*MIXTURES[0]).components
    nested = eb.Mixture([eb.Mixture(parts, [1, 4]), parts[0]], [1, 1])
    for ask in (lambda x: x.interval(), lambda x: x.mean(), lambda x: x.variance()):
        expected = ask(mixed(*MIXTURES[0]))
        assert_allclose(np.array(ask(batch))[..., 1], expected, rtol=1e-12)
        assert_allclose(np.exp(1j * np.array(ask(nested))), np.exp(1j * np.array(expected)))
