"""A formula along one random variable, cut into the pieces on which it is monotone.

On each piece the formula equals t at one place at most, so P(formula ≤ t) is a sum of differences
of the variable's CDF. The cuts are the places where the slope changes sign, and the zeros of the
parts that make a pole, a kink or a jump. They are found on a grid, and then to the last float.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from exactbayes.distributions import Distribution
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.errors import AccuracyError
from exactbayes.formulas.derivatives import derivative
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.kinks import corners
from exactbayes.formulas.tree import ONE, Apply, Expression, Number, names_in, walk
from exactbayes.inference.functions.variables import members
from exactbayes.integration.transforms import LAST_IN_FLOATS, Transform
from exactbayes.numerics.arrays import Flags, Floats, Indices
from exactbayes.numerics.roots import solve_increasing
from exactbayes.numerics.zoom import first_change

# In widths from the median: an eighth apart there, and reaching as far as floats go.
_GRID = np.sinh(np.linspace(-7.2, 7.2, 121) + 0.013)
# With more turns than this in reach of the mass, the grid may have missed some.
_MOST_CUTS = 12
# Values that differ by less than this share are equal but for rounding.
_ROUNDING = 1e-13
# A part of the range that holds less than this may be left undefined, or have no density.
NEGLIGIBLE = 1e-10
# The two distances, in widths, at which the formula is compared to tell the order of a pole.
_NEAR_POLE = np.array([1e-4, 1e-7])
_FARTHEST_POLE = 1e15
# In widths. Farther out, a square or a cube inside the formula could overflow and change its value.
_FARTHEST = 1e60
# The tail to which a named distribution is followed, and that for one by quadrature.
_FAINTEST_TAILS = (1e-40, 1e-16)


def singular_parts(formula: Expression) -> Iterator[Expression]:
    """The formula is smooth wherever none of these is 0."""
    yield from (part for part, _ in corners(formula))
    for node in walk(formula):
        match node:
            case Apply("**", (_, Number(power))) if power >= 0 and power % 1 == 0:
                pass
            case Apply("log" | "sqrt" | "**" | "gamma", (part, *_)) | Apply("/", (_, part)):
                yield part
            case Apply("logit", (part,)):
                yield from (part, Apply("-", (ONE, part)))
            case Apply("tan", (part,)):
                yield Apply("cos", (part,))


class Pieces:
    """A line for each member of `dist`, along which the other names have their `fixed` values.

    Arrays are as (line, piece), and a line with fewer pieces than others ends in empty ones.
    """

    def __init__(
        self,
        formula: Expression,
        name: str,
        fixed: Mapping[str, Floats],
        dist: Distribution,
        lines: int,
    ) -> None:
        self.formula, self._name, self._fixed, self._dist = formula, name, fixed, dist
        self._slope, self._every = derivative(formula, name), np.arange(lines)
        low, high, lower, self.median, upper = (
            np.broadcast_to(x, lines)
            for x in (*dist.support(), *dist.icdf(ndtr(np.array([[-1.0], [0], [1]]))))
        )
        self._unit = (upper - lower) / 2
        self._transform = Transform(low, high, self.median, self._unit)
        self._centre = self._transform.position(self.median).clip(-LAST_IN_FLOATS, LAST_IN_FLOATS)
        spread = self._transform.position(upper) - self._transform.position(lower)
        self._width = np.where((spread > 0) & (spread < np.inf), spread / 2, 1)

        grid = self.places(self._every, _GRID)
        self.cuts = self._cuts(grid)
        self.edges = np.column_stack([low, np.fmin(self.cuts, high[:, None]), high])
        margin = _ROUNDING * (np.abs(self.cuts) + self._unit[:, None])
        # Just inside each piece, so that a pole or a jump is seen from the right side.
        starts = np.fmin(np.column_stack([grid[:, 0], self.cuts + margin]), grid[:, -1:])
        stops = np.fmin(np.column_stack([self.cuts - margin, grid[:, -1]]), grid[:, -1:])
        self._extremes = np.hstack([starts, stops])
        # Beyond the mass, a formula's parts may overflow and give it any value.
        self.faintest = _FAINTEST_TAILS[isinstance(dist, Integrated)]
        ends = dist.icdf(self.faintest), dist.iccdf(self.faintest)
        least, most = (np.broadcast_to(x, lines)[:, None] for x in ends)
        self._starts, self._stops = starts.clip(least, most), stops.clip(least, most)
        self._at_starts, self._at_stops = (self.value(x) for x in (self._starts, self._stops))

    def value(self, y: Floats, line: Indices | None = None, of: Expression | None = None) -> Floats:
        """y has a row for each line."""
        line = (self._every if line is None else line).reshape(-1, *[1] * (y.ndim - 1))
        values = {name: x[line] for name, x in self._fixed.items()} | {self._name: y}
        return np.broadcast_to(evaluate(of or self.formula, values), y.shape)

    def places(self, line: Indices, widths: Floats) -> Floats:
        """So many widths from each line's median, on a scale that has no ends."""
        u, transform = (
            self._centre[line, None] + self._width[line, None] * widths,
            self._transform.take(line[:, None]),
        )
        y = transform.point(u.clip(-LAST_IN_FLOATS, LAST_IN_FLOATS))
        low, high = transform.low, transform.high
        inside = y.value.clip(np.nextafter(low, high), np.nextafter(high, low))
        reach = np.fmin(_FARTHEST * (self._unit + np.abs(self.median))[line, None], 1e300)
        return np.asarray(inside.clip(-reach, reach))

    def _cuts(self, grid: Floats) -> Floats:
        """Sorted, with NaN for padding."""
        values = self.value(grid)
        is_moving = np.abs(np.gradient(values, axis=1)) > _ROUNDING * np.abs(values)
        parts = (x for x in singular_parts(self.formula) if self._name in names_in(x))
        found = [self._changes(grid, part, np.ones((), bool)) for part in dict.fromkeys(parts)]
        found.append(self._changes(grid, self._slope, is_moving))
        # Overflow may leave it undefined far out, where no part is 0.
        found.append(self._changes(grid, None, np.ones((), bool)))
        line, place = map(np.concatenate, zip(*found, strict=True))
        # Turns where there is no mass to speak of do not count toward the limit.
        is_near = np.abs(place - self.median[line]) < 6 * self._unit[line]
        if np.bincount(line[is_near]).max(initial=0) > _MOST_CUTS:
            raise AccuracyError(
                "the formula turns too often for its distribution to be certified. "
                "Apply it to the draws of sample()."
            )
        order = np.lexsort((place, line))
        line, place = line[order], place[order]
        rank = np.arange(line.size) - np.searchsorted(line, line)
        cuts = np.full((self._every.size, rank.max(initial=-1) + 1), np.nan)
        cuts[line, rank] = place
        return cuts

    def _changes(
        self, grid: Floats, part: Expression | None, is_trusted: Flags
    ) -> tuple[Indices, Floats]:
        """The lines and places where a part changes sign, or the formula becomes undefined."""

        def level(y: Floats, line: Indices) -> Floats:
            found = self.value(y, line, part)
            return np.isnan(found) - 0.5 if part is None else found

        levels = level(grid, self._every)
        is_known = is_trusted & ((levels > 0) | (levels < 0))
        last = np.maximum.accumulate(np.where(is_known, np.arange(_GRID.size), -1), axis=1)[:, :-1]
        is_above = levels > 0
        was_above = np.take_along_axis(is_above, last, axis=1)
        line, k = np.nonzero(is_known[:, 1:] & (last >= 0) & (is_above[:, 1:] != was_above))
        if not line.size:
            return line, np.empty(0)
        start, transform = was_above[line, k, None], self._transform.take(line[:, None])
        # First on the scale of the grid, on which one step may span many powers of ten.
        ends = transform.position(np.column_stack([grid[line, last[line, k]], grid[line, k + 1]]))
        _, high = first_change(
            lambda u: (level(transform.point(u).value, line) > 0) != start, *ends.T
        )
        return line, transform.point(high[:, None]).value[:, 0]

    def _mass(self, line: Indices, low: Floats, high: Floats) -> Floats:
        """From the nearer tail, so that a small mass keeps its digits."""
        found, is_upper = (
            np.zeros(line.size),
            (low > self.median[line])
            | ((high >= self._transform.high[line]) & (low > self._transform.low[line])),
        )
        for upper, near, far in ((False, high, low), (True, low, high)):
            end = (self._transform.high if upper else self._transform.low)[line]
            own = (is_upper == upper) & (low < high)
            for sign, y, k in ((1, near, own), (-1, far, own & (far != end))):
                if k.any():
                    found[k] += sign * members(self._dist, line[k])._tails(upper, y[k])
        return np.maximum(found, 0)

    def _mass_where(self, flags: Flags) -> Floats:
        line, piece = np.nonzero(flags)
        mass = self._mass(line, self.edges[line, piece], self.edges[line, piece + 1])
        return np.asarray(np.bincount(line, mass, self._every.size), float)

    @cached_property
    def undefined(self) -> Floats:
        """For each line, the probability that the formula has no value."""
        return self._mass_where(np.isnan(self._at_starts + 0 * np.sign(self._at_stops)))

    @cached_property
    def flat(self) -> Floats:
        """For each line, the probability of the pieces on which the formula is constant."""
        return self._mass_where(self._at_starts == self._at_stops)

    @cached_property
    def direction(self) -> Floats:
        """1 or −1 for a line on which the formula is monotone throughout, and otherwise 0."""
        is_kept = self._stops > self._starts
        rise = np.where(is_kept, self._at_stops - self._at_starts, 0).sum(axis=1)
        return np.where(is_kept.sum(axis=1) == 1, np.sign(np.nan_to_num(rise)), 0.0)

    def at_ends(self) -> Floats:
        """The values at which each line's density may have a pole, a kink or a jump."""
        return np.hstack([self.value(self.cuts), self.value(self.edges[:, [0, -1]])])

    def range(self) -> tuple[Floats, Floats]:
        at_ends = self.value(self.edges[:, [0, -1]])
        values = np.hstack([self.value(self._extremes), at_ends])
        negative, positive = self.poles()
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        return np.where(negative > 0, -np.inf, low), np.where(positive > 0, np.inf, high)

    def poles(self) -> Floats:
        """As (sign, line), the greatest q for which the formula is like ±distance**-q at a cut."""
        distance = np.fmax(self._unit[:, None], 1e-4 * np.abs(self.cuts))
        # Far out, a cut is more likely to be where the formula overflows.
        distance[
            np.abs(self.cuts - self.median[:, None]) > _FARTHEST_POLE * self._unit[:, None]
        ] = np.nan
        found = np.zeros((2, self._every.size))
        for side in (-1, 1):
            far, near = (self.value(self.cuts + side * x * distance) for x in _NEAR_POLE)
            order = np.log(np.abs(near / far)) / np.log(_NEAR_POLE[0] / _NEAR_POLE[1])
            order[np.isinf(near) & (np.abs(far) > 1e30) & (np.abs(far) < 1e300)] = np.inf
            for k, has_sign in enumerate((near < 0, near > 0)):
                own = np.where(has_sign & (order > 0.03), order, 0).max(axis=1, initial=0)
                found[k] = np.maximum(found[k], own)
        return found

    def tail(self, upper: Flags, line: Indices, t: Floats) -> tuple[Floats, Floats]:
        """P(formula > t) or P(formula ≤ t) for each entry, and the density at t."""
        at_starts, at_stops = self._at_starts[line], self._at_stops[line]
        starts_in, stops_in = ((x > t[:, None]) == upper[:, None] for x in (at_starts, at_stops))
        is_defined = ~(np.isnan(at_starts) | np.isnan(at_stops))
        entry, piece = np.nonzero((starts_in | stops_in) & is_defined)
        own, starts_in, stops_in = line[entry], starts_in[entry, piece], stops_in[entry, piece]
        low, high = self.edges[own, piece], self.edges[own, piece + 1]
        density = np.zeros(entry.size)
        if (k := np.flatnonzero(starts_in != stops_in)).size:
            root = self._root(own[k], piece[k], t[entry[k]])
            low[k], high[k] = np.where(starts_in[k], [low[k], root], [root, high[k]])
            log = members(self._dist, own[k]).log_density(root)
            density[k] = np.exp(log) / np.abs(self.value(root, own[k], self._slope))
        mass = self._mass(own, low, high)
        density[np.isnan(density)] = 0
        tail, total = (np.asarray(np.bincount(entry, x, line.size), float) for x in (mass, density))
        return tail, total

    def _root(self, line: Indices, piece: Indices, t: Floats) -> Floats:
        transform = self._transform.take(line)
        starts, stops = self._starts[line, piece], self._stops[line, piece]
        low, high = transform.position(starts), transform.position(stops)
        sign = np.where(self._at_stops[line, piece] > t, 1, -1)
        # Newton's method is quick on a steep formula only after a log, which asinh gives both ways.
        size = np.maximum(np.abs(t), 1e-300)

        def mismatch(u: Floats, k: Indices) -> tuple[Floats, Floats]:
            point, log_jacobian = transform.take(k).point_and_jacobian(u)
            value = self.value(point.value, line[k])
            slope = self.value(point.value, line[k], self._slope) * np.exp(log_jacobian)
            gap = (value - t[k]) / size[k]
            # On a level stretch at t, the root is where the formula first exceeds it.
            gap = np.where(np.abs(gap) > 0, gap, -1e-300)
            return sign[k] * np.arcsinh(gap), sign[k] * slope / np.hypot(size[k], value - t[k])

        centre = self._centre[line]
        inset = np.minimum(self._width[line], (high - low) / 2)
        start, scale = centre.clip(low + inset, high - inset), 1e-2 * inset
        u = solve_increasing(mismatch, start, scale, np.arange(line.size), bounds=(low, high))
        return np.asarray(transform.point(u).value.clip(starts, stops))
