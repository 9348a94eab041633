import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.display import progress

WEIBULL = "y ~ Weibull(shape=k, scale=s)"
DISGUISE = "(1 + s**2) / (s**2 + 1)"
CAUCHY = ("s/(pi*(s**2 + (x - m)**2))", "(-inf, inf)", {"m": "(-inf, inf)", "s": "(0, inf)"})


def derived(density, x, params):
    return eb.derive(density, x=x, params=params)


def moments_of(log_density, low, high):
    """The log mass, the mean and the CDF of a log density with one peak between the limits."""
    grid = np.linspace(low, high, 2001)[1:]
    top = max(map(log_density, grid))

    def mass(weight, stop=high):
        return integrate.quad(
            lambda x: weight(x) * np.exp(log_density(x) - top),
            low,
            stop,
            epsabs=0,
            epsrel=1e-10,
            limit=200,
        )[0]

    total = mass(lambda _: 1)
    return top + np.log(total), mass(lambda x: x) / total, lambda x: mass(lambda _: 1, x) / total


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "shape", "scale"),
    [(2, 1, 1), (3, 2, 5), (200, 1.7, 3), (40, 30, 1e6), (60, 0.2, 1e-9), (20_000, 2, 1)],
)
def test_weibull_with_its_scale_integrated_out_by_hand(rows, shape, scale):
    y = scale * np.random.default_rng(rows).weibull(shape, rows)
    logs, post = np.log(y / scale), eb.fit(WEIBULL, {"y": y})
    low, high = post["k"].icdf(1e-13) * (rows > 3), post["k"].iccdf(1e-13)

    def log_marginal(k):
        return (rows - 2) * np.log(k) + k * logs.sum() - rows * special.logsumexp(k * logs)

    total, mean, cdf = moments_of(log_marginal, low, high)
    assert_allclose(post["k"].mean(), mean, rtol=1e-9)
    assert_allclose([cdf(x) for x in post["k"].interval()], [0.025, 0.975], atol=1e-9)
    # Given k, s**-k is Gamma(n, rate=Σ y**k). Small k then make every moment of s infinite.
    for p in (0.1, 0.9):
        log_s = np.log(post["s"].icdf(p) / scale)

        def log_below(k, log_s=log_s):
            x = np.exp(min(special.logsumexp(k * (logs - log_s)), 500))
            return log_marginal(k) + np.log(special.gammaincc(rows, x) + 1e-300)

        assert_allclose(np.exp(moments_of(log_below, low, high)[0] - total), p, atol=2e-9)
    assert post["s"].mean() == np.inf
    assert post.error < 1e-8


@pytest.mark.parametrize(("rows", "shape"), [(1, 2), (25, 0.3), (500, 3000), (10**6, 4)])
def test_gamma_with_strongly_correlated_shape_and_rate(rows, shape):
    y = np.random.default_rng(rows).gamma(shape, 1, rows)
    post = eb.fit(
        "y ~ Gamma(shape=k, rate=r)",
        {"y": y},
        {"k": eb.Gamma(2, rate=1 / shape), "r": eb.Gamma(3, rate=2)},
    )
    total, logs = y.sum(), np.log(y).sum()

    def log_marginal(k):
        k = mp.mpf(k)
        prior = mp.log(k) - k / shape - 2 * mp.log(shape) + mp.log(4)
        return (
            prior
            + (k - 1) * logs
            - rows * mp.loggamma(k)
            + mp.loggamma(rows * k + 3)
            - (rows * k + 3) * mp.log(total + 2)
        )

    offset = log_marginal(post["k"].median())
    mass, mean, cdf = moments_of(
        lambda k: float(log_marginal(k) - offset), post["k"].icdf(1e-13), post["k"].iccdf(1e-13)
    )
    assert_allclose(post.log_evidence(), float(mass + offset), rtol=1e-13, atol=1e-8)
    assert_allclose(
        [post["k"].mean(), post["r"].mean()], [mean, (rows * mean + 3) / (total + 2)], rtol=1e-9
    )
    assert_allclose(cdf(post["k"].icdf(0.2)), 0.2, atol=1e-8)
    draws = post.sample(4000, rng=0)
    given = stats.gamma(rows * draws["k"] + 3, scale=1 / (total + 2)).cdf(draws["r"])
    u = np.random.default_rng(0).random((2, 4000))
    assert_allclose([post["k"].cdf(draws["k"]), given], u, atol=2e-6)


@pytest.mark.parametrize(("rows", "mean"), [(2, 0), (3, 5), (6, -1e4), (10**6, 1e6)])
def test_a_normal_against_its_closed_form(rows, mean):
    data = {"y": np.random.default_rng(rows).normal(mean, 2, rows)}
    exact, found = (eb.fit("y ~ Normal(m, s)", data, prior) for prior in ("1/s", f"{DISGUISE} / s"))
    columns = ["mean", "sd", "median", "lower", "upper"]
    assert found.route == "quadrature"
    assert_allclose(found.summary()[columns], exact.summary()[columns], rtol=1e-8)
    assert_allclose(
        found.predictive().logpdf(mean + 3), exact.predictive().logpdf(mean + 3), atol=1e-8
    )


