"""The examples in the README and the manual run, and print what they show."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN = {"python", "pycon", "console"}
# Commands that install or test the project, and quoted text.
NOT_RUN = {"sh", "text"}


def blocks(page, *languages):
    text = page.read_text(encoding="utf-8")
    found = re.findall(r"^```(.*?)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if not languages or language in languages]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_example_escapes_these_tests(page):
    found = blocks(page)
    fences = re.findall(r"^\s*(?:```|~~~)", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(fences) == 2 * len(found), "a fence is indented, unclosed, or made of tildes"
    for language, code in found:
        assert language in RUN | NOT_RUN
        if language in NOT_RUN:
            assert not re.search(r"^(>>> |(\$ )?exactbayes |import )", code, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python", "pycon")], ids=name_of)
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for language, code in blocks(page, "python", "pycon"):
        if language == "python":
            exec(code, names)
            continue
        examples = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
        assert examples.examples
        runner.run(examples, clear_globs=False)
        names = examples.globs
    assert not runner.failures


@pytest.mark.slow
@pytest.mark.parametrize(
    "session", [x for page in PAGES for _, x in blocks(page, "console")], ids=lambda x: x[2:50]
)
def test_command_examples(session):
    before, *commands = re.split(r"^\$ ", session, flags=re.MULTILINE)
    assert not before
    for command in commands:
        line, expected = command.split("\n", 1)
        run = subprocess.run(
            [sys.executable, "-m", *shlex.split(line)],
            cwd=ROOT,
            capture_output=True,
            encoding="utf-8",
        )
        printed = run.stderr + run.stdout
        assert run.returncode == 0, printed
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed
