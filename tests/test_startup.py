"""What each kind of run loads, since that is most of a small job's time."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import exactbayes as eb

EXAMPLE = Path(__file__).parents[1] / "examples" / "experiment.csv"
HEAVY = {"sympy", "numba", "matplotlib", "pandas", "polars", "duckdb", "narwhals", "rich"}
HEAVY |= {"scipy.stats", "scipy.optimize", "scipy.linalg", "msgspec"}
NOT_FOR_A_FIT = {
    f"exactbayes.{name}"
    for name in [
        "decisions",
        "families.derived",
        "symbolic",
        "integration",
        "frontend.plots",
        "inference.saving",
    ]
}


def test_the_packages_that_must_stay_unloaded_exist():
    assert all(map(find_spec, NOT_FOR_A_FIT))


def imported_by(*arguments):
    run = subprocess.run(
        [sys.executable, "-v", *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return {line.split("'")[1] for line in run.stderr.splitlines() if line.startswith("import '")}


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import exactbayes; exactbayes.DataError, exactbayes.File, dir(exactbayes)"],
        ["-m", "exactbayes", "--version"],
        ["-m", "exactbayes", "compare", "--help"],
    ],
)
def test_help_and_the_bare_import_load_no_numerics(arguments):
    loaded = imported_by(*arguments)
    assert "exactbayes.errors" in loaded or "exactbayes.data.files" in loaded
    assert not loaded & {"numpy", "pyarrow", *HEAVY}


def test_a_conjugate_fit_loads_nothing_heavy():
    fit = "import exactbayes as eb; eb.fit('y ~ Poisson(r)', {'y': [1]}, '1/r')['r'].hdi()"
    loaded = imported_by("-c", fit)
    assert "scipy.special" in loaded
    assert not loaded & {"pyarrow", "click", *HEAVY, *NOT_FOR_A_FIT}


def test_the_command_loads_only_pyarrow_besides():
    words = "fit", EXAMPLE, "converted ~ Bernoulli(p)", "--by", "variant"
    loaded = imported_by("-m", "exactbayes", *words)
    assert "pyarrow" in loaded
    assert not loaded & {"pyarrow.parquet", *HEAVY, *NOT_FOR_A_FIT}


def test_type_checkers_see_the_names_that_load():
    checked = {"__name__": eb.__name__, "__file__": eb.__file__}
    source = Path(eb.__file__).read_text(encoding="utf-8")
    exec(source.replace("from typing import TYPE_CHECKING", "TYPE_CHECKING = True"), checked)
    ours = {k for k, x in checked.items() if getattr(x, "__module__", "").startswith("exactbayes.")}
    assert sorted(ours) == eb.__all__ == [x for x in dir(eb) if x[0] != "_"]
    assert all(getattr(eb, name) is checked[name] for name in ours)
    with pytest.raises(AttributeError, match="fitt"):
        eb.fitt  # noqa: B018


def test_threads_may_each_start_with_another_name():
    script = """
from concurrent.futures import ThreadPoolExecutor
import exactbayes as eb
names = ["fit", "Beta", "Mixture", "Family", "elicit", "compare", "derive", "from_cdf", "load"]
list(ThreadPoolExecutor(len(names)).map(lambda name: getattr(eb, name), names))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
