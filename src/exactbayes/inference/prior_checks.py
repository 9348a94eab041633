"""Tables that judge a prior: against the data, against another prior, and by its influence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.data.results import Columns, key_names
from exactbayes.distributions.base import Counting, Distribution
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.errors import ImproperPosteriorError, ModelError, quote
from exactbayes.families.censored import Censored
from exactbayes.inference import summary
from exactbayes.inference.fit_state import FitState
from exactbayes.numerics.arrays import Array
from exactbayes.priors.choosing.conflict import Prediction, predictions, tail_probability
from exactbayes.priors.conjugate.mixture import MixturePrior
from exactbayes.priors.conjugate.population import PopulationPrior
from exactbayes.priors.parsing.specification import PriorLike

_CHECKED = ("parameter", "n", "prior_n", "statistic", "observed", "predicted", "tail_probability")


def check_prior(state: FitState) -> Columns:
    import pyarrow as pa

    prior, statistics = state.method.prior, state.statistics
    if not prior.is_proper():
        raise ImproperPosteriorError(
            f"the prior {prior.formula()} is improper, so it predicts nothing that the data could "
            f"contradict. Fit with a proper prior: {prior.example()}."
        )
    members, weights = (
        (prior.members, prior.weights) if isinstance(prior, MixturePrior) else ((prior,), (1.0,))
    )
    rows = []
    with np.errstate(all="ignore"):
        for prediction in _predictions(state, members, weights):
            dists = prediction.dists
            dist: Any = Mixture(dists, weights) if len(dists) > 1 else dists[0]
            name, scale = _as_users_know_it(state, prediction.statistic)
            values = (
                prediction.strength_ratio * statistics.n,
                prediction.observed * scale,
                dist.median() * scale,
                _tails(dist, dists[0], prediction.observed),
            )
            rows.append((name, np.broadcast_arrays(*values, ~np.atleast_1d(prediction.has_data))))
    *numbers, blank = np.stack([values for _, values in rows], axis=-1).reshape(5, -1)
    which = np.tile(np.arange(len(rows)), np.size(statistics.n))
    columns = summary.leading_columns(state.totals, len(rows), _CHECKED)
    prior_n, observed, predicted, tail = (pa.array(x, mask=blank > 0) for x in numbers)
    parameter, statistic = (
        pa.array(names, pa.large_string()).take(which)
        for names in (prior.names, [name for name, _ in rows])
    )
    own = parameter, columns.pop("n"), prior_n, statistic, observed, predicted, tail
    return columns | dict(zip(_CHECKED, own, strict=True))


def _tails(dist: Distribution, member: Distribution, observed: Array) -> Array:
    """A tail of counts is a long sum, so groups with the same counts share one.

    `member` is `dist` or one of its components, which all differ between groups in the same way.
    """
    if not (isinstance(dist, Counting) and dist.batch_shape == np.shape(observed) != ()):
        return tail_probability(dist, observed)
    table = np.column_stack([observed, *member.parameters.values()])
    _, first, kind = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return tail_probability(dist[first], observed[first])[kind.ravel()]


def _predictions(
    state: FitState, members: Sequence[Any], weights: Sequence[Any]
) -> list[Prediction]:
    family = state.family
    if isinstance(family, Censored):
        raise ModelError(
            "what a prior predicts for censored rows depends on when they would have been "
            "censored, which the table does not say. Use bayes_factor or sensitivity."
        )
    found = None
    if state.method.conjugate_prior is not None:
        is_finite = isinstance(members[0], PopulationPrior)
        jeffreys = members[0] if is_finite else family.jeffreys_prior(False)
        found = predictions(members, weights, jeffreys, state.statistics)
    if found is None:
        raise ModelError(
            f"check_prior needs a conjugate beta, gamma or normal prior, or a mixture of them, "
            f"and this is {state.method.prior.described()} for {family}. "
            "Use bayes_factor or sensitivity."
        )
    return found


def _as_users_know_it(state: FitState, statistic: str) -> tuple[str, float]:
    """The name in `Posterior.statistics`, and how many of its units make one of the rule's."""
    if statistic not in ("a", "b"):
        return statistic, 1.0
    only: dict[str, Any] = {"a": 0.0, "b": 0.0, statistic: 1.0}
    named = state.job.reducer.named(replace(state.statistics, **only))
    return next((name, x) for name, x in named.items() if isinstance(x, float) and x)


def sensitivity(
    state: FitState,
    priors: Sequence[PriorLike] | Mapping[str, PriorLike],
    level: float,
    interval: summary.IntervalKind,
    data: Any,
) -> Columns:
    import pyarrow as pa

    if not (isinstance(priors, list | tuple | Mapping) and priors):
        raise ModelError(
            f"priors = {quote(priors)}; it must be a list of priors, such as ['flat', "
            "'Beta(2, 30)'], or a mapping from a label to each."
        )
    labels = [*map(_label, priors)]
    tables = []
    for prior in priors.values() if isinstance(priors, Mapping) else priors:
        other = state.with_prior(prior, data)
        if other.by != state.by:
            raise ModelError(
                f"the prior {quote(prior)} takes each row as a group, and this posterior has no "
                "groups to set beside those. Fit with by=."
            )
        tables.append(pa.table(summary.summarise(other, level, interval)))
    # The rows of one group and parameter go together, so that the eye can run down them.
    count, length = len(tables), len(tables[0])
    order = np.arange(count * length).reshape(count, length).T.ravel()
    table = pa.concat_tables(tables).take(order).combine_chunks()
    keys = len(state.by)
    taken = ("prior", *table.column_names[keys:])
    table = table.add_column(
        keys + 1, "prior", pa.array(labels, pa.large_string()).take(order // max(length, 1))
    )
    names = [*key_names(list(state.by), taken), *table.column_names[keys:]]
    return {name: x.combine_chunks() for name, x in zip(names, table.columns, strict=True)}


def _label(prior: object) -> str:
    if isinstance(prior, Mapping):
        return "; ".join(f"{name} ~ {_label(x)}" for name, x in prior.items())
    return "default" if prior is None else str(without_scipy(prior))
