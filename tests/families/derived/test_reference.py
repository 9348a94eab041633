"""Reference priors, against Yang and Berger's catalogue (1998) and the information's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula

P, R = "(0, inf)", "(-inf, inf)"
GAMMA = "b**a*x**(a-1)*exp(-b*x)/gamma(a)", P, {"a": P, "b": P}
LOMAX = "a/b*(1+x/b)**(-a-1)", P, {"a": P, "b": P}
STANDARDISED = "exp(-(x/b-a)**2/2)/(b*sqrt(2*pi))", R, {"a": R, "b": P}
ROWS = {"x": [0.8, 2.0, 3.5, 0.3, 1.1]}


@pytest.mark.parametrize(
    ("arguments", "of", "expected"),
    [
        (GAMMA, "a", "sqrt(polygamma(1, a) - 1/a)/b"),
        (GAMMA, "b", "sqrt(polygamma(1, a))/b"),
        (LOMAX, "a", "1/(b*a*(a + 1))"),
        (LOMAX, "b", "1/(a*b)"),
        (STANDARDISED, None, "1/(b*sqrt(2 + a**2))"),
        (STANDARDISED, "b", "1/b"),
        (("t ~ Weibull(shape=a, scale=b)",), "a", "1/(a*b)"),
        (("t ~ Cauchy(a, b)",), "b", "1/b"),
        (("t ~ InverseGaussian(a, b)",), "a", "1/(a**1.5*b)"),
    ],
)
def test_published_priors(arguments, of, expected):
    prior = eb.derive(*arguments).reference(of=of)
    at = dict(zip("ab", np.random.default_rng(0).lognormal(size=(2, 8)), strict=True))
    assert np.ptp(prior.log_kernel(at) - np.log(evaluate(parse_formula(expected), at))) < 1e-12
    assert float(prior.formula.subs({"a": 2, "b": 3})) == pytest.approx(prior.kernel(a=2, b=3))


def test_a_prior_with_no_formula_is_the_root_of_the_shape_s_own_information():
    a = np.array([2.5, 4.0, 11.0])
    # For Kumaraswamy's density, x**b is Beta(1, a), whose log moments are polygamma functions.
    gap, trigammas = special.psi(a) - special.psi(2), special.polygamma(1, [[2] * 3, a])
    of_b = 1 + a / (a - 2) * (gap**2 + trigammas[0] - trigammas[1])
    shared = (special.psi(a + 1) - special.psi(2)) / (a - 1)
    family = eb.derive("a*b*x**(b-1)*(1-x**b)**(a-1)", "(0, 1)", {"a": P, "b": P})
    found = family.reference("a").log_kernel({"a": a, "b": a / 3})
    assert np.ptp(found - np.log(np.sqrt(1 / a**2 - shared**2 / of_b) / a)) < 1e-7


def test_the_posterior_is_prior_times_likelihood():
    x = np.array(ROWS["x"])

    def marginal(a):  # b is integrated out by hand
        log = special.gammaln(5 * a) - 5 * special.gammaln(a) - 5 * a * np.log(x.sum())
        return np.sqrt(special.polygamma(1, a)) * np.exp(log + a * np.log(x).sum())

    expected = integrate.quad(marginal, 0, 2)[0] / integrate.quad(marginal, 0, 200)[0]
    for model in (eb.derive(*GAMMA), "x ~ Gamma(a, rate=b)"):
        assert eb.fit(model, ROWS, "reference(b)")["a"].cdf(2) == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize("x", [ROWS["x"], [1.0001, 1.0004, 0.9998], [1e-30, 1e-3, 1e-80]])
def test_a_derived_gamma_agrees_with_the_catalogued_one(x):
    one, other = (eb.fit(m, {"x": x}) for m in (eb.derive(*GAMMA), "x ~ Gamma(a, rate=b)"))
    assert_allclose(one["a"].icdf([0.025, 0.975]), other["a"].icdf([0.025, 0.975]), rtol=1e-6)


def test_the_default_names_its_shape_and_keeps_the_case_of_its_name():
    family = eb.derive(LOMAX[0].replace("a", "K"), P, {"b": P, "K": P})
    assert "reference(K), density" in eb.fit(family, ROWS).describe()


@pytest.mark.parametrize(
    ("model", "same_as"),
    [
        ("x ~ Normal(mu, s)", "1/s"),
        ("x ~ Exponential(r)", "jeffreys"),
        ("x ~ Uniform(0, top)", "1/top"),
        ("x ~ Normal(a + b*t, s)", "1/s"),
    ],
)
def test_a_conjugate_model_keeps_its_closed_form(model, same_as):
    rows = {**ROWS, "t": [1, 2, 3, 4, 5]}
    found, expected = (eb.fit(model, rows, prior) for prior in ("reference", same_as))
    assert found.route == "closed form"
    assert all(found[name].median() == expected[name].median() for name in found)


@pytest.mark.parametrize(
    ("model", "prior", "message"),
    [
        ("y ~ Beta(a, b)", "reference", "does not factorise"),
        ("y ~ Gamma(k, rate=r)", "reference(q)", "must be one of the unknowns"),
        ("y ~ Gamma(k, rate=r)", {"k": "reference", "r": "1/r"}, r"prior='reference\(k\)'"),
        ("y ~ Exponential(exp(a + b*t))", "reference", "depends on the design"),
    ],
)
def test_refusals(model, prior, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.fit(model, {"y": [0.2, 0.5, 0.6], "t": [1, 2, 3]}, prior)


def test_the_steps_show_it_or_say_why_not():
    assert "h[a] = det I/I[b, b] = polygamma(1, a) - 1/a" in str(eb.derive(*GAMMA))
    assert "does not factorise" in " ".join(str(eb.derive("y ~ Beta(a, b)")).split())


@pytest.mark.parametrize("prior", [None, "reference(b)", "independence-jeffreys"])
@pytest.mark.parametrize("model", [GAMMA, "x ~ Gamma(a, rate=b)"], ids=["derived", "catalogued"])
def test_it_is_saved(model, prior, tmp_path):
    post = eb.fit(model if isinstance(model, str) else eb.derive(*model), ROWS, prior)
    post.save(tmp_path / "post.json")
    loaded = eb.load(tmp_path / "post.json")
    assert loaded.describe() == post.describe()
    assert loaded["a"].median() == post["a"].median()
