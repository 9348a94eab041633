"""No number from an improper posterior, and no finite value for an infinite moment."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import exactbayes as eb

CASES = json.loads((Path(__file__).parents[1] / "cases" / "propriety.json").read_text())
LINE, POSITIVE = "(-inf, inf)", "(0, inf)"


@pytest.mark.parametrize("hidden", [False, True], ids=["as given", "by quadrature"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_cases(case, hidden):
    family, name = (
        eb.derive(case["density"], x=case["x"], params=case["params"]),
        [*case["params"]][-1],
    )
    prior = case["prior"] + f" * (1 + {name}**2) / ({name}**2 + 1)" * hidden
    post = eb.fit(family, {"x": case["data"]}, prior)
    assert post.is_proper is case["proper"]
    for name, mean in case["mean"].items():
        if not case["proper"]:
            with pytest.raises(eb.ImproperPosteriorError, match="infinite"):
                post[name]
        elif mean is None:
            assert not np.isfinite(post[name].mean())
        else:
            assert_allclose(post[name].mean(), mean, rtol=1e-9)


@settings(max_examples=40)
@given(
    st.sampled_from([0, 1, 2]),
    st.sampled_from([-0.5, -0.01, -1e-4, 0, 1e-4, 0.01, 0.5]),
    st.floats(-8, 8),
)
def test_a_power_tail_on_either_side_of_each_edge(order, margin, scale):
    """The posterior falls like m**-(1 + order + margin), so moments up to `order` need a margin."""
    prior = f"(1 + m)**{-order - margin}"
    post = eb.fit("y ~ Exponential(scale=m)", {"y": [10**scale]}, prior)
    assert post.is_proper == (order + margin > 0)
    if post.is_proper:
        assert np.isfinite([post["m"].mean(), post["m"].variance()]).tolist() == [
            order + margin > k for k in (1, 2)
        ]


@pytest.mark.parametrize(
    ("model", "y", "prior", "reason"),
    [
        ("y ~ Exponential(scale=t)", [2], "(1+t)/(2+t)", "behaves like 1/t as t → ∞"),
        ("y ~ Exponential(scale=t)", [2], "1/log(2+t)", "as t → ∞"),
        ("y ~ Exponential(scale=t)", [2], "exp(t/1e30) + 1", "does not fall off as t → ∞"),
        ("y ~ Poisson(t)", [0], "(1+t)/t**1.5", r"behaves like t\*\*-1.5 as t → 0"),
        ("y ~ Bernoulli(t)", [1], "(1+t)/(1-t)", "as t → 1"),
        ("y ~ Normal(t, 1)", [30], "1/abs(t - 0.3)", r"behaves like 1/\|t - 0.3\| as t → 0.3"),
        ("y ~ Normal(t, 1)", [5], "1/t**2", "as t → 0"),
        ("y ~ Normal(t, 1)", [5], "cosh(t**2)", "does not fall off"),
        ("y ~ Weibull(k, scale=s)", [2], None, "infinite"),
        ("y ~ Weibull(k, scale=s)", [2, 2, 2], None, "infinite"),
        ("y ~ Weibull(k, scale=s)", [1, 2, 3, 5, 8], "flat", "as s → ∞"),
        ("y ~ Weibull(k, scale=2)", [2, 2], None, "as k → ∞"),
        ("y ~ Gamma(k, rate=r)", [2], None, "infinite"),
        ("y ~ Gamma(k, rate=r)", [0.7, 0.7, 0.7], None, "infinite"),
        ("y ~ Normal(m, s)", [1e9] * 3, {"m": eb.StudentT(3, 1e9), "s": eb.Gamma(1)}, "infinite"),
        ("y ~ Normal(m, s)", [1], {"m": eb.Normal(), "s": "1/s"}, "as m → 1|like 1/s as s → 0"),
    ],
)
def test_an_improper_posterior_says_how(model, y, prior, reason):
    post = eb.fit(model, {"y": y}, prior)
    assert post.is_proper is False
    with pytest.raises(eb.ImproperPosteriorError, match=reason):
        post.summary()


def test_logarithms_in_a_tail():
    post = eb.fit("y ~ Exponential(scale=t)", {"y": [2]}, "1/log(2+t)**3")
    assert (post.is_proper, post["t"].mean()) == (True, np.inf)
    with pytest.raises(eb.AccuracyError, match="could not be decided"):
        eb.fit("y ~ Exponential(scale=t)", {"y": [2]}, "1/log(2+t)**1.02").summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x", "proper"),
    [
        ([1], False),
        ([1, 3], True),
        ([1, 1, 3], False),
        ([1, 1, 3, 4, 6], True),
        ([1, 1, 1, 3, 4], False),
    ],
)
def test_ties_in_a_cauchy_sample(x, proper):
    """Under 1/s, the mass is infinite once a value makes up (n + 1) / 2 of the n rows."""
    family = eb.derive("s/(pi*(s**2+(x-m)**2))", x=LINE, params={"m": LINE, "s": POSITIVE})
    assert eb.fit(family, {"x": x}, "1/s").is_proper is proper


@pytest.mark.parametrize("prior", ["(m > -1e6)", "(m > -1e6) * (m < 1e6)", "(abs(m) < 1e12)"])
def test_a_prior_that_ends_far_from_the_rows_is_as_good_as_flat(prior):
    found = eb.fit("y ~ Normal(m, 2)", {"y": [1, 2, 5, 3]}, prior)["m"]
    assert found.interval() == pytest.approx(eb.Normal(2.75, 1).interval(), rel=1e-8)


def test_a_pole_far_from_the_rows_is_not_taken_for_an_end():
    with pytest.raises((eb.AccuracyError, eb.ImproperPosteriorError)):
        eb.fit("y ~ Normal(m, 2)", {"y": [1, 2, 5, 3]}, "(m > -1e7) / (m + 1e7)")["m"]


def test_a_kink_far_from_the_rows_changes_nothing():
    near = "1/(1 + s**2)", "(abs(m) < 900)"
    kinked, smooth = (
        eb.fit("y ~ Normal(m, s)", {"y": [1, 2, 5, 3]}, {"m": prior, "s": near[0]})["m"].median()
        for prior in ("exp(-abs(m - 1000)/500)", f"exp(m/500) * {near[1]}")
    )
    assert kinked == pytest.approx(smooth, rel=1e-8)
