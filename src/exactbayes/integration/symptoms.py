"""In words, where a density's mass is infinite and at what rate."""

from typing import NamedTuple

import numpy as np

from exactbayes.errors import show_number
from exactbayes.formulas.tree import Name
from exactbayes.integration.batches import taken
from exactbayes.integration.nested import Integrand, Work
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.scan import Scan
from exactbayes.integration.tails import Tail, Verdict

# A power is named only if it has settled to within this, and a power of a logarithm within that.
_SETTLED, _SETTLED_LOG = 0.02, 0.03
# Below this slope in u, what remains of the density beside 1/θ is at most a logarithm.
_LEVEL = 0.01


class Symptom(NamedTuple):
    """The plainer of two sorts first."""

    has_no_rate: bool
    is_inner: bool
    text: str


def symptom(problem: Problem, section: Sections, scan: Scan, owner: int) -> Symptom:
    shown = Name(section.names[0])
    is_diverging = (scan.lines.owner == owner) & (scan.line_verdict == Verdict.INFINITE)
    if not is_diverging.any():
        return Symptom(True, True, f"has no finite integral over {shown}")
    line, tail = int(is_diverging.argmax()), taken(scan.ends.tail, 0)
    if np.isnan(scan.infinite_at[line]):
        side = int(tail.verdict[0, line] != Verdict.INFINITE)
        place = (scan.lines.transform.high if side else scan.lines.transform.low)[line]
        end = taken(tail, (side, line))
        rate = _rate(shown, place, end)
        vaguely = "does not fall off" if np.isinf(place) else "grows too fast"
        text = f"behaves like {rate}" if rate else vaguely + " fast enough" * _is_level(place, end)
        return Symptom(rate is None, False, f"{text} as {shown} → {_show(place)}")
    transform = scan.lines.transform.take(np.array([[line]]))
    point = transform.point(np.full((1, 1), scan.infinite_at[line]))
    if not section.names[1:]:
        return Symptom(True, False, f"is infinite at {shown} = {point.value.item():.3g}")
    inner = section.inner(np.zeros(1, np.intp), point)
    found = symptom(problem, inner, Scan(Integrand(problem, [inner], Work(1)), None, False), 0)
    return Symptom(found.has_no_rate, True, f"{found.text} when {shown} = {point.value.item():.3g}")


def _is_level(place: float, end: Tail) -> bool:
    return bool(np.isinf(place) and end.slope < 1)


def _show(place: float) -> str:
    return {np.inf: "∞", -np.inf: "-∞"}.get(place) or show_number(float(f"{place:.12g}"))


def _rate(name: Name, place: float, end: Tail) -> str | None:
    """A power, to the digits that have settled, or a power of a logarithm over θ."""
    slope, bend, log_power = float(end.slope), float(end.bend), float(end.log_power)
    distance = f"|{name} {'+' if place < 0 else '-'} {_show(abs(place))}|"
    base = str(name) if np.isinf(place) or place == 0 else distance
    if abs(slope) < _LEVEL and not end.is_straight and abs(log_power) > _LEVEL:
        is_steady = end.log_bend < _SETTLED_LOG * min(abs(log_power), 1)
        return f"|log({base})|**{round(-log_power, 1) + 0:g}/{base}" if is_steady else None
    if abs(slope) > 1e4 or not bend < _SETTLED:
        return None
    digits = int(np.clip(-np.log10(5 * bend + 1e-9), 1, 4))
    power = round(slope - 1 if np.isinf(place) else -slope - 1, digits)
    return {0.0: "a constant", -1.0: f"1/{base}"}.get(power, f"{base}**{power:g}")
