"""The update rules that are looked for in a formula. A new one needs only its class here."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, Self

import numpy as np

from exactbayes.distributions import Distribution, LogNormal, LogStudentT
from exactbayes.families.base import Argument, ConjugateFamily, Values
from exactbayes.families.catalogue.binomial import Bernoulli, Binomial
from exactbayes.families.catalogue.gamma import Exponential, Gamma
from exactbayes.families.catalogue.normal import Normal
from exactbayes.families.catalogue.poisson import Poisson
from exactbayes.families.derived.closed_form import OBSERVATION, ClosedForm
from exactbayes.families.derived.expansion import Reading
from exactbayes.formulas.log_terms import Expander
from exactbayes.formulas.support import Support
from exactbayes.formulas.terms import (
    NoSuchFormError,
    Term,
    Terms,
    add,
    constant,
    log_complement_of,
    log_of,
    power_of,
    product,
    raised,
    scaled,
    term_of,
)
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number, names_in
from exactbayes.priors import BetaPrior, ConjugatePrior, GammaPrior, NormalGammaPrior, NormalPrior
from exactbayes.statistics import Events, Moments, Rows, Trials
from exactbayes.statistics import Term as Column
from exactbayes.statistics.array_rows import ON_ARRAYS
from exactbayes.statistics.moments import unless_underflowed
from exactbayes.statistics.scatter import (
    BinomialScatter,
    GammaScatter,
    NegativeBinomialScatter,
    NormalScatter,
    PoissonScatter,
    Scatter,
)

_UNIT, _HALF_LINE, _LINE = Support(0, 1), Support(0, math.inf), Support(-math.inf, math.inf)
_X = Name(OBSERVATION)


class TrialsForm(ClosedForm):
    """pᵃ(1 − p)ᵇ, in p, its odds or its log-odds."""

    member: BetaPrior

    @classmethod
    def candidates(cls, reading: Reading) -> Iterator[Self]:
        ((name, support),) = reading.likelihood.parameters
        links = {
            _UNIT: (log_of(name), log_complement_of(name)),
            _HALF_LINE: (log_of(name), term_of("log one plus", name)),
            _LINE: (power_of(name), term_of("log one plus exp", name)),
        }
        if support not in links or (found := reading.only(*links[support])) is None:
            return
        a = reading.tree(found[0])
        b = reading.tree(found[1] if support == _UNIT else scaled(add(*found), -1))
        # Jeffreys's prior follows from whichever of the successes, failures or trials is fixed.
        shapes = [0.5 if _varies(count) else 0.0 for count in (a, b)]
        known = not all(shapes) or _has_fixed_sum(a, b)
        member = BetaPrior(
            name,
            shapes[0],
            shapes[1],
            "probability" if support == _UNIT else "odds" if support == _HALF_LINE else "log-odds",
        )
        p, trials = Argument("p", name, ONE), reading.likelihood.upper
        bernoulli = Bernoulli(OBSERVATION, (p,))
        if reading.likelihood.integers and "inf" not in names_in(trials):
            binomial = Binomial(OBSERVATION, (Argument("n", None, trials), p))
            yield cls(member, known, bernoulli if trials == ONE else binomial)
        yield cls(member, known, bernoulli, (a, b, reading.tree(reading.log_base)))

    def reduce_terms(self, rows: Rows, *terms: Column) -> Trials:
        return Trials.reduce(rows, *terms)

    def scatter_of_terms(self, rows: Rows, a: Column, b: Column) -> Scatter:
        if all(self.varying):
            return BinomialScatter.reduce(rows, a, b)
        return NegativeBinomialScatter.reduce(rows, *((b, a) if self.varying[0] else (a, b)))

    def log_likelihood(self, statistics: Trials, at: dict[str, float]) -> Any:
        theta = np.float64(at[self.member.name])
        links = {"odds": theta / (1 + theta), "log-odds": 1 / (1 + np.exp(-theta))}
        return statistics.log_likelihood(links.get(self.member.link, theta))


class EventsForm(ClosedForm):
    """λᵃ exp(−bλ), where λ is a power of the parameter or of its exponential."""

    member: GammaPrior

    @classmethod
    def candidates(cls, reading: Reading) -> Iterator[Self]:
        ((name, support),) = reading.likelihood.parameters
        if (rate := _rate(reading, name, support)) is None:
            return
        rule, term, exponent = rate
        if (found := reading.only(rule.log_term, term)) is None:
            return
        exposure = scaled(found[1], -1)
        a, b = reading.tree(scaled(found[0], 1 / exponent)), reading.tree(exposure)
        member = GammaPrior(name, rule.power, 0.5 if _varies(a) else 0.0, 0.0, rule.logged)
        known = not (_varies(a) and _varies(b))
        counts = Poisson(OBSERVATION, (Argument("rate", name, b),))
        for twin in (
            [counts]
            if reading.likelihood.integers
            else cls._scale_twins(reading, name, a, exposure)
        ):
            if not any(_varies(argument.known) for argument in twin.arguments):
                yield cls(member, known, twin)
        waits = Exponential(OBSERVATION, (Argument("rate", name, ONE),))
        terms = a, b, reading.tree(reading.log_base)
        yield cls(member, known, counts if _varies(a) else waits, terms)

    @classmethod
    def _scale_twins(
        cls, reading: Reading, name: str, shape: Expression, exposure: Terms
    ) -> Iterator[ConjugateFamily]:
        """Gamma rows if the exposure is a multiple of x, and normal rows if of (x − mean)²."""

        def divided(atom: Expression, power: int, factor: int) -> Expression:
            divisor = {power_of(reading.atom(atom), -power): Fraction(factor)}
            return reading.tree(product(exposure, divisor))

        rate = Argument("rate", name, divided(_X, 1, 1))
        if shape == ONE:
            yield Exponential(OBSERVATION, (rate,))
        yield Gamma(OBSERVATION, (Argument("shape", None, shape), rate))
        for atom in list(reading.atoms.values()):
            if (mean := _root(atom)) is not None:
                precision = Argument("precision", name, divided(atom, 2, 2))
                yield Normal(OBSERVATION, (Argument("mu", None, mean), precision))

    def reduce_terms(self, rows: Rows, *terms: Column) -> Events:
        events = Events.reduce(rows, *terms)
        return replace(events, b=unless_underflowed(rows, events.b, events.b > 0))

    def scatter_of_terms(self, rows: Rows, a: Column, b: Column) -> Scatter:
        return (GammaScatter if self.varying[1] else PoissonScatter).reduce(rows, a, b)

    def log_likelihood(self, statistics: Events, at: dict[str, float]) -> Any:
        return statistics.log_likelihood(_rate_at(self.member, at))


class MomentsForm(ClosedForm):
    """√λ exp(−λw(y − μ)²/2), in μ or its exponential, and perhaps in λ too."""

    member: NormalPrior | NormalGammaPrior
    unknowns = (1, 2)

    @classmethod
    def candidates(cls, reading: Reading) -> Iterator[Self]:
        match reading.likelihood.parameters:
            case [only]:
                yield from cls._mean(reading, *only)
            case [first, second]:
                yield from cls._mean_and_spread(reading, first, second)
                yield from cls._mean_and_spread(reading, second, first)

    @classmethod
    def _mean(cls, reading: Reading, name: str, support: Support) -> Iterator[Self]:
        member = NormalPrior(name, 0.0, exponentiated=support == _HALF_LINE)
        if (
            support in (_LINE, _HALF_LINE)
            and (found := reading.only(*member.mean_terms)) is not None
        ):
            centre, weight, rest = _completed_square(reading.log_base, *found)
            yield from cls._moments(reading, member, None, centre, weight, rest)

    @classmethod
    def _mean_and_spread(
        cls, reading: Reading, mean: tuple[str, Support], spread: tuple[str, Support]
    ) -> Iterator[Self]:
        if mean[1] not in (_LINE, _HALF_LINE) or (rate := _rate(reading, *spread)) is None:
            return
        rule, term, exponent = rate
        location = NormalPrior(mean[0], 0.0, exponentiated=mean[1] == _HALF_LINE)
        powers = term, *(term | power for power in location.mean_terms)
        if (found := reading.only(rule.log_term, *powers)) is None:
            return
        centre, weight, rest = _completed_square(*found[1:])
        if not rest and found[0] == constant(exponent / 2):
            scale = GammaPrior(rule.name, rule.power, -0.5, 0.0, rule.logged)
            member = NormalGammaPrior(location, scale)
            yield from cls._moments(reading, member, rule.name, centre, weight, reading.log_base)

    @classmethod
    def _moments(
        cls,
        reading: Reading,
        member: NormalPrior | NormalGammaPrior,
        spread: str | None,
        *terms: Terms,
    ) -> Iterator[Self]:
        centre, weight, log_base = map(reading.tree, terms)
        arguments = Argument("mu", member.names[0], ONE), Argument("precision", spread, weight)
        normal, known = Normal(OBSERVATION, arguments), not _varies(weight)
        if centre == _X and known:
            yield cls(member, known, normal)
        yield cls(member, known, normal, (centre, weight, log_base))

    def reduce_terms(self, rows: Rows, *terms: Column) -> Moments:
        return Moments.reduce(rows, *terms)

    def scatter_of_terms(self, rows: Rows, a: Column, b: Column) -> Scatter | None:
        is_known = isinstance(self.member, NormalPrior) and not self.varying[1]
        return NormalScatter.of_values(rows, a, b) if is_known else None

    def log_likelihood(self, statistics: Moments, at: dict[str, float]) -> Any:
        both = self.member
        rule = both.mean if isinstance(both, NormalGammaPrior) else both
        precision = _rate_at(both.spread, at) if isinstance(both, NormalGammaPrior) else 1.0
        mean = np.log(at[rule.name]) if rule.exponentiated else at[rule.name]
        squares = statistics.squares + statistics.weight * statistics.mean_less(mean) ** 2
        log_kernel = (statistics.n * np.log(precision) - precision * squares) / 2
        return statistics.log_constant + log_kernel

    def jeffreys_prior(self, joint: bool) -> ConjugatePrior[Any]:
        if joint and isinstance(self.member, NormalGammaPrior):
            return replace(self.member, spread=replace(self.member.spread, shape=0.0))
        return super().jeffreys_prior(joint)

    def predictive(self, posterior: Any, values: Values) -> Distribution | None:
        if not (self.terms and self.terms[0] == Apply("log", (_X,)) and self.is_jeffreys):
            return super().predictive(posterior, values)
        dist = self.relative.predictive(posterior, self.relative_values(values, ON_ARRAYS))
        kind = LogNormal if isinstance(posterior, NormalPrior) else LogStudentT
        return None if dist is None else kind.unchecked(*dist.parameters.values())


def _rate(
    reading: Reading, name: str, support: Support
) -> tuple[GammaPrior, Term, Fraction] | None:
    """The rule for the density's one power of θ or of exp θ, that power, and its exponent."""
    kind = {_HALF_LINE: "value", _LINE: "exp"}.get(support)
    powers = {pair for term in reading.found for pair in term if pair[0] == (kind, name)}
    if len(powers) != 1:
        return None
    ((_, exponent),) = powers
    rule = GammaPrior(name, float(1 / exponent), 0.0, 0.0, logged=kind == "exp")
    return rule, frozenset(powers), exponent


