"""Time two ways of doing one job in alternation, and check that they agree."""

import compileall
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Race:
    """`ours` and `theirs` take the round's number, so that no round repeats another's input."""

    work: str
    peer: str
    target: float | None
    ours: Callable
    theirs: Callable
    # The greatest relative difference allowed between the answers; None if they are not comparable.
    tolerance: float | None = 1e-9
    rounds: int = 5
    calls: int = 1
    # What is compared of each answer, outside the timing.
    view: Callable = np.asarray
    # The part of the work that the peer is given, where all of it would take too long.
    their_share: float = 1.0


def processor_time():
    """Of all threads and finished children. Other work on the machine changes it little."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _timed(function, round_number, calls, clock):
    start = clock()
    for _ in range(calls):
        result = function(round_number)
    return (clock() - start) / calls, result


def run(race, clock=time.perf_counter):
    """Median seconds for each side, after one untimed round of ours to load any compiled code."""
    race.ours(0)
    our_times, their_times = [], []
    for round_number in range(1, race.rounds + 1):
        ours, our_answer = _timed(race.ours, round_number, race.calls, clock)
        theirs, their_answer = _timed(race.theirs, round_number, race.calls, clock)
        our_times.append(ours)
        their_times.append(theirs / race.their_share)
        if race.tolerance is not None:
            np.testing.assert_allclose(
                race.view(our_answer),
                race.view(their_answer),
                rtol=race.tolerance,
                err_msg=race.work,
            )
    return statistics.median(our_times), statistics.median(their_times)


def compile_source():
    """pip compiled the peers when it installed them, but does not compile an editable install."""
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)


def command(*words):
    return lambda _: subprocess.run(words, check=True, capture_output=True)


def show_seconds(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} µs"
