"""A labelled total that the other rows bear out is refused. Anything else is data."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import exactbayes as eb
from exactbayes.data import totals_rows
from exactbayes.data.files import locating

B, P, N = "k ~ Binomial(n, p)", "k ~ Poisson(r)", "k ~ Normal(m, s)"
ROLLUP = "region,shop,n,k N,a,100,5 N,b,200,7 N,,300,12 S,c,50,1 S,d,70,3 S,,120,4 ,,420,16"
TOTALS = [
    (B, ROLLUP, 3),
    (B, "region,n,k N,100,5 N,200,7 N_Ergebnis,300,12 S,50,1 S,70,3 Gesamtergebnis,420,16", 3),
    (B, "g,sex,n,k N,Total,300,12 N,F,100,5 N,M,200,7 S,Total,120,4 S,F,50,1 S,M,70,3", 1),
    (P, "region,k N,30 S,28 E,12 All_regions,70", 4),
    (N, "shop,k a,10.5 b,12.25 c,9.75 d,14 Mean,11.625 SD,1.898", 5),
    (N, "shop,k a,10.5 b,12.25 c,9.75 d,14 count,4 min,9.75 mean,11.6", 7),
    (N, "shop,k N,10.5 S,12.25 E,9.75 W,14 Average,11.63", 5),
    (N, "shop,k Overall,11.625 a,10.5 b,12.25 c,9.75 d,14", 1),
    (N, "g,k a,1.5 a,2.2 a_average,1.85 b,4 b,7 b,7 b_average,6", 3),
    (P, "k,region 30,N 28,S 58,Total", 3),
    (P, "year,region,k 2020,N,3 2020,S,2 2020,All,5", 3),
    (P, "g,k a,1 a,6 b,2 b,3 b_subtotal,5 c,9 c,4", 5),
    (P, "g,k Spain,5 Total,17 UK,4 US,8", 2),
    (P, "g,sex,k N,F,5 N,M,7 S,F,1 S,M,3 All,F,6 All,M,10", 5),
    (P, "g,shop,k N,a,5 S,c,1 N,b,7 S,d,3 E,e,2 S,,4 E,,2 N,,12", 6),
    (P, "g,k a,5 b,7 c,6 d,4 Total,18", 5),
    (P, "g,k a,5 b,7 c,6 合計,18", 4),
]
DATA = [
    ("k ~ Bernoulli(p)", "user,k,channel 1,1,web 2,0,app 3,0,web 4,1,all"),
    ("k ~ Bernoulli(p)", "rating,k good,1 poor,1 good,1 average,1"),
    (P, "day,k,note 1,2,ok 2,3,ok 3,5,"),
    (P, "day,note,k 1,ok,20 2,late,30 3,,50"),
    (P, "user,k,channel 1,2,web 2,3,app 3,5,all"),
    (P, "k 2 1 3 2 4 12"),
    (P, "g,k a,2 b,1 c,3 d,2 e,4 f,12"),
    (P, "g,k Shell,9 BP,4 Total,6"),
    (P, "film,k Alien,10 Total_Recall,50 Heat,12"),
    (P, "g,k all,3 none,2 all,2 none,3"),
    (B, "g,n,k a,100,2 b,100,3 ,100,5"),
]


def text(rows):
    return rows.replace(" ", "\n").replace("_", " ") + "\n"


@pytest.fixture
def write(tmp_path):
    def write(content):
        (tmp_path / "t.csv").write_text(content, "utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(("model", "rows", "row"), TOTALS)
def test_totals_are_refused_from_every_source(stored_source, model, rows, row):
    with pytest.raises(eb.DataError, match=f"row {row}: this looks like a totals row"):
        eb.fit(model, stored_source(text(rows)))


@pytest.mark.parametrize(("model", "rows"), DATA)
def test_other_rows_are_data(stored_source, model, rows):
    assert eb.fit(model, stored_source(text(rows))).statistics["n"] == rows.count(" ")


def test_the_option_says_that_they_are_data(write, tmp_path):
    pl.read_csv(path := write(text(ROLLUP))).write_parquet(tmp_path / "t.parquet")
    for data in (path, tmp_path / "t.parquet"):
        assert eb.fit(B, eb.File(data, totals_row="none"))["p"] == eb.Beta(48.5, 1212.5)


def test_a_footer_is_advised_only_if_no_data_follow(write):
    for rows, advice in ((ROLLUP, False), (TOTALS[4][1], True)):
        with pytest.raises(eb.DataError) as refusal:
            eb.fit(N, write(text(rows)))
        assert ("--skip-footer" in str(refusal.value)) == advice
    assert eb.fit(N, eb.File(write(text(rows)), skip_footer=2))["m"].mean() == 11.625


def test_totals_that_are_dropped_do_no_harm(write):
    path = write(text(ROLLUP))
    assert sum(eb.fit(B, path, by="shop", missing="drop").statistics["successes"]) == 16
    with pytest.raises(eb.DataError, match="row 3: this looks like a totals row"):
        eb.fit(B, path, by="region", missing="drop")


def test_unused_columns_of_a_mapping_may_hold_anything():
    data = {"k": [2, 3, 5], "a": [[1], [2, 3], []], "b": np.eye(3), "c": "all", "d": [{}] * 3}
    assert eb.fit(P, data | {"e": object(), "f": ["total"]}).statistics["n"] == 3


@pytest.fixture(params=["short", "long"])
def length(request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(totals_rows, "FEW_CELLS", 100)
        monkeypatch.setattr(locating, "_CHUNK", 500)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.usefixtures("length")
def test_any_rollup_or_cube_is_refused_and_its_rows_alone_are_not(write, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(20, 400)
    rows = pl.DataFrame({x: rng.integers(0, rng.integers(3, 9), size) for x in "abc"})
    rows = rows.with_columns(k=rng.poisson(rng.choice([1, 30]), size)).to_arrow()
    table = duckdb.connect().from_arrow(rows)
    sets = rng.choice(["ROLLUP (a, b, c)", "CUBE (a, b, c)", "GROUPING SETS ((a, b, c), (a, c))"])
    order = rng.choice(["a, b, c", "a NULLS FIRST, b NULLS FIRST, c NULLS FIRST", "hash(a, b, c)"])
    label = rng.choice(["", "NULL", "Total", "All"])
    query = f"SELECT a, b, c, sum(k)::INT k FROM t GROUP BY {sets} ORDER BY {order}"
    rolled = table.query("t", query).pl()
    with pytest.raises(eb.DataError, match="looks like a totals row"):
        eb.fit(P, write(rolled.write_csv(null_value=label)))
    post = eb.fit(P, write(rolled.drop_nulls().write_csv()))
    assert post.statistics["events"] == np.sum(rows["k"].to_numpy())


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.usefixtures("length")
def test_such_words_among_ordinary_labels_are_data(write, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(60, 600)
    labels = rng.choice(["Total", "Shell", "average", "all", "", "NA"], (2, size))
    rows = pl.DataFrame({"a": labels[0], "k": rng.poisson(4, size), "b": labels[1]})
    assert eb.fit(P, write(rows.write_csv())).statistics["n"] == size


@pytest.mark.parametrize("label", ["b total", "Subtotal"])
def test_one_subtotal_in_the_middle_of_a_long_file(write, label):
    content = "g,k\n" + "a,1\na,2\n" * 300_000 + "b,2\n" * 300_000
    with pytest.raises(eb.DataError, match="line 900002, data row 900001: this looks like"):
        eb.fit(P, write(content + f"{label},600000\n" + "c,1\n" * 600_000))


def test_a_rollup_is_refused_from_a_query_too():
    rows = "(values ('a', 1, 10), ('b', 2, 20), ('c', 4, 25)) t(g, k, n)"
    query = f"select g, sum(k)::int k, sum(n)::int n from {rows} group by"
    for form in (lambda x: x, lambda x: x.pl().lazy()):
        with pytest.raises(eb.DataError, match="totals row: its 'g' is blank"):
            eb.fit("k ~ Binomial(n, p)", form(duckdb.sql(f"{query} rollup(g)")))
        assert eb.fit("k ~ Binomial(n, p)", form(duckdb.sql(f"{query} g")))["p"].a == 7.5


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_long_frame_with_a_total_at_its_end(form):
    y = np.random.default_rng(0).poisson(3, 60_000)
    table = {"g": ["a", "b"] * 30_000 + ["Total"], "y": np.append(y, y.sum())}
    with pytest.raises(eb.DataError, match="row 60001: this looks like a totals row"):
        eb.fit("y ~ Poisson(r)", form(table))
    table["y"][-1] = 3
    assert eb.fit("y ~ Poisson(r)", form(table)).statistics["n"] == 60_001
