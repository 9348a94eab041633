"""Simulation-based calibration: `python benchmarks/calibration.py` rewrites docs/calibration.md."""

import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import calibration_populations
import false_winners
import numpy as np
from calibration_cases import CATALOGUED, CLOSED, FEATURES, LABELS, QUADRATURE, Case, find
from scipy import stats

import exactbayes as eb

PAGE = Path(__file__).parents[1] / "docs" / "calibration.md"
CASES = CATALOGUED + FEATURES
ROWS, DRAWS = 5, 9
# The chance that a run raises any false alarm.
LEVEL = 0.01
ONE_UNKNOWN, TWO_UNKNOWNS = "quadrature, one unknown", "quadrature, two unknowns"
# The replications, and how many of them also predict. Over two unknowns one CDF takes seconds.
SIZES = {CLOSED: (10_000, 1_000), ONE_UNKNOWN: (500, 15), TWO_UNKNOWNS: (40, 0)}
CHECKS = ("Parameters", "Joint draws", "Predictive")


@dataclass(frozen=True)
class Simulation:
    """Replications are on the axis after the rows. The last row is held out."""

    case: Case
    truth: dict
    columns: dict
    x: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(cls, case, count, rng):
        shape, truth = (ROWS + 1, count), case.prior.draw(rng, count)
        columns = {name: dist.rvs(shape, random_state=rng) for name, dist in case.columns.items()}
        x = case.dist(**truth, **columns).rvs(size=shape, random_state=rng)
        seen = np.ones(shape, bool)
        if case.censoring is not None:
            times = case.censoring.rvs((ROWS, count), random_state=rng)
            seen[:ROWS], x[:ROWS] = x[:ROWS] <= times, np.minimum(x[:ROWS], times)
        return cls(case, truth, columns, x, seen)

    @property
    def elements(self):
        """The names of a vector row's elements."""
        return ("x", "y") if self.x.shape[-1] == 2 else LABELS

    def fit(self, count=None, **changes):
        """The first `count` replications, as the groups of one posterior."""
        case, x = self.case, self.x
        table = {**self.columns, "seen": self.seen, "group": np.indices(x.shape[:2])[1]}
        if case.label.startswith("Categorical"):
            table["x"] = np.array(LABELS)[x.argmax(-1)]
        else:
            table |= {"x": x} if x.ndim == 2 else dict(zip(self.elements, x.T.mT, strict=True))
        options = {
            "prior": case.prior.given,
            "known": case.known,
            "observed": None if case.censoring is None else "seen",
        }
        model = case.model if isinstance(case.model, str) else eb.derive(*case.model)
        table = {name: column[:ROWS, :count].ravel() for name, column in table.items()}
        return eb.fit(model, table, by="group", **options | changes)

    def log_likelihood(self, parameters):
        columns = {name: column[:ROWS] for name, column in self.columns.items()}
        dist, x = self.case.dist(**parameters, **columns), self.x[:ROWS]
        logs = dist.logpmf(x) if hasattr(dist, "logpmf") else dist.logpdf(x)
        if self.case.censoring is not None:
            logs = np.where(self.seen[:ROWS], logs, dist.logsf(x))
        return logs.sum(0)


def position(dist, x, rng):
    """The CDF at x, with the mass at a whole number spread evenly. It is uniform if x ~ `dist`."""
    if np.issubdtype(x.dtype, np.integer):
        return dist.cdf(x) - rng.random(x.shape) * dist.pmf(x)
    return dist.cdf(x)


def position_on_circle(dist, x):
    """The mass from −π round to x, wherever the distribution cuts the circle."""
    return sum(dist.cdf(x + turn) - dist.cdf(turn - np.pi) for turn in 2 * np.pi * np.arange(-1, 2))


def parameter_positions(simulation, post, rng):
    found = {}
    for name, truth in simulation.truth.items():
        if name in simulation.case.angles:
            found[name] = position_on_circle(post[name], truth)
        elif truth.ndim == 1:
            found[name] = position(post[name], truth, rng)
        else:
            for k, x in enumerate(simulation.elements):
                key, value = (x, truth[:, k]) if truth.ndim == 2 else (f"{x},{x}", truth[:, k, k])
                found[f"{name}[{key}]"] = position(post[f"{name}[{key}]"], value, rng)
    return found


def joint_positions(simulation, post, rng):
    """The rank of the truth's log likelihood among those of joint draws, with ties at random."""
    draws, own = post.sample(DRAWS, rng=rng), simulation.log_likelihood(simulation.truth)
    logs = [simulation.log_likelihood({k: x[i] for k, x in draws.items()}) for i in range(DRAWS)]
    below, tied = np.sum(logs < own, 0), np.sum(logs == own, 0)
    return {"log likelihood": (below + rng.random(own.size) * (tied + 1)) / (DRAWS + 1)}


