"""The features that no other suite times, each beside a peer or a baseline. All data are generated.

Few have a target, since most do more than what they stand beside.
"""

import io
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from bayesian_testing.experiments import DeltaLognormalDataTest
from conjugate import distributions, models
from harness import Race, command, compile_source
from matplotlib.figure import Figure
from scipy import optimize, stats

import exactbayes as eb

ROWS, GROUPS = 10**6, 10**5
COUNTS, TRIALS = "k ~ Poisson(rate * t)", "x ~ Binomial(n, p)"
EXAMPLE = str(Path(__file__).parents[1] / "examples" / "experiment.csv")


def race(work, peer, ours, theirs, tolerance=1e-9, rounds=3, target=None, **more):
    return Race(work, peer, target, lambda _: ours(), lambda _: theirs(), tolerance, rounds, **more)


def commands(folder):
    """Whole processes on small inputs."""
    compile_source()
    exactbayes = partial(command, sys.executable, "-m", "exactbayes")
    table = EXAMPLE, "converted ~ Bernoulli(p)", "--by", "variant"
    state, page = str(folder / "state.json"), str(folder / "page.html")
    exactbayes("fit", *table, "--save", state)(0)
    rayleigh = "x*exp(-x**2/(2*s**2))/s**2", "--x", "(0, inf)", "--param", "s=(0, inf)"
    for work, words, modules in (
        ("--help", ["--help"], "numpy"),
        ("fit", ["fit", *table], "pandas, conjugate.models"),
        ("update", ["update", state, EXAMPLE, "--again"], "pandas, conjugate.models"),
        ("compare", ["compare", *table], "pandas, bayesian_testing.experiments"),
        ("fit --report", ["fit", *table, "--report", page], "pandas, conjugate.models"),
        ("sample", ["sample", "exp(-x**4)", "-n", "1000"], "scipy.stats.sampling"),
        ("derive", ["derive", *rayleigh], "sympy.stats"),
    ):
        theirs = command(sys.executable, "-c", f"import {modules}")
        yield Race(f"`{work}`", f"`import {modules}`", None, exactbayes(*words), theirs, None, 3)


