"""The distribution of a formula of one variable: a named one where there is one."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from exactbayes.distributions import (
    Beta,
    BetaPrime,
    Distribution,
    LogGamma,
    LogitBeta,
    LogNormal,
    LogStudentT,
    Normal,
    StudentT,
)
from exactbayes.distributions.atoms import Discrete, at_values
from exactbayes.distributions.continuous.gamma_power import GammaPower
from exactbayes.distributions.mixtures.mixture import MOST_COMPONENTS, Mixture
from exactbayes.errors import ModelError
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.parser import complemented
from exactbayes.formulas.tree import Apply, Expression, Name, Number, names_in, substitute
from exactbayes.inference.functions.pushforward import Pushforward, Question
from exactbayes.inference.functions.variables import Independent
from exactbayes.numerics.arrays import Floats
from exactbayes.priors.conjugate.gamma import GammaPrior

# The whole-line variable of a beta or a gamma. No parameter can have a name like these.
_VARIATE = "`variate {}"
_MOST_VALUES = 4_000_000
_LOGS: dict[type, Any] = {LogNormal: Normal, LogStudentT: StudentT}
_EXPONENTIALS: dict[type, Any] = {Normal: LogNormal, StudentT: LogStudentT}


def of_independent(
    label: str,
    formula: Expression,
    dists: Mapping[str, Distribution],
    constants: Mapping[str, Floats] | None = None,
) -> Distribution | None:
    """None for more than two densities. They and `constants` share one batch shape."""
    dists = {name: dist for name, dist in dists.items() if name in names_in(formula)}
    if dists and all(isinstance(x, Discrete) for x in dists.values()) and not constants:
        return _of_values(label, formula, dists)
    if not 0 < len(dists) <= 2:
        return None
    for name, dist in dists.items():
        if isinstance(dist, Mixture):
            parts = [
                of_independent(label, formula, {**dists, name: x}, constants)
                for x in dist.components
            ]
            return _mixed(parts, dist.log_weights)
    for name, dist in dists.items():
        if isinstance(dist, Discrete):
            if len(dists) == 1 or dist.values.size > MOST_COMPONENTS:
                return None
            cases = (substitute(formula, {name: Number(x)}) for x in dist.values.tolist())
            return _mixed(
                [of_independent(label, x, dists, constants) for x in cases], dist.log_weights
            )
    if len(dists) == 1 and not constants and (named := _named(formula, *dists.values())):
        return named
    shape = np.broadcast_shapes(*(x.batch_shape for x in dists.values()))
    on_line = {name: _on_whole_line(_VARIATE.format(name), dist) for name, dist in dists.items()}
    formula = _complements(substitute(formula, {name: x for name, (x, _) in on_line.items()}))
    groups = int(np.prod(shape))
    variables = Independent({_VARIATE.format(k): x for k, (_, x) in on_line.items()}, groups)
    flat = {name: np.broadcast_to(x, groups) for name, x in (constants or {}).items()}
    return Pushforward.of(Question(label, formula, variables, flat), shape)


def _mixed(parts: list[Any], log_weights: Floats) -> Distribution | None:
    if any(x is None for x in parts):
        return None
    return cast(Distribution, Mixture.of_any_size(parts, log_weights))


def _of_values(label: str, formula: Expression, dists: Mapping[str, Any]) -> Discrete | None:
    if math.prod(x.values.size for x in dists.values()) > _MOST_VALUES:
        return None
    places = map(np.ravel, np.meshgrid(*(np.arange(x.values.size) for x in dists.values())))
    picked = list(zip(dists, dists.values(), places, strict=True))
    values = at_values(formula, {name: x.values[k] for name, x, k in picked})
    return mapped_values(
        label, values, np.asarray(sum(x.log_weights[..., k] for _, x, k in picked))
    )


def mapped_values(label: str, values: Floats, log_weights: Floats) -> Discrete:
    is_possible = (log_weights > -np.inf).reshape(-1, values.size).any(axis=0)
    if not np.isfinite(values[is_possible]).all():
        raise ModelError(
            f"{label} is infinite or has no value at one of the prior's values. Leave that one out."
        )
    return Discrete.with_logs(values[is_possible], log_weights[..., is_possible])


def _on_whole_line(name: str, dist: Distribution) -> tuple[Expression, Distribution]:
    """There a density has no pole, and floats follow it as near to an end as its mass goes."""
    if isinstance(dist, Beta):
        return Apply("logistic", (Name(name),)), LogitBeta.unchecked(dist.a, dist.b)
    if isinstance(dist, GammaPower | LogNormal | LogStudentT):
        return Apply("exp", (Name(name),)), _log(dist)
    return Name(name), dist


def _complements(node: Expression) -> Expression:
    if not isinstance(node, Apply):
        return node
    node = Apply(node.operator, tuple(map(_complements, node.operands)))
    return complemented(node) or node


def _named(node: Expression, dist: Distribution) -> Distribution | None:
    if not isinstance(node, Apply):
        return dist if names_in(node) else None
    if isinstance(dist, Normal | StudentT) and (terms := linear_terms(node, ())):
        shift = evaluate(terms.pop(None, Number(0.0)), {})
        return _affine(dist, evaluate(terms.popitem()[1], {}), shift)
    match node:
        case Apply("/", (x, Apply("-", (Number(1), y)))) if x == y:
            inner = _named(x, dist)
            return BetaPrime.unchecked(inner.a, inner.b, 1) if isinstance(inner, Beta) else None
    varying = [x for x in node.operands if names_in(x)]
    if len(varying) != 1 or (inner := _named(varying[0], dist)) is None:
        return None
    numbers = [None if names_in(x) else float(evaluate(x, {})) for x in node.operands]
    return _one_step(node.operator, numbers, inner)


def _one_step(operator: str, numbers: list[float | None], x: Distribution) -> Distribution | None:
    """`numbers` has None in the place of x."""
    match operator, numbers, x:
        case "-", [1, None], Beta():
            return Beta.unchecked(x.b, x.a)
        case "logit", _, Beta():
            return LogitBeta.unchecked(x.a, x.b)
        case "log", _, BetaPrime() if np.all(x.scale == 1):
            return LogitBeta.unchecked(x.a, x.b)
        case "log", _, GammaPower() | LogNormal() | LogStudentT():
            return _log(x)
        case "exp", _, Normal() | StudentT():
            return _EXPONENTIALS[type(x)].unchecked(*x.parameters.values())  # type: ignore[no-any-return]
        case "sqrt", _, GammaPower():
            return _power(x, 1, 0.5)
        case "**", [None, float(power)], GammaPower():
            return _power(x, 1, power)
        case "*", [None, float(factor)] | [float(factor), None], GammaPower():
            return _power(x, factor, 1)
        case "/", [float(factor), None], GammaPower():
            return _power(x, factor, -1)
        case "/", [None, float(divisor)], GammaPower() if divisor:
            return _power(x, 1 / divisor, 1)
    return None


def _affine(dist: Normal | StudentT, factor: float, shift: float) -> Distribution | None:
    *shapes, centre, scale = dist.parameters.values()
    moved = dist.unchecked(*shapes, shift + factor * centre, abs(factor) * scale)
    return moved if factor and np.isfinite(factor + shift) else None


def _gamma_of(dist: GammaPower) -> tuple[Floats, Floats, float]:
    """The shape and the rate of the gamma variable that it is a power of, and that power."""
    shape, rate, *_ = dist.parameters.values()
    return shape, rate, float(np.ravel(dist.power)[0])


def _power(dist: GammaPower, factor: float, exponent: float) -> Distribution | None:
    shape, rate, power = _gamma_of(dist)
    if not (0 < factor < np.inf and exponent):
        return None
    power *= exponent
    return GammaPrior("", power, shape, rate * factor ** (-1 / power)).marginals()[""]


def _log(dist: Distribution) -> Distribution:
    if isinstance(dist, GammaPower):
        return LogGamma.unchecked(*_gamma_of(dist))
    return _LOGS[type(dist)].unchecked(*dist.parameters.values())  # type: ignore[no-any-return]
