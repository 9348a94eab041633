"""The default priors for two unknowns, with a quick part of benchmarks/default_coverage.py."""

import importlib
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import read_support
from exactbayes.inference.notation import bind_model
from exactbayes.integration.formula_kernel import formula_kernel
from exactbayes.integration.transforms import Point

ROOT = Path(__file__).parents[2]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("default_coverage")

X = np.array([0.4, 0.22, 0.13, 0.7, 0.27, 0.9])
GAMMA, BETA = "x ~ Gamma(a, rate=b)", "x ~ Beta(a, b)"
CHANGED = [GAMMA, "x ~ Gamma(a, scale=b)", "x ~ InverseGamma(a, scale=b)", BETA]


def label(case):
    return f"{case.model}, {case.prior}"


def default(model):
    return bind_model(model, ("x",)).default_prior()[0]


def coverage_at_three_rows(case):
    """It has a standard error of 0.5, and `fit` agrees with the grid that found it."""
    truth = case.truths[-1]
    x = benchmark.draw(case, truth, 3, 2000, np.random.default_rng(0))
    cdfs = benchmark.on_grid(case, truth, x)
    assert_allclose(benchmark.fitted(case, truth, x[:3]), cdfs[:, :3], atol=benchmark.AGREEMENT)
    return benchmark.coverage(cdfs)


@pytest.mark.slow
@pytest.mark.parametrize("case", benchmark.DEFAULTS, ids=label)
def test_a_default_covers(case):
    assert_allclose(coverage_at_three_rows(case), 95, atol=2)


@pytest.mark.parametrize("case", benchmark.RIVALS, ids=label)
def test_a_jeffreys_prior_for_a_shape_does_not(case):
    assert np.all(coverage_at_three_rows(case) < 91)


def test_the_page_lists_each_case():
    page = (ROOT / "docs" / "defaults.md").read_text(encoding="utf-8")
    assert [case.model for case in benchmark.DEFAULTS if f"| `{case.model}` |" not in page] == []


@pytest.mark.parametrize("shape", [0.01, 1, 1e3, 1e5, 1e8])
def test_a_gamma_shape_against_its_marginal(shape):
    n = 12
    x = stats.gamma(shape).ppf((np.arange(n) + 0.5) / n)
    post = eb.fit(GAMMA, {"x": x})
    with mp.workdps(40):
        logs = mp.fsum(map(mp.log, x)) - n * mp.log(mp.fsum(x))
        k = [shape * mp.exp(u) for u in np.arange(-7, 3, 0.1)]
        mass = [
            mp.sqrt(mp.psi(1, k) - 1 / k)
            * k
            * mp.gamma(n * k)
            / mp.gamma(k) ** n
            * mp.exp(k * logs)
            for k in k
        ]
        mean = float(mp.fdot(k, mass) / mp.fsum(mass))
    # The likelihood's own rounding grows with the shape, under any prior.
    tolerance = 1e-9 + 2e-14 * shape
    assert_allclose([post["a"].mean(), post["b"].mean() * x.mean()], mean, rtol=tolerance)


@pytest.mark.parametrize(
    ("model", "dist", "seen"),
    [
        (GAMMA, lambda a, b: stats.gamma(a, scale=1 / b), None),
        (GAMMA, lambda a, b: stats.gamma(a, scale=1 / b), [1, 1, 1, 0, 1, 1]),
        ("x ~ Gamma(a, scale=3 * b)", lambda a, b: stats.gamma(a, scale=3 * b), None),
        ("x ~ Gamma(a, scale=b)", lambda a, b: stats.gamma(a, scale=b), [1, 0, 1, 1, 1, 1]),
        ("x ~ InverseGamma(a, scale=b)", lambda a, b: stats.invgamma(a, scale=b), None),
    ],
)
def test_the_reference_prior_against_a_grid(model, dist, seen):
    x, events = np.tile(X, 3), np.tile(seen or [1] * 6, 3)
    a, b = map(np.exp, np.ogrid[-5:3.5:0.08, -30:30:0.08])
    rows = dist(a, b)
    with np.errstate(divide="ignore"):
        logs = [rows.logpdf(t) if e else np.log(rows.sf(t)) for t, e in zip(x, events, strict=True)]
    mass = np.exp(sum(logs)) * a * np.sqrt(special.polygamma(1, a) - 1 / a)
    post = eb.fit(model, {"x": x, "seen": events}, observed=seen and "seen")
    assert_allclose(post["a"].mean(), np.sum(mass * a) / mass.sum(), rtol=1e-8)
    assert "Prior:   reference, " in post.describe()


