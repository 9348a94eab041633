"""The examples in the README and the manual run, and print what they show."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "pycon")], ids=lambda x: x.name)
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page.name, None, 0
    )
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize(
    "session", [x for page in PAGES for x in blocks(page, "console")], ids=lambda x: x[2:40]
)
def test_command_examples(session):
    line, expected = session.split("\n", 1)
    words = shlex.split(line.removeprefix("$ "))
    run = subprocess.run(
        [sys.executable, "-m", *words], cwd=ROOT, capture_output=True, encoding="utf-8"
    )
    assert doctest.OutputChecker().check_output(expected, run.stderr + run.stdout, doctest.ELLIPSIS)
