import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import special

import exactbayes as eb
from exactbayes.formulas.support import Support
from exactbayes.symbolic.jeffreys.lazy_table import LazyTable
from exactbayes.symbolic.jeffreys.recognition import recognised_ratio

P = "(0, inf)"
KUMARASWAMY = "a*b*x**(a - 1)*(1 - x**a)**(b - 1)", "(0, 1)", {"a": P, "b": P}
GOMPERTZ = "a*b*exp(b*x)*exp(-a*(exp(b*x) - 1))", P, {"a": P, "b": P}


@pytest.mark.parametrize("family", [KUMARASWAMY, GOMPERTZ])
def test_the_independence_prior_needs_only_the_shape_s_own_closed_form(family):
    assert eb.derive(*family).independence_jeffreys.formula == 1 / sp.prod(sp.symbols("a b"))


def test_a_tabulated_prior_is_the_root_of_the_determinant():
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.uniform(-3, 3, 300)), rng.uniform(2.5, 15, 300)
    # x**a is Beta(1, b), whose log moments are polygamma functions.
    gap = special.psi(b) - special.psi(2)
    own = 1 + b / (b - 2) * (gap**2 - special.polygamma(1, b) + special.polygamma(1, 2))
    shared = (special.psi(b + 1) - special.psi(2)) / (b - 1)
    found = eb.derive(*KUMARASWAMY).jeffreys.log_kernel({"a": a, "b": b})
    assert_allclose(found, np.log(own / b**2 - shared**2) / 2 - np.log(a), atol=1e-8)


def test_a_table_follows_a_kink_and_a_pole_and_keeps_what_is_unknown():
    def function(x):
        return np.where(x < 1e9, np.abs(x - 2) ** 0.5 / (1 + x) + np.log(np.abs(x - 50)), np.nan)

    x = np.geomspace(1e-305, 1e305, 5000)
    assert_allclose(LazyTable(function, Support(0, np.inf))(x), function(x), atol=1e-9)


def test_noise_is_not_recognised_as_a_ratio_with_huge_coefficients():
    x = np.linspace(0.6, 4.6, 16)
    values = 1 / (x**2 + 1e-9 * (x**3 + 1))
    assert recognised_ratio("x", x, values, values) is None
