"""Formulas of the parameters, against closed forms and SciPy's quadrature."""

import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import exactbayes as eb

Y = np.random.default_rng(1).normal(10, 2, 12)
BIOASSAY = {"x": [-0.86, -0.30, -0.05, 0.73], "k": [0, 1, 3, 5]}


def quad(function, low, high, **options):
    return integrate.quad(function, low, high, epsabs=1e-13, epsrel=1e-12, limit=300, **options)[0]


def binomial(k=3, n=20):
    return eb.fit("k ~ Binomial(n, p)", {"k": [k], "n": [n]})


def shares(*counts):
    rows = {"c": list("abcd"[: len(counts)]), "w": counts}
    return eb.fit("c ~ Categorical(p)", rows, "flat", weights="w")


@pytest.fixture(scope="module")
def normal():
    return eb.fit("y ~ Normal(mu, sigma)", {"y": Y})


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(2)
    x, z = rng.normal([[1], [0]], size=(2, 25))
    y = 1 + 2 * x - z + rng.normal(size=25)
    design = np.column_stack([np.ones(25), x, z])
    centre, (squares,), *_ = np.linalg.lstsq(design, y)
    scale = squares / 22 * np.linalg.inv(design.T @ design)
    return eb.fit("y ~ Normal(a + b*x + c*z, s)", {"x": x, "y": y, "z": z}), centre, scale


@pytest.mark.parametrize(
    ("formula", "function", "kind"),
    [
        ("p/(1-p)", lambda p: p / (1 - p), eb.BetaPrime),
        ("log(p/(1-p))", special.logit, eb.LogitBeta),
        ("1 - p", lambda p: 1 - p, eb.Beta),
        ("1 - (1-p)**10", lambda p: 1 - (1 - p) ** 10, None),
        ("1/p", lambda p: 1 / p, None),
        ("-log(p)", lambda p: -np.log(p), None),
    ],
)
def test_a_monotone_formula_carries_the_quantiles(formula, function, kind):
    dist, beta = binomial()[formula], stats.beta(3.5, 17.5)
    assert kind is None or type(dist) is kind
    assert dist.interval(0.9) == pytest.approx(np.sort(function(beta.ppf([0.05, 0.95]))), rel=1e-10)
    assert dist.cdf(dist.icdf([1e-9, 0.3])) == pytest.approx([1e-9, 0.3], rel=1e-6)
    mean = quad(lambda p: function(p) * beta.pdf(p), 0, 1)
    variance = quad(lambda p: (function(p) - mean) ** 2 * beta.pdf(p), 0, 1)
    assert (dist.mean(), dist.variance()) == pytest.approx((mean, variance), rel=1e-7)


@pytest.mark.parametrize("formula", ["1/r", "3*r", "r/4", "r**2", "sqrt(r)", "2/r**0.5", "log(r)"])
def test_powers_of_a_rate_have_names(formula):
    dist = eb.fit("k ~ Poisson(r)", {"k": [3, 1, 0]})[formula]
    median = eval(formula, {"r": stats.gamma(4.5, scale=1 / 3).median(), **vars(np)})
    assert type(dist).__name__.endswith("Gamma")
    assert dist.median() == pytest.approx(median, rel=1e-12)


def test_a_formula_that_turns_adds_both_branches():
    dist, beta = binomial()["(p - 0.2)**2"], stats.beta(3.5, 17.5)
    assert dist.cdf(0.01) == pytest.approx(beta.cdf(0.3) - beta.cdf(0.1), abs=1e-11)
    assert dist.pdf(0.01) == pytest.approx((beta.pdf(0.3) + beta.pdf(0.1)) / 0.2, rel=1e-9)
    assert dist.cdf(dist.icdf(0.7)) == pytest.approx(0.7, abs=1e-10)
    assert dist.support() == pytest.approx((0, 0.64), abs=1e-12)


def test_a_level_part_is_a_single_value():
    dist, beta = binomial()["max(p - 0.1, 0)"], stats.beta(3.5, 17.5)
    assert dist.cdf(0) == pytest.approx(beta.cdf(0.1), abs=1e-11)
    assert dist.icdf(0.1) == 0
    assert dist.mean() == pytest.approx(quad(beta.sf, 0.1, 1), rel=1e-7)
    with pytest.raises(eb.ModelError, match="no density"):
        dist.hdi()


