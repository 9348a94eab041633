import json

import pytest

MODEL = "orders ~ Binomial(visitors, p)"


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "tests.csv"
    path.write_text(
        "test,arm,visitors,orders\nmenu,1,10000,500\nmenu,2,10000,650\nprice,1,90,0\nprice,2,80,3\n"
    )
    return path


def test_experiments_as_json(command, file):
    options = ["--by", "arm", "--within", "test", "--baseline", "1", "--better", "lower"]
    result = command("compare", file, MODEL, *options, "--format", "json")
    rows = json.loads(result.out)
    assert [(row["test"], row["arm"]) for row in rows[:2]] == [("menu", 1), ("menu", 2)]
    assert rows[0]["prob_beats_baseline"] is None
    assert rows[1]["prob_beats_baseline"] == pytest.approx(2.5e-6, rel=0.03)


def test_the_table_fits_a_terminal_and_ends_in_words(command, file):
    out = command("compare", file, MODEL, "--by", "arm", "--baseline", "1", "--margin", "0.01").out
    assert max(map(len, out.splitlines())) <= 80
    assert "The chance that 2 is higher than 1 by more than 0.01 is" in " ".join(out.split())


@pytest.mark.parametrize("subcommand", ["fit", "compare"])
def test_a_report_is_written_and_never_over_the_data(command, file, subcommand):
    page, before = file.with_name("report.html"), file.read_text()
    assert command(subcommand, file, MODEL, "--by", "arm", "--report", page).status == 0
    assert "Binomial(visitors, p)" in page.read_text()
    for path, message in ((file, "must end in .html"), (file / "x.html", "cannot write")):
        result = command(subcommand, file, MODEL, "--by", "arm", "--report", path)
        assert (result.status, result.out) == (2, "")
        assert message in result.err
    assert file.read_text() == before


@pytest.mark.parametrize("subcommand", ["fit", "compare"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--sort"], [2, 1]), (["--top", "1"], [2]), (["--sort", "arm:desc", "--top", "1"], [2])],
)
def test_sort_and_top(command, file, subcommand, options, expected):
    result = command(subcommand, file, MODEL, "--by", "arm", *options, "--format", "json")
    assert [row["arm"] for row in json.loads(result.out)] == expected


@pytest.fixture
def metrics(tmp_path):
    path = tmp_path / "a~b (1).csv"
    path.write_text('arm,visitors,orders,errors\n"x,1",9000,450,90\ny,1000,90,30\n')
    return path, MODEL, "errors ~ Poisson(r*visitors)", "--by", "arm", "--baseline", "x,1"


@pytest.mark.parametrize(
    "directions",
    [["errors=lower,orders=higher"], ["higher", "errors=lower"], ["higher", "lower"]],
)
def test_several_models_make_a_scorecard(command, metrics, directions):
    better = [x for way in directions for x in ("--better", way)]
    out = command("compare", *metrics, *better, "--split", "x,1=0.9,y=0.1", "--margin", "1%").out
    assert "Against x,1, y is better on orders, and worse on errors." in out


def test_a_scorecard_as_json_with_a_mismatch(command, metrics):
    rows = json.loads(command("compare", *metrics, "--split", "equal", "--format", "json").out)
    assert [row["metric"] for row in rows] == ["orders", "orders", "errors", "errors"]
    assert all("sample ratio mismatch" in row["note"] for row in rows)
