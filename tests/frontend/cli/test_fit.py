import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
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


@pytest.mark.parametrize("name", ["fit", "compare"])
@pytest.mark.parametrize(
    "kind", [pa.string(), pa.binary(), pa.large_binary(), pa.dictionary(pa.int8(), pa.string())]
)
def test_labels_of_every_type_stay_text(command, tmp_path, name, kind):
    labels = pa.array([" =2", "+a", "-1", "-a", "=1+1", "@a"]).cast(kind)
    pq.write_table(pa.table({"=g": labels, "y": [1] * 6}), tmp_path / "t.parquet")
    result = command(name, tmp_path / "t.parquet", BERNOULLI, "--by", "=g", "--format", "csv")
    cells = [row[0] for row in csv.reader(io.StringIO(result.out))]
    assert cells == ["'=g", "' =2", "'+a", "-1", "'-a", "'=1+1", "'@a"]


@pytest.mark.parametrize("name", ["fit", "compare"])
def test_the_options_for_files(command, tmp_path, name):
    paths = [tmp_path / "one.csv", tmp_path / "two.csv"]
    for path in paths:
        path.write_text("Title\ng:y\né:1.000,0\nb:2\nTotal:1.002\n", encoding="cp1252")
    flags = (
        "--encoding cp1252 --delimiter : --decimal , --thousands . --skip-rows 1 --skip-footer 1"
    )
    result = command(name, *paths, "y ~ Poisson(r)", "--by", "g", *flags.split())
    assert (result.status, "4 rows in 2 groups" in result.out, "é" in result.out) == (0, True, True)


def test_save(command, table, tmp_path):
    assert command("fit", table, "w ~ Poisson(r)", "--save", tmp_path / "state.json").status == 0
    assert eb.load(tmp_path / "state.json")["r"] == eb.Gamma(7.5, rate=4)


def test_version(command):
    assert command("--version").out == f"exactbayes {eb.__version__}\n"


def test_usage_errors_and_interrupts_have_their_statuses(command, table, monkeypatch):
    for words in ([], ["fit", table], ["fit", table, BERNOULLI, "--format", "xml"]):
        result = command(*words)
        assert (result.status, result.out, result.err[:6]) == (2, "", "Usage:")

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("exactbayes.frontend.cli.options.request", interrupt)
    assert command("fit", table, BERNOULLI).status == 130


def test_windows_ranges_aggregates_and_densities_are_options(command, tmp_path):
    (path := tmp_path / "rows.csv").write_text("t,entry,n\n3,1,2\n5,2,4\n4,0,1\n")

    def mean(*arguments):
        return json.loads(command("fit", path, *arguments, "--format", "json").out)[0]["mean"]

    assert mean("t ~ Exponential(r)", "--truncated", "(entry, inf)") == pytest.approx(3 / 9)
    assert mean("y ~ Exponential(r)", "--aggregates", "n=n,sum=t") == pytest.approx(7 / 12)
    assert 0 < mean("t ~ Exponential(r)", "--ranges", "r=(0, 0.1)") < 0.1
    density = "r*exp(-r*x)", "--x", "(0, inf)", "--param", "r=(0, inf)", "--known", "x=t"
    assert mean(*density) == pytest.approx(3 / 12)


def test_of_shows_formulas_and_a_bad_one_saves_nothing(command, table, tmp_path):
    state, given = tmp_path / "state.json", ("fit", table, BERNOULLI, "--missing", "drop")
    assert command(*given, "--of", "q/(1-q)", "--save", state).status != 0
    assert not state.exists()
    command(*given, "--save", state)
    result = command("show", state, "--of", "p/(1-p)", "--of", "-p", "--format", "json")
    rows = json.loads(result.out)
    assert [row["parameter"] for row in rows] == ["p/(1-p)", "-p"]
    assert [row["mean"] for row in rows] == pytest.approx([2.5 / 0.5, -2.5 / 4])


def test_a_population_can_be_asked_about(command, tmp_path):
    """Precise groups give Student's intervals: 2 ± 4.303·√(1/3), and ± 4.303·√(4/3)."""
    (path := tmp_path / "studies.csv").write_text("y,se\n1,1e-6\n2,1e-6\n3,1e-6\n")
    words = "fit", path, "y ~ Normal(theta, se)", "--prior", "hierarchical"
    assert "prediction interval -3.0 to 7.0" in " ".join(command(*words).out.split())
    (row,) = json.loads(command(*words, "--of", "mu - 2", "--format", "json").out)
    assert row["upper"] == pytest.approx(4.30265273 / 3**0.5)
    assert "The population:" not in command(*words, "--of", "tau").out
