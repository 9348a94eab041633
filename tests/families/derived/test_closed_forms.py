"""Closed forms after a change of variable, against prior × likelihood integrated independently."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula

UNIT, POSITIVE, REAL = "(0, 1)", "(0, inf)", "(-inf, inf)"
SIZES, SIGNED, COUNTS, FLAGS = (
    [1.3, 2.9, 0.6, 1.8],
    [1.3, -0.9, 0.6, 2.8],
    [3, 0, 1, 4],
    [1, 0, 1, 1],
)
COLUMNS = {"c": [0.5, 2.0, 1.5, 1.0], "n": [5, 2, 9, 4]}
KNOWN = {"c": POSITIVE, "n": "1..inf"}


@dataclass
class Case:
    density: str
    x: str
    range: str
    rows: list
    # SciPy's distribution of a row, given the parameter and the row's constant.
    dist: Callable
    prior: str
    posterior: type
    predictive: type | None = None
    constant: str | None = None
    bound: dict = field(default_factory=dict)

    @property
    def family(self):
        names = [self.constant] if self.constant else self.bound
        constants = {name: KNOWN[name] for name in names}
        return eb.derive(self.density, self.x, {"t": self.range}, constants).bind(**self.bound)

    @property
    def data(self):
        return {"x": self.rows, **COLUMNS}

    def likelihood(self, t, x=None, known=None):
        known = COLUMNS.get(self.constant) if x is None else known
        dist = self.dist(t[:, None], np.array(known)) if self.constant else self.dist(t[:, None])
        density = dist.pmf if ".." in self.x else dist.pdf
        return density(self.rows if x is None else x).prod(axis=1)


# fmt: off
CASES = {
    "Maxwell": Case("sqrt(2/pi)*x**2*exp(-x**2/(2*t**2))/t**3", POSITIVE, POSITIVE, SIZES,
        lambda t: stats.maxwell(scale=t), "t**-4 * exp(-3/t**2)", eb.RootInverseGamma),
    "Rayleigh": Case("2*t**2*x*exp(-(t*x)**2)", POSITIVE, POSITIVE, SIZES,
        lambda t: stats.rayleigh(scale=1 / t / 2**0.5), "t**2 * exp(-3*t**2)", eb.PowerGamma),
    "Weibull scale": Case("c/t*(x/t)**(c-1)*exp(-(x/t)**c)", POSITIVE, POSITIVE, SIZES,
        lambda t: stats.weibull_min(1.7, scale=t), "t**-5 * exp(-2/t**1.7)", eb.PowerGamma,
        bound={"c": 1.7}),
    "Weibull rate": Case("t*c*x**(c-1)*exp(-t*x**c)", POSITIVE, POSITIVE, SIZES,
        lambda t, c: stats.weibull_min(c, scale=t ** (-1 / c)), "t * exp(-3*t)", eb.Gamma,
        constant="c"),
    "Pareto shape": Case("t*(c/2)**t/x**(t+1)", "(c/2, inf)", POSITIVE, [1.3, 2.9, 0.75, 1.8],
        lambda t, c: stats.pareto(t, scale=c / 2), "t**2 * exp(-t/2)", eb.Gamma, constant="c"),
    "inverse Gaussian": Case("sqrt(t/(2*pi*x**3))*exp(-t*(x-c)**2/(2*c**2*x))", POSITIVE, POSITIVE,
        SIZES, lambda t, c: stats.invgauss(c / t, scale=t), "t * exp(-t/3)", eb.Gamma,
        constant="c"),
    "Laplace scale": Case("exp(-abs((x-1)/t))/(2*t)", REAL, POSITIVE, SIGNED,
        lambda t: stats.laplace(1, t), "t**-4 * exp(-2/t)", eb.InverseGamma),
    "inverse gamma": Case("t**c*x**(-c-1)*exp(-t/x)/gamma(c)", POSITIVE, POSITIVE, SIZES,
        lambda t, c: stats.invgamma(c, scale=t), "t * exp(-2*t)", eb.Gamma, constant="c"),
    "Poisson log rate": Case("exp(x*(t + log(c)) - exp(t + log(c)))/factorial(x)", "0..inf", REAL,
        COUNTS, lambda t, c: stats.poisson(c * np.exp(t)), "exp(2*t - 3*exp(t))", eb.LogGamma,
        eb.GammaPoisson, "c"),
    "exponential log mean": Case("exp(-t - x*exp(-t))", POSITIVE, REAL, SIZES,
        lambda t: stats.expon(scale=np.exp(t)), "exp(-3*t - 2*exp(-t))", eb.LogGamma, eb.BetaPrime),
    "Gumbel location": Case("exp(-(x-t) - exp(-(x-t)))", REAL, REAL, SIGNED,
        lambda t: stats.gumbel_r(t), "exp(2*t - exp(t)/2)", eb.LogGamma),
    "normal log spread": Case("exp(-t - (x-c)**2/(2*exp(t)**2))/sqrt(2*pi)", REAL, REAL, SIGNED,
        lambda t, c: stats.norm(c, np.exp(t)), "exp(-3*t - exp(-2*t))", eb.LogGamma,
        eb.StudentT, "c"),
    "geometric": Case("t*(1-t)**x", "0..inf", UNIT, COUNTS,
        lambda t: stats.geom(t, loc=-1), "t * (1-t)**3", eb.Beta),
    "negative binomial": Case("binomial(x+n-1, x)*t**n*(1-t)**x", "0..inf", UNIT, COUNTS,
        lambda t, n: stats.nbinom(n, t), "t * (1-t)**3", eb.Beta, constant="n"),
    "failure probability": Case("binomial(n, x)*(1-t)**x*t**(n-x)", "0..n", UNIT, COUNTS,
        lambda t, n: stats.binom(n, 1 - t), "t * (1-t)**3", eb.Beta, constant="n"),
    "log-odds": Case("exp(t*x)/(1+exp(t))", "0..1", REAL, FLAGS,
        lambda t: stats.bernoulli(special.expit(t)), "exp(2*t)/(1+exp(t))**7", eb.LogitBeta,
        eb.BetaBinomial),
    "logistic": Case("binomial(n, x)*(1/(1+exp(-t)))**x*(1-1/(1+exp(-t)))**(n-x)", "0..n", REAL,
        COUNTS, lambda t, n: stats.binom(n, special.expit(t)), "exp(-3*t)/(1+exp(-t))**5",
        eb.LogitBeta, eb.BetaBinomial, "n"),
    "odds": Case("t**x/(1+t)", "0..1", POSITIVE, FLAGS,
        lambda t: stats.bernoulli(t / (1 + t)), "t/(1+t)**7", eb.BetaPrime, eb.BetaBinomial),
    "geometric mean": Case("(t/(1+t))**x/(1+t)", "0..inf", POSITIVE, COUNTS,
        lambda t: stats.geom(1 / (1 + t), loc=-1), "t/(1+t)**7", eb.BetaPrime),
    "slope": Case("exp(-(x-t*c)**2/2)/sqrt(2*pi)", REAL, REAL, SIGNED,
        lambda t, c: stats.norm(t * c), "exp(-(t-2)**2/3)", eb.Normal, constant="c"),
    "log-normal mean": Case("exp(-(log(x)-t)**2/(2*c**2))/(x*c*sqrt(2*pi))", POSITIVE, REAL, SIZES,
        lambda t, c: stats.lognorm(c, scale=np.exp(t)), "exp(-(t-2)**2/3)", eb.Normal, eb.LogNormal,
        "c"),
    "log-normal median": Case("exp(-log(x/t)**2/2)/(x*sqrt(2*pi))", POSITIVE, POSITIVE, SIZES,
        lambda t: stats.lognorm(1, scale=t), "exp(-(log(t)-1)**2)", eb.LogNormal, eb.LogNormal),
}
# fmt: on
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def area(case, function):
    """Gauss-Legendre panels on the parameter's unbounded scale."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    edges = 0.9 * np.sinh(np.linspace(-4.2, 4.2, 41))
    half = np.diff(edges)[:, None] / 2
    u, w = (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
    t = {REAL: u, POSITIVE: np.exp(u), UNIT: special.expit(u)}[case.range]
    stretch = {REAL: 1, POSITIVE: t, UNIT: t * (1 - t)}[case.range]
    with np.errstate(all="ignore"):
        return np.sum(function(t) * stretch * w)


def prior_kernel(case):
    return lambda t: evaluate(parse_formula(case.prior), {"t": t})


@each_case
def test_posterior_evidence_and_predictive(case):
    post, prior = eb.fit(case.family, case.data, prior=case.prior), prior_kernel(case)

    def joint(t):
        return prior(t) * case.likelihood(t)

    mass = area(case, joint)
    mean = area(case, lambda t: t * joint(t)) / mass
    assert type(post["t"]) is case.posterior
    assert_allclose(post["t"].mean(), mean, rtol=1e-9)
    assert_allclose(post["t"].pdf(mean), joint(np.array([mean]))[0] / mass, rtol=1e-9)
    assert_allclose(post.log_evidence(), np.log(mass / area(case, prior)), rtol=1e-9)
    if case.predictive is not None:
        dist, x = post.predictive(**({case.constant: 3} if case.constant else {})), case.rows[0]
        expected = area(case, lambda t: joint(t) * case.likelihood(t, x, 3)) / mass
        assert type(dist) is case.predictive
        assert_allclose(dist.log_density(x), np.log(expected), rtol=1e-9)


@each_case
def test_engines_groups_and_updates_agree(case):
    family, frame = case.family, pl.DataFrame({**case.data, "g": [0, 1, 0, 1]}, strict=False)
    parts = [eb.fit(family, frame.filter(g=g), prior=case.prior) for g in (0, 1)]
    for post in (
        eb.fit(family, frame, prior=case.prior, by="g"),
        eb.fit(family, frame.lazy(), prior=case.prior, by="g"),
        eb.fit(family, frame[:1], prior=case.prior, by="g").update(frame[1:]),
    ):
        assert_allclose(post["t"].median(), [x["t"].median() for x in parts], rtol=1e-12)
        assert_allclose(post.log_evidence(), [x.log_evidence() for x in parts], rtol=1e-11)
    merged = pickle.loads(pickle.dumps(parts[0])).merge(parts[1])
    whole = eb.fit(family, frame, prior=case.prior)
    assert_allclose(merged.log_evidence(), whole.log_evidence(), rtol=1e-12)


@each_case
def test_a_prior_is_recognised_as_a_distribution_and_as_its_own_formula(case):
    post = eb.fit(case.family, case.data, prior=case.prior)
    assert type(post.prior) is case.posterior
    for prior in (post.prior, post._state.method.prior.formula()):
        again = eb.fit(case.family, case.data, prior=prior)["t"]
        assert type(again) is case.posterior
        assert_allclose(again.interval(), post["t"].interval(), rtol=1e-12)


@each_case
def test_the_default_prior_is_the_derived_jeffreys_prior(case):
    family, known = case.family, {case.constant: 2} if case.constant else {}
    formula = parse_formula(family.jeffreys_prior(True).formula())
    ratios = [
        family.jeffreys.kernel(t=t, **known) / evaluate(formula, {"t": t}) for t in (0.2, 0.5, 0.9)
    ]
    assert_allclose(ratios, ratios[0], rtol=1e-8)


@pytest.mark.parametrize(
    ("density", "x", "support"),
    [
        ("t**x*(1-t)**(1-x)", "0..1", "(0, 0.5)"),
        ("t*exp(-t*x)", POSITIVE, "(1, inf)"),
        ("exp(-(x-t)**2/2)/sqrt(2*pi)", REAL, POSITIVE),
        ("exp(-(x-t)**2/(2*t**2))/(t*sqrt(2*pi))", REAL, POSITIVE),
        ("t**x/(factorial(x)*(exp(t)-1))", "1..inf", POSITIVE),
        ("t*x**(t-1)*exp(-x**t)", POSITIVE, POSITIVE),
        ("1/t", "(0, t)", POSITIVE),
        # The algebra takes √(x²) for x here; only the numerical check can tell.
        ("exp(-sqrt(x**2/t))/(2*sqrt(t))", REAL, POSITIVE),
    ],
)
def test_likelihoods_without_a_rule(density, x, support):
    assert eb.derive(density, x, {"t": support}).conjugate is None


def test_a_slope_on_a_column_that_may_be_zero_has_no_rule():
    family = eb.derive(CASES["slope"].density, REAL, {"t": REAL}, {"c": REAL})
    assert family.conjugate is None
    assert family.bind(c=-2).conjugate is not None


@pytest.mark.parametrize(
    ("spread", "support", "of_sigma"),
    [
        ("s", POSITIVE, lambda x: x),
        ("exp(s)", REAL, np.log),
        ("s**-0.25", POSITIVE, lambda x: x**-4),
    ],
)
@pytest.mark.parametrize("rule", ["jeffreys", "independence-jeffreys"])
def test_log_normal_rows_are_normal_in_their_logs(spread, support, of_sigma, rule):
    density = f"exp(-((log(x)-mu)/{spread})**2/2)/(x*{spread}*sqrt(2*pi))"
    post = eb.fit(eb.derive(density, POSITIVE, {"s": support, "mu": REAL}), {"x": SIZES}, rule)
    twin = eb.fit("y ~ Normal(mu, sigma)", {"y": np.log(SIZES)}, rule)
    assert_allclose(post["mu"].interval(), twin["mu"].interval(), rtol=1e-12)
    assert_allclose(
        post["s"].interval(), np.sort(of_sigma(np.array(twin["sigma"].interval()))), rtol=1e-11
    )
    assert_allclose(
        post.sample(5, rng=1)["s"], of_sigma(twin.sample(5, rng=1)["sigma"]), rtol=1e-12
    )
    prior = eb.NormalInverseGamma(mu=1, kappa=2, shape=3, scale=0.7)
    post = eb.fit(post.family, {"x": SIZES}, prior)
    twin = eb.fit(twin.family, {"y": np.log(SIZES)}, prior)
    assert_allclose(post.log_evidence(), twin.log_evidence() - np.log(SIZES).sum(), rtol=1e-12)


@pytest.mark.parametrize("prior", [None, "exp(-(3 + (log(m) - 1)**2)/s**2) / (m * s**6)"])
def test_a_log_normal_median_and_spread_against_a_grid(prior):
    density = "exp(-log(x/m)**2/(2*s**2))/(x*s*sqrt(2*pi))"
    family = eb.derive(density, POSITIVE, {"m": POSITIVE, "s": POSITIVE})
    post = eb.fit(family, {"x": SIZES * 5}, prior)
    m, s = np.exp(np.linspace(-12, 12, 801))[:, None], np.exp(np.linspace(-4, 4, 321))
    mass = evaluate(parse_formula(prior or "1/(m*s)"), {"m": m, "s": s}) * m * s
    mass *= np.prod([stats.lognorm.pdf(x, s, scale=m) ** 5 for x in SIZES], axis=0)
    mass /= mass.sum()
    assert (type(post["m"]), type(post.predictive())) == (eb.LogStudentT, eb.LogStudentT)
    assert_allclose(post["m"].pdf(m[410]) * m[410] * 0.03, mass[410].sum(), rtol=1e-9)
    assert_allclose(post["s"].mean(), (mass * s).sum(), rtol=1e-9)
    assert_allclose(
        post.predictive().cdf(2), (mass * stats.lognorm.cdf(2, s, scale=m)).sum(), rtol=1e-9
    )
    assert_allclose(np.median(post.sample(10**4, rng=1)["m"]), post["m"].median(), rtol=0.01)
    assert eb.fit(family, {"x": SIZES * 5}, post._state.method.prior.formula())["m"] == post["m"]


@pytest.mark.parametrize(
    ("square", "params", "squares"),
    [
        ("(x - mu)**2", {"mu": REAL}, 2),
        ("(x**2 - 2*mu*x + mu**2)", {"mu": REAL}, 2),
        ("(x - 5 - mu)**2", {"mu": REAL}, 2),
        ("(x - 1e9)**2", {}, 5),
    ],
)
def test_gaussian_statistics_are_centred(square, params, squares):
    family = eb.derive(f"exp(-{square}/(2*v))/sqrt(2*pi*v)", REAL, {**params, "v": POSITIVE})
    assert eb.fit(family, {"x": 1e9 + np.arange(3)}).statistics["sum_of_squares"] == squares
