"""From `column ~ Family(arguments)` and a table's column names to a `Family`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from exactbayes.data.header import UNDECODED, Header, fold, matches, position
from exactbayes.data.job import require_column
from exactbayes.errors import ModelError, listed, quote, suggest
from exactbayes.families import CATALOGUE, Argument, Family, Slot
from exactbayes.families.base import Levels
from exactbayes.families.censored import Censored
from exactbayes.families.composed import Composed
from exactbayes.families.regression import SPREAD, Regression
from exactbayes.families.roles import ROLES
from exactbayes.formulas.evaluation import CONSTANTS, evaluate
from exactbayes.formulas.parser import Call, Model, parse_model
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    columns_in,
    indicators_in,
    names_in,
    substitute,
    walk,
)
from exactbayes.inference.indexing import expanded
from exactbayes.inference.slips import absent_columns, require_identified, require_no_slip

Ranges = tuple[tuple[str, Support], ...]

# Until the rows are read, a column with a coefficient for each label has these.
_ANY_LABELS = ("first", "second")


class Given(NamedTuple):
    """What the options of `fit` say about the model's names."""

    ranges: Ranges = ()
    # The names that are surely unknowns, since they have a range or a prior.
    unknowns: frozenset[str] = frozenset()
    levels: Levels = ()
    # With aggregates, the name on the left need not be a column.
    is_aggregated: bool = False


@lru_cache(maxsize=256)
def bind_model(text: str, columns: tuple[str, ...], given: Given = Given()) -> Family:  # noqa: B008
    """A name is known if it is one of the columns, and otherwise an unknown parameter."""
    model = parse_model(text)
    call = model.call
    if call.name not in CATALOGUE:
        advice = suggest(call.name, sorted(CATALOGUE), "families")
        raise ModelError(f"there is no family {quote(call.name)}. {advice}")
    for name in set(columns_in(*model.left)) - CONSTANTS.keys() if not given.is_aggregated else ():
        require_column(name, columns)
    indexed = {x: Name(x).element for x in columns_in(*call.arguments) if x not in columns}
    indices = {name: parts[1] for name, parts in indexed.items() if parts}
    for column in (
        *indices.values(),
        *(x.column for x in indicators_in(*model.left, *call.arguments)),
    ):
        require_column(column, columns)
    levels = tuple({x: dict(given.levels).get(x, _ANY_LABELS) for x in indices.values()}.items())
    expansions = expanded(call.arguments, indices, dict(levels), columns)
    known = (*columns, *(x.name for x in indicators_in(*call.arguments, *expansions.values())))
    family = _family(model, known, expansions, given)
    is_plain = all(type(x) is Name for x in model.left) and not model.is_interval
    if is_plain and not levels and not isinstance(family, Composed):
        return family
    left = None if is_plain or model.is_interval else model.left[0]
    family = replace(family, left=left, levels=levels, notation=str(model))
    if family.left is not None and (model.left[1:] or "x" not in family.formulas):
        raise ModelError(f"{call.name} takes only columns on the left. Compute the column first.")
    if not model.is_interval:
        return family
    ends = [substitute(x, {"inf": Number(np.inf)}) for x in model.left]
    return Censored.of(family, ends=(ends[0], ends[1]))


