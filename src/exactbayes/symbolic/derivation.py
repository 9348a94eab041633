"""Everything that follows from a likelihood's formula, worked out when it is first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy as sp

from exactbayes.errors import AccuracyError, ModelError, NotRegularError, quote
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.terms import NoSuchFormError
from exactbayes.formulas.tree import Expression
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.expressions.budget import GAVE_UP
from exactbayes.symbolic.expressions.searches import expectation, symbols_of
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.prior import ObjectivePrior
from exactbayes.symbolic.jeffreys.propriety import from_finite_support
from exactbayes.symbolic.jeffreys.rules import (
    INDEPENDENCE,
    JOINT,
    NotFactorisedError,
    Rule,
    kernel_of,
    reference_rule,
)
from exactbayes.symbolic.likelihood.algebra import FAILURES, TooLongError
from exactbayes.symbolic.likelihood.exponential_family import Obstruction, separate
from exactbayes.symbolic.likelihood.normalisation import require_density
from exactbayes.symbolic.likelihood.probes import checked_point
from exactbayes.symbolic.steps import conjugate_steps, jeffreys_steps
from exactbayes.symbolic.steps.forms import ConjugatePrior, ExponentialFamily, Forms, forms_of
from exactbayes.symbolic.steps.rendering import Step, as_latex, as_markdown, as_text

_NARROWEST = 20


@lru_cache(maxsize=128)
def derivation_of(likelihood: Likelihood) -> "Derivation":
    """Or a `ModelError` if the formula is not a probability density."""
    require_density(likelihood)
    return Derivation(likelihood)


@dataclass(frozen=True)
class Derivation:
    """SymPy results are in plain symbols, such as `sympy.Symbol("p")`."""

    likelihood: Likelihood

    def __reduce__(self) -> tuple[type["Derivation"], tuple[Likelihood]]:
        return Derivation, (self.likelihood,)

    @property
    def symbols(self) -> dict[str, sp.Symbol]:
        """Every name, with the assumptions that its range gives."""
        return symbols_of(self.likelihood)

    @cached_property
    def _forms(self) -> Forms | Obstruction:
        if isinstance(form := separate(self.likelihood), Obstruction):
            return form
        try:
            return forms_of(self.likelihood, form)
        except FAILURES:
            return Obstruction("the form that it found is too long to write out", gave_up=True)

    @property
    def obstruction(self) -> str | None:
        """What prevents the exponential-family form."""
        return str(self._forms) if isinstance(self._forms, Obstruction) else None

    @property
    def gave_up(self) -> bool:
        """Whether the search for that form stopped short, so that there may still be one."""
        return isinstance(self._forms, Obstruction) and self._forms.gave_up

    @property
    def exponential_family(self) -> ExponentialFamily | None:
        return self._forms.family if isinstance(self._forms, Forms) else None

    @property
    def conjugate_prior(self) -> ConjugatePrior | None:
        return self._forms.prior if isinstance(self._forms, Forms) else None

    @cached_property
    def information(self) -> Information:
        return Information(self.likelihood, _mean_by_sympy)

    def fisher_information(self, /, **at: float) -> Array:
        """The variance of one observation's score, with rows in the order of the parameters."""
        information = self.information
        return information.at(checked_point(at, self.likelihood, information.needed))

    @cached_property
    def _priors(self) -> dict[Rule, ObjectivePrior]:
        return {}

    def _prior(self, rule: Rule) -> ObjectivePrior:
        if rule not in self._priors:
            likelihood, information = self.likelihood, self.information
            is_joint = rule == JOINT or information.size == 1
            settled = from_finite_support(likelihood) if is_joint else None
            kernel = kernel_of(information, rule)
            self._priors[rule] = ObjectivePrior(
                rule, kernel, likelihood, information.gave_up, settled
            )
        return self._priors[rule]

    @property
    def jeffreys(self) -> ObjectivePrior:
        """√det I."""
        return self._prior(JOINT)

    @property
    def independence_jeffreys(self) -> ObjectivePrior:
        """The product of each √I_jj, taken as a function of its own parameter."""
        return self._prior(INDEPENDENCE if self.likelihood.names[1:] else JOINT)

    def reference(self, of: str | None = None) -> ObjectivePrior:
        """The reference prior for one parameter of interest, by default the first."""
        return self._prior(reference_rule(self.likelihood.names, of))

    @cached_property
    def _steps(self) -> list[Step]:
        likelihood, forms = self.likelihood, self._forms
        worked = [conjugate_steps.likelihood_step(likelihood)]
        if isinstance(forms, Obstruction):
            worked.append(conjugate_steps.obstruction_step(forms))
        else:
            worked.append(conjugate_steps.form_step(likelihood, forms))
            worked.append(conjugate_steps.conjugate_step(likelihood, forms.prior))
        try:
            worked.append(jeffreys_steps.information_step(self.information))
            worked.append(jeffreys_steps.jeffreys_step(likelihood, self.jeffreys))
        except NotRegularError as error:
            return [*worked, jeffreys_steps.refusal_step("Jeffreys prior", error)]
        return [*worked, *self._steps_for_several()] if likelihood.names[1:] else worked

    def _steps_for_several(self) -> Iterator[Step]:
        for rule in [INDEPENDENCE, *(Rule("reference", name) for name in self.likelihood.names)]:
            title = f"Reference prior for {rule.of}" if rule.of else "Independence Jeffreys prior"
            try:
                prior = self._prior(rule)
            except (NotFactorisedError, AccuracyError) as error:
                yield jeffreys_steps.refusal_step(title, error)
                continue
            if rule.of:
                yield Step(title, jeffreys_steps.reference_lines(self.information, prior))
            else:
                lines = jeffreys_steps.independence_lines(self.likelihood, self.jeffreys, prior)
                yield Step(title, lines)

    def text(self, width: int = 80) -> str:
        """The worked steps, for a terminal of this many columns."""
        if not (isinstance(width, int) and width >= _NARROWEST):
            raise ModelError(
                f"width = {quote(width)}; it must be a whole number, at least {_NARROWEST}."
            )
        return as_text(self._steps, width)

    def latex(self) -> str:
        """The worked steps, for the body of a document that loads amsmath."""
        return as_latex(self._steps)

    def markdown(self) -> str:
        """The worked steps, for a notebook."""
        return as_markdown(self._steps)


def _mean_by_sympy(likelihood: Likelihood, function: Expression) -> Expression:
    found = expectation(likelihood, function)
    if found is None or found is GAVE_UP:
        raise NoSuchFormError if found is None else TooLongError
    return found
