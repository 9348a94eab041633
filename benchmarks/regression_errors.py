"""Is a regression's stated error honest? Each case is fitted to generated rows, many times over.

The largest error in any marginal probability is found against an answer that shares no code with
the fit: a dense grid for three coefficients, and a closed form for more.

    python benchmarks/regression_errors.py [fits for each case] [part of a case's name]
"""

import sys
import time

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline

import exactbayes as eb

LEVELS = special.ndtr(np.linspace(-3.3, 3.3, 67))


def on_grid(post, log_density, size=70):
    """Each marginal CDF, by the trapezoid rule. The fit only says where to put the nodes."""
    steps, nodes, slopes = np.linspace(-3.6, 3.6, size), [], []
    for name in post:
        dist = post[name]
        forward, back = (np.log, np.exp) if dist.support()[0] == 0 else (np.positive,) * 2
        low, centre, high = forward(dist.icdf([0.25, 0.5, 0.75]))
        unit = (high - low) * 0.9
        nodes.append(back(centre + unit * np.sinh(steps)))
        slopes.append(np.log(np.cosh(steps)) + (np.log(nodes[-1]) if back is np.exp else 0))
    b, c = np.meshgrid(*nodes[1:], indexing="ij")
    with np.errstate(all="ignore"):
        log = np.array([log_density(a, b[..., None], c[..., None]) for a in nodes[0]])
    log = np.fmax(log, -np.inf) + sum(np.ix_(*slopes))
    mass, cdfs = np.exp(log - log.max()), {}
    for k, name in enumerate(post):
        area = CubicSpline(steps, mass.sum(axis=tuple({0, 1, 2} - {k}))).antiderivative()
        cdfs[name] = nodes[k], area(steps) / area(steps[-1])
    return max(np.abs(post[name].cdf(x) - level).max() for name, (x, level) in cdfs.items())


def logistic(rng, rows, intercept, slope, prior):
    x, z = rng.normal(size=(2, rows))
    y = rng.random(rows) < special.expit(intercept + slope * x + 0.5 * z)
    model = "y ~ Bernoulli(logistic(a + b*x + c*z))"
    if prior is None and not eb.fit(model, {"y": y * 1, "x": x, "z": z}, "flat").is_proper:
        # This grid cannot follow the ridges of separated rows. `separated` has one that can.
        return logistic(rng, rows, intercept, slope, prior)
    post = eb.fit(model, {"y": y * 1, "x": x, "z": z}, prior and dict.fromkeys("abc", prior))
    design = np.column_stack([np.ones(rows), x, z])
    products = (design[:, :, None] * design[:, None]).reshape(rows, 9)

    def log_density(a, b, c):
        eta = a + b * x + c * z
        log = -np.logaddexp(0, np.where(y, -eta, eta)).sum(axis=-1)
        if prior is None:
            information = (0.25 / np.cosh(eta / 2) ** 2) @ products
            return log + np.linalg.slogdet(information.reshape(*log.shape, 3, 3))[1] / 2
        return log - (a * a + b * b + c * c)[..., 0] / 200 * (prior != "flat")

    return post, lambda: on_grid(post, log_density)


def separated(rng, rows, gap):
    """Two rows with different outcomes are `gap` apart; they overlap if it is negative.

    Only the last row has c, so (a, b) is a problem of its own, whose ridge a fine grid can follow.
    """
    others = rng.normal(size=rows - 2)
    x = np.r_[-gap / 2, gap / 2, others + np.sign(others) * abs(gap)]
    y = np.r_[0, 1, x[2:] > 0]
    data = {"y": np.r_[y, 1], "x": np.r_[x, 0], "u": np.r_[np.ones(rows), 0]}
    post = eb.fit("y ~ Bernoulli(logistic(a*u + b*x + c*(1 - u)))", data)

    def error():
        steps = np.linspace(-4, 16, 700)
        a, b = np.sinh(np.linspace(-7, 7, 281))[:, None, None], np.sinh(steps)[:, None]
        eta = a + b * x
        log_w = -np.logaddexp(0, eta) - np.logaddexp(0, -eta)
        w = np.exp(log_w - (top := log_w.max(axis=-1, keepdims=True)))
        centre = (w @ x / w.sum(axis=-1))[..., None]
        root = np.sqrt(w.sum(axis=-1) * (w * (x - centre) ** 2).sum(axis=-1)) * np.exp(top[..., 0])
        mass = root * np.exp(-np.logaddexp(0, np.where(y, -eta, eta)).sum(axis=-1))
        area = CubicSpline(steps, np.hypot(1, a.ravel()) @ mass * np.cosh(steps)).antiderivative()(
            steps
        )
        return np.abs(post["b"].cdf(np.sinh(steps)) - area / area[-1]).max()

    return post, error


