import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats import qmc

import exactbayes as eb

DENSITIES = [
    ("exp(-x**2/2)", "(-inf, inf)"),
    ("x**-0.95*exp(-x)", "(0, inf)"),
    ("(x<1)+(x>2)", "(0, 3)"),
    ("1+sin(50*x)", "(0, 1)"),
    ("exp(-(x-1e6)**2/2)", "(-inf, inf)"),
]


@pytest.fixture(scope="module", params=DENSITIES, ids=lambda x: x[0])
def dist(request):
    return eb.from_density(*request.param)


@pytest.mark.slow
@pytest.mark.parametrize("source", [np.random.PCG64, np.random.Philox])
def test_draws_are_the_quantiles_of_the_uniforms_at_any_size_on_any_threads(
    dist, source, monkeypatch
):
    reference = np.random.Generator(source(7))
    reference.integers(9, dtype=np.uint32)
    u = reference.random(2_300_001)
    expected = np.concatenate([dist.icdf(part) for part in np.array_split(u, 10)])
    following = reference.integers(2**31, size=3, dtype=np.uint32)
    for threads in "13":
        monkeypatch.setenv("EXACTBAYES_THREADS", threads)
        rng = np.random.Generator(source(7))
        rng.integers(9, dtype=np.uint32)
        assert_array_equal(dist.sample(u.size, rng=rng), expected)
        assert_array_equal(rng.integers(2**31, size=3, dtype=np.uint32), following)
        assert_array_equal(dist.icdf(u), expected)
    assert_array_equal(
        dist.sample((2, 3), rng=5).ravel(), dist.icdf(np.random.default_rng(5).random(6))
    )


def test_a_draw_beyond_the_main_table(monkeypatch):
    monkeypatch.setattr("exactbayes.numerics.inversion._OCTAVES", 12)
    shallow = eb.from_density("exp(-x)", "(0, inf)").sample(10**6, rng=1)
    monkeypatch.undo()
    assert_array_equal(shallow, eb.from_density("exp(-x)", "(0, inf)").sample(10**6, rng=1))


def test_the_inverse_is_monotone_from_each_float_to_the_next(dist):
    rng = np.random.default_rng(0)
    borders = np.outer(2.0 ** -np.arange(1, 70), 1 + np.arange(256) / 256).ravel()
    centres = np.concatenate([borders, 1 - borders, rng.random(30_000)])
    u = np.unique([centres + step * np.spacing(centres) for step in range(-4, 5)]).clip(0, 1)
    x = dist.icdf(np.tile(u, 2))[: u.size]
    assert np.all(x[1:] >= x[:-1])
    assert_array_equal(dist.icdf(u[::50]), x[::50])
    assert_array_equal(dist.iccdf(1 - u[u >= 0.5]), x[u >= 0.5])


@pytest.mark.parametrize("size", [10, 600_000])
@pytest.mark.parametrize("bad", [-1e-300, 1.5, np.nan, np.inf, -np.inf])
def test_a_bad_probability_is_refused_in_any_size_of_array(dist, size, bad):
    u = np.full(size, 0.5)
    u[7] = bad
    with pytest.raises(eb.ModelError, match=r"p\[7\]"):
        dist.icdf(u)


def test_no_draw_falls_in_a_gap():
    draws = eb.from_density("(x<1)+(x>2)", (0, 3)).sample(10**6, rng=0)
    assert not np.any((draws > 1) & (draws < 2))


@pytest.mark.parametrize(
    "dist", [eb.from_density("x", (0, 1)), eb.from_density("x", "1..9"), eb.Gamma(2)], ids=repr
)
def test_quasi_random_engines(dist):
    expected = dist.icdf(qmc.Sobol(1, rng=3).random(64)[:, 0])
    assert_array_equal(dist.sample(64, rng=qmc.Sobol(1, rng=3)), expected)
    assert_array_equal(
        dist.sample((8, 2), rng=qmc.Halton(2, rng=3)), dist.icdf(qmc.Halton(2, rng=3).random(8))
    )
    with pytest.raises(eb.ModelError, match="d = 3"):
        dist.sample(8, rng=qmc.Sobol(3))


@pytest.mark.parametrize(
    ("dist", "known"),
    [
        (eb.Gamma(2.5, rate=3), stats.gamma(2.5, scale=1 / 3)),
        (eb.Gamma(0.02), stats.gamma(0.02)),
        (eb.Beta(0.5, 400), stats.beta(0.5, 400)),
        (eb.StudentT(2.5, loc=1), stats.t(2.5, 1)),
        (eb.InverseGamma(3), stats.invgamma(3)),
        (eb.Normal(2, 3), stats.norm(2, 3)),
    ],
)
def test_named_distributions_use_tables_for_large_jobs(dist, known):
    u = np.random.default_rng(1).random(3_000_000)
    assert_allclose(known.cdf(dist.sample(u.size, rng=1)[:5000]), u[:5000], atol=1e-12)
    p = np.concatenate([u[:50_000], np.logspace(-30, -1, 100)])
    assert_allclose(
        dist.icdf(p)[-3000:],
        dist.icdf(p[-3000:]),
        rtol=1e-11,
        atol=1e-14 * (dist.support()[0] < 0) + 1e-290,
    )


def test_shapes_too_extreme_for_a_table_fall_back():
    draws = eb.StudentT(0.01).sample(3_000_000, rng=1)
    assert_allclose(np.mean(draws < 1e10), eb.StudentT(0.01).cdf(1e10), atol=2e-3)


def test_sampling_needs_no_memory_beyond_its_output(dist):
    dist.sample(10**6, rng=0)
    tracemalloc.start()
    try:
        draws = dist.sample(10**7, rng=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.05 * draws.nbytes


def test_small_jobs_wait_for_neither_a_compiler_nor_algebra():
    code = (
        "import sys, exactbayes as eb; law = eb.from_density('x*exp(-x)', '(0, inf)');"
        "law.sample(10**5); law.mean(); repr(law); assert not {'numba', 'sympy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
