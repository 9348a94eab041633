import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula

CASES = json.loads((Path(__file__).parents[2] / "cases" / "densities.json").read_text())
LINE, POSITIVE, UNIT = (-np.inf, np.inf), (0, np.inf), (0, 1)
TAILS = np.logspace(-15, -2, 40)
U = np.concatenate([TAILS, np.linspace(0.011, 0.989, 397), 1 - TAILS[::-1]])


def as_callable(formula):
    tree = parse_formula(formula)
    return lambda x: evaluate(tree, {"x": x})


@pytest.mark.parametrize("wrap", [str, as_callable], ids=["formula", "callable"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["density"])
def test_reference_densities(case, wrap):
    if "refused" in case or (wrap is as_callable and "flows" in case["name"]):
        with pytest.raises(eb.InvalidDensityError, match=case.get("refused", "log=True")):
            eb.from_density(wrap(case["density"]), case["support"])
        return
    dist = eb.from_density(wrap(case["density"]), case["support"])
    for row in case["quantiles"]:
        assert row["at_least"] <= dist.icdf(row["u"]) <= row["at_most"]
    assert dist.u_error < 1e-12


SMOOTH = [
    ("exp(-x**2/2)", LINE, stats.norm()),
    ("x**1.5*exp(-x)", POSITIVE, stats.gamma(2.5)),
    ("x**-0.9*exp(-x)", POSITIVE, stats.gamma(0.1)),
    ("1/(1+x**2)", LINE, stats.cauchy()),
    ("(1+x**2/3)**-2", LINE, stats.t(3)),
    ("x**4*(1-x)**2", UNIT, stats.beta(5, 3)),
    ("x**-0.3*(1-x)**-0.9", UNIT, stats.beta(0.7, 0.1)),
    ("exp(-log(x)**2/18)/x", POSITIVE, stats.lognorm(3)),
    ("exp(-x)/(1+exp(-x))**2", LINE, stats.logistic()),
    ("exp(-x-exp(-x))", LINE, stats.gumbel_r()),
    ("1/cosh(x)", LINE, stats.hypsecant()),
    ("x**-1.5*exp(-1/(2*x))", POSITIVE, stats.levy()),
    ("x**-4*exp(-1/x)", POSITIVE, stats.invgamma(3)),
    ("x**-1.1", (1, np.inf), stats.pareto(0.1)),
    ("exp(-x/1e20)", POSITIVE, stats.expon(scale=1e20)),
    ("x**-0.5*exp(-sqrt(x))", POSITIVE, stats.weibull_min(0.5)),
    ("exp(-abs(x-0.3))", LINE, stats.laplace(0.3)),
    ("1", (-2, 7), stats.uniform(-2, 9)),
]


def assert_u_error(dist, cdf, limit):
    """Within `limit` of u, at the quantile or at a float next to it."""
    x = dist.icdf(U)
    below, above = cdf(x - 3 * np.spacing(np.abs(x))), cdf(x + 3 * np.spacing(np.abs(x)))
    assert max(np.max(below - U), np.max(U - above)) <= limit
    assert np.all(np.diff(x) >= 0)


@pytest.mark.parametrize("wrap", [str, as_callable], ids=["formula", "callable"])
@pytest.mark.parametrize(("formula", "support", "known"), SMOOTH, ids=[x[0] for x in SMOOTH])
def test_accuracy_in_u_and_in_the_tails(formula, support, known, wrap):
    dist = eb.from_density(wrap(formula), support)
    assert dist.u_error <= 1e-12
    assert_u_error(dist, known.cdf, dist.u_error)
    assert_allclose(dist.icdf(TAILS), known.ppf(TAILS), rtol=1e-9)
    assert_allclose(dist.iccdf(TAILS), known.isf(TAILS), rtol=1e-9)
    x = known.ppf([0.001, 0.4, 0.9])
    assert_allclose(dist.logpdf(x), known.logpdf(x), atol=1e-11)
    assert_allclose([dist.cdf(x), dist.ccdf(x)], [known.cdf(x), known.sf(x)], rtol=1e-10)
    assert_allclose(dist.entropy(), known.entropy(), rtol=1e-9)
    mean, variance = known.stats()
    assert_allclose(dist.mean(), mean, rtol=1e-10, atol=1e-12)
    assert_allclose(dist.variance(), variance if np.isfinite(mean) else abs(mean), rtol=1e-10)


def mixture(*parts):
    total = sum(weight for weight, _ in parts)
    return lambda x: sum(weight * dist.cdf(x) for weight, dist in parts) / total


N = stats.norm
STRUCTURED = [
    ("exp(-x**2/2) + exp(-(x+1e7)**2/2)", LINE, mixture((1, N()), (1, N(-1e7)))),
    ("exp(-x**2/2) + 1e8*exp(-((x-pi)*1e8)**2/2)", LINE, mixture((1, N()), (1, N(np.pi, 1e-8)))),
    ("exp(-x**2/2) + 1e-7*exp(-(x-4321)**2/2)", LINE, mixture((1, N()), (1e-7, N(4321)))),
    ("exp(-x**2/2) + 1e3*exp(-5e5*x**2+3e6*x-4.5e6)", LINE, mixture((1, N()), (1, N(3, 1e-3)))),
    (
        "exp(-x) + 1e6*exp(-(1e6*log(x/5))**2/2)/(x*sqrt(2*pi))",
        POSITIVE,
        mixture((1, stats.expon()), (1, stats.lognorm(1e-6, scale=5))),
    ),
    (
        "exp(-x) + x**99999*exp(-x)/gamma(100000)",
        POSITIVE,
        mixture((1, stats.expon()), (1, stats.gamma(1e5))),
    ),
    (
        "1/(1+x**2) + 1e-5/(1e-10+(x-40)**2)",
        LINE,
        mixture((1, stats.cauchy()), (1, stats.cauchy(40, 1e-5))),
    ),
    (
        "exp(-x) + 2**20*(abs(x-77) < 2**-21)",
        POSITIVE,
        mixture((1, stats.expon()), (1, stats.uniform(77 - 2**-21, 2**-20))),
    ),
    (
        "+".join(f"exp(-(x-{k**3})**2/2)" for k in range(30)),
        LINE,
        mixture(*((1, N(k**3)) for k in range(30))),
    ),
    ("x**50000*(1-x)**950000", UNIT, stats.beta(50001, 950001).cdf),
    ("x**-0.99*exp(-x)", POSITIVE, lambda x: special.gammainc(0.01, x.clip(0))),
    ("(abs(x)<1)*sqrt(1-x**2)", LINE, stats.semicircular.cdf),
    ("max(0, 1-abs(x))", LINE, stats.triang(0.5, -1, 2).cdf),
    ("1/sqrt(1-x**2)", (-1, 1), lambda x: np.arcsin(x.clip(-1, 1)) / np.pi + 0.5),
    ("abs(x-0.3)**-0.8*exp(-abs(x-0.3))", LINE, stats.dgamma(0.2, 0.3).cdf),
    ("-log(x)", UNIT, lambda x: x - special.xlogy(x, np.abs(x))),
    ("x**2-2*x+1", (0, 2), lambda x: ((x - 1) ** 3 + 1) / 2),
    ("exp(-x**2/2)*(1+erf(5*x/sqrt(2)))", LINE, stats.skewnorm(5).cdf),
    ("1/(1+exp(-x))/(1+exp(x))", LINE, stats.logistic.cdf),
    ("exp(x)/(1+exp(x))/x**2", (800, np.inf), stats.pareto(1, scale=800).cdf),
    ("(1-cos(x))/x**2*(x<1e-6)", UNIT, stats.uniform(0, 1e-6).cdf),
    ("x*exp(-(x**2+9)/2)*besseli(0, 3*x)", POSITIVE, stats.rice(3).cdf),
    (
        "exp(-x)*(1+sin(5*x))",
        POSITIVE,
        lambda x: 1 - np.exp(-x) * (26 + np.sin(5 * x) + 5 * np.cos(5 * x)) / 31,
    ),
]


@pytest.mark.parametrize(
    ("formula", "support", "cdf"), STRUCTURED, ids=[x[0][:50] for x in STRUCTURED]
)
def test_a_formulas_structure_reveals_its_mass(formula, support, cdf):
    dist = eb.from_density(formula, support)
    assert dist.u_error <= 1e-11
    assert_u_error(dist, cdf, 2e-12)


@pytest.mark.parametrize("wrap", [str, as_callable], ids=["formula", "callable"])
@pytest.mark.parametrize(
    ("formula", "support", "constant"),
    [
        ("x**3/(exp(x)-1)", "(0, inf)", np.pi**4 / 15),
        ("x/(exp(x)-1)", "(0, inf)", np.pi**2 / 6),
        ("1/sqrt(sin(x))", "(0, pi)", special.beta(0.25, 0.5)),
        ("exp(200*cos(x-1))", "(-pi, pi)", 2 * np.pi * special.i0(200)),
        ("exp(-1/(1-x**2))", "(-1, 1)", 0.4439938161680794),
        ("abs(sin(x))*exp(-x)", "(0, inf)", 0.5 / np.tanh(np.pi / 2)),
        ("abs(x-0.3)**-0.5", "(0, 1)", 2 * 0.3**0.5 + 2 * 0.7**0.5),
        ("(sin(x)/x)**2", "(-30, 30)", 2 * special.sici(60)[0] - np.sin(30) ** 2 / 15),
        ("x**2/(1+x**4)", "(-inf, inf)", np.pi / 2**0.5),
        ("log(1+x**-2)", "(0, 1e3)", 1e3 * np.log1p(1e-6) + 2 * np.arctan(1e3)),
        ("(x>5)*exp(-x)", "(0, inf)", np.exp(-5)),
        ("exp(x/1e20)", "(-inf, 0)", 1e20),
        ("x**-x", "(0, 1)", 1.2912859970626636),
    ],
)
def test_normalising_constants(formula, support, constant, wrap):
    assert_allclose(
        eb.from_density(wrap(formula), support).normalising_constant, constant, rtol=5e-11
    )


def test_a_log_density_may_be_far_outside_the_range_of_floats():
    for density in ("500*log(x) + 9500*log(1-x)", lambda x: 500 * np.log(x) + 9500 * np.log1p(-x)):
        dist = eb.from_density(density, UNIT, log=True)
        assert_allclose(dist.log_normalising_constant, special.betaln(501, 9501), rtol=1e-13)
        assert_u_error(dist, stats.beta(501, 9501).cdf, 1e-12)


@pytest.mark.parametrize(
    ("mode", "width"), [(20, 1), (-333, 0.5), (1234.5, 1), (3e-5, 1e-7), (4e8, 1e6)]
)
def test_a_callables_far_mode_is_found(mode, width):
    dist = eb.from_density(lambda x: N.pdf(x) + N.pdf(x, mode, width))
    assert_u_error(dist, mixture((1, N()), (1, N(mode, width))), 1e-12)


def test_points_reveal_a_callables_spike():
    dist = eb.from_density(lambda x: N.pdf(x) + N.pdf(x, 2.1234, 1e-9), points=[2.1234])
    assert_u_error(dist, mixture((1, N()), (1, N(2.1234, 1e-9))), 1e-12)


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.floats(-8, 8), st.floats(-7, 0), st.floats(-6, 0)), min_size=1, max_size=4
    )
)
def test_random_mixtures(parts):
    parts = [(10**w, float(np.sinh(2 * m)), float(np.cosh(2 * m)) * 10**s) for m, s, w in parts]
    formula = " + ".join(f"{w / s!r}*exp(-((x-{m!r})/{s!r})**2/2)" for w, m, s in parts)
    assert_u_error(eb.from_density(formula), mixture(*((w, N(m, s)) for w, m, s in parts)), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [str, as_callable], ids=["formula", "callable"])
