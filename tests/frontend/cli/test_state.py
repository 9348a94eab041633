"""The subcommands that write and read a saved posterior."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest

import exactbayes as eb
from exactbayes.inference import fingerprints

MODEL = "y ~ Poisson(rate)"
FIT = MODEL, "--by", "arm", "--save", "state.json"
STATE = Path("state.json")


@pytest.fixture(autouse=True)
def _saved(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("1.csv").write_text("arm,y,w\nA,1,1\nA,2,1\nB,9,1\nB,7,1\n")
    Path("2.csv").write_text("arm,y,w\nA,3,1\nB,8,1\n")
    assert command("fit", "1.csv", *FIT).status == 0


def rows():
    return eb.load(STATE).statistics["n"].sum()


def test_update_says_what_it_did(command):
    result = command("update", STATE, "*.csv")
    assert result.err.splitlines() == [
        "Skipped '1.csv', which was counted before.",
        "Counted the new rows and saved 'state.json'.",
    ]
    before, retry = STATE.stat(), command("update", STATE, "*.csv")
    assert (retry.status, retry.out, STATE.stat().st_ino) == (0, result.out, before.st_ino)
    assert retry.err.splitlines() == [
        "Skipped 2 files that were counted before.",
        "There are no new rows, and 'state.json' is unchanged.",
    ]
    assert command("update", STATE, shutil.copy("2.csv", "copy.csv")).status == 2
    assert (command("update", STATE, "copy.csv", "--again").status, rows()) == (0, 8)
    Path("2.csv").write_text("arm,y\nC,5\n")
    assert "'2.csv' was counted before with other rows" in command("update", STATE, "2.csv").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["2.csv", *FIT], "lose the rows of 1 file"),
        (["1.csv", *FIT, "--skip-footer", "1"], "lose rows"),
        (["1.csv", *FIT, "--prior", "flat"], "different priors"),
        (["1.csv", *FIT, "--weights", "w"], "different weights"),
        (["1.csv", *FIT, "--by", "w"], "different by columns"),
        (["1.csv", "y ~ Exponential(rate)", *FIT[1:]], "different models"),
        (["1.csv", "copy.txt", *FIT], "'copy.txt' has the same content as '1.csv'"),
    ],
)
def test_a_loss_needs_force(command, words, message):
    shutil.copy("1.csv", "copy.txt")
    before, result = STATE.read_bytes(), command("fit", *words, "--report", "r.html")
    assert (result.status, result.out, STATE.read_bytes()) == (2, "", before)
    assert message in result.err
    assert "--force" in result.err
    assert not Path("r.html").exists()
    assert command("fit", *words, "--force").status == 0
    assert STATE.read_bytes() != before


def test_a_fit_that_loses_nothing_needs_no_force(command):
    before = STATE.read_bytes()
    assert (command("fit", "1.csv", *FIT).status, STATE.read_bytes()) == (0, before)
    command("update", STATE, "2.csv")
    assert command("fit", "1.csv", *FIT).status == 2
    with Path("2.csv").open("a") as grown:
        grown.write("B,4,1\n")
    assert (command("fit", "*.csv", *FIT).status, rows()) == (0, 7)


@pytest.mark.parametrize(
    "change", [lambda x: x.update({"arm": ["A"], "y": [1]}), lambda x: x.discount(0.5)]
)
def test_what_came_from_no_file_is_not_lost(command, change):
    change(eb.load(STATE)).save(STATE)
    assert command("fit", "*.csv", *FIT).status == 2


def test_a_state_that_knows_no_files_is_replaced_only_by_its_equal(command):
    eb.fit(MODEL, {"arm": list("AABB"), "y": [1, 2, 9, 7]}, by="arm").save(STATE)
    assert command("fit", "*.csv", *FIT).status == 2
    assert command("fit", "1.csv", *FIT).status == 0


def test_a_damaged_state_needs_force_and_another_file_is_never_replaced(command):
    STATE.write_bytes(STATE.read_bytes()[:-9])
    assert "damaged or newer" in command("fit", "1.csv", *FIT).err
    assert (command("fit", "1.csv", *FIT, "--force").status, rows()) == (0, 4)
    assert command("fit", "1.csv", MODEL, "--save", "2.csv", "--force").status == 2
    assert "Give --save" in command("fit", "1.csv", MODEL, "--force").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--report", "r.txt"], "must end in .html"),
        (["--report", "absent/r.html"], "cannot write the report"),
        (["--report", "folder.html"], "cannot write the report"),
        (["--report", "link.html"], "is also the saved posterior"),
        (["--sort", "medain"], "Did you mean 'median'"),
        (["--level", "95"], "level"),
        (["--save", "absent/state.json"], "No such file"),
    ],
)
def test_options_are_checked_before_any_row_is_read(command, words, message):
    Path("folder.html").mkdir()
    Path("link.html").symlink_to(STATE)
    before = STATE.read_bytes(), set(Path().iterdir())
    result = command("fit", "unread.csv", *FIT, "--force", *words)
    assert (result.status, (STATE.read_bytes(), set(Path().iterdir()))) == (2, before)
    assert message in result.err


def test_a_piped_fit_is_hashed_only_to_be_saved(command, monkeypatch):
    def pipe():
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"arm,y\nA,1\n")))
        return "-"

    assert command("fit", pipe(), *FIT, "--force").status == 0
    assert command("fit", pipe(), *FIT).status == 0
    monkeypatch.setattr(fingerprints, "hashlib", None)
    assert command("fit", pipe(), MODEL).status == 0


@pytest.mark.parametrize(
    ("reading", "fitting", "words"),
    [
        ("show", "fit", "--level 0.8 --interval hdi --sort --top 1"),
        ("compare", "compare", "--baseline A --better lower --margin 1 --dispersion model --sort"),
    ],
)
@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_reading_a_state_prints_what_a_fit_does(command, reading, fitting, words, form):
    Path(".state.json.lock").unlink()
    before = STATE.read_bytes(), set(Path().iterdir())
    words = *words.split(), "--format", form
    result = command(reading, STATE, *words)
    assert result == command(fitting, "1.csv", MODEL, "--by", "arm", *words)
    assert (result.status, (STATE.read_bytes(), set(Path().iterdir()))) == (0, before)


@pytest.mark.parametrize("name", ["show", "compare"])
def test_a_report_of_a_state(command, name):
    assert command(name, STATE, "--report", "r.html").status == 0
    assert "Poisson(rate)" in Path("r.html").read_text(encoding="utf-8")


def test_experiments_within_a_state(command):
    command("fit", "1.csv", *FIT, "--by", "w", "--force")
    for by in ([], ["--by", "arm"]):
        result = command("compare", STATE, "--within", "w", *by, "--format", "json")
        assert [round(row["prob_best"]) for row in json.loads(result.out)] == [0, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([STATE, "--prior", "flat"], "--prior is for fitting files"),
        ([STATE, "--skip-rows", "1"], "--skip-rows is for fitting files"),
        ([STATE, "--by", "w"], "saved with the groups ['arm']"),
        (["1.csv", "--by", "arm"], "give a model too"),
        (["1.csv", MODEL], "Missing option '--by'"),
    ],
)
def test_what_compare_refuses(command, words, message):
    result = command("compare", *words)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
