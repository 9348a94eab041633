import json
import math
import pickle
import re
from functools import cache
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from symbolic.literature import BINOMIAL, LITERATURE, MIXTURE, NORMAL, STUDENT, P, R, U, derived

from exactbayes.errors import AccuracyError, ModelError, NotRegularError
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula
from exactbayes.symbolic.expressions.conversion import to_sympy
from exactbayes.symbolic.inversion.values import value_of
from exactbayes.symbolic.likelihood.probes import ends_at, observations, point, probes

CASES = json.loads((Path(__file__).parents[1] / "cases" / "likelihoods.json").read_text())


@cache
def known(name):
    return LITERATURE[name].derive()


def at_values(formula, at):
    return float(formula.subs({symbol: at[symbol.name] for symbol in formula.free_symbols}))


def fresh_point(derivation):
    """One that the derivation did not check itself at."""
    return point(probes(derivation.likelihood, 60), 59)


def mpmath_information(derivation, at):
    likelihood = derivation.likelihood
    symbols = {name: sp.Symbol(name) for name in ["x", *at]}
    density = to_sympy(likelihood.density, symbols)

    def f(x, name=None, step=0):
        values = {"x": x, **{k: mpmath.mpf(v) + step * (k == name) for k, v in at.items()}}
        return value_of(density, {symbols[k]: v for k, v in values.items()}, 40)

    @cache
    def roots(x):
        step, height = mpmath.mpf("1e-12"), f(x)
        slopes = [(f(x, k, step) - f(x, k, -step)) / (2 * step) for k in likelihood.names]
        return [slope / mpmath.sqrt(height) if height else 0 for slope in slopes]

    lower, upper = ends_at(likelihood, at)

    def entry(i, j):
        def term(x):
            return roots(x)[i] * roots(x)[j]

        if likelihood.integers:
            head = mpmath.fsum(term(x) for x in range(int(lower), int(min(upper, 700)) + 1))
            # The midpoint rule, read backwards, gives what is left of a heavy tail.
            heavy = upper > 700 and abs(term(700)) > 1e-20
            return head + (mpmath.quad(term, [700.5, 3e3, 3e4, 1e6], maxdegree=3) if heavy else 0)
        cuts = np.unique(np.clip([-15, -2, 0, 1, 2, 4, 15], lower, upper))
        return mpmath.quad(term, cuts, maxdegree=4)

    size = range(len(likelihood.names))
    return np.array([[float(entry(i, j)) for j in size] for i in size])


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_cases(case):
    derivation = derived(case["density"], case["x"], case["params"])
    assert (derivation.exponential_family is not None) == case["exponential_family"]
    assert (derivation.obstruction is None) == case["exponential_family"]
    assert max(map(len, derivation.text().splitlines())) <= 80
    if not case["regular"]:
        with pytest.raises(NotRegularError, match="support of x depends on theta"):
            _ = derivation.jeffreys
        return
    prior = derivation.jeffreys
    assert prior.is_proper is case["jeffreys_proper"]
    for row in case["points"]:
        at, expected = row["at"], pytest.approx(row["sqrt_det_fisher"], rel=1e-9)
        assert prior.kernel(**at) == expected
        assert np.exp(prior.log_kernel(at)) == expected
        assert np.sqrt(np.linalg.det(derivation.fisher_information(**at))) == expected
        assert prior.formula is None or at_values(prior.formula, at) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", LITERATURE)
