"""The compiled loop against NumPy, which runs the same declarations."""

import os
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engine_agreement import CLEAN, GAPS, MODELS, held
from numpy.testing import assert_allclose

import exactbayes as eb
from exactbayes.data.engines import memory_engine, row_loop
from exactbayes.data.engines.row_loop import Aggregate, Program
from exactbayes.data.engines.tracing import Tape
from exactbayes.formulas.functions import ON_FLOATS
from exactbayes.numerics.arrays import in_threads


@pytest.fixture
def compiled(monkeypatch):
    """`fit` through the loop, in several blocks. `passes` lists those that it finished."""

    def fit(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(memory_engine, "_FEWEST_COMPILED_ROWS", 0)
            patch.setattr(memory_engine, "_COMPILED_BLOCK", 21)
            patch.setattr(row_loop, "run", lambda *x: (run(*x), fit.passes.append(x))[0])
            return eb.fit(*arguments, **options)

    run, fit.passes = row_loop.run, []
    return fit


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "options", [{}, {"by": "h", "weights": "w", "missing": "drop"}], ids=["plain", "gaps"]
)
def test_every_family(compiled, model, options):
    model = model.replace("population=400", "population=4000")
    table = GAPS.drop_columns("h").append_column("h", CLEAN["h"]) if options else CLEAN
    ours, expected = (fit(model, table, **options) for fit in (compiled, eb.fit))
    assert (ours.groups, ours.dropped) == (expected.groups, expected.dropped)
    assert_allclose(ours.dispersion, expected.dispersion, rtol=1e-6)
    for a, b in zip(held(ours), held(expected), strict=True):
        assert_allclose(a, b, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", ">i4", "u4", "i8", "u8", "f2", "f4", ">f8"]
)
def test_columns_and_keys_of_every_type(compiled, dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2 if dtype == "?" else 100, 122).astype(dtype)[::2]
    keys = rng.integers(3, 6, 61).astype(dtype if dtype[0] in "iu" else int)
    post = compiled("y ~ Poisson(r)", {"y": y, "g": keys}, by="g")
    assert list(post.statistics["events"]) == [y[keys == k].astype(float).sum() for k in (3, 4, 5)]
    assert len(compiled.passes) == 3


@pytest.mark.parametrize("row", [0, 7, 8, 20, 21, 60])
@pytest.mark.parametrize("value", [11, -1, 0.5, np.nan])
def test_a_bad_row_is_named_wherever_it_is(compiled, row, value):
    k = np.ones(61)
    k[row] = value
    with pytest.raises(eb.DataError, match=f"row {row + 1}: k "):
        compiled("k ~ Binomial(10, p)", {"k": k})


EDGES = [0.0, -1.0, 0.5, 1 + 2.0**-52, 2.0, -2.5, 5e-324, 3e-310, 1e308, np.inf, -np.inf, np.nan]
OPERATORS = "+ - * / ** < <= > >= == != min max neg exp log sqrt abs sin cos tan atan"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operations_follow_numpy_at_the_edges_and_between(name):
    scattered = np.exp(np.random.default_rng(0).normal(0, 1, (2, 3000)) * [[1, 1e-6, 200] * 1000])
    x, y = np.c_[[np.repeat(EDGES, len(EDGES)), np.tile(EDGES, len(EDGES))], scattered]
    count, tape = 1 if name.isalpha() and name[0] != "m" else 2, Tape()
    term = tape.place(ON_FLOATS[name](*(tape.record("column", k) for k in range(count))))
    yes, types = tape.place(True), ("float64", "float64", "int64")
    program = Program(tuple(tape.steps), types, yes, yes, yes, (Aggregate("sum", term),), 0)
    (found,), _ = row_loop.run(program, [x.copy(), y.copy(), np.arange(x.size)], 0, x.size, [])
    with np.errstate(all="ignore"):
        assert_allclose(found, ON_FLOATS[name](*(x, y)[:count]), rtol=1e-15)


ODD = 2**53 + 1
COLUMNS = {
    "list": list,
    "with a float": lambda x: [1.0, *x[1:]],
    "int64": np.array,
    "uint64": lambda x: np.array(x, np.uint64),
    "decimal": lambda x: pa.chunked_array([[Decimal(y) for y in x]]),
    "Arrow with a gap": lambda x: pa.chunked_array([[None, *x[1:]]]),
    "Polars with a gap": lambda x: pl.Series([None, *x[1:]]),
    "pandas with a gap": lambda x: pd.Series([None, *x[1:]], dtype="Int64"),
    "128 bits": lambda x: pl.Series(x, dtype=pl.Int128),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_whole_numbers_are_exact_or_refused(compiled, column):
    for fit in (eb.fit, compiled):
        with pytest.raises(eb.DataError, match=f"row 31: y = {ODD} has more digits"):
            fit("y ~ Normal(m, 1)", {"y": column([1] * 30 + [ODD, 1])}, missing="drop")
        post = fit("y ~ Uniform(0, t)", {"y": column([1] * 30 + [2**60, 1])}, missing="drop")
        assert post.statistics["greatest"] == 2**60


@pytest.mark.parametrize("threads", "12")
def test_no_exception_in_a_worker_shortens_a_result(monkeypatch, threads):
    monkeypatch.setenv("EXACTBAYES_THREADS", threads)
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(in_threads(lambda k: next(iter(range(2 - k))), range(4)))


def run(script, **environment):
    command = [sys.executable, "-c", f"import exactbayes as eb, numpy as np, sys; {script}"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_small_job_loads_no_compiler():
    fit = "eb.fit('y ~ Poisson(r)', {'y': np.ones(10**6), 'g': np.arange(10**6) % 3}, by='g')"
    assert run(f"{fit}; print('llvmlite' in sys.modules)") == "False\n"


QUANTILES = "print(eb.Beta(2, 3).icdf(np.linspace(0, 1, 2**21)).sum())"


@pytest.mark.slow
def test_kernels_do_without_the_compiler_and_a_damaged_cache(tmp_path):
    expected = run(QUANTILES, NUMBA_CACHE_DIR=str(tmp_path))
    assert float(expected) == pytest.approx(0.4 * 2**21, rel=1e-6)
    files = list(tmp_path.rglob("*.nb?"))
    assert files
    for path in files:
        path.write_bytes(path.read_bytes()[:200])
    assert run(QUANTILES, NUMBA_CACHE_DIR=str(tmp_path)) == expected
    draws = "eb.Beta(2, 3).sample(4 * 10**6); eb.BetaBinomial(9, np.arange(1, 3e5), 2).interval()"
    assert run(f"{draws}; {QUANTILES}", NUMBA_DISABLE_JIT="1") == expected


@pytest.mark.slow
def test_a_cached_kernel_is_not_used_after_any_source_changes(tmp_path):
    shutil.copytree(
        Path(eb.__file__).parent,
        tmp_path / "exactbayes",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    hits = "from exactbayes.numerics.kernels.inversion_kernels import look_up"
    hits += "; print(len(look_up.stats.cache_hits))"
    assert [run(f"{QUANTILES}; {hits}", PYTHONPATH=str(tmp_path))[-2] for _ in "12"] == ["0", "1"]
    with (tmp_path / "exactbayes/numerics/inversion_table.py").open("a") as file:
        file.write("CHANGED = 1\n")
    assert run(f"{QUANTILES}; {hits}", PYTHONPATH=str(tmp_path))[-2] == "0"
