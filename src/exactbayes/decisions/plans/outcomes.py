"""The outcomes that can be planned for. Each arm's rows come down to one total."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import betaincc, gammaincc, gammainccinv, gammaincinv

from exactbayes.errors import ModelError, quote
from exactbayes.families import Family
from exactbayes.families.catalogue import binomial, gamma, normal, poisson
from exactbayes.families.roles import ROLES
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_model
from exactbayes.formulas.tree import Name, columns_in, names_in
from exactbayes.inference.notation import bind_model
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import LOG_TWO_PI, log_binomial, log_poisson
from exactbayes.statistics import Events, Moments, Statistics, Trials

# The mass that a window may leave out on each side. 100 looks of two arms then lose under 1e-6.
TAIL = 1e-9
_LOG_TAIL = -np.log(TAIL)


@dataclass(frozen=True)
class Outcome(ABC):
    """The distribution of the total of n rows, given the parameter θ."""

    # The trials, the exposure, the shape or the precision that one row brings.
    unit: float

    is_count: ClassVar[bool] = False
    # The range of θ.
    ends: ClassVar[tuple[float, float]] = 0.0, np.inf

    @property
    def rises(self) -> bool:
        """Whether a greater total speaks for a greater θ."""
        return True

    @property
    def least_gain(self) -> int:
        """The fewest rows between two looks."""
        return 1

    def greatest(self, n: Array) -> Array:
        return np.inf

    def parameter(self, total: Array, n: Array) -> Array:
        """The θ at which this is the mean total."""
        return total / (n * self.unit)

    def mean(self, theta: Array, n: Array) -> Array:
        return theta * (n * self.unit)

    @abstractmethod
    def spread(self, total: Array, n: Array) -> Array:
        """The standard deviation of a total with this mean."""

    def skew(self, total: Array, n: Array) -> Array:
        """The variance over the mean, by which a far tail outruns the normal's."""
        return 1.0

    def window(self, theta: Array, n: Array) -> tuple[Array, Array]:
        """The totals that hold all but `TAIL` on each side. For counts, by Bernstein's bound."""
        mean = self.mean(theta, n)
        third = _LOG_TAIL / 3
        reach = third + np.sqrt(third * third + 2 * _LOG_TAIL * self.spread(mean, n) ** 2)
        return np.maximum(np.ceil(mean - reach), 0), np.minimum(mean + reach, self.greatest(n)) // 1

    def log_density(self, total: Array, n: Array, theta: Array) -> Array:
        inside = (total >= 0) & (total <= self.greatest(n))
        return np.where(inside, self._log_density(np.where(inside, total, 0), n, theta), -np.inf)

    def below(self, cut: Array, n: Array, theta: float) -> Array:
        """The chance that a count is less than the cut."""
        most = self.greatest(n)
        if np.all(np.isinf(most)):
            return np.where(cut > 0, gammaincc(cut, self.mean(theta, n)), 0)
        return np.where(cut > most, 1, np.where(cut > 0, betaincc(cut, most - cut + 1, theta), 0))

    @abstractmethod
    def _log_density(self, total: Array, n: Array, theta: Array) -> Array: ...

    @abstractmethod
    def statistics(self, total: Array, n: Array) -> Statistics:
        """Without the likelihood's constant, which no posterior depends on."""


class Successes(Outcome):
    is_count = True
    ends = 0.0, 1.0

    def greatest(self, n: Array) -> Array:
        return n * self.unit

    def spread(self, total: Array, n: Array) -> Array:
        return np.sqrt(np.fmax(total * (1 - total / (n * self.unit)), 0))

    def _log_density(self, total: Array, n: Array, theta: Array) -> Array:
        return log_binomial(total, n * self.unit - total, theta, 1 - theta)

    def statistics(self, total: Array, n: Array) -> Trials:
        return Trials(n, total, n * self.unit - total, 0.0, 0.0)


class Counts(Outcome):
    is_count = True

    def spread(self, total: Array, n: Array) -> Array:
        return np.sqrt(total)

    def _log_density(self, total: Array, n: Array, theta: Array) -> Array:
        return log_poisson(*np.broadcast_arrays(total, self.mean(theta, n)))

    def statistics(self, total: Array, n: Array) -> Events:
        return Events(n, total, n * self.unit, 0.0, 0.0)


