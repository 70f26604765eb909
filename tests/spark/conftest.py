import uuid

import pyarrow.parquet as pq
import pytest


@pytest.fixture
def create_dataframe(spark, tmp_path):
    """Convert an Arrow table to a one-partition DataFrame, through Parquet to preserve types."""

    def convert_table(table):
        path = str(tmp_path / f"{uuid.uuid4().hex}.parquet")
        pq.write_table(table, path)
        return spark.read.parquet(path)

    return convert_table


@pytest.fixture
def set_spark_conf(spark):
    """Set a configuration value of the session, and unset it after the test."""
    changed_keys = []

    def set_value(key, value):
        changed_keys.append(key)
        spark.conf.set(key, value)

    yield set_value
    for key in changed_keys:
        spark.conf.unset(key)
