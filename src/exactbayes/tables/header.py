"""The names in files' headers, which a model may spell in another letter case."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Self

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
    exact, folded = [k for k, x in enumerate(names) if x == name], fold(name)
    return exact or [k for k, x in enumerate(names) if fold(x) == folded]


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
