"""The figure that every plot returns, and the look of its axes."""

import textwrap
from collections.abc import Sequence
from io import BytesIO
from typing import Any, cast

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from exactbayes.errors import ModelError, quote
from exactbayes.frontend.plots.labels import write

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9")
BLUE, ORANGE = COLOURS[:2]
INK, GREY, FAINT = "#222222", "#666666", "#E4E4E4"
WIDTH = 6.4
FONT_SIZE = 10


class Picture(Figure):
    """A figure that pyplot does not know of, so it needs no screen and is freed like any value."""

    # What it shows, for a reader who cannot see it.
    description = ""
    # The user's own axes, which then take the only panel, while this figure stays empty.
    borrowed: Axes | None = None

    def panel(self, *place: Any, **options: Any) -> Axes:
        return tidy(self.borrowed or self.add_subplot(*place, **options))

    @property
    def drawn(self) -> Figure:
        """The figure that holds the panels."""
        return self if self.borrowed is None else cast(Figure, self.borrowed.get_figure())

    def png(self, dpi: int = 200) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": round(100 * self.get_figwidth())}


def picture(height: float, columns: int = 1, ax: Axes | None = None, panels: int = 1) -> Picture:
    if ax is not None and not isinstance(ax, Axes):
        raise ModelError(f"ax = {quote(ax)}; it must be one of Matplotlib's Axes.")
    if ax is not None and panels > 1:
        raise ModelError(
            f"the plot has {panels} panels, and ax holds one. Name one parameter or distribution, "
            "or leave ax out."
        )
    width = WIDTH if columns == 1 else 4.6 * columns
    layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.09)
    figure = Picture(figsize=(width, height), layout=layout, facecolor="white")
    figure.borrowed = ax
    return figure


def tidy(axes: Axes) -> Axes:
    axes.set_facecolor("white")
    axes.grid(False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=FONT_SIZE)
    axes.locator_params(nbins=5)
    return axes


def name_axes(axes: Axes, x: str = "", y: str = "", title: str = "") -> None:
    style: dict[str, Any] = {"color": INK, "fontsize": FONT_SIZE}
    if x:
        write(axes.set_xlabel("", **style), x)
    if y:
        write(axes.set_ylabel("", **style), y)
    if title:
        room = 58 if getattr(axes.get_gridspec(), "ncols", 1) == 1 else 44
        title = "\n".join(textwrap.fill(line, room) for line in title.split("\n"))
        write(axes.set_title("", loc="left", color=INK, fontsize=FONT_SIZE + 1), title)


def add_legend(figure: Picture, entries: dict[str, Artist]) -> None:
    """Above the axes, where it hides nothing. The names are set late, or `_a` would be dropped."""
    style: dict[str, Any] = {"frameon": False, "fontsize": FONT_SIZE, "labelcolor": INK}
    if figure.borrowed is None:
        columns = 3 if sum(map(len, entries)) < 9 * figure.get_figwidth() else 2
        style |= {"loc": "outside upper left", "ncols": columns}
    legend = (figure.borrowed or figure).legend(entries.values(), ["-"] * len(entries), **style)
    for text, name in zip(legend.get_texts(), entries, strict=True):
        write(text, name)


def finished(figure: Picture, description: str, notes: Sequence[str]) -> Picture:
    """Put the notes under the axes, and make the figure taller by what they take."""
    words = " ".join(dict.fromkeys(filter(None, notes)))
    figure.description = f"{description} {words}".strip()
    if (axes := figure.borrowed) is not None:
        inches = axes.bbox.width / figure.drawn.dpi
        place: dict[str, Any] = {"xycoords": ("axes fraction", axes.xaxis.label), "va": "top"}
        footer = axes.annotate("", (0, -0.5), color=GREY, fontsize=FONT_SIZE - 2, **place)
        write(footer, textwrap.fill(words, max(int(15 * inches), 30)))
    elif lines := textwrap.wrap(words, int(14 * figure.get_figwidth())):
        below = figure.supxlabel("", x=0.015, ha="left", color=GREY, fontsize=FONT_SIZE - 1)
        write(below, "\n".join(lines))
        figure.set_figheight(figure.get_figheight() + 0.16 * len(lines))
    return figure


def grid_shape(panels: int) -> tuple[int, int]:
    columns = 1 if panels == 1 else 2 if panels in (2, 4) else 3
    return -(-panels // columns), columns
