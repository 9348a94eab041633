"""Hierarchical posteriors, against grids over the hyperparameters that share no code with them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb

BINOMIAL, POISSON, META = "y ~ Binomial(n, p)", "y ~ Poisson(r * n)", "y ~ Normal(theta, se)"
COUNTS = {"y": np.array([0.0, 3, 9, 14, 4]), "n": np.array([12.0, 20, 31, 40, 55])}
# Rubin (1981).
SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "se": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}


def grid(*ranges):
    return [x.reshape(-1, 1) for x in np.meshgrid(*(np.arange(*r) for r in ranges))]


def normalised(log):
    weights = np.exp(log - log.max()).ravel()
    return weights / weights.sum()


def agrees(dist, weights, parts, tolerance=1e-8):
    """With the mixture of SciPy's `parts`, which has a row for each point of the grid."""
    mean = weights @ parts.mean()
    assert_allclose(dist.mean(), mean.squeeze(), tolerance)
    variance = weights @ (parts.var() + (parts.mean() - mean) ** 2)
    assert_allclose(dist.standard_deviation(), np.sqrt(variance).squeeze(), tolerance)
    for p, x in zip((0.025, 0.975), dist.interval(), strict=True):
        assert_allclose(weights @ parts.cdf(x), p, atol=tolerance)
    assert_allclose(dist.pdf(x), (weights @ parts.pdf(x)).squeeze(), 30 * tolerance)


def beta_grid():
    a, b = map(np.exp, grid((-7, 4, 0.07), (-6, 5.5, 0.07)))
    log = stats.betabinom.logpmf(COUNTS["y"], COUNTS["n"], a, b).sum(axis=1, keepdims=True)
    log += stats.gamma.logpdf(a, 2, scale=1.5) + stats.gamma.logpdf(b, 3, scale=5) + np.log(a * b)
    hyperprior = {"a": "Gamma(2, scale=1.5)", "b": "Gamma(3, scale=5)"}
    return eb.fit(BINOMIAL, COUNTS, "p ~ Beta(a, b)", hyperprior=hyperprior), a, b, log


def test_a_beta_population():
    post, a, b, log = beta_grid()
    weights, (y, n) = normalised(log), COUNTS.values()
    agrees(post["p"], weights, stats.beta(a + y, b + n - y))
    agrees(post.new_group(), weights, stats.beta(a, b))
    assert_allclose(post.population["b"].mean(), weights @ b, 1e-8)
    assert_allclose(post.log_evidence(), special.logsumexp(log) + 2 * np.log(0.07), atol=1e-8)
    new_rows = stats.betabinom(10, a + y, b + n - y)
    assert_allclose(post.predictive(n=10).pmf(2), weights @ new_rows.pmf(2), 1e-8)
    lower, upper = post["p"][2].hdi()
    assert_allclose(post["p"][2].pdf(lower), post["p"][2].pdf(upper), 1e-6)


def test_a_gamma_population_in_its_scale():
    a, scale = map(np.exp, grid((-7, 4, 0.06), (-8.5, 3, 0.06)))
    y, n = COUNTS.values()
    log = stats.nbinom.logpmf(y, a, 1 / (1 + scale * n)).sum(axis=1, keepdims=True)
    log += (
        stats.gamma.logpdf(a, 2) + stats.lognorm.logpdf(scale, 0.7, scale=0.1) + np.log(a * scale)
    )
    hyperprior = {"a": "Gamma(2, rate=1)", "s": eb.LogNormal(np.log(0.1), 0.7)}
    post = eb.fit(POISSON, COUNTS, "r ~ Gamma(a, scale=s)", hyperprior=hyperprior)
    agrees(post["r"], normalised(log), stats.gamma(a + y, scale=1 / (1 / scale + n)))
    agrees(post.new_group(), normalised(log), stats.gamma(a, scale=scale))
    assert_allclose(post.log_evidence(), special.logsumexp(log) + 2 * np.log(0.06), atol=1e-8)


def test_eight_schools():
    post = eb.fit(META, SCHOOLS, "theta ~ Normal(mu, tau)", hyperprior="flat")
    found = [post.population["mu"], post.population["tau"], post["theta"][0]]
    assert_allclose([x.mean() for x in found], [7.932375018, 6.575483347, 11.40026087], 1e-9)
    sds = [x.standard_deviation() for x in found]
    assert_allclose(sds, [5.17839478, 5.650379337, 8.341416237], 1e-9)
    assert_allclose(found[2].interval(), [-2.1050164, 31.62342191], 1e-8)
    assert_allclose(post.new_group().interval(), [-12.41283421, 28.86033211], 1e-8)


def first(count):
    return {name: x[:count] for name, x in SCHOOLS.items()}


@pytest.mark.parametrize(("count", "hyperprior"), [(2, "flat"), (8, "1/tau")])
def test_an_improper_posterior_is_refused(count, hyperprior):
    post = eb.fit(META, first(count), "hierarchical", hyperprior=hyperprior)
    assert not post.is_proper.any()
    for ask in (post.summary, post.new_group, lambda: post["theta"], post.population.summary):
        with pytest.raises(eb.ImproperPosteriorError, match="tau"):
            ask()