def predictive_positions(simulation, post, rng):
    count = len(post.groups)
    known = {name: column[ROWS, :count] for name, column in simulation.columns.items()}
    new = simulation.x[ROWS, :count]
    if simulation.case.label.startswith("VonMises"):
        return {"new x": position_on_circle(post.predictive(**known), new)}
    if new.ndim == 1:
        return {"new x": position(post.predictive(**known), new, rng)}
    dist = post.predictive(**{"n": new[0].sum()} if simulation.elements == LABELS else {})
    parts = zip(simulation.elements, _marginals(dist), new.T, strict=True)
    return {f"new {name}": position(marginal, x, rng) for name, marginal, x in parts}


def _marginals(dist):
    if not isinstance(dist, eb.Mixture):
        return dist.marginals()
    each = zip(*(part.marginals() for part in dist.components), strict=True)
    return [eb.Mixture(parts, dist.weights) for parts in each]


def p_value(u):
    """Twice the lesser of Kolmogorov's tests of u and of |2u − 1|, which shows a wrong width."""
    if not np.all(np.abs(u - 0.5) <= 0.5 + 1e-9):
        return 0.0
    return min(1.0, 2 * min(stats.kstest(x, "uniform").pvalue for x in (u, np.abs(2 * u - 1))))


def simulate(case, count):
    rng = np.random.default_rng(zlib.crc32(f"{case.label} {case.model} {case.route}".encode()))
    return Simulation.of(case, count, rng), rng


def kind_of(case):
    if case.route == CLOSED:
        return CLOSED
    return TWO_UNKNOWNS if len(simulate(case, 1)[0].truth) > 1 else ONE_UNKNOWN


def positions(case, count, predicted, fit=Simulation.fit):
    """For each of the checks, values by name that are uniform if the posterior is right."""
    simulation, rng = simulate(case, count)
    post = fit(simulation)
    if post.route != case.route:
        raise AssertionError(f"{case.label} was fitted by {post.route}, not {case.route}")
    found = [parameter_positions(simulation, post, rng), joint_positions(simulation, post, rng)]
    few = predicted and fit(simulation, predicted)
    return [*found, predictive_positions(simulation, few, rng) if predicted else {}]


def p_values(found):
    return [[p_value(u) for u in check.values()] for check in found]


class Fault(NamedTuple):
    """A posterior that is wrong on purpose."""

    name: str
    case: Case
    fit: object


class _Unpaired(NamedTuple):
    """A posterior that draws each parameter from its marginal."""

    post: object

    def __getattr__(self, name):
        return getattr(self.post, name)

    def __getitem__(self, name):
        return self.post[name]

    def sample(self, n, rng):
        return {name: self.post[name].sample(n, rng=rng) for name in self.post}


def _discounted(factor):
    return lambda *arguments: Simulation.fit(*arguments).discount(factor)


def _changed(**changes):
    return lambda *arguments: Simulation.fit(*arguments, **changes)


def _censored(label):
    return next(x for x in FEATURES if x.label == f"{label}, censored")


_REGRESSION = find("Normal(b0 + b1*x1, se)", CLOSED)
FAULTS = [
    Fault("the prior returned", find("Poisson(r * t)", CLOSED), _discounted(0)),
    Fault("the prior returned", find("Poisson(r * t)", QUADRATURE), _discounted(0)),
    Fault("the prior returned", find("Gamma(shape=k, rate=r)", QUADRATURE), _discounted(0)),
    Fault("4 rows counted for 5", find("Normal(mu, se)", CLOSED), _discounted(0.8)),
    Fault("Beta(3, 6) for Beta(3, 5)", find("Bernoulli(p)", CLOSED), _changed(prior="Beta(3, 6)")),
    Fault("censoring ignored", _censored("Exponential(rate)"), _changed(observed=None)),
    Fault("draws not paired", _REGRESSION, lambda *x: _Unpaired(Simulation.fit(*x))),
]


def _run_case(k):
    return positions(CASES[k], *SIZES[kind_of(CASES[k])])


def _run_fault(k):
    _, case, fit = FAULTS[k]
    return p_values(positions(case, *SIZES[kind_of(case)], fit))


def _pooled(results):
    """One value from each replication of every case, so that they stay independent."""
    firsts = [
        [next(iter(check.values())) for check in checks if check]
        for checks in zip(*results, strict=True)
    ]
    return [[p_value(np.concatenate(each))] if each else [] for each in firsts]


