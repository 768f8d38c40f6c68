import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dlan_tf
from dlan_tf.inference import spark as on_spark


@pytest.fixture(scope="module")
def spark():
    sql = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}.items():
            patch.setenv(name, value)
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
        settings = {"spark.ui.enabled": False, "spark.sql.shuffle.partitions": 4, "spark.sql.adaptive.enabled": False}
        settings |= {"spark.sql.session.timeZone": "Asia/Tokyo", "spark.scheduler.minRegisteredResourcesRatio": 1}
        with sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as session:
            yield session


def test_two_executors_give_one_machines_lists(spark, small_city, tmp_path):
    model = dlan_tf.starter(dlan_tf.prepare(small_city).catalog)
    table = spark.createDataFrame(small_city.rename(columns={"poi_id": "branch.id"}))
    asked = {"k": 4, "at": "2024-07-04 18:00", "near": {"u3": (41.5, -93.0)}, "accuracy_m": 900, "explain": True}
    lists = dlan_tf.recommend_spark(model, table, columns={"poi_id": "branch.id"}, **asked)
    lists.write.parquet(str(tmp_path / "lists"))
    found, expected = (
        frame.sort_values(["user_id", "rank"], ignore_index=True)
        for frame in (pd.read_parquet(tmp_path / "lists"), dlan_tf.recommend(model, small_city, **asked))
    )
    assert spark.sparkContext.defaultParallelism == 2
    assert list(found) == list(expected)
    for name in ("user_id", "poi_id", "reason_text"):
        assert found[name].tolist() == expected[name].tolist()
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-4)

    with pytest.raises(dlan_tf.InputError, match='no category "Pub"'):
        dlan_tf.recommend_spark(model, table, columns={"poi_id": "branch.id"}, category="Pub")
    with pytest.raises(dlan_tf.InputError, match="no column for poi_id"):
        dlan_tf.recommend_spark(model, table)


def test_a_table_that_spark_wrote_reads_as_it_was(spark, small_city, tmp_path):
    spark.createDataFrame(small_city).repartition(3).write.parquet(str(tmp_path / "visits"))
    found = dlan_tf.read_checkins(tmp_path / "visits")
    pd.testing.assert_frame_equal(*(x.sort_values(list(found), ignore_index=True) for x in (found, small_city)))


def test_no_users_rows_are_split_between_parts(monkeypatch):
    monkeypatch.setattr(on_spark, "PART_ROWS", 10)
    users = np.repeat(np.arange(20), np.random.default_rng(0).integers(1, 25, 20))
    parts = [
        table["user_id"].to_pylist() for table in on_spark._whole_users(pa.table({"user_id": users}).to_batches(4))
    ]
    assert np.concatenate(parts).tolist() == users.tolist()
    assert sum(len(set(part)) for part in parts) == 20 > len(parts) > 5
