"""Formulas of a posterior's parameters, as distributions and as events."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.atoms import Discrete, has_atoms
from exactbayes.errors import ModelError, quote, suggest
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import (
    COMPARISONS,
    Apply,
    Expression,
    Name,
    Number,
    indicators_in,
    names_in,
    substitute,
)
from exactbayes.inference.methods.base import Solution
from exactbayes.numerics.arrays import Array

if TYPE_CHECKING:
    from exactbayes.inference.fit_state import FitState

Of: TypeAlias = str | Sequence[str] | None

# Clear of the rounding within which a Discrete takes two values for one.
_BESIDE_ATOM = 3e-13


def read_formula(state: "FitState", text: str, across_groups: bool = False) -> Expression:
    """With `across_groups`, it may name one group's parameter, as in p[B]."""
    if not isinstance(text, str):
        raise ModelError(
            f"{quote(text)} is not text. Name a parameter, or write a formula of them, as in "
            f"{str(Name(state.solution.component_names()[0]))!r}."
        )
    components = _names(state.solution, state.family.parameters)
    if text in components:
        return Name(text)
    if text in state.groups and text not in state.family.parameters:
        raise ModelError(
            f"the model has no parameter {quote(text)}. "
            f"For that group, write post.group({quote(text)})."
        )
    formula = parse_formula(text)
    # cov[x, y] is cov[x,y].
    tight = {x: Name(y) for x in names_in(formula) if (y := x.replace(", ", ",")) in components}
    formula = substitute(formula, {x: y for x, y in tight.items() if x not in components})
    if "pi" not in components:
        formula = substitute(formula, {"pi": Number(np.pi)})
    for name in names_in(formula):
        if name in components or (across_groups and _in_group(state, name)):
            continue
        advice = suggest(name, components, "parameters")
        if name in state.family.parameters:
            first = next(x for x in components if x.startswith(f"{name}["))
            advice = f"It has several elements; name one, as in {Name(first)}."
        elif name in state.family.columns or indicators_in(formula):
            advice = "A column has no one value here; write a number in its place."
        elif name in state.method.hyperparameters:
            advice = f"It is the population's, so ask post.population[{quote(name)}]."
        elif _in_group(state, name):
            advice = (
                "That is one group's, so ask post[formula] or probability(), not for each group."
            )
        raise ModelError(f"the model has no parameter {quote(name)}. {advice}")
    if not names_in(formula):
        raise ModelError(
            f"{quote(text)} holds no parameter. {suggest('', components, 'parameters')}"
        )
    if 0 < sum(x in components for x in names_in(formula)) < len(names_in(formula)):
        raise ModelError(
            f"{quote(text)} names a group for some parameters and not others. Name one for each."
        )
    return formula


def _names(solution: Solution, parameters: Sequence[str]) -> list[str]:
    """The components, and the elements off the diagonal of a matrix, which only draws give."""
    found = list(solution.component_names())
    for name in set(parameters) - set(found):
        if len(square := solution.element_names(name, 2)) > 1 and square[0] in found:
            found += square
        elif not square:  # It is shared by the groups, and so is not listed for each.
            found.append(name)
    return list(dict.fromkeys(found))


def _in_group(state: "FitState", name: str) -> tuple[str, int] | None:
    """The parameter and the place of the group that a name such as p[B] means."""
    parts = Name(name).element
    if parts is None or parts[0] not in state.solution.component_names():
        return None
    label = [x.strip() for x in parts[1].split(",")] if len(state.by) > 1 else [parts[1]]
    keys = (x if len(state.by) > 1 else (x,) for x in state.groups)
    return next(((parts[0], k) for k, key in enumerate(keys) if list(map(str, key)) == label), None)


def distribution_of(solution: Solution, formula: Expression, label: str = "") -> Distribution:
    """For each group. It is meaningless for one that is improper."""
    from exactbayes.inference.functions.closed_forms import of_independent
    from exactbayes.inference.functions.sampled import Sampled

    label, names = label or str(formula), names_in(formula)
    are_components = set(names) <= set(solution.component_names())
    with np.errstate(all="ignore"):
        if are_components and isinstance(formula, Name):
            return solution.components()[formula.name]
        if are_components and (found := solution.of_formula(formula)) is not None:
            return found
        every = solution.components() | ({} if are_components else solution.marginals())
        dists = {name: x for name, x in every.items() if name in names}
        if len(names) == 1 and (found := of_independent(label, formula, dists)) is not None:
            return found
        values = _at_draws(solution, formula, label, {x: (x, slice(None)) for x in names})
        return Sampled.of(label, formula, values, dists, np.shape(solution.is_proper()))


def _at_draws(
    solution: Solution,
    formula: Expression,
    label: str,
    places: Mapping[str, tuple[str, int | slice]],
) -> Array:
    """The formula at joint draws. Each of its names is a component, in some of the groups."""
    from exactbayes.inference.functions.sampled import values_at_draws

    def draws(count: int, rng: np.random.Generator) -> dict[str, Array]:
        by_component = solution.component_draws(count, rng)
        return {name: by_component[x].reshape(count, -1)[:, k] for name, (x, k) in places.items()}

    width = np.size(solution.is_proper()) * len(solution.component_names())
    return values_at_draws(label, formula, draws, width)


