"""The summary table: a row per group and parameter."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from exactbayes.data.results import Columns, Sort, key_names, order_by, require_top
from exactbayes.data.totals import Totals
from exactbayes.distributions import Distribution
from exactbayes.distributions.base import show_pieces
from exactbayes.distributions.stacking import stacks
from exactbayes.errors import ModelError, UncertainMomentError, quote
from exactbayes.inference.fit_state import FitState
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import LEVEL

if TYPE_CHECKING:
    import pyarrow as pa


IntervalKind = Literal["equal-tailed", "hdi"]

_EXCESS = "overdispersion: the rows vary more than the model allows, so this interval is too narrow"
# With more groups, a call for each component costs little and needs less memory.
_FEW_GROUPS = 100
ESTIMATES = ("mean", "sd", "median", "lower", "upper")
_COLUMNS = ("parameter", "n", *ESTIMATES, "note")


def require_kind(interval: IntervalKind) -> None:
    if interval not in get_args(IntervalKind):
        raise ModelError(f"interval = {quote(interval)}; it must be 'equal-tailed' or 'hdi'.")


def require_sort(by: Sequence[str], sort: Sort) -> None:
    """Refuse a `sort` that the summary would, before there is one."""
    import pyarrow as pa

    if isinstance(sort, str) and sort:
        names = (*key_names(list(by), _COLUMNS), *_COLUMNS)
        order_by(dict.fromkeys(names, pa.array([0])), sort, ())


class _Notes:
    """A short list of texts and an index into it for each row, since rows can be millions."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.texts: list[str] = []
        self.index = np.full(shape, -1, np.int32)

    def set(self, where: Any, text: str) -> None:
        if not self.index[where].size:
            return
        self.index[where] = len(self.texts)
        self.texts.append(text)

    def encoded(self) -> "pa.DictionaryArray":
        import pyarrow as pa

        index = pa.array(self.index.ravel(), mask=self.index.ravel() < 0)
        return pa.DictionaryArray.from_arrays(index, pa.array(self.texts, pa.large_string()))


def summarise(state: FitState, level: float, interval: IntervalKind) -> Columns:
    """Each column has its own memory, so that it can be freed as soon as it is converted."""
    import pyarrow as pa

    require_kind(interval)
    LEVEL.require_one("level", level, "a summary takes one level")
    solution, totals = state.solution, state.totals
    proper = np.atleast_1d(solution.is_proper())
    names = pa.array(state.shown_names, pa.large_string())
    groups, width = proper.size, len(names)
    estimates = {name: np.zeros((groups, width)) for name in ESTIMATES}
    no_interval = np.zeros((groups, width), bool)
    uncertain = {name: np.zeros((groups, width), bool) for name in ESTIMATES[:2]}
    notes = _Notes((groups, width))
    if state.method.caution:
        notes.set(proper, state.method.caution)
    notes.set(
        proper & state.overdispersed, "; ".join(filter(None, [_EXCESS, state.method.caution]))
    )
    split: dict[tuple[int, int], str] = {}
    if not proper.all():
        for fitting, reason in reversed(solution.reasons()):
            notes.set(fitting, f"improper: {reason}; add rows or use a proper prior")
    for rows, parameters, dist in _marginals(state, proper):
        if error := getattr(dist, "sampling_error", 0):
            notes.set((rows, parameters), f"from draws: probabilities are within {error:.1g}")
        values, pieces = _estimates(dist, level, interval)
        for name, column in estimates.items():
            if (found := next(values)) is np.ma.masked:
                uncertain[name][rows, parameters] = True
            else:
                column[rows, parameters] = found
        split |= {(rows[k], parameters[k]): text for k, text in pieces.items()}
    _note_moments(notes, estimates["mean"], estimates["sd"])
    notes.set(uncertain["sd"], "the sd cannot be certified, and may be infinite; use the interval")
    notes.set(uncertain["mean"], "the mean and sd cannot be certified; use the median")
    for place, text in split.items():
        notes.set(place, f"the highest-density region is not one interval but {text}")
        no_interval[place] = True

    columns = leading_columns(totals, width, _COLUMNS)
    n = columns.pop("n")
    columns["parameter"] = names.take(
        np.tile(np.arange(width, dtype=np.min_scalar_type(width)), groups)
    )
    columns["n"] = n
    for name, column in estimates.items():
        blank = ~proper[:, None] | (no_interval & (name in ("lower", "upper")))
        blank = blank | uncertain.get(name, False)
        columns[name] = pa.array(column.ravel(), mask=blank.ravel() if blank.any() else None)
    return columns | {"note": notes.encoded()}


