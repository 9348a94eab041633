"""Shifting or rescaling the rows changes no verdict and no answer. Data are generated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import exactbayes as eb

LEVELS = [0.025, 0.5, 0.975]
LOCATIONS = ["Logistic(m, s)", "Gumbel(m, s)", "Laplace(m, s)", "Cauchy(m, s)", "StudentT(4, m, s)"]
SHAPES = ["Weibull(k, scale=s)", "Gamma(k, scale=s)", "LogLogistic(k, scale=s)"]


def rows_and_unit(seed):
    """Rows in 1024ths and a unit that is a power of 2, so that a shift loses nothing."""
    rng = np.random.default_rng(seed)
    rows = np.ceil(1024 * rng.gamma(2, size=rng.integers(4, 30))) / 1024
    return rows, 2.0 ** rng.integers(-150, 150), float(rng.integers(-(2**31), 2**31))


@pytest.mark.parametrize("call", LOCATIONS)
def test_a_location_and_a_scale(call):
    x, unit, shift = rows_and_unit(LOCATIONS.index(call))
    plain, moved = (eb.fit(f"x ~ {call}", {"x": rows}) for rows in (x, unit * (x + shift)))
    assert_allclose(moved["s"].icdf(LEVELS) / unit, plain["s"].icdf(LEVELS), rtol=1e-8)
    assert_allclose(moved["m"].cdf(unit * (x + shift)), plain["m"].cdf(x), atol=1e-8)
    assert not eb.fit(f"x ~ {call}", {"x": [unit * shift] * 3}).is_proper


@pytest.mark.parametrize("seed", range(6))
def test_a_shape_and_a_scale_under_censoring(seed):
    x, unit, _ = rows_and_unit(10 + seed)
    model, seen = f"x ~ {SHAPES[seed % 3]}", np.arange(x.size) % 4 < 3
    plain, moved = (eb.fit(model, {"x": t, "o": seen}, observed="o") for t in (x, unit * x))
    assert_allclose(moved["k"].icdf(LEVELS), plain["k"].icdf(LEVELS), rtol=1e-8)
    assert_allclose(moved["s"].icdf(LEVELS) / unit, plain["s"].icdf(LEVELS), rtol=1e-8)
    assert np.isinf(moved["s"].mean()) == np.isinf(plain["s"].mean())
    assert not eb.fit(model, {"x": [unit * x[0]] * 3}).is_proper


@pytest.mark.parametrize(("start", "unit"), [(2000, 1), (1.7e9, 1e5)], ids=["years", "timestamps"])
@pytest.mark.parametrize("call", ["Binomial(5, logistic(a + b*t))", "Poisson(exp(a + b*t))"])
def test_a_slope_in_time(call, start, unit):
    t = np.arange(20.0)
    y = np.random.default_rng(2).binomial(5, special.expit(t / 5 - 2))
    plain, moved = (eb.fit(f"y ~ {call}", {"y": y, "t": x}, "flat") for x in (t, start + unit * t))
    assert_allclose(moved["b"].icdf(LEVELS) * unit, plain["b"].icdf(LEVELS), rtol=1e-7)


def test_a_very_small_shape_with_many_rows():
    x = np.random.default_rng(1).weibull(0.02, 20_000)
    raw, rooted = (eb.fit("x ~ Weibull(k, scale=s)", {"x": rows}) for rows in (x, x**0.02))
    assert_allclose(raw["k"].icdf(LEVELS) / 0.02, rooted["k"].icdf(LEVELS), rtol=1e-8)
