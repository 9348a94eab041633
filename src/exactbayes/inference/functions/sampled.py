"""The distribution of a formula of many parameters, from independent draws with a fixed seed.

With n draws, a probability has a standard error of at most 1 / (2√n), and `error` is three of
those. The density is the reciprocal of the slope of the draws' quantile function.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr, ndtri

from exactbayes.distributions.base import Continuous, Distribution, Interval
from exactbayes.distributions.computed.integrated import on_flat
from exactbayes.errors import AccuracyError, ExactBayesError, ModelError, UncertainMomentError
from exactbayes.formulas import intervals
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Expression, Name, names_in, substitute
from exactbayes.inference.functions.closed_forms import of_independent
from exactbayes.numerics.arrays import Array, Flags, Floats
from exactbayes.numerics.domains import COUNT, Domain

SEED = 20_270_102
# These give an error of 1e-3. Fewer are taken where they would be more than `_MOST_NUMBERS` in all.
_DRAWS, _FEWEST_DRAWS, _MOST_NUMBERS = 2_250_000, 22_500, 1 << 26
_NUMBERS_AT_A_TIME = 1 << 21
# The density is measured across this much of the normal score on each side.
_BANDWIDTH = 0.1
# The draws cannot vouch for a moment if so few of them hold more than this share of it.
_LARGEST, _THEIR_SHARE = 3, 0.02

Draws = Callable[[int, np.random.Generator], Mapping[str, Array]]


def values_at_draws(label: str, formula: Expression, draws: Draws, width: int) -> Floats:
    """As (draw, group). One draw holds `width` numbers."""
    count = min(_DRAWS, _MOST_NUMBERS // width)
    if count < _FEWEST_DRAWS:
        raise ModelError(
            f"{label} has more than two dimensions, so it is found from draws, and there are too "
            "many groups for that. Ask post.group(key) for it, or apply it to sample()."
        )
    rng, size = np.random.default_rng(SEED), max(_NUMBERS_AT_A_TIME // width, 1)
    with np.errstate(all="ignore"):
        parts = [evaluate(formula, draws(min(size, count - k), rng)) for k in range(0, count, size)]
    values = np.concatenate(parts).reshape(count, -1)
    if (undefined := np.isnan(values).mean(axis=0).max()) > 0:
        raise ModelError(
            f"{label} has no value with probability {undefined:.2g}, as the log or the root of a "
            "negative number has none. Keep it in range with abs, min or max."
        )
    return values


class Sampled(Continuous):
    """`member` says which group each element of the batch is."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT}
    member: Array
    _sample: "_Sample"

    @classmethod
    def of(
        cls,
        label: str,
        formula: Expression,
        values: Floats,
        marginals: Mapping[str, Distribution],
        shape: tuple[int, ...],
    ) -> Self:
        sample = _Sample(label, formula, np.sort(values.T), marginals)
        return cls.unchecked(np.arange(values.shape[1]).reshape(shape))._carrying(_sample=sample)

    @property
    def error(self) -> float:
        """The most by which a probability may be wrong."""
        return float(1.5 / np.sqrt(self._sample.ordered.shape[1]))

    sampling_error = error

    def _with(self, values: Iterable[Array]) -> Self:
        return self.unchecked(*values)._carrying(_sample=self._sample)

    @property
    def _group(self) -> Array:
        return np.asarray(self.member, np.intp)

    def _support(self) -> tuple[Array, Array]:
        low, high = self._sample.support
        return low[self._group], high[self._group]

    def _tail(self, upper: bool, x: Array) -> Array:
        ordered = self._sample.ordered

        def below(group: Array, x: Floats) -> Floats:
            found = np.empty(x.size)
            for k in np.unique(group):
                found[group == k] = np.searchsorted(ordered[k], x[group == k], "right")
            return np.asarray(found / ordered.shape[1])

        share = on_flat(below, self._group, x)
        return 1 - share if upper else share

    def _at_share(self, p: Array) -> Array:
        ordered = self._sample.ordered
        return ordered[
            self._group,
            np.clip(np.ceil(p * ordered.shape[1]) - 1, 0, ordered.shape[1] - 1).astype(np.intp),
        ]

    def _quantile(self, upper: bool, p: Array) -> Array:
        share, (low, high) = 1 - p if upper else p, self._support()
        return np.where(share == 0, low, np.where(share == 1, high, self._at_share(share)))

    def _log_density(self, x: Array) -> Array:
        score = ndtri(self._tail(False, x))
        width = (
            _BANDWIDTH * (1 + score * score / 4) * (_DRAWS / self._sample.ordered.shape[1]) ** 0.2
        )
        below, above = (self._at_share(ndtr(np.nan_to_num(score + s * width))) for s in (-1, 1))
        log = np.log(2 * width / (above - below)) - score * score / 2 - np.log(2 * np.pi) / 2
        return np.where(np.isfinite(score), log, -np.inf)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._at_share(rng.random(shape))

    def _draw_many(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._draw(rng, shape)

    def _table(self, relative: float) -> None:
        return None

    def _moment(self, position: int) -> Array:
        if not self._sample.moments[1][position][self._group].all():
            raise UncertainMomentError(
                f"{self._sample.label} has such heavy tails that draws cannot certify its "
                f"{('mean', 'sd')[position]}, which may be infinite. Use the median."
            )
        return self._sample.moments[0][position][self._group]

    def _mean(self) -> Array:
        return self._moment(0)

    def _standard_deviation(self) -> Array:
        return self._moment(1)

    def _needs_density(self, what: str) -> AccuracyError:
        return AccuracyError(
            f"{self._sample.label} has more than two dimensions, so it is found from draws, which "
            f"cannot certify {what}. Use the median and an equal-tailed interval."
        )

    def for_many_calls(self) -> Distribution:
        raise self._needs_density("a comparison")

    def _mode(self) -> Array:
        raise self._needs_density("its mode")

    def _entropy(self) -> Array:
        raise self._needs_density("its entropy")

    def _densest(self, level: Array) -> list[Interval]:
        raise self._needs_density("a highest-density region")

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self._sample is getattr(other, "_sample", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self._sample))

    def __repr__(self) -> str:
        batch = f", a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"<the distribution of {self._sample.label}, to {self.error:.0e}{batch}>"