def test_literature(name):
    case, derivation = LITERATURE[name], known(name)
    form, prior, at = derivation.exponential_family, derivation.jeffreys, fresh_point(derivation)
    assert (len(form.t) if form else 0) == case.statistics
    assert (derivation.conjugate_prior.name if form else None) == case.conjugate
    assert prior.is_proper is case.proper
    if case.root_determinant:
        expected = evaluate(parse_formula(case.root_determinant), at)
    else:
        expected = np.sqrt(np.linalg.det(mpmath_information(derivation, at)))
    assert prior.kernel(**at) == pytest.approx(expected, rel=1e-9)
    if prior.tree is not None:
        other = at | {k: probes(derivation.likelihood, 1)[k][0] for k in case.parameters}
        ratios = [evaluate(prior.tree, values) / prior.kernel(**values) for values in (at, other)]
        assert 0 < ratios[0] == pytest.approx(ratios[1], rel=1e-9)
    assert all(len(row) <= 80 and row == row.rstrip() for row in derivation.text().splitlines())


@pytest.mark.parametrize("name", [name for name, case in LITERATURE.items() if case.statistics])
def test_the_form_is_the_density_and_the_update_is_bayes_rule(name):
    derivation = known(name)
    likelihood, form, prior = (
        derivation.likelihood,
        derivation.exponential_family,
        derivation.conjugate_prior,
    )
    at = fresh_point(derivation)
    at["x"] = float(observations(likelihood, at, np.array(0.3)))
    density = evaluate(likelihood.density, at)
    product = form.h * form.g * sp.exp(sum(t * c for t, c in zip(form.t, form.c, strict=True)))
    assert at_values(product, at) == pytest.approx(density, rel=1e-12)
    assert form.is_curved == (len(form.t) > len(likelihood.names))
    before = {prior.d.name: 2.5} | {b.name: 0.7 + k for k, b in enumerate(prior.b)}
    after = {prior.d.name: 3.5} | {
        b.name: before[b.name] + at_values(t, at) for b, t in zip(prior.b, form.t, strict=True)
    }
    ratio = at_values(prior.formula, at | after) / at_values(prior.formula, at | before)
    assert ratio * at_values(form.h, at) == pytest.approx(density, rel=1e-12)


def test_a_named_prior_has_the_arguments_that_its_jacobian_gives():
    named = known("Rayleigh").conjugate_prior.known
    b, d = sp.symbols("b d")
    # s**(-2d) exp(-b/(2 s**2)) ds = v**(-d - 1/2) exp(-b/(2v)) dv/2
    assert named.arguments == {"shape": d - sp.S.Half, "scale": b / 2}


def test_results_are_in_plain_symbols_and_constants_drop_out_of_the_tree():
    prior = known("binomial").jeffreys
    assert prior.formula.subs("p", 0.5).subs("n", 9) == pytest.approx(6)
    assert evaluate(prior.tree, {"p": 0.5}) == pytest.approx(2)
    assert prior.name == "Beta(1/2, 1/2)"
    assert known("binomial").symbols["p"].is_positive


def test_the_joint_and_independence_priors_differ_for_a_normal():
    normal, s = derived(NORMAL, R, {"mu": R, "s": P}), sp.Symbol("s")
    assert set(normal.information.standard) == set(normal.likelihood.names)
    assert len(known("inverse gamma").information.standard) == 1
    assert normal.jeffreys.formula == sp.sqrt(2) / s**2
    assert normal.independence_jeffreys.formula == 1 / s
    assert "differs from the joint prior: 1/s here, against 1/s**2 there" in normal.text(200)


