"""Record what a declaration does to a row, by handing it surrogates for NumPy's arrays.

A tape holds operations, numbers and the positions of columns. It holds no text of the user's.
"""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# By the name of the ufunc.
CONDITIONS = {
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    *("bitwise_and", "bitwise_or", "invert"),
}
NUMBERS = {
    *("add", "subtract", "multiply", "divide", "power", "negative", "absolute", "floor"),
    *("minimum", "maximum", "sqrt", "exp", "log", "sin", "cos", "tan", "arctan", "gammaln"),
}

# Of atanh(s)/s in s². With |s| ≤ 0.172, the next term is under 1e-18.
_ATANH_SERIES = [1 / k for k in range(21, 0, -2)]


class NotCompiled(Exception):
    """The job or its rows need something that the compiled loop does not do."""


class Step(NamedTuple):
    """An operation on earlier steps. A "column", "spread" or "number" has its own operand."""

    operation: str
    operands: tuple[Any, ...]


class Tape:
    """Equal steps are recorded once, so a term that two statistics share is computed once."""

    def __init__(self) -> None:
        self.steps: dict[Step, int] = {}
        # The places of terms that use a value of their group's, and so need a second pass.
        self.late: set[int] = set()

    def record(self, operation: str, *operands: Any, is_whole: bool = False) -> "Traced":
        place = self.steps.setdefault(Step(operation, operands), len(self.steps))
        return Traced(self, place, is_whole)

    def place(self, term: Any) -> int:
        if isinstance(term, Traced):
            return term.place
        if np.ndim(term):
            raise NotCompiled
        return self.record("number", float(term).hex()).place

    def apply(self, operation: str, *terms: Any) -> "Traced":
        result = self.record(operation, *(operands := [*map(self.place, terms)]))
        if not self.late.isdisjoint(operands):
            self.late.add(result.place)
        return result

    def spread(self, number: int) -> "Traced":
        result = self.record("spread", number)
        self.late.add(result.place)
        return result


class Traced(NDArrayOperatorsMixin):
    """A number or a condition for each row, which NumPy's operators and functions build on."""

    def __init__(self, tape: Tape, place: int, is_whole: bool) -> None:
        self.tape, self.place, self.is_whole = tape, place, is_whole

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *x: Any, **options: Any) -> "Traced":
        name = ufunc.__name__
        # `a += b` asks for its result in a, and then binds a to whatever is returned.
        is_plain = method == "__call__" and all(
            isinstance(y, Traced) for y in options.get("out", ())
        )
        if not is_plain or not (name in NUMBERS or name in CONDITIONS):
            raise NotCompiled
        # Only a condition is changed by a factor of 1, and each use makes a number of it anyway.
        if name == "multiply" and any(isinstance(y, float) and y == 1 for y in x):
            return self
        return _log(self) if name == "log" else self.tape.apply(name, *x)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> "Traced":
        if function is not np.where:
            raise NotCompiled
        return self.tape.apply("where", *args)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise NotCompiled

    def __bool__(self) -> NoReturn:
        raise NotCompiled

    def __getitem__(self, index: tuple[()]) -> "Traced":
        """As `[()]` leaves an array."""
        return self

    def floor(self) -> "Traced":
        return self if self.is_whole else self.tape.apply("floor", self)


def _log(x: Traced) -> Any:
    """log(m · 2^e) = 2 atanh((m − 1)/(m + 1)) + e log 2, within a few roundings.

    The system's log takes one number at a time, and would be most of a loop's work.
    """
    is_tiny = x < 2.0**-1000
    normal = np.where(is_tiny, x * 2.0**100, x)
    exponent = x.tape.apply("exponent", normal) - np.where(is_tiny, 100.0, 0.0)
    mantissa = x.tape.apply("mantissa", normal)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square, series = s * s, _ATANH_SERIES[0]
    for coefficient in _ATANH_SERIES[1:]:
        series = series * square + coefficient
    log = 2.0 * s * series + exponent * math.log(2)
    return np.where(
        (x > 0) & (x < np.inf), log, np.where(x == 0, -np.inf, np.where(x > 0, x, np.nan))
    )
