"""Several columns measured together, with normal errors that may be correlated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from exactbayes import distributions
from exactbayes.distributions.joint.array_valued import require_axes
from exactbayes.errors import ModelError, listed, quote, suggest
from exactbayes.families.base import (
    Check,
    ConjugateFamily,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.roles import Quantity
from exactbayes.formulas.parser import Call
from exactbayes.formulas.tree import Expression, Name
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import require_covariance, require_few_columns
from exactbayes.numerics.domains import REAL
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.numerics.triangles import column_lengths, times_transpose, triangle
from exactbayes.priors.conjugate.gaussian import MeanVectorPrior
from exactbayes.priors.conjugate.vector_base import dependent_names
from exactbayes.priors.conjugate.wishart import NormalWishartPrior, WishartPrior
from exactbayes.statistics import Rows, Term
from exactbayes.statistics.dispersion import Dispersion
from exactbayes.statistics.vector_moments import VectorMoments, as_column

_Rule = MeanVectorPrior | WishartPrior | NormalWishartPrior
_USAGE = (
    "Write '(x, y) ~ MultivariateNormal(mu, cov)', or precision=P in place of cov, with two names "
    "that are not columns. Give a known one its value with known={'cov': [[1, 0], [0, 1]]}."
)


@dataclass(frozen=True, repr=False)
class MultivariateNormal(ConjugateFamily):
    """`(x, y) ~ MultivariateNormal(mu, cov)`. Either argument can be given a value by `bind`."""

    outcome = Slot("x", "a MultivariateNormal value", REAL)
    slots = ()
    entries = (
        Entry(
            "MultivariateNormal(mu, C), C known",
            "MultivariateNormal",
            "precisions add and weight the means",
            "MultivariateNormal",
            "1",
        ),
        Entry(
            "MultivariateNormal(mu, C), mu known to be 0",
            "InverseWishart",
            "df + n, scale + Σxxᵀ",
            "MultivariateT",
            "det(C)**(-(d + 1)/2)",
        ),
        Entry(
            "MultivariateNormal(mu, precision=P), mu known to be 0",
            "Wishart",
            "df + n, (scale⁻¹ + Σxxᵀ)⁻¹",
            "MultivariateT",
            "det(P)**(-(d + 1)/2)",
        ),
        Entry(
            "MultivariateNormal(mu, C)",
            "NormalInverseWishart",
            "(kappa·mu + Σx)/(kappa + n), kappa + n, df + n, "
            "scale + Σ(x − x̄)(x − x̄)ᵀ + kappa·n·(x̄ − mu)(x̄ − mu)ᵀ/(kappa + n)",
            "MultivariateT",
            "det(C)**(-(d + 1)/2)",
        ),
    )

    responses: tuple[str, ...]
    mean_name: str
    spread_name: str
    is_precision: bool
    # Tuples, since a family is compared and hashed.
    known_mean: tuple[float, ...] | None = None
    known_spread: tuple[tuple[float, ...], ...] | None = None

    @classmethod
    def from_call(cls, responses: tuple[str, ...], call: Call, columns: tuple[str, ...]) -> Self:
        given = [*zip(("mu", "cov"), call.positional, strict=False), *call.keywords.items()]
        names = {"mu" if k == "mean" else k: x.name for k, x in given if isinstance(x, Name)}
        well_formed = len(call.positional) + len(call.keywords) == len(set(names.values())) == 2
        if not well_formed or set(names) not in ({"mu", "cov"}, {"mu", "precision"}):
            raise ModelError(f"MultivariateNormal has the wrong arguments. {_USAGE}")
        for name in names.values():
            if name in columns:
                raise ModelError(f"the argument {quote(name)} is a column of the table. {_USAGE}")
        if repeated := [name for name in responses if responses.count(name) > 1]:
            raise ModelError(f"the model lists the column {quote(repeated[0])} twice. Drop one.")
        require_few_columns("the model", len(responses))
        spread = names.get("cov") or names["precision"]
        return cls(responses[0], (), responses, names["mu"], spread, "precision" in names)

    def bind(self, /, **known: Any) -> Self:
        """The same family with the mean or the spread known, under its name in the model."""
        family, size = self, len(self.responses)
        for name, value in known.items():
            if name not in self.parameters:
                advice = suggest(name, self.parameters, "parameters")
                raise ModelError(f"known names {quote(name)}, which is not a parameter. {advice}")
            numbers = REAL.require(name, value)
            rank = 1 if name == self.mean_name else 2
            require_axes(name, numbers, size, rank)
            if numbers.ndim > rank:
                raise ModelError(f"{name} has shape {numbers.shape}; one value serves every group.")
            if rank == 1:
                family = replace(family, known_mean=tuple(numbers.tolist()))
            else:
                require_covariance(name, numbers, definite=True)
                family = replace(family, known_spread=tuple(map(tuple, numbers.tolist())))
        if not family.parameters:
            raise ModelError(
                f"the model {self} has no unknown parameter left. Leave one out of known."
            )
        return family

    @property
    def parameters(self) -> tuple[str, ...]:
        pairs = (self.mean_name, self.known_mean), (self.spread_name, self.known_spread)
        return tuple(name for name, value in pairs if value is None)

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        return {f"x{k or ''}": Name(name) for k, name in enumerate(self.responses)}

    def checks(self, values: Values) -> list[Check]:
        rule = f"{self.outcome.noun} must be {REAL.words}"
        return [Check(REAL.holds(values[role]), f"{{{role}}}; {rule}") for role in self.formulas]

    @cached_property
    def _known_factors(self) -> tuple[Array, Array]:
        """Rows whose cross products are the known covariance, and rows for its inverse."""
        roots = require_covariance(self.spread_name, np.array(self.known_spread), definite=True)
        return (roots.whitening, roots.root) if self.is_precision else (roots.root, roots.whitening)

    def why_no_density(self) -> str:
        return (
            f"the model {self} is fitted only in closed form, which needs uncensored rows and a "
            f"conjugate prior. Use 'flat', 'jeffreys' or {self.jeffreys_prior(False).example()}."
        )

    def reduce(self, rows: Rows, values: Values) -> VectorMoments:
        log_constant = -len(self.responses) * LOG_TWO_PI / 2
        if self.known_spread is not None:
            log_constant += float(np.linalg.slogdet(self._known_factors[1]).logabsdet)
        return VectorMoments.reduce(rows, [values[x] for x in self.formulas], 1.0, log_constant)

    def dispersion(self, statistics: VectorMoments, scatter: object) -> Dispersion | None:
        if self.known_spread is None:
            return None
        squares = (column_lengths(statistics.root) / column_lengths(self._known_factors[0])) ** 2
        return Dispersion.of_chi_square(squares, as_column(statistics.n - 1))

    def quantity(self, name: str) -> Quantity:
        is_mean = name.partition("[")[0] == self.mean_name
        spread = "precision matrix" if self.is_precision else "covariance matrix"
        return Quantity("mean vector" if is_mean else spread, name)

    def jeffreys_prior(self, joint: bool) -> _Rule:
        labels, size = self.responses, len(self.responses)
        if self.known_spread is not None:
            return MeanVectorPrior.flat(labels, self.mean_name, self._known_factors[1])
        centre, root = np.array(self.known_mean or [0.0] * size), np.zeros((size, size))
        spread = WishartPrior(self.spread_name, labels, self.is_precision, centre, 0.0, root)
        if self.known_mean is not None:
            return spread
        # det(cov)^(−(d + 2)/2) by the joint rule, and det(cov)^(−(d + 1)/2) by the separate ones
        return NormalWishartPrior(self.mean_name, 0.0, replace(spread, df=0.0 if joint else -1.0))

    def predictive(self, posterior: _Rule, values: Values) -> Any:
        if isinstance(posterior, WishartPrior):
            return posterior.student(1.0)
        if isinstance(posterior, NormalWishartPrior):
            return posterior.spread.student(1 + 1 / posterior.kappa)
        root = triangle(posterior.peak.factor.mT, self._known_factors[0])
        mean, cov = posterior.peak.centre, times_transpose(root.mT)
        return distributions.MultivariateNormal.unchecked(mean, cov).with_root(root)

    def named(self, statistics: VectorMoments) -> dict[str, Term]:
        return {name: x for name, x in statistics.named().items() if name != "weight"}

    def shortfalls(self, hyperparameter: str, statistics: VectorMoments) -> dict[str, Term]:
        few = f"too few rows for {len(self.responses)} columns"
        if self.known_spread is not None or not (columns := dependent_names(hyperparameter)):
            return {few: True}
        lack = (
            f"collinear columns {listed(columns)}" if columns[1:] else f"no spread in {columns[0]}"
        )
        return {few: statistics.n < len(self.responses) + (self.known_mean is None), lack: True}

    def __repr__(self) -> str:
        mean = Name(self.mean_name) if self.known_mean is None else list(self.known_mean)
        spread = (
            Name(self.spread_name)
            if self.known_spread is None
            else list(map(list, self.known_spread))
        )
        left = ", ".join(str(Name(name)) for name in self.responses)
        return f"({left}) ~ MultivariateNormal({mean}, {'precision=' * self.is_precision}{spread})"
