import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import exactbayes as eb

DATA = {"y": [1, 0, 1]}
BERNOULLI, POISSON = "y ~ Bernoulli(p)", "y ~ Poisson(rate)"
MEAN, BOTH = "y ~ Normal(mu, 1)", "y ~ Normal(mu, variance=v)"


@pytest.mark.parametrize(
    ("model", "prior", "expected"),
    [
        (BERNOULLI, None, eb.Beta(0.5, 0.5)),
        (BERNOULLI, " Jeffreys", eb.Beta(0.5, 0.5)),
        (BERNOULLI, "1/(pi*sqrt(p - p^2))", eb.Beta(0.5, 0.5)),
        (BERNOULLI, "Beta(b=30, a=4/2)", eb.Beta(2, 30)),
        (BERNOULLI, "12 * p * (p - 1)**2", eb.Beta(2, 3)),
        (BERNOULLI, "p**2 * (1-p) / beta(3, 2)", eb.Beta(3, 2)),
        (BERNOULLI, "exp(2*log(p) + log(2 - 2*p))", eb.Beta(3, 2)),
        (BERNOULLI, {"p": eb.Beta(1e-30, 2)}, eb.Beta(1e-30, 2)),
        (BERNOULLI, "1/(p*(1-p))", eb.ImproperPrior("p**-1 * (1 - p)**-1")),
        (POISSON, None, eb.ImproperPrior("rate**-0.5")),
        (POISSON, "flat", eb.ImproperPrior("1")),
        (POISSON, "rate**499 * exp(-rate/4) / gamma(500)", eb.Gamma(500, rate=0.25)),
        (POISSON, "Gamma(2, scale=4)", eb.Gamma(2, rate=0.25)),
        (MEAN, "exp(-(mu - 1e9 - 0.5)**2 / 8)", eb.Normal(1e9 + 0.5, 2)),
        (BOTH, None, eb.ImproperPrior("v**-1")),
        (BOTH, "jeffreys", eb.ImproperPrior("v**-1.5")),
        (BOTH, {"mu": "flat", "v": "jeffreys"}, eb.ImproperPrior("v**-1")),
        (
            BOTH,
            {"mu": "jeffreys", "v": eb.InverseGamma(2, scale=3)},
            eb.ImproperPrior("v**-3 * exp(-3 * v**-1)"),
        ),
        (BOTH, "v**-4.5 * exp(-(4 + 3*(mu-1e9)**2) / (2*v))", eb.NormalInverseGamma(1e9, 3, 3, 2)),
    ],
)
def test_each_way_of_giving_a_prior(model, prior, expected):
    assert eb.fit(model, DATA, prior).prior == expected


