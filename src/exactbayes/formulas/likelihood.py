"""A likelihood as formulas: the density of one observation, and what each name ranges over."""

from collections.abc import Mapping
from dataclasses import dataclass

from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Expression, Name, names_in, substitute


@dataclass(frozen=True)
class Likelihood:
    # The observation's name.
    variable: str
    density: Expression
    # The ends of the observation's support. They may use any other name, and `inf`.
    lower: Expression
    upper: Expression
    integers: bool
    parameters: tuple[tuple[str, Support], ...]
    # Known, though not yet as numbers.
    constants: tuple[tuple[str, Support], ...] = ()
    # A parameter that is an angle, in which the likelihood of any rows is symmetric about one peak.
    direction: str | None = None
    # Each end of a constant's interval that it may equal, as in "[0, inf)".
    closed_ends: tuple[tuple[str, float], ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names."""
        return tuple(name for name, _ in self.parameters)

    @property
    def support_depends_on(self) -> tuple[str, ...]:
        return tuple(name for name in names_in(self.lower, self.upper) if name in self.names)

    def closed_sides(self, name: str) -> tuple[bool, bool]:
        lower, upper, _ = dict(self.parameters + self.constants)[name]
        return (name, lower) in self.closed_ends, (name, upper) in self.closed_ends

    def replacing(self, replacements: Mapping[str, Expression]) -> "Likelihood":
        """Rename the variable or a constant with a `Name`, or fix a constant with a number."""
        renamed = {old: new.name for old, new in replacements.items() if isinstance(new, Name)}
        kept = [x for x in self.constants if x[0] in renamed or x[0] not in replacements]
        return Likelihood(
            renamed.get(self.variable, self.variable),
            substitute(self.density, replacements),
            substitute(self.lower, replacements),
            substitute(self.upper, replacements),
            self.integers,
            self.parameters,
            tuple((renamed.get(name, name), support) for name, support in kept),
            self.direction,
            tuple((renamed.get(x, x), end) for x, end in self.closed_ends if x in dict(kept)),
        )
