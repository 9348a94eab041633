"""Solve with the fewest surrogate rows that give the same likelihood as the rows themselves."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from exactbayes.formulas.kinks import is_kinked
from exactbayes.formulas.tree import Apply, Expression, Name, names_in, walk
from exactbayes.integration.compression import compressed, one_rule_each
from exactbayes.integration.kernels import FormulaKernel
from exactbayes.integration.nested import Problem
from exactbayes.integration.posterior import Solution
from exactbayes.integration.rows import RowTable
from exactbayes.numerics.arrays import Array

_LONG_RULES, _FEWEST_ROWS_FOR_A_LONG_RULE = (14, 24, 48), 48
_RUNS_PER_DOUBLING, _FEWEST_ROWS_FOR_RUNS = (2, 8), 3000
_MONOTONE = {"+", "-", "*", "/", "neg", "exp", "expm1", "lognormaltail", "loggammatail"}


def solve(problem: Problem, groups: int, innermost: str | None) -> Solution:
    exact, *others = problem.kernels
    last: Solution | None = None
    for kernel in _surrogates(exact, groups) if isinstance(exact, FormulaKernel) else ():
        # Even a solution that fails shows where the next kernel has to agree.
        if last is None or last.is_unchanged_by(kernel, exact):
            last = Solution(replace(problem, kernels=[kernel, *others]), groups, innermost)
            if last.is_unchanged_by(kernel, exact):
                return last
    return Solution(problem, groups, innermost)


def _surrogates(exact: FormulaKernel, groups: int) -> Iterator[FormulaKernel]:
    """From the fewest rows to the most, for one column of values and perhaps a flag."""
    rows, terms = exact.rows, [term.mixed for term in exact.form.mixed]
    if rows is None or rows.longest < _FEWEST_ROWS_FOR_A_LONG_RULE or any(map(is_kinked, terms)):
        return
    flag = _flag(rows.columns)
    names = [name for name in rows.columns if name != flag]
    gentle = all(_is_monotone(term, rows.columns) for term in terms)
    many = rows.longest >= _FEWEST_ROWS_FOR_RUNS
    if len(names) != 1 or not (gentle or many) or not (live := rows.weight > 0).any():
        return
    (name,) = names

    def kernel(stratum: Array, x: Array, weight: Array) -> FormulaKernel:
        columns = {name: x} | ({flag: stratum % 2.0} if flag else {})
        return exact.with_rows(RowTable(stratum // 2, weight, columns, groups))

    stratum = 2 * rows.group + (rows.columns[flag].astype(np.intp) if flag else 0)
    distinct = _without_ties(stratum[live], rows.columns[name][live], rows.weight[live])
    in_logs = any(Apply("logabs", (Name(name),)) in walk(term) for term in terms)
    for size in _LONG_RULES if gentle else ():
        yield kernel(*one_rule_each(*distinct, size, in_logs))
    for runs in _RUNS_PER_DOUBLING if many else ():
        yield kernel(*_in_runs(*distinct, runs))


def _flag(columns: Mapping[str, Array]) -> str | None:
    """Of two columns, one that is only ever 0 or 1, as censoring makes."""
    flags = (name for name, x in columns.items() if ((x == 0) | (x == 1)).all())
    return next(flags, None) if len(columns) == 2 else None


def _is_monotone(node: Expression, columns: Collection[str]) -> bool:
    """Whether one part of the row enters, once and monotonely, so that no row makes a peak."""
    if not isinstance(node, Apply) or all(name in columns for name in names_in(node)):
        return True
    moving = [x for x in node.operands if any(name in columns for name in names_in(x))]
    divides = node.operator == "/" and node.operands[1] in moving
    if node.operator not in _MONOTONE or len(moving) != 1 or divides:
        return False
    return _is_monotone(moving[0], columns)


def _without_ties(stratum: Array, x: Array, weight: Array) -> tuple[Array, Array, Array]:
    order = np.argsort(x)
    order = order[np.argsort(stratum[order], kind="stable")]
    stratum, x = stratum[order], x[order]
    starts = np.flatnonzero(np.r_[True, (stratum[1:] != stratum[:-1]) | (x[1:] != x[:-1])])
    return stratum[starts], x[starts], np.add.reduceat(weight[order], starts)


def _in_runs(stratum: Array, x: Array, weight: Array, runs: int) -> tuple[Array, Array, Array]:
    starts = np.flatnonzero(np.diff(stratum, prepend=-1))
    pairs = zip(np.split(x, starts[1:]), np.split(weight, starts[1:]), strict=True)
    values, weights = zip(*(compressed(*pair, runs) for pair in pairs), strict=True)
    sizes = [len(part) for part in values]
    return stratum[starts].repeat(sizes), np.concatenate(values), np.concatenate(weights)
