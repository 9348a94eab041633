"""JSON Lines and arrays. Arrow must give what the json module gives, refusals included."""

import json
import random

import pytest

import exactbayes as eb
from exactbayes.data.files import json_rows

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
    '{"y": 9007199254740993, "g": 1}',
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
    monkeypatch.setattr(json_rows, "_SAMPLE", 200)
    for odd in ODD_LINES:
        lines = [USUAL.format(y=rng.randrange(9), g=rng.choice(keys)) for _ in range(12)]
        lines.insert(rng.choice([0, 8, 12]), odd)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        quick = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(json_rows, "_MOST_FIELDS", -1)
            patch.setattr(json_rows, "_alike", lambda *_: [])
            assert quick == outcome(path), odd


def test_usual_lines_take_the_quick_way():
    data = '{"y": 1, "é": "a"}\n{"é": "\\u00e9", "y": 0.5, "ok": [true]}\n'.encode()
    cells = json_rows._alike(data, ["y", "é"], 1, 2)
    assert [x.to_pylist() for x in cells] == [[1, 0.5], ["a", "é"]]


@pytest.mark.parametrize("name", ["rows.json", "rows"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_objects(tmp_path, name, indent):
    rows = [{"g": "a", "y": 1}, {"y": "2", "g": "a", "z": [{}]}, {"g": 7, "y": 4.0}, {"g": "a"}]
    (path := tmp_path / name).write_text("\ufeff" + json.dumps(rows, indent=indent), "utf-8")
    post = eb.fit("y ~ Poisson(r)", path, by="g", missing="drop")
    assert (post.groups, post["r"]) == (["7", "a"], eb.Gamma([4.5, 3.5], rate=[1, 2]))
    with pytest.raises(eb.DataError, match=r"object 4.*y is missing"):
        eb.fit("y ~ Poisson(r)", path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "is empty"),
        ("[1, 2]", "each item of its array must be an object"),
        ('[{"y": 1},\n{"y": 2', "not valid JSON.*line 2"),
        ('[{"y": 1}]\n[{"y": 2}]', "not valid JSON.*line 2"),
        ('{"y": {"0": 1, "1": 2}}', "nested JSON"),
        ('[{"y": 9007199254740993}]', "more digits than a float"),
        ('{"y": 1}\n{"y": 9007199254740993}\n', "line 2.*more digits than a float"),
        ('[{"y": 1}' + " " * 200 + "]", "JSON array of over.*JSON Lines"),
    ],
)
def test_other_json_is_refused_with_the_cause(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(json_rows, "_LONGEST_ARRAY", 100)
    (path := tmp_path / "rows.json").write_text(content)
    with pytest.raises(eb.DataError, match=message):
        eb.fit("y ~ Poisson(r)", path)
