"""Print each speed ratio as a Markdown table: `python benchmarks/run.py [SUITE...]`."""

import importlib
import sys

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

print("| Work | Beside | exactbayes | Peer | Ratio | Target |\n|---|---|--:|--:|--:|--:|")
for suite in sys.argv[1:] or SUITES:
    for race in importlib.import_module(suite).races():
        ours, theirs = harness.run(race)
        target = "" if race.target is None else f"{race.target}x"
        if race.target is not None and theirs / ours < race.target:
            target += " (missed)"
        times = " | ".join(map(harness.show_seconds, (ours, theirs)))
        print(
            f"| {race.work} | {race.peer} | {times} | {theirs / ours:.1f}x | {target} |", flush=True
        )
