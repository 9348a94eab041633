"""P(X > x) as a formula, by substitution: the "derivative divides" rule of Moses (1967).

Each part u(x) of the density is tried against a table of kernels k(u) whose integrals are known.
If f / (k(u) · u′) is free of x, it is the constant of the integral. A sum is taken term by term.
Whatever is found must also have the right slope, and rise from 0 to 1, at a spread of points.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from exactbayes.formulas.derivatives import ZERO, derivative
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import filled, parse_own
from exactbayes.formulas.terms import CONSTANT, NoSuchFormError, add, scaled
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    joined,
    names_in,
    substitute,
    walk,
    without_ones,
)
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.likelihood import probes
from exactbayes.symbolic.likelihood.algebra import FAILURES, Algebra, replaced

# These bound the work. Textbook densities have about ten parts in x, and mixtures a few terms.
_MOST_PARTS, _MOST_TERMS, _MOST_OUTCOMES = 30, 8, 12
# A central difference over this step errs by about its square, and by rounding over it.
_STEP, _SLOPE_TOLERANCE = 1e-6, 1e-5
_TOTAL_TOLERANCE, _ROUNDING = 1e-9, 1e-14
# Stands for an infinite end where a formula such as x / (1 + x) has no value there.
_FAR = 1e150


class _Kernel(NamedTuple):
    """Its log has the coefficients a and b of its statistics. Its integral is `total` × a tail."""

    formula: str
    statistics: tuple[str, ...]
    # p and q, from a and b.
    shapes: tuple[str, ...]
    total: str
    # The part above u, and the part below.
    above: str
    below: str = ""


_EXPONENTIAL = _Kernel("exp(a*u)", ("u",), ("a",), "-1/p", "exp(p*u)")
_KERNELS = (
    _Kernel("u**a", ("log(u)",), ("a + 1",), "1/p", "", "u**p"),
    _Kernel(
        "exp(a*u + b*u**2)",
        ("u", "u**2"),
        ("-a/(2*b)", "sqrt(-1/(2*b))"),
        "sqrt(2*pi)*q*exp(-a**2/(4*b))",
        "normaltail((u - p)/q)",
        "normaltail((p - u)/q)",
    ),
    _Kernel(
        "u**a*exp(b*u)",
        ("log(u)", "u"),
        ("a + 1", "-b"),
        "gamma(p)/q**p",
        "gammatail(p, q*u)",
        "gammacdf(p, q*u)",
    ),
    _Kernel(
        "u**a*(1 - u)**b",
        ("log(u)", "log(1 - u)"),
        ("a + 1", "b + 1"),
        "beta(p, q)",
        "betatail(p, q, u)",
        "betacdf(p, q, u)",
    ),
    _Kernel(
        "u**a*(1 + u)**b",
        ("log(u)", "log(1 + u)"),
        ("a + 1", "-a - b - 1"),
        "beta(p, q)",
        "betacdf(q, p, 1/(1 + u))",
        "betacdf(p, q, u/(1 + u))",
    ),
    _Kernel(
        "exp(a*abs(u))",
        ("abs(u)",),
        ("-a",),
        "2/p",
        "exp(-p*max(u, 0))*(1 - exp(p*min(u, 0))/2)",
        "exp(p*min(u, 0))*(1 - exp(-p*max(u, 0))/2)",
    ),
)
# Where the density has the part v + w · u².
_STUDENT = _Kernel(
    "(v + w*u**2)**a",
    ("log(v + w*u**2)",),
    ("-2*a - 1", "sqrt((-2*a - 1)*w/v)"),
    "v**a*sqrt(pi*v/w)*gamma(p/2)/gamma(-a)",
    "studenttail(p, q*u)",
    "studenttail(p, -q*u)",
)
# For counts, u is x and a is its coefficient. v is a number of trials or of successes.
_GEOMETRIC = _Kernel("exp(a*u)", (), ("exp(a)",), "1/(1 - p)", "p**(u + 1)")
_POISSON = _Kernel("exp(a*u)/factorial(u)", (), ("exp(a)",), "exp(p)", "gammacdf(u + 1, p)")
_BINOMIAL = _Kernel(
    "exp(a*u)*binomial(v, u)",
    (),
    ("exp(a)/(1 + exp(a))",),
    "(1 - p)**-v",
    "betacdf(u + 1, v - u, p)",
)
_NEGATIVE_BINOMIAL = _Kernel(
    "exp(a*u)*gamma(u + v)/factorial(u)",
    (),
    ("exp(a)",),
    "gamma(v)/(1 - p)**v",
    "betacdf(u + 1, v, p)",
)

_Meanings = Mapping[str, Expression]


@lru_cache(maxsize=128)
@np.errstate(all="ignore")
def tail_of(likelihood: Likelihood) -> Expression | None:
    """None if these rules do not find it, which does not show that there is none."""
    search = _Search(likelihood)
    if each := probes.outcomes(likelihood, _MOST_OUTCOMES):
        x = Name(likelihood.variable)
        masses = ((k, substitute(likelihood.density, {x.name: k})) for k in each[1:])
        return joined("+", (filled("u*(v < w)", (x, k, mass)) for k, mass in masses))
    with suppress(*FAILURES):
        for terms in search.splits():
            found = list(takewhile(bool, map(search.tail, terms)))
            tail = joined("+", filter(None, found))
            if len(found) == len(terms) and search.starts_at_one(tail):
                return tail
    return None


class _Search:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.x = likelihood, likelihood.variable
        self.rows, self.wide = probes.moderate_rows(likelihood), probes.rows_throughout(likelihood)
        self.at = probes.joined(
            [probes.probes(likelihood, 6), probes.across_scales(likelihood, (1,))]
        )
        parts = (x for x in dict.fromkeys(walk(likelihood.density)) if self.x in names_in(x))
        self.parts = sorted(parts, key=lambda x: sum(1 for _ in walk(x)))[:_MOST_PARTS]

    def _algebra(self) -> Algebra:
        return Algebra([*self.wide], self.wide)

    def splits(self) -> Iterator[list[Expression]]:
        yield [self.likelihood.density]
        algebra = self._algebra()
        terms = algebra.opened(algebra.expanded(self.likelihood.density))
        by_function = algebra.split(terms, [self.x])
        if 1 < len(by_function) <= _MOST_TERMS:
            yield [
                Apply("*", (algebra.tree(by_function[x]), algebra.tree({x: Fraction(1)})))
                for x in sorted(by_function, key=sorted)
            ]

    def tail(self, term: Expression) -> Expression | None:
        """The integral or the sum of one term, from x to the upper end."""
        for node in self.parts if self.likelihood.integers else ():
            match node:
                case Apply("==", (Name(self.x), k) | (k, Name(self.x))):
                    mass = self._algebra().simplified(substitute(term, {self.x: k}))
                    if self._has_slope(found := filled("u*(v < w)", (Name(self.x), k, mass)), term):
                        return found
        for kernel, meanings in self._of_counts() if self.likelihood.integers else self._readings():
            with suppress(*FAILURES):
                for candidate in self._integrals(term, kernel, meanings):
                    if self._has_slope(candidate, term):
                        return candidate
        return None

    def _readings(self) -> Iterator[tuple[_Kernel, _Meanings]]:
        # The largest exponent has its constants inside, where they keep their digits.
        yield from ((_EXPONENTIAL, {"u": u}) for u in reversed(self.parts))
        parts = [*(self.parts or [Name(self.x)]), Apply("/", (ONE, Name(self.x)))]
        yield from ((kernel, {"u": u}) for kernel in _KERNELS for u in parts)
        for square in self.parts:
            match square:
                case Apply("**", (u, Number(2))):
                    for part in self.parts:
                        v, at_one = (replaced(part, square, x) for x in (ZERO, ONE))
                        if isinstance(part, Apply) and part.operator == "+" and self._is_free(v):
                            yield _STUDENT, {"u": u, "v": v, "w": Apply("-", (at_one, v))}

    def _of_counts(self) -> Iterator[tuple[_Kernel, _Meanings]]:
        u = Name(self.x)
        yield from ((kernel, {"u": u}) for kernel in (_GEOMETRIC, _POISSON))
        if "inf" not in names_in(self.likelihood.upper):
            yield _BINOMIAL, {"u": u, "v": self.likelihood.upper}
        for part in self.parts:
            if isinstance(part, Apply) and part.operator in ("gamma", "factorial", "binomial"):
                rest = "v - u" if part.operator == "gamma" else "v - u + 1"
                v = self._algebra().simplified(filled(rest, (part.operands[0], u)))
                yield _NEGATIVE_BINOMIAL, {"u": u, "v": v}

    def _is_free(self, formula: Expression) -> bool:
        return self.x not in names_in(formula)

    def _integrals(
        self, term: Expression, kernel: _Kernel, given: _Meanings
    ) -> Iterator[Expression]:
        algebra, meanings = self._algebra(), dict(given)

        def written(template: str) -> Expression:
            return substitute(parse_own(template), meanings)

        in_u = Apply("/", (term, derivative(given["u"], self.x)))
        found = self._coefficients(algebra, in_u, [*map(written, kernel.statistics)])
        meanings |= dict(zip("ab", found, strict=False))
        shapes = [algebra.simplified(written(x)) for x in kernel.shapes]
        meanings |= dict(zip("pq", shapes, strict=False))
        ratio = Apply("/", (Apply("*", (in_u, written(kernel.total))), written(kernel.formula)))
        if not self._is_free(factor := algebra.simplified(ratio)):
            raise NoSuchFormError
        factor, negated = (self._weight(x) for x in (factor, Apply("neg", (factor,))))
        # Each is an antiderivative, negated. One that is 0 at the upper end cancels nothing.
        pairs = (factor, kernel.above), (negated, kernel.below)
        forms = [(weight, without_ones(written(x))) for weight, x in pairs if x]
        for weight, part in forms:
            if np.all(np.abs(self._at_end(part, 1)) < _TOTAL_TOLERANCE**2):
                yield without_ones(Apply("*", (weight, part)))
        for weight, part in forms:
            if np.all(self._at_end(part, 1) == 1):
                other = self._weight(Apply("neg", (weight,)))
                yield without_ones(filled("v*(1 - u)", (other, part)))
            elif "inf" not in names_in(upper := self.likelihood.upper):
                beyond = substitute(part, {self.x: upper})
                yield without_ones(filled("v*(w - u)", (weight, part, beyond)))

    def _weight(self, formula: Expression) -> Expression:
        """The algebra leaves numbers such as Γ(½)/√π, which would hide that a tail starts at 1."""
        is_one = np.all(np.abs(evaluate(formula, self.at) - 1) < _ROUNDING)
        return ONE if is_one else self._algebra().simplified(formula)

    def _coefficients(
        self, algebra: Algebra, function: Expression, statistics: Sequence[Expression]
    ) -> list[Expression]:
        """Of each statistic in the function's log, read from a term that no other statistic has."""
        log = algebra.split(algebra.logarithm(function), [self.x])
        basis = [algebra.split(algebra.expanded(x), [self.x]) for x in statistics or [Name(self.x)]]
        found: dict[int, Expression] = {}
        # u² has the terms of u too, so the last statistic is taken out first.
        for k in reversed(range(len(basis))):
            own = basis[k].keys() - {CONSTANT, *(term for x in basis[:k] for term in x)}
            if not own:
                raise NoSuchFormError
            pivot = min(own, key=sorted)
            weights = tuple(algebra.tree(x.get(pivot, {})) for x in (log, basis[k]))
            found[k] = algebra.simplified(Apply("/", weights))
            for term, weight in basis[k].items():
                share = algebra.product(algebra.expanded(found[k]), weight)
                log[term] = add(log.get(term, {}), scaled(share, -1))
        return [found[k] for k in range(len(basis))]

    def _at_end(self, formula: Expression, side: int) -> Array:
        end = np.asarray(probes.ends_at(self.likelihood, self.at)[side], float)
        at_end, near = (
            evaluate(formula, {**self.at, self.x: x}) for x in (end, end.clip(-_FAR, _FAR))
        )
        return np.where(np.isnan(at_end), near, at_end)

    def _has_slope(self, tail: Expression, term: Expression) -> bool:
        x, (lower, _) = self.rows[self.x], probes.ends_at(self.likelihood, self.rows)
        left, right = (x - 1, x) if self.likelihood.integers else (x - _STEP, x + _STEP)
        before, after = (evaluate(tail, {**self.rows, self.x: y}) for y in (left, right))
        wanted = evaluate(term, self.rows) * (right - left)
        rounding = 10 * _ROUNDING * np.maximum(np.abs(before), 1)
        is_close = np.abs(before - after - wanted) <= _SLOPE_TOLERANCE * np.abs(wanted) + rounding
        return bool(np.all(is_close | (left < lower)))

    def starts_at_one(self, tail: Expression) -> bool:
        if self.likelihood.integers:
            tail = Apply("+", (tail, self.likelihood.density))
        return bool(np.all(np.abs(self._at_end(tail, 0) - 1) < _TOTAL_TOLERANCE))
