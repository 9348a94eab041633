"""Rewrite the table in catalogue.md from the families' declarations: `python docs/catalogue.py`."""

import re
from pathlib import Path

from exactbayes.families import CATALOGUE

PAGE = Path(__file__).with_suffix(".md")
HEADINGS = ("`x ~`", "Conjugate prior", "Update", "Predictive", "Jeffreys prior")


def cells(entry):
    prior = f"`{entry.prior}`" if entry.prior else "none"
    predictive = f"`{entry.predictive}`" if entry.predictive else "by quadrature"
    predictive = "none" if entry.predictive is None else predictive
    jeffreys = "flat" if entry.jeffreys == "1" else entry.jeffreys.replace("*", r"\*")
    return f"`{entry.notation}`", prior, entry.update or "by quadrature", predictive, jeffreys


def updated():
    entries = [entry for name in sorted(CATALOGUE) for entry in CATALOGUE[name].entries]
    rows = [HEADINGS, ["---"] * len(HEADINGS), *map(cells, entries)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    page = PAGE.read_text(encoding="utf-8")
    return re.sub(r"(^\|.*\n)+", lambda _: table, page, count=1, flags=re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(updated(), encoding="utf-8")
