"""Where the chance of beating the baseline crosses a level.

Each outcome has a monotone likelihood ratio, so under any prior that chance is monotone in each
arm's total. For each total of the baseline there is then one cut in the other arm's total. Long
runs of cuts are interpolated at Chebyshev nodes, and any count that lies within ten times the
interpolation's error of its cut is tested by itself, so cuts in counts are exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ndtri

from exactbayes.decisions.margins import Margin
from exactbayes.decisions.plans.chances import chance_of, factor_and_shift, normal_score
from exactbayes.decisions.plans.outcomes import Outcome
from exactbayes.distributions import Distribution, Normal
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.roots import first_integer
from exactbayes.numerics.secant import root_of_increasing
from exactbayes.priors import ConjugatePrior

_NODES = chebyshev.chebpts2(11)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)).T
# Up to this many cuts in a run, searching for each is as quick as interpolating.
_FEW = 40
# In counts. A rougher run is split, since too many of its counts would need a test.
_ROUGHEST = 0.01
# A normal score beyond which floats no longer tell a chance from 0 or 1.
_SUREST = 7.5


class Run(NamedTuple):
    """The baseline's totals at one look, both arms' sizes, and the other arm's window."""

    totals: Array
    baseline_n: float
    n: float
    low: float
    high: float


