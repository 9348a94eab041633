"""The quick reader of JSON Lines gives what the general one gives, refusals included."""

import random

import pytest

import exactbayes as eb
from exactbayes.tables.files import uniform_json

USUAL = '{{"y": {y}, "g": {g}, "note": "a \\"b\\": c"}}'
ODD_LINES = [
    "",
    " ",
    "null",
    "[1]",
    '{"y": 1, "g": 1}{"y": 2, "g": 1}',
    '{"y": 1,\n"g": 1}{"y": 2, "g": 1}',
    '{"y": 1, "g": 1},',
    '{"y": 1, "y": 2, "g": 1}',
    '{"y": 1, "g": 1, "r": 2}',
    '{"y": 1, "g": 1, "r"\t: 2}',
    '{"y": 1, "g": 1, "\\u0072": 2}',
    '{"y": 1, "g": 1, "note": {"r": 2}}',
    '{"y": 1, "g": 1, "note": 01}',
    '{"y": 1, "g": 1, "note": ' + "[" * 50 + "]" * 50 + "}",
    '{"y": 1, "g": 1',
    '{"y": 1}',
    "{}",
    *(
        USUAL.format(y=y, g='"a"')
        for y in ("null", "true", '"3"', '"x"', "2.0", "2.5", "-1", "1e2", "1e400", "NaN", "[1]")
    ),
    *(
        USUAL.format(y=1, g=g)
        for g in ("-0", "1.50", "1e2", "9" * 25, "true", '""', '" a "', '"\\udc00"', '"\t"', "{}")
    ),
]


def outcome(path):
    try:
        return eb.fit("y ~ Poisson(r)", path, by="g", missing="drop").to_arrow().to_pylist()
    except eb.ExactBayesError as error:
        return str(error)


@pytest.mark.parametrize("keys", [["0", "12"], ['"a"', '"é"'], ['"2024-01-31"'], ["true"]], ids=str)
def test_one_odd_line(keys, tmp_path, monkeypatch):
    rng, path = random.Random(0), tmp_path / "rows.jsonl"
    monkeypatch.setattr(uniform_json, "_SAMPLE", 200)
    for odd in ODD_LINES:
        lines = [USUAL.format(y=rng.randrange(9), g=rng.choice(keys)) for _ in range(12)]
        lines.insert(rng.choice([0, 8, 12]), odd)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        quick = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(uniform_json, "field_names", lambda *_: None)
            patch.setattr(uniform_json, "cells", lambda *_: None)
            assert quick == outcome(path), odd


def test_usual_lines_take_the_quick_way():
    data = '{"y": 1, "é": "a"}\n{"é": "\\u00e9", "y": 0.5, "ok": [true]}\n'.encode()
    assert uniform_json.field_names(data) == ["y", "é", "ok"]
    cells = uniform_json.cells(data, ["y"], ["é"])
    assert [x.to_pylist() for x in cells] == [["1", "0.5"], ["a", "é"]]
