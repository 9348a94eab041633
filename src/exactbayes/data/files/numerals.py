"""From cells to numbers and keys, with no guess at what a comma or a point means."""

import re
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.data.files.blocks import Reader, largest, mask, trimmed
from exactbayes.data.files.locating import ENCODING_ADVICE
from exactbayes.data.files.options import File, option
from exactbayes.data.header import UNDECODED
from exactbayes.data.job import too_many_digits
from exactbayes.errors import RowError, quote
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array

_GAPS = ("", "NA", "N/A", "#N/A", "NaN", "null", "NULL", "None")
WORDS = (
    {gap.lower(): np.nan for gap in _GAPS}
    | dict.fromkeys(("true", "t", "yes", "y"), 1.0)
    | dict.fromkeys(("false", "f", "no", "n"), 0.0)
)
_NUMERAL = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))$"
_THOUSANDS = {" ": "[ \xa0\u2009\u202f]", "'": "['’]", ".": r"\.", ",": ","}
_POINT_OR_THOUSAND = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


def floats_or_codes(cells: pa.Array, column: int, reader: Reader) -> pa.Array:
    """Floats if no cell needs a closer look. This keeps no state, so it may run on any thread."""
    if cells.type == pa.float64():
        return cells
    options = reader.file.options
    has_marks = options.thousands or options.decimal_mark == ","
    is_in_doubt = reader.doubts_points and pc.match_substring(cells, ".").true_count
    if reader.has_plain_name(column) and not is_in_doubt:
        if has_marks or (floats := _floats(cells)) is None:
            known = pc.if_else(pc.is_in(cells, pa.array([*_GAPS, *options.na])), None, cells)
            floats = _floats(_plain(known, options) if has_marks else known)
        if floats is not None and largest(np.asarray(floats)) < 2**53:
            return floats
    return cells.dictionary_encode()


def as_keys(name: str, coded: pa.DictionaryArray, reader: Reader, start: int) -> pa.Array:
    labels = _labels(name, coded, reader, start)
    return coded if labels == coded.dictionary else labels.dictionary_encode().take(coded.indices)


class NumberColumn:
    """Reads one column of one file, and remembers what the earlier blocks showed."""

    def __init__(self, name: str, reader: Reader) -> None:
        self._name, self._reader, self._options = name, reader, reader.file.options
        self._rows, self._has_other_numbers = 0, False
        self._truth_word: RowError | None = None
        # A cell such as 1.234 is in doubt until one such as 0.5 shows a decimal point.
        self.doubt: RowError | None = None
        self._doubts_points = reader.doubts_points
        # The marker -999 covers -999.0 too.
        markers = _plain(pa.array(self._options.na), self._options) if self._options.na else ()
        self._markers = [float(str(x)) for x in markers if re.fullmatch(r"-?\d+\.?\d*", str(x))]

    def read(self, cells: pa.Array) -> Array:
        is_text = cells.type != pa.float64()
        values = self._converted(cells) if is_text else cells.to_numpy(zero_copy_only=False)
        if self._markers:
            values = np.where(np.isin(values, self._markers), np.nan, values)
        # Among other numbers, a stray "no" is a mistake rather than a 0.
        self._has_other_numbers = self._has_other_numbers or bool(
            np.any((np.abs(values) > 0) & (values != 1))
        )
        if self._truth_word and self._has_other_numbers:
            raise self._truth_word
        self._rows += len(values)
        return values

    def _converted(self, coded: pa.DictionaryArray) -> Array:
        """Each distinct cell is looked at once."""
        used = coded.indices.dictionary_encode(null_encoding="encode")  # some rows were left out
        coded = pa.DictionaryArray.from_arrays(used.indices, coded.dictionary.take(used.dictionary))
        cells, codes = _labels(self._name, coded, self._reader, self._rows), used.indices.to_numpy()

        def first(flags: Array) -> tuple[int, str]:
            k = int(flags[codes].argmax())
            return self._rows + k, cells[codes[k]].as_py()

        index = pc.index_in(pc.ascii_lower(cells), pa.array(list(WORDS)))
        plain = _plain(pc.if_else(index.is_valid(), None, cells), self._options)
        if (floats := _floats(plain)) is None:
            raise self._not_a_number(*first(~_are_like(plain, _NUMERAL, True)))
        values = np.asarray(floats)
        for k in np.flatnonzero(np.abs(values) >= 2**53).tolist():
            if re.fullmatch(r"[-+]?\d+", text := plain[k].as_py()) and Decimal(text) != Decimal(
                values[k]
            ):
                raise too_many_digits(
                    first(np.arange(len(cells)) == k)[0], self._name, quote(text)[1:-1]
                )
        meanings = np.array(list(WORDS.values()))[index.fill_null(0).to_numpy()]
        if (is_truth := ~np.isnan(meanings)).any():
            self._truth_word = self._truth_word or self._not_a_number(*first(is_truth))
            # Among digits, a lone column's own name is its header again, and not a yes.
            is_name = mask(pc.equal(pc.ascii_lower(cells), self._name.lower()))
            if len(self._reader.names) == 1 and is_name.any() and not np.isnan(values).all():
                raise self._not_a_number(*first(is_name))
        if self._doubts_points:
            is_doubtful = _are_like(cells, _POINT_OR_THOUSAND)
            if np.any(_are_like(cells, r"\.\d*$") & ~is_doubtful):
                self._doubts_points, self.doubt = False, None
            elif is_doubtful.any() and not self.doubt:
                row, cell = first(is_doubtful)
                self.doubt = RowError(
                    row,
                    f"{Name(self._name)} = {quote(cell)} may have a decimal point or a thousands "
                    f"separator. Pass {option('decimal', '.')} or {option('thousands', '.')}.",
                )
        return np.where(is_truth, meanings, values)[codes]

    def _not_a_number(self, row: int, cell: str) -> RowError:
        marker = f", or if it marks a missing one, pass {option('na', cell)}" * (len(cell) <= 20)
        advice = _marks_advice(cell, self._options) or f"Correct the value{marker}."
        return RowError(row, f"{Name(self._name)} = {quote(cell)} is text, not a number. {advice}")


def _plain(cells: pa.Array, options: File) -> pa.Array:
    """Without thousands marks and with a decimal point. A misplaced mark spoils the cell."""
    cells = pc.replace_substring(cells, "−", "-")
    if options.thousands:
        mark, point = _THOUSANDS[options.thousands], re.escape(options.decimal_mark)
        grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}({point}\d*)?$"
        is_grouped = pc.match_substring_regex(cells, grouped)
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    if options.decimal_mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells


def _labels(name: str, coded: pa.DictionaryArray, reader: Reader, start: int) -> pa.Array:
    """The distinct cells, trimmed. An empty one is null, and so is a marker."""
    labels, file = trimmed(coded.dictionary), reader.file
    if (flags := pc.match_substring(labels, UNDECODED)).true_count:
        for k in np.flatnonzero(mask(flags.take(coded.indices)))[:1].tolist():
            raise RowError(start + k, f"{name} is not {file.encoding} text. {ENCODING_ADVICE}")
    markers = pa.array(["", *(x.strip() for x in file.options.na)])
    return pc.if_else(pc.is_in(labels, markers), None, labels)


def _floats(cells: pa.Array) -> "pa.Array | None":
    with suppress(pa.ArrowInvalid):
        cells[:64].cast(pa.float64())  # a cast is slow to fail on every cell
        return cells.cast(pa.float64())
    return None


def _are_like(cells: pa.Array, pattern: str, if_null: bool = False) -> Array:
    return mask(pc.match_substring_regex(cells, pattern), if_null)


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
