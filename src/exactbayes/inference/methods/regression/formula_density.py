"""Any formula's posterior density: its value at points, and a ceiling on it over boxes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from exactbayes.errors import ModelError
from exactbayes.formulas import affine
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.intervals import Interval
from exactbayes.formulas.linear import Linear, linear_terms
from exactbayes.formulas.log_form import LogWriter, applied, log_name
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import (
    COMPARISONS,
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    joined,
    names_in,
    substitute,
    walk,
)
from exactbayes.formulas.variation import Variation
from exactbayes.inference.methods.regression.axes import Axis
from exactbayes.inference.methods.regression.priors import Priors
from exactbayes.numerics.arrays import Array, blocks
from exactbayes.priors.design import COUNT, DesignJeffreys

MOST_ROWS = 20_000
_CELLS = 1 << 14
# Which side of a box matters is judged on this many rows.
_FEW_ROWS = 16
# One row at an edge of its support varies without limit, and must not outvote the others.
_STEEP = 30.0
_MOST_FLAGS = 8
_ALONG = np.linspace(0, 1, 5)[:, None]
_CORNERS = np.array([*product((0, 1), repeat=3), (0.5,) * 3]).T[..., None]
_ZERO = Number(0.0)
# A side of a box that spans more than this in asinh is vast, and a prior there may be any float.
_VAST, _LARGEST_LOG = 4.0, 700.0
# Jeffreys's prior gives fits that are worse by D in the log a mass that grows only as a power of D,
# so past this they hold less than e^-20. With fewer rows, an unknown scale could make up for it.
_OUTWEIGHED, _ENOUGH_ROWS = 45.0, 10
_GAMMAS = ("lgamma", "logrising")


class RowFormula(NamedTuple):
    density: Expression
    writer: LogWriter


class _Rows(NamedTuple):
    """Rows that share one formula for the log density."""

    formula: Expression
    columns: dict[str, Array]
    weight: Array


def _folded(node: Expression, writer: LogWriter) -> Expression:
    """Without the factors that a column's 0 or 1 has switched off."""
    if not isinstance(node, Apply):
        return node
    match node.operator, tuple(_folded(x, writer) for x in node.operands):
        case "**", (base, Number(0 | 1 as power)):
            return base if power else ONE
        case "**", (Number(0) as zero, power) if isinstance(power, Name) and writer.never_negative(
            power
        ):
            return zero
        case ("*" | "/", (Number(0) as zero, _)) | ("*", (_, Number(0) as zero)):
            return zero
        case ("+", (Number(0), other)) | ("+" | "-", (other, Number(0))):
            return other
        case operator, operands:
            return applied(operator, *operands)
    raise AssertionError


def _with_flags(node: Expression, columns: dict[str, Array]) -> Expression:
    """Each comparison of columns alone becomes one more column."""
    if not isinstance(node, Apply):
        return node
    if node.operator in COMPARISONS and (names := set(names_in(node))) and names <= set(columns):
        columns[name := f"`flag {node}"] = 1.0 * evaluate(node, columns)
        return Name(name)
    return Apply(node.operator, tuple(_with_flags(x, columns) for x in node.operands))


def _once(node: Expression, known: Collection[str]) -> Expression:
    """With u / (u + v) as 1 / (1 + v / u), since bounds are tight only where u occurs once."""
    if not isinstance(node, Apply):
        return node
    match node.operator, tuple(_once(x, known) for x in node.operands):
        case "/", (top, Apply("+", both)) as operands:
            factors = list(factors_of(top))
            for u, v in (both, both[::-1]):
                if u in factors and not set(names_in(u)) <= set(known):
                    factors.remove(u)
                    below = Apply("+", (ONE, Apply("/", (v, u))))
                    return Apply("/", (joined("*", factors), below))
            return Apply("/", operands)
        case operator, operands:
            return Apply(operator, operands)
    raise AssertionError


def _summands(node: Expression) -> Iterator[Expression]:
    match node:
        case Apply("+", both):
            yield from (x for side in both for x in _summands(side))
        case Apply("-", (left, right)):
            yield from (*_summands(left), *(Apply("neg", (x,)) for x in _summands(right)))
        case Apply("neg", (inner,)):
            yield from (Apply("neg", (x,)) for x in _summands(inner))
        case _:
            yield node


