"""A prior for each group."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any, Self

from exactbayes.errors import ModelError, quote

_MOST_PRIORS = 200
_USAGE = "Write ByGroup({'placebo': 'Beta(11, 32)', 'drug': 'Beta(0.5, 1)'})."


class ByGroup:
    """A prior for each group, by its key: a tuple if there are several `by` columns.

    Each is anything that `prior=` takes, and `None` is the default.

    >>> ByGroup({"placebo": "Beta(11, 32)", "drug": None})
    ByGroup({'placebo': 'Beta(11, 32)', 'drug': None})
    """

    def __init__(self, priors: Mapping[Any, Any]) -> None:
        if not (isinstance(priors, Mapping) and 0 < len(priors) <= _MOST_PRIORS):
            raise ModelError(
                f"ByGroup has {quote(priors)}; it takes a mapping of 1 to {_MOST_PRIORS} keys to "
                f"their priors. {_USAGE}"
            )
        self._priors = dict(priors)

    @classmethod
    def read(cls, given: object) -> Self | None:
        """From itself or its text; None from anything else."""
        if not (isinstance(given, str) and given.lstrip().startswith("ByGroup(")):
            return given if isinstance(given, cls) else None
        try:
            return cls(ast.literal_eval(given.strip().removeprefix("ByGroup")))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise ModelError(f"cannot read the prior {quote(given)}. {_USAGE}") from None

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return iter(self._priors.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByGroup) and self._priors == other._priors

    def __hash__(self) -> int:
        return hash(frozenset(self._priors))

    def __repr__(self) -> str:
        return f"ByGroup({self._priors!r})"
