"""Find every mode of a density: branch and bound over boxes (Moore and Skelboe's method).

A box is dropped only when interval bounds show that its mass is negligible beside the proven mass
of another. A box that stays is divided until nothing in it is too narrow to show at its edges and
its middle. The boxes that are left hold all the mass, and say where samples must be taken.
The work is bounded, and a group that exhausts it is reported as open.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from exactbayes.formulas.intervals import Interval
from exactbayes.integration.batches import joined, keys, log_sums, spans, taken
from exactbayes.integration.kernels import Bounds, Box, Kinks
from exactbayes.integration.transforms import LAST_IN_FLOATS, Lines
from exactbayes.numerics.arrays import Flags, Floats, Indices, blocks

_OUTWARD = np.array([1.5, 6, 48, LAST_IN_FLOATS])
_FIRST_EDGES = np.r_[-_OUTWARD[::-1], 0.0, _OUTWARD]
# Hidden variation below this changes a box's mass by less than the integrator's own error.
_UNNOTICED = 1e-11
# The proven mass of a box is that of a part of it this much narrower, where bounds are tight.
_CORE = 1e-3
# Where that part lies. Evenly spaced rows would put a jump at the very middle.
_OFF_CENTRE = np.array([0.487])
# Edges move this many floats inward, so that a jump along one is outside the box.
_MARGIN = 2
# With several parameters, a hidden peak is followed this much less deep: to 1e-12 of the mass.
_SHALLOWER = 14.0
# Beyond this log of a parameter, a formula's squares and cubes may overflow.
_LOG_EXTREME = 100.0
# Only overflow or cancellation makes a log density this large.
_ABSURD = 1e30
# A bound that one side raises by more than this is worth dividing that side for.
_LOOSE = 20.0
_MOST_ROUNDS = 60
# For each group: the boxes that may be bounded, and boxes times rows.
_MOST_BOXES, _MOST_WORK = 400_000, 1e8
_GROUPS_AT_A_TIME = 64


class Boxes(NamedTuple):
    """The other fields are as (box, parameter)."""

    group: Indices
    # The line between breakpoints that each side lies on.
    line: Indices
    low: Floats
    high: Floats


class Regions(NamedTuple):
    """Boxes that hold all the mass of each group, unless the group `is_open`."""

    names: tuple[str, ...]
    boxes: Boxes
    is_open: Flags

    def sides(
        self, name: str, fixed: Mapping[str, Floats], group: Indices
    ) -> tuple[Indices, Floats]:
        """The edges and middles, in `name`, of the boxes that each section passes through.

        A section is an entry of `group` and of the `fixed` values. Each place comes with its own.
        """
        boxes, held = self.boxes, [x for x in fixed if x in self.names]
        # Sorted by one fixed value, the sections through a box lie in a run.
        along = fixed[held[0]] if held else np.zeros(group.size)
        order = np.lexsort((along, group))
        ends = (boxes.low, boxes.high)
        first, last = (x[:, self.names.index(held[0])] for x in ends) if held else np.zeros((2, 1))
        ordered = keys(group, along)[order]
        box, rank = spans(
            np.searchsorted(ordered, keys(boxes.group, first)),
            np.searchsorted(ordered, keys(boxes.group, last), "right"),
        )
        section = order[rank]
        for other in held[1:]:
            low, high = (x[box, self.names.index(other)] for x in ends)
            is_met = (fixed[other][section] >= low) & (fixed[other][section] <= high)
            box, section = box[is_met], section[is_met]
        low, high = (x[box, self.names.index(name)] for x in ends)
        places = np.sort(
            keys(section[:, None], np.column_stack([low, low / 2 + high / 2, high])), None
        )
        places = places[np.append(True, places[1:] != places[:-1])[: places.size]]
        return places.real.astype(np.intp), places.imag


class Search:
    def __init__(
        self,
        bounds: Callable[[Box, Indices], Bounds],
        lines: Mapping[str, Lines],
        jumps: Mapping[str, Sequence[Kinks]],
        rows: Indices,
        depth: float,
    ) -> None:
        """Each parameter's lines are owned by the groups. `rows` is each group's cost of a box."""
        self._bounds, self._lines, self._jumps = bounds, lines, jumps
        self._depth = depth - _SHALLOWER * (len(lines) > 1)
        self._budget = np.minimum(_MOST_BOXES, _MOST_WORK / np.maximum(rows, 1))
        self._proven = np.full(rows.size, -np.inf)

    def regions(self) -> Regions:
        groups = np.arange(self._proven.size)
        found = [self._of_groups(groups[k]) for k in blocks(groups.size, _GROUPS_AT_A_TIME)]
        return Regions(tuple(self._lines), joined(found), self._budget < 0)

    def _of_groups(self, groups: Indices) -> Boxes:
        boxes, kept, ceilings = self._first_boxes(groups), [], []
        for remaining in range(_MOST_ROUNDS, -1, -1):
            self._budget -= np.bincount(boxes.group, minlength=self._budget.size)
            low, ceiling, hidden = self._masses(boxes)
            # The boxes are disjoint, so their masses add.
            proven = log_sums(np.fmax(low, -np.inf), boxes.group, self._proven.size)
            self._proven = np.fmax(self._proven, proven)
            k = np.flatnonzero(self._may_hide_mass(boxes.group, ceiling, hidden))
            is_divided = np.zeros(boxes.low.shape, bool)
            is_divided[k] = self._sides_to_divide(taken(boxes, k), ceiling[k], hidden[k])
            is_open = is_divided.any(axis=1) & self._may_hide_mass(boxes.group, ceiling, hidden)
            if not remaining:
                self._budget[boxes.group[is_open]] = -1
            is_open &= self._budget[boxes.group] >= 0
            kept.append(taken(boxes, ~is_open))
            ceilings.append(ceiling[~is_open])
            if not is_open.any():
                break
            boxes = self._divided(taken(boxes, is_open), is_divided[is_open])
        boxes = joined(kept)
        holds_mass = np.concatenate(ceilings) > self._proven[boxes.group] - self._depth
        return taken(boxes, holds_mass & (self._budget[boxes.group] >= 0))

    def _first_boxes(self, groups: Indices) -> Boxes:
        group, line, low, high = groups, *np.empty((3, groups.size, 0))
        for owner, transform in self._lines.values():
            box, own = spans(np.searchsorted(owner, group), np.searchsorted(owner, group, "right"))
            edges = transform.take(own[:, None]).point(np.tile(_FIRST_EDGES, (own.size, 1))).value
            edges = edges.clip(-1e300, 1e300)
            j, k = np.nonzero(edges[:, 1:] > edges[:, :-1])
            group, sides = group[box[j]], (own[j], edges[j, k], edges[j, k + 1])
            line, low, high = (
                np.column_stack([old[box[j]], new])
                for old, new in zip((line, low, high), sides, strict=True)
            )
        return Boxes(group, line.astype(np.intp), low, high)

    def _masses(self, boxes: Boxes) -> Bounds:
        """Bounds on the log of each box's mass."""
        least, most, hidden = self._densities(boxes)
        log_volume = np.log(boxes.high - boxes.low).sum(axis=1)
        return Bounds(least + log_volume, most + log_volume, hidden)

    def _densities(self, boxes: Boxes) -> Bounds:
        margin = _MARGIN * np.spacing(np.abs([boxes.low, boxes.high]))
        margin = np.minimum(margin, (boxes.high - boxes.low) / 2)
        low, high = boxes.low + margin[0], boxes.high - margin[1]
        box = {name: Interval(low[:, [k]], high[:, [k]]) for k, name in enumerate(self._lines)}
        least, most, hidden = self._bounds(box, boxes.group)
        return Bounds(*np.broadcast_arrays(least, most, hidden, boxes.group)[:3])

    def _may_hide_mass(self, group: Indices, ceiling: Floats, hidden: Floats) -> Flags:
        floor = self._proven[group] - self._depth
        return np.asarray((hidden > _UNNOTICED) & (ceiling + np.log(np.minimum(hidden, 1)) > floor))

    def _sides_to_divide(self, boxes: Boxes, ceiling: Floats, hidden: Floats) -> Flags:
        """Those along which the box is unresolved even with the others held at their middles.

        The same call bounds each box's core, and so raises the proven mass.
        """
        count, sides = boxes.low.shape
        if not count:
            return np.zeros((0, sides), bool)
        middle = np.hstack([self._places(boxes, k, _OFF_CENTRE) for k in range(sides)])
        reach = _CORE * np.minimum(middle - boxes.low, boxes.high - middle)
        is_whole = np.vstack([np.zeros(sides), np.eye(sides)])[: 1 + sides * (sides > 1), None] > 0
        low = np.where(is_whole, boxes.low, middle - reach).reshape(-1, sides)
        high = np.where(is_whole, boxes.high, middle + reach).reshape(-1, sides)
        found = self._densities(Boxes(np.tile(boxes.group, len(is_whole)), boxes.line, low, high))
        np.fmax.at(self._proven, boxes.group, found.low[:count] + np.log(2 * reach).sum(axis=1))
        has_room = boxes.high - boxes.low > 16 * np.spacing(np.abs(middle))
        # Where the formula overflows at an extreme, the test of the tails takes over.
        sizes = np.log(np.abs([boxes.low, boxes.high]))
        is_extreme = (np.abs(sizes) > _LOG_EXTREME).all(axis=0) & (sizes[0] * sizes[1] > 0)
        is_extreme &= boxes.low * np.sign(boxes.high) > 0
        core = found.high[:count] + np.log(boxes.high - boxes.low).sum(axis=1)
        is_low = core < self._proven[boxes.group] - self._depth
        has_room[is_extreme.any(axis=1) & ((core > _ABSURD) | is_low & (ceiling > _ABSURD))] = False
        if sides == 1:
            return has_room
        alone = np.minimum(found.hidden[count:].reshape(sides, count).T, 1)
        is_culprit = has_room & (alone > 1e-3 * np.minimum(hidden, 1)[:, None])
        # A box whose core is negligible is rather divided where its bound is loosest.
        slack = np.where(
            has_room, found.high[count:].reshape(sides, count).T - found.high[:count, None], 0
        )
        is_loose = (slack >= slack.max(axis=1, keepdims=True) / 2) & (slack > _LOOSE)
        is_low &= is_loose.any(axis=1)
        is_culprit = np.where(is_low[:, None], is_loose, is_culprit)
        return np.where(is_culprit.any(axis=1, keepdims=True), is_culprit, has_room)

    def _places(self, boxes: Boxes, side: int, fractions: Floats) -> Floats:
        """Even in u, or in asinh u where a side spans orders of magnitude."""
        transform = list(self._lines.values())[side].transform.take(boxes.line[:, [side]])
        low, high = boxes.low[:, [side]], boxes.high[:, [side]]
        start, stop = (
            np.arcsinh(transform.position(x).clip(-LAST_IN_FLOATS, LAST_IN_FLOATS) / 4)
            for x in (low, high)
        )
        inner = transform.point(4 * np.sinh(start + (stop - start) * fractions)).value
        return np.where(stop - start > 1e-3, inner, low + (high - low) * fractions).clip(low, high)

    def _edges(self, boxes: Boxes, side: int, parts: int) -> Floats:
        """At jumps where there are any."""
        low, high = boxes.low[:, side], boxes.high[:, side]
        inner = self._places(boxes, side, np.arange(1, parts) / parts)
        for jumps in self._jumps[list(self._lines)[side]]:
            places = jumps.between(boxes.group, low, high, parts - 1)
            inner = np.where(np.isnan(places), inner, places)
        return np.column_stack([low, inner, high])

    def _divided(self, boxes: Boxes, is_divided: Flags) -> Boxes:
        """Finely while there are few boxes, to save rounds, and coarsely after, to save boxes."""
        count, sides = is_divided.shape
        parts = (16 if count < 100 else 4) if sides == 1 else (4 if count < 300 else 2)
        for side in range(sides):
            edges = self._edges(boxes, side, parts)
            edges[:, 1:] = np.where(is_divided[:, [side]], edges[:, 1:], edges[:, -1:])
            parent, k = np.nonzero(edges[:, 1:] > edges[:, :-1])
            boxes, is_divided = taken(boxes, parent), is_divided[parent]
            boxes.low[:, side], boxes.high[:, side] = edges[parent, k], edges[parent, k + 1]
        return boxes
