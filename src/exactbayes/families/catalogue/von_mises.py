"""Directions."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy.special import i0e, i1e

from exactbayes.families.base import (
    ConjugateFamily,
    Density,
    Entry,
    JeffreysPrior,
    Slot,
    Values,
)
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.priors.conjugate.von_mises import VonMisesPrior
from exactbayes.statistics import Rows, Term
from exactbayes.statistics.resultants import Resultant

_ANGLE = Domain("in radians, between −2π and 2π", lambda x: abs(x) <= 2 * np.pi, "(-pi, pi)")
# The variance of cos x times κ², in powers of 1 / κ. The direct formula cancels from here on.
_LARGE_KAPPA = 100.0
_VARIANCE_SERIES = (1 / 2, 1 / 4, 3 / 8, 25 / 32, 65 / 32, 3219 / 512, 721 / 32)


class VonMises(ConjugateFamily):
    """`angle ~ VonMises(mu, kappa)`. It is conjugate if the concentration is known."""

    outcome = Slot("x", "a VonMises angle", _ANGLE)
    slots = (
        Slot("mean", "a VonMises direction", _ANGLE, ("mu", "mean"), "alone"),
        Slot("kappa", "a VonMises concentration", POSITIVE, ("kappa",), "alone"),
    )
    is_circular = True
    entries = (
        Entry("VonMises(mu, 2)", "VonMises", "kappa·exp(i·mu) + 2 Σ exp(ix)", "", "1"),
        Entry("VonMises(0, k), VonMises(mu, k)", jeffreys="sqrt(A′(k)), where A = I₁/I₀"),
    )

    def density(self) -> Density:
        # Expanded, an unknown direction needs only two sums.
        cosine = (
            "cos(x) * cos(mu) + sin(x) * sin(mu)" if self.arguments[0].unknown else "cos(x - mu)"
        )
        density = f"exp(kappa * ({cosine})) / (2 * pi * besseli(0, kappa))"
        information = {"mu": "kappa * besseli(1, kappa) / besseli(0, kappa)"}
        return Density(density, "(-pi, pi)", None, information, direction=self.arguments[0].unknown)

    def reduce(self, rows: Rows, values: Values) -> Resultant:
        kappa = values["kappa"]
        # One tangent of the half angle costs less than a sine and a cosine.
        half = np.tan(values["x"] / 2)
        length = 2 * kappa / (1 + half * half)
        log_constant = -kappa - np.log(2 * np.pi * i0e(kappa))
        return Resultant.reduce(rows, length - kappa, length * half, log_constant)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        mean, kappa = (argument.unknown for argument in self.arguments)
        if kappa is None:
            return VonMisesPrior(self.parameters[0])
        return partial(_log_jeffreys, kappa, joint and mean is not None)

    def reference_prior(self, of: str) -> JeffreysPrior:
        """The information is diagonal and free of the direction, so the separate rules give it."""
        return self.jeffreys_prior(False)

    def named(self, statistics: Resultant) -> dict[str, Term]:
        return {"sum_of_cosines": statistics.cosines, "sum_of_sines": statistics.sines}


def _log_jeffreys(kappa: str, with_direction: bool, at: Mapping[str, Array]) -> Array:
    return _log_information(at[kappa], with_direction) / 2


def _log_information(kappa: Array, with_direction: bool) -> Array:
    """The log of the information about the concentration, or of the joint determinant."""
    kappa = np.clip(kappa, 1e-300, 1e300)
    mean_cosine = i1e(kappa) / i0e(kappa)
    direct = 1 - mean_cosine / kappa - mean_cosine**2
    series = np.polynomial.polynomial.polyval(1 / np.maximum(kappa, 1), _VARIANCE_SERIES)
    is_large = kappa >= _LARGE_KAPPA
    own = np.log(np.where(is_large, series, direct)) - 2 * np.log(kappa) * is_large
    return own + np.log(kappa) + np.log(mean_cosine) if with_direction else own
