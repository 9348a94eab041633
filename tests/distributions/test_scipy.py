"""SciPy's distributions in both directions, against SciPy's own densities."""

import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import exactbayes as eb
from exactbayes import distributions as dists
from exactbayes.distributions.continuous.scaled_beta import ScaledBeta
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.distributions.scipy_bridge.pairings import JOINT, SCALAR

P = np.array([0.03, 0.41, 0.93])
COV = [[2.0, 0.3], [0.3, 0.7]]
NEW_GAMMA = stats.make_distribution(stats.gamma)

TWINNED = [
    stats.beta(2, 5),
    stats.uniform(),
    stats.arcsine(),
    stats.beta(2, 5, 0, 7),
    stats.betaprime(b=5, a=2, scale=3),
    stats.lomax(4, scale=3),
    stats.burr12(2, 3, scale=5),
    stats.logistic(),
    stats.genlogistic(3),
    stats.norm(2, 3),
    stats.lognorm(0.7, scale=3),
    stats.t(5, 1, scale=2),
    stats.cauchy(1, 2),
    stats.gamma(3, 0, 2),
    stats.erlang(3, scale=2),
    stats.expon(scale=4),
    stats.chi2(5, scale=3),
    stats.invgamma(4, scale=3),
    stats.levy(scale=3),
    stats.gengamma(3, -2, scale=5),
    stats.gengamma(3, 1.7, scale=5),
    stats.weibull_min(1.7, scale=5),
    stats.loggamma(3, 1, 2),
    stats.gumbel_r(1, 2),
    stats.genextreme(-0.2, 3, 2),
    stats.pareto(3, scale=2),
    stats.powerlaw(3, scale=2),
    stats.vonmises(2, 0.5),
    stats.betabinom(20, 2, 5),
    stats.randint(0, 20),
    stats.betabinom(20, 2, 5, loc=3),
    stats.betanbinom(3, 5, 2),
    stats.betanbinom(1, 5, 2, loc=1),
    stats.nbinom(2.5, 0.3),
]
JOINTS = [
    (stats.multivariate_normal([1, 2], COV), [0.5, 1]),
    (stats.multivariate_t([1, 2], COV, df=4), [0.5, 1]),
    (stats.dirichlet([1, 2, 4]), [0.2, 0.3, 0.5]),
    (stats.dirichlet_multinomial([1, 2, 4], 6), [1, 2, 3]),
    (stats.wishart(5, COV), np.eye(2)),
    (stats.invwishart(5, COV), np.eye(2)),
    (stats.normal_inverse_gamma(1, 2, 3, 4), [0.5, 2]),
]


def log_density(frozen, x):
    if "normal_inverse_gamma" in type(frozen).__name__:
        return frozen.logpdf(*x)
    is_counts = isinstance(getattr(frozen, "dist", None), stats.rv_discrete)
    return (frozen.logpmf if is_counts or not hasattr(frozen, "logpdf") else frozen.logpdf)(x)


