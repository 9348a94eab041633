"""The multivariate normal family, against Bayes's rule in SciPy's densities and scalar twins."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

MU, COV = np.array([1.0, -0.5]), np.array([[2.0, 0.6], [0.6, 0.5]])
SCALE = np.array([[1.0, -0.4], [-0.4, 3.0]])
ROWS = np.random.default_rng(5).multivariate_normal([2, 1], COV, 16)
TABLE = pl.DataFrame({"x": ROWS[:, 0], "y": ROWS[:, 1], "g": [0] * 7 + [1] * 9, "w": [1, 3] * 8})
MODEL = "(x, y) ~ MultivariateNormal(mu, cov)"
BY_PRECISION = "(x, y) ~ MultivariateNormal(mu, precision=P)"
JOINT = eb.NormalInverseWishart([0.5, 3], 0.7, 4.5, SCALE)
CASES = [
    (MODEL, eb.MultivariateNormal([0.5, 3], SCALE), {"cov": COV}),
    (BY_PRECISION, eb.MultivariateNormal([0.5, 3], SCALE), {"P": COV}),
    (MODEL, eb.InverseWishart(4.5, SCALE), {"mu": MU}),
    (BY_PRECISION, eb.Wishart(4.5, SCALE), {"mu": MU}),
    (MODEL, JOINT, None),
    (BY_PRECISION, JOINT, None),
]
each_case = pytest.mark.parametrize(("model", "prior", "known"), CASES)


def numbers(post):
    return post.summary().select("n", "mean", "sd", "lower", "upper").to_numpy()


def covariance(point):
    return point["cov"] if "cov" in point else np.linalg.inv(point["P"])


def log_likelihood(point):
    return stats.multivariate_normal(point["mu"], covariance(point)).logpdf(ROWS).sum()


def log_posterior(post, point):
    if len(names := list(post)) == 1:
        return post[names[0]].logpdf(point[names[0]])
    # Given the covariance C, the mean's covariance is the same multiple of C as its mean is.
    mean, spread = post["mu"], post[names[1]]
    scale = spread.scale if "cov" in point else np.linalg.inv(spread.scale)
    given = covariance(point) * mean.scale[0, 0] * mean.df / scale[0, 0]
    marginal = stats.invwishart(float(spread.df), scale).logpdf(covariance(point))
    return marginal + stats.multivariate_normal(mean.loc, given).logpdf(point["mu"])


@each_case
def test_bayes_rule_holds_at_every_point(model, prior, known):
    post = eb.fit(model, TABLE, prior, known=known)
    for seed in range(3):
        point = post.sample((), rng=seed) | (known or {})
        at = point[next(iter(post))] if known else (point["mu"], covariance(point))
        joint = prior.logpdf(at) + log_likelihood(point)
        assert_allclose(post.log_evidence() + log_posterior(post, point), joint, rtol=1e-11)
    assert_allclose(numbers(eb.fit(post.family, TABLE, post.prior)), numbers(post))


@pytest.mark.parametrize("known", [None, {"mu": MU}])
@pytest.mark.parametrize("prior", [None, "jeffreys", "flat"])
def test_improper_priors_are_powers_of_the_determinant(prior, known):
    power = 0 if prior == "flat" else -2 if prior and not known else -1.5
    post = eb.fit(MODEL, TABLE, prior, known=known)
    points = [post.sample((), rng=seed) | (known or {}) for seed in range(3)]
    constants = [
        power * np.log(np.linalg.det(x["cov"])) + log_likelihood(x) - log_posterior(post, x)
        for x in points
    ]
    assert_allclose(constants, constants[0], rtol=1e-11)
    assert eb.fit(post.family, TABLE, post.prior)["cov"] == post["cov"]


@each_case
def test_evidence_grows_by_the_predictive(model, prior, known):
    before = eb.fit(model, TABLE[:-1], prior, known=known)
    step = before.predictive().logpdf(ROWS[-1])
    assert_allclose(before.log_evidence() + step, before.update(TABLE[-1:]).log_evidence())


@pytest.mark.parametrize("prior", [None, "jeffreys", "flat"])
@pytest.mark.parametrize(("own", "scalar"), [("v", "variance=v"), ("precision=v", "precision=v")])
def test_one_column_is_the_scalar_family(prior, own, scalar):
    post = eb.fit(f"x ~ MultivariateNormal(mu, {own})", TABLE, prior, by="g")
    twin = eb.fit(f"x ~ Normal(mu, {scalar})", TABLE, prior, by="g")
    assert_allclose(numbers(post), numbers(twin), rtol=1e-11)


@each_case
def test_splits_groups_weights_and_discounts_agree_with_one_pass(model, prior, known):
    def fit(table, **options):
        return eb.fit(model, table, prior, by="g", known=known, **options)

    whole = fit(TABLE[np.repeat(np.arange(16), TABLE["w"])])
    others = [
        fit(TABLE.lazy(), weights="w"),
        fit(TABLE.with_columns(pl.col("w") * 4), weights="w").discount(0.25),
        *(fit(TABLE[:k], weights="w").merge(fit(TABLE[k:], weights="w")) for k in (0, 1, 7, 9)),
    ]
    for post in others:
        assert_allclose(numbers(post), numbers(whole), rtol=1e-11)
        assert_allclose(post.log_evidence(), whole.log_evidence(), rtol=1e-12)
    alone = eb.fit(model, TABLE[7:], prior, weights="w", known=known)
    assert_allclose(whole.predictive().logpdf(MU)[1], alone.predictive().logpdf(MU), rtol=1e-12)


@each_case
def test_joint_draws_give_the_predictive_and_the_marginals(model, prior, known):
    post = eb.fit(model, TABLE, prior, by="g", known=known)
    draws = post.sample(3000, rng=1) | (known or {})
    noise = np.random.default_rng(2).normal(size=(3000, 2, 2, 1))
    new = draws["mu"] + (np.linalg.cholesky(covariance(draws)) @ noise)[..., 0]
    assert stats.kstest(new[:, 1, 1], post.predictive()[1].marginals()[1].cdf).pvalue > 1e-3
    for name in post:
        x, label = (draws[name][:, 1, 1], "y") if name == "mu" else (draws[name][:, 1, 1, 1], "y,y")
        assert stats.kstest(x, post[f"{name}[{label}]"][1].cdf).pvalue > 1e-3


def test_statistics_keep_their_spread_far_from_the_origin():
    rows = np.round(ROWS * 64) / 64
    table = pl.DataFrame(rows + 1e9, ["x", "y"])
    statistics = eb.fit(MODEL, table[:5]).update(table[5:]).statistics
    assert_allclose(statistics["cross_products"], 15 * np.cov(rows.T), rtol=1e-13)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TABLE[:0], "no rows"),
        (TABLE[:2], "too few rows"),
        (TABLE.with_columns(y=0.3 * pl.col("x") + 1e3), "collinear columns x and y"),
        (TABLE.with_columns(y=0.7), "no spread in y"),
    ],
)
def test_improper_posteriors(table, words):
    with pytest.raises(eb.ImproperPosteriorError, match=words):
        eb.fit(MODEL, table)["mu"]
    assert eb.fit(MODEL, table, JOINT).is_proper


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("(x, y) ~ MultivariateNormal(mu, 2)", {}, "known="),
        ("(x, y) ~ MultivariateNormal(mu, g)", {}, "is a column"),
        ("(x, x) ~ MultivariateNormal(mu, cov)", {}, "twice"),
        (MODEL, {"known": {"cov": [[1, 1], [1, 1]]}}, "singular"),
        (MODEL, {"known": {"mu": [1, 2, 3]}}, "length 2"),
        (MODEL, {"known": {"co": COV}}, "Did you mean 'cov'"),
        (MODEL, {"known": {"cov": COV, "mu": MU}}, "no unknown"),
        (
            MODEL,
            {"known": {"mu": MU}, "prior": eb.Wishart(4, COV)},
            "or InverseWishart",
        ),
        (MODEL, {"known": {"mu": MU}, "prior": eb.InverseWishart(4, np.eye(3))}, "3 dimensions"),
        (MODEL, {"known": {"cov": COV}, "prior": eb.Normal(0, 1)}, "only in closed form"),
        (MODEL, {"prior": {"mu": "flat", "cov": "jeffreys"}}, "independence-jeffreys"),
    ],
)
def test_refusals(model, options, words):
    with pytest.raises(eb.ModelError, match=words):
        eb.fit(model, TABLE, **options)


def test_a_bad_row_is_named():
    with pytest.raises(eb.DataError, match="row 2: y = inf"):
        eb.fit(MODEL, {"x": [1, 2], "y": [1, np.inf]})


@pytest.mark.parametrize("known", [None, {"mu": [0, 0]}])
def test_the_predictive_of_nearly_collinear_columns(known):
    """The columns x and y − x are far from collinear, and have the same density."""
    x, noise = np.random.default_rng(1).normal(size=(2, 50))
    y, groups = x + 1e-7 * noise, np.arange(50) % 2
    model = "(x, y) ~ MultivariateNormal(mu, C)"
    dist = eb.fit(model, {"x": x, "y": y, "g": groups}, by="g", known=known).predictive()
    rows = np.c_[x, (y - x) * 1e7][1::2]
    if known:
        exact = stats.multivariate_t([0, 0], rows.T @ rows / 24, df=24)
    else:
        exact = stats.multivariate_t(rows.mean(0), np.cov(rows.T) * 24 * 26 / 25 / 23, df=23)
    expected, point = exact.logpdf(rows[0]) + np.log(1e7), [x[1], y[1]]
    assert_allclose([dist.logpdf(point)[1], dist[1].logpdf(point)], expected, rtol=0, atol=1e-7)
    assert_allclose(dist[1].entropy(), exact.entropy() - np.log(1e7), rtol=0, atol=1e-7)
