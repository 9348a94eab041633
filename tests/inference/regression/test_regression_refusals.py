"""Improper posteriors, moments that do not exist, and models that are out of reach."""

import numpy as np
import pytest
from scipy.optimize import linprog

import exactbayes as eb
from exactbayes.inference.methods.regression.separation import cone

RNG = np.random.default_rng(2)
X, Z, NOISE = RNG.normal(size=(3, 24))
# Every row with the flag is a success.
FLAGGED = {"x": X, "flag": 1.0 * (Z > 0.5), "y": 1.0 * ((NOISE > 0) | (Z > 0.5))}
LOGISTIC = "y ~ Bernoulli(logistic(a + b*x + c*flag))"


def improper(model, data, prior=None, **options):
    post = eb.fit(model, data, prior, **options)
    assert not post.is_proper
    with pytest.raises(eb.ImproperPosteriorError) as caught:
        post.summary()
    return str(caught.value)


def test_separation_names_its_column_and_jeffreys_prior_survives_it():
    assert "separated by flag, so c can run off" in improper(LOGISTIC, FLAGGED, "flat")
    assert 0 < eb.fit(LOGISTIC, FLAGGED)["c"].mean() < 10
    assert eb.fit(LOGISTIC, FLAGGED, {"a": "flat", "b": "flat", "c": "Normal(0, 5)"}).is_proper


def test_a_label_with_no_events():
    data = {"y": [3, 1, 0, 0, 4, 2], "g": list("ppqqrr"), "t": [1, 2, 3, 4, 5, 6]}
    text = improper("y ~ Poisson(exp(a + b[g]))", data, "flat")
    assert '(g == "q") have no events, so b[q] can' in text
    lives = {**data, "seen": [1, 1, 0, 0, 1, 1]}
    assert "b[q]" in improper("t ~ Weibull(shape=k, scale=exp(a + b[g]))", lives, observed="seen")


@pytest.mark.parametrize("prior", ["flat", None])
def test_collinear_columns(prior):
    data = {**FLAGGED, "w": 3 - 2 * X}
    text = improper("y ~ Bernoulli(logistic(a + b*x + c*w))", data, prior)
    assert "the intercept, x and w are collinear" in text


def test_an_overlap_of_one_part_in_a_million_is_proper():
    x = np.array([-3, -2, 1e-6, 0, 2, 3, 0, 0])
    data = {"x": x, "flag": [0] * 6 + [1, 1], "y": [0, 0, 0, 1, 1, 1, 0, 1]}
    assert eb.fit(LOGISTIC, data, "flat").is_proper
    assert not eb.fit(LOGISTIC, {**data, "x": np.where(x == 1e-6, 0, x)}, "flat").is_proper


@pytest.mark.parametrize("seed", range(40))
def test_the_cone_agrees_with_linear_programming(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-1, 2, size=(rng.integers(3, 14), 4)) * 1.0
    equalities, inequalities = rows[: seed % 3], rows[seed % 3 :]
    options = {"A_ub": inequalities, "b_ub": np.zeros(len(inequalities)), "bounds": (-1, 1)}
    options |= {"A_eq": equalities, "b_eq": np.zeros(len(equalities))} if seed % 3 else {}
    moves = [min(linprog(sign * x, **options).fun for sign in (1, -1)) < -1e-9 for x in np.eye(4)]
    assert list(cone(equalities, inequalities).moves) == moves


def test_a_heavy_prior_on_a_separating_column_leaves_no_mean():
    prior = {"a": "Normal(0, 5)", "b": "Normal(0, 5)"}
    post = eb.fit(LOGISTIC, FLAGGED, prior | {"c": "Cauchy(0, 2.5)"}, tolerance=0.01)
    assert post["c"].mean() == np.inf
    assert np.isfinite(post["b"].standard_deviation())
    post = eb.fit(LOGISTIC, FLAGGED, prior | {"c": "StudentT(2, 0, 2.5)"}, tolerance=0.01)
    assert np.isfinite(post["c"].mean())
    assert post["c"].standard_deviation() == np.inf


