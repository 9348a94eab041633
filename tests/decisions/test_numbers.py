"""Comparisons against closed forms, and against SciPy's distributions integrated by QUADPACK."""

import itertools
import warnings
from fractions import Fraction
from math import comb

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.decisions import estimates


def compared(*dists, **options):
    table = eb.compare(dict(enumerate(dists)), **options)
    return {name: table[name].to_numpy() for name in table.columns if name != "note"}


def take_general_route(monkeypatch):
    def nothing(*shape):
        return np.full(shape, np.nan)

    monkeypatch.setattr(estimates, "have_few_events", lambda _, rows: np.zeros(len(rows), bool))
    monkeypatch.setattr(estimates, "smooth_contrasts", lambda _, rows, *__: nothing(len(rows), 7))
    monkeypatch.setattr(
        estimates,
        "smooth_prob_best",
        lambda _, rows, *__: (nothing(*rows.shape), nothing(len(rows))),
    )


@pytest.fixture(params=["either route", "general route"])
def route(request, monkeypatch):
    if request.param == "general route":
        take_general_route(monkeypatch)


def expectation(function, dist):
    """E function(X), integrated over X's probability from each end."""
    cuts = [0, 1e-12, 1e-8, 1e-5, 1e-3, 0.02, 0.1, 0.25, 0.5]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sum(
            integrate.quad(lambda u, q=q: function(q(u)), a, b, epsabs=1e-13, epsrel=1e-12)[0]
            for q in (dist.ppf, dist.isf)
            for a, b in itertools.pairwise(cuts)
        )


def beta_beats(a, b, c, d):
    """P(Beta(c, d) > Beta(a, b)) as a finite sum, for a whole c."""
    with mp.workdps(40):
        terms = (mp.beta(a + i, b + d) / ((d + i) * mp.beta(1 + i, d)) for i in range(c))
        return float(mp.fsum(terms) / mp.beta(a, b))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((651, 9351), (501, 9501)),
        ((1001, 9001), (501, 9501)),
        ((2501, 7501), (501, 9501)),
        ((1, 1001), (1, 11)),
        ((4, 98), (8, 94)),
        ((50_001, 950_001), (1, 20)),
        ((50.5, 0.5), (30, 0.5)),
        ((1e9, 1e9), (500, 600)),
    ],
)
def test_small_probabilities_keep_their_digits(first, second, route):
    exact = beta_beats(*first, *second)
    found = compared(eb.Beta(*first), eb.Beta(*second), baseline=0)
    assert found["prob_best"][1] == pytest.approx(exact, rel=1e-7, abs=0)
    assert found["prob_best"] == pytest.approx([1 - exact, exact], abs=1e-10)
    three = compared(eb.Beta(*first), eb.Beta(*second), eb.Beta(2, 2), baseline=0)
    assert three["prob_beats_baseline"][1] == pytest.approx(exact, rel=1e-7, abs=0)


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize(
    ("mu", "sigma"),
    [((0, 1), (1, 2)), ((5, 5.5), (1e-3, 1)), ((0, 12), (1, 1)), ((-3e-9, 1e-9), (1e-9, 2e-9))],
)
def test_two_normals(mu, sigma, better, route):
    margin, spread = 0.3 * sigma[1], np.hypot(*sigma)
    found = compared(
        *map(eb.Normal, mu, sigma), baseline=0, better=better, margin=margin, level=0.9
    )
    z = (mu[1] - mu[0]) / spread * (1 if better == "higher" else -1)
    loss = [spread * (stats.norm.pdf(x) + x * special.ndtr(x)) for x in (z, -z)]
    assert found["prob_best"] == pytest.approx(special.ndtr([-z, z]), rel=1e-7, abs=0)
    assert found["prob_best"] == pytest.approx(special.ndtr([-z, z]), abs=1e-10)
    assert found["expected_loss"] == pytest.approx(loss, rel=1e-7, abs=0)
    assert found["prob_beats_baseline"][1] == pytest.approx(special.ndtr(z - margin / spread), 1e-7)
    ends = found["diff_lower"][1], found["diff_upper"][1]
    assert ends == pytest.approx(stats.norm.interval(0.9, mu[1] - mu[0], spread), abs=1e-9 * spread)


