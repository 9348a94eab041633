"""Closed-form inversion, against SciPy's distributions and the reference quantiles."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from exactbayes.formulas.parser import parse_formula
from exactbayes.symbolic.inversion.working import invert_symbolically

INF, PI = math.inf, math.pi
x, u = sp.symbols("x u")
LEVELS = [1e-7, 0.013, 0.2, 0.47, 0.61, 0.93, 1 - 1e-7]


def truncated(whole, lower, upper):
    start, mass = whole.cdf(lower), whole.cdf(upper) - whole.cdf(lower)
    return SimpleNamespace(
        cdf=lambda x: (whole.cdf(x) - start) / mass,
        ppf=lambda u: whole.ppf(start + u * mass),
        support=lambda: (lower, upper),
    )


def steps_for(text, reference, kind="density"):
    lower, upper = map(float, reference.support())
    formula = parse_formula(text)
    return invert_symbolically(formula, kind, lower, upper, reference.cdf, reference.ppf)


def histogram(masses, edges):
    return stats.rv_histogram((np.array(masses), np.array(edges)), density=False)


DENSITIES = {
    "1": stats.uniform(-2, 5),
    "x**1.23456789": stats.powerlaw(2.23456789),
    "x**1e9": stats.powerlaw(1e9 + 1),
    "x**2": truncated(stats.powerlaw(3), 1 / 3, 0.9),
    "exp(-2.5*x)": stats.expon(scale=0.4),
    "exp(-x)": stats.truncexpon(3, loc=2),
    "2**(-1e9*x)": stats.expon(scale=1e-9 / math.log(2)),
    "x*exp(-x**2/8)": stats.rayleigh(scale=2),
    "(x/3)**0.7*exp(-(x/3)**1.7)": stats.weibull_min(1.7, scale=3),
    "x**-1.1": stats.pareto(0.1),
    "(1+x/2)**-4.5": stats.lomax(3.5, scale=2),
    "1/(1+x**2)": stats.cauchy(),
    "1/(4+(x-1)**2)": truncated(stats.cauchy(1, 2), -1, 5),
    "exp(-x)/(1+exp(-x))**2": stats.logistic(),
    "1/cosh(x/2)**2": stats.logistic(),
    "1/cosh(x)": stats.hypsecant(),
    "exp(-x-exp(-x))": stats.gumbel_r(),
    "exp(-(x-1)/2)*exp(-exp(-(x-1)/2))": stats.gumbel_r(1, 2),
    "exp(x)*exp(-2*(exp(x)-1))": stats.gompertz(2),
    "x**-3.5*exp(-x**-2.5)": stats.invweibull(2.5),
    "x**2/(1+x**3)**2": stats.fisk(3),
    "x**1.5*(1-x**2.5)**4": SimpleNamespace(
        cdf=lambda x: stats.beta.cdf(x**2.5, 1, 5),
        ppf=lambda u: stats.beta.ppf(u, 1, 5) ** 0.4,
        support=lambda: (0, 1),
    ),
    "(x*(1-x))**-0.5": stats.arcsine(),
    "x**-0.5*(1-x)**-0.5": stats.arcsine(),
    "(1-x)**-0.9": stats.beta(1, 0.1),
    "sin(x)": stats.anglit(PI / 2, 2),
    "cos(x)": stats.anglit(0, 2),
    "1-x": stats.beta(1, 2),
    "1+2*x": truncated(stats.powerlaw(2, loc=-0.5, scale=2), 0, 1),
    "-x": stats.beta(1, 2, loc=-1),
    "6*x*(1-x)": stats.beta(2, 2),
    "1/x": stats.loguniform(1, 10),
    "-1/(x-20)": SimpleNamespace(
        cdf=lambda x: stats.loguniform.sf(20 - x, 1, 10),
        ppf=lambda u: 20 - stats.loguniform.isf(u, 1, 10),
        support=lambda: (10, 19),
    ),
    "(2+x**2)**-1.5": stats.t(2),
    "x**-1.5*exp(-1/(2*x))": stats.levy(),
    "x**-3*exp(-1/x)": stats.invgamma(2),
    "exp(-x**2/2)": stats.norm(),
    "exp(-x**2/18)": stats.halfnorm(scale=3),
    "exp(-(x-1)**2/8)": stats.truncnorm(-1, 2, loc=1, scale=2),
    "exp(-(x-1e6)**2/2)": stats.norm(1e6),
    "exp(-(x*1e12)**2/2)": stats.norm(scale=1e-12),
    "exp(-(log(x)-1)**2/2)/x": stats.lognorm(1, scale=math.e),
    "x*exp(-x)": stats.gamma(2),
    "x*exp(-3*x)": stats.gamma(2, scale=1 / 3),
    "min(x, 1-x)": stats.triang(0.5),
    "exp(-abs(x))": stats.laplace(),
    "1+9*(x>0.25)": histogram([0.25, 7.5], [0, 0.25, 1]),
    "(x<1)+(x>2)": histogram([1, 0, 1], [0, 1, 2, 3]),
    "(1<x**2<4)+1": histogram([1, 2, 1], [0, 1, 2, 3]),
}
CASES = [
    *((text, reference, "density") for text, reference in DENSITIES.items()),
    ("-x**2/2", stats.norm(), "log density"),
    ("log(x) - x**2/2", stats.rayleigh(), "log density"),
    ("1e9*log(x)", stats.powerlaw(1e9 + 1), "log density"),
    ("log(x > 1) - x", truncated(stats.expon(1), 0, INF), "log density"),
    ("1 - exp(-x**2)", truncated(stats.weibull_min(2), 0.5, 2), "cdf"),
    ("atan(x)", stats.cauchy(), "cdf"),
    ("x/(1+x)", stats.lomax(1), "cdf"),
    ("exp(x)/(1+exp(x))", stats.logistic(), "cdf"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("text", "reference", "kind"), CASES, ids=[case[0] for case in CASES])
def test_textbook_distributions_invert(text, reference, kind):
    steps = pickle.loads(pickle.dumps(steps_for(text, reference, kind)))
    assert steps.icdf.free_symbols == {u}
    assert steps.cdf.free_symbols == {x}
    for level in LEVELS:
        quantile = float(steps.icdf.subs(u, sp.Float(level, 30)))
        assert quantile == pytest.approx(reference.ppf(level), rel=1e-7, abs=0)
    point = float(reference.ppf(0.3))
    assert float(steps.cdf.subs(x, sp.Float(point, 30))) == pytest.approx(reference.cdf(point))
    assert max(map(len, steps.lines())) <= 80


def test_the_cubic_shows_its_steps():
    steps = steps_for("3*x**2", stats.powerlaw(3))
    assert (steps.constant, steps.cdf, steps.icdf) == (1, x**3, u ** sp.Rational(1, 3))
    assert steps.lines() == [
        "Density      f(x) = 3 * x**2 on (0, 1)",
        "Normalise    Z = integral of f over the interval = 1",
        "CDF          F(x) = (integral of f up to x)/Z = x**3",
        "Invert       F(x) = u gives x = u**(1/3)",
        "Sample       draw u uniformly from (0, 1) and return that x",
    ]


@pytest.mark.parametrize(
    ("text", "constant"),
    [("exp(-x**2/2)", sp.sqrt(2 * sp.pi)), ("sin(x)", 2), ("(x*(1-x))**-0.5", sp.pi)],
)
def test_the_normalising_constant_is_exact(text, constant):
    assert steps_for(text, DENSITIES[text]).constant == constant


def test_a_constant_too_long_to_print_is_not_shown():
    steps = steps_for("1e300*" * 20 + "x", stats.powerlaw(2))
    assert "no closed form" in steps.lines()[-1]


def test_the_lower_lambert_branch_is_chosen():
    (lambert,) = steps_for("x*exp(-x)", stats.gamma(2)).icdf.atoms(sp.LambertW)
    assert lambert.args[1] == -1


@pytest.mark.parametrize("reference", [stats.expon(scale=1 + 1e-8), stats.truncexpon(21)])
def test_a_formula_that_disagrees_slightly_is_dropped(reference):
    steps = invert_symbolically(
        parse_formula("exp(-x)"), "density", 0, INF, reference.cdf, reference.ppf
    )
    assert steps.cdf is None
    assert steps.icdf is None
    assert "no closed form" in steps.lines()[-1]


@pytest.mark.parametrize("shape", [0.05, 3, 501])
def test_a_cdf_is_kept_when_it_does_not_invert(shape):
    reference = stats.gamma(shape)
    steps = steps_for(f"x**{shape - 1}*exp(-x)", reference)
    assert steps.icdf is None
    assert float(steps.cdf.subs(x, reference.ppf(0.3))) == pytest.approx(0.3)
    assert "no closed form" in steps.lines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "reference"),
    [("x**500*(1-x)**9500", stats.beta(501, 9501)), ("exp(2*cos(x))", stats.vonmises_line(2))],
)
def test_hopeless_integrals_end(text, reference):
    assert steps_for(text, reference).icdf is None
