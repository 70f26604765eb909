"""Spark and the local backend agree on retyped columns, in a session outside UTC too."""

from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from sparkclust import CategoricalClustering
from sparkclust.errors import DataError

ZONE = "America/Los_Angeles"


def test_retyped_columns_keep_their_labels(create_dataframe, set_spark_conf):
    set_spark_conf("spark.sql.session.timeZone", ZONE)
    fractions = np.array([0.1, 0.7], np.float32)
    spellings = {
        "store": (["001", "010"], [1, 10]),
        "garage": (["NA", "Attached"], [None, "Attached"]),
        "member": (["Y", "N"], [True, False]),
        "formula": (["=x", "-a"], ["'=x", "'-a"]),
        "rate": (fractions, fractions.tolist()),
        "day": (["2024-03-01", "2024-03-14"], [date(2024, 3, 1), date(2024, 3, 14)]),
        "time": ([datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (1, 9)],) * 2,
    }
    training, retyped = (
        pa.concat_tables([pa.table({name: pair[side] for name, pair in spellings.items()})] * 10)
        for side in (0, 1)
    )
    df = create_dataframe(training)
    model = CategoricalClustering(k=2, unseenCol="unseen").fit(df)
    local_model = model.toLocal()
    expected = local_model.predict(training).tolist()
    assert sorted(expected[:2]) == [0, 1]
    rows = model.transform(create_dataframe(retyped)).select("prediction", "unseen").collect()
    assert [tuple(row) for row in rows] == [(label, 0) for label in expected]

    frame = df.toPandas()
    with pytest.raises(DataError, match=r"'time' was fitted on timestamps with a.*tz_localize"):
        local_model.predict(frame)
    localized = frame.assign(time=frame.time.dt.tz_localize(ZONE))
    assert local_model.outputs(localized, ["surprise"]) == local_model.outputs(
        training, ["surprise"]
    )

    naive_df = df.withColumn("time", df.time.cast("timestamp_ntz"))
    with pytest.raises(DataError, match="time zone"):
        model.transform(naive_df)
    set_spark_conf("spark.sql.session.timeZone", "UTC")
    utc_model = CategoricalClustering(k=2).fit(df).toLocal()
    assert utc_model.predict(df.toPandas()).tolist() == utc_model.predict(training).tolist()
