import numpy as np
import pytest

import exactbayes as eb

ROWS = {"k": [3, 1, 4, 1, 5, 9], "t": [2.5, 0.5, 3.1, 1.9, 4.4, 2.2], "g": list("ababab")}


@pytest.mark.parametrize(
    ("model", "prior"),
    [
        ("k ~ Binomial(10, p)", "Beta(2, 3)"),
        ("k ~ Binomial(1000000, p)", "Beta(2, 3)"),
        ("k ~ Poisson(r * t)", "Gamma(2, rate=3)"),
        ("t ~ Normal(m, variance=v)", "NormalInverseGamma(mu=0, kappa=1, shape=3, scale=2)"),
        ("t ~ Normal(m, 1)", "StudentT(3)"),
        ("t ~ Weibull(a, scale=2)", "Gamma(2, rate=1)"),
    ],
)
def test_discounting_is_weighting_the_old_rows(model, prior):
    found = eb.fit(model, ROWS, prior, by="g").discount(0.3).update(ROWS)
    weighted = {name: x * 2 for name, x in ROWS.items()} | {"w": [0.3] * 6 + [1] * 6}
    expected = eb.fit(model, weighted, prior, by="g", weights="w")
    assert found.log_evidence() == pytest.approx(expected.log_evidence(), rel=1e-9)
    for name in found:
        assert np.allclose(found[name].interval(), expected[name].interval(), rtol=1e-8, atol=0)


def test_a_power_prior_by_hand():
    post = eb.fit("k ~ Binomial(10, p)", ROWS, "Beta(1, 1)")
    assert post.discount(0.5)["p"] == eb.Beta(1 + 23 / 2, 1 + 37 / 2)
    assert post["p"] == eb.Beta(24, 38)


@pytest.mark.parametrize("model", ["t ~ Weibull(a, scale=2)", "t ~ Exponential(a)"])
def test_a_factor_of_zero_leaves_the_prior(model):
    post = eb.fit(model, ROWS, "Gamma(2, rate=1)").discount(0)
    assert post["a"].mean() == pytest.approx(2)


@pytest.mark.parametrize("factor", [-0.1, 1.5, float("nan"), [0.5, 0.5], "half"])
def test_a_bad_factor_is_refused(factor):
    with pytest.raises(eb.ModelError, match="factor"):
        eb.fit("k ~ Poisson(r)", ROWS).discount(factor)
