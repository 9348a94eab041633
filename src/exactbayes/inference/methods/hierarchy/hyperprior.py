"""The prior of a population's parameters, where the user gives one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from exactbayes.distributions import Continuous, Normal
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.errors import ModelError, listed, quote, suggest
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import Expression, Name, names_in, without_ones
from exactbayes.inference.methods.hierarchy.declaration import Declaration
from exactbayes.priors.density import NamedFactor, PriorDensity
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.parsing.specification import read_single, rule_in

# A third would make every summary take seconds.
MOST_INTEGRATED = 2


@dataclass(frozen=True)
class Hyperprior:
    """Coefficients under flat or normal priors have a closed form. The rest are `integrated`."""

    integrated: DensityPrior
    flat: tuple[str, ...]
    normal: tuple[tuple[str, Normal], ...]
    # Whether the population's spread has Jeffreys's prior too, which depends on the groups.
    has_jeffreys: bool

    def is_proper(self) -> bool:
        return not (self.flat or self.has_jeffreys) and bool(self.integrated.is_proper())

    def __str__(self) -> str:
        parts = [f"{Name(x)} flat" for x in self.flat]
        parts += [f"{Name(name)} ~ {dist!r}" for name, dist in self.normal]
        density, text = self.integrated.density, self.integrated.formula()
        if self.has_jeffreys:
            parts.append("Jeffreys's prior for the spread")
        elif density.functions:
            unnamed = set(self.integrated.names) - {*density.dists, *names_in(density.formula)}
            parts += [*(f"{Name(x)} flat" for x in sorted(unnamed)), text]
        else:
            names = listed([str(Name(x)) for x in self.integrated.names])
            parts.append(f"{names} flat" if text == "1" else f"density proportional to {text}")
        return "; ".join(parts)


def read_hyperprior(given: Any, declaration: Declaration) -> Hyperprior:
    ranges, coefficients = declaration.ranges, declaration.coefficients
    dists: dict[str, Continuous] = {}
    formulas: list[Expression] = []
    has_jeffreys = False
    for name, entry in _entries(without_scipy(given), tuple(ranges)):
        if (rule_in(entry) or "flat") != "flat":
            _require_jeffreys(entry, name, declaration)
            has_jeffreys |= name == declaration.arguments[0].name
            if declaration.shared and name == declaration.shared.name:
                formulas.append(parse_formula(f"1/{Name(str(name))}"))
        elif not isinstance(density := read_single(entry, tuple(ranges)), Batch):
            formulas.append(density)
        elif name is not None and isinstance(density, Continuous):
            dists[name] = density
        else:
            raise ModelError(
                f"the hyperprior {quote(density)} cannot be a density for "
                f"{listed([name] if name else [*ranges])}. Give each its own continuous "
                f"distribution, as in {{{next(iter(ranges))!r}: ...}}."
            )
    closed = [
        x
        for x in coefficients
        if x not in names_in(*formulas) and (x not in dists or type(dists[x]) is Normal)
    ]
    closed = _closed(declaration, closed)
    if len(rest := tuple(x for x in ranges.items() if x[0] not in closed)) > MOST_INTEGRATED:
        raise ModelError(
            f"this hyperprior leaves {listed([name for name, _ in rest])} to quadrature, which "
            f"takes {MOST_INTEGRATED} here. Give the coefficients flat or Normal priors."
        )
    named = [NamedFactor(name, x) for name, x in dists.items() if name not in closed]
    joint = PriorDensity.of(rest, [*named, *formulas])
    shown = [f"{Name(x.name)} ~ {x.dist!r}" for x in named] + [str(without_ones(joint.formula))]
    return Hyperprior(
        DensityPrior(joint, "; ".join(x for x in shown if x != "1")),
        tuple(x for x in closed if x not in dists),
        tuple((x, dist) for x in closed if isinstance(dist := dists.get(x), Normal)),
        has_jeffreys,
    )


def integrated_by_default(declaration: Declaration) -> tuple[str, ...]:
    closed = _closed(declaration, list(declaration.coefficients))
    return tuple(x for x in declaration.ranges if x not in closed)


def _closed(declaration: Declaration, candidates: list[str]) -> list[str]:
    """The integrator needs one unknown at least."""
    return [] if declaration.link else candidates[: len(declaration.ranges) - 1]


def _entries(given: Any, names: tuple[str, ...]) -> list[tuple[str | None, Any]]:
    """Each with the name that it is for, unless it is one formula for several."""
    if not isinstance(given, Mapping):
        if isinstance(given, str) and "~" in given:
            raise ModelError(
                f"the hyperprior {quote(given)} has a ~. Map each unknown to its distribution, as "
                f"in {dict.fromkeys(names, '...')}, or --hyperprior {names[-1]}=... for each."
            )
        if rule_in(given) == "jeffreys" and len(names) > 1:
            raise ModelError(
                "there is no joint Jeffreys prior for a population. For a normal one, use "
                "hyperprior='independence-jeffreys'; or leave it out for the default."
            )
        return [(x, given) for x in names] if rule_in(given) or not names[1:] else [(None, given)]
    for name in given:
        if name not in names:
            advice = suggest(str(name), names, "parameters")
            raise ModelError(
                f"the hyperprior names {quote(name)}, which the population lacks. {advice}"
            )
    if lacking := [x for x in names if x not in given]:
        raise ModelError(
            f"the hyperprior has no entry for {quote(lacking[0])}; it needs one for each of "
            f"{listed(names)}. Add one, such as {{{lacking[0]!r}: 'flat'}}."
        )
    return [(x, given[x]) for x in names]


def _require_jeffreys(entry: str, name: str | None, declaration: Declaration) -> None:
    is_normal = declaration.kind == "Normal" and not declaration.link
    is_known = is_normal and not (declaration.shared and name == declaration.arguments[0].name)
    if not (is_known and (rule_in(entry) or "").endswith(("jeffreys", "reference"))):
        raise ModelError(
            f"the rule {quote(entry)} gives no hyperprior for {quote(name)} in {declaration.text}. "
            "Give a distribution or a formula, or leave the hyperprior out for the default."
        )
