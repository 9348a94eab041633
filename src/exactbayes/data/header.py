"""Which column a name means. Every source of rows has this one rule."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from exactbayes.errors import DataError, ModelError, quote, suggest

# Stands for bytes that are not text, so that they matter only in the cells that are used.
UNDECODED = "\uffff"


class Header(tuple[str, ...]):
    """The columns of a set of files. `require` refuses a name that some file cannot match."""

    require: Callable[[str], None]

    def __new__(cls, names: Iterable[str], require: Callable[[str], None]) -> Self:
        header = super().__new__(cls, names)
        header.require = require
        return header


def matches(name: str, names: Sequence[str]) -> list[int]:
    """The positions of `name`, or failing that, of names that differ only in case or spacing."""
    if name in names:
        return [k for k, x in enumerate(names) if x == name]
    folded = fold(name)
    return [k for k, x in enumerate(names) if fold(x) == folded]


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def position(name: str, names: Sequence[str], table: str = "the table") -> int:
    """Of the one column that `name` means."""
    if not (found := matches(name, names)):
        advice = suggest(name, filter(None, names), "columns")
        raise ModelError(f"{table} has no column {quote(name)}. {advice}")
    if len(found) > 1:
        one, other = (names[k] for k in found[:2])
        raise DataError(
            f"{table} has two columns with the same name, {quote(one)}. Rename one."
            if one == other
            else f"{quote(name)} could be {quote(one)} or {quote(other)} in {table}. "
            "Write it exactly as the header does."
        )
    return found[0]


def positions(
    used: Iterable[str], names: Sequence[str], table: str = "the table"
) -> dict[str, int]:
    """Of each name's column. Two names, such as t and T, may not mean the same one."""
    users: dict[int, str] = {}
    for name in used:
        if (other := users.setdefault(k := position(name, names, table), name)) != name:
            raise ModelError(
                f"{quote(other)} and {quote(name)} would both read the column {quote(names[k])} of "
                f"{table}. Spell them alike if they are one column, or else add the other."
            )
    return {name: k for k, name in users.items()}