@pytest.mark.parametrize(
    ("formula", "mean", "sd"),
    [
        ("exp(r)", 1.5**4.5, np.sqrt(3**4.5 - 1.5**9)),
        ("exp(2*r)", 3**4.5, np.inf),
        ("exp(4*r)", np.inf, np.inf),
        ("1 - exp(4*r)", -np.inf, np.inf),
        ("1/(r - 50)", np.nan, np.nan),
        ("1/(r - 1)**2", np.inf, np.inf),
    ],
)
def test_only_the_moments_that_exist_are_reported(formula, mean, sd):
    dist = eb.fit("k ~ Poisson(r)", {"k": [3, 1, 0]})[formula]
    assert (dist.mean(), dist.standard_deviation()) == pytest.approx((mean, sd), 1e-7, nan_ok=True)


def test_a_normal_percentile_is_a_noncentral_t(normal):
    n, t = Y.size, 13.0
    exact = stats.nct.sf(np.sqrt(n) * (t - Y.mean()) / Y.std(ddof=1), n - 1, 1.645 * np.sqrt(n))
    dist = normal["mu + 1.645*sigma"]
    assert dist.ccdf(t) == pytest.approx(exact, abs=1e-9)
    assert dist.mean() == pytest.approx(Y.mean() + 1.645 * normal["sigma"].mean(), rel=1e-9)
    assert normal.probability("normal_cdf((13 - mu)/sigma) < normal_cdf(1.645)") == pytest.approx(
        exact, abs=1e-9
    )


def test_a_coefficient_of_variation_has_quantiles_and_no_mean(normal):
    sigma, dist = normal["sigma"], normal["sigma/mu"]

    def given(s):
        mean = stats.norm(Y.mean(), s / np.sqrt(Y.size))
        return sigma.pdf(s) * (mean.cdf(0) + mean.sf(s / dist_upper))

    dist_upper = dist.icdf(0.975)
    assert quad(given, 0.2, 60, points=[1, 2, 4]) == pytest.approx(0.975, abs=1e-9)
    assert np.isnan(dist.mean())
    assert normal["exp(mu + sigma**2/2)"].mean() == np.inf


def test_a_contrast_is_a_t(line):
    post, centre, scale = line
    weights, dist = np.array([1, 2, -1]), post["a + 2*b - c + 5"]
    expected = [22, weights @ centre + 5, np.sqrt(weights @ scale @ weights)]
    assert list(dist.parameters.values()) == pytest.approx(expected, rel=1e-11)


def test_two_sums_of_coefficients_keep_their_dependence(line):
    post, centre, scale = line
    assert post["a*b"].mean() == pytest.approx(centre[0] * centre[1] + scale[0, 1] * 22 / 20, 1e-8)
    # A ratio is below t where a − t·b is below 0, but for the chance that b is negative.
    weights, t = np.array([1, -0.6, 0]), 0.6
    below = stats.t.cdf(-weights @ centre / np.sqrt(weights @ scale @ weights), 22)
    assert post["a/b"].cdf(t) == pytest.approx(below, abs=post.probability("b < 0") + 1e-9)


def test_shares_keep_their_dependence():
    post = shares(2, 1, 4, 3)
    assert post["p[a] + p[c]"] == eb.Beta(8, 6)
    assert post.probability("p[a] > p[b]") == pytest.approx(stats.beta(3, 2).sf(0.5), abs=1e-9)
    assert post["p[a]/p[b]"].icdf(0.9) == pytest.approx(stats.betaprime(3, 2).ppf(0.9), rel=1e-8)
    assert post["p[a] - p[b]"].variance() == pytest.approx((5 * 14 - 1) / (14**2 * 15), rel=1e-7)


