"""The Jeffreys prior of each group's design, as a factor for quadrature."""

from collections.abc import Collection

import numpy as np

from exactbayes.integration.kernels import At, Gap
from exactbayes.numerics.arrays import Array, blocks
from exactbayes.priors.design import COUNT, DesignJeffreys
from exactbayes.statistics.summaries import Summaries

# Points times rows, so that the work arrays stay in the cache.
_CELLS = 1 << 15
_ROUNDING = 1e-14


class DesignKernel:
    def __init__(self, design: DesignJeffreys, statistics: Summaries) -> None:
        chunks, self._design = statistics.kept, design
        table = np.concatenate(
            [np.column_stack([x.group, *(x.columns[k] for k in design.roles)]) for x in chunks]
            or [np.zeros((1, 1))]
        )
        weights = np.concatenate([x.weight for x in chunks] or [np.ones(1)])
        distinct, which = np.unique(table, axis=0, return_inverse=True)
        self._rows = dict(zip(design.roles, distinct.T[1:], strict=True))
        self._rows[COUNT] = np.bincount(which.ravel(), weights)
        self._starts = np.searchsorted(distinct[:, 0], np.arange(np.size(statistics.n) + 1))

    def log(self, at: At, group: Array) -> tuple[Array, Array]:
        log = np.zeros(group.size)
        # Without roles, every group has the same prior.
        group = group if self._design.roles else 0 * group
        for g in np.unique(group):
            own, members = slice(*self._starts[g : g + 2]), np.flatnonzero(group == g)
            if size := own.stop - own.start:
                rows = {name: x[own] for name, x in self._rows.items()}
                for k in (members[x] for x in blocks(members.size, max(_CELLS // size, 1))):
                    log[k] = self._design({**rows, **{n: x.value[k, None] for n, x in at.items()}})
        return log, np.where(np.isfinite(log), _ROUNDING * (1 + np.abs(log)), 0)

    def limits(self, names: Collection[str]) -> list[Gap]:
        return []

    def hints(self, name: str) -> Array:
        return np.empty((1, 0))
