"""Files that users saved must open in every later release.

The files in version-1/ were fitted to generated rows. Never regenerate or edit them, or their
expected numbers. If a test here fails, teach the reader to translate the old form.
"""

import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_cases import CASES, fitted, rows

import exactbayes as eb

FOLDER = Path(__file__).with_name("version-1")
ANSWERS = Path(__file__).with_name("version-1-expected.json")
EXPECTED = json.loads(ANSWERS.read_text())


def test_the_files_are_as_they_were_first_written():
    files = [*sorted(FOLDER.glob("*.json"), key=lambda x: x.name), ANSWERS]
    digest = hashlib.sha256("".join(x.read_text() for x in files).encode()).hexdigest()
    assert digest == "5eb202ebfed644cb2fd24817badf68da856ff1a1a233924c452a713c73cfb053"


def floats(values):
    return [np.nan if x is None else float(x) for x in values]


@pytest.mark.parametrize("name", EXPECTED)
def test_it_gives_the_same_numbers_and_takes_more_rows(name):
    post, expected = eb.load(FOLDER / f"{name}.json"), EXPECTED[name]
    table = post.to_arrow()
    assert post.route == expected["route"]
    assert [str(x) for x in table.schema.types[: len(post.by)]] == expected["key types"]
    keys = [list(map(str, x)) if post.by[1:] else str(x) for x in post.groups]
    assert keys == expected["groups"]
    assert table["parameter"].to_pylist() == expected["parameter"]
    tolerance = 1e-7 if post.route == "quadrature" or name == "empirical" else 1e-10
    for column in ("n", "mean", "sd", "median", "lower", "upper"):
        found = floats(table[column].to_pylist())
        assert_allclose(found, floats(expected[column]), rtol=tolerance, atol=1e-12)
    if expected["log_evidence"] is not None:
        assert_allclose(post.log_evidence(), floats(expected["log_evidence"]), rtol=tolerance)
    if name in CASES:
        updated, merged = post.update(rows()), post.merge(fitted(name))
        assert_allclose(updated.statistics["n"], 2 * post.statistics["n"])
        for statistic, value in merged.statistics.items():
            assert_allclose(updated.statistics[statistic], value, rtol=1e-12, atol=1e-12)


def test_posteriors_worked_from_the_rows():
    assert eb.load(FOLDER / "bernoulli.json")["p"] == eb.Beta(0.5 + 5, 0.5 + 7)
    assert eb.load(FOLDER / "scipy-twin.json")["r"] == eb.Gamma(2 + 34, rate=1 / 3 + 12)


def test_the_checksum_is_as_the_manual_defines_it():
    def outline(x):
        if isinstance(x, dict):
            return {name: outline(value) for name, value in x.items()}
        if isinstance(x, list) and x and all(type(value) in (int, float) for value in x):
            return {"#": hashlib.sha256(struct.pack(f"<{len(x)}d", *x)).hexdigest()}
        if isinstance(x, list):
            return list(map(outline, x))
        return {"#": struct.pack("<d", x).hex()} if type(x) in (int, float) else x

    for name in EXPECTED:
        content = json.loads((FOLDER / f"{name}.json").read_text())
        stated, _, _ = (content.pop(field) for field in ("checksum", "format", "version"))
        text = json.dumps(outline(content), sort_keys=True, separators=(",", ":"))
        assert hashlib.sha256(text.encode()).hexdigest() == stated
