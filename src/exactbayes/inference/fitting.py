"""`fit`: a model and a table in, a posterior out."""

from collections.abc import Mapping, Sequence
from typing import Any

from exactbayes.data.job import Missing
from exactbayes.families import Family
from exactbayes.inference.ledger import recorded
from exactbayes.inference.methods.base import TOLERANCE
from exactbayes.inference.posterior import Posterior
from exactbayes.inference.request import Request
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
    ranges: Mapping[str, Any] | None = None,
    truncated: str | None = None,
    aggregates: Mapping[str, str] | None = None,
    tolerance: float = TOLERANCE,
    hyperprior: PriorLike = None,
) -> Posterior:
    """The exact posterior of a model's unknown parameters.

    Args:
        model: text such as `"hits ~ Binomial(at_bats, p)"`, or a `Family`. A name that is a
            column is known; any other is an unknown parameter.
        data: a mapping of columns, a pandas, Polars, PyArrow, DuckDB, Dask or Spark table, or
            files: a path, a glob, a list of them, or a `File` with options.
        prior: a distribution, its text, a formula in the parameters, a mapping from parameter to
            one of those, or `"jeffreys"`, `"independence-jeffreys"`, `"reference"`,
            `"reference(k)"`, `"flat"` or `"empirical"`, which is fitted to the groups. For most
            families the default is Jeffreys's prior, taken separately for a location and a scale.
        by: the column or columns whose values split the rows into groups, each fitted on its own.
        weights: a column that says how many times each row counts.
        observed: a column that is 1 where the event was seen, and 0 where the row is
            right-censored, so that the true value is only known to be greater.
        missing: `"error"` refuses a row with a missing value; `"drop"` leaves it out.
        known: for a derived family, a number or a column for each constant, or a column for `x`.
        ranges: the range of each unknown inside a formula, such as `{"s": "(0, inf)"}`.
        truncated: the window in which rows could be seen, such as `"(entry, inf)"`.
        aggregates: the columns of rows that each summarise `n` observations, such as
            `{"n": "users", "mean": "avg", "sd": "std"}`. `sum` may stand for `mean`, and
            `variance` or `sum_squares` for `sd`. A spread has the divisor n − 1.
        tolerance: the error allowed in any probability, where three or more unknowns are
            integrated.
        hyperprior: the prior of a population's parameters, in any form that `prior` takes. It goes
            with `prior="hierarchical"`, or with a population such as `"p ~ Beta(a, b)"`. Without
            `by`, those and the empirical prior take each row as a group.

    >>> post = fit("y ~ Bernoulli(p)", {"y": [1, 0, 1, 1]}, prior="Beta(2, 3)")
    >>> post["p"]
    Beta(5, 4)
    """
    request = Request(
        model,
        prior,
        by,
        weights,
        observed,
        missing,
        known,
        ranges,
        truncated,
        aggregates,
        tolerance,
        hyperprior,
    )
    return Posterior(recorded(data, request.fit))
