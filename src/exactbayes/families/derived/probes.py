"""Numerical checks of a likelihood at a few points spread over what each name ranges over."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.support import LIMITS, Support
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Number, names_in, walk
from exactbayes.numerics.arrays import Array

_SHARES = (0.58, 0.23, 0.81, 0.04)
_DISTANCES = (1.6, 0.37, 4.3, 11.2)
_STEPS = (7, 2, 1, 0, 19)


def points_in(support: Support) -> list[float]:
    """Unremarkable points, and 0, where a formula that divides by the name would fail."""
    lower, upper, integers = support
    steps = _STEPS if integers else _DISTANCES
    if math.isfinite(upper - lower) and not integers:
        points = [lower + share * (upper - lower) for share in _SHARES]
    elif math.isfinite(lower):
        points = [min(lower + step, upper) for step in steps]
    elif math.isfinite(upper):
        points = [upper - step for step in steps]
    else:
        points = [step * sign for step, sign in zip(steps, itertools.cycle((1.0, -1.0)))]
    return [*points, 0.0] if lower < 0 < upper else points


def points_near_ends(support: Support) -> list[float]:
    """Points inside an interval that approach each of its ends."""
    width = min(support.upper - support.lower, 1.0)
    return [
        end + inward * width / far if math.isfinite(end) else -inward * far
        for end, inward in ((support.lower, 1.0), (support.upper, -1.0))
        for far in (1e3, 1e6, 1e9)
    ]


def settings(ranges: Iterable[tuple[str, Support]]) -> list[dict[str, float]]:
    """Joint values that take each name through all its points, out of step with the others."""
    points = {name: points_in(support) for name, support in ranges}
    count = max(map(len, points.values()), default=1)
    return [
        {name: x[(k + shift) % len(x)] for shift, (name, x) in enumerate(points.items())}
        for k in range(count)
    ]


def log_density_at(likelihood: Likelihood, values: dict[str, Any]) -> tuple[Array, Array]:
    """The log density, NaN where it is negative, and the size of the terms that it came from."""
    density = evaluate_in_logs(likelihood.density, values)
    return np.where(density.sign > 0, density.log, np.nan), density.bulk


def includes_end(likelihood: Likelihood, end: Expression) -> bool:
    """Whether the density is finite and above 0 at an end, whatever the other names are."""
    with np.errstate(all="ignore"):
        for values in settings((*likelihood.constants, *likelihood.parameters)):
            x = evaluate(end, {**LIMITS, **values})
            log_density, _ = log_density_at(likelihood, {**values, likelihood.variable: x})
            if not (np.isfinite(x) and np.isfinite(log_density)):
                return False
    return True


def probe_rows(likelihood: Likelihood) -> dict[str, Array]:
    ends = likelihood.lower, likelihood.upper
    included = [end for end in ends if includes_end(likelihood, end)]
    rows = []
    for known in settings(likelihood.constants):
        lower, upper, *edges = (evaluate(end, {**LIMITS, **known}) for end in (*ends, *included))
        if lower <= upper:
            points = points_in(Support(lower, upper, likelihood.integers))
            rows += [{**known, likelihood.variable: x} for x in [*points, *edges]]
    names = [likelihood.variable, *dict(likelihood.constants)]
    return {name: np.array([row[name] for row in rows], np.float64) for name in names}


def vanishing_factors(likelihood: Likelihood) -> list[Expression]:
    """The factors without a parameter that can be 0 inside the support, such as indicators."""
    found = []
    with np.errstate(all="ignore"):
        row = None if likelihood.support_depends_on else probe_rows(likelihood)
        for factor in _numerators(likelihood.density):
            names = names_in(factor)
            if likelihood.variable in names and not set(names) & set(likelihood.names):
                switches = any(
                    isinstance(x, Apply) and x.operator in COMPARISONS for x in walk(factor)
                )
                if switches or (row is not None and np.any(evaluate(factor, row) == 0)):
                    found.append(factor)
    return found


def _numerators(node: Expression) -> list[Expression]:
    """The parts that make a product 0. Powers and exponentials could merely underflow."""
    match node:
        case Apply("*", (left, right)):
            return _numerators(left) + _numerators(right)
        case Apply("/" | "sqrt" | "abs" | "neg", (first, *_)) | Apply("**", (first, Number())):
            return _numerators(first)
        case Apply("**" | "exp"):
            return []
    return [node]
