"""A whole posterior as one record. It may hold others, where a marginal serves as the prior."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from exactbayes.data.job import Job
from exactbayes.data.sources import open_source
from exactbayes.data.totals import Totals, distinct_rows
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.computed.direction import Direction
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.errors import ExactBayesError, ModelError, quote
from exactbayes.families import Family
from exactbayes.families.aggregated import Aggregated
from exactbayes.families.censored import Censored
from exactbayes.inference import sightings
from exactbayes.inference.fingerprints import Content
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.ledger import Home, Ledger
from exactbayes.inference.methods.base import TOLERANCE, Method, require_tolerance
from exactbayes.inference.methods.choosing import each_group, method_for
from exactbayes.inference.saving import scipy_priors, text  # noqa: F401  (it adds kinds of prior)
from exactbayes.inference.saving.distributions import SavedDistribution
from exactbayes.inference.saving.keys import Column, Label, from_labels, to_label
from exactbayes.inference.saving.models import SavedModel, saved_model
from exactbayes.inference.saving.priors import SavedPrior
from exactbayes.inference.saving.records import (
    FormatError,
    Formula,
    Numbers,
    Record,
    Tagged,
    count,
    from_formula,
    from_values,
    require,
    shaped,
    to_formula,
    to_values,
)
from exactbayes.inference.saving.statistics import SavedScatter, SavedStatistics, kind_for
from exactbayes.priors.by_group import ByGroup
from exactbayes.priors.hierarchical import NewGroup


class _File(Record):
    name: str
    near: str
    sheet: str
    partition: str
    size: float
    sha256: str
    opening: str
    marks: str | None
    run: float

    def restored(self) -> sightings.Record:
        marks, run = self.marks, count(self.run)
        require(
            marks is None or (re.fullmatch("([0-9a-f]{8})*", marks) and run.bit_count() == 1),
            "a file's marks are not digests of runs of rows",
        )
        content = Content(count(self.size), self.sha256, self.opening, marks, run)
        return sightings.Record(self.name, self.near, self.sheet, self.partition, content)


class _Keys(Column):
    by: str


class _GroupPrior(Record):
    key: list[Label]
    prior: SavedPrior


class _Definition(Record, kw_only=True):
    model: SavedModel
    observed: str | None
    prior: SavedPrior | list[_GroupPrior]
    truncated: str | UnsetType = UNSET
    aggregates: dict[str, str] | UnsetType = UNSET
    # A derived family's interval. In the notation, the model's text has it.
    ends: list[Formula] | UnsetType = UNSET
    tolerance: float | UnsetType = UNSET

    @classmethod
    def of(cls, state: FitState) -> "_Definition":
        state.method.require_whole()
        family, whole = state.family, state.family.for_new_rows
        rows: dict[str, Any] = {"observed": None}
        if isinstance(family, Censored):
            rows = {"observed": family.observed, "truncated": str(family.window or "") or UNSET}
            if family.ends and whole.notation:
                whole = Censored.of(whole, ends=family.ends)
            elif family.ends:
                rows["ends"] = [to_formula(x) for x in family.ends]
        elif isinstance(family, Aggregated):
            rows["aggregates"] = dict(family.aggregates)
        if state.method.tolerance != TOLERANCE:
            rows["tolerance"] = state.method.tolerance
        return _Definition(model=saved_model(whole), prior=_prior_of(state), **rows)

    def family(self) -> Family:
        family: Family = self.model.restored()
        if self.ends:
            require(len(self.ends) == 2, "an interval does not have two ends")
            lower, upper = map(from_formula, self.ends)
            family = Censored.of(family, ends=(lower, upper))
        if self.observed is not None or self.truncated:
            family = Censored.of(family, self.observed, truncated=self.truncated or None)
        return Aggregated.of(family, self.aggregates) if self.aggregates else family

    def method(self, family: Family) -> Method:
        if isinstance(self.prior, SavedPrior):
            return self.prior.method(family)
        methods = [x.prior.method(family) for x in self.prior]
        keys = (tuple(from_labels([part])[0] for part in x.key) for x in self.prior)
        pairs = zip(keys, methods, strict=True)
        given = ByGroup({key if key[1:] else key[0]: x.choice.given for key, x in pairs})
        return each_group(family, given, methods)

    def require_readable(self, family: Family) -> None:
        """A file that would not open must never replace one that does."""
        try:
            read = from_values(text.decoded(b"".join(text.encoded(to_values(self)))), _Definition)
            require(read.family() == family, "it would be read as another model")
            read.method(family)
        except (FormatError, ExactBayesError) as error:
            raise ModelError(
                f"the posterior of {quote(family)} cannot be saved, since it would not "
                f"load: {error}"
            ) from None


class Document(_Definition, kw_only=True):
    weights: str | None
    missing: Literal["error", "drop"]
    dropped: float
    library: str
    files: list[_File]
    other_rows: bool
    groups: list[_Keys]
    statistics: SavedStatistics
    scatter: SavedScatter | None
    each_row: bool | UnsetType = UNSET
    traits: Numbers | UnsetType = UNSET

    @classmethod
    def describing(cls, state: FitState, path: Path | None = None) -> Self:
        """`path` is where the document will be, with links followed."""
        job, totals, family, keys = state.job, state.totals, state.family, state.totals.keys
        (definition := _Definition.of(state)).require_readable(family)
        return cls(
            **asdict(definition),
            weights=job.weights,
            missing=job.missing,
            dropped=int(totals.dropped),
            library=state.data_library,
            files=[
                _File(x.name, x.near_to(path), x.sheet, x.partition, *x.content)
                for x in state.ledger.records()
            ],
            other_rows=bool(state.ledger.has_other_rows),
            groups=[] if keys is None else [_Keys.describing(keys[x], by=x) for x in job.by],
            statistics=kind_for(totals.statistics).describing(totals.statistics, job),
            scatter=None if totals.scatter is None else SavedScatter.holding(totals.scatter),
            each_row=job.each_row or UNSET,
            traits=UNSET if totals.traits is None else totals.traits.ravel(),
        )

    def restored(self, home: Home | None = None) -> FitState:
        family, by = self.family(), tuple(x.by for x in self.groups)
        require_tolerance(tolerance := TOLERANCE if self.tolerance is UNSET else self.tolerance)
        method = self.method(family).with_tolerance(tolerance)
        try:
            return self._state(method, by, home)
        except FormatError:
            if (former := method.with_former_statistics()).reducer == method.reducer:
                raise
            return self._state(former, by, home)

    def _state(self, method: Method, by: tuple[str, ...], home: Home | None) -> FitState:
        job = Job(method.family, by, self.weights, self.missing, method.reducer)
        job = replace(job, traits=method.traits, each_row=bool(self.each_row))
        ledger = Ledger(tuple(x.restored() for x in self.files), self.other_rows, home)
        return FitState.of(job, method, _in_order(self._totals(job)), self.library, (), ledger)

    def _totals(self, job: Job) -> Totals:
        """The totals of no rows show what this model keeps, and in what shapes."""
        plain = replace(job, by=(), traits=(), each_row=False)
        no_rows = {name: np.empty(0) for name in plain.columns}
        blank, keys = open_source(no_rows).reduce(plain), self._keys()
        groups, kind = () if keys is None else (len(keys),), kind_for(blank.statistics)
        needed = f"statistics of the kind {kind.__struct_config__.tag!r}"
        require(isinstance(self.statistics, kind), f"the model and its prior need {needed}")
        statistics = self.statistics.restored(blank.statistics, groups, job)
        # Without a scatter, it is measured on the rows that come later.
        scatter = (
            blank.scatter and self.scatter.filling(blank.scatter, groups) if self.scatter else None
        )
        traits = None
        if job.traits or job.each_row:
            require(keys is not None and self.traits is not UNSET, "the groups have no traits")
            traits = shaped(np.asarray(self.traits), (*groups, 1 + len(job.traits)), "traits")
            require(
                np.isfinite(traits).all() and np.all(traits[:, 0] > 0), "a trait is out of range"
            )
        return Totals(keys, statistics, scatter, count(self.dropped), traits, job.each_row)

    def _keys(self) -> Any:
        if not self.groups:
            return None
        import pyarrow as pa

        columns = {x.by: x.restored() for x in self.groups}
        require(len(columns) == len(self.groups), "a by column is there twice")
        require(len(set(map(len, columns.values()))) == 1, "the by columns differ in length")
        return pa.table(columns)


def _in_order(totals: Totals) -> Totals:
    if totals.keys is None or not len(totals.keys):
        return totals
    distinct, slots = distinct_rows(totals.keys)
    require(len(distinct) == len(totals.keys), "a group is there twice")
    return totals if np.all(np.diff(slots) > 0) else totals.sorted_by(totals.keys)


class _Marginal(Tagged, SavedDistribution, tag="marginal"):
    """One that quadrature found has no formula, so the posterior that it came from is kept."""

    parameter: str
    group: float
    of: Document

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        origin = dist.origin
        if origin is None or not (
            isinstance(origin.name, str) and isinstance(origin.whole, FitState)
        ):
            return None
        if not (isinstance(dist, Integrated | Direction) or origin.whole.method.shared):
            return None
        return cls(origin.name, int(origin.places()[0]), _source(origin.whole))

    def restored(self) -> Any:
        dist, group = self.of.restored().marginal(self.parameter), count(self.group)
        require(group < np.prod(dist.batch_shape), "a prior is the marginal of no group")
        return dist[group] if dist.batch_shape else dist


class _NewGroup(Tagged, SavedDistribution, tag="new group"):
    columns: dict[str, float | str]
    of: Document

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        if dist.origin is None or not isinstance(name := dist.origin.name, NewGroup):
            return None
        place = int(dist.origin.places()[1])
        return cls({column: x[place] for column, x in name.columns}, _source(dist.origin.whole))

    def restored(self) -> Any:
        from exactbayes.inference.methods.hierarchy.views import new_group

        return new_group(self.of.restored(), self.columns)


def _source(state: FitState) -> Document:
    """The scatter and the files are no part of a prior, and would set equal priors apart."""
    whole = Document.describing(replace(state, ledger=Ledger(has_other_rows=True)))
    whole.scatter = None
    return whole


def _prior_of(state: FitState) -> SavedPrior | list[_GroupPrior]:
    def described(method: Method) -> SavedPrior:
        return SavedPrior.describing(method.prior, method.choice, state.family)

    if not isinstance(given := state.method.choice.given, ByGroup):
        return described(state.method)
    return [
        _GroupPrior(
            list(map(to_label, key if isinstance(key, tuple) else (key,))),
            described(method_for(state.family, prior)),
        )
        for key, prior in given
    ]


def _priors_of(state: FitState) -> list[Record]:
    return [*saved] if isinstance(saved := _prior_of(state), list) else [saved]


def same_prior(one: FitState, other: FitState) -> bool:
    """Whether two priors were made in the same way. Numerical ones have no other equality."""
    try:
        here, there = (
            list(map(text.checksum, map(to_values, _priors_of(x)))) for x in (one, other)
        )
    except ModelError:
        return False
    return one.job.reducer == other.job.reducer and here == there
