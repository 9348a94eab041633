"""Any prior with any density: keep what the log likelihood needs, and integrate when asked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Shape
from exactbayes.distributions.computed.direction import Direction
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.errors import AccuracyError, ExactBayesError, ModelError
from exactbayes.families.base import Values, role_name
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.separation import Separated
from exactbayes.formulas.tree import ONE, Expression, names_in, substitute
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.design_kernel import DesignKernel
from exactbayes.inference.methods.pearson import roles_for_dispersion
from exactbayes.inference.methods.predictives import by_integration
from exactbayes.integration.draws import joint_draws
from exactbayes.integration.joint import Joint
from exactbayes.integration.likelihood_kernel import Reading, read_likelihood
from exactbayes.integration.marginals import LARGEST_ERROR
from exactbayes.integration.problem import Problem
from exactbayes.integration.tails import Verdict
from exactbayes.numerics.arrays import Array
from exactbayes.priors.density import NamedFactor
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.design import DesignPrior
from exactbayes.priors.parsing.factors import numerical_prior
from exactbayes.priors.parsing.specification import resolve_prior
from exactbayes.statistics import Rows, Statistics, Term
from exactbayes.statistics.summaries import Summaries

MOST_GROUPS = 20_000
# Sums hold the square of the rows' relative spread, so they lose one below about this.
_CLOSE = 1e-5


@dataclass(frozen=True)
class FormulaReducer:
    """Sums the terms of a separated log density. `formulas` give each role in columns."""

    form: Separated
    formulas: Mapping[str, Expression]
    # The roles that only the prior or the dispersion needs of each row.
    also: tuple[str, ...] = ()
    # The observation, where rows that are nearly equal could pass for equal.
    extremes_of: str | None = None

    @property
    def keeps_rows(self) -> bool:
        return bool(self.form.mixed or self.also)

    def reduce(self, rows: Rows, values: Values) -> Summaries:
        row = {role_name(role): x for role, x in values.items()}
        return Summaries.reduce(rows, self.form, row, self.also, self.extremes_of)

    def named(self, statistics: Summaries) -> dict[str, Term]:
        columns = {role_name(role): formula for role, formula in self.formulas.items()}

        def shown(formula: Expression) -> str:
            return str(substitute(formula, columns)).replace("logabs", "log")

        sums = zip(self.form.sums, statistics.sums, strict=True)
        found = {
            f"sum of {shown(x.row)}": total
            for x, total in sums
            if x.parameter != ONE and names_in(x.row)
        }
        for term, moments in zip(self.form.squares, statistics.squares, strict=True):
            y = shown(term.square[0] if term.square else ONE)
            found |= {f"mean of {y}": moments.mean, f"sum of squares of {y}": moments.squares}
        limits = zip(self.form.limits, statistics.highs, strict=True)
        return found | {f"greatest {shown(x.row)}": high for x, high in limits}


@dataclass(frozen=True, eq=False)
class Quadrature(Method):
    prior: DensityPrior
    multiplies_out: bool = False

    def with_former_statistics(self) -> Method:
        return replace(self, multiplies_out=True)

    @property
    def route(self) -> str:
        return "quadrature"

    @cached_property
    def reading(self) -> Reading:
        return read_likelihood(self.family.bound_likelihood, self.multiplies_out)

    @property
    def reducer(self) -> FormulaReducer:
        form = self.reading.form
        roles = self.prior.design.roles if isinstance(self.prior, DesignPrior) else ()
        roles += roles_for_dispersion(self.family) if form.mixed else ()
        kept = names_in(*(x for term in form.mixed for x in (term.row, term.mixed)))
        also = tuple(x for x in dict.fromkeys(roles) if x not in kept)
        likelihood = self.family.bound_likelihood
        is_blind = likelihood.names[1:] and not (form.mixed or form.squares or likelihood.integers)
        observation = likelihood.variable if is_blind else None
        return FormulaReducer(form, self.family.formulas, also, observation)

    def solve(self, statistics: Summaries, evidence: Summaries | None = None) -> "_Integrated":
        if (groups := np.size(statistics.n)) > MOST_GROUPS:
            raise ModelError(
                f"there are {groups:,} groups, and quadrature takes at most {MOST_GROUPS:,} at a "
                "time. Use a conjugate prior, or fit the groups in batches."
            )
        return _Integrated(self, evidence or statistics)

    def route_line(self, solution: Solution) -> str:
        if not np.any(solution.is_proper()):
            return self.route
        return f"{self.route}, estimated error {np.nanmax(solution.error()):.0e}"

    def with_weak_prior(self, statistics: Statistics) -> Method:
        if self.choice.given is None:
            return self
        try:
            if (member := self.family.conjugate) is not None:
                return replace(
                    self, prior=numerical_prior([parse_formula(member.formula())], self.family)
                )
            default = resolve_prior(None, self.family)[0]
        except ExactBayesError:  # the family has no default
            return self
        return replace(self, prior=default) if isinstance(default, DensityPrior) else self


def _with_far_tails(joint: Joint, innermost: str | None) -> Joint:
    """With a prior's slow, exact tails for the groups whose mass a bound on them would change."""

    def version(exact_in: Array) -> Joint | None:
        kernels = [
            x.with_far_tails(exact_in) if isinstance(x, NamedFactor) else x
            for x in joint.problem.kernels
        ]
        is_same = all(x is y for x, y in zip(kernels, joint.problem.kernels, strict=True))
        return None if is_same else Joint(replace(joint.problem, kernels=kernels), innermost)

    if (bound := version(None)) is None:
        return joint
    gap = np.abs(bound.log_mass - joint.log_mass)
    is_reached = np.isfinite(joint.log_mass) & ~(gap < LARGEST_ERROR)
    exact = (version(is_reached) if is_reached.any() else None) or joint
    # The prior is proper, so its tail was too faint to follow.
    if np.any(is_reached & ~exact.is_proper):
        raise AccuracyError(
            "the rows lie so far out in the prior's tail that its density is unknown there. Check "
            "that they have the units of the earlier fit, or mix the prior with a vague one."
        )
    return exact


