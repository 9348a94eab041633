import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

COINS = "x ~ Bernoulli(p)", {"x": [0, 1, 1]}
COLOURS = "x ~ Categorical(p)", {"x": list("aab")}
TABLE = {"x": [1.0, 2, 3, 4], "y": [2.9, 5.2, 6.8, 9.1], "z": [2.0, 4, 6, 8], "seen": [1, 0, 1, 0]}
ANGLES = {"x": [3.1, -3.1, 3.0]}
TWO_BETAS = eb.Mixture([eb.Beta(2, 30), eb.Beta(1, 1)], [0.8, 0.2])
COV = [[2, 0.5], [0.5, 1]]


@pytest.mark.parametrize(
    ("model", "data", "prior"),
    [
        (*COINS, TWO_BETAS),
        (*COINS, eb.Mixture([TWO_BETAS, eb.Beta(0.5, 4)], [0.25, 0.75])),
        (*COLOURS, eb.Mixture([eb.Dirichlet({"a": k, "b": 2}) for k in (1, 3)], [0.5, 0.5])),
        ("y ~ Normal(a + b*x, 1)", TABLE, eb.MultivariateNormal([0, -1], COV)),
        ("y ~ Normal(a + b*x, s)", TABLE, eb.MultivariateNormalInverseGamma([0, -1], COV, 2, 3)),
        ("(x, y) ~ MultivariateNormal(m, C)", TABLE, eb.NormalInverseWishart([0, 1], 2, 3, COV)),
    ],
)
def test_a_prior_is_read_as_it_prints(model, data, prior, tmp_path):
    post, expected = eb.fit(model, data, repr(prior)), eb.fit(model, data, prior)
    assert post.prior == expected.prior
    post.save(tmp_path / "state.json")
    assert eb.load(tmp_path / "state.json").log_evidence() == expected.log_evidence()


