"""The Jeffreys prior of each group's design, as a factor for quadrature."""

import numpy as np

from exactbayes.integration.kernels import At, Estimate, Kernel, flattened
from exactbayes.numerics.arrays import Indices, blocks
from exactbayes.priors.design import COUNT, DesignJeffreys
from exactbayes.statistics.summaries import Summaries

# Points times rows, so that the work arrays stay in the cache.
_CELLS = 1 << 15
_ROUNDING = 1e-14


class DesignKernel(Kernel):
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

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        values, by_point = flattened({name: x.value for name, x in at.items()}, group)
        log, group = np.zeros(by_point.size), by_point.ravel()
        # Without roles, every group has the same prior.
        group = group if self._design.roles else 0 * group
        for g in np.unique(group):
            own, members = slice(*self._starts[g : g + 2]), np.flatnonzero(group == g)
            if size := own.stop - own.start:
                rows = {name: x[own] for name, x in self._rows.items()}
                for k in (members[x] for x in blocks(members.size, max(_CELLS // size, 1))):
                    log[k] = self._design({**rows, **{n: x[k, None] for n, x in values.items()}})
        known = np.where(log > -np.inf, log, np.nan).reshape(by_point.shape)
        return Estimate(known, _ROUNDING * (1 + np.abs(known)))
