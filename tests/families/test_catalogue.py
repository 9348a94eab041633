"""What is particular to single families: their edges, refusals and default priors."""

import runpy
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.families import CATALOGUE
from exactbayes.formulas.evaluation import evaluate
from exactbayes.inference.notation import bind_model

ROOT = Path(__file__).parents[2]
X = np.array([0.4, 2.2, 1.3, 0.1, 2.7, 0.9, 1.8, 0.6])
LOT = "k ~ Hypergeometric(population=20, successes=K, draws=n)"


def test_the_manual_lists_the_whole_catalogue():
    assert [name for name, family in CATALOGUE.items() if not family.entries] == []
    page = runpy.run_path(str(ROOT / "docs" / "catalogue.py"))
    assert page["updated"]() == page["PAGE"].read_text(encoding="utf-8"), "run docs/catalogue.py"


@pytest.mark.parametrize(
    ("model", "name", "power"),
    [
        ("x ~ Rayleigh(s)", "s", 1),
        ("x ~ Laplace(0, s)", "s", 1),
        ("x ~ InverseGamma(2, scale=s)", "s", 1),
        ("x ~ Uniform(0, s)", "s", 1),
        ("x ~ Pareto(shape=2, minimum=s)", "s", 1),
        ("x ~ Pareto(shape=a, minimum=s)", "a", 0),
        ("x ~ LogNormal(mu, s)", "s", 0),
        ("x ~ InverseGaussian(mu, s)", "mu", 1),
    ],
)
def test_default_priors_do_not_depend_on_the_units(model, name, power):
    metres, millimetres = (eb.fit(model, {"x": X * unit})[name].median() for unit in (1, 1000))
    assert_allclose(millimetres, metres * 1000**power, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "prior", "joint", "ends"),
    [
        (
            "x ~ Uniform(0, t)",
            eb.Pareto(2.5, minimum=4),
            lambda t, x: stats.pareto.pdf(t, 2.5, scale=4) * stats.uniform.pdf(x, 0, t).prod(),
            (4, 6, np.inf),
        ),
        (
            "x ~ Pareto(shape=1.5, minimum=t)",
            eb.PowerLaw(2.5, maximum=0.08),
            lambda t, x: (
                stats.powerlaw.pdf(t, 2.5, scale=0.08) * stats.pareto.pdf(x, 1.5, 0, t).prod()
            ),
            (0, 0.06, 0.08),
        ),
    ],
)
def test_a_prior_bound_that_the_rows_do_not_reach(model, prior, joint, ends):
    def mass(x):
        parts = (integrate.quad(joint, *span, (x,), epsabs=0) for span in (ends[:2], ends[1:]))
        return sum(value for value, _ in parts)

    post = eb.fit(model, {"x": X}, prior)
    assert post["t"].bound == prior.bound
    assert_allclose(post.log_evidence(), np.log(mass(X)), rtol=1e-9)
    # A new row may fall beyond the bound.
    assert_allclose(post.predictive().pdf(ends[1]), mass([*X, ends[1]]) / mass(X), rtol=1e-8)


def test_a_pareto_with_both_unknown_has_a_gamma_shape_and_a_log_lomax_minimum():
    post, total = eb.fit("x ~ Pareto(shape=a, minimum=m)", {"x": X}), np.log(X / X.min()).sum()
    assert_allclose(post["a"].interval(), stats.gamma.interval(0.95, 7, scale=1 / total), rtol=1e-7)
    assert_allclose(post["m"].cdf(0.05), stats.lomax.sf(np.log(2), 7, scale=total / 8), rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "dist"),
    [
        ("x ~ InverseGamma(a, scale=b)", lambda a, b: stats.invgamma(a, scale=b)),
        ("x ~ InverseGaussian(a, b)", lambda a, b: stats.invgauss(a / b, scale=b)),
        ("x ~ Laplace(a, b)", stats.laplace),
    ],
)
def test_the_joint_jeffreys_prior_is_the_root_of_the_information(model, dist):
    def root_of_information(at):
        u = special.expit(np.arange(-24.975, 25, 0.05))
        x = dist(*at).ppf(u)
        scores = [dist(*at + h).logpdf(x) - dist(*at - h).logpdf(x) for h in 1e-6 * np.eye(2)]
        return np.linalg.det(np.cov(scores, aweights=u * (1 - u), ddof=0)) ** 0.5

    formula = bind_model(model, ("x",)).jeffreys_prior(True)
    points = np.array([[2.0, 1.0], [5.0, 0.3], [3.0, 8.0]])
    ratios = [root_of_information(p) / evaluate(formula, {"a": p[0], "b": p[1]}) for p in points]
    assert_allclose(ratios, ratios[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "dist"),
    [
        ("x ~ Geometric(t)", stats.geom(0.3)),
        ("x ~ Rayleigh(t)", stats.rayleigh(scale=0.3)),
        ("x ~ Pareto(t, minimum=1.5)", stats.pareto(0.3, scale=1.5)),
    ],
)
def test_survival(model, dist):
    survival = bind_model(model, ("x",)).survival()
    known = {"t": 0.3, "`x": 2.0, "`factor": 1.0, "`minimum": 1.5}
    assert_allclose(evaluate(survival, known), dist.sf(2), rtol=1e-13)


