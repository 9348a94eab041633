"""Proportions."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from exactbayes.errors import ModelError
from exactbayes.families.base import (
    Density,
    Entry,
    Family,
    JeffreysPrior,
    Slot,
)
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import names_in
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.shape_information import log_determinant, log_information

_INSIDE = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
_EITHER = "(polygamma(1, a) + polygamma(1, b))"
_DETERMINANT = f"(polygamma(1, a) * polygamma(1, b) - polygamma(1, a + b) * {_EITHER})"


class Beta(Family):
    """`share ~ Beta(a, b)`, by quadrature."""

    outcome = Slot("x", "a Beta value", _INSIDE)
    slots = tuple(Slot(name, "a Beta shape", POSITIVE, (name,), "alone") for name in "ab")
    entries = (
        Entry("Beta(a, 2)", jeffreys="sqrt(polygamma(1, a) - polygamma(1, a + 2))"),
        Entry(
            "Beta(a, b)", jeffreys="the joint rule; the default is a [matching prior](defaults.md)"
        ),
    )

    def density(self) -> Density:
        density = "x**(a - 1) * (1 - x)**(b - 1) / beta(a, b)"
        own = {x: f"{x}**2 * (polygamma(1, {x}) - polygamma(1, a + b))" for x in "ab"}
        information = own | {"a b": "-a * b * polygamma(1, a + b)"}
        return Density(density, "(0, 1)", "betatail(a, b, x)", information)

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        """Tibshirani's prior for a + b, flat in ψ(a) − ψ(b), which is orthogonal to it.

        Both of Jeffreys's rules ignore that the mean is estimated too, and overstate the shapes.
        """
        if len(self.parameters) < 2:
            return None
        return self._in_unknowns(f"sqrt({_EITHER} * {_DETERMINANT})"), "probability matching"

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        if columns := names_in(*(argument.known for argument in self.arguments)):
            raise ModelError(
                f"the Jeffreys prior of {self} depends on the column {columns[0]}, and a prior is "
                "set before the rows are read. Give a prior, such as 'Gamma(2, rate=0.5)'."
            )
        return partial(self._log_jeffreys, joint)

    def _log_jeffreys(self, joint: bool, at: Mapping[str, Array]) -> Array:
        shapes = [at[x.unknown] if x.unknown else evaluate(x.known, {}) for x in self.arguments]
        a, b = np.broadcast_arrays(*shapes)
        if joint and len(self.parameters) > 1:
            return log_determinant(a, b) / 2
        pairs = zip(self.arguments, [(a, b), (b, a)], strict=True)
        return sum(log_information(*pair) for x, pair in pairs if x.unknown) / 2