@dataclass(frozen=True, eq=False)
class _Integrated(Solution):
    method: Quadrature
    statistics: Summaries

    @cached_property
    def joint(self) -> Joint:
        density, reading = self.method.prior.density, self.method.reading
        with np.errstate(all="ignore"):
            kernels = [reading.kernel(self.statistics), *density.kernels]
            if isinstance(prior := self.method.prior, DesignPrior):
                kernels.append(DesignKernel.of(prior.design, self.statistics))
            problem = Problem(density.axes, kernels, np.size(self.statistics.n))
            joint = Joint.with_fewest_rows(problem, reading.innermost)
            joint = _with_far_tails(joint, reading.innermost)
            return joint if self._direction is None else joint.cut_opposite_mass(self._direction)

    def _shaped(self, by_group: Array) -> Array:
        return by_group.reshape(np.shape(self.statistics.n))[()]

    def is_proper(self) -> Any:
        if not self.joint.is_proper.all():
            self._refuse_if_only_rounded_equal()
        return self._shaped(self.joint.is_proper)

    def _refuse_if_only_rounded_equal(self) -> None:
        """Equal rows make many a posterior improper, and sums of close rows round to theirs."""
        if not self.statistics.extremes:
            return
        most, negated_least = map(np.ravel, self.statistics.extremes)
        span, size = most + negated_least, np.maximum(np.abs(most), self.method.family.is_circular)
        if (is_close := (span > 0) & (span < _CLOSE * size) & ~self.joint.is_proper).any():
            k = is_close.argmax()
            raise AccuracyError(
                f"the rows differ by only {span[k]:.1g} around {most[k]:.6g}, which rounding in "
                "this likelihood's sums cannot tell from no difference. For rows so close "
                "together, use a Normal likelihood."
            )

    def reasons(self) -> list[tuple[Array, str]]:
        return [(groups, reason) for reason, groups in self.joint.reasons().items()]

    def remedy(self) -> str:
        return self.method.prior.remedy()

    def error(self) -> Array:
        return self._shaped(self.joint.error)

    def component_names(self) -> tuple[str, ...]:
        return self.method.prior.names

    def marginals(self) -> dict[str, Distribution]:
        return {
            name: (Direction if name == self._direction else Integrated).of(
                self.joint.marginals, self._shaped(self.joint.owners(name))
            )
            for name in self.component_names()
        }

    @cached_property
    def _direction(self) -> str | None:
        """An angle in which the prior is periodic too, so that the circle may be cut anywhere."""
        name = self.method.family.likelihood.direction
        return name if name and self.method.prior.density.is_periodic_in(name) else None

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        full = self.marginals()[self.component_names()[0]].draw_shape(shape)
        group = np.broadcast_to(self._shaped(np.arange(self.joint.problem.groups)), full).ravel()
        return {name: x.reshape(full)[()] for name, x in self.draws_in(group, rng).items()}

    def draws_in(self, group: Array, rng: np.random.Generator) -> dict[str, Array]:
        joint, names = self.joint, self.component_names()
        joint.marginals.require(joint.owners(joint.names[joint.best_order]))
        uniforms = rng.random((len(names), group.size))
        with np.errstate(all="ignore"):
            draws = joint_draws(joint.marginals, joint.best_order, group, uniforms)
        return {name: draws[name] for name in names}

    def of_formula(self, formula: Expression) -> Distribution | None:
        from exactbayes.inference.functions.pushforward import Pushforward, Question
        from exactbayes.inference.functions.variables import OfJoint

        if len(names := tuple(x for x in self.joint.names if x in names_in(formula))) > 2:
            return None
        question = Question(str(formula), formula, OfJoint(self.joint, names), {})
        return Pushforward.of(question, np.shape(self.statistics.n))

    def log_mass(self) -> Array:
        """The log integral of the likelihood times the prior as it is written."""
        verdicts = self.joint.marginals.verdict.reshape(len(self.joint.names), -1)
        improper = np.where((verdicts == Verdict.INFINITE).any(axis=0), np.inf, -np.inf)
        return np.where(self.joint.is_proper, self.joint.log_mass, improper)

    def log_evidence(self) -> Array:
        log_mass = np.where(self.joint.is_proper, self.joint.log_mass, np.inf)
        log_ratio = log_mass - self.method.prior.log_mass()
        return self._shaped(np.where(np.ravel(self.statistics.n) > 0, log_ratio, 0.0))

    @np.errstate(all="ignore")
    def likelihood_over_posterior(self) -> tuple[dict[str, Array], Array]:
        point = {name: x.median() for name, x in self.marginals().items()}
        return point, self._shaped(self.joint.log_mass) - self.method.prior.log_density(point)

    def predictive(self, values: Values) -> Distribution:
        family = self.method.family.for_new_rows
        return by_integration(family, self.joint, np.shape(self.statistics.n), values)
