"""Which files a path means, and the formats that have their own types."""

import datetime
import os
import signal
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import exactbayes as eb
from exactbayes.data.engines import batches
from exactbayes.data.files.locating import locate

BERNOULLI = "y ~ Bernoulli(p)"


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def rows(data, **options):
    return np.sum(eb.fit(BERNOULLI, data, **options).statistics["n"])


def test_a_file_is_counted_once_under_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "copy.csv"):
        (tmp_path / name).write_text("y\n1\n0\n")
    (tmp_path / "soft.csv").symlink_to("a.csv")
    (tmp_path / "hard.csv").hardlink_to("a.csv")
    (tmp_path / "folder").mkdir()
    names = ["a.csv", "./a.csv", "folder/../a.csv", tmp_path / "a.csv", "a*", "**/*.csv"]
    assert [x.label for x in locate(eb.File(names))] == ["'a.csv'", "'copy.csv'"]
    assert rows(names) == 4


def test_a_link_in_another_partition_has_other_rows(tmp_path):
    first = write(tmp_path / "g=a" / "part.parquet", {"y": [1, 0]})
    (tmp_path / "g=b").mkdir()
    (tmp_path / "g=b" / "part.parquet").hardlink_to(first)
    (tmp_path / "latest.parquet").symlink_to(first)
    assert eb.fit(BERNOULLI, tmp_path, by="g")["p"] == eb.Beta([1.5, 1.5], [1.5, 1.5])


def test_a_folder_that_spark_wrote(tmp_path):
    folder = tmp_path / "out.parquet"
    write(folder / "g=a" / "part-0.snappy.parquet", {"y": [1, 0]})
    write(folder / "g=b" / "000000_0", {"y": [1]})
    unfinished = write(folder / "_temporary" / "0" / "g=a" / "part-0.parquet", {"y": [1, 0]})
    for name in ("_SUCCESS", "._SUCCESS.crc", "g=a/.part-0.crc", "_committed_7", "README.md"):
        (folder / name).touch()
    for data in (folder, tmp_path / "*.parquet", tmp_path / "**" / "*.parquet", folder / "*" / "*"):
        assert eb.fit(BERNOULLI, data, by="g")["p"] == eb.Beta([1.5, 1.5], [1.5, 0.5])
    assert rows(unfinished) == rows(folder / "_temporary" / "**" / "*.parquet") == 2


