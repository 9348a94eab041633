"""Draws for ArviZ."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb

# ArviZ 0.x announces its next version on import.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")

_RNG = np.random.default_rng(0)
DATA = {
    "arm": ["b", "a"] * 20,
    "draw": [1, 1, 2, 2] * 10,
    "x": _RNG.normal(size=40),
    "y": _RNG.normal(3, size=40),
    "colour": _RNG.choice(["red", "green", "blue"], 40),
}


@pytest.fixture
def arviz():
    return pytest.importorskip("arviz")


def test_groups_are_a_labelled_coordinate(arviz):
    post = eb.fit("y ~ Normal(mu, sigma)", DATA, by="arm")
    exported = post.to_arviz(2000, rng=1)
    assert dict(exported.posterior.sizes) == {"chain": 1, "draw": 2000, "arm": 2}
    assert_array_equal(exported.posterior["sigma"][0], post.sample(2000, rng=1)["sigma"])
    means = arviz.summary(exported, kind="stats")["mean"]
    assert_allclose(means[["mu[a]", "mu[b]"]].astype(float), post["mu"].mean(), atol=0.03)


@pytest.mark.parametrize(
    ("model", "by", "row"),
    [
        ("colour ~ Categorical(p)", "arm", "p[a, red]"),
        ("colour ~ Categorical(p)", None, "p[green]"),
        ("(x, y) ~ MultivariateNormal(mu, C)", "arm", "C[b, x, y]"),
        ("(x, y) ~ MultivariateNormal(mu, C)", None, "mu[y]"),
        ("y ~ Normal(a + b * x, s)", ["arm", "draw"], "b[a, 2]"),
        ("y ~ Normal(mu, 1)", "draw", "mu[2]"),
    ],
)
def test_every_element_is_named_in_the_summary(arviz, model, by, row):
    assert row in arviz.summary(eb.fit(model, DATA, by=by).to_arviz(50, rng=1)).index


def test_refusals(monkeypatch):
    post = eb.fit("y ~ Normal(mu, 1)", DATA)
    with pytest.raises(eb.ModelError, match="at least 1"):
        post.to_arviz(0)
    with pytest.raises(eb.ModelError, match="Rename"):
        eb.fit("y ~ Normal(chain, 1)", DATA).to_arviz()
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(eb.ExactBayesError, match=r'pip install "exactbayes\[arviz\]"'):
        post.to_arviz()