@pytest.mark.parametrize(
    ("formula", "support", "message"),
    [
        ("x/(1+x**2)", POSITIVE, "not integrable.*x → inf"),
        ("x**3/(1+x**4)", POSITIVE, "not integrable.*x → inf"),
        ("x**-0.999", (1, np.inf), r"not integrable.*\|x\|\*\*-0.999 "),
        ("x**-1.001", UNIT, "not integrable.*x → 0"),
        ("1/(1-x)", UNIT, "not integrable.*x → 1"),
        ("1/abs(x-0.3)", UNIT, "not integrable.*x → 0.3"),
        ("1/(x-0.3)**2", UNIT, "not integrable.*x → 0.3"),
        ("tan(x)", (0, np.pi / 2), "not integrable.*x → 1.57"),
        ("1/(x*log(x))", (2, np.inf), "not integrable.*x → inf"),
        ("(2+sin(x))/x", (1, np.inf), "not integrable.*x → inf"),
        ("exp(-x**2) + 1e-40/(1+abs(x))", LINE, "not integrable"),
        ("exp(x)", POSITIVE, "not integrable|infinite at"),
        ("exp(-x)", LINE, "not integrable|infinite at"),
        ("exp(1/x)", UNIT, "not integrable|infinite at"),
        ("x", (-1, 2), "negative at x = -"),
        ("-exp(-x**2)", LINE, "negative"),
        ("(1-x/50)*exp(-x)", POSITIVE, "negative"),
        ("x**2-2*x+0.9999", (0, 2), "negative at x = (0.99|1)"),
        ("sqrt(1-x**2)", (-2, 2), "(undefined|not a number) at x = -?1"),
        ("sqrt(5000-x)", (0, 6000), "(undefined|not a number) at x = 50"),
        ("0", UNIT, "no mass"),
        ("x > 2", UNIT, "no mass"),
        ("0*x", LINE, "no mass"),
    ],
)
def test_invalid_densities_are_refused_saying_where(formula, support, message, wrap):
    with pytest.raises(eb.InvalidDensityError, match=message):
        eb.from_density(wrap(formula), support)


