"""The models that calibration.py simulates. Only NumPy and SciPy draw parameters and rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import exactbayes as eb

CLOSED, QUADRATURE = "closed form", "quadrature"


class Belief(NamedTuple):
    """One prior, twice: as `fit` takes it, and as a function (rng, count) -> draws."""

    given: Any
    draw: Callable


@dataclass(frozen=True)
class Case:
    label: str
    # From parameters and known columns, by name, to the distribution of the rows.
    dist: Callable
    prior: Belief
    route: str
    model: Any
    # Each known column's name, and the distribution of its values.
    columns: dict = field(default_factory=dict)
    known: dict | None = None
    # The distribution of the times at which rows are censored.
    censoring: Any = None
    # The names of the parameters that are angles.
    angles: tuple = ()


def belief(given, dist, power=1):
    return Belief(given, lambda rng, count: dist.rvs(count, random_state=rng) ** power)


def independent(**beliefs):
    given = {name: x.given for name, x in beliefs.items()}
    return Belief(given, lambda *at: {name: x.draw(*at) for name, x in beliefs.items()})


def mixture(first, second):
    def draw(rng, count):
        from_first, a, b = rng.random(count) < 0.7, first.draw(rng, count), second.draw(rng, count)

        def chosen(a, b):
            return np.where(from_first, a.T, b.T).T

        return {k: chosen(a[k], b[k]) for k in a} if isinstance(a, dict) else chosen(a, b)

    return Belief(eb.Mixture([first.given, second.given], [0.7, 0.3]), draw)


def beta(a, b):
    return belief(eb.Beta(a, b), stats.beta(a, b))


def gamma(shape, rate):
    return belief(eb.Gamma(shape, rate=rate), stats.gamma(shape, scale=1 / rate))


def normal(mu, sigma, low=-np.inf, high=np.inf):
    ends = (low - mu) / sigma, (high - mu) / sigma
    return belief(eb.Normal(mu, sigma), stats.truncnorm(*ends, mu, sigma))


def von_mises(mu, kappa):
    return belief(eb.VonMises(mu, kappa), stats.vonmises(kappa, mu))


def dirichlet(*alpha):
    return Belief(eb.Dirichlet(alpha, labels=LABELS), lambda rng, n: rng.dirichlet(alpha, n))


def normal_inverse_gamma(mu, kappa):
    def draw(rng, count):
        s = np.sqrt(2 / rng.gamma(3.5, size=count))
        return {"mu": rng.normal(mu, s / np.sqrt(kappa)), "s": s}

    return Belief(eb.NormalInverseGamma(mu, kappa, 3.5, 2), draw)


def _coefficients(rng, count):
    return dict(zip(("b0", "b1"), rng.multivariate_normal(CENTRE, MATRIX, count).T, strict=True))


def _coefficients_and_noise(rng, count):
    s, unit = np.sqrt(2 / rng.gamma(3.5, size=count)), _coefficients(rng, count)
    return {k: c + s * (unit[k] - c) for k, c in zip(unit, CENTRE, strict=True)} | {"s": s}


def _mean_and_covariance(rng, count):
    cov = stats.invwishart(5, MATRIX).rvs(count, rng)
    return {"mu": Vectors(CENTRE, cov / 1.5).rvs((count,), rng), "C": cov}


class Vectors(NamedTuple):
    """SciPy's multivariate normal takes only one covariance at a time."""

    mu: Any
    cov: Any

    def rvs(self, size, random_state):
        noise = random_state.standard_normal((*size, 2, 1))
        return self.mu + (np.linalg.cholesky(self.cov) @ noise)[..., 0]

    def logpdf(self, x):
        gap = (x - self.mu)[..., None]
        squares = (gap.mT @ np.linalg.inv(self.cov) @ gap)[..., 0, 0]
        return -(squares + np.linalg.slogdet(self.cov).logabsdet) / 2


class Labels(NamedTuple):
    """A count for each label."""

    n: int
    p: Any

    def rvs(self, size, random_state):
        return random_state.multinomial(self.n, self.p, size)

    def logpmf(self, x):
        return (x * np.log(self.p)).sum(-1)


class Urn(NamedTuple):
    """Successive samples from 50 items, none of which is put back."""

    successes: Any
    draws: Any

    def rvs(self, size, random_state):
        good, bad, rows = self.successes, 50 - self.successes, []
        for draws in self.draws:
            rows.append(random_state.hypergeometric(good, bad, draws))
            good, bad = good - rows[-1], bad - (draws - rows[-1])
        return np.array(rows)

    def logpmf(self, x):
        """That of the total, which is sufficient, as one row."""
        total, draws = (y.sum(0, keepdims=True) for y in (x, self.draws))
        return stats.hypergeom.logpmf(total, 50, self.successes, draws)


