"""Find the update rule, if there is one, whose kernel a likelihood has in some variable."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

from exactbayes.families.base import Argument, ConjugateFamily
from exactbayes.families.catalogue.binomial import Bernoulli, Binomial
from exactbayes.families.catalogue.gamma import Exponential, Gamma
from exactbayes.families.catalogue.normal import Normal
from exactbayes.families.catalogue.poisson import Poisson
from exactbayes.families.derived.agreement import agrees_with_density
from exactbayes.families.derived.closed_form import OBSERVATION, ClosedForm
from exactbayes.families.derived.expansion import Coefficients, Expansion
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_terms import Expander
from exactbayes.formulas.support import Support
from exactbayes.formulas.terms import (
    CONSTANT,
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
    term_of,
)
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number, names_in
from exactbayes.priors import BetaPrior, GammaPrior, NormalGammaPrior, NormalPrior

_UNIT, _HALF_LINE, _LINE = Support(0, 1), Support(0, math.inf), Support(-math.inf, math.inf)
_X = Name(OBSERVATION)


@lru_cache(maxsize=256)
def closed_form(likelihood: Likelihood) -> ClosedForm | None:
    """The first reading of the formula that reproduces the density at the probe points."""
    expansion = Expansion(likelihood)
    if likelihood.support_depends_on or (found := expansion.coefficients()) is None:
        return None
    candidates = _Matcher(likelihood, expansion, found).candidates()
    try:
        return next((form for form in candidates if agrees_with_density(form, likelihood)), None)
    except (NoSuchFormError, OverflowError):
        return None


class _Matcher:
    def __init__(self, likelihood: Likelihood, expansion: Expansion, found: Coefficients) -> None:
        self.likelihood, self.expansion, self.found = likelihood, expansion, found
        self.tree, self.log_base = expansion.tree, found.get(CONSTANT, {})

    def candidates(self) -> Iterator[ClosedForm]:
        match self.likelihood.parameters:
            case [only]:
                yield from self._trials(*only)
                yield from self._events(*only)
                yield from self._mean(*only)
            case [first, second]:
                yield from self._mean_and_spread(first, second)
                yield from self._mean_and_spread(second, first)

    def _only(self, *wanted: Term) -> list[Terms] | None:
        """The coefficient of each wanted term, or None if the parameters enter in any other."""
        if self.found.keys() - {CONSTANT, *wanted}:
            return None
        return [self.found.get(term, {}) for term in wanted]

    def _trials(self, name: str, support: Support) -> Iterator[ClosedForm]:
        links = {
            _UNIT: (log_of(name), log_complement_of(name)),
            _HALF_LINE: (log_of(name), term_of("log one plus", name)),
            _LINE: (power_of(name), term_of("log one plus exp", name)),
        }
        if support not in links or (found := self._only(*links[support])) is None:
            return
        a = self.tree(found[0])
        b = self.tree(found[1] if support == _UNIT else _scaled(add(*found), -1))
        # Jeffreys's prior follows from whichever of the successes, failures or trials is fixed.
        shapes = [0.5 if _varies(count) else 0.0 for count in (a, b)]
        known = not all(shapes) or _has_fixed_sum(a, b)
        member = BetaPrior(
            name,
            shapes[0],
            shapes[1],
            "probability" if support == _UNIT else "odds" if support == _HALF_LINE else "log-odds",
        )
        p, trials = Argument("p", name, ONE), self.likelihood.upper
        bernoulli = Bernoulli(OBSERVATION, (p,))
        if self.likelihood.integers and "inf" not in names_in(trials):
            binomial = Binomial(OBSERVATION, (Argument("n", None, trials), p))
            yield ClosedForm(member, known, bernoulli if trials == ONE else binomial)
        yield ClosedForm(member, known, bernoulli, (a, b, self.tree(self.log_base)))

    def _rate(self, name: str, support: Support) -> tuple[GammaPrior, Term, Fraction] | None:
        """The rule for the density's one power of θ or of exp θ, that power, and its exponent."""
        kind = {_HALF_LINE: "value", _LINE: "exp"}.get(support)
        powers = {pair for term in self.found for pair in term if pair[0] == (kind, name)}
        if len(powers) != 1:
            return None
        ((_, exponent),) = powers
        rule = GammaPrior(name, float(1 / exponent), 0.0, 0.0, logged=kind == "exp")
        return rule, frozenset(powers), exponent

    def _events(self, name: str, support: Support) -> Iterator[ClosedForm]:
        if (rate := self._rate(name, support)) is None:
            return
        rule, term, exponent = rate
        if (found := self._only(rule.log_term, term)) is None:
            return
        exposure = _scaled(found[1], -1)
        a, b = self.tree(_scaled(found[0], 1 / exponent)), self.tree(exposure)
        member = GammaPrior(name, rule.power, 0.5 if _varies(a) else 0.0, 0.0, rule.logged)
        known = not (_varies(a) and _varies(b))
        counts = Poisson(OBSERVATION, (Argument("rate", name, b),))
        for twin in [counts] if self.likelihood.integers else self._scale_twins(name, a, exposure):
            if not any(_varies(argument.known) for argument in twin.arguments):
                yield ClosedForm(member, known, twin)
        waits = Exponential(OBSERVATION, (Argument("rate", name, ONE),))
        terms = a, b, self.tree(self.log_base)
        yield ClosedForm(member, known, counts if _varies(a) else waits, terms)

    def _scale_twins(
        self, name: str, shape: Expression, exposure: Terms
    ) -> Iterator[ConjugateFamily]:
        """Gamma rows if the exposure is a multiple of x, and normal rows if of (x − mean)²."""

        def divided(atom: Expression, power: int, factor: int) -> Expression:
            divisor = {power_of(self.expansion.atom(atom), -power): Fraction(factor)}
            return self.tree(product(exposure, divisor))

        rate = Argument("rate", name, divided(_X, 1, 1))
        if shape == ONE:
            yield Exponential(OBSERVATION, (rate,))
        yield Gamma(OBSERVATION, (Argument("shape", None, shape), rate))
        for atom in list(self.expansion.atoms.values()):
            if (mean := _root(atom)) is not None:
                precision = Argument("precision", name, divided(atom, 2, 2))
                yield Normal(OBSERVATION, (Argument("mu", None, mean), precision))

    def _mean(self, name: str, support: Support) -> Iterator[ClosedForm]:
        member = NormalPrior(name, 0.0, exponentiated=support == _HALF_LINE)
        if support in (_LINE, _HALF_LINE) and (found := self._only(*member.mean_terms)) is not None:
            centre, weight, rest = _completed_square(self.log_base, *found)
            yield from self._moments(member, None, centre, weight, rest)

    def _mean_and_spread(
        self, mean: tuple[str, Support], spread: tuple[str, Support]
    ) -> Iterator[ClosedForm]:
        if mean[1] not in (_LINE, _HALF_LINE) or (rate := self._rate(*spread)) is None:
            return
        rule, term, exponent = rate
        location = NormalPrior(mean[0], 0.0, exponentiated=mean[1] == _HALF_LINE)
        powers = term, *(term | power for power in location.mean_terms)
        if (found := self._only(rule.log_term, *powers)) is None:
            return
        centre, weight, rest = _completed_square(*found[1:])
        if not rest and found[0] == constant(exponent / 2):
            scale = GammaPrior(rule.name, rule.power, -0.5, 0.0, rule.logged)
            member = NormalGammaPrior(location, scale)
            yield from self._moments(member, rule.name, centre, weight, self.log_base)

    def _moments(
        self, member: NormalPrior | NormalGammaPrior, spread: str | None, *terms: Terms
    ) -> Iterator[ClosedForm]:
        centre, weight, log_base = map(self.tree, terms)
        arguments = Argument("mu", member.names[0], ONE), Argument("precision", spread, weight)
        normal, known = Normal(OBSERVATION, arguments), not _varies(weight)
        if centre == _X and known:
            yield ClosedForm(member, known, normal)
        yield ClosedForm(member, known, normal, (centre, weight, log_base))


def _completed_square(rest: Terms, linear: Terms, square: Terms) -> tuple[Terms, Terms, Terms]:
    """y, w and r such that rest + linear · μ + square · μ² = r − w (y − μ)² / 2."""
    if len(square) != 1 or not linear:
        return {}, {}, rest
    ((term, coefficient),) = square.items()
    centre = product(linear, {raised(term, Fraction(-1)): -1 / (2 * coefficient)})
    return centre, _scaled(square, -2), add(rest, _scaled(product(centre, linear), Fraction(1, 2)))


def _scaled(terms: Terms, factor: Fraction | int) -> Terms:
    return product(terms, constant(factor))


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
