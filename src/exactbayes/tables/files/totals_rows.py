"""Refuse a row that sums the others, since it would count them all twice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from exactbayes.errors import quote
from exactbayes.numerics.arrays import Array
from exactbayes.tables.files.blocks import Block, Cells, Reader, as_rows, mask, row_error, trimmed
from exactbayes.tables.files.options import option

_TOTAL = re.compile(r"\W*((.* )?(sub-?)?total(s|e|es|t)?|totals? .*)\W*", re.IGNORECASE)
_ONLY_TOTAL = re.compile(r"\W*(grand |sub-?)?totals?\W*", re.IGNORECASE)
_SUMMARY = re.compile(
    r"\W*(sum|summe|summa|suma|somme|gesamt\w*|insgesamt|totaal|all|overall|average|mean|合計|合计"
    r"|итого)\W*",
    re.IGNORECASE,
)
_ROUNDING = 1e-3
# Fewer rows, a smaller sum or fewer significant digits than this may add up by chance.
_FEWEST_TERMS, _SMALLEST_SUM, _FEWEST_DIGITS = 4, 10, 4


@dataclass(frozen=True)
class _Sums:
    """Of some rows, with a value for each numeric column."""

    total: Array
    count: Array
    nonzero: Array

    @classmethod
    def of(cls, columns: Sequence[Array]) -> "_Sums":
        known = [x[~np.isnan(x)] if np.isnan(x.sum()) else x for x in columns]
        return cls(*(np.array([*map(f, known)], float) for f in (np.sum, len, np.count_nonzero)))

    def plus(self, other: "_Sums", sign: int = 1) -> "_Sums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Sums(*(a + sign * b for a, b in pairs))


@dataclass(frozen=True)
class _Row:
    row: int
    line: int
    values: Array
    label: str | None  # a word such as Total, which the rows around it do not have
    has_gap: bool  # whether it lacks a cell that the rows around it all have
    has_number: bool
    is_complete: bool  # in the columns that are used
    largest: Array  # of the rows around it


class TotalsWatch:
    """Looks at the first and last rows with numbers, and the first that says "total"."""

    def __init__(self, reader: Reader, numeric_columns: int, drops_incomplete: bool) -> None:
        self._drops_incomplete = drops_incomplete
        self._reader, self._sums = reader, _Sums.of([np.zeros(0)] * numeric_columns)
        self._first: _Row | None = None
        self._last: tuple[Block, Sequence[Array], int] | None = None
        self._rows_after = 0

    @np.errstate(all="ignore")
    def see(self, block: Block, columns: Sequence[Array]) -> None:
        is_empty = np.all([np.isnan(x) for x in columns], 0) if columns else np.zeros(len(block))
        if is_empty.all():
            self._rows_after += len(block)
            return
        self._rows_after = int(is_empty[::-1].argmin())
        self._last = block, columns, len(block) - 1 - self._rows_after
        if self._first is None:
            self._first = self._row(block, columns, int(is_empty.argmin()))
            self._refuse_subtotal(block, columns)
        self._sums = self._sums.plus(_Sums.of(columns))

    def _refuse_subtotal(self, block: Block, columns: Sequence[Array]) -> None:
        """Subtotals follow each group, so the first is near the top."""
        mentions = [pc.match_substring(pc.ascii_lower(x), "total") for x in block.whole()]
        k = int(np.any([*map(mask, mentions)], 0).argmax())
        if not (0 < k < len(block) - 1 - self._rows_after):
            return
        row, above = self._row(block, columns, k, lone=False), _Sums.of([x[:k] for x in columns])
        is_telling = np.abs(row.values) >= _SMALLEST_SUM
        is_telling |= bool(re.search(r"sub|\w total", row.label or "", re.IGNORECASE))
        if row.label and np.any(_match(row.values, above.total) & (above.nonzero > 1) & is_telling):
            self._refuse(row, "Remove the totals and subtotals")

    @np.errstate(all="ignore")
    def finish(self) -> None:
        if self._first is None or self._last is None:
            return
        if self._is_totals(last := self._row(*self._last)):
            footer = self._reader.file.options.skip_footer + self._rows_after + 1
            self._refuse(last, f"Leave it out with {option('skip_footer', footer)}")
        if self._is_totals(self._first):
            self._refuse(self._first, f"Leave it out with {option('totals_row', 'first')}")

    def _row(self, block: Block, columns: Sequence[Array], k: int, lone: bool = True) -> _Row:
        whole, label, has_gap = block.whole(), None, False
        cells = _cells(whole, k)
        for column, cell in zip(whole, cells, strict=True):
            if _is_label(cell) or not cell:
                is_alone = mask(pc.equal(trimmed(column), cell), not cell).sum() == 1
                label = label or (cell if cell and (is_alone or not lone) else None)
                has_gap |= not cell and is_alone
        largest = np.array([np.nanmax(np.abs(np.delete(x, k)), initial=0) for x in columns])
        # The last block may be too short to judge by.
        is_later = self._first is not None and block.rows[0] > self._first.row
        return _Row(
            int(block.rows[k]),
            int(block.lines[k]),
            np.array([x[k] for x in columns]),
            label,
            has_gap,
            any(re.fullmatch(r"[-+.,]*\d[\d.,]*", x) for x in cells),
            all(_cells(block.cells, k)) and not any(np.isnan(x[k]) for x in columns),
            np.maximum(largest, self._first.largest) if self._first and is_later else largest,
        )

    def _is_totals(self, row: _Row) -> bool:
        values, says_total = row.values, bool(row.label and _ONLY_TOTAL.fullmatch(row.label))
        if self._drops_incomplete and not row.is_complete:
            return False
        if not len(values):
            return says_total and row.has_number
        others = self._sums.plus(_Sums.of(list(values[:, None])), -1)
        if row.label:
            is_sum = _match(values, others.total, _ROUNDING) & (others.count > 1 - says_total)
            is_mean = _match(values, others.total / others.count, _ROUNDING) & (others.count > 2)
            # Totals that are out of date, or that cover other rows too, still exceed every row.
            is_stale = says_total and others.count.min() > 1 and np.all(values > row.largest)
            return bool(is_sum.any() or is_mean.all() or is_stale)
        is_sum = _match(values, others.total, _ROUNDING) & (others.nonzero > 1)
        if not np.all(is_sum | np.isnan(values)):
            return False
        stands_out = (np.abs(values) > 2 * row.largest) & (np.abs(values) >= _SMALLEST_SUM)
        exact = values[_match(values, others.total)]
        digits = sum(
            len(f"{abs(x):.9e}".partition("e")[0].replace(".", "").strip("0")) for x in exact
        )
        terms = others.nonzero[stands_out].sum()
        return bool(row.has_gap or terms >= _FEWEST_TERMS or digits >= _FEWEST_DIGITS)

    def _refuse(self, row: _Row, remedy: str) -> None:
        sign = f"labelled {quote(row.label)}" if row.label else "since it sums the others"
        raise row_error(
            self._reader,
            row.row,
            row.line,
            f"this looks like a totals row, {sign}. {remedy}, or if it is data, pass "
            f"{option('totals_row', 'none')}.",
        )


def may_be_no_data(block: Block, k: int) -> bool:
    """Whether a row has the label of totals, or the gaps of a note."""
    cells = _cells(block.whole(), k)
    return len(cells) == 1 or not all(cells) or any(map(_is_label, cells))


def _cells(columns: Cells, k: int) -> list[str]:
    return as_rows([x[k : k + 1] for x in columns])[0]


def _is_label(cell: str) -> bool:
    return len(cell) <= 60 and bool(_TOTAL.fullmatch(cell) or _SUMMARY.fullmatch(cell))


def _match(values: Array, sums: Array, tolerance: float = 1e-9) -> Array:
    return np.isclose(values, sums, rtol=tolerance, atol=0)
