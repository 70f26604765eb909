"""Recovery of known clusters, as the adjusted Rand index (ARI): python -m benchmarks.recovery"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from benchmarks.harness import (
    PUBLIC_DATA_DIRECTORY,
    fit_local,
    has_public_data,
    print_header,
    print_row,
    run_benchmarks,
)
from benchmarks.nuisances import KINDS, classify_with_labels, generate_rare_cluster, generate_table

_PLANTED_ROWS = 3000
_RARE_FRACTION = 0.001
_N_CONFIDENCE_BINS = 10
# The columns of ari.csv that are not results of other libraries.
_NON_PEER_COLUMNS = ["entropy", "category_utility", "probe", "kind"]


def _encode_for_peers(table: pd.DataFrame) -> np.ndarray:
    """Return standardized numbers, imputed by the mean, and one-hot categories, including null."""
    numbers = table.select_dtypes("number")
    blocks = [((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0).to_numpy(float)]
    for _, column in table.drop(columns=numbers.columns).items():
        codes, categories = pd.factorize(column, use_na_sentinel=False)
        blocks.append(np.eye(len(categories))[codes])
    return np.hstack(blocks)


def _compute_ari_by_method(table: pd.DataFrame, labels: np.ndarray, seed: int) -> dict[str, float]:
    """Cluster `table` by each method, with k set to the number of distinct `labels`."""
    k, features = len(np.unique(labels)), _encode_for_peers(table)
    mixture = GaussianMixture(k, covariance_type="diag", random_state=seed)
    predictions = {
        "default": fit_local(table, k=k, seed=seed).predict(table),
        "entropy": fit_local(table, k=k, seed=seed, objective="entropy").predict(table),
        "KMeans": KMeans(k, n_init=10, random_state=seed).fit_predict(features),
        "GaussianMixture": mixture.fit_predict(features),
    }
    return {name: adjusted_rand_score(labels, each) for name, each in predictions.items()}


def _compute_classifier_ari(table: pd.DataFrame, labels: np.ndarray) -> float:
    return float(adjusted_rand_score(labels, classify_with_labels(table, labels)))


def _match_clusters(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Renumber `predictions` by the one-to-one matching that agrees with `labels` on most rows."""
    k = max(predictions.max(), labels.max()) + 1
    contingency_table = np.bincount(predictions * k + labels, minlength=k * k).reshape(k, k)
    return linear_sum_assignment(contingency_table, maximize=True)[1][predictions]


def _iter_planted_tables(kind: str, quick: bool) -> Iterator[tuple[int, pd.DataFrame, np.ndarray]]:
    """Yield each seed, with its table of `kind` and the true labels."""
    for seed in range(1 if quick else 5):
        yield seed, *generate_table(kind, _PLANTED_ROWS, seed)


def _print_scores(index_name: str, scores: pd.DataFrame) -> None:
    """Print `scores` as a Markdown table, to three decimal places."""
    print_header(index_name, *scores.columns)
    for name, row in scores.iterrows():
        print_row(name, *(f"{score:.3f}" for score in row))
    print()


def measure_planted(quick: bool) -> None:
    """Mean ARI on planted tables of 3,000 rows, over five seeds"""
    runs = [
        _compute_ari_by_method(table, labels, seed)
        | {"classifier": _compute_classifier_ari(table, labels), "kind": kind}
        for kind in KINDS
        for seed, table, labels in _iter_planted_tables(kind, quick)
    ]
    scores = pd.DataFrame(runs).groupby("kind", sort=False).mean()
    scores["default / classifier"] = scores["default"] / scores["classifier"]
    scores.loc["mean"] = scores.mean()
    _print_scores("kind", scores)


def measure_labelled(quick: bool) -> None:
    """Mean ARI on public tables with known classes, over three seeds"""
    if not has_public_data():
        return
    directory = PUBLIC_DATA_DIRECTORY / "labelled"
    published = pd.read_csv(directory / "ari.csv", index_col="table")
    published = published.groupby("kind").head(1) if quick else published
    runs = []
    for name in published.index:
        table = pd.read_parquet(directory / f"{name}.parquet")
        labels = table.pop("true_class").to_numpy()
        for seed in range(1 if quick else 3):
            runs.append(_compute_ari_by_method(table, labels, seed) | {"table": name})

    def print_means(scores: pd.DataFrame) -> None:
        """Print the mean of each column of `scores`, which has one row for each table."""
        groups = [("all", scores), *scores.groupby(published["kind"])]
        means = {f"{kind} ({len(group)} tables)": group.mean() for kind, group in groups}
        _print_scores("method", pd.DataFrame(means))

    print_means(pd.DataFrame(runs).groupby("table").mean())
    print("Published in ari.csv, for one seed:\n")
    peers = published.drop(columns=_NON_PEER_COLUMNS)
    print_means(peers.assign(**{"best peer on each table": peers.max(axis=1)}))


