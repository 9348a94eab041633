"""The lead that counts as beating a baseline: in the quantity's units, or a share of it."""

import math
from typing import NamedTuple

from exactbayes.errors import ModelError, quote
from exactbayes.numerics.domains import REAL


class Margin(NamedTuple):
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


def number_or_percentage(text: str) -> float:
    """NaN if it is neither."""
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        return math.nan