def across_groups(state: "FitState", formula: Expression) -> Distribution:
    """One distribution, of a formula whose names are parameters of single groups."""
    from exactbayes.inference.functions.closed_forms import of_independent
    from exactbayes.inference.functions.sampled import Sampled

    label = str(formula)
    places = {name: x for name in names_in(formula) if (x := _in_group(state, name))}
    groups = np.unique([k for _, k in places.values()])
    if groups.size > 1 and state.overdispersed[groups].any():
        raise ModelError(
            f"{label} compares groups whose rows vary more than the model allows, so its "
            "distribution would be too narrow. Use compare(), which widens them."
        )
    state = state.take(groups)
    places = {name: (x, int(np.searchsorted(groups, k))) for name, (x, k) in places.items()}
    solution = state.proper_solution
    if groups.size == 1:
        own = substitute(formula, {name: Name(x) for name, (x, _) in places.items()})
        return distribution_of(solution, own, label)[next(iter(places.values()))[1]]
    dists = {name: solution.components()[x][k] for name, (x, k) in places.items()}
    are_independent = groups.size == len(places) and not state.method.pools_groups
    with np.errstate(all="ignore"):
        match formula:
            case Apply("-", (Name(one), Name(other))) if solution.ties_groups:
                if found := solution.difference(places[one][1], places[other][1], label):
                    return found
        if are_independent and (found := of_independent(label, formula, dists)) is not None:
            return found
        return Sampled.of(label, formula, _at_draws(solution, formula, label, places), dists, ())


def asked(state: "FitState", formula: Expression) -> Distribution:
    if names_in(formula)[0] not in _names(state.solution, state.family.parameters):
        return across_groups(state, formula)
    return distribution_of(state.proper_solution, formula)


def read_quantity(state: "FitState", text: str, across_groups: bool = False) -> Expression:
    """A formula that is not an event."""
    formula = read_formula(state, text, across_groups)
    if _conditions(formula):
        raise ModelError(
            f"{quote(text)} is true or false, so it has a probability and no interval. "
            f"Write post.probability({quote(text)})."
        )
    return formula


def _conditions(node: Expression) -> list[Apply]:
    """The comparisons that must all hold. None at all if it is not such a product."""
    match node:
        case Apply(operator, _) if operator in COMPARISONS:
            return [node]
        case Apply("*", operands) if all(parts := [_conditions(x) for x in operands]):
            return [x for part in parts for x in part]
    return []


def probability(state: "FitState", text: str) -> Array:
    formula = read_formula(state, text, across_groups=True)
    if not (conditions := _conditions(formula)):
        raise ModelError(
            f"{quote(text)} is not a comparison. Write one, as in {quote(f'{text} > 0')}, or "
            "multiply several for the chance that all of them hold."
        )
    of = partial(asked, state)
    # Bounds on one quantity need only its CDF.
    sides = [[x for x in c.operands if names_in(x)] for c in conditions]
    if len(sides[0]) == 1 and all(x == sides[0] for x in sides):
        return _between(of(sides[0][0]), conditions)
    if any(c.operands[0] == c.operands[1] for c in conditions) or not all(sides):
        raise ModelError(
            f"{quote(text)} has a comparison that no parameter can change. Check both its sides."
        )
    if len(conditions) == 1:
        gap = Apply("-", conditions[0].operands)
        return _between(of(gap), [Apply(conditions[0].operator, (gap, Number(0.0)))])
    return np.asarray(of(formula).ccdf(0.5))[()]


def _between(dist: Distribution, conditions: list[Apply]) -> Array:
    """The probability of low < X ≤ high, where a strict bound moves to just below any atom."""
    low, high, excluded = -np.inf, np.inf, set()
    for condition in conditions:
        (left, right), operator = condition.operands, condition.operator
        if not names_in(left):
            right, operator = left, operator.translate(str.maketrans("<>", "><"))
        bound = float(evaluate(right, {}))
        before = bound - (_BESIDE_ATOM * abs(bound) if has_atoms(dist) else 0)
        before = np.nextafter(before, -np.inf)
        low = max(low, {">": bound, ">=": before, "==": before}.get(operator, low))
        high = min(high, {"<": before, "<=": bound, "==": bound}.get(operator, high))
        if operator == "!=":
            excluded.add((before, bound))

    def mass(low: float, high: float) -> Array:
        if low == -np.inf or high == np.inf:
            return dist.cdf(high) if low == -np.inf else dist.ccdf(low)
        below, above = dist.cdf(high) - dist.cdf(low), dist.ccdf(low) - dist.ccdf(high)
        return np.where(dist.cdf(low) < 0.5, below, above)

    if any(x.operator == "==" for x in conditions) and has_atoms(dist) and low < high:
        return cast(Discrete, dist).pmf(high)
    holes = (mass(*x) for x in excluded if low < x[1] <= high)
    return np.maximum(mass(low, max(low, high)) - sum(holes), 0)[()]
