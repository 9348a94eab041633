"""Priors fitted to the groups, against published answers and against mpmath and SciPy."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import exactbayes as eb

BINOMIAL, POISSON, NORMAL = "y ~ Binomial(n, p)", "y ~ Poisson(rate * n)", "y ~ Normal(mu, n)"
LOG_MASS = {
    BINOMIAL: lambda y, n, a, b: stats.betabinom.logpmf(y, n, a, b),
    POISSON: lambda y, n, shape, rate: stats.nbinom.logpmf(y, shape, rate / (rate + n)),
    NORMAL: lambda y, n, mu, tau: stats.norm.logpdf(y, mu, np.hypot(n, tau)),
}


def fit(model, y, n, prior="empirical", first=0):
    y, n = np.broadcast_arrays(y, n)
    return eb.fit(model, {"g": first + np.arange(len(y)), "y": y, "n": n}, prior, by="g")


def numbers(post):
    return np.array(list(post.prior.parameters.values()))


def generated(model, groups, rng, spread=1.5):
    n = np.ceil(rng.lognormal(3, spread, groups))
    if model == BINOMIAL:
        return rng.binomial(n.astype(int), rng.beta(2, 9, groups)), n
    n = n * rng.uniform(0.5, 1, groups)
    if model == POISSON:
        return rng.poisson(n * rng.gamma(3, 0.1, groups)), n
    return rng.normal(rng.normal(100, 30, groups), n), n


def test_rat_tumours_and_pumps(public_data):
    rats = pd.read_csv(public_data / "rat_tumours.csv")[:70]
    post = eb.fit(BINOMIAL, rats, "empirical", by="experiment")
    assert_allclose(numbers(post), [2.30478, 14.0798], rtol=2e-6)
    assert "empirical (fitted to the groups), p ~ Beta(2.30478" in post.describe()
    assert post.summary()["note"].isna().all()
    post = eb.fit("x ~ Poisson(rate * t)", public_data / "pumps.csv", "empirical", by="pump")
    assert_allclose(numbers(post), [0.822965, 1.261653], atol=1e-6)


def test_eight_schools_have_no_optimum(public_data):
    with pytest.raises(eb.DataError, match=r"no finite optimum.*hierarchical"):
        eb.fit("y ~ Normal(mu, se)", public_data / "eight_schools.csv", "empirical", by="school")


@pytest.mark.parametrize("groups", [40, 5000])
@pytest.mark.parametrize("model", LOG_MASS)
def test_the_fit_is_scipys_maximum(model, groups):
    y, n = generated(model, groups, np.random.default_rng(groups))
    post = fit(model, y, n)
    ours = numbers(post)
    found = optimize.minimize(
        lambda x: -LOG_MASS[model](y, n, *ours * np.exp(x)).sum(),
        [0.1, -0.1],
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-7},
    )
    assert_allclose(found.x, 0, atol=1e-5)
    assert_allclose(post.log_evidence().sum(), -found.fun, rtol=1e-10)


@pytest.mark.parametrize("model", LOG_MASS)
def test_condensing_many_groups_changes_nothing(model):
    y, n = generated(model, 500, np.random.default_rng(2), spread=3)
    many = fit(model, np.tile(y, 40), np.tile(n, 40))
    assert_allclose(numbers(many), numbers(fit(model, y, n)), rtol=1e-9)


@pytest.mark.parametrize("size", [1e3, 1e9])
def test_large_counts_solve_the_score_equations(size):
    y = np.round(0.3 * size + np.sqrt(size) * np.array([-2, -1, 0, 0.5, 1, 3]))

    def scores(a, b):
        total = mp.psi(0, a + b + size) - mp.psi(0, a + b)
        return [
            size * sum(mp.psi(0, shape + k) - mp.psi(0, shape) - total for k in counts)
            for shape, counts in ((a, y), (b, size - y))
        ]

    ours = numbers(fit(BINOMIAL, y, size))
    assert_allclose(ours, [float(x) for x in mp.findroot(scores, list(ours))], rtol=1e-5)


@pytest.mark.parametrize("model", LOG_MASS)
def test_no_other_peak_is_higher(model):
    """A few groups of very unequal sizes often have a peak at no spread and another within."""
    rng, fitted = np.random.default_rng(3), 0
    for _ in range(40):
        y, n = generated(model, 4, rng, spread=2.5)
        strength = np.geomspace(1e-2, 1e6, 80)[:, None, None]
        if model == NORMAL:
            grid = np.linspace(y.min(), y.max(), 80)[:, None], strength
        else:
            mean = np.linspace(0.01, 0.99, 80)[:, None]
            grid = (strength * mean, strength * (1 - mean if model == BINOMIAL else 1))
        try:
            post = fit(model, y, n)
        except eb.DataError:
            continue
        fitted += 1
        assert post.log_evidence().sum() >= LOG_MASS[model](y, n, *grid).sum(axis=-1).max() - 1e-7
    assert fitted >= 10


def test_a_peak_at_no_spread_does_not_hide_a_higher_one():
    y, se = [0, 0, 10, -10, 12, -12], np.array([0.01, 0.01, 1, 1, 1, 1])
    best = optimize.minimize_scalar(
        lambda tau: -LOG_MASS[NORMAL](y, se, 0, tau).sum(), bounds=(1, 50)
    )
    assert_allclose(numbers(fit(NORMAL, y, se)), [0, best.x], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "y", "n", "cause"),
    [
        (BINOMIAL, [0] * 10, 20, "no group has any successes"),
        (BINOMIAL, [20] * 10, 20, "no group has any failures"),
        (POISSON, [0] * 10, 20, "no group has any events"),
        (BINOMIAL, [0, 20, 0, 20], 20, "only successes or only failures"),
        (BINOMIAL, [0, 1, 1, 0], 1, "more than one trial"),
        (BINOMIAL, [5, 5, 6, 4], 20, "no more than chance"),
        (BINOMIAL, [3e11] * 5, 1e12, "no finite optimum|too narrow"),
        (POISSON, [5, 5, 6, 4], 2, "no more than chance"),
        (NORMAL, [1, 1, 1], 2, "no more than chance"),
        (NORMAL, [-1.001, 1.001] * 4, 1, "barely more than chance"),
        (BINOMIAL, [3], 20, "only one group"),
        (BINOMIAL, [3, 0], [20, 0], "only one group"),
        ("y ~ Exponential(rate)", [0, 1, 50], 1, "unbounded"),
    ],
)
def test_data_without_an_answer_are_refused(model, y, n, cause):
    with pytest.raises(eb.DataError, match=cause):
        fit(model, y, n)


def test_rare_successes_reach_the_poisson_limit_or_are_refused():
    y = [1, 20, 300]
    assert_allclose(numbers(fit(BINOMIAL, y, 1e12)), numbers(fit(POISSON, y, 1e12)), rtol=1e-4)
    with pytest.raises(eb.AccuracyError, match="or Poisson"):
        fit(BINOMIAL, y, 1e15)


def test_a_poorly_determined_spread_is_flagged():
    post = fit(NORMAL, [-1.3, 1.3] * 4, 1)
    assert_allclose(numbers(post), [0, np.sqrt(1.3**2 - 1)], atol=1e-10)
    assert "may be too narrow" in post.describe()
    assert all("may be too narrow" in note for note in post.summary()["note"])
    assert "narrow" not in repr(post.with_prior(post.prior))


def test_models_without_an_empirical_prior_are_refused():
    rows = {"id": [1, 1, 2, 2], "y": [1.0, 3.0, 7.0, 9.0], "n": [10] * 4}
    with pytest.raises(eb.DataError, match="only one group"):
        eb.fit(BINOMIAL, {"y": [1], "n": [2]}, "empirical")
    with pytest.raises(eb.ModelError, match=r"known spread.*sigma is 1\.41421"):
        eb.fit("y ~ Normal(mu, sigma)", rows, "empirical", by="id")
    for model in ("y ~ Categorical(p)", "y ~ Weibull(shape=k, scale=s)"):
        with pytest.raises(eb.ModelError, match="no empirical prior for"):
            eb.fit(model, rows, "empirical", by="id")
    with pytest.raises(eb.ModelError, match="Did you mean 'empirical'"):
        eb.fit(BINOMIAL, rows, "emprical", by="id")


@pytest.mark.parametrize(
    "model",
    [
        "y ~ Geometric(p)",
        "y ~ NegativeBinomial(2, p)",
        "y ~ Exponential(scale=s)",
        "y ~ Normal(0, sigma)",
        "y ~ LogNormal(mu, 1)",
        "y ~ Hypergeometric(population=90000, successes=K, draws=3000)",
    ],
)
def test_other_families_on_the_same_rules(model):
    rng = np.random.default_rng(4)
    g = np.repeat(np.arange(30), 5)
    rows = {"g": g, "y": rng.geometric(rng.beta(2, 8, 30)[g])}
    post = eb.fit(model, rows, "empirical", by="g")
    for name, value in list(post.prior.parameters.items())[-2:]:
        for factor in (0.999, 1.001):
            nearby = type(post.prior)(**{**post.prior.parameters, name: value * factor})
            evidence = eb.fit(model, rows, nearby, by="g").log_evidence().sum()
            assert evidence < post.log_evidence().sum()


def test_units_do_not_matter():
    rng = np.random.default_rng(5)
    y, n = generated(NORMAL, 30, rng)
    assert_allclose(numbers(fit(NORMAL, y * 1e-90, n * 1e-90)) * 1e90, numbers(fit(NORMAL, y, n)))
    assert_allclose(numbers(fit(NORMAL, y + 1e9, n)) - [1e9, 0], numbers(fit(NORMAL, y, n)))
    y, n = generated(POISSON, 30, rng)
    assert_allclose(numbers(fit(POISSON, y, n * 1e90)) / [1, 1e90], numbers(fit(POISSON, y, n)))


@pytest.mark.parametrize("model", LOG_MASS)
def test_update_merge_and_discount_refit(model):
    y, n = generated(model, 90, np.random.default_rng(6))
    rows = pd.DataFrame({"g": np.arange(90) % 60, "y": y, "n": n, "w": 0.5})
    whole, early, late = (
        eb.fit(model, part, "empirical", by="g") for part in (rows, rows[:40], rows[40:])
    )
    for post in (early.update(rows[40:]), pickle.loads(pickle.dumps(early)).merge(late)):
        assert_allclose(numbers(post), numbers(whole), rtol=1e-9)
    weighted = eb.fit(model, rows, "empirical", by="g", weights="w")
    assert_allclose(numbers(whole.discount(0.5)), numbers(weighted), rtol=1e-9)
    assert eb.fit(model, rows, by="g").with_prior("empirical").prior == whole.prior
    assert str(whole.prior) in repr(whole)
    with pytest.raises(eb.ModelError, match="different priors: empirical and"):
        early.merge(late.with_prior(early.prior))
