"""`derive`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from exactbayes.errors import ModelError, quote
from exactbayes.families import Family

if TYPE_CHECKING:
    from exactbayes.families.derived.family import DerivedFamily


def derive(
    density: str | Family,
    x: Any = None,
    params: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
) -> "DerivedFamily":
    """A family that `fit` accepts, with its sufficient statistics, conjugate and Jeffreys priors.

    Args:
        density: a formula in `x` that integrates to 1, or a `Family` such as `post.family`.
        x: the support, such as `"(0, inf)"`, `"(0, theta)"`, `"0..n"` or a pair.
        params: the range of each unknown parameter, one to three of them.
        constants: the range of each known value. `fit` reads it from the column of that name,
            unless it is bound to a number or another column.

    >>> from exactbayes import fit
    >>> pareto = derive("a / x**(a + 1)", x="(1, inf)", params={"a": "(0, inf)"})
    >>> pareto.jeffreys.formula
    1/a
    >>> print("%.4f" % fit(pareto, {"x": [1.5, 4.0, 2.0]})["a"].mean())
    1.2073
    """
    # Loaded here, so that `import exactbayes` does not pay for them.
    from exactbayes.families.derived.arguments import read_likelihood, readable_likelihood
    from exactbayes.families.derived.family import DerivedFamily
    from exactbayes.symbolic.likelihood.normalisation import require_density

    if isinstance(density, Family):
        if any(given is not None for given in (x, params, constants)):
            raise ModelError(
                f"{density!r} already has its support, parameters and constants. Pass it alone."
            )
        if isinstance(density, DerivedFamily):
            return density
        return DerivedFamily.of(*readable_likelihood(density))
    if not isinstance(density, str) or "~" in density:
        raise ModelError(
            f"density = {quote(density)}; it must be a formula in x, such as 'a * exp(-a * x)'. "
            "For a catalogued model, fit it and pass the posterior's family."
        )
    likelihood = read_likelihood(density, x, params, constants)
    require_density(likelihood)
    return DerivedFamily.of(likelihood, {})
