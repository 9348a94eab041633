"""The product of Gaussian kernels: several readings of one vector, fused."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import joint_shape
from exactbayes.distributions.joint.array_valued import require_axes
from exactbayes.distributions.joint.multivariate_normal import MultivariateNormal
from exactbayes.errors import ImproperPosteriorError, ModelError
from exactbayes.numerics.arrays import Array, blocks, in_threads
from exactbayes.numerics.covariances import (
    Roots,
    asymmetric,
    first_position,
    refuse_indefinite,
    require_few_columns,
    require_symmetric,
    show_position,
)
from exactbayes.numerics.domains import REAL
from exactbayes.numerics.triangles import (
    ROUNDING,
    Dependence,
    Peak,
    applied,
    column_lengths,
    diagonal,
    squared_length,
    times_transpose,
    triangle,
    with_values,
)

# Directions closer than this angle are the same one: eigenvectors are not known much better.
_SAME_DIRECTION = 1e-11
# Matrix entries handled at once: enough for a NumPy call to outlast a handover of the GIL.
_BLOCK_ENTRIES = 1 << 19


def gaussian_product(
    means: ArrayLike, covs: ArrayLike | None = None, *, precisions: ArrayLike | None = None
) -> tuple[MultivariateNormal, Floats]:
    """Πᵢ exp(−½ (x − μᵢ)ᵀ Σᵢ⁻¹ (x − μᵢ)) = c · exp(−½ (x − μ)ᵀ Σ⁻¹ (x − μ)), as (N(μ, Σ), log c).

    Args:
        means: of shape (..., readings, d). Leading axes are a batch.
        covs: of shape (..., readings, d, d). A singular one is exact in some direction.
        precisions: instead of `covs`. A singular one says nothing about some direction.

    >>> fused, log_c = gaussian_product([[0], [2]], [[[1]], [[1]]])
    >>> print(fused, round(log_c, 12))
    MultivariateNormal([1], [[0.5]]) -1.0
    """
    if (covs is None) == (precisions is None):
        raise ModelError("gaussian_product takes either covs or precisions. Give exactly one.")
    name, given = ("precisions", precisions) if covs is None else ("covs", covs)
    readings = _Readings.checked(REAL.require("means", means), name, given)
    count, size = readings.means.shape[-2:]
    spans = blocks(len(readings.means), max(_BLOCK_ENTRIES // (count * size * size), 1))
    mu, cov, misfit = (
        np.concatenate(parts).reshape(readings.batch + parts[0].shape[1:])
        for parts in zip(*in_threads(readings.fused, spans), strict=True)
    )
    if not (np.isfinite(mu).all() and np.isfinite(cov).all()):
        raise ModelError(f"the product is outside the range of floats. Rescale means and {name}.")
    return MultivariateNormal.unchecked(mu, cov), 0.0 - misfit[()] / 2


@dataclass(frozen=True)
class _Readings:
    """The arguments, with the batch flattened to one axis."""

    means: Array
    matrices: Array
    name: str
    batch: tuple[int, ...]

    @classmethod
    def checked(cls, means: Array, name: str, given: Array) -> "_Readings":
        if means.ndim < 2 or 0 in means.shape[-2:]:
            raise ModelError(
                f"means has shape {means.shape}; it must be (..., readings, dimensions), with at "
                "least one of each. Write scalar readings as [[0], [2]]."
            )
        matrices, size = REAL.require(name, given), means.shape[-1]
        require_few_columns("means", size)
        require_axes(name, matrices, size, 2)
        shape = joint_shape(
            f"the readings of means and {name}", [means.shape[:-1], matrices.shape[:-2]]
        )
        return cls(
            np.broadcast_to(means, (*shape, size)).reshape(-1, shape[-1], size),
            np.broadcast_to(matrices, (*shape, size, size)).reshape(-1, shape[-1], size, size),
            name,
            shape[:-1],
        )

    def _unflattened(self) -> Array:
        return self.matrices.reshape(self.batch + self.matrices.shape[1:])

    def _position(self, flat: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(flat, self.batch)))

    def fused(self, span: slice) -> tuple[Array, Array, Array]:
        """The mean, the covariance and −2 log c of each product in the span."""
        # With the batch axis contiguous, each step is one long loop and not many short ones.
        means, matrices = (np.asfortranarray(x[span]) for x in (self.means, self.matrices))
        if asymmetric(matrices).any():
            require_symmetric(self.name, self._unflattened())
        roots, are_covs = Roots.of(matrices), self.name == "covs"
        if roots.indefinite.any():
            product, reading = first_position(roots.indefinite)
            position = (*self._position(span.start + product), reading)
            refuse_indefinite(self.name, self._unflattened(), position)
        soft = roots.whitening if are_covs else roots.root
        # Measuring from the sharpest reading keeps large means from cancelling.
        sharpness = squared_length(soft.mT)
        if are_covs:
            sharpness[diagonal(matrices) == 0] = np.inf
        origin = np.take_along_axis(means, sharpness.argmax(1)[:, None], 1)
        offsets = np.subtract(means, origin, order="F")
        rows = _stacked(soft, offsets)
        upper = triangle(rows)
        peak = Peak.of(upper)
        if not are_covs and roots.singular.any():
            self._require_known(upper[:, :-1, :-1], span.start)
        elif (chosen := np.flatnonzero(roots.singular.any(1))).size:
            units = np.sqrt(diagonal(matrices[chosen]).max(1))
            exact = _stacked(roots.null[chosen], offsets[chosen])
            blur = _stacked(np.abs(roots.null[chosen]), np.abs(means[chosen]))[..., -1] * ROUNDING
            point, basis, clash = _flat_through(exact, blur, np.where(units > 0, units, 1.0))
            self._require_agreement(clash, span.start + chosen)
            for whole, part in zip(peak, _peak_on_flat(rows[chosen], point, basis), strict=True):
                whole[chosen] = part
        return origin[:, 0] + peak.centre, times_transpose(peak.factor), peak.misfit

    def _require_known(self, upper: Array, start: int) -> None:
        sets = Dependence.of(upper, column_lengths(upper), _SAME_DIRECTION).first_sets()
        if sets:
            products, columns = sets[0]
            which = show_position(self._position(start + int(products.argmax())))
            what = (
                f"a combination of coordinates {columns}"
                if columns[1:]
                else f"coordinate {columns[0]}"
            )
            raise ImproperPosteriorError(
                f"no reading in precisions{which} says anything about {what}, so the product has "
                "infinite mass. Add a reading or a prior that does."
            )

    def _require_agreement(self, clash: Array, products: Array) -> None:
        if clash.any():
            first = first_position(clash)[0]
            readings = np.unique(np.flatnonzero(clash[first]) % self.means.shape[1]).tolist()
            which = show_position(self._position(products[first]))
            raise ModelError(
                f"the exact readings {readings} of means{which} contradict each other, so the "
                "product is 0 everywhere. Correct one, or give it some variance in that direction."
            )


def _stacked(rows: Array, means: Array) -> Array:
    """All readings' rows [A | A·mean] as one matrix, in which the reading varies fastest."""
    products, count, size = means.shape
    return with_values(rows, means).reshape(products, count * size, size + 1, order="F")


