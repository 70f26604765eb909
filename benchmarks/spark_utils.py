"""A local Spark session, temporary input files, and the MLlib baseline."""

import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import OneHotEncoder, QuantileDiscretizer, StringIndexer, VectorAssembler
from pyspark.sql import DataFrame, SparkSession

from benchmarks.table_files import write_in_subprocess
from benchmarks.tables import PlantedTable
from sparkclust import CategoricalClustering


@cache
def get_session() -> SparkSession:
    """Return the shared session, warmed up by fits and transforms of sparkclust and of MLlib."""
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    warnings.simplefilter("ignore", FutureWarning)
    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.memory", os.environ.get("BENCH_MEMORY", "8g"))
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    with tempfile.TemporaryDirectory() as directory:
        PlantedTable(n_rows=300_000, seed=99).write_files(Path(directory, "table"), min_files=4)
        df = spark.read.parquet(f"{directory}/table")
        CategoricalClustering(k=8).fit(df.where("c0 is not null"))  # The general path.
        scan_dataframe(CategoricalClustering(k=8).fit(df).transform(df))
        scan_dataframe(fit_mllib(df.limit(50_000), 8).transform(df))
    return spark


@contextmanager
def open_dataframe(
    table: PlantedTable, file_format: str = "parquet", min_files: int = 2
) -> Iterator[DataFrame]:
    """Write `table` to temporary files, and yield a DataFrame that reads them."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table")
        write_in_subprocess(table, path, file_format, min_files)
        yield read_files(path, file_format)


def read_files(input_directory: Path, file_format: str = "parquet") -> DataFrame:
    options = {"header": True} if file_format == "csv" else {}
    return get_session().read.load(str(input_directory), file_format, **options)


@contextmanager
def disable_file_packing() -> Iterator[None]:
    """Stop Spark from packing several small files into one partition."""
    get_session().conf.set("spark.sql.files.openCostInBytes", "128m")
    try:
        yield
    finally:
        get_session().conf.unset("spark.sql.files.openCostInBytes")


@contextmanager
def cancel_jobs_after(timeout_seconds: float) -> Iterator[None]:
    """Cancel the session's jobs after `timeout_seconds`, and suppress the resulting exception."""
    finished, timed_out = threading.Event(), threading.Event()

    def cancel_on_timeout() -> None:
        while not finished.wait(0.2 if timed_out.is_set() else timeout_seconds):
            timed_out.set()
            get_session().sparkContext.cancelAllJobs()

    watchdog = threading.Thread(target=cancel_on_timeout)
    watchdog.start()
    try:
        yield
    except Exception:
        if not timed_out.is_set():
            raise
    finally:
        finished.set()
        watchdog.join()


def scan_dataframe(df: DataFrame) -> None:
    """Compute every row of `df`, and discard the output."""
    df.write.format("noop").mode("overwrite").save()


def fit_mllib(df: DataFrame, k: int) -> PipelineModel:
    """Fit MLlib's KMeans, with default settings, on one-hot vectors of the columns of `df`.

    As in an entropy fit, no category is dropped, and double columns are discretized into five bins.
    """
    numeric_columns = [name for name, dtype in df.dtypes if dtype == "double"]
    string_columns = [name for name in df.columns if name not in numeric_columns]

    def add_suffix(names: list[str], suffix: str) -> list[str]:
        return [f"{name}_{suffix}" for name in names]

    stages = []
    if string_columns:
        indexed = add_suffix(string_columns, "index")
        stages.append(StringIndexer(inputCols=string_columns, outputCols=indexed))
    if numeric_columns:
        indexed = add_suffix(numeric_columns, "index")
        stages.append(
            QuantileDiscretizer(numBuckets=5, inputCols=numeric_columns, outputCols=indexed)
        )
    indexed, one_hot = add_suffix(df.columns, "index"), add_suffix(df.columns, "hot")
    stages.append(OneHotEncoder(inputCols=indexed, outputCols=one_hot, dropLast=False))
    stages += [VectorAssembler(inputCols=one_hot, outputCol="features"), KMeans(k=k, seed=0)]
    return Pipeline(stages=stages).fit(df)
