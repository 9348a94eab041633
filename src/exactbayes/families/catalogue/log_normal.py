"""Values whose logarithms are normal."""

from dataclasses import replace
from typing import Any

from exactbayes import distributions
from exactbayes.families.base import (
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.catalogue.normal import Normal
from exactbayes.families.roles import Quantity
from exactbayes.numerics.domains import POSITIVE
from exactbayes.statistics import Events, Moments, Rows, Term
from exactbayes.statistics.scatter import Scatter


class LogNormal(Normal):
    """`y ~ LogNormal(mu, sigma)`, where the arguments are those of the normal log y."""

    outcome = Slot("x", "a LogNormal value", POSITIVE)
    slots = (
        replace(Normal.slots[0], noun="a LogNormal mean", synonyms=("logarithm",)),
        replace(Normal.slots[1], noun="a LogNormal spread", synonyms=("logarithm",)),
    )
    entries = (
        Entry("LogNormal(mu, 2)", "Normal", "as Normal, on log x", "LogNormal", "1"),
        Entry("LogNormal(0, s)", "RootInverseGamma", "as Normal, on log x", "LogStudentT", "1/s"),
        Entry(
            "LogNormal(mu, s)", "NormalInverseGamma", "as Normal, on log x", "LogStudentT", "1/s"
        ),
    )

    def density(self) -> Density:
        normal = super().density()
        density, tail = (
            str(x).replace("(x - mu)", "(log(x) - mu)") for x in (normal.formula, normal.tail)
        )
        return Density(f"{density} / x", "(0, inf)", tail, normal.information)

    def reduce(self, rows: Rows, values: Values) -> Moments | Events:
        logs = rows.operations.log(values["x"])
        normal = super().reduce(rows, {**values, "x": logs})
        if isinstance(normal, Moments) and isinstance(values["spread"], float):
            total = normal.n * normal.mean  # rows of equal precision need no second sum
        else:
            total = rows.sum(logs)
        return replace(normal, log_constant=normal.log_constant - total)

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        return super().scatter(rows, {**values, "x": rows.operations.log(values["x"])})

    def log_mean(self, statistics: Any) -> Term | None:
        if not (isinstance(statistics, Moments) and self.arguments[1].unknown):
            return None
        return statistics.mean + statistics.squares / statistics.weight / 2

    def quantity(self, name: str) -> Quantity:
        role = f"{super().quantity(name).role} of log {self.response}"
        is_mean = name == self.arguments[0].unknown
        return Quantity(role, role, exponential=f"median {self.response}" * is_mean)

    def predictive(self, posterior: Any, values: Values) -> distributions.Distribution:
        logged = super().predictive(posterior, values)
        is_normal = isinstance(logged, distributions.Normal)
        dist = distributions.LogNormal if is_normal else distributions.LogStudentT
        return dist.unchecked(*logged.parameters.values())
