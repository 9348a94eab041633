"""Textbook densities and tails in mpmath, written without reference to the product's formulas."""

import itertools

import mpmath as mp

import exactbayes as eb


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def _inverse_gamma(x, shape, scale):
    return shape * mp.log(scale) - mp.loggamma(shape) - (shape + 1) * mp.log(x) - scale / x


def _gamma(x, shape, rate):
    return shape * mp.log(rate) - mp.loggamma(shape) + (shape - 1) * mp.log(x) - rate * x


def _log_gamma(x, shape, rate, power):
    # Far out, exp(exp(x)) has more digits in its exponent than memory holds.
    g = mp.exp(min(x / power, 1000))
    return _gamma(g, shape, rate) + mp.log(g / abs(power))


def _beta_negative_binomial(k, r, a, b):
    return log_choose(k + r - 1, k) + log_beta(a + r, b + k) - log_beta(a, b)


def _extreme(x, m, s, k):
    """Minus the log of a generalised extreme value's CDF, cut where exp would never end."""
    score = mp.log(max(1 + k * (x - m) / s, mp.mpf(10) ** -300)) / k if k else (x - m) / s
    return mp.exp(-max(score, -12))


def _double_pareto(x, below, above, s):
    power = below - 1 if x < s else -above - 1
    return mp.log(below * above / (below + above) / s * (x / s) ** power)


LOG_DENSITIES = {
    eb.BetaNegativeBinomial: _beta_negative_binomial,
    eb.BetaGeometric: lambda k, a, b: log_beta(a + 1, b + k - 1) - log_beta(a, b) if k else -mp.inf,
    eb.ShiftedBetaBinomial: lambda k, n, a, b, start: (
        LOG_DENSITIES[eb.BetaBinomial](k - start, n, a, b) if k >= start else -mp.inf
    ),
    eb.PowerBetaPrime: lambda x, a, b, s, p: (
        a / p * mp.log(x / s)
        - (a + b) * mp.log1p((x / s) ** (1 / p))
        - log_beta(a, b)
        - mp.log(p * x)
    ),
    eb.DoubleLomax: lambda x, a, mu, s: mp.log(a / (2 * s) * (1 + abs(x - mu) / s) ** (-a - 1)),
    eb.DoublePareto: _double_pareto,
    eb.Cauchy: lambda x, mu, s: -mp.log(mp.pi * s * (1 + ((x - mu) / s) ** 2)),
    eb.Exponential: lambda x, rate: mp.log(rate) - rate * x,
    eb.HalfCauchy: lambda x, s: -mp.log(mp.pi / 2 * s * (1 + (x / s) ** 2)),
    eb.HalfNormal: lambda x, s: mp.log(2 * mp.npdf(x, 0, s)),
    eb.Uniform: lambda x, a, b: -mp.log(b - a),
    eb.GeneralisedExtremeValue: lambda x, m, s, k: (
        (1 + k) * mp.log(_extreme(x, m, s, k)) - _extreme(x, m, s, k) - mp.log(s)
    ),
    eb.Pareto: lambda x, a, m: mp.log(a * m**a / x ** (a + 1)),
    eb.PowerLaw: lambda x, a, m: mp.log(a * x ** (a - 1) / m**a),
    eb.VonMises: lambda x, mu, k: k * mp.cos(x - mu) - mp.log(2 * mp.pi * mp.besseli(0, k)),
    eb.LogStudentT: lambda x, *rest: LOG_DENSITIES[eb.StudentT](mp.log(x), *rest) - mp.log(x),
    eb.PowerGamma: lambda x, a, r, p: _log_gamma(mp.log(x), a, r, p) - mp.log(x),
    eb.LogGamma: _log_gamma,
    eb.LogitBeta: lambda x, a, b: a * x - (a + b) * mp.log1p(mp.exp(x)) - log_beta(a, b),
    eb.LogNormal: lambda x, mu, s: mp.log(mp.npdf(mp.log(x), mu, s) / x),
    eb.Beta: lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
    eb.BetaPrime: lambda x, a, b, s: (
        (a - 1) * mp.log(x / s) - (a + b) * mp.log1p(x / s) - log_beta(a, b) - mp.log(s)
    ),
    eb.Gamma: _gamma,
    eb.InverseGamma: _inverse_gamma,
    eb.RootInverseGamma: lambda x, a, s: _inverse_gamma(x * x, a, s) + mp.log(2 * x),
    eb.Normal: lambda x, mu, s: -(((x - mu) / s) ** 2) / 2 - mp.log(s * mp.sqrt(2 * mp.pi)),
    eb.StudentT: lambda x, df, mu, s: (
        -(df + 1) / 2 * mp.log1p(((x - mu) / s) ** 2 / df)
        - log_beta(mp.mpf(0.5), df / 2)
        - mp.log(s * mp.sqrt(df))
    ),
    eb.BetaBinomial: lambda k, n, a, b: (
        log_choose(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b)
    ),
    eb.GammaPoisson: lambda k, a, r: (
        (mp.loggamma(a + k) - mp.loggamma(a) - mp.loggamma(k + 1) + a * mp.log(r))
        - (a + k) * mp.log1p(r)
    ),
}


