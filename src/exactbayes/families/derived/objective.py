"""The Jeffreys or reference prior that `fit` takes from a density's formula.

It comes from rules and quadrature alone, so no fit loads SymPy or waits on one of its searches.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from exactbayes.errors import AccuracyError, ModelError, NotRegularError, listed
from exactbayes.families.base import Family, JeffreysPrior
from exactbayes.families.derived.arguments import readable_likelihood
from exactbayes.families.derived.probes import points_near_ends, settings
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.log_terms import log_terms
from exactbayes.formulas.tree import Expression, Number, names_in, substitute
from exactbayes.priors import ConjugatePrior
from exactbayes.priors.parsing.specification import REFERENCE, interest_in, rule_in
from exactbayes.statistics import Term
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.kernels import Kernel, tabulated
from exactbayes.symbolic.jeffreys.rules import (
    INDEPENDENCE,
    JOINT,
    Rule,
    having,
    kernel_of,
    shape_of_interest,
)

# Above the error of an information found by quadrature.
_SAME_SHAPE = 1e-7
# An error in the log density that is too large even where there is almost no mass.
_LOST_DIGITS = 1e-4
_QUADRATURE_COST = 300

_information = lru_cache(maxsize=128)(Information)


@lru_cache(maxsize=128)
def _kernel(likelihood: Likelihood, rule: Rule) -> Kernel:
    return having(kernel_of(_information(likelihood), rule), likelihood.names, likelihood)


@lru_cache(maxsize=128)
def _for_fit(likelihood: Likelihood, rule: Rule) -> Kernel:
    return tabulated(_kernel(likelihood, rule), dict(likelihood.parameters))


@dataclass(frozen=True)
class _LogKernel:
    """A numerical prior that can be pickled and compared."""

    likelihood: Likelihood
    rule: Rule
    constants: tuple[tuple[str, float], ...]

    @property
    def cost(self) -> float:
        """In evaluations of a formula. A factor in two parameters has no table."""
        parts, names = _for_fit(self.likelihood, self.rule).numerical, set(self.likelihood.names)
        return _QUADRATURE_COST if any(len(names & set(x.needed)) > 1 for x in parts) else 1

    def __call__(self, at: Mapping[str, Term]) -> Term:
        kernel = _for_fit(self.likelihood, self.rule)
        return kernel.log_within(self.likelihood, {**dict(self.constants), **at})


@lru_cache(maxsize=128)
def objective_prior(
    likelihood: Likelihood, rule: Rule, conjugate: ConjugatePrior[Any] | None
) -> JeffreysPrior:
    """A member of the conjugate family if it is one, or else a sound formula, or a function."""
    kernel, function = _kernel(likelihood, rule), as_function(likelihood, rule)
    if kernel.numerical:
        return function
    formula = substitute(kernel.formula, {k: Number(float(x)) for k, x in function.constants})
    if conjugate is not None:
        terms = log_terms(formula, conjugate.names, conjugate.positive_names)
        if terms is not None and (member := conjugate.with_log_density(terms)) is not None:
            return member
    return function if _cancels(formula, function) else formula


def catalogued_reference(family: Family, of: str) -> JeffreysPrior:
    likelihood, bound = readable_likelihood(family)
    numbers = {k: Number(float(evaluate(x, {}))) for k, x in bound.items() if not names_in(x)}
    return objective_prior(likelihood.replacing(numbers), Rule("reference", of), family.conjugate)


def as_function(likelihood: Likelihood, rule: Rule) -> _LogKernel:
    """The log density, whether or not it also has a formula."""
    kernels = [
        _LogKernel(likelihood, rule, tuple(x.items())) for x in settings(likelihood.constants)
    ]
    return (_of_one_shape(likelihood, kernels) if kernels[1:] else kernels)[0]


@lru_cache(maxsize=128)
def default_interest(likelihood: Likelihood) -> str | None:
    """The parameter whose reference prior is the default, if one is.

    One with no formula is not: it takes seconds, and is unknown far into the tails.
    """
    try:
        shape = shape_of_interest(_information(likelihood))
        if shape is None or _kernel(likelihood, rule := Rule("reference", shape)).numerical:
            return None
        as_function(likelihood, rule)  # refuses one that changes from row to row
    except (ModelError, NotRegularError, AccuracyError):
        return None
    return shape


def rule_called(title: str, names: tuple[str, ...]) -> Rule:
    name = rule_in(title) or ""
    if name.startswith(REFERENCE):
        return Rule("reference", interest_in(name, names))
    return JOINT if name == "jeffreys" else INDEPENDENCE


def _cancels(formula: Expression, kernel: _LogKernel) -> bool:
    """Whether floats lose the formula near an end, as they lose exp(θ) − 1 − θ near 0."""
    typical = settings(kernel.likelihood.parameters)[0]
    points = [typical]
    for name, support in kernel.likelihood.parameters:
        points += [{**typical, name: x} for x in points_near_ends(support)]
    at = {name: np.array([point[name] for point in points]) for name in typical}
    with np.errstate(all="ignore"):
        exact = _kernel(kernel.likelihood, kernel.rule)
        reliable = exact.log_within(kernel.likelihood, {**dict(kernel.constants), **at})
        gap = evaluate_in_logs(formula, at).log - reliable
        is_finite = np.isfinite(evaluate(LogWriter((), (), wide=False).log(formula), at))
        is_sound = is_finite & (np.abs(gap - gap[0]) < _LOST_DIGITS)
        return bool(np.any(np.isfinite(reliable) & ~is_sound))


def _of_one_shape(likelihood: Likelihood, kernels: list[_LogKernel]) -> list[_LogKernel]:
    """Constants read from columns may scale the prior, but it cannot differ from row to row."""
    points = settings(likelihood.parameters)
    at = {name: np.array([point[name] for point in points]) for name in likelihood.names}
    with np.errstate(all="ignore"):
        logs = np.array([np.broadcast_to(kernel(at), len(points)) for kernel in kernels])
    # A setting may carry no information at all, as zero trials do.
    informative = np.isfinite(logs).all(axis=1)
    shapes = logs[informative] - logs[informative, :1]
    if not informative.any() or np.ptp(shapes, axis=0).max() > _SAME_SHAPE:
        names = list(dict(likelihood.constants))
        raise ModelError(
            f"the {kernels[0].rule.name.split()[-1]} prior for {listed(likelihood.names)} changes "
            f"with {' or '.join(names)}, which can differ from row to row. Give a prior, or make "
            f"it a number, as bind({names[0]}=10) does in a derived family."
        )
    return [kernel for kernel, keep in zip(kernels, informative, strict=True) if keep]
