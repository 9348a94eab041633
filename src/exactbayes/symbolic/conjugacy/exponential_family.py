"""The form h(x)·g(θ)·exp(t(x)·c(θ)), found by separating each term of the log density."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import sympy as sp

from exactbayes.symbolic.likelihood.algebra import (
    SymbolicLikelihood,
    combination,
    plain,
    shortest,
    tidy,
    values_at,
)
from exactbayes.symbolic.likelihood.probes import log_of

# A function of the observation, and the function of the parameters that multiplies it.
Pair: TypeAlias = tuple[sp.Expr, sp.Expr]

# Any family on so few outcomes is exponential, with an indicator for each but one.
_MOST_OUTCOMES = 6
_REWRITES: tuple[Callable[[sp.Expr], sp.Expr], ...] = (
    partial(sp.expand_power_base, force=True, deep=False),
    partial(sp.expand_log, force=True),
    lambda factor: sp.expand_power_exp(sp.expand_mul(factor), deep=False),
    lambda factor: sp.expand_multinomial(sp.expand_log(factor, force=True), deep=False),
    lambda factor: sp.expand_trig(sp.expand_mul(factor), deep=False),
    lambda factor: sp.factor(factor, deep=True),
)


@dataclass(frozen=True)
class ExponentialFamily:
    """f = h·g·exp(t·c). The statistics t are minimal, and c are the natural parameters."""

    h: sp.Expr
    g: sp.Expr
    t: tuple[sp.Expr, ...]
    c: tuple[sp.Expr, ...]
    # Whether there are more statistics than parameters.
    is_curved: bool


class Separation(NamedTuple):
    """The form in logs, and in symbols that keep their assumptions."""

    log_h: sp.Expr
    log_g: sp.Expr
    t: tuple[sp.Expr, ...]
    c: tuple[sp.Expr, ...]

    def public(self, parameters: int) -> ExponentialFamily:
        h, g = (plain(exponential_of(log)) for log in (self.log_h, self.log_g))
        t, c = (tuple(map(plain, part)) for part in (self.t, self.c))
        return ExponentialFamily(h, g, t, c, len(t) > parameters)


class Obstruction(NamedTuple):
    reason: str
    term: sp.Expr | None = None

    def __str__(self) -> str:
        return self.reason if self.term is None else f"{self.reason}: {self.term}"


class _InseparableError(Exception):
    pass


def exponential_of(log: sp.Expr) -> sp.Expr:
    """exp(log), with each multiple of a logarithm written as a power."""
    powers: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(sp.expand_mul(log, deep=False)):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
        base, exponent = (logs[0].args[0], term / logs[0]) if len(logs) == 1 else (sp.E, term)
        powers[base] = powers.get(base, 0) + exponent
    return sp.Mul(*(base**exponent for base, exponent in powers.items()))


def separate(model: SymbolicLikelihood) -> Separation | Obstruction:
    """The form, or what prevents it."""
    outcomes = model.outcomes(_MOST_OUTCOMES)
    try:
        form = _minimal(list(_pairs(_by_cases(model.density, model), model)), model)
        if _agrees(form, model):
            return form
        obstruction = Obstruction("no separation of the log density was found to agree with it")
    except _InseparableError as error:
        obstruction = Obstruction(
            f"the log density has a term that does not split into functions of {model.x} times "
            f"functions of {', '.join(model.likelihood.names)}",
            plain(error.args[0]),
        )
    if outcomes and _agrees(form := _by_outcomes(outcomes, model), model):
        return form
    return obstruction


def _agrees(form: Separation, model: SymbolicLikelihood) -> bool:
    total = form.log_h + form.log_g + sp.Add(*(t * c for t, c in zip(form.t, form.c, strict=True)))
    found, wanted = values_at(total, model.samples), log_of(model.likelihood.density, model.samples)
    known = np.isfinite(wanted) & ~np.isnan(found)
    return bool(form.t and known.any() and np.allclose(found[known], wanted[known], 1e-9, 1e-9))


def _by_outcomes(outcomes: range, model: SymbolicLikelihood) -> Separation:
    x = model.x
    first, *others = (model.log(model.density.subs(x, k)) for k in outcomes)
    marks = [
        (_indicator(sp.Eq(x, k)), log - first) for k, log in zip(outcomes[1:], others, strict=True)
    ]
    form = _minimal([(sp.S.One, first), *marks], model)
    lines = (sp.interpolate([(k, t.subs(x, k)) for k in outcomes], x) for t in form.t)
    return form._replace(t=tuple(map(shortest, zip(lines, form.t, strict=True))))


def _indicator(condition: sp.Basic) -> sp.Expr:
    return sp.Piecewise((1, condition), (0, True))


def _by_cases(density: sp.Expr, model: SymbolicLikelihood) -> sp.Expr:
    """The log density, with indicators of the observation taken outside the logarithms."""
    x = model.x
    switches = (s for s in sp.ordered(density.atoms(sp.Piecewise)) if s.has(x))
    switch = next((s for s in switches if not s.has(*model.parameters)), None)
    if switch is None or not any(s.has(switch) for s in density.atoms(sp.Add)):
        return model.log(density)
    condition = switch.args[0].cond
    if isinstance(condition, sp.Ne):
        condition = ~condition
    on, off = (
        density.xreplace({condition: holds, ~condition: ~holds}) for holds in (sp.true, sp.false)
    )
    if on == 0 or off == 0:
        return sp.log(_indicator(~condition if on == 0 else condition)) + _by_cases(on + off, model)
    usual = _by_cases(off, model)
    excess = _by_cases(on, model) - usual
    if isinstance(condition, sp.Eq) and condition.lhs == x:
        excess = excess.subs(x, condition.rhs)
    return usual + _indicator(condition) * excess


def _pairs(term: sp.Expr, model: SymbolicLikelihood, depth: int = 0) -> Iterator[Pair]:
    """Products that add up to the term. Only what mixes x with a parameter is multiplied out."""
    if term.is_Add:
        for part in term.args:
            yield from _pairs(part, model, depth)
    elif not term.has(model.x):
        yield sp.S.One, term
    elif term.is_Mul:
        for choice in product(*(list(_pairs(factor, model, depth)) for factor in term.args)):
            yield sp.Mul(*(t for t, _ in choice)), sp.Mul(*(c for _, c in choice))
    elif not term.has(*model.parameters):
        yield term, sp.S.One
    else:
        for rewrite in _REWRITES if depth < len(_REWRITES) else ():
            if (rewritten := rewrite(term)).is_Add or rewritten.is_Mul:
                try:
                    yield from list(_pairs(rewritten, model, depth + 1))
                except _InseparableError:
                    break
                return
        raise _InseparableError(term)


def _minimal(pairs: list[Pair], model: SymbolicLikelihood) -> Separation:
    """Gather the pairs until neither the t nor the c are linearly dependent."""
    log_h, log_g = sp.S.Zero, sp.S.Zero
    gathered: dict[sp.Expr, sp.Expr] = {}
    for t, c in pairs:
        gathered[t] = gathered.get(t, 0) + c
    kept: list[Pair] = []
    for t in sorted(gathered, key=lambda t: (sp.count_ops(t), sp.default_sort_key(t))):
        fixed, c = sp.expand_mul(gathered[t]).as_independent(*model.parameters, as_Add=True)
        log_h += t * fixed
        if not t.has(model.x):
            log_g += t * c
        elif c != 0:
            kept.append((t, c))
    kept, remainder = _independent(kept, model)
    log_g += remainder
    swapped, remainder = _independent([(c, t) for t, c in _merge_proportional(kept, model)], model)
    statistics, naturals = [], []
    for c, t in swapped:
        scale, t = sp.factor_terms(t).as_independent(model.x, as_Add=False)
        statistics.append(t)
        naturals.append(_readable(scale * c))
    return Separation(log_h + remainder, log_g, tuple(statistics), tuple(naturals))


def _merge_proportional(pairs: list[Pair], model: SymbolicLikelihood) -> list[Pair]:
    """Join the pairs whose c differ by a factor, which may hold known constants."""
    merged: list[Pair] = []
    for t, c in pairs:
        for index, (other_t, other_c) in enumerate(merged):
            if not (ratio := sp.factor_terms(c) / sp.factor_terms(other_c)).has(*model.parameters):
                merged[index] = other_t + ratio * t, other_c
                break
        else:
            merged.append((t, c))
    return merged


def _independent(pairs: list[Pair], model: SymbolicLikelihood) -> tuple[list[Pair], sp.Expr]:
    """Pairs whose first members are independent of each other and of 1, and what 1 multiplies."""
    kept: list[Pair] = []
    remainder = sp.S.Zero
    for first, second in pairs:
        basis = [values_at(member, model.samples) for member, _ in kept]
        weights = combination(values_at(first, model.samples), basis) if kept else None
        if weights is not None:
            gap = first - sp.Add(*(w * a for w, (a, _) in zip(weights, kept, strict=True)))
            outcomes = model.outcomes(_MOST_OUTCOMES)
            gap = gap.subs(model.x, outcomes[0]) if outcomes else sp.simplify(gap)
            if not gap.has(model.x, *model.parameters):
                kept = [(a, b + w * second) for w, (a, b) in zip(weights, kept, strict=True)]
                remainder += gap * second
                continue
        kept.append((first, second))
    return kept, remainder


def _readable(natural: sp.Expr) -> sp.Expr:
    if natural.is_Add and all(term.has(sp.log) for term in natural.args):
        return shortest([sp.logcombine(natural, force=True), natural])
    return natural if natural.has(sp.log) else tidy(natural)
