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


@pytest.mark.parametrize("law", BATCHES, ids=lambda law: type(law).__name__)
@pytest.mark.parametrize("level", [0.5, 0.95, 1 - 1e-9])
def test_a_large_batch_has_the_quantiles_that_a_search_finds(law, level, monkeypatch):
    monkeypatch.setattr(type(law), "fewest_to_walk", 1)
    walked = law.interval(level)
    monkeypatch.setattr(type(law), "fewest_to_walk", SIZE + 1)
    assert_array_equal(np.array(walked)[:, ::5], law[::5].interval(level))


@pytest.mark.parametrize(
    ("r", "a", "b"), [(3, 0.7, 2), (2.5, 0.7, 2), (0.4, 2.5, 30), (9.5, 1.5, 7)]
)
def test_heavy_beta_negative_binomial_tails(r, a, b):
    law = eb.BetaNegativeBinomial(r, a, b)
    counts = [0, 5, 300]
    masses = [oracles.density(law)(k) for k in range(counts[-1] + 1)]
    below = [mp.fsum(masses[: k + 1]) for k in counts]
    assert_allclose(law.cdf(counts), np.array(below, float), rtol=1e-12)
    assert_allclose(law.ccdf(counts), [float(1 - x) for x in below], rtol=1e-11)
    assert law.ccdf(law.iccdf(1e-6)) <= 1e-6 < law.ccdf(law.iccdf(1e-6) - 1)
    assert np.isinf(law.mean()) == (a <= 1)
    assert np.isinf(law.variance()) == (a <= 2)


def test_a_heavy_tail_keeps_its_entropy():
    # The masses are 1 / (k (k + 1)).
    exact = mp.nsum(lambda k: mp.log(k * (k + 1)) / (k * (k + 1)), [1, mp.inf], method="e")
    assert_allclose(eb.BetaGeometric(1, 1).entropy(), float(exact), rtol=1e-12)
