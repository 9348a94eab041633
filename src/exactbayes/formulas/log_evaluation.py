"""A formula's sign and logarithm, where its value would overflow, underflow or cancel.

The work is in the platform's long double, which on x86 keeps three more digits. A posterior kernel
such as x**50000 * (1 - x)**950000 needs them.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from exactbayes.formulas.evaluation import CONSTANTS, evaluate
from exactbayes.formulas.functions import EVERY_FUNCTION, ON_FLOATS
from exactbayes.formulas.parser import complemented, filled
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Name, Number, walk
from exactbayes.formulas.trigammas import TRIGAMMA_LOGS, trigamma_difference
from exactbayes.numerics.arrays import Array, choose, mend
from exactbayes.numerics.special import stirling_series

_WIDE = np.longdouble
EPSILON = float(np.finfo(_WIDE).eps)
_SMALLEST = np.finfo(_WIDE).tiny / EPSILON


class Signed(NamedTuple):
    value: Array
    # −1 or 1, or NaN where the formula is undefined. Zero has a log of −inf.
    sign: Array
    log: Array
    # The size of the terms that were added to make the log. It is uncertain by EPSILON times this.
    bulk: Array


def evaluate_in_logs(expression: Expression, values: dict[str, Array]) -> Signed:
    if isinstance(expression, Number):
        return _plain(_WIDE(expression.value))
    if isinstance(expression, Name):
        return _plain(np.asarray({**CONSTANTS, **values}[expression.name], _WIDE))
    if (
        expression.operator == "exp"
        and (power := _rational(expression.operands[0], values)) is not None
    ):
        return _exp(power, _sign(power))
    if complement := complemented(expression):
        return evaluate_in_logs(complement, values)
    operands = [evaluate_in_logs(operand, values) for operand in expression.operands]
    if expression.operator in COMPARISONS:
        gap = _add(operands[0], _negate(operands[1]))
        return _plain(np.asarray(ON_FLOATS[expression.operator](signum(gap), 0), _WIDE))
    result = _RULES.get(expression.operator, partial(_by_table, expression.operator))(*operands)
    if form := trigamma_difference(expression):
        shapes = [evaluate_in_logs(shape, values) for shape in form.operands]
        log = TRIGAMMA_LOGS[form.operator](*(shape.log for shape in shapes))
        positive = reduce(np.logical_and, [signum(shape) > 0 for shape in shapes])
        return _select(positive, _exp(log, _sign(log)), result)
    if expression.operator in "*/" and np.isnan(result.log + result.sign).any():
        # An indicator switches its factor off, even where that factor is undefined.
        factors = zip(
            expression.operands, operands[: 1 + (expression.operator == "*")], strict=False
        )
        for node, factor in factors:
            if any(isinstance(x, Apply) and x.operator in COMPARISONS for x in walk(node)):
                result = _select(factor.log == -np.inf, factor, result)
    return result


def _rational(node: Expression, values: dict[str, Array]) -> Array | None:
    """The value without the costly logs of its parts, if it is arithmetic that stays in range."""
    try:
        with np.errstate(all="raise"):
            return _directly(node, values) if _is_rational(node) else None
    except FloatingPointError:
        return None


def _is_rational(node: Expression) -> bool:
    match node:
        case Apply("**", (base, Number(2))):
            return _is_rational(base)
        case Apply(operator, operands):
            return operator in ("+", "-", "*", "/", "neg") and all(map(_is_rational, operands))
    return True


def _directly(node: Expression, values: dict[str, Array]) -> Array:
    match node:
        case Number(value):
            return _WIDE(value)
        case Name(name):
            return np.asarray({**CONSTANTS, **values}[name], _WIDE)
        case Apply("**", (base, _)):
            return np.square(_directly(base, values))
    return ON_FLOATS[node.operator](*(_directly(operand, values) for operand in node.operands))


def signum(x: Signed) -> Array:
    return np.where(x.log == -np.inf, 0, x.sign)


def _plain(value: Array, log: Array | None = None) -> Signed:
    log = np.log(np.abs(value)) if log is None else log
    return Signed(value, _sign(value), log, np.abs(log))


def _sign(value: Array) -> Array:
    return np.where(value == 0, 1, np.sign(value))


def _checked(value: Array, sign: Array, log: Array, bulk: Array) -> Signed:
    """Take the value from the log wherever direct arithmetic left the range of floats."""
    value = mend(value, ~_in_range(value), lambda sign, log: sign * _exp_of(log), sign, log)
    return Signed(value, sign, log, bulk)


def _exp_of(log: Array) -> Array:
    """exp, skipping the arguments far out of range, for which it is slowest."""
    return choose(
        np.abs(log) > 12_000, lambda x: np.where(x > 0, np.inf, 0 * _SMALLEST), np.exp, log
    )


def _in_range(value: Array) -> Array:
    return np.isfinite(value) & (np.abs(value) > _SMALLEST)


def _select(condition: Array, then: Signed, otherwise: Signed) -> Signed:
    return Signed(
        *(
            np.where(condition, a, b).astype(_WIDE, copy=False)
            for a, b in zip(then, otherwise, strict=True)
        )
    )


def _negate(x: Signed) -> Signed:
    return x._replace(value=-x.value, sign=-x.sign)


def _multiply(a: Signed, b: Signed) -> Signed:
    return _checked(a.value * b.value, a.sign * b.sign, a.log + b.log, a.bulk + b.bulk)


def _divide(a: Signed, b: Signed) -> Signed:
    return _checked(a.value / b.value, a.sign * b.sign, a.log - b.log, a.bulk + b.bulk)


def _power_of_minus_one(exponent: Array) -> Array:
    half = exponent / 2
    return np.where(np.rint(exponent) != exponent, np.nan, np.where(np.rint(half) == half, 1, -1))


def _power(base: Signed, exponent: Signed) -> Signed:
    e = exponent.value
    sign = choose(signum(base) < 0, _power_of_minus_one, np.ones_like, e)
    trivial = (e == 0) | (base.log == 0)
    log, bulk = np.where(trivial, 0, e * base.log), np.where(trivial, 0, np.abs(e) * base.bulk)
    # These two keep every digit, and the general power of a long double is slow.
    if np.all(e == 2):
        value = base.value * base.value
    elif np.all(e == 0.5):
        value = np.sqrt(base.value)
    else:
        value = sign * _exp_of(log)
    return _checked(value, sign * np.abs(base.sign * exponent.sign), log, bulk)


def _add(a: Signed, b: Signed) -> Signed:
    first = a.log >= b.log
    total = _select(first, a, b)
    # Functions of long doubles are slow, and in a mixture most terms are negligible at most points.
    matters = ~(np.where(first, b.log, a.log) < total.log - 50) | (np.abs(total.log) < 1)
    matters |= np.isnan(a.sign * b.sign)
    large, small = (Signed(*(x[matters] for x in s)) for s in (total, _select(first, b, a)))
    value, agree = large.value + small.value, large.sign * small.sign
    # Near 1 the logs hold more digits than the values do, as in exp(tiny) − 1.
    by_logs = ~_in_range(value) | ((agree < 0) & (np.abs(large.log) + np.abs(small.log) < 2**-7))
    log = choose(by_logs, _log_sum_by_logs, _log_sum_by_values, *large[::2], *small[::2], agree)
    sign = np.where(by_logs, large.sign * np.abs(agree), _sign(value))
    total.value[matters] = mend(value, by_logs, lambda sign, log: sign * _exp_of(log), sign, log)
    total.sign[matters], total.log[matters] = sign, log
    return total


def _log_sum_by_values(large: Array, _: Array, small: Array, *__: Array) -> Array:
    value = large + small
    # What the sum rounded away makes log(1 + tiny) accurate.
    return np.log(np.abs(value)) + (small - (value - large)) / value


def _log_sum_by_logs(_: Array, large: Array, __: Array, small: Array, agree: Array) -> Array:
    gap = np.where(small == -np.inf, -np.inf, small - large)
    return large + choose(
        agree < 0, lambda x: np.log(-np.expm1(x)), lambda x: np.log1p(np.exp(x)), gap
    )


def _exp(value: Array, sign: Array) -> Signed:
    return Signed(_exp_of(value), np.abs(sign), value, np.abs(value))


def _log(x: Signed) -> Signed:
    return _plain(np.where(signum(x) >= 0, x.log, np.nan))


def _extreme(direction: int) -> Callable[..., Signed]:
    def of_two(a: Signed, b: Signed) -> Signed:
        return _select(np.isnan(a.sign) | (direction * _add(a, _negate(b)).sign > 0), a, b)

    return lambda *operands: reduce(of_two, operands)


def _gamma(x: Signed) -> Signed:
    z, narrow = x.value, np.asarray(x.value, np.float64)
    stirling = (z - 0.5) * x.log - z + np.log(8 * np.arctan(_WIDE(1))) / 2 + stirling_series(z)
    log = np.where(z >= 20, stirling, special.gammaln(narrow))
    sign = np.where(np.isinf(log), 1, special.gammasgn(narrow))
    return Signed(sign * np.exp(log), sign, log, np.abs(log))


def _factorial(x: Signed) -> Signed:
    return _gamma(_plain(x.value + 1))


def _binomial(n: Signed, k: Signed) -> Signed:
    return _divide(_factorial(n), _multiply(_factorial(k), _factorial(_plain(n.value - k.value))))


def _near_one(value: Array, shortfall: Array) -> Signed:
    """A value whose size is 1 − shortfall, where the shortfall is the better known when small."""
    return _plain(
        value, np.where(np.abs(shortfall) < 0.5, np.log1p(-shortfall), np.log(np.abs(value)))
    )


def _hyperbolic(x: Signed, even: bool) -> Signed:
    size = np.abs(x.value)
    near = (
        _near_one(np.cosh(size), -2 * np.sinh(size / 2) ** 2) if even else _plain(np.sinh(x.value))
    )
    return _plain(near.value, np.where(size > 100, size - np.log(_WIDE(2)), near.log))


def _erf(x: Signed) -> Signed:
    narrow = np.asarray(x.value, np.float64)
    log_tail = np.log(_WIDE(2)) + special.log_ndtr(-np.sqrt(2) * np.abs(narrow))
    return _near_one(np.asarray(special.erf(narrow), _WIDE), np.exp(log_tail))


def _besseli(order: Signed, x: Signed) -> Signed:
    narrow = np.asarray(x.value, np.float64)
    scaled = special.ive(np.asarray(order.value, np.float64), narrow)
    # SciPy gives up beyond 1e9, where one correction to the leading term is enough.
    scaled = mend(
        scaled,
        np.isnan(scaled) & (narrow > 1e8),
        lambda v, z: (1 - (4 * v * v - 1) / (8 * z)) / np.sqrt(2 * np.pi) / np.sqrt(z),
        np.asarray(order.value, np.float64),
        narrow,
    )
    return _multiply(_plain(np.asarray(scaled, _WIDE)), _exp(np.abs(x.value), _sign(x.value)))


def _by_table(name: str, *operands: Signed) -> Signed:
    """A function with no rule here is found in doubles, and its log by the table's formula."""
    function = EVERY_FUNCTION[name]
    narrow = {f"x{k}": np.asarray(x.value, np.float64) for k, x in enumerate(operands)}
    value = np.asarray(function.value(*narrow.values()), _WIDE)
    if function.log is None:
        return _plain(value)
    log = filled(function.log, tuple(map(Name, narrow)))
    wide = np.asarray(evaluate(log, narrow, {**ON_FLOATS, "log": ON_FLOATS["logabs"]}), _WIDE)
    return _checked(value, _sign(value), wide, np.abs(wide))


