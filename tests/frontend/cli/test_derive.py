import csv

import pytest

import exactbayes as eb

BINOMIAL = "binomial(n, x)*p**x*(1-p)**(n-x)"
OPTIONS = "--x", "0..n", "--param", "p=(0, 1)", "--constant", "n = 1..inf"
RATE = "--x", "(0, inf)", "--param", "a=(0, inf)"


def test_the_steps_are_those_of_the_library(command):
    family = eb.derive(BINOMIAL, "0..n", {"p": "(0, 1)"}, {"n": "1..inf"})
    plain, latex = (command("derive", BINOMIAL, *OPTIONS, *more) for more in ([], ["--latex"]))
    assert (plain.status, plain.out, plain.err) == (0, f"{family!s}\n", "")
    assert (latex.status, latex.out) == (0, family.latex() + "\n")


def test_a_formula_and_a_support_may_start_with_a_minus_sign(command):
    run = command("derive", "-a*x*exp(-a*x**2/2)", "--x", "-inf, 0", "--param", "a=(0, inf)")
    assert run.status == 0
    assert "Jeffreys" in run.out


def test_an_irregular_family_is_explained(command):
    run = command("derive", "1/a", "--x", "(0, a)", "--param", "a=(0, inf)")
    assert run.status == 0
    assert "support" in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a*exp(-b*x)", *RATE), "uses 'b', which is not declared"),
        (("exp(-a*x)", *RATE), "integrate"),
        (("a*exp(-a*x)", *RATE, "--param", "a=(0, 1)"), "--param gives 'a' twice"),
        (("a*exp(-a*x)", *RATE, "--constant", "n"), "--constant is 'n'; write NAME=RANGE"),
    ],
)
def test_a_refusal_is_one_line(command, arguments, message):
    run = command("derive", *arguments)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err


def test_a_model_needs_no_other_option(command):
    run = command("derive", "t ~ Weibull(shape=k, scale=s)")
    assert run.status == 0
    assert "Reference prior for k" in run.out


def test_a_density_is_fitted_to_intervals_under_a_reference_prior(command, tmp_path):
    (path := tmp_path / "rows.csv").write_text("low,high\n1,2\n2,4\n0.5,0.5\n3,3\n")
    options = "--prior", "reference(a)", "--format", "csv"
    run = command("fit", str(path), "a*exp(-a*x)", *RATE, "--known", "x=[low, high]", *options)
    twin = command("fit", str(path), "[low, high] ~ Exponential(a)", *options)
    assert (run.status, twin.status) == (0, 0)
    means = [float(next(csv.DictReader(x.out.splitlines()))["mean"]) for x in (run, twin)]
    assert means[0] == pytest.approx(means[1], rel=1e-8)
