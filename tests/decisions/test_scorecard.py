import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import exactbayes as eb
from exactbayes.data.files.delimited import DelimitedText

MODELS = {
    "bought": "bought ~ Bernoulli(p)",
    "latency": "latency ~ LogNormal(mu, s)",
    "basket": "basket ~ Normal(mu, s)",
}
BETTER = {"bought": "higher", "latency": "lower"}
OPTIONS = {"by": "arm", "baseline": "A", "missing": "drop"}


@pytest.fixture(scope="module")
def users():
    rng = np.random.default_rng(3)
    new = rng.integers(2, size=4000)
    bought = rng.random(4000) < 0.1 + 0.06 * new
    columns = {
        "arm": np.array(["A", "B"])[new],
        "bought": 1 * bought,
        "latency": rng.lognormal(5 + 0.1 * new, 0.5),
        "basket": np.where(bought, rng.normal(50, 9, 4000), np.nan),
    }
    return pl.DataFrame(columns).fill_nan(None)


@pytest.mark.parametrize("form", ["frame", "pandas", "lazy", "csv", "parquet", "posteriors"])
def test_it_is_each_metrics_own_comparison(users, tmp_path, form):
    fits = {k: eb.fit(x, users, by="arm", missing="drop") for k, x in MODELS.items()}
    right = pl.concat(
        x.compare(baseline="A", better=BETTER.get(k)).select(pl.lit(k).alias("metric"), pl.all())
        for k, x in fits.items()
    )
    data = {"frame": users, "pandas": users.to_pandas(), "lazy": users.lazy()}.get(form)
    if form in ("csv", "parquet"):
        data = [tmp_path / f"{k}.{form}" for k in range(2)]
        for path, part in zip(data, (users[:1500], users[1500:]), strict=True):
            getattr(part, f"write_{form}")(path)
    if form == "posteriors":
        card = eb.comparison([*fits.values()], baseline="A", better=BETTER)
    else:
        card = eb.comparison([*MODELS.values()], data, better=BETTER, **OPTIONS)
    assert_frame_equal(pl.DataFrame(card.to_arrow()), right, check_dtypes=False, rel_tol=1e-7)
    assert card.winner == {"bought": "B", "latency": "A", "basket": None}
    assert card.conclusion()[0] == (
        "Against A, B is better on bought, and worse on latency. Nothing is clear on basket."
    )
    assert "about 0.15 of these 3 metrics" in " ".join(card.conclusion())


def test_a_file_is_read_once_and_its_totals_row_is_still_found(users, tmp_path, monkeypatch):
    passes, blocks = [], DelimitedText.blocks
    monkeypatch.setattr(DelimitedText, "blocks", lambda *x: passes.append(1) or blocks(*x))
    users.write_csv(path := tmp_path / "users.csv")
    eb.compare(MODELS, path, **OPTIONS)
    assert len(passes) == 1
    path.write_text("arm,x,n,k\nA,0.5,100,20\nB,0.7,150,30\nC,0.1,250,40\nTotal,0.2,500,90\n")
    with pytest.raises(eb.DataError, match="totals row"):
        eb.compare(["x ~ Normal(mu, 1)", "k ~ Binomial(n, p)"], path, by="arm")


def test_the_split_is_judged_by_a_metric_that_has_every_unit(users):
    models = [MODELS["basket"], MODELS["bought"]]
    assert eb.comparison(models, users, split="equal", **OPTIONS).winner["bought"] == "B"
    days = {"arm": ["A", "B"], "visits": [9000, 9010], "orders": [900, 1200], "refunds": [9, 60]}
    models = ["refunds ~ Binomial(orders, q)", "orders ~ Binomial(visits, p)"]
    assert eb.comparison(models, days, by="arm", split="equal").winner == {
        "refunds": "B",
        "orders": "B",
    }
    card = eb.comparison(models, days | {"visits": [9000, 8000]}, by="arm", split="equal")
    assert card.winner == {"refunds": None, "orders": None}
    assert "sample ratio mismatch" in card.conclusion()[0]


def test_a_guardrail_is_within_its_margin(users):
    margin = {"latency": "-20%"}
    card = eb.comparison(
        MODELS, users, better={"latency": "lower", ...: "higher"}, margin=margin, **OPTIONS
    )
    assert "better on bought, and within margin on latency" in card.conclusion()[0]


def test_a_hazard_is_not_taken_for_its_times(users):
    card = eb.comparison(
        ["latency ~ Exponential(r)", MODELS["bought"]], users, dispersion="model", **OPTIONS
    )
    assert "lower on the event rate per unit of latency (where higher" in card.conclusion()[0]
    assert card.winner["latency"] is None
    options = OPTIONS | {"dispersion": "model", "better": {"latency": "lower"}}
    with pytest.raises(eb.ModelError, match="opposite ways"):
        eb.compare(["latency ~ Exponential(r)"], users, **options)
    hazard = eb.comparison(["latency ~ Exponential(r)"], users, parameter="r", **options)
    mean = eb.comparison(["latency ~ Exponential(scale=m)"], users, **options)
    assert (hazard.winner["latency"], mean.winner["latency"]) == ("B", "A")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"better": {"latncy": "lower"}}, "Did you mean 'latency'"),
        ({"better": ["lower"]}, "1 values for 3"),
        ({"better": {"latency": "less"}}, "for the metric 'latency', better"),
        ({"margin": 0.01}, "by metric"),
        ({"observed": "bought"}, "by metric"),
        ({"adjust": {"bought": "latency"}}, "one of the metrics"),
        ({"by": None}, "by="),
        ({"basline": "A"}, "Did you mean 'baseline'"),
    ],
)
def test_refusals(users, options, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.compare(MODELS, users, **OPTIONS | options)


@pytest.mark.parametrize("baseline", ["A", None])
def test_one_page_in_which_names_stay_text(users, tmp_path, baseline):
    models = {"<b>$x$": MODELS["bought"], "latency": MODELS["latency"]}
    card = eb.comparison(models, users, by="arm", baseline=baseline)
    card.report(tmp_path / "card.html")
    page = (tmp_path / "card.html").read_text()
    assert (page.count("<table>"), page.count("<img"), page.count("<b>")) == (1, 1, 0)
    assert "LogNormal(mu, s)" in page
    assert max(map(len, repr(card).splitlines())) <= 80
