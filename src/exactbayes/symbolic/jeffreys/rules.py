"""The rules that make a prior of the Fisher information I.

Jeffreys's is √det I. The independence rule is Π √I_jj. The reference prior (Berger and Bernardo)
orders the parameters, the one of interest first, and takes h_j = det I[j:] / det I[j + 1:], the
information about θ_j when the earlier ones are known and the later are not. If each h_j is
f_j(θ_j) times a function of the others, the prior is Π √f_j (Datta and Ghosh). That is tested
numerically: the second difference of log h_j across θ_j and the others must be within 1e-7 of 0.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from exactbayes.errors import AccuracyError, ModelError, NotRegularError, listed, quote, suggest
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Apply, Expression, Number, names_in, substitute
from exactbayes.symbolic.jeffreys.closed_information import determinant
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.kernels import Kernel, MinorRatio, log_root_determinant
from exactbayes.symbolic.likelihood.algebra import FAILURES, multiplied
from exactbayes.symbolic.likelihood.exponential_family import algebra_of
from exactbayes.symbolic.likelihood.probes import (
    across_scales,
    joined,
    point,
    probes,
)

# Four logs of minors, each to about 1e-9 times its condition number.
_ADDITIVE = 1e-7
# Further out, quadrature often fails, and costs most where it does.
_DECADES = (1.5,)
_PROBES = 3


class Rule(NamedTuple):
    name: Literal["Jeffreys", "independence Jeffreys", "reference"]
    # A reference prior's parameter of interest.
    of: str = ""


JOINT, INDEPENDENCE = Rule("Jeffreys"), Rule("independence Jeffreys")


class NotFactorisedError(ModelError):
    """The reference prior is not a product, and is not derived."""


def reference_rule(names: Sequence[str], of: object) -> Rule:
    if of is not None and of not in names:
        raise ModelError(
            f"the reference prior is asked for {quote(of)}; its parameter of interest must be one "
            f"of the unknowns. {suggest(str(of), names, 'parameters')}"
        )
    return Rule("reference", str(of or names[0]))


def kernel_of(information: Information, rule: Rule) -> Kernel:
    _require_invertible(information, rule)
    everything = tuple(range(information.size))
    if rule == JOINT or information.size == 1:
        return root_of_ratio(information, everything, ())
    if rule == INDEPENDENCE:
        parts = [_own_factor(information, (j,))[0] for j in everything]
    else:
        parts = [_reference_factor(information, rows, rule) for rows in nested(information, rule)]
    numerical = tuple(factor for part in parts for factor in part.numerical)
    formula = multiplied([part.formula for part in parts])
    return Kernel(only(formula, information.likelihood.names, information.likelihood), numerical)


def nested(information: Information, rule: Rule) -> list[tuple[int, ...]]:
    """The parameter of interest and the others in their order; then without the first; and on."""
    names = information.likelihood.names
    order = sorted(range(information.size), key=lambda j: names[j] != rule.of)
    return [tuple(order[k:]) for k in range(information.size)]


def _require_invertible(information: Information, rule: Rule) -> None:
    matrices, lead = information.at_check_points, f"there is no {rule.name} prior"
    known = ~np.isnan(matrices).any(axis=(1, 2))
    if not known.any():
        raise NotRegularError(
            f"{lead}: the variance of the score was not finite at any value tried. Use another "
            "prior."
        )
    if np.isnan(log_root_determinant(matrices[known])).all():
        raise NotRegularError(
            f"{lead}: the Fisher information is singular, so one observation cannot identify "
            f"{listed(information.likelihood.names)}. Remove a parameter, or use another prior."
        )


def minor_ratio(
    information: Information, above: Sequence[int], below: Sequence[int]
) -> Expression | None:
    """det I[above] / det I[below], if the information has a closed form."""
    if (closed := information.closed_form) is None:
        return None
    minors = ([[closed.matrix[i][j] for j in rows] for i in rows] for rows in (above, below))
    return Apply("/", tuple(map(determinant, minors)))


def root_of_ratio(
    information: Information, above: tuple[int, ...], below: tuple[int, ...]
) -> Kernel:
    """√(det I[above] / det I[below])."""
    if ratio := minor_ratio(information, above, below):
        with suppress(*FAILURES):
            return Kernel(algebra_of(information.likelihood).root(ratio))
    factors = [information.factors[j] for j in above if j not in below]
    return Kernel(multiplied(factors), (MinorRatio(information, above, below),))


def _reference_factor(information: Information, rows: tuple[int, ...], rule: Rule) -> Kernel:
    kernel, tied = _own_factor(information, rows)
    if not tied:
        return kernel
    name = information.likelihood.names[rows[0]]
    raise NotFactorisedError(
        f"the reference prior for {rule.of} is not derived, because the information does not "
        f"factorise: that about {name} is not a function of {name} times a function of "
        f"{listed(tied)}. Use 'jeffreys' or 'independence-jeffreys', or write the density in "
        "other parameters."
    )


def _own_factor(information: Information, rows: tuple[int, ...]) -> tuple[Kernel, list[str]]:
    """√h of the first row's parameter, less what is free of it, and the others that it has."""
    likelihood = information.likelihood
    name = likelihood.names[rows[0]]
    shapes = [x for x in likelihood.names if x in information.shapes]
    if len(rows) == 1 and shapes == [name] and not information.closed_form:
        # With the locations and scales known, the family may be exponential.
        kernel = root_of_ratio(information.about_alone(name), (0,), ())
    else:
        kernel = root_of_ratio(information, rows, rows[1:])
    kernel = having(kernel, [name], likelihood)
    others = [x for x in likelihood.names if x != name and x in kernel.needed]
    free = [x for x in others if _only_rescale(kernel, name, [x], likelihood)]
    if free[1:] and not _only_rescale(kernel, name, free, likelihood):
        free = free[:1]
    first = point(information.check_points, 0)
    kernel = holding(kernel, {x: first[x] for x in free})
    return having(kernel, [name], likelihood), [x for x in others if x not in free]


