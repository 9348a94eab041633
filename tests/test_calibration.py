"""A quick part of benchmarks/calibration.py."""

import importlib
from pathlib import Path

import pytest

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    calibration = importlib.import_module("calibration")
    populations = importlib.import_module("calibration_populations")
    false_winners = importlib.import_module("false_winners")

CLOSED = calibration.CLOSED
# A false alarm in 1% of seeds, over fewer than 1,000 tests.
THRESHOLD = 1e-5
SIZES = {CLOSED: (2000, 200), calibration.ONE_UNKNOWN: (100, 0)}


def least_p_value(case, *fit):
    found = calibration.positions(case, *SIZES[calibration.kind_of(case)], *fit)
    return min(p for check in calibration.p_values(found) for p in check)


def is_quick(case):
    return isinstance(case.model, str) and calibration.kind_of(case) in SIZES


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", list(filter(is_quick, calibration.CASES)), ids=lambda x: f"{x.label}, {x.route}"
)
def test_the_truth_falls_uniformly_in_the_posterior(case):
    assert least_p_value(case) > THRESHOLD


@pytest.mark.slow
@pytest.mark.parametrize("case", populations.CASES[2:4], ids=lambda x: x.population)
def test_the_truth_falls_uniformly_in_a_hierarchical_posterior(case):
    assert min(map(calibration.p_value, populations.positions(case, 40))) > THRESHOLD


@pytest.mark.parametrize(
    "name", ["the prior returned", "Beta(3, 6) for Beta(3, 5)", "censoring ignored"]
)
def test_a_wrong_posterior_is_caught(name):
    fault = next(x for x in calibration.FAULTS if x.name == name)
    assert least_p_value(fault.case, fault.fit) < THRESHOLD


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [x for x in false_winners.CASES if x.rows >= 50], ids=lambda x: f"{x.model}, {x.data}"
)
def test_equal_arms_seldom_have_a_winner(case):
    widened, winners, _ = false_winners.rates(case, experiments=400)
    # 5% is within three standard errors of these.
    assert 0.017 < winners < 0.09
    assert widened < 0.025 or not case.follows_model
