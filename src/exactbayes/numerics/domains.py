"""Sets of allowed values, shared by the checks on arguments and on rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.errors import ModelError, quote, show_number
from exactbayes.numerics.arrays import Array

# Text that is an integer and nothing more, so that reading it as one loses nothing: not 007.
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")

_LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Domain:
    """`holds` is false for NaN, and uses only what can be compiled."""

    words: str
    holds: Callable[[Any], Any]
    # What a parameter with this domain is integrated over.
    interval: str = "(-inf, inf)"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """This module's own are pickled by name, since a lambda cannot be."""
        name = next((name for name, x in globals().items() if x is self), None)
        return name or super().__reduce_ex__(protocol)

    def require(self, name: str, value: ArrayLike) -> Array:
        """`value` as floats, or a refusal that names its first element outside the domain."""
        numbers = as_floats(name, value)
        allowed = self.holds(numbers)
        if allowed.all() if allowed.ndim else allowed:
            return numbers
        position = np.unravel_index(np.argmin(allowed), allowed.shape)
        where = f"[{', '.join(map(str, position))}]" if position else ""
        raise ModelError(
            f"{name}{where} = {show_number(numbers[position])}; it must be {self.words}."
        )

    def require_one(
        self, name: str, value: ArrayLike, rule: str = "it must be one number"
    ) -> float:
        """The same for a single number. `rule` ends the refusal of an array."""
        if (number := self.require(name, value)).ndim:
            raise ModelError(f"{name} = {quote(value)}; {rule}.")
        return float(number)


def as_floats(name: str, value: ArrayLike) -> Array:
    try:
        if type(value) is float or type(value) is int:
            return np.float64(value)
        given = np.asarray(value)
        if given.dtype.kind in "biufO" and value is not None:
            return given.astype(np.float64, copy=False)[()]
    except (TypeError, ValueError, OverflowError):
        pass
    raise ModelError(f"{name} = {quote(value)}; it must be a number or an array of numbers.")


def _is_count(x: Any) -> Any:
    if isinstance(x, np.ndarray) and x.dtype.kind in "biu":
        return x >= 0
    floor = np.floor(x) if isinstance(x, float | np.ndarray) else x.floor()
    return (x >= 0) & (x <= _LARGEST) & (floor == x)


NUMBER = Domain("a number", lambda x: x == x)
REAL = Domain("a finite number", lambda x: (x >= -_LARGEST) & (x <= _LARGEST))
POSITIVE = Domain("finite and above 0", lambda x: (x > 0) & (x <= _LARGEST), "(0, inf)")
NON_NEGATIVE = Domain("finite and at least 0", lambda x: (x >= 0) & (x <= _LARGEST), "(0, inf)")
COUNT = Domain("a whole number, at least 0", _is_count, "0..inf")
BINARY = Domain("0 or 1 (false or true)", lambda x: (x == 0) | (x == 1))
PROBABILITY = Domain("between 0 and 1", lambda x: (x >= 0) & (x <= 1), "(0, 1)")
LEVEL = Domain("strictly between 0 and 1, such as 0.95", lambda x: (x > 0) & (x < 1))
EXACT_COUNT = Domain("a whole number from 0 to 2**52", lambda x: _is_count(x) & (x <= 2.0**52))
