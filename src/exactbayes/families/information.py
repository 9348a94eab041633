"""Jeffreys's prior of a model whose arguments are formulas, by the chain rule.

If the arguments φ of row i have the information I(φ), the unknowns θ have Σᵢ wᵢ Jᵢᵀ I(φᵢ) Jᵢ, where
Jᵢ = ∂φᵢ/∂θ. That is the information of the design, and the prior is the root of its determinant
(Ibrahim and Laud, 1991). Here it is kept as a sum of terms u g gᵀ, with a weight u and a vector g.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import combinations

import numpy as np

from exactbayes.errors import ModelError, NotRegularError, listed
from exactbayes.families.base import Family, JeffreysPrior
from exactbayes.formulas.derivatives import ZERO, derivative, log_derivative
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    joined,
    names_in,
    substitute,
    without_ones,
)
from exactbayes.priors.design import Block, DesignJeffreys, Term

_INNER = Name("`inner")


def jeffreys_prior(family: Family, inner: Mapping[str, Expression], joint: bool) -> JeffreysPrior:
    """`inner` is what each unknown of the catalogued family stands for.

    By the separate rules, arguments that share no unknown are blocks of their own.
    """
    base, ranges = family.catalogued, dict(family.likelihood.parameters)
    density = base.density()
    information = density.information or {} if density else {}
    formulas = {x.keyword: inner[x.unknown] for x in base.arguments if x.unknown}
    if lacking := [x for x in formulas if x not in information]:
        raise ModelError(
            f"Jeffreys's prior for {family} has no formula, since its {listed(lacking)} is "
            "unknown. Give each unknown a prior, as in "
            f"{{{family.parameters[-1]!r}: 'Gamma(2, rate=0.1)', ...}}."
        )
    logged = {
        x.keyword
        for slot, x in zip(base.slots, base.arguments, strict=True)
        if slot.domain.interval == "(0, inf)"
    }
    numbers = {
        f"`{role}": Number(float(evaluate(x, {})))
        for role, x in family.formulas.items()
        if not names_in(x)
    }
    blocks = []
    for keywords in _blocks(formulas, ranges, joint):
        names = tuple(x for x in ranges if x in names_in(*(formulas[k] for k in keywords)))
        # The other blocks' unknowns are held fixed, which changes the prior only by a constant.
        held = {x: _typical(support) for x, support in ranges.items() if x not in names}

        def entry(*pair: str, held: Mapping[str, Expression] = held) -> Expression:
            text = information.get(" ".join(pair), "0")
            return substitute(substitute(base.in_roles(text), inner), {**numbers, **held})

        slopes = [slope_of(formulas[k], k in logged, names) for k in keywords]
        for k, name in enumerate(names):
            if all(ZERO in (x.weight, x.vector[k]) for x in slopes):
                raise NotRegularError(
                    f"{Name(name)} enters {family} only through a step, so there is no Jeffreys "
                    f"prior. Give each unknown a prior, as in {{{name!r}: 'Uniform(0, 10)', ...}}."
                )
        blocks.append(Block(names, tuple(_terms(keywords, entry, slopes, family))))
    settled = [_without_rows(block, ranges) for block in blocks]
    rest = without_ones(joined("*", (x for x in settled if x is not None)))
    of_design = tuple(block for block, x in zip(blocks, settled, strict=True) if x is None)
    return DesignJeffreys(of_design, rest) if of_design else rest


def _typical(support: Support) -> Number:
    if np.isfinite(support.upper - support.lower):
        return Number((support.lower + support.upper) / 2)
    return Number(float(np.clip(0.0, support.lower + 1, support.upper - 1)))


def _blocks(
    formulas: Mapping[str, Expression], unknowns: Collection[str], joint: bool
) -> list[list[str]]:
    used = [set(names_in(x)) & set(unknowns) for x in formulas.values()]
    are_apart = not joint and all(a.isdisjoint(b) for a, b in combinations(used, 2))
    return [[keyword] for keyword in formulas] if are_apart else [list(formulas)]


def slope_of(formula: Expression, is_logged: bool, names: tuple[str, ...]) -> Term:
    """The gradient of an argument, or of its log, as a common factor times a vector."""
    inner = formula
    while isinstance(inner, Apply):
        moving = [x for x in inner.operands if not set(names).isdisjoint(names_in(x))]
        if len(moving) > 1:
            break
        inner = moving[0]
    outer = (log_derivative if is_logged else derivative)(_replaced(formula, inner), _INNER.name)
    return Term(substitute(outer, {_INNER.name: inner}), tuple(derivative(inner, x) for x in names))


def _replaced(node: Expression, part: Expression) -> Expression:
    if node == part or not isinstance(node, Apply):
        return _INNER if node == part else node
    return Apply(node.operator, tuple(_replaced(x, part) for x in node.operands))


def _terms(
    keywords: list[str], entry: Callable[..., Expression], slopes: list[Term], family: Family
) -> Iterator[Term]:
    """A term for each argument, by the LDLᵀ factors of their information."""

    def weighted(information: Expression, slope: Term) -> Term:
        return Term(joined("*", [information, slope.weight, slope.weight]), slope.vector)

    if len(keywords) > 2:
        raise ModelError(
            f"Jeffreys's prior for {family} has no formula. Give each unknown a prior."
        )
    if len(keywords) == 1 or (cross := entry(*keywords)) == ZERO:
        yield from map(weighted, map(entry, keywords), slopes)
        return
    first, second = map(entry, keywords)
    share = Apply("/", (cross, first))
    vector = tuple(
        Apply("+", (joined("*", [slopes[0].weight, a]), joined("*", [share, slopes[1].weight, b])))
        for a, b in zip(slopes[0].vector, slopes[1].vector, strict=True)
    )
    yield Term(first, vector)
    yield weighted(Apply("-", (second, Apply("*", (share, cross)))), slopes[1])


def _root(square: Expression, writer: LogWriter) -> Expression:
    match square:
        case Apply("*", (one, other)) if one == other and writer.never_negative(one):
            return one
    return Apply("sqrt", (square,))


def _without_rows(block: Block, unknowns: Mapping[str, Support]) -> Expression | None:
    """The block's prior as a formula, if the rows only multiply it by a constant."""

    def own_part(formula: Expression) -> Expression | None:
        factors = [x for x in factors_of(formula) if not set(unknowns).isdisjoint(names_in(x))]
        is_mixed = any(name.startswith("`") for name in names_in(*factors))
        return None if is_mixed else joined("*", factors)

    factors, writer = [], LogWriter([k for k, x in unknowns.items() if x.lower >= 0], (), False)
    for k in range(len(block.names)):
        terms = [x for x in block.terms if x.vector[k] != ZERO]
        if len(terms) != 1:
            return None
        weight, slope = own_part(terms[0].weight), own_part(terms[0].vector[k])
        if weight is None or slope is None:
            return None
        factors += [_root(weight, writer)] * (weight != ONE)
        factors += [Apply("abs", (slope,))] * (slope != ONE)
    return joined("*", factors)
