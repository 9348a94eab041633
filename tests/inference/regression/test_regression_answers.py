"""Regressions of three or more unknowns, against grids and closed forms. All rows are generated."""

import pickle

import numpy as np
import pytest
from grids import Grid
from scipy import special, stats
from scipy.interpolate import CubicSpline

import exactbayes as eb

LEVELS = special.ndtr(np.linspace(-3, 3, 25))
RNG = np.random.default_rng(5)
ROWS = 30
X, Z = RNG.normal(size=(2, ROWS))
T = RNG.uniform(0.5, 2, ROWS)
LIFE = np.exp(0.5 + 0.6 * X) * RNG.weibull(1.4, ROWS)
DATA = {
    "x": X,
    "z": Z,
    "t": T,
    "y": 1.0 * (RNG.random(ROWS) < special.expit(0.3 + X - 0.5 * Z)),
    "n": np.full(ROWS, 4),
    "hits": RNG.binomial(4, special.expit(X)),
    "count": RNG.negative_binomial(2, 2 / (2 + T * np.exp(1 + 0.5 * X))),
    "life": np.minimum(LIFE, 2.5),
    "seen": 1.0 * (LIFE < 2.5),
    "entry": np.minimum(LIFE, 2.5) * RNG.random(ROWS) * (Z > 0),
    "lower": np.where(Z > 1, LIFE, np.floor(LIFE)),
    "upper": np.where(Z > 1, LIFE, np.where(LIFE > 3, np.nan, np.floor(LIFE) + 1)),
}
DESIGN = np.column_stack([np.ones(ROWS), X, Z])
SKEWED = {"a": "Normal(1, 2)", "b": "StudentT(4, -0.5, 1)", "c": "Uniform(-0.6, 3)"}
LOGISTIC = "y ~ Bernoulli(logistic(a + b*x + c*z))"


def trials(p, y=DATA["y"], n=1):
    return (special.xlogy(y, p) + special.xlog1py(n - y, -p)).sum(axis=-1)


def jeffreys(weights):
    products = (DESIGN[:, :, None] * DESIGN[:, None]).reshape(ROWS, 9)
    return np.linalg.slogdet((weights @ products).reshape(*weights.shape[:-1], 3, 3))[1] / 2


def skewed(a, b, c):
    logs = (
        stats.norm(1, 2).logpdf(a) + stats.t(4, -0.5).logpdf(b) + stats.uniform(-0.6, 3.6).logpdf(c)
    )
    return logs[..., 0]


def logistic_under_jeffreys(a, b, c):
    p = special.expit(a + b * X + c * Z)
    return trials(p) + jeffreys(p * (1 - p))


def logistic_under_skewed(a, b, c):
    return trials(special.expit(a + b * X + c * Z)) + skewed(a, b, c)


def probit_under_jeffreys(a, b, c):
    eta = np.clip(a + b * X + c * Z, -30, 30)
    logs = special.log_ndtr(eta), special.log_ndtr(-eta)
    own = (DATA["hits"] * logs[0] + (4 - DATA["hits"]) * logs[1]).sum(axis=-1)
    return own + jeffreys(np.exp(-eta * eta - sum(logs)))


def poisson_under_jeffreys(a, b, c):
    rate = T * np.exp(a + b * X + c * Z)
    return (DATA["count"] * np.log(rate) - rate).sum(axis=-1) + jeffreys(rate)


def negative_binomial(r, a, b):
    p, y = r / (r + T * np.exp(a + b * X)), DATA["count"]
    orders = special.gammaln(y + r[:, :1, :1]) - special.gammaln(r[:, :1, :1])
    own = orders - special.gammaln(y + 1) + r * np.log(p) + y * np.log1p(-p)
    prior = stats.gamma(2).logpdf(r) + stats.norm(0, 3).logpdf(a) + stats.norm(1, 1).logpdf(b)
    return own.sum(axis=-1) + prior[..., 0]


def negative_binomial_by_default(r, a, b):
    mean, y = T * np.exp(a + b * X), DATA["count"]
    own = stats.nbinom.logpmf(y, r, r / (r + mean)).sum(axis=-1)
    return own + (stats.expon.logpdf(r**-0.5) - 1.5 * np.log(r))[..., 0]


