"""A family derived from its formula, beside its catalogued twin. All data are generated."""

import numpy as np
from harness import Race

import exactbayes as eb

ROWS = 10**7
# A derived family may take 1.3 times as long.
TARGET = 0.77
UNIT, POSITIVE, REAL = "(0, 1)", "(0, inf)", "(-inf, inf)"
TWINS = {
    "flag ~ Bernoulli(p)": ("p**x * (1-p)**(1-x)", "0..1", {"p": UNIT}),
    "count ~ Binomial(n, p)": (
        "binomial(n, x) * p**x * (1-p)**(n-x)",
        "0..n",
        {"p": UNIT},
        {"n": "0..inf"},
    ),
    "count ~ Poisson(rate)": ("rate**x * exp(-rate) / factorial(x)", "0..inf", {"rate": POSITIVE}),
    "wait ~ Exponential(rate)": ("rate * exp(-rate*x)", POSITIVE, {"rate": POSITIVE}),
    "wait ~ Normal(mu, sigma)": (
        "exp(-(x-mu)**2 / (2*sigma**2)) / (sigma*sqrt(2*pi))",
        REAL,
        {"mu": REAL, "sigma": POSITIVE},
    ),
}


def means(model, data, by):
    def work(_):
        post = eb.fit(model, data, by=by)
        return [post[name].mean() for name in post]

    return work


def races():
    rng = np.random.default_rng(1)
    n = rng.integers(1, 50, ROWS)
    data = {"g": rng.integers(0, 1000, ROWS), "n": n, "count": rng.binomial(n, 0.3)}
    data |= {"flag": rng.integers(0, 2, ROWS), "wait": rng.exponential(2, ROWS)}
    for model, formula in TWINS.items():
        column, _, call = model.partition(" ~ ")
        family = eb.derive(*formula).bind(x=column)
        for by, groups in ((None, ""), ("g", " in 1,000 groups")):
            work = f"Derived {call.partition('(')[0]}, 10⁷ rows{groups}"
            ours, theirs = means(family, data, by), means(model, data, by)
            yield Race(work, "its catalogued twin", TARGET, ours, theirs, rounds=9)
