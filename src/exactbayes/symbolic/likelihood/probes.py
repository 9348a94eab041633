"""Unremarkable values of a likelihood's names, at which claims about it are checked."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from exactbayes.errors import ModelError, quote, show_number, suggest
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.support import LIMITS, Support
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import REAL

Point: TypeAlias = Mapping[str, float]
Points: TypeAlias = Mapping[str, Array]

# Multiples of these spread evenly modulo 1, and no two names move in step.
_STRIDES = np.sqrt([2.0, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 41]) % 1
_CANDIDATES = 400


def shares(count: int, stream: int) -> Array:
    """Evenly spread numbers in (0, 1); each stream is a different sequence."""
    return (0.37 * stream + np.arange(1, count + 1) * _STRIDES[stream % _STRIDES.size]) % 1


def spread_over(lower: Any, upper: Any, share: Array) -> Array:
    """Points of moderate size between the ends."""
    distance = 0.6 + 4 * share
    with np.errstate(invalid="ignore"):
        between = lower + (upper - lower) * (0.1 + 0.8 * share)
    above = np.where(np.isfinite(upper), between, lower + distance * np.maximum(1, lower / 8))
    below = np.where(np.isfinite(upper), upper - distance, 5 * share - 2)
    return np.where(np.isfinite(lower), above, below)


def throughout(ranges: Mapping[str, Support]) -> dict[str, Array]:
    """Values of all sizes, from very near one end of each range to very near the other."""
    return {x: _across(span, shares(_CANDIDATES, k)) for k, (x, span) in enumerate(ranges.items())}


def _across(span: Support, share: Array) -> Array:
    far = np.exp(24 * share - 12)
    if np.isfinite(span.upper - span.lower):
        return span.lower + (span.upper - span.lower) * far / (1 + far)
    if np.isfinite(span.lower):
        return span.lower + far
    return span.upper - far if np.isfinite(span.upper) else far - 1 / far


def ends_at(likelihood: Likelihood, at: Mapping[str, Any]) -> tuple[Any, Any]:
    with np.errstate(all="ignore"):
        values = {**LIMITS, **at}
        return evaluate(likelihood.lower, values), evaluate(likelihood.upper, values)


def probes(likelihood: Likelihood, count: int) -> dict[str, Array]:
    """Values of every parameter and constant, for which the support is not empty."""
    counts = names_in(likelihood.lower, likelihood.upper) if likelihood.integers else ()
    at = {}
    for stream, (name, span) in enumerate(likelihood.parameters + likelihood.constants):
        values = spread_over(span.lower, span.upper, shares(_CANDIDATES, stream))
        whole = span.integers or (name in counts and span.upper - span.lower > 2)
        at[name] = np.ceil(values).clip(span.lower, span.upper) if whole else values.round(12)
        if not whole and span.upper - span.lower >= 1:
            at[name] = at[name].round(3)
    lower, upper = ends_at(likelihood, at)
    usable = np.flatnonzero(np.broadcast_to(lower < upper, _CANDIDATES))
    if not usable.size:
        raise ModelError(
            f"the support from {likelihood.lower} to {likelihood.upper} is empty at every value "
            f"tried, such as {show_point(point(at, 0))}. Its lower end must be below its upper."
        )
    return taken(at, np.resize(usable, count))


def observations(likelihood: Likelihood, at: Points, share: Array) -> Array:
    """Points of the support, of moderate size."""
    lower, upper = ends_at(likelihood, at)
    if not likelihood.integers:
        return spread_over(lower, upper, share)
    start = np.where(np.isfinite(lower), lower, np.minimum(-6, upper - 12))
    return np.floor(start + share * (np.minimum(upper - start, 12) + 1))


def log_of(formula: Expression, at: Mapping[str, Any]) -> Array:
    """The logarithm in long double, or NaN where the formula is negative or undefined."""
    with np.errstate(all="ignore"):
        result = evaluate_in_logs(formula, dict(at))
        return np.where((result.sign > 0) | (result.log == -np.inf), result.log, np.nan)


def taken(at: Points, rows: Any) -> dict[str, Array]:
    return {name: values[rows] for name, values in at.items()}


def point(at: Points, row: int) -> dict[str, float]:
    return {name: float(values[row]) for name, values in at.items()}


def show_point(at: Point) -> str:
    return ", ".join(f"{name} = {show_number(value)}" for name, value in at.items())


def checked_point(
    at: Mapping[str, Any], ranges: Mapping[str, Support], needed: tuple[str, ...]
) -> dict[str, float]:
    """A user's values, refused unless each is a known name's and lies in its range."""
    checked = {}
    for name, given in at.items():
        if name not in ranges:
            raise ModelError(
                f"{quote(name)} is not a parameter or a constant. {suggest(name, ranges, 'names')}"
            )
        if np.ndim(number := REAL.require(name, given)):
            raise ModelError(f"{name} = {quote(given)}; it must be a single number.")
        span, value = ranges[name], float(number)
        closed = span.lower <= value <= span.upper and value == math.floor(value)
        if not (closed if span.integers else span.lower < value < span.upper):
            raise ModelError(f"{name} = {show_number(value)}; it must lie in its range, {span}.")
        checked[name] = value
    if missing := [name for name in needed if name not in at]:
        raise ModelError(
            f"{quote(missing[0])} has no value. Pass {missing[0]}=..., "
            f"a number in {ranges[missing[0]]}."
        )
    return checked