def summary_columns(
    state: FitState, level: float, interval: IntervalKind, sort: Sort = None, top: int | None = None
) -> Columns:
    """An improper group is a row of nulls, but an improper posterior without groups is refused."""
    if not ((state.by and state.method.shared is None) or state.solution.is_proper().all()):
        raise state.refusal(state.solution)
    columns = summarise(state, level, interval)
    return _in_order(columns, len(state.shown_names) if state.by else 1, sort, top)


def _in_order(columns: Columns, size: int, sort: Sort, top: int | None) -> Columns:
    """Groups are ranked by their first parameter. Without groups, the parameters are."""
    require_top(top)
    if not sort and top is None:
        return columns
    firsts = {name: column[::size] for name, column in columns.items()}
    by = sort if sort and sort is not True else "median"
    order = order_by(firsts, by, columns.keys() - {"n", *ESTIMATES})[:top]
    rows = (order[:, None] * size + np.arange(size)).ravel()
    return {name: column.take(rows) for name, column in columns.items()}


def _marginals(state: FitState, proper: Array) -> Iterator[tuple[Array, Array, Distribution]]:
    """Batches of the proper groups' marginals, with the group and the parameter of each member."""
    if not proper.any():
        return
    rows = np.flatnonzero(proper)
    may_stack = proper.size < _FEW_GROUPS and state.asked is None
    with np.errstate(all="ignore"):
        stacked = state.solution.stacked_components() if may_stack else None
    if stacked is not None:
        *groups, width = stacked.batch_shape
        rows, columns = rows.repeat(width), np.tile(np.arange(width), rows.size)
        yield rows, columns, stacked[rows, columns] if groups else stacked
        return
    dists = (x if proper.all() else x[rows] for x in state.shown().values())
    for part, dist in stacks(dists, rows.size):
        yield rows.repeat(len(part)), np.tile(part, rows.size), dist


def leading_columns(totals: Totals, width: int, taken: tuple[str, ...]) -> Columns:
    """The keys and `n`, for a table with `width` rows a group and the columns `taken`."""
    import pyarrow as pa

    n = np.atleast_1d(totals.statistics.n)
    if np.all((n == np.floor(n)) & (n < 2.0**63)):
        n = n.astype(np.int64)
    keys = totals.keys if totals.keys is not None else pa.table({})
    if width > 1:
        keys = keys.take(np.repeat(np.arange(n.size), width)) if keys.columns else keys
        n = np.repeat(n, width)
    columns = dict(zip(key_names(keys.column_names, taken), keys.columns, strict=True))
    return columns | {"n": pa.array(n)}


def _estimates(
    dist: Distribution, level: float, interval: IntervalKind
) -> tuple[Iterator[Array], dict[int, str]]:
    """The five estimates, one at a time, and the pieces of each region that is not one interval."""
    pieces = (
        [dist.interval(level)] if interval == "equal-tailed" else dist.highest_density_region(level)
    )
    split = np.flatnonzero(~np.isnan(pieces[1][0])) if len(pieces) > 1 else ()
    shown = {
        int(k): show_pieces([(np.ravel(lower)[k], np.ravel(upper)[k]) for lower, upper in pieces])
        for k in split
    }
    centre_and_spread = map(_if_certain, (dist.mean, dist.standard_deviation))
    return chain(centre_and_spread, (x() for x in [dist.median]), pieces[0]), shown


def _if_certain(moment: Callable[[], Array]) -> Array:
    try:
        return moment()
    except UncertainMomentError:
        return np.ma.masked


def _note_moments(notes: _Notes, mean: Array, sd: Array) -> None:
    if not np.isfinite(sd).all():
        notes.set(np.isinf(sd), "the sd is infinite; use the interval")
        notes.set(np.isinf(mean), "the mean and sd are infinite; use the median")
        notes.set(np.isnan(mean), "the mean and sd are undefined; use the median")