def test_a_large_common_location_costs_no_digits():
    found = compared(eb.Normal(1e9, 0.01), eb.Normal(1e9 + 2**-6, 0.02), baseline=0)
    spread = np.hypot(0.01, 0.02)
    assert found["prob_best"][1] == pytest.approx(special.ndtr(2**-6 / spread), abs=1e-12)
    assert found["diff_upper"][1] == pytest.approx(2**-6 + 1.959963984540054 * spread, abs=1e-12)
    assert found["lift_upper"][1] == pytest.approx(found["diff_upper"][1] / 1e9, rel=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "b"),
    [(0.001, 0.001), (0.001, 0.004), (0.02, 0.5), (0.5, 0.5), (0.5, 7), (40, 55), (1e7, 1e7)],
)
def test_two_gammas_even_with_mass_below_the_smallest_float(a, b, route):
    found = compared(eb.Gamma(a, rate=3), eb.Gamma(b, rate=3.001), baseline=0)
    assert found["prob_best"][0] == pytest.approx(special.betainc(b, a, 3.001 / 6.001), abs=1e-9)
    with np.errstate(all="ignore"):
        lift = np.array(eb.BetaPrime(b, a).interval()) * 3 / 3.001 - 1
    assert [found["lift_lower"][1], found["lift_upper"][1]] == pytest.approx(lift, 1e-7, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("small", [0.5, 0.05, 0.01])
def test_mass_that_rounds_to_one_mirrors_mass_near_zero(small):
    shapes = [(40.0, small), (900.0, 2 * small), (7.0, small)]
    high = compared(*(eb.Beta(a, b) for a, b in shapes), baseline=0)
    low = compared(*(eb.Beta(b, a) for a, b in shapes), baseline=0, better="lower")
    for column in ("prob_best", "expected_loss", "prob_beats_baseline"):
        assert high[column] == pytest.approx(low[column], abs=1e-9, nan_ok=True)
    assert high["diff_lower"][1:] == pytest.approx(-low["diff_upper"][1:], abs=1e-9)


TRIOS = {
    "no successes": [
        (eb.Beta(a, b), stats.beta(a, b)) for a, b in [(0.5, 200.5), (0.5, 90.5), (3.5, 150)]
    ],
    "widths": [(eb.Beta(a, b), stats.beta(a, b)) for a, b in [(3, 40), (2e6, 3.8e7), (60, 1000)]],
    "kinds": [
        (eb.Gamma(4, rate=2), stats.gamma(4, scale=0.5)),
        (eb.StudentT(3, 2, 0.5), stats.t(3, 2, 0.5)),
        (eb.LogNormal(0.5, 0.6), stats.lognorm(0.6, scale=np.exp(0.5))),
    ],
    "straddling zero": [
        (eb.StudentT(*x), stats.t(*x)) for x in [(4, 0.5, 1), (9, 1, 2), (2.5, -1, 1)]
    ],
    "skewed": [
        (eb.InverseGamma(a, scale=s), stats.invgamma(a, scale=s))
        for a, s in [(30, 30), (4, 3), (80, 90)]
    ],
    "numerical": [
        (eb.from_density("x**2 * (1 - x)**3", support=(0, 1)), stats.beta(3, 4)),
        (eb.fit("y ~ Bernoulli(p)", {"y": [1, 0, 1]}, "max(p, 0)")["p"], stats.beta(4, 2)),
        (eb.Mixture([eb.Beta(2, 3), eb.Beta(3, 2)], [1, 1]), stats.beta(2, 2)),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRIOS)
def test_three_arms_against_quadpack(name):
    ours, (y, x, other) = zip(*TRIOS[name], strict=True)
    margin = 0.1 * y.std()
    found = compared(*ours, baseline=0, margin=margin)
    narrow_x = x.std() < y.std() / 20

    def below(factor, shift):
        """P(X ≤ factor·Y + shift), with the sides turned where Y < 0 for a ratio."""
        if narrow_x:
            return expectation(lambda v: y.sf((v - shift) / factor), x)
        return expectation(
            lambda v: (x.sf if v < 0 and not shift else x.cdf)(factor * v + shift), y
        )

    assert found["prob_best"][1] == pytest.approx(
        expectation(lambda v: y.cdf(v) * other.cdf(v), x), abs=1e-9
    )
    assert found["prob_beats_baseline"][1] == pytest.approx(1 - below(1, margin), abs=1e-9)
    assert below(1, found["diff_lower"][1]) == pytest.approx(0.025, abs=1e-9)
    assert below(1 + found["lift_upper"][1], 0) == pytest.approx(0.975, abs=1e-9)
    cuts = np.unique([dist.ppf([0, 1e-6, 0.1, 0.5, 0.9, 1 - 1e-6, 1]) for dist in (x, y, other)])
    loss = sum(
        integrate.quad(lambda v: x.cdf(v) * (y.sf(v) + y.cdf(v) * other.sf(v)), a, b, epsabs=1e-12)[
            0
        ]
        for a, b in itertools.pairwise(cuts)
    )
    assert found["expected_loss"][1] == pytest.approx(loss, abs=1e-9)


def test_a_thousand_arms(route):
    """For Beta(a, 1) the chance of being highest is a / Σa, and the maximum is Beta(Σa, 1)."""
    a = np.random.default_rng(1).uniform(0.5, 30, 1000)
    found = compared(*(eb.Beta(x, 1) for x in a))
    assert found["prob_best"] == pytest.approx(a / a.sum(), rel=1e-8)
    assert found["expected_loss"] == pytest.approx(1 / (a + 1) - 1 / (a.sum() + 1), abs=1e-10)


def test_arms_with_their_own_lower_ends():
    found = compared(eb.Pareto(3, minimum=1), eb.Pareto(1.01, minimum=2), baseline=0)
    assert found["prob_best"][0] == pytest.approx(1.01 / 4.01 / 8, abs=1e-10)
    # E max = E Y + ∫ from 2 of P(X > x) P(Y ≤ x).
    assert found["expected_loss"][1] == pytest.approx(1 / 8 - 1 / 4 / 3.01, abs=1e-9)


def test_a_loss_that_is_barely_finite_or_infinite():
    barely = compared(eb.Pareto(1.01, minimum=1), eb.Pareto(1.02, minimum=1))["expected_loss"]
    assert barely == pytest.approx([50 - 1 / 1.03, 100 - 1 / 1.03], rel=1e-8)
    one = compared(eb.Pareto(0.9, minimum=1), eb.Pareto(2, minimum=1))["expected_loss"]
    assert one == pytest.approx([1 - 1 / 1.9, np.inf], rel=1e-8)
    cauchy = compared(eb.StudentT(1), eb.StudentT(1, 1), baseline=0)
    assert cauchy["expected_loss"].tolist() == [np.inf, np.inf]
    assert cauchy["prob_best"][1] == pytest.approx(stats.cauchy.cdf(0.5), abs=1e-10)
    assert cauchy["diff_upper"][1] == pytest.approx(stats.cauchy.ppf(0.975, 1, 2), rel=1e-9)


def test_a_far_narrow_mode_is_not_missed():
    spiked = eb.Mixture([eb.Normal(0, 1), eb.Normal(500, 1e-3)], [0.999, 0.001])
    found = compared(spiked, eb.Normal(500, 2e-3), baseline=1)
    assert found["prob_best"][0] == pytest.approx(0.0005, abs=1e-11)
    assert found["diff_upper"][0] == pytest.approx(-500 + special.ndtri(0.975 / 0.999), abs=1e-5)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_whole_numbers_share_ties(better):
    def masses(n, a, b):
        weights = [comb(k + a - 1, k) * comb(n - k + b - 1, n - k) for k in range(n + 1)]
        return [(k, Fraction(w, sum(weights))) for k, w in enumerate(weights)]

    shapes, pick = [(4, 2, 3), (6, 1, 2), (3, 5, 1)], max if better == "higher" else min
    best, loss, beats, difference = np.zeros(3), np.zeros(3), 0, np.zeros(11)
    for outcome in itertools.product(*(masses(*x) for x in shapes)):
        values, chances = map(np.array, zip(*outcome, strict=True))
        chance, winners = float(np.prod(chances)), values == pick(values)
        best += chance * winners / winners.sum()
        loss += chance * np.abs(pick(values) - values)
        beats += chance * ((values[1] - values[0]) * (1 if better == "higher" else -1) > 1)
        difference[values[1] - values[0] + 4] += chance
    found = compared(*(eb.BetaBinomial(*x) for x in shapes), baseline=0, better=better, margin=1)
    assert found["prob_best"] == pytest.approx(best, abs=1e-12)
    assert found["expected_loss"] == pytest.approx(loss, abs=1e-12)
    assert found["prob_beats_baseline"][1] == pytest.approx(beats, abs=1e-12)
    ends = np.searchsorted(difference.cumsum(), [0.025, 0.975]) - 4
    assert [found["diff_lower"][1], found["diff_upper"][1]] == ends.tolist()
    assert np.isnan(found["lift_lower"][1])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_two_routes_agree_on_random_experiments(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    n = np.round(10 ** rng.uniform(1, 7, 25) * rng.uniform(0.3, 3, (3, 25)))
    x = rng.binomial(n.astype(int), 10 ** rng.uniform(-3, -0.1, 25) * rng.uniform(1, 1.2, (3, 25)))
    make = [
        lambda x, n: eb.Beta(x + 0.5, n - x + 0.5),
        lambda x, n: eb.Gamma(x + 0.5, rate=n),
        lambda x, n: eb.StudentT(n, x / n, np.sqrt(x + 1) / n),
        lambda x, n: eb.InverseGamma(x + 2, scale=n),
    ][seed]
    options = {"baseline": 0, "better": ("higher", "lower")[seed % 2]}
    quick = compared(*map(make, x, n), **options)
    take_general_route(monkeypatch)
    for name, general in compared(*map(make, x, n), **options).items():
        assert quick[name] == pytest.approx(general, rel=1e-8, abs=1e-10, nan_ok=True), name
        if name.startswith(("prob", "expected")):
            assert quick[name] == pytest.approx(general, rel=1e-5, abs=1e-270, nan_ok=True), name


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_a_pole_at_an_end_that_the_other_arm_does_not_have(better):
    found = compared(eb.StudentT(0.6, 0.2, 0.03), eb.Beta(0.3, 0.4), better=better)
    wins = expectation(stats.t(0.6, 0.2, 0.03).cdf, stats.beta(0.3, 0.4))
    assert found["prob_best"][int(better == "higher")] == pytest.approx(wins, abs=1e-9)
