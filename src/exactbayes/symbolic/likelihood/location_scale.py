"""Location and scale structure, in x or in log x, which fixes how the information varies.

If y has density q((y − m)/s)/s, each entry of the information is its value at m = 0 and s = 1
times a known factor for its row and one for its column. A Weibull is such a family in log x.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from exactbayes.formulas.derivatives import ZERO
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number, names_in
from exactbayes.symbolic.likelihood.integrand import Integrand
from exactbayes.symbolic.likelihood.probes import (
    Points,
    fixed_ends,
    log_of,
    moderate_rows,
    values_at,
)

_SCALES = ("u", "1/u", "sqrt(u)", "1/sqrt(u)")
# Far above the rounding of long doubles, and far below the error allowed in the information.
_SAME_LOG_DENSITY = 1e-11


@dataclass(frozen=True)
class LocationScale:
    in_logs: bool
    # Each is a function of one name, or a number.
    location: Expression
    scale: Expression

    @property
    def _is_logged(self) -> bool:
        return isinstance(self.location, Apply) and self.location.operator == "log"

    @property
    def standard(self) -> dict[str, float]:
        """The values that make the location 0 and the scale 1."""
        neutral = dict.fromkeys(names_in(self.location), float(self._is_logged))
        return neutral | dict.fromkeys(names_in(self.scale), 1.0)

    def factor(self, name: str) -> Expression:
        """A parameter's score, as a multiple of the standard member's."""
        if name in names_in(self.location):
            return filled("1/(v*u)" if self._is_logged else "1/v", (self.scale, Name(name)))
        return filled("1/u", (Name(name),)) if name in names_in(self.scale) else ONE


def find_location_scale(likelihood: Likelihood) -> LocationScale | None:
    """The structure that accounts for the most parameters, and then the most constants."""
    if likelihood.integers:
        return None
    names, at = set(likelihood.names), moderate_rows(likelihood)
    candidates = [found for found in _candidates(likelihood, at) if names & set(found.standard)]
    candidates.sort(key=lambda found: (-len(names & set(found.standard)), -len(found.standard)))
    log_density = log_of(likelihood.density, at)
    return next((found for found in candidates if _holds(found, likelihood, at, log_density)), None)


def _candidates(likelihood: Likelihood, at: Points) -> Iterator[LocationScale]:
    spans = {Name(k): x for k, x in likelihood.parameters + likelihood.constants if not x.integers}
    positive = [name for name, span in spans.items() if span.lower >= 0]
    scales = [ONE, *(filled(form, (name,)) for form in _SCALES for name in positive)]
    with np.errstate(all="ignore"):
        lines = Integrand(likelihood, ()).lines(at)
        fixed = [(a, b) for a, b in lines if np.ndim(a) == np.ndim(b) == 0 and b != 0]
    options: list[tuple[bool, list[Expression]]] = []
    lower, upper = fixed_ends(likelihood)
    if (lower, upper) == (-math.inf, math.inf):
        centres = sorted({0.0, *(float(-a / b) for a, b in fixed)})
        options = [(False, [*map(Number, centres), *spans])]
    elif (lower, upper) == (0, math.inf):
        units = sorted({0.0, *(-math.log(b) for _, b in fixed if b > 0)})
        logs = [filled(form, (name,)) for form in ("log(u)", "log(1/u)") for name in positive]
        options = [(False, [ZERO]), (True, [*map(Number, units), *logs, *spans])]
    elif math.isfinite(upper - lower):
        if (lower, upper) == (0, 1):
            yield from (LocationScale(True, ZERO, scale) for scale in scales)
        # A direction: the density can keep its mass under a shift only by being periodic.
        options, scales = [(False, list(spans))], [ONE]
    for in_logs, locations in options:
        for location, scale in product(locations, scales):
            if set(names_in(location)).isdisjoint(names_in(scale)):
                yield LocationScale(in_logs, location, scale)


@np.errstate(all="ignore")
def _holds(
    found: LocationScale, likelihood: Likelihood, at: Points, log_density: np.ndarray
) -> bool:
    name = likelihood.variable
    location, scale = values_at(found.location, at), values_at(found.scale, at)
    y = np.log(at[name].astype(np.longdouble)) if found.in_logs else at[name]
    z = (y - location) / scale + (location if isinstance(found.location, Number) else 0)
    standard = {**at, **found.standard, name: np.exp(z) if found.in_logs else z}
    log = log_of(likelihood.density, standard) - np.log(scale) + found.in_logs * (z - y)
    is_close = np.allclose(log, log_density, _SAME_LOG_DENSITY, _SAME_LOG_DENSITY)
    return bool(np.isfinite(log).any() and is_close)
