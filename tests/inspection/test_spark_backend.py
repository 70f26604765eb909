from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa

from sparkclust import CategoricalClusteringModel
from tests.inspection.tables import make_baskets, make_planted_frame
from tests.tables import fit_local

FIRST_ID = 2**60  # Consecutive integers of this size are not representable as float64.


def test_spark_results_match_local_backend(spark, tmp_path):
    baskets, _ = make_baskets(600)
    records = [
        record
        | {
            "payment": record["payment"] if index % 20 else None,
            "basket": baskets[index],
            "member": index % 3 == 0,
            "visits": index % 4,
            "joined": date(2020, 1 + index % 12, 1),
            "id": FIRST_ID + index,
            "seen": datetime(2024, 1, 1, index % 24, tzinfo=UTC),
            "spend": f"{index * 1.25}" if index % 7 else " ",
            "weight": 1 + index % 2,
        }
        for index, record in enumerate(make_planted_frame(600).to_dict("records"))
    ]
    arrow_table, spark_frame = pa.Table.from_pylist(records), spark.createDataFrame(records)
    local_model = fit_local(
        arrow_table, k=3, exclude_cols=["id", "spend", "seen"], weight_col="weight"
    )
    local_model.save(tmp_path / "model")
    spark_model = CategoricalClusteringModel.load(str(tmp_path / "model"))

    outcome_columns = ["spend", "payment", "member", "visits"]
    actual = spark_model.report(None, spark_frame, outcome_columns).profile.toPandas("outcomes")
    expected = local_model.profile(arrow_table, outcome_columns).toPandas("outcomes")
    assert actual.value.equals(expected.value)
    np.testing.assert_allclose(actual.iloc[:, 3:], expected.iloc[:, 3:])

    outliers = spark_model.surprisingRows(spark_frame, 8, ["id", "seen"])
    assert outliers == local_model.surprisingRows(arrow_table, 8, ["id", "seen"])
    for row in outliers:
        assert (row.ids | row.cells).items() <= records[row.ids["id"] - FIRST_ID].items()

    drift = spark_model.drift(spark_frame.replace("cash", "crypto"))
    assert drift.driftedColumns == ["payment"]
    pandas_frame = arrow_table.to_pandas().replace({"payment": {"cash": "crypto"}})
    assert drift == local_model.drift(pandas_frame)
