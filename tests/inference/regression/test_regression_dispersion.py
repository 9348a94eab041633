"""Overdispersion about a fitted formula, against Pearson's statistic. All rows are generated."""

import numpy as np
import pytest
from scipy import optimize, special

import exactbayes as eb

RNG = np.random.default_rng(8)
X, Z = RNG.uniform(-1, 1, (2, 80))
MEAN, CHANCE = np.exp(2 + 0.5 * X), special.expit(X)
DATA = {
    "x": X,
    "z": Z,
    "stamp": 1.7e9 + 1e4 * X,
    "arm": np.arange(80) % 2,
    "calm": RNG.poisson(MEAN),
    "wild": RNG.poisson(MEAN * RNG.gamma(2, 0.5, 80)),
    "hits": RNG.binomial(20, RNG.beta(4 * CHANCE, 4 - 4 * CHANCE)),
}


def pearson(y, mean_at, size, trials=np.inf):
    def minus_log(theta):
        mean = mean_at(*theta)
        rest = -mean if np.isinf(trials) else (trials - y) * np.log(trials - mean)
        return -np.sum(y * np.log(mean) + rest)

    options = {"xatol": 1e-7, "fatol": 1e-12}
    best = optimize.minimize(minus_log, [0.5] * size, method="Nelder-Mead", options=options)
    mean = mean_at(*best.x)
    return np.sum((y - mean) ** 2 / (mean * (1 - mean / trials))) / (y.size - size)


@pytest.mark.parametrize(
    ("model", "prior", "mean_at", "size"),
    [
        ("exp(a + b*x + c*z)", None, lambda a, b, c: np.exp(a + b * X + c * Z), 3),
        ("exp(a + b*stamp + c*z)", "flat", lambda a, b, c: np.exp(a + b * X + c * Z), 3),
        ("rate*exp(b*x)", None, lambda a, b: np.exp(a + b * X), 2),
        ("exp(a + b*x)", {"a": "Normal(0, 0.01)", "b": "flat"}, lambda a, b: np.exp(a + b * X), 2),
        ("a*2**(b*x)", {"a": "flat", "b": "Uniform(0, 2)"}, lambda a, b: a * 2 ** (b * X), 2),
    ],
)
def test_a_poisson_formula_has_pearson_s_dispersion(model, prior, mean_at, size):
    post = eb.fit(f"wild ~ Poisson({model})", DATA, prior)
    assert post.dispersion == pytest.approx(pearson(DATA["wild"], mean_at, size), rel=1e-3)
    assert "overdispersion" in str(post.summary()["note"][0])
    assert "NegativeBinomial(r, r / (r + m))" in post.describe()


def test_a_binomial_s_remedy_removes_the_note():
    post = eb.fit("hits ~ Binomial(20, logistic(a + b*x))", DATA)
    wanted = pearson(DATA["hits"], lambda a, b: 20 * special.expit(a + b * X), 2, 20)
    assert post.dispersion == pytest.approx(wanted, rel=1e-3)
    assert "discount" in post.describe()
    assert "overdispersion" not in str(post.discount(1 / post.dispersion))


def test_rows_that_follow_the_model_and_single_trials_get_no_note():
    assert "overdispersion" not in str(eb.fit("calm ~ Poisson(exp(a + b*x + c*z))", DATA))
    assert np.isnan(eb.fit("arm ~ Binomial(1, logistic(a + b*x))", DATA).dispersion)


def test_groups_weights_and_saved_rows_agree(tmp_path):
    model = "wild ~ Poisson(exp(a + b*x))"
    eb.fit(model, DATA, by="arm").save(tmp_path / "post.json")
    wanted = [
        pearson(DATA["wild"][k::2], lambda a, b, k=k: np.exp(a + b * X[k::2]), 2) for k in (0, 1)
    ]
    assert eb.load(tmp_path / "post.json").dispersion == pytest.approx(wanted, rel=1e-3)
    twice = eb.fit(model, DATA | {"w": np.full(80, 2)}, weights="w")
    assert twice.dispersion == pytest.approx(eb.fit(model, DATA).dispersion * 156 / 158, rel=1e-3)


@pytest.mark.parametrize(("level", "slope"), [(2, 1), (-1, 1), (-4, 1), (-3, 6)])
def test_chance_alone_seldom_shows_an_excess(level, slope):
    rng, x = np.random.default_rng(0), np.tile(X[:40], 1000)
    data = {"y": rng.poisson(np.exp(level + slope * x)), "x": x, "g": np.arange(x.size) // 40}
    found = eb.fit("y ~ Poisson(exp(a + b*x))", data, by="g")._state.dispersion()
    assert np.mean(found.tail() < 0.01) < 0.025
