import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb

HALDANE = "1/(p*(1-p))"
DATA = {"y": [1, 0, 1, 1, 1, 0], "g": list("bbaacc"), "h": [2, 10, 2, 2, 10, 10]}


def bernoulli(data=DATA, prior=None, **options):
    return eb.fit("y ~ Bernoulli(p)", data, prior, **options)


def test_summary_has_a_row_per_group_and_parameter():
    data = {"y": [1.0, 2, 4, 8, 3, 1, 0, 5], "g": list("bbbbaaaa")}
    post = eb.fit("y ~ Normal(mu, sigma)", data, by="g")
    table = post.summary(0.8, "hdi")
    assert table.columns == [
        "g",
        "parameter",
        "n",
        "mean",
        "sd",
        "median",
        "lower",
        "upper",
        "note",
    ]
    assert table.select("g", "parameter", "n").rows() == [
        (g, name, 4) for g in "ab" for name in ("mu", "sigma")
    ]
    sigma = post["sigma"][1]
    expected = [sigma.mean(), sigma.standard_deviation(), sigma.median(), *sigma.hdi(0.8)]
    assert_allclose(table.row(3)[3:8], expected)
    assert table["note"].null_count() == 4


@pytest.mark.parametrize(
    ("model", "y", "prior", "reason"),
    [
        ("y ~ Bernoulli(p)", [1, 1, 1], HALDANE, "no failures.*p → 1"),
        ("y ~ Bernoulli(p)", [0, 0], HALDANE, "no successes.*p → 0"),
        ("y ~ Bernoulli(p)", [1, 0], "p**-2", "too few successes"),
        ("y ~ Bernoulli(p)", [0], "p**(-1/3) * p**(-2/3)", "no successes"),
        ("y ~ Poisson(rate)", [0, 0], "1/rate", "no events.*rate → 0"),
        ("y ~ Exponential(scale=m)", [2.0], "flat", "too few rows.*m → ∞"),
        ("y ~ Exponential(rate)", [0.0], None, "total.*rate → ∞"),
        ("y ~ Normal(mu, sigma)", [1.5], None, "only one row"),
        ("y ~ Normal(mu, sigma)", [1.5], "jeffreys", "only one row"),
        ("y ~ Normal(mu, sigma)", [1, 2], "flat", "too few rows"),
        ("y ~ Normal(mu, sigma)", [0.7] * 3, None, "all equal.*sigma → 0"),
        ("y ~ Normal(2, variance=v)", [2, 2], None, "off the mean.*v → 0"),
        ("y ~ Normal(mu, 1)", [], None, "no rows.*mu → ±∞"),
    ],
)
def test_an_improper_posterior_gives_no_number_but_can_be_mended(model, y, prior, reason):
    post = eb.fit(model, {"y": y}, prior)
    assert post.is_proper is False
    assert "improper" in repr(post)
    for ask in (
        post.summary,
        post.predictive,
        lambda: post.sample(1),
        lambda: post[post.family.parameters[0]],
    ):
        with pytest.raises(eb.ImproperPosteriorError, match=f"{reason}.*proper prior"):
            ask()
    assert post.update({"y": [0, 1, 1, 0]}).is_proper is True


def test_one_improper_group_does_not_sink_the_summary():
    post = bernoulli(prior=HALDANE, by="g")
    assert_array_equal(post.is_proper, [False, True, True])
    improper, proper, _ = post.summary().rows(named=True)
    assert [improper[x] for x in ("n", "mean", "sd", "median", "lower", "upper")] == [2] + [
        None
    ] * 5
    assert "no failures" in improper["note"]
    assert (proper["mean"], proper["note"]) == (0.5, None)
    with pytest.raises(eb.ImproperPosteriorError, match=r"group 'a'.*summary"):
        post["p"]


def test_infinite_and_undefined_moments_are_noted():
    mu, sigma = eb.fit("y ~ Normal(mu, sigma)", {"y": [1, 2]}).summary().rows(named=True)
    assert np.isnan(mu["mean"])
    assert "undefined" in mu["note"]
    assert sigma["mean"] == np.inf
    assert "infinite" in sigma["note"]


def test_a_region_in_two_pieces_is_noted_and_left_blank():
    data = {"k": [0, 0, 3], "n": [9, 0, 9], "g": [0, 1, 2]}
    table = eb.fit("k ~ Binomial(n, p)", data, by="g").summary(interval="hdi")
    assert table["lower"].is_null().to_list() == [False, True, False]
    assert "not one interval but [0, 0.46" in table["note"][1]


def test_there_is_no_evidence_under_an_improper_prior():
    with pytest.raises(eb.ExactBayesError, match=r"improper.*Beta\(a, b\)"):
        bernoulli(prior=HALDANE).log_evidence()
    assert_allclose(bernoulli(prior="flat").log_evidence(), np.log(24 * 2 / 5040))


def test_groups_are_sorted_and_new_ones_may_appear():
    post = bernoulli(by=["h", "g"])
    assert post.groups == [(2, "a"), (2, "b"), (10, "b"), (10, "c")]
    later = post.update({"y": [0, 0], "g": ["z", "a"], "h": [1, 2], "p": [0.3, 0.4]})
    assert later.groups == [(1, "z"), *post.groups]
    assert_array_equal(later.statistics["failures"], [1, 1, 0, 1, 1])
    assert_array_equal(post.statistics["failures"], [0, 0, 1, 1])


