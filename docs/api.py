"""Writes api.md from the public signatures and docstrings: `python docs/api.py`."""

import inspect
import re
from pathlib import Path

import exactbayes as eb

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# The Python API

`python docs/api.py` writes this page from the signatures and docstrings. Each name is in the
package, as in `eb.fit` after `import exactbayes as eb`, and the examples leave out the `eb.`.
`np` is NumPy. Submodules, and members that the manual does not mention, are internal.
"""
# What joint distributions may have beyond the methods of `Distribution`.
JOINT_MEMBERS = ("covariance", "marginal", "marginals")
# Members that only the package's other layers use.
INTERNAL = {
    *("landmarks", "unchecked", "draw_shape", "domains", "positional"),
    *("origin", "with_origin", "as_part", "ranking", "printed", "caveats"),
    *("labels", "estimates", "arm", "difference_density", "difference_quantile"),
}


def signature(name, function):
    """Without annotations, which are long and print differently in each version of NumPy."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def paragraph(text):
    if text.startswith(">>>"):
        # Inside the package, the distributions may be imported as `dists`.
        text = re.sub(r">>> from exactbayes import .*\n|\blaws\.", "", text)
        return f"```pycon\n{text}\n```"
    # Outside code, a star is a product and not emphasis.
    text = re.sub(r"(`[^`]*`)|\*", lambda found: found[1] or r"\*", text)
    if not text.startswith("Args:"):
        return text
    items = re.sub(r"^    (\*{0,2}\w[\w, ]*):", r"- `\1`:", text, flags=re.MULTILINE)
    return items.removeprefix("Args:\n").replace("\n        ", "\n  ")


def entry(name, thing, call=None):
    parts = [f"### {name}", *([f"`{call}`"] if call else [])]
    return "\n\n".join(parts + [paragraph(x) for x in (inspect.getdoc(thing) or "").split("\n\n")])


def constructor(name):
    return entry(name, getattr(eb, name), signature(name, getattr(eb, name)))


def public_members(kind):
    return [name for name in dir(kind) if name[0] != "_" and name not in INTERNAL]


def members(kind, prefix, names=None):
    for name in names or public_members(kind):
        member, call = getattr(kind, name), f"{prefix}.{name}"
        if inspect.isfunction(member):
            call = signature(call, member)
        yield entry(f"{prefix}.{name}", member, call if call.endswith(")") else None)


def distribution(name):
    kind = getattr(eb, name)
    if issubclass(kind, eb.Distribution) or kind is eb.Mixture:
        return constructor(name)
    methods = (*public_members(eb.Distribution), "pdf", "logpdf", "pmf", "logpmf")
    found = sorted(x for x in (*methods, *JOINT_MEMBERS) if callable(getattr(kind, x, None)))
    return f"{constructor(name)}\n\nIts methods are {', '.join(f'`{x}`' for x in found)}."


def sections():
    kinds = {name: x for name in sorted(eb.__all__) if inspect.isclass(x := getattr(eb, name))}
    dists = [x for x in kinds if hasattr(kinds[x], "to_scipy") and x != "Distribution"]
    derived = eb.derive("r * exp(-r * x)", "(0, inf)", {"r": "(0, inf)"})
    inverted = eb.from_density("x", (0, 1))

    yield "## Functions"
    yield from (constructor(name) for name in sorted(eb.__all__) if name not in kinds)
    yield "## Inputs"
    yield from map(constructor, ["File", "ImproperPrior"])
    yield "## Posteriors"
    yield entry("Posterior", eb.Posterior)
    yield "`post[name]` is a parameter's marginal distribution, and `list(post)` has the names."
    yield from members(eb.Posterior, "post")
    yield "## Comparisons"
    yield entry("Comparison", eb.Comparison)
    yield from members(eb.Comparison, "comparison")
    yield "## Families"
    yield entry("Family", eb.Family)
    yield from members(eb.Family, "family", ["columns", "parameters"])
    yield "## Derived families"
    yield "What `derive` returns. It is a `Family`, and `print` shows its derivation."
    own = "bind conjugate_prior exponential_family fisher_information independence_jeffreys"
    yield from members(type(derived), "derived", [*own.split(), "jeffreys", "latex", "obstruction"])
    own = "formula is_proper kernel name reparametrise"
    yield from members(type(derived.jeffreys), "derived.jeffreys", own.split())
    yield "## Methods of distributions"
    yield entry("Distribution", eb.Distribution)
    yield from members(eb.Distribution, "dist")
    yield from members(eb.Beta, "dist", ["pdf", "logpdf"])
    yield from members(eb.BetaBinomial, "dist", ["pmf", "logpmf"])
    yield from members(eb.Dirichlet, "joint", ["covariance", "marginal"])
    yield from members(eb.MultivariateNormal, "joint", ["marginals"])
    yield "## Distributions from a density"
    yield "What `from_density` and `from_cdf` return is a `Distribution` with these members too."
    own = "icdf_formula log_normalising_constant normalising_constant u_error"
    yield from members(type(inverted), "dist", own.split())
    yield "## Distributions"
    yield from map(distribution, dists)
    yield "## Errors"
    yield from (entry(name, kind) for name, kind in kinds.items() if issubclass(kind, Exception))


def page():
    return "\n\n".join([INTRODUCTION.rstrip(), *(x.rstrip() for x in sections())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
