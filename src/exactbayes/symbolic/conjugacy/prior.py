"""The conjugate prior of an exponential family."""

from dataclasses import dataclass

import sympy as sp

from exactbayes.symbolic.conjugacy.exponential_family import Separation, exponential_of
from exactbayes.symbolic.conjugacy.naming import Named, name_of
from exactbayes.symbolic.expressions.deadline import within
from exactbayes.symbolic.likelihood.algebra import SymbolicLikelihood, plain

_NAMING_SECONDS = 2.0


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


def conjugate_prior(model: SymbolicLikelihood, form: Separation) -> ConjugatePrior:
    def unused(name: str) -> sp.Symbol:
        return unused(name + "0") if name in model.symbols else sp.Symbol(name)

    d, i = unused("d"), unused("i")
    n = unused("N" if "n" in model.symbols else "n")
    b = tuple(unused(f"b{k + 1}" if len(form.t) > 1 else "b") for k in range(len(form.t)))
    exponent = sp.Add(*(weight * c for weight, c in zip(b, form.c, strict=True)))
    log = d * form.log_g + exponent.replace(sp.log, model.log)
    row = {sp.Symbol(model.x.name): sp.IndexedBase(model.x.name)[i]}
    update = {d: d + n} | {
        weight: weight + sp.Sum(plain(t).xreplace(row), (i, 1, n))
        for weight, t in zip(b, form.t, strict=True)
    }
    ranges = {p: model.ranges[p.name] for p in model.parameters}
    known = within(_NAMING_SECONDS, lambda: name_of(log, ranges, model.samples))
    return ConjugatePrior(plain(exponential_of(sp.expand_mul(log))), d, b, update, known)
