"""`derive`: a density, a model or a family in, a derived family out."""

from collections.abc import Mapping
from typing import Any

from exactbayes.errors import ModelError, quote, suggest
from exactbayes.families import Family
from exactbayes.families.derived.arguments import (
    read_likelihood,
    read_ranges,
    readable_likelihood,
    with_constants,
)
from exactbayes.families.derived.family import DerivedFamily
from exactbayes.formulas.parser import parse_model
from exactbayes.formulas.tree import columns_in
from exactbayes.inference.notation import Given, bind_model, surely_known
from exactbayes.symbolic.likelihood.normalisation import require_density


def derive(
    density: str | Family,
    x: Any = None,
    params: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
) -> DerivedFamily:
    """A family that `fit` accepts, with its statistics and its conjugate and objective priors.

    Args:
        density: a formula in `x` that integrates to 1, a model such as
            `"t ~ Weibull(shape=k, scale=s)"`, or a `Family` such as `post.family`.
        x: a formula's support, such as `"(0, inf)"`, `"(0, theta)"`, `"0..n"` or a pair.
        params: the range of each unknown parameter, one to three of them. In a model, every name
            that can be an unknown is one, unless it is in `constants`.
        constants: the range of each known value. `fit` reads it from the column of that name,
            unless it is bound to a number or another column.

    >>> from exactbayes import fit
    >>> pareto = derive("a / x**(a + 1)", x="(1, inf)", params={"a": "(0, inf)"})
    >>> pareto.jeffreys.formula
    1/a
    >>> print("%.4f" % fit(pareto, {"x": [1.5, 4.0, 2.0]})["a"].mean())
    1.2073
    >>> derive("t ~ Weibull(shape=k, scale=s)").reference(of="k").formula
    1/(k*s)
    """
    if isinstance(density, Family):
        if any(given is not None for given in (x, params, constants)):
            raise ModelError(
                f"{density!r} already has its support, parameters and constants. Pass it alone."
            )
        return density if isinstance(density, DerivedFamily) else _of_family(density, {})
    if not isinstance(density, str):
        raise ModelError(
            f"density = {quote(density)}; it must be a formula in x, such as 'a * exp(-a * x)', "
            "or a model, such as 't ~ Exponential(a)'."
        )
    if "~" in density:
        if x is not None:
            raise ModelError(f"x = {quote(x)}, but {quote(density)} has its support. Leave x out.")
        return _of_model(density, params or {}, constants or {})
    likelihood = read_likelihood(density, x, params, constants)
    require_density(likelihood)
    return DerivedFamily.of(likelihood, {})


def _of_model(text: str, params: Any, constants: Any) -> DerivedFamily:
    model, ranges = parse_model(text), read_ranges("params", params)
    names = columns_in(*model.call.arguments)
    for name in read_ranges("constants", constants):
        if name in ranges:
            raise ModelError(f"{quote(name)} is in both params and constants. Keep one of them.")
        if name not in names:
            advice = suggest(name, names, "names")
            raise ModelError(f"constants has {quote(name)}, which {quote(text)} lacks. {advice}")
    columns = dict.fromkeys((*surely_known(model), *constants))
    given = Given(tuple(ranges.items()), frozenset(ranges))
    try:
        family = bind_model(text, tuple(columns), given)
    except ModelError as error:
        if len(set(names) - columns.keys()) < 2:
            raise
        raise ModelError(f"{error} In derive, list each column in constants.") from None
    return _of_family(family, constants)


def _of_family(family: Family, constants: Mapping[str, Any]) -> DerivedFamily:
    if family.for_new_rows is not family:
        raise ModelError(
            f"{family} says how rows were recorded, and derive takes the model of a whole row. "
            "Derive that, and give fit the censoring, the window or the aggregates."
        )
    if family.levels or family.indicators:
        raise ModelError(f"{family} has labels, which derive cannot take. Use columns of 0 and 1.")
    likelihood, bound = readable_likelihood(family)
    derived = DerivedFamily.of(with_constants(likelihood, constants), bound)
    require_density(derived.as_bound)
    return derived
