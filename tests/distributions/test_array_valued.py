"""Distributions of vectors and matrices, against SciPy's densities and their own draws."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

MU = np.array([1.0, -2.0, 0.5])
COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
DRAWS = 40_000


def matrix_density(peer):
    return lambda x: peer.logpdf(np.moveaxis(x, 0, -1))


def normal_inverse_wishart(pairs):
    return [
        stats.invwishart(15.5, COV).logpdf(c) + stats.multivariate_normal(MU, c / 0.7).logpdf(m)
        for m, c in zip(*pairs, strict=True)
    ]


def normal_inverse_gamma(points):
    return [
        stats.invgamma(7, scale=3).logpdf(v) + stats.multivariate_normal(MU, v * COV).logpdf(b)
        for *b, v in points
    ]


PAIRS = [
    (eb.MultivariateNormal(MU, COV), stats.multivariate_normal(MU, COV).logpdf),
    (eb.MultivariateT(9.5, MU, COV), stats.multivariate_t(MU, COV, 9.5).logpdf),
    (eb.Wishart(6.5, COV), matrix_density(stats.wishart(6.5, COV))),
    (eb.InverseWishart(15.5, COV), matrix_density(stats.invwishart(15.5, COV))),
    (eb.NormalInverseWishart(MU, 0.7, 15.5, COV), normal_inverse_wishart),
    (eb.MultivariateNormalInverseGamma(MU, COV, 7, 3), normal_inverse_gamma),
]
LAWS = [dist for dist, _ in PAIRS]


def each(dists):
    return pytest.mark.parametrize("dist", dists, ids=lambda dist: type(dist).__name__)


def parts(value):
    return value if isinstance(value, tuple) else (value,)


def agrees_with_draws(expected, values):
    error = values.std(0) / np.sqrt(len(values))
    return np.all(np.abs(values.mean(0) - expected) < 4.5 * error)


@pytest.mark.parametrize(("dist", "peer"), PAIRS, ids=[type(x).__name__ for x in LAWS])
def test_density(dist, peer):
    points = dist.sample(5, rng=1)
    assert_allclose(dist.logpdf(points), peer(points), rtol=1e-11, atol=1e-12)
    assert_allclose(dist.pdf(points), np.exp(peer(points)), rtol=1e-10)


@each(LAWS)
def test_moments_and_entropy_match_the_draws(dist):
    draws = dist.sample(DRAWS, rng=2)
    for x, mean, sd in zip(
        *map(parts, (draws, dist.mean(), dist.standard_deviation())), strict=True
    ):
        assert agrees_with_draws(mean, x)
        assert agrees_with_draws(sd**2, (x - mean) ** 2)
    assert agrees_with_draws(dist.entropy(), -dist.logpdf(draws))


def test_entropy_matches_scipy():
    peers = stats.multivariate_normal(MU, COV), stats.multivariate_t(MU, COV, 9.5)
    for dist, peer in zip(LAWS, [*peers, stats.wishart(6.5, COV)], strict=False):
        assert_allclose(dist.entropy(), peer.entropy(), rtol=1e-12)


@each(LAWS)
def test_the_mode_beats_its_neighbours(dist):
    mode, draws = parts(dist.mode()), parts(dist.sample(200, rng=3))
    near = tuple(m + 1e-4 * (x - m) for m, x in zip(mode, draws, strict=True))
    assert np.all(dist.logpdf(near if len(near) > 1 else near[0]) < dist.logpdf(dist.mode()))


@each(LAWS[:4])
def test_marginals_match_the_draws(dist):
    draws = dist.sample(5000, rng=4)
    for k, marginal in enumerate(dist.marginals()):
        x = draws[:, k] if draws.ndim == 2 else draws[:, k, k]
        assert stats.kstest(x, marginal.cdf).pvalue > 1e-3


@each(LAWS)
def test_a_batch_is_its_elements(dist):
    other = type(dist)(*(1.5 * x for x in dist.parameters.values()))
    batch = type(dist)(*([x, 1.5 * x] for x in dist.parameters.values()))
    point = dist.sample(rng=5)
    assert batch.batch_shape == (2,)
    assert batch[1] == batch[..., 1] == other
    assert_allclose(batch.logpdf(point), [dist.logpdf(point), other.logpdf(point)])
    assert_allclose(batch.entropy(), [dist.entropy(), other.entropy()])
    assert_allclose(parts(batch.variance())[0][1], parts(other.variance())[0])
    assert parts(batch.sample(7, rng=1))[0].shape[:2] == (7, 2)
    assert pickle.loads(pickle.dumps(batch)) == batch
    with pytest.raises(ValueError, match="read-only"):
        next(iter(batch.parameters.values()))[0] = 0


def test_a_singular_normal_draws_on_its_line_and_has_no_density():
    dist = eb.MultivariateNormal([1, 0], [[1, 2], [2, 4]])
    x, y = dist.sample(1000, rng=1).T
    assert_allclose(y, 2 * (x - 1), atol=1e-12)
    assert 0.9 < x.std() < 1.1
    assert dist.entropy() == -np.inf
    with pytest.raises(eb.ModelError, match="no joint density"):
        dist.logpdf([1, 0])


def test_moments_that_do_not_exist_and_points_off_the_support():
    assert np.isnan(eb.MultivariateT(1, MU, COV).mean()).all()
    assert np.isinf(eb.MultivariateT(2, MU, COV).variance()).all()
    assert np.isinf(np.diag(eb.InverseWishart(4, COV).mean())).all()
    assert eb.Wishart(4, COV).logpdf(-COV) == -np.inf


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: eb.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "indefinite.*-1"),
        (lambda: eb.MultivariateNormal([0, 0], [[0, 1e-9], [1e-9, 1]]), "indefinite"),
        (lambda: eb.MultivariateNormal([0, 0], [[1, 0.5], [0.4, 1]]), r"\[0, 1\] = 0.5 but"),
        (lambda: eb.MultivariateNormal([0, 0], COV), "2 by 2"),
        (lambda: eb.MultivariateNormal(0, 1), "a vector"),
        (lambda: eb.MultivariateNormal(np.zeros(201), np.eye(201)), "limit is 200"),
        (lambda: eb.MultivariateT(3, [0, 0], [[1, 1], [1, 1]]), "singular"),
        (lambda: eb.Wishart(2, COV), "above 2"),
        (lambda: LAWS[0].logpdf([1, 2]), "length 3"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(eb.ModelError, match=words):
        build()
