"""How often `compare` names a winner between two arms that are the same: A/A tests.

`python benchmarks/false_winners.py` prints the table, and calibration.py puts it on its page.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import exactbayes as eb

EXPERIMENTS = 2000


class Case(NamedTuple):
    model: str
    data: str
    rows: int
    # From a generator and a number of rows to their columns.
    draw: Callable
    follows_model: bool = False
    options: dict = {}  # noqa: RUF012


def per_user(rng, n, spread, tail=None):
    views = np.minimum(rng.zipf(tail, n), 10**5) if tail else 1 + rng.geometric(0.05, n)
    return {
        "n": views,
        "y": rng.binomial(views, rng.beta(spread, 9 * spread, n) if spread else 0.1),
    }


def daily(rng, n, spread):
    visitors = rng.integers(3000, 7000, n)
    return {"n": visitors, "y": rng.binomial(visitors, 0.05 * rng.lognormal(0, spread, n))}


def exposed(rng, n, shape):
    hours = rng.lognormal(0, 1, n)
    return {"t": hours, "y": rng.poisson(hours * (rng.gamma(shape, 1 / shape, n) if shape else 1))}


def censored(life, rng):
    end = rng.uniform(0, 4, life.size)
    return {"y": np.minimum(life, end), "seen": life <= end}


def studies(rng, n, between):
    se = rng.uniform(0.5, 2, n)
    return {"se": se, "y": rng.normal(0, np.hypot(se, between))}


def only(draw):
    return lambda rng, n: {"y": draw(rng, n)}


SEEN = {"observed": "seen"}
CASES = [
    Case("Bernoulli(p)", "10% convert", 1000, only(lambda r, n: r.random(n) < 0.1), True),
    Case("Bernoulli(p)", "0.3% convert", 1000, only(lambda r, n: r.random(n) < 0.003), True),
    Case("Binomial(n, p)", "users alike", 500, lambda r, n: per_user(r, n, 0), True),
    Case("Binomial(n, p)", "days alike", 14, lambda r, n: daily(r, n, 0), True),
    Case("Poisson(r)", "rare events", 1000, only(lambda r, n: r.poisson(0.02, n)), True),
    Case("Poisson(r * t)", "uneven exposures", 200, lambda r, n: exposed(r, n, 0), True),
    Case("Geometric(p)", "p = 0.2", 100, only(lambda r, n: r.geometric(0.2, n)), True),
    Case("Exponential(r)", "few rows", 10, only(lambda r, n: r.exponential(1, n)), True),
    Case(
        "Exponential(r)", "censored", 100, lambda r, n: censored(r.exponential(2, n), r), True, SEEN
    ),
    Case("Normal(mu, se)", "known errors", 8, lambda r, n: studies(r, n, 0), True),
    Case("Normal(mu, s)", "normal", 30, only(lambda r, n: r.normal(5, 2, n)), True),
    Case("LogNormal(mu, s)", "log-normal", 100, only(lambda r, n: r.lognormal(3, 1, n)), True),
    Case("Binomial(n, p)", "each user has a rate", 500, lambda r, n: per_user(r, n, 0.5)),
    Case("Binomial(n, p)", "a few users have most views", 500, lambda r, n: per_user(r, n, 2, 1.8)),
    Case("Binomial(n, p)", "each arm's days differ by 30%", 2, lambda r, n: daily(r, n, 0.3)),
    Case("Binomial(n, p)", "each arm's days differ by 8%", 14, lambda r, n: daily(r, n, 0.08)),
    Case("Binomial(n, p)", "each arm's days differ by 30%", 7, lambda r, n: daily(r, n, 0.3)),
    Case(
        "Poisson(r)",
        "heavy-tailed counts",
        1000,
        only(lambda r, n: r.poisson(r.lognormal(2.5, 1.5, n))),
    ),
    Case(
        "Poisson(r)", "80% extra zeros", 300, only(lambda r, n: r.poisson(3 * (r.random(n) < 0.2)))
    ),
    Case("Poisson(r * t)", "each unit has a rate", 200, lambda r, n: exposed(r, n, 1)),
    Case("Geometric(p)", "each row has a p", 300, only(lambda r, n: r.geometric(r.beta(4, 12, n)))),
    Case(
        "NegativeBinomial(5, p)",
        "r is really 1",
        200,
        only(lambda r, n: r.negative_binomial(1, 0.1, n)),
    ),
    Case("Exponential(r)", "log-normal times", 500, only(lambda r, n: r.lognormal(0, 1.3, n))),
    Case("Exponential(r)", "log-normal times", 30, only(lambda r, n: r.lognormal(0, 1.3, n))),
    Case(
        "Exponential(r)",
        "censored, falling hazard",
        200,
        lambda r, n: censored(2 * r.weibull(0.5, n), r),
        options=SEEN,
    ),
    Case("Gamma(5, rate=r)", "shape is really 1", 50, only(lambda r, n: r.exponential(1, n))),
    Case("Weibull(2, scale=s)", "shape is really 1", 200, only(lambda r, n: r.exponential(1, n))),
    Case("Normal(mu, se)", "studies differ", 8, lambda r, n: studies(r, n, 2)),
    Case("Normal(0, s)", "Laplace errors", 200, only(lambda r, n: r.laplace(0, 1, n))),
    Case("Normal(mu, s)", "skewed", 200, only(lambda r, n: r.lognormal(0, 1, n))),
    Case(
        "Revenue(m)",
        "5% buy, skewed",
        2000,
        only(lambda r, n: (r.random(n) < 0.05) * r.lognormal(3, 1, n)),
    ),
]


def rates(case, experiments=EXPERIMENTS):
    """The shares of experiments that are widened, and with a winner: by default and unchecked."""
    rng = np.random.default_rng(zlib.crc32(f"{case.model}{case.data}{case.rows}".encode()))
    arm = np.arange(2 * experiments * case.rows) // case.rows
    table = {"test": arm // 2, "arm": arm % 2, **case.draw(rng, arm.size)}
    post = eb.fit(f"y ~ {case.model}", table, by=["test", "arm"], **case.options)
    checked, plain = (
        post.comparison(within="test", better="higher", dispersion=x) for x in ("check", "model")
    )
    notes = checked.table()["note"].fill_null("").str.contains("widened").to_numpy()
    winners = (np.mean([key is not None for key in x.winner]) for x in (checked, plain))
    return notes.reshape(-1, 2).any(axis=1).mean(), *winners


def section():
    lines = [
        "## False winners",
        "",
        f"Each line is {EXPERIMENTS:,} seeded A/A tests: two arms drawn from one distribution. At",
        "the default level about 5% should name a winner, give or take 0.5 points of simulation",
        "error. The last column takes the model at its word.",
        "",
        '| Model | Generated rows | Rows an arm | Widened | Winners | With `dispersion="model"` |',
        "| --- | --- | --: | --: | --: | --: |",
    ]
    for case in CASES:
        shares = " | ".join(f"{x:.1%}" for x in rates(case))
        data = ("as modelled: " if case.follows_model else "misfit: ") + case.data
        lines.append(f"| `{case.model}` | {data} | {case.rows:,} | {shares} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(section())