def _rate_at(rule: GammaPrior, at: dict[str, float]) -> Any:
    theta = np.float64(at[rule.name])
    return np.exp(theta / rule.power) if rule.logged else theta ** (1 / rule.power)


def _completed_square(rest: Terms, linear: Terms, square: Terms) -> tuple[Terms, Terms, Terms]:
    """y, w and r such that rest + linear · μ + square · μ² = r − w (y − μ)² / 2."""
    if len(square) != 1 or not linear:
        return {}, {}, rest
    ((term, coefficient),) = square.items()
    centre = product(linear, {raised(term, Fraction(-1)): -1 / (2 * coefficient)})
    return centre, scaled(square, -2), add(rest, scaled(product(centre, linear), Fraction(1, 2)))


def _varies(formula: Expression) -> bool:
    return OBSERVATION in names_in(formula)


def _has_fixed_sum(a: Expression, b: Expression) -> bool:
    try:
        total = Expander(names_in(a, b), ()).expanded(Apply("+", (a, b)))
    except (NoSuchFormError, ArithmeticError, ValueError):
        return False
    return all(name != OBSERVATION for term in total for (_, name), _ in term)


def _root(atom: Expression) -> Expression | None:
    """The mean m, if the atom is ±(x − m)."""
    match atom:
        case Apply("-", (left, right)) if _X in (left, right):
            return right if left == _X else left
        case Apply("+", (left, right)) if _X in (left, right):
            return Apply("neg", (right if left == _X else left,))
    return Number(0.0) if atom == _X else None