def _only_rescale(kernel: Kernel, name: str, others: list[str], likelihood: Likelihood) -> bool:
    """Whether the kernel is a function of `name` times a function of these others."""
    at = joined([probes(likelihood, _PROBES), across_scales(likelihood, _DECADES)])
    own, moved = np.unique(at[name]), np.unique([at[x] for x in others], axis=1)
    grid = joined({**point(at, 0), **dict(zip(others, x, strict=True)), name: own} for x in moved.T)
    logs = kernel.log(grid).reshape(-1, own.size)
    gaps = np.diff(np.diff(logs, axis=0), axis=1)
    if not np.isfinite(gaps).any():
        raise AccuracyError(
            f"it cannot be told whether the information about {name} factorises, since quadrature "
            "fails at the values tried. Use 'jeffreys', or give a prior."
        )
    return bool(np.abs(gaps[np.isfinite(gaps)]).max() < _ADDITIVE)


def having(kernel: Kernel, names: Collection[str], likelihood: Likelihood) -> Kernel:
    """Without the factors that are free of these names."""
    numerical = tuple(x for x in kernel.numerical if not set(names).isdisjoint(x.needed))
    return Kernel(only(kernel.formula, names, likelihood), numerical)


@np.errstate(all="ignore")
def only(formula: Expression, names: Collection[str], likelihood: Likelihood) -> Expression:
    with suppress(*FAILURES):
        return algebra_of(likelihood).only(formula, names)
    return multiplied([x for x in factors_of(formula) if not set(names).isdisjoint(names_in(x))])


def holding(kernel: Kernel, values: dict[str, float]) -> Kernel:
    formula = substitute(kernel.formula, {name: Number(x) for name, x in values.items()})
    numerical = [
        replace(x, held=(*x.held, *values.items())) if isinstance(x, MinorRatio) else x
        for x in kernel.numerical
    ]
    return Kernel(formula, tuple(numerical))


def shape_of_interest(information: Information) -> str | None:
    """The one of two parameters that sets the correlation of their scores, if just one does.

    The independence rule overstates what the rows say of such a shape, and its reference prior
    does not; docs/defaults.md has the coverage. If neither sets it, the two rules agree.
    """
    if information.size != 2:
        return None
    at, shapes = information.check_points, []
    for name in information.likelihood.names:
        matrices = information.numerical({**point(at, 0), name: at[name]})
        squares = matrices[:, 0, 1] ** 2 / (matrices[:, 0, 0] * matrices[:, 1, 1])
        shapes += [name] * (not np.ptp(squares) < _ADDITIVE)
    return shapes[0] if len(shapes) == 1 else None
