"""Print the coverage table of docs/revenue.md: `python benchmarks/revenue_coverage.py`."""

import numpy as np
from scipy import special, stats

import exactbayes as eb

EXPERIMENTS, AT_ONCE = 2000, 500
BUYERS, CONVERSIONS = (10, 50, 500, 5000), (0.01, 0.5)
# The third arm converts this many times as often as the two identical ones.
RATIO = 1.2
AMOUNTS = {
    **{f"log-normal, σ {s}": stats.lognorm(s) for s in (0.5, 1, 1.5, 2)},
    **{f"gamma, shape {k}": stats.gamma(k) for k in (0.5, 2)},
    **{f"Pareto, shape {k}": stats.pareto(k) for k in (2.5, 3)},
    "three prices": stats.rv_discrete(values=([5, 20, 100], [0.7, 0.25, 0.05])),
}
NODES, WEIGHTS = special.roots_hermitenorm(24)


def posteriors(amounts, visitors, conversion, rng):
    """One arm of many experiments. Those with under two buyers are drawn again."""
    buyers = rng.binomial(visitors, conversion, 2 * AT_ONCE)
    buyers = buyers[buyers > 1][:AT_ONCE]
    runs, paid = np.arange(AT_ONCE), amounts.rvs(size=buyers.sum(), random_state=rng)
    rows = {
        "run": np.append(runs, np.repeat(runs, buyers)),
        "revenue": np.append(np.zeros(AT_ONCE), paid),
        "visitors": np.append(visitors - buyers, np.ones(paid.size)),
    }
    return eb.fit("revenue ~ Revenue(m)", rows, by="run", weights="visitors")["m"]


def covers(probability_below_truth):
    return np.abs(probability_below_truth - 0.5) < 0.475


def outcomes(amounts, buyers, conversion, rng):
    visitors, truth = round(buyers / conversion), conversion * amounts.mean()
    base, same, better = (posteriors(amounts, visitors, conversion * x, rng) for x in (1, 1, RATIO))
    points = base.icdf(special.ndtr(NODES)[:, None].clip(max=1 - 1e-16))
    weights = WEIGHTS / WEIGHTS.sum()
    lower, upper = base.interval()
    variance = (amounts.moment(2) * conversion - truth**2) / visitors
    return (
        covers(base.cdf(truth)),
        covers(weights @ better.cdf(points + (RATIO - 1) * truth)),
        covers(weights @ better.cdf(points * RATIO)),
        ~covers(weights @ same.cdf(points)),
        (upper - lower) / (2 * special.ndtri(0.975) * np.sqrt(variance)),
    )


def cells(amounts, buyers, conversion, rng):
    parts = [outcomes(amounts, buyers, conversion, rng) for _ in range(EXPERIMENTS // AT_ONCE)]
    *events, width = np.concatenate(parts, axis=1)
    return [*(f"{100 * x.mean():.1f}" for x in events), f"{np.median(width):.2f}"]


if __name__ == "__main__":
    rng = np.random.default_rng(2027)
    print("| Amounts | Buyers | Mean | Difference | Lift | False winner | Width |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, amounts in AMOUNTS.items():
        for buyers in BUYERS:
            each = [cells(amounts, buyers, conversion, rng) for conversion in CONVERSIONS]
            shown = " | ".join(" / ".join(pair) for pair in zip(*each, strict=True))
            print(f"| {name} | {buyers:,} | {shown} |", flush=True)
