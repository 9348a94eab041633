"""A posterior's groups as the arms of a comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.comparison import Comparison
from exactbayes.decisions.lineup import Lineup, require_ordered, rows_with
from exactbayes.errors import ModelError, quote, suggest
from exactbayes.families import Family

if TYPE_CHECKING:
    import pyarrow as pa

    from exactbayes.model.posterior import Posterior

_MEANINGS: dict[tuple[str, str | None], str] = {
    ("Bernoulli", "p"): "rate of",
    ("Binomial", "p"): "rate of",
    ("Poisson", "rate"): "rate of",
    ("Normal", "mu"): "mean",
    ("Revenue", "mean"): "mean",
}


def comparison_of(
    posterior: "Posterior",
    parameter: str | None,
    *,
    baseline: Any = None,
    within: str | Sequence[str] | None = None,
    **options: Any,
) -> Comparison:
    if (keys := posterior._totals.keys) is None:
        raise ModelError(
            "the posterior has no groups to compare. Fit with by= (--by) naming the column of arms."
        )
    name = _default_parameter(posterior) if parameter is None else parameter
    arms = Arms.of_batch(require_ordered(name, posterior[name]), len(keys))
    experiments, words = _within(keys, within, baseline), _in_words(posterior.family, name)
    lineup = Lineup.of(arms, keys, experiments, baseline, words, posterior._library)
    return Comparison(lineup, **options)


def _in_words(family: Family, name: str) -> str:
    """What a parameter measures, for a reader who has not seen the model."""
    keyword = next((x.keyword for x in family.arguments if x.unknown == name), None)
    if (words := _MEANINGS.get((type(family).__name__, keyword))) is not None:
        return f"{words} {family.response}"
    return name


def _default_parameter(posterior: "Posterior") -> str:
    names = posterior._updated.component_names()
    if len(names) == 1:
        return names[0]
    if len(names) == 2:
        locations = [x for x in names if np.all(posterior[x].support()[0] == -np.inf)]
        if len(locations) == 1:
            return locations[0]
    raise ModelError(
        "the model has several parameters, so name the one to compare, as in "
        f"compare({names[0]!r}) (--parameter). {suggest('', names, 'parameters')}"
    )


def _within(keys: "pa.Table", within: str | Sequence[str] | None, baseline: Any) -> list[str]:
    by: list[str] = keys.column_names
    if within is None:
        if len(by) == 1 or baseline is None or isinstance(baseline, tuple | list):
            return []
        # One value names an arm in every experiment, so the other columns name the experiments.
        holders = [name for name in by if rows_with(keys[name], baseline).any()]
        return [x for x in by if x not in (holders or by[-1:])] if len(holders) <= 1 else []
    names = list(within) if isinstance(within, list | tuple) else [within]
    if not all(isinstance(x, str) and x in by for x in names) or set(names) == set(by):
        raise ModelError(
            f"within = {quote(within)}; it must name some of the by columns, {by}, and leave at "
            "least one to name the arms."
        )
    return [str(name) for name in dict.fromkeys(names)]
