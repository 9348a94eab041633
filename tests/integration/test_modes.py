"""Modes that no probe would hit, against grids that are finer than any peak. Data are generated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support
from exactbayes.integration import search
from exactbayes.integration.formula_kernel import formula_kernel
from exactbayes.integration.problem import Axis, Problem

LINE, rng = "(-inf, inf)", np.random.default_rng


def assert_moments(dist, grid, log, rtol=1e-8):
    weights = special.softmax(log)
    mean = weights @ grid
    expected = [mean, np.sqrt(weights @ (grid - mean) ** 2)]
    assert_allclose([dist.mean(), dist.standard_deviation()], expected, rtol=rtol)


def test_a_slope_among_outliers():
    t = rng(1).uniform(1, 10, 30)
    x = np.where(np.arange(30) < 20, -333 * t + rng(5).normal(size=30), rng(6).normal(0, 3000, 30))
    density = "(0.7*exp(-(x-b*t)**2/2) + 1e-4*exp(-x**2/18e6))/sqrt(2*pi)"
    family = eb.derive(density, LINE, {"b": LINE}, {"t": LINE})
    b = np.arange(-6000, 6000, 0.03)
    log = sum(
        np.log(0.7 * np.exp(-((y - b * s) ** 2) / 2) + 1e-4 * np.exp(-y * y / 18e6))
        for y, s in zip(x, t, strict=True)
    )
    assert_moments(eb.fit(family, {"x": x, "t": t}, eb.Normal(0, 1000))["b"], b, log - b * b / 2e6)


@pytest.mark.parametrize("seed", range(4))
def test_a_frequency(seed):
    t, w = rng(seed).uniform(0, 100, 8 + 10 * seed), np.linspace(0, 5, 50_001)
    y = np.sin(rng(seed).uniform(1, 4) * t) + 0.3 * rng(2).normal(size=t.size)
    log = -np.sum((y - np.sin(w[:, None] * t)) ** 2, axis=1) / 0.18
    post = eb.fit("y ~ Normal(sin(w*t), 0.3)", {"y": y, "t": t}, eb.Uniform(0, 5))
    assert_moments(post["w"], w, log)


def test_a_binomial_mixture_whose_terms_overflow():
    x = np.r_[rng(1).integers(0, 3001, 10), rng(2).binomial(3000, 0.3, 20)]
    density = "0.7*binomial(3000,x)*p**x*(1-p)**(3000-x) + 0.3/3001"
    post = eb.fit(eb.derive(density, "0..3000", {"p": "(0, 1)"}), {"x": x}, "flat")
    p = np.linspace(0, 1, 4001)
    log = np.log(0.7 * stats.binom.pmf(x, 3000, p[:, None]) + 0.3 / 3001).sum(axis=1)
    assert_moments(post["p"], p, log)


@pytest.mark.parametrize("start", [0, 1.7e9])
def test_a_change_point(start):
    t = np.arange(100) + 0.5
    y, c = rng(1).normal(size=100) + 2 * (t > 61), np.arange(0.25, 100, 0.5)
    weights = special.softmax(-np.sum((y - 2 * (t > c[:, None])) ** 2, axis=1) / 2)
    rows, prior = {"y": y, "t": start + t}, eb.Uniform(start, start + 100)
    post = eb.fit("y ~ Normal(2*(t > c), 1)", rows, prior)
    assert_allclose(post["c"].cdf(start + 61), weights[c < 61].sum(), rtol=1e-6)


@pytest.mark.slow
def test_a_narrow_cluster_with_an_unknown_mean_and_spread():
    x = np.r_[rng(0).normal(0, 100, 5), rng(7).normal(150, 0.3, 9)]
    density = "(0.2*exp(-(x-m)**2/(2*s**2))/s + 0.008*exp(-x**2/2e4))/sqrt(2*pi)"
    family = eb.derive(density, LINE, {"m": LINE, "s": "(0, inf)"})
    post = eb.fit(family, {"x": x}, {"m": eb.Normal(0, 100), "s": eb.LogNormal(0, 1)})
    m, log_s = np.meshgrid(np.arange(130, 170, 0.02), np.arange(-3.5, 4, 0.05))
    parts = (0.2 * stats.norm.pdf(y, m, np.exp(log_s)) + 0.8 * stats.norm.pdf(y, 0, 100) for y in x)
    log = sum(map(np.log, parts)) + stats.norm.logpdf(m, 0, 100) + stats.norm.logpdf(log_s)
    assert_allclose(post.log_evidence(), special.logsumexp(log, b=0.02 * 0.05), atol=1e-8)


def test_the_highest_teeth_of_a_comb():
    dist = eb.from_density("exp(1e4*cos(x) - (x-1000)**2/200)")
    assert_allclose([dist.mean(), dist.standard_deviation()], [1000, 10], rtol=1e-9)


def test_the_search_finds_a_spike_in_three_dimensions():
    spike = "1e12*exp(-1e8*((a - 0.3)**2 + (b + 41)**2 + (c - 7)**2))"
    density = parse_formula(f"({spike} + 1) * exp(-(a**2 + b**2 + c**2)/5000)")
    kernel = formula_kernel(density, tuple((x, Support(-np.inf, np.inf, False)) for x in "abc"))
    with np.errstate(all="ignore"):
        _, boxes, is_open = Problem(
            dict.fromkeys("abc", Axis(-np.inf, np.inf)), [kernel], 1
        ).regions
    holds = np.all((boxes.low <= [0.3, -41, 7]) & (boxes.high >= [0.3, -41, 7]), axis=1)
    assert not is_open[0]
    assert 0 < (boxes.high - boxes.low)[holds].max() < 1e-3


def test_a_search_that_runs_out_of_work_gives_no_number(monkeypatch):
    monkeypatch.setattr(search, "_MOST_BOXES", 5000)
    rows = {"y": [0.3, -0.8, 0.1], "t": [1.0, 2.5, 4.1]}
    with pytest.raises(eb.AccuracyError, match="more places for a mode"):
        eb.fit("y ~ Normal(sin(w*t), 0.3)", rows, eb.Normal(0, 1e6))["w"]
