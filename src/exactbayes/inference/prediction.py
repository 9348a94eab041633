"""A new row: its known values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.data.labels import label_text
from exactbayes.distributions.batch import joint_shape
from exactbayes.errors import ModelError, quote, suggest
from exactbayes.families import Family
from exactbayes.families.base import Values
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Indicator, indicators_in, names_in
from exactbayes.numerics.domains import REAL


@dataclass(frozen=True, eq=False)
class NewRow:
    """What a predictive is of. No two are the same row."""

    values: Values


def known_values(family: Family, known: Mapping[str, ArrayLike], groups: tuple[int, ...]) -> Values:
    """Each role's value, from the columns in its formula or given whole under the role's name."""
    slots = [
        slot
        for slot, argument in zip(family.slots, family.arguments, strict=True)
        if argument.unknown is None or slot.unknown == "scaled"
    ]
    formulas = [family.formulas[slot.role] for slot in slots]
    columns, known = names_in(*formulas), with_indicators(family, indicators_in(*formulas), known)
    accepted = list(dict.fromkeys([*columns, *(slot.role for slot in slots)]))
    for name in known:
        if name not in accepted:
            advice = suggest(name, accepted, "known values")
            raise ModelError(f"the model {family} has no known value {quote(name)}. {advice}")
    given = {name: REAL.require(name, value) for name, value in known.items()}
    joint_shape("the groups and the known values", [groups, *map(np.shape, given.values())])
    values = {}
    for slot in slots:
        formula = family.formulas[slot.role]
        if slot.role in given and slot.role not in columns:
            if clash := given.keys() & set(names_in(formula)):
                raise ModelError(f"give either {slot.role} or {min(clash)}; both set {slot.noun}.")
            values[slot.role] = slot.domain.require(slot.role, given[slot.role])
        elif absent := [name for name in names_in(formula) if name not in given]:
            # The response is what is predicted, so a total that includes it is given whole.
            is_total = family.response in absent and slot.role not in columns
            name = slot.role if is_total else absent[0]
            call = f"{name}=10" if name.isidentifier() else f"**{{{name!r}: 10}}"
            raise ModelError(
                f"a new row of {family} needs its {quote(name)}. Pass it, as in predictive({call})."
            )
        else:
            values[slot.role] = slot.domain.require(str(formula), evaluate(formula, given))
    return values


def with_indicators(
    family: Family, indicators: Sequence[Indicator], known: Mapping[str, ArrayLike]
) -> dict[str, ArrayLike]:
    """Each column of labels becomes the indicators that the formulas hold."""
    found, levels = dict(known), dict(family.levels)
    for column in dict.fromkeys(x.column for x in indicators if x.name not in known):
        own = [x for x in indicators if x.column == column]
        if column not in known:
            raise ModelError(
                f"a new row of {family} needs its {quote(column)}. Pass it, as in "
                f"predictive({column}={own[0].label!r})."
            )
        given = np.asarray(known[column], object)
        labels = np.array([label_text(x) for x in given.flat], object).reshape(given.shape)
        named = levels.get(column, [x.label for x in own])
        for label in set(labels.flat).difference(named):
            if column in levels or label.lower() in map(str.lower, named):
                advice = suggest(label, named, "labels")
                raise ModelError(f"the model has no label {quote(label)} in {column}. {advice}")
        found |= {x.name: 1.0 * (labels == x.label) for x in own}
        if column not in family.columns:
            del found[column]
    return found
