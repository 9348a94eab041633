"""The Dirichlet and its predictive, against SciPy and high-precision arithmetic."""

import pickle
from itertools import product

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb

ALPHAS = np.array([[2.5, 0.7, 11.0], [1.5, 4.0, 2.0]])
POINT = [0.2, 0.1, 0.7]


def test_a_batch_matches_scipy():
    dist = eb.Dirichlet(ALPHAS)
    assert dist.batch_shape == (2,)
    for k, alpha in enumerate(ALPHAS):
        twin = stats.dirichlet(alpha)
        assert_allclose(dist.pdf(POINT)[k], twin.pdf(POINT), rtol=1e-12)
        assert_allclose(dist.mean()[k], twin.mean(), rtol=1e-14)
        assert_allclose(dist.variance()[k], twin.var(), rtol=1e-13)
        assert_allclose(dist.covariance()[k], twin.cov(), rtol=1e-13)
        assert_allclose(dist.entropy()[k], twin.entropy(), rtol=1e-12)
        ends = stats.beta.interval(0.9, alpha, alpha.sum() - alpha)
        assert_allclose(np.array(dist.interval(0.9))[:, k], ends, rtol=1e-10)
        assert dist[k] == eb.Dirichlet(alpha)


def test_levels_broadcast_against_the_batch_and_not_the_categories():
    dist, levels = eb.Dirichlet([2, 5]), [0.5, 0.9]
    assert_allclose(dist.interval(levels)[0][:, 0], stats.beta(2, 5).interval(levels)[0])
    assert_allclose(dist.hdi(levels)[1][:, 1], eb.Beta(5, 2).hdi(levels)[1])


def test_edges_and_modes():
    assert_allclose(eb.Dirichlet([1, 2, 3]).pdf([0, 0.4, 0.6]), 60 * 0.4 * 0.6**2, rtol=1e-13)
    points = [[0, 0.4, 0.6], [0.4, 0, 0.6], [0.2, 0.2, 0.2], [-0.1, 0.5, 0.6]]
    assert_array_equal(eb.Dirichlet([2, 0.5, 3]).pdf(points), [0, np.inf, 0, 0])
    modes = eb.Dirichlet([[2, 1, 4], [1, 1, 1], [0.5, 2, 2]]).mode()
    assert_allclose(modes, [[0.25, 0, 0.75], [1 / 3] * 3, [np.nan] * 3])
    assert_array_equal(eb.Dirichlet([0.5, 2]).mode(), [0, 1])


def test_huge_concentrations_do_not_cancel():
    alpha, point, counts = [2.0**40, 2.0**40, 2.0**41], [0.25, 0.25, 0.5], [240, 270, 490]
    with mpmath.workdps(50):
        a = [mpmath.mpf(x) for x in alpha]

        def log_beta(values):
            return sum(map(mpmath.loggamma, values)) - mpmath.loggamma(sum(values))

        density = sum((x - 1) * mpmath.log(p) for x, p in zip(a, point, strict=True)) - log_beta(a)
        entropy = log_beta(a) - sum((x - 1) * (mpmath.psi(0, x) - mpmath.psi(0, sum(a))) for x in a)
        mass = log_beta([x + k for x, k in zip(a, counts, strict=True)]) - log_beta(a)
        mass += mpmath.loggamma(1001) - sum(mpmath.loggamma(k + 1) for k in counts)
    assert_allclose(eb.Dirichlet(alpha).logpdf(point), float(density), rtol=1e-13)
    assert_allclose(eb.Dirichlet(alpha).entropy(), float(entropy), rtol=1e-13)
    assert_allclose(eb.DirichletMultinomial(1000, alpha).logpmf(counts), float(mass), rtol=1e-12)
    assert eb.Dirichlet([1e20, 1, 2]).marginal(0) == eb.Beta(1e20, 3)


@pytest.mark.parametrize(
    "dist",
    [
        eb.Dirichlet(ALPHAS),
        eb.Dirichlet([1e-4, 3e-4, 2e-4]),
        eb.Dirichlet([0.2, 0.9, 0.5]),
        eb.DirichletMultinomial([[7], [30]], ALPHAS),
    ],
)
def test_draws_have_the_stated_moments(dist):
    size = 20_000
    draws = dist.sample(size, rng=1)
    assert draws.shape == (size, *dist.batch_shape, 3)
    assert_array_equal(draws, dist.sample(size, rng=1))
    assert_allclose(draws.sum(axis=-1)[0], dist.mean().sum(axis=-1))
    centred = draws - dist.mean()
    products = centred[..., :, None] * centred[..., None, :] - dist.covariance()
    for errors in (centred, products):
        assert np.all(np.abs(errors.mean(axis=0)) < 5 * errors.std(axis=0) / np.sqrt(size))


def test_the_predictive_matches_scipy():
    dist = eb.DirichletMultinomial(5, ALPHAS[0], labels=["a", "b", "c"])
    twin = stats.dirichlet_multinomial(ALPHAS[0], 5)
    counts = [x for x in product(range(6), repeat=3) if sum(x) == 5]
    assert_allclose(dist.pmf(counts), twin.pmf(counts), rtol=1e-12)
    assert_allclose(dist.covariance(), twin.cov(), rtol=1e-13)
    assert_array_equal(dist.pmf([[1, 1, 1], [6, -1, 0], [2.5, 2.5, 0]]), 0)
    assert dist.marginal("b") == eb.BetaBinomial(5, 0.7, 13.5)
    assert_allclose(eb.DirichletMultinomial(1, {"a": 1, "b": 3}).pmf("b"), 0.75)
    assert_allclose(eb.DirichletMultinomial(0, [1, 3]).pmf([0, 0]), 1)


def test_it_is_an_immutable_value():
    alpha = np.array([1.0, 3.0])
    dist = eb.Dirichlet(alpha, labels=["b", "a"])
    alpha[0] = 9
    assert dist == eb.Dirichlet({"b": 1, "a": 3}) == pickle.loads(pickle.dumps(dist))
    assert dist != eb.Dirichlet([1, 3])
    assert len({dist, eb.Dirichlet({"b": 1, "a": 3})}) == 1
    with pytest.raises(ValueError, match="read-only"):
        dist.alpha[0] = 2
    with pytest.raises(AttributeError, match="immutable"):
        dist.labels = None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eb.Dirichlet([1, 0]), r"alpha\[1\] = 0"),
        (lambda: eb.Dirichlet([1]), "at least two"),
        (lambda: eb.Dirichlet([1, 2], labels=["a", "b", "c"]), "3 labels and 2 values"),
        (lambda: eb.Dirichlet([1, 2], labels=["a", "a"]), "distinct"),
        (lambda: eb.Dirichlet([1, 2], labels="ab"), "list of distinct"),
        (lambda: eb.Dirichlet(2).mean(), "how many categories"),
        (lambda: eb.Dirichlet([1, 2]).pdf([0.2, 0.3, 0.5]), "each of the 2"),
        (lambda: eb.Dirichlet({"red": 1, "blue": 2}).marginal("rde"), "Did you mean 'red'"),
        (lambda: eb.DirichletMultinomial(1.5, [1, 2]), "n = 1.5"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(eb.ModelError, match=message):
        call()
