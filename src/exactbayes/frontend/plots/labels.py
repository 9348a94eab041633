"""Users' labels as plain text that some installed font can draw."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from exactbayes.display.digits import rounded, uncertainty_of
from exactbayes.display.table import cell_width, printable

_FAMILY = "DejaVu Sans"
_LONGEST = 26


@cache
def _families() -> tuple[str, ...]:
    """Matplotlib's other fonts are left out: they hold symbols in letters' places, or boxes."""
    bundled = Path(matplotlib.get_data_path())
    installed = {
        font.name
        for font in fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400)
        and not Path(font.fname).is_relative_to(bundled)
        and "lastresort" not in font.name.lower().replace(" ", "")
    }
    return _FAMILY, *sorted(installed, key=lambda name: ("Sans" not in name, name))


@lru_cache(maxsize=4096)
def _family_with(character: str) -> str | None:
    for family in _families():
        font = get_font(findfont(FontProperties(family=[family], style="normal", weight=400)))
        if font.get_char_index(ord(character)):
            return family
    return None


def _drawable(character: str) -> str:
    shown = printable(character)
    return shown if shown.isascii() or _family_with(shown) else ascii(shown)[1:-1]


def write(artist: Text, text: str) -> None:
    """Set text that is never typeset. A character that no font has shows as its escape."""
    text = "\n".join("".join(map(_drawable, line)) for line in text.split("\n"))
    others = {_family_with(x) or _FAMILY for x in text if not x.isascii()} - {_FAMILY}
    artist.set(text=text, parse_math=False, usetex=False, family=[_FAMILY, *sorted(others)])


def short(label: str, longest: int = _LONGEST) -> str:
    """One line, with the middle left out of a long one."""
    if not label.strip():
        label = repr(label)
    kept = label if len(label) <= 2 * longest else label[:longest] + label[-longest:]
    parts = [_drawable(x) for x in kept]
    if kept == label and cell_width("".join(parts)) <= longest:
        return "".join(parts)
    while cell_width("".join(parts)) >= longest or len(parts) >= longest:
        del parts[len(parts) // 2]
    parts.insert((len(parts) + 1) // 2, "…")
    return "".join(parts)


def distinct(labels: Sequence[str]) -> list[str]:
    """Short labels, numbered where shortening has made them alike."""
    shown = [short(label) for label in labels]
    counts = Counter(shown)
    return [f"{x} #{k + 1}" if counts[x] > 1 else x for k, x in enumerate(shown)]


def estimate(median: float, pieces: Sequence[Sequence[float]], whole: bool) -> tuple[str, str]:
    """The median and the interval in words, rounded to the interval's width."""
    values = [float(median), *(float(end) for piece in pieces for end in piece)]
    if whole and max(map(abs, values)) < 1e15:
        centre, *ends = (f"{x:.0f}" for x in values)
    else:
        # One digit fewer than a table has, since a picture is read at a glance.
        spread = min(uncertainty_of(None, lower, upper) for lower, upper in pieces)
        if values[1] < 0 < values[-1] and abs(median) < 1e-3 * spread:
            values[0] = 0.0
        centre, *ends = rounded([*values], 10 * spread)
    spans = [f"{a} to {b}" for a, b in zip(ends[::2], ends[1::2], strict=True)]
    return centre, " and ".join(spans) if len(spans) < 3 else f"in {len(spans)} pieces"
