import mpmath as mp
import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb

NORMAL = "y ~ Normal(mu, sigma)"
eager_and_lazy = pytest.mark.parametrize("wrap", [dict, pl.LazyFrame], ids=["arrays", "query"])


@eager_and_lazy
def test_a_small_spread_survives_a_large_mean(wrap):
    y = 1e9 + np.random.default_rng(0).normal(size=1000)
    exact = np.var(y - 1e9) * y.size
    assert_allclose(eb.fit(NORMAL, wrap({"y": y})).statistics["sum_of_squares"], exact, rtol=1e-13)
    post = eb.fit(NORMAL, wrap({"y": y[:3]}))
    for part in np.array_split(y[3:], 30):
        post = post.update(wrap({"y": part}))
    assert_allclose(post.statistics["sum_of_squares"], exact, rtol=1e-13)


def test_a_wild_reading_with_a_huge_error_bar_does_no_harm():
    post = eb.fit("y ~ Normal(mu, se)", {"y": [1e15, 1, 3], "se": [1e20, 1, 1]})
    assert_allclose([post["mu"].mean(), post.statistics["sum_of_squares"]], [2, 2], rtol=1e-9)


@eager_and_lazy
@pytest.mark.parametrize("value", [0.7, 0.1, 1e9 + 0.1, -1 / 3])
def test_equal_rows_have_exactly_no_spread(wrap, value):
    data = wrap({"y": [value] * 3, "w": [0.1, 0.7, 2.3]})
    for weights in (None, "w"):
        post = eb.fit(NORMAL, data, weights=weights).update(data)
        assert post.statistics["sum_of_squares"] == 0
        assert post.is_proper is False


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int16, np.float16, np.float32])
@pytest.mark.parametrize("wrap", [dict, pd.DataFrame])
def test_narrow_types_do_not_overflow(kind, wrap):
    data = wrap({"k": np.full(1000, 100, kind), "n": np.full(1000, 127, kind)})
    assert eb.fit("k ~ Binomial(n, p)", data, "flat")["p"] == eb.Beta(100_001, 27_001)
    assert eb.fit("k ~ Binomial(n + n, p)", data, "flat")["p"] == eb.Beta(100_001, 154_001)


@eager_and_lazy
@pytest.mark.parametrize("prior", [(2.5, 4), (3e8, 7e8)])
@pytest.mark.parametrize(
    ("k", "n"),
    [([1], [1]), ([300_010_000], [10**9]), ([3 * 10**11, 3, 300_000], [10**12, 9, 10**6])],
)
def test_binomial_evidence_with_huge_counts_or_priors(wrap, prior, k, n):
    a, b = map(mp.mpf, prior)
    with mp.workdps(50):
        ratio = oracles.log_beta(a + sum(k), b + sum(n) - sum(k)) - oracles.log_beta(a, b)
        expected = float(ratio + mp.fsum(map(oracles.log_choose, map(mp.mpf, n), k)))
    model = "k ~ Binomial(n, p)"
    whole = eb.fit(model, wrap({"k": k, "n": n}), eb.Beta(*prior))
    split = eb.fit(model, wrap({"k": k[:1], "n": n[:1]}), eb.Beta(*prior))
    for row in zip(k[1:], n[1:], strict=True):
        split = split.update(wrap({"k": [row[0]], "n": [row[1]]}))
    assert_allclose([whole.log_evidence(), split.log_evidence()], expected, rtol=1e-11)


@eager_and_lazy
@pytest.mark.parametrize("prior", [(2.5, 0.1), (4e9, 1e9)])
def test_poisson_evidence_with_huge_counts_or_priors(wrap, prior):
    k, t = [4 * 10**9, 0, 12_000_900, 0], [1e9, 0.5, 3e6, 0.0]
    a, b = map(mp.mpf, prior)
    with mp.workdps(50):
        base = mp.fsum(x * mp.log(y) - mp.loggamma(x + 1) for x, y in zip(k, t, strict=True) if x)
        after = mp.loggamma(a + sum(k)) - (a + sum(k)) * mp.log(b + sum(t))
        expected = float(base + after - mp.loggamma(a) + a * mp.log(b))
    post = eb.fit("k ~ Poisson(r * t)", wrap({"k": k, "t": t}), eb.Gamma(prior[0], rate=prior[1]))
    assert_allclose(post.log_evidence(), expected, rtol=1e-11)


def test_a_prediction_over_ten_periods_shares_one_rate():
    post = eb.fit("k ~ Poisson(rate * hours)", {"k": [4], "hours": [1]}, "1/rate")
    assert_allclose(post.predictive(hours=10).variance(), 40 + 100 * 4)
    plain = eb.fit("k ~ Poisson(rate)", {"k": [4]}, "1/rate")
    assert plain.predictive(exposure=10) == post.predictive(hours=10)


def test_joint_draws_tie_the_mean_to_the_spread():
    y = np.array([1.0, 2.5, -0.4, 3.1])
    draws = eb.fit(NORMAL, {"y": y}).sample(100_000, rng=0)
    z = (draws["mu"] - y.mean()) / draws["sigma"] * 2
    assert_allclose([z.std(), np.mean(z**4)], [1, 3], rtol=0.03)


@pytest.mark.parametrize("size", [1e200, 1e-170])
def test_squares_beyond_the_range_of_floats_are_refused(size):
    for model in (NORMAL, "y ~ Normal(0, sigma)"):
        with pytest.raises(eb.DataError, match="Rescale"):
            eb.fit(model, {"y": [size, -size, 3 * size]})


@eager_and_lazy
@pytest.mark.parametrize("shape", ["1e12", "k"])
def test_the_evidence_survives_a_huge_gamma_shape(wrap, shape):
    y, k, a, b = [0.5 + 2.0**-21, 0.5 - 2.0**-20], mp.mpf(10**12), 3, 2.0**-40
    exact = (k - 1) * mp.fsum(map(mp.log, y)) - 2 * mp.loggamma(k) + a * mp.log(b) - mp.loggamma(a)
    exact += mp.loggamma(a + 2 * k) - (a + 2 * k) * mp.log(b + mp.fsum(y))
    data = wrap({"y": y, "k": [1e12] * 2})
    post = eb.fit(f"y ~ Gamma(shape={shape}, rate=r)", data, eb.Gamma(a, rate=b))
    assert_allclose(post.log_evidence(), float(exact), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("family", "size"),
    [
        ("Weibull(40, scale=s{})", 1e-8),
        ("Weibull(40, scale=s{})", 1e-9),
        ("Rayleigh(s{})", 1e-161),
        ("HalfNormal(s{})", 1e-170),
    ],
)
@eager_and_lazy
def test_powers_that_underflow_are_refused_and_a_unit_mends_them(wrap, family, size):
    x, plain = np.array([1, 1.01, 0.99]), "x ~ " + family.format("")
    with pytest.raises(eb.DataError, match="Rescale"):
        eb.fit(plain, wrap({"x": x * size}))
    in_units = eb.fit("x ~ " + family.format(f" * {size}"), wrap({"x": x * size}))
    assert_allclose(in_units["s"].median(), eb.fit(plain, {"x": x})["s"].median(), rtol=1e-12)
