"""What a plan will do at one size."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from exactbayes.data.results import in_library
from exactbayes.decisions.plans import wording
from exactbayes.decisions.plans.stopping import Stops
from exactbayes.errors import AccuracyError, ModelError, no_attribute
from exactbayes.numerics.arrays import Array

if TYPE_CHECKING:
    from exactbayes.decisions.plans.plan import Plan

_HINTS = {"power": "success", "assurance": "success", "false_wins": "plan.under_null().at(n)"}


@dataclass(frozen=True, eq=False, repr=False)
class Prospects:
    """What `Plan.at` returns: the operating characteristics of a design."""

    plan: "Plan"
    # By arm, the size at each look.
    sizes: dict[Any, Array]
    stops: Stops

    @property
    def by_arm(self) -> dict[Any, float]:
        """For each arm but the baseline, the chance that it succeeds."""
        chances = self.stops.success.sum(axis=1).clip(0, 1).tolist()
        return dict(zip(self.plan.challengers, chances, strict=True))

    @property
    def bounds(self) -> tuple[float, float]:
        """On `success`. They differ only for several arms over several looks."""
        if (found := self.stops.any_success) is not None:
            return found, found
        return max(self.by_arm.values()), min(sum(self.by_arm.values()), 1)

    @property
    def totals(self) -> Array:
        """The size of all arms together, at each look."""
        return np.sum([*self.sizes.values()], axis=0)

    def _require_joint(self, name: str) -> None:
        if self.stops.any_success is None:
            least, most = self.bounds
            raise AccuracyError(
                f"{name} cannot be found exactly for several arms over several looks. Use by_arm "
                f"or by_look, which are exact. Some arm succeeds with a chance from {least:.4f} "
                f"to {most:.4f}, as bounds gives."
            )

    @property
    def success(self) -> float:
        """The chance that an arm succeeds, at any look."""
        self._require_joint("success")
        return self.bounds[0]

    @property
    def futility(self) -> float:
        """The chance of stopping for futility."""
        self._require_joint("futility")
        return float(self.stops.futility.sum())

    @property
    def expected_n(self) -> float:
        """The mean size of all arms together, when the experiment stops."""
        self._require_joint("expected_n")
        total, stopping = self.totals, (self.stops.success + self.stops.futility)[0]
        return float(total[-1] - stopping @ (total[-1] - total))

    @cached_property
    def null(self) -> "Prospects | None":
        """The same under `Plan.under_null`; None if the margin leaves no such truth."""
        try:
            plan = self.plan.under_null()
        except ModelError:
            return None
        return plan.at({arm: x[-1] for arm, x in self.sizes.items()})

    def columns(self) -> dict[str, Any]:
        """Those of `by_look`, as arrays."""
        arms, looks = self.stops.success.shape
        names = [str(x) for x in self.plan.challengers for _ in range(looks)]
        return {
            **({"arm": np.array(names)} if arms > 1 else {}),
            "look": np.tile(np.arange(1, looks + 1), arms),
            "n": np.tile(self.totals, arms).astype(np.int64),
            "success": self.stops.success.ravel(),
            "futility": self.stops.futility.ravel(),
        }

    @property
    def by_look(self) -> Any:
        """A Polars table of `look`, `n` (all arms together) and the chances of stopping then."""
        import pyarrow as pa

        columns = {name: pa.array(x) for name, x in self.columns().items()}
        return in_library(columns, "polars")

    # Hidden from type checkers, which would otherwise accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, name, _HINTS)

    def __repr__(self) -> str:
        return wording.printed(self, wording.prospects_sentences(self))
