"""The lines that say what was fitted."""

import numpy as np

from exactbayes.data.job import Job
from exactbayes.data.totals import Totals
from exactbayes.display.digits import rounded
from exactbayes.display.table import printable
from exactbayes.errors import closest
from exactbayes.families.base import Family
from exactbayes.formulas.tree import Name
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.methods.base import Solution
from exactbayes.priors import Prior
from exactbayes.priors.parsing.specification import EMPIRICAL

# Close enough to be a slip of the keyboard, though not as close as "rate" is to "date".
_NEAR_MISS = 0.8


def describe(state: FitState, solved: Solution, with_dispersion: bool = True) -> str:
    """`solved` is the posterior of the groups whose estimated error is given."""
    job, family = state.job, state.family
    unused = list(state.unused_columns)
    cautions = [state.method.caution, _excess(state) if with_dispersion else ""]
    labelled = (x.column for x in family.indicators)
    lines = {
        "Model": repr(family),
        "Columns": _listed(tuple(dict.fromkeys([*family.columns, *labelled]))),
        "Unknown": ", ".join(_with_role(family, name, unused) for name in family.parameters),
        "Prior": _prior_line(state.method.prior, state.method.choice.rule),
        "Data": _data_line(job, state.totals),
        "Route": state.method.route_line(solved),
        **({"Caution": "; ".join(filter(None, cautions))} if any(cautions) else {}),
    }
    return "\n".join(f"{label + ':':9}{printable(text)}" for label, text in lines.items())


def _with_role(family: Family, name: str, unused: list[str]) -> str:
    if match := closest(name, unused, _NEAR_MISS):
        return f"{Name(name)} (did you mean the column {Name(match)}?)"
    role = family.quantity(name).role
    return f"{Name(name)}{f' ({role})' * (role not in ('', name))}"


def _excess(state: FitState) -> str:
    if not (groups := state.overdispersed).any() or (found := state.dispersion()) is None:
        return ""
    from exactbayes.inference.methods.pearson import remedy_for_excess

    ratio = np.max(found.ratio[groups])
    amount = f"{'up to ' * (int(groups.sum()) > 1)}{rounded([ratio], ratio)[0]}"
    excess = f"rows vary {amount} times as much as the model allows (overdispersion)"
    return "; ".join(filter(None, [excess, remedy_for_excess(state.family)]))


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(str(Name(name)) for name in names)


def _prior_line(prior: Prior, rule_name: str) -> str:
    rule_name += " (fitted to the groups)" * (rule_name == EMPIRICAL)
    return f"{rule_name}, {prior.described()}" if rule_name else prior.described()


def _counted(count: float, noun: str) -> str:
    return f"{count:,.15g} {noun}{'s' * (count != 1)}"


def _data_line(job: Job, totals: Totals) -> str:
    text = _counted(float(np.sum(totals.statistics.n)), "row")
    if job.each_row:
        text = f"{_counted(len(totals.traits), 'row')}, each a group"
    if job.weights is not None:
        text += f" (counted by {Name(job.weights)}"
        text += f": {_counted(float(totals.traits[:, 0].sum()), 'group')})" if job.each_row else ")"
    if totals.keys is not None and not job.each_row:
        text += f" in {_counted(len(totals.keys), 'group')} by {_listed(job.by)}"
    if totals.dropped or job.missing == "drop":
        text += f"; {_counted(totals.dropped, 'row')} dropped for missing values"
    return text
