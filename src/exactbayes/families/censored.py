"""Rows that are known only to lie in an interval, or that could be seen only in a window.

With S(x) = P(X > x), a row in (a, b] counts by S(a) − S(b), and an exact row by its density. In a
window (u, v], each is divided by S(u) − S(v), and an interval counts only the part inside it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from exactbayes.errors import ModelError, quote
from exactbayes.families.base import (
    Check,
    ConjugateFamily,
    ConjugateForm,
    Family,
    JeffreysPrior,
    Values,
    Wrapper,
    role_name,
)
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import Functions
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import complemented, parse_formula
from exactbayes.formulas.support import LIMITS, Support, parse_ends
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    columns_in,
    joined,
    names_in,
    substitute,
)
from exactbayes.numerics.arrays import where
from exactbayes.numerics.domains import BINARY
from exactbayes.priors import ConjugatePrior, GammaPrior
from exactbayes.statistics import Rows, Statistics, Term
from exactbayes.statistics.scatter import Scatter

Ends = tuple[Expression, Expression]

_X = role_name("x")
_FLAG, _LINE = Support(0.0, 1.0, True), Support(-np.inf, np.inf)
# Stands for an open end where a statistic must be finite.
_FAR = 1e300


class _Roles(NamedTuple):
    """The roles that describe an interval: its ends, and a flag for each way to have them."""

    # The lower end if there is one, and otherwise the upper.
    first: str
    second: str
    above: str
    below: str
    between: str


_ROW = _Roles("x", "row end", "row above", "row below", "row between")
_WINDOW = _Roles("window start", "window end", "window above", "window below", "window between")


class Window(NamedTuple):
    lower: Expression
    upper: Expression
    # Whether each end is itself inside, which matters only for counts.
    is_closed: tuple[bool, bool]

    @classmethod
    def read(cls, given: object) -> Self:
        if isinstance(given, tuple | list) and len(given) == 2:
            open_ends = zip(given, ("-inf", "inf"), strict=True)
            given = "({}, {})".format(*(end if x is None else x for x, end in open_ends))
        if not (isinstance(given, str) and re.fullmatch(r"\s*[(\[].*[)\]]\s*|.*\.\..*", given)):
            raise ModelError(
                f"truncated = {quote(given)}; it must be the window in which rows could be seen, "
                "such as '(entry, inf)' or '[1, 10]'."
            )
        lower, upper, is_run = parse_ends(given)
        lower, upper = (substitute(x, {"inf": Number(np.inf)}) for x in (lower, upper))
        text = given.strip()
        return cls(lower, upper, (is_run or text[0] == "[", is_run or text[-1] == "]"))

    def __str__(self) -> str:
        return f"{'(['[self.is_closed[0]]}{self.lower}, {self.upper}{')]'[self.is_closed[1]]}"


@dataclass(frozen=True, repr=False)
class Censored(Wrapper):
    # A column that is 1 where the event was seen, and 0 where it is only known to come later.
    observed: str | None = None
    ends: Ends | None = None
    window: Window | None = None

    @classmethod
    def of(
        cls,
        family: Family,
        observed: object = None,
        ends: Ends | None = None,
        truncated: object = None,
    ) -> Self:
        if not isinstance(observed, str | None):
            raise ModelError(f"observed = {quote(observed)}; it must be a column's name.")
        window = None if truncated is None else Window.read(truncated)
        if isinstance(family, Censored):
            observed, ends = observed or family.observed, ends or family.ends
            window = window or family.window
            family = family.whole
        if observed and ends:
            raise ModelError(
                f"observed = {quote(observed)}, but the rows are intervals already. Leave it out, "
                "and give a row that is right-censored an empty upper end."
            )
        if family.survival() is None:
            raise ModelError(
                f"{family} cannot be censored or truncated, since no formula for its CDF is known. "
                "Use a family that has one, such as Weibull, Gamma, LogNormal, Normal or Poisson."
            )
        return cls(family.response, family.arguments, family, observed, ends, window)

    @cached_property
    def _whole(self) -> Likelihood:
        return self.whole.likelihood

    @cached_property
    def _moves(self) -> tuple[bool, bool]:
        """Whether each end of the support depends on a parameter."""
        lower, upper = (set(names_in(x)) for x in (self._whole.lower, self._whole.upper))
        return not lower.isdisjoint(self.parameters), not upper.isdisjoint(self.parameters)

    @property
    def _has_flag_only(self) -> bool:
        """Then a row is just its value and `observed`."""
        return self.ends is None and self.window is None and not any(self._moves)

    @cached_property
    def _given(self) -> dict[str, Expression]:
        """The roles that are plain formulas of the columns."""
        given = dict(self.whole.formulas)
        if self._has_flag_only:
            return given | {"observed": Name(str(self.observed))}
        seen = given.pop("x")
        given |= dict(zip(("given lower", "given upper"), self.ends or (seen, seen), strict=True))
        if self.observed:
            given["given flag"] = Name(self.observed)
        if self.window:
            given |= {"given entry": self.window.lower, "given exit": self.window.upper}
        return given

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        """A role that `values` works out is shown as a function of what it comes from."""
        if self._has_flag_only:
            return self._given
        sources = tuple(x for role, x in self._given.items() if role.startswith("given"))
        roles = [*_ROW, "observed", "row says", "row least", "row most"]
        found = {role: Apply(role.replace(" ", "_"), sources) for role in roles}
        if not self.window:
            return self._given | found
        support = (self._whole.lower, self._whole.upper)
        ties = [x for role, x in self._given.items() if role_name(role) in names_in(*support)]
        if names_in(*self.window[:2], *ties):
            roles = [*_WINDOW, "entry"]
            return self._given | found | {x: Apply(x.replace(" ", "_"), sources) for x in roles}
        numbers = {role: evaluate(x, {}) for role, x in self._given.items() if not names_in(x)}
        with np.errstate(all="ignore"):
            (lower, upper), roles_of_window = self._window(numbers), self._window_roles(numbers)
        if not lower < upper:
            raise ModelError(
                f"truncated = {quote(str(self.window))} holds no value of {self.whole}. "
                "Give the window in which rows could be seen, lower end first."
            )
        return self._given | found | {k: Number(float(x)) for k, x in roles_of_window.items()}

    @property
    def may_be_empty(self) -> tuple[str, ...]:
        ends = columns_in(*self.ends or (), *(self.window or ())[:2])
        others = columns_in(*(x for role, x in self.whole.formulas.items() if role != "x"))
        others += () if self.ends else self.whole.observation_columns
        return tuple(x for x in ends if x not in (*others, self.observed))

    @property
    def observation_columns(self) -> tuple[str, ...]:
        return columns_in(*self.ends) if self.ends else self.whole.observation_columns

    def _support(self, values: Values) -> tuple[Term, Term]:
        """As (a, b], without any end that moves."""
        known = {**LIMITS, **{role_name(role): x for role, x in values.items()}}
        lower = -np.inf if self._moves[0] else evaluate(self._whole.lower, known)
        upper = np.inf if self._moves[1] else evaluate(self._whole.upper, known)
        return lower - float(self._whole.integers), upper

    def _window(self, values: Values) -> tuple[Term, Term]:
        """As (u, v], within the support."""
        lower, upper = self._support(values)
        if self.window is None:
            return lower, upper
        entry, exit_ = values["given entry"], values["given exit"]
        if self._whole.integers:
            entry = np.ceil(entry) - 1 if self.window.is_closed[0] else np.floor(entry)
            exit_ = np.floor(exit_) if self.window.is_closed[1] else np.ceil(exit_) - 1
        return np.maximum(entry, lower), np.minimum(exit_, upper)

    def _window_roles(self, values: Values) -> dict[str, Term]:
        window = self._window(values)
        return {"entry": window[0], **_described(_WINDOW, window, self._support(values), True)}

    def _interval(self, values: Values) -> tuple[Term, Term, Term]:
        """Whether each row is exact, and the (a, b] that it lies in, within the window."""
        lower, upper = values["given lower"], values["given upper"]
        is_exact = lower == upper
        if self.observed:
            is_exact = values["given flag"] == 1
            upper = where(is_exact, upper, np.inf)
        if self._whole.integers:
            # An interval of counts holds both of its ends, but `observed` speaks of X > x.
            lower = np.ceil(lower) - (is_exact if self.observed else 1)
            upper = np.floor(upper)
        start, stop = self._window(values)
        return is_exact, np.maximum(lower, start), np.minimum(upper, stop)

    def values(self, row: Mapping[str, Term], functions: Functions) -> Values:
        values = {role: evaluate(x, row, functions) for role, x in self._given.items()}
        if self._has_flag_only:
            return values
        for role in ("given lower", "given upper", "given entry", "given exit"):
            open_end = -np.inf if role in ("given lower", "given entry") else np.inf
            for name in set(names_in(self._given.get(role, ONE))) & set(self.may_be_empty):
                values[role] = where(np.isnan(row[name]), open_end, values[role])
        is_exact, lower, upper = self._interval(values)
        start, stop = self._window(values)
        found = _described(_ROW, (lower, upper), self._support(values), ~is_exact)
        found |= {
            "x": where(is_exact, values["given lower"], found["x"]),
            "observed": 1.0 * is_exact,
            "row says": 1.0 * (is_exact | (lower > start) | (upper < stop)),
            "row least": np.maximum(lower, -_FAR),
            "row most": np.minimum(upper, _FAR),
        }
        return values | found | (self._window_roles(values) if self.window else {})

    @cached_property
    def _starts_outside(self) -> bool:
        """Whether a row can be censored at the support's lower end, but not be seen there."""
        if names_in(end := self.whole.bound_likelihood.lower) or self._whole.integers:
            return not names_in(end)
        return not self.whole.outcome.domain.holds(evaluate(end, {}))

    def _says_nothing(self, values: Values) -> Term:
        return (values["observed"] == 0) & (values["x"] == self._support(values)[0])

    def multiplicity(self, values: Values) -> Term | None:
        """A row whose interval is the whole window has probability 1, and is left out."""
        if not self._has_flag_only:
            return values["row says"]
        return 1.0 - self._says_nothing(values) if self._starts_outside else None

    def checks(self, values: Values) -> list[Check]:
        flag = "observed" if self._has_flag_only else "given flag"
        rule = f"{{{flag}}}; it must be 1 where the event was seen and 0 where the row is censored"
        of_flag = [Check(BINARY.holds(values[flag]), rule)] if self.observed else []
        if self._has_flag_only:
            if self._starts_outside:
                inside = _inside(*self._support(values))
                values = {**values, "x": where(self._says_nothing(values), inside, values["x"])}
            return [*self.whole.checks(values), *of_flag]
        lower, upper, least = values["given lower"], values["given upper"], self._support(values)[0]
        is_exact, start, stop = self._interval(values)
        row = "{given lower} and {given upper}" if self.ends else "{given lower}"
        window = "the window from {given entry} to {given exit}" if self.window else "the support"
        of_value = [
            Check(x.holds, x.complaint.replace("{x}", "{given lower}"))
            for x in self.whole.checks(values)
        ]
        # A continuous row may be seen at the very end of its window.
        is_inside = (start < stop) | (is_exact & (start == stop) & (not self._whole.integers))
        return [
            *of_flag,
            Check(lower <= upper, f"{row}; the lower end must be a number, and at most the upper"),
            Check((lower > -np.inf) | (upper < np.inf), f"{row}; a row needs at least one end"),
            Check((lower >= least) | (lower == -np.inf), f"{row}; it starts below the support"),
            *of_value,
            Check(is_inside & np.less(*self._window(values)), f"{row}; it must lie in {window}"),
        ]

    def _tail_at(self, role: str) -> Expression:
        tail, at = self.whole.survival(), Name(role_name(role))
        assert tail is not None
        inside: Expression = Apply("max", (at, self._whole.lower)) if self._moves[0] else at
        inside = Apply("min", (inside, self._whole.upper)) if self._moves[1] else inside
        return substitute(tail, {_X: inside})

    def _chance(self, roles: _Roles, has_lower: bool, has_upper: bool) -> list[Expression]:
        """Factors whose product is an interval's probability."""
        first, second = self._tail_at(roles.first), self._tail_at(roles.second)
        kinds = [
            (roles.above, first, has_lower),
            (roles.below, _gap(ONE, first), has_upper),
            (roles.between, _between(first, second), has_lower and has_upper),
        ]
        return [
            Apply("**", (chance, Name(role_name(flag))))
            for flag, chance, is_possible in kinds
            if is_possible and self.formulas[flag] != Number(0.0)
        ]

    @cached_property
    def likelihood(self) -> Likelihood:
        whole, seen = self._whole, Name(role_name("observed"))
        density: Expression = Apply("**", (whole.density, seen))
        if self._has_flag_only:
            unseen = Apply("**", (self._tail_at("x"), Apply("-", (ONE, seen))))
            flagged = (*whole.constants, (seen.name, _FLAG))
            return replace(whole, density=Apply("*", (density, unseen)), constants=flagged)
        has_entry, has_exit = (
            bool(names_in(x)) or np.isfinite(evaluate(x, {}))
            for x in (self.window or (Number(np.inf),) * 2)[:2]
        )
        factors = [density if self.ends or self.observed else whole.density]
        if self.ends or self.observed:
            factors += self._chance(_ROW, True, bool(self.ends or has_exit))
        if self._moves[0]:
            factors += [Apply("<=", (whole.lower, Name(role_name("row most"))))]
        if self._moves[1]:
            factors += [Apply("<=", (Name(role_name("row least")), whole.upper))]
        density = joined("*", factors)
        if self.window and (seen_at_all := self._chance(_WINDOW, has_entry, has_exit)):
            density = Apply("/", (density, joined("*", seen_at_all)))
        constants = dict(whole.constants)
        is_positive = whole.lower == Number(0.0)
        for name in names_in(density):
            if name not in (*whole.names, *constants, *LIMITS, _X):
                is_end = name.endswith(("start", "end")) and is_positive
                is_flag = name.endswith(("observed", "above", "below", "between"))
                constants[name] = _FLAG if is_flag else Support(0.0, np.inf) if is_end else _LINE
        return replace(
            whole,
            density=density,
            lower=Number(-np.inf) if self._moves[0] else whole.lower,
            upper=Number(np.inf) if self._moves[1] else whole.upper,
            constants=tuple(constants.items()),
        )

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None:
        whole, exit_ = self.whole, self.window.upper if self.window else Number(np.inf)
        stays = isinstance(whole, ConjugateFamily) and whole.stays_conjugate_if_censored
        is_one_sided = self.ends is None and exit_ == Number(np.inf) and not any(self._moves)
        return whole.conjugate if stays and is_one_sided else None

    @property
    def conjugate_form(self) -> ConjugateForm | None:
        form = self.whole.conjugate_form
        return form and _CensoredForm(form, self.conjugate)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        """That of uncensored rows. The censored one depends on a design that the rows omit."""
        return self._usable(self.whole.jeffreys_prior(joint))

    def reference_prior(self, of: str) -> JeffreysPrior:
        return self._usable(self.whole.reference_prior(of))

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        default = self.whole.default_prior()
        return default and (self._usable(default[0]), default[1])

    def _usable(self, prior: JeffreysPrior) -> JeffreysPrior:
        if isinstance(prior, ConjugatePrior) and self.conjugate is None:
            return parse_formula(prior.formula())
        return prior

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        return self.whole.scatter(rows, values) if self.conjugate else None

    def __repr__(self) -> str:
        flag = f", right-censored where {Name(self.observed)} = 0" if self.observed else ""
        if self.ends and not self.whole.notation:
            flag += ", known to lie in [{}, {}]".format(*self.ends)
        return f"{self.whole!r}{flag}" + (f", truncated to {self.window}" if self.window else "")


