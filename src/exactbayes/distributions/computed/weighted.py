"""Distributions that come from weighted points, batched over groups and new rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from scipy.special import ndtr, ndtri

from exactbayes.distributions.base import Continuous, Distribution, Interval, side_by_side
from exactbayes.distributions.counts.discrete import SearchedCounts
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import COUNT, Domain

if TYPE_CHECKING:
    from exactbayes.integration.importance.curve import Curve

# Normal scores, whose quantiles resolve a density well beyond the error of its probabilities.
_SCORES = np.linspace(-6, 6, 4801)
_MASSES = np.diff(ndtr(np.r_[-np.inf, (_SCORES[1:] + _SCORES[:-1]) / 2, np.inf]))
# A piece of a region, or a gap in one, that holds less than this is noise in the density.
_LEAST_PIECE = 0.01


class Member(Protocol):
    def moment(self, order: int) -> float:
        """The mean or the variance."""


class CurveMember(Member, Protocol):
    @property
    def curve(self) -> "Curve": ...


class _ByMember(Distribution):
    """`member` says which of a list each element of the batch is."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT}
    member: Array
    _members: Sequence[Any]
    _label: str

    @classmethod
    def of(cls, members: Sequence[Any], member: Array, label: str) -> Self:
        dist = cls.unchecked(member)
        vars(dist).update(_members=members, _label=label)
        return dist

    def _with(self, values: Iterable[Array]) -> Self:
        (member,) = values
        return self.of(self._members, member, self._label)

    def _each(self, function: Callable[..., Any], *arguments: Array) -> Array:
        if not np.ndim(self.member):
            return np.asarray(function(self._members[int(self.member)], *arguments))
        member, *rest = np.broadcast_arrays(self.member, *arguments)
        found, order = np.empty(member.size), np.argsort(member, None, kind="stable")
        distinct, starts = np.unique(member.ravel()[order], return_index=True)
        flat = [x.ravel() for x in rest]
        for k, own in zip(distinct, np.split(order, starts[1:]), strict=False):
            found[own] = function(self._members[int(k)], *(x[own] for x in flat))
        return found.reshape(member.shape)

    def _mean(self) -> Array:
        return self._each(lambda x: x.moment(1))

    def _standard_deviation(self) -> Array:
        return np.sqrt(self._each(lambda x: x.moment(2)))

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self._members is getattr(other, "_members", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), id(self._members)))

    def __repr__(self) -> str:
        batch = f", a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"<the distribution of {self._label}, from weighted points{batch}>"


class Weighted(_ByMember, Continuous):
    """Each member is a `CurveMember`."""

    def _support(self) -> tuple[Array, Array]:
        return self._each(lambda x: x.curve.support[0]), self._each(lambda x: x.curve.support[1])

    def _log_density(self, x: Array) -> Array:
        return self._each(lambda one, x: one.curve.log_density(x), x)

    def _tail(self, upper: bool, x: Array) -> Array:
        return self._each(lambda one, x: one.curve.tail(upper, x), x)

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._each(lambda one, t: one.curve.at_score(t), -ndtri(p) if upper else ndtri(p))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._each(lambda one, t: one.curve.at_score(t), rng.standard_normal(shape))

    def _entropy(self) -> Array:
        return self._each(lambda one: -_MASSES @ np.nan_to_num(_profile(one)[1], neginf=0))

    def _mode(self) -> Array:
        def peak(one: CurveMember) -> Any:
            x, log = _profile(one)
            is_inner = np.abs(_SCORES) < 3
            k = int(np.where(is_inner, log, -np.inf).argmax())
            end = one.curve.support[int(_SCORES[k] > 0)]
            return x[k] if (is_inner[k - 1] and is_inner[k + 1]) or np.isinf(end) else end

        return self._each(peak)

    def _densest(self, level: Array) -> list[Interval]:
        member, level = np.broadcast_arrays(self.member, level)
        pairs = zip(member.ravel(), level.ravel(), strict=True)
        return side_by_side([_region(self._members[int(k)], x) for k, x in pairs], member.shape)

    def landmarks(self) -> Array:
        return np.ravel(self.icdf(ndtr(np.arange(-4.0, 5))))


def _profile(one: CurveMember) -> tuple[Array, Array]:
    x = one.curve.at_score(_SCORES)
    return x, one.curve.log_density(x)


def _region(one: CurveMember, level: float) -> list[Interval]:
    log = _profile(one)[1]
    order = np.argsort(-log, kind="stable")
    is_inside = (
        log >= log[order[np.searchsorted(np.cumsum(_MASSES[order]), level).clip(0, log.size - 1)]]
    )
    cuts = np.r_[0, np.cumsum(_MASSES)][
        np.flatnonzero(np.diff(is_inside, prepend=False, append=False))
    ]
    while cuts.size > 2 and np.diff(cuts).min() < _LEAST_PIECE * min(1, 20 * (1 - level)):
        k = np.diff(cuts).argmin()
        cuts = np.delete(cuts, [k, k + 1])
    # The far tails say little of the density, so a region that all but reaches a high end does so.
    slack = (1 - level) * _LEAST_PIECE
    outer, inner = (log[np.searchsorted(_SCORES, [-x, x])] for x in (3.2, 2.2))
    is_bounded = np.isfinite(one.curve.support) & (outer > inner - 0.5)
    cuts[0], cuts[-1] = (
        0.0 if is_bounded[0] and cuts[0] < slack else cuts[0],
        1.0 if is_bounded[1] and cuts[-1] > 1 - slack else cuts[-1],
    )
    excess = np.diff(cuts)[::2].sum() - level
    if cuts[-1] < 1 and cuts[-1] - excess < 1:
        cuts[-1] -= excess
    else:
        cuts[0] = max(cuts[0] + excess, 0)
    ends = one.curve.at_score(ndtri(cuts.clip(0, 1)))
    return list(zip(ends[::2], ends[1::2], strict=True))


class WeightedCounts(_ByMember, SearchedCounts):
    """Each member has `top`, `log_mass(k)`, `tail(upper, k)` and `moment(order)`."""

    def _support(self) -> tuple[Array, Array]:
        return self._each(lambda x: x.support[0]), self._each(lambda x: x.support[1])

    def _log_mass(self, k: Array) -> Array:
        return self._each(lambda one, k: one.log_mass(k), k)

    def _inner_tail(self, upper: bool, k: Array) -> Array:
        return self._each(lambda one, k: one.tail(upper, k), k)

    def _rough_quantile(self, upper: bool, p: Array) -> Array:
        return np.zeros(np.broadcast_shapes(self.batch_shape, np.shape(p)))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.icdf(rng.random(shape)))

    def _mode(self) -> Array:
        """The best of counts on every scale, and then of those between its neighbours."""

        def peak(one: Any) -> Any:
            low, high = one.support
            counts = np.unique(np.minimum(low + np.floor(2 ** np.arange(-1, 50, 0.25)), high))
            while True:
                k = int(one.log_mass(counts).argmax())
                low, high = counts[max(k - 1, 0)], counts[min(k + 1, counts.size - 1)]
                if high - low <= 2:
                    return counts[k]
                counts = np.unique(np.round(np.linspace(low, high, 17)))

        return self._each(peak)
