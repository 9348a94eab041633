"""The one place where a method is picked."""

from collections.abc import Mapping
from typing import Any

from exactbayes.distributions.atoms import Discrete, has_atoms
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.errors import ModelError, quote
from exactbayes.families import Family
from exactbayes.families.composed import Composed
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.base import Method
from exactbayes.inference.methods.conjugate import Conjugate
from exactbayes.inference.methods.empirical import Empirical
from exactbayes.priors import ConjugatePrior, Prior
from exactbayes.priors.by_group import ByGroup
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.hierarchical import Hierarchical
from exactbayes.priors.parsing.specification import Choice, PriorLike, read_single, resolve_prior


def method_for(family: Family, given: PriorLike) -> Method:
    if (by_group := ByGroup.read(given)) is not None:
        return each_group(family, by_group, [method_for(family, x) for _, x in by_group])
    _require_whole_numbers(family.for_new_rows, given)
    if (population := Hierarchical.read(given)) is not None:
        from exactbayes.inference.methods.hierarchy.method import hierarchy_for

        return hierarchy_for(family, population)
    if len(family.parameters) > 3 and family.conjugate is None and not _has_values(given):
        from exactbayes.inference.methods.regression.models import require_reach

        require_reach(family)
    if isinstance(given, Mapping):
        given = _by_element(given, family.parameters)
    return method_under(family, *resolve_prior(without_scipy(given), family))


def _require_whole_numbers(family: Family, given: Any) -> None:
    """An unknown number of trials has no density, so only a sum over its values will do."""
    ranges = family.ranges if isinstance(family, Composed) else ()
    for name in (name for name, x in ranges if x.integers):
        own = given.get(name) if isinstance(given, Mapping) else given
        if isinstance(own, str) and own.strip().startswith("Discrete"):
            own = read_single(own, family.parameters)
        if not isinstance(own, Discrete) or (own.values % 1).any():
            raise ModelError(
                f"{quote(name)} is a number of trials, so its prior must be a Discrete of whole "
                f"numbers. Give one, as in {{{name!r}: Discrete(range(1, 500))}}."
            )


def _has_values(given: Any) -> bool:
    """Whether some parameter has single values, and so may not need to be integrated."""
    entries = given.values() if isinstance(given, Mapping) else ()
    return any("Discrete" in x if isinstance(x, str) else has_atoms(x) for x in entries)


def each_group(family: Family, given: ByGroup, methods: list[Method]) -> Method:
    from exactbayes.inference.methods.by_group import EachGroup, GroupPriors

    if any(x.pools_groups or isinstance(x, EachGroup) for x in methods):
        raise ModelError("each prior in ByGroup is for one group, so it cannot be one for several.")
    if any(x.reducer != methods[0].reducer for x in methods):
        methods = [x.by_quadrature() for x in methods]
    if any(x.reducer != methods[0].reducer for x in methods):
        raise ModelError("the priors in ByGroup need different statistics. Fit the groups apart.")
    each = tuple((key, x.prior) for (key, _), x in zip(given, methods, strict=True))
    return EachGroup(family, GroupPriors(given, each), Choice("", given), tuple(methods))


def _by_element(given: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """An entry for b serves each of b[A], b[B] and so on that has none of its own."""
    stems = {x: parts[0] for x in names if (parts := Name(x).element) and parts[0] in given}
    own = {name: x for name, x in given.items() if name not in stems.values()}
    return {name: given[stem] for name, stem in stems.items()} | own


def method_under(family: Family, prior: Prior, choice: Choice) -> Method:
    if isinstance(prior, ConjugatePrior):
        return (Empirical if choice.is_empirical else Conjugate)(family, prior, choice)
    # This loads the integrator, which a conjugate fit has no use for.
    from exactbayes.inference.methods.quadrature import Quadrature

    if not isinstance(prior, DensityPrior):
        from exactbayes.inference.methods.atomic import Atomic
        from exactbayes.priors.atomic import AtomicPrior

        assert isinstance(prior, AtomicPrior)
        return Atomic(family, prior, choice)
    if len(family.parameters) > 2:
        from exactbayes.inference.methods.regression.method import WeightedPoints
        from exactbayes.inference.methods.regression.models import model_for

        if (model := model_for(family, prior)) is not None:
            return WeightedPoints(family, prior, choice, model)
    return Quadrature(family, prior, choice)
