"""Writes the pictures in plots.md, from generated data: `python docs/pictures.py`."""

from pathlib import Path

import numpy as np

import exactbayes as eb


def figures():
    rng = np.random.default_rng(1)
    visits = rng.integers(40, 600, 14)
    shops = {
        "shop": [f"shop {k}" for k in range(1, 15)],
        "visits": visits,
        "sales": rng.binomial(visits, rng.beta(8, 40, 14)),
    }
    arms = {
        "arm": ["control", "banner", "video"],
        "sales": rng.binomial(4000, [0.05, 0.054, 0.064]),
    }
    by_arm = eb.fit("sales ~ Binomial(4000, p)", arms, by="arm")
    return {
        "posterior": eb.fit("wins ~ Binomial(20, p)", {"wins": [12]}, "Beta(6, 14)").plot(),
        "forest": eb.fit("sales ~ Binomial(visits, p)", shops, by="shop").plot(),
        "comparison": by_arm.comparison(baseline="control").plot(),
        "inversion": eb.Gamma(3, rate=1).plot("inversion"),
    }


if __name__ == "__main__":
    for name, figure in figures().items():
        figure.savefig(Path(__file__).with_name("pictures") / f"{name}.png", dpi=90)
