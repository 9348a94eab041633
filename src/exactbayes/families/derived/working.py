"""The symbolic derivation, loaded on first use, and the prior that `fit` takes from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import ModelError
from exactbayes.families.base import JeffreysPrior
from exactbayes.families.derived.probes import points_near_ends, settings
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.log_terms import log_terms
from exactbayes.formulas.tree import Expression, Number, substitute
from exactbayes.priors import ConjugatePrior
from exactbayes.statistics import Term

if TYPE_CHECKING:
    from exactbayes.symbolic.derivation import Derivation

# Above the error of an information found by quadrature.
_SAME_SHAPE = 1e-7
# An error in the log density that is too large even where there is almost no mass.
_LOST_DIGITS = 1e-4


@lru_cache(maxsize=128)
def derivation(likelihood: Likelihood) -> "Derivation":
    from exactbayes.symbolic.derivation import derive_likelihood

    return derive_likelihood(likelihood)


@dataclass(frozen=True)
class _LogKernel:
    """A numerical Jeffreys prior that can be pickled and compared."""

    likelihood: Likelihood
    joint: bool
    constants: tuple[tuple[str, float], ...]

    def __call__(self, at: Mapping[str, Term]) -> Term:
        return _jeffreys(self.likelihood, self.joint).log_kernel({**dict(self.constants), **at})


def _jeffreys(likelihood: Likelihood, joint: bool) -> Any:
    steps = derivation(likelihood)
    return steps.jeffreys if joint else steps.independence_jeffreys


@lru_cache(maxsize=128)
def jeffreys_prior(
    likelihood: Likelihood, joint: bool, conjugate: ConjugatePrior[Any] | None
) -> JeffreysPrior:
    """A member of the conjugate family if it is one, or else a sound formula, or a function."""
    tree = _jeffreys(likelihood, joint).tree
    kernel = numerical_jeffreys(likelihood, joint)
    if tree is None:
        return kernel
    formula = substitute(tree, {name: Number(float(x)) for name, x in kernel.constants})
    if conjugate is not None:
        terms = log_terms(formula, conjugate.names, conjugate.positive_names)
        if terms is not None and (member := conjugate.with_log_density(terms)) is not None:
            return member
    return kernel if _cancels(formula, kernel) else formula


def numerical_jeffreys(likelihood: Likelihood, joint: bool) -> _LogKernel:
    kernels = [
        _LogKernel(likelihood, joint, tuple(x.items())) for x in settings(likelihood.constants)
    ]
    return (_of_one_shape(likelihood, kernels) if kernels[1:] else kernels)[0]


def _cancels(formula: Expression, kernel: _LogKernel) -> bool:
    """Whether floats lose the formula near an end, as they lose exp(θ) − 1 − θ near 0."""
    typical = settings(kernel.likelihood.parameters)[0]
    points = [typical]
    for name, support in kernel.likelihood.parameters:
        points += [{**typical, name: x} for x in points_near_ends(support)]
    at = {name: np.array([point[name] for point in points]) for name in typical}
    with np.errstate(all="ignore"):
        reliable = kernel(at)
        gap = evaluate_in_logs(formula, at).log - reliable
        return bool(np.any(np.isfinite(reliable) & ~(np.abs(gap - gap[0]) < _LOST_DIGITS)))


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
            f"the Jeffreys prior for {' and '.join(likelihood.names)} changes with "
            f"{' or '.join(names)}, which can differ from row to row. Give a prior, or bind a "
            f"number, as in bind({names[0]}=10)."
        )
    return [kernel for kernel, keep in zip(kernels, informative, strict=True) if keep]
