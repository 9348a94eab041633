"""A log density as a sum of (function of the parameters) × (function of the row).

Each sum or function of the row stays whole, as an atom, so (x − 1e9)² is never multiplied out.
Products of atoms have exact coefficients, so completing a square leaves no rounding behind.
"""

from fractions import Fraction
from functools import reduce

import numpy as np

from exactbayes.formulas.evaluation import CONSTANTS
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_terms import Expander
from exactbayes.formulas.terms import CONSTANT, NoSuchFormError, Term, Terms, log_of, power_of
from exactbayes.formulas.tree import ONE, Apply, Expression, Number, names_in

# The coefficient, a function of the row, of each function of the parameters.
Coefficients = dict[Term, Terms]


class Reading(Expander):
    def __init__(self, likelihood: Likelihood) -> None:
        # Atoms are taken to be positive. The numerical check catches a match that this spoils.
        self._positive = [name for name, support in likelihood.parameters if support.lower >= 0]
        super().__init__(likelihood.names, self._positive)
        self.likelihood = likelihood
        self.atoms: dict[str, Expression] = {}
        self.found = self._coefficients()
        self.log_base = self.found.get(CONSTANT, {})

    def only(self, *wanted: Term) -> list[Terms] | None:
        """The coefficient of each wanted term, or None if the parameters enter in any other."""
        if self.found.keys() - {CONSTANT, *wanted}:
            return None
        return [self.found.get(term, {}) for term in wanted]

    def _coefficients(self) -> Coefficients:
        """Empty unless the parameters enter the log density through a few simple terms."""
        try:
            with np.errstate(all="ignore"):
                return self._split(self.logarithm(self.likelihood.density)[1])
        except (NoSuchFormError, ArithmeticError, ValueError):
            return {}

    def _split(self, terms: Terms) -> Coefficients:
        found: Coefficients = {}
        for term, coefficient in terms.items():
            of_row = frozenset(pair for pair in term if pair[0][1] in self.atoms)
            if any(kind not in ("value", "log") for (kind, _), _ in of_row):
                raise NoSuchFormError
            found.setdefault(term - of_row, {})[of_row] = coefficient
        return found

    def atom(self, node: Expression) -> str:
        name = f"`{node}"
        if name not in self.atoms:
            self.atoms[name] = node
            self._positive.append(name)
        return name

    def _is_of_row(self, node: Expression) -> bool:
        return self._is_constant(node) and any(name not in CONSTANTS for name in names_in(node))

    def logarithm(self, node: Expression) -> tuple[int, Terms]:
        if self._is_of_row(node):
            return 1, {log_of(self.atom(node)): Fraction(1)}
        return super().logarithm(node)

    def expanded(self, node: Expression) -> Terms:
        match node:
            case Apply("*" | "/" | "neg") | Apply("**", (_, Number(2))):
                pass
            case _ if self._is_of_row(node):
                return {power_of(self.atom(node)): Fraction(1)}
            case Apply("abs", (operand,)) if not self._is_constant(node):
                ((term, of_row),) = self._split(self.expanded(operand)).items()
                if self._is_positive(term):
                    size = self.atom(Apply("abs", (self.tree(of_row),)))
                    return {term | power_of(size): Fraction(1)}
        return super().expanded(node)

    def exponential(self, terms: Terms) -> Terms:
        offset = self._split(terms).get(CONSTANT, {})
        if not offset.keys() - {CONSTANT}:
            return super().exponential(terms)
        factor = power_of(self.atom(Apply("exp", (self.tree(offset),))))
        rest = super().exponential({term: c for term, c in terms.items() if term not in offset})
        return {term | factor: c for term, c in rest.items()}

    def tree(self, terms: Terms) -> Expression:
        """A function of the row as a formula, in an order that does not depend on hashing."""
        parts = [self._monomial(term, terms[term]) for term in sorted(terms, key=sorted)]
        return reduce(lambda left, right: Apply("+", (left, right)), parts or [Number(0.0)])

    def _monomial(self, term: Term, coefficient: Fraction) -> Expression:
        result: Expression = Number(float(coefficient))
        for (kind, name), exponent in sorted(term, key=lambda pair: (pair[1] < 0, pair)):
            factor = self.atoms[name] if kind == "value" else Apply("log", (self.atoms[name],))
            if abs(exponent) != 1:
                factor = Apply("**", (factor, Number(float(abs(exponent)))))
            if exponent < 0:
                result = Apply("/", (result, factor))
            else:
                result = factor if result == ONE else Apply("*", (result, factor))
        return result
