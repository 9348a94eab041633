import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import exactbayes as eb

MODEL = "orders ~ Binomial(visitors, p)"
TABLE = {
    "test": ["menu", "menu", "price", "price", "price"],
    "arm": ["control", "wide", "cheap", "control", "dear"],
    "visitors": [10_000, 10_000, 900, 1_000, 1_100],
    "orders": [500, 650, 60, 50, 40],
}
AGAINST = ["prob_beats_baseline", "diff_lower", "diff_upper", "lift_lower", "lift_upper"]
LAST = ["size", "estimate", "diff", "lift", "note"]


@pytest.fixture
def post():
    return eb.fit(MODEL, TABLE, by=["test", "arm"])


def test_cookie_cats(public_data):
    path = public_data / "cookie_cats.csv"
    table = eb.fit("retention_7 ~ Bernoulli(p)", path, "Beta(1, 1)", by="version").compare()
    assert table.columns == ["version", "prob_best", "expected_loss", "size", "estimate", "note"]
    assert table["prob_best"][0] == pytest.approx(0.9992226613, abs=1e-10)


def test_the_ankylosing_spondylitis_trial():
    rows = [
        (0.3690331, 33.9513487, 103.0146367),
        (0.1534249, 19.4400089, 41.5205219),
        (0.1515117, 12.2692310, 55.9202833),
        (0.1260303, 2.2521243, 5.4812202),
        (0.2, 1, 1),
    ]
    history = eb.Mixture([eb.Beta(a, b) for _, a, b in rows], [w for w, *_ in rows])
    placebo = eb.fit("r ~ Binomial(6, p)", {"r": [1]}, history)["p"]
    treated = eb.fit("r ~ Binomial(24, p)", {"r": [14]}, "Beta(0.5, 1)")["p"]
    table = eb.compare({"placebo": placebo, "treated": treated}, baseline="placebo")
    assert table["prob_beats_baseline"][1] == pytest.approx(0.9917197, abs=5e-8)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_table_is_in_the_callers_library_with_nulls_for_the_baseline(frame):
    data = frame({name: values[:2] for name, values in TABLE.items()})
    table = eb.fit(MODEL, data, by="arm").compare(baseline="control")
    assert type(table) is type(data)
    control, wide = pa.table(table).to_pylist()
    assert list(control) == ["arm", "prob_best", "expected_loss", *AGAINST, *LAST]
    assert [control[name] for name in AGAINST] == [None] * 5
    assert control["prob_best"] == pytest.approx(2.5e-6, rel=0.03)
    assert wide["lift_lower"] < 0.3 < wide["lift_upper"]


def test_many_experiments_equal_one_at_a_time(post):
    frame = pl.DataFrame(TABLE)
    alone = pl.concat(
        eb.fit(MODEL, frame.filter(test=name), by="arm").compare(baseline="control")
        for name in ("menu", "price")
    )
    for options in ({"within": "test"}, {}):
        together = post.compare(baseline="control", **options)
        assert together[:, 2:].to_numpy() == pytest.approx(alone[:, 1:].to_numpy(), nan_ok=True)


def test_every_group_competes_unless_experiments_are_named(post):
    assert post.compare()["prob_best"].sum() == pytest.approx(1)
    assert post.compare(baseline=("menu", "control"))["prob_beats_baseline"].null_count() == 1
    assert post.compare(within="test")["prob_best"].sum() == pytest.approx(2)


def test_batched_arms_are_experiments():
    table = eb.compare({"A": eb.Beta(1, 1), "B": eb.Beta([1, 2, 3], 1)})
    assert table["experiment"].to_list() == [0, 0, 1, 1, 2, 2]
    assert table["prob_best"].to_numpy()[1::2] == pytest.approx([1 / 2, 2 / 3, 3 / 4])
    mixed = eb.compare({"A": stats.uniform(), "B": eb.PowerLaw([1, 2, 3])})
    assert mixed["prob_best"].to_numpy() == pytest.approx(table["prob_best"].to_numpy())


def test_the_location_is_compared_unless_another_parameter_is_named():
    data = {"g": [1] * 4 + [2] * 4, "y": [1, 1.1, 0.9, 1, -20, 5, 3, -9]}
    post = eb.fit("y ~ Normal(mu, sigma)", data, by="g")
    assert post.compare(baseline="1").equals(post.compare("mu", baseline=1))
    assert post.compare()["prob_best"][0] > 0.5 > post.compare("sigma")["prob_best"][0]


