"""Categorical and Multinomial, against twins, SciPy and the chain rule."""

import pickle
from collections import Counter
from datetime import date

import duckdb
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb

LABELS = "colour ~ Categorical(p)"
COUNTS = "(c, a, b) ~ Multinomial(p)"
PRIOR = eb.Dirichlet({"red": 2.5, "blue": 0.7, "green": 4.0, "white": 1.2})
TABLE = {
    "colour": ["red", "red", "green", "red", "blue", "green", "red", "blue"],
    "shop": ["x", "y", "x", "x", "z", "y", "z", "z"],
    "w": [1.0, 2.0, 0.5, 3.0, 1.0, 0.0, 2.0, 1.5],
    "a": [1, 0, 4, 2, 0, 7, 3, 1],
    "b": [0, 0, 2, 5, 0, 1, 1, 9],
    "c": [3, 1, 0, 2, 0, 2, 8, 4],
}


def rows(part, table=TABLE):
    return {name: values[part] for name, values in table.items()}


def as_source(kind, table, folder):
    frame = pl.DataFrame(table)
    if kind in ("csv", "parquet"):
        getattr(frame, f"write_{kind}")(path := folder / f"table.{kind}")
        return path
    return {
        "mapping": lambda: table,
        "pandas": frame.to_pandas,
        "pandas categorical": lambda: frame.to_pandas().astype({"colour": "category"}),
        "polars": lambda: frame,
        "polars categorical": lambda: frame.with_columns(
            pl.col(pl.String).cast(pl.Categorical)
        ).lazy(),
        "arrow": frame.to_arrow,
        "lazy": frame.lazy,
        "duckdb": lambda: duckdb.from_arrow(frame.to_arrow()),
    }[kind]()


each_source = pytest.mark.parametrize(
    "kind",
    [
        *("mapping", "pandas", "pandas categorical", "polars", "polars categorical"),
        *("arrow", "lazy", "duckdb", "csv", "parquet"),
    ],
)


@each_source
def test_every_source_gives_the_weighted_counts(kind, tmp_path):
    source = as_source(kind, TABLE, tmp_path)
    post = eb.fit(LABELS, source, by="shop", weights="w")
    counts = np.array([[0, 0.5, 4], [0, 0, 2], [2.5, 0, 2]])
    assert post.groups == ["x", "y", "z"]
    assert post["p"] == eb.Dirichlet(counts + 0.5, labels=["blue", "green", "red"])
    assert_array_equal(post.statistics["count[red]"], counts[:, 2])
    assert_array_equal(post.statistics["n"], counts.sum(axis=1))
    sums = {name: 1 + np.dot(TABLE[name], TABLE["w"]) for name in "cab"}
    assert eb.fit(COUNTS, source, "flat", weights="w")["p"] == eb.Dirichlet(sums)


@each_source
def test_missing_labels_and_integer_order(kind, tmp_path):
    source = as_source(kind, {"colour": [10, 2, None, 2], "other": [1, 1, 1, 1]}, tmp_path)
    with pytest.raises(eb.DataError, match="row 3: colour is missing"):
        eb.fit(LABELS, source)
    post = eb.fit(LABELS, source, missing="drop")
    assert post.dropped == 1
    assert repr(post["p"]) == "Dirichlet([2.5, 1.5], labels=[2, 10])"


def test_the_summary_has_a_beta_row_for_each_label():
    table = eb.fit(LABELS, TABLE, PRIOR, by="shop").summary(0.9)
    assert table["parameter"].to_list() == ["p[blue]", "p[green]", "p[red]", "p[white]"] * 3
    seen = Counter(zip(TABLE["shop"], TABLE["colour"], strict=True))
    for row in table.to_dicts():
        label, n = row["parameter"][2:-1], TABLE["shop"].count(row["shop"])
        a = PRIOR.alpha[PRIOR.labels.index(label)] + seen[row["shop"], label]
        twin = stats.beta(a, PRIOR.alpha.sum() + n - a)
        expected = [n, twin.mean(), twin.std(), twin.median(), *twin.interval(0.9)]
        assert_allclose(list(row.values())[2:8], expected, rtol=1e-10)


