import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import exactbayes as eb

MODEL = "a ~ VonMises(m, k)"
PRIOR = {"m": "flat", "k": "Gamma(2, rate=1)"}


@pytest.mark.parametrize(("rows", "spread"), [(3, 1.0), (30, 0.5), (400, 0.1)])
def test_a_direction_is_the_same_wherever_the_rows_gather(rows, spread):
    near_zero = np.random.default_rng(rows).normal(0, spread, rows)
    resultant = np.exp(1j * near_zero).sum()
    near_zero -= np.angle(resultant)
    offset, k = np.linspace(-np.pi, np.pi, 6001), np.exp(np.linspace(-12, 6, 500))[:, None]
    log = k * (abs(resultant) * np.cos(offset) - rows - 1) - rows * np.log(special.i0e(k))
    mass = (np.exp(log - log.max()) * k**2).sum(axis=0)
    mass /= np.trapezoid(mass, offset)
    sd = np.sqrt(np.trapezoid(mass * offset**2, offset))

    centres = np.array([0.0, 3.14, -3.0, 1.5])
    table = {
        "a": np.ravel(centres[:, None] + near_zero) % (2 * np.pi),
        "g": np.repeat(range(4), rows),
    }
    post = eb.fit(MODEL, table, PRIOR, by="g")
    dist = post["m"]
    assert_allclose(dist.mean(), centres, atol=1e-7)
    assert_allclose(dist.standard_deviation(), sd, rtol=1e-6)
    assert_allclose(dist.pdf(centres + offset[3005]), mass[3005], rtol=1e-7)
    lower, upper = dist.hdi()
    assert_allclose([centres - lower, upper - centres], upper[0], atol=1e-7)
    assert_allclose([dist.cdf(lower), dist.ccdf(upper)], 0.025, atol=1e-9)
    assert_allclose(dist[1].interval(), (lower[1], upper[1]))
    assert_allclose(post.to_arrow()["mean"].to_numpy()[::2], centres, atol=1e-7)
    for draws in (post.sample(4000, rng=0)["m"], dist.sample(4000, rng=0)):
        assert_allclose(np.mean(draws < upper, axis=0), 0.975, atol=0.01)
        assert_allclose(draws.std(axis=0), sd, rtol=0.08)


def test_the_default_prior_leaves_the_direction_free():
    post = eb.fit(MODEL, {"a": np.pi + np.array([-0.31, -0.1, 0.0, 0.1, 0.31])})
    assert abs(post["m"].mean()) == pytest.approx(np.pi)
    assert post["m"].standard_deviation() < 0.3
