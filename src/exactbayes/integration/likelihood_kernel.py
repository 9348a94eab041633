"""From a likelihood formula and its statistics to a kernel for quadrature."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from exactbayes.errors import ModelError
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import ARITHMETIC
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_form import LogWriter, log_name
from exactbayes.formulas.separation import Separated, separate
from exactbayes.formulas.support import LIMITS, Support
from exactbayes.formulas.tree import Apply, Expression, Name, names_in, walk
from exactbayes.integration.formula_kernel import FormulaKernel
from exactbayes.integration.terms import Terms, terms_of, writer_for
from exactbayes.statistics.summaries import Summaries

# A parameter inside any other function cannot be integrated out in closed form.
_SEPARABLE = {*ARITHMETIC, "exp", "expm1", "sqrt"}


@dataclass(frozen=True)
class Reading:
    form: Separated
    terms: Terms
    # The parameter to integrate first, if one enters simply.
    innermost: str | None

    def kernel(self, statistics: Summaries) -> FormulaKernel:
        squares = [
            np.atleast_1d(x.weight, x.centre, x.offset, x.squares) for x in statistics.squares
        ]
        highs = [np.atleast_1d(np.where(statistics.n > 0, x, -np.inf)) for x in statistics.highs]
        sums = [np.atleast_1d(x) for x in statistics.sums]
        kept = statistics.rows() if self.form.mixed else None
        return FormulaKernel(
            self.form, self.terms, sums, squares, highs, kept, np.size(statistics.n)
        )


def fixed_ends(likelihood: Likelihood) -> Support:
    """The widest that the observation's support can be."""
    positive = {
        name
        for name, support in (*likelihood.parameters, *likelihood.constants)
        if support.lower >= 0
    }
    ends = []
    for end, endless in ((likelihood.lower, -np.inf), (likelihood.upper, np.inf)):
        if set(names_in(end)) <= LIMITS.keys() - set(likelihood.names):
            ends.append(float(evaluate(end, LIMITS)))
        else:
            ends.append(
                0.0
                if endless < 0 and LogWriter((), positive, False).never_negative(end)
                else endless
            )
    return Support(ends[0], ends[1], likelihood.integers)


def bounded_density(likelihood: Likelihood, moving: tuple[str, ...]) -> Expression:
    """The density, times an indicator for each end of its support that involves a `moving` name."""
    density, x = likelihood.density, Name(likelihood.variable)
    for pair, end in (
        ((likelihood.lower, x), likelihood.lower),
        ((x, likelihood.upper), likelihood.upper),
    ):
        if not set(moving).isdisjoint(names_in(end)):
            density = Apply("*", (density, Apply("<=", pair)))
    return density


@lru_cache(maxsize=64)
def read_likelihood(
    likelihood: Likelihood, multiplies_out: bool = False, is_integrated: bool = True
) -> Reading:
    known = {likelihood.variable: fixed_ends(likelihood), **dict(likelihood.constants)}
    writer = writer_for(dict(likelihood.parameters), known)
    density = bounded_density(likelihood, likelihood.names)
    form = separate(density, likelihood.names, writer, multiplies_out)
    formulas = [
        x for term in (*form.sums, *form.squares, *form.mixed) for x in (term.parameter, term.mixed)
    ]
    inner = [
        x
        for formula in formulas
        for x in walk(formula)
        if isinstance(x, Apply) and x.operator not in _SEPARABLE
    ]
    tangled = {name.removeprefix(log_name("")) for name in names_in(*inner)}
    simple = [name for name in likelihood.names if name not in tangled]
    if is_integrated and len(likelihood.names) > 2 + bool(simple):
        raise ModelError(
            f"the posterior of {', '.join(likelihood.names)} has no closed form, and none of them "
            "can be integrated out. Quadrature takes two such parameters at most. Fix one at a "
            "known value, or use MCMC, as in PyMC, NumPyro or Stan."
        )
    return Reading(
        form, terms_of(form, dict(likelihood.parameters), known), simple[-1] if simple else None
    )
