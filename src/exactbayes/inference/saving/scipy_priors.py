"""SciPy's continuous distributions that have no twin here."""

from typing import Any

import numpy as np
from scipy import stats

from exactbayes.distributions.scipy_bridge.borrowed import Borrowed, is_catalogued
from exactbayes.distributions.scipy_bridge.from_scipy import as_frozen, converted
from exactbayes.errors import quote
from exactbayes.inference.saving.values import (
    FormatError,
    read_nested,
    read_number,
    require,
    typed,
    write_nested,
)

_NEWER = {"Normal": ("mu", "sigma"), "Uniform": ("a", "b"), "Logistic": ()}
# The classes of SciPy's newer interface that wrap another: each one's step, and its numbers.
_STEPS = {
    "ShiftedScaledDistribution": ("affine", ("loc", "scale")),
    "TruncatedDistribution": ("truncate", ("lb", "ub")),
    "OrderStatisticDistribution": ("order_statistic", ("r", "n")),
    "FoldedDistribution": ("abs", ()),
}


def write_scipy(dist: Borrowed) -> dict[str, Any] | None:
    """None for one that the user defined."""
    if dist._arguments is None:
        steps = _write_steps(dist._source)
        return {"kind": "scipy steps", "steps": steps} if steps else None
    source, arguments = dist._source, {k: write_nested(x) for k, x in dist._arguments.items()}
    if type(source) is stats.rv_histogram:
        heights, edges = map(write_nested, dist._source._histogram)
        bars = {"heights": heights, "edges": edges, "density": dist._source._density is not False}
        return {"kind": "histogram", **bars, "parameters": arguments}
    if is_catalogued(source):
        return {"kind": "scipy", "name": source.name, "parameters": arguments}
    return None


def read_scipy(saved: Any) -> Any:
    if saved["kind"] == "scipy steps":
        source = None
        for step in saved["steps"]:
            source = _after(source, step["name"], _numbers(step))
        require(source is not None, "a prior has no steps")
        return converted(source)
    if saved["kind"] == "histogram":
        bars = np.array(read_nested(saved["heights"])), np.array(read_nested(saved["edges"]))
        histogram = stats.rv_histogram(bars, density=typed(saved["density"], bool))
        return converted(histogram(**_numbers(saved)))
    return converted(_family(saved["name"])(**_numbers(saved)))


def _numbers(saved: Any) -> dict[str, float]:
    return {name: read_number(x) for name, x in saved["parameters"].items()}


def _family(name: str) -> Any:
    catalogue = {k: x for k, x in vars(stats).items() if isinstance(x, stats.rv_continuous)}
    require(name in catalogue, f"SciPy has no distribution {quote(name)}")
    return catalogue[name]


def _write_steps(source: Any) -> list[dict[str, Any]] | None:
    def step(name: str, numbers: Any) -> dict[str, Any]:
        return {"name": name, "parameters": {k: write_nested(getattr(source, k)) for k in numbers}}

    kind = type(source).__name__
    if kind == "StandardNormal":
        return [step("Normal", ())]
    if kind in _NEWER:
        return [step(kind, _NEWER[kind])]
    if kind == "CustomDistribution":
        older = as_frozen(source)
        return [step(older[0].name, older[1])] if older and is_catalogued(older[0]) else None
    if kind in _STEPS:
        last = step(*_STEPS[kind])
    elif getattr(source, "_g", None) in (np.exp, np.log):
        last = step(source._g.__name__, ())
    else:
        return None
    before = _write_steps(source._dist)
    return None if before is None else [*before, last]


def _after(source: Any, name: str, numbers: Any) -> Any:
    if source is None:
        build = getattr(stats, name) if name in _NEWER else stats.make_distribution(_family(name))
        return build(**numbers)
    match name:
        case "affine":
            return source * numbers["scale"] + numbers["loc"]
        case "truncate":
            return stats.truncate(source, **numbers)
        case "order_statistic":
            return stats.order_statistic(source, **numbers)
        case "abs":
            return stats.abs(source)
        case "exp":
            return stats.exp(source)
        case "log":
            return stats.log(source)
    raise FormatError(f"there is no step {quote(name)}")
