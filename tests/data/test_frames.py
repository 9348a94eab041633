import datetime
import tracemalloc
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb

BERNOULLI = "y ~ Bernoulli(p)"
CONTAINERS = {
    "mapping": (dict, pl.DataFrame),
    "pandas": (pd.DataFrame, pd.DataFrame),
    "nullable pandas": (lambda data: pd.DataFrame(data).convert_dtypes(), pd.DataFrame),
    "arrow pandas": (
        lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame,
    ),
    "polars": (pl.DataFrame, pl.DataFrame),
    "lazy polars": (pl.LazyFrame, pl.DataFrame),
    "pyarrow": (pa.table, pa.Table),
    "duckdb": (lambda data: duckdb.connect().from_arrow(pa.table(data)), pl.DataFrame),
    "mapping of series": (lambda data: dict(pd.DataFrame(data).items()), pl.DataFrame),
}


@pytest.fixture(params=CONTAINERS)
def container(request):
    return CONTAINERS[request.param]


def test_results_come_back_in_the_callers_library(container):
    make, result = container
    post = eb.fit(BERNOULLI, make({"y": [True, False, True], "g": ["b", "a", "b"]}), by="g")
    assert isinstance(post.summary(), result)
    assert post.groups == ["a", "b"]
    assert post["p"] == eb.Beta([0.5, 2.5], [1.5, 0.5])


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (
            "y ~ Binomial(n, p)",
            12,
            "y = 12 exceeds n = 10; a Binomial count lies between 0 and its",
        ),
        ("y ~ Binomial(10, p)", 12, "y = 12 exceeds 10;"),
        ("y ~ Binomial(n, p)", -1, "y = -1; a Binomial count must be a whole number"),
        ("y ~ Poisson(rate)", 1.5, "y = 1.5; a Poisson count must be a whole number"),
        ("y ~ Poisson(rate)", np.inf, "y = inf"),
        ("n ~ Poisson(rate * y)", 0, "n = 10 with y = 0; events need an exposure above 0"),
        ("n ~ Poisson(rate / y)", np.inf, "y = inf"),
        (BERNOULLI, 2, "y = 2; a Bernoulli outcome must be 0 or 1"),
        (BERNOULLI, np.nan, "y is missing.*drop"),
        (BERNOULLI, None, "y is missing.*drop"),
        ("y ~ Exponential(rate)", -0.5, "y = -0.5"),
        ("y ~ Gamma(shape=2, rate=r)", 0, "y = 0"),
        ("y ~ Normal(mu, sigma)", -np.inf, "y = -inf; a Normal value must be a finite number"),
        ("n ~ Normal(mu, y)", 0, "y = 0; a Normal spread must be finite and above 0"),
        ("n ~ Normal(mu, sqrt(y))", -4, r"sqrt\(y\) = nan"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_a_bad_value_is_named_with_its_row(container, model, value, message):
    y = [1.0, 1.0, None if value is None else float(value), -7.5 if value != np.inf else 1.0]
    with pytest.raises(eb.DataError, match=f"^row 3: .*{message}"):
        eb.fit(model, container[0]({"y": y, "n": [10] * 4}))


def test_text_is_refused_at_the_cell_that_is_not_a_number(container):
    with pytest.raises(eb.DataError, match="row 3: y = 'oops' is text"):
        eb.fit(BERNOULLI, container[0]({"y": ["1", None, "oops"]}))
    with pytest.raises(eb.DataError, match="row 1: y = '1' is text"):
        eb.fit(BERNOULLI, container[0]({"y": ["1", "0"]}))


def test_dates_are_not_numbers(container):
    with pytest.raises(eb.DataError, match="row 1: y = "):
        eb.fit("y ~ Normal(mu, 1)", container[0]({"y": [datetime.datetime(2020, 1, 1)]}))


def test_missing_rows_are_dropped_and_counted_on_request(container):
    data = {
        "y": [True, None, False, True, True],
        "g": ["a", "c", None, "a", "b"],
        "w": [1.0, 1.0, 1.0, np.nan, 2.0],
        "unused": [None, "x", None, None, None],
    }
    post = eb.fit(BERNOULLI, container[0](data), by="g", weights="w", missing="drop")
    assert (post.groups, post.dropped) == (["a", "b"], 3)
    assert_array_equal(post.statistics["successes"], [1, 2])
    assert post.update(container[0](data)).dropped == 6
    with pytest.raises(eb.DataError, match="row 3: g is missing"):
        eb.fit(BERNOULLI, container[0]({**data, "y": [1] * 5}), by="g")


def test_dropping_does_not_hide_bad_values(container):
    data = container[0]({"y": [None, 1.0, 0.0], "w": [1, 1, -2]})
    with pytest.raises(eb.DataError, match="row 3: w = -2; a weight must be"):
        eb.fit(BERNOULLI, data, weights="w", missing="drop")


def test_what_a_mapping_may_hold():
    for y in (
        (1, Decimal(0), np.True_, None),
        np.ma.array([1, 0, 1, 9], mask=[0, 0, 0, 1]),
        pd.Series([1, 0, 1, pd.NA], dtype=object),
        pd.Series([1, 0, 1, None], dtype="category"),
        pa.array([1, 0, 1, None]),
        pl.Series([1, 0, 1, None]).cast(pl.Decimal(5, 2)),
    ):
        assert eb.fit(BERNOULLI, {"y": y}, missing="drop")["p"] == eb.Beta(2.5, 1.5)
    assert eb.fit("k ~ Binomial(n, p)", {"k": 3, "n": 10}, "flat")["p"] == eb.Beta(4, 8)
    assert eb.fit("k ~ Binomial(n, p)", {"k": range(3), "n": 10}, "flat")["p"] == eb.Beta(4, 28)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, "x"], "g": [1, 2]}, "row 2: y = 'x' is text"),
        ({"y": [1, 1j], "g": [1, 2]}, "row 2: y = 1j"),
        ({"y": [1, 0], "g": [1]}, "'y' has 2, 'g' has 1"),
        ({"y": [[1, 0]], "g": [1]}, "one-dimensional"),
        ({"y": [1, 0], "g": [1, "a"]}, "not all of one simple type"),
        (pl.DataFrame({"y": [1], "g": [[1]]}), "cannot be group keys"),
        (pd.DataFrame([[1, 1, 1]], columns=["y", "y", "g"]), "same name"),
        (pd.DataFrame({"y": [1], "g": pd.cut([1], [0, 3])}), "pandas.interval.*to text"),
        (pl.DataFrame({"y": [1], "g": pl.Series([object()], dtype=pl.Object)}), "Python object"),
        (pa.table({"y": [1], "g": [pa.MonthDayNano([1, 1, 1])]}), "cannot be group keys"),
        (pa.table([[1], [1], [1]], names=["y", "y", "g"]), "same name, 'y'"),
        (
            {"y": [1, 0], "g": [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 5)]},
            "not all of one simple type",
        ),
        (
            pl.LazyFrame({"y": ["x"], "g": [1]}).cast({"y": pl.Int64}),
            "query behind the table failed: conversion",
        ),
        ([1, 0], "must be a mapping of columns"),
    ],
)
def test_malformed_tables(data, message):
    with pytest.raises(eb.DataError, match=message):
        eb.fit(BERNOULLI, data, by="g")


