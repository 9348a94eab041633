"""The one table of the operators and functions that formulas can hold.

A new function needs only its `value` and a `definition` in older ones: its logarithm, its
derivative, its bounds and its form in SymPy then follow.
The other fields make those quicker or more accurate.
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


class Graph(NamedTuple):
    """The shape of a function that is monotone in each argument, apart from what is said here."""

    # Which argument the other fields are about.
    argument: int = -1
    # Where it stops falling and starts to rise.
    trough: float | None = None
    # From here downward it has poles.
    last_pole: float | None = None
    # Whether it is convex throughout or concave throughout, so that a chord bounds it.
    bends_one_way: bool = False
    # If it levels off, the distance over which it does so. Such a function can make a narrow peak.
    length: float | None = None
    # Whether it does so on both sides of a step at 0.
    is_sigmoid: bool = False


_MONOTONE, _CURVED = Graph(), Graph(bends_one_way=True)
_VALLEY = Graph(trough=0.0, bends_one_way=True)
_EXPONENTIAL = Graph(bends_one_way=True, length=4.0)
_SIGMOID = Graph(length=2.0, is_sigmoid=True)
_GAMMA = Graph(trough=1.4616321449683623, last_pole=0.0, bends_one_way=True)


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
    # Without one, it is bounded through its definition or by a rule in `intervals`.
    graph: Graph | None = None


def _indicator(compare: Callable[[Any, Any], Any]) -> Function:
    return Function(lambda x, y: compare(x, y) * 1.0, 2, is_never_negative=True, graph=_MONOTONE)


def _chance(
    log: str, complement: str, value: Callable[..., Any], arity: int = 1, graph: Graph = _SIGMOID
) -> Function:
    return Function(
        value, arity, log=log, complement=complement, is_never_negative=True, graph=graph
    )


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
    "exp": Function(np.exp, is_never_negative=True, graph=_EXPONENTIAL),
    "log": Function(np.log, graph=_CURVED),
    "sqrt": Function(np.sqrt, definition="u**0.5", is_never_negative=True),
    "abs": Function(np.abs, derivative="(u > 0) - (u < 0)", is_never_negative=True, graph=_VALLEY),
    "min": Function(lambda *x: reduce(np.minimum, x), None, graph=_CURVED),
    "max": Function(lambda *x: reduce(np.maximum, x), None, graph=_CURVED),
    "sin": Function(np.sin, derivative="cos(u)"),
    "cos": Function(np.cos, derivative="-sin(u)"),
    "tan": Function(np.tan, derivative="1/cos(u)**2"),
    "atan": Function(np.arctan, derivative="1/(1 + u**2)", graph=_SIGMOID),
    "sinh": Function(np.sinh, derivative="cosh(u)", graph=_MONOTONE),
    "cosh": Function(
        np.cosh,
        derivative="sinh(u)",
        log="logsum(u, -u) - log(2)",
        is_never_negative=True,
        graph=_VALLEY,
    ),
    "tanh": Function(np.tanh, derivative="1/cosh(u)**2", graph=_SIGMOID),
    "erf": Function(special.erf, derivative="2*exp(-u**2)/sqrt(pi)", graph=_SIGMOID),
    "gamma": Function(special.gamma, graph=_GAMMA),
    "beta": Function(special.beta, 2, "gamma(v)*gamma(u)/gamma(v + u)"),
    "factorial": Function(lambda x: special.gamma(x + 1), 1, "gamma(u + 1)", log="lgamma(u + 1)"),
    "binomial": Function(special.binom, 2, "factorial(v)/(factorial(u)*factorial(v - u))"),
    "besseli": Function(
        special.iv,
        2,
        derivative="(besseli(v - 1, u) + besseli(v + 1, u))/2",
        log="logbessel(v, u)",
        graph=Graph(trough=0.0),
    ),
    "polygamma": Function(
        lambda order, x: np.asarray(special.polygamma(order, x))[()],
        2,
        derivative="polygamma(v + 1, u)",
        graph=Graph(last_pole=0.0),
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
    "gammatail": _chance(
        "loggammatail(log(v), log(u))", "gammacdf(v, u)", special.gammaincc, 2, _MONOTONE
    ),
    "gammacdf": _chance(
        "loggammacdf(log(v), log(u))", "gammatail(v, u)", special.gammainc, 2, _MONOTONE
    ),
    "betacdf": _chance(
        "logbetacdf(v, w, log(u), log(1 - u))", "betatail(v, w, u)", special.betainc, 3, _MONOTONE
    ),
    "betatail": _chance(
        "logbetacdf(w, v, log(1 - u), log(u))", "betacdf(v, w, u)", special.betaincc, 3, _MONOTONE
    ),
}

# What logarithms are written in. Saved statistics are named by these, so the names are fixed.
_OF_LOGS: dict[str, tuple[Callable[..., Any], Graph | None]] = {
    **{name: (value, _MONOTONE) for name, value in TRIGAMMA_LOGS.items()},
    "logabs": (lambda x: np.log(np.abs(x)), _VALLEY),
    "log1p": (np.log1p, _CURVED),
    "log1m": (log_functions.log_complement, Graph(trough=1.0, bends_one_way=True)),
    # log |1 − x|, given also 1 − x
    "log1mgap": (log_functions.log_complement, Graph(trough=0.0)),
    # log |1 − base**power|, given also log |base|
    "log1mpower": (log_functions.log_complement_of_power, Graph(trough=0.0)),
    "expm1": (np.expm1, _EXPONENTIAL),
    "lgamma": (special.gammaln, _GAMMA),
    "logbeta": (special.betaln, _MONOTONE),
    "logrising": (log_functions.log_rising, _MONOTONE),
    "logbessel": (log_functions.log_bessel, Graph(trough=0.0)),
    # log I₀(u) − u, for u ≥ 0
    "logscaledbessel": (lambda x: np.log(special.i0e(x)), _CURVED),
    "lognormaltail": (lambda z: special.log_ndtr(-z), _CURVED),
    "logstudenttail": (log_tails.log_student_tail, _SIGMOID._replace(argument=1)),
    "loggammatail": (log_tails.log_gamma_tail, _MONOTONE),
    "loggammacdf": (log_tails.log_gamma_cdf, _MONOTONE),
    "logbetacdf": (log_tails.log_beta_cdf, _MONOTONE),
    "logsum": (log_functions.log_sum, _CURVED),
    "log1pratio": (lambda x: log_functions.gumbel_score(x, 1.0), _CURVED),
    # These take a generalised extreme value's shape and standard score.
    "gumbelscore": (log_functions.gumbel_score, _MONOTONE),
    "logextreme": (log_functions.log_extreme_value, None),
    "loggap": (log_functions.log_gap, None),
}

EVERY_FUNCTION = _OPERATORS | FUNCTIONS | _TAILS
EVERY_FUNCTION |= {name: Function(value, graph=graph) for name, (value, graph) in _OF_LOGS.items()}
EVERY_FUNCTION["lgamma"] = EVERY_FUNCTION["lgamma"]._replace(derivative="polygamma(0, u)")
# Those that are worked out to the full precision of a long double.
IN_LONG_DOUBLE = {*_OPERATORS, "exp", "expm1", "sqrt", "abs", "min", "max", "sin", "cos", "tan"}
IN_LONG_DOUBLE |= {"atan", "sinh", "cosh", "tanh", *(x for x in _OF_LOGS if x.startswith("log1"))}
IN_LONG_DOUBLE |= {"logabs", "logsum", "loggap"}
ON_FLOATS: Functions = {name: x.value for name, x in EVERY_FUNCTION.items()}
