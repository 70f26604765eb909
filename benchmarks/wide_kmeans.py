"""The entropy of MLlib's KMeans on 1M rows by 1,000 columns: python -m benchmarks.wide_kmeans

MLlib's pipeline would take hours to encode this table, so KMeans gets precomputed one-hot vectors.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.clustering import KMeans
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import StructType

from benchmarks.harness import print_header, print_row, run_benchmarks
from benchmarks.spark_utils import get_session
from benchmarks.tables import PlantedTable


def measure_objective(quick: bool) -> None:
    """Entropy of MLlib's clusters on the widest table, not timed"""
    table = PlantedTable(n_rows=5000 if quick else 1_000_000, n_columns=1000, seed=1)
    offsets = np.arange(table.n_columns, dtype=np.int32) * table.max_cardinality
    with tempfile.TemporaryDirectory() as directory:
        for index, (codes, _) in enumerate(table.iter_code_chunks()):
            vectors = _build_sparse_vectors(
                codes + offsets, table.n_columns * table.max_cardinality
            )
            pq.write_table(pa.table({"features": vectors}), Path(directory, f"{index}.parquet"))
        schema = StructType().add("features", VectorUDT())
        df = get_session().read.schema(schema).parquet(directory)
        centers = np.array(KMeans(k=table.k, seed=0).fit(df).clusterCenters())

    def predict_nearest_center(codes: np.ndarray) -> np.ndarray:
        dot_products = sum(centers.T[indices] for indices in (codes + offsets).T)
        return np.argmin((centers**2).sum(axis=1) - 2 * dot_products, axis=1)

    print_header("MLlib's entropy", "planted")
    print_row(
        f"{table.compute_entropy(predict_nearest_center):.3f}", f"{table.compute_entropy():.3f}"
    )


def _build_sparse_vectors(indices: np.ndarray, vector_size: int) -> pa.StructArray:
    """Return a vector with ones at each row of `indices`, in Spark's sparse `VectorUDT` format."""
    row_offsets = np.arange(0, indices.size + 1, indices.shape[1], np.int32)
    fields = {
        "type": np.zeros(len(indices), np.int8),
        "size": np.full(len(indices), vector_size, np.int32),
        "indices": pa.ListArray.from_arrays(row_offsets, indices.ravel()),
        "values": pa.ListArray.from_arrays(row_offsets, np.ones(indices.size)),
    }
    return pa.StructArray.from_arrays(fields.values(), names=fields)


if __name__ == "__main__":
    run_benchmarks(measure_objective)