def test_a_mixture_takes_arithmetic_and_keywords():
    text = "Mixture(weights=[4/5, 1/5], components=(Beta(2, 5*6), Beta(a=1, b=2^0)))"
    assert eb.fit(*COINS, text).prior == TWO_BETAS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Mixture(1, 2)", r"as in Mixture\(\["),
        ("Mixture([Beta(1, 1)])", r"as in Mixture\(\["),
        ("Mixture([Beta(1, 1)], [1]) * p", "cannot read the prior"),
        ("Mixture([Beta(1, 1)], [1]", "cannot read the prior"),
        ("Mixture([Bta(1, 1)], [1])", "Did you mean 'Beta'"),
        ("Mixture([Beta(1, 1)], [w])", "must be numbers"),
        ("Mixture([Beta(1, 1)], [len('a')])", "cannot read"),
        ("Mixture([Beta(1, 1)], [1, 2])", "one for each"),
        ("Mixture(" + "[" * 3000, "cannot read the prior"),
        ("Mixture([" + "Beta(1, 1), " * 1000, "limit is 10,000"),
    ],
    ids=lambda x: x[:40],
)
def test_a_mistyped_mixture_is_refused(text, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.fit(*COINS, text)


def test_damaged_text_is_read_or_refused():
    rng, whole, outcomes = np.random.default_rng(0), repr(TWO_BETAS), set()
    for _ in range(400):
        k, cut = rng.integers(len(whole)), rng.integers(3)
        text = whole[:k] + rng.choice([*"[](){},=*-1 ", ""]) + whole[k + cut :]
        try:
            outcomes.add(bool(eb.fit(*COINS, text).is_proper))
        except eb.ModelError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_haldane_serves_a_probability():
    assert eb.fit(*COINS, "haldane")["p"] == eb.Beta(2, 1)


@pytest.mark.parametrize(("spread", "power"), [("s", 0.5), ("precision=s", -1)])
def test_a_censored_normal_takes_the_joint_conjugate_prior(spread, power):
    prior = eb.NormalInverseGamma(mu=1, kappa=0.5, shape=3, scale=2)
    post = eb.fit(f"x ~ Normal(m, {spread})", TABLE, prior, observed="seen")
    z, (log_v, step) = np.linspace(-12, 12, 601), np.linspace(-6, 12, 361, retstep=True)
    v = np.exp(log_v)[:, None]
    m = 1 + z * np.sqrt(v / 0.5)
    rows = stats.norm(m, np.sqrt(v))
    mass = stats.norm.pdf(z) * (z[1] - z[0]) * stats.invgamma.pdf(v, 3, scale=2) * v * step
    mass = mass * rows.pdf(1) * rows.sf(2) * rows.pdf(3) * rows.sf(4)
    assert_allclose(post.log_evidence(), np.log(mass.sum()), rtol=1e-8)
    expected = [(mass * x).sum() / mass.sum() for x in (m, v**power)]
    assert_allclose([post["m"].mean(), post["s"].mean()], expected, rtol=1e-7)


def test_a_mixture_of_directions_wraps_around_the_circle():
    kappa = 3000  # its Bessel function is not a float
    prior = eb.Mixture([eb.VonMises(3.13, kappa), eb.VonMises(-1, 1)], [0.3, 0.7])
    post = eb.fit("x ~ VonMises(m, k)", ANGLES, {"m": prior, "k": "Gamma(2, rate=1)"})
    m = (np.arange(10_000) + 0.5) * np.pi / 5000 - np.pi
    k = np.exp(np.arange(-12, 4.5, 0.1))[:, None]
    mass = 0.3 * stats.vonmises.pdf(m, kappa, 3.13) + 0.7 * stats.vonmises.pdf(m, 1, -1)
    mass = mass * stats.gamma.pdf(k, 2) * k * 0.1 * np.pi / 5000
    mass = mass * np.prod([stats.vonmises.pdf(x, k, m) for x in ANGLES["x"]], axis=0)
    assert_allclose(post.log_evidence(), np.log(mass.sum()), rtol=1e-7)
    # The circle is cut opposite the mass, which lies across π.
    arc = np.diff(post["m"].cdf(post["m"].turned(np.array([np.pi, 3 * np.pi / 2]))))
    assert_allclose(arc, mass[:, :2500].sum() / mass.sum(), rtol=1e-4)


def test_a_nested_mixture_of_directions_equals_the_flat_one():
    a, b, c = eb.VonMises(3, 3), eb.VonMises(-3, 9), eb.VonMises(0, 1)
    priors = eb.Mixture([eb.Mixture([a, b], [1, 3]), c], [4, 4]), eb.Mixture([a, b, c], [1, 3, 4])
    nested, flat = (eb.fit("x ~ VonMises(m, 2)", ANGLES, x)["m"] for x in priors)
    assert_allclose(nested.interval(0.9), flat.interval(0.9))


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("Normal(5, 0.3)", "mostly outside.*Move it by 2π"),
        ("Mixture([VonMises(3, 3), Normal(0, 1)], [1, 1])", "on the circle and on the line"),
    ],
)
def test_a_prior_that_the_circle_would_cut_off_is_refused(prior, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.fit("x ~ VonMises(m, 2)", {"x": [5, 5.1]}, prior)


@pytest.mark.parametrize(
    ("model", "data", "start"),
    [
        ("y ~ Normal(a + b*x + c*z, s)", TABLE, "Drop one of any collinear columns"),
        ("(x, z) ~ MultivariateNormal(m, C)", TABLE, "Drop one of any collinear columns"),
        ("z ~ Normal(a + b*x, s)", TABLE, "Add rows, or use a proper prior"),
        ("x ~ Revenue(m)", {"x": [0, 0, 3]}, "Add rows until there are two buyers"),
    ],
)
def test_the_remedy_suits_the_improper_posterior(model, data, start):
    assert eb.fit(model, data)._state.solution.remedy().startswith(start)
