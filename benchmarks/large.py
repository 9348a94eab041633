"""Parquet sets of 10⁸ rows, beside hand-written DuckDB queries. All data are generated.

The files take about 4 GB in the temporary folder. A ratio of 0.77 is 1.3 times the peer's time.
"""

import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Race, command

import exactbayes as eb

FILES, ROWS_A_FILE, GROUPS = 20, 5_000_000, 100
TARGET = 0.77
# A model, its key, one of its statistics, and SQL for that and the others.
JOBS = [
    ("won ~ Bernoulli(p)", "g", "successes", "sum(won)"),
    ("k ~ Poisson(r * t)", "label", "events", "sum(k), sum(t)"),
    ("x ~ Binomial(n, p)", "g", "successes", "sum(x), sum(n)"),
    ("y ~ Normal(mu, s)", "g", "sum_of_squares", "var_pop(y) * count(*), avg(y)"),
]


def generate(folder):
    rng = np.random.default_rng(0)
    labels = pa.array([f"segment-{k:03}" for k in range(GROUPS)])
    whole = None
    for number in range(FILES):
        g, n = rng.integers(0, GROUPS, ROWS_A_FILE), rng.integers(1, 100, ROWS_A_FILE)
        t, y = rng.uniform(0.5, 2, ROWS_A_FILE), rng.normal(1e9, 1, ROWS_A_FILE)
        counts = {"won": rng.binomial(1, 0.1, n.size), "x": rng.binomial(n, 0.3)}
        counts |= {"n": n, "k": rng.poisson(3 * t)}
        table = pa.table({"g": g, "label": labels.take(g), "t": t, "y": y, **counts})
        pq.write_table(table, folder / f"part{number:02}.parquet")
        whole = whole or pq.ParquetWriter(folder / "whole.parquet", table.schema)
        whole.write_table(table)
    whole.close()


def query(files, key, sums):
    return f"SELECT {sums}, count(*) FROM '{files}' GROUP BY {key} ORDER BY {key}"


def fitting(files, model, key):
    return command(sys.executable, "-m", "exactbayes", "fit", files, model, "--by", key)


def whole_process(work, files, model, key, sums):
    script = f"import duckdb; print(duckdb.sql({query(files, key, sums)!r}).fetchall())"
    theirs = command(sys.executable, "-c", script)
    return Race(work, "DuckDB, process", TARGET, fitting(files, model, key), theirs, None, rounds=3)


def in_process(work, data, files, model, key, statistic, sums, target=None):
    def ours(_):
        return eb.fit(model, data, by=key).statistics[statistic]

    def theirs(_):
        return [row[0] for row in duckdb.sql(query(files, key, sums)).fetchall()]

    # DuckDB's running variance keeps about seven digits at a mean of 1e9.
    return Race(work, "DuckDB, query", target, ours, theirs, tolerance=1e-6, rounds=3)


def races():
    with tempfile.TemporaryDirectory() as name:
        generate(Path(name))
        files = f"{name}/part*.parquet"
        sources = {
            "lazy Polars": pl.scan_parquet(files),
            "relation": duckdb.read_parquet(files),
        }
        for model, key, _, sums in JOBS:
            yield whole_process(f"{model} by {key}, command", files, model, key, sums)
        for model, key, statistic, sums in JOBS:
            yield in_process(f"{model} by {key}", files, files, model, key, statistic, sums, 1.1)
        model, key, statistic, sums = JOBS[0]
        for kind, data in sources.items():
            yield in_process(f"{model}, {kind}", data, files, model, key, statistic, sums)
        model, key, _, sums = JOBS[2]
        sums += ", sum(lgamma(n + 1) - lgamma(x + 1) - lgamma(n - x + 1))"
        yield whole_process(
            f"{model}, command; the query with the evidence", files, model, key, sums
        )
        sums = JOBS[2][3]
        yield whole_process(f"{model}, one file", f"{name}/whole.parquet", model, key, sums)
        every, tenth = (fitting(x, model, key) for x in (files, f"{name}/part0[01].parquet"))
        peer = "a tenth of the rows, times 11"
        yield Race(f"{model}, command", peer, 1, every, tenth, None, 3, their_share=1 / 11)
