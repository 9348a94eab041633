"""Linear regression: normal errors about a sum of unknown coefficients times known columns."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from exactbayes import distributions
from exactbayes.errors import ModelError, listed, quote
from exactbayes.families.base import (
    CATALOGUE,
    Argument,
    ConjugateFamily,
    Entry,
    Family,
    JeffreysPrior,
    Slot,
    Values,
    role_name,
)
from exactbayes.families.composed import LINE, placeholder
from exactbayes.families.roles import Quantity
from exactbayes.formulas.evaluation import CONSTANTS, evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.linear import Linear, linear_terms
from exactbayes.formulas.parser import Call
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    joined,
    names_in,
    substitute,
)
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import require_few_columns
from exactbayes.numerics.domains import POSITIVE, REAL
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.priors import GammaPrior
from exactbayes.priors.conjugate.gaussian import GaussianPrior
from exactbayes.priors.conjugate.gaussian_gamma import GaussianGammaPrior
from exactbayes.priors.conjugate.vector_base import dependent_names
from exactbayes.statistics import Rows, Term
from exactbayes.statistics.dispersion import Dispersion
from exactbayes.statistics.vector_moments import VectorMoments

_Rule = GaussianPrior | GaussianGammaPrior
_ZERO = Number(0.0)
SPREAD = Slot(
    "spread", "a Normal spread", POSITIVE, ("sigma", "sd", "variance", "precision"), "scaled"
)
# Its rows in the catalogue, under Normal.
ENTRIES = (
    Entry(
        "Normal(b0 + b1*x1, se)",
        "MultivariateNormal",
        "cov⁻¹ + XᵀX/se², cov⁻¹·mu + Xᵀy/se²",
        "Normal",
        "1",
    ),
    Entry(
        "Normal(b0 + b1*x1, s)",
        "MultivariateNormalInverseGamma",
        "cov⁻¹ + XᵀX, cov⁻¹·mu + Xᵀy, shape + n/2, scale + (least penalised squares)/2",
        "StudentT",
        "1/s",
    ),
)


class Regression(ConjugateFamily):
    """`y ~ Normal(b0 + b1*x1 + b2*x2, sigma)`, with the spread known or unknown.

    The arguments are each coefficient times its factor, the known rest of the mean, and the spread.
    """

    outcome = Slot("x", "a Normal value", REAL)

    @classmethod
    def from_call(
        cls, responses: tuple[str, ...], call: Call, columns: tuple[str, ...]
    ) -> Self | None:
        """None unless the mean is linear in unknowns and has columns, and the spread is simple."""
        given = [*zip(("mu", "sigma"), call.positional, strict=False), *call.keywords.items()]
        means = [x for keyword, x in given if keyword in ("mu", "mean")]
        spreads = [(keyword, x) for keyword, x in given if keyword in SPREAD.keywords]
        counts = len(responses), len(means), len(spreads), len(call.positional) + len(call.keywords)
        if counts != (1, 1, 1, 2):
            return None
        (mean,), ((keyword, spread),) = means, spreads
        unknowns = [name for name in names_in(mean) if name not in columns]
        if not unknowns or len(unknowns) == len(names_in(mean)):
            return None
        # Like any new name, pi is a coefficient where it can be one.
        constants = {k: Number(float(x)) for k, x in CONSTANTS.items() if k in unknowns}
        terms = linear_terms(mean, columns) or linear_terms(substitute(mean, constants), columns)
        noise = linear_terms(spread, columns)
        if terms is None or set(terms) == {None} or noise is None or len(noise) > 1:
            return None
        (noise_term,) = noise.items()
        if noise_term[0] is not None and noise_term[0] in terms:
            return None
        return cls.of(responses[0], terms, Argument(SPREAD.usual_keyword(keyword), *noise_term))

    @classmethod
    def of(cls, response: str, terms: Linear, spread: Argument) -> Self:
        # An intercept goes first, where it takes up the columns' means without any rounding.
        named = sorted((x for x in terms if x is not None), key=lambda x: bool(names_in(terms[x])))
        require_few_columns("the design", len(named))
        coefficients = [Argument("mu", name, terms[name]) for name in named]
        family = cls(
            response, (*coefficients, Argument("mu", None, terms.get(None, _ZERO)), spread)
        )
        for slot, argument in zip(family.slots, family.arguments, strict=True):
            if response in names_in(argument.known):
                raise ModelError(
                    f"the model {family} uses {quote(response)} on both sides. "
                    "Give the argument another column."
                )
            if not names_in(argument.known):
                with np.errstate(all="ignore"):
                    value = evaluate(argument.known, {})
                slot.domain.require(f"{slot.noun} in the model, {argument.known},", value)
        return family

    @property
    def slots(self) -> tuple[Slot, ...]:  # type: ignore[override]
        factors = (
            Slot(f"factor{k}", "a coefficient's factor", REAL, unknown="scaled")
            for k in range(len(self.coefficients))
        )
        return *factors, Slot("offset", "the known part of a mean", REAL), SPREAD

    @property
    def coefficients(self) -> dict[str, Expression]:
        return {str(x.unknown): x.known for x in self.arguments[:-2]}

    def _design(self, values: Values) -> list[Term]:
        return [values[slot.role] for slot in self.slots[:-2]]

    @cached_property
    def catalogued(self) -> Family:
        mean = Argument("mu", placeholder("mu"), ONE)
        return CATALOGUE["Normal"](self.response, (mean, self.arguments[-1]))

    def in_unknowns(self, formula: Expression) -> Expression:
        """A formula in the catalogued family's names, with the mean written out."""
        *factors, offset = (Name(role_name(slot.role)) for slot in self.slots[:-1])
        terms = (Apply("*", (Name(x), y)) for x, y in zip(self.coefficients, factors, strict=True))
        return substitute(formula, {placeholder("mu"): joined("+", [*terms, offset])})

    @cached_property
    def likelihood(self) -> Likelihood:
        normal = self.catalogued.likelihood
        return replace(
            normal,
            density=self.in_unknowns(normal.density),
            parameters=(*((name, LINE) for name in self.coefficients), *normal.parameters[1:]),
            constants=(*((role_name(x.role), LINE) for x in self.slots[:-1]), *normal.constants),
        )

    def survival(self) -> Expression | None:
        tail = self.catalogued.survival()
        return tail and self.in_unknowns(tail)

    def reduce(self, rows: Rows, values: Values) -> VectorMoments:
        precision = self.arguments[-1].as_rate(values["spread"])
        log_constant = (rows.operations.log(precision) - LOG_TWO_PI) / 2
        columns = [*self._design(values), values["x"] - values["offset"]]
        return VectorMoments.reduce(rows, columns, precision, log_constant)

    def dispersion(self, statistics: object, scatter: object) -> Dispersion | None:
        if self.arguments[-1].unknown is not None or not isinstance(statistics, VectorMoments):
            return None
        with np.errstate(all="ignore"):
            fitted = GaussianPrior.flat(tuple(self.coefficients)).update(statistics)
            squares = np.where(fitted.is_proper(), fitted.peak.misfit, np.nan)
        return Dispersion.of_chi_square(squares, statistics.n - len(self.coefficients))

    def quantity(self, name: str) -> Quantity:
        if (factor := self.coefficients.get(name)) is None:
            return super().quantity(name)
        if names_in(factor):
            return Quantity(f"coefficient of {factor}", f"coefficient of {factor}")
        return Quantity("intercept", f"mean {self.response} where every other term is 0")

    def mean_response(self, posterior: _Rule, design: Array) -> distributions.Distribution:
        """The mean of a row with these factors, less any offset that is not a plain number."""
        offset = self.arguments[-2].known
        return _along(posterior, design, 0.0 if names_in(offset) else evaluate(offset, {}), 0.0)

    @property
    def mean_quantity(self) -> Quantity:
        """What `mean_response` measures at the factors' means."""
        offset = self.arguments[-2].known
        response = f"({self.response} - ({offset}))" if names_in(offset) else self.response
        columns = listed(list(names_in(*self.coefficients.values())))
        # The mean of a square is not the square of the mean.
        is_plain = all(isinstance(x, Name) or not names_in(x) for x in self.coefficients.values())
        where = "at the average" if is_plain else "over the pooled rows'"
        return Quantity("mean", f"mean {response} {where} {columns}")

    def jeffreys_prior(self, joint: bool) -> _Rule:
        linear, spread = GaussianPrior.flat(tuple(self.coefficients)), self.arguments[-1]
        if spread.unknown is None:
            return linear
        # 1/σ^(p + 1) by the joint rule, and 1/σ by the separate ones
        shape = 0.0 if joint else -len(linear.names) / 2
        return GaussianGammaPrior(linear, GammaPrior(spread.unknown, spread.power, shape, 0.0))

    def reference_prior(self, of: str) -> JeffreysPrior:
        """The information is a constant matrix over σ², so every order gives 1/σ."""
        return self.jeffreys_prior(False)

    def predictive(self, posterior: _Rule, values: Values) -> distributions.Distribution:
        design = np.stack(np.broadcast_arrays(*self._design(values)), -1)
        noise = 1 / self.arguments[-1].as_rate(values["spread"])
        return _along(posterior, design, values["offset"], noise)

    def named(self, statistics: VectorMoments) -> dict[str, Term]:
        return statistics.named()

    def shortfalls(self, hyperparameter: str, statistics: Any) -> dict[str, Term]:
        factors = [self.coefficients[name] for name in dependent_names(hyperparameter)]
        columns = ["the intercept" if x == ONE else str(x) for x in factors]
        if len(columns) == 1:
            return {f"{columns[0]} equal to 0 in every row": True}
        few = statistics.n < len(self.coefficients)
        if columns:
            return {
                "fewer rows than coefficients": few,
                f"collinear columns {listed(columns)}": True,
            }
        exact = "no more rows than coefficients", "rows that the model fits exactly"
        return {
            exact[0]: statistics.n <= len(self.coefficients),
            exact[1] if hyperparameter == "rate" else "too few rows": True,
        }

    def __repr__(self) -> str:
        *terms, spread = self.arguments
        mean = " + ".join(str(x) for x in terms if x.unknown or x.known != _ZERO)
        return self.notation or f"{Name(self.response)} ~ Normal({mean}, {SPREAD.written(spread)})"


def _along(
    posterior: _Rule, design: Array, offset: Term, noise: Term
) -> distributions.Distribution:
    """design · β + offset, plus an error whose variance is `noise` in units of the spread's."""
    linear = posterior if isinstance(posterior, GaussianPrior) else posterior.linear
    centre, variance = linear.along(design)
    if isinstance(posterior, GaussianPrior):
        return distributions.Normal.unchecked(centre + offset, np.sqrt(variance + noise))
    return posterior.student(centre + offset, np.sqrt(variance + noise))
