"""Batches in which a parameter, such as a vector or a matrix, has axes of its own."""

from typing import Any, ClassVar, Self

import numpy as np

from exactbayes.distributions.batch import Batch, joint_shape
from exactbayes.numerics.arrays import Array


class OwnAxes(Batch):
    """The batch axes come first."""

    # How many axes of its own each parameter has.
    ranks: ClassVar[tuple[int, ...]]

    def _set_parameters(self, values: list[Array]) -> None:
        cuts = [max(x.ndim - rank, 0) for x, rank in zip(values, self.ranks, strict=True)]
        pairs = list(zip(values, cuts, strict=True))
        shapes = [x.shape[:cut] for x, cut in pairs]
        shape = joint_shape(f"the batches of {type(self).__name__}", shapes)
        values = [np.broadcast_to(x, shape + x.shape[cut:])[()] for x, cut in pairs]
        vars(self).update(zip(self.domains, values, strict=True), batch_shape=shape)

    def _at(self, index: Any) -> Self:
        pairs = zip(self.parameters.values(), self.ranks, strict=True)
        return self._with(members(x, index, rank) for x, rank in pairs)


def members(values: Array, index: Any, rank: int) -> Array:
    """Index the batch, and leave the last `rank` axes whole."""
    leading = index if isinstance(index, tuple) else (index,)
    return values[(*leading, *[slice(None)] * rank)]