LABELS = ("a", "b", "c")
CENTRE, MATRIX = np.array([1.0, -0.5]), np.array([[2.0, -0.9], [-0.9, 0.8]])
TRIALS, FACTOR = stats.randint(1, 7), stats.uniform(0.3, 2)

BETA, GAMMA, NORMAL = beta(3, 5), gamma(3, 2), normal(0.7, 1.5)
INVERSE_GAMMA = belief(eb.InverseGamma(3, scale=2), stats.invgamma(3, scale=2))
ROOT = belief(eb.RootInverseGamma(3, scale=2), stats.invgamma(3, scale=2), 1 / 2)
CUBE_ROOT = belief(eb.PowerGamma(3, rate=2, power=-1 / 3), stats.gamma(3, scale=1 / 2), -1 / 3)
JOINT = normal_inverse_gamma(0.7, 1.5)

# These are conjugate for nothing.
PROBABILITY, ANGLE = normal(0.45, 0.12, 0, 1), normal(1, 1.2, -np.pi, np.pi)
POSITIVE = belief(eb.LogNormal(0.3, 0.5), stats.lognorm(0.5, scale=np.exp(0.3)))
REAL = belief(eb.StudentT(5, loc=0.7, scale=1.2), stats.t(5, 0.7, 1.2))
TWO_DIRECTIONS = mixture(von_mises(3, 6), von_mises(-2, 1))
FLAT_ANGLE = belief("flat", stats.uniform(-np.pi, 2 * np.pi))


def routes(label, dist, conjugate=None, *, model=None, columns=None, angles=(), **others):
    """A case for each route. A parameter that `others` leaves out is a positive one."""
    code, columns = dist.__code__, columns or {}
    names = [x for x in code.co_varnames[: code.co_argcount] if x not in columns]
    prior = independent(**{name: others.get(name, POSITIVE) for name in names})
    case = Case(label, dist, prior, QUADRATURE, model or f"x ~ {label}", columns, angles=angles)
    if conjugate is None:
        return [case]
    conjugate = independent(**{names[0]: conjugate}) if len(names) == 1 else conjugate
    return [replace(case, prior=conjugate, route=CLOSED), case]


def closed(*arguments, known=None, **options):
    return [replace(routes(*arguments, **options)[0], known=known)]


def _vectors(label, dist, prior, spread="C", **known):
    model = f"(x, y) ~ MultivariateNormal(mu, {spread})"
    return closed(f"MultivariateNormal(mu, {spread}){label}", dist, prior, model=model, known=known)


def _inverse_gaussian(mu, k):
    return stats.invgauss(mu / k, scale=k)


def _directions(model, dist, **others):
    label = "VonMises(0, k), VonMises(mu, k)"
    return routes(label, dist, model=f"x ~ {model}", angles=tuple(others), **others)


