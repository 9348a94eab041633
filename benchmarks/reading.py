"""Long CSV files beside DuckDB's plain query, and sets of small files. All data are generated."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from harness import Race

import exactbayes as eb

ROWS, GROUPS = 10**7, 1000
BINOMIAL = "k ~ Binomial(n, p)"
# A file, a model, its key, one of its statistics, and SQL for that and the others.
JOBS = [
    ("2 columns", "won ~ Bernoulli(p)", "g", "successes", "sum(won)"),
    ("6 columns", BINOMIAL, "label", "successes", "sum(k), sum(n)"),
    ("6 columns", "y ~ Normal(mu, s)", "g", "sum_of_squares", "var_pop(y) * count(*), avg(y)"),
    ("6 columns, quotes and CRLF", BINOMIAL, "label", "successes", "sum(k), sum(n)"),
]


def long_files(folder, rng):
    g, n = rng.integers(0, GROUPS, ROWS), rng.integers(1, 100, ROWS)
    labels = pl.Series([f"segment-{k:03}" for k in range(GROUPS)]).gather(g)
    counts = {"won": rng.binomial(1, 0.1, ROWS), "n": n, "k": rng.binomial(n, 0.3)}
    table = pl.DataFrame({"g": g, "label": labels, **counts, "y": rng.normal(10, 1, ROWS).round(4)})
    table["g", "won"].write_csv(folder / "2 columns.csv")
    table.write_csv(folder / "6 columns.csv")
    quoted = folder / "6 columns, quotes and CRLF.csv"
    table.write_csv(quoted, quote_style="non_numeric", line_terminator="\r\n")


def beside_duckdb(folder, name, model, key, statistic, sums):
    path = folder / f"{name}.csv"
    query = f"SELECT {sums}, count(*) FROM '{path}' GROUP BY {key} ORDER BY {key}"
    return Race(
        f"10⁷ rows of CSV, {name}, {model}",
        "DuckDB, query",
        1,
        lambda _: eb.fit(model, path, by=key).statistics[statistic],
        lambda _: [row[0] for row in duckdb.sql(query).fetchall()],
    )


def small_files(folder, kind, rng):
    """Each file has 100 rows, in 20 groups of its own."""
    for number in range(4000):
        keys = [f"shop {number}-{k % 20}" for k in range(100)]
        table = pl.DataFrame({"g": keys, "n": 50, "k": rng.binomial(50, 0.3, 100)})
        getattr(table, f"write_{kind}")(folder / f"{number:04}.{kind}")

    def fitting(pattern):
        return lambda _: eb.fit(BINOMIAL, folder / f"{pattern}.{kind}", by="g")

    work, peer = f"4,000 small {kind} files", "1,000 of them, times 4"
    return Race(work, peer, 1, fitting("*"), fitting("0*"), None, rounds=3, their_share=1 / 4)


def races():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        long_files(Path(name), rng)
        yield from (beside_duckdb(Path(name), *job) for job in JOBS)
    for kind in ("csv", "parquet"):
        with tempfile.TemporaryDirectory() as name:
            yield small_files(Path(name), kind, rng)