@pytest.mark.parametrize("prior", [None, "jeffreys"])
def test_beta_shapes_against_a_grid(prior):
    u = X / 3
    a, b = np.meshgrid(*[np.exp(np.arange(-8, 5, 0.04))] * 2, sparse=True)
    ia, ib, both = (special.polygamma(1, x) for x in (a, b, a + b))
    mass = np.sqrt(ia * ib - both * (ia + ib)) * a * b
    mass = mass if prior else mass * np.sqrt(ia + ib)
    mass = mass * np.exp(sum(stats.beta.logpdf(x, a, b) for x in u))
    post = eb.fit("u ~ Beta(a, b)", {"u": u}, prior)
    for name, value in {"a": a, "b": b}.items():
        assert_allclose(post[name].mean(), np.sum(mass * value) / mass.sum(), rtol=1e-8)


@pytest.mark.parametrize("a", [1e-9, 0.3, 7.0, 1e12])
@pytest.mark.parametrize("b", [1e-20, 2.0, 1e5, 3e30])
def test_the_beta_jeffreys_prior_does_not_cancel(a, b):
    family = bind_model("u ~ Beta(a, b)", ("u",))
    with mp.workdps(120):
        ia, ib, both = (mp.polygamma(1, x) for x in (a, b, mp.mpf(a) + b))
        exact = {True: ia * ib - both * (ia + ib), False: (ia - both) * (ib - both)}
    for joint, value in exact.items():
        found = family.jeffreys_prior(joint)({"a": np.array([a]), "b": np.array([b])})
        assert_allclose(found, float(mp.log(value) / 2), rtol=0, atol=1e-12)


@pytest.mark.parametrize("kappa", [1e-6, 1.5, 99.0, 101.0, 1e9])
def test_the_von_mises_jeffreys_prior_does_not_cancel(kappa):
    family = bind_model("x ~ VonMises(mu, k)", ("x",))
    with mp.workdps(60):
        ratio = mp.besseli(1, kappa) / mp.besseli(0, kappa)
        own = 1 - ratio / kappa - ratio**2
    for joint, value in {False: own, True: own * kappa * ratio}.items():
        found = family.jeffreys_prior(joint)({"k": np.array([kappa])})
        assert_allclose(found, float(mp.log(value) / 2), rtol=0, atol=1e-10)


def test_a_von_mises_prior_wraps_around_under_quadrature():
    mu, kappa = np.meshgrid(np.arange(100) * np.pi / 50, np.exp(np.arange(-14, 4, 0.05)))
    mass = stats.vonmises.pdf(mu, 1.5, -2) * stats.gamma.pdf(kappa, 2) * kappa * 0.05 * np.pi / 50
    mass = mass * np.prod([stats.vonmises.pdf(x, kappa, mu) for x in X], axis=0)
    prior = {"mu": eb.VonMises(-2, 1.5), "k": eb.Gamma(2)}
    post = eb.fit("x ~ VonMises(mu, k)", {"x": X}, prior)
    assert_allclose(post["k"].mean(), np.sum(mass * kappa) / mass.sum(), rtol=1e-8)
    assert_allclose(post.log_evidence(), np.log(mass.sum()), rtol=1e-8)


