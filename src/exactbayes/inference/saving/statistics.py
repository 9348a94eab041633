"""Statistics under the names that the format gives them."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from msgspec import UNSET, UnsetType, field
from msgspec.structs import fields

from exactbayes.data.job import Job
from exactbayes.families.base import role_name
from exactbayes.families.matched import Matched
from exactbayes.formulas.log_form import log_name
from exactbayes.formulas.separation import Separated
from exactbayes.formulas.tree import Apply, Expression, Name, substitute
from exactbayes.inference.saving.keys import Label, from_labels, to_label
from exactbayes.inference.saving.records import (
    Choice,
    FormatError,
    Numbers,
    Record,
    Tree,
    require,
    shaped,
    to_tree,
)
from exactbayes.statistics import Events, Moments, Statistics, Term, Trials
from exactbayes.statistics.counts import Counts, require_room
from exactbayes.statistics.extremes import Extremes
from exactbayes.statistics.resultants import Resultant
from exactbayes.statistics.summaries import KeptRows, Summaries
from exactbayes.statistics.vector_moments import VectorMoments

_S = TypeVar("_S", bound=Statistics)
_Entry = TypeVar("_Entry")
_Shape = tuple[int, ...]

_NEVER_NEGATIVE = {"n", "weight", "counts", "sum_of_squares", "anchor"}
# These may round below 0, by this much a row, and in a derived family they may truly be negative.
_EXPONENTS, _ROUNDING = {"successes", "failures", "events", "exposure", "exponent"}, 1e-9
_MAY_BE_SHARED = {"anchor", "log_constant", "sums"}


class SavedStatistics(Choice):
    """`restored` is given a `blank`, which is the same model's statistics of no rows."""

    __slots__ = ()
    holds: ClassVar[type[Statistics]]


def kind_for(statistics: Statistics) -> Any:
    return {kind.holds: kind for kind in SavedStatistics.kinds()}[type(statistics)]


class _Terms(Record):
    """Each field of `Numbers` is the statistics' attribute of that name, for every group."""

    n: Numbers

    @classmethod
    def names(cls) -> dict[str, str]:
        """From each attribute to its name in the file."""
        return {x.name: x.encode_name for x in fields(cls) if x.type is Numbers}

    @classmethod
    def holding(cls, statistics: Statistics, **more: Any) -> Self:
        return cls(**{name: _flat(getattr(statistics, name)) for name in cls.names()}, **more)

    def filling(self, blank: _S, groups: _Shape) -> _S:
        terms = {
            ours: _term(getattr(self, ours), groups + np.shape(getattr(blank, ours)), name)
            for ours, name in self.names().items()
        }
        return replace(blank, **terms)

    def require_signs(self, signed_exponents: bool = False) -> None:
        for ours, name in self.names().items():
            if name in _NEVER_NEGATIVE or (name in _EXPONENTS and not signed_exponents):
                rounding = _ROUNDING * self.n if name in _EXPONENTS else 0.0
                require(np.all(getattr(self, ours) >= -rounding), f"{name} is negative")


def _flat(term: Term) -> Numbers:
    numbers = np.asarray(term, np.float64)
    return numbers.ravel() if numbers.ndim else numbers


def _term(numbers: Numbers, shape: _Shape, name: str) -> Term:
    """One number stands for every group."""
    if numbers.ndim:
        return shaped(numbers, shape, name)
    require(not shape or name != "n", "n must have a value for each group")
    return np.full(() if name in _MAY_BE_SHARED else shape, numbers)[()]


class SavedScatter(_Terms):
    anchor: Numbers
    a: Numbers
    b: Numbers
    aa: Numbers
    ab: Numbers
    bb: Numbers