def _family(
    model: Model, columns: tuple[str, ...], expansions: dict[str, Expression], given: Given
) -> Family:
    """The simplest kind of family that the call fits."""
    call, kind = model.call, CATALOGUE[model.call.name]
    responses = tuple(x.name if type(x) is Name else str(x) for x in model.left)
    responses = (model.observation,) if model.is_interval else responses
    own = kind.from_call(responses, call.replacing(expansions), columns)
    if isinstance(own, Regression) and len(call.positional) == 2:
        _require_own_role(call, SPREAD, own.arguments[-1])
    if own is not None and not (given.ranges and isinstance(own, Regression)):
        _require_ranged(own.parameters, given.ranges, can_narrow=False)
        return own
    if len(responses) > 1:
        raise ModelError(f"{call.name} describes one column, not {len(responses)}. Name just one.")
    matched = _match_slots(kind, call)
    pairs = list(zip(kind.slots, matched, strict=True))
    arguments = [_bind_argument(slot, *x, columns, given) for slot, x in pairs]
    for slot, argument in zip(kind.slots[: len(call.positional)], arguments, strict=False):
        if argument is not None:
            _require_own_role(call, slot, argument)
    plain = [x for x in arguments if x is not None]
    family = kind(responses[0], tuple(plain))
    is_distinct = len(set(family.parameters)) == len(family.parameters)
    if len(plain) < len(arguments) or not is_distinct or expansions or given.ranges:
        formulas = [x for _, x in matched]
        unknowns = [x for x in names_in(*formulas) if x not in columns]
        unknowns = [
            x for x in unknowns if x not in CONSTANTS or x in (*family.parameters, *given.unknowns)
        ]
        require_identified(formulas, unknowns, columns, given.unknowns)
        ranges = {name: x for name in unknowns for x in [_range_of(name, given.ranges)] if x}
        usual = [(slot.usual_keyword(keyword), x) for slot, (keyword, x) in pairs]
        family = Composed.of(
            kind, responses[0], usual, unknowns, expansions, dict(given.ranges) | ranges
        )
        family = replace(family, given_ranges=given.ranges, notation=str(model))
        _require_ranged(family.parameters, given.ranges, can_narrow=True)
        _require_density(family)
    _check_roles(family)
    return family


def _range_of(name: str, ranges: Ranges) -> Support | None:
    """The range of b serves each of b[wool]."""
    return dict(ranges).get((Name(name).element or (name,))[0])


def _require_ranged(parameters: tuple[str, ...], ranges: Ranges, can_narrow: bool) -> None:
    vectors = [(Name(x).element or (x,))[0] for x in parameters]
    for name, _ in ranges:
        if name not in (*parameters, *vectors):
            advice = suggest(name, parameters, "unknowns")
            raise ModelError(f"ranges names {quote(name)}, which is not an unknown. {advice}")
        if not can_narrow:
            raise ModelError(f"{quote(name)} cannot be given a range in this model. Leave it out.")


def _require_density(family: Composed) -> None:
    try:
        family.likelihood  # noqa: B018
    except ModelError:
        raise ModelError(
            f"{family} has only its closed form, so its unknown must be a bare name, with no range."
        ) from None
    for name, support in family.ranges:
        if not support.lower < support.upper:
            raise ModelError(
                f"the range of {quote(name)} holds no value that {family} allows. Give it another."
            )


def bind_to_table(
    text: str, columns: Sequence[str], taken: tuple[str, ...], given: Given
) -> Family:
    """As `bind_model`, where a name may also be a column in another letter case.

    `taken` has the columns that options such as `by` name.
    """
    if isinstance(columns, Header):  # a file can say better why it lacks a column
        model = parse_model(text)
        # Bytes that are not text may hide a column that the model names.
        is_garbled = any(UNDECODED in column for column in columns)
        hidden = [x for x in columns_in(*model.call.arguments) if is_garbled and not x.isascii()]
        left = [] if given.is_aggregated else columns_in(*model.left)
        for name in (*(x for x in left if x not in CONSTANTS), *hidden):
            columns.require(name)
    return _only_reading(text, tuple(columns), taken, given)