def test_a_numerical_independence_prior_drops_the_other_parameters_factors():
    prior = derived(STUDENT, R, {"mu": R, "s": P, "nu": P}).independence_jeffreys
    s, nu = np.array([0.5, 2.0, 7.0]), np.array([1.0, 4.0, 30.0])
    trigamma = [float(mpmath.psi(1, v / 2) - mpmath.psi(1, (v + 1) / 2)) for v in nu]
    own = np.array(trigamma) / 4 - (nu + 5) / (2 * nu * (nu + 1) * (nu + 3))
    gap = prior.log_kernel({"mu": 3 * s, "s": s, "nu": nu}) - np.log(np.sqrt(own) / s)
    assert np.ptp(gap) < 1e-9


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("Lomax", {"a": 0.05, "s": 1e-8}),
        ("beta", {"a": 0.02, "b": 0.05}),
        ("beta", {"a": 3e4, "b": 20.0}),
        ("log-normal", {"mu": 40.0, "s": 1e-3}),
        ("normal by precision", {"mu": 1e9, "t": 1e6}),
        ("Poisson with exposure", {"r": 1e5, "t": 3.0}),
        ("binomial", {"p": 0.999, "n": 1e5}),
        ("binomial", {"p": 0.5, "n": 401.0}),
        ("geometric by mean", {"m": 1e7}),
    ],
)
def test_quadrature_holds_at_extreme_values(name, at):
    derivation = known(name)
    numerical = derivation.information.numerical({k: np.array([x]) for k, x in at.items()})[0]
    exact = derivation.fisher_information(**at)
    assert np.all(np.abs(numerical - exact) < 1e-9 * np.sqrt(np.outer(*[np.diag(exact)] * 2)))


def test_a_formula_that_cancels_is_evaluated_with_more_digits():
    prior = derived("r**x/(factorial(x)*(exp(r)-1))", "1..inf", {"r": P}).jeffreys
    assert prior.kernel(r=1e-70) == pytest.approx(math.sqrt(0.5e70), rel=1e-12)
    logs = prior.log_kernel({"r": np.array([1e-14, 1e-200, 1e5, -1.0])})
    assert logs == pytest.approx(np.log([0.5e14, 0.5e200, 1e-5, np.nan]) / 2, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("density", "x", "parameters", "message"),
    [
        ("exp(-r*x)", P, {"r": P}, r"integrates to 0\.\d+ over x at r = "),
        ("r**x/factorial(x)", "0..inf", {"r": P}, "sums to"),
        ("r/(1+x)", P, {"r": P}, "at r = .* no density that integrates to 1"),
        ("(1+a*x)/2", "(-1, 1)", {"a": P}, "negative at x = -"),
        ("1/a", "(a, 0)", {"a": P}, "empty"),
    ],
)
def test_what_is_not_a_density_is_refused(density, x, parameters, message):
    with pytest.raises(ModelError, match=message):
        derived(density, x, parameters)


@pytest.mark.parametrize(
    ("density", "x", "parameters", "message"),
    [
        ("1/(b-a)", "(a, b)", {"a": R, "b": R}, "depends on a and b"),
        ("(x<t)/t", P, {"t": P}, "depends on t, through x < t"),
        ("(x>m)*exp(m-x)", R, {"m": R}, "depends on m"),
        ("max(0, 1-abs(x-m))", R, {"m": R}, "depends on m"),
        ("(1+(x<t))/(1+t)", U, {"t": U}, "jumps"),
        ("1/n", "1..n", {"n": "1..inf"}, "depends on n"),
        ("a*b*exp(-a*b*x)", P, {"a": P, "b": P}, "singular"),
        ("exp(-abs(x-m))/(2*sqrt(pi*abs(x-m)))", R, {"m": R}, "not finite"),
    ],
)
def test_an_irregular_family_has_no_jeffreys_prior_but_still_prints(
    density, x, parameters, message
):
    derivation = derived(density, x, parameters)
    with pytest.raises(NotRegularError, match=message):
        _ = derivation.jeffreys
    assert message in derivation.text(500)
    assert "Jeffreys" in derivation.latex()


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ({"p": 1.5, "n": 3}, r"p = 1.5; it must lie in its range, \(0, 1\)"),
        ({"p": 0.5, "n": 2.5}, "n = 2.5"),
        ({"p": 0.5}, "'n' has no value"),
        ({"q": 0.5}, "'q' is not a parameter"),
        ({"p": [0.1, 0.2], "n": 3}, "single number"),
    ],
)
def test_values_are_checked(at, message):
    for function in (known("binomial").fisher_information, known("binomial").jeffreys.kernel):
        with pytest.raises(ModelError, match=message):
            function(**at)