def assert_same(dist, frozen):
    p = P.reshape(-1, *[1] * len(dist.batch_shape))
    x = dist.icdf(p)
    assert_allclose(frozen.ppf(p), x, rtol=1e-8)
    assert_allclose(frozen.sf(x), dist.ccdf(x), rtol=1e-8)
    assert_allclose(log_density(frozen, x), dist.log_density(x), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(("frozen", "pairing"), [*zip(TWINNED, SCALAR, strict=True)])
def test_each_pairing_holds_both_ways(frozen, pairing):
    dist = without_scipy(frozen)
    assert (type(dist), frozen.dist.name) == (pairing.ours, pairing.scipy_name)
    assert_same(dist, frozen)
    assert_same(dist, dist.to_scipy())
    assert dist.to_scipy().dist.name != "exactbayes"


@pytest.mark.parametrize(("case", "pairing"), [*zip(JOINTS, JOINT, strict=True)])
def test_each_joint_pairing_holds_both_ways(case, pairing):
    frozen, x = case
    dist = without_scipy(frozen)
    assert type(dist) is pairing.ours
    assert_allclose(log_density(dist, x), log_density(frozen, x), rtol=1e-12)
    assert_allclose(log_density(dist.to_scipy(), x), log_density(frozen, x), rtol=1e-12)


@pytest.mark.parametrize(
    "dist",
    [
        eb.Mixture([eb.Beta(2, 9), eb.Beta(30, 4)], [[1, 3], [2, 1]]),
        eb.Mixture([dists.GammaPoisson(2, rate=1), dists.GammaPoisson(40, rate=2)], [1, 3]),
        eb.from_density("exp(-x**4)", support="(-inf, inf)"),
        dists.LogitBeta([2, 3], 4),
        dists.LogitBeta([1, 1], 1),
        dists.LogGamma(3, rate=2, power=-1),
        dists.DoubleLomax(5, loc=1),
        dists.BetaNegativeBinomial(2.5, 6, 3),
        dists.GammaPoisson(3e13, rate=1e13),
        eb.Gamma([[2], [3]], rate=[1, 5, 9]),
        ScaledBeta([2, 3], 4, scale=9),
    ],
    ids=repr,
)
def test_any_scalar_dist_converts(dist):
    frozen = dist.to_scipy()
    assert_same(dist, frozen)
    assert_allclose(frozen.mean(), dist.mean(), atol=1e-12)
    assert_allclose(frozen.std(), dist.standard_deviation())
    assert_allclose(frozen.support(), dist.support())
    draws = frozen.rvs((2000, *dist.batch_shape), random_state=1)
    assert np.all(abs(draws.mean(0) - dist.mean()) < 0.1 * dist.standard_deviation())
    assert_same(without_scipy(frozen), frozen)


def test_variances_of_very_different_sizes_are_not_singular():
    frozen = dists.MultivariateNormal([0, 0], np.diag([1e-8, 1e8])).to_scipy()
    assert_allclose(frozen.logpdf([1e-4, 0]), -np.log(2 * np.pi) - 0.5)


@pytest.mark.parametrize(
    ("model", "theirs", "ours"),
    [
        ("y ~ Bernoulli(p)", stats.beta(b=5, a=2), "Beta(2, 5)"),
        ("y ~ Bernoulli(p)", stats.Uniform(a=0, b=1), "Beta(1, 1)"),
        ("y ~ Poisson(r)", {"r": stats.gamma(3, scale=0.5)}, "Gamma(3, rate=2)"),
        ("y ~ Poisson(r)", NEW_GAMMA(a=3) / 2, "Gamma(3, rate=2)"),
        ("y ~ Normal(m, 1)", 2 * stats.Normal(mu=1, sigma=3) + 1, "Normal(3, 6)"),
        ("y ~ Normal(m, 1)", stats.Normal(), "Normal(0, 1)"),
        ("y ~ Categorical(p)", stats.dirichlet([2, 5]), eb.Dirichlet([2, 5])),
        (
            "y ~ Normal(m, 1)",
            stats.Mixture([stats.Normal(), stats.Normal(mu=2, sigma=3)], weights=[0.25, 0.75]),
            eb.Mixture([eb.Normal(0, 1), eb.Normal(2, 3)], [1, 3]),
        ),
    ],
)
def test_conjugate_priors_stay_in_closed_form(model, theirs, ours):
    found, wanted = (eb.fit(model, {"y": [1, 0, 1]}, prior) for prior in (theirs, ours))
    assert found.route == "closed form"
    assert found.prior == wanted.prior


@pytest.mark.parametrize(
    ("prior", "kinks"),
    [
        (stats.gamma(3, 1, 2), []),
        (stats.gamma(0.6, loc=2), []),
        (stats.beta(2, 3, 1, 4), []),
        (stats.beta(2, 3, scale=4), []),
        (stats.uniform(1, 2), []),
        (stats.expon(2), []),
        (stats.halfnorm(scale=2), []),
        (stats.halfcauchy(), []),
        (stats.dgamma(0.5, 2), [2]),
        (stats.norminvgauss(1.25, 0.5), []),
        (stats.truncnorm(-1, 2, loc=2, scale=0.5), []),
        (stats.triang(0.3, 1, 4), [2.2]),
        (stats.laplace(2.5, 0.3), [2.5]),
        (stats.skewnorm(4, 9, 0.01), [8.9, 9, 9.1]),
        (stats.rv_histogram(([1, 5, 2], [1, 2, 3, 4]), density=True), [2, 3]),
        (stats.truncate(stats.Normal(mu=2), 1, 3), []),
        (stats.exp(stats.Normal()), []),
        (5 - NEW_GAMMA(a=3), []),
    ],
)
def test_any_continuous_prior_gives_the_right_posterior(prior, kinks):
    counts = np.array([2, 4, 1])
    post = eb.fit("y ~ Poisson(r)", {"y": counts}, prior)
    ends = [max(prior.support()[0], 0), *kinks, min(prior.support()[1], 40)]

    def moment(k):
        def term(r):
            return r**k * prior.pdf(r) * r**7 * np.exp(-3 * r)

        return sum(integrate.quad(term, *x, epsabs=0, epsrel=1e-9)[0] for x in pairwise(ends))

    assert_allclose(post["r"].mean(), moment(1) / moment(0), rtol=1e-7)


def test_a_wide_uniform_beside_a_second_parameter_is_nearly_flat():
    prior = {"m": stats.uniform(-1000, 2000), "s": "jeffreys"}
    dist = eb.fit("y ~ Normal(m, s)", {"y": [1, 2, 5, 3]}, prior)["m"]
    assert_allclose(dist.interval(), stats.t.interval(0.95, 3, 2.75, stats.sem([1, 2, 5, 3])), 1e-4)


def test_fits_with_equal_scipy_priors_merge_and_pickle():
    a, b = (eb.fit("y ~ Poisson(r)", {"y": [y]}, stats.halfnorm(0, 2)) for y in (1, 4))
    whole = eb.fit("y ~ Poisson(r)", {"y": [1, 4]}, a.prior)
    assert_allclose(pickle.loads(pickle.dumps(a)).merge(b)["r"].mean(), whole["r"].mean())
    assert without_scipy(stats.halfnorm(0, 2)) != without_scipy(stats.halfnorm(0, 3))


def test_a_borrowed_batch_has_the_whole_interface():
    frozen = stats.gamma([3, 5], loc=1)
    dist, unshifted = without_scipy(frozen), eb.Gamma([3, 5], rate=1)
    assert_same(dist, frozen)
    assert_allclose(dist.mode(), [3, 5], rtol=1e-6)
    assert_allclose(dist.hdi(), np.add(unshifted.hdi(), 1), rtol=1e-6)
    assert dist[1].mean() == 6


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (stats.poisson(3), stats.poisson(4.5, loc=-1)),
        (stats.binom(20, 0.3), stats.poisson(5)),
        (stats.bernoulli(0.2), stats.bernoulli(0.7)),
        (stats.bernoulli(1), stats.poisson(0)),
        (stats.Binomial(n=9, p=0.5), stats.geom(0.3)),
    ],
)
def test_scipys_counts_are_arms(first, second):
    k = np.arange(-1, 200)
    joint = np.outer(first.pmf(k), second.pmf(k))
    best = np.tril(joint, -1).sum() + np.trace(joint) / 2
    table = eb.compare({"a": first, "b": second})
    assert_allclose(table["prob_best"], [best, 1 - best], atol=1e-12)