CATALOGUED = [
    *routes("Bernoulli(p)", lambda p: stats.bernoulli(p), BETA, p=PROBABILITY),
    *routes(
        "Binomial(t, p)", lambda t, p: stats.binom(t, p), BETA, p=PROBABILITY, columns={"t": TRIALS}
    ),
    *routes("Geometric(p)", lambda p: stats.geom(p), BETA, p=PROBABILITY),
    *routes("NegativeBinomial(3, p)", lambda p: stats.nbinom(3, p), BETA, p=PROBABILITY),
    *routes("NegativeBinomial(r, p)", lambda r, p: stats.nbinom(r, p), p=beta(9, 6)),
    *closed(
        "Hypergeometric(population=50, successes=K, draws=d)",
        lambda K, d: Urn(K, d),
        belief(eb.BetaBinomial(50, 3, 5), stats.betabinom(50, 3, 5)),
        columns={"d": TRIALS},
    ),
    *routes("Poisson(r)", lambda r: stats.poisson(r), GAMMA),
    *routes("Poisson(r * t)", lambda r, t: stats.poisson(r * t), GAMMA, columns={"t": FACTOR}),
    *routes("Exponential(rate)", lambda rate: stats.expon(scale=1 / rate), GAMMA),
    *routes("Exponential(scale=m)", lambda m: stats.expon(scale=m), INVERSE_GAMMA),
    *routes("Gamma(shape=3, rate=r)", lambda r: stats.gamma(3, scale=1 / r), GAMMA),
    *routes("Gamma(3, scale=s)", lambda s: stats.gamma(3, scale=s), INVERSE_GAMMA),
    *routes("Gamma(shape=k, rate=r)", lambda k, r: stats.gamma(k, scale=1 / r)),
    *routes("Weibull(3, scale=s)", lambda s: stats.weibull_min(3, scale=s), CUBE_ROOT),
    *routes("Weibull(shape=k, scale=s)", lambda k, s: stats.weibull_min(k, scale=s)),
    *routes("LogLogistic(shape=k, scale=s)", lambda k, s: stats.fisk(k, scale=s)),
    *routes("Cauchy(m, s)", lambda m, s: stats.cauchy(m, s), m=REAL),
    *routes("Logistic(m, s)", lambda m, s: stats.logistic(m, s), m=REAL),
    *routes("Gumbel(m, s)", lambda m, s: stats.gumbel_r(m, s), m=REAL),
    *routes("StudentT(4, m, s)", lambda m, s: stats.t(4, m, s), m=REAL),
    *routes("HalfNormal(s)", lambda s: stats.halfnorm(scale=s), ROOT),
    *routes("Rayleigh(s)", lambda s: stats.rayleigh(scale=s), ROOT),
    *routes("Maxwell(s)", lambda s: stats.maxwell(scale=s), ROOT),
    *routes("InverseGamma(3, scale=s)", lambda s: stats.invgamma(3, scale=s), GAMMA),
    *routes("InverseGamma(shape=k, scale=s)", lambda k, s: stats.invgamma(k, scale=s)),
    *routes("InverseGaussian(1, k)", lambda k: _inverse_gaussian(1, k), GAMMA),
    *routes("InverseGaussian(mu, k)", _inverse_gaussian),
    *routes("Pareto(a, minimum=2)", lambda a: stats.pareto(a, scale=2), gamma(6, 3)),
    *routes(
        "Pareto(3, minimum=m)",
        lambda m: stats.pareto(3, scale=m),
        belief(eb.PowerLaw(4, maximum=2), stats.powerlaw(4, scale=2)),
    ),
    *routes("Pareto(shape=a, minimum=m)", lambda a, m: stats.pareto(a, scale=m)),
    *routes(
        "Uniform(0, theta)",
        lambda theta: stats.uniform(0, theta),
        belief(eb.Pareto(3, minimum=2), stats.pareto(3, scale=2)),
    ),
    *routes("Beta(a, 2)", lambda a: stats.beta(a, 2)),
    *routes("Beta(a, b)", lambda a, b: stats.beta(a, b), b=gamma(12, 4)),
    *routes("Laplace(0, s)", lambda s: stats.laplace(0, s), INVERSE_GAMMA),
    *routes("Laplace(m, s)", lambda m, s: stats.laplace(m, s), m=REAL),
    *routes(
        "VonMises(mu, 2)",
        lambda mu: stats.vonmises(2, mu),
        von_mises(2.5, 1.5),
        mu=ANGLE,
        angles=("mu",),
    ),
    *_directions("VonMises(0, k)", lambda k: stats.vonmises(k)),
    *_directions("VonMises(mu, k)", lambda mu, k: stats.vonmises(k, mu), mu=FLAT_ANGLE),
    *routes(
        "Normal(mu, se)", lambda mu, se: stats.norm(mu, se), NORMAL, mu=REAL, columns={"se": FACTOR}
    ),
    *routes("Normal(0, s)", lambda s: stats.norm(0, s), ROOT),
    *routes("Normal(0, variance=v)", lambda v: stats.norm(0, v**0.5), INVERSE_GAMMA),
    *routes("Normal(0, precision=t)", lambda t: stats.norm(0, t**-0.5), GAMMA),
    *routes("Normal(mu, s)", lambda mu, s: stats.norm(mu, s), JOINT, mu=REAL),
    *closed(
        "Normal(b0 + b1*x1, se)",
        lambda b0, b1, x1, se: stats.norm(b0 + b1 * x1, se),
        Belief(eb.MultivariateNormal(CENTRE, MATRIX), _coefficients),
        columns={"x1": FACTOR, "se": FACTOR},
    ),
    *closed(
        "Normal(b0 + b1*x1, s)",
        lambda b0, b1, x1, s: stats.norm(b0 + b1 * x1, s),
        Belief(eb.MultivariateNormalInverseGamma(CENTRE, MATRIX, 3.5, 2), _coefficients_and_noise),
        columns={"x1": FACTOR},
    ),
    *routes("LogNormal(mu, 2)", lambda mu: stats.lognorm(2, scale=np.exp(mu)), NORMAL, mu=REAL),
    *routes("LogNormal(0, s)", lambda s: stats.lognorm(s), ROOT),
    *routes("LogNormal(mu, s)", lambda mu, s: stats.lognorm(s, scale=np.exp(mu)), JOINT, mu=REAL),
    *closed("Categorical(p)", lambda p: Labels(1, p), dirichlet(1, 2, 4)),
    *closed(
        "Multinomial(p)",
        lambda p: Labels(4, p),
        dirichlet(1, 2, 4),
        model="(a, b, c) ~ Multinomial(p)",
    ),
    *_vectors(
        ", C known",
        lambda mu: Vectors(mu, [[1, 0.6], [0.6, 3]]),
        Belief(
            eb.MultivariateNormal(CENTRE, MATRIX),
            lambda rng, count: rng.multivariate_normal(CENTRE, MATRIX, count),
        ),
        C=[[1, 0.6], [0.6, 3]],
    ),
    *_vectors(
        ", mu known to be 0",
        lambda C: Vectors(0, C),
        belief(eb.InverseWishart(5, scale=MATRIX), stats.invwishart(5, MATRIX)),
        mu=[0, 0],
    ),
    *_vectors(
        ", mu known to be 0",
        lambda P: Vectors(0, np.linalg.inv(P)),
        belief(eb.Wishart(5, scale=MATRIX), stats.wishart(5, MATRIX)),
        "precision=P",
        mu=[0, 0],
    ),
    *_vectors(
        "",
        lambda mu, C: Vectors(mu, C),
        Belief(eb.NormalInverseWishart(CENTRE, 1.5, 5, MATRIX), _mean_and_covariance),
    ),
]