@lru_cache(maxsize=256)
def _only_reading(
    text: str, columns: tuple[str, ...], taken: tuple[str, ...], given: Given
) -> Family:
    """Each name that matches only in another letter case is a column or an unknown."""
    model = parse_model(text)
    arguments = columns_in(*model.call.arguments)
    of_labels = [x.column for x in indicators_in(*model.left, *model.call.arguments)]
    of_labels += [parts[1] for x in arguments if (parts := Name(x).element)]
    certain = [x for x in (*columns_in(*model.left), *taken, *of_labels) if matches(x, columns)]
    # In t ~ Uniform(0, T), the column t has its role already.
    claimed = {fold(x) for x in (*certain, *(x for x in arguments if x in columns))}
    loose = [x for x in arguments if fold(x) not in claimed and matches(x, columns)]
    readings: dict[tuple[str, ...], Family] = {}
    refusals = []
    # A long regression has too many subsets, so at most two names are unknown, or all are.
    for count in sorted({0, 1, 2, len(loose)}):
        if () in readings and count == 2 < len(loose):
            continue  # where all may be columns, a second reading frees just one
        for unknown in combinations(loose, count):
            known = dict.fromkeys((*columns, *certain, *(x for x in loose if x not in unknown)))
            try:
                readings[unknown] = bind_model(text, tuple(known), given)
            except ModelError as error:
                refusals.append(error)
            # An unknown inside a formula is a far-fetched reading of a model that is plain without.
            if [isinstance(x, Composed) for x in readings.values()] == [
                False,
                True,
            ] and () in readings:
                del readings[unknown]
            if len(readings) == 2:
                raise _two_readings(readings, columns)
    if not readings:
        raise refusals[0]
    family = readings.popitem()[1]
    unused = [x for x in columns if fold(x) not in claimed | set(map(fold, family.columns))]
    require_no_slip(family, unused, given.unknowns)
    return family


def _two_readings(readings: dict[tuple[str, ...], Family], columns: Sequence[str]) -> ModelError:
    one, other = readings
    spelling = {
        name: quote(columns[position(name, columns)])
        for name in (*one, *other)
        if (name in one) != (name in other)
    }

    def worded(unknown: tuple[str, ...]) -> str:
        roles = [
            f"{quote(name)} is " + ("an unknown" if name in unknown else f"the column {column}")
            for name, column in spelling.items()
        ]
        return listed(roles)

    return ModelError(
        f"the model has two readings, as the table has {listed([*spelling.values()])} in another "
        f"letter case: either {worded(one)}, or {worded(other)}. Write a column exactly as the "
        "table does, and give an unknown another name."
    )


def _match_slots(kind: type[Family], call: Call) -> list[tuple[str, Expression]]:
    forms = [
        " or ".join(f"{keyword}=..." for keyword in slot.keywords)
        if slot.keyword_only
        else slot.keywords[0]
        for slot in kind.slots
    ]
    usage = f"Write {call.name}({', '.join(forms)})."
    allowed = [keyword for slot in kind.slots for keyword in slot.keywords]
    for keyword in call.keywords:
        if keyword not in allowed:
            advice = suggest(keyword, allowed, "arguments")
            raise ModelError(f"{call.name} has no argument {quote(keyword)}. {advice}")
    if len(call.positional) > sum(not slot.keyword_only for slot in kind.slots):
        raise ModelError(f"{call.name} has too many unnamed arguments. {usage}")
    matched = []
    for place, slot in enumerate(kind.slots):
        given = [(k, call.keywords[k]) for k in slot.keywords if k in call.keywords]
        given += [(slot.keywords[0], x) for x in call.positional[place : place + 1]]
        if len(given) != 1:
            choices = " or ".join(slot.keywords)
            raise ModelError(f"{call.name} needs its {choices} exactly once. {usage}")
        matched += given
    return matched


def _require_own_role(call: Call, slot: Slot, argument: Argument) -> None:
    """An unnamed argument has the role of its place, whatever its own name says."""
    if (found := slot.other_role(argument)) is None:
        return
    (name, role), keyword = found, slot.keywords[0]
    own, remedy = ROLES.get(keyword, keyword), f"write {keyword}={argument}"
    keywords = [k for x in CATALOGUE[call.name].slots for k in x.keywords]
    # An exponential's mean is its scale.
    meant = "scale" if (call.name, role) == ("Exponential", "mean") else role
    if other := next((k for k in keywords if ROLES.get(k, k) == meant), None):
        remedy += f"; for the {role}, write {other}={argument}"
    raise ModelError(
        f"{quote(name)} reads as the {role}, but in that place {call.name} takes its {own}. "
        f"If it is the {own}, {remedy}."
    )