def test_a_flat_intercept_beside_a_cauchy_slope_does_not_survive_complete_separation():
    prior = {"a": "flat", "b": "Cauchy(0, 2.5)", "c": "Normal(0, 1)"}
    assert "separated" in improper(LOGISTIC, {**FLAGGED, "y": 1.0 * (X > 0.2)}, prior)


@pytest.mark.parametrize("spare", [0, 1, 2, 3])
def test_a_coefficient_has_the_moments_of_its_student_s_t(spare):
    data = {"x": X[: 2 + spare], "y": NOISE[: 2 + spare], "seen": np.ones(2 + spare)}
    post = eb.fit("y ~ Normal(a + b*x, s)", data, observed="seen", tolerance=0.01)
    assert post.is_proper == (spare > 0)
    if spare:
        exact = eb.fit("y ~ Normal(a + b*x, s)", data)
        for name in "bs":
            found, wanted = ([x[name].mean(), x[name].standard_deviation()] for x in (post, exact))
            np.testing.assert_allclose(found, wanted, rtol=0.05)


def test_rows_that_fit_exactly():
    data = {"x": X[:6], "y": 1 + 2 * X[:6], "seen": np.ones(6)}
    assert "fit every row exactly" in improper("y ~ Normal(a + b*x, s)", data, observed="seen")
    bands = {"x": X, "lower": np.floor(X), "upper": np.floor(X) + 1}
    assert "fit every row exactly" in improper("[lower, upper] ~ Normal(a + b*x, s)", bands)


def test_inspections_alone_leave_a_ridge_far_below_the_mode():
    age = np.exp(np.linspace(-1, 1, 200))
    has_failed = np.random.default_rng(0).weibull(3, 200) < age
    data = {
        "x": np.tile([0, 1], 100),
        "lower": age * ~has_failed,
        "upper": np.where(has_failed, age, np.nan),
    }
    assert "as k goes to 0" in improper(
        "[lower, upper] ~ Weibull(shape=k, scale=exp(a + b*x))", data
    )


def test_a_flat_prior_on_a_negative_binomial_s_r():
    data = {"x": X, "y": np.round(np.exp(1 + NOISE))}
    assert "as r goes to inf" in improper(
        "y ~ NegativeBinomial(r, r/(r + exp(a + b*x)))", data, "flat"
    )


def test_an_improper_group_is_a_note():
    data = {k: np.tile(x, 2) for k, x in FLAGGED.items()} | {"g": np.repeat([1, 2], 24)}
    data["y"][np.flatnonzero(FLAGGED["flag"])[:2]] = 0
    table = eb.fit(LOGISTIC, data, "flat", by="g", tolerance=0.01).to_arrow().to_pydict()
    assert [x is None for x in table["median"]] == [False] * 3 + [True] * 3
    assert "separated by flag" in table["note"][-1]


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("y ~ Bernoulli(d*logistic(a + b*x + c*flag))", {}, "4 unknowns.*MCMC"),
        ("x ~ Normal(a + b*flag, exp(c + d*y))", {}, "4 unknowns.*MCMC"),
        ("y ~ Bernoulli(logistic(a + b[g]))", {}, "31 coefficients.*MCMC"),
        (
            "y ~ Bernoulli(logistic(a + b*x + c*flag + d*x**2))",
            {"prior": "1 + (a*b)**2"},
            "ties coefficients",
        ),
        (LOGISTIC, {"tolerance": 0.0}, "from 1e-06 to 0.05"),
        (LOGISTIC, {"tolerance": "small"}, "must be a number"),
    ],
)
def test_what_is_out_of_reach_is_refused_at_once(model, options, words):
    data = {k: np.resize(x, 62) for k, x in FLAGGED.items()} | {"g": np.arange(62) % 31}
    with pytest.raises(eb.ModelError, match=words):
        eb.fit(model, data, **options)


def test_a_tolerance_that_cannot_be_reached_is_refused():
    post = eb.fit(
        "y ~ Poisson(exp(a + b[g]))", {"y": [3, 5, 4, 6, 2], "g": list("pqrst")}, tolerance=1e-6
    )
    with pytest.raises(eb.AccuracyError, match=r"cannot be found to within 1e-06.*Pass tolerance="):
        post.summary()
