"""A user's density, as a formula or a callable, behind one interface that works in logs."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from exactbayes.errors import ModelError, quote
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.log_evaluation import EPSILON, evaluate_in_logs
from exactbayes.formulas.structure import has_waves
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Expression
from exactbayes.integration.densities.landmarks import Landmarks, find_landmarks
from exactbayes.numerics.arrays import Array

# A callable's values below this have begun to lose digits to underflow.
LOG_UNDERFLOW = np.log(1e-300)
# Peaks are sought this far below the highest, in the log: enough for tails of 1e-17.
_SEARCHED_DEPTH = 55.0
_SIGNS_OF_SCALAR_CODE = ("scalar", "ambiguous", "broadcast")
_VECTORISE = (
    "It must be vectorised: use NumPy's functions and np.where, or wrap it in np.vectorize."
)


class Values(NamedTuple):
    # log |f|, possibly in long double. NaN where the arithmetic broke down.
    log: Array
    negative: Array


class Density(ABC):
    """An unnormalised density. It is called with floating-point warnings off."""

    # How to get past a breakdown of its arithmetic.
    advice = "Rescale or shift x."
    # How to make it 0 on part of the support.
    switch = "np.where"
    # Whether it may overflow without a sign, as SciPy's gamma does.
    overflows_silently = False

    @abstractmethod
    def values(self, x: Array) -> Values:
        """At a one-dimensional array of points."""

    def log(self, x: Array) -> Array:
        """The log density at any array. Negative values, once vetted as rounding, count as 0."""
        log, negative = self.values(np.ravel(x))
        return np.where(negative, -np.inf, log).reshape(np.shape(x))

    def landmarks(self, lower: float, upper: float) -> Landmarks:
        """Places that its structure points to."""
        return Landmarks(np.empty(0), np.empty(0))

    def searched(self, lower: float, upper: float) -> Array | None:
        """Points that follow each peak, from a search by bounds. None if there are too many."""
        return np.empty(0)

    def left_float_range(self, x: float) -> bool:
        """Whether a value of 0 or NaN at x came from overflow, underflow or cancellation."""
        return False

    def rounding(self, x: Array) -> Array:
        """The relative error of its values."""
        return np.finfo(np.float64).eps * (1 + np.abs(self.log(x)))


@dataclass(frozen=True)
class FormulaDensity(Density):
    formula: Expression
    advice = "If its terms cancel there, simplify the formula or shift x."
    switch = "a factor such as (x > 0)"

    def values(self, x: Array) -> Values:
        _, sign, log, bulk = np.broadcast_arrays(*evaluate_in_logs(self.formula, {"x": x}), x)[:4]
        cancelled = np.isfinite(log) & (EPSILON * bulk > 1e-9 * np.maximum(np.abs(log), 1))
        return Values(
            np.where(cancelled | np.isnan(sign), np.nan, log), (sign < 0) & np.isfinite(log)
        )

    def left_float_range(self, x: float) -> bool:
        result = evaluate_in_logs(self.formula, {"x": np.array(x)})
        if not np.isnan(result.sign):
            return bool(result.log != -np.inf)
        return _raises_flags(lambda: evaluate(self.formula, {"x": np.float64(x)}))[1]

    def landmarks(self, lower: float, upper: float) -> Landmarks:
        return find_landmarks(self.formula, lower, upper)

    def searched(self, lower: float, upper: float) -> Array | None:
        """A wave has more extremes than `landmarks` keeps, so bounds must find those that count."""
        if not has_waves(self.formula):
            return np.empty(0)
        from exactbayes.integration.formula_kernel import formula_kernel
        from exactbayes.integration.problem import Axis, Problem

        kernel = formula_kernel(self.formula, (("x", Support(lower, upper, False)),))
        regions = Problem({"x": Axis(lower, upper)}, [kernel], 1, _SEARCHED_DEPTH).regions
        if regions is not None and regions.is_open[0]:
            return None
        return np.empty(0) if regions is None else regions.sides("x", {}, np.zeros(1, np.intp))[1]

    def rounding(self, x: Array) -> Array:
        return np.asarray(2e-16 + EPSILON * evaluate_in_logs(self.formula, {"x": x}).bulk, float)


@dataclass(frozen=True)
class CallableDensity(Density):
    function: "UserFunction"
    is_log: bool
    advice = "Pass the density as a formula, or its logarithm with log=True."
    overflows_silently = True

    def values(self, x: Array) -> Values:
        result = self.function(x)
        if self.is_log:
            return Values(result, np.zeros(x.size, bool))
        log = np.log(np.abs(result))
        log[log < LOG_UNDERFLOW] = -np.inf
        return Values(log, (result < 0) & (log > -np.inf))

    def left_float_range(self, x: float) -> bool:
        (value,), flagged = _raises_flags(lambda: self.function(np.array([x])))
        return flagged or (not self.is_log and abs(value) > 0) or self.function.overflows(x)


def _raises_flags(compute: Callable[[], Array]) -> tuple[Array, bool]:
    """The result, and whether NumPy overflowed or underflowed on the way."""
    flags: list[str] = []
    with np.errstate(over="call", under="call", call=lambda kind, _: flags.append(kind)):
        return compute(), bool(flags)


class UserFunction:
    """A vectorised callable, checked on each call. It pickles even if it is a lambda."""

    def __init__(self, function: Callable[[Array], Any]) -> None:
        if isinstance(function, np.vectorize) and not (function.otypes or function.signature):
            # It takes its type from the first result, so a leading 0 would truncate the rest.
            function = np.vectorize(function.pyfunc, otypes=[float])
        self._function = function

    def __getstate__(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(self._function))

    def __setstate__(self, state: bytes) -> None:
        self._function = pickle.loads(state)

    def __call__(self, x: Array) -> Array:
        """NaN wherever Python's own arithmetic, unlike NumPy's, raises instead of overflowing."""
        try:
            return self._checked(x)
        except ArithmeticError:
            if x.size <= 1:
                return np.full(x.shape, np.nan)
        return np.concatenate([self(half) for half in np.array_split(x, 2)])

    def overflows(self, x: float) -> bool:
        """Whether Python's own arithmetic raises at x."""
        try:
            self._checked(np.array([x]))
        except ArithmeticError:
            return True
        return False

    def _checked(self, x: Array) -> Array:
        try:
            result = np.asarray(self._function(x.copy()))
        except (TypeError, ValueError) as error:
            if x.size == 1 or not any(word in str(error) for word in _SIGNS_OF_SCALAR_CODE):
                raise
            raise ModelError(f"the function failed on an array ({error}). {_VECTORISE}") from error
        if result.dtype.kind not in "biuf" or result.shape not in (x.shape, ()):
            raise ModelError(
                f"the function returned {quote(result)} for an array of shape {x.shape}. "
                "It must return one real number for each point."
            )
        # One number may be a constant density, or a sum that was taken over all the points.
        if result.shape != x.shape and x.size > 1:
            for point in (x[:1], x[x.size // 2 :][:1], x[-1:]):
                if not np.array_equal(self._function(point.copy()), result, equal_nan=True):
                    raise ModelError(
                        f"the function returned one number for {x.size:,} points. {_VECTORISE}"
                    )
        return np.broadcast_to(result, x.shape).astype(np.result_type(result, np.float64))