@pytest.mark.parametrize(
    ("model", "prior", "message"),
    [
        (BERNOULLI, "jefreys", "Did you mean 'jeffreys'"),
        (BERNOULLI, "independent-jeffreys", "Did you mean 'independence-jeffreys'"),
        (BERNOULLI, "uniform", "named priors are jeffreys"),
        (BERNOULLI, "Bta(1, 2)", "Did you mean 'Beta'"),
        (BERNOULLI, "beta(2, 30)", r"Did you mean 'Beta\(2, 30\)'"),
        (POISSON, "gamma(2)", "Did you mean"),
        (POISSON, "gamma(2, rate=1)", "Did you mean"),
        (POISSON, "1/rat", "Did you mean 'rate'"),
        (POISSON, "Gamma(2, 3)", r"Gamma\(shape, rate=\.\.\.\)"),
        (BERNOULLI, "Beta(-1, 2)", "a = -1"),
        (BERNOULLI, "Beta(a, 2)", "must be numbers"),
        (BERNOULLI, eb.Beta([1, 2], 3), "call its update"),
        (BERNOULLI, (1, 2), "must be an exactbayes distribution"),
        (BERNOULLI, {"q": "flat"}, "'q', which is not a parameter"),
        (BOTH, {"mu": "flat"}, "no entry for 'v'"),
        (MEAN, eb.Normal(0, 1e-200), "Change the units"),
    ],
)
def test_a_mistyped_prior_is_refused_with_advice(model, prior, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.fit(model, DATA, prior)


@pytest.mark.parametrize(
    ("model", "prior"),
    [
        (BERNOULLI, "1 + p"),
        (BERNOULLI, "p < 0.5"),
        (BERNOULLI, "p**p"),
        (BERNOULLI, eb.Gamma(2)),
        (POISSON, eb.Beta(1, 1)),
        (POISSON, eb.Normal(5, 1)),
        (POISSON, eb.InverseGamma(2)),
        (MEAN, "exp(-sqrt(mu**2))"),
        (MEAN, "mu**2"),
        (MEAN, eb.Gamma(1)),
        (MEAN, eb.StudentT(3)),
        ("y ~ Normal(0, sigma)", eb.InverseGamma(2)),
        (BOTH, {"mu": eb.Normal(0, 1), "v": eb.InverseGamma(2)}),
    ],
)
def test_a_prior_outside_the_conjugate_family_is_never_mistaken_for_a_member(model, prior):
    assert eb.fit(model, DATA, prior).route == "quadrature"


@given(st.integers(-40, 40), st.integers(-40, 40), st.sampled_from(["*", "/"]))
def test_powers_of_p_and_its_complement_are_read_exactly(first, second, operator):
    prior = f"3 * p^({first}/8) {operator} sqrt((1 - p)**({second}/4))"
    post = eb.fit(BERNOULLI, {"y": [0, 1] * 9}, prior)
    assert post["p"] == eb.Beta(10 + first / 8, 10 + (second if operator == "*" else -second) / 8)


def test_a_prior_too_wide_for_floats_does_not_pass_as_flat():
    with pytest.raises(eb.ModelError, match="Change the units"):
        eb.fit(MEAN, DATA, eb.Normal(0, 1e200))


@pytest.mark.parametrize(
    ("named", "written"),
    [
        ("Cauchy(0, 1)", "1 / (1 + a**2)"),
        ("HalfCauchy(2)", "1 / (4 + a**2)"),
        ("HalfNormal(2)", "exp(-a**2 / 8)"),
        ("Exponential(3)", "exp(-3 * a)"),
        ("Uniform(1, 10)", "(a > 1) * (a < 10)"),
    ],
)
def test_the_priors_that_people_type(named, written):
    one, other = (eb.fit("y ~ Normal(0, a)", {"y": [1, 2]}, x) for x in (named, written))
    assert_allclose(one["a"].interval(), other["a"].interval(), rtol=1e-9)
    assert_allclose(one.log_evidence(), other.log_evidence(), rtol=1e-9)


def test_a_special_case_that_is_conjugate_takes_the_closed_form():
    assert eb.fit("y ~ Poisson(r)", {"y": [2]}, "Exponential(3)")["r"] == eb.Gamma(3, rate=4)
    assert eb.fit("y ~ Bernoulli(p)", {"y": [1]}, eb.Uniform(0, 1))["p"] == eb.Beta(2, 1)


@pytest.mark.parametrize(
    ("model", "joint"),
    [
        ("y ~ Normal(a + b * x, 1)", eb.MultivariateNormal([0, 1], [[1, 0], [0, 1]])),
        ("y ~ Normal(a * x, b)", eb.NormalInverseGamma(mu=0, kappa=1, shape=2, scale=1)),
    ],
)
def test_a_joint_prior_under_one_name_does_not_override_the_other_entry(model, joint):
    table = {"x": [1, 2, 4], "y": [0.5, 2.5, 3]}
    assert eb.fit(model, table, joint).is_proper
    with pytest.raises(eb.ModelError, match="cannot be a density for a"):
        eb.fit(model, table, {"a": joint, "b": "flat"})
