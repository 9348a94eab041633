"""Delimited text as people save it: the clean result, or the cause and an option that works."""

import bz2
import csv
import gzip
import io
import lzma
import random

import numpy as np
import pyarrow as pa
import pytest

import exactbayes as eb
from exactbayes.data.files import locating, sets
from exactbayes.data.files.options import File

COUNTS = "y ~ Poisson(rate)"


@pytest.fixture(params=["arrow", "compiled"])
def fit(tmp_path, request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(sets, "_LONG_SET_ROWS", 0)

    def fit(content, model=COUNTS, by="g", missing="error", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return eb.fit(model, File(path, **options), "Gamma(1, rate=1)", by=by, missing=missing)

    return fit


def sums(post):
    """The rows and the sum of y, by group."""
    n, total = post.statistics["n"], post["rate"].shape - 1
    if not post.by:
        return n, total
    return dict(zip(post.groups, zip(n, total, strict=True), strict=True))


CLEAN = {"a": (2, 1239), "é": (1, 7)}


@pytest.mark.parametrize(
    "content",
    [
        "g,y\r\na,1234\né,7\ra,5",
        "\n,\n G , Y \n\na,1234\n,\n \t\né,\xa07\na,+5\n\x1a",
        "g,y\n---,---\na,1234\n=====\n\ufeffG,y\né,7\ng,y\na,5\n",
        "g,y\na,1234,\né,7,\na,5,\n",
        "g,y,\na,1234,\né,7\na,5,,\n",
        ",g,n,y,n,\n1,a,x,1234,,\n2,é,{},7\n3,a,,5,,z\n",
        'g,n,y\na,5" pipe,1234\né,"big" one,7\na,"open,5\n',
        'g,y,n\na,1234,"open\né,7,x\na,5,"again\n',
        'g,y,n\na,1234,"x\nb,c,y"\n "é" , "7" ,"""\n"\na,5,""\n',
        'g;y;"a, b, c"\na;1234;1,5\né;7;\na;5;\n',
        "g;y;a, b, c, d\na;1234;x\né;7;x\na;5;x\n",
        "g,y,n\na,1234,\udce9\né,7,\udcff,\na,5,x\n".encode(errors="surrogateescape"),
        gzip.compress("g\ty\na\t1234\né\t7\na\t5\n".encode(), mtime=0),
    ],
)
def test_the_clean_result(fit, content):
    assert sums(fit(content)) == CLEAN


TABLE = "g,y\na,1234\né,7\na,5\n"


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (TABLE.encode("cp1252"), "line 3.*--encoding", {"encoding": "cp1252"}),
        (TABLE.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (TABLE.encode("utf-16-be"), "--encoding", {"encoding": "utf-16-be"}),
        ('Sales, "2024\n\n' + TABLE, "--skip-rows 2", {"skip_rows": 2}),
        ("Sales, all\n" + TABLE.replace(",", ";"), "--skip-rows 1", {"skip_rows": 1}),
        (TABLE.replace(",", ":"), "--delimiter", {"delimiter": ":"}),
        ("g;y\na;1234,0\né;7\na;5\n", "--decimal ','", {"decimal": ","}),
        ('g,y\na,"1,234"\né,7\na,5\n', "--decimal ','.*--thousands ','", {"thousands": ","}),
        ("g;y\na;1.234\né;7\na;5\n", "--thousands '.'", {"thousands": "."}),
        ("g;y\na;1.234,0\né;7\na;5\n", "--thousands '.'", {"thousands": "."}),
        ("g;y\na;1\u202f234\né;7\na;5\n", "--thousands ' '", {"thousands": " "}),
        (TABLE + "Total,1246\n\n", "totals row.*--skip-footer 1", {"skip_footer": 1}),
        (TABLE + ",1246\n", "totals row.*--skip-footer 1", {"skip_footer": 1}),
        (TABLE + "Yhteensä,1246\n", "totals row", {"totals_row": "last"}),
        (TABLE + "Grand total:,2000\n", "totals row", {"skip_footer": 1}),
        (TABLE + "Total,1246\n\nSource: us\n", "--skip-footer 2", {"skip_footer": 2}),
        (TABLE + "Made by us, today, here\n", "--skip-footer", {"skip_footer": 1}),
        (TABLE.replace("\n", "\nAll,1246\n", 1), "--totals-row first", {"totals_row": "first"}),
    ],
)
def test_a_refusal_names_an_option_that_works(fit, content, message, options):
    with pytest.raises(eb.DataError, match=message):
        fit(content)
    assert sums(fit(content, **options)) == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        "g,y\na,1\nb,2\nTotal,3\n",
        "g,y\na,1\nb,2\n,3\n",
        "g,y\n,3\na,1\nb,2\n",
        "g,y\na,1\na,2\na Total,3\nb,4\nb,1\n",
    ],
)
def test_totals_are_noticed_without_by(fit, content):
    with pytest.raises(eb.DataError, match="looks like a totals row"):
        fit(content, by=None)
    assert fit(content, by=None, totals_row="none").statistics["n"] == content.count("\n") - 1


