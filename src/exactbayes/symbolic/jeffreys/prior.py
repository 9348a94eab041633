"""The Jeffreys priors, and what can be asked of one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from exactbayes.errors import NotRegularError
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Expression
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.conjugacy.naming import name_of
from exactbayes.symbolic.expressions.conversion import from_sympy
from exactbayes.symbolic.expressions.deadline import within
from exactbayes.symbolic.jeffreys.information import Information, uncertified
from exactbayes.symbolic.jeffreys.kernels import (
    FormulaKernel,
    IndependenceKernel,
    JointKernel,
    Kernel,
    log_root_determinant,
)
from exactbayes.symbolic.jeffreys.propriety import (
    UNDECIDED,
    Verdict,
    from_ends,
    from_finite_support,
)
from exactbayes.symbolic.jeffreys.reparametrisation import change_of_variables
from exactbayes.symbolic.likelihood.algebra import factors_with, plain, tidy
from exactbayes.symbolic.likelihood.probes import Points, checked_point

_SECONDS = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class JeffreysPrior:
    _kernel: Kernel
    # The kernel without its factors that are free of the parameters, where that is known.
    _shape: sp.Expr | None
    parameters: Mapping[str, Support]
    constants: Mapping[str, Support]
    _samples: Points
    # What settles its propriety in advance: a theorem, or the prior that it was moved from.
    _settled: "Verdict | JeffreysPrior | None" = None

    def __repr__(self) -> str:
        shown = "numerical" if self.formula is None else self.formula
        return f"JeffreysPrior({shown})"

    @cached_property
    def formula(self) -> sp.Expr | None:
        """Equal to the kernel, constant included; None if that is known only numerically."""
        return plain(self._kernel.formula) if isinstance(self._kernel, FormulaKernel) else None

    @cached_property
    def proportional_to(self) -> sp.Expr | None:
        """The formula without its factors that are free of the parameters."""
        return None if self._shape is None else plain(self._shape)

    @cached_property
    def tree(self) -> Expression | None:
        """`proportional_to` as a formula tree."""
        return None if self._shape is None else from_sympy(self._shape)

    def kernel(self, /, **at: float) -> float:
        """The density up to a constant: √det I for the joint rule."""
        values = checked_point(at, {**self.parameters, **self.constants}, self._kernel.needed)
        with np.errstate(all="ignore"):
            value = self._kernel.value(values)
        if np.isnan(value):
            raise uncertified(values)
        return value

    def log_kernel(self, at: Mapping[str, Array]) -> Array:
        """log `kernel` at arrays that broadcast; NaN where it cannot be computed even to 1e-6."""
        ranges = {**self.parameters, **self.constants}
        checked_point({}, ranges, tuple(name for name in self._kernel.needed if name not in at))
        names = [name for name in ranges if name in at]
        columns = np.broadcast_arrays(*(np.asarray(at[name], float) for name in names), 0.0)
        inside = np.ones(columns[0].shape, bool)
        for name, x in zip(names, columns, strict=False):
            inside &= np.isfinite(x) & (x >= ranges[name].lower) & (x <= ranges[name].upper)
        log = np.full(inside.shape, np.nan)
        with np.errstate(all="ignore"):
            log[inside] = self._kernel.log(
                {name: x[inside] for name, x in zip(names or [""], columns, strict=False)}
            )
        return log

    @property
    def is_proper(self) -> bool | None:
        """Whether its mass is finite, or None if that could not be decided."""
        return self.verdict.is_proper

    @cached_property
    def verdict(self) -> Verdict:
        """`is_proper`, with the reason."""
        if (settled := self._settled) is not None:
            return settled if isinstance(settled, Verdict) else settled.verdict
        kernel = self._kernel if self._shape is None else FormulaKernel(self._shape)
        with np.errstate(all="ignore"):
            found = within(_SECONDS, lambda: from_ends(kernel, self.parameters, self._samples))
        return found or UNDECIDED

    @cached_property
    def name(self) -> str | None:
        """Such as "flat", "log-uniform" or "Beta(1/2, 1/2)"."""
        if (shape := self._shape) is None:
            return None
        used = {s: self.parameters[s.name] for s in shape.free_symbols if s.name in self.parameters}
        if not used:
            return "flat"
        if shape * sp.Mul(*used) == 1:
            if len(self.parameters) == 1:
                return "log-uniform"
            logged = {symbol.name for symbol in used}
            scales = (f"log({name})" if name in logged else name for name in self.parameters)
            return f"flat in ({', '.join(scales)})"
        if len(self.parameters) > 1:
            return None
        log = sp.expand_log(sp.log(shape), force=True)
        if (known := within(_SECONDS, lambda: name_of(log, used, self._samples))) is None:
            return None
        return f"{known.distribution}({', '.join(map(str, known.arguments.values()))}){known.of}"

    def reparametrise(
        self, ranges: Mapping[str, object] | None = None, /, **formulas: str
    ) -> "JeffreysPrior":
        """The same prior in other parameters, with its Jacobian.

        Give each new parameter in terms of the old, as `theta="log(p/(1-p))"`, or each old one in
        terms of the new, as `p="1/(1+exp(-theta))"`. Parameters left out stay as they are. The new
        ranges are worked out where they can be; otherwise give them, as `{"theta": "(0, inf)"}`.
        """
        change = change_of_variables(
            self.parameters, self.constants, self._samples, formulas, ranges
        )
        shape = None if self._shape is None else change.applied(self._shape)
        shape = None if shape is None else factors_with(shape, change.symbols, change.samples)
        kernel = change.of_kernel(self._kernel)
        return JeffreysPrior(kernel, shape, change.ranges, self.constants, change.samples, self)


def _prior(
    information: Information, kernel: Kernel, shape: sp.Expr | None, settled: Verdict | None = None
) -> JeffreysPrior:
    model = information.model
    samples = {name: model.samples[name] for name in model.ranges}
    shape = None if shape is None else factors_with(shape, model.parameters, samples)
    ranges = dict(model.likelihood.parameters), dict(model.likelihood.constants)
    return JeffreysPrior(kernel, shape, *ranges, samples, settled)


def joint_prior(information: Information) -> JeffreysPrior:
    matrices, model = information.at_check_points, information.model
    known = ~np.isnan(matrices).any(axis=(1, 2))
    if not known.any():
        raise NotRegularError(
            "there is no Jeffreys prior: the variance of the score was not finite at any value "
            "tried. Use another prior."
        )
    with np.errstate(all="ignore"):
        if np.isnan(log_root_determinant(matrices[known])).all():
            raise NotRegularError(
                "there is no Jeffreys prior: the Fisher information is singular, so one "
                f"observation cannot identify {' and '.join(model.likelihood.names)}. Remove a "
                "parameter, or use another prior."
            )
    settled = from_finite_support(model.likelihood)
    if closed := information.closed_form:
        root = within(_SECONDS, lambda: model.root(tidy(closed.matrix.det(method="berkowitz"))))
        if root is not None:
            return _prior(information, FormulaKernel(root), root, settled)
    has_shape = not set(information.shapes).isdisjoint(model.likelihood.names)
    shape = None if has_shape else sp.Mul(*information.factors)
    return _prior(information, JointKernel(information), shape, settled)


def independence_prior(information: Information) -> JeffreysPrior:
    model = information.model
    if (diagonal := information.own_diagonal()) is None:
        return _prior(information, IndependenceKernel(information), None)

    def own_root(entry: sp.Expr, parameter: sp.Symbol) -> sp.Expr:
        factored = within(_SECONDS, lambda: sp.factor(entry)) or entry
        return model.root(tidy(factors_with(factored, [parameter], model.samples)))

    product = sp.Mul(*map(own_root, diagonal, model.parameters))
    product = factors_with(product, model.parameters, model.samples)
    return _prior(information, FormulaKernel(product), product)
