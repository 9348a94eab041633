"""Plans beside NumPy, which simulates 100,000 trials and decides each by a normal approximation."""

import numpy as np
from harness import Race
from scipy.special import ndtri

import exactbayes as eb

TRIALS, CONTROL, THRESHOLD = 100_000, 0.1, 0.95


def _plan(rate, looks=1):
    truth = {"control": CONTROL, "new": rate}
    rule = {"baseline": "control", "threshold": THRESHOLD, "looks": looks}
    return eb.plan("y ~ Bernoulli(p)", truth, "flat", **rule)


def _simulated(rate, n, looks, seed):
    rng = np.random.default_rng(seed)
    control, new, won = 0, 0, False
    for look in range(1, looks + 1):
        control = control + rng.binomial(n // looks, CONTROL, TRIALS)
        new = new + rng.binomial(n // looks, rate, TRIALS)
        size = n // looks * look + 2
        p, q = (control + 1) / size, (new + 1) / size
        won = won | (q - p > ndtri(THRESHOLD) * np.sqrt((p * (1 - p) + q * (1 - q)) / (size + 1)))
    return won.mean()


def _race(work, n, looks):
    return Race(
        work,
        "NumPy, 100,000 trials",
        2,
        lambda k: _plan(0.12 + k / 5000, looks).at(n).success,
        lambda k: _simulated(0.12 + k / 5000, n, looks, k),
        tolerance=0.02,
        rounds=9,
    )


def races():
    yield _race("Power at one look, 1,500 an arm", 1500, 1)
    yield _race("Power over 20 looks, 2,000 an arm", 2000, 20)
    yield Race(
        "A sample size near 1,000,000 an arm",
        "100 of those one-look simulations",
        1,
        lambda k: _plan(0.10105 + k / 1e6).sample_size(0.8),
        lambda k: _simulated(0.12, 1500, 1, k),
        tolerance=None,
        their_share=0.01,
    )
