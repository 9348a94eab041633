"""An angle found by quadrature, on the circle cut opposite its mean direction."""

import numpy as np

from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.numerics.arrays import Array

_TURN = 2 * np.pi


class Direction(Integrated):
    """Its density has period 2π. Everything else is of the turn that `support` gives."""

    def turned(self, x: Array) -> Array:
        """The same angles, inside the support."""
        least, most = self._marginals.ends(self._owner)
        turns = np.where((x >= least) & (x <= most), 0, np.floor((x - least) / _TURN))
        return np.where(np.isfinite(x), np.clip(x - _TURN * turns, least, most), x)

    def _log_density(self, x: Array) -> Array:
        return super()._log_density(self.turned(x))
