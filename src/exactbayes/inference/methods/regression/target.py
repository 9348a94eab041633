"""What weighted points need of one group's posterior, whichever way its modes were found."""

from abc import ABC, abstractmethod

from exactbayes.inference.methods.regression.axes import Axis
from exactbayes.integration.importance.normals import Normals
from exactbayes.integration.importance.sample import Density
from exactbayes.numerics.arrays import Array


class Target(ABC):
    """Vectors have an entry for each axis, and speak of its coefficient ξ."""

    @property
    @abstractmethod
    def axes(self) -> tuple[Axis, ...]: ...

    @property
    @abstractmethod
    def density(self) -> Density: ...

    @property
    @abstractmethod
    def log_constant(self) -> float:
        """What the density lacks of the likelihood times the prior."""

    @property
    @abstractmethod
    def reason(self) -> str | None:
        """Why the posterior is improper, if it is."""

    @abstractmethod
    def normals(self) -> list[Normals]:
        """First guesses, the most promising first. Each covers every mode."""

    @abstractmethod
    def has_power(self, axis: int, order: float, sign: int) -> bool | None:
        """Whether |ξ|^order has a finite mean on this side of 0. None if it cannot be told."""

    @abstractmethod
    def has_exponential(self, tilt: Array) -> bool | None:
        """Whether exp(tilt @ ξ) has a finite mean."""

    @property
    def anchors(self) -> Normals | None:
        """Places with mass that points drawn elsewhere would not lead to."""
        return None

    @property
    def is_rough(self) -> bool:
        """Whether the density has steps, so that a marginal CDF has corners."""
        return False
