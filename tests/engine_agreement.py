"""What every engine must share with a table in memory. A subclass gives the `lazy` fixture.

That is a function from an Arrow table to the engine's frame, in several pieces of which one is
empty where the engine allows. The fits in memory are checked by integration in test_contract.py.
"""

import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb

RNG, ROWS = np.random.default_rng(8), 60
COLUMNS = {
    "won": RNG.random(ROWS) < 0.4,
    "k": RNG.integers(0, 8, ROWS),
    "n": RNG.integers(8, 20, ROWS, np.int32),
    "huge": RNG.binomial(10**9, 0.3, ROWS),
    "t": RNG.uniform(0.1, 3, ROWS),
    "u": RNG.uniform(0.05, 0.95, ROWS),
    "y": RNG.normal(1, 2, ROWS),
    "w": RNG.integers(0, 6, ROWS) / 2,
    "g": RNG.choice(list("abc"), ROWS),
    "h": RNG.integers(0, 2, ROWS) * 1.5,
    "label": RNG.choice(list("xyz"), ROWS),
}
CLEAN = pa.table(COLUMNS)


def with_gaps(values):
    nulls, nans = RNG.random((2, ROWS)) < 0.03
    return pa.array(np.where(nans, np.nan, values) if values.dtype == float else values, mask=nulls)


GAPS = pa.table({name: with_gaps(values) for name, values in COLUMNS.items()})
MODELS = [
    "won ~ Bernoulli(p)",
    "k ~ Binomial(n, p)",
    "huge ~ Binomial(1e9, p)",
    "n ~ Geometric(p)",
    "k ~ NegativeBinomial(t, p)",
    "k ~ Hypergeometric(population=400, successes=K, draws=n)",
    "k ~ Poisson(r * t)",
    "huge ~ Poisson(r)",
    "t ~ Exponential(r)",
    "t ~ Gamma(shape=n, rate=r)",
    "t ~ Gamma(shape=a, rate=2)",
    "t ~ Weibull(shape=2, scale=s)",
    "t ~ HalfNormal(s)",
    "t ~ Rayleigh(s)",
    "t ~ Maxwell(s)",
    "t ~ InverseGamma(3, scale=s)",
    "t ~ InverseGaussian(1, a)",
    "t ~ Pareto(a, minimum=0.05)",
    "t ~ Uniform(0, top)",
    "u ~ Beta(a, 2)",
    "y ~ Laplace(0, s)",
    "t ~ VonMises(mu, 2)",
    "t ~ VonMises(mu, n)",
    "y ~ Normal(mu, s)",
    "y ~ Normal(mu, sqrt(t))",
    "y ~ Normal(a + b*t, s)",
    "t ~ LogNormal(mu, s)",
    "k ~ Revenue(m)",
    "label ~ Categorical(p)",
    "(k, n) ~ Multinomial(p)",
    "(k, huge) ~ Multinomial(p)",
    "(y, t) ~ MultivariateNormal(mu, cov)",
]


def held(post):
    """Every sum behind a posterior, with the rows that it keeps."""
    statistics = post._state.totals.statistics
    if hasattr(statistics, "kept"):
        kept = [x.weight * x.columns[name] for x in statistics.kept for name in sorted(x.columns)]
        squares = [x for m in statistics.squares for x in (m.mean, m.squares)]
        return [statistics.n, *statistics.sums, *squares, np.sort(np.concatenate([[], *kept]))]
    if hasattr(statistics, "anchor"):
        with np.errstate(all="ignore"):
            peak = statistics.log_likelihood(statistics.near_peak(statistics.a, statistics.b))
        return [*post.statistics.values(), peak]
    return [*post.statistics.values(), getattr(statistics, "log_constant", 0)]


def assert_agree(model, frame, table, *prior, **options):
    ours, expected = (eb.fit(model, x, *prior, **options) for x in (frame, table))
    assert (ours.groups, ours.dropped) == (expected.groups, expected.dropped)
    assert_allclose(ours.dispersion, expected.dispersion, rtol=1e-6)
    for a, b in zip(held(ours), held(expected), strict=True):
        assert_allclose(a, b, rtol=1e-10, atol=1e-12)


