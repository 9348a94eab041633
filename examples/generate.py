"""Writes the tables in this folder: `python examples/generate.py`.

They are all generated. No real visitor, machine or sensor is in them.
"""

import csv
import random
from pathlib import Path

import numpy as np


def experiment():
    rates = {"control": 0.10, "new_button": 0.12, "free_shipping": 0.16}
    rng = random.Random(1)
    yield "variant", "converted", "minutes"
    for _ in range(1200):
        variant = rng.choice(list(rates))
        converted = rng.random() < rates[variant]
        yield variant, int(converted), round(rng.gauss(6 + 2 * converted, 1.5), 1)


def shop():
    """The coupon brings more buyers who spend less, and the bundle brings larger orders."""
    arms = {"control": (0.10, 40), "coupon": (0.14, 27), "bundle": (0.10, 58)}
    rng = np.random.default_rng(1)
    yield "variant", "revenue"
    for variant in rng.choice(list(arms), 6000):
        rate, median = arms[variant]
        amount = round(rng.lognormal(np.log(median), 0.6), 2)
        yield variant, amount if rng.random() < rate else 0


def checkout():
    """The short form raises conversion from 10% to 12%, and leaves the size of an order alone."""
    rates = {"control": 0.10, "new": 0.12}
    rng = np.random.default_rng(1)
    yield "day", "variant", "converted", "revenue"
    for day in range(1, 15):
        for variant in rng.choice(list(rates), 800):
            converted = int(rng.random() < rates[variant])
            yield day, variant, converted, converted and round(rng.lognormal(3.7, 0.6), 2)


def segments():
    """The true rates are Beta(4, 76), and most segments are small."""
    rng = np.random.default_rng(1)
    views = np.ceil(rng.lognormal(3.5, 1.3, 10_000)).astype(int)
    clicks = rng.binomial(views, rng.beta(4, 76, len(views)))
    yield "segment", "views", "clicks"
    yield from zip(range(1, len(views) + 1), views, clicks, strict=True)


def pumps():
    """Lifetimes are Weibull with shape 2 and scale 30, and each is watched for 12 to 36 months."""
    rng = np.random.default_rng(1)
    yield "months", "failed"
    for life, watched in zip(30 * rng.weibull(2, 60), rng.uniform(12, 36, 60), strict=True):
        yield round(min(life, watched), 1), int(life <= watched)


def speeds():
    """Speeds of particles whose three velocity components are Normal(0, 2)."""
    rng = np.random.default_rng(1)
    yield ("x",)
    for velocity in rng.normal(0, 2, (25, 3)):
        yield (round(np.linalg.norm(velocity), 2),)


def sensors():
    """Three kinds of thermometer, each read twice in each of three tanks."""
    rng = np.random.default_rng(1)
    yield "tank", "sensor", "celsius", "error"
    for tank, truth in {"east": 21.0, "north": 21.6, "west": 20.2}.items():
        for sensor, error in {"infrared": 1.0, "thermocouple": 0.5, "platinum": 0.2}.items():
            for reading in rng.normal(truth, error, 2):
                yield tank, sensor, round(reading, 2), error


def renewals():
    """Customers on three plans. Every one of the few on the team plan renewed."""
    rng = np.random.default_rng(1)
    yield "plan", "visits", "tickets", "renewed"
    for plan, size, lift in (("basic", 180, 0.0), ("plus", 110, 0.8), ("team", 10, 9.0)):
        for visits, tickets in zip(
            rng.negative_binomial(3, 0.3, size), rng.poisson(1, size), strict=True
        ):
            odds = np.exp(-1 + 0.2 * visits - 0.5 * tickets + lift)
            yield plan, visits, tickets, int(rng.random() < odds / (1 + odds))


TABLES = [experiment, shop, checkout, segments, pumps, speeds, sensors, renewals]

if __name__ == "__main__":
    for table in TABLES:
        with Path(__file__).with_name(f"{table.__name__}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(table())
