"""A distribution that remembers how it was given, so that it can show its inverse."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from exactbayes.distributions.computed.numerical import (
    Numerical,
    NumericalContinuous,
    NumericalCounts,
)
from exactbayes.formulas.tree import Expression
from exactbayes.integration.densities.mass import Mass
from exactbayes.numerics.arrays import Array

if TYPE_CHECKING:
    from exactbayes.symbolic.inversion.working import InversionSteps, Kind


class Inverted(Numerical):
    """What `from_density` and `from_cdf` return. `print` shows the steps of the inversion."""

    _kind: "Kind"
    # None for a callable.
    _formula: Expression | None
    _points: Array

    def __init__(
        self, mass: Mass, label: str, kind: "Kind", formula: Expression | None, points: Array
    ) -> None:
        super().__init__(mass, label)
        vars(self).update(_kind=kind, _formula=formula, _points=points)

    @cached_property
    def _steps(self) -> "InversionSteps | None":
        if self._formula is None or self._mass.support.integers:
            return None
        from exactbayes.symbolic.inversion.working import invert_symbolically

        return invert_symbolically(self._formula, self._kind, *self._support(), self.cdf, self.icdf)

    @property
    def icdf_formula(self) -> Any:
        """The inverse CDF as a SymPy expression in `u`, or None if none was found."""
        return self._steps.icdf if self._steps else None

    @property
    def gave_up(self) -> bool:
        """Whether `icdf_formula` is None because SymPy's search ran out of steps."""
        return self._steps.gave_up if self._steps else False

    def __str__(self) -> str:
        constant = f"{self.normalising_constant:.12g}"
        if not 1e-300 < self.normalising_constant < 1e300:
            constant = f"exp({self.log_normalising_constant:.12g})"
        numbers = f"Numerically: normalising constant {constant}, u-error {self.u_error:.1g}."
        return "\n".join([repr(self), *(self._steps.lines() if self._steps else ()), numbers])


class InvertedContinuous(Inverted, NumericalContinuous):
    pass


class InvertedCounts(Inverted, NumericalCounts):
    pass