@dataclass(frozen=True)
class Waits(Outcome):
    """The total is a gamma variable whose rate is θ^power."""

    power: float

    @property
    def rises(self) -> bool:
        return self.power < 0

    @property
    def least_gain(self) -> int:
        # The density of what is added must leave 0 smoothly, or no polynomial follows it.
        return math.ceil(3 / self.unit)

    def parameter(self, total: Array, n: Array) -> Array:
        return (n * self.unit / total) ** self.power

    def mean(self, theta: Array, n: Array) -> Array:
        return n * self.unit / theta**self.power

    def spread(self, total: Array, n: Array) -> Array:
        return total / np.sqrt(n * self.unit)

    def skew(self, total: Array, n: Array) -> Array:
        return total / (n * self.unit)

    def window(self, theta: Array, n: Array) -> tuple[Array, Array]:
        shape, rate = n * self.unit, theta**self.power
        return gammaincinv(shape, TAIL) / rate, gammainccinv(shape, TAIL) / rate

    def _log_density(self, total: Array, n: Array, theta: Array) -> Array:
        shape = n * self.unit
        mass = log_poisson(*np.broadcast_arrays(shape, total * theta**self.power))
        return np.where(total > 0, mass + np.log(shape / total), -np.inf)

    def statistics(self, total: Array, n: Array) -> Events:
        return Events(n, n * self.unit, total, 0.0, 0.0)


class Measurements(Outcome):
    """The total is of the rows times their precision."""

    ends = -np.inf, np.inf

    def spread(self, total: Array, n: Array) -> Array:
        return np.sqrt(n * self.unit) + 0 * total

    def skew(self, total: Array, n: Array) -> Array:
        return 0.0

    def window(self, theta: Array, n: Array) -> tuple[Array, Array]:
        mean, reach = self.mean(theta, n), np.sqrt(2 * _LOG_TAIL * n * self.unit)
        return mean - reach, mean + reach

    def log_density(self, total: Array, n: Array, theta: Array) -> Array:
        return self._log_density(total, n, theta)

    def _log_density(self, total: Array, n: Array, theta: Array) -> Array:
        variance = n * self.unit
        return -((total - theta * variance) ** 2 / variance + np.log(variance) + LOG_TWO_PI) / 2

    def statistics(self, total: Array, n: Array) -> Moments:
        return Moments(n, n * self.unit, total / (n * self.unit), 0.0, 0.0, 0.0)


def planned_family(model: object) -> Family:
    """There is no table to say which names are columns, so each is tried as the one unknown."""
    if isinstance(model, Family):
        return model
    if not isinstance(model, str):
        raise ModelError(f"model = {quote(model)}; it must be text such as 'y ~ Bernoulli(p)'.")
    parsed = parse_model(model)
    left, names = columns_in(*parsed.left), columns_in(*parsed.call.arguments)
    if parsed.call.name in ("Binomial", "Poisson") and len(names) > 1:
        for unknown in sorted(names, key=lambda name: name not in ROLES):
            with suppress(ModelError):
                family = bind_model(model, (*left, *(x for x in names if x != unknown)))
                outcome_of(family)
                return family
    return bind_model(model, left)


def outcome_of(family: Family) -> Outcome:
    """If the trials or the exposure are a column, one row is taken to bring one of them."""
    kind = type(family)
    if len(family.parameters) == 1 and family.conjugate is not None:
        known = {role: x for role, x in family.formulas.items() if role != "x"}
        fixed = {role: float(evaluate(x, {})) for role, x in known.items() if not names_in(x)}
        if kind is binomial.Bernoulli:
            return Successes(1.0)
        if kind is binomial.Binomial and fixed.get("n", 1.0) > 0:
            return Successes(fixed.get("n", 1.0))
        is_plain = "exposure" in fixed or isinstance(known.get("exposure"), Name)
        if kind is poisson.Poisson and is_plain and fixed.get("exposure", 1.0) > 0:
            return Counts(fixed.get("exposure", 1.0))
        last = family.arguments[-1]
        if kind in (gamma.Exponential, gamma.Gamma) and len(fixed) == len(known):
            return Waits(fixed.get("shape", 1.0), last.power)
        if kind is normal.Normal and last.unknown is None and "spread" in fixed:
            return Measurements(float(last.as_rate(fixed["spread"])))
    raise ModelError(
        f"the model {family} cannot be planned for. It needs one unknown, and a number for any "
        "spread or shape: Bernoulli(p), Binomial(n, p), Poisson(rate), Exponential(scale=mean), "
        "Gamma(3, scale=s) or Normal(mu, 2.5)."
    )
