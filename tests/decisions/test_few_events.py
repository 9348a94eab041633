"""The routes for arms with few events, beside quadrature and the general route."""

import numpy as np
import pytest
from scipy import integrate, stats

import exactbayes as eb
from exactbayes.decisions import estimates
from exactbayes.decisions.arms import Arms
from exactbayes.decisions.differences import contrast_tail
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.skewed_differences import skewed_contrasts
from exactbayes.decisions.skewed_prob_best import skewed_prob_best
from exactbayes.decisions.tails import Profiles

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def random_arms(rng, count):
    size, prior = 10 ** rng.uniform(1.5, 5, count), rng.choice([0.2, 0.5, 1, 1.7])
    size[0] *= rng.choice([1, 3000])
    events = prior + rng.poisson(size * 10 ** rng.uniform(-4, -2.5, count))
    dist = eb.Beta(events, size) if rng.random() < 0.5 else eb.Gamma(events, rate=size / 500)
    return Arms.of_batch(dist, np.ones(count, bool))


@pytest.fixture
def general(monkeypatch):
    monkeypatch.setattr(estimates, "have_few_events", lambda arms, rows: np.zeros(len(rows), bool))
    return estimates


@pytest.mark.parametrize("seed", range(4))
def test_contrasts_agree_with_the_general_route(seed):
    rng = np.random.default_rng(seed)
    arms, pairs = random_arms(rng, 16), np.arange(16).reshape(-1, 2)
    typical = np.median(arms.mean) / 5
    margin = [Margin(), Margin(0.1, True), Margin(typical), Margin(-typical)][seed % 4]
    tail, higher = rng.choice([0.025, 0.1, 0.001]), bool(rng.integers(2))
    quick = skewed_contrasts(arms, pairs, tail, margin, higher)
    assert np.isfinite(quick).mean() > 0.8
    # A lift beside −1 no longer holds the digits of its ratio.
    line, column = np.nonzero(np.isfinite(quick) & (np.abs(quick + 1) > 1e-6))
    is_chance, is_lift = column == 0, column > 3
    at = np.where(is_chance, margin.threshold(higher), quick[line, column] + is_lift)
    is_ratio = np.where(is_chance, margin.is_relative, is_lift)
    right, _ = contrast_tail(Profiles(arms, pairs), pairs[line], is_chance & higher, at, is_ratio)
    levels = np.array([tail, 1 - tail, 0.5])[(column - 1) % 3]
    assert np.where(is_chance, quick[line, 0], levels) == pytest.approx(right, rel=0, abs=5e-10)


@pytest.mark.parametrize("seed", range(4))
def test_chances_of_being_best_agree_with_the_general_route(seed, general):
    arms, rows = random_arms(np.random.default_rng(seed), 24), np.arange(24)[None]
    higher = seed % 2 == 0
    top = np.array([np.argmax(arms.mean if higher else -arms.mean)])
    best, loss = skewed_prob_best(arms, rows, top, higher)
    right, losses = general.best_and_loss(arms, rows, higher)
    assert best == pytest.approx(right, rel=1e-6, abs=1e-279)
    assert loss[0] == pytest.approx(losses.min(), rel=1e-6, abs=1e-279)


def test_the_ends_have_the_right_tails_by_quadrature():
    data = {"arm": [0, 1], "n": [3000, 800], "k": [0, 2]}
    row = eb.fit("k ~ Binomial(n, p)", data, by="arm").compare(baseline=0).row(1, named=True)
    y, x = stats.beta(0.5, 3000.5), stats.beta(2.5, 798.5)
    for end, tail in (("_lower", 0.025), ("", 0.5), ("_upper", 0.975)):
        for factor, shift in ((1, row["diff" + end]), (1 + row["lift" + end], 0)):
            found, _ = integrate.quad(lambda u, r=factor, d=shift: x.cdf(r * y.ppf(u) + d), 0, 1)
            assert found == pytest.approx(tail, abs=1e-7)
