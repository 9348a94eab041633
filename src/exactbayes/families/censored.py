"""Right-censoring: a row says either when the event came, or that it had not come yet."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from exactbayes.errors import ModelError, quote
from exactbayes.families.base import (
    Check,
    ConjugateFamily,
    ConjugateForm,
    Family,
    JeffreysPrior,
    Values,
    role_name,
)
from exactbayes.families.roles import Quantity
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import ONE, Apply, Expression, Name
from exactbayes.numerics.domains import BINARY
from exactbayes.priors import ConjugatePrior, GammaPrior
from exactbayes.statistics import Rows, Statistics, Term
from exactbayes.statistics.scatter import Scatter


@dataclass(frozen=True, repr=False)
class Censored(Family):
    """A row counts by its density where the column `observed` is 1, and by P(X > x) where 0."""

    whole: Family
    observed: str
    tail: Expression

    @classmethod
    def of(cls, family: Family, observed: object) -> Self:
        if not isinstance(observed, str):
            raise ModelError(f"observed = {quote(observed)}; it must be a column's name.")
        family = family.for_new_rows
        if (tail := family.survival()) is None:
            raise ModelError(
                f"observed = {quote(observed)}, but {family} cannot be censored. Leave observed "
                "out, or use a lifetime family such as Exponential, Weibull, Gamma or LogNormal."
            )
        return cls(family.response, family.arguments, family, observed, tail)

    @property
    def for_new_rows(self) -> Family:
        return self.whole

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        return {**self.whole.formulas, "observed": Name(self.observed)}

    def checks(self, values: Values) -> list[Check]:
        rule = "{observed}; it must be 1 where the event was seen and 0 where the row is censored"
        return [*self.whole.checks(values), Check(BINARY.holds(values["observed"]), rule)]

    @property
    def likelihood(self) -> Likelihood:
        whole, seen = self.whole.likelihood, Name(role_name("observed"))
        factors = (
            Apply("**", (whole.density, seen)),
            Apply("**", (self.tail, Apply("-", (ONE, seen)))),
        )
        constants = (*whole.constants, (seen.name, Support(0.0, 1.0, True)))
        return replace(whole, density=Apply("*", factors), constants=constants)

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None:
        whole = self.whole
        stays = isinstance(whole, ConjugateFamily) and whole.stays_conjugate_if_censored
        return whole.conjugate if stays else None

    @property
    def conjugate_form(self) -> ConjugateForm | None:
        form = self.whole.conjugate_form
        return form and _CensoredForm(form, self.conjugate)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        """That of uncensored rows. The censored one depends on a design that the rows omit."""
        prior = self.whole.jeffreys_prior(joint)
        if isinstance(prior, ConjugatePrior) and self.conjugate is None:
            return parse_formula(prior.formula())
        return prior

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        return self.whole.scatter(rows, values) if self.conjugate else None

    def quantity(self, name: str) -> Quantity:
        return self.whole.quantity(name)

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        return self.whole.default_prior()

    def __repr__(self) -> str:
        return f"{self.whole!r}, right-censored where {Name(self.observed)} = 0"


@dataclass(frozen=True)
class _CensoredForm:
    whole: ConjugateForm
    rule: ConjugatePrior[Any] | None = field(compare=False)
    keeps_rows = False

    def reduce(self, rows: Rows, values: Values) -> Statistics:
        return self.whole.reduce(rows, values)

    def predictive(self, posterior: Any, values: Values) -> Any:
        return self.whole.predictive(posterior, values)

    def named(self, statistics: Any) -> dict[str, Term]:
        return self.whole.named(statistics)

    def shortfalls(self, hyperparameter: str, statistics: Any) -> dict[str, Term]:
        own = self.whole.shortfalls(hyperparameter, statistics)
        if hyperparameter != "shape" or not isinstance(self.rule, GammaPrior):
            return own
        gentler = replace(self.rule, shape=0.5).formula()
        none_seen = (statistics.a == 0) & (statistics.n > 0)
        return {f"only censored rows (the prior {gentler} needs no event)": none_seen, **own}
