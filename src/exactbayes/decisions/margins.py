"""Margins and splits: amounts that may be written as numbers or as percentages."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from exactbayes.errors import ModelError, quote
from exactbayes.families.roles import Quantity
from exactbayes.numerics.domains import REAL

# Percentages that were rounded, as thirds are to 33%, may each be this far out.
_ROUNDING = 0.005


class Margin(NamedTuple):
    """The lead that counts as beating a baseline: in the quantity's units, or a share of it."""

    size: float = 0.0
    is_relative: bool = False

    @classmethod
    def read(cls, given: float | str, higher: bool) -> "Margin":
        """
        >>> Margin.read("1%", True), str(Margin.read("-0.5", True))
        (Margin(size=0.01, is_relative=True), '-0.5')
        """
        if not isinstance(given, str):
            return cls(REAL.require_one("margin", given))
        if not math.isfinite(size := number_or_percentage(given)):
            raise ModelError(
                f"margin = {quote(given)}; it must be a number in the units of what is compared, "
                "or a share of the baseline, such as '1%'."
            )
        margin = cls(size, bool(size) and given.rstrip().endswith("%"))
        if margin.is_relative and margin.threshold(higher) <= 0:
            raise ModelError(
                f"margin = {quote(given)} asks about a fall of 100% or more. Give a smaller share, "
                "or a number in the units of what is compared."
            )
        return margin

    def require_within(self, quantity: Quantity) -> "Margin":
        """Percentage points that are written as a whole number would make any claim sure."""
        if quantity.is_probability and not self.is_relative and abs(self.size) >= 1:
            raise ModelError(
                f"margin = {self}; no two probabilities differ by so much. For percentage points "
                f"write {self.size / 100:g}, and for a share of the baseline '{self}%'."
            )
        return self

    def threshold(self, higher: bool) -> float:
        """What the difference from the baseline, or the ratio to it, must pass."""
        return self.is_relative + (self.size if higher else -self.size)

    def in_logs(self, higher: bool) -> "Margin":
        """The same lead, between arms that are logarithms."""
        if not self.is_relative:
            return self
        return Margin(math.log(self.threshold(higher)) * (1 if higher else -1))

    def __str__(self) -> str:
        return f"{100 * self.size:g}%" if self.is_relative else f"{self.size:g}"


def shares_from(split: Mapping[Any, Any]) -> dict[Any, float]:
    """Numbers are in proportion to the shares, but percentages must be the shares themselves."""
    shares = dict.fromkeys(split, math.nan)
    for key, given in split.items():
        with suppress(TypeError, ValueError):
            shares[key] = number_or_percentage(given) if isinstance(given, str) else float(given)
        if not 0 < shares[key] < math.inf:
            raise ModelError(f"split gives {quote(key)} {quote(given)}; a share must be above 0.")
    total = sum(shares.values())
    if any("%" in str(x) for x in split.values()) and total > 1 + _ROUNDING * len(shares):
        raise ModelError(
            f"the shares in split = {quote(split)} add up to {100 * total:g}%. Correct them, and "
            "write the % on every one or on none."
        )
    return shares


def number_or_percentage(text: str) -> float:
    """NaN if it is neither."""
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        return math.nan
