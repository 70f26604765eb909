"""Fit and transform on Spark against a bare scan and MLlib: python -m benchmarks.spark_fit"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks.harness import print_header, print_row, run_benchmarks, time_call, time_interleaved
from benchmarks.spark_utils import (
    cancel_jobs_after,
    disable_file_packing,
    fit_mllib,
    open_dataframe,
    scan_dataframe,
)
from benchmarks.tables import PlantedTable
from sparkclust import CategoricalClustering, choose_k
from sparkclust.backends.spark.dataset import SparkDataset
from sparkclust.model.summary import ClusteringMetrics
from sparkclust.settings import Settings
from sparkclust.training.label_evaluation import evaluate_labels

_BASE = PlantedTable(n_rows=1_000_000, seed=1)
_CSV = {"file_format": "csv"}
# MLlib does not infer types, so it needs SQL that parses these formats from a CSV file's strings.
_PARSE_SQL_BY_NUMBER_TYPE = {
    "dollars": "replace(replace({}, '$'), ',')",
    "timestamp": "to_timestamp({}, 'dd/MM/yyyy HH:mm:ss')",
}
# Each shape is a table and its keyword arguments for `open_dataframe`.
_SHAPES: dict[str, tuple[PlantedTable, dict[str, Any]]] = {
    "1,000 rows": (replace(_BASE, n_rows=1000), {}),
    "10,000 rows": (replace(_BASE, n_rows=10_000), {}),
    "1M rows": (_BASE, {}),
    "5 columns": (replace(_BASE, n_columns=5), {}),
    "100 columns": (replace(_BASE, n_columns=100), {}),
    "k=2": (replace(_BASE, k=2), {}),
    "k=100": (replace(_BASE, k=100), {}),
    "k=500": (replace(_BASE, k=500), {}),
    "binary columns": (replace(_BASE, cardinality_range=(2, 2)), {}),
    "up to 10,000 levels": (replace(_BASE, cardinality_range=(2, 10_000)), {}),
    "all numeric": (replace(_BASE, n_numeric_columns=20), {}),
    "half numeric": (replace(_BASE, n_numeric_columns=10), {}),
    "all decimals": (replace(_BASE, n_numeric_columns=20, number_type="decimal"), {}),
    "long decimals": (replace(_BASE, n_numeric_columns=20, number_type="long decimal"), {}),
    "heavy duplicates": (replace(_BASE, n_columns=8, cardinality_range=(2, 4), signal=0.9), {}),
    "CSV": (_BASE, _CSV),
    "CSV, half numeric": (replace(_BASE, n_numeric_columns=10), _CSV),
    "CSV, all numeric": (replace(_BASE, n_numeric_columns=20), _CSV),
    "CSV, half dollars": (replace(_BASE, n_numeric_columns=10, number_type="dollars"), _CSV),
    "CSV, 5 timestamps": (replace(_BASE, n_numeric_columns=5, number_type="timestamp"), _CSV),
    "1,000 partitions": (_BASE, {"min_files": 1000}),
    "1,000 columns, 20,000 rows": (replace(_BASE, n_columns=1000, n_rows=20_000), {}),
    "1,000 columns": (replace(_BASE, n_columns=1000), {}),
}


def _evaluate_mllib(model: PipelineModel, df: DataFrame, k: int) -> ClusteringMetrics:
    """Evaluate the labels of MLlib's `model` under the encoding that an entropy fit uses."""
    labelled = model.transform(df).select(*df.columns, "prediction")
    return evaluate_labels(SparkDataset(labelled), Settings(k=k, objective="entropy"))


def _create_fit_operations(
    df: DataFrame, k: int, objectives: list[str]
) -> dict[str, Callable[[], Any]]:
    """Return a function that fits `df`, for each of `objectives`."""
    return {
        objective: partial(CategoricalClustering(k=k, objective=objective).fit, df)
        for objective in objectives
    }


