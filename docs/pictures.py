"""Writes the manual's pictures, from generated data: `python docs/pictures.py`."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import exactbayes as eb

EXAMPLES = Path(__file__).parents[1] / "examples"
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"


def new_axes(**labels):
    axes = Figure(figsize=(6.4, 3.8), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(**labels)
    return axes


def posterior():
    return eb.fit("wins ~ Binomial(20, p)", {"wins": [12]}, "Beta(6, 14)").plot()


def forest():
    rng = np.random.default_rng(1)
    visits = rng.integers(40, 600, 14)
    shops = {
        "shop": [f"shop {k}" for k in range(1, 15)],
        "visits": visits,
        "sales": rng.binomial(visits, rng.beta(8, 40, 14)),
    }
    return eb.fit("sales ~ Binomial(visits, p)", shops, by="shop").plot()


def inversion():
    return eb.Gamma(3, rate=1).plot("inversion")


def ab_test():
    post = eb.fit("revenue ~ Revenue(m)", EXAMPLES / "shop.csv", by="variant")
    return post.comparison(baseline="control").plot()


def plan():
    rule = {"baseline": "control", "threshold": 0.995568, "looks": 14}
    return eb.plan("converted ~ Bernoulli(p)", {"control": 0.1, "new": 0.12}, **rule).plot(5600)


def segments():
    table = pl.read_csv(EXAMPLES / "segments.csv").sort("segment")
    post = eb.fit("clicks ~ Binomial(views, p)", table, "hierarchical", by="segment")
    axes = new_axes(xscale="log", xlabel="views", ylabel="click rate")
    views = table["views"]
    axes.scatter(views, table["clicks"] / views, 6, ORANGE, linewidths=0, label="clicks / views")
    axes.scatter(views, post["p"].mean(), 4, BLUE, linewidths=0, label="posterior mean")
    axes.legend(frameon=False, markerscale=3)
    return axes.figure


def _renewals():
    model = "renewed ~ Bernoulli(logistic(a + b*visits + c*tickets + d[plan]))"
    return eb.fit(model, EXAMPLES / "renewals.csv")


def coefficients():
    return _renewals().plot_coefficients()


def curve():
    return _renewals().plot_curve(visits=(0, 20), tickets=1, plan="basic")


def meta_analysis():
    studies = {
        "study": list("ABCDEF"),
        "y": [-0.92, -0.11, -0.64, 0.21, -0.45, -1.30],
        "se": [0.31, 0.18, 0.25, 0.42, 0.12, 0.55],
    }
    hyperprior = {"mu": "Normal(0, 4)", "tau": "HalfNormal(0.5)"}
    model, prior = "y ~ Normal(theta, se)", "theta ~ Normal(mu, tau)"
    return eb.fit(model, studies, prior, by="study", hyperprior=hyperprior).plot()


def lifetimes():
    post = eb.fit("months ~ Weibull(shape=k, scale=s)", EXAMPLES / "pumps.csv", observed="failed")
    return post.predictive().plot("survival")


def formula():
    density = "sqrt(2/pi) * x**2 * exp(-x**2 / (2*a**2)) / a**3"
    family = eb.derive(density, x="(0, inf)", params={"a": "(0, inf)"})
    return eb.fit(family, EXAMPLES / "speeds.csv", prior="jeffreys").plot()


def sensors():
    means = [[1.0, 2.0], [2.0, 1.2]]
    covs = [[[1.0, 0.8], [0.8, 1.0]], [[1.0, -0.6], [-0.6, 0.5]]]
    fused, _ = eb.gaussian_product(means, covs)
    angles = np.linspace(0, 2 * np.pi, 200)
    # A standard normal pair lies within this circle with probability 0.95.
    circle = np.sqrt(-2 * np.log(0.05)) * np.array([np.cos(angles), np.sin(angles)])
    axes = new_axes(xlabel="east", ylabel="north", aspect="equal")
    for label, colour, mean, cov in [
        ("first station", ORANGE, means[0], covs[0]),
        ("second station", GREEN, means[1], covs[1]),
        ("fused", BLUE, fused.mu, fused.cov),
    ]:
        outline = (np.linalg.cholesky(cov) @ circle).T + mean
        axes.fill(*outline.T, facecolor=(colour, 0.2), edgecolor=colour, label=label)
        axes.plot(*mean, "o", color=colour)
    axes.legend(title="95% regions", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return axes.figure


PICTURES = {
    draw.__name__.replace("_", "-") + ".png": draw
    for draw in (
        posterior,
        forest,
        inversion,
        ab_test,
        plan,
        segments,
        meta_analysis,
        lifetimes,
        formula,
        sensors,
        coefficients,
        curve,
    )
}

if __name__ == "__main__":
    for name, draw in PICTURES.items():
        draw().savefig(Path(__file__).with_name("pictures") / name, dpi=90)
