"""From `column ~ Family(arguments)` and a table's column names to a `Family`."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from exactbayes.data.header import UNDECODED, Header, fold, matches, position
from exactbayes.data.job import require_column
from exactbayes.errors import ModelError, closest, listed, quote, suggest
from exactbayes.families import CATALOGUE, Argument, Family, Slot
from exactbayes.families.regression import SPREAD, Regression
from exactbayes.families.roles import ROLES
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import ARITHMETIC
from exactbayes.formulas.parser import Call, parse_model
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, names_in, walk

# What every engine can compute from columns.
_ALLOWED = (*ARITHMETIC, "exp", "log", "sqrt", "abs")


@lru_cache(maxsize=256)
def bind_model(text: str, columns: tuple[str, ...]) -> Family:
    """A name is known if it is one of the columns, and otherwise an unknown parameter."""
    responses, call = parse_model(text)
    if call.name not in CATALOGUE:
        advice = suggest(call.name, sorted(CATALOGUE), "families")
        raise ModelError(f"there is no family {quote(call.name)}. {advice}")
    for response in responses:
        require_column(response, columns)
    kind = CATALOGUE[call.name]
    if (own := kind.from_call(responses, call, columns)) is not None:
        if isinstance(own, Regression) and len(call.positional) == 2:
            _require_own_role(call, SPREAD, own.arguments[-1])
        return own
    if len(responses) > 1:
        raise ModelError(f"{call.name} describes one column, not {len(responses)}. Name just one.")
    arguments = tuple(
        _bind_argument(slot, keyword, formula, columns)
        for slot, (keyword, formula) in zip(kind.slots, _match_slots(kind, call), strict=True)
    )
    for slot, argument in zip(kind.slots[: len(call.positional)], arguments, strict=False):
        _require_own_role(call, slot, argument)
    family = kind(responses[0], arguments)
    _check_roles(family)
    return family


def bind_to_table(text: str, columns: Sequence[str], taken: tuple[str, ...]) -> Family:
    """As `bind_model`, where a name may also be a column in another letter case.

    `taken` has the columns that options such as `by` name.
    """
    if isinstance(columns, Header):  # a file can say better why it lacks a column
        responses, call = parse_model(text)
        # Bytes that are not text may hide a column that the model names.
        is_garbled = any(UNDECODED in column for column in columns)
        hidden = [x for x in _argument_names(call) if is_garbled and not x.isascii()]
        for name in (*responses, *hidden):
            columns.require(name)
    return _only_reading(text, tuple(columns), taken)


def _argument_names(call: Call) -> Sequence[str]:
    return names_in(*call.positional, *call.keywords.values())


@lru_cache(maxsize=256)
def _only_reading(text: str, columns: tuple[str, ...], taken: tuple[str, ...]) -> Family:
    """Each name that matches only in another letter case is a column or an unknown."""
    responses, call = parse_model(text)
    arguments = _argument_names(call)
    certain = [x for x in (*responses, *taken) if matches(x, columns)]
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
                readings[unknown] = bind_model(text, tuple(known))
            except ModelError as error:
                refusals.append(error)
            if len(readings) == 2:
                raise _two_readings(readings, columns)
    if not readings:
        raise refusals[0]
    return readings.popitem()[1]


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
    slot: Slot, keyword: str, formula: Expression, columns: Collection[str]
) -> Argument:
    for node in walk(formula):
        if isinstance(node, Apply) and node.operator not in _ALLOWED:
            raise ModelError(
                f"{keyword} = {quote(str(formula))} uses {node.operator}; an argument may use "
                "only arithmetic, exp, log, sqrt and abs. Compute it as a column first."
            )
    unknowns = [name for name in names_in(formula) if name not in columns]
    known = _factor(formula, unknowns[0]) if len(unknowns) == 1 else formula
    allowed = {"never": 0, "alone": int(known == ONE), "scaled": 1}[slot.unknown]
    if known is None or len(unknowns) > allowed:
        raise _misplaced_unknown(slot, keyword, formula, unknowns, columns)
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


def _misplaced_unknown(
    slot: Slot, keyword: str, formula: Expression, unknowns: list[str], columns: Collection[str]
) -> ModelError:
    rule = {
        "never": "a number, a column or a formula of columns",
        "alone": "one unknown parameter on its own",
        "scaled": "one unknown parameter, or that times known columns",
    }[slot.unknown]
    # The parameter usually comes first, so a later name is the likelier misspelling.
    for name in reversed(unknowns):
        if (match := closest(name, columns)) is not None:
            advice = f"Did you mean the column {quote(match)} for {quote(name)}?"
            break
    else:
        advice = suggest(unknowns[-1], columns, "columns")
    others = dict.fromkeys(map(slot.usual_keyword, slot.keywords))
    del others[slot.usual_keyword(keyword)]
    if others and len(unknowns) == 1:
        advice += f" It can also be given as {' or '.join(other + '=' for other in others)}."
    absent = " and ".join(map(quote, unknowns))
    return ModelError(
        f"{keyword} = {quote(str(formula))} must be {rule}, and the table has no column {absent}. "
        + advice
    )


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
    if len(set(parameters)) < len(parameters):
        raise ModelError(
            f"the model {family} uses {quote(parameters[0])} in two arguments, so it has no "
            "conjugate prior. Give each argument its own parameter."
        )
    if any(
        x.known == Name(family.response) if slot.is_total else family.response in names_in(x.known)
        for slot, x in zip(family.slots, family.arguments, strict=True)
    ):
        raise ModelError(
            f"the model {family} uses {quote(family.response)} on both sides. "
            "Give the argument another column or a new name."
        )