def test_moments_that_do_not_exist():
    three, four, five = (
        eb.fit(META, first(k), "hierarchical", hyperprior="flat") for k in (3, 4, 5)
    )
    assert np.isnan(three.population["mu"].mean())
    assert np.isfinite(four.population["mu"].mean())
    assert four.population["mu"].standard_deviation() == np.inf
    assert four.new_group().standard_deviation() == np.inf
    assert np.isfinite(five.new_group().standard_deviation())
    assert np.isfinite(three["theta"].standard_deviation()).all()
    rats = eb.fit(BINOMIAL, COUNTS, "hierarchical", hyperprior="(a + b)**(-5/2)")
    assert rats.population["a"].mean() == np.inf


def normal_oracle(y, covariance, cross, own):
    """The log density of centred rows, and the normal posterior of what `cross` relates to them."""
    solved = np.linalg.solve(
        covariance,
        np.concatenate([np.broadcast_to(y[:, None], (len(cross), y.size, 1)), cross], -1),
    )
    log = -(solved[..., 0] @ y + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    mean = np.einsum("kig,ki->kg", cross, solved[..., 0])
    return log, mean, np.sqrt(own - np.einsum("kig,kig->kg", cross, solved[..., 1:]))


def test_a_mean_that_is_linear_in_columns():
    x = np.array([0.0, 1, 2, 5, 3, 1, 0.5, 4])
    hyperprior = {"b0": "Normal(3, 10)", "b1": "Normal(-1, 2)", "tau": "HalfNormal(6)"}
    post = eb.fit(META, SCHOOLS | {"x": x}, "theta ~ Normal(b0 + b1*x, tau)", hyperprior=hyperprior)
    tau, every = np.arange(0.05, 60, 0.1)[:, None, None], np.append(x, 7)
    prior = 100 + 4 * np.outer(every, every) + tau**2 * np.eye(9)
    covariance = prior[:, :8, :8] + np.diag(SCHOOLS["se"] ** 2)
    log, mean, sd = normal_oracle(
        SCHOOLS["y"] - 3 + x, covariance, prior[:, :8], np.einsum("kii->ki", prior)
    )
    log, mean = log + stats.halfnorm.logpdf(tau.ravel(), scale=6), mean + 3 - every
    agrees(post["theta"], normalised(log), stats.norm(mean[:, :8], sd[:, :8]))
    agrees(post.new_group(x=7), normalised(log), stats.norm(mean[:, 8:], sd[:, 8:]))
    assert_allclose(post.log_evidence(), special.logsumexp(log) + np.log(0.1), atol=1e-9)
    _, mean, sd = normal_oracle(SCHOOLS["y"] - 3 + x, covariance, 0 * tau + 4 * x[:, None], 4)
    agrees(post.population["b1"], normalised(log), stats.norm(mean - 1, sd))


def test_a_spread_that_the_groups_share():
    y, group = np.array([1.0, 2.5, 2, 6, 4.5, 3, 9]), np.array([0, 0, 0, 1, 1, 2, 3])
    hyperprior = {"m": "Normal(0, 5)", "tau": "LogNormal(0.5, 0.6)", "sigma": "LogNormal(0, 0.5)"}
    data = {"y": y, "g": group}
    post = eb.fit(
        "y ~ Normal(mu, sigma)", data, "mu ~ Normal(m, tau)", by="g", hyperprior=hyperprior
    )
    tau, sigma = (np.exp(x)[..., None] for x in grid((-4, 5, 0.1), (-3.5, 4, 0.1)))
    prior = 25 + tau**2 * np.eye(4)
    cross = prior[:, group]
    log, mean, sd = normal_oracle(
        y, cross[..., group] + sigma**2 * np.eye(7), cross, 25 + tau[:, 0] ** 2
    )
    log += (
        stats.norm.logpdf(np.log(tau), 0.5, 0.6) + stats.norm.logpdf(np.log(sigma), 0, 0.5)
    ).ravel()
    agrees(post["mu"], normalised(log), stats.norm(mean, sd))
    agrees(post.predictive(), normalised(log), stats.norm(mean, np.hypot(sd, sigma[:, 0])))
    assert_allclose(post["sigma"].mean(), [normalised(log) @ sigma.ravel()] * 4, 1e-8)
    assert_allclose(post.log_evidence(), special.logsumexp(log) + 2 * np.log(0.1), atol=1e-8)
    draws = post.sample(5, rng=1)["sigma"]
    assert np.all(draws == draws[:, :1])


def test_a_mean_under_a_prior_that_is_not_normal():
    hyperprior = {"mu": "StudentT(4, loc=-5, scale=3)", "tau": "LogNormal(1.5, 0.4)"}
    post = eb.fit(META, SCHOOLS, "hierarchical", hyperprior=hyperprior)
    (mu, log_tau), (y, se) = grid((-50, 60, 0.25), (-1.5, 4.5, 0.1)), SCHOOLS.values()
    tau = np.exp(log_tau)
    log = stats.norm.logpdf(y, mu, np.hypot(tau, se)).sum(axis=1, keepdims=True)
    log += stats.t.logpdf(mu, 4, -5, 3) + stats.norm.logpdf(log_tau, 1.5, 0.4)
    variance = 1 / (tau**-2 + se**-2)
    agrees(
        post["theta"],
        normalised(log),
        stats.norm(variance * (mu / tau**2 + y / se**2), variance**0.5),
    )


@pytest.mark.slow
@pytest.mark.parametrize("link", ["logit", "log"])
def test_a_population_on_a_link_scale(link):
    model, name = (BINOMIAL, "p") if link == "logit" else (POISSON, "r")
    hyperprior = {"mu": "Normal(-1, 1.5)", "tau": "LogNormal(0, 0.3)"}
    post = eb.fit(model, COUNTS, f"{link}({name}) ~ Normal(mu, tau)", hyperprior=hyperprior)
    (mu, log_tau), u = grid((-9, 6, 0.12), (-2, 2, 0.1)), np.arange(-45, 15, 0.08)[:, None]
    x, (y, n) = special.expit(u) if link == "logit" else np.exp(u), COUNTS.values()
    rows = stats.binom.pmf(y, n, x) if link == "logit" else stats.poisson.pmf(y, n * x)
    prior = stats.norm.pdf(u.T, mu, np.exp(log_tau)) * 0.08
    log = np.log(prior @ rows + 1e-300).sum(axis=1, keepdims=True)
    log += stats.norm.logpdf(mu, -1, 1.5) + stats.norm.logpdf(log_tau, 0, 0.3)
    mean = normalised(log) @ (prior @ (rows * x) / (prior @ rows + 1e-300))
    assert_allclose(post[name].mean(), mean, 1e-7)
    assert_allclose(post.log_evidence(), special.logsumexp(log) + np.log(0.012), atol=1e-7)
    below = normalised(log) @ stats.norm.cdf(-2, mu, np.exp(log_tau))
    assert_allclose(
        post.new_group().cdf(special.expit(-2) if link == "logit" else np.exp(-2)), below, 1e-7
    )
    draws = post.sample(4000, rng=2)[name]
    assert stats.kstest(post[name].cdf(draws).ravel(), "uniform").statistic < 0.02
    assert_allclose(post.predictive(n=10).mean(), 10 * mean, 1e-6)
    if link == "log":  # The mean of exp(τ²/2) is infinite under a log-normal τ.
        assert post.new_group().mean() == np.inf


def test_groups_that_are_alike_under_the_default():
    """Much of the mass is where the population is narrower than its mean is uncertain."""
    post = eb.fit(BINOMIAL, {"y": [10, 10, 10], "n": [40, 40, 40]}, "hierarchical")
    levels, shares = np.polynomial.legendre.leggauss(40)
    # The default is flat in the log of (40 + total) / (least + total).
    root, least = (levels[:, None] + 1) / 2, 121**2 / (4 * 30.5 * 90.5)
    inflation = (40 / least) ** root**2
    total = (40 - least * inflation) / (inflation - 1)
    m = special.expit(np.arange(-9, 6, 0.0005))
    x, found = post["p"][0].icdf(0.1), np.zeros(2)
    for k in range(40):
        own = m[:: max(int(600 * root[k, 0] ** 2), 1) if k < 30 else 100]
        a, b = total[k] * own, total[k] * (1 - own)
        weights = stats.betabinom.pmf(10, 40, a, b) ** 3 * np.sqrt(own * (1 - own))
        weights *= shares[k] * root[k] * np.diff(special.logit(own[:2]))
        found += weights @ np.column_stack([stats.beta.cdf(x, a + 10, b + 30), np.ones(a.size)])
    assert_allclose(found[0] / found[1], 0.1, atol=2e-8)


@pytest.mark.slow
@pytest.mark.parametrize("model", [BINOMIAL, POISSON])
@pytest.mark.parametrize("y", [[0, 0], [5, 5], [0, 20]])
def test_the_default_is_proper_from_two_groups(model, y):
    post = eb.fit(model, {"y": y, "n": [20, 20]}, "hierarchical")
    table = post.summary()
    assert np.all(table["lower"].to_numpy() < table["upper"].to_numpy())
    assert np.isfinite(table["sd"].to_numpy()).all()


def test_a_new_group_after_single_waiting_times():
    y = np.array([1, 2, 30, 4.0])
    new = eb.fit("y ~ Exponential(rate)", {"y": y}, "hierarchical").new_group()
    # A group that was watched for no time is a new one.
    rows = {"y": [*y, 0], "seen": [1, 1, 1, 1, 0]}
    post = eb.fit("y ~ Exponential(rate)", rows, "hierarchical", observed="seen")
    assert_allclose(post["rate"][4].cdf(new.interval()), [0.025, 0.975], atol=1e-7)


def test_the_default_has_no_units():
    rates = [
        eb.fit(POISSON, COUNTS | {"n": COUNTS["n"] * k}, "hierarchical")["r"] for k in (1, 3600)
    ]
    assert_allclose(rates[0].interval(), np.multiply(rates[1].interval(), 3600), 1e-7)
    moved = {"y": 1e-6 * SCHOOLS["y"] + 5, "se": 1e-6 * SCHOOLS["se"]}
    one, other = (eb.fit(META, x, "hierarchical").new_group().interval() for x in (SCHOOLS, moved))
    assert_allclose(one, (np.array(other) - 5) * 1e6, 1e-7)


def test_the_default_is_what_is_printed():
    # The typical size is (16² + 2 · 32²) / 80, and the typical variance 1024 · (9/4) / (33/16).
    data = {"y": [3, 9, 30], "n": [16, 64, 32]}
    for model, line, formula in [
        (
            BINOMIAL,
            "1/((1.06542 + a + b)*(28.8 + a + b))",
            "(a*b)**-0.5 / (28.8 + a + b) / (113**2/(4*42.5*70.5) + a + b)",
        ),
        (
            POISSON,
            "a/b ~ Gamma(0.5, rate=0.0130233); b with density proportional to 1/((0.651163 + b)",
            "exp(-a/b*0.56/43) / sqrt(a*b) / (28.8 + b) / (28/43 + b)",
        ),
        ("y ~ Normal(t, n)", "log(1117.09 + tau**2) flat", "tau / (12288/11 + tau**2)"),
    ]:
        default, written = (
            eb.fit(model, data, "hierarchical", hyperprior=x) for x in (None, formula)
        )
        assert line in default.describe()
        assert_allclose(default.new_group().interval(0.8), written.new_group().interval(0.8), 1e-7)


@pytest.mark.parametrize(
    ("model", "y", "n", "empty"),
    [
        (BINOMIAL, [2000, 2030, 1990], 1e5, 1),
        (POISSON, [2000, 2030, 1990], 1e5, 1),
        ("y ~ Normal(t, n)", [0, 0.1, 0.2], 0.1, 1000),
    ],
)
def test_groups_with_next_to_no_data_leave_the_prediction_alone(model, y, n, empty):
    without, beside = (
        eb.fit(model, {"y": y + [0] * k, "n": [n] * 3 + [empty] * k}, "hierarchical").new_group()
        for k in (0, 3)
    )
    assert_allclose(beside.interval(), without.interval(), 1e-3)


@pytest.mark.parametrize(("model", "size"), [(BINOMIAL, 1e3), (POISSON, 1e3), (POISSON, 1e13)])
def test_a_faint_level_tail_makes_a_moment_infinite(model, size):
    """Under the default, the density of a falls as 1/a², however unlike the groups are."""
    shared = eb.fit(model, {"y": [10, 30, 50, 70, 90], "n": [size] * 5}, "hierarchical").population
    assert [shared[x].mean() for x in ("a + 1", "a + b", "-b")] == [np.inf, np.inf, -np.inf]
    assert shared["sqrt(a)"].mean() < 2 < shared["sqrt(a)"].standard_deviation() == np.inf
    assert shared["log(a)"].standard_deviation() < 1


@pytest.mark.parametrize("count", [2, 3, 6])
def test_precise_groups_give_students_prediction_interval(count):
    y = np.array([0.31, 0.3, 0.304, 0.293, 0.299, 0.308])[:count]
    scale = y.std(ddof=1) * np.sqrt(1 + 1 / count)
    expected = stats.t(count - 1, y.mean(), scale).interval(0.8)
    post = eb.fit(META, {"y": y, "se": 0 * y + 1e-7}, "hierarchical")
    assert_allclose(post.new_group().interval(0.8), expected, 1e-7)
    # These populations are nearly normal here, but too bounded for a Cauchy's tails.
    for model in (BINOMIAL, POISSON) * (count > 2):
        post = eb.fit(model, {"y": np.round(y * 1e9), "n": 0 * y + 1e9}, "hierarchical")
        assert_allclose(np.ptp(post.new_group().interval(0.8)), np.ptp(expected), 0.08)


def test_rare_events_in_many_trials_are_poisson():
    data = {"y": [0, 1, 3, 0], "n": [1e9] * 4}
    rates, chances = (
        eb.fit(model, data, "hierarchical", hyperprior="exp(-a - b/1e9)").population["b"]
        for model in (POISSON, BINOMIAL)
    )
    assert_allclose(chances.interval(), rates.interval(), 1e-5)
    assert eb.fit(BINOMIAL, data, "hierarchical").population["b"].median() > 1e8


def test_a_beta_in_its_mean_and_total():
    one, other = (eb.fit(BINOMIAL, COUNTS, x) for x in ("hierarchical", "p ~ Beta(k*m, k*(1 - m))"))
    assert_allclose(one["p"].interval(), other["p"].interval(), 1e-7)
    assert_allclose(other.population["m"].mean(), one.new_group().mean(), 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("model", [BINOMIAL, POISSON])
def test_many_groups_are_interpolated_to_full_accuracy(model):
    rng = np.random.default_rng(3)
    n = rng.integers(1, 5000, 60_000)
    post = eb.fit(model, {"y": rng.binomial(n, rng.beta(2, 30, n.size)), "n": n}, "hierarchical")
    dist, some = post[next(iter(post))], np.r_[np.argsort(n)[:50], :200]
    for method in ("mean", "standard_deviation", "median", "interval"):
        assert_allclose(
            np.take(getattr(dist, method)(), some, -1), getattr(dist[some], method)(), 1e-9
        )


@pytest.mark.parametrize("tau", [0, 2])
def test_many_normal_groups_keep_full_accuracy(tau):
    rng = np.random.default_rng(3)
    se = rng.lognormal(0, 0.5, 25_000)
    y = rng.normal(5, np.hypot(tau, se))
    dist = eb.fit(META, {"y": y, "se": se}, "hierarchical")["theta"]
    some = np.r_[np.argsort(y)[:50], :200]
    for p, x in zip((0.025, 0.975, 0.5), (*dist.interval(), dist.median()), strict=True):
        assert_allclose(dist[some].cdf(x[some]), p, atol=1e-10)


def test_draws_depend_on_each_other():
    post, a, b, log = beta_grid()
    draws, (y, n) = post.sample(20_000, rng=4)["p"], COUNTS.values()
    means = (a + y) / (a + b + n) - post["p"].mean()
    expected = (
        normalised(log) @ (means[:, 0] * means[:, 1]) / post["p"].standard_deviation()[:2].prod()
    )
    assert expected > 0.08
    assert_allclose(np.corrcoef(draws.T)[0, 1], expected, atol=0.025)
    assert stats.kstest(post["p"][0].cdf(draws[:2000, 0]), "uniform").pvalue > 0.001


@pytest.mark.parametrize("prior", ["hierarchical", "empirical"])
def test_a_weight_counts_groups(prior):
    count = np.array([3, 1, 4, 2, 2])
    table = eb.fit(BINOMIAL, COUNTS | {"w": count}, prior, weights="w")
    spelt = eb.fit(BINOMIAL, {k: x.repeat(count) for k, x in COUNTS.items()}, prior)
    assert table.groups == [0, 1, 2, 3, 4]
    assert_allclose(np.repeat(table["p"].interval(), count, 1), spelt["p"].interval(), 1e-8)
    assert "12 groups" in table.describe()


def test_a_cohort_table():
    cohort = {
        "year": [1, 2, 3, 4, 5, 6, 7, 7],
        "left": [1] * 7 + [0],
        "customers": [131, 126, 90, 60, 42, 34, 26, 491],
    }
    model, options = "year ~ Geometric(p)", {"observed": "left", "weights": "customers"}
    last = eb.fit(model, cohort, "empirical", **options)["p"][7]
    assert_allclose([last.a, last.b - 7], [0.668088351, 3.806094964], 1e-8)
    post = eb.fit(model, cohort, "hierarchical", hyperprior="exp(-a - b)", **options)
    a, b = map(np.exp, grid((-1.6, 0.8, 0.02), (0, 2.8, 0.02)))
    year, left, customers = map(np.array, cohort.values())
    log = (special.betaln(a + left, b + year - left) - special.betaln(a, b)) @ customers[:, None]
    agrees(post.new_group(), normalised(log - a - b + np.log(a * b)), stats.beta(a, b))


@pytest.mark.parametrize("by", [None, "name"])
def test_update_merge_and_saving(by, tmp_path):
    data = SCHOOLS | {
        "x": np.arange(8.0) % 3,
        "name": np.array(list("abcdefgh")),
        "kind": np.array(list("uv" * 4)),
    }
    options = {"prior": "theta ~ Normal(b0 + b1*x + b2*(kind == 'v'), tau)", "by": by}
    head, rest = ({k: x[part] for k, x in data.items()} for part in (slice(5), slice(5, None)))
    whole, start = eb.fit(META, data, **options), eb.fit(META, head, **options)
    start.save(tmp_path / "start.json")
    for post in (
        eb.load(tmp_path / "start.json").update(rest),
        start.merge(eb.fit(META, rest, **options)),
    ):
        assert post.groups == whole.groups
        assert_allclose(post["theta"].interval(), whole["theta"].interval(), 1e-9)
    coded = eb.fit(META, data | {"v": np.arange(8) % 2}, "theta ~ Normal(b0 + b1*x + b2*v, tau)")
    assert_allclose(coded.new_group(x=1, v=1).mean(), whole.new_group(x=1, kind="v").mean(), 1e-9)
    assert_allclose(eb.fit(META, data, whole.prior)["theta"].mean(), whole["theta"].mean(), 1e-9)


def test_every_engine_keeps_the_order_of_rows(tmp_path):
    import duckdb
    import polars as pl

    frame = pl.DataFrame(COUNTS)
    frame.write_csv(tmp_path / "rows.csv")
    frame.write_parquet(tmp_path / "rows.parquet")
    expected = eb.fit(BINOMIAL, COUNTS, "hierarchical")["p"].mean()
    relation = duckdb.read_parquet(str(tmp_path / "rows.parquet"))
    for data in (
        frame.lazy(),
        frame.to_pandas(),
        relation,
        tmp_path / "rows.csv",
        tmp_path / "rows.parquet",
    ):
        assert_allclose(eb.fit(BINOMIAL, data, "hierarchical")["p"].mean(), expected, 1e-12)


def test_a_new_group_is_the_prior_of_a_later_fit(tmp_path):
    history, a, b, log = beta_grid()
    post = eb.fit(BINOMIAL, {"y": [7], "n": [9]}, history.new_group())
    weights = normalised(log + stats.betabinom.logpmf(7, 9, a, b))
    agrees(post["p"], weights, stats.beta(a + 7, b + 2), 1e-7)
    post.save(tmp_path / "trial.json")
    assert_allclose(eb.load(tmp_path / "trial.json")["p"].mean(), post["p"].mean(), 1e-12)


@pytest.mark.parametrize(("y", "se"), [(40.0, 10.0), (900.0, 10.0), (3000.0, 100.0)])
def test_rows_that_contradict_a_new_group_reach_its_far_tails(y, se):
    hyperprior = {"mu": "Normal(0, 20)", "tau": "HalfNormal(10)"}
    prior = eb.fit(META, SCHOOLS, "hierarchical", hyperprior=hyperprior).new_group()
    post = eb.fit(META, {"y": [8, y], "se": [5, se], "g": [0, 1]}, prior, by="g")
    tau, errors = np.arange(0.05, 400, 0.1)[:, None, None], np.append(SCHOOLS["se"], se)
    effects = 400 + tau**2 * np.eye(9)
    log, mean, sd = normal_oracle(
        np.append(SCHOOLS["y"], y),
        effects + np.diag(errors**2),
        effects[..., 8:],
        400 + tau[:, 0] ** 2,
    )
    agrees(post["theta"][1], normalised(log - tau.ravel() ** 2 / 200), stats.norm(mean, sd))


@pytest.mark.parametrize(
    ("count", "y", "se"), [(2, 100, 10), (2, 1e4, 2e3), (3, 1e5, 1), (5, 1e3, 1), (5, 1e4, 2e3)]
)
def test_the_heavy_tails_of_a_new_group_after_few_groups(count, y, se):
    earlier = np.array([0, 0.3, -0.1, 0.2, 0.15])[:count]
    prior = eb.fit(META, {"y": earlier, "se": [0.1] * count}, "hierarchical").new_group()
    post = eb.fit(META, {"y": [y], "se": [se]}, prior)
    square = np.exp(np.arange(-50, 140, 0.02))[:, None]
    total, spread = square + 0.01, np.var(earlier) * count
    log = np.log(square / total) - (count - 1) / 2 * np.log(total) - spread / total / 2
    variance, gap = square + total / count, y - earlier.mean()
    log += stats.norm.logpdf(gap, 0, np.sqrt(variance + se**2)) - special.logsumexp(log)
    share = variance / (variance + se**2)
    parts = stats.norm(earlier.mean() + share * gap, se * np.sqrt(share))
    agrees(post["theta"], normalised(log), parts)
    assert_allclose(post.log_evidence(), special.logsumexp(log), atol=1e-8)


def test_rows_beyond_all_reach_of_a_new_group_are_not_called_improper():
    earlier = {"y": np.random.default_rng(0).normal(0, 0.15, 300), "se": [0.1] * 300}
    prior = eb.fit(META, earlier, "hierarchical").new_group()
    with pytest.raises(eb.AccuracyError, match="units of the earlier fit"):
        eb.fit(META, {"y": [1e8], "se": [1]}, prior).summary()


@pytest.mark.slow
def test_a_later_group_with_nothing_but_events():
    y, n = np.array([18, 24, 27, 36, 10]), np.array([20, 25, 30, 40, 10])
    options = {"hyperprior": "exp(-a/30 - b/5) / sqrt(a*b)"}
    prior = eb.fit(BINOMIAL, {"y": y[:4], "n": n[:4]}, "hierarchical", **options).new_group()
    a, b = map(np.exp, grid((-12, 7.5, 0.1), (-12, 6, 0.1)))
    log = stats.betabinom.logpmf(y, n, a, b).sum(axis=1, keepdims=True)
    weights = normalised(log - a / 30 - b / 5 + np.log(a * b) / 2)
    found = eb.fit(BINOMIAL, {"y": [10], "n": [10]}, prior)["p"].mean()
    assert_allclose(found, weights @ ((a + 10) / (a + b + 10)), 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("y", [0, 180])
def test_counts_that_contradict_a_new_group(y):
    counts, n = np.append(np.arange(60) % 7 + 17, y), np.full(61, 200)
    hyperprior = {"a": "LogNormal(3, 0.3)", "b": "LogNormal(5, 0.3)"}
    history = eb.fit(
        BINOMIAL, {"y": counts[:60], "n": n[:60]}, "hierarchical", hyperprior=hyperprior
    )
    post = eb.fit(BINOMIAL, {"y": [y], "n": [200]}, history.new_group())
    logs = grid((0, 6.5, 0.025), (2, 8.5, 0.025))
    (a, b), (values, copies) = map(np.exp, logs), np.unique(counts, return_counts=True)
    log = stats.betabinom.logpmf(values, 200, a, b) @ copies[:, None]
    log += stats.norm.logpdf(logs[0], 3, 0.3) + stats.norm.logpdf(logs[1], 5, 0.3)
    agrees(post["p"], normalised(log), stats.beta(a + y, b + 200 - y), 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("vague", [0, 0.2])
def test_a_later_group_with_no_events(vague):
    """A part of the prior's mass is nearer to 0 than any float."""
    rows, options = {"y": [1, 5, 0], "n": [50] * 3}, {"hyperprior": "exp(-a - b/10)"}
    history = eb.fit(BINOMIAL, {k: x[:2] for k, x in rows.items()}, "hierarchical", **options)
    prior = history.new_group()
    prior = eb.Mixture([prior, eb.Beta(1, 1)], [1 - vague, vague]) if vague else prior
    post = eb.fit(BINOMIAL, {"y": [0], "n": [50]}, prior)
    a, b = map(np.exp, grid((-12, 4, 0.1), (-9, 6.5, 0.1)))
    log = stats.betabinom.logpmf([1, 5], 50, a, b).sum(axis=1, keepdims=True)
    weights = (
        normalised(log - a - b / 10 + np.log(a * b)) * stats.betabinom.pmf(0, 50, a, b).ravel()
    )
    mass = (1 - vague) * weights.sum() + vague / 51
    expected = ((1 - vague) * weights @ (a / (a + b + 50)) + vague / 51 / 52) / mass
    assert_allclose(post["p"].mean(), expected, 1e-7)


def test_moments_that_rest_on_a_shared_spread():
    model, groups = "y ~ Normal(m, s)", [0, 0, 1, 1]
    three = eb.fit(model, {"y": [1, 2, 3], "g": groups[:3]}, "hierarchical", by="g")
    for dist in (three["m"], three.predictive()):
        assert np.all(dist.standard_deviation() == np.inf)
        assert np.isfinite(dist.mean()).all()
    four = eb.fit(model, {"y": [1, 2, 3, 5], "g": groups}, "hierarchical", by="g")
    # Given the shrinkage B, whose density is B^(-1/2) S^(-3/2), σ² has the mean S.
    points, weights = np.polynomial.legendre.leggauss(60)
    shrinkage = ((points + 1) / 2) ** 2
    squares = 2.5 + 6.25 * shrinkage
    weights = weights * squares**-1.5 / (weights @ squares**-1.5)
    means = 1.5 + 1.25 * shrinkage
    variance = weights @ (squares * (0.5 - shrinkage / 4) + (means - weights @ means) ** 2)
    assert_allclose(four["m"][0].variance(), variance, 1e-7)
    assert_allclose(four.predictive()[0].variance(), variance + weights @ squares, 1e-7)
    assert_allclose(four["s**2"].mean(), weights @ squares, 1e-7)


def test_exponentials_of_students_tails_have_no_mean():
    y = np.sin(np.arange(60.0))
    post = eb.fit(
        "y ~ LogNormal(m, s)", {"y": np.exp(y), "g": np.arange(60) % 6}, "hierarchical", by="g"
    )
    assert np.all(post["exp(m)"].mean() == np.inf)
    assert np.all(post.predictive().mean() == np.inf)
    assert_allclose(post["exp(m)"].median(), np.exp(post["m"].median()))
    shared = eb.fit(META, {"y": y[:25], "se": 0 * y[:25] + 0.5}, "hierarchical").population
    assert (shared["exp(mu)"].mean(), shared["1 - exp(mu)"].mean()) == (np.inf, -np.inf)


def test_the_pooled_odds_ratio_under_a_light_hyperprior():
    hyperprior = {"mu": "flat", "tau": "HalfNormal(0.5)"}
    y, se = (x / 20 for x in SCHOOLS.values())
    shared = eb.fit(META, {"y": y, "se": se}, "hierarchical", hyperprior=hyperprior).population
    tau = np.arange(0.005, 6, 0.01)[:, None]
    total = (precisions := 1 / (se**2 + tau**2)).sum(axis=1, keepdims=True)
    mean = precisions @ y[:, None] / total
    log = stats.norm.logpdf(y, mean, precisions**-0.5).sum(axis=1, keepdims=True)
    weights = normalised(log - np.log(total) / 2 - 2 * tau**2)
    agrees(shared["exp(mu)"], weights, stats.lognorm(total**-0.5, scale=np.exp(mean)))
    assert_allclose(shared["1 - exp(mu)"].variance(), shared["exp(mu)"].variance(), 1e-7)


def test_a_predictive_whose_shape_may_be_small_has_no_variance():
    rng = np.random.default_rng(0)
    times = rng.exponential(size=3000) / rng.gamma(4, size=3000)
    post = eb.fit("y ~ Exponential(rate)", {"y": times}, "hierarchical")
    assert post.predictive()[0].standard_deviation() == np.inf
    assert np.isfinite(post.predictive()[0].mean())


def test_one_group_keeps_what_it_learnt_from_the_others(tmp_path):
    post = eb.fit(META, SCHOOLS, "hierarchical")
    group = post.group(2)
    assert group["theta"].interval() == pytest.approx(post["theta"][2].interval())
    assert group.sample(3, rng=1)["theta"].shape == (3,)
    for part in (group, post.population):
        for change in (
            lambda x: x.update(SCHOOLS),
            lambda x: x.save(tmp_path / "part.json"),
            lambda x: x.discount(0.5),
        ):
            with pytest.raises(eb.ModelError, match="whole posterior"):
                change(part)


def test_a_bayes_factor_is_one_for_all_groups():
    tau = {"tau": "HalfNormal(5)"}
    free = eb.fit(
        META, SCHOOLS, "theta ~ Normal(mu, tau)", hyperprior=tau | {"mu": "Normal(0, 10)"}
    )
    null = eb.fit(META, SCHOOLS, "theta ~ Normal(0, tau)", hyperprior=tau)
    (factor,) = free.bayes_factor(null)["bayes_factor"]
    assert_allclose(factor, stats.norm.pdf(0, 0, 10) / free.population["mu"].pdf(0), 1e-8)


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (BINOMIAL, {"prior": "p ~ Normal(mu, tau)"}, r"logit\(p\) ~ Normal"),
        (BINOMIAL, {"prior": "q ~ Beta(a, b)"}, "Write 'p ~ Beta"),
        (BINOMIAL, {"prior": "p ~ Beta(2, 3)"}, "no unknown"),
        (BINOMIAL, {"prior": "p ~ Beta(a, a)"}, "two meanings"),
        (BINOMIAL, {"hyperprior": "flat"}, "is no population"),
        (BINOMIAL, {"prior": "hierarchical", "hyperprior": {"a": "flat"}}, "no entry for 'b'"),
        (BINOMIAL, {"prior": "hierarchical", "hyperprior": "reference"}, "hyperprior|prior called"),
        (BINOMIAL, {"prior": "hierarchical", "hyperprior": "a ~ Gamma(2, 1)"}, "Map each unknown"),
        ("y ~ Poisson(r * n/1e90)", {"prior": "hierarchical"}, "Change its units"),
        (BINOMIAL, {"prior": "heirarchical"}, "Did you mean 'hierarchical'"),
        ("y ~ Normal(t, n)", {"prior": "t ~ Normal(a + b*doze, s)"}, "the column 'dose'"),
        ("y ~ Normal(t, n)", {"prior": "t ~ Normal(a + b*y, s)"}, "what the model explains"),
        ("y ~ Normal(t, n)", {"prior": "t ~ Normal(a + b*n, s)", "by": "dose"}, "several values"),
        ("y ~ Normal(t, n)", {"prior": "t ~ Normal(a + b*dose + c*(1 - dose), s)"}, "combination"),
        ("y ~ Normal(t, se)", {"prior": "hierarchical"}, "se is not a column"),
        ("n ~ Weibull(k, scale=s)", {"prior": "hierarchical"}, "no hierarchical prior"),
    ],
)
def test_refusals(model, options, complaint):
    with pytest.raises(eb.ExactBayesError, match=complaint):
        eb.fit(model, COUNTS | {"dose": [0, 0, 1, 1, 1]}, **options).summary()


@pytest.mark.parametrize("model", [BINOMIAL, POISSON])
def test_huge_counts_keep_their_digits(model):
    """Each group's own rows fix its rate, so the population sees the rates themselves."""
    rates, hyperprior = (
        np.array([0.1, 0.25, 0.3]),
        {"a": "LogNormal(1, 0.5)", "b": "LogNormal(2, 0.5)"},
    )
    post = eb.fit(
        model, {"y": rates * 1e12, "n": [1e12] * 3}, "hierarchical", hyperprior=hyperprior
    )
    a, b = map(np.exp, grid((-3, 5, 0.1), (-2, 6, 0.1)))
    population = stats.beta(a, b) if model == BINOMIAL else stats.gamma(a, scale=1 / b)
    log = population.logpdf(rates).sum(axis=1, keepdims=True)
    log += stats.norm.logpdf(np.log(a), 1, 0.5) + stats.norm.logpdf(np.log(b), 2, 0.5)
    assert_allclose(post.new_group().cdf(0.2), normalised(log) @ population.cdf(0.2), 1e-8)
    assert_allclose(post.log_evidence(), special.logsumexp(log) + np.log(0.01 / 1e36), atol=0.05)


def test_overdispersion_is_named_beside_the_population():
    rows = {"y": [0, 40, 1, 55, 3, 0, 61, 2] * 6, "g": np.arange(48) % 3}
    post = eb.fit("y ~ Poisson(r)", rows, "hierarchical", by="g")
    assert "overdispersion" in post.population.describe()


def test_shrunken_groups_give_fewer_winners_by_chance():
    comparison = eb.fit(META, SCHOOLS, "hierarchical").comparison(baseline=0)
    assert "would give at most 0.18" in " ".join(str(comparison).split())


def test_pickling():
    post = eb.fit(BINOMIAL, COUNTS, "hierarchical")
    for dist in (post["p"][1], post.new_group(), post.population["a"]):
        assert pickle.loads(pickle.dumps(dist)).median() == pytest.approx(dist.median(), 1e-12)


def test_single_trials_need_groups():
    with pytest.raises(eb.DataError, match="Name the groups"):
        eb.fit("y ~ Bernoulli(p)", {"y": [0, 1, 1]}, "hierarchical")
