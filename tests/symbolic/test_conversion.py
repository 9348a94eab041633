"""Trees to SymPy and back, and the precise values of the results."""

import math
import pickle

import pytest
import sympy as sp

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import FUNCTIONS
from exactbayes.formulas.parser import parse_formula
from exactbayes.symbolic.expressions.conversion import exact_number, from_sympy, to_sympy
from exactbayes.symbolic.expressions.held_numbers import release
from exactbayes.symbolic.inversion.values import value_of

x = sp.Symbol("x", real=True)
FORMULAS = [
    *(f"{name}(x/2)" if f.arity == 1 else f"{name}(2, x)" for name, f in FUNCTIONS.items()),
    *(f"3*(x {relation} 0.7) - 1" for relation in ("<", "<=", ">", ">=", "==", "!=")),
    "-x**-1.5/(3 - x) + pi*exp(1) - 2/7",
    "(0.1 < x < 2)*x**1.23456789",
    "0*x",
]


@pytest.mark.parametrize("text", FORMULAS)
@pytest.mark.parametrize("point", [0.4, 1.3])
def test_values_survive_both_ways(text, point):
    tree = parse_formula(text)
    expected = pytest.approx(evaluate(tree, {"x": point}), rel=1e-13)
    assert float(value_of(to_sympy(tree), {x: point})) == expected
    assert evaluate(from_sympy(to_sympy(tree)), {"x": point}) == expected


def test_a_held_number_acts_as_its_value():
    (held,) = to_sympy(parse_formula("gamma(5000.5)")).args
    assert (int(held), float(held), str(held)) == (5000, 5000.5, "(10001/2)")
    assert 5000 < held < 5001


def test_decimals_are_exact_and_names_are_only_names():
    converted = to_sympy(parse_formula("0.1*lambda + `order value` + E"))
    rate, value, e = (sp.Symbol(name, real=True) for name in ("lambda", "order value", "E"))
    assert converted == rate / 10 + value + e
    assert to_sympy(parse_formula("pi"), {"pi": x}) == x


@pytest.mark.parametrize(
    ("text", "log_at_three"),
    [
        ("x**1e9", 1e9 * math.log(3)),
        ("(2*x)**1e9", 1e9 * math.log(6)),
        ("2**(1e9*x)", 3e9 * math.log(2)),
        ("exp(1e9*log(2))", 1e9 * math.log(2)),
        ("(((2*x)**999)**999)**999", 999**3 * math.log(6)),
        ("(12*x)**0.123456789", 0.123456789 * math.log(36)),
        ("gamma(1e9)", math.lgamma(1e9)),
        ("factorial(1e8)", math.lgamma(1e8 + 1)),
        ("binomial(2e8, 1e8)", math.lgamma(2e8 + 1) - 2 * math.lgamma(1e8 + 1)),
    ],
)
def test_huge_numbers_are_not_worked_out(text, log_at_three):
    converted = pickle.loads(pickle.dumps(to_sympy(parse_formula(text))))
    for expression in (converted, release(converted), converted.subs(x, 3)):
        logarithm = value_of(sp.log(expression, evaluate=False), {x: 3})
        assert float(logarithm) == pytest.approx(log_at_three, rel=1e-12)


@pytest.mark.parametrize(
    "expression", [sp.LambertW(x), sp.I * x, sp.oo, -sp.oo * x, sp.S(9) ** 999]
)
def test_what_formulas_cannot_say_has_no_tree(expression):
    assert from_sympy(expression) is None


@pytest.mark.parametrize("expression", [sp.sqrt(-x), 1 / (x - 1), sp.Integral(x**x, x), sp.zoo])
def test_unknown_and_complex_values_are_nan(expression):
    assert math.isnan(value_of(expression, {x: 1.0}))


@pytest.mark.parametrize(
    "exact",
    [0, sp.Rational(1, 3), -sp.pi / 2, 2 * sp.pi, -sp.oo, sp.Rational(314159, 10**5), 10**20],
)
def test_floats_are_recognised(exact):
    assert exact_number(float(exact)) == exact
