"""Normal regressions with one or two unknowns and no closed form. Data are generated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import exactbayes as eb
from exactbayes.inference.methods import quadrature

X, NOISE = np.linspace(0.5, 10, 30), np.random.default_rng(1).normal(size=30)


def assert_moments(dist, grid, log, rtol=1e-7):
    weights = special.softmax(log)
    mean = weights @ grid
    expected = [mean, np.sqrt(weights @ (grid - mean) ** 2)]
    assert_allclose([dist.mean(), dist.standard_deviation()], expected, rtol=rtol)


def test_growth_with_an_unknown_sd():
    y, b = np.exp(0.2 * X) + NOISE, np.linspace(-3, 1, 8001)
    post = eb.fit("y ~ Normal(exp(b*x), s)", {"x": X, "y": y}, {"b": "Normal(0, 1)", "s": "1/s"})
    squares = ((y - np.exp(np.outer(b, X))) ** 2).sum(axis=1)
    assert_moments(post["b"], b, -15 * np.log(squares) - b * b / 2)


@pytest.mark.parametrize(("x_offset", "y_offset"), [(0, 0), (1.7e9, 0), (0, 1e7)])
def test_a_line_far_from_the_origin(x_offset, y_offset):
    rows = {"x": 60 * X + x_offset, "y": X / 2 + NOISE + y_offset, "g": np.arange(30) // 26}
    post = eb.fit("y ~ Normal(a + b*x, 1)", rows, {"a": "flat", "b": "Cauchy(0, 0.01)"}, by="g")
    assert post.summary().shape[0] == 4
    for group in (0, 1):
        x, y = (rows[name][rows["g"] == group] for name in "xy")
        x, y, b = x - x.mean(), y - y.mean(), np.linspace(-0.3, 0.3, 6001)
        log = -((y - np.outer(b, x)) ** 2).sum(axis=1) / 2 - np.log1p((100 * b) ** 2)
        assert_moments(post["b"][group], b, log, rtol=1e-6)


def test_a_close_fit_is_not_improper():
    y = 2 * X + 1e-9 * NOISE
    post = eb.fit("y ~ Normal(b*x, s)", {"x": X, "y": y}, {"b": "Cauchy(0, 1)", "s": "1/s"})
    (squares,) = np.linalg.lstsq(X[:, None], y - 2 * X)[1]
    mean = np.sqrt(squares / 2) * special.gamma(14) / special.gamma(14.5)
    assert post["s"].mean() == pytest.approx(mean, rel=1e-5)


def test_a_file_of_multiplied_out_sums_still_opens(tmp_path, monkeypatch):
    rows, read = {"x": X, "y": 2 * X + NOISE}, quadrature.read_likelihood

    def fit():
        return eb.fit("y ~ Normal(b*x, 1)", rows, "Cauchy(0, 1)")

    with monkeypatch.context() as former:
        former.setattr(quadrature, "read_likelihood", lambda x, _: read(x, True))
        fit().save(tmp_path / "old.json")
    old, b = eb.load(tmp_path / "old.json"), np.linspace(1, 3, 2001)
    log = -((rows["y"] - np.outer(b, X)) ** 2).sum(axis=1) / 2
    assert_moments(old["b"], b, log - np.log1p(b * b))
    assert_moments(old.update(rows)["b"], b, 2 * log - np.log1p(b * b))
    with pytest.raises(eb.ModelError, match="earlier version"):
        old.merge(fit())


def test_multiplied_out_sums_with_an_unknown_spread(tmp_path, monkeypatch):
    rows, read = {"x": X, "y": 2 * X + NOISE}, quadrature.read_likelihood
    with monkeypatch.context() as former:
        former.setattr(quadrature, "read_likelihood", lambda x, _: read(x, True))
        post = eb.fit("y ~ Normal(b*x, s)", rows, {"b": "StudentT(3, 0, 1)", "s": "1/s"})
        post.save(tmp_path / "old.json")
    b = np.linspace(-2, 6, 8001)
    log = -X.size / 2 * np.log(((rows["y"] - np.outer(b, X)) ** 2).sum(axis=1))
    assert_moments(eb.load(tmp_path / "old.json")["b"], b, log - 2 * np.log1p(b * b / 3))


def test_a_change_in_an_unknown_rate():
    t = np.arange(12.0)
    y = np.random.default_rng(1).poisson(np.where(t < 5, 3, 1))
    prior = {"r": eb.Gamma(1, rate=1), "c": eb.Uniform(0, 11)}
    post = eb.fit("y ~ Poisson(r*(1 + 2*(t < c)))", {"y": y, "t": t}, prior)
    c = t[:-1] + 0.5
    factor = 1 + 2 * (t[:, None] < c)
    weights = special.softmax(y @ np.log(factor) - (y.sum() + 1) * np.log(1 + factor.sum(axis=0)))
    assert post["c"].mean() == pytest.approx(weights @ c, rel=1e-8)


def test_change_points_on_timestamps_by_group():
    step, g = np.tile(np.arange(40.0), 2), np.repeat([0, 1], 40)
    y = 1e3 + np.random.default_rng(1).normal(size=80) + 2 * (step > 10 + 15 * g)
    rows = {"y": y, "t": 1.7e9 + 60 * step, "g": g}
    prior = {"s": "1/s", "c": eb.Uniform(1.7e9, 1.7e9 + 60 * 39)}
    post = eb.fit("y ~ Normal(1000 + 2*(c < t), s)", rows, prior, by="g")
    c = np.arange(39) + 0.5
    squares = (y[:, None] - 1e3 - 2 * (step[:, None] > c)) ** 2
    weights = special.softmax(-20 * np.log(squares.reshape(2, 40, -1).sum(axis=1)), axis=1)
    assert_allclose(post["c"].mean() - 1.7e9, 60 * weights @ c, rtol=1e-7)


@pytest.mark.slow
def test_a_change_among_thousands_of_rows():
    t = np.arange(5000.0)
    y = np.random.default_rng(1).normal(size=5000) + 0.5 * (t > 1000)
    prior = {"d": "Normal(0, 2)", "c": "Uniform(0, 4999)"}
    post = eb.fit("y ~ Normal(d*(t > c), 1)", {"y": y, "t": t}, prior)
    precision, after = np.arange(4999, 0, -1) + 0.25, np.cumsum(y[::-1])[::-1][1:]
    weights = special.softmax(after**2 / (2 * precision) - np.log(precision) / 2)
    assert post["c"].mean() == pytest.approx(weights @ (t[:-1] + 0.5), rel=1e-9)
