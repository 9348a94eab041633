"""The worked steps from the score to the Jeffreys priors."""

from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from exactbayes.formulas.derivatives import log_derivative
from exactbayes.symbolic.expressions.conversion import to_sympy
from exactbayes.symbolic.expressions.deadline import within
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.prior import JeffreysPrior
from exactbayes.symbolic.likelihood.algebra import SymbolicLikelihood, plain, shortest, tidy
from exactbayes.symbolic.likelihood.probes import point, show_point
from exactbayes.symbolic.steps.conjugate_steps import kernel_of, numbered, prior_equation
from exactbayes.symbolic.steps.rendering import Equation, Line, Math, Step, filled, listed, shown

_ROOT = Math("sqrt(det I)", r"\sqrt{\det I}")
_SCORE_SECONDS = 1.0


def _entries(model: SymbolicLikelihood, matrix: sp.Matrix) -> list[Line]:
    matrix = matrix.applyfunc(model.oriented)
    if len(model.parameters) == 1:
        return [Equation(Math("I", "I"), shown(plain(matrix[0])))]
    return [
        Equation(filled("I[@, @]", "I_{@, @}", shown(a), shown(b)), shown(plain(matrix[i, j])))
        for (i, a), (j, b) in combinations_with_replacement(enumerate(model.parameters), 2)
    ]


def _score(model: SymbolicLikelihood, parameter: sp.Symbol) -> Equation:
    score = to_sympy(log_derivative(model.likelihood.density, parameter.name), model.symbols)
    slope = within(_SCORE_SECONDS, lambda: model.log_density.diff(parameter))
    if slope is not None and not slope.has(sp.Derivative, sp.Heaviside, sp.re):
        score = shortest([slope, score])
    # A small saving is not worth losing sight of where each term came from.
    score = neater if 4 * sp.count_ops(neater := tidy(score)) <= 3 * sp.count_ops(score) else score
    left = filled("d(log f)/d@", r"\frac{\partial \log f}{\partial @}", shown(parameter))
    return Equation(left, shown(plain(score)))


def _structure(information: Information) -> list[Line]:
    """What location and scale reduce the work to."""
    if (structure := information.structure) is None:
        return []
    x = information.model.x
    y = sp.log(x) if structure.in_logs else x
    centred = y if structure.location.is_zero else y - structure.location
    standard = shown(plain(centred / structure.scale))
    names = listed([shown(sp.Symbol(name)) for name in structure.standard])
    return [
        [
            "The distribution of ",
            standard,
            " does not depend on ",
            names,
            f". So the variance is needed only at {show_point(structure.standard)}, "
            "and rescaling gives it everywhere else.",
        ]
    ]


def information_step(information: Information) -> Step:
    model, closed = information.model, information.closed_form
    spread = "variance" if information.size == 1 else "covariance matrix"
    lines: list[Line] = [
        ["The score is the slope of the log likelihood."],
        *(_score(model, parameter) for parameter in model.parameters),
        ["The information ", Math("I", "I"), f" is the {spread} of the score."],
    ]
    numerically = "summation" if model.likelihood.integers else "quadrature"
    if closed is None:
        lines += _structure(information)
        lines.append([f"No closed form was found, so it is computed by {numerically}, to 1e-9."])
        if not np.isnan(example := information.at_check_points[0]).any():
            size = np.sqrt(np.outer(np.diag(example), np.diag(example)))
            example = np.where(np.abs(example) < 1e-12 * size, 0, example)
            lines.append([f"For example, at {show_point(point(information.check_points, 0))}:"])
            lines += _entries(model, sp.Matrix(example).evalf(9))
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
            for k, mean in numbered(tuple(plain(model.oriented(x)) for x in closed.means))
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
    lines += _entries(model, closed.matrix)
    lines.append([f"This agrees with {numerically} at each of several values that were tried."])
    return Step("Fisher information", lines)


def _description(model: SymbolicLikelihood, prior: JeffreysPrior) -> list[Line]:
    lines: list[Line] = []
    if (shape := prior.proportional_to) is not None:
        lines.append(prior_equation(model, kernel_of(shape)))
    name = "" if prior.name is None else f"This prior is {prior.name}. "
    proper, reason = prior.verdict
    verdict = {
        True: f"It is proper: {reason}.",
        False: f"It is improper: {reason}. It can be used whenever the posterior is proper.",
        None: f"Whether it is proper is undecided: {reason}.",
    }[proper]
    return [*lines, [name + verdict]]


def jeffreys_step(model: SymbolicLikelihood, prior: JeffreysPrior) -> Step:
    root = _ROOT if len(model.parameters) > 1 else Math("sqrt(I)", r"\sqrt{I}")
    lines: list[Line] = [
        [
            "Take the prior proportional to ",
            root,
            ". This rule gives the same prior however the parameters are written.",
        ]
    ]
    if prior.formula is not None:
        lines.append(Equation(root, shown(prior.formula)))
    elif prior.proportional_to is None:
        lines.append(["It is computed numerically wherever it is needed."])
    return Step("Jeffreys prior", lines + _description(model, prior))


def independence_step(model: SymbolicLikelihood, joint: JeffreysPrior, own: JeffreysPrior) -> Step:
    lines: list[Line] = [
        ["Apply the rule to each parameter as if the others were known, and multiply the results."],
        *_description(model, own),
    ]
    at = {name: model.samples[name][:4] for name in model.likelihood.names}
    at |= {name: model.samples[name][0] for name, _ in model.likelihood.constants}
    if np.ptp(joint.log_kernel(at) - own.log_kernel(at)) < 1e-8:
        lines.append(["Here it is the same as the joint prior."])
    elif joint.proportional_to is None or own.proportional_to is None:
        lines.append(["It differs from the joint prior."])
    else:
        first, second = shown(joint.proportional_to), shown(own.proportional_to)
        brief = len(first.text + second.text) < 60
        detail: list[str | Math] = [": ", second, " here, against ", first, " there."]
        lines.append(["It differs from the joint prior", *(detail if brief else ["."])])
    return Step("Independence Jeffreys prior", lines)
