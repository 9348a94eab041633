"""Files of version 2, and files of version 1 on their way to it.

The files in version-2*/ were fitted to generated rows. So were those in former-models/, by release
0.2.0, with models that `fit` might now refuse or read otherwise. Never regenerate or edit them, or
their expected numbers.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_cases import rows

import exactbayes as eb

HERE = Path(__file__).parent
EXPECTED, POPULATIONS, FORMER = (
    json.loads((HERE / f"{x}-expected.json").read_text())
    for x in ("version-2", "version-2-populations", "former-models")
)
OLD = [
    x for folder in ("version-1", "former-models") for x in sorted(HERE.glob(f"{folder}/*.json"))
]


@pytest.mark.parametrize(
    ("folder", "digest"),
    [
        ("version-2", "6f2f9a04ed6b2b462dde02a959dfddb66f7c2d38a58dd575844a6de9810db55d"),
        (
            "version-2-populations",
            "f05de45e0e9f2da2ab699888720f6ca2d1ca21f604159e24ae8cc8c860ccc4a2",
        ),
        ("former-models", "38e713d50c376abf45c498fea051fd79b768cc848c23b2c8bade7eaae61e672b"),
    ],
)
def test_the_files_are_as_they_were_first_written(folder, digest):
    files = sorted(HERE.glob(f"{folder}/*.json"), key=lambda x: x.name)
    texts = (x.read_text() for x in (*files, HERE / f"{folder}-expected.json"))
    assert hashlib.sha256("".join(texts).encode()).hexdigest() == digest


def assert_numbers(post, expected):
    found = post.to_arrow().to_pydict() | {"dispersion": np.ravel(post.dispersion)}
    tolerance = 1e-7 if post.route == "quadrature" or "empirical" in post.describe() else 1e-10
    for name, values in expected.items():
        assert_allclose(np.array(found[name], float), np.array(values, float), tolerance, 1e-12)


@pytest.mark.parametrize("name", EXPECTED)
def test_it_gives_the_same_numbers(name):
    assert_numbers(eb.load(HERE / "version-2" / f"{name}.json"), EXPECTED[name])


@pytest.mark.parametrize("name", POPULATIONS)
def test_a_hierarchy_gives_the_same_numbers(name):
    found = eb.load(HERE / "version-2-populations" / f"{name}.json").to_arrow().to_pydict()
    for column, values in POPULATIONS[name].items():
        assert_allclose(found[column], values, 1e-7)


def test_it_knows_its_files_on_another_machine(tmp_path):
    state = shutil.copy(HERE / "version-2/files.json", tmp_path)
    lines = [f"{k},{k * k % 7}\n" for k in range(300)]
    (tmp_path / "logs/day=2").mkdir(parents=True)
    (tmp_path / "logs/day=2/part.csv").write_bytes(b"y\n4\n0\n")
    (today := tmp_path / "logs/today.csv").write_bytes("".join(["id,y\n", *lines]).encode())
    events = 4 + sum(k * k % 7 for k in range(300))
    post = eb.update_saved(state, tmp_path / "logs/**/*.csv")
    assert post["r"] == eb.Gamma(2 + events, rate=3 + 302)
    for path, changed, message in (
        (today, lines[1:], "holds rows that it had"),
        (tmp_path / "other.csv", [*lines, "300,1\n"], "begins with all of"),
    ):
        path.write_bytes("".join(["id,y\n", *changed]).encode())
        with pytest.raises(eb.DataError, match=message):
            eb.update_saved(state, path)


@pytest.mark.slow
@pytest.mark.parametrize("old", OLD, ids=lambda x: x.stem)
def test_version_1_is_saved_again_whole_and_without_unused_columns(old, tmp_path):
    (post := eb.load(old)).save(new := tmp_path / "new.json")
    before, after = (json.loads(x.read_text()) for x in (old, new))
    assert (before["version"], after["version"], after["files"]) == (1, 2, [])
    assert after["other_rows"] == bool(np.any(post.statistics["n"]))
    assert "table_columns" not in new.read_text()
    for field in ("observed", "weights", "missing", "dropped", "library", "groups"):
        assert after[field] == before[field]
    assert repr(eb.load(new).to_arrow().to_pydict()) == repr(post.to_arrow().to_pydict())


@pytest.mark.parametrize("name", FORMER)
def test_a_former_model_keeps_its_meaning(name, tmp_path):
    path = shutil.copy(HERE / "former-models" / f"{name}.json", tmp_path)
    assert_numbers(eb.load(path), FORMER[name]["as saved"])
    eb.update_saved(path, rows(slice(5)))
    assert_numbers(eb.load(path), FORMER[name]["updated"])


def test_a_file_of_version_1_records_the_files_that_follow(tmp_path):
    path = shutil.copy(HERE / "version-1/bernoulli.json", tmp_path)
    (table := tmp_path / "t.csv").write_text("won\n1\n1\n0\n")
    for _ in range(2):
        assert eb.update_saved(path, table)["p"] == eb.Beta(0.5 + 7, 0.5 + 8)
