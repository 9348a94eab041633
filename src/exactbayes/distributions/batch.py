"""What every distribution has: named, checked, read-only parameters that share a batch shape."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce, wraps
from operator import getitem
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    NamedTuple,
    NoReturn,
    Self,
    TypeAlias,
    TypeVar,
    cast,
)

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.errors import ModelError, no_attribute, quote
from exactbayes.numerics.arrays import BLOCK, Array, blockwise
from exactbayes.numerics.domains import Domain

Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
Shape: TypeAlias = int | tuple[int, ...]


_Batch = TypeVar("_Batch", bound="Batch")
_Parts = TypeVar("_Parts", bound=Callable[..., tuple["Batch", ...]])

# What other libraries call this one's methods.
_OTHER_NAMES = {
    **dict.fromkeys(("ppf", "quantile", "percentile", "inv_cdf"), "icdf(p)"),
    **dict.fromkeys(("std", "sd", "stddev", "stdev"), "standard_deviation()"),
    **dict.fromkeys(("rvs", "draw", "random", "samples"), "sample(n)"),
    **dict.fromkeys(("ci", "credible_interval", "conf_int"), "interval(level)"),
    **dict.fromkeys(("sf", "survival"), "ccdf(x)"),
    **dict.fromkeys(("log_prob", "logp"), "log_density(x)"),
    "isf": "iccdf(p)",
    "var": "variance()",
    "hpd": "hdi(level)",
}


class Origin(NamedTuple):
    """A distribution's place in a joint one. The joint's members are independent of each other."""

    # The joint distribution, or the posterior.
    whole: Any
    members: tuple[int, ...]
    name: Hashable
    # The part's batch shape at first, and the indices that have picked from it since.
    shape: tuple[int, ...]
    indices: tuple[Any, ...] = ()

    def places(self) -> tuple[Array, Array]:
        """For each element that was picked, its member of the whole and its place in the part."""
        members = np.arange(math.prod(self.members)).reshape(self.members)
        tables = np.broadcast_to(members, self.shape), np.arange(math.prod(self.shape))
        member, place = (reduce(getitem, self.indices, x.reshape(self.shape)) for x in tables)
        return member, place


def joint_parts(marginals: _Parts) -> _Parts:
    """For a method that gives a joint distribution's marginals, which are not independent."""

    @wraps(marginals)
    def marked(joint: "Batch") -> tuple["Batch", ...]:
        return tuple(joint.as_part(dist, k) for k, dist in enumerate(marginals(joint)))

    return cast(_Parts, marked)


class Batch:
    """Subclasses list their parameters in `domains` and pass the values to `__init__`."""

    domains: ClassVar[dict[str, Domain]] = {}
    # How many leading parameters the constructor takes by position.
    positional: ClassVar[int] = 0
    batch_shape: tuple[int, ...]
    # Set on a marginal, so that it is never taken as independent of its siblings.
    origin: Origin | None = None

    def __init__(self, *values: ArrayLike) -> None:
        checked = [
            domain.require(f"{type(self).__name__} parameter {name}", value)
            for (name, domain), value in zip(self.domains.items(), values, strict=True)
        ]
        self._set_parameters([x.copy() if x.ndim else x for x in checked])

    @classmethod
    def unchecked(cls, *values: Any) -> Self:
        """Internal: no checks or copies, for floats that are valid and that nothing will change."""
        instance = cls.__new__(cls)
        instance._set_parameters([_floats(x) for x in values])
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

    def _carrying(self, **attributes: Any) -> Self:
        """A copy with more attributes, since this one may be shared already."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **attributes)
        return twin

    def with_origin(self, origin: Origin | None) -> Self:
        return self._carrying(origin=origin)

    def as_part(self, marginal: _Batch, name: Hashable) -> _Batch:
        origin = self.origin or Origin(self, self.batch_shape, (), self.batch_shape)
        return marginal.with_origin(origin._replace(name=(origin.name, name)))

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
        from exactbayes.distributions.scipy_bridge.conversion import to_scipy

        return to_scipy(self)

    def __getitem__(self, index: Any) -> Self:
        """The distributions at `index` in the batch."""
        if isinstance(index, str):
            raise ModelError(
                f"{quote(index)} is text, and a batch of distributions is indexed by position. "
                f"For a group of a fit, write post.group({quote(index)})[parameter]; for a "
                f"category, marginal({quote(index)})."
            )
        if not self.batch_shape:
            raise TypeError(f"{self!r} is a single distribution, not a batch")
        part = self._at(index)
        if self.origin is None:
            return part
        return part.with_origin(self.origin._replace(indices=(*self.origin.indices, index)))

    def _at(self, index: Any) -> Self:
        return self._with(x[index] for x in self.parameters.values())

    # Hidden from type checkers, which would otherwise accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, name, _OTHER_NAMES)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; build a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        """One group's few numbers should not take a whole posterior to another process."""
        is_whole = self.origin is None or not self.origin.indices or "member" in self.domains
        return vars(self) if is_whole else vars(self) | {"origin": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_parameters(list(self.parameters.values()))

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or not self.domains:
            return other is self
        pairs = ((getattr(self, name), getattr(other, name)) for name in self.domains)
        return all(np.array_equal(x, y) if x.ndim or y.ndim else x == y for x, y in pairs)

    def __hash__(self) -> int:
        values = self.parameters.values()
        return hash((type(self), *[(x + 0.0).tobytes() if x.ndim else float(x) for x in values]))

    def __repr__(self) -> str:
        arguments = [
            ("" if position < self.positional else f"{name}=") + show_parameter(x)
            for position, (name, x) in enumerate(self.parameters.items())
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


NAMED: dict[str, type[Batch]] = {}


def named(kind: type[_Batch]) -> type[_Batch]:
    """Register a distribution that its parameters define, so that it can be a prior as text, and
    be saved. Its name and those in `domains` go into saved files, and so must never change.
    """
    NAMED[kind.__name__] = kind
    return kind


def one_of(owner: type, default: float | None, **given: Any) -> tuple[str, Any]:
    """The one keyword that has a value, among several ways to give a parameter, and that value."""
    used = [(keyword, x) for keyword, x in given.items() if x is not None]
    if len(used) > 1 or (not used and default is None):
        raise ModelError(
            f"{owner.__name__} has {len(used)} of {', '.join(f'{x}=' for x in given)}; they say "
            "the same thing. Give exactly one."
        )
    return used[0] if used else (next(iter(given)), default)


def joint_shape(what: str, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that all of `shapes` broadcast to."""
    if not any(shapes):
        return ()
    if len(distinct := set(shapes) - {()}) == 1:
        return distinct.pop()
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


def _floats(x: Any) -> Array:
    return x if type(x) is np.float64 else np.asarray(x, np.float64)[()]


def show_parameter(x: Array) -> str:
    digits = "{:.12g}".format
    if not x.ndim:
        return digits(x)
    return np.array2string(x, separator=", ", threshold=6, formatter={"float_kind": digits})
