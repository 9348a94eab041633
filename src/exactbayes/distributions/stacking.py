"""Distributions of one kind, joined into a batch so that they are solved together."""

from collections.abc import Sequence

import numpy as np

from exactbayes.distributions.base import Distribution
from exactbayes.distributions.powered import SharedPower
from exactbayes.distributions.symmetric import Symmetric
from exactbayes.distributions.transformed import Transformed


def can_stack(law: Distribution) -> bool:
    """Whether its parameters are all that sets it apart from others of its type."""
    return isinstance(law, Transformed | Symmetric) and not isinstance(law, SharedPower)


def interleaved(laws: Sequence[Distribution], length: int) -> Distribution:
    """The first member of each law, then the second of each, and so on up to `length`."""
    table = np.empty((len(laws[0].domains), length, len(laws)))
    for k, law in enumerate(laws):
        table[:, :, k] = np.reshape(list(law.parameters.values()), (len(table), -1))
    return laws[0].unchecked(*table.reshape(len(table), -1))
