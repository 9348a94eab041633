"""Marginals and predictives that come from quadrature, batched over the groups."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from exactbayes.distributions.base import Continuous, Interval, Tail
from exactbayes.errors import UncertainMomentError
from exactbayes.numerics.arrays import Array, Floats, Indices
from exactbayes.numerics.domains import COUNT, Domain

if TYPE_CHECKING:  # Conjugate fits import this module, and must not load quadrature.
    from exactbayes.distributions.computed.integrated_member import Member
    from exactbayes.integration.marginals import Marginals

_LARGEST_MOMENT_ERROR = 1e-7
_HALVINGS = 44
# Up to this many distributions, the two ends of an interval are found in one call.
_STACKED = 1 << 12


def on_flat(method: Callable[..., Floats], *arguments: Array) -> Array:
    """For a method that takes flat arrays."""
    arrays = np.broadcast_arrays(*arguments)
    return method(*map(np.ravel, arrays)).reshape(arrays[0].shape)


class Integrated(Continuous):
    """`member` says which of some `Marginals` each element of the batch is."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT}
    member: Array
    _marginals: "Marginals"

    @classmethod
    def of(cls, marginals: "Marginals", member: Array) -> Self:
        dist = cls.unchecked(member)
        vars(dist)["_marginals"] = marginals
        return dist

    def _with(self, values: Iterable[Array]) -> Self:
        return self.of(self._marginals, *values)

    @property
    def _owner(self) -> Indices:
        return np.asarray(self.member, np.intp)

    @property
    def _label(self) -> str:
        return self._marginals.label(int(self._owner.max(initial=0)))

    def _alone(self, owner: int) -> "Member":
        from exactbayes.distributions.computed.integrated_member import Member

        return Member(Integrated.of(self._marginals, np.float64(owner)), self._marginals, owner)

    def _support(self) -> tuple[Array, Array]:
        return self._marginals.stated_support(self._owner)

    def _log_density(self, x: Array) -> Array:
        return on_flat(self._marginals.log_density, self._owner, x)

    def estimate(self, x: Floats) -> tuple[Floats, Floats]:
        """One distribution's log density and its error, without refusing where that is large."""
        return self._marginals.estimate(np.full(x.size, self._owner), x)

    def _tail(self, upper: bool, x: Array) -> Array:
        return on_flat(partial(self._marginals.tail, upper), self._owner, x)

    def _quantile(self, upper: bool | Array, p: Array) -> Array:
        return on_flat(
            self._marginals.quantile, (p > 0.5) != upper, self._owner, np.minimum(p, 1 - p)
        )

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        *arrays, member = np.broadcast_arrays(*(p for _, p in tails), self.member)
        if len(tails) == 1 or member.size > _STACKED:
            return super()._quantiles(tails)
        upper = np.reshape([side for side, _ in tails], (-1, *[1] * member.ndim))
        with np.errstate(all="ignore"):
            return tuple(self._quantile(upper, np.array(arrays)))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.icdf(rng.random(shape)))

    def _mean(self) -> Array:
        return self._moment(0, "mean")

    def _standard_deviation(self) -> Array:
        return self._moment(1, "variance")

    def _moment(self, position: int, name: str) -> Array:
        self._marginals.require(self._owner)
        value, relative_error = self._marginals.moments[position]
        if np.any(relative_error[self._owner] > _LARGEST_MOMENT_ERROR):
            raise UncertainMomentError(
                f"the {name} of {self._label} rests on a tail that could not be pinned down, and "
                "may be infinite. Use the median and an interval, or a prior with lighter tails."
            )
        return value[self._owner]

    def _entropy(self) -> Array:
        self._marginals.require(self._owner)
        return self._marginals.table.entropy()[self._owner]

    def _mode(self) -> Array:
        modes = [self._alone(int(k)).mode() for k in np.ravel(self._owner)]
        return np.reshape(modes, self.batch_shape)

    def _densest(self, level: Array) -> list[Interval]:
        owner, level = np.broadcast_arrays(self._owner, level)
        self._marginals.require(owner)
        simple = self._marginals.has_one_peak[owner]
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
        return super().__eq__(other) and self._marginals is getattr(other, "_marginals", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self._marginals))

    def __repr__(self) -> str:
        batch = f", a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"<the distribution of {self._label}, by quadrature{batch}>"
