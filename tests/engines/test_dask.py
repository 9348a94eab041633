"""On a real cluster of two worker processes, bound to loopback."""

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from engine_agreement import CLEAN, Agreement, assert_agree, pieces

import exactbayes as eb

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    # Even without a dashboard, the scheduler opens an HTTP port, by default on every interface.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
    )
    with cluster, Client(cluster):
        yield


class TestDask(Agreement):
    @pytest.fixture
    def lazy(self):
        def spread(table):
            frames = [piece.to_pandas() for piece in pieces(table)]
            return dd.from_delayed([*map(dask.delayed, frames)], frames[1], verify_meta=False)

        # Otherwise Dask turns dates and decimals into text.
        with dask.config.set({"dataframe.convert-string": False}):
            yield spread


def test_many_partitions_and_a_named_index():
    table = CLEAN.to_pandas()
    frame = dd.from_pandas(table.set_index("t"), npartitions=20)
    assert_agree("k ~ Poisson(r * t)", frame, table, by="g")
    assert isinstance(eb.fit("won ~ Bernoulli(p)", frame).summary(), pd.DataFrame)
    table.loc[[52, 59], "k"] = -1
    with pytest.raises(eb.DataError, match=r"^row 53: k = -1"):
        eb.fit("k ~ Poisson(r)", dd.from_pandas(table, npartitions=20))


def test_its_own_failure():
    frame = dd.from_pandas(pd.DataFrame({"y": ["x"]})).astype(float)
    with pytest.raises(eb.DataError, match="query behind the table failed: could not convert"):
        eb.fit("y ~ Poisson(r)", frame)
