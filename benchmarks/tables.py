"""From rows to a summary, beside pandas with conjugate-models. All data are generated."""

from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
from conjugate import distributions, models
from harness import Race

import exactbayes as eb

ROWS = 10**7
CALLS = 301
PEER = "pandas + conjugate-models"
ESTIMATES = ["mean", "sd", "median", "lower", "upper"]


def estimates(dist):
    return np.array([dist.mean(), dist.std(), dist.median(), *dist.interval(0.95)])


def peer_bernoulli(frame):
    totals = frame.groupby("g")["y"].agg(["sum", "count"])
    prior = distributions.Beta(0.5, 0.5)
    n, x = totals["count"].to_numpy(), totals["sum"].to_numpy()
    return estimates(models.binomial_beta(n=n, x=x, prior=prior).dist)


def peer_binomial(frame):
    totals = frame.groupby("g")[["k", "trials"]].sum()
    n, x = totals["trials"].to_numpy(), totals["k"].to_numpy()
    return estimates(models.binomial_beta(n=n, x=x, prior=distributions.Beta(0.5, 0.5)).dist)


def peer_poisson(frame):
    totals = frame.groupby("g")[["k", "hours"]].sum()
    n, x = totals["hours"].to_numpy(), totals["k"].to_numpy()
    return estimates(models.poisson_gamma(x_total=x, n=n, prior=distributions.Gamma(2, 3)).dist)


def peer_normal(frame):
    # conjugate-models wants the sum of squares, so pandas' own variance is the quicker way there.
    totals = frame.groupby("g")["hours"].agg(["count", "mean", "std"])
    n, mean, sd = (totals[name].to_numpy() for name in totals)
    return estimates(distributions.StudentT(mu=mean, sigma=sd / np.sqrt(n), nu=n - 1).dist)


MODELS = {
    "Bernoulli": ("y ~ Bernoulli(p)", None, peer_bernoulli),
    "Binomial": ("k ~ Binomial(trials, p)", None, peer_binomial),
    "Poisson": ("k ~ Poisson(rate * hours)", "Gamma(2, rate=3)", peer_poisson),
    "Normal": ("hours ~ Normal(mu, sigma)", None, peer_normal),
}


SUMS = {
    "Bernoulli": ["sum", "count"],
    "Binomial": "sum",
    "Poisson": "sum",
    "Normal": ["count", "mean", "var"],
}


def table(groups, text_keys):
    rng = np.random.default_rng(2)
    group = rng.integers(0, groups, ROWS)
    chance = rng.uniform(0.02, 0.6, groups)[group]
    trials = rng.integers(1, 200, ROWS)
    return pd.DataFrame(
        {
            "g": pd.array([f"segment {k}" for k in range(groups)], "str")[group]
            if text_keys
            else group,
            "y": rng.random(ROWS) < chance,
            "trials": trials,
            "k": rng.binomial(trials, chance),
            "hours": rng.exponential(10, ROWS),
        }
    )


def grouped_race(frame, family, label, target):
    model, prior, peer = MODELS[family]

    def ours(_):
        summary = eb.fit(model, frame, prior, by="g").summary()
        return summary[ESTIMATES].to_numpy()[:: 2 if family == "Normal" else 1].T

    rounds = 3 if target > 2 else 7
    work = f"10^7 {family} rows to {label}"
    return Race(work, PEER, target, ours, lambda _: peer(frame), rounds=rounds)


def sums_race(frame, family):
    """The peer only adds up the columns, and has no posterior."""
    model, prior, _ = MODELS[family]
    columns = list(eb.fit(model, frame[:9], prior).family.columns)
    return Race(
        f"10^7 {family} rows to 1,000 groups",
        "pandas' grouped sums alone",
        4,
        lambda _: eb.fit(model, frame, prior, by="g").summary(),
        lambda _: frame.groupby("g")[columns].agg(SUMS[family]),
        None,
        rounds=7,
    )


def races():
    for groups, label, target, families in (
        (10**6, "10^6 groups", 6, ["Bernoulli", "Binomial"]),
        (1000, "1,000 groups", 2, list(MODELS)),
    ):
        frame = table(groups, text_keys=False)
        for family in families:
            yield (
                sums_race(frame, family)
                if groups == 1000
                else grouped_race(frame, family, label, target)
            )
        yield grouped_race(
            table(groups, text_keys=True), "Bernoulli", f"{label}, text keys", target
        )

    yield from small_races()


def small_races():
    """Each call has other rows than the last, and the peer sums the same column."""
    outcomes = np.random.default_rng(3).random((CALLS, 100)) < np.linspace(0.1, 0.9, CALLS)[:, None]
    for label, container, prior, shapes in (
        ("", dict, lambda: eb.Beta(2, 3), (2, 3)),
        (", text prior", dict, lambda: "Beta(2, 3)", (2, 3)),
        (", pandas, default prior", pd.DataFrame, lambda: None, (0.5, 0.5)),
        (", Polars, default prior", pl.DataFrame, lambda: None, (0.5, 0.5)),
    ):
        yield small_race(label, [container({"y": y}) for y in outcomes], prior, shapes)


def small_race(label, tables, prior, shapes):
    our_tables, their_tables = cycle(tables), cycle(tables)

    def ours(_):
        return eb.fit("y ~ Bernoulli(p)", next(our_tables), prior())["p"].interval(0.95)

    def theirs(_):
        y = next(their_tables)["y"]
        posterior = models.binomial_beta(n=len(y), x=y.sum(), prior=distributions.Beta(*shapes))
        return posterior.dist.interval(0.95)

    # The untimed round calls only ours, once.
    next(their_tables)
    work = f"one small fit and its interval{label}"
    return Race(work, "conjugate-models", 4, ours, theirs, calls=CALLS)
