"""The functions that formulas may call, and the value of a tree."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from exactbayes.formulas.tree import Expression, Name, Number

Functions = Mapping[str, Callable[..., Any]]

CONSTANTS = {"pi": np.float64(np.pi)}

ARITHMETIC: Functions = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "neg": operator.neg,
}

_COMPARISONS: Functions = {
    "<": lambda x, y: (x < y) * 1.0,
    "<=": lambda x, y: (x <= y) * 1.0,
    ">": lambda x, y: (x > y) * 1.0,
    ">=": lambda x, y: (x >= y) * 1.0,
    "==": lambda x, y: (x == y) * 1.0,
    "!=": lambda x, y: (x != y) * 1.0,
}

FUNCTIONS: Functions = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "min": lambda *x: reduce(np.minimum, x),
    "max": lambda *x: reduce(np.maximum, x),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "erf": special.erf,
    "gamma": special.gamma,
    "beta": special.beta,
    "factorial": lambda x: special.gamma(x + 1),
    "binomial": special.binom,
    "besseli": special.iv,
    "polygamma": lambda order, x: np.asarray(special.polygamma(order, x))[()],
}

ON_FLOATS = {**ARITHMETIC, **_COMPARISONS, **FUNCTIONS}


def evaluate(
    expression: Expression, values: Mapping[str, Any], functions: Functions = ON_FLOATS
) -> Any:
    """The value in NumPy, or in whichever arithmetic `functions` and `values` belong to."""
    if isinstance(expression, Number):
        return np.float64(expression.value)
    if isinstance(expression, Name):
        return values[expression.name] if expression.name in values else CONSTANTS[expression.name]
    operands = [evaluate(operand, values, functions) for operand in expression.operands]
    constant = all(isinstance(operand, float) for operand in operands)
    return (ON_FLOATS if constant else functions)[expression.operator](*operands)