@pytest.mark.parametrize(
    "keys",
    [
        [5, -3, 5],
        [2**62, -(2**62), 2**62],
        [True, False, True],
        [0.0, -1.5, -0.0],
        ["é", "", "é"],
        [datetime.date(2021, 1, 1), datetime.date(2020, 5, 1), datetime.date(2021, 1, 1)],
    ],
    ids=str,
)
def test_keys_keep_their_type(container, keys):
    data = container[0]({"y": [1, 0, 1], "g": keys})
    post = eb.fit(BERNOULLI, data, by="g").update({"y": [0], "g": keys[1:2]})
    assert post.groups == [keys[1], keys[0]]
    assert type(post.groups[0]) is type(keys[1])
    assert_array_equal(post.statistics["failures"], [2, 0])


def test_categories_sort_by_value_and_unused_ones_are_left_out():
    keys, levels = ["b", "a", None, "b"], ["z", "b", "a"]
    for frame in (
        pd.DataFrame({"y": [1, 0, 0, 1], "g": pd.Categorical(keys, levels)}),
        pl.DataFrame({"y": [1, 0, 0, 1], "g": pl.Series(keys, dtype=pl.Enum(levels))}),
        pl.LazyFrame({"y": [1, 0, 0, 1], "g": pl.Series(keys, dtype=pl.Categorical)}),
    ):
        post = eb.fit(BERNOULLI, frame, by="g", missing="drop")
        assert (post.groups, list(post.statistics["successes"])) == (["a", "b"], [0, 2])