def gamma(k, a, log_scale):
    return stats.gamma.logpdf(DATA["life"], k, scale=np.exp(a + log_scale)).sum(axis=-1)


def weibull(k, a, b, entry=0.0):
    scale, t = np.exp(a + b * X), DATA["life"]
    hazard = np.log(k / t) + k * np.log(t / scale)
    return (DATA["seen"] * hazard - (t / scale) ** k + (entry / scale) ** k).sum(axis=-1)


def late_weibull(k, a, b):
    prior = (
        stats.gamma(3, scale=0.5).logpdf(k)
        + stats.norm(0, 2).logpdf(a)
        + stats.norm(0, 2).logpdf(b)
    )
    return weibull(k, a, b, DATA["entry"]) + prior[..., 0]


def log_normal_intervals(a, b, s):
    low, high = (
        (np.log(x) - a - b * X) / s
        for x in (DATA["lower"], np.nan_to_num(DATA["upper"], nan=np.inf))
    )
    exact = -low * low / 2 - np.log(s)
    return np.where(Z > 1, exact, np.log(special.ndtr(high) - special.ndtr(low))).sum(
        axis=-1
    ) - np.log(s[..., 0])


WEIBULL = "life ~ Weibull(shape=k, scale=exp(a + b*x))"
# The model, the options of fit, the log posterior, and whether that has every constant.
CASES = {
    "logistic": (LOGISTIC, {}, logistic_under_jeffreys, False),
    "skewed priors": (LOGISTIC, {"prior": SKEWED}, logistic_under_skewed, True),
    "probit": ("hits ~ Binomial(n, normal_cdf(a + b*x + c*z))", {}, probit_under_jeffreys, False),
    "complementary log-log": (
        "y ~ Bernoulli(1 - exp(-t*exp(a + b*x + c*z)))",
        {"prior": "flat"},
        lambda a, b, c: trials(-np.expm1(-T * np.exp(a + b * X + c * Z))),
        False,
    ),
    "Poisson": ("count ~ Poisson(t*exp(a + b*x + c*z))", {}, poisson_under_jeffreys, False),
    "Poisson with a rate": (
        "count ~ Poisson(rate*t*exp(b*x + c*z))",
        {"prior": {"rate": "Gamma(2, rate=3)", "b": "Normal(0, 1)", "c": "HalfNormal(1)"}},
        lambda rate, b, c: (
            stats.poisson.logpmf(DATA["count"], rate * T * np.exp(b * X + c * Z)).sum(axis=-1)
            + (
                stats.gamma(2, scale=1 / 3).logpdf(rate)
                + stats.norm.logpdf(b)
                + stats.halfnorm.logpdf(c)
            )[..., 0]
        ),
        True,
    ),
    "gamma": (
        "life ~ Gamma(shape=k, rate=k/exp(a + b*x))",
        {},
        lambda k, a, b: (
            gamma(k, a, b * X - np.log(k)) + np.log(special.polygamma(1, k) - 1 / k)[..., 0] / 2
        ),
        False,
    ),
    "gamma by its scale": (
        "life ~ Gamma(shape=k, scale=t*exp(a + b*x))",
        {"prior": {"k": "Exponential(0.5)", "a": "Normal(1, 2)", "b": "Normal(0, 1)"}},
        lambda k, a, b: (
            gamma(k, a, b * X + np.log(T))
            + (np.log(0.5) - k / 2 + stats.norm(1, 2).logpdf(a) + stats.norm.logpdf(b))[..., 0]
        ),
        True,
    ),
    "negative binomial": (
        "count ~ NegativeBinomial(r, r/(r + t*exp(a + b*x)))",
        {"prior": {"r": "Gamma(2)", "a": "Normal(0, 3)", "b": "Normal(1, 1)"}},
        negative_binomial,
        True,
    ),
    "Weibull": (
        WEIBULL,
        {"observed": "seen"},
        lambda k, a, b: weibull(k, a, b) - np.log(k[..., 0]),
        False,
    ),
    "Weibull with late entry": (
        WEIBULL,
        {
            "observed": "seen",
            "truncated": "(entry, inf)",
            "prior": {"k": "Gamma(3, rate=2)", "a": "Normal(0, 2)", "b": "Normal(0, 2)"},
        },
        late_weibull,
        True,
    ),
    "log-normal intervals": (
        "[lower, upper] ~ LogNormal(a + b*x, s)",
        {},
        log_normal_intervals,
        False,
    ),
    "normal with a variance": (
        "z ~ Normal(a + b*x, variance=v*t)",
        {"prior": {"a": "Cauchy(1, 0.5)", "b": "Normal(1, 0.3)", "v": "Exponential(2)"}},
        lambda a, b, v: (
            stats.norm.logpdf(Z, a + b * X, np.sqrt(v * T)).sum(axis=-1)
            + (
                stats.cauchy(1, 0.5).logpdf(a)
                + stats.norm(1, 0.3).logpdf(b)
                + stats.expon(scale=0.5).logpdf(v)
            )[..., 0]
        ),
        True,
    ),
}


