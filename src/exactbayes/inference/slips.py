"""Any name that is not a column is an unknown, so a misspelt column must be caught by its signs."""

from collections import Counter
from collections.abc import Collection, Sequence

from exactbayes.data.header import fold
from exactbayes.errors import ModelError, closest, listed, quote, suggest
from exactbayes.families import Family
from exactbayes.families.roles import is_parameter_word
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Apply, Expression, Name, names_in, walk

# Shorter names, such as b1 and x1, are one slip apart by design.
_SHORTEST = 4
_IF_MEANT = "If it is an unknown, give it a prior by name, or a range."


def absent_columns(rule: str, unknowns: Sequence[str], columns: Collection[str]) -> ModelError:
    # A parameter usually comes first, so a later name is the likelier misspelling.
    for name in reversed(unknowns):
        if (match := closest(name, columns)) is not None:
            advice = f"Did you mean the column {quote(match)} for {quote(name)}?"
            break
    else:
        advice = suggest(unknowns[-1], columns, "columns")
    absent = listed(list(map(quote, unknowns)))
    return ModelError(f"{rule}, and the table has no column {absent}. {advice}")


def require_identified(
    formulas: Sequence[Expression],
    unknowns: Collection[str],
    columns: Collection[str],
    declared: Collection[str],
) -> None:
    """Refuse two unknowns that the rows could never tell apart, as in rate * exposure."""
    uses = Counter(x.name for formula in formulas for x in walk(formula) if isinstance(x, Name))
    lone = {x for x in unknowns if uses[x] == 1 and Name(x).element is None}
    # The smallest part that shows it is the one to quote.
    for node in reversed([x for formula in formulas for x in walk(formula)]):
        if not isinstance(node, Apply):
            continue
        parts = factors_of(node) if node.operator in "*/" else _terms(node)
        free = [x for part in parts if lone.issuperset(names_in(part)) for x in names_in(part)]
        if len(free) > 1 and not set(free) <= set(declared):
            rule = f"the rows cannot tell the unknowns in {quote(str(node))} apart"
            error = absent_columns(rule, free, [x for x in columns if not x.startswith("(")])
            raise ModelError(f"{error} If they are all unknowns, give each a prior by name.")


def _terms(node: Expression) -> list[Expression]:
    if isinstance(node, Apply) and node.operator in ("+", "-"):
        return [x for operand in node.operands for x in _terms(operand)]
    return [node]


def require_no_slip(family: Family, unused: Collection[str], declared: Collection[str]) -> None:
    """Refuse an unknown that is one keystroke from a column that the model does not use."""
    for name in family.parameters:
        if len(name) < _SHORTEST or name in declared or is_parameter_word(name):
            continue
        for column in unused:
            if _is_one_slip(fold(name), fold(column)):
                raise ModelError(
                    f"the table has no column {quote(name)}. Did you mean {quote(column)}? "
                    + _IF_MEANT
                )


def _is_one_slip(one: str, other: str) -> bool:
    """Whether one letter is added, left out or changed, or two neighbours are swapped."""
    k = next((k for k, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if k is None:
        return abs(len(one) - len(other)) == 1
    a, b = one[k:], other[k:]
    return a[1:] in (b[1:], b) or a == b[1:] or a[1::-1] + a[2:] == b
