import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import exactbayes as eb

BERNOULLI = "y ~ Bernoulli(p)"


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        "g,y\nb,1\na,0\nb,1\n",
        "g,y\r\nb,TRUE\r\na,FALSE\r\nb,true",
        "g,y\rb,1\ra,0\rb,1\r",
        "\ufeffg;y\nb;yes\na;No\nb;1\n",
        'g\ty\tnote\n"b"\t1.0\t"x\ny"\na\t0\t\nb\t1\t#\n',
        'g, "y"\nb, 1\na, 0\nb, 1\n',
        "g, y\n b , 1\n\na, 0\nb , 1\n\n",
    ],
)
def test_ways_of_saving_one_table(write, content):
    post = eb.fit(BERNOULLI, write(content), by="g")
    assert (post.groups, post["p"]) == (["a", "b"], eb.Beta([0.5, 2.5], [1.5, 0.5]))


@pytest.mark.parametrize(
    ("keys", "groups"),
    [
        ("10 9", [9, 10]),
        ("007 7", ["007", "7"]),
        ("NA null", ["NA", "null"]),
        ("1.0 1", ["1", "1.0"]),
    ],
)
def test_keys_stay_as_typed_unless_all_are_plain_integers(write, keys, groups):
    path = write("g,y\n" + "".join(f"{key},1\n" for key in keys.split()))
    assert eb.fit(BERNOULLI, path, by="g").groups == groups


def test_a_later_file_may_turn_integer_keys_to_text(write):
    post = eb.fit(BERNOULLI, write("g,y\n7,1\n"), by="g").update(write("g,y\nx,0\n7,1\n", "b.csv"))
    assert (post.groups, list(post.statistics["n"])) == (["7", "x"], [2, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g,y\na,1\na,one\n", "row 2: y = 'one' is text"),
        ('g,y\na,1\na,"1,234"\n', "row 2: y = '1,234' is text"),
        ("g,y\na,5\na,no\n", "row 2: y = 'no' is text"),
        ("g,y\na,1\na,NA\n", "row 2: y is missing"),
        ("g,y\na,1\n,1\n", "row 2: g is missing"),
        ("g,y\na,1\na,1,234\n", "line 3.*does not have the same fields as the header"),
        ("g,y\né,1\n".encode("latin-1"), "UTF-8"),
        ("g,y,y\na,1,2\n", "same name"),
        ("", "is empty"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(write, content, message):
    with pytest.raises(eb.DataError, match=message):
        eb.fit("y ~ Poisson(rate)", write(content), by="g")


def test_a_header_alone_is_a_table_with_no_rows(write):
    assert eb.fit(BERNOULLI, write("g,y\n"))["p"] == eb.Beta(0.5, 0.5)
    assert eb.fit(BERNOULLI, write("g,y\n"), by="g").groups == []


def test_names_are_never_sql_or_patterns(write):
    write("y\n0\n", "it's 1.csv")
    path = write('"a""; DROP --",y\n1,1\n', "it's [1].csv")
    assert eb.fit('`a"; DROP --` ~ Bernoulli(p)', str(path), by="y")["p"] == eb.Beta([1.5], [0.5])


def test_a_missing_file_gets_a_suggestion(write):
    with pytest.raises(eb.DataError, match=r"Did you mean 'table\.csv'"):
        eb.fit(BERNOULLI, write("y\n1\n").with_name("tabel.csv"))
    with pytest.raises(eb.DataError, match="cannot read"):
        eb.fit(BERNOULLI, write("y\n1\n", "table.parquet"))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_of_many_batches(tmp_path, kind):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"y": rng.integers(0, 2, 900_000), "g": rng.integers(0, 90_000, 900_000)})
    path = tmp_path / f"large.{kind}"
    getattr(frame, f"write_{kind}")(path)
    from_file, from_memory = (eb.fit(BERNOULLI, data, by="g") for data in (path, frame))
    assert from_file.groups == from_memory.groups
    assert_array_equal(from_file.statistics["successes"], from_memory.statistics["successes"])
    frame[800_000, "y"] = 3
    getattr(frame, f"write_{kind}")(path)
    with pytest.raises(eb.DataError, match="row 800001: y = 3"):
        eb.fit(BERNOULLI, path, by="g")


def test_a_path_that_is_no_file_says_what_it_is(tmp_path):
    for path, message in (
        (tmp_path, "is a folder"),
        ("~no such user/table.csv", "there is no file"),
        (tmp_path / ("x" * 5000), "cannot read|there is no file"),
    ):
        with pytest.raises(eb.DataError, match=message):
            eb.fit(BERNOULLI, path)


def test_a_lazy_scan_of_no_file_is_refused(tmp_path):
    with pytest.raises(eb.DataError, match=r"query behind the table failed.*absent\.csv"):
        eb.fit(BERNOULLI, pl.scan_csv(tmp_path / "absent.csv"))