@pytest.mark.parametrize(
    "content",
    ["y\n1\n2\n3\n", "g,y\na,10\nb,20\nc,30\n", "g,y\nShell,9\nBP,4\nTotal,6\n", "g,y\nTotal,3\n"],
)
def test_ordinary_rows_are_not_taken_for_totals(fit, content):
    assert fit(content, by=None).statistics["n"] == content.count("\n") - 1


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("g;y;x\na;1.234;0,5\n", {}, "decimal point or a thousands"),
        ("g;y\na;1.000\na;2.000\n", {}, "decimal point or a thousands"),
        ("g;y\na;1.234\na;2,5\n", {"decimal": ","}, "'1.234' is text.*--thousands"),
        ('g,y\na,"12,34"\n', {"thousands": ","}, "'12,34' is text"),
        ("g,y,n\na,5,\na,1,234,\n", {}, "line 3.*does not have the same fields"),
        ('g,y,n\na,1,"x\nb,2,y\nc,3,4"\n', {}, "line 2.*stray quotes"),
        ('g,y,n\n\na,1,"x\ny"\n\na,-1,z\n', {}, "line 6, data row 4: y = -1"),
        ('g,n,y\na,x,1\nb,",2\nc,",4\nd,y,5\n', {}, "line 3.*ditto marks"),
        ('g,y,n\na,1,"x\nb,NA,5"\n', {}, "line 2.*stray quotes"),
        ('g,m,n,y,z\na,x,x,1,2\nb,",",3,4\n', {}, "line 3.*ditto marks"),
        ("g;y\na;1.234\na;2.345\n", {}, "line 2.*decimal point or a thousands"),
        ("g\ty\tx\na\t1.234\t0,5\n", {}, "decimal point or a thousands"),
        ('"g"\t"y"\n"1"\t"a"\t1\n"2"\t"b"\t2\n', {}, "write.table.*write.csv"),
        ('"g" "y"\n"1" "a" 1\n"2" "b" 2\n', {}, "write.table.*write.csv"),
        ('"g" "y"\n"Fiat 128" "a" 1\n"b" "b" 2\n', {"delimiter": " "}, "write.table"),
        ("g,Y,Y \na,1,2\n", {}, "same name"),
    ],
)
def test_what_is_ambiguous_is_refused(fit, content, options, message):
    with pytest.raises(eb.DataError, match=message):
        fit(content, **options)


def test_one_column(fit):
    assert sums(fit("y\n1\n\n2\n", by=None)) == (2, 3)
    assert sums(fit("yy\n1\nyy\n0\n", "yy ~ Poisson(rate)", by=None)) == (2, 1)
    with pytest.raises(eb.DataError, match=r"line 3.*y = 'y' is text"):
        fit("y\n1\ny\n0\n", by=None)
    assert sums(fit("y\ny\nn\n", by=None)) == (2, 1)
    assert sums(fit("y\n1,0\n2,0\n", by=None, decimal=",")) == (2, 3)
    assert sums(fit("y\n1,000\n2\n", by=None, thousands=",")) == (2, 1002)
    assert fit('y\n1\n""\n', by=None, missing="drop").dropped == 1


def test_a_bad_cell_a_million_rows_down(fit):
    content = "g,y\n" + "a,1\n" * 500_000 + "\n\n" + "a,0\n" * 600_000
    for cell, message in (("x", "y = 'x' is text"), ("-1", "y = -1")):
        with pytest.raises(eb.DataError, match=f"line 1100004, data row 1100003: {message}"):
            fit(content + f"a,{cell}\na,1\n")
    with pytest.raises(eb.DataError, match="row 1: y = 'yes' is text"):
        fit(content.replace("a,1", "a,yes", 1) + "a,2\n")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_any_text_that_the_csv_module_writes_at_any_block_size(fit, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(locating, "_CHUNK", rng.choice([1, 20, 1000]))
    delimiter, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])

    def text():
        return "<" + "".join(rng.choices('ab", ;\t|\né', k=rng.randrange(5))) + ">"

    keys = [text() for _ in range(4)]
    rows = [(text(), rng.choice(keys), rng.randrange(50)) for _ in range(25)]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(
        out := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator=end
    )
    writer.writerows([("note", "g", "y"), *rows])
    footer = rng.randrange(3)
    kept = rows[: len(rows) - footer]
    values = {g: [y for _, key, y in kept if key == g] for _, g, _ in kept}
    expected = {g: (len(y), sum(y)) for g, y in values.items()}
    assert sums(fit(out.getvalue(), skip_footer=footer)) == expected


