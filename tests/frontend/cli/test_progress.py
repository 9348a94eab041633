"""Progress is a bar on a terminal, a few lines elsewhere, and nothing for a quick job."""

import io
import re

import numpy as np
import pytest

from exactbayes.display.progress import Progress
from exactbayes.frontend.cli.progress import ProgressDisplay

WIPED, CURSOR_BACK = "\x1b[1A\x1b[2K", "\x1b[?25h"


@pytest.fixture(autouse=True)
def _a_capable_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")


def shown(seconds, is_terminal, task="reading", total=100, stream=None):
    stream = stream or io.StringIO()
    stream.isatty = lambda: is_terminal
    display = ProgressDisplay(stream, iter(np.linspace(0, seconds, 101)).__next__)
    for done in range(101):
        display(Progress(task, done, total if done < 100 else done))
    return stream.getvalue()


def test_reading():
    assert shown(0.4, True) == shown(0.4, False) == ""
    assert shown(12, False) == "reading: 5%\nreading: 47%\nreading: 89%\n"
    bar = shown(20, True)
    assert re.search("reading .*━.* 99%", bar)
    assert bar.endswith(WIPED)
    assert CURSOR_BACK in bar


def test_an_integration_shows_only_on_a_terminal_and_names_are_not_markup():
    assert shown(20, False, "integrating k", None) == ""
    bar = shown(20, True, "integrating b[red]\a", None)
    assert re.search(r"integrating b\[red\].* 99 evaluations", bar)
    assert "\a" not in bar


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_stream_that_fails_does_not_stop_the_work(is_terminal):
    class Failing(io.StringIO):
        def write(self, text):
            raise OSError("hung up")

    assert shown(20, is_terminal, stream=Failing()) == ""
