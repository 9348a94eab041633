"""Workbooks, JSON Lines, sets of files, pipes, and headers in another letter case."""

import datetime
import io
import json
import os
import sys

import polars as pl
import pytest
import xlsxwriter

import exactbayes as eb
from exactbayes.data.files.options import File

BERNOULLI = "y ~ Bernoulli(p)"
FORMATS = ["csv", "parquet", "ndjson", "excel"]


@pytest.fixture
def save(tmp_path):
    def save(columns, kind="csv", name="table"):
        path = tmp_path / f"{name}.{'xlsx' if kind == 'excel' else kind}"
        getattr(pl.DataFrame(columns), f"write_{kind}")(path)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "d/m/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for r, row in enumerate(rows):
                    for c, cell in enumerate(row):
                        if isinstance(cell, tuple):
                            sheet.write_formula(r, c, cell[0], None, cell[1])
                        else:
                            sheet.write(r, c, cell)
        return tmp_path / "t.xlsx"

    return workbook


@pytest.mark.parametrize("kind", FORMATS)
def test_keys_stay_as_typed_and_later_files_join_them(save, kind):
    keys = ["007", "1", "1.0", "7", "NA"]
    post = eb.fit(BERNOULLI, save({"g": keys, "y": [1] * 5}, kind), by="g")
    post = post.update(save({"Y": [0, 0], "G": [7, 1]}, kind, "later"))
    assert (post.groups, list(post.statistics["n"])) == (keys, [1, 2, 1, 2, 1])


@pytest.mark.parametrize(("first", "later"), [(["007", "7"], [7]), ([7], ["007", "7"])])
def test_labels_of_a_later_file_join_too(save, first, later):
    post = eb.fit("c ~ Categorical(p)", save({"c": first})).update(save({"c": later}))
    assert (post["p"].labels, list(post["p"].alpha)) == (("007", "7"), [1.5, 2.5])


@pytest.mark.parametrize("kind", FORMATS)
def test_another_letter_case(save, kind):
    columns = {"y": [1.5, 4.0, 2.0], "n": [1.0, 2.0, 0.5], "g": list("aab"), "w": [1, 2, 1]}
    path = save({name.upper(): x for name, x in columns.items()}, kind)
    model = "y ~ Normal(mu, 1 / sqrt(n))"
    post, clean = (eb.fit(model, x, by="g", weights="w") for x in (path, columns))
    assert post.summary().equals(clean.summary())
    assert post.update(path, again=True).summary().equals(clean.update(columns).summary())
    with pytest.raises(eb.DataError, match=r"row 1: y = 1\.5"):
        eb.fit(BERNOULLI, path)


