"""What the rules over vectors share."""

from abc import abstractmethod
from dataclasses import fields
from typing import Any, Self

import numpy as np

from exactbayes.distributions.batch import Batch
from exactbayes.errors import listed
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.triangles import Dependence
from exactbayes.priors.base import ConjugatePrior, Fault
from exactbayes.statistics.vector_moments import VectorMoments

# No name can hold a backtick, so it can join names in a fault's hyperparameter.
_SEPARATOR = "`"


class VectorPrior(ConjugatePrior[VectorMoments]):
    """A dataclass whose fields may be arrays, compared by value."""

    @abstractmethod
    def with_dist(self, dist: Batch) -> Self | None:
        """The member that is this joint distribution of all the parameters, if there is one."""

    def remedy(self) -> str:
        if any(np.any(x.where) and dependent_names(x.short)[1:] for x in self.faults()):
            return (
                "Drop one of any collinear columns, add rows, or use a proper prior: "
                f"{self.example()}."
            )
        return super().remedy()

    def _values(self: Any) -> list[Any]:
        values = (getattr(self, field.name) for field in fields(self))
        return [(x.shape, (x + 0.0).tobytes()) if isinstance(x, np.ndarray) else x for x in values]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(tuple(self._values()))


def dependence_faults(dependence: Dependence, names: tuple[str, ...], symptom: str) -> list[Fault]:
    """A fault for each set of dependent columns. `symptom` has a place for their names."""
    none: Array = np.zeros(dependence.dependent.shape[:-1], bool)[()]
    faults = []
    for where, columns in dependence.first_sets():
        chosen = [names[k] for k in columns]
        subject = chosen[0] if len(chosen) == 1 else f"a combination of {listed(chosen)}"
        faults.append(Fault(where, _SEPARATOR.join(["", *chosen]), symptom.format(subject)))
    return faults or [Fault(none, _SEPARATOR, "")]


def dependent_names(hyperparameter: str) -> list[str]:
    """The names in one of `dependence_faults`; none for any other fault."""
    return [name for name in hyperparameter.split(_SEPARATOR)[1:] if name]


def element_names(name: str, labels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{name}[{label}]" for label in labels)
