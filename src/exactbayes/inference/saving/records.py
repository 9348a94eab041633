"""What the records of a saved file are made of, and how they become JSON values and back."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar, Union

import msgspec
import numpy as np

from exactbayes.errors import ModelError, quote
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support, checked_support
from exactbayes.formulas.tree import Apply, Expression, Name, Number

_T = TypeVar("_T")

# A number, a list of numbers, or a list of those. JSON has no infinity or NaN, so those are text.
Numbers: TypeAlias = np.ndarray
_Number: TypeAlias = float | Literal["inf", "-inf", "nan"]
# A number, a name, or a list of an operator and its operands.
Tree: TypeAlias = Any


class FormatError(Exception):
    """The document breaks a rule of the format."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise FormatError(complaint)


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """An object in the file. Its fields' names and types are the format, and never change.

    The class method `describing` makes a record of a thing, and `restored` gives the thing back.
    """


class Tagged(Record, tag_field="kind"):
    """A record that says which kind it is."""


class Choice:
    """A place in the file for one of several kinds: each tagged record that inherits from it."""

    __slots__ = ()
    # Gives None for a thing of another kind.
    describing: ClassVar[Callable[..., Any]]
    restored: ClassVar[Callable[..., Any]]

    @classmethod
    def kinds(cls) -> list[type[Self]]:
        if issubclass(cls, Record):
            return [cls]
        return [kind for subclass in cls.__subclasses__() for kind in subclass.kinds()]

    @classmethod
    def first_for(cls, *thing: Any) -> Self | None:
        return next(filter(None, (kind.describing(*thing) for kind in cls.kinds())), None)


class Doubles:
    """A list of finite numbers, which is hashed and printed as a whole."""

    def __init__(self, numbers: Any) -> None:
        self.array = np.ascontiguousarray(numbers, "<f8")
        self.sha256 = hashlib.sha256(self.array.data).hexdigest()


def to_values(record: Record) -> Any:
    return msgspec.to_builtins(record, builtin_types=[Doubles, msgspec.Raw], enc_hook=_from_array)


def _from_array(numbers: Numbers) -> Any:
    if not numbers.ndim:
        return float(numbers) if math.isfinite(numbers) else repr(float(numbers))
    if numbers.ndim == 1 and numbers.size and np.isfinite(numbers).all():
        return Doubles(numbers)
    return list(numbers)


def from_values(values: Any, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(values, kind, dec_hook=_converted)
    except msgspec.ValidationError as error:
        raise FormatError(f"a field is missing or of the wrong form ({error})") from None


def _converted(kind: type, value: Any) -> Any:
    try:
        if issubclass(kind, Choice):
            return msgspec.convert(value, Union[*kind.kinds()], dec_hook=_converted)
        return np.array(msgspec.convert(value, _Number | list[_Number | list[_Number]]), float)
    except msgspec.ValidationError as error:
        raise ValueError(error) from None  # to which msgspec adds the outer part of the path


def count(number: float) -> int:
    """Other programs may write 3 as 3.0."""
    require(number >= 0 and number % 1 == 0, f"{quote(number)} is not a count")
    return int(number)


def shaped(numbers: Numbers, shape: tuple[int, ...], name: str) -> Numbers:
    """From one list, in row-major order."""
    size = math.prod(shape)
    require(numbers.ndim == min(len(shape), 1), f"{name} has the wrong depth of lists")
    require(numbers.size == size, f"{name} has {numbers.size:,} values, not {size:,}")
    return numbers.reshape(shape)


def one(numbers: Numbers, name: str) -> float:
    return float(shaped(numbers, (), name))


class Range(Record):
    lower: Numbers
    upper: Numbers
    integers: bool

    @classmethod
    def describing(cls, support: Support, **more: Any) -> Self:
        return cls(np.array(support.lower), np.array(support.upper), bool(support.integers), **more)

    def restored(self) -> Support:
        return checked_support(one(self.lower, "lower"), one(self.upper, "upper"), self.integers)


class _TreeFormula(Record):
    tree: Tree


Formula: TypeAlias = str | _TreeFormula


def to_formula(expression: Expression) -> Formula:
    """Text, unless the notation has none that reads back as just this formula."""
    with suppress(ModelError):
        if parse_formula(str(expression)) == expression:
            return str(expression)
    return _TreeFormula(to_tree(expression))


def from_formula(formula: Formula) -> Expression:
    return parse_formula(formula) if isinstance(formula, str) else _from_tree(formula.tree)


def to_tree(node: Expression) -> Tree:
    if isinstance(node, Apply):
        return [node.operator, *map(to_tree, node.operands)]
    if isinstance(node, Name):
        return node.name
    return float(node.value) if math.isfinite(node.value) else {"number": repr(float(node.value))}


def _from_tree(tree: Tree) -> Expression:
    match tree:
        case str():
            return Name(tree)
        case [str(operator), *operands] if operands:
            # The parser knows which operators there are, and how many operands each takes.
            sample = Apply(operator, (Name("x"),) * len(operands))
            require(parse_formula(str(sample)) == sample, f"a formula misuses {quote(operator)}")
            return Apply(operator, tuple(map(_from_tree, operands)))
        case {"number": number} | number:
            return Number(one(from_values(number, Numbers), "a formula's number"))
