import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frontend.plots.drawn import bands, line, parts, rows
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb


@pytest.mark.parametrize(
    ("dist", "oracle", "scale"),
    [
        (eb.Beta(3, 9), stats.beta(3, 9), "linear"),
        (eb.Gamma(0.5, rate=1), stats.gamma(0.5), "linear"),
        (eb.StudentT(1), stats.cauchy(), "linear"),
        (eb.Normal(1e9, 1e-2), stats.norm(1e9, 1e-2), "linear"),
        (eb.Normal(0, 1e-200), stats.norm(0, 1e-200), "linear"),
        (eb.LogNormal(0, 3), stats.lognorm(3), "log"),
        (eb.StudentT(0.3), stats.t(0.3), "asinh"),
    ],
)
def test_area_on_the_screen_is_probability(dist, oracle, scale):
    figure = dist.plot(level=0.9)
    (axes,), (x, y) = figure.axes, line(figure, "density")
    assert axes.get_xscale() == scale
    along = axes.xaxis.get_transform().transform(x)
    if scale == "asinh":
        along = along / axes.xaxis.get_transform().linear_width / np.log(10)
    mass = oracle.cdf(x[-1]) - oracle.cdf(x[0])
    assert mass > 0.97
    assert np.trapezoid(y, along) == pytest.approx(mass, abs=3e-3)
    assert_allclose(bands(figure), [oracle.interval(0.9)], rtol=1e-9)
    assert figure.png(30).startswith(b"\x89PNG")


def test_a_narrow_far_mode_and_a_gap_are_drawn():
    x, y = line(eb.Mixture([eb.Normal(0, 1), eb.Normal(50, 1e-3)], [7, 3]).plot(), "density")
    assert np.trapezoid(y, x) == pytest.approx(1, abs=5e-3)
    x, y = line(eb.from_density("(x < 1) + 2*(x > 2)", support=(0, 3)).plot(), "density")
    assert_allclose(np.interp([0.999, 1.001, 1.999, 2.001], x, y), [1 / 3, 0, 0, 2 / 3], atol=1e-9)


def test_a_pole_does_not_flatten_the_rest():
    figure = eb.Beta(0.5, 0.5).plot()
    assert 2 < figure.axes[0].get_ylim()[1] < 6
    assert "runs off" in figure.description


def test_counts_are_bars_that_are_dark_inside_the_interval():
    bars, oracle = parts(eb.BetaBinomial(20, 2, 5).plot(), "mass"), stats.betabinom(20, 2, 5)
    k = np.round([bar.get_center()[0] for bar in bars])
    assert_allclose([bar.get_height() for bar in bars], oracle.pmf(k))
    dark = k[[bar.get_alpha() > 0.5 for bar in bars]]
    assert (dark[0], dark[-1]) == oracle.interval(0.95)


@pytest.mark.parametrize(
    ("dist", "oracle"),
    [(eb.Gamma(3, rate=1), stats.gamma(3)), (eb.BetaBinomial(9, 2, 5), stats.betabinom(9, 2, 5))],
)
def test_cdf_and_inversion(dist, oracle):
    x, y = line(dist.plot("cdf"), "cdf")
    assert_allclose(y, oracle.cdf(x), atol=1e-12)
    figure = dist.plot("inversion")
    assert_allclose(line(figure, "draws")[0], oracle.ppf(line(figure, "uniforms")[1]))


def test_a_batch_with_two_axes_names_its_elements():
    a = np.arange(1.0, 13).reshape(3, 4)
    drawn = rows(eb.Beta(a, 5).plot().axes[0])
    assert len(drawn) == 12
    assert_allclose(drawn["[1, 2]"], stats.beta(7, 5).interval(0.95))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: eb.Beta(1, 2).plot("densty"), "Did you mean 'density'"),
        (lambda: eb.Beta(1, 2).plot(level=95), "level"),
        (lambda: eb.Beta(1, 2).plot(level=[0.5, 0.9]), "one level"),
        (lambda: eb.Beta([], 2).plot(), "no distribution"),
        (lambda: eb.Beta(np.ones(7), 2).plot("inversion"), "at most 6"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.ModelError, match=words):
        call()


def test_threads_draw_the_same_picture():
    with ThreadPoolExecutor(3) as pool:
        pictures = set(pool.map(lambda _: eb.LogNormal(0, 3).plot().png(30), range(3)))
    assert pictures == {eb.LogNormal(0, 3).plot().png(30)}


def test_a_notebook_gets_a_picture_without_pyplot():
    script = """
import sys, exactbayes as eb
assert "matplotlib" not in sys.modules
import matplotlib
before = dict(dict.items(matplotlib.rcParams))
assert eb.Beta(2, 3).plot()._repr_png_()[0][1:4] == b"PNG"
assert "matplotlib.pyplot" not in sys.modules
assert before == dict(dict.items(matplotlib.rcParams))
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_a_survival_curve_is_the_upper_tail():
    (line,) = parts(eb.Gamma(1, rate=2).plot("survival"), "cdf")
    assert line.get_ydata() == pytest.approx(np.exp(-2 * np.maximum(line.get_xdata(), 0)))
