"""Numbers, arrays and formulas as JSON values, and back."""

import math
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from exactbayes.errors import ModelError, quote
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support, checked_support
from exactbayes.formulas.tree import Apply, Expression, Name, Number
from exactbayes.numerics.arrays import Array

_T = TypeVar("_T")
_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


class FormatError(Exception):
    """The document breaks a rule of the format."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise FormatError(complaint)


def typed(value: Any, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise FormatError(f"{quote(value)} is not of the type that belongs in its place")
    return value


def optional_text(value: Any) -> str | None:
    return None if value is None else typed(value, str)


def read_texts(value: Any) -> list[str]:
    require(set(map(type, typed(value, list))) <= {str}, "a list of text holds something else")
    return typed(value, list)


def read_count(value: Any) -> int:
    count = typed(value, float)
    require(count >= 0 and count.is_integer(), f"{quote(value)} is not a count")
    return int(count)


def write_nested(values: Any) -> Any:
    """A number, or a list for each axis. JSON has no infinity or NaN, so those are text."""
    if np.ndim(values):
        return [write_nested(x) for x in values]
    return float(values) if math.isfinite(values) else repr(float(values))


def read_nested(value: Any) -> Any:
    return [read_nested(x) for x in value] if isinstance(value, list) else read_number(value)


def read_number(value: Any) -> float:
    return typed(_NOT_FINITE.get(value, value) if isinstance(value, str) else value, float)


def write_flat(values: Any) -> Any:
    """One list, in row-major order. It stays an array, which is written without a copy."""
    flat = np.asarray(values, np.float64).ravel()
    return flat if np.isfinite(flat).all() else write_nested(flat)


def read_flat(value: Any, shape: tuple[int, ...], name: str) -> Array:
    size = len(typed(value, list))
    require(size == math.prod(shape), f"{name} has {size:,} values, not {math.prod(shape):,}")
    numbers = value if set(map(type, value)) == {float} else list(map(read_number, value))
    return np.array(numbers, np.float64).reshape(shape)


def write_support(support: Support) -> dict[str, Any]:
    lower, upper = write_nested(support[:2])
    return {"lower": lower, "upper": upper, "integers": bool(support.integers)}


def read_support(saved: Any) -> Support:
    ends = read_number(saved["lower"]), read_number(saved["upper"])
    return checked_support(*ends, typed(saved["integers"], bool))


def write_tree(node: Expression) -> Any:
    if isinstance(node, Apply):
        return [node.operator, *map(write_tree, node.operands)]
    if isinstance(node, Name):
        return node.name
    return float(node.value) if math.isfinite(node.value) else {"number": write_nested(node.value)}


def write_formula(formula: Expression) -> Any:
    """Text, unless the notation has none that reads back as just this formula."""
    with suppress(ModelError):
        if parse_formula(str(formula)) == formula:
            return str(formula)
    return {"tree": write_tree(formula)}


def read_formula(saved: Any) -> Expression:
    return parse_formula(saved) if isinstance(saved, str) else _read_tree(saved["tree"])


def _read_tree(saved: Any) -> Expression:
    if isinstance(saved, str):
        return Name(saved)
    if not isinstance(saved, list):
        return Number(read_number(saved["number"] if isinstance(saved, dict) else saved))
    operator, *operands = saved
    # The parser knows which operators there are, and how many operands each takes.
    sample = Apply(typed(operator, str), (Name("x"),) * len(operands))
    require(parse_formula(str(sample)) == sample, f"a formula misuses {quote(operator)}")
    return Apply(operator, tuple(map(_read_tree, operands)))
