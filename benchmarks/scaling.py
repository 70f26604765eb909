"""How a Spark fit scales with rows, columns, k and partitions: python -m benchmarks.scaling"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from unittest import mock

import psutil
from pyspark.sql import DataFrame

from benchmarks.harness import print_header, print_row, run_benchmarks, time_call
from benchmarks.spark_utils import disable_file_packing, get_session, open_dataframe
from benchmarks.tables import PlantedTable
from sparkclust import CategoricalClustering
from sparkclust.backends.spark.aggregation import (
    DataFrameCache,
    PersistedBatches,
    plan_merge_levels,
)
from sparkclust.backends.spark.dataset import convert_spark_schema, scan_full_rows
from sparkclust.backends.spark.row_packing import RowPacker
from sparkclust.backends.spark.scan import Scan
from sparkclust.backends.spark.serialization import serialize_chunks
from sparkclust.preprocessing.encoded_batch import create_encoding_request
from sparkclust.preprocessing.sample_weights import SampleWeightReader
from sparkclust.training.aggregators import CountAggregator
from sparkclust.training.pass_runner import PassRunner


@dataclass
class _PeakUsage:
    """Peak memory and cache usage during a fit, in bytes."""

    driver_rss: int = 0
    worker_rss: int = 0
    cache_total: int = 0
    cache_on_disk: int = 0

    def sample_memory_until(self, finished: threading.Event) -> None:
        """Poll the RSS of this process and of its Python descendants until `finished` is set."""
        driver = psutil.Process()
        while not finished.wait(0.25):
            self.driver_rss = max(self.driver_rss, driver.memory_info().rss)
            for child in driver.children(recursive=True):
                with suppress(psutil.Error):
                    if "python" in child.name():
                        self.worker_rss = max(self.worker_rss, child.memory_info().rss)

    @contextmanager
    def track_cache_size(self) -> Iterator[None]:
        """Record the cache size before each release. Polling could miss its brief peak."""
        release, spark_context = DataFrameCache.release, get_session().sparkContext._jsc.sc()

        def record_and_release(cache: DataFrameCache) -> None:
            spark_context.listenerBus().waitUntilEmpty()
            sizes = [(rdd.memSize(), rdd.diskSize()) for rdd in spark_context.getRDDStorageInfo()]
            self.cache_total = max(self.cache_total, sum(map(sum, sizes)))
            self.cache_on_disk = max(self.cache_on_disk, sum(disk_size for _, disk_size in sizes))
            release(cache)

        with mock.patch.object(DataFrameCache, "release", record_and_release):
            yield


def _benchmark_fits(
    tables: list[PlantedTable],
    file_format: str = "parquet",
    transform: Callable[[DataFrame], DataFrame] = lambda df: df,
) -> None:
    """Fit `transform` of each of `tables` once. Print the time, its growth and the peak usage."""
    usage_columns = ("driver, MB", "worker, MB", "cached bytes per value", "cache on disk, MB")
    print_header("rows", "columns", "k", "fit, s", "growth", "passes", *usage_columns)
    previous_seconds = None
    for table in tables:
        with open_dataframe(table, file_format) as df:
            peaks, finished = _PeakUsage(), threading.Event()
            monitor = threading.Thread(target=peaks.sample_memory_until, args=[finished])
            monitor.start()
            with peaks.track_cache_size():
                estimator = CategoricalClustering(k=table.k)
                seconds, model = time_call(partial(estimator.fit, transform(df)))
            finished.set()
            monitor.join()
        growth = seconds / previous_seconds if previous_seconds else ""
        print_row(
            *(f"{table.n_rows:,}", table.n_columns, table.k),
            *(seconds, growth, model.summary.numIter),
            *(peaks.driver_rss >> 20, peaks.worker_rss >> 20),
            *(peaks.cache_total / table.n_rows / table.n_columns, peaks.cache_on_disk >> 20),
        )
        previous_seconds = seconds
    print()


def _join_lookup_table(df: DataFrame) -> DataFrame:
    """Join `df` to a small table of every value of its last column, which keeps all rows."""
    key = df.columns[-1]
    lookup = get_session().sql(f"select concat('level_', id) as {key} from range(99)")
    return df.join(lookup.hint("broadcast"), key)


def _make_wide_tables(quick: bool, numeric_fraction: float = 0) -> list[PlantedTable]:
    """Return two tables, of which the second has ten times the columns of the first."""
    table = PlantedTable(n_rows=20_000 if quick else 1_000_000, seed=2)
    return [
        replace(table, n_columns=n_columns, n_numeric_columns=int(n_columns * numeric_fraction))
        for n_columns in ((20, 200) if quick else (100, 1000))
    ]


def measure_rows(quick: bool) -> None:
    """Ten times the rows"""
    divisor = 100 if quick else 1
    _benchmark_fits([PlantedTable(n_rows=n_rows // divisor) for n_rows in (10**7, 10**8)])


def measure_text_columns(quick: bool) -> None:
    """Ten times the columns: strings, and half doubles"""
    narrow, wide = _make_wide_tables(quick)
    _benchmark_fits([replace(narrow, n_columns=narrow.n_columns // 10), narrow, wide])
    _benchmark_fits(_make_wide_tables(quick, numeric_fraction=0.5))


def measure_numeric_columns(quick: bool) -> None:
    """Ten times the columns: doubles, and integers"""
    tables = _make_wide_tables(quick, numeric_fraction=1)
    _benchmark_fits(tables)
    _benchmark_fits([replace(table, number_type="integer") for table in tables])


def measure_csv(quick: bool) -> None:
    """Ten times the string columns, from CSV"""
    _benchmark_fits(_make_wide_tables(quick), "csv")


def measure_joins(quick: bool) -> None:
    """Ten times the string columns on the general path, after a broadcast join"""
    narrow = _make_wide_tables(quick)[0]
    tables = [replace(narrow, n_columns=n_columns) for n_columns in (20, 200)]
    _benchmark_fits(tables, transform=_join_lookup_table)


def measure_clusters(quick: bool) -> None:
    """Ten times k"""
    table = PlantedTable(n_rows=20_000 if quick else 1_000_000, seed=2)
    _benchmark_fits([replace(table, k=k) for k in ((5, 50) if quick else (5, 50, 500))])


def measure_spill(quick: bool) -> None:
    """A cache larger than the JVM's heap"""
    if os.environ.get("BENCH_MEMORY") == "1g":
        _benchmark_fits([PlantedTable(n_rows=300_000 if quick else 40_000_000)])
        return
    # The heap size is fixed when the JVM starts, so this needs a new process.
    command = [sys.executable, "-m", "benchmarks.scaling", "spill", *["--quick"] * quick]
    subprocess.run(command, env=os.environ | {"BENCH_MEMORY": "1g"}, check=True)


