"""Spark arrays, maps and vectors get the outputs of the equivalent in-memory lists."""

import logging

import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import types as T
from sklearn.metrics import adjusted_rand_score

from sparkclust import CategoricalClustering, CategoricalClusteringEvaluator
from sparkclust.backends.local_stream import StreamDataset
from sparkclust.backends.spark.dataset import convert_spark_schema
from sparkclust.backends.spark.files.dataframes import _write_csv
from sparkclust.backends.spark.row_packing import RowPacker
from sparkclust.data import record_batches
from sparkclust.io.parquet_stream import ParquetStream
from tests.scans import read_as_rows, read_with_arrow
from tests.set_forms import ITEM_COUNT, make_baskets, to_dense
from tests.tables import fit_local, read_csv_as_strings

BASKETS, LABELS = make_baskets()
SCHEMA = T.StructType(
    [
        T.StructField("list", T.ArrayType(T.LongType())),
        T.StructField("strings", T.ArrayType(T.StringType())),
        T.StructField("map", T.MapType(T.StringType(), T.IntegerType())),
        T.StructField("vector", VectorUDT()),
    ]
)


def make_row(basket):
    vector = Vectors.sparse(ITEM_COUNT + 1, dict.fromkeys(basket, 1) | {ITEM_COUNT: 0})
    return (
        basket,
        [None, *map(str, basket[::-1])],
        {"98": 0, "99": None} | dict.fromkeys(map(str, basket), 2),
        vector if len(basket) % 2 else Vectors.dense(to_dense(basket)),
    )


@pytest.fixture(scope="module")
def directory(spark, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sets") / "table"
    rows = [*map(make_row, [*BASKETS, []]), (None,) * len(SCHEMA)]
    spark.createDataFrame(rows, SCHEMA).coalesce(1).write.parquet(str(directory))
    return directory


def test_schema_kinds(spark):
    sets = ["array()", "array(1y)", "array(1bd)", "map('a', true)", "map(1, 0.5)"]
    others = ["array(0.5d)", "array(array(1))", "array(struct(1))", "map('a', 'b')"]
    fields = convert_spark_schema(spark.range(1).selectExpr(*sets, *others)).fields
    assert [field.kind for field in fields] == ["set"] * len(sets) + ["unusable"] * len(others)


def test_readers_agree_on_files_that_spark_wrote(spark, directory):
    df = spark.read.parquet(str(directory))
    assert read_with_arrow(df) == read_as_rows(df)
    [path] = directory.glob("*.parquet")
    fields = StreamDataset(ParquetStream(str(path), {str(path): path.name})).schema.fields
    assert [(field.name, field.kind) for field in fields] == [(n, "set") for n in SCHEMA.names]


def test_every_form_has_equal_outputs(spark, directory, caplog):
    df = spark.read.parquet(str(directory))
    estimator = CategoricalClustering(k=3, effort=0.1, inputCols=["vector"], surpriseCol="bits")
    with caplog.at_level(logging.INFO, "sparkclust"):
        model = estimator.setSetCols(["vector"]).fit(df)
    assert "as Spark rows" not in caplog.text
    expected = model.toLocal().outputs({"vector": [*BASKETS, [], None]}, ["prediction", "surprise"])
    assert adjusted_rand_score(LABELS, expected["prediction"].to_pylist()[:-2]) == 1
    for name in SCHEMA.names:
        scored = model.transform(df.select(df[name].alias("vector")))
        assert scored.columns == ["vector", "prediction", "bits"]
        rows = scored.selectExpr("prediction", "bits as surprise").collect()
        assert [row.asDict() for row in rows] == expected.to_pylist()


def test_csv_output_holds_the_same_sets(spark, directory, tmp_path):
    _write_csv(spark.read.parquet(str(directory)), str(tmp_path / "out"))
    [part] = (tmp_path / "out").glob("*.csv")
    model, outputs = fit_local({"x": BASKETS}, k=3, effort=0.1), ["prediction", "surprise"]
    expected = model.outputs({"x": [*BASKETS, [], None]}, outputs)
    for column in read_csv_as_strings(part).columns:
        assert model.outputs({"x": column}, outputs) == expected


def test_evaluator_reads_set_cols(spark):
    rows = [
        ("+ ".join(map(str, b)), int(label), 0) for b, label in zip(BASKETS, LABELS, strict=True)
    ]
    df = spark.createDataFrame(rows, "items string, planted int, constant int").coalesce(1)
    evaluator = CategoricalClusteringEvaluator(inputCols=["items"], setCols=["items"])
    planted, constant = (
        evaluator.evaluate(df, {evaluator.predictionCol: name}) for name in ("planted", "constant")
    )
    assert planted > constant


def test_long_packed_rows_are_sliced(spark, monkeypatch):
    monkeypatch.setattr(record_batches, "_MAX_BATCH_ITEMS", 1000)
    packer = RowPacker.from_schema(convert_spark_schema(spark.sql("select array('a') x")), ["x"])
    for row_bytes, expected in [(10, [100]), (156, [50, 50])]:
        rows = pa.RecordBatch.from_pydict({"string": [b"x" * (row_bytes - 1)] * 100})
        assert list(map(len, packer.split_long_rows(rows))) == expected