@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=[pytest.mark.slow] * (k > 1)) for k, x in enumerate(CASES)]
)
def test_marginals_and_evidence_match_a_grid(case):
    model, options, log_density, has_evidence = CASES[case]
    post = eb.fit(model, DATA, **options)
    assert (post.route, post.error) == ("weighted points", 1e-3)
    grid = Grid(post, log_density)
    grid.require_match(post)
    if has_evidence:
        assert post.log_evidence() == pytest.approx(grid.log_mass, abs=1e-3)


@pytest.fixture(scope="module")
def fitted():
    post = eb.fit(LOGISTIC, DATA, SKEWED)
    return post, Grid(post, logistic_under_skewed)


@pytest.mark.parametrize(
    "written",
    [
        "1/(1 + exp(-(a + b*x + c*z)))",
        "exp(a + b*x + c*z)/(1 + exp(c*z + a + x*b))",
        "1 - logistic(-a - b*x - c*z)",
        "(1 + tanh((a + b*x + c*z)/2))/2",
        "1/(1 + exp(-a)*exp(-b*x)/exp(c*z))",
    ],
)
def test_a_form_is_known_however_it_is_written(fitted, written):
    post = eb.fit(f"y ~ Bernoulli({written})", DATA, SKEWED)
    assert type(post._state.method.model).__name__ == "LinearModel"
    for name in "abc":
        assert post[name].interval() == pytest.approx(fitted[0][name].interval(), abs=0.01)


@pytest.mark.slow
def test_a_smaller_tolerance_is_met():
    y, names = np.array([7, 12, 3, 20]), list("pqrs")
    post = eb.fit("y ~ Poisson(exp(a + b[g]))", {"y": y, "g": names}, tolerance=1e-4)
    assert post.error == 1e-4
    for name, count in zip(names[1:], y[1:], strict=True):
        quantiles = np.log(stats.betaprime(count + 0.5, y[0] + 0.5).ppf(LEVELS))
        assert np.abs(post[f"b[{name}]"].cdf(quantiles) - LEVELS).max() < 1e-4


@pytest.mark.parametrize(("rows", "width"), [(9, 4), (60, 30)])
def test_linear_regression_matches_its_closed_form(rows, width):
    rng = np.random.default_rng(width)
    x = 1950 + rng.normal(size=(rows, width - 1)) + rng.normal(size=(rows, 1))
    model, data = eb.regression(x, 1e6 + x.sum(axis=1) + rng.normal(size=rows))
    exact, post = (
        eb.fit(model, data),
        eb.fit(model, {**data, "seen": np.ones(rows)}, observed="seen"),
    )
    assert post.route != exact.route
    for name in post:
        assert np.abs(post[name].cdf(exact[name].icdf(LEVELS)) - LEVELS).max() < 1e-3
        assert post[name].standard_deviation() == pytest.approx(
            exact[name].standard_deviation(), rel=0.01
        )


def test_a_prior_in_conflict_with_the_rows_gives_two_modes():
    y, x = 5 + 0.35 * X[:8] * np.sign(Z[:8]), Z[:8]
    prior = {"a": "Normal(0, 0.77)", "b": "Normal(0, 1)", "s": "1/s"}
    post = eb.fit("y ~ Normal(a + b*x, s)", {"y": y, "x": x}, prior)
    design, logs = np.column_stack([0.77 * np.ones(8), x]), np.linspace(-4, 5, 600)
    covariances = (design @ design.T + np.exp(2 * s) * np.eye(8) for s in logs)
    density = [stats.multivariate_normal.pdf(y, cov=c) for c in covariances]
    area = CubicSpline(logs, density).antiderivative()(logs)
    assert np.count_nonzero(np.diff(np.sign(np.diff(density))) < 0) == 2
    assert np.abs(post["s"].cdf(np.exp(logs)) - area / area[-1]).max() < 1e-3


