"""Location and scale structure, in x or in log x, which fixes how the information varies.

If y has density q((y − m)/s)/s, each entry of the information is its value at m = 0 and s = 1
times a known factor for its row and one for its column. A Weibull is such a family in log x.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy as sp

from exactbayes.symbolic.expressions.conversion import exact_number
from exactbayes.symbolic.likelihood.algebra import SymbolicLikelihood, values_at
from exactbayes.symbolic.likelihood.integrand import Integrand
from exactbayes.symbolic.likelihood.probes import log_of

_SCALE_POWERS = (sp.S.One, -sp.S.One, sp.S.Half, -sp.S.Half)


@dataclass(frozen=True)
class LocationScale:
    in_logs: bool
    # Each is a function of one name, or a number.
    location: sp.Expr
    scale: sp.Expr

    @property
    def standard(self) -> dict[str, float]:
        """The values that make the location 0 and the scale 1."""
        neutral = {s.name: float(not self.location.is_Symbol) for s in self.location.free_symbols}
        return neutral | {s.name: 1.0 for s in self.scale.free_symbols}

    def factor(self, parameter: sp.Symbol) -> sp.Expr:
        """Its score, as a multiple of the standard member's."""
        if self.location.has(parameter):
            return 1 / (self.scale * (1 if self.location.is_Symbol else parameter))
        return 1 / parameter if self.scale.has(parameter) else sp.S.One


def find_location_scale(model: SymbolicLikelihood) -> LocationScale | None:
    """The structure that accounts for the most parameters, and then the most constants."""
    if model.likelihood.integers:
        return None
    names = set(model.likelihood.names)
    candidates = [found for found in _candidates(model) if names & set(found.standard)]
    candidates.sort(key=lambda found: (-len(names & set(found.standard)), -len(found.standard)))
    log_density = log_of(model.likelihood.density, model.samples)
    return next((found for found in candidates if _holds(found, model, log_density)), None)


def _candidates(model: SymbolicLikelihood) -> Iterator[LocationScale]:
    spans = {model.symbols[name]: span for name, span in model.ranges.items() if not span.integers}
    positive = [s for s, span in spans.items() if span.lower >= 0]
    scales = [sp.S.One, *(s**power for power in _SCALE_POWERS for s in positive)]
    with np.errstate(all="ignore"):
        lines = Integrand(model.likelihood, ()).lines(model.samples)
        fixed = [(a, b) for a, b in lines if np.ndim(a) == np.ndim(b) == 0 and b != 0]
    centres = [exact_number(x) for x in {0.0, *(float(-a / b) for a, b in fixed)}]
    options: list[tuple[bool, list[sp.Expr]]] = []
    if model.lower.is_infinite and model.upper.is_infinite:
        options = [(False, [*centres, *spans])]
    elif model.lower == 0 and model.upper.is_infinite:
        units = {sp.S.Zero, *(-sp.log(exact_number(float(b))) for _, b in fixed if b > 0)}
        logs = [sign * sp.log(s) for sign in (1, -1) for s in positive]
        options = [(False, [sp.S.Zero]), (True, [*sp.ordered(units), *logs, *spans])]
    elif model.lower.is_finite and model.upper.is_finite:
        if model.lower == 0 and model.upper == 1:
            yield from (LocationScale(True, sp.S.Zero, scale) for scale in scales)
        # A direction: the density can keep its mass under a shift only by being periodic.
        options, scales = [(False, list(spans))], [sp.S.One]
    for in_logs, locations in options:
        for location, scale in product(locations, scales):
            if not location.free_symbols & scale.free_symbols:
                yield LocationScale(in_logs, location, scale)


def _holds(found: LocationScale, model: SymbolicLikelihood, log_density: np.ndarray) -> bool:
    at, name = model.samples, model.likelihood.variable
    location, scale = values_at(found.location, at), values_at(found.scale, at)
    y = np.log(at[name].astype(np.longdouble)) if found.in_logs else at[name]
    z = (y - location) / scale + (location if found.location.is_number else 0)
    standard = {**at, **found.standard, name: np.exp(z) if found.in_logs else z}
    log = log_of(model.likelihood.density, standard) - np.log(scale) + found.in_logs * (z - y)
    return bool(np.isfinite(log).any() and np.allclose(log, log_density, 1e-11, 1e-11))