def test_an_undecoded_header_cannot_turn_a_column_into_an_unknown(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("y,écart\n1,2\n".encode("cp1252"))
    with pytest.raises(eb.DataError, match="--encoding"):
        eb.fit("y ~ Normal(mu, écart)", path)
    assert tuple(eb.fit("y ~ Normal(mu, écart)", File(path, encoding="cp1252"))) == ("mu",)


def test_a_set_is_matched_by_name_and_errors_name_the_file(save, tmp_path):
    paths = [save({"g": ["007"], "y": [1]}, name="part")]
    paths += [save({"x": [5], "Y": [0], "g": [7]}, kind, "part2") for kind in FORMATS]
    for data in (paths, tmp_path / "part*", File([str(tmp_path / "**/*2.*"), paths[0]])):
        post = eb.fit(BERNOULLI, data, by="g")
        assert (post.groups, post["p"]) == (["007", "7"], eb.Beta([1.5, 0.5], [0.5, 4.5]))
    with pytest.raises(eb.DataError, match=r"bad\.csv', line 3, data row 2: y = 2"):
        eb.fit(BERNOULLI, [*paths, save({"y": [1, 2]}, name="bad")])
    with pytest.raises(eb.ModelError, match=r"part\.csv' has no column 'x'"):
        eb.fit("y ~ Binomial(x, p)", paths)
    with pytest.raises(eb.DataError, match="no file that matches"):
        eb.fit(BERNOULLI, tmp_path / "none*")


@pytest.mark.parametrize("kind", FORMATS)
def test_standard_input_and_pipes(save, monkeypatch, kind):
    content = save({"y": [1, 0, 1]}, kind).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert eb.fit(BERNOULLI, "-")["p"] == eb.Beta(2.5, 1.5)
    outlet, inlet = os.pipe()
    os.write(inlet, content)
    os.close(inlet)
    assert eb.fit(BERNOULLI, f"/dev/fd/{outlet}")["p"] == eb.Beta(2.5, 1.5)
    os.close(outlet)


def test_a_sheet_of_mixed_cells(workbook):
    rows = [
        [],
        [None, "g", "y", "unused"],
        [None, datetime.date(2024, 1, 2), True, ("=1/0", "#DIV/0!")],
        [],
        [None, 7, " yes "],
        [None, "7", ("=1-1", 0), 1.5],
        [None, 0.25, "1"],
        [None, "x", ("=NA()", "#N/A")],
    ]
    post = eb.fit(BERNOULLI, workbook(data=rows, empty=[]), by="g", missing="drop")
    assert (post.groups, post.dropped) == (["0.25", "2024-01-02", "7"], 1)
    assert post["p"] == eb.Beta([1.5, 1.5, 1.5], [0.5, 0.5, 1.5])


@pytest.mark.parametrize("value", [1.234e-12, 0.123456789012345, 1.234, 1e20])
@pytest.mark.parametrize("decimal", [None, ","])
def test_a_sheet_keeps_every_digit(workbook, value, decimal):
    path = File(workbook(data=[["y"], [value]]), decimal=decimal)
    assert eb.fit("y ~ Normal(mu, 1)", path)["mu"].mean() == value


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (("=1/0", "#DIV/0!"), "'#DIV/0!' is text"),
        (datetime.date(2024, 1, 2), "'2024-01-02' is text"),
        ("1.234", "'1.234' may have a decimal point or a thousands"),
    ],
)
def test_a_bad_cell_has_its_sheet_and_row(workbook, cell, message):
    with pytest.raises(eb.DataError, match=f"sheet 'data', row 4, data row 3: y = {message}"):
        eb.fit("y ~ Normal(mu, 1)", workbook(data=[["y"], [5], [], [cell]]), missing="drop")


def test_several_sheets_need_a_choice(workbook, tmp_path):
    path = workbook(one=[["y"], [1]], two=[["Title"], ["y"], [0], [0]])
    with pytest.raises(eb.DataError, match=r"'one', 'two'.*--sheet"):
        eb.fit(BERNOULLI, path)
    with pytest.raises(eb.DataError, match="--skip-rows 1"):
        eb.fit(BERNOULLI, File(path, sheet="two"))
    assert eb.fit(BERNOULLI, File(path, sheet="two", skip_rows=1))["p"] == eb.Beta(0.5, 2.5)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(eb.DataError, match="not a workbook that opens"):
        eb.fit(BERNOULLI, path)


def test_json_lines_whose_fields_change_far_down(tmp_path):
    start = "".join(json.dumps({"g": 1, "y": 1, "z": k}) + "\n" for k in range(50_000))
    path = tmp_path / "t.jsonl"
    path.write_text(
        start + '\n{"g": 1.10, "y": "no", "z": {"a": []}}\n{"y": true, "g": "1", "n": 1}\n{"g": 2}'
    )
    post = eb.fit(BERNOULLI, path, by="g", missing="drop")
    assert (post.groups, list(post.statistics["n"]), post.dropped) == (["1", "1.10"], [50001, 1], 1)
    for model, message in (
        (BERNOULLI, "line 50004.*y is missing"),
        ("z ~ Poisson(r)", "line 50002.*nested JSON"),
        ("y ~ Normal(mu, n)", "line 1.*n is missing"),
    ):
        with pytest.raises(eb.DataError, match=message):
            eb.fit(model, path)
    path.write_text(start + '{"y": 1\n')
    with pytest.raises(eb.DataError, match=r"line 50001.*not one JSON object"):
        eb.fit(BERNOULLI, path)
