"""Write docs/accuracy.md: `python benchmarks/accuracy.py`.

With names, as in `accuracy.py Beta Gamma`, print the worst cases of those rows instead.
"""

import signal
import sys
import warnings
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np
import scipy
from scipy import stats

import exactbayes as eb

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
import oracles  # noqa: E402

POINTS, DIGITS, MOST_COUNTS, PATIENCE = 24, 50, 1000, 0.5
SMALLEST, LARGEST = 1e-300, 1e300
# The ranges of log10 of each shape, and of the tail probability.
REGIONS = {
    "Ordinary": ((-0.3, 3), (-6, -0.3)),
    "Tiny shapes": ((-4, -0.3), (-6, -0.3)),
    "Huge shapes": ((5, 15), (-6, -0.3)),
    "Far tails": ((-0.3, 3), (-200, -6)),
    "Large batches": ((-0.3, 5), (-6, -0.3)),
}
QUANTITIES = ("Density or mass", "Tail probability", "Quantile")


def exact_rate(shape, mean):
    """About shape / mean, such that SciPy's p = rate / (1 + rate) loses nothing."""
    k = np.round(np.log2(shape / mean))
    return np.where(k > 0, 2**k - 1, 2**k)


# From two shapes, a whole number up to 500, and a power that a batch shares.
MAKERS = {
    "Beta": lambda a, b, n, k: eb.Beta(a, b),
    "BetaPrime": lambda a, b, n, k: eb.BetaPrime(a, b, scale=4),
    "PowerBetaPrime": lambda a, b, n, k: eb.PowerBetaPrime(a, b, scale=4, power=abs(k)),
    "PowerBetaPrime, a = 1": lambda a, b, n, k: eb.PowerBetaPrime(1, b, scale=4, power=abs(k)),
    "LogitBeta": lambda a, b, n, k: eb.LogitBeta(a, b),
    "LogitBeta, b = 1": lambda a, b, n, k: eb.LogitBeta(a, 1),
    "Gamma": lambda a, b, n, k: eb.Gamma(a, rate=4),
    "InverseGamma": lambda a, b, n, k: eb.InverseGamma(a, scale=4),
    "RootInverseGamma": lambda a, b, n, k: eb.RootInverseGamma(a, scale=4),
    "PowerGamma": lambda a, b, n, k: eb.PowerGamma(a, rate=4, power=k),
    "LogGamma": lambda a, b, n, k: eb.LogGamma(a, power=abs(k)),
    "Normal": lambda a, b, n, k: eb.Normal(1, a**-0.5),
    "LogNormal": lambda a, b, n, k: eb.LogNormal(0, a**-0.5),
    "StudentT": lambda a, b, n, k: eb.StudentT(a, loc=1, scale=4),
    "LogStudentT": lambda a, b, n, k: eb.LogStudentT(a, loc=1, scale=0.25),
    "DoubleLomax": lambda a, b, n, k: eb.DoubleLomax(a, scale=4),
    "Pareto": lambda a, b, n, k: eb.Pareto(a, minimum=4),
    "PowerLaw": lambda a, b, n, k: eb.PowerLaw(a, maximum=4),
    "DoublePareto": lambda a, b, n, k: eb.DoublePareto(a, b, scale=4),
    "VonMises": lambda a, b, n, k: eb.VonMises(0, a),
    "Cauchy": lambda a, b, n, k: eb.Cauchy(1, a),
    "HalfCauchy": lambda a, b, n, k: eb.HalfCauchy(a),
    "HalfNormal": lambda a, b, n, k: eb.HalfNormal(a),
    "Exponential": lambda a, b, n, k: eb.Exponential(a),
    "Uniform": lambda a, b, n, k: eb.Uniform(0, a),
    "GeneralisedExtremeValue": lambda a, b, n, k: eb.GeneralisedExtremeValue(0, a, k / 4),
    "BetaBinomial": lambda a, b, n, k: eb.BetaBinomial(n, a, b),
    "ShiftedBetaBinomial": lambda a, b, n, k: eb.ShiftedBetaBinomial(n, a, b, start=7),
    "GammaPoisson": lambda a, b, n, k: eb.GammaPoisson(a, rate=exact_rate(a, n)),
    "BetaGeometric": lambda a, b, n, k: eb.BetaGeometric(a, b),
    "BetaNegativeBinomial": lambda a, b, n, k: eb.BetaNegativeBinomial(n / 25.3, a, b),
    "BetaNegativeBinomial, whole r": lambda a, b, n, k: eb.BetaNegativeBinomial(n // 25 + 1, a, b),
    "Mixture, of two betas": lambda a, b, n, k: eb.Mixture([eb.Beta(a, b), eb.Beta(b, b)], [3, 1]),
    "from_density, a gamma's": lambda a, b, n, k: eb.Gamma(a),
    "from_density, a t's": lambda a, b, n, k: eb.StudentT(a),
}
FORMULAS = {
    "from_density, a gamma's": ("x**({shape} - 1) * exp(-x)", (0, np.inf)),
    "from_density, a t's": ("(1 + x**2/{df})**(-({df} + 1)/2)", (-np.inf, np.inf)),
}
SCIPY_BETA = stats.make_distribution(stats.beta)


class Truth(NamedTuple):
    """The density and the tail at x, and the quantile with a size to set its error against."""

    x: float
    density: mp.mpf
    tail: mp.mpf
    quantile: mp.mpf
    size: float


def continuous_truth(dist, upper, p):
    """None if no float lies near the quantile. Newton's method takes ours to the true one."""
    least, most = dist.support()
    low = np.nextafter(least, most).clip(-LARGEST) if least else SMALLEST
    high = min(np.nextafter(most, least), LARGEST)
    x = float(np.clip(dist.iccdf(p) if upper else dist.icdf(p), low, high))
    tail, density = oracles.tails(dist, x)[upper], oracles.density(dist)(x)
    step = mp.log(tail / p) * tail / density * (1 if upper else -1)
    if (x == low and step < 0) or (x == high and step > 0) or not SMALLEST < density < LARGEST:
        return None
    # Relative error means nothing where a quantile passes through 0.
    spread = float(np.diff(dist.interval(0.2))[0]) if least < 0 and tail > 0.01 else 0
    return Truth(x, density, tail, x + step, max(abs(x), min(spread, 1)))


def count_truth(dist, upper, p):
    """None if the quantile is too far out to sum up to, or has no tail beyond it."""
    least, most = map(float, dist.support())
    with mp.workdps(DIGITS - int(np.log10(p))):
        below = 0
        for k, mass in zip(range(int(least), MOST_COUNTS), oracles.masses(dist), strict=False):
            below += mass
            if below >= (1 - mp.mpf(p) if upper else p):
                tail = 1 - below if upper else below
                return Truth(k, mass, tail, k, max(k, 1)) if k < most else None
    return None


def our_methods(dist, upper):
    density = dist.pmf if hasattr(dist, "pmf") else dist.pdf
    return (density, dist.ccdf, dist.iccdf) if upper else (density, dist.cdf, dist.icdf)


def scipy_methods(name, dist, upper):
    """None where SciPy has no such distribution."""
    if isinstance(dist, eb.Mixture):
        parts = [SCIPY_BETA(a=part.a, b=part.b) for part in dist.components]
        twin = stats.Mixture(parts, weights=dist.weights)
        return (twin.pdf, twin.ccdf, twin.iccdf) if upper else (twin.pdf, twin.cdf, twin.icdf)
    twin = dist.to_scipy()
    if name in FORMULAS or twin.dist.name == "exactbayes":
        return None
    density = twin.pmf if hasattr(dist, "pmf") else twin.pdf
    return (density, twin.sf, twin.isf) if upper else (density, twin.cdf, twin.ppf)


def subject(name, dist):
    if name not in FORMULAS:
        return dist
    formula, support = FORMULAS[name]
    return eb.from_density(formula.format(**dist.parameters), support=support)


def give_up(*_):
    raise TimeoutError


def scipy_answer(method, argument):
    """Its generic search for a quantile of counts may never end."""
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        with warnings.catch_warnings(action="ignore"):
            return method(argument)
    except (ArithmeticError, RuntimeError, ValueError, TimeoutError):
        return np.nan
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def draw_dist(name, rng, region, size=None):
    a, b = 10 ** rng.uniform(*REGIONS[region][0], (2, size) if size else 2)
    # A third of the tiny and huge shapes stand beside an ordinary one.
    if region.endswith("shapes") and rng.random() < 1 / 3:
        b = 10 ** rng.uniform(*REGIONS["Ordinary"][0])
    return MAKERS[name](a, b, rng.integers(1, 501, size), rng.choice([-2, -0.5, 0.5, 2]))


def truth_of(dist, upper, p):
    with mp.workdps(DIGITS):
        return (count_truth if hasattr(dist, "pmf") else continuous_truth)(dist, upper, p)


def draw_tail(rng, region):
    return bool(rng.integers(2)), 10 ** rng.uniform(*REGIONS[region][1])


def single_cases(name, rng, region):
    """Each is a distribution, a side, a probability, the truth, and our three answers."""
    found = 0
    for _ in range(20 * POINTS):
        dist, (upper, p) = draw_dist(name, rng, region), draw_tail(rng, region)
        try:
            truth = truth_of(dist, upper, p)
            if truth is None:
                continue
            density, tail, quantile = our_methods(subject(name, dist), upper)
            yield dist, upper, p, truth, (density(truth.x), tail(truth.x), quantile(p))
        except eb.ExactBayesError:
            yield dist, upper, p, truth, (np.nan,) * 3
        if (found := found + 1) == POINTS:
            return


def batch_cases(name, rng, region):
    """Members of a batch at one probability, then one distribution at many probabilities."""
    is_count = hasattr(dist := draw_dist(name, rng, region), "pmf")
    is_searched = isinstance(dist, eb.BetaGeometric | eb.BetaNegativeBinomial)
    sizes = (300 if is_searched else 60_000,) if is_count else (20_000, 250_000)
    sizes = () if name in FORMULAS else sizes
    for size in (*sizes, None):
        # Heavier tails of counts pass 2**53, and the whole batch is refused.
        whole = draw_dist(name, rng, "Ordinary" if is_count else region, size)
        upper, p = draw_tail(rng, region)
        p = p if size else rng.random(3000 if is_count else 600_000) / 2
        p = np.maximum(p, 1e-4) if is_count else p
        density, tail, quantile = our_methods(subject(name, whole), upper)
        answers = quantile(p)
        places = rng.choice(answers.size, POINTS // (len(sizes) + 1), replace=False)
        cases = {k: (whole[k], upper, p) if size else (whole, upper, p[k]) for k in places}
        truths = {k: truth for k, case in cases.items() if (truth := truth_of(*case))}
        x = answers.copy()
        x[list(truths)] = [truth.x for truth in truths.values()]
        answers = np.array([density(x), tail(x), answers])
        yield from ((*cases[k], truth, answers[:, k]) for k, truth in truths.items())


def errors(truth, answers):
    """NaN for an answer that is not finite."""
    wanted = truth.density, truth.tail, truth.quantile
    sizes = truth.density, truth.tail, truth.size
    with mp.workdps(DIGITS):
        return [
            float(abs(float(x) - mp.mpf(true)) / size) if np.isfinite(x) else np.nan
            for x, true, size in zip(answers, wanted, sizes, strict=True)
        ]


def measure(name, region):
    """The cases, and our errors and SciPy's with a row for each."""
    rng = np.random.default_rng(zlib.crc32(f"{name} {region}".encode()))
    cases, ours, theirs = [], [], []
    source = batch_cases if region == "Large batches" else single_cases
    for dist, upper, p, truth, answers in source(name, rng, region):
        cases.append((dist, upper, p))
        ours.append(errors(truth, answers))
        if methods := scipy_methods(name, dist, upper):
            theirs.append(errors(truth, map(scipy_answer, methods, (truth.x, truth.x, p))))
    return cases, np.reshape(ours, (-1, 3)), np.reshape(theirs, (-1, 3))


def show(found):
    if not found.size:
        return "–"
    failures, worst = np.isnan(found).sum(), np.fmax.reduce(found)
    text = "0" if worst == 0 else "≥1" if worst >= 0.95 else f"{worst:.0e}".replace("e-0", "e-")
    return f"✗{failures}" if failures == found.size else text + f" ✗{failures}" * bool(failures)


def page():
    rows, total = defaultdict(list), 0
    for name in MAKERS:
        measured = [measure(name, region) for region in REGIONS]
        total += sum(len(cases) for cases, _, _ in measured)
        label, comma, rest = name.partition(",")
        for k, quantity in enumerate(QUANTITIES):
            cells = (f"{show(ours[:, k])} / {show(theirs[:, k])}" for _, ours, theirs in measured)
            rows[quantity].append(f"| `{label}`{comma}{rest} | {' | '.join(cells)} |\n")
    head = f"| | {' | '.join(REGIONS)} |\n|---|{'--:|' * len(REGIONS)}\n"
    tables = "\n".join(f"## {title}\n\n{head}{''.join(lines)}" for title, lines in rows.items())
    versions = f"SciPy {scipy.__version__}, NumPy {np.__version__} and mpmath {mp.__version__}"
    return PAGE.format(tables=tables, total=total, versions=versions, **globals())


def print_worst(name):
    for region in REGIONS:
        cases, ours, _ = measure(name, region)
        for quantity, found in zip(QUANTITIES, ours.T, strict=True):
            print(name, region, quantity, show(found), *cases[found.argmax()], sep=" | ")


PAGE = """\
# Accuracy

Each cell is the worst relative error against mpmath, as **exactbayes / SciPy**, on the same points.
`✗3` counts answers that were `inf`, `nan` or an error. `–` means that SciPy has no such
distribution.

`python benchmarks/accuracy.py` writes this page from {total:,} seeded points, here with
{versions}.

{tables}
## Method

| Region | Shapes | Tail probability |
|---|---|---|
| Ordinary | 0.5 to 1,000 | 1e-6 to 0.5 |
| Tiny shapes | 1e-4 to 0.5; a third of second shapes are ordinary | the same |
| Huge shapes | 1e5 to 1e15; a third of second shapes are ordinary | the same |
| Far tails | 0.5 to 1,000 | 1e-200 to 1e-6 |
| Large batches | 0.5 to 1e5, or to 1,000 for counts | 1e-6 to 0.5 |

- A cell has up to {POINTS} points, so it is the worst that was seen, and no bound.
  Shapes and probabilities are log-uniform, in either tail. A normal's shape is its precision,
  and a scale or a rate serves where there is no shape.
- The density and the tail are taken at the quantile. Points where the quantile or the density is
  outside 1e-300 to 1e300, or where the quantile rounds to an end of the support, are left out.
- The reference is the textbook density at {DIGITS} digits. Its tails come from a closed form,
  adaptive quadrature, or for counts a sum of every term, which limits counts to {MOST_COUNTS:,}.
  Its quantile is a Newton step on that tail, or the first count that reaches it.
- Where a quantile can pass through 0, its error is set against the width of the central 20%
  interval, up to 1, if that is larger than the quantile.
- Large batches take the interpolated and compiled paths: 20,000 and 250,000 distributions at one
  probability, and one distribution at 600,000 uniform probabilities. For counts they are 60,000
  distributions (300 where there is no compiled path) and 3,000 probabilities, all at least 1e-4.
- SciPy gets its own `sf` and `isf` for upper tails, and scales and powers that convert without
  rounding. A call that takes over {PATIENCE} s counts as an error. Its numerical inversion aims
  at an absolute error in probability, so it is not set beside `from_density`.
- `from_density` is given the formula of a gamma's or a t's density. Its failures are refusals: a
  huge shape makes the formula too noisy, and a tiny one puts much of the mass beyond 1e300.
- With a shape of 1e15, moving x to the next float changes the density and the tail by about 1e-8,
  and by more in a `LogGamma`. Errors of that size amount to a rounding of x, as do those
  beside the upper end of a `Uniform` or a `GeneralisedExtremeValue`.
"""

if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, give_up)
    for name in (x for x in MAKERS if x.partition(",")[0] in sys.argv[1:]):
        print_worst(name)
    if not sys.argv[1:]:
        (ROOT / "docs" / "accuracy.md").write_text(page(), encoding="utf-8")
