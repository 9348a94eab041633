"""Products of Gaussians, against the textbook formulas in high precision."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb


def reference(means, matrices, are_covs=True):
    """A singular covariance is the limit of nearly singular ones."""
    with mpmath.workdps(120):
        means = [mpmath.matrix(x) for x in np.asarray(means).tolist()]
        given = [mpmath.matrix(x) for x in np.asarray(matrices).tolist()]
        blur = mpmath.eye(len(means[0])) * mpmath.mpf(10) ** -50
        pairs = [
            ((x + blur) ** -1 if are_covs else x, m) for x, m in zip(given, means, strict=True)
        ]
        cov = sum((p for p, _ in pairs), 0 * blur) ** -1
        mu = cov * sum((p * m for p, m in pairs), 0 * means[0])
        log_c = -sum(((m - mu).T * p * (m - mu))[0] for p, m in pairs) / 2
        return np.array(mu.tolist(), float)[:, 0], np.array(cov.tolist(), float), float(log_c)


def check(result, expected, at=None):
    fused, log_c = result if at is None else (result[0][at], result[1][at])
    for actual, wanted in zip((fused.mu, fused.cov, log_c), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-10, atol=1e-12)


def test_the_constant_has_its_half():
    assert eb.gaussian_product([[0], [2]], [[1]])[1] == pytest.approx(-1, abs=1e-15)


def test_one_reading_is_exact_in_one_coordinate():
    means = [[1, 2], [1.5, 1.5], [0.8, 2.4]]
    covs = [[[1, 0.3], [0.3, 2]], 0.5 * np.eye(2), np.diag([1, 0])]
    result = eb.gaussian_product(means, covs)
    assert_allclose(result[0].mu, [1.2132, 2.4], atol=5e-5)
    assert result[0].cov[1, 1] == 0
    check(result, reference(means, covs))


@pytest.mark.parametrize("name", ["covs", "precisions"])
def test_a_batch_with_every_rank(name):
    rng, count = np.random.default_rng(1), 16_000
    factors = rng.integers(-9, 10, (count, 4, 3, 3)) * (1 - np.eye(3)) + 20 * np.eye(3)
    factors[:, 1] *= rng.random((count, 1, 3)) < 0.6
    means, matrices = rng.normal(size=(count, 4, 3)), factors @ factors.mT
    result = eb.gaussian_product(means, **{name: matrices})
    for k in [*range(16), count - 1]:
        check(result, reference(means[k], matrices[k], name == "covs"), k)


@pytest.mark.parametrize("units", [[1, 1, 1], [2.0**-30, 1, 2.0**30]])
def test_exact_readings_in_slanted_directions_whatever_the_units(units):
    factors = np.array([[[1, 0], [2, 1], [0, 3]], [[2, 1], [-1, 1], [1, 0]]])
    means, covs = np.array([[1, 2, 3], [0, -1, 2], [4, 0, 1.0]]), [*factors @ factors.mT, np.eye(3)]
    fused, log_c = eb.gaussian_product(means * units, covs * np.outer(units, units))
    unscaled = eb.MultivariateNormal(fused.mu / units, fused.cov / np.outer(units, units))
    check((unscaled, log_c), reference(means, covs))


def test_large_means_do_not_cancel():
    means, covs = [[1e12, -1e12], [1e12 + 1, 2 - 1e12]], [[[2, 1], [1, 3]], np.eye(2)]
    check(eb.gaussian_product(means, covs), reference(means, covs))


def test_exact_readings_must_agree():
    line = [[1, 3], [3, 9]]
    fused, log_c = eb.gaussian_product([[0.1, 0.3], [0.7, 2.1]], line)
    check((fused, log_c), ([0.4, 1.2], np.divide(line, 2), -0.09))
    with pytest.raises(eb.ModelError, match=r"exact readings \[0, 2\] of means\[1\] contradict"):
        eb.gaussian_product(
            [[[0, 0], [5, 5], [1, 3]], [[0, 0], [5, 5], [1, 3.000001]]], [line, np.eye(2), line]
        )


def test_a_direction_that_nothing_measures_is_improper():
    slanted = np.outer([0.1, 0.7], [0.1, 0.7])
    with pytest.raises(eb.ImproperPosteriorError, match=r"coordinates \[0, 1\]"):
        eb.gaussian_product([[0, 0], [1, 1]], precisions=[slanted, 3 * slanted])
    with pytest.raises(eb.ImproperPosteriorError, match="coordinate 1"):
        eb.gaussian_product([[0, 0]], precisions=[np.diag([1, 0])])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"covs": [np.eye(2), [[1, 2], [2, 1]]]}, r"covs\[1\] is indefinite"),
        ({"precisions": [-np.eye(2), np.eye(2)]}, r"precisions\[0\] is indefinite"),
        ({"covs": [[1, 0.2], [0, 1]]}, "symmetric"),
        ({"covs": [np.eye(2)] * 3}, "do not broadcast"),
        ({"covs": [[1, 0], [0, np.inf]]}, "finite"),
        ({"covs": np.eye(3)}, "2 by 2"),
        ({}, "exactly one"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(eb.ModelError, match=words):
        eb.gaussian_product([[0, 0], [1, 1]], **arguments)
