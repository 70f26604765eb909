"""The local backend and the CLI against other libraries: python -m benchmarks.in_process"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import baselines
from benchmarks.harness import (
    PUBLIC_DATA_DIRECTORY,
    compute_metrics,
    fit_local,
    has_public_data,
    print_header,
    print_row,
    run_benchmarks,
    time_call,
    time_interleaved,
)
from benchmarks.tables import PlantedTable
from sparkclust.sklearn import CategoricalClusterer

_FAST_BASELINES = (
    baselines.fit_kluster_fudge,
    baselines.fit_faster_kmodes,
    baselines.fit_scikit_learn,
)
_WARMUP_ROWS = 5000
_KMODES_SCRIPT = """
import csv, numpy, sys
from kmodes.kmodes import KModes
KModes().fit(numpy.array(list(csv.reader(open(sys.argv[1])))[1:]))
"""
# Prints the seconds of the first calls to the executor's kernels, then the total with the driver's.
_COMPILATION_SCRIPT = """
import time, numpy as np, pyarrow as pa
from sparkclust.core.count_table import CategoryIndex
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.objectives import LIKELIHOOD
from sparkclust.core.scoring import Scorer
from sparkclust.backends.spark.string_decoder import decode_packed_strings
from sparkclust.training.evolutionary_search import SearchSpace, search_clusterings
rows = EncodedRows.from_codes(np.eye(4, dtype=np.uint8))
category_index = CategoryIndex.from_cardinalities([2] * 4, [1] * 4)
start = time.perf_counter()
decode_packed_strings([pa.array([b"a\\xff"])], ["a"])
rows.compute_hashes()
scorer = Scorer(LIKELIHOOD, rows.count(np.zeros(4, np.int32), 1, category_index))
scorer.assign(rows, category_index)
scorer.predict(rows)
executor_seconds = time.perf_counter() - start
search_clusterings(SearchSpace.from_sample(rows, category_index), LIKELIHOOD, 2, 0.1, 0)
print(executor_seconds, time.perf_counter() - start)
"""


def compare_with_baselines(
    data: Any, encode: Callable[[Any], np.ndarray], k: int, n_repeats: int, **parameters: Any
) -> tuple[float, float]:
    """Print the time and entropy of each library on `data`.

    Return the seconds of the default fit, and those of the fastest baseline.

    `encode` converts `data` to the integer codes that the baselines require, within their time.
    """
    df = pd.DataFrame(encode(data))
    print_header("library", "seconds", "times our default", "entropy")
    estimators = {
        "default": CategoricalClusterer(k, **parameters),
        "entropy": CategoricalClusterer(k, objective="entropy", **parameters),
    }
    for estimator in estimators.values():
        estimator.fit_predict(data[:_WARMUP_ROWS])
    operations = {name: partial(each.fit_predict, data) for name, each in estimators.items()}
    runs = time_interleaved(operations, n_repeats)
    our_seconds = runs["default"][0]
    for name, (seconds, labels) in runs.items():
        entropy = f"{compute_metrics(df, labels).entropy:.3f}"
        print_row(f"sparkclust, {name}", seconds, seconds / our_seconds, entropy)
    baseline_seconds = []
    for baseline in _FAST_BASELINES:
        baseline(encode(data[:_WARMUP_ROWS]), k, 1)
        seconds, labels = time_call(lambda: baseline(encode(data), k, 1), n_repeats)  # noqa: B023
        entropy = f"{compute_metrics(df, labels).entropy:.3f}"
        print_row(baselines.get_library_name(baseline), seconds, seconds / our_seconds, entropy)
        baseline_seconds.append(seconds)
    return our_seconds, min(baseline_seconds)


def measure_codes(quick: bool) -> None:
    """Fit time on an array of codes, 20 columns, k=8; one initialization of each baseline"""
    codes = PlantedTable(n_rows=20_000 if quick else 1_000_000).generate_codes()[0]
    our_seconds, _ = compare_with_baselines(codes, np.asarray, 8, 3, categorical_features="all")
    seconds, labels = time_call(lambda: baselines.fit_kmodes(codes, 8, 1))
    entropy = f"{compute_metrics(pd.DataFrame(codes), labels).entropy:.3f}"
    print_row("kmodes", seconds, seconds / our_seconds, entropy)


def measure_strings(quick: bool) -> None:
    """Fit time on a pandas DataFrame of strings, including encoding"""

    def encode_columns(df: pd.DataFrame) -> np.ndarray:
        return np.column_stack([pd.factorize(df[name])[0] for name in df])

    for n_rows in (10_000,) if quick else (10_000, 1_000_000):
        print(f"\n{n_rows:,} rows\n")
        df = PlantedTable(n_rows=n_rows, seed=1).to_arrow().to_pandas()
        compare_with_baselines(df, encode_columns, 8, 3)


def measure_one_row(quick: bool) -> None:
    """Latency of predictOne on a dict of 20 values, half of them numbers"""
    table = PlantedTable(n_rows=2000, n_numeric_columns=10).to_arrow()
    model, row = fit_local(table, k=8), table[:1].to_pylist()[0]
    print(f"{time_call(partial(model.predictOne, row), 1001)[0] * 1e6:.0f} microseconds")


def measure_command(quick: bool) -> None:
    """Process wall time on mushroom.csv, after a warm-up run"""
    if not has_public_data():
        return
    path = str(PUBLIC_DATA_DIRECTORY / "clean" / "mushroom.csv")
    with tempfile.TemporaryDirectory() as output_directory:
        fit_args = ["-m", "sparkclust", "fit", path, "--output", output_directory, "--overwrite"]
        print_header("process", "seconds")
        for name, args in [
            ("sparkclust fit", fit_args),
            ("sparkclust fit --k 8", [*fit_args, "--k", "8"]),
            (
                "sparkclust fit --k 8 --objective entropy",
                [*fit_args, "--k", "8", "--objective", "entropy"],
            ),
            ("kmodes with its defaults, k=8", ["-c", _KMODES_SCRIPT, path]),
        ]:
            run_process = partial(
                subprocess.run, [sys.executable, *args], capture_output=True, check=True
            )
            run_process()
            print_row(name, time_call(run_process, 1 if quick else 5)[0])


def measure_compilation(quick: bool) -> None:
    """Time of the first kernel calls in a new process"""
    print_header("numba cache", "executor kernels, s", "with driver kernels, s")
    with tempfile.TemporaryDirectory() as cache_directory:
        env = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        for cache_state in ("cold", "warm"):
            output = subprocess.check_output([sys.executable, "-c", _COMPILATION_SCRIPT], env=env)
            print_row(cache_state, *map(float, output.split()))


if __name__ == "__main__":
    run_benchmarks(
        measure_codes, measure_strings, measure_one_row, measure_command, measure_compilation
    )
