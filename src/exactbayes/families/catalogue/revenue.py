"""Revenue per visitor: mostly zeros, and skewed amounts."""

from typing import Any, NoReturn

from exactbayes.errors import ModelError
from exactbayes.families.base import (
    Check,
    ConjugateFamily,
    Entry,
    Slot,
    Values,
)
from exactbayes.formulas.tree import Name
from exactbayes.numerics.domains import POSITIVE, REAL
from exactbayes.priors.conjugate.revenue import RevenuePrior
from exactbayes.statistics import Moments, Rows, Term


class Revenue(ConjugateFamily):
    """`revenue ~ Revenue(m)`. A row is a visitor, with 0 for no purchase, and m is the mean row."""

    outcome = Slot("x", "a visitor's revenue", REAL)
    slots = (Slot("mean", "the mean revenue", POSITIVE, ("mean",), "alone"),)
    entries = (
        Entry(
            "Revenue(m)",
            update="an [approximate](revenue.md) `BetaPrime`",
            predictive=None,
            jeffreys="for the purchase rate and the mean amount; it takes no other",
        ),
    )

    def why_no_density(self) -> str:
        return (
            f"{self} uses only the mean and variance of the amounts, so it has no density, and "
            "takes no prior but its default. Leave the prior out, or fit who bought with "
            "Bernoulli and the amounts with Gamma, each with its own prior."
        )

    @property
    def conjugate(self) -> None:
        return None

    def joint_checks(self, values: Values) -> list[Check]:
        rule = (
            "{x}; a visitor's revenue must be at least 0. Net a refund against that visitor's "
            "purchases, or use Normal(m, s) if totals can be negative"
        )
        return [Check(values["x"] >= 0, rule)]

    def reduce(self, rows: Rows, values: Values) -> Moments:
        bought = rows.operations.where(values["x"] > 0, 1.0, 0.0)
        return Moments.reduce(rows, values["x"], bought, 0.0, gaps=True)

    def jeffreys_prior(self, joint: bool) -> RevenuePrior:
        return RevenuePrior(self.parameters[0])

    def default_prior(self) -> tuple[RevenuePrior, str]:
        return self.jeffreys_prior(False), "independence Jeffreys"

    def predictive(self, posterior: Any, values: Values) -> NoReturn:
        raise ModelError(
            f"{self} describes the mean, and not how single amounts are distributed, so it has no "
            f"predictive. The expected revenue of a new visitor is the mean of "
            f"{Name(self.parameters[0])}; for one amount, fit the buyers with Gamma or LogNormal."
        )

    def named(self, statistics: Moments) -> dict[str, Term]:
        return {
            "buyers": statistics.weight,
            "mean amount": statistics.mean,
            "sum of squares": statistics.squares,
        }

    def shortfalls(self, hyperparameter: str, statistics: Moments) -> dict[str, Term]:
        buyers = statistics.weight
        return {
            "no buyers": buyers == 0,
            "one buyer": buyers == 1,
            "weights that total less than one buyer": True,
        }
