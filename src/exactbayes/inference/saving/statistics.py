"""Statistics under the names that the format gives them."""

import math
import operator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from exactbayes.data.job import Job
from exactbayes.data.sources import open_source
from exactbayes.data.totals import Totals
from exactbayes.families.base import role_name
from exactbayes.families.derived.family import DerivedFamily
from exactbayes.formulas.log_form import log_name
from exactbayes.formulas.separation import Separated
from exactbayes.formulas.tree import Apply, Expression, Name, substitute
from exactbayes.inference.saving.values import (
    FormatError,
    read_count,
    read_flat,
    read_number,
    require,
    typed,
    write_flat,
    write_nested,
    write_tree,
)
from exactbayes.statistics import Events, Moments, Statistics, Term, Trials
from exactbayes.statistics.counts import Counts, require_room
from exactbayes.statistics.extremes import Extremes
from exactbayes.statistics.resultants import Resultant
from exactbayes.statistics.scatter import Scatter
from exactbayes.statistics.summaries import KeptRows, Summaries
from exactbayes.statistics.vector_moments import VectorMoments

_S = TypeVar("_S", bound=Statistics)


class _Kind(NamedTuple):
    name: str
    # From each name in the file to today's attribute. Every kind also has n and log_constant.
    own: dict[str, str]

    @property
    def fields(self) -> dict[str, str]:
        return {"n": "n", **self.own, "log_constant": "log_constant"}


_CENTRED = {"weight": "weight", "centre": "centre", "offset": "offset"}
_KINDS: dict[type, _Kind] = {
    Trials: _Kind("trials", {"successes": "a", "failures": "b", "anchor": "anchor"}),
    Events: _Kind("events", {"events": "a", "exposure": "b", "anchor": "anchor"}),
    Moments: _Kind("moments", _CENTRED | {"sum_of_squares": "squares"}),
    Extremes: _Kind("extremes", {"exponent": "exponent", "reach": "reach"}),
    Resultant: _Kind("resultant", {"cosines": "cosines", "sines": "sines"}),
    Counts: _Kind("counts", {"counts": "counts"}),
    VectorMoments: _Kind("vector moments", _CENTRED | {"root": "root"}),
}
_SCATTER = ("n", "anchor", "a", "b", "aa", "ab", "bb")
_NEVER_NEGATIVE = {"n", "weight", "counts", "sum_of_squares", "anchor"}
# These may round below 0, and in a derived family they may truly be.
_EXPONENTS = {"successes", "failures", "events", "exposure", "exponent"}
_MAY_BE_SHARED = {"anchor", "log_constant", "sums"}


def write_statistics(job: Job, statistics: Statistics) -> dict[str, Any]:
    if isinstance(statistics, Summaries):
        return _write_summaries(job, _form(job), statistics)
    saved = {"kind": _KINDS[type(statistics)].name, **_meaning(job), **_write_fields(statistics)}
    if isinstance(statistics, Counts):
        from exactbayes.inference.saving.keys import write_labels

        saved |= {"labels": write_labels(statistics.labels), "at_peak": bool(statistics.anchored)}
    return saved


def write_scatter(scatter: Scatter | None) -> dict[str, Any] | None:
    return (
        None
        if scatter is None
        else {name: _write_term(getattr(scatter, name)) for name in _SCATTER}
    )


def read_totals(saved: Any, job: Job, keys: Any) -> Totals:
    """The totals of no rows show what this model keeps, and in what shapes."""
    no_rows = {name: np.empty(0) for name in job.numeric_columns}
    blank = open_source(no_rows).reduce(replace(job, by=()))
    groups = () if keys is None else (len(keys),)
    statistics = _read_statistics(saved["statistics"], job, blank.statistics, groups)
    # Without a scatter, it is measured on the rows that come later.
    if (scatter := blank.scatter) is not None and (sums := saved["scatter"]) is not None:
        shapes = {name: groups + np.shape(getattr(scatter, name)) for name in _SCATTER}
        scatter = replace(scatter, **{x: _read_term(sums[x], shapes[x], x) for x in _SCATTER})
    else:
        scatter = None
    return Totals(keys, statistics, scatter, read_count(saved["dropped"]))


def _read_statistics(
    saved: Any, job: Job, blank: Statistics, groups: tuple[int, ...]
) -> Statistics:
    kind = "formulas" if isinstance(blank, Summaries) else _KINDS[type(blank)].name
    require(saved["kind"] == kind, f"the model and its prior need statistics of the kind {kind!r}")
    if isinstance(blank, Summaries):
        return _read_summaries(saved, job, _form(job), blank, groups)
    meaning = _meaning(job)
    require(all(_alike(saved[k], x) for k, x in meaning.items()), "its sums are of other formulas")
    if isinstance(blank, Counts):
        from exactbayes.inference.saving.keys import read_labels

        labels, at_peak = read_labels(saved["labels"]), typed(saved["at_peak"], bool)
        require(blank.labels in ((), labels), "its labels are not the model's columns")
        require_room(int(np.prod(groups)), len(labels))
        blank = replace(blank, counts=np.zeros(len(labels)), labels=labels, anchored=at_peak)
    return _read_fields(saved, blank, groups, signed=bool(meaning))


def _write_term(term: Term) -> Any:
    return write_flat(term) if np.ndim(term) else write_nested(term)


def _read_term(saved: Any, shape: tuple[int, ...], name: str) -> Term:
    if isinstance(saved, list) and shape:
        return read_flat(saved, shape, name)
    require(not shape or name != "n", "n must have a value for each group")
    return np.full(() if name in _MAY_BE_SHARED else shape, read_number(saved))[()]


