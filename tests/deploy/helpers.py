"""The input table, fit parameters and assertions that the deployment tests share."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparkclust.api.local_model import LocalModel
from sparkclust.persistence.format import serialize_model
from tests.tables import fit_local, make_planted_table

N_ROWS = 6000
# sampleRows is less than N_ROWS, so a fit runs passes on the executors.
DISTRIBUTED_PARAMS = {
    "k": 4,
    "excludeCols": ["id", "churn"],
    "sampleRows": 300,
    "maxIter": 4,
    "effort": 0.2,
}
FIT_FLAGS = ["--k", "4", "--exclude", "id", "--outcome", "churn", "--effort", "0.2"]


def write_customers(directory):
    """Write two Parquet files (two partitions) with strings, numbers, dates and nulls."""
    table, labels = make_planted_table(N_ROWS, signal=0.45)
    rng = np.random.default_rng(1)
    extra_columns = {
        "id": np.arange(N_ROWS),
        "spend": pa.array(rng.normal(labels, 2), mask=rng.random(N_ROWS) < 0.05),
        "joined": pa.array(rng.integers(18_000, 19_000, N_ROWS, np.int32)).cast(pa.date32()),
        "churn": rng.random(N_ROWS) < 0.1 + 0.2 * labels,
    }
    for name, values in extra_columns.items():
        table = table.append_column(name, pa.array(values))
    pq.write_table(table[: N_ROWS * 2 // 3], directory / "a.parquet")
    pq.write_table(table[N_ROWS * 2 // 3 :], directory / "b.parquet")
    return str(directory)


def fit_reference_model(customers_path):
    """Return the model that FIT_FLAGS give on any backend, since the sample holds every row."""
    return fit_local(pq.read_table(customers_path), k=4, exclude_cols=["id", "churn"], effort=0.2)


def serialize_state(model):
    """Return the saved form of `model`, without its settings."""
    return serialize_model(model._state) | {"settings": None}


def collect_labels(labelled_df):
    """Return the predictions of `labelled_df`, ordered by its `id` column."""
    rows = labelled_df.select("id", "prediction").orderBy("id").collect()
    return [row.prediction for row in rows]


def assert_exact_summary(model, customers_path):
    """Assert that the summary of `model` equals its evaluation on the training rows."""
    metrics = model.evaluate(pq.read_table(customers_path))
    assert sum(metrics.clusterSizes) == N_ROWS
    assert min(metrics.clusterSizes) > 0
    assert model.summary.clusterSizes == metrics.clusterSizes
    assert model.summary.entropy == metrics.entropy
    assert np.isclose(model.summary.logLikelihood, metrics.logLikelihood)


def assert_fit_output(output_directory, customers_path):
    """Assert that the model, assignments, summary and report are consistent. Return the model."""
    model = LocalModel.load(output_directory / "model")
    assert_exact_summary(model, customers_path)
    labels = pq.read_table(output_directory / "assignments").sort_by("id")["prediction"].to_pylist()
    assert labels == model.predict(pq.read_table(customers_path)).tolist()
    summary = json.loads((output_directory / "summary.json").read_text())
    assert summary["cluster_sizes"] == np.bincount(labels).tolist()
    assert "churn" in (output_directory / "report.html").read_text("utf-8")
    return model
