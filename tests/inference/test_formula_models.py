"""Formulas in arguments and on the left, against grids and against their plain twins."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.families import CATALOGUE
from exactbayes.formulas.derivatives import log_derivative
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.support import LIMITS
from exactbayes.inference.notation import bind_model
from exactbayes.priors.design import log_determinant

TABLE = {
    "k": np.array([0, 1, 3, 5, 2, 4, 1, 3]),
    "n": np.array([5, 5, 5, 5, 6, 7, 4, 9]),
    "x": np.array([-0.9, -0.3, 0.1, 0.7, -0.2, 0.4, -0.5, 0.0]),
    "t": np.array([0.4, 2.2, 1.3, 0.1, 3.7, 0.9, 1.8, 0.6]),
    "arm": np.array(list("ABBAABCC")),
    "g": np.array(list("uuuuvvvv")),
}
K, N, X, T = (TABLE[name] for name in "knxt")
A, B = np.meshgrid(np.arange(-8, 8, 0.04), np.arange(-15, 30, 0.06), indexing="ij")
ETA = A[..., None] + B[..., None] * X


def assert_means(post, log, **values):
    weights = special.softmax(log)
    for name, value in values.items():
        assert_allclose(post[name].mean(), np.sum(weights * value), rtol=1e-8)


def assert_same(one, other):
    columns = ["mean", "sd", "median", "lower", "upper"]
    assert_allclose(
        *(np.array(x.to_arrow().select(columns).to_pandas()) for x in (one, other)), 1e-9
    )


@pytest.mark.parametrize(
    ("link", "chance", "slope"),
    [
        ("logistic", stats.logistic.cdf, stats.logistic.pdf),
        ("normal_cdf", special.ndtr, stats.norm.pdf),
    ],
)
def test_a_dose_response_under_flat_and_jeffreys_priors(link, chance, slope):
    model = f"k ~ Binomial(n, {link}(a + b*x))"
    with np.errstate(all="ignore"):
        log = np.nan_to_num(stats.binom.logpmf(K, N, chance(ETA)).sum(-1), nan=-np.inf)
        weight = np.nan_to_num(N * slope(ETA) ** 2 / (chance(ETA) * chance(-ETA)))
        determinant = weight.sum(-1) * (weight @ X**2) - (weight @ X) ** 2
        jeffreys = np.log(np.maximum(determinant, 0)) / 2
    assert_means(eb.fit(model, TABLE, "flat"), log, a=A, b=B)
    assert_means(eb.fit(model, TABLE), log + jeffreys, a=A, b=B)


def test_each_group_has_the_jeffreys_prior_of_its_own_design():
    model = "k ~ Poisson(t * exp(a + b*x))"
    alone = eb.fit(model, {name: x[4:] for name, x in TABLE.items()})
    assert_allclose(eb.fit(model, TABLE, by="g")["b"].median()[1], alone["b"].median(), rtol=1e-8)


def test_the_jeffreys_prior_of_a_long_design_matches_a_grid():
    rng = np.random.default_rng(3)
    x, n = rng.normal(size=400), rng.integers(1, 4, 400)
    k = rng.binomial(n, special.expit(x - 4))
    a, b = np.meshgrid(np.linspace(-8.5, -2, 120), np.linspace(-1.5, 3.6, 120))
    eta = a[..., None] + b[..., None] * x
    weight = n * special.expit(eta) * special.expit(-eta)
    determinant = weight.sum(-1) * (weight @ x**2) - (weight @ x) ** 2
    log = (k * eta - n * np.logaddexp(0, eta)).sum(-1) + np.log(determinant) / 2
    post = eb.fit("k ~ Binomial(n, logistic(a + b*x))", {"k": k, "n": n, "x": x})
    assert_means(post, log, a=a, b=b)


def test_a_predictive_keeps_its_digits_where_a_chance_rounds_to_one():
    rows = {"k": [0, 10], "n": [10, 10], "s": [0, 1]}
    post = eb.fit("k ~ Binomial(n, 0.3*(1 - s) + p*s)", rows, {"p": "Beta(1, 1)"})
    expected = stats.betabinom.pmf([0, 1, 2], 2, 11, 1)
    assert_allclose(post.predictive(n=2, s=1).pmf([0, 1, 2]), expected, rtol=1e-9)


def test_a_determinant_keeps_rows_that_another_outweighs_beyond_the_floats():
    vectors = np.array([[1.0, 3.0], [1.0, 3.0], [1.0, 5.0], [1.0, 9.0]])
    with np.errstate(all="ignore"):
        found = log_determinant(np.array([0.0, 0.0, -2000.0, -9000.0]), vectors)
    assert found == pytest.approx(np.log(2 * 2**2) - 2000, rel=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "t ~ Exponential(rate=a)", "t ~ Exponential(scale=a)", "t ~ Gamma(a, rate=b)",
        "t ~ Gamma(a, scale=b)", "t ~ InverseGamma(a, b)", "t ~ InverseGaussian(a, b)",
        "t ~ Weibull(a, scale=b)", "t ~ LogLogistic(a, scale=b)", "t ~ LogNormal(a, b)",
        "t ~ HalfNormal(a)", "t ~ Rayleigh(a)", "t ~ Maxwell(a)", "t ~ Pareto(a, 2)",
        "t ~ Normal(a, b)", "t ~ Normal(a, variance=b)", "t ~ Normal(a, precision=b)",
        "t ~ Laplace(a, b)", "t ~ Cauchy(a, b)", "t ~ Logistic(a, b)", "t ~ Gumbel(a, b)",
        "t ~ StudentT(5, a, b)", "t ~ Beta(a, b)", "t ~ VonMises(a, 2)", "t ~ Poisson(a)",
        "t ~ Bernoulli(p)", "t ~ Binomial(7, p)", "t ~ Geometric(p)", "t ~ NegativeBinomial(3, p)",
    ],
)  # fmt: skip
def test_declared_information_and_tails_follow_from_the_density(model):
    from scipy.integrate import quad

    family = bind_model(model, ("t",))
    likelihood, at = family.bound_likelihood, {"a": 2.3, "b": 1.4, "p": 0.35, **LIMITS}
    at |= {f"`{role}": evaluate(x, {"t": 0.0}) for role, x in family.formulas.items()}
    lower, upper = (float(evaluate(x, at)) for x in (likelihood.lower, likelihood.upper))

    def expectation(function, start=lower):
        def term(x):
            with np.errstate(all="ignore"):
                values = at | {"`x": np.float64(x)}
                return np.nan_to_num(evaluate(likelihood.density, values) * function(values))

        if likelihood.integers:
            return sum(map(term, np.arange(start, min(upper, 140) + 1)))
        middle = np.clip(2.3, start, upper)
        return sum(
            quad(term, *ends, epsabs=1e-11)[0] for ends in [(start, middle), (middle, upper)]
        )

    def score(argument, values):
        is_logged = dict(likelihood.parameters)[argument.unknown][:2] == (0, np.inf)
        slope = evaluate(log_derivative(likelihood.density, argument.unknown), values)
        return slope * (at[argument.unknown] if is_logged else 1)

    unknown = [x for x in family.arguments if x.unknown]
    for k, one in enumerate(unknown):
        for other in unknown[k:]:
            key = " ".join(dict.fromkeys([one.keyword, other.keyword]))
            declared = evaluate(family.in_roles(family.density().information.get(key, "0")), at)
            wanted = expectation(lambda v, pair=(one, other): score(pair[0], v) * score(pair[1], v))
            assert declared == pytest.approx(wanted, rel=1e-6, abs=1e-7), key
    if family.survival() is not None:
        for x in [lower] if likelihood.integers else [max(lower, 0) + 0.4, min(2.9, upper - 0.1)]:
            tail = expectation(lambda _: 1, x + likelihood.integers)
            assert evaluate(family.survival(), at | {"`x": x}) == pytest.approx(tail, rel=1e-7)


def test_every_family_with_a_density_on_a_line_has_a_tail():
    without = {"Categorical", "Multinomial", "MultivariateNormal", "Revenue", "Hypergeometric"}
    for name in CATALOGUE.keys() - without - {"VonMises"}:
        slots = CATALOGUE[name].slots
        given = [
            f"{x.keywords[0]}=u{k}" if x.unknown != "never" else "0" for k, x in enumerate(slots)
        ]
        assert bind_model(f"t ~ {name}({', '.join(given)})", ("t",)).survival() is not None, name


@pytest.mark.parametrize(
    ("model", "twin", "function"),
    [
        ("k ~ Poisson(t * exp(a))", "k ~ Poisson(a * t)", np.log),
        ("k ~ Binomial(n, logistic(a))", "k ~ Binomial(n, a)", special.logit),
        ("t ~ Exponential(1 / a)", "t ~ Exponential(scale=a)", np.asarray),
        ("x ~ Normal(0, sqrt(a))", "x ~ Normal(0, variance=a)", np.asarray),
        ("x ~ Normal(2 * a, 1)", "x ~ Normal(a, 1)", lambda x: x / 2),
        ("log(t) ~ Normal(a, s)", "t ~ LogNormal(a, s)", np.asarray),
    ],
)
def test_a_conjugate_model_keeps_the_closed_form(model, twin, function):
    post, wanted = eb.fit(model, TABLE, by="g"), eb.fit(twin, TABLE, by="g")["a"].interval()
    assert post.route == "closed form"
    assert_allclose(post["a"].interval(), function(np.array(wanted)), rtol=1e-10)


def test_the_left_side_may_be_a_comparison():
    assert eb.fit("k > 2 ~ Bernoulli(p)", TABLE, "flat")["p"] == eb.Beta(5, 5)
    assert eb.fit('arm != "C" ~ Bernoulli(p)', TABLE, "flat")["p"] == eb.Beta(7, 3)


def test_a_signal_over_a_background():
    for count, background, wanted in [
        (200, 150, (36.2591455, 64.4005874)),
        (91, 0, (81.8321289, 100.8282971)),
    ]:
        rows = {"k": [count], "b": [background]}
        post = eb.fit("k ~ Poisson(s + b)", rows, "flat", ranges={"s": "[0, inf)"})
        assert_allclose(post["s"].hdi(0.68), wanted, rtol=1e-8)


def test_the_likelihood_is_zero_where_an_argument_leaves_its_domain():
    post = eb.fit("k ~ Poisson(s + b)", {"k": [2], "b": [3]}, "flat")
    assert_allclose(post["s"].interval(), np.subtract(stats.gamma(3).interval(0.95), 3), rtol=1e-8)
    post = eb.fit("k ~ Binomial(n, 2 * p)", TABLE, "flat")
    wanted = stats.beta(K.sum() + 1, (N - K).sum() + 1).median() / 2
    assert_allclose(post["p"].median(), wanted, rtol=1e-8)


def test_a_range_narrows_a_bare_unknown():
    post = eb.fit("x ~ Normal(m, 1)", TABLE, ranges={"m": (0, np.inf)})
    wanted = stats.truncnorm(-X.mean() * 8**0.5, np.inf, X.mean(), 8**-0.5)
    assert_allclose(post["m"].interval(), wanted.interval(0.95), rtol=1e-8)


def sources(folder):
    import duckdb

    frame = pl.DataFrame(TABLE)
    frame.write_csv(folder / "rows.csv")
    frame.write_parquet(folder / "rows.parquet")
    lazy = [frame.lazy(), duckdb.connect().from_arrow(frame.to_arrow())]
    coded = pd.DataFrame(TABLE).astype({"arm": "category"})
    return [TABLE, frame, coded, *lazy, folder / "rows.csv", folder / "rows.parquet"]


@pytest.mark.parametrize("by", [None, "g"])
def test_labels_mean_their_indicators_from_every_source(tmp_path, by):
    numbers = TABLE | {f"is_{x}": (TABLE["arm"] == x) * 1 for x in "ABC"}
    for model, twin in [
        ("t ~ Normal(a + b[arm], 1)", "t ~ Normal(a + b*is_B + c*is_C, 1)"),
        ('t ~ Normal(a + b*(arm == "B"), s)', "t ~ Normal(a + b*is_B, s)"),
        ("t ~ Normal(m[arm], 1)", "t ~ Normal(a*is_A + b*is_B + c*is_C, 1)"),
    ]:
        wanted = eb.fit(twin, numbers, by=by)
        for data in sources(tmp_path):
            assert_same(eb.fit(model, data, by=by), wanted)


def test_only_a_label_beside_an_intercept_loses_its_coefficient():
    def names(mean):
        return eb.fit(f"t ~ Normal({mean}, 1)", TABLE).family.parameters

    assert names("a + b[arm] + c[g]") == ("a", "b[B]", "b[C]", "c[v]")
    assert names("b[arm] + c[g]") == ("b[A]", "b[B]", "b[C]", "c[v]")
    assert names("a + c[g]*x") == ("a", "c[u]", "c[v]")
    assert names("a + b*x + x*c[g]") == ("a", "b", "c[v]")


def test_one_prior_serves_every_label():
    post = eb.fit("t ~ Normal(m[g], 1)", TABLE, {"m": "Normal(0, 2)"})
    assert_allclose(post["m[v]"].mean(), T[4:].sum() / 4.25)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("t ~ Normal(a + b[g], s)", {}),
        ('k ~ Poisson(exp(a + b*(g == "v")))', {}),
        ("k ~ Poisson(s + t)", {"ranges": {"s": "(0, inf)"}, "by": "g"}),
        ("log(t) ~ Normal(m, s)", {"by": "g"}),
        ("k ~ Binomial(n, logistic(z))", {"by": "g"}),
        ("[t, t + n] ~ Exponential(r)", {"truncated": "(0.05, 20)", "prior": "Gamma(2, rate=1)"}),
        ("y ~ Normal(m, s)", {"aggregates": {"n": "n", "mean": "x", "sd": "t"}}),
    ],
)
def test_it_is_saved_updated_and_merged(model, options, tmp_path):
    halves = [{name: x[k::2] for name, x in TABLE.items()} for k in (0, 1)]
    first, second = (eb.fit(model, half, **options) for half in halves)
    first.save(tmp_path / "state.json")
    loaded, whole = eb.load(tmp_path / "state.json"), eb.fit(model, TABLE, **options)
    assert repr(loaded.family) == repr(whole.family)
    assert_same(loaded.update(halves[1]), whole)
    assert_same(loaded.merge(second), whole)


def test_a_later_label_is_refused():
    post = eb.fit("t ~ Normal(a + b[arm], 1)", {name: x[:6] for name, x in TABLE.items()})
    with pytest.raises(eb.DataError, match="label 'C', which the model has no coefficient"):
        post.update(TABLE)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("k ~ Poisson(rate * hour)", "Did you mean the column 'hours' for 'hour'"),
        ("k ~ Poisson(exp(a + b*age))", "no column 'b' and 'age'"),
        ("k ~ Normal(m, huors)", "no column 'huors'. Did you mean 'hours'"),
        ("k ~ Poisson(exp(a + b*(arm == B)))", "put it in quotes"),
        ('arm == "b" ~ Bernoulli(p)', "no row has 'b' .* some have 'B'"),
        ("k ~ Poisson(exp(a + b[amr]))", "no column 'amr'"),
        ("k ~ Poisson(exp(b + b[arm]))", "uses 'b' twice"),
        ("k ~ Revenue(2 * m)", "bare name"),
        ("log(x) ~ Normal(m, s)", r"row 1: log\(x\) = nan"),
        ("[k] ~ Poisson(r)", "two ends"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        eb.fit(model, TABLE | {"hours": T})


def test_a_usual_name_or_a_declared_one_is_no_slip():
    assert eb.fit("k ~ Poisson(rate)", {"k": [1], "date": [2]}).is_proper
    assert eb.fit("k ~ Poisson(dose)", {"k": [1], "doses": [2]}, {"dose": "flat"}).is_proper


def test_the_bioassay(public_data):
    model = "deaths ~ Binomial(n, logistic(a + b*log_dose))"
    post = eb.fit(model, public_data / "bioassay.csv", "flat")
    assert_allclose([post["a"].mean(), post["b"].mean()], [1.3147068, 11.635556], rtol=1e-7)
    assert_allclose(post["b"].interval(), [3.4491279, 25.414413], rtol=1e-7)


def test_a_column_in_another_case_is_not_taken_for_an_unknown_in_a_formula():
    assert eb.fit("x ~ Normal(m, sqrt(T))", TABLE).family.parameters == ("m",)