@pytest.mark.slow
def test_jeffreys_prior_has_its_mass_far_out_when_two_rows_nearly_tie():
    x, y = np.array([-2, -1, -5e-4, 5e-4, 0.7, 1.5]), np.array([0, 0, 0, 1, 1, 1])
    data = {"y": np.r_[y, 1], "x": np.r_[x, 0], "u": np.r_[np.ones(6), 0]}
    post = eb.fit("y ~ Bernoulli(logistic(a*u + b*x + c*(1 - u)))", data)
    steps = np.linspace(-4, 13, 500)
    eta = np.linspace(-40, 40, 201)[:, None, None] + np.sinh(steps)[:, None] * x
    w = special.expit(eta) * special.expit(-eta)
    determinant = np.einsum("abi,abj,ij->ab", w, w, (x[:, None] - x) ** 2)
    mass = np.sqrt(determinant) * special.expit(np.where(y, eta, -eta)).prod(axis=-1)
    area = CubicSpline(steps, mass.sum(axis=0) * np.cosh(steps)).antiderivative()(steps)
    assert post["b"].median() > 100
    assert np.abs(post["b"].cdf(np.sinh(steps)) - area / area[-1]).max() < 1e-3


def test_predictive_chances(fitted):
    post, grid = fitted
    for x in (-2.0, 0.5):
        chance = np.sum(grid.mass * special.expit(grid.at["a"] + grid.at["b"] * x + grid.at["c"]))
        new = post.predictive(x=[x, x], z=1)
        assert new.pmf(1) == pytest.approx([chance] * 2, abs=1e-3)
        assert new.mean() == pytest.approx([chance] * 2, abs=1e-3)


def test_predictive_counts_by_label():
    post = eb.fit(
        "y ~ Poisson(t*exp(a + b[g]))", {"y": [7, 12, 30], "t": [1, 2, 3], "g": list("pqr")}
    )
    new, exact = post.predictive(t=4, g="q"), stats.nbinom(12.5, 2 / 6)
    assert np.abs(new.cdf(np.arange(70)) - exact.cdf(np.arange(70))).max() < 1e-3
    assert new.interval() == exact.interval(0.95)
    assert (new.mean(), new.variance()) == pytest.approx(exact.stats(), rel=3e-3)
    with pytest.raises(eb.ModelError, match="no label 'Q' in g"):
        post.predictive(t=4, g="Q")


def test_predictive_lifetimes():
    post = eb.fit(WEIBULL, DATA, observed="seen")
    grid = Grid(post, CASES["Weibull"][2])
    new, scale = post.predictive(x=1), np.exp(grid.at["a"] + grid.at["b"])
    for t in (0.1, 1.0, 3.0, 10.0):
        assert new.ccdf(t) == pytest.approx(
            np.sum(grid.mass * np.exp(-((t / scale) ** grid.at["k"]))), abs=1e-3
        )


def test_draws_have_the_posterior_s_correlations(fitted):
    post, grid = fitted
    draws = post.sample(20_000, rng=1)
    assert np.unique(draws["a"]).size == 20_000
    assert stats.kstest(draws["c"], post["c"].cdf).pvalue > 1e-3
    product = grid.at["a"] * grid.at["b"]
    assert np.mean(draws["a"] * draws["b"]) == pytest.approx(np.sum(grid.mass * product), abs=0.015)


def test_a_bayes_factor_far_out_in_a_tail():
    data, prior = {k: np.tile(x, 12) for k, x in DATA.items()}, dict.fromkeys("abc", "Normal(0, 2)")
    post = eb.fit(LOGISTIC, data, prior)
    null = eb.fit("y ~ Bernoulli(logistic(a + c*z))", data, dict.fromkeys("ac", "Normal(0, 2)"))
    wanted = post.log_evidence() - null.log_evidence()
    assert wanted > 15
    assert np.log(post.bayes_factor({"b": 0})["bayes_factor"][0]) == pytest.approx(wanted, abs=3e-3)


