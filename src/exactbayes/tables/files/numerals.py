"""From a column's cells to numbers, with no guess at what a comma or a point means."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.errors import DataError, quote
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.tables.files.blocks import Block, Reader, mask, row_error
from exactbayes.tables.files.options import File, option

_WORDS = (
    dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "null", "none"), np.nan)
    | dict.fromkeys(("true", "t", "yes", "y"), 1.0)
    | dict.fromkeys(("false", "f", "no", "n"), 0.0)
)
_NUMERAL = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))$"
_THOUSANDS = {" ": "[ \xa0\u2009\u202f]", "'": "['’]", ".": r"\.", ",": ","}
POINT_OR_THOUSAND = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


class NumberColumn:
    """Reads one column of one file, and remembers what the earlier blocks showed."""

    def __init__(self, name: str, reader: Reader) -> None:
        self._name, self._reader, self._options = name, reader, reader.file.options
        self._truth_word: DataError | None = None
        self._has_other_numbers = False
        marks_are_given = self._options.decimal or self._options.thousands
        self._point_is_plain = bool(marks_are_given) or reader.delimiter in (None, ",")
        self._doubt: DataError | None = None
        self._has_commas: bool | None = None
        self._has_integers = self._has_fractions = False

    def read(self, block: Block, cells: pa.Array, refuse: Callable[[int, str], DataError]) -> Array:
        def not_a_number(k: int) -> DataError:
            cell = cells[k].as_py()
            advice = _marks_advice(cell, self._options) or "Correct the value."
            return refuse(k, f"{Name(self._name)} = {quote(cell)} is text, not a number. {advice}")

        if (values := _floats(self._plain(cells))) is None:
            index = pc.index_in(pc.ascii_lower(cells), pa.array(list(_WORDS)))
            is_word = mask(index.is_valid())
            numerals = pc.if_else(is_word, None, cells)
            if (values := _floats(plain := self._plain(numerals))) is None:
                plain = pc.replace_substring(plain, "−", "-")
                if (values := _floats(plain)) is None:
                    is_numeral = mask(pc.match_substring_regex(plain, _NUMERAL), True)
                    raise not_a_number(int(is_numeral.argmin()))
            meanings = np.array(list(_WORDS.values()))[index.fill_null(0).to_numpy()]
            values = np.where(is_word, meanings, values)
            if self._truth_word is None and not np.isnan(meanings).all():
                self._truth_word = not_a_number(int(np.isnan(meanings).argmin()))
        # Among other numbers, a stray "no" is a mistake rather than a 0.
        if not self._has_other_numbers:
            self._has_other_numbers = bool(
                np.any((values != 0) & (values != 1) & ~np.isnan(values))
            )
        if self._truth_word and self._has_other_numbers:
            raise self._truth_word
        if not self._point_is_plain:
            self._watch_points(block, cells, values)
        return values

    def _plain(self, cells: pa.Array) -> pa.Array:
        """Without thousands marks and with a decimal point. A misplaced mark spoils the cell."""
        if self._options.thousands:
            mark, point = _THOUSANDS[self._options.thousands], re.escape(self._options.decimal_mark)
            grouped = rf"^[-+−]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}({point}\d*)?$"
            is_grouped = pc.match_substring_regex(cells, grouped)
            cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, mark, ""), cells)
        if self._options.decimal_mark == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return cells

    def _watch_points(self, block: Block, cells: pa.Array, values: Array) -> None:
        """Where semicolons part the fields, 1.234 may be a thousand or so. 0.5 would settle it."""
        has_point = mask(pc.match_substring(cells, "."))
        self._has_integers |= bool(np.any(~has_point & ~np.isnan(values)))
        if not has_point.any():
            return
        if not pc.all(pc.match_substring_regex(cells.filter(has_point), POINT_OR_THOUSAND)).as_py():
            self._point_is_plain, self._doubt = True, None
            return
        self._has_fractions |= bool(np.any(values[has_point] % 1))
        if self._doubt is None:
            k = int(has_point.argmax())
            doubt = point_doubt(self._name, cells[k].as_py())
            self._doubt = row_error(self._reader, block.rows[k], block.lines[k], doubt)
            commas = (pc.match_substring_regex(x, r"^\s*-?[\d.]+,\d+\s*$") for x in block.whole())
            self._has_commas = any(pc.any(x).as_py() for x in commas)

    def finish(self) -> None:
        looks_like_counts = self._has_integers or not self._has_fractions
        if self._doubt and (
            self._has_commas or (self._reader.delimiter == ";" and looks_like_counts)
        ):
            raise self._doubt


def point_doubt(name: str, cell: str) -> str:
    return (
        f"{Name(name)} = {quote(cell)} may have a decimal point or a thousands separator. "
        f"Pass {option('decimal', '.')} or {option('thousands', '.')}."
    )


def _marks_advice(cell: str, options: File) -> str:
    """Which options would make a number of a cell with commas, points or spaces among digits."""
    if not re.fullmatch(r"[-+−]?\d*([.,'’\s]\d+)+([eE][-+]?\d+)?", cell):
        return ""
    marks = [" " if x.isspace() else x.replace("’", "'") for x in re.findall(r"[.,'’\s]", cell)]
    choices = []
    if marks[-1] in ".," and marks.count(marks[-1]) == 1 and marks[-1] != options.decimal_mark:
        choices.append(f"for a decimal mark, pass {option('decimal', marks[-1])}")
    if (
        re.match(r"[-+−]?[1-9]\d{0,2}(\D\d\d)*\D\d{3}(\D|$)", cell)
        and marks[0] != options.thousands
    ):
        choices.append(f"for a thousands separator, pass {option('thousands', marks[0])}")
    advice = "; ".join(choices)
    return advice and f"F{advice[1:]}."


def _floats(cells: pa.Array) -> Array | None:
    with suppress(pa.ArrowInvalid):
        cells[:64].cast(pa.float64())  # a cast is slow to fail on every cell
        values: Array = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return values
    return None
