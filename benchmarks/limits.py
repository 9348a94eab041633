"""Try each stated limit, and just past it, under a cap on memory and time. All data are generated.

`python benchmarks/limits.py` prints a Markdown table. It needs Linux.
"""

import resource
import subprocess
import sys
import time

import numpy as np

import exactbayes as eb

MEMORY_CAP, TIME_CAP = 8 << 30, 120
rng = np.random.default_rng(0)


def groups(count):
    table = {"g": rng.permutation(count), "y": rng.binomial(20, 0.3, count)}
    eb.fit("y ~ Binomial(20, p)", table, by="g").summary()


def quadrature_groups(count):
    table = {"g": np.arange(count).repeat(5), "y": rng.poisson(3, 5 * count)}
    eb.fit("y ~ Poisson(rate)", table, "LogNormal(0, 1)", by="g").summary()


def categories(count):
    eb.fit("y ~ Categorical(p)", {"y": np.arange(10**6) % count}).summary()


def cells(count):
    table = {"y": np.arange(count) % 100, "g": np.arange(count) // 100}
    eb.fit("y ~ Categorical(p)", table, by="g").summary()


def coefficients(count):
    eb.fit(*eb.regression(rng.normal(size=(10**5, count - 1)), rng.normal(size=10**5))).summary()


def components(count):
    prior = eb.Mixture([eb.Beta(k + 1, 30) for k in range(count)], np.ones(count))
    eb.fit("y ~ Binomial(20, p)", {"y": [4]}, prior).summary()


def arms(count):
    wins = rng.binomial(10_000, 0.05, count)
    eb.fit("y ~ Binomial(10000, p)", {"y": wins, "g": np.arange(count)}, by="g").compare(baseline=0)


def long_formula(length):
    """A sum of bumps in x, in brackets of ten so that it is not too deep."""
    bumps = [f"exp(-(x - {k / 40:.3f})**2/{0.5 + k / 1000:.3f})" for k in range(length // 31)]
    text = " + ".join(f"({' + '.join(bumps[k : k + 10])})" for k in range(0, len(bumps), 10))
    return text.ljust(length - 2) + "+0"


def density(length):
    eb.from_density(long_formula(length)).sample(10, rng=0)


def prior(length):
    eb.fit("y ~ Normal(x, 1)", {"y": [1, 3]}, long_formula(length)).summary()


# What is tried, the job, its size at the limit, and its size past the limit if that is refused.
TRIALS = [
    ("groups, in closed form", groups, 10**7, None),
    ("groups, by quadrature", quadrature_groups, 20_000, 20_001),
    ("categories", categories, 10_000, 10_001),
    ("groups times categories", cells, 20_000_000, 20_000_100),
    ("regression coefficients", coefficients, 200, 201),
    ("mixture components", components, 200, 201),
    ("arms of one experiment", arms, 10_000, 10_001),
    ("characters in a density", density, 10_000, 10_001),
    ("characters in a prior", prior, 10_000, 10_001),
]


def attempt(name, size):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    start, outcome = time.perf_counter(), ""
    try:
        globals()[name](size)
    except eb.ExactBayesError:
        outcome = "refused in "
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{outcome}{time.perf_counter() - start:.1f} s, {megabytes:,.0f} MB", end="")


def in_own_process(job, size):
    words = [sys.executable, __file__, job.__name__, str(size)]
    return subprocess.run(
        words, check=True, stdout=subprocess.PIPE, timeout=TIME_CAP
    ).stdout.decode()


if len(sys.argv) > 1:
    attempt(sys.argv[1], int(sys.argv[2]))
else:
    print("| What | Size | At that size | Just past it |\n|---|--:|--:|--:|")
    for what, job, size, past in TRIALS:
        results = in_own_process(job, size), in_own_process(job, past) if past else "no limit"
        print(f"| {what} | {size:,} | {' | '.join(results)} |", flush=True)
