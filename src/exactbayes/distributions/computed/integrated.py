"""Marginals and predictives that come from quadrature, batched over the groups."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from exactbayes.distributions.base import Continuous, Interval
from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import Array, mend
from exactbayes.numerics.domains import COUNT, Domain

if TYPE_CHECKING:  # Conjugate fits import this module, and must not load quadrature.
    from exactbayes.distributions.computed.integrated_member import Member
    from exactbayes.integration.marginal import Marginal

_LARGEST_MOMENT_ERROR = 1e-7
_HALVINGS = 44


class Integrated(Continuous):
    """`member` says which of a `Marginal`'s integrals each element of the batch is."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT}
    member: Array
    _marginal: "Marginal"

    @classmethod
    def of(cls, marginal: "Marginal", member: Array) -> Self:
        dist = cls.unchecked(member)
        vars(dist)["_marginal"] = marginal
        return dist

    def _with(self, values: Iterable[Array]) -> Self:
        return self.of(self._marginal, *values)

    @property
    def _owner(self) -> Array:
        return self.member.astype(np.intp)

    def _alone(self, owner: int) -> "Member":
        from exactbayes.distributions.computed.integrated_member import Member

        return Member(Integrated.of(self._marginal, np.float64(owner)), self._marginal, owner)

    def _support(self) -> tuple[Array, Array]:
        return self._marginal.table.support(self._owner)

    def _log_density(self, x: Array) -> Array:
        # At 0, where a formula such as x**(k − 1) may be 0 · ∞, the nearest floats stand in.
        at_zero = (x == 0) & (self._marginal.problem.axes[self._marginal.names[0]].low == 0)
        return self._marginal.log_density(
            *np.broadcast_arrays(self._owner, np.where(at_zero, 1e-300, x))
        )

    def _tail(self, upper: bool, x: Array) -> Array:
        quick = self._marginal.quick_tail(upper, *np.broadcast_arrays(self._owner, x))
        if quick is not None:
            return quick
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
        modes = [self._alone(k).mode() for k in np.ravel(self._owner)]
        return np.reshape(modes, self.batch_shape)

    def _densest(self, level: Array) -> list[Interval]:
        owner, level = np.broadcast_arrays(self._owner, level)
        simple = self._marginal.has_one_peak[owner]
        others = {
            place: self._alone(owner[place]).densest(level[place])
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
            return self._alone(int(self._owner)).landmarks()

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self._marginal is getattr(other, "_marginal", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self._marginal))

    def __repr__(self) -> str:
        batch = f", a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"<the distribution of {self._marginal.label}, by quadrature{batch}>"
