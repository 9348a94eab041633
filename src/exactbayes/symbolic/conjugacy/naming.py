"""The name of a prior, found by writing its logarithm in a known distribution's statistics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
import sympy as sp

from exactbayes.formulas.support import Support
from exactbayes.symbolic.expressions.conversion import exact_number
from exactbayes.symbolic.likelihood.algebra import combination, plain, tidy, values_at
from exactbayes.symbolic.likelihood.probes import Points

_UNIT, _POSITIVE, _REAL = (0.0, 1.0), (0.0, np.inf), (-np.inf, np.inf)


class _Known(NamedTuple):
    name: str
    span: tuple[float, float]
    statistics: Callable[[sp.Expr], list[sp.Expr]]
    # From the coefficients of the statistics.
    arguments: Callable[..., dict[str, sp.Expr]]


_KNOWN = (
    _Known(
        "Beta", _UNIT, lambda u: [sp.log(u), sp.log(1 - u)], lambda a, b: {"a": a + 1, "b": b + 1}
    ),
    _Known("Gamma", _POSITIVE, lambda u: [sp.log(u), u], lambda a, b: {"shape": a + 1, "rate": -b}),
    _Known(
        "InverseGamma",
        _POSITIVE,
        lambda u: [sp.log(u), 1 / u],
        lambda a, b: {"shape": -a - 1, "scale": -b},
    ),
    _Known(
        "Normal",
        _REAL,
        lambda u: [u, u**2],
        lambda a, b: {"mu": -a / (2 * b), "variance": -1 / (2 * b)},
    ),
    _Known(
        "VonMises",
        (-np.pi, np.pi),
        lambda u: [sp.cos(u), sp.sin(u)],
        lambda a, b: {"mu": sp.atan2(b, a), "kappa": sp.sqrt(a**2 + b**2)},
    ),
)


class Named(NamedTuple):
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


def _changes(p: sp.Symbol, span: Support) -> Iterator[tuple[sp.Expr, tuple[float, float]]]:
    """Monotone functions of the parameter, each with its range; the plainest come first."""
    ends = (span.lower, span.upper)
    yield p, (-np.pi, np.pi) if np.isclose(span.upper - span.lower, 2 * np.pi) else ends
    if ends == _POSITIVE:
        yield from ((u, _POSITIVE) for u in (p**2, p**3, sp.sqrt(p), sp.log(1 + p)))
        yield from ((sp.log(p), _REAL), (p / (1 + p), _UNIT), (sp.exp(-p), _UNIT))
    elif ends == _REAL:
        yield from ((u, _POSITIVE) for u in (sp.exp(p), sp.exp(2 * p)))
        yield 1 / (1 + sp.exp(-p)), _UNIT
    elif ends == _UNIT:
        yield from ((p**2, _UNIT), (-sp.log(p), _POSITIVE), (-sp.log(1 - p), _POSITIVE))
        yield from ((p / (1 - p), _POSITIVE), (sp.log(p / (1 - p)), _REAL))
    elif np.isfinite(span.upper - span.lower):
        lower, upper = exact_number(span.lower), exact_number(span.upper)
        yield (p - lower) / (upper - lower), _UNIT
    elif span.lower == 1:
        yield from ((1 / p, _UNIT), (p - 1, _POSITIVE), (sp.log(p), _POSITIVE))


def name_of(log_kernel: sp.Expr, ranges: Mapping[sp.Symbol, Support], at: Points) -> Named | None:
    """The distribution whose density is exp(log_kernel), which may hold other symbols."""
    terms: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(sp.expand(log_kernel, power_exp=False)):
        weight, function = term.as_independent(*ranges, as_Add=False)
        if function != 1:
            terms[function] = terms.get(function, 0) + weight
    if any(symbol.name not in at for f in terms for symbol in f.free_symbols):
        return None
    values = [(weight, values_at(function, at)) for function, weight in terms.items()]

    def coefficients(statistics: Sequence[sp.Expr], jacobian: sp.Expr) -> list[sp.Expr] | None:
        basis = [values_at(statistic, at) for statistic in statistics]
        total = [sp.S.Zero] * len(basis)
        for weight, target in [*values, (-1, np.log(np.abs(values_at(jacobian, at))))]:
            if (found := combination(target, basis)) is None:
                return None
            total = [so_far + weight * share for so_far, share in zip(total, found, strict=True)]
        return total

    for named in (_single if len(ranges) == 1 else _pair)(ranges, coefficients):
        if not any(x.has(sp.zoo, sp.nan) for x in named.arguments.values()):
            arguments = {key: plain(tidy(x)) for key, x in named.arguments.items()}
            return Named(named.distribution, tuple(map(plain, named.variables)), arguments)
    return None


_Coefficients = Callable[[Sequence[sp.Expr], sp.Expr], "list[sp.Expr] | None"]


def _single(ranges: Mapping[sp.Symbol, Support], coefficients: _Coefficients) -> Iterator[Named]:
    ((p, span),) = ranges.items()
    for u, ends in _changes(p, span):
        for known in _KNOWN:
            if known.span == ends and (found := coefficients(known.statistics(u), u.diff(p))):
                yield Named(known.name, (u,), known.arguments(*found))
    for known in _KNOWN[:4]:
        inside = known.span[0] <= span.lower and span.upper <= known.span[1]
        if inside and (found := coefficients(known.statistics(p), sp.S.One)):
            yield Named(f"truncated {known.name}", (p,), known.arguments(*found))


def _pair(ranges: Mapping[sp.Symbol, Support], coefficients: _Coefficients) -> Iterator[Named]:
    for m, s in permutations(ranges, 2) if len(ranges) == 2 else ():
        if ranges[m][:2] != _REAL:
            continue
        variances = [u for u, ends in _changes(s, ranges[s]) if ends == _POSITIVE]
        for v in [*variances, *(1 / u for u in variances)]:
            if found := coefficients([sp.log(v), 1 / v, m / v, m**2 / v], v.diff(s)):
                power, constant, linear, square = found
                arguments = {
                    "mu": -linear / (2 * square),
                    "kappa": -2 * square,
                    "shape": -power - sp.Rational(3, 2),
                    "scale": linear**2 / (4 * square) - constant,
                }
                yield Named("NormalInverseGamma", (m, v), arguments)
