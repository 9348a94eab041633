"""Show on standard error how much of a large table has been read."""

import time
from collections.abc import Callable
from typing import TextIO

from exactbayes.frontend.cli.output import discard

_QUIET_SECONDS, _REDRAW_SECONDS, _LINE_SECONDS = 0.5, 0.1, 5.0
_BAR_WIDTH = 30


class ProgressDisplay:
    """A bar on a terminal, and elsewhere an occasional line. A quick job shows nothing."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream, self._clock = stream, clock
        self._due: float | None = None
        self._drawn = 0

    def __call__(self, share: float) -> None:
        now = self._clock()
        if share >= 1:
            self.close()
        elif self._due is None:
            self._due = now + _QUIET_SECONDS
        elif now >= self._due:
            percent = f"{int(100 * share)}%"
            if self._stream.isatty():
                line = f"reading [{'#' * int(share * _BAR_WIDTH):<{_BAR_WIDTH}}] {percent:>3}"
                self._due, self._drawn = now + _REDRAW_SECONDS, len(line)
                self._write("\r" + line)
            else:
                self._due = now + _LINE_SECONDS
                self._write(f"reading: {percent}\n")

    def close(self) -> None:
        if self._drawn:
            self._write("\r" + " " * self._drawn + "\r")
        self._due, self._drawn = None, 0

    def _write(self, text: str) -> None:
        try:
            print(text, end="", file=self._stream, flush=True)
        except OSError:
            discard(self._stream)
