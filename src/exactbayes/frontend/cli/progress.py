"""Show on standard error how far a long job has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from exactbayes.display.progress import Progress
from exactbayes.display.table import printable
from exactbayes.frontend.cli.output import discard

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS, _REDRAW_SECONDS, _LINE_SECONDS = 0.5, 0.1, 5.0


class ProgressDisplay:
    """A bar on a terminal, and elsewhere an occasional line. A quick job shows nothing."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream, self._clock = stream, clock
        self._due: float | None = None
        self._bar: rich.progress.Progress | None = None

    def __call__(self, progress: Progress) -> None:
        now, (task, done, total) = self._clock(), progress
        if total is not None and done >= total:
            self.close()
        elif self._due is None:
            self._due = now + _QUIET_SECONDS
        elif now >= self._due:
            amount = f"{done:,} evaluations" if total is None else f"{100 * done // total}%"
            self._due = now + (_REDRAW_SECONDS if self._stream.isatty() else _LINE_SECONDS)
            with self._surviving():
                if self._stream.isatty():
                    self._draw(progress, amount)
                elif total is not None:
                    print(f"{task}: {amount}", file=self._stream, flush=True)

    def _draw(self, progress: Progress, amount: str) -> None:
        """Rich is loaded only now, so that a quick job does not wait for it."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        if self._bar is None:
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TextColumn("{task.fields[amount]}"),
                console=Console(file=self._stream),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(printable(progress.task), total=progress.total, amount=amount)
            self._bar.start()
        (task,) = self._bar.task_ids
        self._bar.update(task, completed=progress.done, amount=amount, refresh=True)

    def close(self) -> None:
        bar, self._bar, self._due = self._bar, None, None
        if bar is not None:
            with self._surviving():
                bar.stop()

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """A display that fails must not stop the work."""
        try:
            yield
        except OSError:
            discard(self._stream)
