"""Each entry of the table against mpmath: its value, log, complement and derivative."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from exactbayes.formulas.derivatives import derivative
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import FUNCTIONS
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.parser import parse_formula, parse_own


def student_tail(df, t):
    both = mp.betainc(mp.mpf(df) / 2, 0.5, 0, df / (df + t * t), regularized=True)
    return both / 2 if t > 0 else 1 - both / 2


# A formula in x, its oracle, and points at which one tail or the other is far below the floats.
CHANCES = {
    "logistic(x)": (lambda x: 1 / (1 + mp.exp(-x)), [-900, -3, 0.4, 50, 900]),
    "normal_cdf(x)": (mp.ncdf, [-45, -3, 0.4, 9, 45]),
    "normaltail(x)": (lambda x: mp.ncdf(-x), [-45, 0.4, 45]),
    "studenttail(1, x)": (lambda x: student_tail(1, x), [-1e200, -2, 0, 1e-9, 3, 1e200]),
    "studenttail(300, x)": (lambda x: student_tail(300, x), [-300, -2, 0.1, 30, 300]),
    "gammatail(2.5, x)": (lambda x: mp.gammainc(2.5, x, regularized=True), [1e-200, 1e-9, 2, 900]),
    "gammacdf(400, x)": (lambda x: mp.gammainc(400, 0, x, regularized=True), [25, 380, 2000]),
    "betacdf(600, 3.5, x)": (lambda x: mp.betainc(600, 3.5, 0, x, True), [0.2, 0.99, 1 - 2**-40]),
    "betatail(2, 900, x)": (lambda x: mp.betainc(900, 2, 0, 1 - x, True), [1e-170, 1e-3, 0.7]),
}
ORACLES = {
    **{name: getattr(mp, name, None) for name in FUNCTIONS},
    "abs": abs,
    "min": min,
    "max": max,
    "logistic": CHANCES["logistic(x)"][0],
    "logit": lambda x: mp.log(x / (1 - x)),
    "normal_cdf": mp.ncdf,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_logs_and_derivatives(name):
    before = [] if FUNCTIONS[name].arity == 1 else [2]
    formula, at = parse_formula(f"{name}({'2, ' * len(before)}x)"), {"x": np.float64(0.7)}
    value = float(ORACLES[name](*before, mp.mpf(0.7)))
    slope = float(mp.diff(lambda x: ORACLES[name](*before, x), 0.7))
    assert_allclose(evaluate(formula, at), value, rtol=1e-14)
    assert_allclose(evaluate(derivative(formula, "x"), at), slope, rtol=1e-13)
    with np.errstate(all="ignore"):
        logs = (
            evaluate(LogWriter((), (), False).log(formula), at),
            evaluate_in_logs(formula, at).log,
        )
    assert_allclose(np.array(logs, float), np.log(abs(value)), rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("text", CHANCES)
def test_a_chance_and_its_complement_keep_their_digits_in_both_tails(text):
    oracle, points = CHANCES[text]
    with mp.workdps(700):
        values = [oracle(mp.mpf(x)) for x in points]
        wanted = [[float(mp.log(x)) for x in side] for side in (values, [1 - x for x in values])]
    for formula, logs in zip((text, f"1 - {text}"), wanted, strict=True):
        written = LogWriter((), (), False).log(parse_own(formula))
        with np.errstate(all="ignore"):
            found = evaluate(written, {"x": np.array(points, float)})
        # A log near 0 is the other tail, whose own log is only good to its rounding.
        assert_allclose(found, logs, rtol=1e-12, atol=1e-300)
