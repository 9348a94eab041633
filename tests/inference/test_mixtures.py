import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import exactbayes as eb

BETAS = eb.Mixture([eb.Beta(30, 100), eb.Beta(1, 1)], [0.8, 0.2])
GAMMAS = eb.Mixture([eb.Gamma(20, rate=10), eb.Gamma(2, rate=0.5)], [3, 1])
Y = np.array([3, 7, 5])


def beta_density(p):
    return 0.8 * stats.beta.pdf(p, 30, 100) + 0.2


def gamma_density(r):
    return 0.75 * stats.gamma.pdf(r, 20, scale=0.1) + 0.25 * stats.gamma.pdf(r, 2, scale=2)


def integral(function, top):
    return integrate.quad(function, 0, top, points=[top / 20, top / 4], epsabs=0, epsrel=1e-11)[0]


@pytest.mark.parametrize(
    ("model", "prior", "density", "row", "top", "route"),
    [
        ("Binomial(12, a)", BETAS, beta_density, lambda y, a: stats.binom.pmf(y, 12, a), 1, "c"),
        ("Poisson(a)", GAMMAS, gamma_density, stats.poisson.pmf, 60, "c"),
        ("Exponential(a)", GAMMAS, gamma_density, lambda y, a: a * np.exp(-a * y), 20, "c"),
        ("Normal(a, 2)", GAMMAS, gamma_density, lambda y, a: stats.norm.pdf(y, a, 2), 30, "q"),
    ],
)
def test_the_posterior_matches_integration(model, prior, density, row, top, route):
    post = eb.fit(f"y ~ {model}", {"y": Y}, prior)

    def joint(a):
        return density(a) * row(Y, a).prod()

    mass = integral(joint, top)
    assert post.route[0] == route
    assert post.log_evidence() == pytest.approx(np.log(mass), abs=1e-8)
    assert post["a"].mean() == pytest.approx(integral(lambda a: a * joint(a), top) / mass, rel=1e-8)
    assert integral(joint, post["a"].icdf(0.025)) / mass == pytest.approx(0.025, rel=1e-7)
    predicted = integral(lambda a: joint(a) * row(4, a), top) / mass
    assert post.predictive().log_density(4) == pytest.approx(np.log(predicted), abs=1e-7)
    draws = post.sample(4000, rng=1)["a"]
    assert stats.kstest(draws, post["a"].cdf).pvalue > 0.001


def test_the_published_ankylosing_spondylitis_result():
    # Baeten and others (2013): 1 of 6 on placebo, and 14 of 24 on treatment.
    a = [33.9513487, 19.4400089, 12.2692310, 2.2521243, 1]
    b = [103.0146367, 41.5205219, 55.9202833, 5.4812202, 1]
    prior = eb.Mixture(list(map(eb.Beta, a, b)), [0.3690331, 0.1534249, 0.1515117, 0.1260303, 0.2])
    placebo = eb.fit("r ~ Binomial(6, p)", {"r": [1]}, prior)["p"]
    higher = integral(lambda p: stats.beta.pdf(p, 14.5, 11) * placebo.cdf(p), 1)
    assert higher == pytest.approx(0.9917197, abs=2e-6)


@pytest.mark.parametrize("interval", ["equal-tailed", "hdi"])
def test_groups_are_fitted_as_if_alone(interval):
    table = {"k": [2, 11, 3], "g": list("abc")}
    post = eb.fit("k ~ Binomial(12, p)", table, BETAS, by="g")
    rows = post.to_arrow(interval=interval).to_pylist()
    for position, k in enumerate(table["k"]):
        alone = eb.fit("k ~ Binomial(12, p)", {"k": [k]}, BETAS)
        (expected,) = alone.to_arrow(interval=interval).to_pylist()
        assert rows[position] == pytest.approx({"g": table["g"][position], **expected})
        assert post["p"][position].weights == pytest.approx(alone["p"].weights)
        assert post.predictive().icdf(0.9)[position] == alone.predictive().icdf(0.9)
    assert post.predictive().sample(5, rng=0).shape == (5, 3)
    assert "Mixture([Beta(30, 100), Beta(1, 1)], [0.8, 0.2])" in repr(post)