@dataclass(frozen=True)
class Criterion:
    """The chance that an arm beats the baseline, which is a prior or a known value."""

    outcome: Outcome
    prior: ConjugatePrior[Any]
    baseline: ConjugatePrior[Any] | float
    margin: Margin
    higher: bool

    @property
    def favours_more(self) -> bool:
        """Whether the chance rises with the arm's total."""
        return self.higher == self.outcome.rises

    def posterior(self, prior: ConjugatePrior[Any], total: Array, n: Array) -> Distribution:
        if np.any(n):
            prior = prior.update(self.outcome.statistics(total, n))
        (dist,) = prior.marginals().values()
        return dist

    def _posteriors(self, total: Array, other: Array, baseline_n: Array, n: Array) -> list[Any]:
        own, base = self.posterior(self.prior, total, n), self.baseline
        return [own, base if isinstance(base, float) else self.posterior(base, other, baseline_n)]

    def chance_now(self) -> float:
        none = np.zeros(1)
        own, base = self._posteriors(none, none, none, none)
        return float(np.squeeze(chance_of(own, base, np.arange(1), self.margin, self.higher)))

    def reversed(self) -> "Criterion":
        """The chance of the opposite, with the baseline as the arm."""
        assert not isinstance(self.baseline, float)
        factor, _ = factor_and_shift(self.margin, self.higher)
        margin = self.margin._replace(size=-self.margin.size / factor)
        return Criterion(self.outcome, self.baseline, self.prior, margin, self.higher)

    def _excess(self, level: float, total: Array, *rest: Array) -> Array:
        """The chance's normal score less the level's, signed so that it rises with the total."""
        own, base = self._posteriors(total, *rest)
        score, target = normal_score(own, base, self.margin, self.higher), ndtri(level)
        if not (isinstance(own, Normal) and isinstance(base, Normal | float)):
            # Far from the cut only the sign matters, and Cantelli's inequality often proves it.
            doubt = np.where(score > 0, 1 - level, level)
            is_sure = (1 / (1 + score * score) < doubt) & (np.abs(score - target) > 3)
            if (lines := np.flatnonzero(~is_sure)).size:
                score[lines] = ndtri(
                    chance_of(own, base, lines, self.margin, self.higher).clip(0, 1)
                )
        return (score.clip(-_SUREST, _SUREST) - target) * (1 if self.favours_more else -1)

    def _guess(self, level: float, other: Array, *rest: Array) -> Array:
        """The cut if both posteriors were normal, by a few steps of Newton's method."""
        baseline_n, n, low, high = rest
        total, nudge = (low + high) / 2, 1e-4 * (high - low)
        base = self._posteriors(total, other, baseline_n, n)[1]
        for _ in range(3):
            own = self.posterior(self.prior, np.stack([total, total - nudge]), n)
            score, before = normal_score(own, base, self.margin, self.higher) + np.zeros((2, 1))
            step = (ndtri(level) - score) * nudge / (score - before)
            total = (total + np.nan_to_num(step)).clip(low + nudge, high)
        return total

    def _roots(self, level: float, other: Array, *rest: Array) -> Array:
        """Real cuts. One that lies outside its window is held at the window's end."""
        baseline_n, n, low, high = rest
        start = self._guess(level, other, *rest)
        unit = np.fmax(self.outcome.spread(start, n), self.outcome.is_count)
        # Totals that must be positive may span many orders of magnitude.
        in_logs = not self.outcome.is_count and self.outcome.ends[0] == 0
        if in_logs:
            unit, (start, low, high) = unit / start, np.log([start, low, high])
        least, most = (low - start) / unit, (high - start) / unit

        def total_at(t: Array, k: Array) -> Array:
            place = (start[k] + t * unit[k]).clip(low[k], high[k])
            return np.exp(place) if in_logs else place

        def excess(t: Array, k: Array) -> Array:
            beyond = t - t.clip(least[k], most[k])
            return self._excess(level, total_at(t, k), other[k], baseline_n[k], n[k]) + beyond

        lines = np.arange(len(other))
        return total_at(root_of_increasing(excess, np.zeros(len(other)), lines), lines)

    def _counts(self, level: float, guess: Array, other: Array, *rest: Array) -> Array:
        baseline_n, n, low, high = rest

        def is_past(total: Array, *rest: Array) -> Array:
            return self._excess(level, total, *rest) > 0

        return first_integer(is_past, np.ceil(guess), low, high + 1, other, baseline_n, n)

    def cuts(self, level: float, runs: Sequence[Run]) -> list[Array]:
        """For each run and total, the least total of the arm from which `_excess` is positive."""
        lengths = np.array([len(x.totals) for x in runs])
        columns = [np.concatenate([x.totals for x in runs])]
        columns += [x.repeat(lengths) for x in np.array([x[1:] for x in runs], float).T]
        stops = np.cumsum(lengths)
        if not self.outcome.is_count:
            return np.split(self._roots(level, *columns), stops[:-1])
        real, error = self._interpolated(level, stops - lengths, stops, columns)
        low, high = columns[-2:]
        found = np.ceil(real).clip(low, high + 1)
        is_clear = (np.abs(real - np.round(real)) > error) | (real < low - 1) | (real > high + 1)
        if (k := np.flatnonzero(~is_clear)).size:
            own = [x[k] for x in columns]
            guess = np.where(np.isnan(real[k]), self._guess(level, *own), real[k])
            found[k] = self._counts(level, guess, *own)
        return np.split(found, stops[:-1])

    def _interpolated(
        self, level: float, starts: Array, stops: Array, columns: list[Array]
    ) -> tuple[Array, Array]:
        """Real cuts and bounds on their errors, or NaN where runs are short or rough."""
        real, error = np.full((2, len(columns[0])), np.nan)
        while (is_long := stops - starts > _FEW).any():
            starts, stops = starts[is_long], stops[is_long]
            first, baseline_n, n, low, high = (x[starts, None] for x in columns)
            totals = first + (stops - starts - 1)[:, None] * (_NODES + 1) / 2
            # Cuts that left the window would be held at its end, and make a kink.
            spare = 2 * (high - low)
            low, high = np.fmax(low - spare, np.fmin(low, 1)), high + spare
            high = np.fmin(high, np.fmax(columns[-1][starts, None], self.outcome.greatest(n) - 1))
            flat = (x.ravel() for x in np.broadcast_arrays(totals, baseline_n, n, low, high))
            roots = self._roots(level, *flat).reshape(totals.shape)
            series = roots @ _TO_SERIES
            rough = np.abs(series[:, -2:]).sum(axis=1)
            is_held = (roots <= low) | (roots >= high)
            is_smooth = (rough < _ROUGHEST) & (is_held.all(axis=1) | ~is_held.any(axis=1))
            for k in np.flatnonzero(is_smooth):
                own = slice(starts[k], stops[k])
                real[own] = chebyshev.chebval(np.linspace(-1, 1, stops[k] - starts[k]), series[k])
                error[own] = 10 * rough[k] + 1e-4
            starts, stops = starts[~is_smooth], stops[~is_smooth]
            middles = (starts + stops) // 2
            starts, stops = np.r_[starts, middles], np.r_[middles, stops]
        return real, error
