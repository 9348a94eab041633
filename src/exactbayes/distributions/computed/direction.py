"""An angle found by quadrature, on the circle cut opposite its mean direction."""

from exactbayes.distributions.base import Circular
from exactbayes.distributions.computed.integrated import Integrated


class Direction(Circular, Integrated):
    """Its marginals were integrated over the turn that `support` gives."""
