"""Every family against prior × likelihood, integrated by brute force with SciPy's densities.

A new family needs only a row in CASES. Priors are asymmetric, so that mistakes do not cancel.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.distributions.base import Circular
from exactbayes.families import CATALOGUE

TABLE = {
    "won": np.array([1, 0, 0, 1, 0, 0, 0, 1, 0, 0]),
    "k": np.array([3, 0, 7, 2, 5, 1, 0, 4, 2, 6]),
    "trials": np.array([9, 4, 7, 11, 20, 3, 0, 8, 5, 13]),
    "t": np.array([0.4, 2.2, 1.3, 0.1, 3.7, 0.9, 1.8, 0.6, 2.9, 1.1]),
    "y": np.array([2.1, -0.7, 1.4, 3.3, 0.2, 1.9, 2.6, -1.2, 0.8, 1.5]),
    "s": np.array([1.5, 0.7, 2.0, 1.1, 0.9, 1.3, 2.4, 0.6, 1.0, 1.7]),
    "u": np.array([0.31, 0.62, 0.18, 0.45, 0.77, 0.29, 0.53, 0.08, 0.4, 0.36]),
    "tries": np.array([2, 1, 7, 3, 1, 4, 12, 2, 1, 5]),
    "w": np.array([1, 3, 0, 2, 1, 1, 4, 2, 1, 2]),
    "g": np.array(list("abaabbabab")),
}
# Maps from the real line onto each parameter's range, with their derivatives.
UNIT = (lambda u: 1 / (1 + np.exp(-u)), lambda u: 1 / (2 + 2 * np.cosh(u)))
POSITIVE = (np.exp, np.exp)
LINE = (lambda u: 1 + np.sinh(u / 2), lambda u: np.cosh(u / 2) / 2)
# Beyond the greatest t, and below the least.
ABOVE = (lambda u: 3.7 + np.exp(2 * u), lambda u: 2 * np.exp(2 * u))
BELOW = (lambda u: 0.1 * UNIT[0](2 * u), lambda u: 0.2 * UNIT[1](2 * u))
# The grid's points, numbered, stand for the whole numbers from 0.
WHOLE = (lambda u: np.round((u + 20) * 20), lambda u: 20)


def circle(centre):
    return lambda u: centre + np.pi * np.tanh(u), lambda u: np.pi / np.cosh(u) ** 2


@dataclass
class Case:
    model: str
    # The frozen SciPy distribution of a row, from its known columns and the parameters.
    dist: Callable
    ranges: dict
    # Each prior as the product takes it, and its density; only the first must be normalised.
    priors: dict
    known: dict = field(default_factory=dict)

    @property
    def response(self):
        return self.model.split()[0]


def trigamma(x):
    return special.polygamma(1, x)


def normal_inverse_gamma(mu, variance):
    return stats.invgamma(3, scale=2).pdf(variance) * stats.norm(-1, (variance / 0.6) ** 0.5).pdf(
        mu
    )


NIG = "NormalInverseGamma(mu=-1, kappa=0.6, shape=3, scale=2)"
BETAS = {
    "Beta(2.5, 4)": stats.beta(2.5, 4).pdf,
    "jeffreys": lambda p: (p * (1 - p)) ** -0.5,
    "flat": lambda p: 1,
    "1/(p*(1-p))": lambda p: 1 / (p * (1 - p)),
}
RATES = {"Gamma(2.5, rate=0.7)": stats.gamma(2.5, scale=1 / 0.7).pdf, "flat": lambda r: 1}
SCALES = {"InverseGamma(3, scale=2)": stats.invgamma(3, scale=2).pdf, "flat": lambda v: 1}
SCALE_FREE = {"jeffreys": lambda x: 1 / x}
MEANS = {
    "Normal(-1, 0.8)": stats.norm(-1, 0.8).pdf,
    "jeffreys": lambda mu: 1,
    "exp(2*mu)": lambda mu: np.exp(2 * np.minimum(mu, 100)),
}
LOCATIONS = {name: MEANS[name] for name in ("Normal(-1, 0.8)", "jeffreys")}
ROOTS = {
    "RootInverseGamma(3, scale=2)": lambda x: 2 * x * stats.invgamma(3, scale=2).pdf(x * x),
    **SCALE_FREE,
}
UNTIL_SUCCESS = BETAS | {"jeffreys": lambda p: 1 / (p * (1 - p) ** 0.5)}
CASES = [
    Case("won ~ Bernoulli(p)", lambda p, **_: stats.bernoulli(p), {"p": UNIT}, BETAS),
    Case(
        "k ~ Binomial(trials, p)",
        lambda p, trials, **_: stats.binom(trials, p),
        {"p": UNIT},
        BETAS,
        {"trials": 12},
    ),
    Case("k ~ Binomial(9, p)", lambda p, **_: stats.binom(9, p), {"p": UNIT}, BETAS),
    Case(
        "k ~ Poisson(r)",
        lambda r, **_: stats.poisson(r),
        {"r": POSITIVE},
        {**RATES, "jeffreys": lambda r: r**-0.5, "1/r": lambda r: 1 / r},
    ),
    Case(
        "k ~ Poisson(t * r / 2)",
        lambda r, t, **_: stats.poisson(r * t / 2),
        {"r": POSITIVE},
        RATES,
        {"t": 10},
    ),
    Case(
        "t ~ Exponential(r)",
        lambda r, **_: stats.expon(scale=1 / r),
        {"r": POSITIVE},
        RATES | SCALE_FREE,
    ),
    Case(
        "t ~ Exponential(scale=m * s)",
        lambda m, s, **_: stats.expon(scale=m * s),
        {"m": POSITIVE},
        SCALES | SCALE_FREE,
        {"s": 3},
    ),
    Case(
        "t ~ Gamma(shape=2.5, rate=r)",
        lambda r, **_: stats.gamma(2.5, scale=1 / r),
        {"r": POSITIVE},
        RATES | SCALE_FREE,
    ),
    Case(
        "t ~ Gamma(shape=s, scale=m)",
        lambda m, s, **_: stats.gamma(s, scale=m),
        {"m": POSITIVE},
        SCALES,
        {"s": 1.7},
    ),
    Case(
        "t ~ Weibull(shape=2, scale=m * s)",
        lambda m, s, **_: stats.weibull_min(2, scale=m * s),
        {"m": POSITIVE},
        ROOTS,
        {"s": 1.7},
    ),
    Case("y ~ Normal(mu, 2)", lambda mu, **_: stats.norm(mu, 2), {"mu": LINE}, MEANS),
    Case("y ~ Normal(mu, precision=4)", lambda mu, **_: stats.norm(mu, 0.5), {"mu": LINE}, MEANS),
    Case("y ~ Normal(mu, s)", lambda mu, s, **_: stats.norm(mu, s), {"mu": LINE}, MEANS, {"s": 3}),
    Case(
        "y ~ Normal(0.5, variance=v)",
        lambda v, **_: stats.norm(0.5, v**0.5),
        {"v": POSITIVE},
        SCALES | SCALE_FREE,
    ),
    Case(
        "y ~ Normal(t, precision=tau)",
        lambda tau, t, **_: stats.norm(t, tau**-0.5),
        {"tau": POSITIVE},
        RATES | SCALE_FREE,
        {"t": 2},
    ),
    Case(
        "y ~ Normal(0, sigma)",
        lambda sigma, **_: stats.norm(0, sigma),
        {"sigma": POSITIVE},
        {
            "RootInverseGamma(3, scale=2)": lambda x: 2 * x * stats.invgamma(3, scale=2).pdf(x * x),
            "flat": lambda x: 1,
            **SCALE_FREE,
        },
    ),
    Case(
        "y ~ Normal(mu, sigma)",
        lambda mu, sigma, **_: stats.norm(mu, sigma),
        {"mu": LINE, "sigma": POSITIVE},
        {
            NIG: lambda mu, x: 2 * x * normal_inverse_gamma(mu, x * x),
            "jeffreys": lambda mu, x: x**-2,
            "independence-jeffreys": lambda mu, x: 1 / x,
            "flat": lambda mu, x: 1,
            "exp(-(mu-3)^2/sigma^2)/sigma": lambda mu, x: np.exp(-((mu - 3) ** 2) / x**2) / x,
        },
    ),
    Case(
        "y ~ Normal(mu, variance=v * s)",
        lambda mu, v, s, **_: stats.norm(mu, (v * s) ** 0.5),
        {"mu": LINE, "v": POSITIVE},
        {NIG: normal_inverse_gamma, "jeffreys": lambda mu, v: v**-1.5, "flat": lambda mu, v: 1},
        {"s": 2},
    ),
    Case(
        "y ~ Normal(mu, precision=tau)",
        lambda mu, tau, **_: stats.norm(mu, tau**-0.5),
        {"mu": LINE, "tau": POSITIVE},
        {
            NIG: lambda mu, tau: normal_inverse_gamma(mu, 1 / tau) / tau**2,
            "jeffreys": lambda mu, tau: tau**-0.5,
        },
    ),
    Case("tries ~ Geometric(p)", lambda p, **_: stats.geom(p), {"p": UNIT}, UNTIL_SUCCESS),
    Case(
        "k ~ NegativeBinomial(3, p)", lambda p, **_: stats.nbinom(3, p), {"p": UNIT}, UNTIL_SUCCESS
    ),
    Case(
        "k ~ NegativeBinomial(s, p)",
        lambda p, s, **_: stats.nbinom(s, p),
        {"p": UNIT},
        UNTIL_SUCCESS,
        {"s": 2.5},
    ),
    Case(
        "k ~ Hypergeometric(population=400, successes=K, draws=trials)",
        lambda K, trials, before, **_: stats.hypergeom(
            400 - before["trials"].sum(), K - before["k"].sum(), trials
        ),
        {"K": WHOLE},
        {
            "BetaBinomial(400, 2.5, 4)": stats.betabinom(400, 2.5, 4).pmf,
            None: stats.betabinom(400, 0.5, 0.5).pmf,
            "flat": lambda K: K <= 400,
        },
        {"trials": 12},
    ),
    Case("t ~ HalfNormal(m)", lambda m, **_: stats.halfnorm(scale=m), {"m": POSITIVE}, ROOTS),
    Case("t ~ Rayleigh(m)", lambda m, **_: stats.rayleigh(scale=m), {"m": POSITIVE}, ROOTS),
    Case(
        "t ~ Maxwell(m * s)",
        lambda m, s, **_: stats.maxwell(scale=m * s),
        {"m": POSITIVE},
        ROOTS,
        {"s": 1.7},
    ),
    Case(
        "y ~ Laplace(t, m * s)",
        lambda m, t, s, **_: stats.laplace(t, m * s),
        {"m": POSITIVE},
        SCALES | SCALE_FREE,
        {"t": 0.5, "s": 1.7},
    ),
    Case("y ~ Cauchy(m, 0.8)", lambda m, **_: stats.cauchy(m, 0.8), {"m": LINE}, LOCATIONS),
    Case(
        "y ~ Logistic(m, s)",
        lambda m, s, **_: stats.logistic(m, s),
        {"m": LINE},
        LOCATIONS,
        {"s": 2},
    ),
    Case(
        "y ~ Gumbel(0.5, m)",
        lambda m, **_: stats.gumbel_r(0.5, m),
        {"m": POSITIVE},
        SCALES | SCALE_FREE,
    ),
    Case(
        "y ~ GeneralisedExtremeValue(m, 1.5, 0.05)",
        lambda m, **_: stats.genextreme(-0.05, m, 1.5),
        {"m": LINE},
        LOCATIONS,
    ),
    Case("y ~ StudentT(3, m, 1.2)", lambda m, **_: stats.t(3, m, 1.2), {"m": LINE}, LOCATIONS),
    Case(
        "y ~ StudentT(v, 1, 0.5)",
        lambda v, **_: stats.t(v, 1, 0.5),
        {"v": POSITIVE},
        {"Gamma(2.5, rate=0.7)": RATES["Gamma(2.5, rate=0.7)"]},
    ),
    Case(
        "t ~ LogLogistic(2, scale=m)",
        lambda m, **_: stats.fisk(2, scale=m),
        {"m": POSITIVE},
        RATES | SCALE_FREE,
    ),
    Case(
        "t ~ InverseGamma(shape=2.5, scale=m * s)",
        lambda m, s, **_: stats.invgamma(2.5, scale=m * s),
        {"m": POSITIVE},
        RATES | SCALE_FREE,
        {"s": 1.7},
    ),
    Case(
        "t ~ InverseGaussian(s, m)",
        lambda m, s, **_: stats.invgauss(s / m, scale=m),
        {"m": POSITIVE},
        RATES | SCALE_FREE,
        {"s": 1.7},
    ),
    Case(
        "t ~ Pareto(shape=a, minimum=0.08)",
        lambda a, **_: stats.pareto(a, scale=0.08),
        {"a": POSITIVE},
        RATES | SCALE_FREE,
    ),
    Case(
        "t ~ Pareto(shape=s, minimum=m)",
        lambda m, s, **_: stats.pareto(s, scale=m),
        {"m": BELOW},
        {
            "PowerLaw(2.5, maximum=0.5)": stats.powerlaw(2.5, scale=0.5).pdf,
            None: lambda m: 1 / m,
            "flat": lambda m: 1,
        },
        {"s": 1.7},
    ),
    Case(
        "t ~ Uniform(0, top)",
        lambda top, **_: stats.uniform(0, top),
        {"top": ABOVE},
        {
            "Pareto(2.5, minimum=1.5)": stats.pareto(2.5, scale=1.5).pdf,
            None: lambda top: 1 / top,
            "flat": lambda top: 1,
        },
    ),
    Case(
        "t ~ VonMises(mu, s)",
        lambda mu, s, **_: stats.vonmises(s, mu),
        {"mu": circle},
        {"VonMises(-2, 1.5)": stats.vonmises(1.5, -2).pdf, "jeffreys": lambda mu: 1},
        {"s": 1.7},
    ),
    Case(
        "u ~ Beta(a, 2.5)",
        lambda a, **_: stats.beta(a, 2.5),
        {"a": POSITIVE},
        RATES | {"jeffreys": lambda a: np.sqrt(trigamma(a) - trigamma(a + 2.5))},
    ),
    Case(
        "t ~ LogNormal(mu, s)",
        lambda mu, s, **_: stats.lognorm(s, scale=np.exp(np.clip(mu, -99, 99))),
        {"mu": LINE},
        MEANS,
        {"s": 3},
    ),
    Case(
        "t ~ LogNormal(0.5, m)",
        lambda m, **_: stats.lognorm(m, scale=np.exp(0.5)),
        {"m": POSITIVE},
        ROOTS,
    ),
    Case(
        "t ~ LogNormal(mu, variance=v)",
        lambda mu, v, **_: stats.lognorm(v**0.5, scale=np.exp(np.clip(mu, -600, 600))),
        {"mu": LINE, "v": POSITIVE},
        {NIG: normal_inverse_gamma, "jeffreys": lambda mu, v: v**-1.5},
    ),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.model)


@np.errstate(over="ignore")
def density(dist, x):
    """SciPy gives NaN for parameters under which earlier rows are impossible."""
    return np.nan_to_num(dist.pmf(x)) if hasattr(dist, "pmf") else dist.pdf(x)


def brute_force(case, prior, post):
    """Parameter values on a fine grid, and prior × likelihood × cell volume at each."""
    step = 0.05
    grid = np.meshgrid(*[np.arange(-20, 20, step)] * len(case.ranges), sparse=True)
    values, mass = {}, 1.0
    for (name, span), u in zip(case.ranges.items(), grid, strict=True):
        # A circle is cut where the posterior cuts it. A wrong cut would move the mean.
        value, slope = span(np.mean(post[name].support())) if span is circle else span
        values[name], mass = value(u), mass * slope(u) * step
    mass = mass * case.priors[prior](*values.values())
    for k, x in enumerate(TABLE[case.response]):
        mass = mass * density(case.dist(**rows(k), **values, before=rows(slice(k))), x)
    return values, mass


def test_every_family_is_under_contract():
    covered = {case.model.split()[2].split("(")[0] for case in CASES}
    covered |= {"Categorical", "Multinomial"}  # vector parameters: see test_categorical.py
    covered |= {"MultivariateNormal"}  # see test_multivariate_normal.py
    covered |= {"Revenue"}  # it has no likelihood to integrate: see test_revenue.py
    assert covered == set(CATALOGUE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "prior"),
    [pytest.param(case, x, id=f"{case.model} | {x}") for case in CASES for x in case.priors],
)
def test_posterior_predictive_and_evidence(case, prior):
    post = eb.fit(case.model, TABLE, prior)
    values, mass = brute_force(case, prior, post)
    share = mass / mass.sum()
    for name, value in values.items():
        mean = np.sum(share * value)
        assert_allclose(post[name].mean(), mean, rtol=1e-9)
        assert_allclose(post[name].variance(), np.sum(share * (value - mean) ** 2), rtol=1e-8)
    for x in TABLE[case.response][:2]:
        expected = np.sum(share * density(case.dist(**case.known, **values, before=TABLE), x))
        assert_allclose(density(post.predictive(**case.known), x), expected, rtol=1e-9)
    if prior == next(iter(case.priors)):
        assert_allclose(post.log_evidence(), np.log(mass.sum()), rtol=1e-10)


def rows(index):
    return {name: column[index] for name, column in TABLE.items()}


def assert_same(first, second):
    assert first.groups == second.groups
    assert first.statistics.keys() == second.statistics.keys()
    for name, value in first.statistics.items():
        assert_allclose(value, second.statistics[name], rtol=1e-12, atol=1e-13)
    assert_allclose(first.log_evidence(), second.log_evidence(), rtol=1e-12)


def fit(case, data, **options):
    return eb.fit(case.model, data, next(iter(case.priors)), **options)


@given(
    st.sampled_from(CASES),
    st.permutations(range(10)),
    st.lists(st.integers(0, 10), max_size=4),
    st.sampled_from([None, "g", ["g", "won"]]),
    st.sampled_from([None, "w", "s"]),
)
def test_any_split_and_merge_equals_one_pass(case, order, cuts, by, weights):
    first, *others = (rows(list(order[a:b])) for a, b in pairwise([0, *sorted(cuts), 10]))
    updated = merged = fit(case, first, by=by, weights=weights)
    for part in others:
        updated = updated.update(part)
        merged = fit(case, part, by=by, weights=weights).merge(merged)
    whole = fit(case, TABLE, by=by, weights=weights)
    assert_same(updated, whole)
    assert_same(merged, whole)


@every_case
def test_weights_repeat_rows(case):
    repeated = rows(np.repeat(np.arange(10), TABLE["w"]))
    assert_same(fit(case, TABLE, by="g", weights="w"), fit(case, repeated, by="g"))


@every_case
def test_a_group_is_its_rows_fitted_alone(case):
    grouped, alone = fit(case, TABLE, by="g"), fit(case, rows(TABLE["g"] == "b"))
    assert_allclose(grouped.log_evidence()[1], alone.log_evidence(), rtol=1e-12)
    assert_allclose(
        grouped.predictive(**case.known).interval()[1][1],
        alone.predictive(**case.known).interval()[1],
    )
    for name in case.ranges:
        assert_allclose(grouped[name][1].interval(), alone[name].interval(), rtol=1e-12)


@pytest.mark.slow
@every_case
@pytest.mark.parametrize("options", [{}, {"by": "g", "weights": "w"}], ids=["whole", "grouped"])
def test_a_query_agrees_with_arrays(case, options):
    import duckdb

    frame = pl.DataFrame(TABLE)
    for lazy in (frame.lazy(), duckdb.connect().from_arrow(frame.to_arrow())):
        assert_same(fit(case, lazy, **options), fit(case, TABLE, **options))


@every_case
def test_it_is_saved_whole(case, tmp_path):
    post = fit(case, TABLE, by="g")
    post.save(tmp_path / "state.json")
    assert_same(eb.load(tmp_path / "state.json"), post)


@every_case
def test_no_rows_leave_the_prior(case):
    for data in (rows([]), pl.DataFrame(rows([])).lazy()):
        post = fit(case, data)
        assert post.log_evidence() == 0
        assert_same(post.update(TABLE), fit(case, TABLE))


@every_case
def test_draws_follow_the_marginals(case):
    post = fit(case, TABLE, by="g")
    draws = post.sample(20_000, rng=3)
    assert list(draws) == list(case.ranges)
    for name, values in draws.items():
        assert values.shape == (20_000, 2)
        assert_allclose(np.mean(values < post[name].icdf(0.8), axis=0), 0.8, atol=0.012)


@every_case
def test_the_reported_prior_and_family_give_the_same_fit(case):
    for prior in case.priors:
        post = eb.fit(case.model, TABLE, prior)
        for model in (post.family, str(post.family)):
            again = eb.fit(model, TABLE, post.prior)
            assert again.summary().equals(post.summary())


@every_case
def test_discounting_scales_the_weights(case):
    lighter = TABLE | {"w": TABLE["w"] * 0.3}
    discounted = fit(case, TABLE, by="g", weights="w").discount(0.3)
    assert_same(discounted, fit(case, lighter, by="g", weights="w"))


@every_case
def test_a_mixture_prior_averages_over_its_components(case):
    earlier = fit(case, rows(slice(3)))
    later = (
        earlier[next(iter(earlier))]
        if earlier.route == "quadrature"
        else earlier._state.solution.posterior.joint()
    )
    dists = [earlier.prior, later]
    if "Hypergeometric" in case.model:  # its posterior is over the items not yet drawn
        dists[1] = eb.BetaBinomial(400, 3, 1)
    mixed, *each = (
        eb.fit(case.model, TABLE, x, by="g") for x in (eb.Mixture(dists, [1, 3]), *dists)
    )
    evidence = np.array([[0.25], [0.75]]) * np.exp([post.log_evidence() for post in each])
    assert_allclose(mixed.log_evidence(), np.log(evidence.sum(axis=0)), rtol=1e-12)

    def assert_averaged(value, tolerance):
        expected = np.average([value(post) for post in each], axis=0, weights=evidence)
        assert_allclose(value(mixed), expected, rtol=tolerance)

    x = TABLE[case.response][0]
    assert_averaged(lambda post: density(post.predictive(**case.known), x), 1e-8)
    for name in case.ranges:
        if isinstance(mixed[name], Circular):  # Each is cut opposite its own mass.
            assert_averaged(lambda post, name=name: post[name].pdf(mixed[name].icdf(0.3)), 1e-10)
            continue
        assert_averaged(lambda post, name=name: post[name].cdf(mixed[name].icdf(0.3)), 1e-10)
        assert_averaged(lambda post, name=name: post[name].mean(), 1e-10)