def test_a_predictive_over_two_parameters():
    data = {"y": [1.0, 2.5, -0.4, 3.1, 1.8]}
    exact, found = (
        eb.fit("y ~ Normal(m, s)", data, x).predictive() for x in ("1/s", f"{DISGUISE} / s")
    )
    assert_allclose(
        [*found.interval(), found.variance()], [*exact.interval(), exact.variance()], rtol=1e-8
    )


def test_groups_with_two_parameters():
    data = {"y": [1.0, 2.0, 4.0, 3.0, 3.0, 0.5, 0.7, 2.0, 9.0], "g": list("aaabbcccd")}
    table = eb.fit(WEIBULL, data, by="g").summary()
    assert table["median"].is_null().to_list() == [False, False, True, True] * 2
    assert "improper" in table["note"][2]
    alone = eb.fit(WEIBULL, {"y": data["y"][5:8]}).summary()
    assert_allclose(table["upper"][4:6], alone["upper"], rtol=1e-9)


@pytest.mark.parametrize("gap", [10, 1e3, 1e8])
def test_a_cauchy_location_with_two_distant_rows(gap):
    family = derived("1/(pi*(1 + (x - m)**2))", "(-inf, inf)", {"m": "(-inf, inf)"})
    dist = eb.fit(family, {"x": [3, 3 + gap]}, "flat")["m"]
    assert_allclose([dist.mean(), dist.variance()], [3 + gap / 2, 1 + gap**2 / 4], rtol=1e-8)
    assert_allclose(dist.pdf(3), (4 + gap**2) / (2 * np.pi * (1 + gap**2)), rtol=1e-8)
    (a, b), (c, d) = dist.highest_density_region(0.6)
    assert a < 3 < b < c < 3 + gap < d
    assert_allclose(dist.cdf(b) - dist.cdf(a), 0.3, atol=1e-7)


@pytest.mark.parametrize("rows", [3, 12, 200_000])
def test_a_cauchy_location_and_scale_against_a_grid(rows):
    x = 5 + 2 * np.random.default_rng(rows).standard_cauchy(rows)
    post = eb.fit(derived(*CAUCHY), {"x": x}, {"m": eb.Normal(4, 3), "s": eb.Gamma(4, rate=2)})
    (m, dm), (log_s, step) = (
        np.linspace(
            scale(post[name].icdf(1e-13)), scale(post[name].iccdf(1e-13)), count, retstep=True
        )
        for name, scale, count in [
            ("m", float, 9000 if rows < 100 else 17),
            ("s", np.log, 90 if rows < 100 else 17),
        ]
    )
    s = np.exp(log_s)
    log = np.log(s / np.pi) * rows - [
        np.log(s[:, None] ** 2 + (x - value) ** 2).sum(axis=1) for value in m
    ]
    log += stats.norm(4, 3).logpdf(m)[:, None] + stats.gamma(4, scale=0.5).logpdf(s)
    mass = np.exp(log - log.max()) * s * dm * step
    assert_allclose(post.log_evidence(), log.max() + np.log(mass.sum()), atol=2e-8)
    assert_allclose(
        [post["m"].mean(), post["s"].mean()],
        [m @ mass.sum(1), s @ mass.sum(0)] / mass.sum(),
        rtol=1e-8,
    )


def test_a_laplace_location_has_a_kink_at_every_row():
    x = np.sort(np.random.default_rng(0).laplace(size=40))
    post = eb.fit(
        derived("exp(-abs(x - m))/2", "(-inf, inf)", {"m": "(-inf, inf)"}), {"x": x}, "flat"
    )

    def mass(power):
        return integrate.quad(
            lambda m: m**power * np.exp(-np.abs(x - m).sum()), -9, 9, points=x, limit=200, epsabs=0
        )[0]

    assert_allclose(post["m"].mean(), mass(1) / mass(0), atol=1e-9)


@pytest.mark.parametrize("rows", [1, 3, 10**6])
def test_a_support_that_depends_on_the_parameter(rows):
    x = np.random.default_rng(rows).uniform(0, 7, rows)
    post = eb.fit(derived("1/t", "(0, t)", {"t": "(0, inf)"}), {"x": x}, "1/t")
    known = stats.pareto(rows, scale=x.max())
    assert_allclose(
        [post["t"].mean(), *post["t"].interval()], [known.mean(), *known.interval(0.95)], rtol=1e-9
    )
    assert_allclose(post["t"].hdi(), [x.max(), known.ppf(0.95)], rtol=1e-9)
    assert_allclose(post.predictive().ccdf(x.max()), 1 / (rows + 1), atol=1e-8)