def _bind_argument(
    slot: Slot, keyword: str, formula: Expression, columns: Collection[str], given: Given
) -> Argument | None:
    """None if it is more than one unknown, or that times what the slot allows."""
    unknowns = [name for name in names_in(formula) if name not in columns]
    if unknowns and slot.unknown == "never":
        is_trials = slot.role == "n" and slot.keywords[0] == "n" and formula == Name(unknowns[0])
        if is_trials and unknowns[0] in given.unknowns - dict(given.ranges).keys():
            return None
        rule = "must be a number, a column or a formula of columns"
        error = absent_columns(f"{keyword} = {quote(str(formula))} {rule}", unknowns, columns)
        advice = f" If it is unknown, give it a prior by name: {{{unknowns[0]!r}: Discrete(...)}}."
        raise ModelError(f"{error}{advice * is_trials}")
    for node in walk(formula):
        is_equality = isinstance(node, Apply) and node.operator in ("==", "!=")
        if is_equality and (absent := [name for name in names_in(node) if name not in columns]):
            raise ModelError(
                f"{quote(str(node))} compares with {quote(absent[0])}, which is not a column. "
                f'If it is a label, put it in quotes: "{absent[0]}".'
            )
    known = _factor(formula, unknowns[0]) if len(unknowns) == 1 else formula
    if known is None or len(unknowns) > (slot.unknown == "scaled" or known == ONE):
        return None
    if not names_in(known):
        with np.errstate(all="ignore"):
            slot.domain.require(
                f"the model's {keyword}" + " factor" * len(unknowns), evaluate(known, {})
            )
    return Argument(slot.usual_keyword(keyword), unknowns[0] if unknowns else None, known)


def _factor(formula: Expression, unknown: str) -> Expression | None:
    """What multiplies the unknown, if the formula is such a product."""
    match formula:
        case Name(name) if name == unknown:
            return ONE
        case Apply("*", (left, right)) if unknown not in names_in(left):
            return _factor(Apply("*", (right, left)), unknown)
        case Apply("*" | "/", (left, right)) if unknown not in names_in(right):
            inner = _factor(left, unknown)
            if inner == ONE and formula.operator == "*":
                return right
            return None if inner is None else Apply(formula.operator, (inner, right))
    return None


def _check_roles(family: Family) -> None:
    parameters = family.parameters
    if not parameters:
        known = names_in(*(argument.known for argument in family.arguments))
        cause = "every argument is a number"
        if known:
            cause = f"the table has a column {' and a column '.join(map(quote, known))}"
        raise ModelError(
            f"the model {family} has no unknown parameter left: {cause}. "
            "Give the parameter a name that is not a column, such as theta."
        )
    if any(
        x.known == Name(family.response) if slot.is_total else family.response in names_in(x.known)
        for slot, x in zip(family.slots, family.arguments, strict=True)
    ):
        raise ModelError(
            f"the model {family} uses {quote(family.response)} on both sides. "
            "Give the argument another column or a new name."
        )


def surely_known(model: Model) -> tuple[str, ...]:
    """The names that can only be columns, whatever the table has."""
    formulas = list(model.left)
    if (kind := CATALOGUE.get(model.call.name)) is not None:
        with suppress(ModelError):  # `bind_model` words the refusal
            pairs = zip(kind.slots, _match_slots(kind, model.call), strict=True)
            formulas += [x for slot, (_, x) in pairs if slot.unknown == "never"]
    return tuple(x for x in columns_in(*formulas) if x not in CONSTANTS)
