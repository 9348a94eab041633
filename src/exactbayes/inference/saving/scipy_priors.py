"""SciPy's continuous distributions that have no twin here. `scipy.stats` loads on first use."""

from typing import Any, Self

import numpy as np
import scipy

from exactbayes.distributions.batch import Batch
from exactbayes.distributions.scipy_bridge.borrowed import Borrowed, is_catalogued
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.errors import quote
from exactbayes.inference.saving.distributions import SavedDistribution
from exactbayes.inference.saving.records import FormatError, Numbers, Record, Tagged, one, require

_NEWER = {"Normal": ("mu", "sigma"), "Uniform": ("a", "b"), "Logistic": ()}
# The classes of SciPy's newer interface that wrap another: each one's step, and its numbers.
_STEPS = {
    "ShiftedScaledDistribution": ("affine", ("loc", "scale")),
    "TruncatedDistribution": ("truncate", ("lb", "ub")),
    "OrderStatisticDistribution": ("order_statistic", ("r", "n")),
    "FoldedDistribution": ("abs", ()),
}
_FUNCTIONS = ("exp", "log")


class _FromScipy(Tagged):
    def built(self) -> Any:
        raise NotImplementedError

    def restored(self) -> Any:
        try:
            return without_scipy(self.built())
        except (TypeError, ValueError, NotImplementedError) as error:
            raise FormatError(f"SciPy refuses its prior ({error})") from None


class _Frozen(_FromScipy, SavedDistribution, tag="scipy"):
    name: str
    parameters: dict[str, Numbers]

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        if isinstance(dist, Borrowed) and dist._arguments and is_catalogued(dist._source):
            return cls(dist._source.name, dist._arguments)
        return None

    def built(self) -> Any:
        return _family(self.name)(**_numbers(self.parameters))


class _Histogram(_FromScipy, SavedDistribution, tag="histogram"):
    heights: Numbers
    edges: Numbers
    density: bool
    parameters: dict[str, Numbers]

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        if not isinstance(dist, Borrowed) or type(dist._source) is not scipy.stats.rv_histogram:
            return None
        # SciPy has no public way to the bars, so what is read is checked against the density.
        heights, edges = map(np.array, getattr(dist._source, "_histogram", ([], [])))
        for density in (True, False) if heights.size else ():
            record = cls(heights, edges, density, dist._arguments or {})
            if np.array_equal(record.built().dist.pdf(edges), dist._source.pdf(edges)):
                return record
        return None

    def built(self) -> Any:
        require(self.heights.ndim == self.edges.ndim == 1 <= self.heights.size, "it has no bars")
        bars = scipy.stats.rv_histogram((self.heights, self.edges), density=self.density)
        return bars(**_numbers(self.parameters))


class _Step(Record):
    name: str
    parameters: dict[str, Numbers]

    def after(self, source: Any) -> Any:
        stats, name, numbers = scipy.stats, self.name, _numbers(self.parameters)
        if source is None:
            kind = (
                getattr(stats, name) if name in _NEWER else stats.make_distribution(_family(name))
            )
            return kind(**numbers)
        if name == "affine" and numbers.keys() == {"loc", "scale"}:
            return source * numbers["scale"] + numbers["loc"]
        is_step = name in ("truncate", "order_statistic", "abs", *_FUNCTIONS)
        require(is_step, f"there is no step {quote(name)} with those parameters")
        return getattr(stats, name)(source, **numbers)


class _Steps(_FromScipy, SavedDistribution, tag="scipy steps"):
    steps: list[_Step]

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        is_newer = isinstance(dist, Borrowed) and dist._arguments is None
        return cls(steps) if is_newer and (steps := _steps_to(dist.to_scipy())) else None

    def built(self) -> Any:
        require(self.steps, "a prior has no steps")
        source = None
        for step in self.steps:
            source = step.after(source)
        return source


def _steps_to(source: Any) -> list[_Step]:
    """Empty for a distribution that the user defined."""
    from exactbayes.distributions.scipy_bridge.from_scipy import as_frozen, wrapped_by

    def step(name: str, numbers: Any = ()) -> _Step:
        return _Step(name, {k: np.array(getattr(source, k), float) for k in numbers})

    kind, inner = type(source).__name__, wrapped_by(source)
    if kind == "StandardNormal":
        return [step("Normal")]
    if kind in _NEWER:
        return [step(kind, _NEWER[kind])]
    if kind == "CustomDistribution":
        older = as_frozen(source)
        return [step(older[0].name, older[1])] if older and is_catalogued(older[0]) else []
    if inner is None or not (before := _steps_to(inner)):
        return []
    if kind in _STEPS:
        return [*before, step(*_STEPS[kind])]
    return next(([*before, step(x)] for x in _FUNCTIONS if str(source) == f"{x}({inner})"), [])


def _numbers(parameters: dict[str, Numbers]) -> dict[str, Any]:
    return {name: one(x, name) for name, x in parameters.items()}


def _family(name: str) -> Any:
    family = vars(scipy.stats).get(name)
    is_known = isinstance(family, scipy.stats.rv_continuous)
    require(is_known, f"SciPy has no distribution {quote(name)}")
    return family
