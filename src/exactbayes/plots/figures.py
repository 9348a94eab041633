"""The figure that every plot returns, and the look of its axes."""

import textwrap
from collections.abc import Sequence
from io import BytesIO
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from exactbayes.plots.labels import write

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

    def png(self, dpi: int = 200) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": round(100 * self.get_figwidth())}


def picture(height: float, columns: int = 1) -> Picture:
    width = WIDTH if columns == 1 else 4.6 * columns
    layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.09)
    return Picture(figsize=(width, height), layout=layout, facecolor="white")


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
        room = 58 if axes.get_gridspec().ncols == 1 else 44  # type: ignore[union-attr]
        title = "\n".join(textwrap.fill(line, room) for line in title.split("\n"))
        write(axes.set_title("", loc="left", color=INK, fontsize=FONT_SIZE + 1), title)


def add_legend(figure: Picture, entries: dict[str, Artist]) -> None:
    """Above the axes, where it hides nothing. The names are set late, or `_a` would be dropped."""
    legend = figure.legend(
        entries.values(),
        ["-"] * len(entries),
        loc="outside upper left",
        ncols=3 if sum(map(len, entries)) < 9 * figure.get_figwidth() else 2,
        frameon=False,
        fontsize=FONT_SIZE,
        labelcolor=INK,
    )
    for text, name in zip(legend.get_texts(), entries, strict=True):
        write(text, name)


def finished(figure: Picture, description: str, notes: Sequence[str]) -> Picture:
    """Put the notes under the axes, and make the figure taller by what they take."""
    words = " ".join(dict.fromkeys(filter(None, notes)))
    figure.description = f"{description} {words}".strip()
    if lines := textwrap.wrap(words, int(14 * figure.get_figwidth())):
        footer = figure.supxlabel("", x=0.015, ha="left", color=GREY, fontsize=FONT_SIZE - 1)
        write(footer, "\n".join(lines))
        figure.set_figheight(figure.get_figheight() + 0.16 * len(lines))
    return figure


def grid_shape(panels: int) -> tuple[int, int]:
    columns = 1 if panels == 1 else 2 if panels in (2, 4) else 3
    return -(-panels // columns), columns
