"""What a fit was asked for, and how that becomes a family, a method and a reduction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from exactbayes.data.job import Job, Missing
from exactbayes.data.sources import open_source
from exactbayes.errors import ModelError, quote
from exactbayes.families import Family
from exactbayes.families.base import Levels
from exactbayes.families.censored import Censored
from exactbayes.formulas.support import read_support
from exactbayes.inference.fit_state import FitState, job_for
from exactbayes.inference.methods.base import TOLERANCE, Method, require_tolerance
from exactbayes.inference.methods.choosing import method_for
from exactbayes.inference.notation import Given, Ranges, bind_to_table
from exactbayes.priors.hierarchical import with_hyperprior
from exactbayes.priors.parsing.specification import PriorLike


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
    ranges: Mapping[str, Any] | None = None
    truncated: str | None = None
    aggregates: Mapping[str, str] | None = None
    tolerance: float = TOLERANCE
    hyperprior: PriorLike = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | Family):
            raise ModelError(
                f"model is a {type(self.model).__name__}; it must be text such as "
                "'y ~ Normal(mu, sigma)'. The model comes first and the data second."
            )
        if self.missing not in ("error", "drop"):
            raise ModelError(f"missing = {quote(self.missing)}; it must be 'error' or 'drop'.")
        require_tolerance(self.tolerance)
        if not isinstance(self.weights, str | None):
            kind = type(self.weights).__name__
            raise ModelError(f"weights is a {kind}; it must be a column's name.")

    def fit(self, data: Any) -> FitState:
        """Without a record of the files that were read."""
        job, method, unused = self.planned(source := open_source(data))
        return FitState.of(job, method, source.reduce(job), source.library, unused)

    def planned(self, source: Any) -> tuple[Job, Method, tuple[str, ...]]:
        """What to reduce, how to solve it, and the columns that are not used."""
        keys = _key_columns(self.by)
        family = self._family(source.names, keys, ())
        if isinstance(self.model, str) and family.for_new_rows.levels:
            levels = source.labels(family, self.weights, self.missing)
            family = self._family(source.names, keys, levels)
        method = method_for(
            family, with_hyperprior(self.prior, self.hyperprior, tuple(source.names))
        ).with_tolerance(float(self.tolerance))
        job = job_for(Job(family, keys, self.weights, self.missing, method.reducer), method)
        job.require_columns(source.names)
        unused = tuple(x for x in source.names if x not in job.columns)
        method.require_groups(keys, list(unused))
        return job, method, unused

    def _family(self, columns: Sequence[str], keys: tuple[str, ...], levels: Levels) -> Family:
        if isinstance(family := self.model, str):
            summaries = self.aggregates.values() if isinstance(self.aggregates, Mapping) else ()
            options = (*keys, self.weights, self.observed, *summaries)
            ranges = _read_ranges(self.ranges)
            declared = (*dict(ranges), *(self.prior if isinstance(self.prior, Mapping) else ()))
            given = Given(ranges, frozenset(declared), levels, self.aggregates is not None)
            taken = tuple(x for x in options if isinstance(x, str))
            family = bind_to_table(family, columns, taken, given)
        elif self.ranges:
            raise ModelError("ranges is for a model in the notation. Give them to derive instead.")
        if self.known:
            family = _bound(family, self.known)
        if self.observed is not None or self.truncated is not None:
            family = Censored.of(family, self.observed, truncated=self.truncated)
        if self.aggregates is None:
            return family
        from exactbayes.families.aggregated import Aggregated

        return Aggregated.of(family, self.aggregates)


def _read_ranges(given: object) -> Ranges:
    if not isinstance(given, Mapping | None):
        raise ModelError(f"ranges = {quote(given)}; it must be a mapping, as {{'s': '(0, inf)'}}.")
    ranges = tuple((str(name), read_support(x)) for name, x in (given or {}).items())
    for name, support in ranges:
        if support.integers:
            raise ModelError(
                f"the range of {quote(name)} is {support}; it must be an interval. For whole "
                "numbers, give it a Discrete prior."
            )
    return ranges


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
