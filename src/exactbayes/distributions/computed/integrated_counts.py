"""A predictive for counts, in which each probability is a ratio of two integrals."""

from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from scipy.special import entr

from exactbayes.distributions.counts.discrete import SearchedCounts
from exactbayes.errors import AccuracyError
from exactbayes.integration.marginals import Marginals
from exactbayes.numerics.arrays import Array, choose, mend
from exactbayes.numerics.domains import COUNT, Domain
from exactbayes.numerics.integer_sums import sum_outward
from exactbayes.numerics.roots import first_integer

# Sums stop here. What lies beyond is judged from the power at which the mass falls.
_LAST = 2.0**36
_PROBES = np.unique(np.round(2.0 ** np.arange(-2, 36.1, 0.5)))
_TOLERANCE = 1e-7
_DEPTH = 40.0


class IntegratedCounts(SearchedCounts):
    """`member` picks one of a `Marginal`'s owners, and `top` is the end of its support."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT, "top": COUNT}
    member: Array
    top: Array
    _marginal: Marginals
    # Log masses by (member, count), shared by every part of the batch, since each is dear.
    _known: dict[complex, float]

    @classmethod
    def of(
        cls, marginal: Marginals, member: Array, top: Array, known: dict[complex, float]
    ) -> Self:
        dist = cls.unchecked(member, top)
        vars(dist).update(_marginal=marginal, _known=known)
        return dist

    def _with(self, values: Iterable[Array]) -> Self:
        member, top = values
        return self.of(self._marginal, member, top, self._known)

    def _support(self) -> tuple[float, Array]:
        return float(self._marginal.ends(np.zeros(1, np.intp))[0][0]), self.top

    def _log_mass(self, k: Array) -> Array:
        keys, back = np.unique(self.member + 1j * k, return_inverse=True)
        new = np.array([key for key in keys.tolist() if key not in self._known], complex)
        logs = (
            self._marginal.log_density(new.real.astype(np.intp), new.imag) if new.size else new.real
        )
        self._known.update(zip(new.tolist(), logs.tolist(), strict=True))
        return np.array([self._known[key] for key in keys.tolist()])[back][()]

    def _probes(self) -> Array:
        """Counts on every scale, along a new first axis."""
        steps = _PROBES.reshape(-1, *[1] * self.top.ndim)
        return np.minimum(self._support()[0] + steps, self.top)

    def _last_with_mass(self, peak: Array) -> Array:
        """The probe from which on even k³ · mass is nothing beside the mass at `peak`."""
        probes = self._probes()
        level = self._log_mass(probes) + 3 * np.log1p(probes)
        found = np.full(np.shape(peak), np.inf)
        negligible, spent = self._log_mass(peak) - _DEPTH, np.True_
        for probe, height in zip(probes[::-1], level[::-1], strict=True):
            spent = spent & (height < negligible) & (probe > peak)
            found = np.where(spent, probe, found)
        return found

    def _mode(self) -> Array:
        probes = self._probes()
        best = self._log_mass(probes).argmax(axis=0)[None]
        low, high = (
            np.take_along_axis(probes, (best + step).clip(0, _PROBES.size - 1), 0)[0]
            for step in (-1, 1)
        )
        falling = self._on_parts(lambda part, k: part._log_mass(k + 1) <= part._log_mass(k))
        return first_integer(falling, (low + high) / 2, low, high, self.member, self.top)

    def _total(
        self, term: "np.ufunc | None", order: int, centre: Array, start: Array, stop: Array
    ) -> Array:
        """Σ (k − centre)^order · mass from start to stop, or the same sum of `term` of the mass."""

        def summand(part: IntegratedCounts, k: Array, centre: Array) -> Array:
            mass = np.exp(part._log_mass(k))
            return term(mass) if term else (k - centre) ** order * mass

        peak = np.clip(self._mode(), start, stop)
        stop = np.minimum(stop, self._last_with_mass(peak))
        rest = (centre, self.member, self.top)
        above = sum_outward(self._on_parts(summand), np.minimum(peak + 1, stop), stop, *rest)
        return sum_outward(self._on_parts(summand), peak, start, *rest) + np.where(
            peak < stop, above, 0
        )

    def _expectation(self, order: int, centre: Array, term: "np.ufunc | None" = None) -> Array:
        ends = self._support()[0] + 0 * self.member, np.minimum(self.top, _LAST)
        far = [self._log_mass(np.minimum(self.top, _LAST / step)) for step in (1024, 1)]
        power = (
            np.where(
                self.top > _LAST,
                np.nan_to_num((far[1] - far[0]) / np.log(1024), nan=-np.inf),
                -np.inf,
            )
            + order
            + 1
        )
        beyond = np.where(power > -np.inf, np.exp(far[1]) * _LAST ** (order + 1) / -power, 0)
        total = self._total(term, order, centre, *ends)
        whole = self._total(None, 0, centre, *ends) + np.nan_to_num(
            np.exp(far[1]) * _LAST / (order - power)
        )
        if np.any(
            (np.abs(whole - 1) > _TOLERANCE)
            | ((power < -1e-4) & (beyond > 1e-3 * (np.abs(total) + 1)))
        ):
            raise AccuracyError(
                f"the distribution of {self._marginal.label(0)} is too irregular or heavy-tailed "
                "to sum. Its pmf is still accurate at each count."
            )
        return np.where(power < -1e-4, total + beyond * (term is None), np.inf)

    def _inner_tail(self, upper: bool, k: Array) -> Array:
        def above(part: IntegratedCounts, k: Array) -> Array:
            return part._total(None, 0, k, k + 1, np.minimum(part.top, np.maximum(_LAST, 64 * k)))

        least = self._support()[0]
        below = np.where(k < least, 0, self._total(None, 0, k, least + 0 * k, np.maximum(k, least)))
        if not upper:
            return below
        return mend(1 - below, below > 1 - 1e-3, self._on_parts(above), k, self.member, self.top)

    def _rough_quantile(self, upper: bool, p: Array) -> Array:
        return self._mode() + 0 * p

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        u = rng.random(shape)
        draws = np.empty(shape, np.int64)
        for place in np.ndindex(self.batch_shape):
            dist, own = self[place] if place else self, u[(..., *place)]
            if own.size:
                draws[(..., *place)] = dist._many_quantiles(own)
        return draws

    def _many_quantiles(self, u: Array) -> Array:
        """From one running sum across the bulk, and by search in the tails."""
        first, last = self.icdf(np.clip([u.min(), u.max()], 1e-4, 1 - 1e-4))
        k = np.arange(first, min(last, first + 20_000) + 1)
        cumulative = self.cdf(first - 1) + np.r_[0, np.cumsum(self.pmf(k))]
        found = np.searchsorted(cumulative, u) - 1
        return choose(
            (found >= 0) & (found < k.size),
            lambda j, _: first + j,
            lambda _, u: self.icdf(u),
            found,
            u,
        )

    def _mean(self) -> Array:
        return self._expectation(1, 0 * self.member)

    def _standard_deviation(self) -> Array:
        mean = self._mean()
        return np.sqrt(self._expectation(2, np.where(mean < np.inf, mean, 0)))

    def _entropy(self) -> Array:
        return self._expectation(0, 0 * self.member, entr)

    def __repr__(self) -> str:
        return f"<the distribution of {self._marginal.label(0)}, by quadrature>"
