"""Linear regression, against certified values, marginal densities and brute-force integration."""

import pickle

import mpmath
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

_rng = np.random.default_rng(7)
TABLE = pl.DataFrame(
    {
        "x": _rng.normal(1, 1, 12),
        "z": _rng.normal(-2, 1, 12),
        "y": _rng.normal(3, 2, 12),
        "se": _rng.uniform(0.5, 2, 12),
        "w": _rng.integers(1, 4, 12),
        "g": ["a"] * 5 + ["b"] * 7,
    }
)
X, Y, SE = np.c_[np.ones(12), TABLE["x"], TABLE["z"]], TABLE["y"].to_numpy(), TABLE["se"].to_numpy()
MU, COV = np.array([1.0, -0.5, 2]), np.array([[2.0, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 0.5]])
KNOWN, UNKNOWN = (f"y ~ Normal(a + b*x + c*z, {noise})" for noise in ("se", "sigma * se"))
NORMAL, JOINT = eb.MultivariateNormal(MU, COV), eb.MultivariateNormalInverseGamma(MU, COV, 2.5, 4)
CASES = [(KNOWN, NORMAL), (UNKNOWN, JOINT)]


def numbers(post):
    return post.summary().select("n", "mean", "sd", "lower", "upper").to_numpy()


def test_longley(public_data):
    table = pl.read_csv(public_data / "longley.csv")
    model = f"y ~ Normal(b0 + {' + '.join(f'b{k}*x{k}' for k in range(1, 7))}, sigma)"
    design = mpmath.matrix(np.c_[np.ones(16), table.drop("y").to_numpy()].tolist())
    solution, _ = mpmath.qr_solve(design, mpmath.matrix(table["y"].to_list()))
    for post in (
        eb.fit(model, public_data / "longley.csv", "1/sigma"),
        eb.fit(model, table[:3]).update(table[3:4]).merge(eb.fit(model, table[4:])),
        eb.fit(*eb.regression(table.drop("y"), table["y"])),
    ):
        assert_allclose(
            [post["b0"].loc, post["b0"].scale, post["b1"].loc, post["b1"].scale],
            [-3482258.63459582, 890420.383607373, 15.0618722713733, 84.9149257747669],
            rtol=1e-9,
        )
        assert_allclose([post[f"b{k}"].loc for k in range(7)], list(map(float, solution)), 1e-9)


def test_evidence_is_the_marginal_density_of_all_rows():
    cov = np.diag(SE**2) + X @ COV @ X.T
    known, unknown = (eb.fit(model, TABLE, prior).log_evidence() for model, prior in CASES)
    assert_allclose(known, stats.multivariate_normal(X @ MU, cov).logpdf(Y), rtol=1e-12)
    assert_allclose(unknown, stats.multivariate_t(X @ MU, cov * 4 / 2.5, 5).logpdf(Y), rtol=1e-12)


@pytest.mark.parametrize(("model", "prior"), CASES)
def test_evidence_grows_by_the_predictive(model, prior):
    before, row = eb.fit(model, TABLE[:-1], prior), TABLE.row(-1, named=True)
    step = before.predictive(x=row["x"], z=row["z"], se=row["se"]).logpdf(row["y"])
    assert_allclose(before.log_evidence() + step, before.update(TABLE[-1:]).log_evidence())


@pytest.mark.parametrize(
    ("prior", "log_prior"),
    [
        (None, lambda a, b, s: -np.log(s)),
        ("jeffreys", lambda a, b, s: -3 * np.log(s)),
        ("flat", lambda a, b, s: 0),
        (
            {"a": "flat", "b": "jeffreys", "s": "s**-4 * exp(-3/s**2)"},
            lambda a, b, s: -4 * np.log(s) - 3 / s**2,
        ),
        (
            "NormalInverseGamma(mu=1, kappa=2, shape=3, scale=5)",
            lambda a, b, s: -9 * np.log(s) - (5 + (a - 1) ** 2 + (b - 1) ** 2) / s**2,
        ),
    ],
)
def test_against_brute_force(prior, log_prior):
    steps, s = np.linspace(-6, 6, 49), np.exp(np.linspace(-1, 4, 70))
    a, b = 4 + steps[:, None, None] * s * 0.7, steps[:, None] * s * 0.7
    squares = sum((y - z - a - b * x) ** 2 for x, z, y in TABLE.select("x", "z", "y").rows())
    # The grid's cells have a volume in proportion to s³.
    mass = np.exp(log_prior(a, b, s) - 9 * np.log(s) - squares / (2 * s * s))
    mass /= mass.sum()
    post = eb.fit("y ~ Normal(a + b*x + z, s)", TABLE, prior)
    for name, values in {"a": a, "b": b, "s": s}.items():
        mean = np.sum(mass * values)
        assert_allclose(post[name].mean(), mean, rtol=1e-6)
        assert_allclose(post[name].variance(), np.sum(mass * (values - mean) ** 2), rtol=1e-6)
    assert eb.fit(post.family, TABLE, post.prior)["s"] == post["s"]


def test_independent_priors_with_known_noise():
    prior = {"a": "flat", "b": eb.Normal(2, 0.5), "c": "Normal(-1, 3)"}
    precision = np.diag([0, 4, 1 / 9])
    cov = np.linalg.inv(precision + X.T / SE**2 @ X)
    mean = cov @ (precision @ [0, 2, -1] + X.T @ (Y / SE**2))
    post = eb.fit(KNOWN, TABLE, prior)
    for same in (post, eb.fit(KNOWN, TABLE, post.prior)):
        assert_allclose(numbers(same)[:, 1:3], np.c_[mean, np.sqrt(np.diag(cov))], rtol=1e-12)


