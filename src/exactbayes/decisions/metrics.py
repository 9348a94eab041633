"""From models and a table, or from posteriors, to a comparison or a scorecard."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from exactbayes.data.sources import open_source
from exactbayes.decisions.adjusting import adjusted, regression_for
from exactbayes.decisions.comparison import Comparison
from exactbayes.decisions.design import Design
from exactbayes.decisions.groups import Check, description_of, design_of_groups
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.sample_ratio import Unit, counts_rows, sample_ratio
from exactbayes.decisions.scorecard import Scorecard
from exactbayes.errors import ImproperPosteriorError, ModelError, quote, suggest
from exactbayes.families import Family
from exactbayes.formulas.parser import parse_model
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.posterior import Posterior, state_of
from exactbayes.inference.request import Request

# Of `fit`, the options that hold for every metric. Each of its others describes one model.
_OF_TABLE = ("weights", "missing", "tolerance")
_OF_MODEL = tuple(x.name for x in fields(Request) if x.name not in ("model", "by", *_OF_TABLE))
# Those that may differ by metric. One value for all metrics would be a slip, except in the first.
_MAY_BE_SHARED = ("better", "margin", "adjust", "parameter", "prior")
BY_METRIC = tuple(dict.fromkeys((*_MAY_BE_SHARED, *_OF_MODEL)))


def are_metrics(given: object) -> bool:
    """Whether it is a model, or several models or fits by group, as opposed to distributions."""
    listed = [*given.values()] if isinstance(given, Mapping) else given
    return isinstance(given, str | Family) or (
        isinstance(listed, list | tuple)
        and any(isinstance(x, str | Family) or (isinstance(x, Posterior) and x.by) for x in listed)
    )


def comparison_of_metrics(
    metrics: Any,
    data: Any,
    *,
    by: str | Sequence[str] | None = None,
    baseline: Any = None,
    within: str | Sequence[str] | None = None,
    dispersion: Check = "check",
    split: Any = None,
    unit: Unit = None,
    **options: Any,
) -> Comparison | Scorecard:
    given = {key: x for key in BY_METRIC if (x := options.pop(key, None)) is not None}
    is_single = isinstance(metrics, str | Family)
    named = {"": metrics} if is_single else _named(metrics)
    if is_single:  # its prior may be a mapping too, but by parameter
        keyed = {k: x for k, x in given.items() if isinstance(x, Mapping) and k not in _OF_MODEL}
        (resolved,) = _by_metric(keyed, [*_named([metrics])]).values() if keyed else [{}]
    own = {"": given | resolved} if is_single else _by_metric(given, [*named])
    of_table = {key: options.pop(key) for key in _OF_TABLE if key in options}
    regressions: dict[str, FitState] = {}
    if all(isinstance(x, Posterior) for x in named.values()):
        unwanted = {"data": data, "by": by, **of_table, **given}
        states = _fitted_already(named, unwanted)
    else:
        states, regressions = _fitted(named, data, _keys(by, within), of_table, own)

    designs = {}
    for name, state in states.items():
        with _about(name):
            parameter = own[name].get("parameter")
            designs[name] = design_of_groups(state, parameter, baseline, within, dispersion)
    if len({(x.within, *x.keys.column_names) for x in designs.values()}) > 1:
        raise ModelError("the metrics are grouped by different columns. Fit them with the same by.")
    ratio = sample_ratio(_assigned(states, designs), split, unit)
    found = {}
    for name, design in designs.items():
        with _about(name):
            shown = states[name]
            if name in regressions:
                design, shown = adjusted(design, shown, regressions[name])
            if not is_single and "parameter" not in own[name]:
                _require_plain_direction(name, design, own[name].get("better"))
            rules = {key: own[name][key] for key in ("better", "margin") if key in own[name]}
            description = description_of(shown, dispersion)
            found[name] = Comparison(design, description, split=ratio, **rules, **options)
    return found[""] if is_single else Scorecard(found)


def _require_plain_direction(metric: str, design: Design, better: str | None) -> None:
    """A metric is named by its column, so "latency=lower" reads as shorter times."""
    if better in ("higher", "lower") and design.quantity.is_inverse:
        raise ModelError(
            f"better = {better!r} could be said of the rows or of the {design.quantity.words}, "
            "and those run opposite ways. For the rows, write the model with a mean or a scale, as "
            "in Exponential(scale=mean). To keep this parameter, name it, as in "
            f"parameter={{{metric!r}: ...}} (--parameter METRIC=NAME)."
        )


@contextmanager
def _about(metric: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, ImproperPosteriorError) as error:
        if metric:
            error.args = (f"for the metric {quote(metric)}, {error}",)
        raise


def _named(metrics: Sequence[Any] | Mapping[Any, Any]) -> dict[str, Any]:
    """Unless they are named, by what each observes; two models of one thing, by their text."""
    models = [*metrics.values()] if isinstance(metrics, Mapping) else metrics
    kinds = Posterior if isinstance(models[0], Posterior) else str | Family
    for odd in (x for x in models if not isinstance(x, kinds)):
        raise ModelError(
            f"one metric is a {type(odd).__name__}; they must be all models, such as "
            "'y ~ Bernoulli(p)', or all posteriors."
        )
    if isinstance(metrics, Mapping):
        names = [*map(str, metrics)]
    else:
        written = [x.family if isinstance(x, Posterior) else x for x in models]
        left = [
            ", ".join(map(str, parse_model(x).left)) if isinstance(x, str) else str(x.observation)
            for x in written
        ]
        left = [x.strip("`") if x.count("`") == 2 and x[0] == x[-1] else x for x in left]
        names = [x if left.count(x) == 1 else str(y) for x, y in zip(left, written, strict=True)]
    for name in (x for x in names if names.count(x) > 1 or not x):
        raise ModelError(f"each metric needs a name of its own, and {quote(name)} is not one.")
    return dict(zip(names, models, strict=True))


def _by_metric(given: Mapping[str, Any], names: list[str]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {name: {} for name in names}
    for option, value in given.items():
        form = f"Give it by metric, as {{{names[0]!r}: ...}} (--{option} METRIC=...)."
        if option in ("better", "margin") and isinstance(value, list | tuple):
            if len(value) != len(names):
                raise ModelError(
                    f"{option} has {len(value)} values for {len(names)} metrics. {form}"
                )
            value = dict(zip(names, value, strict=True))
        elif not isinstance(value, Mapping):
            margin = Margin.read(value, True) if option == "margin" else Margin()
            has_units = option not in _MAY_BE_SHARED or (margin.size and not margin.is_relative)
            if has_units and len(names) > 1:
                raise ModelError(f"{option} = {quote(value)} cannot suit every metric. {form}")
            value = {...: value}
        for name in (x for x in value if x is not ... and x not in found):
            advice = suggest(str(name), names, "metrics")
            raise ModelError(f"{option} names {quote(name)}, which is not a metric. {advice}")
        for name in names:
            if (own := value.get(name, value.get(...))) is not None:
                found[name][option] = own
    return found


def _keys(by: Any, within: Any) -> list[str]:
    if not by:
        raise ModelError("name the column of arms with by= (--by).")
    arms, others = ([*x] if isinstance(x, list | tuple) else [x] * bool(x) for x in (by, within))
    return [*(name for name in others if name not in arms), *arms]


def _fitted_already(
    posteriors: Mapping[str, Posterior], given: Mapping[str, Any]
) -> dict[str, FitState]:
    for option in ("data", "by", "adjust", *_OF_TABLE, *_OF_MODEL):
        if given.get(option) is not None:
            raise ModelError(
                f"{option} is for fitting, and these metrics are fitted already. Leave it out, or "
                "give the models and the data."
            )
    return {name: state_of(x) for name, x in posteriors.items()}


def _fitted(
    models: Mapping[str, Any],
    data: Any,
    by: list[str],
    of_table: Mapping[str, Any],
    own: Mapping[str, Mapping[str, Any]],
) -> tuple[dict[str, FitState], dict[str, FitState]]:
    """Each metric's fit, and its regression if it is adjusted, from one pass over the rows."""
    if data is None:
        raise ModelError("a model needs rows. Write compare(model, data, by='arm').")
    source, plans = open_source(data), {}
    for name, model in models.items():
        with _about(name):
            options = {key: x for key, x in own[name].items() if key in _OF_MODEL}
            request = Request(model, by=by, **of_table, **options)
            plans[name, False] = request.planned(source)
            if (adjust := own[name].get("adjust")) is None:
                continue
            job, method, _ = plans[name, False]
            regression = regression_for(job, method, own[name].get("parameter"), adjust)
            plans[name, True] = regression.planned(source)
    outcomes = {x.casefold() for job, *_ in plans.values() for x in job.family.observation_columns}
    for job in (job for (_, is_adjusted), (job, *_) in plans.items() if is_adjusted):
        for column in {*job.family.columns} - {*job.family.observation_columns}:
            if column.casefold() in outcomes:
                raise ModelError(
                    f"adjust = {quote(column)} is one of the metrics, which the experiment may "
                    "have changed. Give a column that was measured before it."
                )
    totals = source.reduce_each([job for job, *_ in plans.values()])
    states: tuple[dict[str, FitState], dict[str, FitState]] = {}, {}
    for ((name, is_adjusted), (job, method, unused)), x in zip(plans.items(), totals, strict=True):
        states[is_adjusted][name] = FitState.of(job, method, x, source.library, unused)
    return states


def _assigned(states: Mapping[str, FitState], designs: Mapping[str, Design]) -> Design:
    """The first metric that counts every unit that was assigned.

    One that drops rows does not, nor one whose trials are another's outcome, as orders are to
    refunds. In a table of daily totals, only the trials count units.
    """
    outcomes = {x for state in states.values() for x in state.family.observation_columns}

    def unfitness(name: str) -> tuple[int, bool, bool]:
        family = states[name].family
        is_downstream = not outcomes.isdisjoint({*family.columns} - {*family.observation_columns})
        return states[name].totals.dropped, is_downstream, counts_rows(designs[name])

    return designs[min(designs, key=unfitness)]
