"""Output that fails, and output to a terminal."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import exactbayes as eb

MODEL = "y ~ Poisson(rate)"
LABEL = "\x1b]0;x\x07\x9b\x7fé"
COMMANDS = {
    "help": ["--help"],
    "fit": ["fit", "t.csv", MODEL],
    "show": ["show", "state.json", "--format", "csv"],
    "compare": ["compare", "state.json", "--format", "json"],
    "sample": ["sample", "exp(-x**2)", "-n", "1e5", "--format", "binary"],
    "derive": ["derive", "a * exp(-a * x)", "--x", "(0, inf)", "--param", "a=(0, inf)"],
}
needs_a_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(f"g\x1b,y\n{LABEL},1\nb,2\n", encoding="utf-8")
    eb.fit(MODEL, "t.csv", by="g\x1b").save("state.json")


def run(words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    result = subprocess.run([sys.executable, "-m", "exactbayes", *words], text=True, **options)
    assert not any(x in (result.stderr or "") for x in ("Traceback", "Exception"))
    return result


@pytest.mark.slow
@needs_a_full_device
@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_standard_output(name):
    with Path("/dev/full").open("w") as full:
        result = run(COMMANDS[name], stdout=full)
    assert result.returncode == 2
    assert "cannot write to standard output: No space left" in result.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fit", "show", "compare"])
def test_a_reader_that_has_gone(name):
    end, feed = os.pipe()
    os.close(end)
    result = run(COMMANDS[name], stdout=feed)
    os.close(feed)
    assert (result.returncode, "error" in result.stderr) == (1, False)


@pytest.mark.slow
@needs_a_full_device
def test_closed_streams_and_a_full_standard_error():
    assert run(COMMANDS["show"], preexec_fn=lambda: os.close(1)).returncode == 2
    with Path("/dev/full").open("w") as full:
        for options in ({"stderr": full}, {"preexec_fn": lambda: os.close(2)}):
            result = run(COMMANDS["compare"], **options)
            assert (result.returncode, len(json.loads(result.stdout))) == (0, 2)
        assert run(["show", "absent.json"], stderr=full).returncode == 2
        assert run(["show"], stderr=full).returncode == 2


@pytest.mark.parametrize("name", ["show", "compare"])
@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_a_terminal_gets_no_control_characters(command, monkeypatch, name, form):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = command(name, "state.json", "--format", form)
    assert result.status == 0
    assert (result.out + result.err).replace("\n", "").isprintable()


def test_a_file_or_a_pipe_gets_labels_exactly(command):
    assert f'"{LABEL}"' in command("show", "state.json", "--format", "csv").out
    assert json.loads(command("show", "state.json", "--format", "json").out)[0]["g\x1b"] == LABEL


def test_a_report_is_whole_or_absent(command, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("old.html").write_text("yesterday")
    before = set(Path().iterdir())
    monkeypatch.setattr(os, "fsync", full)
    for name in ("old.html", "new.html"):
        result = command("fit", "t.csv", MODEL, "--report", name)
        assert (result.status, "No space left" in result.err) == (2, True)
    assert (Path("old.html").read_text(), set(Path().iterdir())) == ("yesterday", before)
