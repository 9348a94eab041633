import mpmath as mp
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
from exactbayes.distributions.mixtures.mixture_profile import Profile

MAKERS = {
    "Beta": eb.Beta,
    "Gamma": lambda a, b: eb.Gamma(a, rate=b),
    "StudentT": lambda a, b: eb.StudentT(a + 3, loc=np.log(b), scale=1 / np.sqrt(a)),
    "LogNormal": lambda a, b: eb.LogNormal(np.log(b) / 3, 1 / np.sqrt(a + 1)),
}


def random_batch(name, size, count=2, least=-0.2):
    rng = np.random.default_rng(size)
    parts = [MAKERS[name](*10 ** rng.uniform(least, 2.5, (2, size))) for _ in range(count)]
    return eb.Mixture(parts, rng.dirichlet(np.ones(count), size))


@pytest.mark.parametrize("name", MAKERS)
def test_a_batch_agrees_with_integrating_each_member(name):
    batch = random_batch(name, 4, count=3)
    modes, entropies = batch.mode(), batch.entropy()
    regions = np.array(batch.highest_density_region(0.9))
    for k in range(4):
        alone, pieces = batch[k].truncate(), regions[..., k]
        assert_allclose(modes[k], alone.mode(), rtol=1e-6)
        assert_allclose(entropies[k], alone.entropy(), atol=1e-9)
        expected = alone.highest_density_region(0.9)
        assert_allclose(pieces[~np.isnan(pieces[:, 0])], expected, rtol=1e-6)


@pytest.mark.parametrize("name", MAKERS)
def test_regions_hold_their_level_and_all_the_densest_points(name):
    batch = random_batch(name, 300, least=0.1)
    with np.errstate(all="ignore"):
        assert Profile(batch).densest(np.full(300, 0.8))[1].mean() > 0.98
    ends = np.array(batch.highest_density_region(0.8))
    tails = batch.cdf(np.nan_to_num(ends))
    assert_allclose((tails[:, 1] - tails[:, 0]).sum(axis=0), 0.8, atol=1e-9)
    x = np.concatenate([part.sample(300, rng=1) for part in batch.components])
    inside = ((x >= ends[:, 0, None]) & (x <= ends[:, 1, None])).any(axis=0)
    log = batch.logpdf(x)
    assert np.all(np.where(inside, log, np.inf).min(0) >= np.where(inside, -np.inf, log).max(0))
    assert np.all(batch.logpdf(batch.mode()) >= log.max(axis=0) - 1e-12)


def test_modes_and_regions_at_the_ends_of_the_support():
    dist = eb.Mixture([eb.Beta([1, 0.5, 5, 0.5, 1], [5, 5, 1, 0.5, 1]), eb.Beta(1, 1)], [3, 1])
    assert_allclose(dist.mode(), [0, 0, 1, np.nan, 0.5])
    lower, upper = dist[:3].hdi(0.6)
    assert_allclose([*lower[:2], upper[2]], [0, 0, 1])
    assert_allclose(dist[:3].cdf(upper) - dist[:3].cdf(lower), 0.6)


def test_shapes_of_batches_and_levels():
    dist = eb.Mixture([eb.Normal([[0], [1]], [1, 2, 3]), eb.Normal(0.5, 2)], [1, 1])
    lower, upper = dist.hdi(np.array([0.5, 0.9])[:, None, None])
    assert_allclose([lower[1, 1, 2], upper[1, 1, 2]], dist[1, 2].hdi(0.9))
    assert dist.mode().shape == dist.entropy().shape == (2, 3)
    assert dist[:0].mode().shape == dist[:0].hdi()[0].shape == dist[:0].median().shape == (0, 3)


@pytest.mark.parametrize(
    ("parts", "weights", "p"),
    [
        ([eb.Normal(0, 1), eb.StudentT(0.3)], [1, 1e-14], 1e-10),
        ([eb.Normal(0, 1), eb.StudentT(1)], [1, 1], 1e-100),
        ([eb.Normal(-1e9, 1), eb.Normal(-1e9 + 3, 2)], [1, 1], 0.1),
        ([eb.Gamma(1e14), eb.Gamma(0.01)], [1, 1e-3], 0.1),
        ([eb.Gamma(3), eb.Gamma(0.001)], [1, 1e-3], 0.1),
    ],
)
def test_quantiles_between_components_that_are_far_apart(parts, weights, p):
    dist = eb.Mixture(parts, weights)
    with mp.workdps(45):
        assert oracles.quantile_error(dist, dist.icdf(p), p, False) < 1e-12
        assert oracles.quantile_error(dist, dist.iccdf(p), p, True) < 1e-12


def test_several_quantiles_of_many_components():
    shapes = np.arange(1, 101)
    found = eb.Mixture([eb.Beta(a, 5) for a in shapes], np.ones(100)).icdf([0.1, 0.6])
    assert stats.beta.cdf(found[:, None], shapes, 5).mean(axis=1) == pytest.approx([0.1, 0.6])
