import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import MAX_DEPTH, MAX_LENGTH, parse_formula
from exactbayes.formulas.tree import Apply, Name, Number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2*x^2 + 1", 19),
        ("-x**2", -9),
        ("2^x^2", 512),
        ("1_000 / .5e1 - 007", 193),
        ("(x > 1) + (x >= 3) + (x == 2)", 2),
        ("1 < x <= 2", 0),
        ("min(x, 5, 2) * max(x, 1)", 6),
        ("binomial(5, x) * factorial(x) / gamma(x)", 30),
        ("cos(pi) + polygamma(1, 1)", math.pi**2 / 6 - 1),
    ],
)
def test_formulas_mean_what_they_do_on_paper(text, value):
    assert evaluate(parse_formula(text), {"x": np.float64(3)}) == pytest.approx(value, rel=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('true')",
        "x.real",
        "(x)[0]",
        "x[0][1]",
        "'text'",
        "x < 'text'",
        "open(x)",
        "(lambda: 1)()",
        "x if x else x",
        "exp(*x)",
        "exp(**x)",
        "exp(x=1)",
        "exp(1, 2)",
        "exp(x)(x)",
        "2(x)",
        "2x",
        "x // 2",
        "~x",
        "1, 2",
        "()",
        "1j",
        "x # comment",
        "\0",
        "",
    ],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(eb.ModelError, match="cannot read"):
        parse_formula(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9**9**9", "not a real number from"),
        ("0.5**9**9", "not a real number from"),
        ("1e999", "outside the range"),
        ("1e-999", "outside the range"),
        ("x" * (MAX_LENGTH + 1), "the limit is 10,000"),
        ("(" * 1000 + "x" + ")" * 1000, "nests or chains"),
        ("-" * 9000 + "x", "nests or chains"),
        ("x" + "+x" * 4000, "nests or chains"),
        ("(0<" * 40 + "x" + "<1)" * 40, "chained comparison"),
    ],
    ids=lambda x: x[:12],
)
def test_limits(text, message):
    with pytest.raises(eb.ModelError, match=message):
        parse_formula(text)


def test_the_deepest_allowed_formula_is_usable():
    prior = "*".join(["p"] * MAX_DEPTH)
    assert eb.fit("y ~ Bernoulli(p)", {"y": []}, prior).prior == eb.Beta(MAX_DEPTH + 1, 1)
    model = f"y ~ Poisson(rate * ({'+'.join(['y2'] * (MAX_DEPTH - 2))}))"
    post = eb.fit(model, {"y": [1], "y2": [1]})
    assert "Unknown: rate" in repr(post.merge(eb.fit(model + " ", {"y": [1], "y2": [1]})))


TREES = st.recursive(
    st.sampled_from([Name("x"), Name("lambda"), Name("a b"), Number(2.0), Number(0.25)]),
    lambda inner: st.one_of(
        st.builds(Apply, st.sampled_from(["neg", "exp"]), st.tuples(inner)),
        st.builds(Apply, st.sampled_from([*"+-*/<", "max"]), st.tuples(inner, inner)),
        st.builds(Apply, st.just("**"), st.tuples(inner, st.just(Name("x")))),
        st.builds(Apply, st.just("**"), st.tuples(st.just(Name("x")), inner)),
    ),
)


@given(TREES)
def test_printing_and_parsing_are_inverses(tree):
    assert parse_formula(str(tree)) == tree


PIECES = ["p", "y", "1", "0", "2.5", *"+-*/^()=,~<` ", "exp(", "log(", "sqrt(", "Beta(", "gamma("]


@settings(max_examples=600)
@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(PIECES), max_size=9).map("".join)))
def test_any_text_gives_a_posterior_or_a_refusal(text):
    for model, prior in [("y ~ Bernoulli(p)", text), (f"y ~ Poisson({text})", None), (text, None)]:
        with contextlib.suppress(eb.ExactBayesError):
            assert isinstance(eb.fit(model, {"y": [0, 1]}, prior), eb.Posterior)
