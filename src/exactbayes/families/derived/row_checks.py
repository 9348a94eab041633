"""The rules that keep a derived family's rows inside its support."""

import math
from typing import Any

from exactbayes.errors import show_number
from exactbayes.families.base import Check, Values, role_name
from exactbayes.families.derived.closed_form import by_role_name
from exactbayes.families.derived.probes import includes_end, vanishing_factors
from exactbayes.families.derived.row_terms import row_value
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import LIMITS, Support
from exactbayes.formulas.tree import Expression, Name, names_in, substitute
from exactbayes.numerics.domains import BINARY, COUNT, REAL, Domain
from exactbayes.statistics.array_rows import ON_ARRAYS

# By whether the end is the upper one, and whether it is included.
_WORDS = {
    (False, False): "above",
    (False, True): "at least",
    (True, False): "below",
    (True, True): "at most",
}


def _within(x: Any, end: Any, upper: bool, included: bool) -> Any:
    if upper:
        return x <= end if included else x < end
    return x >= end if included else x > end


def domain_of(support: Support, included: tuple[bool, bool] = (False, False)) -> Domain:
    """The values in a support. Each costs as few passes over the rows as a catalogued one."""
    lower, upper, integers = support
    if support == Support(0, 1, True):
        return BINARY
    closed = [
        math.isfinite(end) and (x or integers)
        for end, x in zip((lower, upper), included, strict=True)
    ]

    def holds(x: Any) -> Any:
        if not integers:
            return _within(x, lower, False, closed[0]) & _within(x, upper, True, closed[1])
        if lower >= 0:
            whole = COUNT.holds(x) & (x >= lower) if lower else COUNT.holds(x)
        else:
            whole = (COUNT.holds(x) | COUNT.holds(x * -1.0)) & (x >= lower)
        return whole & (x <= upper) if closed[1] else whole

    limits = [
        f"{_WORDS[bool(side), closed[side]]} {show_number(end)}"
        for side, end in enumerate((lower, upper))
        if math.isfinite(end)
    ]
    kind = "a whole number" if integers else REAL.words
    return Domain(", ".join(filter(None, [kind, " and ".join(limits)])), holds)


class RowRules:
    """For a likelihood in role names. An end that depends on a parameter is the posterior's job."""

    def __init__(self, likelihood: Likelihood) -> None:
        fixed, included = [-math.inf, math.inf], [False, False]
        self._varying: list[tuple[Expression, bool, bool]] = []
        for side, end in enumerate((likelihood.lower, likelihood.upper)):
            names = set(names_in(end)) - LIMITS.keys()
            if names & set(likelihood.names):
                continue
            closed = likelihood.integers or includes_end(likelihood, end)
            if names:
                self._varying.append((end, bool(side), closed))
            else:
                fixed[side], included[side] = row_value(end, {}, ON_ARRAYS), closed
        support = Support(fixed[0], fixed[1], likelihood.integers)
        self.domain = domain_of(support, (included[0], included[1]))
        self.vanishing = vanishing_factors(likelihood)

    def joint_checks(self, values: Values) -> list[Check]:
        """The ends that vary from row to row, and the places inside where the density is 0."""
        checks = []
        for end, upper, included in self._varying:
            holds = _within(values["x"], _value(end, values), upper, included)
            rule = f"the support needs x {_WORDS[upper, included]}"
            checks.append(Check(holds, _complaint(rule, end, values)))
        for factor in self.vanishing:
            rule = "the density is 0 there, through its factor"
            checks.append(Check(_value(factor, values) != 0, _complaint(rule, factor, values)))
        return checks


def _roles(formula: Expression, values: Values) -> list[str]:
    return [role for role in values if role_name(role) in names_in(formula)]


def _value(formula: Expression, values: Values) -> Any:
    if not isinstance(formula, Name):
        # Arithmetic on stored integers could overflow.
        values = {role: values[role] * 1.0 for role in _roles(formula, values)}
    return row_value(formula, by_role_name(values), ON_ARRAYS)


def _complaint(rule: str, formula: Expression, values: Values) -> str:
    roles = _roles(formula, values)
    shown = substitute(formula, {role_name(role): Name(role) for role in roles})
    given = " and ".join(f"{{{role}}}" for role in roles if role != "x")
    return f"{{x}}{' with ' * bool(given)}{given}; {rule} {shown}"
