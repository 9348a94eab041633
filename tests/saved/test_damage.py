"""A file that is not as it was written is refused, and is never misread."""

import copy
import json
import random
from contextlib import suppress

import pytest
from saved_cases import fitted

import exactbayes as eb
from exactbayes.inference.saving import text

KINDS = [
    "binomial",
    "normal",
    "categorical-labelled",
    "regression",
    "vector-known-spread",
    "mixture",
    "quadrature-rows",
    "derived",
    "keys-several",
    "keys-zoned-datetime",
]
RESULTANT = {"kind": "resultant", "n": 0, "cosines": 0, "sines": 0, "log_constant": 0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.json"


def content_of(name, path):
    path.unlink(missing_ok=True)
    fitted(name).save(path)
    return text.decoded(path.read_bytes())


def seal(content, path):
    """With a right checksum, as another program might write it."""
    path.write_bytes(b"".join(text.encoded(content)))


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("name", KINDS)
def test_changed_bytes_are_refused_unless_every_value_is_the_same(name, path):
    fitted(name).save(path)
    whole, rng, refused = path.read_bytes(), random.Random(name), 0
    for _ in range(100):
        k, byte = rng.randrange(len(whole)), bytes([rng.choice(b'0123456789-.e",[]{}x \xff')])
        head, tail = whole[:k], whole[k + 1 :]
        changed = rng.choice([head, head + tail, head + byte + tail, head + byte + whole[k:]])
        path.write_bytes(changed)
        try:
            eb.load(path)
        except eb.DataError:
            refused += 1
        else:
            assert json.loads(changed) == json.loads(whole)
    assert refused > 60


@pytest.mark.parametrize("name", KINDS)
def test_a_wrong_structure_with_a_right_checksum_gives_no_traceback(name, path):
    whole, rng, refused = content_of(name, path), random.Random(name), 0
    strangers = [None, True, -1.0, 0.5, "", "inf", "x", [], [1.0], [[1.0]], ["x"], {}, {"x": 1.0}]
    for _ in range(60):
        content = copy.deepcopy(whole)
        node, key = rng.choice(list(places(content)))
        if rng.random() < 0.3:
            del node[key]
        else:
            node[key] = rng.choice(strangers)
        seal(content, path)
        try:
            post = eb.load(path)
        except eb.DataError:
            refused += 1
        else:
            with suppress(eb.ExactBayesError):
                repr(post)
    assert refused > 30


@pytest.mark.parametrize(
    ("name", "route", "value", "message"),
    [
        ("binomial", ["statistics", "n"], [-1.0, 2.0], "n is negative"),
        ("binomial", ["statistics", "failures"], [3.0, -2.0], "failures is negative"),
        ("binomial", ["statistics", "successes"], [3.0], "successes has 1 values, not 2"),
        ("binomial", ["statistics", "successes"], [3.0, "inf"], "range of floats"),
        ("binomial", ["statistics", "kind"], "events", "unknown field `successes`"),
        ("binomial", ["clusters"], "g", "unknown field `clusters`"),
        ("binomial", ["statistics"], RESULTANT, "kind 'trials'"),
        ("binomial", ["statistics", "n"], ["3", 2.0], r"wrong form .*statistics"),
        ("binomial", ["prior", "given", "parameters", "c"], 1.0, "other parameters"),
        ("mixture", ["prior", "given", "log_weights"], [0.0, -1.0, -2.0], "not the logs"),
        ("keys-int8", ["groups", 0, "values", 0], "300", "not of the type int8"),
        ("scipy", ["prior", "given", "parameters", "z"], 1.0, "SciPy refuses"),
        ("earlier-posterior", ["prior", "given", "group"], 2.0, "marginal of no group"),
        ("binomial", ["groups", 0, "values"], ["a", "a"], "a group is there twice"),
        ("binomial", ["dropped"], -1.0, "not a count"),
        ("binomial", ["files"], [{"name": "x"}], "a field is missing"),
        ("binomial", ["model", "columns"], ["k", "trials", "p"], "no unknown parameter"),
        ("binomial", ["prior", "given", "name"], "os.system", "no distribution"),
        ("scipy", ["prior", "given", "name"], "test", "no distribution"),
        ("categorical", ["statistics", "counts"], [-1.0] * 6, "counts is negative"),
        ("quadrature-sums", ["statistics", "sums", 0, "of"], ["exp", "u"], "no statistic of"),
        ("quadrature-rows", ["statistics", "rows", "group", 0], 2.0, "in no group"),
        ("derived", ["statistics", "row_terms", 1], "t", "other formulas"),
        ("derived", ["model", "density"], {"tree": ["eval", "x"]}, "no function 'eval'"),
        ("vector", ["prior", "given", "name"], "jeffreys", "rule does not give"),
        ("quadrature-mapping", ["prior", "outcome", "log_density", 1], 9.0, "rule does not give"),
    ],
)
def test_each_rule_of_the_format(name, route, value, message, path):
    node = content = content_of(name, path)
    for key in route[:-1]:
        node = node[key]
    node[route[-1]] = value
    seal(content, path)
    with pytest.raises(eb.DataError, match=f"is damaged: .*{message}"):
        eb.load(path)


def test_sums_are_found_by_formula_and_groups_by_key(path):
    content = content_of("quadrature-sums", path)
    content["statistics"]["sums"].reverse()
    seal(content, path)
    assert eb.load(path).to_arrow() == fitted("quadrature-sums").to_arrow()
    content = content_of("binomial", path)
    for values in (content["groups"][0]["values"], *content["statistics"].values()):
        if isinstance(values, list):
            values.reverse()
    seal(content, path)
    assert eb.load(path).to_arrow() == fitted("binomial").to_arrow()


MARK = '{"format": "exactbayes posterior", '


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a saved posterior"),
        ("y\n1\n", "not a saved posterior"),
        ('{"y": [1]}', "not a saved posterior"),
        ("[" * 10**6, "not a saved posterior"),
        (MARK + '"version": 1, "x": ' + "[" * 10**6, "nested too deeply"),
        (MARK + '"version": 1, "x": NaN}', "not JSON"),
        (MARK + '"version": ' + "9" * 10**6 + "}", "not a count"),
        (MARK + '"version": 1}', "a field is missing"),
        (MARK + '"version": 3}', "version 3, which is newer .* Upgrade"),
    ],
    ids=range(9),
)
def test_other_files(content, message, path):
    path.write_text(content)
    with pytest.raises(eb.DataError, match=message):
        eb.load(path)


def test_no_file(path):
    with pytest.raises(eb.DataError, match="No such file"):
        eb.load(path)
    with pytest.raises(eb.DataError, match="Is a directory"):
        eb.load(path.parent)
    with pytest.raises(eb.ModelError, match="must be a file's name"):
        eb.load(None)


def test_other_spacing_and_line_ends_are_not_damage(path):
    fitted("normal").save(path)
    spaced = json.dumps(json.loads(path.read_text()), indent=1, sort_keys=True)
    path.write_bytes(spaced.replace("\n", "\r\n").encode())
    assert eb.load(path).to_arrow() == fitted("normal").to_arrow()
