"""The engines that run in this process. Those on a cluster are in tests/engines."""

import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engine_agreement import CLEAN, MODELS, Agreement, assert_agree, pieces
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb
from exactbayes.data.engines import batches
from exactbayes.display import progress

BERNOULLI, NORMAL = "y ~ Bernoulli(p)", "y ~ Normal(mu, s)"


class TestPolars(Agreement):
    @pytest.fixture
    def lazy(self, monkeypatch):
        monkeypatch.setattr(batches, "BATCH_ROWS", 12)
        return lambda table: pl.from_arrow(table).lazy()


class TestDuckDB(Agreement):
    @pytest.fixture
    def lazy(self):
        return duckdb.connect().from_arrow

    def test_a_relation_that_can_be_read_only_once(self, lazy):
        assert_agree(NORMAL, lazy(CLEAN.to_reader()), CLEAN)

    def test_keys_are_told_apart_as_in_any_other_table(self):
        values = (
            "(VALUES ('a', 2, '01:00:00+01'), ('a', 3, '01:00:00+01'), ('A', 102, '01:00:00+02'))"
        )
        rows = duckdb.connect().sql(
            f"SELECT g COLLATE NOCASE g, y, t::TIMETZ t FROM {values} v(g, y, t)"
        )
        assert list(eb.fit(NORMAL, rows, by="g").statistics["mean"]) == [102, 2.5]
        assert list(eb.fit(NORMAL, rows, by="t").statistics["mean"]) == [2.5, 102]

    def test_a_random_relation_is_fitted_from_one_reading(self):
        rows = duckdb.connect().sql("SELECT 1e9 + random() y, range % 2 g FROM range(200000)")
        statistics = eb.fit(NORMAL, rows, by="g").statistics
        assert_allclose(statistics["sum_of_squares"] / statistics["n"], 1 / 12, rtol=0.03)

    def test_its_own_failure(self):
        with pytest.raises(eb.DataError, match=r"query behind the table failed: .*no luck"):
            eb.fit(BERNOULLI, duckdb.connect().sql("SELECT error('no luck')::INT AS y"))


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


class TestParquet(Agreement):
    @pytest.fixture
    def lazy(self, tmp_path):
        def written(table):
            for k, piece in enumerate(pieces(table)):
                write(tmp_path / f"{k}.parquet", piece, row_group_size=7)
            return str(tmp_path / "*.parquet")

        return written

    def row(self, number):
        return rf"2\.parquet', row {number - 30}"

    def test_files_are_matched_by_name(self, tmp_path):
        write(
            tmp_path / "a.parquet", {"y": [1, 0], "g": pa.array([1, 2], pa.int8()), "z": [[1]] * 2}
        )
        write(tmp_path / "it's.parquet", {"z": ["x"], "g": [2**40], "y": [True], "w": [1]})
        post = eb.fit(BERNOULLI, tmp_path / "*.parquet", by="g")
        assert (post.groups, list(post.statistics["successes"])) == ([1, 2, 2**40], [1, 0, 1])
        with pytest.raises(eb.ExactBayesError, match=r"a\.parquet' has no column 'w'"):
            eb.fit(BERNOULLI, tmp_path / "*.parquet", weights="w")

    def test_folders_are_columns(self, tmp_path):
        for folder in ("v=A%2FB/n=10", "v=007/n=9", "v=__HIVE_DEFAULT_PARTITION__/n=9"):
            write(tmp_path / folder / "part.parquet", {"y": [1, 2]})
        files = tmp_path / "*" / "*" / "*.parquet"
        post = eb.fit("y ~ Binomial(n, p)", files, by=["v", "n"], missing="drop")
        assert (post.groups, post.dropped) == ([("007", 9), ("A/B", 10)], 2)
        assert list(post.statistics["failures"]) == [15, 17]

    def test_uuids_are_text(self, tmp_path):
        key = uuid.UUID(int=7)
        path = write(tmp_path / "a.parquet", {"y": [1], "g": pa.array([key.bytes], pa.uuid())})
        assert eb.fit(BERNOULLI, path, by="g").groups == [str(key)]

    def test_a_damaged_file_is_named(self, tmp_path):
        whole = write(tmp_path / "a.parquet", CLEAN).read_bytes()
        for damaged in (whole[:-20], whole[:4] + bytes(400) + whole[404:]):
            (tmp_path / "b.parquet").write_bytes(damaged)
            with pytest.raises(eb.DataError, match=r"^cannot read .*b\.parquet"):
                eb.fit(MODELS[0], tmp_path / "*.parquet")

    @pytest.mark.parametrize("groups", [3, 700])
    def test_many_batches_give_the_same_bits_on_any_threads(self, tmp_path, monkeypatch, groups):
        monkeypatch.setattr(batches, "BATCH_ROWS", 100)
        rng = np.random.default_rng(0)
        table = {"y": rng.normal(1e9, 1, 3000), "g": rng.integers(0, groups, 3000).astype(str)}
        path = write(tmp_path / "a.parquet", table, row_group_size=250)
        assert_agree(NORMAL, path, table, by="g")
        squares = []
        for threads in "31":
            shares = []
            monkeypatch.setenv("EXACTBAYES_THREADS", threads)
            with progress.listening(lambda x, shares=shares: shares.append(x.done / x.total)):
                squares.append(eb.fit(NORMAL, path, by="g").statistics["sum_of_squares"])
            partial = [share for share in shares if share < 1]
            assert (partial, len(partial), shares[-1]) == (sorted(set(partial)), 35, 1)
        assert_array_equal(*squares)
        table["y"][[2222, 2900]] = np.inf
        with pytest.raises(eb.DataError, match="row 2223: y = inf"):
            eb.fit(NORMAL, write(path, table, row_group_size=250))


def test_series_whose_index_is_in_another_order_are_refused():
    k, n = pd.Series({"a": 1, "b": 5}), pd.Series({"b": 20, "a": 10})
    with pytest.raises(eb.DataError, match="same index in another order"):
        eb.fit("k ~ Binomial(n, p)", {"k": k, "n": n})
    assert eb.fit("k ~ Binomial(n, p)", {"k": k, "n": n.reset_index(drop=True)})["p"].a == 6.5
