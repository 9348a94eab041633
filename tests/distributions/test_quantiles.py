import json
from pathlib import Path

import mpmath as mp
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb

CASES = json.loads((Path(__file__).parents[1] / "cases" / "quantiles.json").read_text())


def quantile(dist, p, upper):
    return dist.iccdf(p) if upper else dist.icdf(p)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_reference_quantiles_alone_and_in_a_batch(case):
    names = ["a", "b"] if case["dist"] == "Beta" else ["shape"]
    neighbours = 10 ** np.random.default_rng(0).uniform(-0.1, 0.1, (len(names), 3000))
    neighbours[:, 0] = 1
    batch = getattr(eb, case["dist"])(
        *(case[x] * y for x, y in zip(names, neighbours, strict=True))
    )
    upper = case["tail"] == "upper"
    assert_allclose(quantile(batch[0], case["p"], upper), case["x"], rtol=1e-11)
    assert_allclose(quantile(batch, case["p"], upper)[0], case["x"], rtol=1e-11)


@pytest.mark.parametrize("seed", range(40))
def test_random_quantiles_against_quadrature(seed):
    rng = np.random.default_rng(seed)
    a, b = 10 ** rng.uniform(-1.5, rng.choice([3, 15]), 2)
    p, upper = 10 ** -rng.uniform(0.3, rng.choice([3, 200])), bool(seed % 2)
    for dist in (eb.Beta(a, b), eb.Gamma(a)):
        x = quantile(dist, p, upper)
        if 1e-300 < x < dist.support()[1]:
            with mp.workdps(45):
                assert oracles.quantile_error(dist, x, p, upper) < 2e-12
        else:
            edge = 1e-300 if x < 0.5 else 1 - 2e-16
            assert ((dist.ccdf(edge) <= p) if upper else (dist.cdf(edge) >= p)) == (x < 0.5)


MAKERS = {
    "Beta": eb.Beta,
    "BetaPrime": eb.BetaPrime,
    "Gamma": lambda a, b: eb.Gamma(a, rate=b),
    "InverseGamma": lambda a, b: eb.InverseGamma(a, scale=b),
    "RootInverseGamma": lambda a, b: eb.RootInverseGamma(a, scale=b),
    "StudentT": lambda a, b: eb.StudentT(a, scale=b),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize(("size", "level"), [(20_000, 0.5), (20_000, 1 - 1e-9), (250_000, 0.95)])
def test_interpolated_batches_agree_with_solving_each_member(name, size, level):
    rng = np.random.default_rng(size)
    a, b = 10 ** (rng.uniform(0, 1, (2, size)) ** 2 * 13 - 1)
    batch = MAKERS[name](a, b)
    for method in (
        lambda dist: dist.interval(level),
        lambda dist: dist.highest_density_region(level)[0],
        lambda dist: [dist.median()],
    ):
        together = np.array(method(batch))
        for start in (0, size - 500):
            part = slice(start, start + 500)
            assert_allclose(together[:, part], method(batch[part]), rtol=5e-12, atol=1e-300)


def test_the_number_of_threads_does_not_change_a_result(monkeypatch):
    dist = eb.Beta(*np.random.default_rng(0).uniform(0.5, 50, (2, 150_000)))
    results = []
    for threads in "13":
        monkeypatch.setenv("EXACTBAYES_THREADS", threads)
        results.append(dist.interval(0.9))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("name", MAKERS)
def test_any_shapes_give_ordered_quantiles(name):
    rng = np.random.default_rng(5)
    dist = MAKERS[name](*10 ** rng.uniform(-8, 20, (2, 400)))
    p = np.array([5e-324, 1e-300, 1e-30, 0.01, 0.5, 0.9, 1 - 1e-15])[:, None]
    rising, falling = dist.icdf(p), dist.iccdf(p)
    assert np.all(rising[1:] >= rising[:-1])
    assert np.all(falling[1:] <= falling[:-1])
    lower, upper = dist.highest_density_region(0.9)[0]
    assert np.all(lower <= upper)
