"""`fit`: a model and a table in, a posterior out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from exactbayes.data.job import Job, Missing
from exactbayes.data.sources import open_source
from exactbayes.errors import ModelError, quote
from exactbayes.families import Family
from exactbayes.families.censored import Censored
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.ledger import recorded
from exactbayes.inference.methods.choosing import method_for
from exactbayes.inference.notation import bind_to_table
from exactbayes.inference.posterior import Posterior
from exactbayes.priors.parsing.specification import PriorLike


def fit(
    model: str | Family,
    data: Any,
    prior: PriorLike = None,
    *,
    by: str | Sequence[str] | None = None,
    weights: str | None = None,
    observed: str | None = None,
    missing: Missing = "error",
    known: Mapping[str, float | str] | None = None,
) -> Posterior:
    """The exact posterior of a model's unknown parameters.

    Args:
        model: text such as `"hits ~ Binomial(at_bats, p)"`, or a `Family`. A name that is a
            column is known; any other is an unknown parameter.
        data: a mapping of columns, a pandas, Polars, PyArrow, DuckDB, Dask or Spark table, or
            files: a path, a glob, a list of them, or a `File` with options.
        prior: a distribution, its text, a formula in the parameters, a mapping from parameter to
            one of those, or `"jeffreys"`, `"independence-jeffreys"`, `"flat"` or `"empirical"`,
            which is fitted to the groups. For most families the default is Jeffreys's prior,
            taken separately for a location and a scale.
        by: the column or columns whose values split the rows into groups, each fitted on its own.
        weights: a column that says how many times each row counts.
        observed: a column that is 1 where the event was seen, and 0 where the row is
            right-censored, so that the true value is only known to be greater.
        missing: `"error"` refuses a row with a missing value; `"drop"` leaves it out.
        known: for a derived family, a number or a column for each constant, or a column for `x`.

    >>> post = fit("y ~ Bernoulli(p)", {"y": [1, 0, 1, 1]}, prior="Beta(2, 3)")
    >>> post["p"]
    Beta(5, 4)
    """
    request = Request(model, prior, by, weights, observed, missing, known)
    return Posterior(recorded(data, request.fit))


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` other than the rows."""

    model: str | Family
    prior: PriorLike = None
    by: str | Sequence[str] | None = None
    weights: str | None = None
    observed: str | None = None
    missing: Missing = "error"
    known: Mapping[str, float | str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | Family):
            raise ModelError(
                f"model is a {type(self.model).__name__}; it must be text such as "
                "'y ~ Normal(mu, sigma)'. The model comes first and the data second."
            )
        if self.missing not in ("error", "drop"):
            raise ModelError(f"missing = {quote(self.missing)}; it must be 'error' or 'drop'.")
        if not isinstance(self.weights, str | None):
            kind = type(self.weights).__name__
            raise ModelError(f"weights is a {kind}; it must be a column's name.")

    def fit(self, data: Any) -> FitState:
        """Without a record of the files that were read."""
        source, keys = open_source(data), _key_columns(self.by)
        family = self._family(source.names, keys)
        method = method_for(family, self.prior)
        job = Job(family, keys, self.weights, self.missing, method.reducer)
        job.require_columns(source.names)
        unused = tuple(x for x in source.names if x not in (*job.numeric_columns, *keys))
        method.require_groups(keys, list(unused))
        return FitState.of(job, method, source.reduce(job), source.library, unused)

    def _family(self, columns: Sequence[str], keys: tuple[str, ...]) -> Family:
        taken = tuple(x for x in (*keys, self.weights, self.observed) if isinstance(x, str))
        model = self.model
        family = bind_to_table(model, columns, taken) if isinstance(model, str) else model
        if self.known:
            family = _bound(family, self.known)
        return family if self.observed is None else Censored.of(family, self.observed)


def _bound(family: Family, known: Mapping[str, float | str]) -> Family:
    if not (isinstance(known, Mapping) and hasattr(family, "bind")):
        raise ModelError(
            f"known = {quote(known)}; it maps the constants of a derived family to numbers or "
            "columns. In the model notation, write the number or the column in the model."
        )
    bound: Family = family.bind(**known)
    return bound


def _key_columns(by: object) -> tuple[str, ...]:
    names = () if by is None else tuple(by) if isinstance(by, list | tuple) else (by,)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ModelError(
            f"by = {quote(by)}; it must be a column's name, or a list of distinct names."
        )
    return names
