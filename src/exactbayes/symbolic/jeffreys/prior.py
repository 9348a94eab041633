"""A Jeffreys or reference prior, and what can be asked of one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Apply, Expression, Name, names_in
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.expressions.searches import in_sympy
from exactbayes.symbolic.jeffreys.information import uncertified
from exactbayes.symbolic.jeffreys.kernels import Kernel
from exactbayes.symbolic.jeffreys.propriety import Verdict, from_ends
from exactbayes.symbolic.jeffreys.reparametrisation import change_of_variables
from exactbayes.symbolic.jeffreys.rules import Rule, having, only
from exactbayes.symbolic.likelihood.algebra import multiplied
from exactbayes.symbolic.likelihood.probes import checked_point, log_of, probes
from exactbayes.symbolic.naming import name_of

# The algebra misses some identities, such as cos u = √(1 − sin² u), so values are compared too.
_FLAT_CHECKS, _ROUNDING = 12, 1e-14


@dataclass(frozen=True, eq=False, repr=False)
class ObjectivePrior:
    rule: Rule
    _kernel: Kernel
    _likelihood: Likelihood
    # Whether the search for the information's formula ran out of steps.
    _search_gave_up: bool
    # What settles its propriety in advance: a theorem, or the prior that it was moved from.
    _settled: "Verdict | ObjectivePrior | None" = None

    def __repr__(self) -> str:
        shown = "numerical" if self.formula is None else self.formula
        return f"{self.rule.name.split()[-1].title()}Prior({shown})"

    @property
    def parameters(self) -> dict[str, Support]:
        return dict(self._likelihood.parameters)

    @property
    def constants(self) -> dict[str, Support]:
        return dict(self._likelihood.constants)

    @property
    def formula(self) -> sp.Expr | None:
        """Equal to the kernel, constant included; None if that is known only numerically."""
        return None if self._kernel.numerical else in_sympy(self._kernel.formula)

    @property
    def gave_up(self) -> bool:
        """Whether `formula` is None because a search ran out of steps, and not by finishing."""
        return self.formula is None and (self._search_gave_up or not self._kernel.numerical)

    @cached_property
    def _shape(self) -> Kernel:
        return having(self._kernel, self._likelihood.names, self._likelihood)

    @property
    def tree(self) -> Expression | None:
        """`proportional_to` as a formula tree."""
        return None if self._shape.numerical else self._shape.formula

    @property
    def proportional_to(self) -> sp.Expr | None:
        """The formula without its factors that are free of the parameters."""
        return None if self.tree is None else in_sympy(self.tree)

    def kernel(self, /, **at: float) -> float:
        """The density up to a constant: √det I for the joint rule."""
        values = checked_point(at, self._likelihood, self._kernel.needed)
        if np.isnan(value := self._kernel.value(values)):
            raise uncertified(values)
        return value

    def log_kernel(self, at: Mapping[str, Array]) -> Array:
        """log `kernel` at arrays that broadcast; NaN where it cannot be computed even to 1e-6."""
        checked_point({}, self._likelihood, (x for x in self._kernel.needed if x not in at))
        return self._kernel.log_within(self._likelihood, at)

    @property
    def is_proper(self) -> bool | None:
        """Whether its mass is finite, or None if that could not be decided."""
        return self.verdict.is_proper

    @cached_property
    @np.errstate(all="ignore")
    def verdict(self) -> Verdict:
        """`is_proper`, with the reason."""
        if (settled := self._settled) is not None:
            return settled if isinstance(settled, Verdict) else settled.verdict
        return from_ends(self._shape, self.parameters, probes(self._likelihood, 3))

    @cached_property
    def name(self) -> str | None:
        """Such as "flat", "log-uniform" or "Beta(1/2, 1/2)"."""
        if (shape := self.tree) is None:
            return None
        names = self._likelihood.names
        used = [name for name in names if name in names_in(shape)]
        if not used or np.ptp(log_of(shape, probes(self._likelihood, _FLAT_CHECKS))) < _ROUNDING:
            return "flat"
        in_logs = Apply("*", (shape, multiplied(list(map(Name, used)))))
        if not names_in(only(in_logs, names, self._likelihood)):
            scales = (f"log({name})" if name in used else name for name in names)
            return f"flat in ({', '.join(scales)})" if names[1:] else "log-uniform"
        if names[1:] or (known := name_of(Apply("log", (shape,)), self._likelihood)) is None:
            return None
        return f"{known.distribution}({', '.join(map(str, known.arguments.values()))}){known.of}"

    def reparametrise(
        self, ranges: Mapping[str, object] | None = None, /, **formulas: str
    ) -> "ObjectivePrior":
        """The same prior in other parameters, with its Jacobian.

        Give each new parameter in terms of the old, as `theta="log(p/(1-p))"`, or each old one in
        terms of the new, as `p="1/(1+exp(-theta))"`. Parameters left out stay as they are. The new
        ranges are worked out where they can be; otherwise give them, as `{"theta": "(0, inf)"}`.
        """
        change = change_of_variables(self._likelihood, formulas, ranges)
        kernel = change.of_kernel(self._kernel)
        return replace(self, _kernel=kernel, _likelihood=change.likelihood, _settled=self)
