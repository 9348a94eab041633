"""Count distributions in large batches, and with heavy tails."""

import mpmath as mp
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb

SIZE = 3000


def spread(low, high, seed):
    return 10 ** np.random.default_rng(seed).uniform(low, high, SIZE)


BATCHES = [
    eb.BetaBinomial(np.floor(spread(-0.3, 4, 1)), spread(-1, 4, 2), spread(-1, 4, 3)),
    # Uniform, so that many tails equal their target exactly.
    eb.BetaBinomial(np.arange(SIZE) % 400, 1, 1),
    eb.GammaPoisson(spread(-1, 6, 4), rate=spread(-4, 3, 5)),
    eb.GammaPoisson(spread(0, 3, 6).reshape(-1, 2), rate=[0.01, 1]),
]


@pytest.mark.parametrize("dist", BATCHES, ids=lambda dist: type(dist).__name__)
@pytest.mark.parametrize("level", [0.5, 0.95, 1 - 1e-9])
def test_a_large_batch_has_the_quantiles_that_a_search_finds(dist, level, monkeypatch):
    monkeypatch.setattr(type(dist), "fewest_to_walk", 1)
    walked = dist.interval(level)
    monkeypatch.setattr(type(dist), "fewest_to_walk", SIZE + 1)
    assert_array_equal(np.array(walked)[:, ::5], dist[::5].interval(level))


@pytest.mark.parametrize(
    ("r", "a", "b"), [(3, 0.7, 2), (2.5, 0.7, 2), (0.4, 2.5, 30), (9.5, 1.5, 7)]
)
def test_heavy_beta_negative_binomial_tails(r, a, b):
    dist = eb.BetaNegativeBinomial(r, a, b)
    counts = [0, 5, 300]
    masses = [oracles.density(dist)(k) for k in range(counts[-1] + 1)]
    below = [mp.fsum(masses[: k + 1]) for k in counts]
    assert_allclose(dist.cdf(counts), np.array(below, float), rtol=1e-12)
    assert_allclose(dist.ccdf(counts), [float(1 - x) for x in below], rtol=1e-11)
    assert dist.ccdf(dist.iccdf(1e-6)) <= 1e-6 < dist.ccdf(dist.iccdf(1e-6) - 1)
    assert np.isinf(dist.mean()) == (a <= 1)
    assert np.isinf(dist.variance()) == (a <= 2)


def test_a_heavy_tail_keeps_its_entropy():
    # The masses are 1 / (k (k + 1)).
    exact = mp.nsum(lambda k: mp.log(k * (k + 1)) / (k * (k + 1)), [1, mp.inf], method="e")
    assert_allclose(eb.BetaGeometric(1, 1).entropy(), float(exact), rtol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_wide_beta_binomials_agree_with_searching_their_tails(seed):
    rng = np.random.default_rng(seed)
    a, b = 10 ** rng.uniform(-1, 3.5, (2, 60))
    dist = eb.BetaBinomial(np.round((a + b + 1) * 10 ** rng.uniform(2.4, 7, 60)), a, b)
    p = [0.5, 0.025, 1e-4, 1e-12][seed]
    assert_array_equal(dist.icdf(p), dist.icdf(np.full(60, p)))
    assert_array_equal(dist.iccdf(p), dist.iccdf(np.full(60, p)))


def test_a_flat_beta_binomial_of_a_huge_population():
    dist = eb.BetaBinomial(10**12 + 6, 1, 1)
    assert dist.interval(0.5) == (250_000_000_001, 750_000_000_005)
    assert eb.BetaBinomial(10**6 - 1, 1, 1).median() == 499_999


@pytest.mark.parametrize(
    "dist",
    [eb.GammaPoisson(3, rate=0.2), eb.BetaBinomial(40, 0.5, 0.5), eb.BetaNegativeBinomial(2, 1, 9)],
    ids=repr,
)
def test_many_values_of_one_distribution_agree_with_a_few_at_a_time(dist):
    k = np.arange(-2.0, 398) % 43 - 1
    p = np.r_[
        0, 1, 1e-9, dist.cdf(k[5:35]), dist.ccdf(k[5:35]), np.random.default_rng(0).random(337)
    ]
    for method, x in (
        (dist.pmf, k),
        (dist.cdf, k),
        (dist.ccdf, k + 0.5),
        (dist.icdf, p),
        (dist.iccdf, p),
    ):
        assert_allclose(method(x), np.r_[method(x[:200]), method(x[200:])], rtol=1e-14)


def test_a_small_tail_of_a_beta_binomial_whose_peak_is_its_top():
    dist = eb.BetaBinomial(30_000, 5.5, 0.95)
    with mp.workdps(30):
        expected = float(mp.fsum(oracles.density(dist)(k) for k in range(29_990, 30_001)))
    assert_allclose(dist.ccdf(29_989), expected, rtol=1e-12)
    assert dist.iccdf(expected * 1.001) == 29_989


@pytest.mark.parametrize("n", [10**9, 10**15])
@pytest.mark.parametrize("a", [0.04, 0.7, 6.5])
def test_tails_of_a_huge_beta_binomial(n, a):
    # With b = 1 the sum telescopes.
    for k in (5000, n // 3, n - 5000):
        with mp.workdps(50):
            below = mp.rf(k + 1, mp.mpf(a)) / mp.rf(n + 1, mp.mpf(a))
            expected = float(below), float(1 - below)
        dist, mirrored = eb.BetaBinomial(n, a, 1), eb.BetaBinomial(n, 1, a)
        assert_allclose([dist.cdf(k), dist.ccdf(k)], expected, rtol=1e-12)
        assert_allclose([mirrored.ccdf(n - k - 1), mirrored.cdf(n - k - 1)], expected, rtol=1e-12)
