"""One unknown, against mpmath's quadrature of prior × likelihood."""

import pickle

import mpmath as mp
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb

T = [0.4, 2.2, 1.3, 0.1, 3.7]
CASES = [
    (
        "y ~ Poisson(r)",
        [1, 2, 5],
        eb.Normal(1, 2),
        lambda r: mp.npdf(r, 1, 2),
        lambda r, y: r**y * mp.exp(-r) / mp.factorial(y),
        [0, 3, mp.inf],
    ),
    (
        "y ~ Bernoulli(r)",
        [1, 1, 1],
        "(1 + r) / sqrt(1 - r)",
        lambda r: (1 + r) / mp.sqrt(1 - r),
        lambda r, y: r,
        [0, 1],
    ),
    (
        "y ~ Bernoulli(r)",
        [1, 0, 1],
        "r < 0.3",
        lambda r: 1,
        lambda r, y: r if y else 1 - r,
        [0, 0.3],
    ),
    (
        "y ~ Binomial(9, r)",
        [2],
        "1 + sin(20*r)",
        lambda r: 1 + mp.sin(20 * r),
        lambda r, y: 36 * r**2 * (1 - r) ** 7,
        np.linspace(0, 1, 9),
    ),
    (
        "y ~ Normal(r, 1)",
        [9, 11],
        eb.StudentT(1, scale=0.01),
        lambda r: 1 / (1 + (100 * r) ** 2),
        lambda r, y: mp.npdf(y, r),
        [-mp.inf, -1, 0, 1, 10, mp.inf],
    ),
    (
        "y ~ Normal(r, 1)",
        [1, 2],
        "exp(-abs(r - 1.2))",
        lambda r: mp.exp(-abs(r - 1.2)),
        lambda r, y: mp.npdf(y, r),
        [-mp.inf, 1.2, mp.inf],
    ),
    (
        "y ~ Normal(r, 3)",
        [1, 2],
        "exp(-r**2/2) + 1e4*exp(-1e8*(r - 5)**2)",
        lambda r: mp.exp(-(r**2) / 2) + 1e4 * mp.exp(-1e8 * (r - 5) ** 2),
        lambda r, y: mp.npdf(y, r, 3),
        [-mp.inf, 0, 4.999, 5, 5.001, mp.inf],
    ),
    (
        "y ~ Normal(0, r)",
        T,
        eb.Gamma(2),
        lambda r: r * mp.exp(-r),
        lambda r, y: mp.npdf(y, 0, r),
        [0, 2, mp.inf],
    ),
    (
        "y ~ Exponential(r)",
        T,
        eb.Beta(2, 3),
        lambda r: r * (1 - r) ** 2,
        lambda r, y: r * mp.exp(-r * y),
        [0, 1],
    ),
    (
        "y ~ Gamma(r, rate=2)",
        T,
        "exp(-r)",
        lambda r: mp.exp(-r),
        lambda r, y: 2**r * y ** (r - 1) * mp.exp(-2 * y) / mp.gamma(r),
        [0, 2, 50],
    ),
    (
        "y ~ Weibull(r, scale=2)",
        T,
        eb.Gamma(3),
        lambda r: r * r * mp.exp(-r),
        lambda r, y: r / 2 * (y / 2) ** (r - 1) * mp.exp(-((y / 2) ** r)),
        [0, 1, 3, 12],
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y", "prior", "density", "row", "edges"),
    CASES,
    ids=[f"{x[0]} | {x[2]}" for x in CASES],
)
def test_against_mpmath(model, y, prior, density, row, edges):
    def kernel(r):
        return density(r) * mp.fprod(row(r, value) for value in y)

    def integral(function, top=mp.inf):
        return mp.quad(
            function, [*(x for x in edges if x < top), *([top] if top <= edges[-1] else [])]
        )

    post = eb.fit(model, {"y": y}, prior)
    dist, total = post["r"], integral(kernel)
    assert (post.route, post.is_proper) == ("quadrature", True)
    assert post.error < 1e-8
    mean = integral(lambda r: r * kernel(r)) / total
    assert_allclose(dist.mean(), float(mean), rtol=1e-9)
    assert_allclose(
        dist.variance(), float(integral(lambda r: (r - mean) ** 2 * kernel(r)) / total), rtol=1e-8
    )
    for p in (1e-4, 0.3, 0.975):
        assert_allclose(
            [float(integral(kernel, dist.icdf(p)) / total), dist.cdf(dist.icdf(p))], p, atol=1e-9
        )
    assert_allclose(
        dist.pdf(dist.median()), float(kernel(mp.mpf(dist.median())) / total), rtol=1e-8
    )
    prior_edges = [*edges[:-1], mp.inf] if edges[-1] in (12, 50) else edges
    assert_allclose(
        post.log_evidence(), float(mp.log(total / mp.quad(density, prior_edges))), atol=1e-8
    )
    new = integral(lambda r: row(r, y[0]) * kernel(r)) / total
    assert_allclose(post.predictive().log_density(y[0]), float(mp.log(new)), atol=1e-8)


def disguised(formula):
    """The same prior, written so that it is not recognised as conjugate."""
    return f"({formula}) * (1 + r**2) / (r**2 + 1)"


TWINS = [
    ("y ~ Bernoulli(r)", "r**1.5 * (1 - r)**-0.7", lambda rng, n: rng.random(n) < 0.3),
    ("y ~ Poisson(r * t)", "r**-0.5 * exp(-r / 9)", lambda rng, n: rng.poisson(40, n)),
    (
        "y ~ Exponential(scale=r)",
        "r**-3.5 * exp(-1e-7 / r)",
        lambda rng, n: rng.exponential(1e-7, n),
    ),
    ("y ~ Normal(r, t)", "exp(-(r - 1e6)**2 / 50)", lambda rng, n: rng.normal(1e6, 1, n)),
    ("y ~ Normal(3, r)", "r**-4 * exp(-1e10 / r**2)", lambda rng, n: rng.normal(3, 1e5, n)),
    ("y ~ Weibull(2.5, scale=r)", "r**-4 * exp(-r**-2.5)", lambda rng, n: rng.weibull(2.5, n)),
]


@pytest.mark.parametrize("rows", [1, 30, 10**6])
@pytest.mark.parametrize(("model", "prior", "make"), TWINS, ids=[x[0] for x in TWINS])
def test_against_the_closed_form_from_one_row_to_a_million(model, prior, make, rows):
    rng = np.random.default_rng(rows)
    data = {"y": make(rng, rows), "t": rng.uniform(1, 2, rows)}
    exact, found = eb.fit(model, data, prior), eb.fit(model, data, disguised(prior))
    assert (exact.route, found.route, exact.error) == ("closed form", "quadrature", 0)
    assert_allclose(found.log_evidence(), exact.log_evidence(), rtol=1e-13, atol=1e-8)
    p = np.array([1e-6, 0.025, 0.5, 0.999])
    for method in ("mean", "standard_deviation", "interval", "hdi", "entropy"):
        assert_allclose(
            getattr(found["r"], method)(),
            getattr(exact["r"], method)(),
            rtol=1e-8,
            atol=1e-8 * (method == "entropy"),
        )
    assert_allclose(found["r"].mode(), exact["r"].mode(), rtol=1e-6)
    assert_allclose(
        [found["r"].icdf(p), found["r"].iccdf(p)],
        [exact["r"].icdf(p), exact["r"].iccdf(p)],
        rtol=1e-8,
    )


@pytest.mark.parametrize(("model", "prior", "make"), TWINS[:5], ids=[x[0] for x in TWINS[:5]])
def test_predictives_against_the_closed_form(model, prior, make):
    rng = np.random.default_rng(1)
    data = {"y": make(rng, 8), "t": rng.uniform(1, 2, 8), "g": np.arange(8) % 2}
    known = {"t": [[0.1], [0.3]]} if " t" in model else {}
    exact, found = (
        eb.fit(model, data, x, by="g").predictive(**known) for x in (prior, disguised(prior))
    )
    x = exact.icdf(0.7)
    assert_allclose(found.log_density(x), exact.log_density(x), atol=1e-8)
    assert_allclose([found.cdf(x), found.ccdf(x)], [exact.cdf(x), exact.ccdf(x)], atol=1e-8)
    assert_allclose(found.interval(0.9), exact.interval(0.9), rtol=1e-8)
    assert_allclose(
        found.mean(), exact.mean(), rtol=1e-8, atol=1e-8 * exact.standard_deviation().max()
    )
    assert_allclose(
        [found.variance(), found.entropy()], [exact.variance(), exact.entropy()], rtol=1e-7
    )
    assert_allclose(np.mean(found.sample(4000, rng=0) <= x, axis=0), exact.cdf(x), atol=0.03)


def test_a_heavy_tailed_predictive_has_infinite_moments():
    dist = eb.fit("y ~ Exponential(r)", {"y": [2.0]}, disguised("1/r")).predictive()
    assert_allclose(dist.median(), 2, rtol=1e-8)
    assert dist.mean() == np.inf


def grouped_table():
    rng = np.random.default_rng(0)
    g = rng.integers(0, 40, 400) ** 2 // 40
    return {"y": rng.weibull(1 + g / 10), "g": g, "w": rng.integers(0, 4, 400)}


@pytest.mark.parametrize(
    "model", ["y ~ Weibull(r, scale=1)", "y ~ Gamma(r, rate=1)", "y ~ Normal(r, 1)"]
)
def test_groups_weights_updates_and_merges(model):
    data = grouped_table()

    def fit(index, **options):
        return eb.fit(
            model, {name: column[index] for name, column in data.items()}, eb.Gamma(2), **options
        )

    whole = fit(slice(None), by="g", weights="w")
    repeated = np.repeat(np.arange(400), data["w"])
    first, rest = repeated[:30], {name: column[repeated[30:]] for name, column in data.items()}
    lazy = eb.fit(model, pl.LazyFrame(data), eb.Gamma(2), by="g", weights="w")
    for other in (
        fit(first, by="g").update(rest),
        fit(repeated[30:], by="g").merge(fit(first, by="g")),
        lazy,
        pickle.loads(pickle.dumps(whole)),
    ):
        assert other.groups == whole.groups
        assert_allclose(other["r"].interval(), whole["r"].interval(), rtol=1e-9)
        assert_allclose(other.log_evidence(), whole.log_evidence(), atol=1e-9)
    alone = fit(data["g"] == whole.groups[3], weights="w")
    assert_allclose(whole["r"][3].hdi(), alone["r"].hdi(), rtol=1e-8)
    assert_allclose(np.mean(whole.sample(3000, rng=0)["r"] < whole["r"].median()), 0.5, atol=0.01)
    assert "more groups" in repr(whole)


def test_an_exponential_family_keeps_only_its_statistics():
    y = np.random.default_rng(0).gamma(2, size=50_000)
    post = eb.fit("y ~ Gamma(k, rate=r)", {"y": y})
    assert len(pickle.dumps(post)) < 20_000
    assert_allclose(post.statistics["sum of log(y)"], np.log(y).sum())
    kept = eb.fit("y ~ Weibull(k, scale=1)", {"y": y[:9]})
    before = kept.update({"y": []})["k"].mean()
    y[:] = 1
    assert kept["k"].mean() == before


def test_the_result_states_its_route_and_prior():
    post = eb.fit("y ~ Poisson(r)", {"y": [1]}, "StudentT(3, loc=2)")
    assert post.prior == eb.StudentT(3, loc=2)
    assert "Route:   quadrature, estimated error" in post.describe()
    assert "Route:   closed form" in eb.fit("y ~ Poisson(r)", {"y": [1]}).describe()
    assert eb.fit("y ~ Poisson(r)", {"y": [1]}, "1/(1+r)").prior == eb.ImproperPrior("1 / (1 + r)")
    with pytest.raises(eb.ImproperPosteriorError, match="no evidence"):
        eb.fit("y ~ Poisson(r)", {"y": [1]}, "1/(1+r)").log_evidence()


def test_a_posterior_can_be_the_next_prior():
    first = eb.fit("y ~ Poisson(r)", {"y": [1, 4]}, eb.Normal(1, 2))
    chained = eb.fit("y ~ Poisson(r)", {"y": [3]}, first["r"])
    assert_allclose(chained["r"].interval(), first.update({"y": [3]})["r"].interval(), rtol=1e-8)
    uniform = eb.fit("y ~ Normal(r, 1)", {"y": [0.5]}, eb.from_density("1", (1, 2)))
    assert_allclose(uniform["r"].mean(), stats.truncnorm(0.5, 1.5, 0.5).mean(), rtol=1e-9)
    assert_array_equal(uniform["r"].support(), [1, 2])


@pytest.mark.parametrize(
    ("model", "prior", "message"),
    [
        ("y ~ Bernoulli(p)", "p - 1", "negative at p = "),
        ("y ~ Bernoulli(p)", "sqrt(p - 0.5)", "undefined at p = "),
        ("y ~ Bernoulli(p)", "0", "no mass"),
        ("y ~ Poisson(r)", "-1/r", "negative at r = "),
        ("y ~ Poisson(r)", "1 - r/50", "negative at r = "),
        ("y ~ Poisson(r)", eb.Normal().truncate(upper=-1), "no mass on"),
        ("y ~ Poisson(r)", eb.GammaPoisson(2), "continuous distribution"),
        ("y ~ Normal(m, s)", eb.Gamma(2), "its own continuous distribution"),
    ],
)
def test_what_is_not_a_prior_is_refused(model, prior, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.fit(model, {"y": [1, 0]}, prior)


def test_rounding_is_allowed_only_while_probabilities_hold():
    prior = "1 / (r + 1e-9 * atan(r))"
    rate = eb.fit("y ~ Poisson(r)", {"y": [1e10]}, prior)["r"]
    assert rate.cdf(eb.Gamma(1e10, rate=1).icdf(0.1)) == pytest.approx(0.1, abs=1e-8)
    with pytest.raises(eb.AccuracyError, match="rounding moves it"):
        eb.fit("y ~ Poisson(r)", {"y": [1e12]}, prior)["r"]


def test_a_light_tail_ends_at_exactly_zero():
    rows = np.random.default_rng(0).poisson(4, 60)
    post = eb.fit("y ~ Poisson(r)", {"y": rows, "g": np.arange(60) % 20}, "exp(-r**2)", by="g")
    assert not post["r"].ccdf(1e100).any()
