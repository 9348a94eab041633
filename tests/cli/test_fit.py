import csv
import io
import json
import subprocess
import sys

import pytest

import exactbayes as eb

BERNOULLI = "y ~ Bernoulli(p)"


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("y,g,h,w\n1,=1+1,1,2\n0,=1+1,1,3\n1,\x1b[2Jb,2,1\n,b,2,1\n")
    return path


def test_the_table_shows_the_model_and_keeps_labels_inert(command, table):
    result = command("fit", table, BERNOULLI, "--by", "g", "--missing", "drop")
    assert (result.status, result.err) == (0, "")
    assert "Prior:   Jeffreys, p ~ Beta(0.5, 0.5)" in result.out
    assert "1 row dropped" in result.out
    assert r"\x1b[2Jb" in result.out
    assert "\x1b" not in result.out
    assert max(map(len, result.out.splitlines())) <= 80


def test_json_holds_the_summary_exactly(command, table):
    options = [
        "--by",
        "g",
        "--by",
        "h",
        "--weights",
        "w",
        "--missing",
        "drop",
        "--prior",
        "Beta(2, 3)",
    ]
    result = command(
        "fit", table, BERNOULLI, *options, "--level", "0.8", "--interval", "hdi", "--format", "json"
    )
    post = eb.fit(BERNOULLI, table, eb.Beta(2, 3), by=["g", "h"], weights="w", missing="drop")
    assert json.loads(result.out) == post.summary(0.8, "hdi").to_dicts()
    assert "Beta(2, 3)" in result.err


def test_json_is_strict_about_infinity(command, table):
    priors = ["--prior", "mu=flat", "--prior", "s=s^-1"]
    result = command("fit", table, "w ~ Normal(mu, s)", "--by", "h", *priors, "--format", "json")
    rows = json.loads(result.out, parse_constant=pytest.fail)
    assert [row["mean"] for row in rows] == ["nan", "inf", None, None]


def test_csv_labels_stay_text_in_a_spreadsheet(command, table):
    result = command("fit", table, BERNOULLI, "--by", "g", "--missing", "drop", "--format", "csv")
    row = list(csv.DictReader(io.StringIO(result.out)))[1]
    assert (row["g"], row["n"], float(row["mean"])) == ("'=1+1", "2", 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([BERNOULLI], "row 4: y is missing"),
        (["y ~ Bernouli(p)"], "Did you mean 'Bernoulli'"),
        (["w ~ Poisson(r)", "--prior", "r**-9"], "improper"),
        (["w ~ Poisson(r)", "--prior", "flat", "--prior", "flat"], "NAME=PRIOR"),
        (["w ~ Poisson(r)", "--level", "95"], "such as 0.95"),
    ],
)
def test_a_refusal_is_one_line_and_status_2(command, table, arguments, message):
    result = command("fit", table, *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_version(command):
    assert command("--version").out == f"exactbayes {eb.__version__}\n"


def imported_by(*arguments):
    run = subprocess.run(
        [sys.executable, "-v", *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return {line.split("'")[1] for line in run.stderr.splitlines() if line.startswith("import '")}


HEAVY = {"sympy", "numba", "matplotlib", "pandas", "scipy.stats", "polars"}


def test_small_jobs_load_nothing_heavy(table):
    fit = "import exactbayes as eb; eb.fit('y ~ Poisson(r)', {'y': [1]}, '1/r')['r'].hdi()"
    loaded = imported_by("-c", fit)
    assert "numpy" in loaded
    assert not loaded & {*HEAVY, "pyarrow", "duckdb"}
    assert not imported_by("-m", "exactbayes", "fit", table, "w ~ Poisson(r)", "--by", "g") & HEAVY