def _table(headings, rows):
    rows = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def report(results, faults):
    """The page, and whether every case passed and every fault was caught."""
    own = [p_values(found) for found in results]
    by_kind = {kind: [k for k, x in enumerate(CASES) if kind_of(x) == kind] for kind in SIZES}
    pooled = {kind: _pooled([results[k] for k in chosen]) for kind, chosen in by_kind.items()}
    every = [p for checks in (*own, *pooled.values()) for check in checks for p in check]
    threshold = LEVEL / len(every)

    def least(values):
        if not (values := list(values)):
            return "–"
        text = "< 1e-99" if min(values) < 1e-99 else f"{min(values):.2g}"
        return f"**{text}**" if min(values) < threshold else text

    def cell(label, route):
        chosen = (
            x
            for case, x in zip(CASES, own, strict=True)
            if (case.label, case.route) == (label, route)
        )
        return least(p for checks in chosen for check in checks for p in check)

    failures = sum(p < threshold for p in every)
    page = TEMPLATE.format(
        cases=len(CASES),
        tests=len(every),
        verdict=f"**{failures} fail**" if failures else "none fails",
        least=f"{min(every):.1e}",
        threshold=f"{threshold:.1e}",
        level=f"{LEVEL:.0%}",
        rows=ROWS,
        draws=DRAWS,
        pooled=_table(
            ("Route", "Cases", "Replications of each", "Of which predict", *CHECKS),
            [
                (kind, *(f"{n:,}" for n in (len(by_kind[kind]), *SIZES[kind])), *map(least, checks))
                for kind, checks in pooled.items()
            ],
        ),
        faults=_table(
            ("Fault", "Model", "Route", *CHECKS),
            [
                (name, f"`{case.label}`", case.route, *map(least, checks))
                for (name, case, _), checks in zip(FAULTS, faults, strict=True)
            ],
        ),
        models=_table(
            ("Model", "Closed form", "Quadrature"),
            [
                (f"`{label}`", cell(label, CLOSED), cell(label, QUADRATURE))
                for label in dict.fromkeys(x.label for x in CASES)
            ],
        ),
    )
    caught = all(any(p < threshold for check in checks for p in check) for checks in faults)
    return page, caught and not failures


TEMPLATE = """\
# Calibration

If parameters are drawn from the prior and rows from the likelihood, the true parameter falls
uniformly within a correct posterior. This page tests that for every row of the
[catalogue](catalogue.md), by each route that it has. Of {tests} tests on {cases} cases, {verdict}:
the least p-value is {least}, and the threshold is {threshold}.

`python benchmarks/calibration.py` writes this page from fixed seeds. `Revenue` is left out: it is
an approximation, with [its own coverage study](revenue.md).

## Method

NumPy and SciPy draw the parameters, {rows} rows and one held-out row for each replication. One call
of `fit` takes a case's replications as groups. Closed forms get an asymmetric conjugate prior, and
quadrature gets a proper prior that has no closed form, such as a log-normal or a Student's t.

| Check | What must be uniform |
| --- | --- |
| Parameters | the posterior CDF at the truth, for each scalar that a summary lists |
| Joint draws | the rank of the truth's log likelihood among those of {draws} draws from `sample` |
| Predictive | the predictive CDF at the held-out row |

Ties and the masses of whole numbers are spread at random. Each p-value is twice the lesser of
Kolmogorov's tests of the values u and of |2u − 1|, which shows a wrong width. The threshold is
{level} over the number of tests, so a correct library fails a run with at most that chance.
P-values below it are in bold.

The cases of a route share their code, so they are also tested together:

{pooled}

A test of n replications sees a CDF that is off by about 2.5/√n, so it finds a wrong formula and
not a lost digit. The predictive over two unknowns is left out: one value of its CDF takes seconds.

## Power

Each of these posteriors is wrong on purpose, and the run fails unless each is caught. The prior
itself passes the check of parameters, which is why the log likelihood is ranked too.

{faults}

## Results

Each cell is the least p-value of a case's tests. A dash is a route that was not run; for a row of
the catalogue, it does not exist.

{models}
"""

if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        populations = pool.submit(calibration_populations.section, p_value)
        results = pool.map(_run_case, range(len(CASES)))
        faults = pool.map(_run_fault, range(len(FAULTS)))
        page, passed = report(list(results), list(faults))
        hierarchies, least = populations.result()
    PAGE.write_text(f"{page}\n{hierarchies}\n{false_winners.section()}", encoding="utf-8")
    sys.exit(0 if passed and least > LEVEL else f"A case failed or a fault was missed; see {PAGE}.")