class _Sample:
    def __init__(
        self,
        label: str,
        formula: Expression,
        ordered: Floats,
        marginals: Mapping[str, Distribution],
    ) -> None:
        self.label, self.formula, self.ordered, self._marginals = label, formula, ordered, marginals

    @cached_property
    def support(self) -> Floats:
        box = dict.fromkeys(
            names_in(self.formula), intervals.Interval(np.array(-np.inf), np.array(np.inf))
        )
        box |= {name: intervals.Interval(*x.support()) for name, x in self._marginals.items()}
        low, high = intervals.enclose(self.formula, box, is_rounded=False)
        ends = np.where(low > -1e300, low, -np.inf), np.where(high < 1e300, high, np.inf)
        return np.array([np.broadcast_to(x, len(self.ordered)) for x in ends])

    @cached_property
    def moments(self) -> tuple[Floats, Flags]:
        """The means and the standard deviations, and whether each is certain."""
        found = np.array([self.ordered.mean(axis=1), self.ordered.std(axis=1)])
        if np.isfinite(self.support).all():
            return found, np.ones(found.shape, bool)
        beyond, has_sd = moments_along_axes(self.formula, self._marginals)
        gaps = np.abs(self.ordered - self.ordered[:, [self.ordered.shape[1] // 2]])
        extremes = np.hstack([gaps[:, :_LARGEST], gaps[:, -_LARGEST:]])
        shares = np.array([(extremes**k).sum(axis=1) / (gaps**k).sum(axis=1) for k in (1, 2)])
        mean = found[0] + beyond
        found = np.array([mean, np.where(has_sd, found[1], np.abs(mean) + np.inf)])
        # Where the sd is in doubt, so is the error of the mean.
        return found, ~np.isfinite(found) | (shares[1] < _THEIR_SHARE) | (
            shares < _THEIR_SHARE / 100
        )


def moments_along_axes(
    formula: Expression, marginals: Mapping[str, Distribution]
) -> tuple[Array, Array]:
    """What poles and far tails, which draws miss, add to the mean; and whether the sd survives.

    Each parameter varies alone, with the others at their medians. The first is 0, ±∞ or NaN.
    """
    beyond, has_sd = np.zeros(()), np.ones((), bool)
    if not marginals.keys() >= set(names_in(formula)):
        return beyond, has_sd
    medians = {f"`median {name}": marginals[name].median() for name in names_in(formula)}
    for name in names_in(formula):
        others = {x: Name(f"`median {x}") for x in names_in(formula) if x != name}
        try:
            along = of_independent(
                "", substitute(formula, others), {name: marginals[name]}, medians
            )
            if along is None:
                continue
            mean, sd = along.mean(), along.standard_deviation()
        except ExactBayesError:
            # Independent parameters may reach values that the joint posterior does not.
            continue
        beyond, has_sd = beyond + np.where(np.isfinite(mean), 0, mean), has_sd & np.isfinite(sd)
    return beyond, has_sd
