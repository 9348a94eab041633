"""The value of a tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes.formulas.functions import ON_FLOATS, Functions
from exactbayes.formulas.tree import Apply, Expression, Number

CONSTANTS = {"pi": np.float64(np.pi)}


def evaluate(node: Expression, values: Mapping[str, Any], functions: Functions = ON_FLOATS) -> Any:
    """The value in NumPy, or in whichever arithmetic `functions` and `values` belong to."""
    if isinstance(node, Apply):
        return functions[node.operator](*[evaluate(x, values, functions) for x in node.operands])
    if isinstance(node, Number):
        return np.float64(node.value)
    return values[node.name] if node.name in values else CONSTANTS[node.name]