def test_information_that_cannot_be_certified_is_refused():
    with pytest.raises(AccuracyError, match="could not be computed"):
        known("Kumaraswamy").fisher_information(a=1e-9, b=1e-9)


@pytest.mark.parametrize("name", ["binomial", "Gompertz"])
def test_pickling(name):
    derivation, at = known(name), fresh_point(known(name))
    assert pickle.loads(pickle.dumps(derivation)) == derivation
    prior = pickle.loads(pickle.dumps(derivation.jeffreys))
    assert prior.kernel(**at) == derivation.jeffreys.kernel(**at)


def test_markup_is_balanced_and_names_are_escaped():
    derivation = derived("my_rate*exp(-my_rate*x)", P, {"my_rate": P})
    for markup in (derivation.latex(), derivation.markdown()):
        assert r"\textit{my\_rate}" in markup
        assert markup.count("{") == markup.count("}")
        assert markup.count("$") % 2 == 0
    assert max(map(len, derivation.text(40).splitlines())) <= 40


# The density, its support, the range of p, the change as typed, p in terms of u, and u's range.
CHANGES = [
    (BINOMIAL.replace("(n", "(7"), "0..7", U, {"u": "log(p/(1-p))"}, "1/(1+exp(-u))", R),
    ("p**x*exp(-p)/factorial(x)", "0..inf", P, {"u": "sqrt(p)"}, "u**2", P),
    ("p*exp(-p*x)", P, P, {"p": "1/u"}, "1/u", P),
    ("p*x**(p-1)*exp(-x**p)", P, P, {"u": "p**2"}, "sqrt(u)", P),
    (MIXTURE, R, U, {"p": "1/(1+exp(-u))"}, "1/(1+exp(-u))", R),
    (MIXTURE, R, U, {"u": "-log(p)"}, "exp(-u)", P),
]


@cache
def both_ways(index):
    density, x, span, change, inverse, new_span = CHANGES[index]
    prior = derived(density, x, {"p": span}).jeffreys
    rewritten = derived(re.sub(r"\bp\b", f"({inverse})", density), x, {"u": new_span})
    return prior.reparametrise(**change), rewritten.jeffreys


@pytest.mark.slow
@settings(max_examples=40)
@given(st.integers(0, len(CHANGES) - 1), st.floats(0.05, 6))
def test_the_jeffreys_prior_is_invariant(index, u):
    moved, direct = both_ways(index)
    assert moved.parameters == direct.parameters
    assert moved.kernel(u=u) == pytest.approx(direct.kernel(u=u), rel=1e-9)
    assert moved.log_kernel({"u": u}) == pytest.approx(direct.log_kernel({"u": u}), abs=1e-9)
    assert moved.is_proper is direct.is_proper


def test_several_parameters_can_change_at_once_or_one_of_them_alone():
    prior = known("inverse gamma").jeffreys
    moved = prior.reparametrise(k="log(a)", m="b/a")
    assert moved.kernel(k=math.log(3), m=2) == pytest.approx(9 * prior.kernel(a=3, b=6))
    assert prior.reparametrise(b="exp(u)").kernel(a=3, u=1) == pytest.approx(prior.kernel(a=3, b=1))


def test_a_range_can_be_given():
    prior = known("binomial").jeffreys.reparametrise({"u": "(0, pi/2)"}, p="sin(u)**2")
    assert prior.kernel(u=0.4, n=9) == pytest.approx(6)
    assert prior.name == "flat"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "needs formulas"),
        ({"u": "(p-0.5)**2"}, "not one-to-one"),
        ({"u": "q+1"}, "one new name"),
        ({"p": "p/2"}, "one new name"),
    ],
)
def test_a_bad_change_of_variable_is_refused(change, message):
    with pytest.raises(ModelError, match=message):
        known("binomial").jeffreys.reparametrise(**change)