def test_a_posterior_serves_as_the_next_prior():
    dists = [eb.NormalInverseGamma(mu=mu, kappa=1, shape=3, scale=2) for mu in (0, 6)]
    model = "y ~ Normal(m, variance=v)"
    post = eb.fit(model, {"y": Y}, eb.Mixture(dists, [1, 1]))
    evidence = [eb.fit(model, {"y": Y}, dist).log_evidence() for dist in dists]
    assert post.log_evidence() == pytest.approx(np.logaddexp(*evidence) - np.log(2))
    assert eb.fit(model, {"y": Y}, post.prior)["v"] == post["v"]
    first = eb.fit("y ~ Poisson(r)", {"y": Y[:1]}, GAMMAS)
    second = eb.fit("y ~ Poisson(r)", {"y": Y[1:]}, first["r"])
    assert second["r"].weights == pytest.approx(first.update({"y": Y[1:]})["r"].weights)


@pytest.mark.parametrize(
    ("model", "dists"),
    [
        ("c ~ Categorical(m)", [eb.Dirichlet([1, 2]), eb.Dirichlet([9, 1])]),
        (
            "(x, y) ~ MultivariateNormal(m, cov)",
            [eb.NormalInverseWishart(mu=[k, 4], kappa=1, df=5, scale=np.eye(2)) for k in (0, 1)],
        ),
    ],
)
def test_vector_parameters_are_averaged_by_evidence(model, dists):
    table = {"c": list("aba"), "x": [0.3, 1.1, -0.4], "y": Y}
    mixed, *each = (eb.fit(model, table, x) for x in (eb.Mixture(dists, [1, 1]), *dists))
    evidence = np.exp([post.log_evidence() for post in each])
    mean = np.average([post["m"].mean() for post in each], axis=0, weights=evidence)
    assert mixed["m"].mean() == pytest.approx(mean)
    assert mixed.sample(20_000, rng=0)["m"].mean(axis=0) == pytest.approx(mean, abs=0.03)


def test_directions_on_both_sides_of_the_cut_are_neighbours():
    prior = eb.Mixture([eb.VonMises(3.0, 200), eb.VonMises(-3.0, 200)], [1, 1])
    post = eb.fit("y ~ VonMises(m, 1)", {"y": [np.pi]}, prior)
    assert abs(post["m"].mean()) == pytest.approx(np.pi)
    assert post.sample(1000, rng=0)["m"].std() < 0.2


def test_quantiles_invert_both_tails():
    apart = eb.Mixture([eb.Normal(-50, 1), eb.Normal(0, 1e-3), eb.StudentT(2, loc=9)], [1, 2, 3])
    p = np.array([1e-100, 1e-9, 0.01, 0.2, 0.45, 0.9])
    for dist in (BETAS, GAMMAS, apart):
        assert dist.cdf(dist.icdf(p)) == pytest.approx(p, rel=1e-9, abs=0)
        assert dist.ccdf(dist.iccdf(p[2:])) == pytest.approx(p[2:], rel=1e-9, abs=0)
        assert dist.icdf([0, 1]).tolist() == list(dist.support())
        assert pickle.loads(pickle.dumps(dist)) == dist


def test_two_peaks_have_two_pieces():
    dist = eb.Mixture([eb.Normal(-10, 1), eb.Normal(10, 1)], [1, 1])
    z = stats.norm.ppf(0.975)
    assert np.allclose(dist.highest_density_region(), [(-10 - z, -10 + z), (10 - z, 10 + z)])
    assert dist.entropy() == pytest.approx(stats.norm.entropy() + np.log(2))


def test_one_component_broadcasts_against_a_batch():
    dist = eb.Mixture([eb.Normal([0, 100], 1), eb.Normal(50, 1)], [1, 1])
    assert dist.mean() == pytest.approx([25, 75])
    assert dist.sample(4000, rng=0).mean(axis=0) == pytest.approx([25, 75], abs=2)


@pytest.mark.parametrize(
    ("components", "weights"),
    [
        ([], []),
        ([eb.Beta(1, 1)], [1, 1]),
        ([eb.Beta(1, 1)], [0]),
        ([eb.Beta(1, 1), eb.Beta(1, 2)], [2, -1]),
        ([eb.Beta(1, 1), eb.BetaBinomial(3, 1, 1)], [1, 1]),
        (["Beta(1, 1)"], [1]),
        ([eb.Dirichlet({"a": 1, "b": 2}), eb.Dirichlet({"b": 1, "a": 2})], [1, 1]),
    ],
)
def test_a_bad_mixture_is_refused(components, weights):
    with pytest.raises(eb.ModelError, match="Mixture"):
        eb.Mixture(components, weights)
