"""Lifetimes with a hazard that is a power of age."""

from exactbayes.families.base import Family, JeffreysPrior, Slot, Values
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.tree import names_in
from exactbayes.numerics.domains import POSITIVE
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Events, Rows, Term


class Weibull(Family):
    """`t ~ Weibull(shape=k, scale=s)`. The scale has a conjugate prior if the shape is a number."""

    outcome = Slot("x", "a Weibull value", POSITIVE)
    slots = (
        Slot("shape", "a Weibull shape", POSITIVE, ("shape",), "alone"),
        Slot("factor", "the factor on a scale", POSITIVE, ("scale",), "scaled"),
    )

    @property
    def likelihood(self) -> Likelihood:
        density = "shape / scale * (x / scale)**(shape - 1) * exp(-(x / scale)**shape)"
        return self._written(density, *["(0, inf)"] * 3)

    def reduce(self, rows: Rows, values: Values) -> Events:
        ops, x, shape = rows.operations, values["x"], values["shape"]
        exposure = (x / values["factor"]) ** shape
        log_constant = ops.log(shape) + shape * ops.log(x / values["factor"]) - ops.log(x)
        return Events.reduce(rows, 1.0, exposure, log_constant)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        shape, scale = self.arguments
        if shape.unknown is None and not names_in(shape.known):
            return GammaPrior(self.parameters[0], -1 / float(evaluate(shape.known, {})), 0.0, 0.0)
        both = shape.unknown is not None and scale.unknown is not None
        return self._in_unknowns("1 / scale" if joint and both else "1 / shape / scale")

    def predictive(self, posterior: GammaPrior, values: Values) -> None:
        return None

    def named(self, statistics: Events) -> dict[str, Term]:
        return {"events": statistics.a, "exposure": statistics.b}

    def shortfalls(self, hyperparameter: str, statistics: Events) -> dict[str, Term]:
        return {"too few rows": True}
