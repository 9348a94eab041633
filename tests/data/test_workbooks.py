"""Sheets that fastexcel alone would misread or fail on."""

import re
import zipfile

import openpyxl
import pytest
import xlsxwriter

import exactbayes as eb

COUNTS = "y ~ Poisson(r)"
ROWS = [["g", "y", "z"], ["a", 1, 1], ["a", 2, 1], ["b", 4, 1]]


@pytest.fixture
def save(tmp_path):
    def save(rows=ROWS, merges=(), edit=None, **cells):
        book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
        for row in rows:
            book.active.append(row)
        for place, value in cells.items():
            book.active[place] = value
        for merge in merges:
            book.active.merge_cells(merge)
        book.save(path)
        if edit:
            with zipfile.ZipFile(path) as archive:
                parts = {name: archive.read(name).decode() for name in archive.namelist()}
            with zipfile.ZipFile(path, "w") as archive:
                for name, xml in parts.items():
                    archive.writestr(name, re.sub(*edit, xml) if "sheet1" in name else xml)
        return path

    return save


def events(path, **options):
    return eb.fit(COUNTS, path, by="g", **options).statistics["events"].tolist()


@pytest.mark.parametrize("place", ["XFD1048576", "ZX100000", "Z1048576"])
def test_a_stray_far_cell_is_named(save, place):
    with pytest.raises(eb.DataError, match=f"as far as cell {place}"):
        events(save(**{place: "x"}))


def test_far_cells_that_are_empty_or_on_another_sheet(save, tmp_path):
    blank = '<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
    assert events(save(edit=("</sheetData>", blank))) == [3, 4]
    book = openpyxl.load_workbook(path := save())
    book.create_sheet("notes")["XFD1048576"] = book["notes"]["A1"] = "x"
    book.save(path)
    assert events(eb.File(path, sheet="sheet")) == [3, 4]
    book["notes"].sheet_state = "hidden"
    book.save(path)
    assert events(path) == [3, 4]


@pytest.mark.parametrize("place", ["A3", "B3"])
def test_a_formula_with_no_value(save, place):
    with pytest.raises(eb.DataError, match=f"row 3.*formula in cell {place} was never calculated"):
        events(save(**{place: "=1+1"}), missing="drop")
    assert events(save(C3="=1+1")) == [3, 4]


def test_a_formula_that_its_writer_left_at_0(tmp_path):
    def written(*values):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            (sheet := book.add_worksheet()).write_row(0, 0, ["g", "y"])
            for row, value in enumerate(values, 1):
                sheet.write(row, 0, "a")
                sheet.write_formula(row, 1, "=C1+1", None, value)
        return tmp_path / "t.xlsx"

    with pytest.raises(eb.DataError, match="formula in cell B2 was never calculated"):
        events(written(0, 0))
    assert events(written(0, 5)) == [5]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#GETTING_DATA", "#REF!"])
def test_an_error_matters_only_where_it_is_used(save, error):
    assert events(save(C3="#NUM!", edit=("#NUM!", error))) == [3, 4]
    assert events(save(A3="#NUM!", edit=("#NUM!", error)), missing="drop") == [1, 4]
    with pytest.raises(eb.DataError, match=f"row 3.*y = '{error}' is text"):
        events(save(B3="#NUM!", edit=("#NUM!", error)), missing="drop")


@pytest.mark.parametrize("margin", [0, 1])
def test_a_merged_key_belongs_to_each_row(save, margin):
    rows = [["g", "y"], ["a", 1], [None, 2], [None, 3], [], ["b", 5], [None, 6]]
    rows = [[]] * margin + [[None] * margin + row for row in rows]
    merges = ["B3:B6", "B7:B8"] if margin else ["A2:A5", "A6:A7"]
    assert events(save(rows, merges)) == [6, 11]


def test_a_merged_number_is_refused(save):
    with pytest.raises(eb.DataError, match=r"row 3.*cells B2:B3 are merged"):
        events(save(merges=["B2:B3"]), missing="drop")


def test_whole_numbers_that_no_float_holds(save):
    edit = "777", str(2**53 + 1)
    with pytest.raises(eb.DataError, match=r"row 3.*more digits than a float"):
        events(save(B3=777, edit=edit))
    assert str(2**53 + 1) in eb.fit(COUNTS, save(A3=777, edit=edit), by="g").groups


def test_a_sheet_whose_tags_have_a_prefix(save):
    def prefixed(match):
        return match[0] + "x:" if match[0][0] == "<" else "xmlns:x="

    assert events(save(A3=None, merges=["A2:A3"], edit=(r"</?(?=\w)|xmlns=", prefixed))) == [3, 4]
