"""Saved models are portable between Spark 3.5 and Spark 4."""

import json
import os
import shutil

import pyarrow.parquet as pq
import pyspark
import pytest

from sparkclust import CategoricalClustering, CategoricalClusteringModel, LocalModel
from tests.deploy.deployments import ROOT
from tests.deploy.helpers import DISTRIBUTED_PARAMS, collect_labels
from tests.deploy.processes import build_env, run_command

_OTHER_PYTHON_SETTING = os.environ.get("SPARKCLUST_OTHER_PYTHON")
OTHER_PYTHON = _OTHER_PYTHON_SETTING and os.path.abspath(
    shutil.which(_OTHER_PYTHON_SETTING) or _OTHER_PYTHON_SETTING
)

_OTHER_VERSION_SCRIPT = """
import json, sys
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from sparkclust import CategoricalClustering, CategoricalClusteringModel, LocalModel

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
df = spark.read.parquet(sys.argv[1])
CategoricalClustering(**json.loads(sys.argv[2])).fit(df).save("other")
results = {"version": spark.version}
for path in ("current", "other"):
    labelled = CategoricalClusteringModel.load(path).transform(df).orderBy("id")
    local_labels = LocalModel.load(path).predict(pq.read_table(sys.argv[1]))
    results[path] = [[row.prediction for row in labelled.collect()], local_labels.tolist()]
json.dump(results, open("results.json", "w"))
"""


@pytest.mark.skipif(
    not OTHER_PYTHON, reason="set SPARKCLUST_OTHER_PYTHON to a Python with another PySpark version"
)
def test_model_gives_same_labels_on_other_spark_version(classic_session, customers_path, tmp_path):
    df = classic_session.read.parquet(customers_path)
    CategoricalClustering(**DISTRIBUTED_PARAMS).fit(df).save(str(tmp_path / "current"))
    env = build_env(PYSPARK_PYTHON=OTHER_PYTHON, PYTHONPATH=ROOT)
    run_command(
        [OTHER_PYTHON, "-c", _OTHER_VERSION_SCRIPT, customers_path, json.dumps(DISTRIBUTED_PARAMS)],
        tmp_path,
        env,
    )

    results = json.loads((tmp_path / "results.json").read_text())
    assert results["version"] != pyspark.__version__
    for name in ("current", "other"):
        path = str(tmp_path / name)
        labels = collect_labels(CategoricalClusteringModel.load(path).transform(df))
        assert set(labels) == {0, 1, 2, 3}
        assert labels == LocalModel.load(path).predict(pq.read_table(customers_path)).tolist()
        assert results[name] == [labels, labels]
