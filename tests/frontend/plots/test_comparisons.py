import numpy as np
import pytest
from frontend.plots.drawn import bands, line, parts, rows
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb


def arms(means, by="g", **more):
    data = {"g": np.arange(len(means)), "y": np.asarray(means, float), **more}
    return eb.fit("y ~ Normal(mu, 1)", data, by=by)


def test_the_difference_of_two_normals():
    figure = arms([1, 3]).comparison(baseline=0, better="lower", margin=0.5).plot()
    axes, oracle = figure.axes[2], stats.norm(2, 2**0.5)
    x, y = line(axes, "density")
    assert_allclose(y, oracle.pdf(x), atol=1e-4)
    assert np.trapezoid(y, x) == pytest.approx(1, abs=3e-3)
    assert_allclose(bands(axes), [oracle.interval(0.95)])
    assert (line(axes, "zero")[0, 0], line(axes, "margin")[0, 0]) == (0, -0.5)
    assert "its left is better" in figure.description


def test_arms_with_poles_get_a_curve_of_the_right_area():
    post = eb.fit("k ~ Binomial(4000, p)", {"g": [0, 1], "k": [0, 0]}, by="g")
    axes = post.comparison(baseline=0).plot().axes
    lower, upper = rows(axes[-1])["1"]
    assert lower == pytest.approx(-upper)
    (curve,) = parts(axes[2], "density")
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(1, abs=0.02)


def test_zero_stays_in_sight():
    assert arms([0, 90]).comparison(baseline=0).plot().axes[2].get_xlim()[0] < 0


def test_without_a_baseline_the_bars_are_chances():
    bars = parts(arms([1, 3]).comparison().plot(), "prob_best")
    assert_allclose([bar.get_width() for bar in bars], stats.norm.cdf([-(2**0.5), 2**0.5]))


def test_many_arms_keep_the_best_and_the_baseline():
    figure = arms(np.arange(30) / 10).comparison(baseline=0).plot()
    assert list(rows(figure.axes[0])) == [*map(str, range(29, 5, -1)), "0"]
    assert_allclose(rows(figure.axes[1])["20"], stats.norm(2, 2**0.5).interval(0.95))
    assert "24 of 30 arms" in figure.description


def test_many_experiments_are_shown_whole():
    post = arms(np.tile([0, 1], 20), ["test", "arm"], test=np.arange(40) // 2, arm=[*"ab"] * 20)
    figure = post.comparison(baseline="a", within="test").plot()
    drawn = list(rows(figure.axes[1]).values())
    assert_allclose(drawn, [stats.norm(1, 2**0.5).interval(0.95)] * 12)
    assert "first 12 of 20 experiments" in figure.description