def _linear_parts(node: Expression, known: Collection[str], name: str) -> dict[Expression, Linear]:
    """The largest parts that hold this unknown and are linear in the unknowns."""
    if name not in names_in(node):
        return {}
    if (terms := linear_terms(node, known)) is not None:
        return {node: terms}
    assert isinstance(node, Apply)
    return {k: x for inner in node.operands for k, x in _linear_parts(inner, known, name).items()}


def _with_shifts(part: _Rows, name: str, shifts: Mapping[str, float]) -> _Rows:
    """With `name` standing for itself plus the shifts times the other unknowns."""
    linear = _linear_parts(part.formula, part.columns, name)

    def written(node: Expression) -> Expression:
        if (terms := linear.get(node)) is None:
            if not isinstance(node, Apply):
                return node
            return Apply(node.operator, tuple(map(written, node.operands)))
        moved = {
            k: Apply("-", (terms.get(k, _ZERO), Apply("*", (Number(x), terms[name]))))
            for k, x in shifts.items()
        }
        pairs = (terms | moved).items()
        return joined("+", (x if k is None else Apply("*", (x, Name(k))) for k, x in pairs))

    return part._replace(formula=written(part.formula))


@dataclass(frozen=True, eq=False)
class FormulaDensity:
    parts: list[_Rows]
    priors: Priors
    # Jeffreys's prior of the design, with the rows that it is summed over.
    design: tuple[DesignJeffreys, dict[str, Array]] | None
    # The model's own coefficients are these less `shifts` @ these.
    shifts: Array = field(default_factory=lambda: np.zeros((3, 3)))

    @classmethod
    def of(
        cls,
        formula: RowFormula,
        weight: Array,
        columns: Mapping[str, Array],
        priors: Priors,
        design: DesignJeffreys | None,
    ) -> Self:
        table, which = np.unique(np.column_stack([*columns.values()]), axis=0, return_inverse=True)
        if len(table) > MOST_ROWS:
            raise ModelError(
                f"there are {len(table):,} distinct rows, and the search for every mode of three "
                f"unknowns takes at most {MOST_ROWS:,}. Round the values, or use a regression form."
            )
        weight, own = (
            np.bincount(which.ravel(), weight, len(table)),
            dict(zip(columns, table.T, strict=True)),
        )
        whole = _with_flags(formula.density, own)
        # Rows with a 0 get a formula of their own, since bounds cannot tell that 0 · log 0 is 0.
        flags = [name for name, x in own.items() if np.any(x == 0)][-_MOST_FLAGS:]
        patterns = sum(((own[x] == 0) * 2**k for k, x in enumerate(flags)), np.zeros(len(table)))
        parts = []
        for k in (np.flatnonzero(patterns == x) for x in np.unique(patterns)):
            fixed = {
                name: Number(float(x[k[0]]))
                for name, x in own.items()
                if np.all(x[k] == 0) or np.all(x[k] == 1)
            }
            log = formula.writer.log(_folded(substitute(whole, fixed), formula.writer))
            parts.append(
                _Rows(log, {name: own[name][k] for name in names_in(log) if name in own}, weight[k])
            )
        if design is not None:
            # A block that holds no unknown is a constant.
            unknowns = set(priors.names)
            kept = (
                x
                for x in design.blocks
                if any(unknowns & set(names_in(t.weight, *t.vector)) for t in x.terms)
            )
            design = replace(design, blocks=tuple(kept))
        return cls(
            parts, priors, (design, own | {COUNT: weight}) if design and design.blocks else None
        )

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Where a range has an end, it is felt over a fair part of the range or of the prior."""
        found = []
        for k, axis in enumerate(self.priors.axes()):
            width = self.priors.singles[k].width if k in self.priors.singles else np.inf
            unit = min(np.ptp(axis.ends) / 4, 0.5 if axis.is_logged else width / 4)
            found.append(axis._replace(unit=unit if np.isfinite(unit) else 1.0))
        return tuple(found)

    @cached_property
    def centred(self) -> Self:
        """With an intercept taken at its columns' means, as boxes cannot follow a thin ridge."""
        for k, axis in enumerate(self.axes):
            if not axis.is_plain or axis.is_logged:
                continue
            shifts = {}
            for other in (x.name for x in self.axes if x is not axis and not x.is_logged):
                ratios = self._ratios(other, axis.name, lambda x: [x])
                if ratios.size and abs(ratios.mean()) > ratios.std() > 0:
                    shifts[other] = float(ratios.mean())
            if shifts:
                matrix = np.outer(np.eye(3)[k], [shifts.get(x.name, 0) for x in self.axes])
                parts = [_with_shifts(x, axis.name, shifts) for x in self.parts]
                return replace(self, parts=parts, shifts=matrix)
        return self

    def _ratios(
        self, top: str | None, bottom: str, within: Callable[[Expression], Iterable[Expression]]
    ) -> Array:
        """Of two factors, for each row, in the linear parts that hold `bottom`."""
        found = [np.empty(0)]
        for formula, columns, weight in self.parts:
            for node in within(formula):
                for terms in _linear_parts(node, columns, bottom).values():
                    ratio = Apply("/", (terms.get(top, _ZERO), terms[bottom]))
                    found.append(evaluate(ratio, columns) + 0 * weight)
        ratios = np.concatenate(found)
        return ratios[np.isfinite(ratios)]

    def uncentred(self, mean: Array, root: Array) -> tuple[Array, Array]:
        """Normals along a first axis, in the model's own coordinates."""
        slopes = np.exp([axis.log_slope(u) for axis, u in zip(self.axes, mean.T, strict=True)])
        moved = self.shifts @ (root * slopes.T[..., None])
        return mean - (self.shifts @ self.coefficients(mean.T)).T, root - moved

    @cached_property
    def steps(self) -> list[Array]:
        """For each axis, where a comparison with a column makes the density jump."""
        found = []
        for axis in self.axes:
            others = {x.name for x in self.axes if x is not axis}

            def gaps(formula: Expression, others: set[str] = others) -> Iterator[Expression]:
                for x in walk(formula):
                    is_alone = others.isdisjoint(names_in(x))
                    if isinstance(x, Apply) and x.operator in COMPARISONS and is_alone:
                        yield Apply("-", x.operands)

            places = -self._ratios(None, axis.name, gaps)
            places = axis.position(np.log(places) if axis.is_logged else places)
            found.append(np.unique(places[~np.isnan(places)]))
        return found

    @cached_property
    def rows(self) -> int:
        return sum(x.weight.size for x in self.parts)

    @cached_property
    def cost(self) -> float:
        steps = sum(x.weight.size * sum(1 for _ in walk(x.formula)) for x in self.parts)
        return steps / 4 + 60 * self.rows * bool(self.design) + 60

    def coefficients(self, points: Array) -> Array:
        return np.array([axis.coefficient(u) for axis, u in zip(self.axes, points, strict=True)])

    def _named(self, coefficients: Any) -> dict[str, Any]:
        found = {}
        for axis, x in zip(self.axes, coefficients, strict=True):
            found[axis.name] = affine.step("exp", x) if axis.is_logged else x
            if axis.support[0] >= 0:
                found[log_name(axis.name)] = x if axis.is_logged else affine.step("log", x)
        return found

    def _blocks(self, size: int) -> list[slice]:
        return blocks(size, max(_CELLS // max(self.rows, 1), 4))

    def log(self, points: Array) -> Array:
        at = self.coefficients(points)
        own = at - self.shifts @ at if self.shifts.any() else at
        found = self.priors.log(own) + self._log_design(own)
        found += sum(axis.log_slope(u) for axis, u in zip(self.axes, points, strict=True))
        return np.fmax(found + self._log_likelihood(at), -np.inf)

    def _log_likelihood(self, at: Array) -> Array:
        found = np.zeros(at.shape[1])
        for k in self._blocks(found.size):
            named = self._named(at[:, k, None])
            for formula, columns, weight in self.parts:
                found[k] += (evaluate(formula, named | columns) * weight).sum(axis=-1)
        return found

    def _log_design(self, at: Array) -> Array:
        if self.design is None:
            return 0.0
        design, rows = self.design
        parts = (self._named(at[:, k, None]) for k in self._blocks(at.shape[1]))
        return np.concatenate([design(rows | x) for x in parts])

    @cached_property
    def _split(self) -> tuple[list[_Rows], list[Expression]]:
        """Apart from the rest, each unknown's own terms in gamma functions, which nearly cancel."""
        parts = []
        own: list[list[Expression]] = [[] for _ in self.axes]
        for part in self.parts:
            terms = list(_summands(part.formula))
            for mine, axis in zip(own, self.axes, strict=True):
                alone = [x for x in terms if set(names_in(x)) <= {axis.name, log_name(axis.name)}]
                if any(
                    isinstance(y, Apply) and y.operator in _GAMMAS for x in alone for y in walk(x)
                ):
                    mine.append(Apply("*", (Number(float(part.weight.sum())), joined("+", alone))))
                    terms = [x for x in terms if x not in alone]
            parts.append(part._replace(formula=joined("+", terms)))
        return parts, [joined("+", x) for x in own]

    @cached_property
    def _for_ceilings(self) -> list[_Rows]:
        return [
            _Rows(*affine.among_rows(_once(*x[:2]), x.columns), x.weight) for x in self._split[0]
        ]

    def ceiling(self, low: Array, high: Array, peak: Array | None = None) -> Array:
        """On the log density in each box. Corners are as (axis, box).

        It may be −∞ for a box whose mass is negligible beside that around `peak`.
        """
        ends = self.coefficients(low), self.coefficients(high)
        for j in (j for j, x in enumerate(self.steps) if x.size):
            # A step on a box's face belongs to the next box.
            margin, (least, most) = 1e-13 * np.abs([ends[0][j], ends[1][j]]), self.axes[j].ends
            start = np.minimum(ends[0][j] + margin[0], most - margin[0])
            stop = np.maximum(ends[1][j] - margin[1], least + margin[1])
            ends[0][j], ends[1][j] = np.sort([start, stop], axis=0)
        plain, top, slopes = np.zeros(low.shape[1]), np.zeros(low.shape[1]), np.zeros(low.shape)
        for k in self._blocks(plain.size):
            spans = (Interval(a[k, None], b[k, None]) for a, b in zip(*ends, strict=True))
            own = [Variation.of_parameter(str(j), x, True) for j, x in enumerate(spans)]
            named = self._named(own)
            for formula, columns, weight in self._for_ceilings:
                highest, line = affine.summed(formula, named | columns, weight)
                plain[k] = np.where(highest == -np.inf, highest, plain[k] + highest)
                top[k] += line.centre
                for name, slope in line.slopes.items():
                    slopes[int(name), k] += slope
        is_empty = plain == -np.inf
        for j, formula in enumerate(self._split[1]):
            at = ends[0] + (ends[1] - ends[0]) * _ALONG[:, None]
            values = evaluate(formula, self._named(at.swapaxes(0, 1))) + 0 * at[:, 0]
            sag = np.abs(values - values[0] - (values[-1] - values[0]) * _ALONG).max(axis=0)
            plain += values.max(axis=0) + sag / 4
            top += (values[0] + values[-1]) / 2 + 1.5 * sag
            slopes[j] += (values[-1] - values[0]) / 2
        found = np.fmin(plain, top + np.abs(slopes).sum(axis=0))
        if peak is not None and self.closed_axes and self.rows >= _ENOUGH_ROWS:
            is_empty |= found < self._log_likelihood(self.coefficients(peak[:, None])) - _OUTWEIGHED
        if (rest := np.flatnonzero(~is_empty)).size:
            prior = self._prior_ceiling(low[:, rest], high[:, rest])
            found[rest] = np.fmin(found[rest] + prior, np.inf)
        return np.where(is_empty, -np.inf, found)

    def _prior_ceiling(self, low: Array, high: Array) -> Array:
        """From samples, which for a prior of one unknown include its peaks."""
        found = np.zeros(low.shape[1])
        corners = self.coefficients(
            (low[:, None] + (high - low)[:, None] * _CORNERS).reshape(3, -1)
        )
        moves = (self.shifts @ corners).reshape(3, -1, found.size)
        for k, axis in enumerate(self.axes):
            single = self.priors.singles.get(k)
            marks = np.r_[axis.ends, axis.position(single.landmarks) if single else []]
            start, stop = low[k] - moves[k].max(axis=0), high[k] - moves[k].min(axis=0)
            u = np.vstack(
                [start + (stop - start) * _ALONG, marks[np.isfinite(marks), None].clip(start, stop)]
            )
            log = axis.log_slope(u) + (single.log(axis.coefficient(u)) if single else 0)
            found += np.fmax.reduce(log, axis=0)
        if self.priors.tied or self.design:
            top = np.fmax.reduce(self._log_entangled(corners).reshape(-1, found.size), axis=0)
            # The corners of a box that spans many orders of magnitude say nothing of its inside.
            spans = [np.arcsinh(high[k]) - np.arcsinh(low[k]) for k in self._entangled]
            found += np.where(np.max(spans, axis=0) > _VAST, np.fmax(top, _LARGEST_LOG), top)
        return found

    def _log_entangled(self, at: Array) -> Array:
        own = at - self.shifts @ at
        return self.priors.log_tied(own) + self._log_design(own)

    @cached_property
    def closed_axes(self) -> list[int]:
        """Those along which Jeffreys's prior has a finite mass, however slowly it falls.

        It measures area on the surface of the rows' means. Unless a wave folds that surface without
        end, its area near the rows is finite (Yomdin and Comte, 2004).
        """
        nodes = (x for part in self.parts for x in walk(part.formula))
        has_wave = any(isinstance(x, Apply) and x.operator in ("sin", "cos", "tan") for x in nodes)
        return self._entangled if self.design and not has_wave and self.rows > 3 else []

    @cached_property
    def _entangled(self) -> list[int]:
        """The axes of the priors that hold several unknowns."""
        names = {x for part in self.priors.tied for x in part.names}
        for block in self.design[0].blocks if self.design else ():
            names.update(*(names_in(x.weight, *x.vector) for x in block.terms))
        return [k for k, axis in enumerate(self.axes) if axis.name in names]

    def variations(self, low: Array, high: Array, middle: Array) -> Array:
        """How much lower a rough ceiling is with each side held at its middle."""
        found = self._variations(low, high, middle, _FEW_ROWS)
        # Where a few rows show nothing, the cause is in some other row, as a step is.
        idle = np.flatnonzero(found.max(axis=0) < 1)
        for k in (idle[x] for x in self._blocks(idle.size) if idle.size):
            found[:, k] = self._variations(low[:, k], high[:, k], middle[:, k], self.rows)
        for j in self._entangled if found.size else ():
            at = np.tile(middle, 2)
            at[j] = np.r_[middle[j], np.where(np.abs(low[j]) > np.abs(high[j]), low[j], high[j])]
            change = np.ptp(self._log_entangled(self.coefficients(at)).reshape(2, -1), axis=0)
            is_vast = np.arcsinh(high[j]) - np.arcsinh(low[j]) > _VAST
            found[j] += np.where(is_vast, _STEEP, np.fmin(2 * change, _STEEP))
        return found

    def _variations(self, low: Array, high: Array, middle: Array, rows: int) -> Array:
        at, found = (
            [self.coefficients(x)[..., None] for x in (low, high, middle)],
            np.zeros(low.shape),
        )
        # The whole box comes first, and then the box with each side held.
        is_held = np.eye(4, 3, -1, bool).T[..., None, None]
        spans = map(Interval, *(np.where(is_held, at[2][:, None], x[:, None]) for x in at[:2]))
        named = self._named([Variation(frozenset(), x) for x in spans])
        for formula, columns, weight in self._for_ceilings:
            k = np.unique(np.linspace(0, weight.size - 1, rows).astype(int))
            top = affine.enclosed(
                formula, named | {name: x[k] for name, x in columns.items()}
            ).range.high
            top = np.clip(top + np.zeros((4, low.shape[1], 1)), -1e300, 1e300)
            found += np.minimum(top[0] - top[1:], _STEEP).mean(axis=-1) * weight.sum()
        for j, axis in enumerate(self.axes):
            single, u = self.priors.singles.get(j), low[j] + (high[j] - low[j]) * _ALONG
            log = axis.log_slope(u) + (single.log(axis.coefficient(u)) if single else 0)
            found[j] += np.fmin(np.ptp(log, axis=0), _STEEP)
            for i, moved in self.priors.singles.items():
                if self.shifts[i, j]:
                    log = moved.log(middle[i] - self.shifts[i, j] * axis.coefficient(u))
                    found[j] += np.fmin(np.ptp(log, axis=0), _STEEP)
        return found