def _fit_predict_on_spark(table: pd.DataFrame, k: int, quick: bool) -> tuple[np.ndarray, int]:
    """Fit `table` from two Parquet files. Return the labels from `transform` and the pass count."""
    # Imported here, so that the other benchmarks of this module run without PySpark.
    from benchmarks.spark_utils import get_session
    from sparkclust import CategoricalClustering

    # A quick table is smaller than the default sample, and would be fitted on the driver.
    params = {"sampleRows": len(table) // 4} if quick else {}
    estimator = CategoricalClustering(k=k, excludeCols=["row_index"], **params)
    indexed = table.assign(row_index=np.arange(len(table)))
    with tempfile.TemporaryDirectory() as directory:
        for file_index, row_indices in enumerate(np.array_split(np.arange(len(table)), 2)):
            indexed.iloc[row_indices].to_parquet(
                Path(directory, f"{file_index}.parquet"), index=False
            )
        df = get_session().read.parquet(directory)
        model = estimator.fit(df)
        labelled = model.transform(df).select("row_index", "prediction").toPandas()
    return labelled.sort_values("row_index")["prediction"].to_numpy(int), model.summary.numIter


def measure_spark(quick: bool) -> None:
    """ARI of the default on planted tables of 1M rows, from Parquet on Spark"""
    n_rows = 20_000 if quick else 1_000_000
    print_header("kind", "default", "classifier", "default / classifier", "passes")

    def fit_and_print(kind: str, table: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
        predictions, pass_count = _fit_predict_on_spark(table, int(labels.max()) + 1, quick)
        ari = adjusted_rand_score(labels, predictions)
        classifier_ari = _compute_classifier_ari(table, labels)
        scores = (ari, classifier_ari, ari / classifier_ari)
        print_row(kind, *(f"{score:.3f}" for score in scores), pass_count)
        return predictions

    for kind in ["nested", "gaussian"] if quick else KINDS:
        fit_and_print(kind, *generate_table(kind, n_rows, 0))
    table, labels = generate_rare_cluster(n_rows, _RARE_FRACTION, 0)
    predictions = _match_clusters(fit_and_print("rare cluster", table, labels), labels)
    is_rare, is_predicted_rare = labels == labels.max(), predictions == labels.max()
    true_positive_count = np.sum(is_rare & is_predicted_rare)
    print(
        f"\nThe rare cluster has {is_rare.sum():,} rows ({_RARE_FRACTION:.1%}): recall "
        f"{true_positive_count / is_rare.sum():.3f}, precision "
        f"{true_positive_count / max(is_predicted_rare.sum(), 1):.3f}."
    )


def _compute_calibration(memberships: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Compare the top membership of each row with whether its matched cluster is the true label.

    The expected calibration error is the absolute difference between the mean top membership and
    the accuracy in each of `_N_CONFIDENCE_BINS` equal-width bins, weighted by the bins' row counts.
    """
    confidences = memberships.max(axis=1)
    is_correct = _match_clusters(memberships.argmax(axis=1), labels) == labels
    bins = np.minimum((confidences * _N_CONFIDENCE_BINS).astype(int), _N_CONFIDENCE_BINS - 1)
    error = np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(labels)
    return {
        "mean top membership": confidences.mean(),
        "accuracy": is_correct.mean(),
        "expected calibration error": error,
    }


def measure_calibration(quick: bool) -> None:
    """Calibration of the default's top membership on planted tables, over five seeds"""
    runs = []
    for kind, (_, cluster_sizes) in KINDS.items():
        for seed, table, labels in _iter_planted_tables(kind, quick):
            model = fit_local(table, k=len(cluster_sizes), seed=seed)
            memberships = np.array(model.outputs(table, ["membership"])["membership"].to_pylist())
            runs.append({"kind": kind, **_compute_calibration(memberships, labels)})
    scores = pd.DataFrame(runs).groupby("kind", sort=False).mean()
    scores.loc["mean"] = scores.mean()
    _print_scores("kind", scores)


if __name__ == "__main__":
    run_benchmarks(measure_planted, measure_labelled, measure_spark, measure_calibration)
