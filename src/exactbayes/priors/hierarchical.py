"""A request for a population that the groups' parameters come from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from exactbayes.errors import ModelError, quote

HIERARCHICAL = "hierarchical"


@dataclass(frozen=True)
class Hierarchical:
    """`prior=` and `hyperprior=` together. `fit` accepts it as a prior."""

    # Such as "p ~ Beta(a, b)", or "hierarchical" for the conjugate one.
    population: str
    hyperprior: Any = None
    # The table's columns, on which a population's mean may depend.
    columns: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def read(cls, given: object) -> Self | None:
        """From itself or a population's text; None from anything else."""
        if not isinstance(given, str):
            return given if isinstance(given, cls) else None
        if given.strip().lower() == HIERARCHICAL:
            return cls(HIERARCHICAL)
        return cls(given) if "~" in given and not given.lstrip().startswith("ByGroup(") else None

    def __hash__(self) -> int:
        return hash(self.population)

    def __str__(self) -> str:
        if self.hyperprior is None:
            return self.population
        if not isinstance(self.hyperprior, Mapping):
            return f"{self.population}; {self.hyperprior}"
        return "; ".join([self.population, *(f"{k} ~ {x}" for k, x in self.hyperprior.items())])


@dataclass(frozen=True)
class NewGroup:
    """Names the origin of `new_group()`: each column's value in each element of the batch."""

    columns: tuple[tuple[str, tuple[Any, ...]], ...]


def with_hyperprior(prior: Any, hyperprior: Any, columns: tuple[str, ...]) -> Any:
    """`prior`, with what it needs to know if it is a population."""
    if (given := Hierarchical.read(prior)) is None:
        if hyperprior is None:
            return prior
        raise ModelError(
            f"a hyperprior is the prior of a population's parameters, and prior = {quote(prior)} "
            "is no population. Pass prior='hierarchical', or one such as 'p ~ Beta(a, b)'."
        )
    hyperprior = given.hyperprior if hyperprior is None else hyperprior
    hyperprior = dict(hyperprior) if isinstance(hyperprior, Mapping) else hyperprior
    return replace(given, hyperprior=hyperprior, columns=given.columns or columns)
