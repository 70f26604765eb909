"""Set-valued columns, against peers: python -m benchmarks.sets"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml import Pipeline
from pyspark.ml.clustering import LDA, KMeans
from pyspark.ml.feature import CountVectorizer
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_matrix
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import (
    PUBLIC_DATA_DIRECTORY,
    fit_local,
    has_public_data,
    print_header,
    print_row,
    run_benchmarks,
    time_call,
)
from benchmarks.spark_utils import get_session, read_files
from sparkclust import CategoricalClustering
from tests.tables import make_planted_baskets

_K = 20
_FILE_ROWS = 250_000


def measure_documents(quick: bool) -> None:
    """Mean ARI on abstracts as sets of words, over three seeds"""
    from sib import SIB

    if not has_public_data():
        return
    print_header("table", "sparkclust", "sib-clustering")
    for name in ["cstr"] if quick else ["classic3", "cstr"]:
        table = pq.read_table(PUBLIC_DATA_DIRECTORY / "sets" / f"{name}.parquet")
        sets, classes = (column.combine_chunks() for column in table.columns)
        k, words = len(classes.unique()), sets.flatten().to_numpy()
        matrix = csr_matrix((np.ones(len(words)), words, sets.offsets.to_numpy()))
        scores = [
            [
                adjusted_rand_score(classes.to_numpy(zero_copy_only=False), labels)
                for labels in (
                    fit_local({"words": sets}, k=k, seed=seed).predict({"words": sets}),
                    SIB(n_clusters=k, random_state=seed, n_jobs=1).fit(matrix).labels_,
                )
            ]
            for seed in range(3)
        ]
        print_row(name, *np.mean(scores, axis=0))


def measure_limits(quick: bool) -> None:
    """Fits in process of a large vocabulary, and of long sets"""
    print_header("rows", "items", "mean size", "k", "seconds", "ARI")
    for n_rows, n_items, mean_size, k in [(300_000, 100_000, 20, 50), (1000, 50_000, 15_000, 4)]:
        n_rows //= 20 if quick else 1
        baskets, groups = make_planted_baskets(n_rows, k, n_items, mean_size)
        seconds, model = time_call(partial(fit_local, {"items": baskets}, k=k))
        score = adjusted_rand_score(groups, model.predict({"items": baskets}))
        print_row(n_rows, model.columnRoles["items"][1], mean_size, k, seconds, score)


def measure_baskets(quick: bool) -> None:
    """5M baskets of about 10 of 20,000 items, from Parquet on Spark"""
    n_rows = 20_000 if quick else 5_000_000
    baskets, groups = make_planted_baskets(n_rows, _K, 20_000, 10)
    table = pa.table({"items": baskets, "group": groups})
    get_session()
    vectorizer = CountVectorizer(inputCol="items", outputCol="features", binary=True)
    estimators = {
        "sparkclust": CategoricalClustering(k=_K),
        "CountVectorizer, KMeans": Pipeline(stages=[vectorizer, KMeans(k=_K, seed=0)]),
        "CountVectorizer, LDA": Pipeline(stages=[vectorizer, LDA(k=_K, seed=0)]),
    }
    with tempfile.TemporaryDirectory() as directory:
        for start in range(0, n_rows, _FILE_ROWS):
            pq.write_table(table.slice(start, _FILE_ROWS), f"{directory}/part-{start}.parquet")
        df = read_files(Path(directory))
        held_rows = get_session().read.parquet(f"{directory}/part-0.parquet").limit(50_000)
        estimators["sparkclust"].fit(held_rows.select("items"))  # Compiles the kernels for items.
        print_header("method", "seconds", "times ours", "ARI of 50,000 rows")
        own_seconds = None
        for name, estimator in estimators.items():
            seconds, model = time_call(partial(estimator.fit, df.select("items")))
            own_seconds = own_seconds or seconds
            print_row(name, seconds, seconds / own_seconds, _score(model.transform(held_rows)))


def _score(predictions: DataFrame) -> float:
    """Return the ARI with `group`. LDA's label is a row's largest topic."""
    if "topicDistribution" in predictions.columns:
        topics = vector_to_array(F.col("topicDistribution"))
        label = F.array_position(topics, F.array_max(topics))
        predictions = predictions.withColumn("prediction", label)
    rows = predictions.select("group", F.coalesce("prediction", F.lit(-1))).collect()
    return adjusted_rand_score(*zip(*rows, strict=True))


if __name__ == "__main__":
    run_benchmarks(measure_documents, measure_limits, measure_baskets)
