"""`compare` for any distributions. Those that were fitted are checked against their rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from exactbayes.data.results import Sort
from exactbayes.data.totals import Totals
from exactbayes.decisions.comparison import Better, Comparison
from exactbayes.decisions.design import Design, design_of_mapping
from exactbayes.decisions.groups import Check, fitted_design, require_check
from exactbayes.decisions.metrics import are_metrics, comparison_of_metrics
from exactbayes.decisions.sample_ratio import Split, Unit
from exactbayes.distributions.batch import Origin
from exactbayes.errors import ModelError, quote
from exactbayes.inference.fit_state import FitState
from exactbayes.priors.by_group import ByGroup


def comparison(arms: Any, data: Any = None, **options: Any) -> Any:
    """What `compare` tabulates, as an object that prints and plots. It takes the same options.

    That is a `Comparison`, or for several metrics a `Scorecard`.
    """
    if are_metrics(arms):
        return comparison_of_metrics(arms, data, **options)
    if data is not None:
        raise ModelError(
            f"data is given, so the first argument must be a model or a list of models, and it is "
            f"a {type(arms).__name__}. Write compare(model, data, by='arm')."
        )
    return _of_distributions(arms, **options)


def _of_distributions(
    arms: Mapping[Any, Any], *, baseline: Any = None, dispersion: Check = "check", **options: Any
) -> Comparison:
    require_check(dispersion)
    design = design_of_mapping(arms, baseline)
    origins = {name: x for name, dist in arms.items() if (x := getattr(dist, "origin", None))}
    count = design.arms.count // len(arms)
    _require_independent(origins, count)
    fitted = {name: x for name, x in origins.items() if _is_parameter(x)}
    if len(fitted) == len(arms) and _are_alike(list(fitted.values())):
        design = _as_groups(design, list(fitted.values()), count, dispersion)
    elif fitted:
        design = _with_sizes(design, list(arms), fitted, count, dispersion)
    return Comparison(design, **options)


def compare(
    arms: Any,
    data: Any = None,
    *,
    baseline: Any = None,
    better: Better | Mapping[str, Better] = None,
    level: float = 0.95,
    margin: float | str | Mapping[str, float | str] = 0.0,
    split: Split = None,
    unit: Unit = None,
    looks: int = 1,
    dispersion: Check = "check",
    sort: Sort = None,
    top: int | None = None,
    **with_models: Any,
) -> Any:
    """`Posterior.compare` for a model and its rows, for several metrics, or for distributions.

    Args:
        arms: a model; a list of models or of posteriors, or a mapping from names to them, which
            makes a scorecard; or a mapping from names to independent distributions, of which
            batched ones hold an experiment in each element.
        data: the rows for the models, in any form that `fit` takes. They are read once.
        with_models: `by`, `within`, `parameter`, the options of `fit`, and `adjust`, which names
            columns that were measured before the experiment. In a scorecard `better`, `margin`,
            `adjust`, `parameter` and `prior` may each be a mapping by metric.

    >>> from exactbayes import Beta
    >>> table = compare({"A": Beta(1, 1), "B": Beta(2, 1)})
    >>> print("%.4f" % table.item(1, "prob_best"))
    0.6667
    """
    return comparison(
        arms,
        data,
        baseline=baseline,
        better=better,
        level=level,
        margin=margin,
        split=split,
        unit=unit,
        looks=looks,
        dispersion=dispersion,
        sort=sort,
        top=top,
        **with_models,
    ).table()


def _is_parameter(origin: Origin) -> bool:
    return isinstance(origin.whole, FitState) and isinstance(origin.name, str)


def _members(origin: Origin, count: int) -> Any:
    return np.broadcast_to(origin.places()[0], count)


def _are_alike(origins: list[Origin]) -> bool:
    """Whether they could have been the groups of one fit."""
    first, *others = ((x.name, x.whole.family, x.whole.method.prior) for x in origins)
    # Kept rows belong to one group each, so cannot be repeated for several experiments.
    is_shared = not isinstance(origins[0].whole.method.choice.given, ByGroup)
    return (
        is_shared
        and origins[0].whole.method.shared is None
        and all(x == first for x in others)
        and not origins[0].whole.job.reducer.keeps_rows
    )


def _as_groups(design: Design, origins: list[Origin], count: int, dispersion: Check) -> Design:
    import pyarrow as pa

    def totals_of(place: int, origin: Origin) -> Totals:
        keys = pa.table({"row": np.arange(count) * len(origins) + place})
        totals: Totals = origin.whole.totals
        members = _members(origin, count)
        if totals.keys is None:
            totals = totals.as_group(keys[:1])
        return totals.map(keys, lambda x: x[members])

    totals = reduce(Totals.merge, map(totals_of, range(len(origins)), origins))
    state = replace(origins[0].whole, totals=replace(totals, keys=design.keys))
    state = replace(state, job=replace(state.job, by=tuple(design.keys.column_names)))
    fitted = fitted_design(
        state, str(origins[0].name), design.baseline, design.within, design.experiments, dispersion
    )
    return replace(fitted, library=design.library)


def _with_sizes(
    design: Design, names: list[Any], fitted: dict[Any, Origin], count: int, dispersion: Check
) -> Design:
    """Arms with different models or priors cannot be pooled, nor widened together."""
    size, rows = np.full((2, count, len(names)), np.nan)
    for name, origin in fitted.items():
        state, members = origin.whole, _members(origin, count)
        if dispersion == "check" and state.overdispersed[members].any():
            raise ModelError(
                f"the rows behind {quote(name)} vary more than its model allows, so its "
                "distribution is too narrow. Fit the arms with one model and prior, so that they "
                "can be widened, or pass dispersion='model' to take it at its word."
            )
        size[:, names.index(name)] = state.sizes[members]
        rows[:, names.index(name)] = np.atleast_1d(state.statistics.n)[members]
    return replace(design, evidence=design.evidence._replace(size=size.ravel(), rows=rows.ravel()))


def _require_independent(origins: Mapping[Any, Origin], count: int) -> None:
    """Refuse two different parts of one member of a joint distribution."""
    fits = (x.whole for x in origins.values() if isinstance(x.whole, FitState))
    if len(shared := [x.method.shared for x in fits if x.method.shared]) > len(set(shared)):
        raise ModelError(
            "these distributions come from one hierarchical posterior, so they are not "
            "independent. Call its compare(), or compare joint draws, from sample()."
        )
    if len({x.name for x in origins.values()}) < 2 and all(
        x.shape == x.members for x in origins.values()
    ):
        return
    seen: dict[Any, tuple[Any, Origin, int, int]] = {}
    for name, origin in origins.items():
        members, places = (np.broadcast_to(x, count).tolist() for x in origin.places())
        for experiment, (member, place) in enumerate(zip(members, places, strict=True)):
            own = name, origin, member, place
            other, its, its_member, its_place = seen.setdefault(
                (_joint(origin, member), experiment), own
            )
            is_sibling = its.whole is not origin.whole or its_member == member
            if is_sibling and (
                its.name != origin.name or (its.whole is origin.whole and its_place != place)
            ):
                raise ModelError(
                    f"{quote(other)} and {quote(name)} are parts of one joint distribution, so "
                    "they are not independent, and a comparison of their marginals would have "
                    "intervals of the wrong width. Compare joint draws, from sample()."
                )


def _joint(origin: Origin, member: int) -> Any:
    """What a part belongs to: for a parameter, its group's rows, however they were reached."""
    whole = origin.whole
    if not (isinstance(whole, FitState) and isinstance(origin.name, str | tuple)):
        return whole, member
    terms = whole.totals.statistics.terms()
    own = (x[member] if origin.members and np.ndim(x) else x for x in terms)
    return whole.family, *(np.asarray(x).tobytes() for x in own)
