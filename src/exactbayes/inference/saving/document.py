"""A whole posterior as the fields of a document, and back."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.data.job import Job
from exactbayes.data.totals import Totals, distinct_rows
from exactbayes.errors import ExactBayesError, ModelError, quote
from exactbayes.families import Family
from exactbayes.families.censored import Censored
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.ledger import Home, Ledger
from exactbayes.inference.methods.choosing import method_under
from exactbayes.inference.saving import text
from exactbayes.inference.saving.models import read_model, write_model
from exactbayes.inference.saving.priors import read_prior, write_prior
from exactbayes.inference.saving.statistics import read_totals, write_scatter, write_statistics
from exactbayes.inference.saving.values import (
    FormatError,
    optional_text,
    read_count,
    require,
    typed,
)

if TYPE_CHECKING:
    from exactbayes.inference.sightings import Record


def write_posterior(state: FitState, path: Path | None = None) -> dict[str, Any]:
    """`path` is where the document will be, with links followed."""
    job, totals, family = state.job, state.totals, state.family
    whole, observed = (
        (family.whole, family.observed) if isinstance(family, Censored) else (family, None)
    )
    definition = {
        "model": write_model(whole),
        "observed": observed,
        "prior": write_prior(state.method.prior, state.method.choice, family),
    }
    _require_readable(definition, family)
    return {
        **definition,
        "weights": job.weights,
        "missing": job.missing,
        "dropped": int(totals.dropped),
        "library": state.data_library,
        "files": [_write_file(x, path) for x in state.ledger.records()],
        "other_rows": bool(state.ledger.has_other_rows),
        "groups": _write_groups(totals.keys),
        "statistics": write_statistics(job, totals.statistics),
        "scatter": write_scatter(totals.scatter),
    }


def read_posterior(saved: Any, home: Home | None = None) -> FitState:
    family = _read_family(saved)
    method = method_under(family, *read_prior(saved["prior"], family))
    keys = _read_groups(typed(saved["groups"], list))
    require(saved["missing"] in ("error", "drop"), "missing is neither 'error' nor 'drop'")
    job = Job(
        family,
        () if keys is None else tuple(keys.column_names),
        optional_text(saved["weights"]),
        saved["missing"],
        method.reducer,
    )
    totals = _in_order(read_totals(saved, job, keys))
    files = tuple(map(_read_file, typed(saved["files"], list)))
    ledger = Ledger(files, typed(saved["other_rows"], bool), home)
    return FitState.of(job, method, totals, typed(saved["library"], str), (), ledger)


def same_prior(one: FitState, other: FitState) -> bool:
    """Whether two priors were made in the same way. Numerical ones have no other equality."""
    try:
        here, there = (write_prior(x.method.prior, x.method.choice, x.family) for x in (one, other))
    except ModelError:
        return False
    return one.job.reducer == other.job.reducer and text.checksum(here) == text.checksum(there)


def _read_family(saved: Any) -> Family:
    family = read_model(saved["model"])
    return family if saved["observed"] is None else Censored.of(family, saved["observed"])


def _require_readable(definition: dict[str, Any], family: Family) -> None:
    """A file that would not open must never replace one that does."""
    try:
        saved = text.decoded(b"".join(text.encoded(definition)))
        require(_read_family(saved) == family, "it would be read as another model")
        read_prior(saved["prior"], family)
    except (FormatError, ExactBayesError) as error:
        raise ModelError(
            f"the posterior of {quote(family)} cannot be saved, since it would not load: {error}"
        ) from None


def _write_file(record: "Record", path: Path | None) -> dict[str, Any]:
    return {
        "name": record.name,
        "near": record.near_to(path),
        "sheet": record.sheet,
        "partition": record.partition,
        **record.content._asdict(),
    }


def _read_file(saved: Any) -> "Record":
    from exactbayes.inference.fingerprints import Content
    from exactbayes.inference.sightings import Record

    name, near, sheet, partition, sha256, opening = (
        typed(saved[x], str) for x in ("name", "near", "sheet", "partition", "sha256", "opening")
    )
    marks, run = optional_text(saved["marks"]), read_count(saved["run"])
    require(
        marks is None or (re.fullmatch("([0-9a-f]{8})*", marks) and run.bit_count() == 1),
        "a file's marks are not digests of runs of rows",
    )
    content = Content(read_count(saved["size"]), sha256, opening, marks, run)
    return Record(name, near, sheet, partition, content)


def _write_groups(keys: Any) -> list[dict[str, Any]]:
    if keys is None:
        return []
    from exactbayes.inference.saving.keys import write_column

    return [{"by": name, **write_column(keys[name])} for name in keys.column_names]


def _read_groups(saved: list[Any]) -> Any:
    if not saved:
        return None
    import pyarrow as pa

    from exactbayes.inference.saving.keys import read_column

    columns = {typed(x["by"], str): read_column(x) for x in saved}
    require(len(columns) == len(saved), "a by column is there twice")
    return pa.table(columns)


def _in_order(totals: Totals) -> Totals:
    if totals.keys is None or not len(totals.keys):
        return totals
    distinct, slots = distinct_rows(totals.keys)
    require(len(distinct) == len(totals.keys), "a group is there twice")
    return totals if np.all(np.diff(slots) > 0) else totals.sorted_by(totals.keys)
