"""What rounds to 0 is kept in logs, or else is known to be unknown."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.distributions.scipy_bridge.underflow import LOG_DENSITIES

MEAN = "y ~ Normal(m, 1)"


def moments(post):
    return post["m"].mean(), post["m"].standard_deviation()


@pytest.fixture
def lopsided():
    """The second component's weight is e⁻²⁵⁰⁰."""
    prior = eb.Mixture([eb.Normal(0, 0.1), eb.Normal(10, 0.1)], [0.5, 0.5])
    return eb.fit(MEAN, {"y": [0.0] * 100}, prior)["m"]


def test_a_lost_weight_keeps_its_log(lopsided):
    assert lopsided.weights.tolist() == [1, 0]
    assert_allclose(lopsided.log_weights, [0, -2500], rtol=1e-12)
    assert_allclose(lopsided.logpdf(9), stats.norm(5, 200**-0.5).logpdf(9) - 2500, rtol=1e-12)
    assert pickle.loads(pickle.dumps(lopsided)) == lopsided
    assert lopsided != eb.Mixture(lopsided.components, [1, 0])


@pytest.mark.parametrize("nested", [False, True])
def test_later_rows_revive_it_also_after_saving(lopsided, nested, tmp_path):
    prior = eb.Mixture([lopsided], [1]) if nested else lopsided
    eb.fit(MEAN, {"y": [10.0]}, prior).save(tmp_path / "state.json")
    loaded = eb.load(tmp_path / "state.json")
    assert loaded.prior == prior
    assert_allclose(moments(loaded.update({"y": [10.0] * 999})), [11000 / 1200, 1200**-0.5])


def test_quadrature_revives_it(lopsided):
    m = np.linspace(-2, 12, 280001)
    each = [stats.norm(x, 200**-0.5).logpdf(m) for x in (0, 5)]
    log = np.logaddexp(each[0], each[1] - 2500) - 1000 * np.abs(10 - m)
    post = eb.fit("y ~ Laplace(m, 1)", {"y": [10.0] * 1000}, lopsided)
    assert_allclose(post["m"].mean(), np.average(m, weights=np.exp(log - log.max())), rtol=1e-7)


def test_a_lost_weight_counts_for_the_support_and_an_infinite_mean():
    parts = [eb.Beta(2, 2), eb.Pareto(0.5)]
    faint, absent = eb.Mixture(parts, [1e300, 1e-300]), eb.Mixture(parts, [1, 0])
    assert (faint.mean(), faint.support()[1]) == (np.inf, np.inf)
    assert (absent.mean(), absent.support()[1]) == (0.5, 1)
    assert_allclose(faint.interval(), absent.interval(), rtol=1e-12)


@pytest.mark.parametrize("prior", [stats.laplace(), stats.make_distribution(stats.laplace)()])
def test_a_row_far_out_under_a_laplace_prior(prior):
    assert_allclose(moments(eb.fit(MEAN, {"y": [800.0]}, prior)), [799, 1], rtol=1e-9)


FAR = {
    "foldnorm": ([2], 90, lambda z: mp.npdf(z - 2) + mp.npdf(z + 2)),
    "hypsecant": ([], -900, lambda z: mp.sech(z) / mp.pi),
    "invweibull": ([3], 0.0625, lambda z: 3 * z**-4 * mp.exp(-(z**-3))),
    "johnsonsu": ([1, 9], 1e3, lambda z: 9 * mp.npdf(1 + 9 * mp.asinh(z)) / mp.hypot(z, 1)),
    "laplace": ([], 900, lambda z: mp.exp(-abs(z)) / 2),
    "levy_l": ([], -(2**-13), lambda z: mp.exp(1 / (2 * z)) / mp.sqrt(-2 * mp.pi * z**3)),
    "moyal": ([], -9, lambda z: mp.exp(-(z + mp.exp(-z)) / 2) / mp.sqrt(2 * mp.pi)),
    "rice": ([2], 90, lambda z: z * mp.exp(-(z**2 + 4) / 2) * mp.besseli(0, 2 * z)),
}


@pytest.mark.parametrize("name", LOG_DENSITIES)
def test_the_log_densities_that_are_written_out(name):
    shapes, far, density = FAR[name]
    dist = without_scipy(theirs := getattr(stats, name)(*shapes, loc=1, scale=2))
    near = np.r_[theirs.ppf([0.01, 0.3, 0.9]), 1, 0.5, 1.5]
    assert_allclose(dist.logpdf(near), theirs.logpdf(near), rtol=1e-12)
    assert_allclose(dist.logpdf(1 + 2 * far), float(mp.log(density(mp.mpf(far)) / 2)), rtol=1e-13)


class Bell(stats.rv_continuous):
    def _pdf(self, x):
        return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)

    def _cdf(self, x):
        return stats.norm.cdf(x)


@pytest.mark.parametrize("y", [0.5, 30, -36])
def test_any_other_is_right_short_of_its_underflow(y):
    post = eb.fit(MEAN, {"y": [y] * 50}, Bell())
    assert_allclose(moments(post), [y * 50 / 51, 51**-0.5], rtol=1e-8)


@pytest.mark.parametrize("y", [39, -45, 100, 1e4])
def test_and_is_refused_beyond(y):
    with pytest.raises(eb.AccuracyError):
        moments(eb.fit(MEAN, {"y": [y] * 50}, Bell()))


def test_so_is_a_truncation():
    dist = without_scipy(Bell())
    assert_allclose(dist.truncate(30).mean(), stats.truncnorm.mean(30, np.inf), rtol=1e-10)
    with pytest.raises(eb.AccuracyError, match="underflows"):
        dist.truncate(37.5)


def test_a_true_edge_is_no_underflow():
    """SciPy gives this support as the whole line, and its density as eˣ⁻¹ below 1."""
    post = eb.fit(MEAN, {"y": [9.0]}, stats.pearson3(-2))
    exact = stats.truncnorm(-np.inf, -9, loc=10)
    assert_allclose(moments(post), [exact.mean(), exact.std()], rtol=1e-8)
