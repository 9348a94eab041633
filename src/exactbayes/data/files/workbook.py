"""Read one sheet of a workbook with fastexcel. Formulas give the values saved with them."""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.data.files.blocks import TOP_ROWS, Block, Cells, Reader, as_rows, is_filled, mask
from exactbayes.data.files.locating import Located
from exactbayes.data.files.options import option
from exactbayes.errors import listed, quote, suggest

_FAILURES = (
    fastexcel.FastExcelError,
    BadZipFile,
    ElementTree.ParseError,
    LookupError,
    RuntimeError,
)
_FILLED = re.compile(rb'<c\b[^>]*? r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!\s*</c>)')
_MERGED = re.compile(rb'<mergeCell ref="(([A-Z]+)(\d+):[A-Z]+(\d+))"')
# A formula or a long whole number: its reference, column, attributes and saved value.
_SPECIAL = re.compile(
    rb'<c\b(?=[^>]*>\s*(?:<f\b|<v>-?\d{16,}<))(?=[^>]*? r="(([A-Z]+)\d+)")([^>]*)(?<!/)>'
    rb"(?:(?!</c>|<v>).)*+(?:<v>([^<]*)</v>\s*)?</c>",
    re.DOTALL,
)
_ERROR = r"^#(N/A|GETTING_DATA|[A-Z_/0]+[!?])$"
_UNCALCULATED = "\ue000"
# fastexcel holds every cell of the rectangle around the filled ones.
_MOST_EMPTY_CELLS = 5_000_000


