"""`b[wool]`: a coefficient for each label of a column."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from exactbayes.errors import ModelError, quote
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Apply, Expression, Indicator, Name, joined, names_in, walk

MOST_LABELS = 200


def expanded(
    formulas: Sequence[Expression],
    indices: Mapping[str, str],
    levels: Mapping[str, tuple[str, ...]],
    columns: Collection[str],
) -> dict[str, Expression]:
    """Each name in `indices`, which gives its column, as a sum of coefficients times indicators.

    Beside an intercept, the first label is the reference and has no coefficient.
    """
    if not indices:
        return {}
    stems = [name.partition("[")[0] for name in names_in(*formulas) if name not in columns]
    with_reference = {x for formula in formulas for x in _beside_intercepts(formula, columns)}
    expansions = {}
    for name, column in indices.items():
        stem, labels = name.partition("[")[0], levels[column][name in with_reference :]
        if stems.count(stem) > 1:
            raise ModelError(
                f"the model uses {quote(stem)} twice. Give {quote(name)} another name."
            )
        if not 0 < len(labels) <= MOST_LABELS:
            count = len(levels[column])
            raise ModelError(
                f"{quote(name)} has a coefficient for each label of {quote(column)}, which has "
                f"{count:,}; it needs from 2 to {MOST_LABELS}. "
                + ("For a number, multiply by the column." if labels else "Leave the term out.")
            )
        terms = (Apply("*", (Name(f"{stem}[{x}]"), Indicator.of(column, x))) for x in labels)
        expansions[name] = joined("+", terms)
    return expansions


def _beside_intercepts(formula: Expression, columns: Collection[str]) -> Iterator[str]:
    """The indexed names whose sum has another term that would absorb a shift of them all."""
    for node in walk(formula):
        terms = []
        for summand in _summands(node):
            factors = list(factors_of(summand))
            own = [x for x in factors if type(x) is Name and x.name not in (*columns, "pi")]
            if len(own) == 1:
                rest = frozenset(x for x in factors if x != own[0] and names_in(x))
                terms.append((own[0], rest))
        taken = {rest for name, rest in terms if name.element is None}
        for name, rest in terms:
            if name.element is not None and rest in taken:
                yield name.name
            taken.add(rest)


def _summands(node: Expression) -> list[Expression]:
    if isinstance(node, Apply) and node.operator in ("+", "-", "neg"):
        return [x for operand in node.operands for x in _summands(operand)]
    return [node]
