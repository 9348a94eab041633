"""Row terms as DuckDB SQL. They follow NumPy's rules for NaN, and hold no text of the user's."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# A formula's operands are written out once for each use, so deep nesting multiplies the length.
_LONGEST_TERM = 100_000

_NAN, _INFINITY = "'nan'::DOUBLE", "'inf'::DOUBLE"

# By the name of the ufunc. DuckDB raises an error outside a function's domain, so each is guarded.
_NUMBERS = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "power": "pow({0}, {1})",
    "negative": "(- {0})",
    "absolute": "abs({0})",
    "floor": "floor({0})",
    "exp": "exp({0})",
    "arctan": "atan({0})",
    "log": f"CASE WHEN {{0}} > 0 THEN ln({{0}}) WHEN {{0}} = 0 THEN -{_INFINITY} ELSE {_NAN} END",
    "sqrt": f"CASE WHEN {{0}} >= 0 THEN sqrt({{0}}) ELSE {_NAN} END",
    "gammaln": f"CASE WHEN {{0}} = 0 THEN {_INFINITY} ELSE lgamma({{0}}) END",
    "minimum": "CASE WHEN isnan({0}) OR {0} < {1} AND NOT isnan({1}) THEN {0} ELSE {1} END",
    "maximum": "greatest({0}, {1})",
    **{
        name: f"CASE WHEN isfinite({{0}}) THEN {name}({{0}}) ELSE {_NAN} END"
        for name in ("sin", "cos", "tan")
    },
}
_LOGIC = {"bitwise_and": "({0} AND {1})", "bitwise_or": "({0} OR {1})", "invert": "(NOT {0})"}


class NotInSql(Exception):
    """The job needs something that a query cannot do."""


class Sql(NDArrayOperatorsMixin):
    """A number or a condition for each row, which NumPy's operators and functions build on."""

    def __init__(self, text: str, is_condition: bool = False) -> None:
        if len(text) > _LONGEST_TERM:
            raise NotInSql
        self.text, self.is_condition = text, is_condition

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *x: Any, **options: Any) -> "Sql":
        name = ufunc.__name__
        # `a += b` asks for its result in a, and then binds a to whatever is returned.
        if method != "__call__" or not all(isinstance(y, Sql) for y in options.get("out", ())):
            raise NotInSql
        if name in _NUMBERS:
            return Sql(_NUMBERS[name].format(*map(number, x)))
        if name in _LOGIC:
            return Sql(_LOGIC[name].format(*map(condition, x)), True)
        if name in _COMPARISONS:
            return _COMPARISONS[name](*x)
        raise NotInSql

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> "Sql":
        if function is not np.where:
            raise NotInSql
        chosen, then, otherwise = condition(args[0]), *map(number, args[1:])
        return Sql(f"CASE WHEN {chosen} THEN {then} ELSE {otherwise} END")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise NotInSql

    def __bool__(self) -> NoReturn:
        raise NotInSql

    def floor(self) -> "Sql":
        return self.__array_ufunc__(np.floor, "__call__", self)


def number(term: Any) -> str:
    if not isinstance(term, Sql):
        return f"'{float(term)!r}'::DOUBLE"
    return f"{term.text}::DOUBLE" if term.is_condition else term.text


def condition(term: Any) -> str:
    return term.text if isinstance(term, Sql) else str(bool(term))


def _compared(lower: Any, symbol: str, upper: Any) -> Sql:
    """DuckDB puts NaN above every number and equal to itself."""
    text = f"{number(lower)} {symbol} {number(upper)}"
    is_safe = not isinstance(upper, Sql) or (symbol == "=" and not isinstance(lower, Sql))
    return Sql(f"({text})" if is_safe else f"({text} AND NOT isnan({number(upper)}))", True)


_COMPARISONS: dict[str, Callable[[Any, Any], Sql]] = {
    "less": lambda a, b: _compared(a, "<", b),
    "less_equal": lambda a, b: _compared(a, "<=", b),
    "greater": lambda a, b: _compared(b, "<", a),
    "greater_equal": lambda a, b: _compared(b, "<=", a),
    "equal": lambda a, b: _compared(a, "=", b),
    "not_equal": lambda a, b: ~_compared(a, "=", b),
}
