"""Refuse a row that is labelled as a total or an average, and that the other rows bear out."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from exactbayes.data.columns import as_column, as_numbers
from exactbayes.data.header import fold, positions
from exactbayes.data.job import Job
from exactbayes.errors import RowError, quote
from exactbayes.numerics.arrays import Array, blocks

FEW_CELLS = 100_000  # a table of up to so many is searched whole
# Of a longer frame, so many rows at each end, and the largest of them, are looked at first.
_END_ROWS, _LARGEST_ROWS = 200, 20

_SUM = (
    r"(?:sub|grand|zwischen|teil|gesamt|eind)?(?:tota(?:ls?|les?|li|al|lt|is)|sum(?:me|m?a)?|somm?[ea]"
    r"|ergebnis)|(?:ins)?gesamt|zusammen|yhteensä|razem|celkem|итого|всего|[合総总小集][計计]|합계"
)
_MEAN = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|média|gemiddelde|平均"
# What a label may say, by the number of its group. Other statistics only mark a footer.
_TOTAL, _AVERAGE, _ALL, _BLANK, _OTHER = range(1, 6)
_LABEL = re.compile(
    rf"\W*?(?:(.*\b(?:{_SUM})\b.*)|(.*\b(?:{_MEAN})\b.*)"
    r"|((?:all|overall|both|combined|alle|tous|todos|ensemble)\b.*)|(|null|na|nan|nat|none|\\n)"
    r"|(s\.?d|se|st\w*\.? ?(?:dev|err)\w*|std|variance|median|m(?:in|ax)(?:imum)?|count|n))\W*"
)
_ONLY_TOTAL = re.compile(rf"(?i)\W*(?:grand )?(?:{_SUM})\W*")
_NESTED = (np.ndarray, list, dict, bytes)
_ZEROS = str.maketrans("123456789", "0" * 9)


class Rows(NamedTuple):
    numbers: Sequence[Array]  # the columns that the model uses
    labels: Sequence[Any]  # all the others, as anything that NumPy can read


def sense_of(cell: object) -> int:
    match = len(text := str(cell)) <= 60 and _LABEL.fullmatch(text.lower().replace("_", " "))
    return (match and match.lastindex) or 0


def _senses(column: Any) -> Array:
    if (cells := np.asarray(column)).dtype.kind not in "OUT":
        return np.where(cells == cells, 0, _BLANK)  # only NaN and NaT differ from themselves
    # With every digit a 0, a column of identifiers has few distinct cells to look at.
    texts = ["0" if isinstance(x, _NESTED) else str(x)[:61] for x in cells.tolist()]
    items = "\0".join(texts).translate(_ZEROS).split("\0")
    senses = {x: sense for x in set(items) if len(items) == len(cells) and (sense := sense_of(x))}
    return np.array([senses.get(x, 0) for x in items]) if senses else np.zeros(len(cells), int)


def is_suspect(first: Any, last: Any, largest: Any) -> bool:
    """Whether a long column is worth a search, by its ends and the labels of its largest rows."""
    ends, top = np.append(_senses(first), _senses(last)), _senses(largest)
    # Blanks and "all" are common in data. If they mark sums, they lead by more than chance.
    chance = np.mean(ends == top[0]) ** np.cumprod(top == top[0]).sum()
    is_worded = np.isin(np.append(ends, top), (_TOTAL, _AVERAGE)).any()
    return bool(is_worded or (top[0] in (_ALL, _BLANK) and chance < 0.02))


def search_frame(job: Job, names: Sequence[str], column: Callable[[str], Any], length: int) -> None:
    """A frame. Of a long one, only the columns whose first or last rows give cause."""
    if len(job.numeric_columns) in (0, len(names)):
        return
    used = [names[k] for k in positions(job.numeric_columns, names).values()]

    def numbers(name: str, rows: slice) -> Array:
        cells = as_column(name, column(name))
        return as_numbers(name, cells if cells.shape else np.broadcast_to(cells, length), 0)(rows)

    if length * len(names) > FEW_CELLS:
        ends = slice(0, min(_END_ROWS, length)), slice(max(length - _END_ROWS, 0), length)
        outcomes = np.concatenate([numbers(used[0], x) for x in ends]).astype(float)
        top, suspects = np.argsort(-np.abs(outcomes))[:_LARGEST_ROWS], []
        for name in (x for x in names if x not in used and np.any(np.abs(outcomes) > 1)):
            with suppress(Exception):
                whole = column(name)
                first, last = (np.asarray(getattr(whole, "iloc", whole)[x]) for x in ends)
                suspects += [name] * is_suspect(first, last, np.append(first, last)[top])
        if not (names := suspects):
            return
    remedy = "If it is data, change that label or drop that column."
    search_table(job, names, [numbers(x, slice(0, length)) for x in used], column, remedy)


def search_table(
    job: Job, names: Sequence[str], numbers: list[Array], column: Callable[[str], Any], remedy: str
) -> None:
    """A table in memory, whose unused columns may hold anything."""
    for part, places in job.each():
        _search_table(part, names, [numbers[k] for k in places], column, remedy)


def _search_table(
    job: Job, names: Sequence[str], numbers: list[Array], column: Callable[[str], Any], remedy: str
) -> None:
    if numbers and np.any((numbers[0] != 0) & (numbers[0] != 1)):
        used, labels = {fold(x) for x in job.numeric_columns}, {}
        for name in (x for x in names if fold(x) not in used):
            with suppress(Exception):
                kind = object if isinstance(cells := column(name), list) else None
                labels[name] = np.asarray(cells, kind).reshape(len(numbers[0]))
        if any(x.dtype.kind not in "iub" for x in labels.values()):  # these hold no word or blank
            spans = blocks(len(numbers[0]), FEW_CELLS)
            parts = (Rows([x[k] for x in numbers], [x[k] for x in labels.values()]) for k in spans)
            search(job, [*labels], parts, remedy)


@np.errstate(all="ignore")
def search(job: Job, names: Sequence[str], pieces: Iterable[Rows], remedy: str) -> None:
    """Raise a `RowError` at the first such row. `names` are those of the labels.

    Terms have three lines for each numeric column: its value, whether it has one, and is not 0.
    """
    parts, naming, start, peak = [], None, 0, 0.0
    labels: dict[tuple[int, int], str] = {}  # the first of each sense in each column
    for block in pieces:
        values = np.array(block.numbers, float)
        senses = np.array([_senses(x) for x in block.labels], int).reshape(-1, values.shape[1])
        for k, cells in enumerate(block.labels):
            for sense in np.unique(senses[k, senses[k] > 0]).tolist():
                labels.setdefault((k, sense), str(np.asarray(cells)[senses[k] == sense][0]))
        if labels and naming is None:  # the first column that tells rows apart
            counts = (len({*map(str, np.asarray(x[:100]))}) for x in block.labels)
            naming = next((k for k, x in enumerate(counts) if x > 2 and names[k]), -1)
        # In a long table, each run of rows with plain labels is kept as one.
        is_head: Array = senses.any(axis=0) | (start < FEW_CELLS)
        heads = np.flatnonzero(is_head | np.append(True, is_head[:-1]))
        terms = np.stack([np.nan_to_num(values), ~np.isnan(values), np.abs(values) > 0])
        parts.append((start + heads, np.add.reduceat(terms, heads, axis=-1), senses[:, heads]))
        peak = np.max(terms[0, 0], where=~np.any(senses == _TOTAL, axis=0), initial=peak)
        start += values.shape[1]
        if sum(len(x[0]) for x in parts) > 10 * FEW_CELLS:
            break
    if not labels:
        return
    places, terms, senses = (np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))
    is_worded = np.any((senses == _TOTAL) | (senses == _AVERAGE), axis=0)
    # A row that is dropped as incomplete does no harm.
    keys = [job.missing == "drop" and fold(x) in map(fold, job.by) for x in names]
    is_counted = terms[1].all(axis=0) & ~np.any(senses[keys] == _BLANK, axis=0)
    found = []
    for (k, sense), label in labels.items():
        is_marked = (senses[k] == sense) & is_counted & (is_worded == (sense <= _AVERAGE))
        if sense == _OTHER or not len(rows := np.flatnonzero(is_marked)):
            continue
        is_rest = ~is_worded & (senses[k] != sense)
        rests = [is_rest, is_rest & (senses[k] != _OTHER)][: 1 + (sense == _AVERAGE)]
        # A blank or "all" in any but the naming column may be a mere note, and needs more.
        needed = 1 if sense <= _AVERAGE or k == naming else 2
        # A total that is out of date still dwarfs the rows.
        bar = min(2 * peak, terms[0, 0] @ is_rest) if _ONLY_TOTAL.fullmatch(label) else 20 * peak
        is_stale = sense == _TOTAL and terms[0, 0, rows].min() > max(bar, 1) and is_rest.sum() > 1
        if is_stale or any(_evidence(sense, terms, rows, x) >= needed for x in rests):
            found.append((places[rows[0]], k, "blank" if sense == _BLANK else quote(label)))
    if found:
        position, k, label = min(found)
        raise RowError(
            int(position),
            f"this looks like a totals row: its {quote(names[k])} is {label}, and its numbers sum "
            f"up other rows. Remove the totals, subtotals and averages. {remedy}",
        )


def _evidence(sense: int, terms: Array, rows: Array, is_rest: Array) -> int:
    """How many numbers of these rows the rest bear out. None, unless nearly every row fits."""
    running = np.cumsum(np.insert(terms * is_rest, 0, 0, axis=-1), axis=-1)
    own, above, rest = terms[..., rows], running[..., rows], running[..., -1:]
    # In whatever order, each level of subtotals adds up to the rest, in far fewer rows.
    for levels in range(1, min(len(rows), 5) + 1) if len(rows) > 1 and sense != _AVERAGE else ():
        level = own.sum(axis=-1, keepdims=True) / levels
        if 1.5 * level[2, 0] <= rest[2, 0] and _sums(sense, level[0], rest):
            return len(rows)
    if sense == _TOTAL and len(rows) <= 2:  # one for just some group covers any run beside it
        runs = (running - above[..., :1]) * np.sign(np.arange(running.shape[-1]) - rows[0])
        if _sums(sense, own[0, :, :1], runs).any():
            return 1
    # Otherwise a row covers those up to the next of its kind, or all above it, or all.
    gaps = np.diff(above, prepend=0, append=rest)
    runs = gaps[..., :-1], gaps[..., 1:], above, rest
    fits = np.max([_sums(sense, own[0], x) + _is_mean(sense, own[0, 0], x) for x in runs], axis=0)
    repeats = np.any([(own[0, 0] == x[0, 0]) & (x[1, 0] == 1) for x in runs], axis=0)
    return int(fits.sum()) if np.mean(repeats | (fits > 0)) >= 0.75 else 0


def _sums(sense: int, values: Array, runs: Array) -> Array:
    """How many of a row's numbers are the sums of its run, and one more if the run is long."""
    is_near = np.abs(values - runs[0]) <= 1e-3 * np.abs(values)  # the rows may have been rounded
    is_sum = is_near & (runs[2] > 1)
    if sense > _AVERAGE:  # small counts add up by chance, so every column must agree
        is_sum &= is_near.all(axis=0) | (is_sum[0] & (np.abs(values[0]) > 20))
    return is_sum.sum(axis=0) + (is_sum & (runs[2] >= 10)).any(axis=0)


def _is_mean(sense: int, values: Array, runs: Array) -> Array:
    """As far as its digits go. A small whole number must be exact, and labelled as an average."""
    digits = np.sum([np.round(values, k) != values for k in range(9)], axis=0)
    slack = np.where((digits > 0) | (np.abs(values) >= 100), 0.501 / 10.0**digits, 1e-9)
    if sense != _AVERAGE:
        slack = np.minimum(slack, 1e-3 * np.abs(values)) * (digits > 0)
    is_near = np.abs(runs[0, 0] / runs[1, 0] - values) < slack
    return is_near & (runs[1, 0] > 2 - (digits > 0)) & (values != 0) & (values != 1)
