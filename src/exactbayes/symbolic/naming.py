"""The name of a prior, found by writing its logarithm in a known distribution's statistics."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

import numpy as np
import sympy as sp

from exactbayes.formulas.derivatives import derivative
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import filled, parse_own
from exactbayes.formulas.support import Support
from exactbayes.formulas.terms import CONSTANT, Terms, add, constant, scaled
from exactbayes.formulas.tree import ONE, Expression, Name, substitute
from exactbayes.symbolic.expressions.searches import in_sympy
from exactbayes.symbolic.jeffreys.recognition import recognised_end
from exactbayes.symbolic.likelihood.algebra import FAILURES, TooLongError
from exactbayes.symbolic.likelihood.exponential_family import algebra_of
from exactbayes.symbolic.likelihood.probes import combination, moderate_rows, values_at

_UNIT, _POSITIVE, _REAL, _TURN = (0.0, 1.0), (0.0, np.inf), (-np.inf, np.inf), (-np.pi, np.pi)


class _Known(NamedTuple):
    name: str
    span: tuple[float, float]
    statistics: tuple[str, ...]
    # In a, b, c and d, the coefficients of the statistics.
    arguments: Mapping[str, str]


_KNOWN = (
    _Known("Beta", _UNIT, ("log(u)", "log(1 - u)"), {"a": "a + 1", "b": "b + 1"}),
    _Known("Gamma", _POSITIVE, ("log(u)", "u"), {"shape": "a + 1", "rate": "-b"}),
    _Known("InverseGamma", _POSITIVE, ("log(u)", "1/u"), {"shape": "-a - 1", "scale": "-b"}),
    _Known("Normal", _REAL, ("u", "u**2"), {"mu": "-a/(2*b)", "variance": "-1/(2*b)"}),
    _Known(
        "VonMises",
        _TURN,
        ("cos(u)", "sin(u)"),
        {"mu": "2*atan(b/(sqrt(a**2 + b**2) + a))", "kappa": "sqrt(a**2 + b**2)"},
    ),
)
# Of a mean v and a variance u.
_PAIR = _Known(
    "NormalInverseGamma",
    _POSITIVE,
    ("log(u)", "1/u", "v/u", "v**2/u"),
    {"mu": "-c/(2*d)", "kappa": "-2*d", "shape": "-a - 3/2", "scale": "c**2/(4*d) - b"},
)
# By a parameter's range, monotone functions of it with theirs. The plainest come first.
_CHANGES = {
    _POSITIVE: {
        **dict.fromkeys(("u**2", "u**3", "sqrt(u)", "log(1 + u)"), _POSITIVE),
        "log(u)": _REAL,
        "u/(1 + u)": _UNIT,
        "exp(-u)": _UNIT,
    },
    _REAL: {"exp(u)": _POSITIVE, "exp(2*u)": _POSITIVE, "1/(1 + exp(-u))": _UNIT},
    _UNIT: {
        "u**2": _UNIT,
        **dict.fromkeys(("-log(u)", "-log(1 - u)", "u/(1 - u)"), _POSITIVE),
        "log(u/(1 - u))": _REAL,
    },
    (1.0, np.inf): {"1/u": _UNIT, "u - 1": _POSITIVE, "log(u)": _POSITIVE},
}


class Named(NamedTuple):
    """A standard distribution."""

    distribution: str
    # What has that distribution: the parameters, or functions of them.
    variables: tuple[sp.Expr, ...]
    arguments: dict[str, sp.Expr]

    @property
    def of(self) -> str:
        """Nothing, or the change of variable."""
        direct = all(variable.is_Symbol for variable in self.variables)
        shown = ", ".join(map(str, self.variables))
        return "" if direct else f" in {shown}" if len(self.variables) == 1 else f" in ({shown})"


@np.errstate(all="ignore")
def name_of(log_kernel: Expression, likelihood: Likelihood) -> Named | None:
    """The distribution whose density is exp(log_kernel), which may hold hyperparameters."""
    algebra, at = algebra_of(likelihood), moderate_rows(likelihood)

    def coefficients(statistics: Sequence[Expression], slope: Expression) -> list[Terms] | None:
        # By differences, since the constant need not be a simple fraction.
        basis = [np.diff(values_at(statistic, at)) for statistic in statistics]
        totals = [constant(0)] * len(basis)
        for weight, target in [*parts, (constant(-1), np.log(np.abs(values_at(slope, at))))]:
            if (shares := combination(np.diff(target), basis)) is None:
                return None
            totals = [
                add(x, scaled(weight, share)) for x, share in zip(totals, shares, strict=False)
            ]
        return totals

    with suppress(*FAILURES):
        by_function = algebra.split(algebra.expanded(log_kernel), likelihood.names)
        by_function.pop(CONSTANT, None)
        functions = [{term: Fraction(1)} for term in by_function]
        if not all(algebra.names_in(x) <= at.keys() for x in functions):
            return None
        values = [values_at(algebra.tree(x), at) for x in functions]
        parts = list(zip(by_function.values(), values, strict=True))
        for known, variables, slope in _readings(dict(likelihood.parameters)):
            if found := coefficients([filled(x, variables) for x in known.statistics], slope):
                meanings = dict(zip("abcd", map(algebra.tree, found), strict=False))
                with suppress(ZeroDivisionError):
                    arguments = {
                        key: written(algebra.simplified(substitute(parse_own(x), meanings)))
                        for key, x in known.arguments.items()
                    }
                    return Named(known.name, tuple(map(written, variables)), arguments)
    return None


def written(formula: Expression) -> sp.Expr:
    if (expression := in_sympy(formula)) is None:
        raise TooLongError
    return expression


def _readings(
    ranges: Mapping[str, Support],
) -> Iterator[tuple[_Known, tuple[Expression, ...], Expression]]:
    """Each distribution that might fit, what would have it, and the Jacobian."""
    if len(ranges) == 1:
        ((name, span),) = ranges.items()
        for u, ends in _changes(name, span):
            yield from ((x, (u,), derivative(u, name)) for x in _KNOWN if x.span == ends)
        for known in _KNOWN:
            if known.span != _TURN and known.span[0] <= span.lower and span.upper <= known.span[1]:
                yield known._replace(name=f"truncated {known.name}"), (Name(name),), ONE
    for mean, spread in permutations(ranges, 2) if len(ranges) == 2 else ():
        powers = [u for u, ends in _changes(spread, ranges[spread]) if ends == _POSITIVE]
        for v in [*powers, *(filled("1/u", (u,)) for u in powers)] * (ranges[mean][:2] == _REAL):
            yield _PAIR, (Name(mean), v), derivative(v, spread)


def _changes(name: str, span: Support) -> Iterator[tuple[Expression, tuple[float, float]]]:
    ends, width = (span.lower, span.upper), span.upper - span.lower
    yield Name(name), _TURN if np.isclose(width, 2 * np.pi) else ends
    yield from ((filled(text, (Name(name),)), to) for text, to in _CHANGES.get(ends, {}).items())
    if np.isfinite(width) and ends != _UNIT:
        yield filled("(u - v)/(w - v)", (*map(recognised_end, ends), Name(name))), _UNIT
