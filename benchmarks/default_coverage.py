"""Print the coverage table of docs/defaults.md: `python benchmarks/default_coverage.py`.

An interval covers if the posterior's CDF at the true value is between 0.025 and 0.975. NumPy and
SciPy find that CDF for every sample, and `fit` must agree with them on the first few.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import exactbayes as eb

SAMPLES, AT_ONCE, FITTED = 10_000, 250, 25
ROWS = (3, 5, 10)
# The grids are coarse, and this moves no figure by as much as its standard error.
AGREEMENT = 1e-3


def line(panels, unit=1.0, reach=20.0):
    """Gauss nodes and weights on ±reach, densest at 0, where the truth is and two panels meet."""
    nodes, weights = np.polynomial.legendre.leggauss(4)
    step = np.arcsinh(reach / unit) / panels
    v = step * (np.arange(-panels, panels)[:, None] + (nodes + 1) / 2)
    return unit * np.sinh(v).ravel(), (np.cosh(v) * weights).ravel()


U, WEIGHTS = line(100)


def trigamma(x):
    return special.polygamma(1, x)


def total(x):
    return x.sum(axis=1, keepdims=True)


def integrated(log_density, conditional):
    """Both CDFs, from one parameter's log density in U and the other's CDF given it."""
    mass = WEIGHTS * np.exp(log_density - log_density.max(axis=1, keepdims=True))
    mass /= total(mass)
    return mass[:, U < 0].sum(axis=1), (mass * conditional).sum(axis=1)


# Each of these takes a sample in each row of x, and gives each parameter's CDF at its true value.


def normal(x, mu, s):
    n, spread = x.shape[1], x.std(axis=1, ddof=1)
    t = (mu - x.mean(axis=1)) * np.sqrt(n) / spread
    return stats.t.cdf(t, n - 1), stats.chi2.sf((n - 1) * (spread / s) ** 2, n - 1)


def log_normal(x, mu, s):
    return normal(np.log(x), mu, s)


def gamma(x, k, r, information=lambda k: trigamma(k) - 1 / k):
    n, k = x.shape[1], k * np.exp(U)
    log = special.gammaln(n * k) - n * special.gammaln(k) + k * total(np.log(x / total(x)))
    return integrated(log + np.log(information(k)) / 2 + U, special.gammainc(n * k, r * total(x)))


def inverse_gamma(x, k, s):
    return gamma(1 / x, k, s)


def weibull(x, k, s):
    n, k, logs = x.shape[1], k * np.exp(U), np.log(x / s)
    log_sum = special.logsumexp(logs[:, :, None] * k, axis=1)
    log = (n - 1) * U + k * total(logs) - n * log_sum
    return integrated(log, special.gammaincc(n, np.exp(np.minimum(log_sum, 500))))


def inverse_gaussian(x, mu, k):
    n, x = x.shape[1], x[:, :, None]
    squares = (x * (1 / x - np.exp(-U) / mu) ** 2).sum(axis=1)
    return integrated(-n / 2 * np.log(squares) - U / 2, special.gammainc(n / 2, k * squares / 2))


def laplace(x, m, s):
    n, distance = x.shape[1], np.abs((x[:, :, None] - m) / s - np.sinh(U)).sum(axis=1)
    return integrated(np.log(np.cosh(U)) - n * np.log(distance), special.gammaincc(n, distance))


def pareto(x, a, m):
    n, least = x.shape[1], x.min(axis=1)
    excess = np.log(x / least[:, None]).sum(axis=1)
    return special.gammainc(n - 1, a * excess), (1 + n * np.log(least / m) / excess) ** (1 - n)


def von_mises(x, mu, k):
    n, resultant = x.shape[1], total(np.exp(1j * x))
    # Beyond 1e6 the variance of the cosine cancels, and it is 1 / (2k²) to six digits.
    k, length = k * np.exp(U), np.abs(resultant)
    mean = special.i1e(k) / special.i0e(k)
    information = np.where(k < 1e6, 1 - mean / k - mean**2, 0.5 / k**2)
    log = np.log(special.i0e(k * length)) + k * (length - n) - n * np.log(special.i0e(k))
    offset = np.angle(np.exp(1j * mu) / resultant)
    given = stats.vonmises.cdf(offset, k * length)
    return integrated(log + np.log(information) / 2 + U, given)[::-1]


@cache
def _beta_grid(a, b, matching):
    """In log a and log(b / a), since the mass lies along a ridge on which b / a is constant."""
    (u, u_weights), (v, v_weights) = line(14, reach=14), line(36, unit=0.3)
    u, v = (x.ravel() for x in np.meshgrid(u, v, indexing="ij"))
    a, b = a * np.exp(u), b * np.exp(u + v)
    either = trigamma(a) + trigamma(b)
    # It is rounding that can make this negative, in corners that hold no mass.
    determinant = np.maximum(trigamma(a) * trigamma(b) - trigamma(a + b) * either, 0)
    prior = np.sqrt(determinant * (either if matching else 1))
    weights = np.outer(u_weights, v_weights).ravel() * prior * a * b
    return np.array([a, b, -special.betaln(a, b)]), np.array([weights * (u < 0), weights])


def beta(x, a, b, matching=True):
    def first_shape(logs, others, a, b):
        terms, weights = _beta_grid(a, b, matching)
        log = np.hstack([logs, others, np.full_like(logs, x.shape[1])]) @ terms
        log -= log.max(axis=1, keepdims=True)
        below, whole = weights @ np.exp(np.maximum(log, -100)).T
        return below / whole

    logs, others = total(np.log(x)), total(np.log1p(-x))
    return first_shape(logs, others, a, b), first_shape(others, logs, b, a)


class Case(NamedTuple):
    model: str
    dist: Callable
    cdfs: Callable
    truths: list
    prior: str | None = None


def _gamma_dist(k, r):
    return stats.gamma(k, scale=1 / r)


_SHAPES = [(0.1, 1), (0.5, 1), (2, 1), (20, 1)]
_BETAS = [(0.3, 0.3), (0.5, 3), (2, 5), (1, 30), (20, 20)]
# Coverage is the same at any location or scale, and at any Weibull or Pareto shape.
DEFAULTS = [
    Case("Normal(mu, s)", stats.norm, normal, [(0, 1)]),
    Case("LogNormal(mu, s)", lambda mu, s: stats.lognorm(s, 0, np.exp(mu)), log_normal, [(0, 1)]),
    Case("Laplace(m, s)", stats.laplace, laplace, [(0, 1)]),
    Case("Weibull(k, scale=s)", lambda k, s: stats.weibull_min(k, 0, s), weibull, [(2, 1)]),
    Case("Pareto(a, minimum=m)", lambda a, m: stats.pareto(a, 0, m), pareto, [(2, 1)]),
    Case("Gamma(k, rate=r)", _gamma_dist, gamma, _SHAPES),
    Case("InverseGamma(k, scale=s)", lambda k, s: stats.invgamma(k, 0, s), inverse_gamma, _SHAPES),
    Case(
        "InverseGaussian(mu, k)",
        lambda mu, k: stats.invgauss(mu / k, scale=k),
        inverse_gaussian,
        [(1, 0.1), (1, 0.5), (1, 2), (1, 20)],
    ),
    Case("Beta(a, b)", stats.beta, beta, _BETAS),
    Case(
        "VonMises(mu, k)",
        lambda mu, k: stats.vonmises(k, mu),
        von_mises,
        [(0, 0.1), (0, 0.5), (0, 2), (0, 20)],
    ),
]
RIVALS = [
    Case(
        "Gamma(k, rate=r)",
        _gamma_dist,
        partial(gamma, information=trigamma),
        _SHAPES[1:],
        "independence-jeffreys",
    ),
    Case("Beta(a, b)", stats.beta, partial(beta, matching=False), _BETAS[::2], "jeffreys"),
]


def draw(case, truth, rows, samples, rng):
    x = case.dist(*truth).rvs((samples, rows), random_state=rng)
    # A beta value may round to 1.
    return np.minimum(x, np.nextafter(case.dist(*truth).support()[1], 0))


def on_grid(case, truth, x):
    parts = np.split(x, range(AT_ONCE, len(x), AT_ONCE))
    return np.hstack([case.cdfs(part, *truth) for part in parts])


def fitted(case, truth, x):
    table = {"x": x.ravel(), "sample": np.repeat(np.arange(len(x)), x.shape[1])}
    post = eb.fit(f"x ~ {case.model}", table, case.prior, by="sample")
    return np.array(
        [post[name].cdf(t) for name, t in zip(post.family.parameters, truth, strict=True)]
    )


def coverage(cdfs):
    return 100 * np.mean(np.abs(cdfs - 0.5) < 0.475, axis=1)


def cell(case, truth, rows, rng):
    """The text, and the greatest gap between the grid and `fit`."""
    x = draw(case, truth, rows, SAMPLES, rng)
    cdfs = on_grid(case, truth, x)
    gap = np.abs(fitted(case, truth, x[:FITTED]) - cdfs[:, :FITTED]).max()
    if not gap < AGREEMENT:
        sys.exit(f"fit is {gap:.1e} from the grid for {case.model} at {truth} with {rows} rows")
    return " / ".join(f"{x:.1f}" for x in coverage(cdfs)), gap


if __name__ == "__main__":
    rng, gaps = np.random.default_rng(2027), []
    print(f"| `x ~` | Prior | True values | {' | '.join(f'{n} rows' for n in ROWS)} |")
    print("|---|---|---|" + "--:|" * len(ROWS))
    for case in DEFAULTS + RIVALS:
        prior = f'`"{case.prior}"`' if case.prior else "default"
        for truth in case.truths:
            texts, found = zip(*(cell(case, truth, rows, rng) for rows in ROWS), strict=True)
            gaps += found
            values = ", ".join(map(str, truth))
            print(f"| `{case.model}` | {prior} | {values} | {' | '.join(texts)} |", flush=True)
    print(f"\nThe greatest gap between fit and the grid is {max(gaps):.0e}.")
