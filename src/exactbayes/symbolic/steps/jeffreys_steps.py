"""The worked steps from the score to the Jeffreys and reference priors."""

from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from exactbayes.errors import ExactBayesError
from exactbayes.formulas.derivatives import log_derivative
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import filled as formula_of
from exactbayes.formulas.tree import Name
from exactbayes.symbolic.jeffreys.closed_information import Matrix
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.prior import ObjectivePrior
from exactbayes.symbolic.jeffreys.rules import minor_ratio, nested
from exactbayes.symbolic.likelihood.probes import point, probes, show_point
from exactbayes.symbolic.steps.conjugate_steps import as_factor, numbered, prior_equation
from exactbayes.symbolic.steps.forms import tidy
from exactbayes.symbolic.steps.rendering import Equation, Line, Math, Step, filled, listed, shown

_ROOT = Math("sqrt(det I)", r"\sqrt{\det I}")
_GAVE_UP = "The search for a closed form gave up"
# Above the error of an information that is found by quadrature.
_SAME_SHAPE = 1e-8


def _entry(first: str, second: str) -> Math:
    return filled("I[@, @]", "I_{@, @}", shown(Name(first)), shown(Name(second)))


def _entries(likelihood: Likelihood, matrix: Matrix | list[list[sp.Expr]]) -> list[Line]:
    if len(likelihood.names) == 1:
        return [Equation(Math("I", "I"), shown(matrix[0][0]))]
    return [
        Equation(_entry(a, b), shown(matrix[i][j]))
        for (i, a), (j, b) in combinations_with_replacement(enumerate(likelihood.names), 2)
    ]


def _score(likelihood: Likelihood, name: str) -> Equation:
    left = filled("d(log f)/d@", r"\frac{\partial \log f}{\partial @}", shown(Name(name)))
    return Equation(left, shown(tidy(log_derivative(likelihood.density, name), likelihood)))


def _structure(information: Information) -> list[Line]:
    """What location and scale reduce the work to."""
    if (structure := information.structure) is None:
        return []
    parts = structure.location, structure.scale, Name(information.likelihood.variable)
    standard = formula_of("(log(u) - v)/w" if structure.in_logs else "(u - v)/w", parts)
    names = listed([shown(Name(name)) for name in structure.standard])
    return [
        [
            "The distribution of ",
            shown(standard),
            " does not depend on ",
            names,
            f". So the variance is needed only at {show_point(structure.standard)}, "
            "and rescaling gives it everywhere else.",
        ]
    ]


def information_step(information: Information) -> Step:
    likelihood, closed = information.likelihood, information.closed_form
    spread = "variance" if information.size == 1 else "covariance matrix"
    lines: list[Line] = [
        ["The score is the slope of the log likelihood."],
        *(_score(likelihood, name) for name in likelihood.names),
        ["The information ", Math("I", "I"), f" is the {spread} of the score."],
    ]
    numerically = "summation" if likelihood.integers else "quadrature"
    if closed is None:
        lines += _structure(information)
        lack = _GAVE_UP if information.gave_up else "No closed form was found"
        lines.append([f"{lack}, so it is computed by {numerically}, to 1e-9."])
        if not np.isnan(example := information.at_check_points[0]).any():
            size = np.sqrt(np.outer(np.diag(example), np.diag(example)))
            example = np.where(np.abs(example) < 1e-12 * size, 0, example)
            lines.append([f"For example, at {show_point(point(information.check_points, 0))}:"])
            lines += _entries(likelihood, sp.Matrix(example).evalf(9).tolist())
        return Step("Fisher information", lines)
    if closed.means:
        how = (
            "The score has mean 0, which gives"
            if closed.method == "identities"
            else "Averaging over the observation gives"
        )
        lines.append(
            [f"{how} the mean of {'the' if len(closed.means) == 1 else 'each'} statistic."]
        )
        lines += [
            Equation(Math(f"E[t{k}]", rf"\mathrm{{E}}[t{k and f'_{k}'}]"), mean)
            for k, mean in numbered(closed.means)
        ]
        identity = Math("I = -(log g)'' - E[t]*c''", r"I = -(\log g)'' - \mathrm{E}[t] \cdot c''")
        lines.append(
            [
                "The information is also minus the mean second derivative of the log likelihood. "
                "Here that is ",
                identity,
                ", so",
            ]
        )
    elif closed.method == "structure":
        lines += [*_structure(information), ["Quadrature there matches these values to 12 digits:"]]
    else:
        lines.append(
            [f"The score has mean 0, so {closed.method} of its square against the likelihood gives"]
        )
    lines += _entries(likelihood, closed.matrix)
    lines.append([f"This agrees with {numerically} at each of several values that were tried."])
    return Step("Fisher information", lines)


