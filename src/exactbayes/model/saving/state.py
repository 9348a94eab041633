"""`save`, `load` and `update_saved`. The format's modules are loaded on first use."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from exactbayes.errors import DataError, ExactBayesError, ModelError, quote
from exactbayes.model.posterior import Posterior

PathLike: TypeAlias = str | os.PathLike[str]

# What a document with a right checksum and a wrong structure can cause.
_SYMPTOMS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError)


def save(posterior: Posterior, path: PathLike) -> None:
    from exactbayes.model.saving.storage import replacing

    place, pieces = _place(path), _encoded(posterior)
    with replacing(place) as write:
        write(pieces)


def load(path: PathLike) -> Posterior:
    """The posterior that `Posterior.save` wrote to this file, in this or any earlier release."""
    from exactbayes.model.saving import text
    from exactbayes.model.saving.document import read_posterior
    from exactbayes.model.saving.values import FormatError

    place = _place(path)
    try:
        return read_posterior(text.decoded(_content(place)))
    except text.NewerVersionError as error:
        raise DataError(
            f"{str(place)!r} has format version {error}, which is newer than this release's "
            f"{text.VERSION}. Upgrade exactbayes to read it."
        ) from None
    except _UnopenedError as error:
        raise DataError(f"cannot load {str(place)!r}: {error}") from None
    except (FormatError, *_SYMPTOMS) as error:
        if isinstance(error, FormatError | ExactBayesError):
            cause = str(error).rstrip(".")
        elif isinstance(error, RecursionError):
            cause = "it is nested too deeply"
        else:
            cause = f"a field is missing or of the wrong form ({quote(error)})"
        raise DataError(
            f"the saved posterior {str(place)!r} is damaged: {cause}. "
            "Restore a copy, or fit the rows again."
        ) from None


def update_saved(path: PathLike, *batches: Any) -> Posterior:
    """Add tables of rows to a saved posterior, and return the new one.

    The file is locked from reading to writing, so calls at the same time all count. If any batch
    is refused, none is counted.
    """
    from exactbayes.model.saving.storage import replacing

    with replacing(place := _place(path)) as write:
        posterior = load(place)
        totals = posterior._totals
        for position, batch in enumerate(batches, 1):
            try:
                totals = totals.merge(posterior._reduced(batch))
            except ExactBayesError as error:
                which = f"in batch {position}: " if batches[1:] else ""
                raise (DataError if isinstance(error, DataError) else type(error))(
                    f"{which}{error} No rows were counted, and {str(place)!r} is unchanged."
                ) from None
        posterior = posterior._with_totals(totals)
        write(_encoded(posterior))
    return posterior


class _UnopenedError(Exception):
    """The file cannot be read, or is something else altogether."""


def _place(path: Any) -> Path:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name or "\0" in name:
        raise ModelError(f"path = {quote(path)}; it must be a file's name, such as 'state.json'.")
    return Path(name)


def _content(path: Path) -> bytes:
    from exactbayes.model.saving.text import is_marked

    try:
        with path.open("rb") as file:
            if not is_marked(file):
                raise _UnopenedError(
                    "it is not a saved posterior, or has lost its beginning. Name a file that "
                    "save or fit --save wrote."
                )
            file.seek(0)
            return file.read()
    except OSError as error:
        raise _UnopenedError(f"{error.strerror or error}. Check the path.") from None


def _encoded(posterior: Posterior) -> Iterator[bytes]:
    from exactbayes.model.saving import document, text

    return text.encoded(document.write_posterior(posterior))