def test_an_interval_of_directions_is_an_arc_across_the_cut():
    lower, upper = eb.fit("x ~ VonMises(mu, 8)", {"x": [3.1, -3.1, 3.0]})["mu"].interval()
    assert 2.5 < lower < np.pi < upper < 3.7


def test_a_batch_of_directions_equals_its_members():
    kappa = np.append(10 ** np.random.default_rng(1).uniform(-3, 9, 3000), 0)
    dist = eb.VonMises(0, kappa)
    assert_allclose(dist.cdf(dist.interval()[0]), 0.025, rtol=1e-10)
    alone = [dist[k].variance() for k in range(0, 3001, 300)]
    assert_allclose(dist.variance()[::300], alone, rtol=1e-11)
    assert_allclose(alone[-1], np.pi**2 / 3, rtol=1e-14)


def test_a_census_leaves_no_doubt():
    post = eb.fit(LOT, {"k": [3, 4], "n": [12, 8]})
    assert (post["K"].interval(), post["K"].variance()) == ((7, 7), 0)
    with pytest.raises(eb.ModelError, match="only 0 items"):
        post.predictive(n=1)


def test_huge_negative_binomial_counts_keep_their_evidence():
    r, k = 2e11, 3e12
    evidence = eb.fit("k ~ NegativeBinomial(2e11, p)", {"k": [k]}, "Beta(2, 5)").log_evidence()
    exact = mp.log(mp.binomial(k + r - 1, k) * mp.beta(2 + r, 5 + k) / mp.beta(2, 5))
    assert_allclose(evidence, float(exact), rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "data", "prior", "error", "message"),
    [
        ("x ~ Uniform(0, t)", {"x": X}, "jeffreys", eb.NotRegularError, "default, 1/t"),
        ("x ~ Pareto(a, m)", {"x": X}, "jeffreys", eb.NotRegularError, "depends on m"),
        ("x ~ Uniform(1, t)", {"x": X}, None, eb.ModelError, "lower = 1; it must be 0"),
        ("x ~ Uniform(0, t)", {"x": [0, 0]}, None, eb.ImproperPosteriorError, "no row above 0"),
        ("x ~ Uniform(0, t)", {"x": [2]}, "flat", eb.ImproperPosteriorError, "too few rows"),
        ("x ~ Pareto(a, 0.5)", {"x": X}, None, eb.DataError, "row 1: x = 0.4 is below the min"),
        ("x ~ Pareto(a, 2)", {"x": [2, 2]}, None, eb.ImproperPosteriorError, "above the minimum"),
        ("x ~ Laplace(2, s)", {"x": [2]}, None, eb.ImproperPosteriorError, "off the location"),
        ("x ~ Geometric(p)", {"x": [2, 0]}, None, eb.DataError, "row 2: x = 0.*NegativeBinomial"),
        ("x ~ NegativeBinomial(r, p)", {"x": [2]}, None, eb.ModelError, "r is not a column"),
        ("x ~ VonMises(mu, 2)", {"x": [270]}, None, eb.DataError, "x = 270.*radians"),
        ("x ~ Beta(a, b)", {"x": [0.5, 1]}, None, eb.DataError, "row 2.*strictly between"),
        ("x ~ Beta(a, c)", {"x": [0.5], "c": [2]}, None, eb.ModelError, "the column c"),
        ("x ~ LogNormal(mu, s)", {"x": [0]}, None, eb.DataError, "LogNormal value must be"),
        (LOT, {"k": [3, 4], "n": [12, 9]}, None, eb.DataError, "21 items from a population of 20"),
        (LOT, {"k": [3], "n": [2]}, None, eb.DataError, "k = 3 exceeds n = 2"),
        (LOT, {"k": [3], "n": [5]}, "jeffreys", eb.NotRegularError, "whole number"),
        (LOT, {"k": [3], "n": [5]}, "Beta(2, 3)", eb.ModelError, r"BetaBinomial\(20, a, b\)"),
        (LOT, {"k": [3], "n": [5]}, "1/K", eb.ModelError, r"BetaBinomial\(20, a, b\)"),
    ],
)
def test_refusals(model, data, prior, error, message):
    with pytest.raises(error, match=message):
        eb.fit(model, data, prior).summary()
