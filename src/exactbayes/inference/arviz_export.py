"""A posterior's draws as ArviZ data."""

from collections.abc import Collection
from typing import Any

import numpy as np

from exactbayes.distributions.batch import Seed
from exactbayes.errors import ExactBayesError, ModelError, quote
from exactbayes.inference.fit_state import FitState

_SAMPLE_AXES = ("chain", "draw")


class MissingExtraError(ExactBayesError, ImportError):
    """An optional package is not installed."""


def to_arviz(state: FitState, n: int, rng: Seed) -> Any:
    """One chain of independent joint draws: `InferenceData`, or a `DataTree` from ArviZ 1.0 on."""
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise ModelError(f"n = {quote(n)}; the number of draws must be an integer, at least 1.")
    if reserved := [name for name in state.family.parameters if name in _SAMPLE_AXES]:
        raise ModelError(
            f"ArviZ keeps the name {quote(reserved[0])} for an axis. Rename that parameter."
        )
    try:
        import arviz
    except ImportError as error:
        raise MissingExtraError(
            'to_arviz needs ArviZ. Install it with: pip install "exactbayes[arviz]"'
        ) from error

    draws = {name: x[None] for name, x in state.sample(n, rng).items()}
    coords: dict[str, list[Any]] = {}

    def axis(name: str, labels: list[Any]) -> str:
        name = _unused(name, (*_SAMPLE_AXES, *draws, *coords))
        coords[name] = labels
        return name

    groups = [axis("_".join(state.by), _group_labels(state))] if state.by else []
    dims = {}
    for name, x in draws.items():
        own = x.shape[2 + len(groups) :]
        suffixes = ("row", "column") if len(own) == 2 else ("label",) * len(own)
        dims[name] = groups + [
            axis(f"{name}_{suffix}", _element_labels(state, name, length))
            for suffix, length in zip(suffixes, own, strict=True)
        ]
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(posterior=draws, coords=coords, dims=dims)
    return from_dict({"posterior": draws}, coords=coords, dims=dims)


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_key"
    return name


def _group_labels(state: FitState) -> list[Any]:
    """Keys from several columns are joined, since only some of their combinations occur."""
    if len(state.by) == 1:
        return state.groups.copy()
    joined = [", ".join(map(str, key)) for key in state.groups]
    return joined if len(set(joined)) == len(joined) else list(map(repr, state.groups))


def _element_labels(state: FitState, name: str, length: int) -> list[Any]:
    """A category's label, or the column that an element of a vector or matrix belongs to."""
    labels = getattr(state.marginal(name), "labels", None) or getattr(state.family, "responses", ())
    return list(labels if len(labels) == length else range(length))