class Agreement:
    @pytest.mark.parametrize("model", MODELS)
    def test_each_family_in_weighted_groups_with_gaps(self, lazy, model):
        assert_agree(model, lazy(GAPS), GAPS, by=["g", "h"], weights="w", missing="drop")

    @pytest.mark.parametrize("model", ["k ~ Binomial(n, p)", "y ~ Normal(mu, s)", MODELS[-4]])
    def test_the_whole_table_and_none_of_it(self, lazy, model):
        assert_agree(model, lazy(CLEAN), CLEAN)
        post = eb.fit(model, CLEAN, by="g")
        assert_allclose(post.update(lazy(CLEAN[:0])).statistics["n"], post.statistics["n"])
        assert_allclose(post.update(lazy(CLEAN)).statistics["n"], 2 * post.statistics["n"])

    @pytest.mark.parametrize("model", ["t ~ Exponential(r)", "t ~ Weibull(shape=a, scale=2)"])
    def test_censored_rows(self, lazy, model):
        assert_agree(model, lazy(GAPS), GAPS, "flat", by="g", observed="won", missing="drop")

    def test_a_derived_family(self, lazy):
        family = eb.derive("a*cos(x)*sin(x)**(a-1)", "(0, pi/2)", {"a": "(0, inf)"}).bind(x="u")
        assert_allclose(eb.fit(family, lazy(CLEAN))["a"].rate, -np.log(np.sin(COLUMNS["u"])).sum())

    def test_a_small_spread_about_a_huge_mean(self, lazy):
        y = np.concatenate([np.random.default_rng(0).normal(1e9, 1, 3000), np.full(300, 0.7)])
        table = pa.table({"y": y, "g": (y < 1) * 1})
        exact = [Fraction(x) for x in y[:3000]]
        mean = sum(exact) / 3000
        statistics = eb.fit("y ~ Normal(mu, s)", lazy(table), by="g").statistics
        assert_allclose(statistics["mean"], [float(mean), 0.7], rtol=2e-16)
        squares = float(sum((x - mean) ** 2 for x in exact))
        assert_allclose(statistics["sum_of_squares"], [squares, 0], rtol=1e-12)

    @pytest.mark.parametrize(
        "keys",
        [
            [datetime.date(2021, 1, 1), datetime.date(2020, 5, 1)],
            [Decimal("2.50"), Decimal("0.10")],
            [2**62 + 1, 2**62],
            [True, False],
            ["it's", ""],
        ],
        ids=str,
    )
    def test_keys_keep_their_type_and_decimals_are_numbers(self, lazy, keys):
        table = pa.table({"y": [Decimal("1.25"), Decimal("4.00")] * 3, "g": keys * 3})
        post = eb.fit("y ~ Normal(mu, 1)", lazy(table), by="g")
        assert (post.groups, list(post.statistics["mean"])) == (keys[::-1], [4, 1.25])
        assert type(post.groups[0]) is type(keys[0])

    def test_categorical_keys(self, lazy):
        table = GAPS.set_column(8, "g", GAPS["g"].dictionary_encode())
        assert_agree(MODELS[0], lazy(table), GAPS, by="g", missing="drop")

    def test_names_are_only_names(self, lazy):
        names = ["a.b", "my `key`", "\"'; DROP TABLE t; --", "^.*$", "*"]
        table = CLEAN.select(["y", "g", "w", "h", "won"]).rename_columns(names)
        by = [names[1], *names[3:]]
        assert_agree("`a.b` ~ Normal(mu, s)", lazy(table), table, by=by, weights=names[2])

    @pytest.mark.parametrize(
        ("good", "bad", "message"),
        [
            (1.0, -2.0, "y = -2; a Poisson count"),
            (1.0, np.nan, "y is missing"),
            (1, None, "y is missing"),
        ],
    )
    def test_the_first_bad_row_is_named(self, lazy, good, bad, message):
        y = [good] * 40 + [bad] + [good] * 18 + [-9]
        with pytest.raises(eb.DataError, match=f"{self.row(41)}: {message}"):
            eb.fit("y ~ Poisson(r)", lazy(pa.table({"y": y, "g": COLUMNS["g"]})), by="g")

    def test_text_is_refused_unless_it_is_all_missing(self, lazy):
        with pytest.raises(eb.DataError, match=f"{self.row(41)}: y = 'oops' is text"):
            eb.fit(
                "y ~ Poisson(r)", lazy(pa.table({"y": [None] * 40 + ["oops"] * 20})), missing="drop"
            )
        empty = pa.table({"y": pa.nulls(9, pa.string())})
        assert eb.fit("y ~ Poisson(r)", lazy(empty), missing="drop").dropped == 9

    def test_rows_are_kept_only_up_to_a_limit(self, lazy, monkeypatch):
        monkeypatch.setattr("exactbayes.data.engines.batches.MOST_KEPT_ROWS", ROWS - 1)
        with pytest.raises(eb.DataError, match="more than the limit of 59"):
            eb.fit("t ~ Weibull(shape=a, scale=2)", lazy(CLEAN), "flat")

    def row(self, number):
        return f"^row {number}"


def pieces(table):
    """Three runs of rows, of which the second is empty."""
    half = len(table) // 2
    return [table[:half], table[:0], table[half:]]
