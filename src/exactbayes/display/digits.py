"""Digits that suit the uncertainty."""

import math


def uncertainty_of(sd: float | None, lower: float | None, upper: float | None) -> float:
    spreads = [sd, None if lower is None or upper is None else (upper - lower) / 4]
    return min((x for x in spreads if x is not None and 0 < x < math.inf), default=math.inf)


def rounded(values: list[float | None], uncertainty: float) -> list[str]:
    """Round to the uncertainty's third digit, but show at least two digits of each value."""
    last_place = math.floor(math.log10(uncertainty)) - 2 if uncertainty < math.inf else 400
    shown = []
    for value in values:
        if value is None or value == 0 or not math.isfinite(value):
            shown.append("-" if value is None else f"{value:g}")
            continue
        magnitude = math.floor(math.log10(abs(value)))
        digits = min(max(magnitude - last_place + 1, 2), 17)
        if magnitude < -4 or magnitude > max(6, digits + 2):
            shown.append(f"{value:.{digits - 1}e}")
        else:
            shown.append(f"{value:.{max(digits - magnitude - 1, 0)}f}")
    return shown


def percent(level: float) -> str:
    return f"{100 * level:.14g}%"


def chance(p: float) -> str:
    """A probability as a percentage, with more digits near either end."""
    if math.isnan(p):
        return "-"
    if not 1e-4 <= p <= 0.9999:
        return "over 99.99%" if p > 0.5 else "under 0.01%"
    return f"{100 * p:.{2 if min(p, 1 - p) < 0.001 else 1 if min(p, 1 - p) < 0.1 else 0}f}%"


def probability(value: float) -> str:
    """Four decimals, or two digits of a small one. Near-certainty is never rounded to 1."""
    if math.isnan(value):
        return "-"
    if value > 0.9999:
        return ">0.9999"
    return f"{value:.4f}" if value >= 0.001 else f"{value:.1e}" if value else "0"
