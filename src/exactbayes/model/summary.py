"""The summary table: a row per group and parameter."""

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.base import show_pieces
from exactbayes.errors import ModelError, quote
from exactbayes.families import Family
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import LEVEL
from exactbayes.priors import Prior
from exactbayes.statistics import Statistics
from exactbayes.tables.totals import Totals

if TYPE_CHECKING:
    import pyarrow as pa

IntervalKind = Literal["equal-tailed", "hdi"]

ESTIMATES = ("mean", "sd", "median", "lower", "upper")
_COLUMNS = ("parameter", "n", *ESTIMATES, "note")


def impropriety(
    family: Family, posterior: Prior[Any], statistics: Statistics
) -> list[tuple[Array, str]]:
    """Reasons for infinite mass, each with the groups that it fits. The first that fits is best."""
    return [
        (np.atleast_1d(fault.where & fits), f"with {lack}, its mass is infinite as {fault.symptom}")
        for fault in posterior.faults()
        for lack, fits in {
            "no rows": statistics.n == 0,
            **family.shortfalls(fault.short, statistics),
        }.items()
    ]


class _Notes:
    """A short list of texts and an index into it for each row, since rows can be millions."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.texts: list[str | None] = [None]
        self.index = np.zeros(shape, np.int32)

    def set(self, groups: Any, parameters: Any, text: str) -> None:
        self.index[groups, parameters] = len(self.texts)
        self.texts.append(text)


def summarise(
    family: Family, posterior: Prior[Any], totals: Totals, level: float, interval: IntervalKind
) -> "pa.Table":
    import pyarrow as pa

    if interval not in get_args(IntervalKind):
        raise ModelError(f"interval = {quote(interval)}; it must be 'equal-tailed' or 'hdi'.")
    if LEVEL.require("level", level).ndim:
        raise ModelError(f"level = {quote(level)}; a summary takes one level.")
    proper = np.atleast_1d(posterior.is_proper())
    shape = (proper.size, len(posterior.names))
    estimates, blank = np.zeros((len(ESTIMATES), *shape)), np.zeros((len(ESTIMATES), *shape), bool)
    notes = _Notes(shape)
    rows: Any = slice(None) if proper.all() else np.flatnonzero(proper)
    if not proper.all():
        blank[:, ~proper] = True
        for groups, reason in reversed(impropriety(family, posterior, totals.statistics)):
            notes.set(groups, slice(None), f"improper: {reason}; add rows or use a proper prior")
    with np.errstate(all="ignore"):
        marginals = posterior.marginals() if proper.any() else {}
    for k, marginal in enumerate(marginals.values()):
        law = marginal[rows] if marginal.batch_shape else marginal
        values, pieces = _estimates(law, level, interval)
        for column, value in zip(estimates, values, strict=True):
            column[rows, k] = value
        _note_moments(notes, k, *estimates[:2, :, k])
        for position, text in pieces.items():
            group = position if isinstance(rows, slice) else rows[position]
            notes.set(group, k, f"the highest-density region is not one interval but {text}")
            blank[-2:, group, k] = True

    n = np.atleast_1d(totals.statistics.n)
    if np.all((n == np.floor(n)) & (n < 2.0**63)):
        n = n.astype(np.int64)
    keys = totals.keys if totals.keys is not None else pa.table({})
    if shape[1] > 1:
        n = np.repeat(n, shape[1])
        keys = keys.take(np.repeat(np.arange(shape[0]), shape[1])) if keys.columns else keys
    text = pa.large_string()
    columns = [
        pa.array(posterior.names, text).take(np.tile(np.arange(shape[1], dtype=np.int8), shape[0])),
        n,
        *(
            pa.array(x.ravel(), mask=m.ravel() if m.any() else None)
            for x, m in zip(estimates, blank, strict=True)
        ),
        pa.array(notes.texts, text).take(notes.index.ravel())
        if notes.index.any()
        else pa.nulls(n.size, text),
    ]
    return pa.table([*keys.columns, *columns], names=[*_key_names(keys.column_names), *_COLUMNS])


def _key_names(names: list[str]) -> list[str]:
    """A `by` column that is named like one of the summary's own gets a suffix."""
    result = []
    for name in names:
        clashes = name in _COLUMNS
        while clashes and name in (*_COLUMNS, *names):
            name += "_key"
        result.append(name)
    return result


def _estimates(
    law: Distribution, level: float, interval: IntervalKind
) -> tuple[list[Array], dict[int, str]]:
    """The five estimates, and the pieces of each region that is not one interval."""
    pieces = (
        [law.interval(level)] if interval == "equal-tailed" else law.highest_density_region(level)
    )
    split = np.flatnonzero(~np.isnan(pieces[1][0])) if len(pieces) > 1 else ()
    shown = {
        int(k): show_pieces([(np.ravel(lower)[k], np.ravel(upper)[k]) for lower, upper in pieces])
        for k in split
    }
    return [law.mean(), law.standard_deviation(), law.median(), *pieces[0]], shown


def _note_moments(notes: _Notes, parameter: int, mean: Array, sd: Array) -> None:
    if not np.isfinite(sd).all():
        notes.set(np.isinf(sd), parameter, "the sd is infinite; use the interval")
        notes.set(np.isinf(mean), parameter, "the mean and sd are infinite; use the median")
        notes.set(np.isnan(mean), parameter, "the mean and sd are undefined; use the median")