def test_the_beta_default_meets_the_matching_equation():
    """Peers's condition for a + b: the prior times I⁻¹g / √(gᵀI⁻¹g) has no divergence."""

    def flow(a, b, axis):
        information = mp.diag([mp.psi(1, a), mp.psi(1, b)]) - mp.psi(1, a + b) * mp.ones(2)
        direction = mp.lu_solve(information, mp.ones(2, 1))
        at = {"a": np.float64(a), "b": np.float64(b)}
        prior = float(evaluate_in_logs(default(BETA), at).value)
        return float(prior * direction[axis] / mp.sqrt(sum(direction)))

    h = 1e-5
    for a, b in (0.3, 0.8), (2.0, 5.0), (9.0, 0.6):
        along_a = flow(a + h, b, 0) - flow(a - h, b, 0)
        along_b = flow(a, b + h, 1) - flow(a, b - h, 1)
        assert_allclose((along_a + along_b) / (2 * h), 0, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("model", [GAMMA, BETA])
@pytest.mark.parametrize("log_a", [-800, -140, -20, 0.3, 18, 40, 150, 800])
@pytest.mark.parametrize("log_b", [-900, -3, 2.5, 45, 760])
def test_a_default_does_not_cancel_or_overflow(model, log_a, log_b):
    def trigamma(x):
        """mpmath's is slow at this precision. Beyond 1e15 the series leaves out under 1e-90."""
        if x < 1e15:
            return 1 / x**2 + mp.zeta(2, 1 + x)
        return 1 / x + 1 / (2 * x**2) + 1 / (6 * x**3) - 1 / (30 * x**5)

    with mp.workdps(60 + abs(log_a) + abs(log_b)):
        a, b = mp.exp(log_a), mp.exp(log_b)
        square = (trigamma(a) - 1 / a) / b**2
        if model == BETA:
            either = trigamma(a) + trigamma(b)
            square = either * (trigamma(a) * trigamma(b) - trigamma(a + b) * either)
        expected = float(mp.log(square) / 2)
    logs = {"a": np.array([log_a], float), "b": np.array([log_b], float)}
    kernel = formula_kernel(default(model), tuple((x, read_support("(0, inf)")) for x in logs))
    with np.errstate(all="ignore"):
        at = {k: Point(np.exp(x), x, 0 * x, np.exp(x)).take(None) for k, x in logs.items()}
        found = kernel.log(at, np.zeros(1, int), is_checked=False).log[0]
        wide = {k: np.exp(x.astype(np.longdouble)) for k, x in logs.items()}
        plain = evaluate_in_logs(default(model), wide).log
    assert_allclose(found, expected, rtol=1e-14, atol=1e-12)
    # This evaluator takes a lone polygamma as floats give it.
    if max(abs(log_a), abs(log_b)) < 300:
        assert_allclose(plain.astype(float), expected, rtol=1e-14, atol=1e-12)


def test_the_difference_is_taken_as_written_below_zero():
    with np.errstate(all="ignore"):
        found = evaluate_in_logs(parse_formula("polygamma(1, x) - 1/x"), {"x": np.array([-0.5, 2])})
    assert_allclose(found.value.astype(float), [np.pi**2 / 2 + 6, np.pi**2 / 6 - 1.5], rtol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("model", CHANGED)
def test_it_takes_two_distinct_rows(model):
    table = {"x": [0.3, 0.7, 0.7, 0.7, 0.2, 0.6], "g": list("abbbcc")}
    assert eb.fit(model, table, by="g").is_proper.tolist() == [False, False, True]


@pytest.mark.parametrize("model", CHANGED)
def test_a_default_can_be_given_back_and_saved(model, tmp_path):
    post = eb.fit(model, {"x": X})
    post.save(tmp_path / "post.json")
    for other in eb.fit(model, {"x": X}, post.prior), eb.load(tmp_path / "post.json"):
        assert_allclose(other["a"].interval(), post["a"].interval(), rtol=1e-12)
        assert post.merge(other).statistics["n"] == 2 * X.size


@pytest.mark.parametrize(
    ("model", "prior", "formula"),
    [
        (GAMMA, "jeffreys", "sqrt(a * polygamma(1, a) - 1) / b"),
        (GAMMA, "independence-jeffreys", "sqrt(polygamma(1, a)) / b"),
        ("x ~ InverseGamma(a, scale=b)", "independence-jeffreys", "sqrt(polygamma(1, a)) / b"),
        ("x ~ Gamma(a, rate=2)", None, "sqrt(polygamma(1, a))"),
        ("x ~ InverseGamma(a, scale=2)", None, "sqrt(polygamma(1, a))"),
    ],
)
def test_the_named_rules_and_a_lone_shape_are_jeffreys(model, prior, formula):
    assert eb.fit(model, {"x": X}, prior).prior == eb.ImproperPrior(formula)
