"""The search operators of a soft objective, which start from distances between rows."""

from dataclasses import dataclass

import numpy as np

from sparkclust.core.cost_table import CostTable
from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.item_model import ItemSurprisal
from sparkclust.core.objectives import Clustering
from sparkclust.core.scoring import sum_assigned_lookups
from sparkclust.training.search_operators import SearchOperators

_SEEDING_ROUNDS = 4
_K_MEANS_ITERATIONS = 3
_MIN_OUTLIER_COUNT = 4


@dataclass(frozen=True)
class MixtureOperators(SearchOperators):
    """Seeds and splits by k-means on the weighted features, since EM is slow to leave a start."""

    def create_outlier_cluster(
        self, parent: Clustering, fraction: float, rng: np.random.Generator
    ) -> Clustering:
        """Start a cluster from the `fraction` of the rows that cost most, and merge two others."""
        labels = parent.labels.copy()
        labels[self._find_outliers(self.rows, labels, parent.table, fraction)] = self.k
        return self.repair_and_refine(labels, rng)

    def _label_by_random_seeds(self, n_seeds: int, rng: np.random.Generator) -> np.ndarray:
        """Run k-means from seeds drawn in rounds, by squared distance from the earlier ones."""
        rows, seeds = self.rows, np.empty(0, np.intp)
        probabilities = rows.weights
        for group in np.array_split(np.arange(n_seeds), min(n_seeds, _SEEDING_ROUNDS)):
            cumulative = np.cumsum(probabilities)
            drawn = np.searchsorted(cumulative, rng.random(len(group)) * cumulative[-1])
            seeds = np.union1d(seeds, drawn)
            distances = _compute_distances(self._count_seeds(rows.take(seeds)))
            labels = self._assign_nearest(rows, distances)
            nearest = sum_assigned_lookups(
                distances, rows.codes, labels, self.category_index.offsets
            )
            probabilities = rows.weights * nearest
        return self._run_k_means(rows, labels)

    def _select_split(
        self, members: np.ndarray, labels: np.ndarray, table: CountTable, rng: np.random.Generator
    ) -> np.ndarray:
        rows, draw = self.rows.take(members), rng.random()
        is_selected = np.zeros(len(rows), bool)
        if draw < 0.2:
            fraction = np.exp(rng.uniform(np.log(0.005), np.log(0.2)))
            is_selected[self._find_outliers(rows, labels[members], table, fraction)] = True
        elif draw < 0.8:
            seeds = self._count_seeds(rows.take(rng.choice(len(rows), 2, replace=False)))
            nearest = self._assign_nearest(rows, _compute_distances(seeds))
            is_selected = self._run_k_means(rows, nearest) == 1
        if 0 < is_selected.sum() < len(rows):
            return is_selected
        return self._split_by_value(rows, rng)

    def _split_by_value(self, rows: EncodedRows, rng: np.random.Generator) -> np.ndarray:
        """Split distinct rows on one feature: at a threshold if it is ordered, else by a value."""
        codes = rows.codes
        first, second = codes[rng.choice(len(codes), 2, replace=False)]
        feature = int(rng.choice(np.flatnonzero(first != second)))
        index = self.category_index
        positions = index.feature_model.positions[index.get_slice(feature)]
        low, high = np.sort(positions[[first[feature], second[feature]]])
        if low < high:
            return positions[codes[:, feature]] > (low + high) / 2
        return codes[:, feature] == first[feature]

    def _find_outliers(
        self, rows: EncodedRows, labels: np.ndarray, table: CountTable, fraction: float
    ) -> np.ndarray:
        """Return the indices of the rows whose cost most exceeds their cluster's mean."""
        costs = self.objective.compute_assignment_costs(table)
        mean_costs = (costs * table.counts).sum(axis=0) / np.maximum(table.sizes, 1e-9)
        bits = sum_assigned_lookups(costs, rows.codes, labels, self.category_index.offsets)
        if rows.items is not None:
            item_bits = ItemSurprisal(table).compute_row_bits(rows, labels)
            cluster_sizes = np.maximum(np.bincount(labels), 1)
            bits += item_bits - (np.bincount(labels, item_bits) / cluster_sizes)[labels]
        count = min(max(int(fraction * len(rows)), _MIN_OUTLIER_COUNT), len(rows) // 2)
        return np.argpartition(mean_costs[labels] - bits, count)[:count]

    def _run_k_means(self, rows: EncodedRows, labels: np.ndarray) -> np.ndarray:
        for _ in range(_K_MEANS_ITERATIONS):
            table = rows.count(labels, int(labels.max()) + 1, self.category_index)
            labels = self._assign_nearest(rows, _compute_distances(table))
        return labels

    def _assign_nearest(self, rows: EncodedRows, distances: np.ndarray) -> np.ndarray:
        k = distances.shape[1]
        costs = CostTable(distances, np.zeros(k), self.category_index, np.arange(k), k)
        return costs.predict(rows)


def _compute_distances(table: CountTable) -> np.ndarray:
    """Return shape (values, clusters): each value's weighted squared distance from each centroid.

    Categories are one-hot and ordered values are at their positions. Absent values are at 0.
    """
    index, model = table.category_index, table.category_index.feature_model

    def sum_over_feature(by_value: np.ndarray) -> np.ndarray:
        return index.repeat_by_value(index.sum_by_feature(by_value))

    counts = table.counts * ~model.is_absent[:, None]
    # A cluster in which a feature is always absent takes the overall centroid.
    counts = counts + 1e-6 * (
        counts.sum(axis=1, keepdims=True) / table.total + 1e-6 * ~model.is_absent[:, None] + 1e-30
    )
    frequencies = counts / sum_over_feature(counts)
    one_hot = 1 - 2 * frequencies + sum_over_feature(frequencies**2)
    is_on_scale, positions = (
        ~np.isnan(model.positions)[:, None],
        np.nan_to_num(model.positions)[:, None],
    )
    on_scale = sum_over_feature(frequencies * is_on_scale)
    means = sum_over_feature(frequencies * positions) / np.maximum(on_scale, 1e-300)
    # Beside an ordered feature's scale, there is at most one other present value.
    one_hot = np.where(on_scale > 0, 2 * (is_on_scale - on_scale) ** 2, one_hot)
    distances = one_hot + is_on_scale * (positions - means) ** 2
    return distances * (index.weights_by_value * ~model.is_absent)[:, None]
