"""The arguments of `derive`, binding, the checks on rows, and how a derived family is shown."""

import pickle
import subprocess
import sys

import mpmath as mp
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate

UNIT, POSITIVE, REAL = "(0, 1)", "(0, inf)", "(-inf, inf)"
RATE = {"a": POSITIVE}
EXPONENTIAL = "a*exp(-a*x)", POSITIVE, RATE
MAXWELL = "sqrt(2/pi)*x**2*exp(-x**2/(2*a**2))/a**3", POSITIVE, RATE
BINOMIAL = "binomial(n, x)*p**x*(1-p)**(n-x)", "0..n", {"p": UNIT}, {"n": "1..inf"}
PARETO = "a*m**a/x**(a+1)", "(m, inf)", RATE, {"m": POSITIVE}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a*exp(-rate*x)", POSITIVE, RATE), "uses 'rate', which is not declared"),
        (("1/a", "(0, b)", RATE), r"the support '\(0, b\)' uses 'b'"),
        (("1/a", "(0, x)", RATE), "uses 'x'"),
        (("exp(-x)", POSITIVE, RATE), "'a' is declared, but neither"),
        (("a*exp(-a*x)", None, RATE), "needs the support of x"),
        (("a*exp(-a*x)", "positive", RATE), "cannot read the support 'positive'"),
        (("a*exp(-a*x)", "(3, 1)", RATE), "is empty"),
        (("a*exp(-a*x)", POSITIVE, ["a"]), r"params = \['a'\]; it must be a mapping"),
        (("a*exp(-a*x)", POSITIVE, {}), "params has 0 names"),
        (("a*b*c*d", POSITIVE, dict.fromkeys("abcd", UNIT)), "params has 4 names"),
        (("a*exp(-a*x)", POSITIVE, {"a": "1..5"}), "ranges over the integers 1..5"),
        (("a*exp(-a*x)", POSITIVE, {"a": 3}), "in the range of a: cannot read"),
        (("a*exp(-a*x)", POSITIVE, {"x": POSITIVE}), "has the name 'x'"),
        ((*EXPONENTIAL, RATE), "'a' is in both"),
        ((np.exp, POSITIVE, RATE), "must be a formula in x"),
        (("y ~ Poison(a)",), "Did you mean 'Poisson'"),
        (("__import__('os')", POSITIVE, RATE), "__import__"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.derive(*arguments)


def test_a_density_must_integrate_to_one():
    with pytest.raises(eb.ExactBayesError, match="integrate"):
        eb.derive("exp(-a*x)", POSITIVE, RATE)


def test_ways_to_write_a_support():
    assert eb.derive("a*exp(-a*x)", (0, np.inf), {"a": (0, np.inf)}) == eb.derive(*EXPONENTIAL)
    assert eb.derive("1/a", (0, "a"), RATE) == eb.derive("1/a", "(0, a)", RATE)
    coin = "p**x*(1-p)**(1-x)"
    assert eb.derive(coin, range(2), {"p": UNIT}) == eb.derive(coin, "0..1", {"p": UNIT})


def test_constants_come_from_their_column_another_column_or_a_number():
    family = eb.derive(*BINOMIAL)
    for bound, data in [
        (family, {"x": [3, 4], "n": [10, 10]}),
        (family.bind(x="hits", n="at bats"), {"hits": [3, 4], "at bats": [10, 10]}),
        (family.bind(n=3).bind(n=10), {"x": [3, 4]}),
    ]:
        assert eb.fit(bound, data)["p"] == eb.Beta(7.5, 13.5)
    post = eb.fit(family.bind(n=10), {"x": [3, 4]})
    assert eb.fit(family, {"k": [3, 4]}, known={"x": "k", "n": 10})["p"] == post["p"]
    assert post.predictive() == eb.BetaBinomial(10, 7.5, 13.5)
    assert post.predictive(n=25) == eb.BetaBinomial(25, 7.5, 13.5)
    assert_allclose(family.bind(n=10).fisher_information(p=0.2), [[62.5]])
    assert_allclose(family.fisher_information(p=0.2, n=10), [[62.5]])


def test_a_constant_named_weight_is_not_a_row_weight():
    family = eb.derive("a*weight*exp(-a*weight*x)", POSITIVE, RATE, {"weight": POSITIVE})
    assert eb.fit(family, {"x": [1, 2], "weight": [3, 4]})["a"] == eb.Gamma(2, rate=11)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"n": 2.5}, "n = 2.5; it must be a whole number, at least 1"),
        ({"n": [1, 2]}, "one number or a column's name"),
        ({"n": None}, "n = None"),
        ({"x": 3}, "x = 3; it must be a column's name"),
        ({"p": 0.5}, "p is an unknown parameter"),
        ({"N": 3}, "no constant 'N'. Did you mean 'n'"),
    ],
)
def test_bad_bindings(known, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.derive(*BINOMIAL).bind(**known)


@pytest.mark.parametrize("engine", [dict, pl.LazyFrame])
@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (EXPONENTIAL, {"x": [0.0, -1.0]}, "x = -1; .* must be a finite number, at least 0"),
        (EXPONENTIAL, {"x": [0.0, np.inf]}, "x = inf"),
        (MAXWELL, {"x": [1.0, 0.0]}, "x = 0; .* above 0"),
        (("a*x**(a-1)", UNIT, RATE), {"x": [1.0, 1.5]}, "x = 1.5; .* above 0 and at most 1"),
        (BINOMIAL, {"x": [3, 12], "n": [3, 10]}, "x = 12 with n = 10; .* at most n"),
        (BINOMIAL, {"x": [0.0, 0.5], "n": [3, 10]}, "x = 0.5; .* a whole number, at least 0"),
        (BINOMIAL, {"x": [0, 0], "n": [3, 0]}, "n = 0; the constant n must be"),
        (PARETO, {"x": [2.0, 2.0], "m": [2.0, 3.0]}, "x = 2 with m = 3; .* at least m"),
        (("(x > 0)*a*exp(-a*x)", REAL, RATE), {"x": [1, -1]}, "x = -1; the density is 0 .* x > 0"),
        (("a**3*x**2*exp(-a*abs(x))/4", REAL, RATE), {"x": [1e-9, 0]}, "x = 0; the density is 0"),
        (("2*a*exp(2*a*x)", "(-inf, 0)", RATE), {"x": [0.0, 1.0]}, "x = 1; .* at most 0"),
    ],
)
def test_the_first_row_outside_the_support_is_named(formula, data, message, engine):
    with pytest.raises(eb.DataError, match=f"row 2: {message}"):
        eb.fit(eb.derive(*formula), engine(data))


