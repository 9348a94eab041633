"""The lines that say what was fitted."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display.digits import rounded
from exactbayes.display.table import printable
from exactbayes.errors import AccuracyError, closest
from exactbayes.families.base import Family, role_name
from exactbayes.formulas.tree import ONE, Expression, Name, names_in, substitute
from exactbayes.priors import Prior
from exactbayes.priors.integrating.numerical import NumericalPrior
from exactbayes.priors.reading.specification import EMPIRICAL
from exactbayes.statistics import Statistics, Term
from exactbayes.statistics.summaries import Summaries
from exactbayes.tables.job import Job
from exactbayes.tables.totals import Totals

if TYPE_CHECKING:
    from exactbayes.model.posterior import Posterior

# Close enough to be a slip of the keyboard, though not as close as "rate" is to "date".
_NEAR_MISS = 0.8


def describe(post: "Posterior", solved: Prior[Any], with_dispersion: bool = True) -> str:
    """`solved` is the posterior of the groups whose estimated error is given."""
    job, family = post._job, post.family
    unused = [name for name in post._table_columns if name not in (*job.numeric_columns, *job.by)]
    cautions = [post._caution, _excess(post) if with_dispersion else ""]
    lines = {
        "Model": repr(family),
        "Columns": _listed(family.columns),
        "Unknown": ", ".join(_with_role(family, name, unused) for name in family.parameters),
        "Prior": _prior_line(post._prior, post._choice.rule),
        "Data": _data_line(job, post._totals),
        "Route": _route_line(solved),
        **({"Caution": "; ".join(filter(None, cautions))} if any(cautions) else {}),
    }
    return "\n".join(f"{label + ':':9}{printable(text)}" for label, text in lines.items())


def _with_role(family: Family, name: str, unused: list[str]) -> str:
    if match := closest(name, unused, _NEAR_MISS):
        return f"{Name(name)} (did you mean the column {Name(match)}?)"
    role = family.quantity(name).role
    return f"{Name(name)}{f' ({role})' * (role not in ('', name))}"


def _excess(post: "Posterior") -> str:
    if not (groups := post._overdispersed).any():
        return ""
    ratio = np.max(np.atleast_1d(post.dispersion)[groups])
    amount = f"{'up to ' * (int(groups.sum()) > 1)}{rounded([ratio], ratio)[0]}"
    return f"rows vary {amount} times as much as the model allows (overdispersion)"


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(str(Name(name)) for name in names)


def prior_text(prior: Prior[Any]) -> str:
    if isinstance(prior, NumericalPrior):
        if prior.density.functions:
            return prior.formula()
        try:
            proper = prior.is_proper()
        except AccuracyError:
            proper = True
    elif proper := prior.is_proper():
        return f"{prior.subject()} ~ {prior.joint()}"
    return f"density proportional to {prior.formula()}{'' if proper else ' (improper)'}"


def _prior_line(prior: Prior[Any], rule_name: str) -> str:
    rule_name += " (fitted to the groups)" * (rule_name == EMPIRICAL)
    return f"{rule_name}, {prior_text(prior)}" if rule_name else prior_text(prior)


def _route_line(posterior: Prior[Any]) -> str:
    if not isinstance(posterior, NumericalPrior) or not np.any(posterior.is_proper()):
        return posterior.route
    return f"{posterior.route}, estimated error {np.nanmax(posterior.error()):.0e}"


def named(job: Job, statistics: Statistics) -> dict[str, Term]:
    """The statistics other than n, under the names that users see."""
    if job.form is None or not isinstance(statistics, Summaries):
        return job.family.named(statistics)
    columns = {role_name(role): formula for role, formula in job.family.formulas.items()}

    def shown(formula: Expression) -> str:
        return str(substitute(formula, columns)).replace("logabs", "log")

    sums = zip(job.form.sums, statistics.sums, strict=True)
    found = {
        f"sum of {shown(x.row)}": total
        for x, total in sums
        if x.parameter != ONE and names_in(x.row)
    }
    for term, moments in zip(job.form.squares, statistics.squares, strict=True):
        y = shown(term.square[0] if term.square else ONE)
        found |= {f"mean of {y}": moments.mean, f"sum of squares of {y}": moments.squares}
    limits = zip(job.form.limits, statistics.highs, strict=True)
    return found | {f"greatest {shown(x.row)}": high for x, high in limits}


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
