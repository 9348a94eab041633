"""A formula of a conjugate posterior's parameters, rewritten in the fewest independent variables.

Sums of normal coefficients and sums of Dirichlet shares count as one variable each, so a contrast
of thirty coefficients has one dimension, and its ratio to the noise has two.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import singledispatch
from typing import Any

import numpy as np

from exactbayes.distributions import Beta, Distribution, MultivariateT, Normal, StudentT
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.parser import parse_own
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
from exactbayes.inference.functions.closed_forms import of_independent
from exactbayes.inference.functions.pieces import singular_parts
from exactbayes.numerics.arrays import Floats
from exactbayes.numerics.triangles import applied
from exactbayes.priors import ConjugatePrior
from exactbayes.priors.conjugate.dirichlet import DirichletPrior
from exactbayes.priors.conjugate.gamma import GammaPrior
from exactbayes.priors.conjugate.gaussian import GaussianPrior
from exactbayes.priors.conjugate.gaussian_gamma import GaussianGammaPrior
from exactbayes.priors.conjugate.normal_gamma import NormalGammaPrior
from exactbayes.priors.conjugate.wishart import NormalWishartPrior

# Directions that differ by less than this share are the same but for rounding.
_SAME_DIRECTION = 1e-13


def _own(text: str) -> Expression:
    """A formula in names that no parameter can have."""
    tree = parse_own(text)
    return substitute(tree, {name: Name(f"`{name}") for name in names_in(tree)})


def _owned(**values: Any) -> dict[str, Any]:
    return {f"`{name}": x for name, x in values.items()}


def _with_sums(
    node: Expression, names: Sequence[str], written: Callable[[Floats], Expression]
) -> Expression:
    """With each largest weighted sum of these names written anew from its weights."""
    if not set(names) & set(own := names_in(node)):
        return node
    terms = linear_terms(node, set(own) - set(names))
    if terms is None or any(names_in(x) for name, x in terms.items() if name):
        assert isinstance(node, Apply)
        return Apply(node.operator, tuple(_with_sums(x, names, written) for x in node.operands))
    weights = np.array([evaluate(terms[x], {}) if x in terms else 0.0 for x in names])
    return joined("+", [written(weights), *([terms[None]] if None in terms else [])])


def _weights_in(formula: Expression, names: Sequence[str]) -> Floats:
    """A row for each weighted sum."""
    rows: list[Floats] = []
    _with_sums(formula, names, lambda x: rows.append(x) or ONE)  # type: ignore[func-returns-value]
    return np.array(rows)


def _sum(weights: Floats, parts: Sequence[Expression]) -> Expression:
    pairs = zip(weights.tolist(), parts, strict=True)
    return without_ones(joined("+", (Apply("*", (Number(w), x)) for w, x in pairs if w)))


@singledispatch
def of_rule(rule: ConjugatePrior[Any], label: str, formula: Expression) -> Distribution | None:
    """None if it takes more than two variables, or if the rule has no way to part them."""
    return None


@of_rule.register
def _(rule: GaussianPrior, label: str, formula: Expression) -> Distribution | None:
    return _of_coefficients(
        label, formula, rule.component_names(), rule.peak.centre, rule.peak.factor
    )


@of_rule.register
def _(rule: GaussianGammaPrior, label: str, formula: Expression) -> Distribution | None:
    linear = rule.linear
    return _with_noise(
        label, formula, linear.names, linear.peak.centre, linear.peak.factor, rule.spread
    )


@of_rule.register
def _(rule: NormalGammaPrior, label: str, formula: Expression) -> Distribution | None:
    mean = rule.mean
    if mean.exponentiated:
        formula = substitute(formula, {mean.name: Apply("exp", (Name(mean.name),))})
    centre, factor = (
        np.asarray(mean.centre)[..., None],
        np.power(mean.precision, -0.5)[..., None, None],
    )
    return _with_noise(label, formula, [mean.name], centre, factor, rule.spread)


@of_rule.register
def _(rule: NormalWishartPrior, label: str, formula: Expression) -> Distribution | None:
    mean: MultivariateT = rule.marginals()[rule.name]
    names = rule.component_names()[: mean.dimension]
    if not set(names_in(formula)) <= set(names):
        return None
    factor = rule.spread.root.mT / np.sqrt(rule.kappa * mean.df)[..., None, None]
    return _of_coefficients(label, formula, names, mean.loc, factor, mean.df)


def _directions(
    formula: Expression, names: Sequence[str], most: int
) -> tuple[Expression, Floats] | None:
    """The formula in the sums `first and `second, and their weights, if `most` of them suffice."""
    basis = np.empty((0, len(names)))
    for row in _weights_in(formula, names):
        if np.linalg.matrix_rank(
            more := np.vstack([basis, row / np.abs(row).max(initial=1e-300)]), _SAME_DIRECTION
        ) > len(basis):
            basis = np.vstack([more[:-1], row])
    if not 0 < len(basis) <= most:
        return None

    def written(weights: Floats) -> Expression:
        exact = (basis == weights).all(axis=1) * 1.0
        shares = exact if exact.any() else np.linalg.lstsq(basis.T, weights)[0]
        return _sum(np.asarray(shares, float), [_own("first"), _own("second")][: len(basis)])

    return _with_sums(formula, names, written), basis


def _standard(df: Floats | None, centre: Floats, scale: Floats) -> Distribution:
    return Normal.unchecked(centre, scale) if df is None else StudentT.unchecked(df, centre, scale)


def _of_coefficients(
    label: str,
    formula: Expression,
    names: Sequence[str],
    centre: Floats,
    factor: Floats,
    df: Floats | None = None,
) -> Distribution | None:
    """The coefficients are centre + factor · z, for a standard normal z, or a t with `df`."""
    if (found := _directions(formula, names, 2)) is None:
        return None
    formula, basis = found
    # A divisor is better taken as the outer variable, where its zero is at one fixed place.
    if len(basis) == 2 and "`first" not in names_in(*singular_parts(formula)):
        formula = substitute(formula, _owned(first=_own("second"), second=_own("first")))
        basis = basis[::-1]
    (m1, v1), *others = ((centre @ x, applied(factor.mT, x)) for x in basis)
    s1 = np.linalg.norm(v1, axis=-1)
    if not others:
        return of_independent(label, formula, _owned(first=_standard(df, m1, s1)))
    ((m2, v2),) = others
    along = (v1 * v2).sum(axis=-1) / s1
    across = np.linalg.norm(v2 - (along / s1)[..., None] * v1, axis=-1)
    constants, zero = _owned(m1=m1, s1=s1, m2=m2, along=along, across=across), 0 * s1
    # Given one element of a t, the other is a t with one more degree of freedom, and wider far out.
    width = "across" if df is None else "across*sqrt((df + x**2)/(df + 1))"
    meanings = _owned(first=_own("m1 + s1*x"), second=_own(f"m2 + along*x + {width}*y"))
    x, y = (_standard(None if df is None else df + k, zero, zero + 1) for k in (0, 1))
    constants |= {} if df is None else _owned(df=df)
    return of_independent(label, substitute(formula, meanings), _owned(x=x, y=y), constants)


def _with_noise(
    label: str,
    formula: Expression,
    names: Sequence[str],
    centre: Floats,
    factor: Floats,
    spread: GammaPrior,
) -> Distribution | None:
    """The coefficients are centre + sd · factor · z, where sd is the precision to the power −½."""
    if spread.name not in names_in(formula):
        typical = np.sqrt(np.divide(spread.rate, spread.shape))[..., None, None]
        return _of_coefficients(
            label, formula, names, centre, factor * typical, np.asarray(2 * spread.shape)
        )
    if (found := _directions(formula, names, 1)) is None:
        return None
    formula, (weights,) = found
    width = np.linalg.norm(applied(factor.mT, weights), axis=-1)
    power = Apply("**", (_own("sd"), Number(-2 * spread.power)))
    noise = _own("sd") if spread.power == -0.5 else power
    meanings = _owned(first=_own("m + width*sd*z"))
    meanings[spread.name] = Apply("log", (noise,)) if spread.logged else noise
    sd = GammaPrior("", -0.5, spread.shape, spread.rate).marginals()[""]
    dists = _owned(sd=sd, z=Normal.unchecked(0 * width, 1))
    return of_independent(
        label, substitute(formula, meanings), dists, _owned(m=centre @ weights, width=width)
    )


@of_rule.register
def _(rule: DirichletPrior, label: str, formula: Expression) -> Distribution | None:
    """Shares that have the same weight in every sum merge, and the rest is stick-breaking."""
    names, alpha = rule.component_names(), rule.joint().alpha
    classes = sorted(_classes(_weights_in(formula, names)), key=lambda x: not x[0].any())
    totals = [alpha[..., k].sum(axis=-1) for _, k in classes]
    if len(classes) == 2:
        shares, dists = ["x", "1 - x"], _owned(x=Beta.unchecked(*totals))
    elif len(classes) == 3:
        a, b, c = totals
        shares = ["x*y", "x*(1 - y)", "1 - x"]
        dists = _owned(x=Beta.unchecked(a + b, c), y=Beta.unchecked(a, b))
    else:
        return None
    parts, firsts = list(map(_own, shares)), [k[0] for _, k in classes]
    return of_independent(
        label, _with_sums(formula, names, lambda x: _sum(x[firsts], parts)), dists
    )


def _classes(weights: Floats) -> Iterator[tuple[Floats, Any]]:
    """Each distinct column, with the places where it stands."""
    columns, which = np.unique(weights, axis=1, return_inverse=True)
    return ((column, np.flatnonzero(which == k)) for k, column in enumerate(columns.T))
