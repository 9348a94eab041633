"""The exponential-family form and the conjugate prior, written for a reader."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp

from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.tree import Apply, Expression, Name, walk
from exactbayes.symbolic.likelihood.algebra import FAILURES
from exactbayes.symbolic.likelihood.exponential_family import Separation, algebra_of
from exactbayes.symbolic.naming import Named, name_of, written


@dataclass(frozen=True)
class ExponentialFamily:
    """f = h·g·exp(t·c). The statistics t are minimal, and c are the natural parameters."""

    h: sp.Expr
    g: sp.Expr
    t: tuple[sp.Expr, ...]
    c: tuple[sp.Expr, ...]
    # Whether there are more statistics than parameters.
    is_curved: bool


@dataclass(frozen=True)
class ConjugatePrior:
    """g**d * exp(b·c). A name that the likelihood uses gets a 0 after it here, as in `b0`."""

    formula: sp.Expr
    d: sp.Symbol
    b: tuple[sp.Symbol, ...]
    # Each hyperparameter's value after n rows.
    update: dict[sp.Symbol, sp.Expr]
    # The known distribution that it is, with its arguments in terms of d and b.
    known: Named | None

    @property
    def name(self) -> str | None:
        """Such as "Beta", or "InverseGamma in sigma**2" after a change of variable."""
        return self.known.distribution + self.known.of if self.known else None


class Forms(NamedTuple):
    family: ExponentialFamily
    prior: ConjugatePrior
    log_density: Expression


@np.errstate(all="ignore")
def forms_of(likelihood: Likelihood, form: Separation) -> Forms:
    """It raises one of the algebra's failures if a part is too long to write."""
    algebra, x = algebra_of(likelihood), likelihood.variable
    taken = {x, *dict(likelihood.parameters + likelihood.constants)}

    def unused(name: str) -> str:
        return unused(name + "0") if name in taken else name

    def exponential(log: Expression) -> Expression:
        return algebra.tree(algebra.exponential(algebra.opened(algebra.expanded(log), True)))

    def natural(c: Expression) -> Expression:
        """log p − log(1 − p) reads better as one logarithm."""
        if isinstance(c, Apply) and c.operator in ("+", "-"):
            return shortest([Apply("log", (exponential(c),)), c, algebra.simplified(c)])
        return c

    t, c = tuple(map(written, form.t)), tuple(written(natural(c)) for c in form.c)
    h, g = (written(exponential(log)) for log in (form.log_h, form.log_g))
    d, i, n = unused("d"), unused("i"), unused("N" if "n" in taken else "n")
    b = [unused(f"b{k + 1}" if len(t) > 1 else "b") for k in range(len(t))]
    log_kernel = _dot([Name(d), *map(Name, b)], [form.log_g, *form.c])
    d, i, n, *b = map(sp.Symbol, [d, i, n, *b])
    row = {sp.Symbol(x): sp.IndexedBase(x)[i]}
    update = {d: d + n} | {
        weight: weight + sp.Sum(statistic.xreplace(row), (i, 1, n))
        for weight, statistic in zip(b, t, strict=True)
    }
    return Forms(
        ExponentialFamily(h, g, t, c, len(t) > len(likelihood.names)),
        ConjugatePrior(
            written(exponential(log_kernel)), d, tuple(b), update, name_of(log_kernel, likelihood)
        ),
        Apply("+", (Apply("+", (form.log_h, form.log_g)), _dot(list(form.t), list(form.c)))),
    )


def _dot(left: list[Expression], right: list[Expression]) -> Expression:
    first = Apply("*", (left[0], right[0]))
    return Apply("+", (first, _dot(left[1:], right[1:]))) if left[1:] else first


def shortest(formulas: list[Expression]) -> Expression:
    return min(formulas, key=lambda formula: sum(1 for _ in walk(formula)))


@np.errstate(all="ignore")
def tidy(formula: Expression, likelihood: Likelihood) -> Expression:
    """The shortest of it, its terms multiplied out, and its factors."""
    forms, algebra = [formula], algebra_of(likelihood)
    with suppress(*FAILURES):
        forms.append(algebra.tree(algebra.expanded(formula)))
        forms.append(algebra.simplified(formula))
    return shortest(forms)
