"""Everything that follows from a likelihood's formula, worked out when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from exactbayes.errors import ModelError, NotRegularError, quote
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.conjugacy.exponential_family import (
    ExponentialFamily,
    Obstruction,
    Separation,
    separate,
)
from exactbayes.symbolic.conjugacy.prior import ConjugatePrior, conjugate_prior
from exactbayes.symbolic.expressions.deadline import within
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.prior import JeffreysPrior, independence_prior, joint_prior
from exactbayes.symbolic.likelihood.algebra import SymbolicLikelihood
from exactbayes.symbolic.likelihood.location_scale import LocationScale, find_location_scale
from exactbayes.symbolic.likelihood.normalisation import require_density
from exactbayes.symbolic.likelihood.probes import checked_point
from exactbayes.symbolic.likelihood.regularity import irregularity, moving_support
from exactbayes.symbolic.steps import conjugate_steps, jeffreys_steps
from exactbayes.symbolic.steps.rendering import Step, as_latex, as_markdown, as_text

__all__ = [
    "ConjugatePrior",
    "Derivation",
    "ExponentialFamily",
    "JeffreysPrior",
    "derive_likelihood",
]

_SEPARATION_SECONDS = 4.0
_NARROWEST = 20


def derive_likelihood(likelihood: Likelihood) -> "Derivation":
    """The derivation, or a `ModelError` if the formula is not a probability density."""
    require_density(likelihood)
    return Derivation(likelihood)


@dataclass(frozen=True)
class Derivation:
    """SymPy results are in plain symbols, such as `sympy.Symbol("p")`."""

    likelihood: Likelihood

    def __reduce__(self) -> tuple[type["Derivation"], tuple[Likelihood]]:
        return Derivation, (self.likelihood,)

    @cached_property
    def model(self) -> SymbolicLikelihood:
        return SymbolicLikelihood(self.likelihood)

    @property
    def symbols(self) -> dict[str, sp.Symbol]:
        """Every name, with the assumptions that its range gives."""
        return dict(self.model.symbols)

    @cached_property
    def _separation(self) -> Separation | Obstruction:
        if reason := moving_support(self.likelihood):
            return Obstruction(reason)
        found = within(_SEPARATION_SECONDS, lambda: separate(self.model))
        return found or Obstruction("no separation of the log density was found in time")

    @property
    def _form(self) -> Separation | None:
        return None if isinstance(self._separation, Obstruction) else self._separation

    @property
    def obstruction(self) -> str | None:
        """What prevents the exponential-family form."""
        return None if self._form else str(self._separation)

    @cached_property
    def exponential_family(self) -> ExponentialFamily | None:
        return self._form.public(len(self.likelihood.names)) if self._form else None

    @cached_property
    def conjugate_prior(self) -> ConjugatePrior | None:
        return conjugate_prior(self.model, self._form) if self._form else None

    @cached_property
    def _structure(self) -> LocationScale | None:
        return find_location_scale(self.model)

    @cached_property
    def information(self) -> Information:
        if reason := irregularity(self.likelihood):
            raise NotRegularError(
                f"there is no Fisher information, and so no Jeffreys prior: {reason}. "
                "Use another prior."
            )
        return Information(self.model, self._form, self._structure)

    def fisher_information(self, /, **at: float) -> Array:
        """The variance of one observation's score, with rows in the order of the parameters."""
        information = self.information
        return information.at(checked_point(at, self.model.ranges, information.needed))

    @cached_property
    def jeffreys(self) -> JeffreysPrior:
        """√det I."""
        return joint_prior(self.information)

    @cached_property
    def independence_jeffreys(self) -> JeffreysPrior:
        """The product of each √I_jj, taken as a function of its own parameter."""
        joint = self.jeffreys
        return joint if len(self.likelihood.names) == 1 else independence_prior(self.information)

    @cached_property
    def _steps(self) -> list[Step]:
        model = self.model
        worked = [conjugate_steps.likelihood_step(model)]
        if isinstance(self._separation, Obstruction):
            worked.append(conjugate_steps.obstruction_step(self._separation))
        if self.exponential_family and self.conjugate_prior:
            worked.append(conjugate_steps.form_step(model, self.exponential_family))
            worked.append(conjugate_steps.conjugate_step(model, self.conjugate_prior))
        try:
            worked.append(jeffreys_steps.information_step(self.information))
            worked.append(jeffreys_steps.jeffreys_step(model, self.jeffreys))
        except NotRegularError as error:
            message = str(error)
            return [*worked, Step("Jeffreys prior", [[message[0].upper() + message[1:]]])]
        if len(model.parameters) > 1:
            priors = self.jeffreys, self.independence_jeffreys
            worked.append(jeffreys_steps.independence_step(model, *priors))
        return worked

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
