"""Drift detection: two-sample tests between a dataset and a model's training counts.

A change is flagged only if it is statistically significant, which prevents false positives on
small samples, and reaches a minimum effect size, which prevents them on very large ones.
"""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from sparkclust.data.batch import Batch
from sparkclust.data.dataset import Dataset
from sparkclust.errors import DataError
from sparkclust.inspection.bin_ranges import coarsen_feature, supports_ranges
from sparkclust.inspection.column_drift import ColumnDrift, DriftTest, measure_column_drift
from sparkclust.inspection.effective_sample_size import (
    compute_effective_sample_size,
    sum_weight_moments,
)
from sparkclust.inspection.formatting import (
    format_count,
    format_percent,
    truncate_text,
)
from sparkclust.inspection.set_drift import measure_set_drift, sum_set_size_moments
from sparkclust.inspection.statistics import (
    compute_total_variation_distance,
)
from sparkclust.model.evaluation import add_elementwise, scan_encoded_batches
from sparkclust.model.predictor import UNLABELLED, Predictor
from sparkclust.model.state import ModelState
from sparkclust.preprocessing.encoded_batch import EncodedBatch
from sparkclust.preprocessing.sample_weights import resolve_sample_weights
from sparkclust.preprocessing.vocabulary_counts import VocabularyCounts
from sparkclust.settings import to_snake_case
from sparkclust.training.item_vocabulary import extend_model_items

# The probability of any false positive. The Bonferroni correction divides it among all tests.
_FAMILYWISE_ERROR_RATE = 0.01
_TESTS_PER_COLUMN = 4
_MAX_PRINTED_CLUSTERS = 12


@dataclass(frozen=True)
class ClusterDrift:
    """The relative size of one cluster in the training data and in new data.

    Attributes
    ----------
    cluster : int
        Cluster index.
    name : str
        Cluster name.
    shareBefore, shareAfter : float
        Fraction of the training rows and of the new rows that are assigned to the cluster.
    """

    cluster: int
    name: str
    shareBefore: float
    shareAfter: float


@dataclass(frozen=True, repr=False)
class Drift:
    """The result of `model.drift(data)`. Printing it summarizes the flagged changes.

    Fractions are weighted if the model has a weight column.

    Attributes
    ----------
    drifted : bool
        Whether any column or the distribution over clusters was flagged.
    numRows : int
        Number of rows of `data` that have a positive weight.
    unlabelledShare : float
        Fraction of rows that have no cluster because none of their values is recognised.
    clustersDrifted : bool
        Whether the distribution over clusters was flagged.
    clusterShift : float
        Total variation distance between the two distributions over clusters.
    clusters : list of ClusterDrift
        One entry per cluster, in index order.
    columns : list of ColumnDrift
        One entry per column: flagged columns first, then by descending `shift`.
    driftedColumns : list of str
        Names of the flagged columns, in the order of `columns`.
    """

    drifted: bool
    numRows: int
    unlabelledShare: float
    clustersDrifted: bool
    clusterShift: float
    clusters: list[ClusterDrift]
    columns: list[ColumnDrift]

    @property
    def driftedColumns(self) -> list[str]:
        """Names of the flagged columns."""
        return [column.column for column in self.columns if column.drifted]

    def toDict(self) -> dict[str, Any]:
        """Convert the result to JSON-serializable values.

        Returns
        -------
        dict
            Every attribute except `driftedColumns`, with snake_case keys at all levels.
        """
        return asdict(
            self, dict_factory=lambda items: {to_snake_case(key): value for key, value in items}
        )

    def __repr__(self) -> str:
        drifted_columns = [column for column in self.columns if column.drifted]
        lines = [
            f"{'Drift' if self.drifted else 'No drift'} in {format_count(self.numRows, 'row')}: "
            f"{len(drifted_columns)} of {format_count(len(self.columns), 'column')} changed."
        ]
        lines += [
            f"  {truncate_text(column.column, 80)}: {'; '.join(column.findings)}"
            for column in drifted_columns
        ]
        status = "changed" if self.clustersDrifted else "held"
        lines.append(
            f"Cluster shares {status}, with a shift of {format_percent(self.clusterShift)}."
        )
        by_change = sorted(self.clusters, key=lambda item: -abs(item.shareAfter - item.shareBefore))
        lines += [
            f"  {item.cluster:>3} {item.shareBefore:>6.1%} to {item.shareAfter:>6.1%}  {item.name}"
            for item in sorted(by_change[:_MAX_PRINTED_CLUSTERS], key=lambda item: item.cluster)
        ]
        if (omitted_count := len(by_change) - _MAX_PRINTED_CLUSTERS) > 0:
            lines.append(f"  and {omitted_count} more that moved less")
        if self.unlabelledShare:
            lines.append(
                f"Nothing is recognised in {format_percent(self.unlabelledShare)} of the rows."
            )
        return "\n".join(lines)