def weibull(rng, rows, share_seen):
    x = rng.normal(size=rows)
    life = np.exp(1 + 0.7 * x) * rng.weibull(1.5, rows)
    end = np.quantile(life, share_seen)
    t, seen = np.minimum(life, end), life < end
    model = "t ~ Weibull(shape=k, scale=exp(a + b*x))"
    post = eb.fit(model, {"t": t, "x": x, "seen": seen * 1}, observed="seen")

    def log_density(k, a, b):
        z = k * (np.log(t) - a - b * x)
        return (seen * (np.log(k) + z) - np.exp(z)).sum(axis=-1) - np.log(k)

    return post, lambda: on_grid(post, log_density)


def labels(rng, count, mean):
    """Under Jeffreys's prior the rates are gammas, so each contrast is the log of a beta prime."""
    y = rng.poisson(mean, count)
    names = [f"g{k:02}" for k in range(count)]
    post = eb.fit("y ~ Poisson(exp(a + b[g]))", {"y": y, "g": names})
    exact = {f"b[{g}]": stats.betaprime(k + 0.5, y[0] + 0.5) for g, k in zip(names, y, strict=True)}
    exact["a"] = stats.gamma(y[0] + 0.5)
    return post, lambda: max(
        np.abs(post[name].cdf(np.log(exact[name].ppf(LEVELS))) - LEVELS).max() for name in post
    )


def linear(rng, rows, width):
    """A flag that censors no row takes the closed form away, and leaves it as the answer."""
    x = rng.normal(size=(rows, width - 1)) + rng.normal(size=(rows, 1))
    model, data = eb.regression(x, x.sum(axis=1) + rng.normal(size=rows))
    post = eb.fit(model, {**data, "seen": np.ones(rows)}, observed="seen")
    exact = eb.fit(model, data)
    return post, lambda: max(
        np.abs(post[name].cdf(exact[name].icdf(LEVELS)) - LEVELS).max() for name in post
    )


CASES = {
    "logistic, 12 rows": (logistic, 12, 0.0, 1.0, None),
    "logistic, 60 rows, flat": (logistic, 60, 0.0, 1.0, "flat"),
    "logistic, rare events": (logistic, 100, -3.0, 0.5, None),
    "logistic, separated by 0.1": (separated, 20, 0.1),
    "logistic, separated by 0.0001": (separated, 20, 1e-4),
    "logistic, overlapping by 0.01": (separated, 20, -0.01),
    "logistic, steep, Normal(0, 10)": (logistic, 25, 0.0, 5.0, "Normal(0, 10)"),
    "Weibull, 20 rows, 12 censored": (weibull, 20, 0.4),
    "Poisson, 5 labels of about 1 event": (labels, 5, 1.0),
    "Poisson, 12 labels of about 4 events": (labels, 12, 4.0),
    "Poisson, 30 labels of about 50 events": (labels, 30, 50.0),
    "normal, 10 rows by 6": (linear, 10, 6),
    "normal, 100 rows by 30": (linear, 100, 30),
}


def main(fits="20", part=""):
    print("| Case | Fits | Refused | Over the stated error | Median | Largest | Seconds a fit |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (case, *settings) in CASES.items():
        if part not in name:
            continue
        shares, seconds, refused = [], [], 0
        for seed in range(int(fits)):
            start = time.process_time()
            post, error = case(np.random.default_rng(seed), *settings)
            try:
                if post.is_proper:
                    post.summary()
                    seconds.append(time.process_time() - start)
                    shares.append(error() / post.error)
            except eb.AccuracyError:
                refused += 1
        over, sizes = sum(x > 1 for x in shares), np.quantile(shares or [np.nan], [0.5, 1])
        cells = len(shares), refused, over, *(f"{x:.2f}" for x in (*sizes, np.median(seconds)))
        print("|", " | ".join(map(str, (name, *cells))), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
