"""The same answers from threads and from forked workers, once the parent has done the same."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import exactbayes as eb

# Enough to start thread pools, and alike for long enough that their first bytes settle nothing.
KEYS = [f"{k % 2}-a-long-common-start-{k}" for k in range(300_000)]

def work(_):
    post = eb.fit("y ~ Bernoulli(p)", {"g": KEYS, "y": np.arange(len(KEYS)) % 2}, by="g")
    draws = eb.from_density("x * exp(-x)", support=(0, np.inf)).sample(600_000, rng=1)
    best = eb.compare({"A": eb.Beta(3, 9), "B": eb.Beta(5, 7)})["prob_best"][0]
    return post.summary()["lower"][7], draws.sum(), best

with ThreadPoolExecutor(2) as threads:
    first, second = threads.map(work, range(2))
with multiprocessing.get_context("fork").Pool(1) as workers:
    assert first == second == workers.apply_async(work, [0]).get(60)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_threads_and_forked_workers_agree():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