@pytest.mark.parametrize(("model", "prior"), CASES)
def test_joint_draws(model, prior):
    post = eb.fit(model, TABLE, prior, by="g")
    draws = post.sample(4000, rng=1)
    noise = draws.get("sigma", 1) * np.random.default_rng(2).normal(size=(4000, 2))
    new = draws["a"] + 3 * draws["b"] - 2 * draws["c"] + 0.3 * noise
    for k in range(2):
        assert stats.kstest(new[:, k], post.predictive(x=3, z=-2, se=0.3)[k].cdf).pvalue > 1e-3
        for name in post:
            assert stats.kstest(draws[name][:, k], post[name][k].cdf).pvalue > 1e-3


@pytest.mark.parametrize(("model", "prior"), CASES)
def test_splits_groups_weights_and_discounts_agree_with_one_pass(model, prior):
    def fit(table, **options):
        return eb.fit(model, table, prior, by="g", **options)

    whole = fit(TABLE[np.repeat(np.arange(12), TABLE["w"])])
    others = [
        fit(TABLE.lazy(), weights="w"),
        fit(TABLE.with_columns(pl.col("w") * 4), weights="w").discount(0.25),
        pickle.loads(pickle.dumps(whole)),
        *(fit(TABLE[:k], weights="w").merge(fit(TABLE[k:], weights="w")) for k in (0, 1, 5, 9)),
    ]
    for post in others:
        assert_allclose(numbers(post), numbers(whole), rtol=1e-11)
        assert_allclose(post.log_evidence(), whole.log_evidence(), rtol=1e-12)
    alone = eb.fit(model, TABLE[5:], prior, weights="w")
    assert_allclose(whole.log_evidence()[1], alone.log_evidence(), rtol=1e-12)


@pytest.mark.parametrize("by", [None, "g"])
def test_many_rows_in_uneven_groups_far_from_the_origin(by):
    rng, count = np.random.default_rng(3), 140_000
    x, noise = rng.integers(-1000, 1000, (2, count)) / 64
    g = np.where(np.arange(count) % 20 == 0, np.arange(count) // 20 % 700, 0)
    data = {"x": x + 1e9, "y": 2 * x + noise - 3e9, "g": g}
    post = eb.fit("y ~ Normal(b*x + a, sigma)", data, by=by)
    for k in (0, 699) if by else (0,):
        rows, slope = (g == k, post["b"][k]) if by else (g >= 0, post["b"])
        peer = stats.linregress(x[rows], (2 * x + noise)[rows])
        assert_allclose([slope.loc, slope.scale], [peer.slope, peer.stderr], rtol=1e-10)


def test_collinear_columns_are_named():
    table = TABLE.with_columns(total=0.1 * pl.col("x") + 0.7 * pl.col("z"), same=0.7, none=0)
    for terms, words in {
        "b*x + e*se + c*z + d*total": "collinear columns x, z and total, .* b, c and d",
        "b*x + c*same": "collinear columns the intercept and same,",
        "b*x + c*none": "none equal to 0",
    }.items():
        model = f"y ~ Normal(a + {terms}, sigma)"
        with pytest.raises(eb.ImproperPosteriorError, match=words):
            eb.fit(model, table, "flat")["a"]
        assert eb.fit(model, table, eb.NormalInverseGamma(0, 1, 2, 3)).is_proper
    with pytest.raises(eb.ImproperPosteriorError, match="fits exactly"):
        eb.fit("total ~ Normal(b*x + c*z, sigma)", table)["b"]


def test_an_improper_group_leaves_the_others():
    post = eb.fit(UNKNOWN, TABLE[3:], by="g")
    assert post.is_proper.tolist() == [False, True]
    assert "fewer rows than coefficients" in post.summary()["note"][0]
    assert_allclose(numbers(post)[4:], numbers(eb.fit(UNKNOWN, TABLE[5:])))
    assert not eb.fit(UNKNOWN, TABLE[:3]).is_proper
    assert "no rows" in repr(eb.fit(UNKNOWN, TABLE[:0]))


def test_the_notation_and_the_design_matrix_agree():
    post = eb.fit("y ~ Normal(-(x - z**2)*b/2 + a - c*z*cos(2*pi) + 1, sigma=se)", TABLE)
    design = np.c_[(X[:, 2] ** 2 - X[:, 1]) / 2, -X[:, 2]]
    twin = eb.fit(*eb.regression(design, Y - 1, sigma=SE, names=["b", "c"]))
    assert_allclose(numbers(post), numbers(twin), rtol=1e-12)
    assert_allclose(numbers(eb.fit(repr(post.family), TABLE)), numbers(post))
    assert_allclose(twin.statistics["mean"][-1], np.average(Y - 1, weights=SE**-2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: eb.fit("y ~ Normal(a + b*xx, s)", TABLE), "column 'x' for 'xx'"),
        (lambda: eb.fit("y ~ Normal(a + b*y, s)", TABLE), "both sides"),
        (lambda: eb.fit("y ~ Normal(a + b*x, -1)", TABLE), "above 0"),
        (lambda: eb.fit("y ~ Normal(a + b*log(z), s)", TABLE), r"row 1: log\(z\)"),
        (lambda: eb.fit("y ~ Normal(a + b*x*1e200, s)", TABLE), "Rescale"),
        (lambda: eb.fit("y ~ Normal(a + b*x, 1)", TABLE, NORMAL), "one for each of a and b"),
        (lambda: eb.fit(KNOWN, TABLE).predictive(x=1, se=1), "needs its 'z'"),
        (lambda: eb.regression(np.ones((2, 201)), [1, 2]), "limit is 200"),
        (lambda: eb.regression(X, Y[1:]), "shape"),
        (lambda: eb.regression(X, Y, names=["a", "a", "b"]), "distinct"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.ExactBayesError, match=words):
        call()
