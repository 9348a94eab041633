"""Marginals and predictives that come from quadrature, batched over the groups."""

from collections.abc import Iterable
from typing import ClassVar, Self, TypeVar

import numpy as np

from exactbayes.densities import regions
from exactbayes.densities.mass import Mass
from exactbayes.distributions.base import Continuous, Interval
from exactbayes.errors import AccuracyError
from exactbayes.formulas.support import Support
from exactbayes.numerics.arrays import Array, mend
from exactbayes.numerics.domains import COUNT, Domain
from exactbayes.quadrature.marginal import Marginal

_Law = TypeVar("_Law", bound=Continuous)

_LARGEST_MOMENT_ERROR = 1e-7
_HALVINGS = 44


def inheriting(part: _Law, whole: Continuous) -> _Law:
    """A part of a batch keeps its `origin`: the posterior that it came from, and the parameter."""
    if "origin" in vars(whole):
        vars(part)["origin"] = vars(whole)["origin"]
    return part


class Integrated(Continuous):
    """`member` says which of a `Marginal`'s integrals each element of the batch is."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT}
    member: Array
    _marginal: Marginal

    @classmethod
    def of(cls, marginal: Marginal, member: Array) -> Self:
        law = cls.unchecked(member)
        vars(law)["_marginal"] = marginal
        return law

    def _with(self, values: Iterable[Array]) -> Self:
        return inheriting(self.of(self._marginal, *values), self)

    @property
    def _owner(self) -> Array:
        return self.member.astype(np.intp)

    def _support(self) -> tuple[Array, Array]:
        return self._marginal.table.support(self._owner)

    def _log_density(self, x: Array) -> Array:
        # At 0, where a formula such as x**(k − 1) may be 0 · ∞, the nearest floats stand in.
        at_zero = (x == 0) & (self._marginal.problem.axes[self._marginal.names[0]].low == 0)
        return self._marginal.log_density(
            *np.broadcast_arrays(self._owner, np.where(at_zero, 1e-300, x))
        )

    def _tail(self, upper: bool, x: Array) -> Array:
        least, most = self._support()
        outside = np.where((x <= least) == upper, 1.0, 0.0)
        tail = self._marginal.table.tail
        return mend(
            outside,
            (x > least) & (x < most),
            lambda *at: tail(upper, *at),
            *np.broadcast_arrays(self._owner, x),
        )

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._marginal.quantile(
            *np.broadcast_arrays((p > 0.5) != upper, self._owner, np.minimum(p, 1 - p))
        )

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.icdf(rng.random(shape)))

    def _mean(self) -> Array:
        return self._certified("mean", *self._marginal.moments[0])

    def _standard_deviation(self) -> Array:
        return np.sqrt(self._certified("variance", *self._marginal.moments[1]))

    def _certified(self, name: str, value: Array, relative_error: Array) -> Array:
        if np.any(relative_error[self._owner] > _LARGEST_MOMENT_ERROR):
            raise AccuracyError(
                f"the {name} of {self._marginal.label} rests on a tail that could not be pinned "
                "down, and may be infinite. Use the median and an interval, or a prior with "
                "lighter tails."
            )
        return value[self._owner]

    def _entropy(self) -> Array:
        return self._marginal.table.entropy()[self._owner]

    def _mode(self) -> Array:
        modes = [regions.mode(_Member(self._marginal, k)) for k in np.ravel(self._owner)]
        return np.reshape(modes, self.batch_shape)

    def _densest(self, level: Array) -> list[Interval]:
        owner, level = np.broadcast_arrays(self._owner, level)
        simple = self._marginal.has_one_peak[owner]
        others = {
            place: regions.densest(_Member(self._marginal, owner[place]), level[place])
            for place in map(tuple, np.argwhere(~simple))
        }
        ends = np.full((max(map(len, others.values()), default=1), 2, *owner.shape), np.nan)
        ends[0][:, simple] = self._with([owner[simple]])._shortest(level[simple])
        for place, pieces in others.items():
            ends[(slice(len(pieces)), slice(None), *place)] = pieces
        return [(lower, upper) for lower, upper in ends]

    def _shortest(self, level: Array) -> tuple[Array, Array]:
        """With one peak, slide the interval until its ends are equally dense or it meets an end."""
        low, high = np.zeros(level.shape), np.ones(level.shape)

        def ends(share: Array) -> tuple[Array, Array]:
            return self._quantile(False, share * (1 - level)), self._quantile(
                True, (1 - share) * (1 - level)
            )

        for _ in range(int(np.clip(np.log2(np.min(1 - level, initial=1) / 4e-16), 1, _HALVINGS))):
            lower, upper = ends(middle := (low + high) / 2)
            too_low = self._log_density(lower) < self._log_density(upper)
            low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
        return ends(np.where(low == 0, 0, np.where(high == 1, 1, (low + high) / 2)))

    def landmarks(self) -> Array:
        with np.errstate(all="ignore"):
            return _Member(self._marginal, int(self._owner)).landmarks()

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self._marginal is getattr(other, "_marginal", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self._marginal))

    def __repr__(self) -> str:
        batch = f", a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"<the distribution of {self._marginal.label}, by quadrature{batch}>"


class _Member(Mass):
    """One integral of a marginal, for the searches that work on one density at a time."""

    def __init__(self, marginal: Marginal, owner: int) -> None:
        self._law = Integrated.of(marginal, np.float64(owner))
        self._marginal, self._owner = marginal, owner
        self.support = Support(*self._law.support())

    def log_density(self, x: Array) -> Array:
        return self._law._log_density(x)

    def tail(self, upper: bool, x: Array) -> Array:
        return self._law._tail(upper, x)

    def quantile(self, upper: Array, p: Array) -> Array:
        return self._marginal.quantile(upper, np.full(p.shape, self._owner), p)

    def moment(self, order: int, centre: float, scale: float) -> tuple[float, float]:
        total, error = self._marginal.table.moment(
            order, np.full(self._marginal.table.owners, centre)
        )
        return total[self._owner] / scale**order, error[self._owner] / scale**order

    def entropy(self) -> float:
        return float(self._law._entropy())

    def nodes(self) -> Array:
        owner, point, _ = self._marginal.nodes
        x = np.unique(point.value[owner == self._owner])
        return x[(x > self.support.lower) & (x < self.support.upper) & (np.abs(x) < 1e290)]

    def poles(self) -> list[float]:
        return self._marginal.poles(self._owner)
