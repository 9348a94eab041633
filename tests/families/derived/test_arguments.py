"""What `derive` accepts and refuses."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

P, R = "(0, inf)", "(-inf, inf)"


@pytest.mark.parametrize(
    ("density", "x", "params"),
    [
        ("exp(-x/s)/s", "(0, 100)", {"s": P}),
        ("exp(-x/s)/s", "(0, 1e7)", {"s": P}),
        ("exp(-x/s)/s", "(1e-12, inf)", {"s": P}),
        ("exp(-(x-m)**2/2)/sqrt(2*pi)", "(-1000, 1000)", {"m": R}),
        ("r**x*exp(-r)/factorial(x)", "0..200", {"r": P}),
    ],
)
def test_a_total_that_is_1_only_for_moderate_values_is_refused(density, x, params):
    with pytest.raises(eb.ModelError, match="total must be 1"):
        eb.derive(density, x, params)


@pytest.mark.parametrize("prior", [None, "LogNormal(0, 40)"])
def test_the_total_is_checked_where_the_posterior_lies(prior):
    family = eb.derive("exp(-x/s)/s", "(0, 1e14)", {"s": P})
    rows = {"x": [1.0, 2.0, 3.0, 1e13, 3e13, 6e13], "g": list("aaabbb")}
    assert eb.fit(family, {"x": [1.0, 2.0, 3.0]}, prior)["s"].median() < 10
    with pytest.raises(eb.ModelError, match="where the posterior lies"):
        eb.fit(family, rows, prior, by="g").summary()


def test_a_constant_may_equal_a_closed_end(tmp_path):
    arguments = "(s+b)**x*exp(-s-b)/factorial(x)", "0..inf", {"s": P}
    family, rows = eb.derive(*arguments, {"b": "[0, inf)"}), {"x": [91], "b": [0]}
    for known in ({"b": 0}, None):
        eb.fit(family, rows, "flat", known=known).save(tmp_path / "post.json")
        post = eb.load(tmp_path / "post.json").update(rows)
        assert post["s"].median() == pytest.approx(stats.gamma(183, 0, 0.5).median(), rel=1e-9)
    assert family.fisher_information(s=2, b=0) == pytest.approx(0.5)
    with pytest.raises(eb.DataError, match="above 0"):
        eb.fit(eb.derive(*arguments, {"b": P}), rows, "flat")


@pytest.mark.slow
def test_a_zero_inflated_poisson_is_an_exponential_family():
    params = {"w": "(0, 1)", "r": P}
    for zero in ("(x==0)", "0**x", "(x<1)"):
        family = eb.derive(f"w*{zero}+(1-w)*r**x*exp(-r)/factorial(x)", "0..inf", params)
        assert len(family.exponential_family.t) == 2


def test_giving_up_is_told_from_there_being_none():
    cauchy = eb.derive("t ~ Cauchy(m, s)")
    assert (cauchy.exponential_family, cauchy.gave_up) == (None, False)
    disguised = eb.derive("r*(1 - tanh(r*x/2))/(1 + tanh(r*x/2))", P, {"r": P})
    assert (disguised.exponential_family, disguised.gave_up) == (None, True)


ROWS = {"t": [0.8, 2.0, 3.5], "k": [1, 4, 2], "n": [5, 6, 9]}


@pytest.mark.parametrize(
    ("model", "options", "columns"),
    [
        ("t ~ Weibull(shape=a, scale=s)", {}, ("t",)),
        ("k ~ Binomial(n, p)", {}, ("k", "n")),
        ("k ~ Poisson(rate * t)", {"constants": {"t": P}}, ("k", "t")),
        ("log(t) ~ Normal(mu, s)", {}, ("t",)),
        ("k ~ Binomial(n, logistic(z))", {}, ("k", "n")),
    ],
)
def test_a_model_is_derived_and_fits_as_it_does_itself(model, options, columns, tmp_path):
    family = eb.derive(model, **options)
    assert family.columns == columns
    assert "Fisher information" in str(family)
    eb.fit(family, ROWS).save(tmp_path / "post.json")
    post, twin = eb.load(tmp_path / "post.json"), eb.fit(model, ROWS)
    assert np.allclose(*([x[name].median() for name in twin] for x in (post, twin)), rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("k ~ Poisson(rate * t)", {}, "list each column in constants"),
        ("k ~ Poisson(rate)", {"x": "0..9"}, "Leave x out"),
        ("k ~ Poisson(rate)", {"constants": {"t": P}}, "lacks"),
        ("[a, b] ~ Exponential(r)", {}, "whole row"),
    ],
)
def test_a_model_that_cannot_be_derived(model, options, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.derive(model, **options)


@pytest.mark.slow
def test_a_fit_does_not_load_sympy():
    code = """import sys, exactbayes as eb
P = "(0, inf)"
lomax = eb.derive("a/s*(1+x/s)**(-a-1)", P, {"a": P, "s": P})
eb.fit(lomax, {"x": [1, 2, 9, 4], "seen": [1, 1, 0, 1]}, observed="seen")
sys.exit("sympy" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