def test_only_like_posteriors_merge():
    post = bernoulli()
    assert post.merge(bernoulli(prior="Beta(0.5, 0.5)"))["p"] == eb.Beta(8.5, 4.5)
    for other, message in [
        (bernoulli(prior="flat"), "different priors"),
        (bernoulli(by="g"), "different by columns"),
        (eb.fit("y ~ Poisson(p)", DATA), "different models"),
        (DATA, "call update"),
    ]:
        with pytest.raises(eb.ModelError, match=message):
            post.merge(other)


def test_a_posterior_is_immutable_and_picklable():
    y = np.array([1.0, 0, 1])
    post = bernoulli({"y": y, "g": [1, 1, 2]}, by="g")
    y[:] = 0
    assert pickle.loads(pickle.dumps(post))["p"] == post["p"] == eb.Beta(1.5, [1.5, 0.5])
    with pytest.raises(AttributeError):
        post.prior = eb.Beta(1, 1)
    with pytest.raises(ValueError, match="read-only"):
        post.statistics["successes"][0] = 9


@pytest.mark.parametrize("model", ["y ~ Beta(a, b)", "y ~ VonMises(m, k)", "y ~ Cauchy(m, s)"])
def test_a_posterior_under_jeffreys_s_prior_is_picklable(model):
    post = eb.fit(model, {"y": [0.1, 0.3, 0.35, 0.6, 0.8]}, "jeffreys")
    assert str(pickle.loads(pickle.dumps(post))) == str(post)


def test_printing_shows_the_prior_and_the_role_of_each_name():
    data = {"y": [1.0, None, 3], "std_error": [1, 1, 2], "g": [1, 1, 1]}
    text = repr(eb.fit("y ~ Normal(mu, std_error)", data, "Normal(0, 10)", by="g", missing="drop"))
    assert text.splitlines()[:5] == [
        "Model:   y ~ Normal(mu, std_error)",
        "Columns: y, std_error",
        "Unknown: mu (mean)",
        "Prior:   mu ~ Normal(0, 10)",
        "Data:    2 rows in 1 group by g; 1 row dropped for missing values",
    ]
    slip = eb.fit("y ~ Normal(mu, std_err)", data, missing="drop")
    assert "did you mean the column std_error?" in repr(slip)
    many = bernoulli({"y": np.ones(500), "g": np.arange(500)}, by="g")
    assert "490 more groups" in repr(many)


def test_a_key_column_named_like_a_summary_column_is_kept():
    table = bernoulli({"y": [1, 0], "n": [7, 7]}, by="n").summary()
    assert table.select("n_key", "n").row(0) == (7, 2)


def test_predictive_takes_the_known_columns():
    post = eb.fit("y ~ Binomial(h, p)", DATA, "flat", by="g")
    assert_array_equal(post.predictive(h=[[5], [6]]).n, [[5] * 3, [6] * 3])
    assert post.predictive(n=5) == post.predictive(h=5)
    for known, message in [
        ({}, r"needs its 'h'.*predictive\(h=10\)"),
        ({"hh": 1}, "Did you mean 'h'"),
        ({"h": 2.5}, "h = 2.5; it must be a whole number"),
        ({"h": [1, 2]}, "do not broadcast"),
        ({"h": 1, "n": 1}, "either n or h"),
    ]:
        with pytest.raises(eb.ModelError, match=message):
            post.predictive(**known)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bernoulli()["pp"], "Did you mean 'p'"),
        (lambda: bernoulli().summary(95), "level = 95"),
        (lambda: bernoulli().summary(interval="hpd"), "'equal-tailed' or 'hdi'"),
        (lambda: bernoulli(missing="skip"), "'error' or 'drop'"),
        (lambda: bernoulli(by=["g", "g"]), "distinct names"),
        (lambda: bernoulli(by="gg"), "no column 'gg'. Did you mean 'g'"),
        (lambda: bernoulli(weights=[1, 2]), "column's name"),
        (lambda: bernoulli().update({"x": [1]}), "no column 'y'"),
        (lambda: eb.fit(DATA, "y ~ Bernoulli(p)"), "model comes first"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(eb.ModelError, match=message):
        call()


def test_changing_the_list_of_groups_leaves_the_posterior_alone():
    post = eb.fit("y ~ Bernoulli(p)", {"y": [1, 0], "g": ["a", "b"]}, by="g")
    post.groups.reverse()
    assert post.groups == ["a", "b"]


@pytest.mark.parametrize("interval", ["equal-tailed", "hdi"])
def test_marginals_that_are_solved_together_keep_their_rows(interval):
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=41) for name in ("y", "u", "v")}
    data["g"] = np.append(np.repeat([0, 2], 20), 1)
    post = eb.fit("y ~ Normal(a + b*u + c*v, s)", data, by="g")
    rows = post.to_arrow(0.9, interval).to_pylist()
    assert [row["lower"] is None for row in rows] == [False] * 4 + [True] * 4 + [False] * 4
    for row in rows[:4] + rows[8:]:
        alone = {name: x[data["g"] == row["g"]] for name, x in data.items()}
        dist = eb.fit(post.family, alone)[row["parameter"]]
        ends = dist.hdi(0.9) if interval == "hdi" else dist.interval(0.9)
        assert [row["median"], row["lower"], row["upper"]] == pytest.approx([dist.median(), *ends])
