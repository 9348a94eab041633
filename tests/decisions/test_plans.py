"""Plans against enumeration, closed forms and published figures."""

from functools import cache
from itertools import product

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, signal, special, stats

import exactbayes as eb
from exactbayes.decisions.arms import Arms
from exactbayes.decisions.estimates import chance_to_beat
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.plans.chances import chance_of
from exactbayes.decisions.plans.looks import threshold_over_looks

BERNOULLI = "y ~ Bernoulli(p)"
# The meta-analytic prior of RBesT's ankylosing spondylitis example.
HISTORY = eb.Mixture(
    [eb.Beta(19.1916387, 57.7779318), eb.Beta(3.5278745, 9.3735980)], [0.6167463, 0.3832537]
)


def two_arms(old, new, prior="flat", model=BERNOULLI, **options):
    return eb.plan(model, {"old": old, "new": new}, prior, baseline="old", **options)


def close(x):
    return pytest.approx(x, abs=1e-7)


def beats(own, base, margin=0.0, higher=True):
    """By Gauss quadrature over the baseline's quantiles, for every pair of a batch of each."""
    z, w = special.roots_legendre(500)
    at = base.ppf(special.ndtr(7.5 * z)[:, None])
    w = 7.5 * w * stats.norm.pdf(7.5 * z)
    margin = at[..., None] * float(margin[:-1]) / 100 if isinstance(margin, str) else margin
    tails = own.sf(at[..., None] + margin) if higher else own.cdf(at[..., None] - margin)
    return np.tensordot(w, tails, 1)


def enumerated(steps, chances, threshold, futility=None):
    """Carry every pair of counts forward. `steps` has both arms' new counts' masses, by look."""
    mass, wins, losses = np.ones((1, 1)), [], []
    for look, ((first, second), chance) in enumerate(zip(steps, chances, strict=True), 1):
        mass = signal.fftconvolve(mass, np.outer(first, second))[: len(chance), : chance.shape[1]]
        won = chance > threshold
        lost = chance < (futility if futility and look < len(steps) else -1)
        wins.append(mass[won].sum())
        losses.append(mass[lost].sum())
        mass = mass * ~(won | lost)
    return np.array(wins), np.array(losses)


def binomial_chances(sizes, priors, *rule):
    def posterior(n, prior):
        return stats.beta(prior[0] + np.arange(n + 1), prior[1] + n - np.arange(n + 1))

    return [beats(posterior(m, priors[1]), posterior(n, priors[0]), *rule) for n, m in sizes]


def binomial_steps(sizes, rates):
    return [
        [stats.binom.pmf(np.arange(n + 1), n, p) for n, p in zip(gain, rates, strict=True)]
        for gain in np.diff(sizes, axis=0, prepend=0)
    ]


@pytest.mark.parametrize(
    ("looks", "null", "power", "size"),
    [
        (1, 0.049986, 0.647263, 2000),
        (5, 0.129305, 0.736927, 1263.094),
        (20, 0.213226, 0.793747, 981.901),
    ],
)
def test_peeking(looks, null, power, size):
    plan = two_arms(0.1, 0.12, threshold=0.95, looks=looks)
    found = plan.at(2000)
    assert plan.under_null().at(2000).success == pytest.approx(null, abs=1e-6)
    assert found.success == pytest.approx(power, abs=1e-6)
    assert found.expected_n / 2 == pytest.approx(size, abs=1e-3)
    assert found.by_look["success"].sum() == close(found.success)
    assert found.by_look["n"][-1] == 4000