def files(folder, rng):
    stores = pl.Series([f"store {k}" for k in range(300)]).gather(rng.integers(0, 300, ROWS))
    hours = rng.uniform(0.5, 2, ROWS).round(4)
    table = pl.DataFrame({"id": range(ROWS), "g": stores, "t": hours, "k": rng.poisson(3 * hours)})
    table.write_csv(csv := folder / "rows.csv")
    table.write_ndjson(lines := folder / "rows.jsonl")
    table[: ROWS // 20].write_excel(book := folder / "rows.xlsx")

    def by_pandas(read, path):
        return read(path).groupby("g")[["k", "t"]].sum()["k"]

    def by_duckdb(path):
        sums = duckdb.sql(f"SELECT sum(k), sum(t) FROM '{path}' GROUP BY g ORDER BY g").fetchall()
        return [row[0] for row in sums]

    def ours(path):
        return eb.fit(COUNTS, path, by="g").statistics["events"]

    for work, path, read in (
        ("10⁶ rows of CSV", csv, pd.read_csv),
        ("10⁶ rows of JSON Lines", lines, partial(pd.read_json, lines=True)),
        ("50,000 rows of xlsx", book, partial(pd.read_excel, engine="openpyxl")),
    ):
        yield race(work, "pandas", partial(ours, path), partial(by_pandas, read, path), rounds=1)
        if path != book:
            yield race(work, "DuckDB", partial(ours, path), partial(by_duckdb, path))
    polars = partial(by_pandas, lambda path: pl.read_excel(path).to_pandas(), book)
    yield race("50,000 rows of xlsx", "Polars", partial(ours, book), polars)


def trials(rng, groups, rows):
    n = rng.integers(1, 200, rows)
    return pd.DataFrame({"g": rng.integers(0, groups, rows), "n": n, "x": rng.binomial(n, 0.2)})


def totals(table):
    return table.groupby("g")[["x", "n"]].sum()


def successes(post):
    return post.statistics["successes"]


def states(folder, rng):
    old, new = trials(rng, GROUPS, 3 * GROUPS), trials(rng, GROUPS, 3 * GROUPS)
    post, other = eb.fit(TRIALS, old, by="g"), eb.fit(TRIALS, new, by="g")
    before, after = totals(old), totals(new)
    yield race(
        "`update`, 10⁵ groups",
        "pandas, sums by key",
        lambda: successes(post.update(new)),
        lambda: before.add(totals(new), fill_value=0)["x"],
    )
    yield race(
        "`merge`, 10⁵ groups",
        "pandas, sums by key",
        lambda: successes(post.merge(other)),
        lambda: before.add(after, fill_value=0)["x"],
    )
    ours, theirs = folder / "ours.json", folder / "theirs.json"
    sums, peer = pd.DataFrame(dict(post.statistics), post.groups), "pandas, JSON of the sums"
    write = partial(sums.to_json, theirs, double_precision=15)
    yield race("`save`, 10⁵ groups", peer, partial(post.save, ours), write, None, 9, target=1)
    yield race(
        "`load`, 10⁵ groups",
        peer,
        lambda: successes(eb.load(ours)),
        lambda: pd.read_json(theirs, convert_axes=False)["successes"],
        target=1,
    )


def uses(rng):
    table = trials(rng, GROUPS, 3 * GROUPS)
    post, sums = eb.fit(TRIALS, table, "Beta(2, 8)", by="g"), totals(table)
    x, n = sums["x"].to_numpy(), sums["n"].to_numpy()
    beta = models.binomial_beta(n=n, x=x, prior=distributions.Beta(2, 8))
    peer = "conjugate-models"
    yield race(
        "`sample`, 20 draws for 10⁵ groups",
        peer,
        partial(post.sample, 20),
        partial(beta.dist.rvs, (20, n.size)),
        None,
    )
    yield race(
        "`predictive` and a tail, 10⁵ groups",
        peer,
        lambda: post.predictive(n=50).cdf(10)[:2000],
        lambda: models.binomial_beta_predictive(n=50, distribution=beta[:2000]).dist.cdf(10),
        their_share=2000 / n.size,
    )
    yield race(
        "`check_prior`, 10⁵ groups",
        "`betabinom.cdf`, one tail",
        post.check_prior,
        lambda: stats.betabinom.cdf(x[:2000], n[:2000], 2, 8),
        None,
        their_share=2000 / n.size,
    )
    shapes = [(1, 1), (2, 8), (20, 80)]
    yield race(
        "`sensitivity`, 3 priors for 10⁵ groups",
        "`beta.ppf`",
        lambda: post.sensitivity([eb.Beta(*pair) for pair in shapes])["median"],
        lambda: np.ravel(
            [stats.beta.ppf([[0.5], [0.025], [0.975]], a + x, b + n - x)[0] for a, b in shapes], "F"
        ),
    )

    def misses(logs):
        return stats.beta.cdf([0.02, 0.3], *np.exp(logs)) - [0.05, 0.95]

    yield race(
        "`elicit` from two quantiles",
        "`optimize.root`",
        lambda: eb.elicit("Beta", quantiles={0.05: 0.02, 0.95: 0.3}).a,
        lambda: np.exp(optimize.root(misses, [0, 1]).x[0]),
        1e-6,
        calls=20,
        target=1,
    )


def pictures(rng):
    post = eb.fit(TRIALS, trials(rng, 1, 50))
    dist = post["p"].to_scipy()

    def curve():
        figure, x = Figure(), np.linspace(*dist.interval(0.9999), 300)
        figure.add_subplot().plot(x, dist.pdf(x))
        figure.savefig(io.BytesIO(), format="png", dpi=200)

    many = eb.fit(TRIALS, trials(rng, GROUPS, 3 * GROUPS), by="g")
    for work, shown in (("one posterior", post), ("10⁵ groups", many)):
        draw = partial(lambda shown: shown.plot().png(), shown)
        yield race(f"`plot` of {work}, as PNG", "one Matplotlib curve", draw, curve, None)


def families(rng):
    arms = np.repeat(["A", "B", "C"], ROWS // 10)
    revenue = (rng.random(arms.size) < 0.05) * rng.lognormal(3, 1, arms.size)
    shop = pd.DataFrame({"arm": arms, "revenue": revenue})

    def simulated():
        test = DeltaLognormalDataTest()
        for arm, rows in shop.groupby("arm"):
            test.add_variant_data(arm, rows["revenue"].tolist())
        return test.evaluate(seed=1)

    def compared():
        return eb.fit("revenue ~ Revenue(m)", shop, by="arm").compare()

    yield race("`Revenue`, 3 arms of 10⁵ rows", "bayesian-testing", compared, simulated, None)
    for labels in (10, 10_000):
        table = pd.DataFrame({"label": rng.integers(0, labels, ROWS)})

        def ours(table=table):
            return eb.fit("label ~ Categorical(p)", table, "Dirichlet(0.5)").summary()["median"]

        def theirs(table=table):
            alpha = table["label"].value_counts().sort_index().to_numpy() + 0.5
            return stats.beta.ppf([[0.5], [0.025], [0.975]], alpha, alpha.sum() - alpha)[0]

        work = f"`Categorical` summary, 10⁶ rows of {labels:,} labels"
        yield race(work, "pandas + `beta.ppf`", ours, theirs, rounds=9, target=1)


def races():
    rng = np.random.default_rng(4)
    with tempfile.TemporaryDirectory() as name:
        yield from commands(Path(name))
        yield from files(Path(name), rng)
        yield from states(Path(name), rng)
    yield from uses(rng)
    yield from pictures(rng)
    yield from families(rng)
