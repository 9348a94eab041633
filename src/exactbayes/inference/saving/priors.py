"""The prior as the user gave it, and for a rule, what the rule gave."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from msgspec import UNSET, UnsetType

from exactbayes.distributions.batch import Batch
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.errors import ExactBayesError, quote
from exactbayes.families import Family
from exactbayes.families.derived.family import DerivedFamily
from exactbayes.families.derived.probes import settings
from exactbayes.formulas.evaluation import CONSTANTS
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import ONE, Expression, names_in
from exactbayes.inference.methods.base import Method
from exactbayes.inference.methods.choosing import method_for, method_under
from exactbayes.inference.saving.distributions import Given, saved_distribution
from exactbayes.inference.saving.records import (
    Formula,
    Numbers,
    Record,
    Tagged,
    from_formula,
    from_values,
    require,
    shaped,
    to_formula,
)
from exactbayes.numerics.arrays import Array
from exactbayes.priors import ConjugatePrior, Prior
from exactbayes.priors.density import NamedFactor
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.design import DesignPrior
from exactbayes.priors.hierarchical import Hierarchical
from exactbayes.priors.parsing.dirichlet_text import is_haldane
from exactbayes.priors.parsing.specification import (
    EMPIRICAL,
    Choice,
    from_factors,
    is_objective,
    read_single,
    resolve_prior,
    rule_in,
)

_RULES = ("default", "haldane")
# Above the error of an information that is found by quadrature.
_SAME_LOG_DENSITY = 1e-6


class _Rule(Tagged, Given, tag="rule"):
    name: str

    def restored(self) -> str | None:
        is_known = self.name in _RULES or rule_in(self.name) == self.name
        require(is_known, f"there is no rule {quote(self.name)}")
        return None if self.name == "default" else self.name


class _Text(Tagged, Given, tag="formula"):
    text: str

    def restored(self) -> str:
        return self.text


class _ByParameter(Tagged, Given, tag="by parameter"):
    entries: dict[str, Given]

    def restored(self) -> dict[str, Any]:
        return {name: x.restored() for name, x in self.entries.items()}


class _Population(Tagged, Given, tag="population"):
    text: str
    columns: list[str]
    # Without one it is the default, whose form is the same in every file of this kind.
    hyperprior: Given | UnsetType = UNSET

    @classmethod
    def of(cls, given: Hierarchical, names: tuple[str, ...]) -> Self:
        own = UNSET if given.hyperprior is None else _saved(without_scipy(given.hyperprior), names)
        return cls(given.population, list(given.columns), own)

    def restored(self) -> Hierarchical:
        own = None if self.hyperprior is UNSET else self.hyperprior.restored()
        return Hierarchical(self.text, own, tuple(self.columns))


class _Outcome(Record):
    """What a rule gave: a density to use in its place, or else something to check it by."""

    density: Formula | UnsetType = UNSET
    description: str | UnsetType = UNSET
    at: dict[str, Numbers] | UnsetType = UNSET
    log_density: Any = UNSET

    @classmethod
    def describing(cls, prior: Prior, family: Family) -> Self:
        if (density := _exact_density(prior, family)) is not None:
            return cls(density=to_formula(density))
        if not isinstance(prior, DensityPrior) or isinstance(prior, DesignPrior):
            return cls(description=prior.formula())
        return cls.by_values(prior)

    @classmethod
    def by_values(cls, prior: DensityPrior) -> Self:
        points = settings(prior.density.ranges)
        at = {name: np.array([point[name] for point in points], float) for name in prior.names}
        return cls(at=at, log_density=_log_density(prior, at))

    def agrees_with(self, prior: Prior) -> bool:
        if self.at is UNSET:
            return self.description == prior.formula()
        if not isinstance(prior, DensityPrior) or self.at.keys() != set(prior.names):
            return False
        saved = self.log_density
        then = saved if isinstance(saved, np.ndarray) else from_values(saved, Numbers)
        now = _log_density(prior, {k: shaped(x, (then.size,), k) for k, x in self.at.items()})
        finite = np.isfinite(then)
        if not np.array_equal(finite, np.isfinite(now)):
            return False
        gaps = now[finite] - then[finite]
        return bool(np.all(np.abs(gaps - gaps[:1]) < _SAME_LOG_DENSITY))


class SavedPrior(Record):
    given: Given
    title: str
    outcome: _Outcome | UnsetType = UNSET

    @classmethod
    def describing(cls, prior: Prior, choice: Choice, family: Family) -> Self:
        if isinstance(choice.given, Hierarchical):
            from exactbayes.inference.methods.hierarchy.method import PopulationPrior

            assert isinstance(prior, PopulationPrior)
            return cls(_Population.of(choice.given, tuple(prior.declaration.ranges)), choice.rule)
        given = _saved(EMPIRICAL if choice.is_empirical else choice.given, family.parameters)
        entries = given.entries.values() if isinstance(given, _ByParameter) else [given]
        if choice.is_empirical or not any(isinstance(x, _Rule) for x in entries):
            return cls(given, choice.rule)
        return cls(given, choice.rule, _Outcome.describing(prior, family))

    def method(self, family: Family) -> Method:
        if isinstance(self.given, _Population):
            return method_for(family, self.given.restored())
        return method_under(family, *self.restored(family))

    def restored(self, family: Family) -> tuple[Prior, Choice]:
        given, outcome = (
            _constants_as_one(self.given.restored(), family),
            self.outcome or _Outcome(),
        )
        choice = Choice(self.title, given)
        require(choice.is_empirical == (rule_in(given) == EMPIRICAL), "the prior has another title")
        if outcome.density is not UNSET:
            # The rule is not run again, since a later release may mean another prior by it.
            density = from_formula(outcome.density)
            is_known = set(names_in(density)) <= {*family.parameters, *CONSTANTS}
            require(is_known, "the prior's density has a name that is no parameter")
            prior = from_factors([ONE if _is_constant(density, family) else density], family)
            return _as_written_now(prior, choice, family), choice
        if outcome.at and isinstance(family, DerivedFamily) and not isinstance(given, Mapping):
            prior = from_factors([family.numerical_prior(self.title)], family)
        else:
            prior, now = resolve_prior(given, family)
            if given is None and now.rule != choice.rule and (former := rule_in(choice.rule)):
                # The default has changed since, and the title names the rule that it was.
                prior, choice = resolve_prior(former, family)
        is_same = not self.outcome or outcome.agrees_with(prior)
        require(is_same, "the prior's rule does not give the prior that was saved")
        return prior, choice


def _as_written_now(prior: Prior, choice: Choice, family: Family) -> Prior:
    """A derived prior that another release wrote in another form must still merge."""
    is_derived = isinstance(family.for_new_rows, DerivedFamily) and is_objective(choice.name)
    if is_derived and isinstance(prior, DensityPrior):
        with suppress(ExactBayesError):
            now = resolve_prior(choice.name, family)[0]
            return now if _Outcome.by_values(prior).agrees_with(now) else prior
    return prior


def _saved(given: Any, names: tuple[str, ...]) -> Given:
    if isinstance(given, Mapping):
        return _ByParameter({name: _saved(given[name], names) for name in names})
    if given is None or rule_in(given):
        return _Rule(rule_in(given) or "default")
    if isinstance(given, str) and is_haldane(given) and "haldane" not in names:
        return _Rule("haldane")
    if isinstance(dist := read_single(given, names), Batch):
        return saved_distribution(dist)
    return _Text(str(given))


def _constants_as_one(given: Any, family: Family) -> Any:
    if isinstance(given, Mapping):
        return {name: _constants_as_one(x, family) for name, x in given.items()}
    with suppress(ExactBayesError):
        if isinstance(given, str) and _is_constant(parse_formula(given), family):
            return "1"
    return given


def _is_constant(formula: Expression, family: Family) -> bool:
    """Earlier releases took any constant for the flat prior, which is now written only as 1."""
    return set(names_in(formula)) <= CONSTANTS.keys() - set(family.parameters)


def _exact_density(prior: Prior, family: Family) -> Expression | None:
    if isinstance(prior, DensityPrior):
        return (
            None
            if prior.density.functions or isinstance(prior, DesignPrior)
            else prior.density.formula
        )
    with suppress(ExactBayesError):
        if isinstance(prior, ConjugatePrior) and prior.has_formula:
            density = parse_formula(prior.formula())
            return density if from_factors([density], family) == prior else None
    return None


def _log_density(prior: DensityPrior, at: dict[str, Array]) -> Array:
    """Without the distributions, which are saved whole."""
    functions = [x for x in prior.density.functions if not isinstance(x, NamedFactor)]
    with np.errstate(all="ignore"):
        logs = [evaluate_in_logs(prior.density.formula, at).log, *(x(at) for x in functions)]
        return np.asarray(sum(logs, np.zeros_like(at[prior.names[0]])))