@pytest.mark.parametrize("scale", [1, 10**9])
def test_two_columns_are_a_binomial(scale):
    table = {"y": np.array([3, 6, 0]) * scale + 1, "n": np.array([7, 14, 0]) * scale}
    post = eb.fit("(y, n) ~ Multinomial(p)", table, eb.Dirichlet({"n": 5, "y": 2}))
    twin = eb.fit("y ~ Binomial(y + n, p)", table, "Beta(2, 5)")
    assert post["p[y]"] == twin["p"]
    assert_allclose(post.log_evidence(), twin.log_evidence(), rtol=1e-11)
    expected = stats.betabinom.pmf(4, 10, twin["p"].a, twin["p"].b)
    expected = expected if scale == 1 else stats.binom.pmf(4, 10, twin["p"].mean())
    assert_allclose(post.predictive(n=10).pmf([4, 6]), expected, rtol=1e-8)


def test_evidence_is_the_product_of_predictives():
    post, logs = eb.fit(LABELS, {"colour": []}, PRIOR), []
    for label in TABLE["colour"]:
        logs.append(post.predictive().logpmf(label))
        post = post.update({"colour": [label]})
    assert_allclose(eb.fit(LABELS, TABLE, PRIOR).log_evidence(), sum(logs), rtol=1e-13)

    alpha, expected = np.array([0.4, 3.0, 1.5]), 0.0
    for row in zip(*(TABLE[name] for name in "cab"), strict=True):
        expected += stats.dirichlet_multinomial.logpmf(row, alpha, sum(row)) if any(row) else 0
        alpha = alpha + row
    post = eb.fit(COUNTS, TABLE, "Dirichlet(0.4, 3, 1.5)")
    assert_allclose(post.log_evidence(), expected, rtol=1e-13)


def test_evidence_of_huge_counts_merged_with_small_ones():
    table = {"c": [10**12, 3, 2 * 10**12], "a": [3 * 10**12, 0, 6 * 10**12 + 10**6], "b": [0, 1, 2]}
    prior = eb.Dirichlet([0.4, 3, 1.5])
    with mpmath.workdps(50):
        log_gamma, alpha = mpmath.loggamma, [mpmath.mpf(x) for x in prior.alpha]
        after = [x + sum(column) for x, column in zip(alpha, table.values(), strict=True)]
        expected = sum(map(log_gamma, after)) - log_gamma(sum(after))
        expected -= sum(map(log_gamma, alpha)) - log_gamma(sum(alpha))
        for row in zip(*table.values(), strict=True):
            expected += log_gamma(sum(row) + 1) - sum(log_gamma(k + 1) for k in row)
    whole = eb.fit(COUNTS, table, prior)
    first, second, third = (eb.fit(COUNTS, rows(slice(k, k + 1), table), prior) for k in range(3))
    for post in (whole, second.merge(first).merge(third)):
        assert_allclose(post.log_evidence(), float(expected), rtol=1e-10)


