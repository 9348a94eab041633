"""The set that a variable ranges over: an interval, or a run of integers."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from exactbayes.errors import ModelError, quote, show_number
from exactbayes.formulas.evaluation import CONSTANTS, evaluate
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.numerics.domains import NUMBER

LIMITS = {**CONSTANTS, "inf": np.float64(np.inf)}
_FORMS = (
    "Write an interval as '(0, inf)' or a pair of numbers, and integers as '0..inf' or '1..10'."
)


class Support(NamedTuple):
    lower: float
    upper: float
    integers: bool = False

    def __str__(self) -> str:
        return self.shown((False, False))

    def shown(self, closed: tuple[bool, bool]) -> str:
        lower, upper = show_number(self.lower), show_number(self.upper)
        if self.integers:
            return f"{lower}..{upper}"
        return f"{'[' if closed[0] else '('}{lower}, {upper}{']' if closed[1] else ')'}"

    def holds(self, value: float, closed: tuple[bool, bool]) -> bool:
        if self.integers:
            return self.lower <= value <= self.upper and value == math.floor(value)
        on_closed_end = (closed[0] and value == self.lower) or (closed[1] and value == self.upper)
        return on_closed_end or self.lower < value < self.upper


def closed_ends(given: Any, support: Support) -> list[float]:
    """The finite ends that an interval's text includes, with a square bracket."""
    text = given.strip() if isinstance(given, str) else ""
    sides = (support.lower, text.startswith("[")), (support.upper, text.endswith("]"))
    return [end for end, is_closed in sides if is_closed and math.isfinite(end)]


def parse_ends(text: str) -> tuple[Expression, Expression, bool]:
    """The two ends as formulas, and whether the integers between them are meant."""
    if len(ends := text.split("..")) == 2:
        return parse_formula(ends[0]), parse_formula(ends[1]), True
    inner = match[1] if (match := re.fullmatch(r"\s*[(\[](.*)[)\]]\s*", text, re.DOTALL)) else text
    depth = 0
    for position, character in enumerate(inner):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            return parse_formula(inner[:position]), parse_formula(inner[position + 1 :]), False
    raise ModelError(f"cannot read the support {quote(text)}. {_FORMS}")


def read_support(given: Any) -> Support:
    """A support with fixed ends, from text, a pair of numbers or a range."""
    integers = False
    if isinstance(given, str):
        *formulas, integers = parse_ends(given)
        if unknown := [name for name in names_in(*formulas) if name not in LIMITS]:
            raise ModelError(f"the support {quote(given)} uses {quote(unknown[0])}. {_FORMS}")
        with np.errstate(all="ignore"):
            ends = NUMBER.require("support", [evaluate(formula, LIMITS) for formula in formulas])
    elif isinstance(given, range) and given.step == 1:
        ends, integers = NUMBER.require("support", [given.start, given.stop - 1]), True
    elif isinstance(given, range) or (ends := NUMBER.require("support", given)).shape != (2,):
        raise ModelError(f"cannot read the support {quote(given)}. {_FORMS}")
    return checked_support(float(ends[0]), float(ends[1]), integers)


def checked_support(lower: float, upper: float, integers: bool) -> Support:
    support = Support(lower, upper, integers)
    if not (lower < upper or (integers and lower == upper and math.isfinite(lower))):
        raise ModelError(f"the support {support} is empty; its lower end must be below its upper.")
    if integers and any(math.isfinite(x) and (x % 1 or abs(x) > 2**52) for x in (lower, upper)):
        raise ModelError(f"the support {support} must end at whole numbers up to 2**52, or at inf.")
    if any(1e290 < abs(x) < math.inf for x in (lower, upper)):
        raise ModelError(f"the support {support} must end within ±1e290, or at inf. Rescale x.")
    return support
