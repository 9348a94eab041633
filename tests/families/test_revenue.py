"""Revenue per visitor: its limits, its invariances, and its coverage in simulation."""

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

MODEL = "revenue ~ Revenue(m)"
_RNG = np.random.default_rng(3)
SHOP = pl.DataFrame(
    {
        "arm": _RNG.choice(["a", "b"], 600),
        "revenue": _RNG.lognormal(3, 1, 600) * (_RNG.random(600) < 0.2),
        "w": _RNG.integers(0, 4, 600),
    }
)


def interval(data, **options):
    return np.array(eb.fit(MODEL, data, by="arm", **options)["m"].interval())


def test_many_buyers_give_the_sample_mean_and_its_standard_error():
    rng = np.random.default_rng(0)
    x = rng.lognormal(3, 1.2, 200_000) * (rng.random(200_000) < 0.3)
    dist = eb.fit(MODEL, {"revenue": x})["m"]
    assert_allclose(dist.mean(), x.mean(), rtol=1e-3)
    assert 1 <= dist.standard_deviation() / stats.sem(x) < 1.01


def test_it_is_close_to_the_product_that_it_stands_for():
    x = SHOP["revenue"].to_numpy()
    paid, rng = x[x > 0], np.random.default_rng(1)
    k, c = paid.size, paid.var(ddof=1) / paid.mean() ** 2
    shape = 2 + k / (c * (1 + (4 + 24 * c) / k))
    rate = rng.beta(k + 0.5, x.size - k + 0.5, 10**6)
    product = rate * paid.mean() * shape / rng.gamma(shape, size=10**6)
    p = [0.025, 0.5, 0.975]
    assert_allclose(eb.fit(MODEL, {"revenue": x})["m"].cdf(np.quantile(product, p)), p, atol=2e-3)


@pytest.mark.parametrize("unit", [1e-9, 0.01, 157.3, 1e12])
def test_the_currency_only_scales_the_answer(unit):
    assert_allclose(interval(SHOP.with_columns(pl.col("revenue") * unit)), unit * interval(SHOP))


@pytest.mark.parametrize("buyers", [2, 30, 100])
@pytest.mark.parametrize("rounding", [0, 1e-7])
def test_one_price_is_the_bernoulli_answer(buyers, rounding):
    price = 19.99 + rounding * (np.arange(100) % 2)
    dist = eb.fit(MODEL, {"revenue": price * (np.arange(100) < buyers)})["m"]
    exact = stats.beta(buyers + 0.5, 100 - buyers + 0.5, scale=19.99)
    x = exact.ppf([0.025, 0.6])
    assert_allclose(dist.interval(), exact.interval(0.95))
    assert_allclose([dist.cdf(x), dist.pdf(x)], [exact.cdf(x), exact.pdf(x)], rtol=1e-4)
    found = dist.mean(), dist.standard_deviation(), dist.entropy()
    assert_allclose(found, [exact.mean(), exact.std(), exact.entropy()], atol=1e-7)


def test_a_group_is_its_rows_alone_beside_one_with_a_single_price():
    arms = {"a": [0, 5, 5, 5, 0], "b": [0, 1, 4, 9, 2], "c": [3, 3, 3, 3, 3], "d": [1, 2, 3, 4, 9]}
    data = {"arm": np.repeat(list(arms), 5), "revenue": np.ravel(list(arms.values()))}
    batch = eb.fit(MODEL, data, by="arm")["m"]
    alone = [eb.fit(MODEL, {"revenue": x})["m"] for x in arms.values()]
    assert [batch[k] for k in range(4)] == alone
    for method, *x in [
        *[[name] for name in ("mean", "variance", "mode", "entropy", "support", "hdi", "interval")],
        *[[name, 2.5] for name in ("cdf", "ccdf", "logpdf")],
    ]:
        wanted = np.transpose([getattr(dist, method)(*x) for dist in alone])
        assert_allclose(getattr(batch, method)(*x), wanted)
    assert_allclose(np.median(batch.sample(20_000, rng=0), axis=0), batch.median(), rtol=0.02)


