"""Bounds hold every value that a formula takes in its box."""

import mpmath
import numpy as np
import pytest

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.intervals import Interval, enclose
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.variation import Variation, variation

FORMULAS = [
    "x*(1 - x) + y/x",
    "exp(-(x - y)**2) * sin(5*x) + cos(x*y)",
    "log(1 + x**2) - abs(y)**1.5 + tan(x)",
    "x**3 - 2*x*y + max(x, y) * (x > y)",
    "gamma(1 + x**2) * logistic(x - y) + normal_cdf(y) / cosh(x)",
    "tanh(x) * atan(y) - erf(x*y) + sqrt(x**2 + y**2)",
]


@pytest.mark.parametrize("text", FORMULAS)
@np.errstate(all="ignore")
def test_no_value_escapes_its_bounds(text):
    formula, rng = parse_formula(text), np.random.default_rng(0)
    low = rng.uniform(-3, 3, (2, 400, 1))
    width = 10 ** rng.uniform(-4, 0.5, low.shape)
    values = evaluate(formula, dict(zip("xy", low + width * rng.random((2, 400, 60)), strict=True)))
    box = {name: Interval(low[k], low[k] + width[k]) for k, name in enumerate("xy")}
    affine = {name: Variation.of_parameter(name, span, True) for name, span in box.items()}
    slack = 1e-12 * (1 + np.abs(values))
    for least, most in (enclose(formula, box, False), variation(formula, affine).range):
        assert np.all((values >= least - slack) & (values <= most + slack))
        assert np.median(most - least) < 1


def test_rounded_bounds_show_the_digits_that_cancel():
    x = 10.0 ** np.arange(0, 20)
    low, high = enclose(parse_formula("log((x + 1)/x)"), {"x": Interval(x, x)}, is_rounded=True)
    exact = np.array([float(mpmath.log1p(1 / mpmath.mpf(value))) for value in x])
    assert np.all((low <= exact) & (exact <= high))
    shares = (high - low) / exact
    assert shares[0] < 1e-14
    assert shares[-1] > 1