class Workbook(Reader):
    def __init__(self, file: Located) -> None:
        self.file, self.doubts_points = file, not (file.options.decimal or file.options.thousands)
        self._merges: list[tuple[bytes, ...]] = []
        try:
            with file.open() as raw:
                self._name, self._book = self._opened(raw.read())
            sheet = self._load("string")
            self._texts: Cells = sheet.to_arrow().columns
        except _FAILURES as error:
            cause = str(error).partition("\n")[0]
            raise file.refusal(
                f"it is not a workbook that opens ({cause}). Save it as xlsx, with no password."
            ) from None
        self.line_noun, skipped = f"sheet {quote(self._name)}, row", file.options.skip_rows
        self._is_filled = np.any([is_filled(x) for x in self._texts] or [[]], axis=0)
        if not self._is_filled[skipped:].any():
            raise file.refusal(f"sheet {quote(self._name)} is empty. A row must name the columns.")
        self._left = sheet.available_columns()[0].absolute_index
        self.first_line = skipped + int(self._is_filled[skipped:].argmax()) + 2
        self.names = next(self.top())[1]

    def _opened(self, content: bytes) -> tuple[str, fastexcel.ExcelReader]:
        archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive and not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise self.file.refusal("it is a zip archive. Unpack it, and give the table inside.")
        if not archive or "xl/workbook.xml" not in archive.namelist():  # xls, xlsb or ods
            book = fastexcel.read_excel(content)
            every = {x: book.load_sheet(x, header_row=None) for x in book.sheet_names}
            return self._choice(
                {k: x.height * (x.visible == "visible") for k, x in every.items()}
            ), book
        index = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {x.get("Id"): re.sub("^/?(xl/)?", "xl/", x.attrib["Target"]) for x in links}
        parts, sizes = {}, {}
        for sheet in index.iterfind("{*}sheets/{*}sheet"):
            link = {key.rpartition("}")[2]: x for key, x in sheet.items()}["id"]
            parts[name := sheet.attrib["name"]] = part = targets[link]
            is_shown = sheet.get("state", "visible") == "visible"
            is_shown = is_shown and bool(re.search(rb"[<:](v|is|f)>", archive.read(part)))
            sizes[name] = archive.getinfo(part).file_size * is_shown
        name = self._choice(sizes)
        is_stale = any(x.get("fullCalcOnLoad") in ("1", "true") for x in index)
        with ZipFile(copy := io.BytesIO(), "w") as mended:
            for part in {x for x in archive.namelist() if x not in parts.values()}:
                mended.writestr(part, archive.read(part))
            mended.writestr(parts[name], self._mended(name, archive.read(parts[name]), is_stale))
        return name, fastexcel.read_excel(copy.getvalue())

    def _choice(self, sizes: Mapping[str, int]) -> str:
        """The size of a sheet that is hidden or empty is 0."""
        if (wanted := self.file.options.sheet) is not None:
            # A workbook's sheets cannot differ only in letter case.
            if not (alike := [name for name in sizes if name.casefold() == wanted.casefold()]):
                advice = suggest(wanted, sizes, "sheets")
                raise self.file.refusal(f"it has no sheet {quote(wanted)}. {advice}")
            return alike[0]
        if len(filled := [name for name in sizes if sizes[name]]) > 1:
            names, example = ", ".join(map(quote, filled)), max(sizes, key=sizes.__getitem__)
            advice = f"Choose one, as in {option('sheet', example)}."
            raise self.file.refusal(f"it has the sheets {names}. {advice}")
        return [*filled, *sizes, ""][0]

    def _mended(self, name: str, xml: bytes, is_stale: bool) -> bytes:
        """The sheet, with text in the cells that fastexcel would misread or fail on."""
        if prefix := re.search(rb"<(\w+:)worksheet", xml[:1000]):
            xml = xml.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
        if cells := _FILLED.findall(xml):
            right = max({x for x, _ in cells}, key=_column)
            far = max(cells, key=lambda x: int(x[1])), next(x for x in cells if x[0] == right)
            if int(far[0][1]) * (_column(right) + 1) > _MOST_EMPTY_CELLS + 20 * len(cells):
                places = listed([*dict.fromkeys(b"".join(x).decode() for x in far)])
                raise self.file.refusal(
                    f"sheet {quote(name)} reaches as far as cell {places}, and is nearly empty on "
                    "the way. Delete what lies outside the table."
                )
        self._merges = _MERGED.findall(xml)
        # A library that writes formulas asks for a recalculation, and saves 0 or nothing.
        special = _SPECIAL.findall(xml) if re.search(rb"<(?:f\b|v>-?\d{16})", xml) else []
        valued = {x[1] for x in special if x[3] not in (b"", b"0")}

        def as_text(cell: re.Match[bytes]) -> bytes:
            place, column, attributes, value = cell.groups(b"")
            if b't="str"' not in attributes and (
                not value or (value == b"0" and is_stale and column not in valued)
            ):
                value = _UNCALCULATED.encode() + place
            elif not re.fullmatch(rb"-?\d{16,}", value):
                return cell[0]
            return b'<c r="%s" t="str"><v>%s</v></c>' % (place, value)

        xml = _SPECIAL.sub(as_text, xml) if special else xml
        return re.sub(rb' t="e"(?=[^<>]*>)', b' t="str"', xml)

    def _load(self, kind: Any) -> fastexcel.ExcelSheet:
        return self._book.load_sheet(self._name, header_row=None, skip_rows=0, dtypes=kind)

    def top(self) -> Iterator[tuple[int, list[str]]]:
        rows = as_rows([column.slice(self.first_line - 2, TOP_ROWS) for column in self._texts])
        return enumerate(rows, self.first_line - 1)

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        # As text, numbers are rounded. As floats, text such as 007 is parsed. As booleans, only
        # text and dates are null, which tells the two apart.
        floats, flags = (self._load(x).to_arrow() for x in ("float", "boolean"))
        start, cells = self.first_line - 1, []
        faults: dict[int, str] = {}
        for place, k in enumerate(columns):
            text, exact = self._texts[k], floats[k].cast(pa.string())
            is_date = pc.and_(flags[k].is_null(), pc.ends_with(text, " 00:00:00"))
            text = pc.if_else(is_date, pc.utf8_slice_codeunits(text, 0, -9), text)
            is_rounded = pc.not_equal(floats[k], pc.floor(floats[k]))
            if is_key := place >= len(columns) - keys:  # an error is no label, so it is missing
                text = pc.if_else(pc.match_substring_regex(text, _ERROR), None, text)
            else:  # an exponent shows that the point is no thousands mark
                is_rounded = pc.or_(is_rounded, pc.greater(pc.abs(floats[k]), 2.0**53))
                exact = pc.replace_substring_regex(exact, "^[^e]*$", r"\0e0")
                exact = pc.replace_substring(exact, ".", self.file.options.decimal_mark)
            text = pc.if_else(
                pc.and_(flags[k].is_valid(), is_rounded).fill_null(False), exact, text
            )
            for row in np.flatnonzero(mask(pc.starts_with(text, _UNCALCULATED)))[
                :TOP_ROWS
            ].tolist():
                faults[row - start] = (
                    f"the formula in cell {text[row].as_py()[1:]} was never calculated. Open the "
                    "workbook in a spreadsheet, recalculate and save it, or write the values."
                )
            for merge, rows in () if is_key else self._merged(k):
                complaint = f"the cells {merge} are merged. Give each row its own number."
                faults |= dict.fromkeys((rows[1:] - start).tolist(), complaint)
            cells.append(self._unmerged(k, text)[start:])
        whole = [self._unmerged(k, column)[start:] for k, column in enumerate(self._texts)]
        rows = np.arange(len(cells[0]))
        yield partial(Block, cells, whole.copy, (len(rows), len(rows)), rows, rows, faults)

    def _merged(self, column: int) -> Iterator[tuple[str, Any]]:
        """Each merge that starts in this column below the header, with its rows that have cells."""
        for merge, letters, top, bottom in self._merges:
            if _column(letters) == self._left + column and int(top) >= self.first_line:
                filled = np.flatnonzero(self._is_filled[int(top) - 1 : int(bottom)])
                yield merge.decode(), int(top) - 1 + filled

    def _unmerged(self, column: int, cells: pa.Array) -> pa.Array:
        """A merged label belongs to each of its rows."""
        sources = np.arange(len(cells))
        for _, rows in self._merged(column):
            sources[rows] = rows[:1]
        return cells.take(sources)


def _column(letters: bytes) -> int:
    return sum(26**k * (code - 64) for k, code in enumerate(reversed(letters))) - 1