@pytest.mark.parametrize("order", [1e3, 1e4, 1e5])
def test_one_huge_order_does_not_pick_the_winner(order):
    usual = np.append(np.linspace(5, 15, 100), np.zeros(1900))
    data = {"arm": np.repeat(["a", "b"], 2000), "revenue": [*usual, *usual[:-1], order]}
    assert 0.5 < eb.fit(MODEL, data, by="arm")["m"][1].ccdf(usual.mean()) < 0.975


def test_the_mean_and_spread_are_finite_from_two_buyers():
    dist = eb.fit(MODEL, {"revenue": [0, 0, 0.01, 1e6]})["m"]
    assert np.isfinite([dist.mean(), dist.standard_deviation()]).all()


@pytest.mark.parametrize(("x", "reason"), [([0, 0], "no buyers"), ([0, 7], "one buyer")])
def test_too_few_buyers_are_improper(x, reason):
    with pytest.raises(eb.ImproperPosteriorError, match=reason):
        eb.fit(MODEL, {"revenue": x})["m"]
    data = {"arm": [1, 1, 2, 2], "revenue": [*x, 3, 4]}
    first, second = eb.fit(MODEL, data, by="arm").to_arrow().to_pylist()
    assert reason in first["note"]
    assert second["mean"] > 0


def test_weights_engines_and_shards_agree():
    repeated = SHOP[np.repeat(np.arange(len(SHOP)), SHOP["w"])]
    for source in (SHOP, SHOP.lazy(), duckdb.from_arrow(SHOP.to_arrow())):
        assert_allclose(interval(source, weights="w"), interval(repeated), rtol=1e-12)
    ordered = SHOP.sort("revenue")  # the first shard has no buyers
    first, last = (eb.fit(MODEL, x, by="arm") for x in (ordered[:100], ordered[550:].lazy()))
    whole = first.update(ordered[100:550]).merge(last)
    assert_allclose(whole["m"].interval(), interval(SHOP), rtol=1e-12)
    halved = interval(SHOP.with_columns(w=0.5), weights="w")
    assert_allclose(whole.discount(0.5)["m"].interval(), halved, rtol=1e-12)
    assert_allclose(interval(SHOP, prior=whole.prior), interval(SHOP))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_row_without_weight_is_no_second_price(lazy):
    data = pl.DataFrame({"revenue": [0.0, 0.1, 0.1, 0.1, 1e9], "w": [7, 1, 1, 1, 0]})
    dist = eb.fit(MODEL, data.lazy() if lazy else data, weights="w")["m"]
    assert_allclose(dist.support(), [0, 0.1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: eb.fit(MODEL, {"revenue": [3, -2]}), "row 2: revenue = -2.*refund"),
        (lambda: eb.fit(MODEL, pl.LazyFrame({"revenue": [3, -2]})), "revenue = -2.*refund"),
        (lambda: eb.fit(MODEL, {"revenue": [3, np.inf]}), "row 2"),
        (lambda: eb.fit(MODEL, SHOP, "Gamma(2, rate=1)"), "no prior but its default"),
        (lambda: eb.fit(MODEL, SHOP, "flat"), "no prior but its default"),
        (lambda: eb.fit(MODEL, SHOP, observed="w"), "cannot be censored"),
        (lambda: eb.fit(MODEL, SHOP).predictive(), "no predictive"),
        (lambda: eb.fit(MODEL, SHOP).log_evidence(), "no evidence"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(eb.ExactBayesError, match=words):
        call()


@pytest.mark.parametrize("conversion", [0.02, 0.5])
@pytest.mark.parametrize(
    "amounts", [stats.lognorm(0.5), stats.lognorm(1.5), stats.gamma(2), stats.pareto(3)]
)
def test_coverage_with_fifty_buyers(amounts, conversion):
    rng, runs, visitors = np.random.default_rng(7), np.arange(6000), round(50 / conversion)
    buyers = rng.binomial(visitors, conversion, runs.size)
    paid = amounts.rvs(buyers.sum(), random_state=rng)
    rows = {
        "arm": np.append(np.repeat(runs, buyers), runs),
        "revenue": np.append(paid, 0 * runs),
        "w": np.append(np.ones_like(paid), visitors - buyers),
    }
    (lower, upper), truth = interval(rows, weights="w"), conversion * amounts.mean()
    assert 0.93 < np.mean((lower < truth) & (truth < upper)) < 0.97
