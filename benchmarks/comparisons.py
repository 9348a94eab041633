"""Comparisons beside bayesian-testing, which simulates 20,000 draws of each arm."""

import numpy as np
from bayesian_testing.experiments import BinaryDataTest
from harness import Race

import exactbayes as eb

MODEL = "orders ~ Binomial(visitors, p)"


def _experiments(seed, count, arms, fewest=1_000, is_rare=False):
    rng = np.random.default_rng(seed)
    visitors = (fewest * 100 ** rng.random((count, 1)) * rng.uniform(1, 1.1, (count, arms))).round()
    rates = rng.uniform(0.01, 0.2, (count, 1)) * rng.uniform(0.9, 1.1, (count, arms))
    if is_rare:
        visitors, rates = rng.integers(1_000, 10_000, (count, arms)), 5e-4
    return {
        "experiment": np.arange(count).repeat(arms),
        "arm": np.tile(np.arange(arms), count),
        "visitors": visitors.astype(int).ravel(),
        "orders": rng.binomial(visitors.astype(int), rates).ravel(),
    }


def _simulated(table, arms):
    best = []
    for start in range(0, len(table["arm"]), arms):
        test = BinaryDataTest()
        for k in range(start, start + arms):
            test.add_variant_data_agg(str(k), int(table["visitors"][k]), int(table["orders"][k]))
        best += [row["prob_being_best"] for row in test.evaluate(seed=1)]
    return best


def _race(work, target, count, arms, calls, fewest=1_000, is_rare=False, **options):
    tables = [_experiments(seed, count, arms, fewest, is_rare) for seed in range(10)]
    by, within = (["experiment", "arm"], "experiment") if count > 1 else ("arm", None)

    def ours(k):
        return eb.fit(MODEL, tables[k], by=by).compare(within=within, **options)["prob_best"]

    # Simulation is good to about 0.01, so the answers are compared from a floor of 1.
    return Race(
        work,
        "bayesian-testing",
        target,
        ours,
        lambda k: _simulated(tables[k], arms),
        tolerance=0.02,
        rounds=9 if count * arms < 1000 else 3,
        calls=calls,
        view=lambda best: 1 + np.asarray(best),
    )


def races():
    yield _race("Three arms: fit, P(best) and loss", 8, 1, 3, 20)
    yield _race("The same with a baseline and its intervals", None, 1, 3, 20, baseline=0)
    yield _race("Three arms of 20 to 2,000 visitors", 3, 1, 3, 20, fewest=20)
    yield _race("1,000 two-arm experiments", 20, 1000, 2, 1)
    yield _race("The same with a baseline and its intervals", None, 1000, 2, 1, baseline=0)
    yield _race("1,000 arms", 2, 1, 1000, 1)
    yield _race("1,000 rare-event arms with a baseline", 5, 1, 1000, 1, is_rare=True, baseline=0)