@pytest.mark.parametrize("by", [None, "shop", ["shop", "a"]])
@pytest.mark.parametrize(("model", "prior"), [(LABELS, None), (LABELS, PRIOR), (COUNTS, "flat")])
def test_any_split_equals_one_pass(model, prior, by):
    whole = eb.fit(model, TABLE, prior, by=by, weights="w")
    for cut in range(len(TABLE["w"]) + 1):
        head, tail = rows(slice(cut)), rows(slice(cut, None))
        first, second = (eb.fit(model, x, prior, by=by, weights="w") for x in (head, tail))
        for post in (first.update(tail), pickle.loads(pickle.dumps(second)).merge(first)):
            assert (post.groups, post["p"]) == (whole.groups, whole["p"])
            assert_allclose(post.log_evidence(), whole.log_evidence(), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("size", [1, 10**6])
@pytest.mark.parametrize("model", [LABELS, COUNTS])
def test_scaling_equals_weighting(model, size):
    table = TABLE | {"a": np.array(TABLE["a"]) * size, "w": 0.3}
    plain, weighted = (eb.fit(model, table, by="shop", weights=w) for w in (None, "w"))
    scaled = plain._state.totals.statistics.scaled(0.3)
    assert_allclose(scaled.n, weighted.statistics["n"], rtol=1e-14)
    assert_allclose(plain._state.method.prior.update(scaled).alpha, weighted["p"].alpha, rtol=1e-14)
    assert_allclose(
        plain._state.method.prior.log_evidence(scaled), weighted.log_evidence(), rtol=1e-11
    )


def test_draws_are_joint_and_by_group():
    post = eb.fit(LABELS, TABLE, PRIOR, by="shop")
    draws = post.sample(4000, rng=2)["p"]
    assert draws.shape == (4000, 3, 4)
    assert_allclose(draws.sum(axis=-1), 1)
    assert stats.kstest(draws[:, 0, 2], stats.beta(4.5, 6.9).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("prior", "alpha"),
    [
        (None, [0.5] * 3),
        ("jeffreys", [0.5] * 3),
        ({"p": "flat"}, [1] * 3),
        ("haldane", [0] * 3),
        ("Dirichlet(0)", [0] * 3),
        ("Dirichlet(1/4)", [0.25] * 3),
        (eb.Dirichlet(2), [2] * 3),
        (eb.Dirichlet([1, 2, 3]), [1, 2, 3]),
        ("Dirichlet(1, 2, 3)", [1, 2, 3]),
        ("Dirichlet([1, 2, 3])", [1, 2, 3]),
        ("Dirichlet(red=3, blue=1, `green`=2)", [1, 2, 3]),
        ({"p": "Dirichlet([3, 1, 2], labels=['red', 'blue', 'green'])"}, [1, 2, 3]),
    ],
)
def test_ways_to_give_the_prior(prior, alpha):
    post = eb.fit(LABELS, TABLE, prior)
    assert_array_equal(post["p"].alpha, np.add(alpha, [2, 2, 4]))
    assert eb.fit(LABELS, TABLE, post.prior).merge(post).statistics["n"] == 16


def test_a_posterior_serves_as_the_next_prior():
    first = eb.fit(LABELS, rows(slice(5)))
    assert eb.fit(LABELS, rows(slice(5, None)), first["p"])["p"] == eb.fit(LABELS, TABLE)["p"]


def test_labels_of_other_types():
    numbers = eb.fit(LABELS, {"colour": [10, 2, 2]})
    assert numbers.update({"colour": ["2", "x"]})["p"] == eb.Dirichlet(
        {"10": 1.5, "2": 3.5, "x": 1.5}
    )
    declared = eb.fit(LABELS, {"colour": [10, 2]}, "Dirichlet(`10`=1, `2`=2, `3`=4)")
    assert declared["p"] == eb.Dirichlet({2: 3, 3: 4, 10: 2})
    assert eb.fit(LABELS, {"colour": [True, False]})["p"].labels == (False, True)
    ordered = pd.Categorical(["low", "high"], categories=["low", "unused", "high"])
    assert eb.fit(LABELS, pd.DataFrame({"colour": ordered}))["p"].labels == ("high", "low")
    with pytest.raises(eb.DataError, match="date and int"):
        numbers.update({"colour": [date(2020, 1, 1)]})


def test_haldane_names_the_label_without_a_count():
    post = eb.fit(LABELS, TABLE | {"shop": list("xyxxxyyx")}, "haldane", by="shop")
    assert_array_equal(post.is_proper, [True, False])
    table = post.summary()
    assert_allclose(table["mean"][:3], [0.4, 0.2, 0.4])
    assert "no count of 'blue'" in table["note"][3]
    with pytest.raises(eb.ImproperPosteriorError, match=r"group 'y'.*no count of 'blue'"):
        post["p"]
    with pytest.raises(eb.ImproperPosteriorError, match="no evidence"):
        post.log_evidence()


@pytest.mark.parametrize(("seen", "reason"), [([], "no labels"), (["red"], "only the label 'red'")])
def test_shares_wait_for_a_second_label(seen, reason):
    post = eb.fit(LABELS, {"colour": seen})
    assert not post.is_proper
    assert reason in repr(post)
    with pytest.raises(eb.ImproperPosteriorError, match=reason):
        post.predictive()
    assert post.update({"colour": ["blue", "red"]}).is_proper


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LABELS, {"prior": eb.Dirichlet([1, 2])}, "2 values, but the rows have 3 labels"),
        (LABELS, {"prior": "Dirichlet(red=1, blue=2)"}, "'green' is not among those of the prior"),
        (LABELS, {"prior": "Beta(1, 2)"}, "must be a Dirichlet"),
        (LABELS, {"prior": "exp(-p)"}, "must be a Dirichlet"),
        (LABELS, {"prior": "Dirichlet(1, red=2)"}, "cannot read the prior"),
        (LABELS, {"prior": "Dirichlet([1, len('ab')])"}, "cannot read the prior"),
        (LABELS, {"prior": eb.Dirichlet(np.ones((2, 3)))}, "one prior serves every group"),
        (LABELS, {"by": "colour"}, "both the labels and in by"),
        (COUNTS, {"prior": "Dirichlet(a=1, b=1, d=1)"}, "does not match the count columns"),
        (COUNTS, {"prior": "Dirichlet(1, 2)"}, "does not match the count columns"),
        ("(a, w) ~ Multinomial(p)", {}, "row 3: w = 0.5; a Multinomial count must be a whole"),
        ("(a, a) ~ Multinomial(p)", {}, "different columns"),
        ("a ~ Multinomial(p)", {}, "two or more"),
        ("(a, b) ~ Multinomial(10, p)", {}, "takes one argument"),
        ("(a, b) ~ Categorical(p)", {}, "write Multinomial"),
        ("colour ~ Categorical(w)", {}, "has a column 'w'"),
        ("a ~ Poisson(r)", {"prior": "Dirichlet(1, 2)"}, "cannot be a density for r"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        eb.fit(model, TABLE, **options)


def test_limits_on_labels_and_cells():
    with pytest.raises(eb.DataError, match="10,001 labels"):
        eb.fit(LABELS, {"colour": np.arange(10_001)})
    with pytest.raises(eb.DataError, match="5,000 labels in 5,000 groups"):
        eb.fit(LABELS, {"colour": np.arange(5000), "g": np.arange(5000)}, by="g")
    wide = eb.fit(LABELS, {"colour": np.arange(5000), "g": 0}, by="g")
    with pytest.raises(eb.DataError, match="5,000 labels in 5,000 groups"):
        wide.update({"colour": 0, "g": np.arange(5000)})


@pytest.mark.parametrize("groups", [1, 3, 120])
def test_a_summary_of_many_labels_is_that_of_each_beta(groups):
    counts = np.random.default_rng(groups).integers(1, 30, (groups, 40))
    g, label = np.indices(counts.shape).reshape(2, -1)
    table = {"g": g, "label": label, "w": counts.ravel()}
    by = "g" if groups > 1 else None
    found = eb.fit("label ~ Categorical(p)", table, "Dirichlet(2)", by=by, weights="w").summary()
    alpha = counts + 2
    upper = stats.beta.ppf(0.975, alpha, alpha.sum(axis=1, keepdims=True) - alpha)
    assert found["parameter"].to_list() == [f"p[{k}]" for k in label]
    np.testing.assert_allclose(found["upper"], upper.ravel(), rtol=1e-10)
