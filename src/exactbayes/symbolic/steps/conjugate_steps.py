"""The worked steps from a likelihood to its conjugate prior."""

import sympy as sp

from exactbayes.formulas.support import Support
from exactbayes.symbolic.conjugacy.exponential_family import ExponentialFamily, Obstruction
from exactbayes.symbolic.conjugacy.prior import ConjugatePrior
from exactbayes.symbolic.expressions.conversion import exact_number
from exactbayes.symbolic.likelihood.algebra import SymbolicLikelihood, plain
from exactbayes.symbolic.steps.rendering import Equation, Line, Math, Step, filled, listed, shown


def prior_equation(model: SymbolicLikelihood, kernel: Math) -> Equation:
    text = "constant*" + kernel.text if kernel.text != "1" else "constant"
    right = Math(text.replace("constant*1/", "constant/", 1), kernel.latex)
    return Equation(function_of("prior", parameters_of(model)), right, Math("=", r"\propto"))


def kernel_of(expression: sp.Expr) -> Math:
    """In brackets if it is a sum, since it follows a factor."""
    return filled("(@)", "@", shown(expression)) if expression.is_Add else shown(expression)


def parameters_of(model: SymbolicLikelihood) -> Math:
    return listed([shown(parameter) for parameter in model.parameters])


def function_of(name: str, arguments: Math, index: int | str = "") -> Math:
    latex = r"\pi" if name == "prior" else f"{name}_{{{index}}}" if index else name
    return filled(f"{name}{index}(@)", f"{latex}(@)", arguments)


def numbered(parts: tuple[sp.Expr, ...]) -> list[tuple[int | str, Math]]:
    """Each with its subscript, which a lone one does without."""
    return [(k if len(parts) > 1 else "", shown(part)) for k, part in enumerate(parts, 1)]


def _within(symbol: sp.Symbol, lower: sp.Expr, upper: sp.Expr, integers: bool) -> Math:
    forms = (
        ("@ in @..@", r"@ \in \{@, \dots, @\}") if integers else ("@ in (@, @)", r"@ \in (@, @)")
    )
    return filled(*forms, shown(symbol), shown(lower), shown(upper))


def _ranges(ranges: tuple[tuple[str, Support], ...]) -> list[str | Math]:
    parts: list[str | Math] = []
    for name, (lower, upper, integers) in ranges:
        parts += [
            ", ",
            _within(sp.Symbol(name), exact_number(lower), exact_number(upper), integers),
        ]
    return parts[1:]


def likelihood_step(model: SymbolicLikelihood) -> Step:
    likelihood = model.likelihood
    support = _within(model.x, model.lower, model.upper, likelihood.integers)
    kind, verb = ("probability", "sums") if likelihood.integers else ("density", "integrates")
    # As it was typed, since SymPy rearranges.
    density = Math(str(likelihood.density), shown(model.density).latex)
    known = [" Known: ", *_ranges(likelihood.constants), "."] if likelihood.constants else []
    lines: list[Line] = [
        ["One observation ", support, f" has the {kind}"],
        Equation(filled("f(@ | @)", r"f(@ \mid @)", shown(model.x), parameters_of(model)), density),
        ["Unknown: ", *_ranges(likelihood.parameters), ".", *known],
        [f"It {verb} to 1 at each of several values that were tried."],
    ]
    return Step("The likelihood", lines)


def form_step(model: SymbolicLikelihood, form: ExponentialFamily) -> Step:
    x, theta = shown(model.x), parameters_of(model)
    t, c = numbered(form.t), numbered(form.c)
    products = [
        filled("@*@", r"@\,@", function_of("t", x, k), function_of("c", theta, k)) for k, _ in t
    ]
    exponent = listed(products, " + ")
    parts = function_of("h", x), function_of("g", theta), exponent
    lines: list[Line] = [
        ["Take the logarithm."],
        Equation(Math("log f", r"\log f"), shown(plain(model.log_density))),
        [
            "Sort its terms into those in ",
            x,
            " alone, those in ",
            theta,
            " alone, and products of the two kinds. That gives",
        ],
        Equation(Math("f", "f"), filled("@*@*exp(@)", r"@\,@\exp\left(@\right)", *parts)),
        Equation(parts[0], shown(form.h)),
        Equation(parts[1], shown(form.g)),
    ]
    for (k, statistic), (_, natural) in zip(t, c, strict=True):
        lines += [
            Equation(function_of("t", x, k), statistic),
            Equation(function_of("c", theta, k), natural),
        ]
    sums = "sum of " if len(t) == 1 else "sums of "
    statistics = listed([statistic for _, statistic in t])
    lines.append(
        [
            "The exponents of independent observations add, so the data matter only through "
            f"their number and the {sums}",
            statistics,
            ". These are the sufficient statistics.",
        ]
    )
    if form.is_curved:
        lines.append(["There are more statistics than parameters, so the family is curved."])
    return Step("Exponential-family form", lines)


def obstruction_step(obstruction: Obstruction) -> Step:
    lines: list[Line] = [
        [f"There is none, because {obstruction.reason}", ":" if obstruction.term else "."]
    ]
    if obstruction.term:
        lines.append(Equation(Math("term", r"\text{term}"), shown(obstruction.term)))
    lines.append(
        ["So the usual recipe for sufficient statistics and a conjugate prior does not apply."]
    )
    return Step("Exponential-family form", lines)


def conjugate_step(model: SymbolicLikelihood, prior: ConjugatePrior) -> Step:
    theta, d = parameters_of(model), shown(prior.d)
    weights = numbered(prior.b)
    terms = [filled("@*@", r"@\,@", b, function_of("c", theta, k)) for k, b in weights]
    exponent = listed(terms, " + ")
    recipe = filled("@**@*exp(@)", r"@^{@}\exp\left(@\right)", function_of("g", theta), d, exponent)
    count = shown(prior.update[prior.d] - prior.d)
    lines: list[Line] = [
        ["Give the prior the shape that the likelihood has in ", theta, "."],
        prior_equation(model, recipe),
        prior_equation(model, kernel_of(prior.formula)),
        ["Multiplying by the likelihood of ", count, " observations keeps that shape, with"],
    ]
    for old, new in prior.update.items():
        total = filled("@ + @", "@ + @", shown(old), shown(new - old))
        lines.append(Equation(shown(old), total, Math("->", r"\to")))
    totals = listed([b for _, b in weights])
    lines.append(
        ["So the prior is worth ", d, " observations whose statistics add up to ", totals, "."]
    )
    if known := prior.known:
        variables = known.variables
        how = "After a change of variable, with its Jacobian, this" if known.of else "This"
        arguments = [
            shown(x)
            if known.distribution == "Beta"
            else filled(f"{key}=@", rf"\text{{{key}}} = @", shown(x))
            for key, x in known.arguments.items()
        ]
        name = known.distribution
        dist = filled(f"{name}(@)", rf"\text{{{name}}}\left(@\right)", listed(arguments))
        subject = shown(sp.Tuple(*variables) if len(variables) > 1 else variables[0])
        lines += [
            [f"{how} is a standard distribution."],
            Equation(subject, dist, Math("~", r"\sim")),
        ]
    else:
        lines.append(["It matches none of the standard distributions."])
    return Step("Conjugate prior", lines)
