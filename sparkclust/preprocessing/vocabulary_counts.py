"""Counts that include unknown categories, from which the vocabularies are extended."""

from dataclasses import dataclass, replace

import numpy as np

from sparkclust.core.cost_table import Expectation
from sparkclust.core.count_table import CountTable
from sparkclust.preprocessing.column_encoder import OTHER
from sparkclust.preprocessing.encoded_batch import EncodedBatch
from sparkclust.preprocessing.table_encoder import TableEncoder

# One feature's unknown categories with their counts by cluster, or None once they are too many.
UnknownCounts = dict[str, np.ndarray] | None


@dataclass(frozen=True)
class VocabularyCounts:
    table: CountTable  # counts every unknown category as OTHER
    unknown_counts: dict[int, UnknownCounts]  # by feature index
    max_unknown: int  # for each feature
    expectation: Expectation | None = None  # of the same rows, if the objective is soft

    @classmethod
    def from_batch(
        cls,
        batch: EncodedBatch,
        labels: np.ndarray,
        k: int,
        encoder: TableEncoder,
        expectation: Expectation | None = None,
    ) -> "VocabularyCounts":
        rows, max_unknown = batch.rows, 2 * encoder.max_categories
        unknown_counts: dict[int, UnknownCounts] = {}
        for index, unknown in batch.unknown_categories.items():
            values, inverse = np.unique(np.array(unknown.values, object), return_inverse=True)
            if len(values) > max_unknown:
                unknown_counts[index] = None
                continue
            flat_indices = inverse[unknown.indices] * k + labels[unknown.rows]
            counts = np.bincount(flat_indices, rows.weights[unknown.rows], len(values) * k)
            unknown_counts[index] = dict(zip(values, counts.reshape(-1, k), strict=True))
        return cls(
            rows.count(labels, k, encoder.category_index), unknown_counts, max_unknown, expectation
        )

    def __add__(self, other: "VocabularyCounts") -> "VocabularyCounts":
        merged = self.unknown_counts | other.unknown_counts
        for index in self.unknown_counts.keys() & other.unknown_counts.keys():
            left, right = self.unknown_counts[index], other.unknown_counts[index]
            if left is None or right is None or len(left.keys() | right.keys()) > self.max_unknown:
                merged[index] = None
            else:
                sums = {value: left[value] + right[value] for value in left.keys() & right.keys()}
                merged[index] = left | right | sums
        expectation = (
            self.expectation and other.expectation and self.expectation + other.expectation
        )
        return VocabularyCounts(self.table + other.table, merged, self.max_unknown, expectation)

    def extend_vocabulary(self, encoder: TableEncoder) -> TableEncoder:
        """Return `encoder` with the unknown categories added, or pooled where they do not fit."""
        features = list(encoder.features)
        for index, counts_by_value in self.unknown_counts.items():
            if counts_by_value is None:
                features[index] = replace(features[index], pooled=True)
            else:
                totals = {value: float(counts.sum()) for value, counts in counts_by_value.items()}
                features[index] = features[index].extend_vocabulary(totals, encoder.max_categories)
        return replace(encoder, features=tuple(features))

    def to_count_table(self, extended: TableEncoder) -> CountTable:
        """Return the exact counts under the encoder that `extend_vocabulary` returned."""
        table = extended.reindex_counts(self.table)
        for index, counts_by_value in self.unknown_counts.items():
            feature_counts = table.get_feature_counts(index)
            for value, by_cluster in (counts_by_value or {}).items():
                feature_counts[OTHER] -= by_cluster
                feature_counts[extended.features[index].encode_category(value)] += by_cluster
        return table

    def to_expectation(self, extended: TableEncoder) -> Expectation | None:
        """Like `to_count_table`. The added values are counted in their rows' labels only."""
        if self.expectation is None:
            return None
        correction = extended.reindex_counts(self.expectation.table - self.table)
        for index in self.unknown_counts:
            correction.get_feature_counts(index)[OTHER] = 0
        return Expectation(self.to_count_table(extended) + correction, self.expectation.cost)
