"""Write experiment.csv: a generated A/B/C test. No real visitors are in it."""

import csv
import random
from pathlib import Path

RATES = {"control": 0.10, "new_button": 0.12, "free_shipping": 0.16}

rng = random.Random(1)
with Path(__file__).with_name("experiment.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["variant", "converted", "minutes"])
    for _ in range(1200):
        variant = rng.choice(list(RATES))
        converted = rng.random() < RATES[variant]
        writer.writerow([variant, int(converted), round(rng.gauss(6 + 2 * converted, 1.5), 1)])