def find(label, route):
    return next(x for x in CATALOGUED if (x.label, x.route) == (label, route))


def _mixed(label, route, first, second):
    case, prior = find(label, route), mixture(first, second)
    if len(names := list(case.prior.given) if isinstance(case.prior.given, dict) else []) == 1:
        prior = independent(**{names[0]: prior})
    return replace(case, label=f"{label}, mixture prior", prior=prior)


def _censored(label, prior_route, times=FACTOR, route=None):
    case = find(label, prior_route)
    return replace(case, label=f"{label}, censored", censoring=times, route=route or prior_route)


def _derived(label, density, support, ranges, *arguments, **others):
    return routes(f"{label}, derived", *arguments, model=(density, support, ranges), **others)


FEATURES = [
    _mixed("Binomial(t, p)", CLOSED, beta(6, 30), beta(3, 1)),
    _mixed("Poisson(r * t)", CLOSED, gamma(20, 20), gamma(4, 1)),
    _mixed("Poisson(r * t)", QUADRATURE, POSITIVE, gamma(30, 6)),
    _mixed("VonMises(mu, 2)", CLOSED, von_mises(2.9, 6), von_mises(-2, 1)),
    replace(
        _directions("VonMises(mu, k)", lambda mu, k: stats.vonmises(k, mu), mu=TWO_DIRECTIONS)[0],
        label="VonMises(mu, k), mixture prior",
    ),
    _mixed("Normal(mu, s)", CLOSED, JOINT, normal_inverse_gamma(-1, 6)),
    _mixed("Categorical(p)", CLOSED, dirichlet(9, 2, 4), dirichlet(1, 1, 3)),
    _censored("Geometric(p)", CLOSED, TRIALS),
    _censored("Geometric(p)", QUADRATURE, TRIALS),
    _censored("Exponential(rate)", CLOSED),
    _censored("Exponential(rate)", QUADRATURE),
    _censored("Weibull(3, scale=s)", CLOSED),
    _censored("Rayleigh(s)", CLOSED),
    _censored("Pareto(a, minimum=2)", CLOSED, stats.uniform(2.1, 3)),
    _censored("Weibull(shape=k, scale=s)", QUADRATURE),
    _censored("Gamma(shape=3, rate=r)", QUADRATURE),
    _censored("HalfNormal(s)", QUADRATURE),
    _censored("Maxwell(s)", QUADRATURE),
    _censored("LogNormal(mu, 2)", QUADRATURE),
    _censored("Normal(mu, s)", CLOSED, route=QUADRATURE),
    *_derived(
        "Lévy(c)",
        "sqrt(c / (2 * pi * x**3)) * exp(-c / (2 * x))",
        "(0, inf)",
        {"c": "(0, inf)"},
        lambda c: stats.levy(scale=c),
        GAMMA,
    ),
    *_derived(
        "Cauchy(m, 1)",
        "1 / (pi * (1 + (x - m)**2))",
        "(-inf, inf)",
        {"m": "(-inf, inf)"},
        lambda m: stats.cauchy(m),
        m=REAL,
    ),
]