@pytest.mark.parametrize(
    ("density", "support"),
    [
        ("x**-1.01", (1, np.inf)),
        ("1/(x*log(x)**2)", (2, np.inf)),
        ("1/(x*log(x)**2)", (0, 0.5)),
        ("(sin(x)/x)**2", LINE),
        ("exp(-(x-1e17)**2)", LINE),
        (lambda x: 1 + np.random.default_rng(0).normal(0, 1e-6, x.shape), UNIT),
        (lambda x: np.exp(-x * x).astype(np.float32), LINE),
    ],
)
def test_an_error_bound_that_cannot_be_reached_is_refused(density, support):
    with pytest.raises(eb.AccuracyError):
        eb.from_density(density, support).icdf(0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"density": "exp(-y)"}, "uses 'y'; its only variable is x"),
        ({"density": "e**x"}, r"exp\(x\)"),
        ({"density": "9**9**9"}, "not a real number"),
        ({"density": 3}, "formula in x, or a function"),
        ({"density": lambda x: 1.0 if x > 0 else 0.0}, "must be vectorised"),
        ({"density": lambda x: x[:2]}, "one real number for each point"),
        ({"density": "x", "support": (1, 0)}, "empty"),
        ({"density": "x", "support": "0 to 1"}, "cannot read the support"),
        ({"density": "x", "support": "(0, theta)"}, "uses 'theta'"),
        ({"density": "x", "support": "0.5..3"}, "whole numbers"),
        ({"density": "x", "support": (0, 1, 2)}, "cannot read the support"),
        ({"density": "x", "support": (0, np.nan)}, "support"),
        ({"density": "x", "support": UNIT, "points": [2]}, "outside the support"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.from_density(**arguments)


def test_far_tails_keep_their_relative_accuracy():
    dist = eb.from_density("exp(-x**2/2)")
    p = np.array([1e-20, 1e-100, 1e-250])
    assert_allclose(
        [dist.icdf(p), dist.iccdf(p)], [special.ndtri(p), -special.ndtri(p)], rtol=1e-10
    )
    assert_allclose(dist.ccdf([10, 30]), N.sf([10, 30]), rtol=1e-9)
    assert_array_equal(dist.icdf([0, 1]), LINE)
    assert_allclose(eb.from_density("1/(1+x**2)").iccdf(1e-290), 1e290 / np.pi, rtol=1e-9)


@pytest.mark.parametrize("wrap", [str, as_callable], ids=["formula", "callable"])
@pytest.mark.parametrize(
    ("formula", "mean", "variance"),
    [
        ("x**-2", np.inf, np.inf),
        ("x**-2.01", 101, np.inf),
        ("x**-3", 2, np.inf),
        ("x**-3.01", 2.01 / 1.01, 201 - (2.01 / 1.01) ** 2),
    ],
)
def test_moments_on_the_edge_of_existence(formula, mean, variance, wrap):
    dist = eb.from_density(wrap(formula), (1, np.inf))
    assert_allclose([dist.mean(), dist.variance()], [mean, variance], rtol=1e-9)


def test_regions_and_modes():
    dist = eb.from_density("exp(-x**2/2) + exp(-(x-20)**2/2)")
    z = special.ndtri(0.95)
    assert_allclose(dist.highest_density_region(0.9), [(-z, z), (20 - z, 20 + z)], rtol=1e-9)
    with pytest.raises(eb.ModelError, match="not one interval"):
        dist.hdi(0.9)
    for formula, support, region, mode in [
        ("1 - x", UNIT, [(0, 0.9)], 0),
        ("1", UNIT, [(0.005, 0.995)], 0.5),
        ("abs(x)**-0.5", (-1, 1), [(-0.9801, 0.9801)], 0),
        ("abs(x-3)**-0.5", (2, 4), [(3 - 0.9801, 3.9801)], 3),
        ("(x*(1-x))**-0.5", UNIT, eb.Beta(0.5, 0.5).highest_density_region(0.99), np.nan),
        ("x**2*exp(-x)", POSITIVE, [eb.Gamma(3).hdi(0.99)], 2),
    ]:
        dist = eb.from_density(formula, support)
        assert_allclose(dist.highest_density_region(0.99), region, rtol=1e-9)
        assert_allclose(dist.mode(), mode, rtol=1e-7)
    gap = eb.from_density("(x<1) + (x>2)", (0, 3)).highest_density_region(0.9)
    assert_allclose(gap, [(0.05, 0.95), (2.05, 2.95)], rtol=1e-9)


def test_the_formula_for_the_inverse_and_its_steps():
    dist = eb.from_density("3*x**2", UNIT)
    assert str(dist.icdf_formula) == "u**(1/3)"
    assert str(dist).index("x**3") < str(dist).index("u**(1/3)")
    assert eb.from_density(lambda x: x, UNIT).icdf_formula is None
    assert "constant 0.5, u-error" in str(eb.from_density(lambda x: x, UNIT))


@pytest.mark.parametrize("support", ["(0, inf)", "0..inf"])
@pytest.mark.parametrize("density", ["x*exp(-x)", special.exp2, lambda x: np.exp(-x)])
def test_a_pickled_copy_gives_the_same_answers(density, support):
    dist = eb.from_density(
        density, support if density is not special.exp2 else support.replace("inf", "9")
    )
    draws = dist.sample(100, rng=1)
    copy = pickle.loads(pickle.dumps(dist))
    assert_array_equal(copy.sample(100, rng=1), draws)
    assert (copy.mean(), copy.iccdf(1e-40)) == (dist.mean(), dist.iccdf(1e-40))
