"""The manual builds, and its generated parts match the product."""

import csv
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import exactbayes as eb
from exactbayes.families import CATALOGUE

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    return folder


def test_the_site_builds_strictly_and_stands_alone(site):
    assert (site / "guides" / "ab-test.html").exists()
    assert not list(site.rglob("*.py*"))
    for page in site.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', read(page))


def test_the_readme_links_to_every_page_and_to_nothing_else():
    linked = set(re.findall(r"\]\(docs/([^)#]+\.md)", read(ROOT / "README.md")))
    assert linked | {"index.md"} == {x.relative_to(DOCS).as_posix() for x in DOCS.rglob("*.md")}


def test_the_api_reference_has_every_public_name_and_no_internal_one(site):
    shown = set(re.findall(r'<h\d id="exactbayes\.([\w.]+)"', read(site / "api.html")))
    members = {f"Posterior.{name}" for name in dir(eb.Posterior) if name[0] != "_"}
    members |= {"Comparison.winner", "Distribution.hdi", "Dirichlet.marginal", "Wishart.sample"}
    assert {*eb.__all__, *members} - shown == set()
    internal = {"unchecked", "landmarks", "origin", "as_part", "ranking", "log_peak", "from_call"}
    assert internal.isdisjoint(name.rpartition(".")[2] for name in shown)


@pytest.mark.parametrize(
    "table",
    runpy.run_path(str(ROOT / "examples" / "generate.py"))["TABLES"],
    ids=lambda x: x.__name__,
)
def test_the_example_files_are_what_their_script_generates(table):
    saved = read(ROOT / "examples" / f"{table.__name__}.csv").splitlines()
    assert list(csv.reader(saved)) == [[str(cell) for cell in row] for row in table()]


@pytest.mark.slow
def test_the_script_draws_every_picture():
    pictures = runpy.run_path(str(DOCS / "pictures.py"))["PICTURES"]
    assert set(pictures) == {path.name for path in (DOCS / "pictures").iterdir()}
    for draw in pictures.values():
        assert any(axes.has_data() for axes in draw().axes)


def test_the_family_that_shows_how_to_add_one_is_right(monkeypatch):
    names = {}
    exec(re.search(r"```python\n(.*?)```", read(DOCS / "architecture.md"), re.DOTALL)[1], names)
    monkeypatch.setitem(CATALOGUE, "Lomax", names["Lomax"])
    post = eb.fit("y ~ Lomax(a)", {"y": [0.4, 2.2, 1.3]}, "Gamma(2, rate=5)")
    # One more than a Lomax value is a Pareto value.
    twin = eb.fit("y ~ Pareto(a, minimum=1)", {"y": [1.4, 3.2, 2.3]}, "Gamma(2, rate=5)")
    assert_allclose(post["a"].interval(), twin["a"].interval(), rtol=1e-12)
    assert_allclose(post.log_evidence(), twin.log_evidence(), rtol=1e-12)