def _parameters(dist):
    return [mp.mpf(float(x)) for x in dist.parameters.values()]


def _mixed(mixture, values):
    return mp.fdot(mixture.weights.tolist(), values) / mp.fsum(mixture.weights.tolist())


def log_density(dist):
    if isinstance(dist, eb.Mixture):
        return lambda x: mp.log(_mixed(dist, [density(part)(x) for part in dist.components]))
    parameters = _parameters(dist)
    return lambda x: LOG_DENSITIES[type(dist)](mp.mpf(x), *parameters)


def density(dist):
    log = log_density(dist)
    return lambda x: mp.exp(log(x))


def _integral(log_integrand, edges):
    """The integrand keeps the working precision, since its terms cancel. The sum needs less."""
    digits = mp.mp.dps

    def integrand(u):
        with mp.workdps(digits):
            return mp.exp(log_integrand(edges[0] + u * unit))

    unit = edges[1] - edges[0]
    places = [(edge - edges[0]) / unit for edge in edges]
    with mp.workdps(18):
        area = mp.quad(integrand, places, method="gauss-legendre", maxdegree=8)
    return area * unit


def tail_by_quadrature(log_density, slope, start, direction):
    """∫ exp(log_density) from `start` outward, for a log-concave density on the whole line."""
    step = min(1, 1 / (abs(slope(start)) + mp.sqrt(abs(mp.diff(slope, start)))))
    top, edges = log_density(start), [start]
    while log_density(edges[-1]) > top - 70:
        edges.append(start + direction * step * 2 ** len(edges) / 2)
        top = max(top, log_density(edges[-1]))
    return abs(_integral(lambda t: log_density(t) - top, edges)) * mp.exp(top)


def _sides(outer, is_upper):
    return (1 - outer, outer) if is_upper else (outer, 1 - outer)


def _both_tails(log_f, slope, t):
    is_upper = slope(t) < 0
    return _sides(tail_by_quadrature(log_f, slope, t, 1 if is_upper else -1), is_upper)


def _gamma_tails(log_x, a, rising=True):
    constant = mp.loggamma(a)
    both = _both_tails(lambda t: a * t - mp.exp(t) - constant, lambda t: a - mp.exp(t), log_x)
    return both if rising else both[::-1]


def _beta_tails(log_odds, a, b):
    constant = log_beta(a, b)
    return _both_tails(
        lambda t: a * t - (a + b) * mp.log(1 + mp.exp(t)) - constant,
        lambda t: a - (a + b) / (1 + mp.exp(-t)),
        log_odds,
    )


def _t_tails(x, df, loc, scale):
    z = (x - loc) / scale
    return _sides(_beta_tails(mp.log(z * z / df), mp.mpf(0.5), df / 2)[1] / 2, z > 0)


def _von_mises_tails(x, mu, kappa):
    start = abs(x - mu)
    step = min(1, 1 / (kappa * mp.sin(start) + mp.sqrt(kappa)))
    edges = sorted({min(start + step * k, +mp.pi) for k in (0, 1, 3, 8, 20, 70)})
    area = _integral(lambda t: kappa * (mp.cos(t) - mp.cos(start)), edges)
    return _sides(area * mp.exp(LOG_DENSITIES[eb.VonMises](x, mu, kappa)), x > mu)