def measure_reference(quick: bool) -> None:
    """The reference table, from raw Parquet"""
    table = PlantedTable(n_rows=300_000 if quick else 10_000_000)
    with open_dataframe(table) as df:
        print_header(
            f"{table.n_rows:,} rows", "seconds", "scans", "times MLlib", "entropy", "utility"
        )
        operations = {
            "scan": partial(scan_dataframe, df),
            **_create_fit_operations(df, table.k, ["likelihood", "entropy", "category_utility"]),
        }
        runs = time_interleaved(operations, 9)
        scan_seconds = runs.pop("scan")[0]
        fit_seconds, default_model = runs["likelihood"]
        print_row("bare scan", scan_seconds, 1, "", "", "")
        mllib_seconds, mllib_model = time_call(lambda: fit_mllib(df, table.k))

        def print_fit(name: str, seconds: float, metrics: ClusteringMetrics) -> None:
            objectives = (f"{metrics.entropy:.5f}", f"{metrics.categoryUtility:.6f}")
            print_row(name, seconds, seconds / scan_seconds, mllib_seconds / seconds, *objectives)

        print_fit("MLlib's pipeline", mllib_seconds, _evaluate_mllib(mllib_model, df, table.k))
        for objective, (seconds, model) in runs.items():
            print_fit(f"fit, {objective}", seconds, model.summary)
        seconds, selection = time_call(lambda: choose_k(CategoricalClustering(), df, range(1, 13)))
        fit_ratio = seconds / fit_seconds
        print(f"\nchoose_k, 1 to 12: {seconds:.1f} s, {fit_ratio:.2f} fits, k={selection.k}\n")

        print_header("transform", "seconds", "times ours")
        our_seconds = time_call(lambda: scan_dataframe(default_model.transform(df)), 3)[0]
        print_row("ours", our_seconds, 1)
        labelled = mllib_model.transform(df)
        for name, output in [
            ("MLlib, all columns kept", labelled),
            ("MLlib, intermediate columns dropped", labelled.select(*df.columns, "prediction")),
        ]:
            seconds = time_call(partial(scan_dataframe, output))[0]
            print_row(name, seconds, seconds / our_seconds)


def measure_objectives(quick: bool) -> None:
    """Fit time of likelihood against entropy, in interleaved runs"""
    reference = PlantedTable(n_rows=300_000 if quick else 10_000_000)
    tables = {"reference": reference, "half numeric": replace(reference, n_numeric_columns=10)}
    print_header(
        f"{reference.n_rows:,} rows",
        *("likelihood, s", "entropy, s", "ratio", "likelihood passes", "entropy passes"),
    )
    for name, table in tables.items():
        with open_dataframe(table) as df:
            operations = _create_fit_operations(df, table.k, ["likelihood", "entropy"])
            runs = time_interleaved(operations, 1 if quick else 5)
        seconds, models = zip(*runs.values(), strict=True)
        pass_counts = (model.summary.numIter for model in models)
        print_row(name, *seconds, seconds[0] / seconds[1], *pass_counts)


def measure_shapes(quick: bool) -> None:
    """Other shapes, by entropy: 1M rows, 20 columns and k=8 unless stated"""
    print_header("shape", "ours, s", "MLlib, s", "times MLlib", "our entropy", "MLlib's entropy")
    for name in ["1,000 rows", "10,000 rows"] if quick else _SHAPES:
        _compare_with_mllib(name, *_SHAPES[name])


def _compare_with_mllib(name: str, table: PlantedTable, file_options: dict[str, Any]) -> None:
    """Print both libraries' fit time and entropy on `table`.

    If MLlib times out, print a lower bound for its time, and the entropy of the planted labels.
    """
    with (
        disable_file_packing() if "min_files" in file_options else nullcontext(),
        open_dataframe(table, **file_options) as df,
    ):
        n_repeats = 3 if table.n_rows * table.n_columns < 10**7 else 1
        estimator = CategoricalClustering(k=table.k, objective="entropy")
        our_seconds, model = time_call(lambda: estimator.fit(df), n_repeats)
        entropy = f"{model.summary.entropy:.3f}"
        cast_sql = f"double({_PARSE_SQL_BY_NUMBER_TYPE.get(table.number_type, '{}')})"
        numeric_columns = df.columns[: table.n_numeric_columns]
        typed_df = df.withColumns(
            {column: F.expr(cast_sql.format(column)) for column in numeric_columns}
        )
        timeout, mllib_model = max(360, 5.5 * our_seconds), None
        with cancel_jobs_after(timeout):
            mllib_seconds, mllib_model = time_call(lambda: fit_mllib(typed_df, table.k), n_repeats)
        if mllib_model is None:
            lower_bounds = (f"over {timeout:.0f}", f"over {timeout / our_seconds:.1f}")
            planted_entropy = f"planted: {table.compute_entropy():.3f}"
            print_row(name, our_seconds, *lower_bounds, entropy, planted_entropy)
            return
        mllib_entropy = f"{_evaluate_mllib(mllib_model, typed_df, table.k).entropy:.3f}"
        speedup = mllib_seconds / our_seconds
        print_row(name, our_seconds, mllib_seconds, speedup, entropy, mllib_entropy)


if __name__ == "__main__":
    run_benchmarks(measure_reference, measure_objectives, measure_shapes)