def test_both_ends_of_the_support_unknown():
    x = [1.2, 3.0, 0.7, 2.2, 1.9]
    line = "(-inf, inf)"
    centre = eb.fit(derived("1/4", "(c - 2, c + 2)", {"c": line}), {"x": x}, "flat")["c"]
    assert_allclose([*centre.support(), centre.mean()], [1, 2.7, 1.85], rtol=1e-9)
    post = eb.fit(
        derived("1/(2*w)", "(c - w, c + w)", {"c": line, "w": "(0, inf)"}), {"x": x}, "1/w"
    )
    # The half-range over w is Beta(n − 1, 2).
    assert_allclose(
        [post["c"].mean(), post["w"].median()], [1.85, 1.15 / stats.beta(4, 2).median()], rtol=1e-8
    )
    empty = eb.fit(derived("1", "(c, c + 1)", {"c": line}), {"x": x}, "flat")
    with pytest.raises(eb.ImproperPosteriorError, match="no mass"):
        empty["c"]


def test_three_parameters_of_which_one_integrates_out():
    x = np.array([0.5, 1.1, 1.9, 2.4, 0.8, 1.4])
    ranges = dict.fromkeys("akr", "(0, inf)")
    family = derived("k * r**a * x**(a*k - 1) * exp(-r * x**k) / gamma(a)", "(0, inf)", ranges)
    post = eb.fit(
        family, {"x": x}, {"a": eb.Gamma(6, rate=3), "k": eb.Gamma(6, rate=4), "r": eb.Gamma(2)}
    )
    nodes, weights = special.roots_legendre(200)
    a, k = np.meshgrid(8 * (nodes + 1), 6 * (nodes + 1))
    shape, rate = 6 * a + 2, 1 + (x ** k[..., None]).sum(axis=-1)
    log = (
        6 * np.log(k)
        + (a * k - 1) * np.log(x).sum()
        - 6 * special.gammaln(a)
        + special.gammaln(shape)
        - shape * np.log(rate)
    )
    mass = (
        np.exp(log)
        * stats.gamma(6, scale=1 / 3).pdf(a)
        * stats.gamma(6, scale=1 / 4).pdf(k)
        * np.outer(weights, weights)
        * 48
    )
    assert_allclose(post.log_evidence(), np.log(mass.sum()), atol=1e-8)
    expected = [np.sum(mass * value) / mass.sum() for value in (a, k, shape / rate)]
    assert_allclose([post[name].mean() for name in "akr"], expected, rtol=1e-8)


def test_three_entangled_parameters_are_sent_to_weighted_points():
    density = "gamma((v+1)/2)/(s*sqrt(v*pi)*gamma(v/2))*(1+(x-m)**2/(v*s**2))**(-(v+1)/2)"
    family = derived(density, "(-inf, inf)", {"m": "(-inf, inf)", "s": "(0, inf)", "v": "(0, inf)"})
    assert eb.fit(family, {"x": [1, 2, 3]}, "exp(-v)/s").route == "weighted points"


def test_a_listener_hears_of_each_integration_and_its_end(capsys):
    heard = []
    with progress.listening(heard.append):
        assert eb.fit(WEIBULL, {"y": [1, 2, 4]}).is_proper
    *during, end = (x for x in heard if x.task == "integrating k and s")
    assert {x.total for x in during} == {None}
    assert 0 < during[0].done < during[-1].done == end.done == end.total
    assert capsys.readouterr().err == ""


def test_a_prior_found_by_quadrature_in_two_shapes_has_a_bound_on_its_work(monkeypatch):
    monkeypatch.setattr("exactbayes.integration.nested._MOST_EVALUATIONS", 3e5)
    ranges = {"a": "(0, inf)", "k": "(0, inf)"}
    family = eb.derive("k*x**(a-1)*exp(-x**k)/gamma(a/k)", "(0, inf)", ranges)
    with pytest.raises(eb.AccuracyError, match="would take too long"):
        eb.fit(family, {"x": [0.5, 0.9, 1.2, 1.3, 2.0]})["a"].median()


@pytest.mark.parametrize("model", ["y ~ StudentT(4, m, s)", "y ~ Logistic(m, s)"])
def test_a_predictive_whose_density_has_a_constant_can_be_tabulated(model):
    y = np.random.default_rng(1).normal(size=12)
    new, p = eb.fit(model, {"y": np.r_[y, -y]}).predictive(), np.linspace(0.01, 0.99, 201)
    quantiles = new.icdf(p)
    assert quantiles == pytest.approx(-quantiles[::-1], abs=1e-7)
    assert new.cdf(quantiles[20]) == pytest.approx(p[20], abs=1e-8)
