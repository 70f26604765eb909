"""Entropy (McCaffrey, 2013) and category utility (Gluck and Corter, 1985)."""

import numpy as np

from sparkclust.core.agglomeration import agglomerate_clusters
from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.hartigan import run_hartigan
from sparkclust.core.impurity import (
    GINI,
    SHANNON,
    SHANNON_PER_ROW,
    Impurity,
    compute_cluster_costs,
    compute_feature_impurities,
    compute_term_increment,
    normalize_impurity,
)
from sparkclust.core.item_model import compute_item_entropies
from sparkclust.core.objectives.base import Clustering, Objective, compute_gain


class ImpurityObjective(Objective):
    """An objective whose cost is the sum of the clusters' impurities under `measure`."""

    measure: Impurity
    is_larger_better = False
    is_soft = False
    is_monotonic_in_k = True
    favours_singletons = False

    def compute_cost(self, table: CountTable) -> float:
        return float(compute_cluster_costs(self.measure, table).sum())

    def compute_value(self, table: CountTable) -> float:
        return self.compute_cost(table)

    def compute_assignment_costs(self, table: CountTable) -> np.ndarray:
        index, sizes, measure = table.category_index, table.sizes, self.measure
        costs = compute_term_increment(measure, sizes)
        costs = costs - compute_term_increment(measure, table.counts)
        if measure.is_per_row:
            current = normalize_impurity(measure, compute_feature_impurities(measure, table), sizes)
            costs = (costs - index.repeat_by_value(current)) / (sizes + 1)
        value_weights = index.repeat_by_value(index.feature_weights) * table.counts.any(axis=1)
        return costs * value_weights[:, None]

    def compute_cluster_offsets(self, table: CountTable) -> np.ndarray:
        return np.zeros(table.k)

    def compute_temperature(self, table: CountTable) -> float:
        """Return the mean cost of one value of one row, since these costs have no natural unit."""
        weighted_value_count = table.total * table.category_index.feature_weights.sum()
        return max(self.compute_cost(table) / weighted_value_count, 1e-30)

    def sharpen_counts(self, table: CountTable) -> CountTable:
        return table

    def refine(
        self,
        rows: EncodedRows,
        labels: np.ndarray,
        table: CountTable,
        max_iter: int,
        tolerance: float,
    ) -> Clustering:
        cost = run_hartigan(self.measure, rows, labels, table, max_iter, tolerance)
        return Clustering(labels, table, cost)

    def agglomerate(
        self, table: CountTable, k: int, cannot_link: np.ndarray | None = None
    ) -> np.ndarray:
        return agglomerate_clusters(self.measure, table, k, cannot_link)


class Entropy(ImpurityObjective):
    """The clusters' summed feature entropies, weighted by cluster size."""

    name = "entropy"
    measure = SHANNON

    def compute_value(self, table: CountTable) -> float:
        """Return bits per row, including those of any items."""
        return (self.compute_cost(table) + float(compute_item_entropies(table).sum())) / table.total

    def compute_temperature(self, table: CountTable) -> float:
        return 1 / np.log(2)  # The costs are bits.

    def sharpen_counts(self, table: CountTable) -> CountTable:
        # Any row can join a tiny cluster cheaply, so it could take them all. Larger counts in the
        # same proportions make the values that it lacks expensive.
        return table.scale(1000.0)


class UnweightedEntropy(ImpurityObjective):
    """The sum of the clusters' entropies, regardless of their sizes."""

    name = "unweighted_entropy"
    measure = SHANNON_PER_ROW
    is_monotonic_in_k = False
    favours_singletons = True


class CategoryUtility(ImpurityObjective):
    """Its cost is the k-means cost of the one-hot encoded features."""

    name = "category_utility"
    measure = GINI
    is_larger_better = True

    def compute_value(self, table: CountTable) -> float:
        """Return the gain per row, divided by the number of non-empty clusters."""
        return compute_gain(self, table) / table.total / int(np.count_nonzero(table.sizes))