def test_a_folder_that_holds_more_than_parquet(tmp_path):
    write(tmp_path / "a.parquet", {"y": [1]})
    (tmp_path / "b.csv").write_text("y\n1\n")
    with pytest.raises(eb.DataError, match=r"holds 'b\.csv'.*\*\.csv"):
        rows(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(eb.DataError, match="old versions of its rows"):
        rows(tmp_path)


@pytest.mark.parametrize("encoding", ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY", "PLAIN"])
def test_parquet_text_in_any_encoding(tmp_path, encoding):
    table = {"g": ["u0", "u1", "u0"], "y": [1, 0, 1]}
    write(tmp_path / "a.parquet", table, use_dictionary=False, column_encoding={"g": encoding})
    write(tmp_path / "b.parquet", table)
    post = eb.fit(BERNOULLI, tmp_path, by="g")
    assert (post.groups, post["p"]) == (["u0", "u1"], eb.Beta([4.5, 0.5], [0.5, 2.5]))


def test_a_page_that_fails_its_checksum(tmp_path):
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    path = write(tmp_path / "a.parquet", {"y": [1.5, 2.5]}, write_page_checksum=True, **options)
    path.write_bytes(path.read_bytes().replace(*(np.float64(x).tobytes() for x in (2.5, 3.5))))
    with pytest.raises(eb.DataError, match="checksum"):
        eb.fit("y ~ Normal(mu, 1)", path)


def test_dates_in_96_bits(tmp_path):
    days = [datetime.datetime(1500, 1, 1), datetime.datetime(9999, 12, 31)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    path = write(tmp_path / "a.parquet", {"g": days, "y": [1, 0]}, **options)
    assert eb.fit(BERNOULLI, path, by="g").groups == days


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_feather(tmp_path, monkeypatch, compression, kind):
    monkeypatch.setattr(batches, "BATCH_ROWS", 4)
    frame = pl.DataFrame(
        {"z": [[1]] * 30, "y": [1, 0, 1] * 10, "g": pl.Series([*"aab"] * 10, dtype=kind)}
    )
    frame.write_ipc(path := tmp_path / "t", compression=compression)
    assert eb.fit(BERNOULLI, path, by="g")["p"] == eb.Beta([10.5, 10.5], [10.5, 0.5])
    frame[22, "y"] = 2
    with pa.ipc.new_file(path, (table := frame.drop("g").to_arrow()).schema) as writer:
        writer.write_table(table, 3)
    with pytest.raises(eb.DataError, match="row 23: y = 2"):
        rows(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(eb.DataError, match="cannot read"):
        rows(path)


def test_options_for_text_are_refused_for_parquet(tmp_path):
    path = write(tmp_path / "a.parquet", {"y": [1]})
    for options in ({"na": "-999"}, {"skip_footer": 1}):
        with pytest.raises(eb.DataError, match=r"Leave .* out"):
            rows(eb.File(path, **options))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_many_small_files_are_reduced_together(tmp_path, monkeypatch, kind):
    for k in range(60):
        frame = pl.DataFrame({"g": [f"g{k:02}"] * 3, "y": [1, k % 2, 0]})
        getattr(frame, f"write_{kind}")(tmp_path / f"{k:02}.{kind}")
    calls, reduce = [], batches.reduce_frame
    monkeypatch.setattr(batches, "reduce_frame", lambda *x: calls.append(x) or reduce(*x))
    post = eb.fit(BERNOULLI, tmp_path / "*", by="g")
    assert (list(post.statistics["successes"]), len(calls)) == ([1, 2] * 30, 1)
    getattr(pl.DataFrame({"g": ["a", "b"], "y": [1, 3]}), f"write_{kind}")(tmp_path / f"41.{kind}")
    with pytest.raises(eb.DataError, match=rf"41\.{kind}'.*row 2: y = 3"):
        rows(tmp_path / "*", by="g")


def test_other_formats_are_named(tmp_path):
    (table := tmp_path / "t.csv").write_text("y\n1\n")
    with zipfile.ZipFile(tmp_path / "zip archive", "w") as archive:
        archive.write(table, "t.csv")
    with tarfile.open(tmp_path / "archive of files", "w") as archive:
        archive.add(table, "t.csv")
    with closing(sqlite3.connect(tmp_path / "SQLite database")) as database:
        database.execute("CREATE TABLE t (y)")
    duckdb.connect(tmp_path / "DuckDB database").close()
    pl.read_csv(table).write_ipc_stream(tmp_path / "Arrow stream")
    (tmp_path / "not UTF-8 text, nor").write_bytes(np.random.default_rng(0).bytes(999))
    for path in set(tmp_path.iterdir()) - {table}:
        with pytest.raises(eb.DataError, match=f": it is (an? )?{path.name}"):
            rows(path)


@pytest.mark.skipif(os.name != "posix", reason="other systems have no files without a name")
def test_a_killed_command_leaves_no_piped_rows(tmp_path):
    words = [sys.executable, "-m", "exactbayes", "fit", "-", BERNOULLI]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, stdin=subprocess.PIPE, env=environment) as process:
        # More than a pipe holds, so the copy has begun when this returns.
        process.stdin.write(b"y\n" + b"1\n" * 1_000_000)
        process.stdin.flush()
        assert not list(tmp_path.iterdir())
        process.send_signal(signal.SIGTERM)
    assert not list(tmp_path.iterdir())


def test_the_command_takes_several_markers(tmp_path):
    (path := tmp_path / "t.csv").write_text("y\n1\n.\n\\N\n0\n1\n")
    words = ["fit", path, BERNOULLI, "--na", ".", "--na", "\\N", "--missing", "drop"]
    run = subprocess.run(
        [sys.executable, "-m", "exactbayes", *words], capture_output=True, text=True
    )
    assert "3  0.625" in run.stdout
