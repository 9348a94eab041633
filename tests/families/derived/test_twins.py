"""Each catalogued family, beside the family derived from its formula."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula

UNIT, POSITIVE, REAL = "(0, 1)", "(0, inf)", "(-inf, inf)"
DATA = {
    "flag": [1, 0, 1, 1, 0],
    "count": [3, 0, 1, 4, 2],
    "size": [1.3, 2.9, 0.6, 1.8, 0.2],
    "n": [5, 2, 9, 4, 7],
    "c": [0.5, 2.0, 1.5, 1.0, 3.0],
}
RANGES = {"p": UNIT, "t": POSITIVE, "mu": REAL, "n": "0..inf", "c": POSITIVE}
JOINT = "NormalInverseGamma(mu=1, kappa=2, shape=3, scale=0.7)"
ROOT = "RootInverseGamma(2, scale=5)"
# fmt: off
TWINS = {
    "flag ~ Bernoulli(p)": ("p**x*(1-p)**(1-x)", "0..1", "Beta(2, 5)"),
    "count ~ Binomial(n, p)": ("binomial(n, x)*p**x*(1-p)**(n-x)", "0..n", "Beta(2, 5)"),
    "count ~ Binomial(10, p)": ("binomial(10, x)*p**x*(1-p)**(10-x)", "0..10", "Beta(2, 5)"),
    "count ~ Poisson(t)": ("t**x*exp(-t)/factorial(x)", "0..inf", "Gamma(2, rate=5)"),
    "count ~ Poisson(t * c)": ("(t*c)**x*exp(-t*c)/gamma(x+1)", "0..inf", "Gamma(2, rate=5)"),
    "size ~ Exponential(t)": ("t*exp(-t*x)", POSITIVE, "Gamma(2, rate=5)"),
    "size ~ Exponential(scale=t)": ("exp(-x/t)/t", POSITIVE, "InverseGamma(2, scale=5)"),
    "size ~ Gamma(shape=3, rate=t)": ("t**3*x**2*exp(-t*x)/2", POSITIVE, "Gamma(2, rate=5)"),
    "size ~ Gamma(shape=c, scale=t)":
        ("(x/t)**c*exp(-x/t)/(x*gamma(c))", POSITIVE, "InverseGamma(2, scale=5)"),
    "size ~ Weibull(shape=1.7, scale=t)":
        ("1.7/t*(x/t)**0.7*exp(-(x/t)**1.7)", POSITIVE, "PowerGamma(2, rate=5, power=-1/1.7)"),
    "n ~ Geometric(p)": ("p*(1-p)**(x-1)", "1..inf", "Beta(2, 5)"),
    "count ~ NegativeBinomial(3, p)": ("binomial(x+2, x)*p**3*(1-p)**x", "0..inf", "Beta(2, 5)"),
    "size ~ HalfNormal(t)": ("sqrt(2/pi)*exp(-(x/t)**2/2)/t", POSITIVE, ROOT),
    "size ~ Rayleigh(t)": ("x*exp(-(x/t)**2/2)/t**2", POSITIVE, ROOT),
    "size ~ Maxwell(t)": ("sqrt(2/pi)*x**2*exp(-(x/t)**2/2)/t**3", POSITIVE, ROOT),
    "size ~ Laplace(0, t)": ("exp(-abs(x)/t)/(2*t)", REAL, "InverseGamma(2, scale=5)"),
    "size ~ InverseGamma(3, scale=t)": ("t**3*exp(-t/x)/(2*x**4)", POSITIVE, "Gamma(2, rate=5)"),
    "size ~ InverseGaussian(2, t)":
        ("sqrt(t/(2*pi*x**3))*exp(-t*(x-2)**2/(8*x))", POSITIVE, "Gamma(2, rate=5)"),
    "size ~ Pareto(t, 0.125)": ("t*0.125**t/x**(t+1)", "(0.125, inf)", "Gamma(2, rate=5)"),
    "size ~ LogNormal(mu, t)":
        ("exp(-(log(x)-mu)**2/(2*t**2))/(x*t*sqrt(2*pi))", POSITIVE, JOINT),
    "size ~ Normal(mu, c)": ("exp(-((x-mu)/c)**2/2)/(c*sqrt(2*pi))", REAL, "Normal(3, 2)"),
    "size ~ Normal(c, t)":
        ("exp(-(x-c)**2/(2*t**2))/(t*sqrt(2*pi))", REAL, "RootInverseGamma(2, scale=5)"),
    "size ~ Normal(0, precision=t)": ("sqrt(t/(2*pi))*exp(-t*x**2/2)", REAL, "Gamma(2, rate=5)"),
    "size ~ Normal(mu, t)": ("exp(-(x-mu)**2/(2*t**2))/(t*sqrt(2*pi))", REAL, JOINT),
    "size ~ Normal(mu, variance=t * c)": ("exp(-(mu-x)**2/(2*t*c))/sqrt(2*pi*t*c)", REAL, JOINT),
}
# fmt: on
# A derived family finds these predictives by integration, where the catalogue names them.
UNNAMED = {"Geometric", "NegativeBinomial", "Weibull", "HalfNormal", "Rayleigh", "Maxwell"}
UNNAMED |= {"Laplace", "InverseGamma"}
# `derive` has no update rule for these, so there is no closed form to compare.


def derived(model):
    catalogued, (density, x, _) = eb.fit(model, DATA).family, TWINS[model]
    params = {name: RANGES[name] for name in catalogued.parameters}
    constants = {name: RANGES[name] for name in catalogued.columns[1:]}
    return eb.derive(density, x, params, constants).bind(x=catalogued.response)


def assert_same_dist(ours, theirs):
    assert type(ours) is type(theirs)
    assert_allclose(list(ours.parameters.values()), list(theirs.parameters.values()), rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("model", TWINS)
@pytest.mark.parametrize("lazy", [False, True])
def test_twins_agree(model, lazy):
    data = pl.LazyFrame(DATA) if lazy else DATA
    for prior in (None, "jeffreys", TWINS[model][2]):
        theirs = eb.fit(model, data, prior)
        known = dict.fromkeys(theirs.family.columns[1:], 3)
        for family in (derived(model), eb.derive(theirs.family)):
            ours = eb.fit(family, data, prior)
            assert ours.prior == theirs.prior
            assert dict(ours.statistics) == pytest.approx(dict(theirs.statistics), rel=1e-13)
            for name in theirs:
                assert_same_dist(ours[name], theirs[name])
            new, expected = ours.predictive(**known), theirs.predictive(**known)
            assert type(new) is type(expected) or type(theirs.family).__name__ in UNNAMED
            assert_allclose(new.log_density(1), expected.log_density(1), rtol=1e-12)
            if prior == TWINS[model][2]:
                assert_allclose(ours.log_evidence(), theirs.log_evidence(), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("model", TWINS)
@pytest.mark.parametrize("joint", [True, False])
def test_the_symbolic_jeffreys_prior_is_the_catalogued_one(model, joint):
    catalogued = eb.fit(model, DATA).family
    formula = parse_formula(catalogued.jeffreys_prior(joint).formula())
    known = dict.fromkeys(catalogued.columns[1:], 3)
    points = [dict.fromkeys(catalogued.parameters, value) for value in (0.2, 0.5, 0.9)]
    for family in (derived(model), eb.derive(catalogued)):
        prior = family.jeffreys if joint else family.independence_jeffreys
        ratios = [prior.kernel(**at, **known) / evaluate(formula, at) for at in points]
        assert_allclose(ratios, ratios[0], rtol=1e-9)


def test_huge_counts_keep_their_evidence():
    data = {"count": [3e12, 3.000001e12], "n": [1e13, 1e13]}
    model = "count ~ Binomial(n, p)"
    ours, theirs = (eb.fit(x, data, "Beta(2, 5)").log_evidence() for x in (derived(model), model))
    assert_allclose(ours, theirs, rtol=1e-13)


def test_a_catalogued_family_is_explained_in_readable_names():
    data = {"failures": [1, 2], "hours": [3.0, 5.0], "a b": [1.0, 2.0]}
    steps = eb.derive(eb.fit("failures ~ Poisson(rate * hours)", data).family)
    assert_allclose(steps.fisher_information(rate=2, hours=3), [[1.5]])
    steps = eb.derive(eb.fit("failures ~ Poisson(x * `a b` / 10)", data).family)
    assert_allclose(steps.fisher_information(x=2, exposure=3), [[1.5]])
    assert "`" not in str(steps)
    assert "* 1" not in str(eb.derive(eb.fit("failures ~ Poisson(rate)", data).family))
    assert np.isclose(eb.fit(steps, data)["x"].mean(), 3.5 / 0.3)
