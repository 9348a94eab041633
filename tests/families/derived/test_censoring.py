"""The tail that is found from a density, against SciPy's, and the fits that use it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate
from exactbayes.symbolic.likelihood.tails import tail_of

P, R, AB = "(0, inf)", "(-inf, inf)", {"a": "(0, inf)", "b": "(0, inf)"}
WEIBULL = "a/b*(x/b)**(a-1)*exp(-(x/b)**a)"
A, B = 7.3, 0.04
TAILS = [
    (WEIBULL, P, stats.weibull_min(A, 0, B)),
    ("b**a*x**(a-1)*exp(-b*x)/gamma(a)", P, stats.gamma(A, 0, 1 / B)),
    ("b**a*x**(-a-1)*exp(-b/x)/gamma(a)", P, stats.invgamma(A, 0, B)),
    ("a/b*(1+x/b)**(-a-1)", P, stats.lomax(A, 0, B)),
    ("a/b*(x/b)**(-1-a)*exp(-(x/b)**(-a))", P, stats.invweibull(A, 0, B)),
    ("a*b*exp(b*x)*exp(-a*(exp(b*x) - 1))", P, stats.gompertz(A, 0, 1 / B)),
    ("exp(-(log(x)-a)**2/(2*b**2))/(x*b*sqrt(2*pi))", P, stats.lognorm(B, 0, np.exp(A))),
    ("1/(pi*b*(1+((x-a)/b)**2))", R, stats.cauchy(A, B)),
    ("exp(-abs(x-a)/b)/(2*b)", R, stats.laplace(A, B)),
    ("exp(-(x-a)/b)/(b*(1+exp(-(x-a)/b))**2)", R, stats.logistic(A, B)),
    ("x**(a-1)*(1-x)**(1/b-1)/beta(a, 1/b)", "(0, 1)", stats.beta(A, 1 / B)),
    ("a*b**a/x**(a+1)", "(b, inf)", stats.pareto(A, 0, B)),
    ("(a+b)**x*exp(-a-b)/factorial(x)", "0..inf", stats.poisson(A + B)),
    (
        "gamma(x+a)/(gamma(a)*factorial(x))*b**a/(1+b)**(x+a)",
        "0..inf",
        stats.nbinom(A, B / (1 + B)),
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("density", "support", "dist"), TAILS, ids=[x[2].dist.name for x in TAILS])
def test_tails(density, support, dist):
    x = dist.ppf([0.001, 0.3, 0.8, 1 - 1e-6])
    tail = tail_of(eb.derive(density, support, AB).stated)
    assert_allclose(evaluate(tail, {"x": x, "a": A, "b": B}), dist.sf(x), rtol=1e-9)


ROWS = {
    "t": [2.0, 3.0, 5.5, 8.0, 9.0, 4.0],
    "later": [3.0, 3.0, np.nan, 9.5, 12.0, 4.0],
    "seen": [1, 1, 0, 1, 0, 1],
    "entry": [0.0, 1.0, 2.0, 0.5, 6.0, 0.0],
}


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("t", {"observed": "seen"}),
        ("t", {"observed": "seen", "truncated": "(entry, inf)"}),
        ("t", {"truncated": "(1, inf)"}),
        ("[t, later]", {}),
    ],
)
def test_a_derived_weibull_agrees_with_the_catalogued_one(left, options, tmp_path):
    prior = {"a": "Gamma(4, rate=2)", "b": "LogNormal(2, 1)"}
    post = eb.fit(eb.derive(WEIBULL, P, AB), ROWS, prior, known={"x": left}, **options)
    twin = eb.fit(f"{left} ~ Weibull(a, scale=b)", ROWS, prior, **options)
    post.save(tmp_path / "post.json")
    for own in (post, eb.load(tmp_path / "post.json"), pickle.loads(pickle.dumps(post))):
        assert own.family == post.family
        assert own["a"].median() == pytest.approx(twin["a"].median(), rel=1e-8)


def test_a_censored_mixture_against_direct_integration():
    t, seen = np.array(ROWS["t"]), np.array(ROWS["seen"]) == 1

    def posterior(r):
        density = 0.3 * r * np.exp(-r * t) + 0.7 * 0.1 * np.exp(-0.1 * t)
        tail = 0.3 * np.exp(-r * t) + 0.7 * np.exp(-0.1 * t)
        return np.where(seen, density, tail).prod() * stats.gamma(2).pdf(r) * 1e6

    family = eb.derive("0.3*r*exp(-r*x) + 0.07*exp(-0.1*x)", P, {"r": P}).bind(x="t")
    post = eb.fit(family, ROWS, "Gamma(2, rate=1)", observed="seen")
    expected = integrate.quad(posterior, 0, 1)[0] / integrate.quad(posterior, 0, 60)[0]
    assert post["r"].cdf(1) == pytest.approx(expected, rel=1e-8)


def test_a_conjugate_family_is_censored_under_its_default_prior():
    family = eb.derive("r*exp(-r*x)", P, {"r": P}).bind(x="t")
    post = eb.fit(family, ROWS, observed="seen")
    assert post["r"].median() == pytest.approx(stats.gamma(4, 0, 1 / 31.5).median(), rel=1e-8)


def test_a_density_whose_tail_is_not_found_is_refused():
    family = eb.derive("r*beta(x, r + 1)", "1..inf", {"r": P}).bind(x="t")
    with pytest.raises(eb.ModelError, match="no formula for its CDF"):
        eb.fit(family, ROWS, "flat", observed="seen")