class _Sums(_Terms, tag_field="kind", kw_only=True):
    """The statistics of a closed form."""

    log_constant: Numbers
    # A derived family's sums depend on how its density was matched to an update rule.
    row_terms: list[Tree] | UnsetType = UNSET
    base_prior: str | UnsetType = UNSET

    @classmethod
    def describing(cls, statistics: Any, job: Job) -> Self:
        return cls.holding(statistics, **_meaning(job))

    def restored(self, blank: Any, groups: _Shape, job: Job) -> Statistics:
        meaning = _meaning(job)
        is_same = all(_alike(getattr(self, name), x) for name, x in meaning.items())
        require(is_same, "its sums are of other formulas")
        statistics: Statistics = self.filling(blank, groups)
        self.require_signs(signed_exponents=bool(meaning))
        return statistics


class _Trials(_Sums, SavedStatistics, tag="trials"):
    holds = Trials
    a: Numbers = field(name="successes")
    b: Numbers = field(name="failures")
    anchor: Numbers


class _Events(_Sums, SavedStatistics, tag="events"):
    holds = Events
    a: Numbers = field(name="events")
    b: Numbers = field(name="exposure")
    anchor: Numbers


class _Extremes(_Sums, SavedStatistics, tag="extremes"):
    holds = Extremes
    exponent: Numbers
    reach: Numbers


class _Resultant(_Sums, SavedStatistics, tag="resultant"):
    holds = Resultant
    cosines: Numbers
    sines: Numbers


class _Centred(_Sums):
    weight: Numbers
    centre: Numbers
    offset: Numbers


class _Moments(_Centred, SavedStatistics, tag="moments"):
    holds = Moments
    squares: Numbers = field(name="sum_of_squares")


class _VectorMoments(_Centred, SavedStatistics, tag="vector moments"):
    holds = VectorMoments
    root: Numbers


class _Counts(_Sums, SavedStatistics, tag="counts"):
    holds = Counts
    counts: Numbers
    labels: list[Label]
    at_peak: bool

    @classmethod
    def describing(cls, statistics: Counts, job: Job) -> Self:
        labels = list(map(to_label, statistics.labels))
        return cls.holding(statistics, labels=labels, at_peak=bool(statistics.anchored))

    def restored(self, blank: Counts, groups: _Shape, job: Job) -> Statistics:
        labels = from_labels(self.labels)
        require(blank.labels in ((), labels), "its labels are not the model's columns")
        require_room(math.prod(groups), len(labels))
        blank = replace(blank, counts=np.zeros(len(labels)), labels=labels, anchored=self.at_peak)
        return super().restored(blank, groups, job)


class _Values(Record):
    """`of` and `weighted_by` define a statistic. Other trees are its place in the likelihood."""

    of: Tree
    values: Numbers
    times: Tree = UNSET
    at_most: Tree = UNSET


class _Square(_Centred, tag=False):
    squares: Numbers = field(name="sum_of_squares")
    of: Tree
    weighted_by: Tree
    about: Tree
    times: Tree


class _Rows(Record):
    terms: list[Tree]
    group: Numbers
    weight: Numbers
    columns: list[_Values]

    @classmethod
    def describing(cls, chunks: tuple[KeptRows, ...], job: Job) -> Self:
        mixed = _form(job).mixed
        products = (Apply("*", (x.row, Apply("*", (x.parameter, x.mixed)))) for x in mixed)
        return cls(
            [_tree(job, x) for x in products],
            np.concatenate([x.group for x in chunks]),
            np.concatenate([x.weight for x in chunks]),
            [
                _Values(_tree(job, Name(role)), np.concatenate([x.columns[role] for x in chunks]))
                for role in chunks[0].columns
            ],
        )

    def restored(self, blank: KeptRows, groups: int, job: Job) -> KeptRows:
        shape = (self.group.size,)
        group, weight = shaped(self.group, shape, "group"), shaped(self.weight, shape, "weight")
        require(np.isin(group, np.arange(groups)).all(), "a row is in no group")
        require(np.all(np.isfinite(weight) & (weight >= 0)), "a row's weight is negative")
        columns = {
            role: shaped(_found(self.columns, job, of=Name(role)).values, shape, "a column of rows")
            for role in blank.columns
        }
        return KeptRows(group.astype(np.intp), weight, columns)