def _described(
    roles: _Roles, ends: tuple[Term, Term], support: tuple[Term, Term], applies: Term
) -> dict[str, Term]:
    """The roles of (a, b]. An end that is not used is still inside the support."""
    lower, upper = ends
    has_lower, has_upper = lower > support[0], upper < support[1]
    first = where(has_lower, lower, where(has_upper, upper, _inside(*support)))
    return {
        roles.first: first,
        roles.second: where(has_upper, upper, first),
        roles.above: 1.0 * (applies & has_lower & ~has_upper),
        roles.below: 1.0 * (applies & ~has_lower & has_upper),
        roles.between: 1.0 * (applies & has_lower & has_upper),
    }


def _inside(lower: Term, upper: Term) -> Term:
    """Some value between them, which is whole if they are."""
    above = where(upper - lower > 1, lower + 1, (lower + upper) / 2)
    return where(lower > -np.inf, above, np.minimum(upper - 1, 1.0))


def _between(first: Expression, second: Expression) -> Expression:
    """S(a) − S(b) as S(a)·F(b) − F(a)·S(b), which does not vanish where both S round to 1."""
    return _gap(*(Apply("*", (x, _gap(ONE, y))) for x, y in ((first, second), (second, first))))


def _gap(larger: Expression, smaller: Expression) -> Expression:
    """The difference of two tails, taken between their logs so that it keeps its digits."""
    match larger, smaller:
        case Number(1), Apply("-", (Number(1), cdf)):
            return cdf
    logs = (Apply("log", (larger,)), Apply("log", (smaller,)))
    return complemented(Apply("-", (larger, smaller))) or Apply("exp", (Apply("loggap", logs),))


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
