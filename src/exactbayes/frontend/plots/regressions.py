"""A regression's coefficients side by side, and its fitted curve with a band."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from exactbayes.errors import ModelError, listed, quote, suggest
from exactbayes.families import Family
from exactbayes.families.base import role_name
from exactbayes.families.composed import Composed
from exactbayes.families.regression import Regression
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import (
    Expression,
    Number,
    columns_in,
    indicators_in,
    names_in,
    substitute,
)
from exactbayes.frontend.plots.curves import require_level
from exactbayes.frontend.plots.elements import plot_elements
from exactbayes.frontend.plots.figures import BLUE, GREY, Picture, finished, name_axes, picture
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.prediction import with_indicators
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import REAL

# What the curve shows, by the family and its last keyword. Any other shows its first argument that
# has a column in it.
_CURVES = {
    "Bernoulli p": ("chance of {}", "p"),
    "Binomial p": ("chance of {} in each trial", "p"),
    "Poisson rate": ("mean {}", "rate"),
    "NegativeBinomial p": ("mean {}", "r * (1 - p) / p"),
    "Normal": ("mean {}", "mu"),
    "LogNormal": ("median {}", "exp(mu)"),
    "Weibull scale": ("median {}", "scale * log(2)**(1 / shape)"),
    "Exponential rate": ("mean {}", "1 / rate"),
    "Gamma rate": ("mean {}", "shape / rate"),
    "Gamma scale": ("mean {}", "shape * scale"),
}
_PLACES = 49
# For a method with no distributions of formulas: the band's ends are then good to a line's width.
_DRAWS = 20_000


def _require_one(state: FitState) -> Composed | Regression:
    if state.by:
        raise ModelError("this plot shows one group. Choose it with post.group(key).")
    if not isinstance(family := state.family.for_new_rows, Composed | Regression):
        raise ModelError(f"{family} has no coefficients of columns. Use plot() for its parameters.")
    return family


def plot_coefficients(state: FitState, level: float, ax: Axes | None) -> Picture:
    _require_one(state)
    dists = state.proper_solution.components()
    figure = plot_elements(dists, require_level(level), False, (), ax)
    axes = ax or figure.axes[0]
    if np.prod(axes.get_xlim()) < 0:
        axes.axvline(0, color=GREY, lw=1, zorder=1)
    return figure


def _curve(family: Composed | Regression) -> tuple[str, Expression]:
    """Its name, and its formula in the unknowns and the columns."""
    base: Family = family.catalogued
    roles = {role_name(role): x for role, x in family.formulas.items()}

    def written(text: str) -> Expression:
        return substitute(family.in_unknowns(base.in_roles(text)), roles)

    name, keywords = type(base).__name__, [x.keyword for x in base.arguments]
    moving = [x for x in keywords if set(names_in(written(x))) - set(family.parameters)]
    other = f"{(moving or keywords)[0]} of {{}}", (moving or keywords)[0]
    label, text = _CURVES.get(f"{name} {keywords[-1]}") or _CURVES.get(name, other)
    return label.format(family.observation), written(text)


def plot_curve(state: FitState, known: Mapping[str, Any], level: float, ax: Axes | None) -> Picture:
    family, level = _require_one(state), require_level(level)
    label, formula = _curve(family)
    indicators = indicators_in(formula)
    numeric = [x for x in columns_in(formula) if x in family.columns]
    columns = list(dict.fromkeys([*numeric, *(x.column for x in indicators)]))
    for name in known.keys() - set(columns):
        raise ModelError(
            f"the curve has no column {quote(name)}. {suggest(name, columns, 'columns')}"
        )
    along = [name for name, x in known.items() if np.ndim(x)]
    if len(along) != 1 or along[0] not in numeric or known.keys() != set(columns):
        raise ModelError(
            f"the curve needs {listed(columns or ['a column'])}: a range for one numeric column, "
            f"as in {(numeric or ['x'])[0]}=(0, 10), and one value for each other."
        )
    ends = REAL.require(along[0], known[along[0]])
    x = np.linspace(ends.min(), ends.max(), _PLACES)
    values = {
        k: REAL.require(k, y)
        for k, y in with_indicators(family, indicators, {**known, along[0]: x}).items()
    }
    lower, middle, upper = _quantiles(
        state, formula, values, np.array([1 - level, 1, 1 + level]) / 2
    )
    figure = picture(3.6, ax=ax)
    axes = figure.panel()
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.2, lw=0, gid="band")
    axes.plot(x, middle, color=BLUE, lw=2, gid="curve")
    axes.margins(x=0)
    name_axes(axes, along[0], label)
    held = listed(
        [f"{name} = {value}" for name, value in known.items() if name != along[0]] or [""]
    )
    notes = [
        f"The line is the posterior median and the band its {100 * level:g}% interval. "
        "Single rows scatter more widely.",
        f"With {held}." * bool(held),
    ]
    description = f"The {label} against {along[0]}, from {middle[0]:.3g} to {middle[-1]:.3g}."
    return finished(figure, description, notes)


@np.errstate(all="ignore")
def _quantiles(
    state: FitState, formula: Expression, values: Mapping[str, Array], levels: Array
) -> Array:
    solution = state.proper_solution

    @cache
    def draws() -> dict[str, Array]:
        return solution.sample(_DRAWS, np.random.default_rng(0))

    def at(k: int) -> Array:
        numbers = {
            name: Number(float(np.broadcast_to(x, _PLACES)[k])) for name, x in values.items()
        }
        own = substitute(formula, numbers)
        # It refuses a curve that is the same for any parameters, as b*x is at 0.
        with suppress(ModelError):
            if (dist := solution.of_formula(own)) is not None:
                return dist.icdf(levels)
        return np.quantile(evaluate(own, draws()), levels)

    return np.transpose([at(k) for k in range(_PLACES)])
