"""A distribution registers itself, and from then on its names are in users' files."""

from typing import ClassVar

import pytest

import exactbayes as eb
from exactbayes.distributions import NAMED, batch
from exactbayes.numerics.domains import REAL

# Never change or remove an entry. Add a new distribution's when it is released.
RELEASED = {
    "Beta": "a b",
    "BetaBinomial": "n a b",
    "BetaGeometric": "a b",
    "BetaNegativeBinomial": "r a b",
    "BetaPrime": "a b scale",
    "Dirichlet": "alpha",
    "DirichletMultinomial": "n alpha",
    "DoubleLomax": "shape loc scale",
    "DoublePareto": "below above scale",
    "Gamma": "shape rate",
    "GammaPoisson": "shape rate",
    "InverseGamma": "shape scale",
    "InverseWishart": "df scale",
    "LogGamma": "shape rate power",
    "LogNormal": "mu sigma",
    "LogStudentT": "df loc scale",
    "LogitBeta": "a b",
    "MultivariateNormal": "mu cov",
    "MultivariateNormalInverseGamma": "mu cov shape scale",
    "MultivariateT": "df loc scale",
    "Normal": "mu sigma",
    "NormalInverseGamma": "mu kappa shape scale",
    "NormalInverseWishart": "mu kappa df scale",
    "Pareto": "shape minimum",
    "PowerBetaPrime": "a b scale power",
    "PowerGamma": "shape rate power",
    "PowerLaw": "shape maximum",
    "RootInverseGamma": "shape scale",
    "ScaledBeta": "a b scale",
    "ShiftedBetaBinomial": "n a b start",
    "StudentT": "df loc scale",
    "VonMises": "mu kappa",
    "Wishart": "df scale",
}


def test_the_names_in_saved_files_are_fixed():
    assert {name: " ".join(NAMED[name].domains) for name in RELEASED} == RELEASED


def test_every_public_distribution_is_registered_and_the_reverse():
    public = {name: x for name in eb.__all__ if getattr(x := getattr(eb, name), "domains", None)}
    assert public == {name: x for name, x in NAMED.items() if name != "ScaledBeta"}


@pytest.fixture
def standard(monkeypatch):
    class Standard(eb.Normal):
        domains: ClassVar = {"mu": REAL}
        sigma = eb.Normal().sigma

        def __init__(self, mu):
            batch.Batch.__init__(self, mu)

    monkeypatch.setitem(NAMED, "Standard", None)
    return batch.named(Standard)


def test_a_declaration_is_enough_for_prior_text_and_saving(standard, tmp_path):
    eb.fit("y ~ Laplace(m, 1)", {"y": [0.5]}, "Standard(2)").save(tmp_path / "state.json")
    assert eb.load(tmp_path / "state.json").prior == standard(2)
