"""A posterior for each kind of model, statistic, prior and key, on generated rows."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
from scipy import stats

import exactbayes as eb

TABLE = {
    "won": [1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 1],
    "k": [3, 0, 7, 2, 5, 1, 0, 4, 2, 6, 1, 3],
    "trials": [9, 4, 7, 11, 20, 3, 2, 8, 5, 13, 6, 9],
    "t": [0.4, 2.2, 1.3, 0.1, 3.7, 0.9, 1.8, 0.6, 2.9, 1.1, 0.7, 1.6],
    "y": [2.1, -0.7, 1.4, 3.3, 0.2, 1.9, 2.6, -1.2, 0.8, 1.5, 0.3, -0.4],
    "s": [1.5, 0.7, 2.0, 1.1, 0.9, 1.3, 2.4, 0.6, 1.0, 1.7, 0.8, 1.2],
    "u": [0.31, 0.62, 0.18, 0.45, 0.77, 0.29, 0.53, 0.08, 0.4, 0.36, 0.9, 0.21],
    "tries": [2, 1, 7, 3, 1, 4, 12, 2, 1, 5, 2, 3],
    "w": [1, 3, 0.5, 2, 1, 1, 4, 2, 1, 2, 1, 0],
    "spent": [0, 12.5, 3, 40, 0, 7.25, 9, 0, 21, 5, 0, 2],
    "gappy": [1, None, 4, 2, 0, 3, None, 5, 1, 1, 2, 8],
    "huge": [3e11 + 1e5 * k for k in range(12)],
    "colour": list("rgbrrgbbrgrr"),
    "g": list("abaabbabab" + "ab"),
    "visits": [2, 31, 9, 70, 1, 40, 12, 33, 3, 52, 6, 61],
    "four": [0, 1, 2, 3] * 3,
}
_POSITIVE = "(0, inf)"
KEYS = {
    "bool": pa.array([True, False]),
    "int8": pa.array([-128, 127], pa.int8()),
    "int64": pa.array([-(2**63), 2**63 - 1, 2**53 + 1]),
    "uint64": pa.array([0, 2**64 - 1], pa.uint64()),
    "float32": pa.array([0.1, 3e38], pa.float32()),
    "float64": pa.array([-np.inf, 5e-324, 0.1, np.inf]),
    "text": pa.array(["007", "7", "NA", "", 'é "\\\n\0😀', "inf"]),
    "bytes": pa.array([b"\xff\x00", b""]),
    "fixed-bytes": pa.array([b"ab", b"\0\1"], pa.binary(2)),
    "date": pa.array([date(1, 1, 1), date(2024, 2, 29)]),
    "date64": pa.array([date(1969, 1, 1), date(2024, 2, 29)], pa.date64()),
    "time32": pa.array([time(0), time(23, 59, 59)], pa.time32("s")),
    "time64": pa.array([time(0), time(23, 59, 59, 999999)]),
    "naive-datetime": pa.array([datetime(1900, 1, 1), datetime(2024, 1, 1)], pa.timestamp("ms")),
    "zoned-datetime": pa.array([1, 1_700_000_000_123_456_789], pa.timestamp("ns", "Europe/Paris")),
    "duration": pa.array([timedelta(days=-3), timedelta(microseconds=1)]),
    "decimal": pa.array([Decimal("1.50"), Decimal("-0.00000001"), Decimal(10**20)]),
    "wide-decimal": pa.array([Decimal(10**60), Decimal(1)]),
}


def _derived(density, x, params, constants=None):
    return lambda: eb.derive(density, x=x, params=params, constants=constants)


def _design():
    """Its coefficients are named like columns, which the notation cannot say."""
    return eb.regression(np.ones((3, 2)), np.ones(3), names=["x1", "y"], sigma=2.0).model


def _earlier():
    return eb.fit("k ~ Poisson(r)", TABLE, "exp(-r**2)", by="g")["r"][1]


_BUMPS = stats.rv_histogram(([1.0, 3.0, 2.0], [0.0, 1.0, 2.5, 6.0]), density=True)
_LINDLEY = _derived("a**2 / (1 + a) * (1 + x) * exp(-a * x)", _POSITIVE, {"a": _POSITIVE})
_RATE = "k ~ Poisson(r)"
_VECTOR = "(y, t) ~ MultivariateNormal(mu, C)"
# Each is a model, a prior and other arguments of `fit`. A function is called for its value.
CASES = {
    "bernoulli": ("won ~ Bernoulli(p)", None, {}),
    "binomial": ("k ~ Binomial(trials, p)", "Beta(2, 30)", {"by": "g", "weights": "w"}),
    "binomial-of-a-sum": ("k ~ Binomial(k + tries, p)", "flat", {"by": ["g", "won"]}),
    "geometric": ("tries ~ Geometric(p)", "jeffreys", {}),
    "negative-binomial": ("k ~ NegativeBinomial(3, p)", "p**2 * (1 - p)", {}),
    "hypergeometric": ("k ~ Hypergeometric(population=500, successes=K, draws=trials)", None, {}),
    "poisson": ("k ~ Poisson(r * t / 3)", eb.Gamma(0.1 + 0.2, scale=3), {"by": "g"}),
    "poisson-huge": ("huge ~ Poisson(r)", eb.Gamma(2, rate=1e-11), {"by": "g"}),
    "dropped": ("gappy ~ Poisson(r)", None, {"missing": "drop"}),
    "exponential": ("t ~ Exponential(scale=m)", "InverseGamma(3, scale=2)", {}),
    "gamma": ("t ~ Gamma(shape=3, rate=r)", eb.ImproperPrior("1/r**0.5"), {}),
    "weibull": ("t ~ Weibull(3, scale=m)", None, {}),
    "half-normal": ("t ~ HalfNormal(m)", None, {}),
    "rayleigh": ("t ~ Rayleigh(m)", None, {}),
    "maxwell": ("t ~ Maxwell(m)", None, {}),
    "inverse-gamma": ("t ~ InverseGamma(3, scale=m)", None, {}),
    "inverse-gaussian": ("t ~ InverseGaussian(1, m)", None, {}),
    "pareto": ("t ~ Pareto(a, minimum=0.05)", None, {}),
    "pareto-minimum": ("t ~ Pareto(3, minimum=m)", eb.PowerLaw(2, 5), {"by": "g"}),
    "uniform": ("t ~ Uniform(0, theta)", None, {"by": "g"}),
    "laplace": ("y ~ Laplace(-1, m)", None, {}),
    "von-mises": ("y ~ VonMises(mu, 2)", eb.VonMises(0.3, 1.5), {"by": "g"}),
    "normal": ("y ~ Normal(mu, sigma)", None, {"by": "g"}),
    "normal-joint-rule": ("y ~ Normal(mu, sigma)", "jeffreys", {}),
    "normal-proper": ("y ~ Normal(mu, variance=v)", eb.NormalInverseGamma(-1, 0.6, 3, 2), {}),
    "normal-known-spread": ("y ~ Normal(mu, s)", eb.Normal(-0.0, 0.7), {}),
    "normal-known-mean": ("y ~ Normal(0, precision=p)", None, {}),
    "normal-mapping": ("y ~ Normal(mu, sigma)", {"mu": "flat", "sigma": "jeffreys"}, {}),
    "log-normal": ("t ~ LogNormal(mu, sigma)", None, {}),
    "improper-groups": ("y ~ Normal(mu, sigma)", None, {"by": "k"}),
    "revenue": ("spent ~ Revenue(m)", None, {"by": "g"}),
    "categorical": ("colour ~ Categorical(p)", None, {"by": "g"}),
    "categorical-labelled": ("colour ~ Categorical(p)", "Dirichlet(r=1, g=2, b=3, z=4)", {}),
    "categorical-haldane": ("won ~ Categorical(p)", "haldane", {}),
    "categorical-numbers": ("w ~ Categorical(p)", eb.Dirichlet(2), {}),
    "multinomial": ("(k, tries, won) ~ Multinomial(p)", None, {"by": "g"}),
    "multinomial-huge": ("(k, huge) ~ Multinomial(p)", "Dirichlet(1, 2)", {}),
    "regression": ("y ~ Normal(a + b*t - c*log(s) + u - won, sigma)", None, {"by": "g"}),
    "regression-known-spread": (
        "y ~ Normal(a + b*t, s)",
        eb.MultivariateNormal([0, 1], [[2, 0.3], [0.3, 1]]),
        {},
    ),
    "regression-proper": (
        "y ~ Normal(a + b*t, variance=v * s)",
        eb.MultivariateNormalInverseGamma([0, 1], [[2, 0.3], [0.3, 1]], 3, 2),
        {},
    ),
    "regression-design": (_design, "flat", {}),
    "vector": (_VECTOR, None, {"by": "g"}),
    "vector-proper": (_VECTOR, eb.NormalInverseWishart([0, 1], 2, 5, [[2, 0.3], [0.3, 1]]), {}),
    "vector-known-spread": (_VECTOR, "flat", {"known": {"C": [[2, 0.3], [0.3, 1]]}}),
    "vector-known-mean": (
        "(y, t) ~ MultivariateNormal(mu, precision=P)",
        eb.Wishart(4, [[2, 0.3], [0.3, 1]]),
        {"known": {"mu": [0.1, -1]}},
    ),
    "censored": ("t ~ Exponential(r)", "Gamma(1, rate=2)", {"observed": "won", "by": "g"}),
    "censored-quadrature": ("t ~ Weibull(shape=a, scale=2)", None, {"observed": "won"}),
    "empirical": ("visits ~ Poisson(r * s)", "empirical", {"by": "four"}),
    "mixture": (
        "won ~ Bernoulli(p)",
        eb.Mixture([eb.Beta(1, 1), eb.Beta(9, 1), eb.Beta(2, 7)], [0.1, 0.3, 0.7]),
        {"by": "g"},
    ),
    "mixture-quadrature": (_RATE, eb.Mixture([eb.LogNormal(), eb.Gamma(3)], [1, 2]), {}),
    "quadrature-formula": (_RATE, "exp(-r**2) * (r < 9)", {"by": "g"}),
    "quadrature-sums": ("u ~ Beta(a, 2)", None, {}),
    "quadrature-squares": ("y ~ Normal(mu, s)", "StudentT(3)", {"by": "g"}),
    "quadrature-greatest": ("t ~ Uniform(0, theta)", eb.Gamma(3), {"by": "g"}),
    "quadrature-rows": ("y ~ Laplace(m, s)", "Normal(0, 3)", {"by": "g", "weights": "w"}),
    "quadrature-mapping": ("y ~ Normal(mu, sd)", {"mu": eb.Normal(0, 2), "sd": "jeffreys"}, {}),
    "from-density": (_RATE, lambda: eb.from_density("x * exp(-x**3)", _POSITIVE, points=[1]), {}),
    "from-log-density": (_RATE, lambda: eb.from_density("-x**2", (0, 5), log=True), {}),
    "from-cdf": (_RATE, lambda: eb.from_cdf("1 - exp(-x**2)", _POSITIVE), {}),
    "truncated": (_RATE, lambda: eb.Normal(1, 2).truncate(0.5), {}),
    "scipy-twin": (_RATE, stats.gamma(2, scale=3), {}),
    "scipy": (_RATE, stats.fisk(3, scale=2), {}),
    "scipy-histogram": (_RATE, _BUMPS, {}),
    "scipy-steps": (_RATE, lambda: stats.truncate(stats.exp(stats.Normal()) * 2 + 0.1, 0.5, 9), {}),
    "earlier-posterior": (_RATE, _earlier, {}),
    "derived": (
        _derived("a * c**a / x**(a + 1)", "(c, inf)", {"a": _POSITIVE}, {"c": _POSITIVE}),
        None,
        {"known": {"x": "t", "c": 0.05}, "by": "g"},
    ),
    "derived-negative-constant": (
        _derived("exp(-abs(x - c) / m) / (2 * m)", "(-inf, inf)", {"m": _POSITIVE}, {"c": (-9, 9)}),
        "jeffreys",
        {"known": {"x": "y", "c": -2}},
    ),
    "derived-counts": (
        _derived(
            "binomial(n, x) * p**x * (1 - p)**(n - x)", "0..n", {"p": (0, 1)}, {"n": "0..inf"}
        ),
        "Beta(2, 3)",
        {"known": {"x": "k", "n": "trials"}},
    ),
    "derived-quadrature": (_LINDLEY, None, {"known": {"x": "t"}}),
    "derived-numerical-jeffreys": (
        _derived("(1 + a * cos(x)**3) / (2 * pi)", "(-pi, pi)", {"a": (-1, 1)}),
        None,
        {"known": {"x": "u"}},
    ),
    "derived-from-catalogue": (
        lambda: eb.derive(eb.fit("y ~ Normal(mu, 2 * s)", TABLE).family),
        None,
        {},
    ),
}
for _name in KEYS:
    CASES[f"keys-{_name}"] = (_RATE, "Gamma(2, rate=1)", {"by": _name})
for _name in ("bool", "uint64", "float64", "text", "bytes", "date", "time64", "decimal"):
    CASES[f"labels-{_name}"] = (f"{_name} ~ Categorical(p)", eb.Dirichlet(1), {})
for _name in ("naive-datetime", "zoned-datetime", "duration"):
    CASES[f"labels-{_name}"] = (f"`{_name}` ~ Categorical(p)", None, {"by": "g"})
CASES["keys-several"] = (_RATE, None, {"by": ["date", "text", "uint64"]})


def rows(part=slice(None)):
    table = {**TABLE, "x1": TABLE["t"], "x2": TABLE["s"]}
    table |= {name: x.take([k % len(x) for k in range(12)]) for name, x in KEYS.items()}
    return pa.table(table)[part]


@cache
def arguments(name):
    model, prior, options = CASES[name]
    model, prior = (x() if type(x).__name__ == "function" else x for x in (model, prior))
    return model, prior, options


def fitted(name, data=None):
    model, prior, options = arguments(name)
    return eb.fit(model, rows() if data is None else data, prior, **options)