@pytest.mark.parametrize("keys", [[1.0, np.nan, 2.0], ["a", None, "b"]], ids=str)
def test_a_missing_key_among_the_labels_of_a_dictionary_is_missing(keys):
    data = pa.table({"y": [1, 0, 1], "g": pa.array(keys).dictionary_encode("encode")})
    post = eb.fit(BERNOULLI, data, by="g", missing="drop")
    assert (post.groups, post.dropped) == (keys[::2], 1)


def test_a_summary_joins_back_onto_narrow_float_keys():
    frame = pl.DataFrame({"y": [1, 0], "g": pl.Series([0.1, 0.2], dtype=pl.Float32)})
    joined = frame.join(eb.fit(BERNOULLI, frame, by="g").summary(), on="g").sort("g")
    assert joined["mean"].to_list() == [0.75, 0.25]


def test_named_levels_of_a_pandas_index_are_columns():
    frame = pd.DataFrame({"y": [1.0, 3.0, 5.0], "se": [2.0, 2.0, 4.0], "g": ["a", "a", "b"]})
    post = eb.fit("y ~ Normal(mu, se)", frame.set_index(["g", "se"]), by="g")
    assert (post.family.parameters, post.groups) == (("mu",), ["a", "b"])
    assert_allclose(post["mu"].variance(), [2, 16], rtol=1e-15)


def test_repeated_names_among_unused_columns_do_no_harm():
    names = ["y", "z", "z"]
    for data in pd.DataFrame([[1, 2, 3]], columns=names), pa.table([[1], [2], [3]], names=names):
        assert eb.fit(BERNOULLI, data)["p"] == eb.Beta(1.5, 0.5)


def test_the_widest_integers_are_numbers():
    data = pl.DataFrame({"y": pl.Series([3, 4], dtype=pl.Int128)})
    assert eb.fit("y ~ Poisson(rate)", data)["rate"] == eb.Gamma(7.5, rate=2)


def test_a_pandas_summary_can_be_searched_and_changed():
    frame = pd.DataFrame({"y": [1, 1, 2, 4, 7], "g": ["a", "b", "b", "b", "b"]})
    summary = eb.fit("y ~ Normal(mu, sigma)", frame, by="g").summary()
    assert summary["note"].str.contains("only one row", na=False).tolist() == [1, 1, 0, 0]
    summary.loc[2, ["n", "mean"]] = 0
    assert summary["n"].tolist() == [1, 1, 0, 4]


def test_keys_of_different_types_do_not_merge():
    post = eb.fit(BERNOULLI, {"y": [1], "g": [datetime.date(2020, 1, 1)]}, by="g")
    with pytest.raises(eb.DataError, match="Convert them to one type"):
        post.update({"y": [1], "g": ["2020-01-01"]})


def test_a_grouped_table_with_no_usable_row_has_no_groups(container):
    data = container[0]({"y": [np.nan], "g": ["a"]})
    post = eb.fit("y ~ Normal(mu, sigma)", data, by="g", missing="drop")
    assert (post.groups, len(post.summary())) == ([], 0)
    assert "0 groups" in repr(post)
    assert post.update({"y": [1], "g": [7]}).groups == [7]


KEYS = st.sampled_from([st.integers(-3, 3), st.integers(-9000, 9000), st.text("ab", max_size=2)])


