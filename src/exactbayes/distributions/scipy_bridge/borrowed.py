"""A scalar distribution of SciPy's that has no twin here, behind our interface."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from exactbayes.distributions.base import (
    Continuous,
    Counting,
    Distribution,
    Floats,
    Interval,
    side_by_side,
)
from exactbayes.distributions.batch import show_parameter
from exactbayes.distributions.computed.numerical import Numerical
from exactbayes.distributions.computed.truncation import truncated
from exactbayes.distributions.counts.discrete import tail_reaches
from exactbayes.distributions.scipy_bridge.underflow import LOG_DENSITIES
from exactbayes.errors import AccuracyError
from exactbayes.integration.densities.borders import Borders
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import NUMBER
from exactbayes.numerics.roots import LARGEST_EXACT_INTEGER, first_integer

# The names that SciPy's frozen distributions have for the methods of its newer ones.
_OLDER = {"ccdf": "sf", "icdf": "ppf", "iccdf": "isf", "standard_deviation": "std"}
_LANDMARK_PROBABILITIES = np.array([0.001, 0.1, 0.5, 0.9, 0.999])
_ALL_THAT_COUNTS = 1 - 1e-12


class _Asking(Distribution):
    """One of SciPy's families and its arguments, or one of the newer objects and None."""

    _source: Any
    _arguments: dict[str, Array] | None

    def __init__(self, source: Any, arguments: dict[str, Array] | None) -> None:
        shape = np.broadcast_shapes(*map(np.shape, (arguments or {}).values()))
        vars(self).update(_source=source, _arguments=arguments, batch_shape=shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def parameters(self) -> dict[str, Array]:
        varying = self._arguments if self.batch_shape else None
        return {k: np.broadcast_to(x, self.batch_shape) for k, x in (varying or {}).items()}

    def _with(self, values: Iterable[Array]) -> Self:
        if not self.batch_shape:
            return self
        return type(self)(self._source, dict(zip(self.parameters, values, strict=True)))

    def to_scipy(self) -> Any:
        return self._source if self._arguments is None else self._source(**self._arguments)

    def _ask(self, method: str, *x: Array) -> Any:
        if self._arguments is None:
            return getattr(self._source, method)(*x)
        return getattr(self._source, _OLDER.get(method, method))(*x, **self._arguments)

    def _log_density(self, x: Array) -> Array:
        name = "logpmf" if isinstance(self, Counting) else "logpdf"
        return np.where(np.isinf(x), -np.inf, self._ask(name, x))

    def _tail(self, upper: bool, x: Array) -> Array:
        return np.asarray(self._ask("ccdf" if upper else "cdf", x))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._quantile(False, rng.random(shape))

    def _support(self) -> tuple[Array, Array]:
        lower, upper = self._ask("support")
        return lower, upper

    def _mean(self) -> Array:
        return np.asarray(self._ask("mean"))

    def _standard_deviation(self) -> Array:
        return np.asarray(self._ask("standard_deviation"))

    def _entropy(self) -> Array:
        return np.asarray(self._ask("entropy"))

    def _integrated(self, argument: Array) -> Iterator[tuple[Distribution, Array]]:
        """Each element of the argument, with its member of the batch, tabulated."""
        argument, *values = np.broadcast_arrays(argument, *self.parameters.values())
        single = None if self.batch_shape else self.truncate()
        for k in np.ndindex(argument.shape):
            dist = self._with(x[k] for x in values).truncate() if single is None else single
            yield dist, argument[k]

    def _mode(self) -> Array:
        modes = [dist.mode() for dist, _ in self._integrated(np.zeros(()))]
        return np.reshape(modes, self.batch_shape)

    def _densest(self, level: Array) -> list[Interval]:
        found = [dist.highest_density_region(x) for dist, x in self._integrated(level)]
        return side_by_side(found, np.broadcast_shapes(level.shape, self.batch_shape))

    def _identity(self) -> tuple[Any, ...]:
        """Freezing copies a distribution, so one from SciPy's catalogue is known by its class."""
        if not (self._arguments is not None and is_catalogued(self._source)):
            return id(self._source), repr(self)
        return (
            type(self._source),
            self.batch_shape,
            *(x.tobytes() for x in self._arguments.values()),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Asking) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        if self._arguments is None:
            return " ".join(str(self._source).split())
        name = self._source.name if is_catalogued(self._source) else type(self._source).__name__
        return (
            f"{name}({', '.join(f'{k}={show_parameter(x)}' for k, x in self._arguments.items())})"
        )


class Borrowed(_Asking, Continuous):
    @cached_property
    def _exact_log(self) -> Callable[..., Array] | None:
        is_known = self._arguments is not None and is_catalogued(self._source)
        return LOG_DENSITIES.get(self._source.name) if is_known else None

    def _log_density(self, x: Array) -> Array:
        if self._exact_log is None:
            return super()._log_density(x)
        shapes, (lower, upper) = dict(self._arguments or {}), self._support()
        loc, scale = shapes.pop("loc"), shapes.pop("scale")
        log = self._exact_log((x - loc) / scale, **shapes) - np.log(scale)
        return np.where((x > lower) & (x < upper), log, super()._log_density(x))

    def pdf(self, x: ArrayLike) -> Floats:
        """SciPy's own density, whose last digits would not survive a logarithm and back."""
        if self._exact_log is not None:
            return super().pdf(x)
        at = NUMBER.require("x", x)
        return self._map(lambda part, x: np.where(np.isinf(x), 0.0, part._ask("pdf", x)), at)

    @cached_property
    @np.errstate(all="ignore")
    def _borders(self) -> Borders:
        lower, median, upper = self._ask("icdf", np.array([0.25, 0.5, 0.75]))
        return Borders.of(self._log_density, median, upper - lower)

    def log_floor(self, x: Array) -> Array:
        if self._exact_log is not None or self.batch_shape:
            return super().log_floor(x)
        lower, upper = self._support()
        return np.where((x > lower) & (x < upper), self._borders.floor(x), -np.inf)

    def _quantile(self, upper: bool, p: Array) -> Array:
        try:
            return np.asarray(self._ask("iccdf" if upper else "icdf", p))
        except (ValueError, RuntimeError):  # SciPy's generic root search can fail far in a tail
            found = [dist._quantile(upper, x) for dist, x in self._integrated(p)]
            return np.reshape(found, np.broadcast_shapes(p.shape, self.batch_shape))

    def landmarks(self) -> Array:
        """Only poles. Quadrature cuts a prior at each landmark, and needless cuts spoil it."""
        with np.errstate(all="ignore"):
            places = (self._arguments or {}).get("loc", 0.0), self.median()
            points = np.array([np.broadcast_to(x, self.batch_shape) for x in places])
            return np.unique(points[self._log_density(points) == np.inf])

    def truncate(self, lower: float = -np.inf, upper: float = np.inf) -> Numerical:
        part = truncated(_Signposted(self._source, self._arguments), lower, upper)
        if np.isnan(self.known_log_density(np.array(part.interval(_ALL_THAT_COUNTS)))).any():
            raise AccuracyError(
                f"{part!r} lies where SciPy's density underflows. Give its log density to "
                "from_density, with log=True."
            )
        return part


class BorrowedCounts(_Asking, Counting):
    def landmarks(self) -> Array:
        return np.ravel(self.median())

    def _quantile(self, upper: bool, p: Array) -> Array:
        """Searched for with the tails, since SciPy's own fails below about 1e-16."""

        def reached(k: Array, side: Array, tail: Array, *values: Array) -> Array:
            dist = self._with(values)
            above, below = (tail_reaches(up, dist._tail(up, k), tail) for up in (True, False))
            return np.where(side, above, below)

        side, tail = (p > 0.5) != upper, np.minimum(p, 1 - p)
        least, most = self._support()
        guess = self._mean() + np.where(side, -1, 1) * ndtri(tail) * self._standard_deviation()
        low = np.maximum(least, 1 - LARGEST_EXACT_INTEGER)
        high = np.where(tail > 0, most, low)
        found = first_integer(reached, guess, low, high, side, tail, *self.parameters.values())
        return np.where(tail > 0, found, np.where(side, most, least))


class _Signposted(Borrowed):
    """With landmarks from which a search of the density finds even a narrow, distant peak."""

    def landmarks(self) -> Array:
        return np.append(super().landmarks(), self._ask("icdf", _LANDMARK_PROBABILITIES))


def is_catalogued(source: Any) -> bool:
    """Whether it is the distribution that scipy.stats has under its name, and not a namesake."""
    from scipy import stats

    return type(source) is type(getattr(stats, str(source.name), None))