def test_a_quadrature_posterior_with_two_parameters():
    rng = np.random.default_rng(0)
    data = {"g": [0, 1] * 15, "t": rng.weibull(2, 30) * np.tile([1, 1.3], 15)}
    post = eb.fit("t ~ Weibull(shape=k, scale=s)", data, by="g")
    with pytest.raises(eb.ModelError, match="name the one to compare"):
        post.compare()
    row = post.compare("k", baseline=0).row(1, named=True)
    base, other = post["k"].sample(100_000, rng=1).T
    assert row["prob_best"] == pytest.approx(np.mean(other > base), abs=0.005)
    assert row["expected_loss"] == pytest.approx(np.mean(np.maximum(base - other, 0)), rel=0.05)
    assert np.mean(other / base - 1 < row["lift_upper"]) == pytest.approx(0.975, abs=0.002)


def test_the_verdict_on_revenue_does_not_depend_on_the_currency():
    rng = np.random.default_rng(2)
    spent = (rng.random(4000) < 0.05) * rng.lognormal(3, 1, 4000)
    euros, cents = (
        eb.fit("x ~ Revenue(m)", {"x": spent * unit, "g": [0, 1] * 2000}, by="g").compare(
            baseline=0
        )
        for unit in (1, 100)
    )
    for column, unit in (("prob_best", 1), ("lift_lower", 1), ("expected_loss", 100)):
        assert cents[column][1] == pytest.approx(unit * euros[column][1], rel=1e-9)


def test_the_density_and_quantiles_of_a_difference():
    comparison = eb.comparison({"A": eb.Normal(1, 3), "B": eb.Normal(2, 4)}, baseline="A")
    x = np.array([-9.0, 1, 4])
    assert comparison.difference_density(1, x) == pytest.approx(stats.norm.pdf(x, 1, 5))
    assert comparison.difference_quantile(1, 0.9) == pytest.approx(stats.norm.ppf(0.9, 1, 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "contrl"}, "Did you mean 'control'"),
        ({"baseline": "wide"}, "has no rows in {'test': 'price'}"),
        ({"baseline": ("menu",)}, "one value for each"),
        ({"within": "day"}, "some of the by columns"),
        ({"better": "more"}, "'higher' or 'lower'"),
        ({"level": 95}, "strictly between 0 and 1"),
        ({"margin": 0.01}, "Name a baseline"),
        ({"parameter": "q"}, "no parameter 'q'"),
    ],
)
def test_bad_options_are_refused(post, options, message):
    with pytest.raises(eb.ModelError, match=message):
        post.compare(**options)


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ({"A": eb.Beta(1, 1)}, "two or more"),
        ({"A": eb.Beta(1, 1), "B": 0.5}, "distributions of one number"),
        ({"A": eb.Beta(1, 1), "B": eb.BetaBinomial(3, 1, 1)}, "like with like"),
        ({"A": eb.VonMises(0, 1), "B": eb.VonMises(1, 1)}, "on a circle"),
        ({"A": eb.Beta([1, 2], 1), "B": eb.Beta([1, 2, 3], 1)}, "do not broadcast"),
        (dict.fromkeys(range(10_001), eb.Beta(1, 1)), "from 2 to 10,000"),
        ({"A": eb.Normal(1e9, 1e-8), "B": eb.Gamma(2)}, "floats cannot tell"),
    ],
)
def test_what_cannot_be_compared_is_refused(arms, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        eb.compare(arms)


def test_no_groups_or_an_improper_one_is_refused():
    with pytest.raises(eb.ModelError, match="no groups"):
        eb.fit(MODEL, TABLE).compare()
    data = {"g": ["a", "b"], "visitors": [5, 5], "orders": [0, 2]}
    with pytest.raises(eb.ImproperPosteriorError, match="group 'a'"):
        eb.fit(MODEL, data, "1/(p*(1-p))", by="g").compare()


def test_text_fits_a_terminal_and_labels_stay_text():
    names = ["<b>one\x1b[31m", "a rather long name for an arm"]
    comparison = eb.comparison(
        dict(zip(names, (eb.Beta(501, 9501), eb.Beta(651, 9351)), strict=True)), baseline=names[0]
    )
    text = repr(comparison)
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert all(x in text for x in ("2.6e-06", ">0.9999", "+16.1% to +45.6%"))
    assert "<b>" not in comparison._repr_html_()
    assert comparison.conclusion()[0].startswith(f"{names[1]} very probably has the highest")


def test_a_lift_over_a_baseline_that_may_be_negative_is_not_put_in_words():
    comparison = eb.comparison({"A": eb.Normal(0.5, 1), "B": eb.Normal(1, 1)}, baseline="A")
    assert "relative" not in " ".join(comparison.conclusion())