_RULES: dict[str, Callable[..., Signed]] = {
    "+": _add,
    "-": lambda a, b: _add(a, _negate(b)),
    "*": _multiply,
    "/": _divide,
    "**": _power,
    "neg": _negate,
    "exp": lambda x: _exp(x.value, x.sign),
    "log": _log,
    "sqrt": lambda x: _power(x, _plain(_WIDE(0.5))),
    "abs": lambda x: x._replace(value=np.abs(x.value), sign=np.abs(x.sign)),
    "min": _extreme(-1),
    "max": _extreme(1),
    "sin": lambda x: _plain(np.sin(x.value)),
    "cos": lambda x: _near_one(
        np.cos(x.value), np.sin(x.value) ** 2 / (1 + np.abs(np.cos(x.value)))
    ),
    "tan": lambda x: _plain(np.tan(x.value)),
    "atan": lambda x: _plain(np.arctan(x.value)),
    "sinh": lambda x: _hyperbolic(x, even=False),
    "cosh": lambda x: _hyperbolic(x, even=True),
    "tanh": lambda x: _near_one(np.tanh(x.value), 2 / (np.exp(2 * np.abs(x.value)) + 1)),
    "erf": _erf,
    "gamma": _gamma,
    "beta": lambda a, b: _divide(_multiply(_gamma(a), _gamma(b)), _gamma(_add(a, b))),
    "factorial": _factorial,
    "binomial": _binomial,
    "besseli": _besseli,
}