def measure_partitions(quick: bool) -> None:
    """One pass over cached batches with one task per partition, and a projection"""
    n_cores = get_session().sparkContext.defaultParallelism
    print_header("rows", "tasks", "pass, s", "merging on executors, s", "merge tasks by level")
    large_rows, max_tasks = (200_000, 70) if quick else (10_000_000, 1000)
    small_rows = large_rows // 10
    seconds = {}
    for n_rows, n_tasks in [
        (large_rows, 2),
        (small_rows, 2),
        (small_rows, max_tasks // 10),
        (small_rows, max_tasks),
    ]:
        pass_seconds, merge_seconds, result_bytes = _time_pass(PlantedTable(n_rows=n_rows), n_tasks)
        seconds[n_rows, n_tasks] = pass_seconds
        merge_levels = plan_merge_levels(n_tasks, result_bytes)
        print_row(f"{n_rows:,}", n_tasks, pass_seconds, merge_seconds, merge_levels)

    base_seconds = seconds[small_rows, 2]
    row_seconds = (seconds[large_rows, 2] - base_seconds) * n_cores / (large_rows - small_rows)
    task_seconds = (seconds[small_rows, max_tasks] - base_seconds) * n_cores / (max_tasks - 2)
    merge_levels = plan_merge_levels(2000, result_bytes)
    projected_seconds = 1e10 * row_seconds / 1000 + (2 + len(merge_levels)) * task_seconds
    network_bytes = sum([2000, *merge_levels]) * result_bytes
    driver_bytes = merge_levels[-1] * result_bytes
    print(
        f"\nCore time is {row_seconds * 1e9:.0f} ns per row and {task_seconds * 1e3:.0f} ms per "
        f"task, and a task's result is {result_bytes / 1e3:.0f} kB.\n"
        "Projection, for 10 billion rows in 2,000 tasks on 1,000 cores: "
        f"{projected_seconds:.1f} s per pass, {network_bytes / 1e6:.0f} MB of results on the "
        f"network, {driver_bytes / 1e6:.1f} MB of them to the driver."
    )


def _time_pass(table: PlantedTable, n_partitions: int) -> tuple[float, float, int]:
    """Return a pass's seconds, the part spent merging on executors, and a task result's bytes."""
    with disable_file_packing(), open_dataframe(table, min_files=n_partitions) as df:
        df = df.coalesce(n_partitions)
        model = CategoricalClustering(k=table.k).fit(df.limit(20_000))._state
        aggregator = CountAggregator(model.objective, model.assignment_counts)
        request = create_encoding_request(model.encoder, SampleWeightReader(None))
        packer = RowPacker.from_schema(convert_spark_schema(df), request.columns)
        cache = DataFrameCache()
        # A Scan whose rows have not been counted runs one task per partition.
        batches = PersistedBatches(scan_full_rows(Scan(df), packer, request), cache)
        # The first pass fills the cache.
        [result] = PassRunner(batches, model.encoder, table.n_rows).run([aggregator])

        def time_cached_pass(n_tasks: int) -> float:
            """Time a pass with the merge levels that the backend plans for `n_tasks` tasks."""
            cached_batches = replace(batches.cached, n_tasks=n_tasks)
            runner = PassRunner(cached_batches, model.encoder, table.n_rows)
            return time_call(lambda: runner.run([aggregator]), 1 if n_partitions > 100 else 3)[0]

        pass_seconds = time_cached_pass(n_partitions)
        result_bytes = serialize_chunks(result, 0).nbytes
        merges_on_executors = bool(plan_merge_levels(n_partitions, result_bytes))
        merge_seconds = pass_seconds - time_cached_pass(1) if merges_on_executors else 0.0
        cache.release()
        return pass_seconds, merge_seconds, result_bytes


if __name__ == "__main__":
    run_benchmarks(
        measure_rows,
        measure_text_columns,
        measure_numeric_columns,
        measure_csv,
        measure_joins,
        measure_clusters,
        measure_spill,
        measure_partitions,
    )
