import sys
from types import SimpleNamespace

# Loaded first, or PyArrow would remember that the command hid it, and fail the other tests.
import pandas  # noqa: F401
import pytest

from exactbayes.frontend.cli import main


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["exactbayes", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        captured = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=captured.out, err=captured.err)

    return run
