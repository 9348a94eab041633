"""`File`: where a table is, and how it was saved."""

import io
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, get_args

from exactbayes.errors import ModelError, quote

PathLike: TypeAlias = str | os.PathLike[str]
TotalsRow = Literal["first", "last", "none"]


@dataclass(frozen=True)
class File:
    """A file, with the options that say how it was saved. It is accepted wherever a path is.

    Args:
        path: a path, a glob, a folder of Parquet, `"-"` for standard input, or a list of those.
        encoding: of text that is not UTF-8, such as `"cp1252"` or `"utf-16"`.
        delimiter: the character between fields, if the header does not make it plain.
        decimal: the decimal mark, `"."` or `","`.
        thousands: the mark between thousands: `","`, `"."`, `" "` or `"'"`.
        na: one or more markers of a missing value, such as `"."` or `"-999"`.
        skip_rows: how many lines come before the header, blank ones included.
        skip_footer: how many rows at the end are not data, blank ones not included.
        totals_row: `"first"` or `"last"` leaves that row out. `"none"` says that a row which
            looks like totals is data.
        sheet: the name of a workbook's sheet.
    """

    path: PathLike | Sequence[PathLike]
    _: KW_ONLY
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    na: str | Sequence[str] = ()
    skip_rows: int = 0
    skip_footer: int = 0
    totals_row: TotalsRow | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        markers = tuple(self.na) if isinstance(self.na, list | tuple) else (self.na,)
        object.__setattr__(self, "na", markers)
        count = "a whole number, 0 or more"
        for name, is_valid, rule in (
            ("path", are_paths(self.path), "a path, or a list of one or more"),
            ("encoding", _is_encoding(self.encoding), "a name such as 'cp1252' or 'utf-16'"),
            ("delimiter", _is_delimiter(self.delimiter), "one ASCII mark such as ';', or 'tab'"),
            ("decimal", self.decimal in (None, ".", ","), "'.' or ','"),
            ("thousands", self.thousands in (None, *",. '"), "',', '.', ' ' or \"'\""),
            ("thousands", self.thousands != self.decimal_mark, "different from decimal"),
            ("na", all(isinstance(x, str) for x in markers), "text such as '.', or a list of it"),
            ("skip_rows", isinstance(self.skip_rows, int) and self.skip_rows >= 0, count),
            ("skip_footer", isinstance(self.skip_footer, int) and self.skip_footer >= 0, count),
            ("totals_row", self.totals_row in (None, *get_args(TotalsRow)), "first, last or none"),
            ("sheet", isinstance(self.sheet, str | None), "a sheet's name"),
        ):
            if not is_valid:
                raise ModelError(f"{name} = {quote(getattr(self, name))}; it must be {rule}.")

    @property
    def decimal_mark(self) -> str:
        return self.decimal or ("," if self.thousands == "." else ".")


def are_paths(data: object) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, (str, os.PathLike))


def option(name: str, value: object) -> str:
    """An option in a message, as the command and as Python spell it."""
    typed = value if str(value).replace("-", "").isalnum() else repr(value).replace("\\\\", "\\")
    return f"--{name.replace('_', '-')} {typed} (eb.File(path, {name}={value!r}))"


def _is_encoding(name: str | None) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if name is None else name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _is_delimiter(mark: object) -> bool:
    is_character = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
    return mark is None or (is_character and str(mark) not in '"\r\n\0' and not str(mark).isalnum())