@pytest.mark.slow
def test_any_bytes_give_a_result_or_a_refusal(fit):
    rng, outcomes = random.Random(0), set()
    pieces = [*(x.encode() for x in '""",,,\n\n\r ;10a-\0\ufeff'), b"\xff", b"a,1\n", b"Total"]
    for _ in range(300):
        content = b"".join(rng.choices(pieces, k=rng.randrange(12)))
        try:
            post = fit(rng.choice([b"g,y\n", b"g,y\na,1\n", b""]) + content, missing="drop")
            outcomes.add(bool(np.sum(post.statistics["n"]) <= 12))
        except eb.ExactBayesError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "zip"},
        {"delimiter": ";;"},
        {"decimal": ",", "thousands": ","},
        {"skip_rows": -1},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(eb.ModelError, match="it must be"):
        File("table.csv", **options)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstd])
def test_compressed_text_is_read_whole_or_refused(fit, pack):
    top, bottom = (pack(x.encode()) for x in ("g,y\na,1234\n", "é,7\na,5\n"))
    assert sums(fit(top + bottom)) == CLEAN
    with pytest.raises(eb.DataError, match=r"cannot read.*damaged"):
        fit(pack(b"g,y\n" + b"".join(b"a,%d\n" % k for k in range(50_000)))[:-30])


@pytest.mark.parametrize("marker", [".", "\\N", "-", "n.a."])
def test_a_missing_marker_is_named_and_then_dropped(fit, marker):
    content = TABLE + f"a, {marker}\n{marker},1\n"
    with pytest.raises(eb.DataError, match="line 5") as refusal:
        fit(content, missing="drop")
    assert f"--na '{marker}'" in str(refusal.value) or marker == "-"
    for na in (marker, ["?", marker]):
        post = fit(content, missing="drop", na=na)
        assert (sums(post), post.dropped) == (CLEAN, 2)
    with pytest.raises(eb.DataError, match=r"line 5.*y is missing"):
        fit(content, na=marker)


def test_a_marker_that_is_a_number(fit):
    post = fit(TABLE + "a,-999\na,-999.0\n", missing="drop", na="-999")
    assert (sums(post), post.dropped) == (CLEAN, 2)


@pytest.mark.parametrize("cell", [2**53 + 1, -(2**53) - 1, 10**23, "9" * 400])
def test_a_whole_number_that_no_float_holds(fit, cell):
    with pytest.raises(eb.DataError, match=r"line 3, data row 2: y = .*more digits than a float"):
        fit(f"g,y\na,1\na,{cell}\na,2\n")


@pytest.mark.parametrize("cell", [2**53, 2**60, "1e23"])
def test_a_large_number_that_loses_nothing(tmp_path, cell):
    (path := tmp_path / "t.csv").write_text(f"y\n{cell}\n")
    assert eb.fit("y ~ Normal(mu, 1)", path)["mu"].mean() == float(cell)


def test_a_column_may_be_a_number_and_a_key(fit):
    post = fit("h,y\n2,1\n10,3\n2,4\n", "y ~ Poisson(rate * h)", by="h")
    assert (post.by, sums(post)) == (("h",), {2: (2, 5), 10: (1, 3)})


def test_a_repeated_header_whose_name_is_a_number(fit):
    assert sums(fit("g,2024\na,1\ng,2024\na,2\n", "`2024` ~ Poisson(rate)")) == {"a": (2, 3)}


@pytest.mark.parametrize("seed", range(5))
def test_the_compiled_cutter_reads_numerals_as_python_does(seed):
    from exactbayes.data.files.cutting import cut

    rng = random.Random(seed)
    for _ in range(300):
        cell = "".join(rng.choices("0123456789" * 4 + "..-e ", k=rng.randrange(19)))
        cell = rng.choice(["", "", "-"]) + cell
        data = rng.choice(['x,{},"a,b"\n', '"",{},"a,b"\n', ',"{}","a,b"\n']).format(cell).encode()
        number, key = (x[0].as_py() for x in cut(data, ",", 3, [1, 2], 1, "."))
        assert key == "a,b"
        assert number == cell or repr(number) == repr(float(cell))
    for data in (b"1,2\n", b"1,2,3,4\n", b"\n", b'1,2,"a\nb"\n', b'1,2,"a""b"\n', b'1,2,"\n'):
        assert cut(b"1,2,3\n" + data, ",", 3, [1, 2], 1, ".") == []


@pytest.mark.parametrize("threads", "12")
@pytest.mark.parametrize("failing", [0, 3])
def test_no_failure_in_a_thread_shortens_the_table(fit, monkeypatch, threads, failing):
    from exactbayes.data.files import reducing

    calls, tidied = iter(range(failing)), reducing.tidied
    monkeypatch.setattr(reducing, "tidied", lambda *x: (next(calls), tidied(*x))[1])
    monkeypatch.setenv("EXACTBAYES_THREADS", threads)
    monkeypatch.setattr(locating, "_CHUNK", 50 if failing else 5000)
    with pytest.raises(RuntimeError, match="StopIteration"):
        fit("g,y\n" + "a,1\n" * 200)
