"""What every distribution has: named, checked, read-only parameters that share a batch shape."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import BLOCK, Array, blockwise
from exactbayes.numerics.domains import Domain

Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
Shape: TypeAlias = int | tuple[int, ...]


class Batch:
    """Subclasses list their parameters in `domains` and pass the values to `__init__`."""

    domains: ClassVar[dict[str, Domain]] = {}
    # How many leading parameters the constructor takes by position.
    positional: ClassVar[int] = 0
    batch_shape: tuple[int, ...]

    def __init__(self, *values: ArrayLike) -> None:
        checked = [
            domain.require(f"{type(self).__name__} parameter {name}", value)
            for (name, domain), value in zip(self.domains.items(), values, strict=True)
        ]
        self._set_parameters([x.copy() if x.ndim else x for x in checked])

    @classmethod
    def unchecked(cls, *values: Any) -> Self:
        """Skip the checks and copies, for floats that are valid and that nothing will change."""
        instance = cls.__new__(cls)
        instance._set_parameters([np.asarray(x, np.float64)[()] for x in values])
        return instance

    def _set_parameters(self, values: list[Array]) -> None:
        shape = joint_shape(f"the parameters of {type(self).__name__}", [x.shape for x in values])
        if shape:
            values = [x.view() if x.shape == shape else np.broadcast_to(x, shape) for x in values]
            for x in values:
                x.flags.writeable = False
        vars(self).update(zip(self.domains, values, strict=True), batch_shape=shape)

    @property
    def parameters(self) -> dict[str, Array]:
        """The parameters by name, in the constructor's order."""
        return {name: getattr(self, name) for name in self.domains}

    def _with(self, values: Iterable[Array]) -> Self:
        return self.unchecked(*values) if self.domains else self

    def _map(self, method: Callable[..., Any], *arguments: Array) -> Any:
        """`method(self, *arguments)`, elementwise: quietly, and in threads on a large batch."""
        count = len(arguments)
        shapes = [np.shape(x) for x in arguments]
        shape = joint_shape("the argument and the batch", [self.batch_shape, *shapes])
        if math.prod(shape) <= BLOCK and {self.batch_shape, *shapes} == {shape}:
            with np.errstate(all="ignore"):
                return np.asarray(method(self, *arguments))[()]
        if not self.batch_shape:  # What depends only on the parameters is then found once.
            return blockwise(partial(method, self), *np.broadcast_arrays(*arguments))
        return blockwise(
            lambda *x: method(self._with(x[count:]), *x[:count]),
            *np.broadcast_arrays(*arguments, *self.parameters.values()),
        )

    def draw_shape(self, shape: Shape) -> tuple[int, ...]:
        lengths = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if not all(isinstance(n, int | np.integer) and n >= 0 for n in lengths):
            raise ModelError(
                f"the number of draws is {quote(shape)}; it must be an integer, at least 0, "
                "or a tuple of them. Write 10**6 rather than 1e6."
            )
        return lengths + self.batch_shape

    def to_scipy(self) -> Any:
        """The same distribution as one of SciPy's frozen ones."""
        from exactbayes.interop.scipy_laws import to_scipy

        return to_scipy(self)

    def __getitem__(self, index: Any) -> Self:
        """The distributions at `index` in the batch."""
        if not self.batch_shape:
            raise TypeError(f"{self!r} is a single distribution, not a batch")
        return self._with(x[index] for x in self.parameters.values())

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; build a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_parameters(list(self.parameters.values()))

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or not self.domains:
            return other is self
        return all(np.array_equal(x, getattr(other, name)) for name, x in self.parameters.items())

    def __hash__(self) -> int:
        return hash((type(self), *((x + 0.0).tobytes() for x in self.parameters.values())))

    def __repr__(self) -> str:
        arguments = [
            ("" if position < self.positional else f"{name}=") + _show(x)
            for position, (name, x) in enumerate(self.parameters.items())
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


def joint_shape(what: str, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that all of `shapes` broadcast to."""
    if len(distinct := set(shapes) - {()}) <= 1:
        return max(distinct, default=())
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ModelError(
            f"{what} have shapes {', '.join(map(str, shapes))}, which do not broadcast. "
            "Give them equal lengths, or add an axis, as in x[:, None]."
        ) from None


def generator(rng: Any) -> np.random.Generator:
    """NumPy's generator for a seed; a generator passes through."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ModelError(
            f"rng = {quote(rng)}; it must be None, an integer that is at least 0, "
            "or a NumPy Generator."
        ) from None


def _show(x: Array) -> str:
    digits = "{:.12g}".format
    if not x.ndim:
        return digits(x)
    return np.array2string(x, separator=", ", threshold=6, formatter={"float_kind": digits})
