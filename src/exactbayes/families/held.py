"""A family in which some unknowns are held at values, which each row brings like a column."""

from dataclasses import dataclass, replace
from functools import cached_property

from exactbayes.families.base import Family, Wrapper, role_name
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.tree import Expression, Name, substitute


def held_role(name: str) -> str:
    return f"held {name}"


@dataclass(frozen=True, repr=False)
class Held(Wrapper):
    names: tuple[str, ...]

    @cached_property
    def _roles(self) -> dict[str, Expression]:
        return {name: Name(role_name(held_role(name))) for name in self.names}

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(x for x in self.whole.parameters if x not in self.names)

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        return self.whole.formulas | {held_role(name): Name(name) for name in self.names}

    @cached_property
    def likelihood(self) -> Likelihood:
        whole = self.whole.likelihood.replacing(self._roles)
        held = ((role_name(held_role(k)), x) for k, x in whole.parameters if k in self.names)
        return replace(
            whole,
            parameters=tuple(x for x in whole.parameters if x[0] not in self.names),
            constants=(*whole.constants, *held),
            direction=None if whole.direction in self.names else whole.direction,
        )

    def in_unknowns(self, formula: Expression) -> Expression:
        return substitute(self.whole.for_new_rows.in_unknowns(formula), self._roles)

    def survival(self) -> Expression | None:
        tail = self.whole.survival()
        return None if tail is None else substitute(tail, self._roles)

    @property
    def for_new_rows(self) -> Family:
        return self.whole.for_new_rows.holding(self.names)

    @property
    def is_circular(self) -> bool:  # type: ignore[override]
        return self.whole.is_circular

    @property
    def observation(self) -> Expression:
        return self.whole.observation

    def __repr__(self) -> str:
        return repr(self.whole)
