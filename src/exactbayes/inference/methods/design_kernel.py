"""The Jeffreys prior of each group's design, as a factor for quadrature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.integration.compression import compressions_of_column
from exactbayes.integration.kernels import At, Estimate, Kernel, flattened
from exactbayes.integration.rows import Rows
from exactbayes.numerics.arrays import Indices, blocks
from exactbayes.priors.design import COUNT, DesignJeffreys
from exactbayes.statistics.summaries import Summaries

# Points times rows, so that the work arrays stay in the cache.
_CELLS = 1 << 15
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class DesignKernel(Kernel):
    design: DesignJeffreys
    # None if every group has the same prior.
    design_rows: Rows | None

    @classmethod
    def of(cls, design: DesignJeffreys, statistics: Summaries) -> Self:
        if not design.roles:
            return cls(design, None)
        chunks = statistics.kept
        columns = {k: np.concatenate([x.columns[k] for x in chunks]) for k in design.roles}
        group = np.concatenate([x.group for x in chunks])
        factor, design = design.without_row_factor()
        weight = np.concatenate([x.weight for x in chunks])
        weight = weight * np.abs(evaluate(factor, {"pi": np.pi, **columns}))
        used = weight > 0
        columns = {name: columns[name][used] for name in design.roles}
        return cls(design, Rows.distinct(group[used], weight[used], columns, np.size(statistics.n)))

    def compressed(self) -> Iterator[Self]:
        if self.design_rows is not None and len(self.design.roles) == 1:
            for shortened in compressions_of_column(self.design_rows, True, False):
                yield replace(self, design_rows=shortened())

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        values, by_point = flattened({name: x.value for name, x in at.items()}, group)
        log, table = np.zeros(by_point.size), self.design_rows
        group = by_point.ravel() * (table is not None)
        for g in np.unique(group):
            rows, members = {COUNT: np.ones(1)}, np.flatnonzero(group == g)
            if table is not None:
                own = slice(*np.searchsorted(table.group, [g, g + 1]))
                rows = {name: x[own] for name, x in {**table.columns, COUNT: table.weight}.items()}
            if size := rows[COUNT].size:
                for k in (members[x] for x in blocks(members.size, max(_CELLS // size, 1))):
                    log[k] = self.design({**rows, **{n: x[k, None] for n, x in values.items()}})
        known = np.where(log > -np.inf, log, np.nan).reshape(by_point.shape)
        return Estimate(known, _ROUNDING * (1 + np.abs(known)))