def test_borrowed_counts_have_the_whole_interface():
    dist, k = without_scipy(stats.poisson([2.5, 40.5])), np.arange(400)[:, None]
    beyond = np.cumsum(stats.poisson.pmf(k, [2.5, 40.5])[::-1], axis=0)[::-1]
    assert_allclose(dist.iccdf(1e-40), (beyond > 1e-40).sum(axis=0) - 1)
    assert_allclose(dist.interval(0.9), stats.poisson.interval(0.9, [2.5, 40.5]))
    assert_allclose(dist.icdf([[0], [1]]), [[0, 0], [np.inf, np.inf]])
    assert_allclose(dist.mode(), [2, 40])
    assert_allclose(dist[0].hdi(0.6), (1, 3))


def test_a_namesake_is_not_taken_for_scipys_own():
    class Ramp(stats.rv_continuous):
        def _pdf(self, x):
            return 2 * x

    post = eb.fit("y ~ Bernoulli(p)", {"y": [1, 0]}, Ramp(a=0, b=1, name="uniform")())
    assert_allclose(post["p"].mean(), 3 / 5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: without_scipy(stats.poisson(3, loc=0.5)), "no counterpart"),
        (lambda: without_scipy(stats.zipf(3)), "no counterpart"),
        (lambda: without_scipy(stats.matrix_normal(np.eye(2))), "no counterpart"),
        (lambda: eb.fit("y ~ Poisson(r)", {"y": [1]}, stats.poisson(3)), "poisson"),
        (lambda: without_scipy(stats.beta), "Freeze it"),
        (lambda: without_scipy(stats.beta(-1, 2)), "does not allow"),
        (lambda: without_scipy(stats.Normal(sigma=-1)), "does not allow"),
        (lambda: eb.fit("y ~ Bernoulli(p)", {"y": [1]}, stats.beta([1, 2], 2)), "batch"),
        (lambda: eb.Dirichlet([[1, 2], [3, 4]]).to_scipy(), "Index it first"),
        (lambda: eb.Dirichlet(0.5).to_scipy(), "refuses"),
        (
            lambda: dists.NormalInverseWishart(mu=[0, 1], kappa=2, df=5, scale=COV).to_scipy(),
            "marginals",
        ),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.ModelError, match=words):
        call()


def test_ordinary_priors_do_not_load_scipy_stats():
    script = (
        "import sys, exactbayes as eb; "
        "eb.fit('y ~ Bernoulli(p)', {'y': [1]}, {'p': eb.Beta(1, 2)}); "
        "sys.exit('scipy.stats' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
