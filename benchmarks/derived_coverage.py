"""Print the derived families' table of docs/defaults.md: `python benchmarks/derived_coverage.py`.

Each posterior is summed on a grid, from NumPy's log likelihood and the prior that `derive` gives.
Both rules see the same samples, and `fit` must agree with the grid on the first few.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from default_coverage import coverage, line
from scipy import special

import exactbayes as eb

SAMPLES, FITTED, ROWS = 2_000, 3, (5, 15)
AGREEMENT = 5e-3
U, WEIGHTS = line(24, unit=0.5, reach=40.0)
P, R = "(0, inf)", "(-inf, inf)"


class Case(NamedTuple):
    name: str
    # The arguments of `derive`, with the shape a first.
    formula: tuple
    log_density: Callable
    quantile: Callable
    shapes: list


CASES = [
    Case(
        "gamma",
        ("b**a*x**(a - 1)*exp(-b*x)/gamma(a)", P, {"a": P, "b": P}),
        lambda x, a, b: a * np.log(b * x) - b * x - special.gammaln(a),
        lambda u, a: special.gammaincinv(a, u),
        [0.5, 3],
    ),
    Case(
        "Lomax",
        ("a/b*(1 + x/b)**(-a - 1)", P, {"a": P, "b": P}),
        lambda x, a, b: np.log(a / b) - (a + 1) * np.log1p(x / b),
        lambda u, a: u ** (-1 / a) - 1,
        [0.7, 3],
    ),
    Case(
        "normal, with mean a·b",
        ("exp(-(x/b - a)**2/2)/(b*sqrt(2*pi))", R, {"a": R, "b": P}),
        lambda x, a, b: -((x / b - a) ** 2) / 2 - np.log(b),
        lambda u, a: a + special.ndtri(u),
        [0.5, 3],
    ),
]


@np.errstate(all="ignore")
def on_grid(case, priors, shape, x):
    """By prior and parameter, the CDF at the truth for each sample. The true b is 1."""
    is_positive = case.formula[2]["a"] == P
    a, b = (shape * np.exp(U) if is_positive else shape + U)[:, None], np.exp(U)
    weights = np.outer(WEIGHTS, WEIGHTS) * b * (a if is_positive else 1)
    masses = [np.nan_to_num(np.exp(p.log_kernel({"a": a, "b": b})) * weights) for p in priors]
    cdfs = []
    for sample in x:
        log = np.nan_to_num(case.log_density(sample[:, None, None], a, b).sum(0), nan=-np.inf)
        mass = masses * np.exp(log - log.max())
        below = np.array([mass[:, U < 0].sum((1, 2)), mass[:, :, U < 0].sum((1, 2))])
        cdfs.append((below / mass.sum((1, 2))).T)
    return np.moveaxis(cdfs, 0, -1)


def cells(case, shape, rows, rng):
    family, x = eb.derive(*case.formula), case.quantile(rng.random((SAMPLES, rows)), shape)
    found = on_grid(case, [family.reference("a"), family.independence_jeffreys], shape, x)
    table = {"x": x[:FITTED].ravel(), "sample": np.repeat(np.arange(FITTED), rows)}
    for rule, cdfs in zip(("reference(a)", "independence-jeffreys"), found, strict=True):
        post = eb.fit(family, table, rule, by="sample")
        if not post.is_proper.all():
            yield "improper"
            continue
        gap = np.abs([post["a"].cdf(shape), post["b"].cdf(1)] - cdfs[:, :FITTED]).max()
        if not gap < AGREEMENT:
            sys.exit(f"fit is {gap:.1e} from the grid for {case.name} at {shape} with {rows} rows")
        yield " / ".join(f"{x:.1f}" for x in coverage(cdfs))


if __name__ == "__main__":
    rng = np.random.default_rng(2027)
    titles = [f"{rule}, {n} rows" for n in ROWS for rule in ("Reference", "Independence")]
    print(f"| Family | Shape | {' | '.join(titles)} |\n|---|--:|" + "--:|" * len(titles))
    for case in CASES:
        for shape in case.shapes:
            texts = [text for rows in ROWS for text in cells(case, shape, rows, rng)]
            print(f"| {case.name} | {shape} | {' | '.join(texts)} |", flush=True)
