"""A saved posterior keeps its prior, though `fit` would now choose another or refuse it.

Release 0.2.0 wrote the files in former-priors/ from generated rows, and their expected numbers.
Never regenerate or edit them.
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

FOLDER = Path(__file__).with_name("former-priors")
ANSWERS = Path(__file__).with_name("former-priors-expected.json")
EXPECTED = json.loads(ANSWERS.read_text())


def assert_numbers(post, expected):
    table = post.to_arrow()
    for column, values in expected.items():
        assert_allclose(table[column].to_numpy(), np.array(values, float), rtol=1e-8)


def saved_again(name, folder):
    eb.load(FOLDER / f"{name}.json").save(path := folder / "again.json")
    return json.loads(path.read_text())["prior"]


def test_the_files_are_as_they_were_first_written():
    files = [*sorted(FOLDER.glob("*.json"), key=lambda x: x.name), ANSWERS]
    digest = hashlib.sha256("".join(x.read_text() for x in files).encode()).hexdigest()
    assert digest == "72b560ad54bdcefcaef88cb674b89df5cb834707cb9a1a6ff101301b999693dc"


@pytest.mark.parametrize("name", EXPECTED)
def test_it_keeps_its_numbers_through_updating_and_saving(name, tmp_path):
    path = shutil.copy(FOLDER / f"{name}.json", tmp_path)
    assert_numbers(eb.load(path), EXPECTED[name]["as saved"])
    assert_numbers(eb.update_saved(path, rows(slice(5))), EXPECTED[name]["updated"])
    assert_numbers(eb.load(path), EXPECTED[name]["updated"])


@pytest.mark.parametrize(
    ("name", "rule", "title"),
    [
        ("gamma-rate", "independence-jeffreys", "independence Jeffreys"),
        ("beta", "jeffreys", "Jeffreys"),
    ],
)
def test_a_former_default_is_the_rule_that_it_was(name, rule, title, tmp_path):
    old = eb.load(FOLDER / f"{name}.json")
    assert f"Prior:   {title}, " in old.describe()
    assert saved_again(name, tmp_path)["title"] == title
    for prior in rule, old.prior:
        merged = old.merge(eb.fit(old.family, rows(slice(5)), prior, by="g"))
        assert_numbers(merged, EXPECTED[name]["updated"])
    new = eb.fit(old.family, rows(), by="g")
    with pytest.raises(eb.ModelError, match="different priors"):
        old.merge(new)
    assert_allclose(old.with_prior(None)["a"].median(), new["a"].median(), rtol=1e-8)


def test_a_constant_is_read_as_one(tmp_path):
    one = {"kind": "formula", "text": "1"}
    assert saved_again("constant", tmp_path)["given"] == one
    assert saved_again("constant-with-pi", tmp_path)["given"] == one
    assert saved_again("constant-entry", tmp_path)["given"]["entries"]["sigma"] == one


def test_a_parameter_called_pi_is_no_constant(tmp_path):
    eb.fit("won ~ Bernoulli(pi)", rows(), "pi**2").save(tmp_path / "pi.json")
    assert eb.load(tmp_path / "pi.json")["pi"] == eb.Beta(3 + 5, 1 + 7)