def _description(likelihood: Likelihood, prior: ObjectivePrior) -> list[Line]:
    lines: list[Line] = []
    if (shape := prior.tree) is not None:
        lines.append(prior_equation(likelihood, as_factor(shape)))
    name = "" if prior.name is None else f"This prior is {prior.name}. "
    proper, reason = prior.verdict
    verdict = {
        True: f"It is proper: {reason}.",
        False: f"It is improper: {reason}. It can be used whenever the posterior is proper.",
        None: f"Whether it is proper is undecided: {reason}.",
    }[proper]
    return [*lines, [name + verdict]]


def jeffreys_step(likelihood: Likelihood, prior: ObjectivePrior) -> Step:
    root = _ROOT if len(likelihood.names) > 1 else Math("sqrt(I)", r"\sqrt{I}")
    lines: list[Line] = [
        [
            "Take the prior proportional to ",
            root,
            ". This rule gives the same prior however the parameters are written.",
            " With one parameter, it is also the reference prior." * (len(likelihood.names) == 1),
        ]
    ]
    if prior.formula is not None:
        lines.append(Equation(root, shown(prior.formula)))
    elif prior.tree is None:
        lines.append(["It is computed numerically wherever it is needed."])
    return Step("Jeffreys prior", lines + _description(likelihood, prior))


def independence_lines(
    likelihood: Likelihood, joint: ObjectivePrior, own: ObjectivePrior
) -> list[Line]:
    lines: list[Line] = [
        ["Apply the rule to each parameter as if the others were known, and multiply the results."],
        *_description(likelihood, own),
    ]
    at = {k: x if k in likelihood.names else x[0] for k, x in probes(likelihood, 4).items()}
    if np.ptp(joint.log_kernel(at) - own.log_kernel(at)) < _SAME_SHAPE:
        lines.append(["Here it is the same as the joint prior."])
    elif joint.tree is None or own.tree is None:
        lines.append(["It differs from the joint prior."])
    else:
        first, second = shown(joint.tree), shown(own.tree)
        brief = len(first.text + second.text) < 60
        detail: list[str | Math] = [": ", second, " here, against ", first, " there."]
        lines.append(["It differs from the joint prior", *(detail if brief else ["."])])
    return lines


def reference_lines(information: Information, prior: ObjectivePrior) -> list[Line]:
    likelihood, order = information.likelihood, nested(information, prior.rule)
    names = [shown(Name(likelihood.names[rows[0]])) for rows in order]
    lines: list[Line] = [
        [
            "Take the parameters in the order ",
            listed(names),
            ". Find the information about each when those before it are known and those after it "
            "are not.",
        ]
    ]
    for name, rows in zip(names, order, strict=True):
        left = filled("h[@]", "h_{@}", name)
        definition = _minor(likelihood, rows)
        if rows[1:]:
            definition = filled("@/@", "@/@", definition, _minor(likelihood, rows[1:]))
        if ratio := minor_ratio(information, rows, rows[1:]):
            definition = filled("@ = @", "@ = @", definition, shown(tidy(ratio, likelihood)))
        lines.append(Equation(left, definition))
    lines.append(
        [
            "Each is a function of its own parameter times a function of the others. Multiply the "
            "square roots of the first kind."
        ]
    )
    if prior.tree is None:
        lines.append(["The result is computed numerically wherever it is needed."])
    return lines + _description(likelihood, prior)


def _minor(likelihood: Likelihood, rows: tuple[int, ...]) -> Math:
    names = [likelihood.names[j] for j in rows]
    if len(rows) == len(likelihood.names):
        return Math("det I", r"\det I")
    if len(rows) == 1:
        return _entry(names[0], names[0])
    block = listed([shown(Name(name)) for name in names])
    return filled("det I[(@), (@)]", r"\det I_{(@), (@)}", block, block)


def refusal_step(title: str, error: ExactBayesError) -> Step:
    message = str(error)
    return Step(title, [[message[0].upper() + message[1:]]])
