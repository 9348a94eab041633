"""A plan in sentences."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from exactbayes.display.digits import chance, probability
from exactbayes.display.table import WIDTH, TextTable, printable
from exactbayes.errors import listed
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE

if TYPE_CHECKING:
    from exactbayes.decisions.plans.plan import Plan
    from exactbayes.decisions.plans.prospects import Prospects

# A rate of false winners above this is pointed out.
_TOO_MANY = 0.05


def _baseline(plan: "Plan") -> str:
    return f"{plan.baseline:.10g}" if len(plan.truths) == 1 else str(plan.baseline)


def _claim(plan: "Plan") -> str:
    """What an arm must be shown to be."""
    name = plan.family.quantity(plan.family.parameters[0]).words
    own = f"the {name} is {plan.better} than {'in ' * (len(plan.truths) > 1)}{_baseline(plan)}"
    lead = str(plan.margin).removeprefix("-") + " of that" * plan.margin.is_relative
    if plan.margin.size < 0:
        return f"{own}, or worse by less than {lead}"
    return own + f", by more than {lead}" * (plan.margin.size > 0)


def _by_arm(each: dict[object, str]) -> str:
    if len(set(each.values())) == 1:
        return next(iter(each.values())) + " in each arm" * (len(each) > 1)
    return listed([f"{x} in {arm}" for arm, x in each.items()])


def details(plan: "Plan") -> dict[str, str]:
    looks, arms = len(plan.fractions), len(plan.challengers)
    when = f", at any of {looks} looks" * (looks > 1)
    found = {
        "Model": str(plan.family),
        "Truth": _by_arm({arm: str(x) for arm, x in plan.truths.items()}),
        "Prior": _by_arm({arm: x.described() for arm, x in plan.priors.items()}),
        "Success": f"a chance above {plan.arm_threshold:.8g} that {_claim(plan)}{when}",
    }
    if arms > 1:
        found["Arms"] = f"{arms} against the baseline, with " + (
            f"Bonferroni's correction of the threshold {plan.threshold:.8g}"
            if plan.correction == "bonferroni"
            else "no correction"
        )
    if plan.futility is not None and looks > 1:
        found["Futility"] = f"that chance below {plan.futility:g}, at a look before the last"
    return found


def describe(plan: "Plan") -> str:
    lines = (printable(f"{label + ':':<10}{x}") for label, x in details(plan).items())
    return "\n".join(textwrap.fill(x, WIDTH, subsequent_indent=" " * 10) for x in lines)


def unreachable(plan: "Plan", power: float, limit: float) -> str:
    if all(x.is_number for x in plan.truths.values()):
        return (
            f"no size has a power of {power:g}, since there is no effect to find: the truth is "
            f"{details(plan)['Truth']}, and success means that {_claim(plan)}. Plan for the least "
            "effect that matters, and check better= and margin=."
        )
    return (
        f"no size has a chance of success of {power:g}: under this truth, the chance that "
        f"{_claim(plan)} is only {limit:.4f}, and more rows cannot raise that. Ask for less."
    )


def unit_of(plan: "Plan") -> str:
    if plan.family.columns == plan.family.observation_columns:
        return "users" if plan.outcome.is_count and plan.outcome.unit == 1 else "rows"
    return "units of exposure" if "exposure" in plan.family.formulas else "trials"


def days(rows: float, per_day: float) -> int:
    return math.ceil(rows / POSITIVE.require_one("per_day", per_day) - 1e-9)


def _counted(count: float, unit: str) -> str:
    return f"{count:,.0f} {unit.replace('s ', ' ').removesuffix('s') if count == 1 else unit}"


def _duration(rows: float, per_day: float) -> str:
    return _counted(days(rows, per_day), "days")


def prospects_sentences(found: "Prospects", per_day: float | None = None) -> list[str]:
    plan, unit = found.plan, unit_of(found.plan)
    total = found.totals[-1]
    size = _by_arm({arm: _counted(x[-1], unit) for arm, x in found.sizes.items()})
    size += f" ({total:,.0f} in all)" * (len(found.sizes) > 1)
    if per_day is not None:
        size += f", which takes {_duration(total, per_day)} at {per_day:,.10g} a day"
    if found.stops.any_success is None:
        result = "the chance of success is " + listed(
            [f"{chance(x)} for {arm}" for arm, x in found.by_arm.items()]
        )
    else:
        subject = "that some arm succeeds" if len(found.by_arm) > 1 else "of success"
        result = f"the chance {subject} is {chance(found.success)}"
        if len(found.by_arm) > 1:
            result += f" ({listed([f'{chance(x)} for {arm}' for arm, x in found.by_arm.items()])})"
    sentences = [f"With {size}, {result}, if the truth is {details(plan)['Truth']}."]
    if len(plan.fractions) > 1 and found.stops.any_success is not None:
        mean = f"{found.expected_n:,.0f} {unit}{' in all' * (len(found.sizes) > 1)}"
        mean += "" if per_day is None else f" ({found.expected_n / per_day:,.1f} days)"
        gives_up = f" The chance of giving up early is {chance(found.futility)}."
        sentences.append(f"On average it stops after {mean}.{gives_up * bool(plan.futility)}")
    return sentences


def risk_sentences(found: "Prospects") -> list[str]:
    if (null := found.null) is None:
        return []
    plan, (least, most) = found.plan, null.bounds
    case = "there is no difference" if plan.margin.size >= 0 else "the loss is just the margin"
    if len(plan.truths) > 1 and not plan.truths[plan.baseline].is_number:
        case += f" from {plan.truths[plan.baseline].middle:.4g}"
    sentence = f"If {case}, the chance of a false winner is {'at most ' * (least != most)}"
    sentences = [f"{sentence}{chance(most)}."]
    if len(plan.fractions) > 1 and most > _TOO_MANY:
        sentences.append(
            "Each look adds to that. To hold it down, ask for the threshold (--false-wins)."
        )
    return sentences


def printed(found: "Prospects", sentences: Sequence[str], per_day: float | None = None) -> str:
    """One look needs no table."""
    if len(found.plan.fractions) > 1:
        return str(looks_table(found, sentences, per_day))
    return "\n".join(textwrap.fill(printable(x), WIDTH) for x in sentences)


def looks_table(
    found: "Prospects", footer: Sequence[str] = (), per_day: float | None = None
) -> TextTable:
    columns = found.columns()
    so_far = np.cumsum(found.stops.success, axis=1).ravel()
    cells: dict[str, list[str]]
    cells = {name: [*map(str, columns[name])] for name in ("arm", "look") if name in columns}
    if per_day is not None:
        cells["day"] = [f"{days(x, per_day):,}" for x in columns["n"]]
    cells |= {"n": [f"{x:,}" for x in columns["n"]], "success": _shown(columns["success"])}
    if len(found.plan.fractions) > 1:
        cells["success so far"] = _shown(so_far)
        if found.plan.futility is not None:
            cells["futility"] = _shown(columns["futility"])
    return TextTable([*cells], [*zip(*cells.values(), strict=True)], int("arm" in cells), footer)


def _shown(chances: Array) -> list[str]:
    """Below the sums' own error, a chance has no digits."""
    return ["<1e-06" if 0 < x < 1e-6 else probability(x) for x in chances]