@given(
    st.lists(KEYS, min_size=1, max_size=3).flatmap(lambda k: st.lists(st.tuples(*k), min_size=1))
)
def test_grouping_counts_each_distinct_key(rows):
    by = {f"g{k}": list(column) for k, column in enumerate(zip(*rows, strict=True))}
    post = eb.fit(BERNOULLI, {"y": [1] * len(rows), **by}, by=list(by))
    groups = post.groups if len(by) > 1 else [(key,) for key in post.groups]
    assert groups == sorted(set(rows))
    assert list(post.statistics["n"]) == [rows.count(key) for key in groups]


@pytest.mark.parametrize(
    ("length", "keys"),
    [
        (3_100_000, lambda g: g % 1000),
        (600_000, lambda g: g % 100 * 5000),
        (600_000, lambda g: g.astype(str)),
    ],
    ids=["compiled", "sparse", "text"],
)
def test_many_blocks_agree_with_pandas_on_any_number_of_threads(length, keys, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"y": rng.normal(50, 2, length), "g": keys(rng.integers(0, 300_000, length))}
    )
    expected = frame.groupby("g")["y"].agg(["count", "mean", "var"]).fillna(0)
    results = []
    for threads in "13":
        monkeypatch.setenv("EXACTBAYES_THREADS", threads)
        results.append(eb.fit("y ~ Normal(mu, sigma)", frame, by="g"))
    assert results[0].groups == expected.index.tolist()
    assert_allclose(results[0].statistics["mean"], expected["mean"], rtol=1e-13)
    squares = [post.statistics["sum_of_squares"] for post in results]
    assert_allclose(squares[0], expected["var"] * (expected["count"] - 1), rtol=1e-10, atol=1e-12)
    assert_array_equal(*squares)
    frame.loc[[length - 200_000, length - 1], "y"] = np.inf
    with pytest.raises(eb.DataError, match=f"row {length - 199_999}:"):
        eb.fit("y ~ Normal(mu, sigma)", frame, by="g")


@pytest.mark.parametrize("model", ["k ~ Binomial(n, p)", "k ~ Poisson(rate * n)"])
def test_compiled_counts_give_the_evidence_of_their_weighted_cells(model):
    cells = {"k": [0, 0, 3, 600], "n": [0, 5, 7, 65_535], "g": [0, 0, 0, 1], "w": [750_000] * 4}
    rows = {name: np.tile(column, 750_000) for name, column in cells.items()}
    prior = "Beta(2, 3)" if "Binomial" in model else "Gamma(2, rate=3)"
    expected = eb.fit(model, cells, prior, by="g", weights="w").log_evidence()
    assert_allclose(eb.fit(model, rows, prior, by="g").log_evidence(), expected, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
@pytest.mark.parametrize("rows_per_group", [1, 2])
def test_a_summary_of_two_parameters_and_few_rows_keeps_to_the_memory_limit(make, rows_per_group):
    groups = 400_000
    keys = np.tile(np.arange(groups), rows_per_group)
    keys[0] = 1
    columns = {"y": np.random.default_rng(0).normal(size=keys.size), "g": keys}
    data = make(columns)
    eb.fit("y ~ Normal(mu, sigma)", data, by="g").summary()
    arrow_before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        summary = eb.fit("y ~ Normal(mu, sigma)", data, by="g").summary()
        peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - arrow_before
    finally:
        tracemalloc.stop()
    assert len(summary) == 2 * np.unique(keys).size
    assert peak < sum(column.nbytes for column in columns.values()) + 300 * groups


@pytest.mark.slow
@pytest.mark.parametrize("groups", [1000, 400_000])
@pytest.mark.parametrize("model", ["y ~ Poisson(rate)", "y ~ Normal(mu, sigma)"])
def test_memory_stays_under_the_columns_plus_300_bytes_a_group(groups, model, monkeypatch):
    monkeypatch.setenv("EXACTBAYES_THREADS", "2")
    rng = np.random.default_rng(0)
    data = {"y": rng.integers(0, 100, 4_000_000, np.int8), "g": rng.integers(0, groups, 4_000_000)}
    eb.fit(model, data, by="g").summary()
    tracemalloc.start()
    try:
        eb.fit(model, data, by="g").summary()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data["y"].nbytes + data["g"].nbytes + 300 * groups
