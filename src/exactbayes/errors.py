"""Every way in which exactbayes refuses, and the wording that refusals share."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

_LONGEST_QUOTE = 60
_LONGEST_LIST = 12


class ExactBayesError(ValueError):
    """The base of every refusal."""


class DataError(ExactBayesError):
    """The table cannot be read, or holds a value that the model rules out."""


class RowError(DataError):
    """One row is refused. `position` counts from 0, in whatever table the reducer was given."""

    def __init__(self, position: int, complaint: str) -> None:
        super().__init__(position, complaint)
        self.position, self.complaint = position, complaint

    def __str__(self) -> str:
        return f"row {self.position + 1}: {self.complaint}"


class ModelError(ExactBayesError):
    """A model, prior, formula or argument is not valid."""


class ImproperPosteriorError(ExactBayesError):
    """The posterior has infinite mass, so no number can be taken from it."""


class NotRegularError(ExactBayesError):
    """The likelihood has no Fisher information, and so no Jeffreys prior."""


class InvalidDensityError(ExactBayesError):
    """A density is negative, has no mass, or is not integrable."""


class AccuracyError(ExactBayesError):
    """No answer could be certified."""


class UncertainMomentError(AccuracyError):
    """A mean or an sd that may be infinite. The rest of the distribution is not in doubt."""


def quote(value: object) -> str:
    """Show a user's value briefly, with any control characters escaped."""
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."


def show_number(value: float) -> str:
    """The shortest text that reads back as `value`, without a trailing `.0`."""
    return repr(float(value)).removesuffix(".0")


def closest(name: str, choices: Iterable[str], similarity: float = 0.6) -> str | None:
    """The choice that `name` is probably a misspelling of."""
    folded = {choice.casefold().strip(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), folded, n=1, cutoff=similarity)
    return folded[matches[0]] if matches else None


def suggest(name: str, choices: Iterable[str], plural: str) -> str:
    """A sentence that offers the closest choice, or else lists the choices."""
    options = list(choices)
    if (match := closest(name, options)) is not None:
        return f"Did you mean {quote(match)}?"
    if not options:
        return f"There are no {plural}."
    listed = ", ".join(map(quote, options[:_LONGEST_LIST]))
    return f"The {plural} are {listed}{', ...' if len(options) > _LONGEST_LIST else '.'}"


def no_attribute(owner: object, name: str, hints: Mapping[str, str]) -> AttributeError:
    """`hints` maps the names that people try to what they should write."""
    message = f"{type(owner).__name__!r} object has no attribute {name!r}"
    if name in hints:
        message += f". Use {hints[name]}."
    return AttributeError(message, name=name, obj=owner)


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