def _write_fields(statistics: Statistics) -> dict[str, Any]:
    fields = _KINDS[type(statistics)].fields
    return {name: _write_term(getattr(statistics, field)) for name, field in fields.items()}


def _read_fields(saved: Any, blank: _S, groups: tuple[int, ...], signed: bool = False) -> _S:
    terms: dict[str, Term] = {}
    for name, field in _KINDS[type(blank)].fields.items():
        x = terms[field] = _read_term(saved[name], groups + np.shape(getattr(blank, field)), name)
        if name in _NEVER_NEGATIVE or (name in _EXPONENTS and not signed):
            rounding = 1e-9 * terms["n"] if name in _EXPONENTS else 0.0
            require(np.all(x >= -rounding), f"{name} is negative")
    return replace(blank, **terms)


def _described(job: Job, formula: Expression) -> Any:
    """In the table's columns and the parameters, with none of the engine's own names."""
    names = {role_name(role): x for role, x in job.family.formulas.items()}
    names |= {log_name(name): Apply("log", (Name(name),)) for name in job.family.parameters}
    return write_tree(substitute(formula, names))


def _meaning(job: Job) -> dict[str, Any]:
    """A derived family's sums depend on how its density was matched to an update rule."""
    family = job.family.for_new_rows
    if not isinstance(family, DerivedFamily):
        return {}
    form = family._required_form
    terms = form.terms or form.relative.formulas.values()
    return {"row_terms": [_described(job, x) for x in terms], "base_prior": form.member.formula()}


def _form(job: Job) -> Separated:
    from exactbayes.inference.methods.quadrature import FormulaReducer

    return typed(job.reducer, FormulaReducer).form


def _entries(job: Job, form: Separated) -> dict[str, list[dict[str, Any]]]:
    """`of` and `weighted_by` define a statistic. The rest is its place in the likelihood."""

    def entry(**formulas: Expression) -> dict[str, Any]:
        return {name: _described(job, x) for name, x in formulas.items()}

    return {
        "sums": [entry(of=x.row, times=x.parameter) for x in form.sums],
        "squares": [
            entry(of=x.square[0], weighted_by=x.row, about=x.square[1], times=x.parameter)
            for x in form.squares
            if x.square
        ],
        "greatest": [entry(of=x.row, at_most=x.parameter) for x in form.limits],
    }


def _write_summaries(job: Job, form: Separated, statistics: Summaries) -> dict[str, Any]:
    values = {
        "sums": [{"values": _write_term(x)} for x in statistics.sums],
        "squares": [_write_fields(x) for x in statistics.squares],
        "greatest": [{"values": _write_term(x)} for x in statistics.highs],
    }
    saved = {"kind": "formulas", "n": _write_term(statistics.n), "rows": None}
    for part, entries in _entries(job, form).items():
        saved[part] = [entry | x for entry, x in zip(entries, values[part], strict=True)]
    if chunks := statistics.kept:
        products = (Apply("*", (x.row, Apply("*", (x.parameter, x.mixed)))) for x in form.mixed)
        saved["rows"] = {
            "terms": [_described(job, x) for x in products],
            "group": write_flat(np.concatenate([x.group for x in chunks])),
            "weight": write_flat(np.concatenate([x.weight for x in chunks])),
            "columns": [
                {
                    "of": _described(job, Name(role)),
                    "values": write_flat(np.concatenate([x.columns[role] for x in chunks])),
                }
                for role in chunks[0].columns
            ],
        }
    return saved


def _alike(one: Any, other: Any) -> bool:
    """A constant such as log(2π) may round differently on another machine."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-13)
    return bool(one == other)


def _found(entries: Any, wanted: dict[str, Any]) -> Any:
    """By its formula and not its position, so that one sum can never be taken for another."""
    for same in (operator.eq, _alike):
        for entry in typed(entries, list):
            if all(same(entry.get(name), wanted.get(name)) for name in ("of", "weighted_by")):
                return entry
    raise FormatError(f"it has no statistic of {wanted['of']}, which the model needs")


def _read_summaries(
    saved: Any, job: Job, form: Separated, blank: Summaries, groups: tuple[int, ...]
) -> Summaries:
    found = {
        part: [_found(saved[part], x) for x in entries]
        for part, entries in _entries(job, form).items()
    }
    sums, highs = (
        tuple(_read_term(x["values"], groups, part) for x in found[part])
        for part in ("sums", "greatest")
    )
    pairs = zip(found["squares"], blank.squares, strict=True)
    squares = tuple(_read_fields(x, moments, groups) for x, moments in pairs)
    n = _read_term(saved["n"], groups, "n")
    require(np.all(n >= 0), "n is negative")
    kept = tuple(_read_rows(saved["rows"], job, x, np.size(n)) for x in blank.kept[:1])
    return Summaries(n=n, sums=sums, squares=squares, highs=highs, kept=kept)


def _read_rows(saved: Any, job: Job, blank: KeptRows, groups: int) -> KeptRows:
    shape = (len(saved["group"]),)
    group, weight = (read_flat(saved[name], shape, name) for name in ("group", "weight"))
    require(np.isin(group, np.arange(groups)).all(), "a row is in no group")
    require(np.all(np.isfinite(weight) & (weight >= 0)), "a row's weight is negative")
    columns = {
        role: read_flat(
            _found(saved["columns"], {"of": _described(job, Name(role))})["values"],
            shape,
            "a column of the rows",
        )
        for role in blank.columns
    }
    return KeptRows(group.astype(np.intp), weight, columns)
