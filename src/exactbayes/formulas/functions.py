"""The one table of the operators and functions that formulas can hold.

A new function needs only its `value` and a `definition` in older ones: its logarithm, its
derivative and its form in SymPy then follow. The other fields make those quicker or more accurate.
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.formulas.trigammas import TRIGAMMA_LOGS
from exactbayes.numerics import log_functions, log_tails

Functions = Mapping[str, Callable[..., Any]]


class Function(NamedTuple):
    """Formulas here are in u, the last argument, with v the first and w the second."""

    value: Callable[..., Any]
    # None for two or more.
    arity: int | None = 1
    definition: str | None = None
    # With respect to u.
    derivative: str | None = None
    # Its log, where `log(x)` stands for log |x|.
    log: str | None = None
    # 1 minus it, without cancellation.
    complement: str | None = None
    is_never_negative: bool = False


def _indicator(compare: Callable[[Any, Any], Any]) -> Function:
    return Function(lambda x, y: compare(x, y) * 1.0, 2, is_never_negative=True)


def _chance(log: str, complement: str, value: Callable[..., Any], arity: int = 1) -> Function:
    return Function(value, arity, log=log, complement=complement, is_never_negative=True)


ARITHMETIC: Functions = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "neg": operator.neg,
}

_OPERATORS = {
    **{name: Function(x, 1 if name == "neg" else 2) for name, x in ARITHMETIC.items()},
    "<": _indicator(operator.lt),
    "<=": _indicator(operator.le),
    ">": _indicator(operator.gt),
    ">=": _indicator(operator.ge),
    "==": _indicator(operator.eq),
    "!=": _indicator(operator.ne),
}

# Those that users can name.
FUNCTIONS = {
    "exp": Function(np.exp, is_never_negative=True),
    "log": Function(np.log),
    "sqrt": Function(np.sqrt, definition="u**0.5", is_never_negative=True),
    "abs": Function(np.abs, derivative="(u > 0) - (u < 0)", is_never_negative=True),
    "min": Function(lambda *x: reduce(np.minimum, x), None),
    "max": Function(lambda *x: reduce(np.maximum, x), None),
    "sin": Function(np.sin, derivative="cos(u)"),
    "cos": Function(np.cos, derivative="-sin(u)"),
    "tan": Function(np.tan, derivative="1/cos(u)**2"),
    "atan": Function(np.arctan, derivative="1/(1 + u**2)"),
    "sinh": Function(np.sinh, derivative="cosh(u)"),
    "cosh": Function(
        np.cosh, derivative="sinh(u)", log="logsum(u, -u) - log(2)", is_never_negative=True
    ),
    "tanh": Function(np.tanh, derivative="1/cosh(u)**2"),
    "erf": Function(special.erf, derivative="2*exp(-u**2)/sqrt(pi)"),
    "gamma": Function(special.gamma),
    "beta": Function(special.beta, 2, "gamma(v)*gamma(u)/gamma(v + u)"),
    "factorial": Function(lambda x: special.gamma(x + 1), 1, "gamma(u + 1)", log="lgamma(u + 1)"),
    "binomial": Function(special.binom, 2, "factorial(v)/(factorial(u)*factorial(v - u))"),
    "besseli": Function(
        special.iv, 2, derivative="(besseli(v - 1, u) + besseli(v + 1, u))/2", log="logbessel(v, u)"
    ),
    "polygamma": Function(
        lambda order, x: np.asarray(special.polygamma(order, x))[()],
        2,
        derivative="polygamma(v + 1, u)",
    ),
    "logistic": _chance("-logsum(0, -u)", "logistic(-u)", special.expit)._replace(
        definition="1/(1 + exp(-u))", derivative="logistic(u)*logistic(-u)"
    ),
    "logit": Function(special.logit, definition="log(u/(1 - u))", derivative="1/(u*(1 - u))"),
    "normal_cdf": _chance("lognormaltail(-u)", "normal_cdf(-u)", special.ndtr)._replace(
        definition="(1 + erf(u/sqrt(2)))/2", derivative="exp(-u**2/2)/sqrt(2*pi)"
    ),
}

# The families' tails, P(X > u), and CDFs. A gamma's has a shape v and a beta's has v and w.
_TAILS = {
    "normaltail": _chance("lognormaltail(u)", "normaltail(-u)", lambda z: special.ndtr(-z)),
    "studenttail": _chance(
        "logstudenttail(v, u, log(u))", "studenttail(v, -u)", lambda v, t: special.stdtr(v, -t), 2
    ),
    "gammatail": _chance("loggammatail(log(v), log(u))", "gammacdf(v, u)", special.gammaincc, 2),
    "gammacdf": _chance("loggammacdf(log(v), log(u))", "gammatail(v, u)", special.gammainc, 2),
    "betacdf": _chance(
        "logbetacdf(v, w, log(u), log(1 - u))", "betatail(v, w, u)", special.betainc, 3
    ),
    "betatail": _chance(
        "logbetacdf(w, v, log(1 - u), log(u))", "betacdf(v, w, u)", special.betaincc, 3
    ),
}

# What logarithms are written in. Saved statistics are named by these, so the names are fixed.
_OF_LOGS: Functions = {
    **TRIGAMMA_LOGS,
    "logabs": lambda x: np.log(np.abs(x)),
    "log1p": np.log1p,
    "log1m": lambda x: np.where(np.abs(x) < 0.5, np.log1p(-x), np.log(np.abs(1 - x))),
    # log |1 − base**power|, given also log |base|
    "log1mpower": lambda base, power, log: np.where(
        base > 0, log_functions.log_gap(0.0, power * log), np.log(np.abs(1 - base**power))
    ),
    "expm1": np.expm1,
    "sign": np.sign,
    "lgamma": special.gammaln,
    "logrising": log_functions.log_rising,
    "logbessel": log_functions.log_bessel,
    "lognormaltail": lambda z: special.log_ndtr(-z),
    "logstudenttail": log_tails.log_student_tail,
    "loggammatail": log_tails.log_gamma_tail,
    "loggammacdf": log_tails.log_gamma_cdf,
    "logbetacdf": log_tails.log_beta_cdf,
    "logsum": np.logaddexp,
    "loggap": log_functions.log_gap,
    # exp(size) · |m|, for an m that is as small as exp(t) where t is far below 0
    "magnified": lambda size, m, t: np.exp(size + np.where(t < -40, t, np.log(np.abs(m)))),
}

EVERY_FUNCTION = _OPERATORS | FUNCTIONS | _TAILS | {k: Function(x) for k, x in _OF_LOGS.items()}
ON_FLOATS: Functions = {name: x.value for name, x in EVERY_FUNCTION.items()}