def test_groups_weights_updates_and_files_give_one_answer(fitted, tmp_path):
    post = fitted[0]
    halves = [{k: x[part] for k, x in DATA.items()} for part in (slice(12), slice(12, None))]
    doubled = {k: np.tile(x, 2) for k, x in DATA.items()} | {
        "g": np.repeat(["u", "v"], ROWS),
        "w": np.full(2 * ROWS, 0.5),
    }
    post.save(tmp_path / "state.json")
    assert eb.load(tmp_path / "state.json").to_arrow().equals(post.to_arrow())
    for other in (
        eb.fit(LOGISTIC, halves[0], SKEWED).update(halves[1]),
        eb.fit(LOGISTIC, doubled, SKEWED, weights="w"),
        eb.fit(LOGISTIC, doubled, SKEWED, by="g"),
    ):
        assert np.all(np.abs(other["b"].cdf(post["b"].icdf(0.3)) - 0.3) < 1e-3)


def test_the_tolerance_is_kept(tmp_path):
    post = eb.fit(LOGISTIC, DATA, tolerance=0.01)
    post.save(tmp_path / "state.json")
    assert eb.load(tmp_path / "state.json").error == post.with_prior("flat").error == 0.01


def test_threads_and_earlier_questions_change_no_digit(monkeypatch):
    data, tables = (
        {k: np.tile(x, 50) + (k == "x") * np.arange(50 * ROWS) / 1e4 for k, x in DATA.items()},
        [],
    )
    for threads in ("1", "3"):
        monkeypatch.setenv("EXACTBAYES_THREADS", threads)
        post = eb.fit(LOGISTIC, data, tolerance=2e-4)
        if threads == "3":
            post.predictive(x=3, z=0).pmf(1)
        tables.append(post.to_arrow())
    assert tables[0].equals(tables[1])


def test_a_posterior_and_its_marginals_survive_pickling():
    post = eb.fit(LOGISTIC, DATA, "flat")
    wanted = post["b"].interval()
    assert pickle.loads(pickle.dumps(post["b"])).interval() == wanted
    assert pickle.loads(pickle.dumps(post))["b"].interval() == wanted


def test_a_negative_binomial_s_default_prior():
    post = eb.fit("count ~ NegativeBinomial(r, r/(r + t*exp(a + b*x)))", DATA)
    log_r, a, b = np.meshgrid(np.linspace(-3, 20, 116), *np.linspace([0, -1], [2.4, 2], 25).T)
    log = negative_binomial_by_default(*(x[..., None] for x in (np.exp(log_r), a, b))) + log_r
    mass = special.softmax(log)
    assert post["log(r)"].mean() == pytest.approx(np.sum(mass * log_r), abs=3e-3)
    assert post["b"].mean() == pytest.approx(np.sum(mass * b), abs=1e-3)
    assert post["r"].mean() == np.inf


def test_a_gamma_of_known_shapes_is_an_exponential_s_sum():
    """Each label's rate has a gamma posterior, under the flat prior on its log."""
    label, shape = np.arange(ROWS) % 4, 1 + np.arange(ROWS) % 3
    data = {"y": LIFE, "label": label, "m": shape}
    post = eb.fit("y ~ Gamma(shape=m, rate=exp(b[label]))", data)
    wanted = stats.gamma(shape[label == 2].sum(), scale=1 / LIFE[label == 2].sum())
    assert post["b[2]"].cdf(np.log(wanted.ppf(LEVELS))) == pytest.approx(LEVELS, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("chance", "labels"), [(0.3, 3), (0.3, 4), (5e-4, 3)])
def test_many_rows_with_many_events_or_few(chance, labels):
    """Under flat priors each label's chance is a beta. Every 16th row misses three of four labels.

    A column that its prior switches off keeps the rows distinct.
    """
    rng, label = np.random.default_rng(2), np.arange(600_000) % labels
    data = {"y": rng.random(label.size) < chance, "label": label, "x": rng.random(label.size)}
    prior = {"b": "flat", "c": "Normal(0, 1e-7)"}
    post = eb.fit("y ~ Bernoulli(logistic(b[label] + c*x))", data, prior)
    own = data["y"][label == 1]
    wanted = special.logit(stats.beta(own.sum(), own.size - own.sum()).ppf(LEVELS))
    assert post["b[1]"].cdf(wanted) == pytest.approx(LEVELS, abs=1e-3)
