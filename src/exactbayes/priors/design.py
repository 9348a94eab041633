"""A Jeffreys prior that depends on the rows' known values: √det Σᵢ uᵢ gᵢ gᵢᵀ over each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import ON_FLOATS
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import ONE, Apply, Expression, joined, names_in
from exactbayes.numerics.arrays import Array
from exactbayes.priors.density_prior import DensityPrior

# Among the values given to the prior, how often each row occurs.
COUNT = "`count"


class Term(NamedTuple):
    weight: Expression
    vector: tuple[Expression, ...]


class Block(NamedTuple):
    """Unknowns whose information is taken together."""

    names: tuple[str, ...]
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class DesignJeffreys:
    """The prior where it depends on the rows' known values. Formulas are in unknowns and roles."""

    blocks: tuple[Block, ...]
    # The factor that does not.
    rest: Expression

    @cached_property
    def roles(self) -> tuple[str, ...]:
        terms = [term for block in self.blocks for term in block.terms]
        names = names_in(*(x for term in terms for x in (term.weight, *term.vector)))
        return tuple(name for name in names if name.startswith("`"))

    def without_row_factor(self) -> tuple[Expression, "DesignJeffreys"]:
        """A factor such as the number of trials, which only says how often a row counts."""
        match self.blocks:
            case (Block(names, (Term(weight, vector),)),):
                factors = list(factors_of(weight))
                own = [x for x in factors if not set(names).isdisjoint(names_in(x))]
                known = joined("*", (x for x in factors if x not in own))
                block = Block(names, (Term(joined("*", own), vector),))
                return known, replace(self, blocks=(block,))
        return ONE, self

    def __call__(self, at: Mapping[str, Array]) -> Array:
        """The log density without `rest`, given the roles and `COUNT` too, with rows last."""
        values, total, count = {"pi": np.pi, **at}, np.zeros(()), at[COUNT]
        shape = np.broadcast_shapes(*map(np.shape, values.values()))

        known: dict[Expression, Array] = {}
        has_zero = reduce(np.logical_or, (at[role] == 0 for role in self.roles), np.False_)

        def filled(formula: Expression, nothing: float = 0.0) -> Array:
            """A dose of 0 says nothing of its power, though the derivative is 0 · log 0."""
            found = _value(formula, values, known)
            if np.any(has_zero):
                found = np.where(has_zero & ~(np.abs(found) < np.inf), nothing, found)
            return np.broadcast_to(found, shape)

        for block in self.blocks:
            logs = [filled(_log_of(x.weight), -np.inf) for x in block.terms]
            logs = [np.where(count > 0, x + np.log(count), -np.inf) for x in logs]
            vectors = [np.stack([*map(filled, x.vector)], -1) for x in block.terms]
            total = (
                total + log_determinant(np.concatenate(logs, -1), np.concatenate(vectors, -2)) / 2
            )
        return np.asarray(total)


@lru_cache(maxsize=64)
def _log_of(weight: Expression) -> Expression:
    return LogWriter((), (), False).log(weight)


def _value(node: Expression, values: Mapping[str, Array], known: dict[Expression, Array]) -> Array:
    """Each part is evaluated once, since the information and its slopes repeat the same few."""
    if not isinstance(node, Apply):
        return evaluate(node, values)
    if node not in known:
        known[node] = ON_FLOATS[node.operator](*(_value(x, values, known) for x in node.operands))
    return known[node]


def log_determinant(log_weights: Array, vectors: Array) -> Array:
    """log det Σᵢ uᵢ gᵢ gᵢᵀ, however unequal the weights. Rows are on the weights' last axis.

    Far from the data one row outweighs the next by more than the floats hold. Gaussian elimination
    with row pivoting (Peters and Wilkinson, 1970) takes each such scale out in turn, and leaves a
    matrix whose entries are at most 1.
    """
    half, left = log_weights / 2, np.array(vectors, float)
    total, columns = np.zeros(half.shape[:-1]), []
    for k in range(left.shape[-1]):
        column = left[..., k]
        sizes = half + np.log(np.abs(column))
        pivot = sizes.argmax(axis=-1)[..., None]
        top = np.take_along_axis(sizes, pivot, -1)
        total += 2 * top[..., 0]
        columns.append(np.sign(column) * np.exp(sizes - top))
        shares = column / np.take_along_axis(column, pivot, -1)
        rest = left[..., k + 1 :]
        rest -= shares[..., None] * np.take_along_axis(rest, pivot[..., None], -2)
    scaled = np.nan_to_num(np.stack(columns, -1))
    found = total + np.linalg.slogdet(scaled.swapaxes(-1, -2) @ scaled).logabsdet
    return np.where(np.isnan(found) & ~np.isnan(half).any(axis=-1), -np.inf, found)


@dataclass(frozen=True)
class DesignPrior(DensityPrior):
    """`density` is the factor that does not depend on the rows."""

    design: DesignJeffreys = field(kw_only=True)

    def is_proper(self) -> Any:
        return np.False_

    def why_no_evidence(self) -> str:
        return "Jeffreys's prior for this model is known only up to a constant"

    def formula(self) -> str:
        return "from the information of the design"

    def described(self) -> str:
        return self.formula()

    def as_argument(self, rule: str) -> Any:
        return rule or "jeffreys"

    def shapes(self, statistics: Any, names: Sequence[str]) -> dict[str, Any]:
        return dict.fromkeys(names)
