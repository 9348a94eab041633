"""A scorecard: a small forest plot for each metric."""

import numpy as np
from matplotlib.axes import Axes

from exactbayes.decisions import table
from exactbayes.decisions.comparison import Comparison
from exactbayes.decisions.scorecard import Scorecard, standings
from exactbayes.frontend.plots.batches import key_to_rows
from exactbayes.frontend.plots.curves import Estimate
from exactbayes.frontend.plots.figures import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    Picture,
    finished,
    name_axes,
    picture,
)
from exactbayes.frontend.plots.forest import ROW_HEIGHT, draw_rows, view_of_rows, write_beside
from exactbayes.frontend.plots.labels import short

_MOST_METRICS, _MOST_ROWS = 20, 8
_TINTS = {"better": COLOURS[2], "worse": ORANGE, "": GREY}
# In inches, for a panel's title and axis.
_FRAME = 0.75


def plot_scorecard(scorecard: Scorecard) -> Picture:
    metrics = dict([*scorecard.metrics.items()][:_MOST_METRICS])
    wanted = {name: _drawable(x) for name, x in metrics.items()}
    heights = [ROW_HEIGHT * min(len(rows), _MOST_ROWS) + 0.1 for rows in wanted.values()]
    figure = picture(sum(heights) + _FRAME * len(metrics))
    grid = figure.add_gridspec(len(metrics), 1, height_ratios=heights)
    notes, words = [key_to_rows(scorecard.level)], []
    for k, (name, compared) in enumerate(metrics.items()):
        rows = wanted[name]
        if len(rows) > _MOST_ROWS:
            notes.append(f"A metric shows at most {_MOST_ROWS} groups, its leaders first.")
        rows = rows[:_MOST_ROWS] if len(rows) > _MOST_ROWS else sorted(rows)
        said, cut = _panel(figure.panel(grid[k, 0]), short(name, 30), compared, rows)
        words.append(said)
        notes += [cut, *(x for x in compared.caveats(rows) if "split" in x)]
    if compared.baselines is not None:
        notes.insert(1, "The black line is the baseline. Grey means that no difference is clear.")
    left_out = len(scorecard.metrics) - len(metrics)
    return finished(
        figure, " ".join(words), [*notes, f"{left_out} metrics are left out." * bool(left_out)]
    )


def _drawable(compared: Comparison) -> list[int]:
    rows, baselines = compared.ranking, compared.baselines
    return [int(k) for k in rows if baselines is None or baselines[k] != k]


def _panel(axes: Axes, name: str, compared: Comparison, rows: list[int]) -> tuple[str, str]:
    """Gives what it shows, in words, and a note if an interval is cut."""
    verdict, labels = compared.verdict, [compared.labels[k] for k in rows]
    if compared.baselines is None:
        shown = [Estimate.each(compared.arm(k), compared.level)[0] for k in rows]
        view, texts, tints = view_of_rows(shown), [*map(str, shown)], []
        what = short(compared.parameter, 30)
    else:
        has_lifts = table.has_lifts(verdict.design, compared.baselines[rows]).all()
        column, unit, what = ("lift", 100, "lift in %") if has_lifts else ("diff", 1, "difference")
        found = unit * np.array(
            [compared.estimates[column + x][rows] for x in ("", "_lower", "_upper")]
        )
        shown = [Estimate(median, [(a, b)]) for median, a, b in found.T.tolist()]
        view = view_of_rows(shown, may_be_log=False).including(0, 0).widened(0.05)
        claims = standings(verdict)[rows].tolist()
        texts = [
            ", ".join([table.changes(verdict, k, column)[0], x]).removesuffix(", ")
            for k, x in zip(rows, claims, strict=True)
        ]
        tints = [_TINTS.get(x, BLUE) for x in claims]
        axes.axvline(0, color=INK, linewidth=1, gid="zero")
    view.apply(axes, shown[0].whole)
    cut = draw_rows(axes, shown, labels, view, tints)
    write_beside(axes, texts)
    title = f"{name}: {view.named(what)}" + f" ({compared.better} is better)" * compared.is_directed
    name_axes(axes, title=title)
    return (
        f"{title}. {'; '.join(f'{short(x)}: {y}' for x, y in zip(labels, texts, strict=True))}.",
        cut,
    )