class _Formulas(Record, SavedStatistics, tag_field="kind", tag="formulas"):
    """What quadrature keeps."""

    holds = Summaries
    n: Numbers
    rows: _Rows | None
    sums: list[_Values]
    squares: list[_Square]
    greatest: list[_Values]
    extremes: list[Numbers] | UnsetType = UNSET

    @classmethod
    def describing(cls, statistics: Summaries, job: Job) -> Self:
        form, tree = _form(job), partial(_tree, job)
        sums = [
            _Values(tree(x.row), _flat(total), times=tree(x.parameter))
            for x, total in zip(form.sums, statistics.sums, strict=True)
        ]
        squares = [
            _Square.holding(
                moments,
                of=tree(x.square[0]),
                weighted_by=tree(x.row),
                about=tree(x.square[1]),
                times=tree(x.parameter),
            )
            for x, moments in zip(form.squares, statistics.squares, strict=True)
            if x.square
        ]
        greatest = [
            _Values(tree(x.row), _flat(high), at_most=tree(x.parameter))
            for x, high in zip(form.limits, statistics.highs, strict=True)
        ]
        rows = _Rows.describing(statistics.kept, job) if statistics.kept else None
        extremes = [_flat(x + 0.0 * statistics.n) for x in statistics.extremes] or UNSET
        return cls(_flat(statistics.n), rows, sums, squares, greatest, extremes)

    def restored(self, blank: Summaries, groups: _Shape, job: Job) -> Summaries:
        form, n = _form(job), _term(self.n, groups, "n")
        require(np.all(n >= 0), "n is negative")
        sums = (_found(self.sums, job, of=x.row) for x in form.sums)
        highs = (_found(self.greatest, job, of=x.row) for x in form.limits)
        squares = [
            _found(self.squares, job, of=x.square[0], weighted_by=x.row)
            for x in form.squares
            if x.square
        ]
        for square in squares:
            square.require_signs()
        require(self.rows or not blank.kept, "it has no rows, which the model needs")
        extremes = [] if self.extremes is UNSET or not blank.extremes else self.extremes
        require(len(extremes) in (0, 2), "extremes is not a pair")
        return Summaries(
            n,
            tuple(_term(x.values, groups, "sums") for x in sums),
            tuple(x.filling(m, groups) for x, m in zip(squares, blank.squares, strict=True)),
            tuple(_term(x.values, groups, "greatest") for x in highs),
            tuple(self.rows.restored(x, np.size(n), job) for x in blank.kept[:1] if self.rows),
            tuple(_term(x, groups, "extremes") for x in extremes),
        )


def _tree(job: Job, formula: Expression) -> Tree:
    """In the table's columns and the parameters, with none of the engine's own names."""
    names = {role_name(role): x for role, x in job.family.formulas.items()}
    names |= {log_name(name): Apply("log", (Name(name),)) for name in job.family.parameters}
    return to_tree(substitute(formula, names))


def _meaning(job: Job) -> dict[str, Any]:
    family = job.family.for_new_rows
    if not isinstance(family, Matched):
        return {}
    form = family.required_form
    terms = form.terms or form.relative.formulas.values()
    return {"row_terms": [_tree(job, x) for x in terms], "base_prior": form.member.formula()}


def _form(job: Job) -> Separated:
    from exactbayes.inference.methods.quadrature import FormulaReducer

    assert isinstance(job.reducer, FormulaReducer)
    return job.reducer.form


def _alike(one: Tree, other: Tree) -> bool:
    """A constant such as log(2π) may round differently on another machine."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other))
    if isinstance(one, float | int) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-13)
    return bool(one == other)


def _found(entries: list[_Entry], job: Job, **formulas: Expression) -> _Entry:
    """By its formula and not its position, so that one sum can never be taken for another."""
    wanted = {name: _tree(job, x) for name, x in formulas.items()}
    for same in (operator.eq, _alike):
        for entry in entries:
            if all(same(getattr(entry, name), tree) for name, tree in wanted.items()):
                return entry
    raise FormatError(f"it has no statistic of {wanted['of']}, which the model needs")