def test_the_bioassays_ld50_agrees_with_brute_force():
    post = eb.fit("k ~ Binomial(5, logistic(a + b*x))", BIOASSAY, "flat")
    x, k = (np.array(BIOASSAY[name])[:, None, None] for name in "xk")
    nodes, weights = np.polynomial.legendre.leggauss(400)

    def mass(lower, upper):
        # With b > 0, a = −b·t; the 4e-6 of mass at b < 0 is allowed for below.
        b, t = 60 * (nodes[:, None] + 1), lower + (upper - lower) * (nodes + 1) / 2
        eta = b * (x - t)
        log = (k * special.log_expit(eta) + (5 - k) * special.log_expit(-eta)).sum(axis=0)
        return weights @ (np.exp(log) * b) @ weights * (upper - lower)

    dist = post["-a/b"]
    assert np.diff(dist.cdf([-0.3, 0])) / np.diff(dist.cdf([0, 0.2])) == pytest.approx(
        mass(-0.3, 0) / mass(0, 0.2), rel=1e-4
    )
    assert dist.pdf([-1e-6, 0, 1e-6]) == pytest.approx(
        np.diff(dist.cdf([-1e-4, 1e-4]))[0] / 2e-4, 1e-4
    )
    assert np.isnan(dist.mean())


def test_quadrature_and_the_closed_form_agree(normal):
    # A factor that the rule does not know, and that changes nothing.
    other = eb.fit("y ~ Normal(mu, sigma)", {"y": Y}, "(2 + tanh(1e-30*sigma))/sigma")
    assert other.route == "quadrature"
    for formula in ("mu/sigma", "sqrt(sigma)*3 + 1"):
        found, exact = (x.summary(of=formula).row(0)[2:7] for x in (other, normal))
        assert found == pytest.approx(exact, rel=1e-7)


def test_groups_are_a_batch_and_can_be_named():
    rows = {"g": ["A", "B", "C"], "k": [12, 25, 0], "n": [100, 110, 0]}
    post = eb.fit("k ~ Binomial(n, p)", rows, "haldane", by="g")
    table = post.summary(of=["p", "1 - (1-p)**3"])
    assert table["parameter"].to_list() == ["p", "1 - (1-p)**3"] * 3
    assert table["median"][3] == pytest.approx(1 - (1 - stats.beta(25, 85).median()) ** 3)
    assert table["median"][5] is None
    a, b = stats.beta(12, 88), stats.beta(25, 85)
    exact = quad(lambda p: a.pdf(p) * b.sf(1.5 * p), 0, 2 / 3)
    assert post.probability("p[B] > 1.5*p[A]") == pytest.approx(exact, abs=1e-9)
    odds_ratio = post["p[B]/(1-p[B]) / (p[A]/(1-p[A]))"]
    two = eb.fit("k ~ Binomial(n, p)", {k: x[:2] for k, x in rows.items()}, "haldane", by="g")
    lift = two.compare("p/(1-p)", baseline="A")["lift"][1]
    assert lift == pytest.approx(odds_ratio.median() - 1, rel=1e-7)


def test_a_highest_density_interval_has_equal_ends(normal):
    dist = normal["mu + 2*sigma"]
    ends = np.array(dist.hdi(0.9))
    assert np.diff(dist.cdf(ends))[0] == pytest.approx(0.9, abs=1e-7)
    assert dist.pdf(ends[0]) == pytest.approx(dist.pdf(ends[1]), rel=1e-5)
    many = np.linspace(10, 30, 200)
    assert dist.cdf(many)[::20] == pytest.approx(dist.cdf(many[::20]), abs=1e-8)


def test_a_formula_of_two_parameters_can_be_compared():
    rows = {"y": np.r_[Y, 1.2 * Y[::-1] - 1], "g": ["A"] * 12 + ["B"] * 12}
    post = eb.fit("y ~ Normal(mu, sigma)", rows, by="g")
    draws = post.sample(400_000, rng=1)
    values = draws["mu"] + 2 * draws["sigma"]
    found = post.compare("mu + 2*sigma", baseline="A")["prob_best"][1]
    assert found == pytest.approx(np.mean(values[:, 1] > values[:, 0]), abs=2e-3)


def test_more_dimensions_have_a_stated_error():
    post = shares(20, 10, 15, 30)
    dist = post["log(p[a]*p[d]/(p[b]*p[c]))"]
    assert dist.mean() == pytest.approx(
        special.digamma([21, 11, 16, 31]) @ [1, -1, -1, 1], abs=2e-3
    )
    first, second = stats.betaprime(21, 11), stats.betaprime(31, 16)
    exact = quad(lambda x: first.pdf(x) * second.cdf(np.e / x), 0, 50)
    assert abs(dist.cdf(1) - exact) < dist.error == pytest.approx(1e-3)
    assert "within 0.001" in post.summary(of="p[a]*p[b]*p[c]")["note"][0]


