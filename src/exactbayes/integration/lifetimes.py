"""The predictive of a lifetime, whose tail at a few points needs no integral over the lifetime."""

from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.integration.kernels import Kernel
from exactbayes.integration.marginal import Marginal
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array

# Beyond this many points the whole table is quicker.
_FEW = 64
# A lower tail is found by subtraction, so a smaller one would have too few digits.
_SMALLEST_LOWER_TAIL = 1e-3


class Lifetime(Marginal):
    """The problem's last kernel is a new row's density, and `survival` is that row censored."""

    def __init__(self, survival: Kernel, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.survival = survival

    def quick_tail(self, upper: bool, owner: Array, x: Array) -> Array | None:
        if "table" in vars(self) or self._log_mass is None or not 0 < x.size <= _FEW:
            return None
        if not np.all(np.isfinite(x) & (x > self.problem.axes[self.names[0]].low)):
            return None
        flat = np.ravel(owner)
        fixed = {name: point.take(flat) for name, point in self.fixed.items()}
        fixed[self.names[0]] = Point.at(np.ravel(x))
        problem = replace(self.problem, kernels=[*self.problem.kernels[:-1], self.survival])
        censored = Marginal(problem, self.names[1:], self.group[flat], fixed, label=self.label)
        log = np.minimum(censored.integral.log_mass - self._log_mass[flat], 0)
        tail = (np.exp(log) if upper else -np.expm1(log)).reshape(x.shape)
        has_digits = upper or np.all(tail > _SMALLEST_LOWER_TAIL)
        return tail if has_digits and censored.is_certain.all() else None
