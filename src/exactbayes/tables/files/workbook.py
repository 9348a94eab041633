"""Read one sheet of a workbook with fastexcel. Formulas give the values saved with them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.errors import quote, suggest
from exactbayes.tables.files.blocks import TOP_ROWS, Block, Cells, as_rows, mask, trimmed
from exactbayes.tables.files.locating import Located
from exactbayes.tables.files.numerals import POINT_OR_THOUSAND, point_doubt
from exactbayes.tables.files.options import option

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}


class Workbook:
    delimiter: str | None = None

    def __init__(self, file: Located) -> None:
        self.file = file
        with self._reading():
            self._book = fastexcel.read_excel(file.path.read_bytes())
            sheet = self._chosen_sheet()
            batch, errors = sheet.to_arrow_with_errors()
        self._name, self.line_noun = sheet.name, f"sheet {quote(sheet.name)}, row"
        self._texts: Cells = batch.columns
        self._errors: dict[int, dict[int, str]] = {}
        for error in errors.errors if errors else ():
            code = re.findall(r"\w+", error.detail)[-1]
            row, column = error.offset_position
            self._errors.setdefault(column, {})[row] = _ERRORS.get(code, f"#{code.upper()}!")
        is_filled = np.zeros(len(batch), bool)
        for column in self._texts:
            is_filled |= mask(pc.not_equal(trimmed(column), ""))
        is_filled[: file.options.skip_rows] = False
        if not is_filled.any():
            raise file.refusal(f"sheet {quote(sheet.name)} is empty. A row must name the columns.")
        self._header = int(is_filled.argmax())
        self.names = next(self.top())[1]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self.file.reading():
                yield
        except fastexcel.FastExcelError as error:
            cause = str(error).partition("\n")[0]
            raise self.file.refusal(
                f"it is not a workbook that opens ({cause}). Save it as xlsx, with no password."
            ) from None

    def _load(self, name: str, kind: Any) -> fastexcel.ExcelSheet:
        return self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)

    def _chosen_sheet(self) -> fastexcel.ExcelSheet:
        names, wanted = self._book.sheet_names, self.file.options.sheet
        if wanted is not None:
            # A workbook's sheets cannot differ only in letter case.
            names_like = [name for name in names if name.casefold() == wanted.casefold()]
            if not names_like:
                advice = suggest(wanted, names, "sheets")
                raise self.file.refusal(f"it has no sheet {quote(wanted)}. {advice}")
            return self._load(names_like[0], "string")
        sheets = [self._load(name, "string") for name in names]
        filled = [x for x in sheets if x.width and x.visible == "visible"] or sheets[:1]
        if len(filled) != 1:
            listed = ", ".join(quote(x.name) for x in filled)
            example = option("sheet", max(filled, key=lambda x: x.width * x.height).name)
            raise self.file.refusal(f"it has the sheets {listed}. Choose one, as in {example}.")
        return filled[0]

    def top(self) -> Iterator[tuple[int, list[str]]]:
        rows = as_rows([column.slice(self._header, TOP_ROWS) for column in self._texts])
        return enumerate(rows, self._header + 1)

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        # As text, numbers are rounded. As floats, text such as 007 is parsed. As booleans, only
        # text and dates are null, which tells the two apart.
        with self._reading():
            floats, flags = (self._load(self._name, x).to_arrow() for x in ("float", "boolean"))
        start, cells = self._header + 1, []
        faults: dict[int, str] = {}
        for position, k in enumerate(columns):
            text, is_key = self._texts[k], position >= len(columns) - keys
            is_rounded = pc.and_(flags[k].is_valid(), pc.not_equal(floats[k], pc.floor(floats[k])))
            exact = floats[k].cast(pa.string())
            if not is_key:
                exact = pc.replace_substring(exact, ".", self.file.options.decimal_mark)
                faults |= self._doubts(self.names[k], pc.if_else(flags[k].is_null(), text, None))
            is_date = pc.and_(flags[k].is_null(), pc.ends_with(text, " 00:00:00"))
            text = pc.if_else(is_date, pc.utf8_slice_codeunits(text, 0, -9), text)
            text = pc.if_else(is_rounded.fill_null(False), exact, text)
            # An error is no label, so among keys it stays missing.
            cells.append((text if is_key else self._with_errors(k, text))[start:])
        whole = [self._with_errors(k, column)[start:] for k, column in enumerate(self._texts)]
        rows = np.arange(1, len(cells[0]) + 1)
        yield partial(Block, cells, whole.copy, rows, start + rows, faults)

    def _doubts(self, name: str, texts: pa.Array) -> dict[int, str]:
        """1.234 in a text cell is ambiguous, unless another such as 0.5 settles it."""
        texts = trimmed(texts)
        is_doubtful = mask(pc.match_substring_regex(texts, POINT_OR_THOUSAND))
        has_point = mask(pc.match_substring_regex(texts, r"^[-+]?\d*\.\d+$"))
        if self.file.options.decimal or self.file.options.thousands or any(has_point > is_doubtful):
            return {}
        rows = np.flatnonzero(is_doubtful)[:TOP_ROWS].tolist()
        return {k + 1: point_doubt(name, texts[k].as_py()) for k in rows}

    def _with_errors(self, column: int, cells: pa.Array) -> pa.Array:
        if not (errors := self._errors.get(column)):
            return cells
        return pa.array([errors.get(k, x) for k, x in enumerate(cells.to_pylist())], pa.string())