def _double_pareto_tails(x, below, above, s):
    if x > s:
        return _sides(below / (below + above) * (s / x) ** above, True)
    return _sides(above / (below + above) * (x / s) ** below, False)


TAILS = {
    eb.Beta: lambda x, a, b: _beta_tails(mp.log(x / (1 - x)), a, b),
    eb.BetaPrime: lambda x, a, b, s: _beta_tails(mp.log(x / s), a, b),
    eb.PowerBetaPrime: lambda x, a, b, s, p: _beta_tails(mp.log(x / s) / p, a, b),
    eb.LogitBeta: lambda x, a, b: _beta_tails(x, a, b),
    eb.Gamma: lambda x, a, r: _gamma_tails(mp.log(r * x), a),
    eb.InverseGamma: lambda x, a, s: _gamma_tails(mp.log(s / x), a, False),
    eb.RootInverseGamma: lambda x, a, s: _gamma_tails(mp.log(s / x**2), a, False),
    eb.PowerGamma: lambda x, a, r, p: _gamma_tails(mp.log(r) + mp.log(x) / p, a, p > 0),
    eb.LogGamma: lambda x, a, r, p: _gamma_tails(mp.log(r) + x / p, a, p > 0),
    eb.Normal: lambda x, mu, s: _sides(mp.ncdf(-abs(x - mu) / s), x > mu),
    eb.LogNormal: lambda x, *rest: TAILS[eb.Normal](mp.log(x), *rest),
    eb.StudentT: _t_tails,
    eb.LogStudentT: lambda x, *rest: _t_tails(mp.log(x), *rest),
    eb.DoubleLomax: lambda x, a, mu, s: _sides((1 + abs(x - mu) / s) ** -a / 2, x > mu),
    eb.DoublePareto: _double_pareto_tails,
    eb.Pareto: lambda x, a, m: _sides((m / x) ** a, True),
    eb.PowerLaw: lambda x, a, m: _sides((x / m) ** a, False),
    eb.VonMises: _von_mises_tails,
    eb.Cauchy: lambda x, mu, s: (mp.atan2(s, mu - x) / mp.pi, mp.atan2(s, x - mu) / mp.pi),
    eb.HalfCauchy: lambda x, s: (2 * mp.atan2(x, s) / mp.pi, 2 * mp.atan2(s, x) / mp.pi),
    eb.HalfNormal: lambda x, s: (mp.erf(z := x / s / mp.sqrt(2)), mp.erfc(z)),
    eb.Exponential: lambda x, rate: (-mp.expm1(-rate * x), mp.exp(-rate * x)),
    eb.Uniform: lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a)),
    eb.GeneralisedExtremeValue: lambda *at: (mp.exp(-(t := _extreme(*at))), -mp.expm1(-t)),
}


def tails(dist, x):
    """P(X ≤ x) and P(X > x) for a continuous distribution."""
    if isinstance(dist, eb.Mixture):
        return tuple(
            _mixed(dist, x) for x in zip(*(tails(part, x) for part in dist.components), strict=True)
        )
    return TAILS[type(dist)](mp.mpf(float(x)), *_parameters(dist))


def quantile_error(dist, x, p, upper):
    """The relative error of x as a quantile, to first order."""
    return float(abs(tails(dist, x)[upper] - p) / density(dist)(float(x)) / abs(x))


# The ratio of the mass at k + 1 to that at k, counting from the start of the support.
_RATIOS = {
    eb.BetaBinomial: lambda k, n, a, b: (a + k) * (n - k) / ((k + 1) * (b + (n - k - 1))),
    eb.ShiftedBetaBinomial: lambda k, n, a, b, _: _RATIOS[eb.BetaBinomial](k, n, a, b),
    eb.GammaPoisson: lambda k, a, r: (a + k) / ((k + 1) * (1 + r)),
    eb.BetaNegativeBinomial: lambda k, r, a, b: (r + k) * (b + k) / ((k + 1) * (a + b + r + k)),
    eb.BetaGeometric: lambda k, a, b: (b + k) / (a + b + k + 1),
}


def masses(dist):
    """The mass of each count in turn."""
    mass, parameters = density(dist)(float(dist.support()[0])), _parameters(dist)
    for k in itertools.count():
        yield mass
        mass *= _RATIOS[type(dist)](k, *parameters)