def measure_drift(model: ModelState, dataset: Dataset) -> Drift:
    """Compare `dataset` with the training counts of `model`, in one pass, or two with sets.

    Raise `DataError` if `dataset` has no row of positive weight.
    """
    weight_reader = resolve_sample_weights(
        dataset.schema, model.settings, model.weight_scale, is_required=False
    )
    model = extend_model_items(model, dataset, weight_reader)
    count_batch = partial(_count_batch, Predictor(model))
    result_bytes = 8 * model.encoder.category_index.n_counts
    result = scan_encoded_batches(
        dataset,
        model.encoder,
        weight_reader,
        count_batch,
        add_elementwise,
        "drift",
        result_bytes=result_bytes,
    )
    if result is None or not result[2]:
        raise DataError(
            "The table has no rows of positive weight, so there is nothing to compare with the "
            "model. Pass at least one."
        )
    vocabulary_counts, weight_moments, n_rows, size_moments = result
    encoder = vocabulary_counts.extend_vocabulary(model.encoder)
    counts_before = encoder.reindex_counts(model.training_counts.merge_all_clusters())
    counts_after = vocabulary_counts.to_count_table(encoder)

    size_after = float(compute_effective_sample_size(weight_moments.sum(axis=1)))
    # The model does not store the training weights. If the new weights are fractional, assume
    # that the training data had the same design effect.
    has_fractional_weights = weight_moments[2].any()
    size_before = counts_before.total * (size_after / n_rows if has_fractional_weights else 1)
    # The cluster label counts as one more column.
    test_count = _TESTS_PER_COLUMN * (len(encoder.features) + 1)
    drift_test = DriftTest((size_before, size_after), _FAMILYWISE_ERROR_RATE / test_count)
    columns = [
        measure_set_drift(encoder, set_index, counts_before, counts_after, moments, drift_test)
        for set_index, moments in enumerate(size_moments.T)
    ]
    for feature_index, feature in enumerate(encoder.features):
        if feature_index in encoder.sets:
            continue
        before = counts_before.get_feature_counts(feature_index)[:, 0]
        after = counts_after.get_feature_counts(feature_index)[:, 0]
        if supports_ranges(feature):
            coarse_feature, first_codes = coarsen_feature(model, feature_index)
            before, after = (np.add.reduceat(counts, first_codes) for counts in (before, after))
            columns.append(measure_column_drift(coarse_feature, before, after, drift_test))
        else:
            columns.append(measure_column_drift(feature, before, after, drift_test))
    columns.sort(key=lambda column: (not column.drifted, -column.shift))

    # Distributions over the clusters, of shape (k + 1,). The last entry is for unlabelled rows.
    before = np.append(model.training_counts.sizes / counts_before.total, 0)
    after = weight_moments[0] / counts_after.total
    if encoder.sets and not columns[0].drifted:
        # Rows with only new items are unlabelled, and a long-tailed distribution always has some.
        clusters_drifted = _has_labelled_shift(before[:-1], after[:-1], drift_test)
    else:
        clusters_drifted = drift_test.has_distribution_shifted(before, after)
    return Drift(
        drifted=clusters_drifted or columns[0].drifted,
        numRows=n_rows,
        unlabelledShare=float(after[-1]),
        clustersDrifted=clusters_drifted,
        clusterShift=compute_total_variation_distance(before, after),
        clusters=[
            ClusterDrift(cluster, name, before.item(cluster), after.item(cluster))
            for cluster, name in enumerate(model.names)
        ],
        columns=columns,
    )


def _has_labelled_shift(before: np.ndarray, after: np.ndarray, drift_test: DriftTest) -> bool:
    """Test the cluster shares, after giving the unlabelled rows to the clusters that shrank.

    The fit had such rows too, and spread them unevenly, because it knew their items.
    """
    deficits = np.maximum(before - after, 0)
    unlabelled_share = 1 - after.sum()
    completed = after + deficits * unlabelled_share / max(deficits.sum(), 1e-300)
    return drift_test.has_distribution_shifted(before, completed)


def _count_batch(
    predictor: Predictor, encoded_batch: EncodedBatch, _: Batch
) -> tuple[VocabularyCounts, np.ndarray, int, np.ndarray]:
    """Return the value counts, weight moments, row count and set size moments of a batch.

    The weight moments have shape (3, k + 1), with unlabelled rows in the last column.
    """
    labels = predictor.predict(encoded_batch.rows)
    labels[labels == UNLABELLED] = predictor.k
    vocabulary_counts = VocabularyCounts.from_batch(
        encoded_batch, np.zeros_like(labels), 1, predictor.encoder
    )
    weight_moments = sum_weight_moments(encoded_batch.rows.weights, labels, predictor.k + 1)
    size_moments = sum_set_size_moments(encoded_batch.rows, predictor.encoder)
    return vocabulary_counts, weight_moments, len(labels), size_moments
