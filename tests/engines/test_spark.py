"""On Spark with two local executors, bound to loopback."""

import sys

import pandas as pd
import pyarrow as pa
import pytest
from engine_agreement import Agreement
from pyspark.sql import SparkSession

import exactbayes as eb

LOOPBACK = "127.0.0.1"

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        settings = {
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session


class TestSpark(Agreement):
    @pytest.fixture
    def lazy(self, spark):
        def spread(table):
            plain = [x.cast(getattr(x.type, "value_type", x.type)) for x in table.columns]
            frame = spark.createDataFrame(pa.table(plain, [f"c{k}" for k in range(len(plain))]))
            return frame.toDF(*table.column_names)

        return spread


def test_empty_partitions_and_long_ones(spark):
    rows = spark.range(0, 2_400_000, numPartitions=4).filter("id >= 1200000")
    post = eb.fit("y ~ Poisson(r)", rows.selectExpr("id % 4 AS y", "id % 2 AS g"), by="g")
    assert post["r"] == eb.Gamma([600_000.5, 1_200_000.5], rate=600_000)
    assert isinstance(post.summary(), pd.DataFrame)
    with pytest.raises(eb.DataError, match=r"^row 1150002: y = -1;"):
        eb.fit("y ~ Poisson(r)", rows.selectExpr("2350000 - id AS y"))


def test_its_own_failure(spark):
    with pytest.raises(eb.DataError, match=r"query behind the table failed: .*no luck"):
        eb.fit("y ~ Poisson(r)", spark.range(2).selectExpr("id + int(raise_error('no luck')) y"))


def test_an_executor_without_the_package_is_told_what_to_install(spark):
    def lacking(batches):
        raise ModuleNotFoundError("No module named 'exactbayes'")

    with pytest.raises(eb.DataError, match=r"Install exactbayes\[spark\] on every worker"):
        eb.fit("id ~ Poisson(r)", spark.range(2).mapInArrow(lacking, "id long"))
