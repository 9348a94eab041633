"""The worked steps from a likelihood to its conjugate prior."""

import sympy as sp

from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Apply, Expression, Name
from exactbayes.symbolic.jeffreys.recognition import recognised_end
from exactbayes.symbolic.likelihood.exponential_family import Obstruction
from exactbayes.symbolic.steps.forms import ConjugatePrior, Forms
from exactbayes.symbolic.steps.rendering import Equation, Line, Math, Step, filled, listed, shown


def prior_equation(likelihood: Likelihood, kernel: Math) -> Equation:
    text = "constant*" + kernel.text if kernel.text != "1" else "constant"
    right = Math(text.replace("constant*1/", "constant/", 1), kernel.latex)
    return Equation(function_of("prior", parameters_of(likelihood)), right, Math("=", r"\propto"))


def as_factor(formula: Expression | sp.Expr) -> Math:
    """In brackets if it is a sum."""
    is_sum = formula.operator in "+-" if isinstance(formula, Apply) else isinstance(formula, sp.Add)
    return filled("(@)", "@", shown(formula)) if is_sum else shown(formula)


def parameters_of(likelihood: Likelihood) -> Math:
    return listed([shown(Name(name)) for name in likelihood.names])


def function_of(name: str, arguments: Math, index: int | str = "") -> Math:
    latex = r"\pi" if name == "prior" else f"{name}_{{{index}}}" if index else name
    return filled(f"{name}{index}(@)", f"{latex}(@)", arguments)


def numbered(parts: tuple[Expression | sp.Expr, ...]) -> list[tuple[int | str, Math]]:
    """Each with its subscript, which a lone one does without."""
    return [(k if len(parts) > 1 else "", shown(part)) for k, part in enumerate(parts, 1)]


def _within(
    name: str, ends: list[Expression], integers: bool, closed: tuple[bool, bool] = (False, False)
) -> Math:
    left, right = "(["[closed[0]], ")]"[closed[1]]
    forms = f"@ in {left}@, @{right}", rf"@ \in {left}@, @{right}"
    forms = ("@ in @..@", r"@ \in \{@, \dots, @\}") if integers else forms
    return filled(*forms, shown(Name(name)), *map(shown, ends))


def _ranges(likelihood: Likelihood, ranges: tuple[tuple[str, Support], ...]) -> list[str | Math]:
    parts: list[str | Math] = []
    for name, span in ranges:
        ends = [recognised_end(span.lower), recognised_end(span.upper)]
        parts += [", ", _within(name, ends, span.integers, likelihood.closed_sides(name))]
    return parts[1:]


def likelihood_step(likelihood: Likelihood) -> Step:
    x, constants = likelihood.variable, _ranges(likelihood, likelihood.constants)
    support = _within(x, [likelihood.lower, likelihood.upper], likelihood.integers)
    kind, verb = ("probability", "sums") if likelihood.integers else ("density", "integrates")
    # As it was typed, since SymPy rearranges.
    density = Math(str(likelihood.density), shown(likelihood.density).latex)
    known = [" Known: ", *constants, "."] if constants else []
    lines: list[Line] = [
        ["One observation ", support, f" has the {kind}"],
        Equation(
            filled("f(@ | @)", r"f(@ \mid @)", shown(Name(x)), parameters_of(likelihood)), density
        ),
        ["Unknown: ", *_ranges(likelihood, likelihood.parameters), ".", *known],
        [f"It {verb} to 1 at values of many sizes that were tried."],
    ]
    return Step("The likelihood", lines)


def form_step(likelihood: Likelihood, forms: Forms) -> Step:
    form = forms.family
    x, theta = shown(Name(likelihood.variable)), parameters_of(likelihood)
    t, c = numbered(form.t), numbered(form.c)
    products = [
        filled("@*@", r"@\,@", function_of("t", x, k), function_of("c", theta, k)) for k, _ in t
    ]
    exponent = listed(products, " + ")
    parts = function_of("h", x), function_of("g", theta), exponent
    lines: list[Line] = [
        ["Take the logarithm."],
        Equation(Math("log f", r"\log f"), shown(forms.log_density)),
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
    finding = "The search gave up" if obstruction.gave_up else "There is none"
    lines: list[Line] = [
        [f"{finding}, because {obstruction.reason}", ":" if obstruction.term else "."]
    ]
    if obstruction.term:
        lines.append(Equation(Math("term", r"\text{term}"), shown(obstruction.term)))
    if obstruction.gave_up:
        lines.append(["So there may still be one. Writing the density more simply may show it."])
    else:
        recipe = "the usual recipe for sufficient statistics and a conjugate prior"
        lines.append([f"So {recipe} does not apply."])
    return Step("Exponential-family form", lines)


def conjugate_step(likelihood: Likelihood, prior: ConjugatePrior) -> Step:
    theta, d = parameters_of(likelihood), shown(prior.d)
    weights = numbered(prior.b)
    terms = [filled("@*@", r"@\,@", b, function_of("c", theta, k)) for k, b in weights]
    exponent = listed(terms, " + ")
    recipe = filled("@**@*exp(@)", r"@^{@}\exp\left(@\right)", function_of("g", theta), d, exponent)
    count = shown(prior.update[prior.d] - prior.d)
    lines: list[Line] = [
        ["Give the prior the shape that the likelihood has in ", theta, "."],
        prior_equation(likelihood, recipe),
        prior_equation(likelihood, as_factor(prior.formula)),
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
