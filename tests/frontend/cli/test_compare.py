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
