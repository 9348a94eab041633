"""A mixture of normals that is close to a posterior.

It has two uses. Points are drawn from it, with a tenth of them spread wider so that no weight is
large (defensive importance sampling; Hesterberg, 1995). And its own probabilities are known in
closed form, so that only its difference from the posterior has to be estimated (a control variate).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from exactbayes.numerics.arrays import Array, blocks
from exactbayes.numerics.special import LOG_TWO_PI

# How much wider than a component the points may be spread, and how often they are.
_WIDTHS, _WIDTH_SHARES = np.array([1, 1.35, 2.2, 5]), np.array([0.9, 0.06, 0.03, 0.01])
# This share of the points goes to components by a low power of their mass, for the far tails.
_TAIL_SHARE, _TAIL_POWER = 0.1, 0.3
_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Normals:
    """Component k is mean[k] + root[k] @ z. Points are as (dimension, point)."""

    share: Array
    mean: Array
    root: Array
    # For a single normal, the third cumulants of z, which make its density an Edgeworth series.
    skew: Array | None = None

    @classmethod
    def single(cls, mean: Array, root: Array, skew: Array | None = None) -> Self:
        return cls(np.ones(1), mean[None], root[None], skew)

    @property
    def dimensions(self) -> int:
        return int(self.mean.shape[1])

    @cached_property
    def centre(self) -> Array:
        return self.mean[self.share.argmax()]

    @cached_property
    def _drawn_share(self) -> Array:
        flatter = self.share**_TAIL_POWER
        return (1 - _TAIL_SHARE) * self.share + _TAIL_SHARE * flatter / flatter.sum()

    @cached_property
    def _inverse(self) -> tuple[Array, Array, Array]:
        """Each root's inverse, that times its mean, and the log of its normalising constant."""
        unit = np.linalg.norm(self.root, axis=2, keepdims=True)
        inverse = np.linalg.inv(self.root / unit) / unit.swapaxes(1, 2)
        log_volume = np.linalg.slogdet(self.root / unit).logabsdet + np.log(unit).sum(axis=(1, 2))
        origin = inverse @ (self.mean - self.centre)[..., None]
        return inverse, origin, -log_volume - self.dimensions * LOG_TWO_PI / 2

    def standardised(self, points: Array) -> Array:
        """As (component, dimension, point)."""
        inverse, origin, _ = self._inverse
        z = inverse.reshape(-1, self.dimensions) @ (points - self.centre[:, None])
        z = z.reshape(self.share.size, self.dimensions, -1)
        z -= origin
        return z

    def log_parts(self, z: Array) -> Array:
        """The log of each component's share times its density."""
        return (np.log(self.share) + self._inverse[2])[:, None] - _squares(z) / 2

    def points(self, uniform: Array, z: Array, is_widened: bool = True) -> Array:
        shares = np.outer(_WIDTH_SHARES, self._drawn_share) if is_widened else self.share
        which = np.searchsorted(np.cumsum(shares)[:-1], uniform)
        width, component = np.divmod(which, self.share.size)
        z = z * _WIDTHS[width]
        if self.share.size == 1:
            return self.mean[0][:, None] + self.root[0] @ z
        order = np.argsort(component.astype(np.int16), kind="stable")
        ends = np.searchsorted(component[order], np.arange(self.share.size + 1))
        found = np.empty(z.shape[::-1])
        for k in np.flatnonzero(np.diff(ends)):
            own = order[ends[k] : ends[k + 1]]
            found[own] = z[:, own].T @ self.root[k].T + self.mean[k]
        return np.ascontiguousarray(found.T)

    def densities(self, points: Array) -> tuple[Array, Array]:
        """The log density of the widened points, and this mixture's density as a multiple of it."""
        log, ratio = np.empty((2, points.shape[1]))
        base = (np.log(self._drawn_share) + self._inverse[2])[:, None]
        factors = _WIDTH_SHARES / _WIDTHS**self.dimensions
        for part in blocks(log.size, max(_CELLS // self.mean.size, 64)):
            z = self.standardised(points[:, part])
            half = _squares(z) / -2
            top = (base + half / _WIDTHS[-1] ** 2).max(axis=0)
            plain, *wider = (np.exp(np.maximum(base - top + half / x**2, -700)) for x in _WIDTHS)
            total = factors @ [x.sum(axis=0) for x in (plain, *wider)]
            log[part] = top + np.log(total)
            ratio[part] = (self.share / self._drawn_share) @ plain / total * self.series(z[0])
        return log, ratio

    def series(self, z: Array) -> Array:
        """The Edgeworth factor on the density, 1 + κ·He₃(z)/6."""
        if self.skew is None:
            return np.ones(z.shape[1])
        cubic = -3 * np.einsum("iik->k", self.skew) @ z
        for slab, own in zip(self.skew, z, strict=True):
            cubic += own * np.einsum("in,in->n", slab @ z, z)
        return 1 + cubic / 6

    def projected(self, rows: Array) -> "Normals":
        """The distribution of `rows` @ point."""
        basis, root = np.linalg.qr((rows @ self.root).swapaxes(1, 2))
        skew = self.skew
        for _ in range(3):
            skew = None if skew is None else np.tensordot(skew, basis[0], (0, 0))
        return Normals(self.share, self.mean @ rows.T, root.swapaxes(1, 2), skew)

    def cdf(self, x: Array) -> Array:
        """In one dimension."""
        root = self.root[:, 0]
        t = (x - self.mean) / np.abs(root)
        found = self.share @ ndtr(t)
        if self.skew is not None:
            skew, t = self.skew.item() * np.sign(root.item()), t[0]
            found -= skew / 6 * (t * t - 1) * np.exp(-(t * t + LOG_TWO_PI) / 2)
        return found


def _squares(z: Array) -> Array:
    return np.einsum("kdn,kdn->kn", z, z)


def joined(parts: list[Normals]) -> Normals:
    """The shares of the parts are masses in one unit."""
    share, mean, root = (
        np.concatenate([getattr(x, name) for x in parts]) for name in ("share", "mean", "root")
    )
    return Normals(np.maximum(share / share.sum(), 1e-200), mean, root)