def test_any_function_of_a_column_serves_on_a_lazy_table():
    family = eb.derive("a*cos(x)*sin(x)**(a-1)", "(0, pi/2)", RATE)
    assert_allclose(eb.fit(family, {"x": [0.5]})["a"].rate, -np.log(np.sin(0.5)))
    assert_allclose(eb.fit(family, pl.LazyFrame({"x": [0.5]}))["a"].rate, -np.log(np.sin(0.5)))


def test_a_support_that_depends_on_a_parameter_has_no_jeffreys_prior():
    uniform = eb.derive("1/a", "(0, a)", RATE)
    for call in (lambda: uniform.jeffreys, lambda: uniform.jeffreys_prior(True)):
        with pytest.raises(eb.NotRegularError):
            call()
    checks = uniform.checks({"x": np.array([-1.0, 0.0, 1e9]), "a": 1.0})
    assert np.all([check.holds for check in checks], axis=0).tolist() == [False, True, True]


def test_a_jeffreys_prior_outside_the_rules_is_a_formula_or_a_function():
    cauchy = eb.derive("a/(pi*(a**2+(x-m)**2))", REAL, RATE, {"m": REAL})
    prior = cauchy.jeffreys_prior(True)
    assert_allclose(evaluate(prior, {"a": 2.0}) / evaluate(prior, {"a": 6.0}), 3)
    mixture = eb.derive("(p*exp(-x**2/2)+(1-p)*exp(-(x-2)**2/2))/sqrt(2*pi)", REAL, {"p": UNIT})
    prior = pickle.loads(pickle.dumps(mixture.jeffreys_prior(True)))
    assert prior == mixture.jeffreys_prior(True)
    assert_allclose(prior({"p": np.array([0.3])}), np.log(mixture.jeffreys.kernel(p=0.3)))


def test_a_jeffreys_formula_that_cancels_still_gives_the_posterior():
    family = eb.derive("a**x/(factorial(x)*(exp(a)-1))", "1..inf", RATE)

    def moment(power):
        def integrand(a):
            mean = -a / mp.expm1(-a)
            prior = mp.sqrt(abs(mean * (1 + a - mean))) / a
            return prior * a ** (11 + power) / mp.expm1(a) ** 4

        return mp.quad(integrand, [0, 2, 6, 60])

    mean = eb.fit(family, {"x": [1, 2, 3, 5]})["a"].mean()
    assert_allclose(mean, float(moment(1) / moment(0)), rtol=1e-9)


def test_a_jeffreys_prior_that_changes_from_row_to_row_is_refused():
    family = eb.derive("(a+b)**x*exp(-a-b)/factorial(x)", "0..inf", RATE, {"b": POSITIVE})
    with pytest.raises(eb.ModelError, match=r"changes with b.*bind\(b=10\)"):
        family.jeffreys_prior(True)
    prior = family.bind(b=3).jeffreys_prior(True)
    assert_allclose(evaluate(prior, {"a": 1.0}) / evaluate(prior, {"a": 6.0}), 1.5)


def test_pickling_and_equality():
    family = eb.derive(*BINOMIAL).bind(n=10)
    eb.fit(family, {"x": [3]})
    copy = pickle.loads(pickle.dumps(family))
    assert (copy, hash(copy)) == (family, hash(family))
    assert copy != family.bind(n=11)
    assert eb.derive(*MAXWELL) != eb.derive(*EXPONENTIAL)
    assert eb.derive(family) is family


def test_print_gives_the_steps_and_messages_one_line():
    family = eb.derive(*EXPONENTIAL).bind(x="wait")
    assert repr(family) == f"{family}" == "wait ~ Derived('a * exp(-a * x)')"
    for steps in (str(family), family.latex(), family._repr_markdown_()):
        assert "Jeffreys" in steps
    assert r"\frac{1}{a}" in family.latex()


def test_sympy_is_not_loaded_by_the_import_or_by_fitting_a_pickled_family():
    script = (
        "import pickle, sys, exactbayes as eb;"
        "print(eb.fit(pickle.load(sys.stdin.buffer), {'x': [1, 2]})['a'], 'sympy' in sys.modules)"
    )
    family = pickle.dumps(eb.derive(*EXPONENTIAL))
    run = subprocess.run([sys.executable, "-c", script], input=family, capture_output=True)
    assert run.stdout.decode().strip() == "Gamma(2, rate=3) False"


def test_squares_that_lose_their_digits_to_underflow_are_refused():
    rayleigh = eb.derive("x/s**2 * exp(-x**2/(2*s**2))", x="(0, inf)", params={"s": "(0, inf)"})
    with pytest.raises(eb.DataError, match="Rescale"):
        eb.fit(rayleigh, {"x": [1e-161, 2e-161]})
