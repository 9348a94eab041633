"""`derive` beside SymPy by hand, and its family beside the catalogued twin. Data are generated."""

import numpy as np
import sympy as sp
from harness import Race
from sympy.core.cache import clear_cache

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
# Densities on (0, inf) whose information SymPy can integrate. Each round renames the parameter.
BY_HAND = {
    "exponential": "{a} * exp(-{a}*x)",
    "Maxwell": "sqrt(2/pi) * x**2 * exp(-x**2 / (2*{a}**2)) / {a}**3",
    "Lindley": "{a}**2 / (1 + {a}) * (1 + x) * exp(-{a}*x)",
}


def jeffreys_race(name, density):
    """Both sides start with SymPy loaded and its cache empty."""

    def ours(k):
        clear_cache()
        family = eb.derive(density.format(a=f"a{k}"), POSITIVE, {f"a{k}": POSITIVE})
        return float(family.jeffreys.formula.subs(f"a{k}", 1.5))

    def theirs(k):
        clear_cache()
        x, a = sp.symbols(f"x a{k}", positive=True)
        f = sp.sympify(density.format(a=a), {"x": x, a.name: a})
        curvature = sp.simplify(sp.log(f).diff(a, 2))
        return float(sp.sqrt(sp.simplify(-sp.integrate(curvature * f, (x, 0, sp.oo)))).subs(a, 1.5))

    return Race(f"Jeffreys prior from a formula, {name}", "SymPy by hand", None, ours, theirs)


def means(model, data, by):
    def work(_):
        post = eb.fit(model, data, by=by)
        return [post[name].mean() for name in post]

    return work


def races():
    for name, density in BY_HAND.items():
        yield jeffreys_race(name, density)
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