@pytest.mark.parametrize(
    ("placebo", "drug", "expected"),
    [(0.25, 0.25, 0.01974008), (0.5, 0.5, 0.38782069), (HISTORY, "Beta(6, 4)", 0.76583348)],
)
def test_a_mixture_prior_agrees_with_rbest(placebo, drug, expected):
    prior = eb.ByGroup({"old": HISTORY, "new": "Beta(0.5, 1)"})
    assert two_arms(placebo, drug, prior, threshold=0.95).at(
        {"old": 6, "new": 24}
    ).success == close(expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_random_binomial_designs_agree_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    looks, higher = int(rng.integers(1, 4)), bool(seed % 2)
    sizes = np.arange(1, looks + 1)[:, None] * rng.integers(1, 9, 2)
    rates, priors = rng.uniform(0.05, 0.95, 2), rng.uniform(2, 5, (2, 2))
    margin, threshold, futility = rng.choice([0, 0.07, -0.1]), rng.uniform(0.6, 0.95), 0.3
    chances = binomial_chances(sizes, priors, margin, higher)
    wins, losses = enumerated(binomial_steps(sizes, rates), chances, threshold, futility)
    prior = eb.ByGroup({"old": eb.Beta(*priors[0]), "new": eb.Beta(*priors[1])})
    rule = {"threshold": threshold, "futility": futility, "margin": margin, "looks": looks}
    plan = two_arms(*rates, prior, better="higher" if higher else "lower", **rule)
    found = plan.at({"old": sizes[-1, 0], "new": sizes[-1, 1]})
    assert found.by_look["success"].to_numpy() == close(wins)
    assert found.by_look["futility"].to_numpy() == close(losses)
    stops = wins + losses
    stops[-1] = 1 - stops[:-1].sum()
    assert found.expected_n == pytest.approx(stops @ sizes.sum(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "better"), [(0.01, "higher"), (1.5, "higher"), (1.5, "lower")])
def test_counts_agree_with_enumeration_where_grids_are_coarse(rate, better):
    sizes = np.array([[150, 100], [450, 300], [600, 400]])
    rates = rate, rate * (1.08 if better == "higher" else 0.93)
    counts = [np.arange(int(n * rate + 10 * np.sqrt(n * rate) + 30)) for n in sizes[:, 0]]
    chances = [special.betainc(k[:, None] + 0.5, k + 0.5, 0.6) for k in counts]
    steps = [
        [stats.poisson.pmf(k, n * x) for n, x in zip(gain, rates, strict=True)]
        for gain, k in zip(np.diff(sizes, axis=0, prepend=0), counts, strict=True)
    ]
    chances = chances if better == "higher" else [1 - x for x in chances]
    wins, losses = enumerated(steps, chances, 0.97, 0.2)
    rule = {"threshold": 0.97, "futility": 0.2, "looks": [0.25, 0.75, 1], "better": better}
    found = two_arms(*rates, None, "y ~ Poisson(rate)", **rule).at({"old": 600, "new": 400})
    assert found.by_look["success"].to_numpy() == close(wins)
    assert found.by_look["futility"].to_numpy() == close(losses)


def test_assurance_over_looks_is_power_averaged():
    sizes = np.array([[8, 8], [16, 16], [24, 24]])
    chances, total = binomial_chances(sizes, np.ones((2, 2))), 0
    # Power is a polynomial in each rate, so Gauss and Jacobi's rule is exact.
    rules = [
        zip(*special.roots_sh_jacobi(13, a + b - 1, a), strict=True) for a, b in [(0.5, 3), (4, 3)]
    ]
    for (p, v), (q, w) in product(*rules):
        total += v * w * enumerated(binomial_steps(sizes, (p, q)), chances, 0.95, 0.25)[0].sum()
    total /= special.beta(0.5, 3) * special.beta(4, 3)
    plan = two_arms(stats.beta(0.5, 3), eb.Beta(4, 3), threshold=0.95, futility=0.25, looks=3)
    assert plan.at(24).success == close(total)


@pytest.mark.parametrize("sizes", [(40, 40), (4, 400), (400, 4)])
def test_normal_outcomes_over_two_looks(sizes):
    """With a flat prior the two scores are jointly normal, also if the truth is."""
    se = 2 * np.sqrt(1 / sizes[0] + 1 / sizes[1]) * np.array([np.sqrt(2), 1])
    cuts = 0.1 + special.ndtri(0.975) * se
    variances = se**2 + 0.3**2
    slope, sd = (
        variances[1] / variances[0],
        np.sqrt(variances[1] - variances[1] ** 2 / variances[0]),
    )
    first = stats.norm(0.9, np.sqrt(variances[0]))
    late, _ = integrate.quad(
        lambda x: first.pdf(x) * stats.norm.sf(cuts[1], 0.9 + slope * (x - 0.9), sd), -20, cuts[0]
    )
    plan = two_arms(5, eb.Normal(5.9, 0.3), None, "y ~ Normal(mu, 2)", margin=0.1, looks=2)
    found = plan.at(dict(zip(("old", "new"), sizes, strict=True)))
    assert found.by_look["success"].to_numpy() == close([first.sf(cuts[0]), late])


@pytest.mark.parametrize(
    ("model", "shape", "old", "new", "better"),
    [
        ("t ~ Exponential(scale=m)", 1, 10, 20, "higher"),
        ("t ~ Exponential(rate)", 1, 0.1, 0.05, "lower"),
        ("t ~ Gamma(0.3, scale=s)", 0.3, 10, 20, "higher"),
        ("t ~ Gamma(3, rate=r)", 3, 1, 2, "higher"),
    ],
)
@pytest.mark.parametrize("n", [2, 30])
def test_waiting_times_give_the_f_test(model, shape, old, new, better, n):
    f = stats.f(2 * shape * n, 2 * shape * n)
    assert two_arms(old, new, None, model, better=better).at(n).success == close(
        f.sf(f.ppf(0.975) / 2)
    )


@pytest.mark.parametrize("n", [6, 40])
def test_one_arm_of_waiting_times_over_two_looks(n):
    cuts, half = stats.gamma.ppf(0.9, [n / 2, n]), stats.gamma(n / 2, scale=1.4)
    late, _ = integrate.quad(lambda x: half.pdf(x) * half.sf(cuts[1] - x), 0, cuts[0])
    plan = eb.plan("t ~ Exponential(scale=m)", 1.4, baseline=1, threshold=0.9, looks=2)
    assert plan.at(n).by_look["success"].to_numpy() == close([half.sf(cuts[0]), late])


@pytest.mark.parametrize(
    ("truth", "density", "kinks"),
    [
        (stats.triang(0.3), stats.triang(0.3).pdf, [0.3]),
        (None, lambda x: (abs(x - 0.4) > 0.2) / 0.6, [0.2, 0.6]),
    ],
)
def test_a_truth_with_a_kink_or_a_gap(truth, density, kinks):
    truth = truth or eb.from_density(lambda x: 1.0 * (abs(x - 0.4) > 0.2), (0, 1))
    expected, _ = integrate.quad(
        lambda x: density(x) * stats.norm.cdf(3 * x - special.ndtri(0.975)), 0, 1, points=kinks
    )
    assert eb.plan("y ~ Normal(mu, 1)", truth, baseline=0).at(9).success == close(expected)


def test_trials_and_exposure_may_be_constant_or_a_column():
    expected = two_arms(0.1, 0.13).at(600).success
    assert two_arms(0.1, 0.13, model="k ~ Binomial(users, p)").at(600).success == close(expected)
    assert two_arms(0.1, 0.13, model="k ~ Binomial(20, p)").at(30).success == close(expected)
    counts = [
        two_arms(1, 1.3, model=f"k ~ Poisson({mean})").at(n).success
        for mean, n in [("rate", 60), ("rate * 2", 30), ("hours * rate", 60)]
    ]
    assert counts == close([counts[0]] * 3)


def test_several_arms():
    truth = {"a": 0.3, "b": 0.5, "c": 0.6}
    (chance,) = binomial_chances([(20, 20)], np.ones((2, 2)))
    a, b, c = (stats.binom.pmf(np.arange(21), 20, p) for p in truth.values())
    for correction, threshold in [("bonferroni", 0.975), ("none", 0.95)]:
        plan = eb.plan(
            BERNOULLI, truth, "flat", baseline="a", threshold=0.95, correction=correction
        )
        wins = [(chance > threshold) @ x for x in (b, c)]
        assert plan.at(20).by_arm == close({"b": a @ wins[0], "c": a @ wins[1]})
        assert plan.at(20).success == close(1 - a @ ((1 - wins[0]) * (1 - wins[1])))
    assert "no correction" in repr(plan)
    found = eb.plan(BERNOULLI, truth, "flat", baseline="a", looks=2).at(20)
    assert found.by_arm["c"] == close(two_arms(0.3, 0.6, looks=2, threshold=0.9875).at(20).success)
    with pytest.raises(eb.AccuracyError, match="by_arm"):
        found.success  # noqa: B018


@pytest.mark.parametrize(("truth", "better"), [(0.4, "higher"), (0.23, "higher"), (0.17, "lower")])
def test_sample_size_of_one_arm_is_past_the_last_tooth(truth, better):
    n = np.arange(1, 2000)
    k = np.floor(0.2 * n) + np.arange(-45, 45)[:, None]
    if better == "higher":
        cut = np.where(stats.binom.cdf(k, n + 1, 0.2) > 0.975, k, np.inf).min(axis=0)
        power = stats.binom.sf(cut - 1, n, truth)
    else:
        cut = np.where(stats.binom.sf(k, n + 1, 0.2) > 0.975, k, -1).max(axis=0)
        power = stats.binom.cdf(cut, n, truth)
    found = eb.plan(BERNOULLI, truth, "flat", baseline=0.2, better=better).sample_size(0.8)
    assert found == n[power < 0.8].max() + 1 > n[power >= 0.8].min()


@pytest.mark.parametrize(("old", "new"), [(0.3, 0.7), (0.46, 0.54)])
def test_sample_size_of_two_arms_is_past_the_last_tooth(old, new):
    plan = two_arms(old, new)
    size = plan.sample_size(0.8)
    assert plan.at(size - 1).success < 0.8 <= min(plan.at(size + k).success for k in range(60))


def test_sample_size_of_normal_outcomes_is_the_textbook_one():
    plan = two_arms(0, 0.1, None, "y ~ Normal(mu, 2)")
    each = (2 * (special.ndtri(0.975) + special.ndtri(0.9)) / 0.1) ** 2
    assert plan.sample_size(0.9) == np.ceil(2 * each)
    least = np.ceil(each * 4 / 3)
    assert plan.sample_size(0.9, split={"old": 0.75, "new": 0.25}) == {
        "old": 3 * least,
        "new": least,
    }


@pytest.mark.parametrize(("looks", "z"), [(1, 1.960), (2, 2.178), (5, 2.413), (20, 2.672)])
def test_pocock_s_published_boundaries(looks, z):
    assert special.ndtri(threshold_over_looks(looks, 0.025)) == pytest.approx(z, abs=5e-4)
    if looks < 20:
        plan = two_arms(0, 1, None, "y ~ Normal(mu, 1)", looks=looks)
        assert plan.threshold_for(100, 0.025) == close(threshold_over_looks(looks, 0.025))


def test_the_threshold_for_counts_is_the_least():
    sizes = np.array([[10, 10], [20, 20]])
    chances, steps = binomial_chances(sizes, np.ones((2, 2))), binomial_steps(sizes, (0.3, 0.3))
    levels = np.unique(np.concatenate([x[x > 0.9] for x in chances]))
    least = next(x for x in levels if enumerated(steps, chances, x + 1e-10)[0].sum() <= 0.05)
    assert two_arms(0.3, 0.6, looks=2).threshold_for(20, 0.05) == close(least)


def test_under_a_negative_margin_a_false_winner_is_worse_by_the_margin():
    plan = two_arms(1, 1, None, "y ~ Normal(mu, 1)", margin=-0.2)
    assert plan.threshold_for(100, 0.05) == close(0.95)


@pytest.mark.parametrize(
    ("model", "new", "better", "ratio"),
    [
        ("t ~ Exponential(scale=m)", 2, "higher", 2 / 1.2),
        ("t ~ Exponential(scale=m)", 0.5, "lower", 0.8 / 0.5),
        ("t ~ Exponential(rate)", 2, "higher", 2 / 1.2),
        ("t ~ Exponential(rate)", 0.5, "lower", 0.8 / 0.5),
    ],
)
def test_a_relative_margin_divides_the_ratio(model, new, better, ratio):
    found = two_arms(1, new, None, model, better=better, margin="20%").at(30).success
    assert found == close(stats.f.sf(stats.f.ppf(0.975, 60, 60) / ratio, 60, 60))


def test_sample_size_is_past_the_dip_of_a_hopeful_prior():
    plan = eb.plan("y ~ Normal(mu, 1)", 0.05, "Normal(0.25, 0.1)", baseline=0)
    n = np.arange(1, 9000)
    power = stats.norm.cdf((25 + 0.05 * n - special.ndtri(0.975) * np.sqrt(100 + n)) / np.sqrt(n))
    assert power[0] > 0.8
    assert plan.sample_size(0.8) == n[power < 0.8].max() + 1


def test_midway_agrees_with_lee_and_liu():
    post = eb.fit(BERNOULLI, {"y": [1] * 16 + [0] * 7}, "Beta(0.6, 0.4)")
    assert post.chance_of_success(40, baseline=0.6, threshold=0.9) == close(0.565558897525)


@cache
def midway():
    table = {"arm": ["old", "new"], "k": [6, 11], "users": [30, 28]}
    return eb.fit("k ~ Binomial(users, p)", table, "flat", by="arm")


@pytest.mark.parametrize("more", [(20, 22), (0, 9), (9, 0), (0, 0)])
@pytest.mark.parametrize("margin", [0, 0.03, "15%"])
def test_midway_for_two_arms(more, margin):
    now = [(7, 25), (12, 18)]
    (chance,) = binomial_chances([more], now, margin)
    old, new = (
        stats.betabinom.pmf(np.arange(n + 1), n, *x) for n, x in zip(more, now, strict=True)
    )
    n = {"old": 30 + more[0], "new": 28 + more[1]}
    found = midway().chance_of_success(n, baseline="old", threshold=0.93, margin=margin)
    assert found == close(old @ (chance > 0.93) @ new)


def test_midway_for_normal_outcomes():
    rows = {"arm": ["old"] * 4 + ["new"] * 4, "y": [1, 2, 3, 2, 2, 3, 4, 3]}
    post = eb.fit("y ~ Normal(mu, 1)", rows, by="arm")
    expected = stats.norm.sf(special.ndtri(0.975) * np.sqrt(2 / 10), 1, np.sqrt(2 / 4 - 2 / 10))
    assert post.chance_of_success(10, baseline="old") == close(expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: two_arms(0.1, 0.1).sample_size(0.8), "no effect"),
        (lambda: two_arms(0.1, 0.12, margin=0.02).sample_size(0.8), "no effect"),
        (lambda: two_arms(0.12, 0.1).sample_size(0.8), "better="),
        (lambda: two_arms(0.5, eb.Beta(6, 4)).sample_size(0.8), "only 0.7461"),
        (lambda: two_arms(0.1, 0.100001).sample_size(0.8), "no size up to"),
        (lambda: two_arms(0.1, 0.12).sample_size(80), "power = 80"),
        (lambda: two_arms(10, 12), r"truth\['old'\] = 10"),
        (lambda: two_arms(0.1, eb.Normal(0.1, 0.1)), "outside the parameter's range"),
        (lambda: two_arms(0.1, 0.12, threshold=95), "threshold = 95"),
        (lambda: two_arms(0.1, 0.12, futility=0.99), "below the threshold"),
        (lambda: two_arms(0.1, 0.12, looks=[0.5, 0.8]), "end with 1"),
        (lambda: two_arms(0.1, 0.12, threshold=0.05), "two-sided test at that level write 0.975"),
        (lambda: two_arms(0.1, 0.12).threshold_for(99, 0.95), "at most 0.5"),
        (lambda: two_arms(0.1, 0.1, margin=-2), "percentage points write -0.02"),
        (lambda: two_arms(10, 12), "For 10%, write 0.1"),
        (lambda: two_arms(0.1, eb.fit(BERNOULLI, {"y": [0, 1]})), "is a posterior"),
        (lambda: two_arms(0.1, 0.12, looks=0), "looks = 0"),
        (lambda: two_arms(0.1, 0.12, looks=5).at(3), "at least 1"),
        (lambda: two_arms(0.1, 0.12).at(10.5), "whole number"),
        (lambda: two_arms(0.1, 0.12).at({"old": 10}), "nothing for the arm 'new'"),
        (lambda: two_arms(0.1, 0.12, "Normal(0.1, 0.1)"), "conjugate"),
        (lambda: two_arms(0.1, 0.12, "empirical"), "conjugate"),
        (lambda: two_arms(0.1, 0.12, "1 / (p * (1 - p))").at(20), "improper"),
        (lambda: two_arms(0, 1, None, "y ~ Normal(mu, sigma)"), "a number for any spread"),
        (lambda: eb.plan(BERNOULLI, {"a": 0.1, "b": 0.2}), "baseline='a'"),
        (lambda: eb.plan(BERNOULLI, 0.3, baseline="a"), "the number to beat"),
        (lambda: two_arms(1, 2, None, "t ~ Exponential(rate)", looks=2).at(2), "at least 3"),
        (lambda: two_arms(0, 1, None, "y ~ Normal(mu, 1)", margin="1%"), "above 0"),
        (lambda: midway().chance_of_success(29, "old"), "has 30 already"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.ExactBayesError, match=words):
        call()


@pytest.mark.parametrize("margin", [Margin(), Margin(0.001), Margin(0.002, is_relative=True)])
def test_the_quick_chance_agrees_with_a_comparison_s(margin):
    rng = np.random.default_rng(1)
    shapes = np.exp(rng.uniform(-1, 14, (2, 150)))
    own = eb.Beta(*shapes)
    base = eb.Beta(*(shapes + np.sqrt(shapes) * rng.uniform(0, 3, shapes.shape)) * 1.5)
    pairs = np.arange(300).reshape(-1, 2)
    with np.errstate(all="ignore"):
        expected = chance_to_beat(Arms.side_by_side([own, base], 150), pairs, margin, False)
        found = chance_of(own, base, np.arange(150), margin, False)
    # A comparison's general route errs by up to 4e-10 here. The next test has a finer reference.
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("shapes", [(0.98, 977, 3.04, 1586), (0.5, 4.5, 2.5, 0.5), (40, 9, 7, 3)])
def test_the_quick_chance_agrees_with_mpmath(shapes):
    a, b, c, d = map(mp.mpf, shapes)
    expected = mp.quad(
        lambda p: p ** (c - 1) * (1 - p) ** (d - 1) * mp.betainc(a, b, p, 1, regularized=True),
        [0, 1e-3, 4e-3, 0.02, 0.5, 1],
    ) / mp.beta(c, d)
    found = chance_of(eb.Beta(*shapes[:2]), eb.Beta(*shapes[2:]), np.arange(1), Margin(), True)
    assert found[0] == pytest.approx(float(expected), abs=2e-11)


def test_percentages_mean_the_same_as_fractions():
    plans = [eb.plan(BERNOULLI, {0: a, 1: b}, baseline=0) for a, b in [("10%", "20%"), (0.1, 0.2)]]
    sizes = plans[0].sample_size(split={0: "75%", 1: "25%"})
    assert sizes == plans[1].sample_size(split={0: 3, 1: 1})
    assert "With 1 user in each arm" in str(plans[0].at(1))
