"""Intervals of many distributions, and each method on small and large inputs, beside SciPy."""

import numpy as np
from harness import Race
from scipy import optimize, special, stats

import exactbayes as eb

SIZE = 10**6


def level(round_number):
    return 0.95 - round_number / 1000


def both_tails(inverse, *shapes):
    return lambda k: [inverse(*shapes, (1 + side * level(k)) / 2) for side in (-1, 1)]


def interval_races():
    rng = np.random.default_rng(1)
    spreads = {
        "shapes 0.5 to 10^5": 10 ** rng.uniform(-0.3, 5, (2, SIZE)),
        "shapes 1 to 1,000": rng.uniform(1, 1000, (2, SIZE)),
    }
    for label, (a, b) in spreads.items():
        theirs = both_tails(special.betaincinv, a, b)
        yield Race(
            f"10^6 beta intervals, {label}",
            "betaincinv",
            20,
            lambda k, a=a, b=b: eb.Beta(a, b).interval(level(k)),
            theirs,
            rounds=3,
        )
        yield Race(
            f"10^6 beta HDIs, {label}",
            "betaincinv, equal tails",
            2,
            lambda k, a=a, b=b: eb.Beta(a, b).highest_density_region(level(k)),
            theirs,
            tolerance=None,
            rounds=3,
        )
    shape = spreads["shapes 0.5 to 10^5"][0]
    gamma_tails = both_tails(special.gammaincinv, shape)
    for work, target, ours, tolerance in (
        ("intervals", 8, lambda k: eb.Gamma(shape).interval(level(k)), 1e-9),
        ("HDIs", 2, lambda k: eb.Gamma(shape).hdi(level(k)), None),
    ):
        yield Race(f"10^6 gamma {work}", "gammaincinv", target, ours, gamma_tails, tolerance, 3)
    yield Race(
        "10^6 t intervals",
        "stdtrit, one tail",
        8,
        lambda k: eb.StudentT(shape).interval(level(k))[1],
        lambda k: special.stdtrit(shape, (1 + level(k)) / 2),
        rounds=3,
    )


def method_race(work, dist, ours, theirs, argument, calls=1, target=None):
    """Beside the frozen distribution. Both are built before the timing."""
    frozen = dist.to_scipy()
    return Race(
        work,
        f"frozen {frozen.dist.name}.{theirs}",
        target,
        lambda k: getattr(dist, ours)(argument(k)),
        lambda k: getattr(frozen, theirs)(argument(k)),
        rounds=3,
        calls=calls,
        view=np.exp if ours.startswith("log") else np.asarray,
    )


def method_races():
    rng = np.random.default_rng(2)
    one, hundred = eb.Beta(12.5, 30), eb.Beta(*rng.uniform(3, 60, (2, 100)))
    counts, trials = eb.GammaPoisson(12.5, rate=0.6), eb.BetaBinomial(100, 12.5, 30)
    yield Race(
        "one beta quantile, built each time",
        "stats.beta.ppf",
        None,
        lambda k: eb.Beta(12.5, 30).icdf(level(k)),
        lambda k: stats.beta.ppf(level(k), 12.5, 30),
        calls=200,
    )
    yield method_race("one beta interval", one, "interval", "interval", level, 200)
    yield method_race("100 beta intervals", hundred, "interval", "interval", level, 50, 1.5)
    yield method_race("one beta-binomial interval", trials, "interval", "interval", level, 20)
    for name, dist in (
        ("a beta", one),
        ("a gamma", eb.Gamma(12.5)),
        ("a negative binomial", counts),
    ):
        points = dist.sample((4, SIZE), rng=rng).__getitem__
        density = "logpmf" if dist is counts else "logpdf"
        yield method_race(f"{density} of {name} at 10^6 points", dist, density, density, points)
        target = None if dist is counts else 4
        yield method_race(f"cdf of {name} at 10^6 points", dist, "cdf", "cdf", points, 1, target)
    uniforms = rng.random((4, SIZE)).__getitem__
    yield method_race("10^6 quantiles of a negative binomial", counts, "icdf", "ppf", uniforms)


def mixture_races():
    """SciPy's own mixture has no batches, so the peer solves for one group at a time."""
    rng = np.random.default_rng(3)
    n = rng.integers(20, 500, 10**5)
    data = {"n": n, "k": rng.binomial(n, rng.beta(5, 15, n.size)), "group": np.arange(n.size)}
    prior = eb.Mixture([eb.Beta(30, 100), eb.Beta(1, 1)], [0.8, 0.2])
    dist = eb.fit("k ~ Binomial(n, p)", data, prior, by="group")["p"]
    a, b = (np.column_stack([getattr(x, name) for x in dist.components]) for name in "ab")

    def quantile(group, p):
        weights, shapes = dist.weights[group], (a[group], b[group])
        return optimize.brentq(lambda x: weights @ special.betainc(*shapes, x) - p, 0, 1)

    def shortest(group, mass):
        def width(p):
            return quantile(group, p + mass) - quantile(group, p)

        return optimize.minimize_scalar(width, bounds=(0, 1 - mass), options={"xatol": 1e-9}).fun

    yield Race(
        "10^5 intervals of a mixture of two betas",
        "brentq on betainc",
        None,
        lambda k: np.array(dist.interval(level(k)))[:, :1000],
        lambda k: [[quantile(g, (1 + s * level(k)) / 2) for g in range(1000)] for s in (-1, 1)],
        rounds=3,
        their_share=0.01,
    )
    yield Race(
        "5,000 HDIs of a mixture of two betas",
        "the shortest interval by brentq",
        None,
        lambda k: dist[:5000].highest_density_region(level(k)),
        lambda k: [shortest(g, level(k)) for g in range(100)],
        tolerance=None,
        rounds=3,
        their_share=0.02,
    )


def races():
    yield from interval_races()
    yield from method_races()
    yield from mixture_races()