@pytest.mark.slow
def test_a_correlation_comes_from_the_covariances():
    z = np.random.default_rng(3).normal(size=(30, 2))
    post = eb.fit("(x, y) ~ MultivariateNormal(m, S)", {"x": z[:, 0], "y": z.sum(axis=1)})
    assert post["S[x, y]"].mean() == pytest.approx(post["S"].mean()[0, 1], rel=2e-3)
    weights = np.array([1, -1])
    assert post["m[x] - m[y]"].scale == pytest.approx(np.sqrt(weights @ post["m"].scale @ weights))


def test_events(normal):
    mu = normal["mu"]
    assert normal.probability("10 < mu <= 11") == pytest.approx(mu.cdf(11) - mu.cdf(10))
    assert normal.probability("mu == 10") == pytest.approx(0, abs=1e-14)
    sigma = normal["sigma"]
    both = quad(lambda s: sigma.pdf(s) * stats.norm.sf(10, Y.mean(), s / np.sqrt(12)), 1.2, 1.21)
    assert normal.probability("(mu > 10) * (1.2 < sigma < 1.21)") == pytest.approx(both, abs=1e-9)


def test_draws_and_pickles(normal):
    dist = pickle.loads(pickle.dumps(normal["mu/sigma"]))
    assert stats.kstest(dist.sample(2000, rng=1), dist.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x["mu/sigmaa"], "no parameter 'sigmaa'. Did you mean 'sigma'"),
        (lambda x: x["mu + y"], "write a number in its place"),
        (lambda x: x["mu > 0"], "probability"),
        (lambda x: x["3"], "holds no parameter"),
        (lambda x: x.probability("mu"), "not a comparison"),
        (lambda x: x["log(mu - 10)"].median(), "has no value with probability 0.1"),
        (lambda x: x["sin(500*mu)"].median(), "turns too often"),
        (lambda x: x.summary(of=[]), "of is empty"),
    ],
)
def test_refusals(normal, call, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        call(normal)


@pytest.mark.parametrize(("survivors", "prior"), [(20, None), (1700, "(s > 1)/(k*s)")])
def test_b10_when_the_scale_reaches_beyond_the_floats(survivors, prior):
    """Given k, s**-k is a gamma variable."""
    t, w = np.array([230, 334, 423, 2050.0]), np.array([1, 1, 1, survivors])
    rows = {"t": t, "w": w, "failed": [1, 1, 1, 0]}
    post = eb.fit("t ~ Weibull(shape=k, scale=s)", rows, prior, weights="w", observed="failed")
    k, log = np.exp(np.linspace(-25, 4, 3000)), np.log(t / 2050)
    total = w @ np.exp(np.outer(log, k))
    weights = special.softmax(2 * np.log(k) + k * log[:3].sum() - 3 * np.log(total))
    for p in (0.05, 0.5, 0.9):
        life = post["s*(-log(0.9))**(1/k)"].icdf(p)
        with np.errstate(over="ignore"):
            below = special.gammaincc(3, -np.log(0.9) * total * (life / 2050) ** -k)
        assert weights @ below == pytest.approx(p, abs=1e-8)
    assert post["log(s)"].ccdf(900) == pytest.approx(
        weights @ special.gammainc(3, total * np.exp(-k * (900 - np.log(2050)))), abs=1e-9
    )
    assert np.isfinite(np.log(post["log(s)"].sample(50, rng=1))).all()


@pytest.mark.slow
def test_a_pole_at_one_point_does_not_make_the_mean_infinite():
    post = eb.fit("deaths ~ Binomial(5, logistic(a + b*x))", {**BIOASSAY, "deaths": [0, 1, 3, 5]})
    (mean,) = post.summary(of="((a - 1)**2 + (b - 8)**2)**-0.75")["mean"]
    assert mean is None or np.isfinite(mean)


def test_the_mean_of_a_tiny_chance_is_the_predictive_tail(normal):
    t = (-6 - Y.mean()) / (Y.std(ddof=1) * np.sqrt(1 + 1 / Y.size))
    mean = normal["normal_cdf((-6 - mu)/sigma)"].mean()
    assert mean == pytest.approx(stats.t.cdf(t, Y.size - 1), rel=1e-6)
