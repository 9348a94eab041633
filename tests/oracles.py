"""Textbook densities in mpmath, written without reference to the product's formulas."""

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


def log_density(law):
    parameters = [mp.mpf(float(x)) for x in law.parameters.values()]
    return lambda x: LOG_DENSITIES[type(law)](mp.mpf(x), *parameters)


def density(law):
    log = log_density(law)
    return lambda x: mp.exp(log(x))


def tail_by_quadrature(log_density, slope, start, direction):
    """∫ exp(log_density) from `start` outward, for a log-concave density on the whole line."""
    step = min(1, 1 / (abs(slope(start)) + mp.sqrt(abs(mp.diff(slope, start)))))
    top, edges = log_density(start), [start]
    while log_density(edges[-1]) > top - 70:
        edges.append(start + direction * step * 2 ** len(edges) / 2)
        top = max(top, log_density(edges[-1]))
    area = mp.quad(lambda t: mp.exp(log_density(t) - top), edges, method="gauss-legendre")
    return abs(area) * mp.exp(top)


def quantile_error(law, x, p, upper):
    """The relative error of x as a quantile of a Beta or a unit-rate Gamma, to first order."""
    x = mp.mpf(float(x))
    if isinstance(law, eb.Beta):
        a, b = mp.mpf(float(law.a)), mp.mpf(float(law.b))
        constant, t, stretch = log_beta(a, b), mp.log(x / (1 - x)), 1 - x

        def log_f(t):
            return a * t - (a + b) * mp.log1p(mp.exp(t)) - constant

        def slope(t):
            return a - (a + b) / (1 + mp.exp(-t))
    else:
        a = mp.mpf(float(law.shape))
        constant, t, stretch = mp.loggamma(a), mp.log(x), 1

        def log_f(t):
            return a * t - mp.exp(t) - constant

        def slope(t):
            return a - mp.exp(t)

    outward = 1 if slope(t) < 0 else -1
    outer = tail_by_quadrature(log_f, slope, t, outward)
    tail = outer if (outward > 0) == upper else 1 - outer
    return float(abs(tail - p) / mp.exp(log_f(t)) * stretch)