def _flat_through(exact: Array, blur: Array, units: Array) -> tuple[Array, Array, Array]:
    """A point with Ax = b for the rows [A | b], the free directions, and the rows that it misses.

    The directions are columns, and spare ones are 0. Each b is known to within its `blur`.
    """
    scaled = exact[..., :-1] * units[:, None]
    lengths = np.sqrt(squared_length(scaled))
    lengths[lengths == 0] = 1
    scaled, values = scaled / lengths[..., None], exact[..., -1] / lengths
    left, strengths, right = np.linalg.svd(scaled, full_matrices=False)
    fixed = np.asarray(strengths > _SAME_DIRECTION)
    point = applied(right.mT, np.where(fixed, applied(left.mT, values) / strengths, 0.0))
    slack = (blur / lengths).max(1) + _SAME_DIRECTION * np.abs(point).max(1)
    clash = np.abs(applied(scaled, point) - values) > slack[:, None]
    # A coordinate that the rows fix must get no variance from rounding.
    free = right.mT * ~fixed[:, None]
    free[squared_length(free) < ROUNDING**2] = 0
    return point * units, free * units[..., None], clash


def _peak_on_flat(rows: Array, point: Array, basis: Array) -> Peak:
    """The peak of the rows [A | b] among x = point + basis · t."""
    misses = rows[..., -1] - applied(rows[..., :-1], point)
    size = point.shape[-1]
    spare = np.eye(size, size + 1) * (squared_length(basis.mT) == 0)[..., None]
    peak = Peak.of(triangle(np.concatenate([rows[..., :-1] @ basis, misses[..., None]], -1), spare))
    return Peak(point + applied(basis, peak.centre), basis @ peak.factor, peak.misfit)
