"""Print each speed ratio as a Markdown table: `python benchmarks/run.py [SUITE...]`."""

import argparse
import importlib
import re
import time

import harness

SUITES = (
    "intervals",
    "tables",
    "reading",
    "catalogue",
    "sampling",
    "quadrature",
    "regression",
    "derived",
    "gaussians",
    "comparisons",
    "plans",
    "empirical",
    "hierarchy",
    "features",
    "startup",
    "large",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", default=SUITES)
parser.add_argument("--cpu", action="store_true", help="count processor time, not elapsed time")
parser.add_argument("--only", default="", help="a pattern that the work must match")
options = parser.parse_args()
clock = harness.processor_time if options.cpu else time.perf_counter

print("| Work | Beside | exactbayes | Peer | Ratio | Target |\n|---|---|--:|--:|--:|--:|")
for suite in options.suites:
    for race in importlib.import_module(suite).races():
        if not re.search(options.only, race.work):
            continue
        ours, theirs = harness.run(race, clock)
        target = "" if race.target is None else f"{race.target}x"
        if race.target is not None and theirs / ours < race.target:
            target += " (missed)"
        times = " | ".join(map(harness.show_seconds, (ours, theirs)))
        print(
            f"| {race.work} | {race.peer} | {times} | {theirs / ours:.1f}x | {target} |", flush=True
        )
