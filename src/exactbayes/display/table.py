"""A table of text, for terminals and for HTML."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

WIDTH = 80


def printable(text: str) -> str:
    """Escape control characters, so that a label cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def cell_width(text: str) -> int:
    """How many columns of a terminal printable text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _padded(cells: list[str], to_left: bool) -> list[str]:
    widths = [*map(cell_width, cells)]
    pad, widest = str.ljust if to_left else str.rjust, max(widths)
    return [pad(x, len(x) + widest - width) for x, width in zip(cells, widths, strict=True)]


@dataclass(frozen=True)
class TextTable:
    """The first `labels` columns name a row and align left. `footer` holds sentences."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int
    footer: Sequence[str] = ()
    # The column that starts a further block, if one is needed.
    fold: str | None = None

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        """Columns that do not fit in the terminal go in a further block, with the labels again."""
        columns = [[*map(printable, x)] for x in zip(self.header, *self.rows, strict=True)]
        columns = [_padded(cells, k < self.labels) for k, cells in enumerate(columns)]
        widths = [cell_width(cells[0]) for cells in columns]
        for block in self._blocks(widths):
            used = sum(widths[k] + 2 for k in block if widths[k]) - 2
            gap = "  " if used <= WIDTH else " "
            for row in zip(*(columns[k] for k in block), strict=True):
                yield gap.join(row).rstrip()
            yield ""
        for sentence in self.footer:
            indent = "    " * sentence.startswith("[")
            yield from textwrap.wrap(printable(sentence), WIDTH, subsequent_indent=indent)

    def _blocks(self, widths: list[int]) -> list[list[int]]:
        labels = list(range(self.labels))
        # Labels that fill most of a line would leave a block for each column, so let them overflow.
        room = max(WIDTH + 1 - sum(widths[k] + 1 for k in labels), WIDTH // 2)
        blocks: list[list[int]] = [[]]
        is_wide = sum(width + 1 for width in widths[self.labels :]) > room
        for k in range(self.labels, len(widths)):
            is_full = sum(widths[j] + 1 for j in (*blocks[-1], k)) > room
            if self.header[k] and (is_full or (is_wide and self.header[k] == self.fold)):
                blocks.append([])
            blocks[-1].append(k)
        return [labels + block for block in blocks]

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{"left" if k < self.labels else "right"}">'
                f"{escape(printable(text))}</{tag}>"
                for k, text in enumerate(row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "\n".join(line("td", row) for row in self.rows)
        footer = "".join(f"<p>{escape(printable(sentence))}</p>" for sentence in self.footer)
        head = line("th", self.header)
        return f"<table><thead>{head}</thead><tbody>\n{body}\n</tbody></table>{footer}"
