"""Which claims a comparison supports: a winner, arms that beat the baseline, a safest choice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exactbayes.decisions.design import Design
from exactbayes.decisions.estimates import best_and_loss, chance_to_beat
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.plans.looks import threshold_over_looks
from exactbayes.decisions.sample_ratio import SampleRatio
from exactbayes.numerics.arrays import Array

# However low the level, a winner has at least this chance.
_LEAST_CHANCE = 0.9
# A claim survives the weak prior if its doubt grows by less than this factor. With none, any claim
# just over the line would be put down to too little data.
_SLACK = 1.5
# An arm has too little data if the weak prior narrows it by the first factor, or if its own prior
# narrows it by the second, and so is worth three times its rows.
_NARROWED_BY_WEAK, _NARROWED_BY_OWN = 1.5, 2.0


@dataclass(frozen=True, eq=False)
class Verdict:
    """Arrays are by row, unless they say otherwise."""

    design: Design
    estimates: dict[str, Array]
    higher: bool
    # Whether the user said which way is better.
    is_directed: bool
    level: float
    margin: Margin
    # How many times the experiment is looked at, in all.
    looks: int = 1
    sample_ratio: SampleRatio | None = None

    @property
    def risk(self) -> float:
        """Of one false claim: a tail of the intervals, so that with one look the two agree."""
        return min((1 - self.level) / 2, 1 - _LEAST_CHANCE)

    @cached_property
    def doubt(self) -> float:
        """The most that a claim may have at any one look."""
        return self.risk if self.looks == 1 else 1 - threshold_over_looks(self.looks, self.risk)

    @cached_property
    def mismatches(self) -> list[str]:
        """By experiment, how its split differs from the intended one. Empty if none does."""
        found = self.sample_ratio
        return found.by_experiment(self.design) if found and found.mismatches else []

    @property
    def is_split_in_doubt(self) -> bool:
        """Whether a mismatch holds only if the trials, and not the rows, were assigned."""
        return self.sample_ratio is not None and not self.sample_ratio.is_certain

    @cached_property
    def is_void(self) -> Array:
        """By experiment, whether its split is off, so that it supports no claim."""
        none = np.zeros(self.design.experiments.max() + 1, bool)
        return np.array([*map(bool, self.mismatches)]) if self.mismatches else none

    @property
    def may_advise(self) -> bool:
        """People read a winner as the longer life or the greater count, not the higher hazard."""
        return self.is_directed or not self.design.quantity.is_inverse

    @cached_property
    def has_little_data(self) -> Array:
        arms, evidence = self.design.arms, self.design.evidence
        lacking = evidence.size == 0
        if (weak := evidence.weak) is not None:
            with np.errstate(all="ignore"):
                lacking = lacking | (arms.sd > _NARROWED_BY_WEAK * weak.sd)
                lacking |= ~weak.proper | (weak.sd / evidence.for_skew > _NARROWED_BY_OWN * arms.sd)
        return lacking & arms.proper

    @cached_property
    def ranking(self) -> Array:
        """The rows from the likeliest to be best, with each experiment's together."""
        experiments, best = (
            self.design.experiments,
            np.nan_to_num(self.estimates["prob_best"], nan=-1),
        )
        top = np.full(experiments.max() + 1, -1.0)
        np.maximum.at(top, experiments, best)
        shortfall = self.estimates["estimate"] * (-1 if self.higher else 1)
        return np.lexsort((shortfall, -best, experiments, -top[experiments]))

    @cached_property
    def display_order(self) -> Array:
        """The ranking, with each experiment's arms that have too little data moved to its end."""
        experiments = self.design.experiments[self.ranking]
        place = np.cumsum(np.diff(experiments, prepend=-1) != 0)
        return self.ranking[np.lexsort((self.has_little_data[self.ranking], place))]

    @cached_property
    def leaders(self) -> Array:
        """By experiment, the row that is likeliest to be best."""
        _, first = np.unique(self.design.experiments[self.ranking], return_index=True)
        return self.ranking[first]

    @cached_property
    def sides(self) -> Array:
        """1 where the interval lies on the better side of the baseline, −1 on the worse, else 0."""
        if self.design.baselines is None:
            return np.zeros(self.design.arms.count, int)
        above, below = self.estimates["diff_lower"] > 0, self.estimates["diff_upper"] < 0
        return (above.astype(int) - below) * (1 if self.higher else -1)

    @cached_property
    def side_survives(self) -> Array:
        """Whether that side still holds under the weak prior."""
        pairs = self.design.pairs()
        pairs = pairs[self.sides[pairs[:, 0]] != 0]
        pairs_by_merit = np.where(self.sides[pairs[:, :1]] > 0, pairs, pairs[:, ::-1])
        survives = np.zeros(self.design.arms.count, bool)
        survives[pairs[:, 0]] = self._survives(pairs_by_merit, 0, (1 - self.level) / 2)
        return survives

    @cached_property
    def clear_sides(self) -> Array:
        """The sides that may be claimed, and 0 for the others."""
        sides = self.sides * (self.side_survives & ~self.is_void[self.design.experiments])
        pairs = self.design.pairs()
        if self.doubt < (1 - self.level) / 2 and len(pairs := pairs[sides[pairs[:, 0]] != 0]):
            with np.errstate(all="ignore"):
                best, _ = best_and_loss(self.design.arms, pairs, self.higher)
            sides[pairs[:, 0]] *= best.min(axis=1) <= self.doubt
        return sides

    @cached_property
    def beats_baseline(self) -> Array:
        if self.design.baselines is None:
            return np.zeros(self.design.arms.count, bool)
        return (self.clear_sides > 0) & self._clears_margin

    @cached_property
    def _clears_margin(self) -> Array:
        """Whether its chance to beat the baseline is high enough, under the weak prior too."""
        design, margin = self.design, self.margin
        clears = self.estimates["prob_beats_baseline"] >= 1 - self.doubt
        if margin.size and (weak := design.evidence.weak) is not None:
            pairs = design.pairs()
            pairs = pairs[clears[pairs[:, 0]] & weak.proper[pairs].all(axis=1)]
            margin = margin.in_logs(self.higher) if design.quantity.exponential else margin
            with np.errstate(all="ignore"):
                chance = chance_to_beat(weak, pairs, margin, self.higher)
            clears[pairs[:, 0]] = chance >= 1 - _SLACK * self.doubt
        return clears

    @cached_property
    def is_non_inferior(self) -> Array:
        """Whether it is clearly no further behind the baseline than a negative margin allows."""
        if (baselines := self.design.baselines) is None or self.margin.size >= 0:
            return np.zeros(self.design.arms.count, bool)
        is_sound = ~(self.has_little_data | self.is_void[self.design.experiments])
        return self._clears_margin & is_sound & is_sound[baselines]

    @cached_property
    def is_clear(self) -> Array:
        """By experiment, whether its leader is all but surely the best, under the prior in use."""
        clear = (self.estimates["prob_best"][self.leaders] >= 1 - self.doubt) & ~self.is_void
        # Whole numbers that tie share the win, though their interval holds 0.
        row, base = self.design.pairs().T
        leader = self.leaders[experiment := self.design.experiments[row]]
        clear[experiment[((row == leader) | (base == leader)) & (self.sides[row] == 0)]] = False
        return clear

    @cached_property
    def is_supported(self) -> Array:
        """By experiment, whether its leader is clear under the weak prior too."""
        experiments, supported = self.design.experiments, self.is_clear.copy()
        for rows in self.design.probs_best(self.is_clear[experiments]):
            own = experiments[rows[:, 0]]
            place = (rows == self.leaders[own, None]).argmax(axis=1)
            supported[own] = self._survives(rows, place, self.doubt)
        return supported

    @cached_property
    def has_winner(self) -> Array:
        """By experiment. With a margin, another arm must also beat the baseline by that."""
        found = self.is_supported & self.may_advise
        if (baselines := self.design.baselines) is None or self.margin.size <= 0:
            return found
        leaders = self.leaders
        return found & ((baselines[leaders] == leaders) | self.beats_baseline[leaders])

    def rests_on_prior(self, rows: Array) -> bool:
        """Whether the prior settles who leads an experiment, whose rows are given by rank."""
        if self.is_supported[experiment := self.design.experiments[rows[0]]]:
            return False
        return bool(self.is_clear[experiment] or self.has_little_data[rows[:2]].any())

    def safest(self, rows: Array) -> int | None:
        """The row with the least expected loss, unless the prior chose it."""
        row = int(rows[np.argmin(self.estimates["expected_loss"][rows])])
        if self.rests_on_prior(rows) or (self.has_little_data[row] and row != rows[0]):
            return None
        weak = self.design.evidence.weak
        if weak is None:
            return row
        others = rows[weak.proper[rows] & (~self.has_little_data[rows] | (rows == row))]
        merit = weak.mean[others] * (1 if self.higher else -1)
        return row if others.size and others[np.argmax(merit)] == row else None

    def best_on_average(self, rows: Array, row: int) -> int:
        """The row whose rows have the best mean, where that is not what is compared."""
        if (log_means := self.design.evidence.log_means) is None:
            return row
        return int(rows[np.argmax(log_means[rows] * (1 if self.higher else -1))])

    def least_informed(self, rows: Array) -> Array:
        """Those with too little data, or else the one whose rows say least."""
        if (lacking := rows[self.has_little_data[rows]]).size:
            return lacking
        return rows[[np.argmax((self.design.evidence.weak or self.design.arms).sd[rows])]]

    def _survives(self, rows: Array, place: Array, doubt: float) -> Array:
        """For each line of rows, whether the one at `place` is best under the weak prior."""
        if (weak := self.design.evidence.weak) is None:
            return ~self.has_little_data[rows].any(axis=1)
        survives: Array = weak.proper[rows].all(axis=1)
        place = np.broadcast_to(place, len(rows))
        if (lines := np.flatnonzero(survives)).size:
            with np.errstate(all="ignore"):
                best, _ = best_and_loss(weak, rows[lines], self.higher)
            survives[lines] = best[np.arange(lines.size), place[lines]] >= 1 - _SLACK * doubt
        return survives
