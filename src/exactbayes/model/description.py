"""The lines that say what was fitted."""

from typing import Any

import numpy as np

from exactbayes.errors import closest
from exactbayes.formulas.tree import Name
from exactbayes.model.text_table import printable
from exactbayes.priors import Prior
from exactbayes.tables.job import Job
from exactbayes.tables.totals import Totals

# Close enough to be a slip of the keyboard, though not as close as "rate" is to "date".
_NEAR_MISS = 0.8


def describe(
    job: Job, prior: Prior[Any], rule_name: str, totals: Totals, table_columns: tuple[str, ...]
) -> str:
    family = job.family
    unused = [name for name in table_columns if name not in (*job.numeric_columns, *job.by)]
    unknowns = [
        f"{Name(name)} (did you mean the column {Name(match)}?)"
        if (match := closest(name, unused, _NEAR_MISS))
        else str(Name(name))
        for name in family.parameters
    ]
    lines = {
        "Model": str(family),
        "Columns": _listed(family.columns),
        "Unknown": ", ".join(unknowns),
        "Prior": _prior_line(prior, rule_name),
        "Data": _data_line(job, totals),
    }
    return "\n".join(f"{label + ':':9}{printable(text)}" for label, text in lines.items())


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(str(Name(name)) for name in names)


def _prior_line(prior: Prior[Any], rule_name: str) -> str:
    if prior.is_proper():
        subject = _listed(prior.names) if len(prior.names) == 1 else "(mean, variance)"
        text = f"{subject} ~ {prior.joint()}"
    else:
        text = f"density proportional to {prior.formula()} (improper)"
    return f"{rule_name}, {text}" if rule_name else text


def _counted(count: float, noun: str) -> str:
    return f"{count:,.15g} {noun}{'s' * (count != 1)}"


def _data_line(job: Job, totals: Totals) -> str:
    text = _counted(float(np.sum(totals.statistics.n)), "row")
    if job.weights is not None:
        text += f" (counted by {Name(job.weights)})"
    if totals.keys is not None:
        text += f" in {_counted(len(totals.keys), 'group')} by {_listed(job.by)}"
    if totals.dropped or job.missing == "drop":
        text += f"; {_counted(totals.dropped, 'row')} dropped for missing values"
    return text
