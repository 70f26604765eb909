"""The bits that encode a row under a mixture of clusters with independent, weighted features.

    cost(row, k) = -log2 P(k) - sum over features j of weight[j] * log2 P(value j | k)

`core/feature_model.py` defines P(value | k). A set adds one term for each item that it holds, which
`core/item_model.py` defines.
"""

import numpy as np

from sparkclust.core.agglomeration import agglomerate_components
from sparkclust.core.cost_table import CostTable
from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.feature_model import PRIOR_ROWS, compute_value_costs
from sparkclust.core.item_model import compute_item_costs, compute_unseen_item_cost
from sparkclust.core.objectives.base import Clustering, Objective

# Bits per row, added to the cost of a start that cannot keep all of its clusters.
_EMPTY_CLUSTER_PENALTY = 1000.0
# Mixtures can be equally likely, as all partitions of one column are. The search then prefers the
# one whose labels carry the most information about the rows. That counts as much as this many
# rows, so it cannot outweigh a real difference in a large sample. Each row with a rare value adds
# to that, because a mixture gains a few bits from it by overfitting alone.
_INFORMATION_ROWS = 30
_MAX_RARE_VALUE_ROWS = 3
_OVERFITTING_BITS = 4
_MAX_INFORMATION_WEIGHT = 0.01


class Likelihood(Objective):
    name = "likelihood"
    is_larger_better = True
    is_soft = True
    is_monotonic_in_k = False
    favours_singletons = False

    def compute_cost(self, table: CountTable) -> float:
        """Return the bits that encode the counted rows together with their clusters."""
        return self.compute_cross_entropy(table, table)

    def compute_value(self, table: CountTable) -> float:
        """Return the log2-likelihood per row."""
        return -self.compute_cost(table) / table.total

    def compute_cross_entropy(self, table: CountTable, parameters: CountTable) -> float:
        """Return the bits that encode the rows of `table` under the clusters of `parameters`."""
        value_bits = (table.counts * self.compute_assignment_costs(parameters)).sum()
        value_bits += (table.item_counts * compute_item_costs(parameters)).sum()
        label_bits = (table.sizes * self.compute_cluster_offsets(parameters)).sum()
        return float(value_bits + label_bits) + self.compute_unseen_cost(table, parameters)

    def compute_unseen_cost(self, table: CountTable, parameters: CountTable) -> float:
        """Return the bits for the values of `table` that `parameters` lacks, and so gives no cost.

        They are encoded by their overall frequencies, which makes costs under different
        parameters comparable.
        """
        index, total = table.category_index, table.total
        if not total:
            return 0.0
        unseen = table.counts.sum(axis=1) * ~parameters.counts.any(axis=1)
        seen = np.maximum(total - index.sum_by_feature(unseen), 0)
        unseen_bits, seen_bits = (
            n * np.log2(total / np.where(n, n, total)) for n in (unseen, seen)
        )
        value_weights = index.feature_model.value_weights
        bits = (index.weights_by_value * unseen_bits).sum() + (value_weights * seen_bits).sum()
        has_sets = index.item_index.n_items > 0
        return float(bits) + (compute_unseen_item_cost(table, parameters) if has_sets else 0)

    def compute_assignment_costs(self, table: CountTable) -> np.ndarray:
        index = table.category_index
        return compute_value_costs(index.feature_model, table.counts, index.offsets)

    def compute_cluster_offsets(self, table: CountTable) -> np.ndarray:
        return np.log2((table.total + PRIOR_ROWS * table.k) / (table.sizes + PRIOR_ROWS))

    def compute_temperature(self, table: CountTable) -> float:
        return 1 / np.log(2)  # The costs are bits, so memberships are posterior probabilities.

    def sharpen_counts(self, table: CountTable) -> CountTable:
        # Large, equal sizes: smoothing would give a tiny cluster the overall distribution, and its
        # offset would outweigh the rest.
        return table.scale(1000 * table.total / table.k / np.where(table.sizes, table.sizes, 1))

    def refine(
        self,
        rows: EncodedRows,
        labels: np.ndarray,
        table: CountTable,
        max_iter: int,
        tolerance: float,
    ) -> Clustering:
        """Run EM, and return its last iterate in which every cluster is some row's label."""
        if clustering := self.run_em(rows, table, max_iter, tolerance):
            return clustering
        cost, sharpened = self.compute_cost(table), self.sharpen_counts(table)
        if clustering := self.run_em(rows, sharpened, max_iter, tolerance):
            # Without smoothing, rare items fit their own rows far better than any real cluster.
            is_overfitted = clustering.table is sharpened and rows.items is not None
            return Clustering(labels, table, cost, -cost) if is_overfitted else clustering
        return Clustering(labels, table, cost + _EMPTY_CLUSTER_PENALTY * table.total, -cost)

    def run_em(
        self, rows: EncodedRows, table: CountTable, max_iter: int, tolerance: float
    ) -> Clustering | None:
        """Iterate from `table` until a cluster has no row. Return None if that is so at once."""
        index, clusters = table.category_index, np.arange(table.k)
        value_rows = table.counts.sum(axis=1)
        rare_rows = value_rows[value_rows <= _MAX_RARE_VALUE_ROWS].sum()
        information_rows = _INFORMATION_ROWS + _OVERFITTING_BITS * rare_rows
        information_weight = min(_MAX_INFORMATION_WEIGHT, information_rows / table.total)
        last = None
        for _ in range(max_iter):
            costs, offsets = (
                self.compute_assignment_costs(table),
                self.compute_cluster_offsets(table),
            )
            item_costs = compute_item_costs(table)
            cost_table = CostTable(costs, offsets, index, clusters, table.k, item_costs)
            labels, expectation = cost_table.run_e_step(rows, index)
            if not np.bincount(labels, minlength=table.k).all():
                break
            information = expectation.cost - float((expectation.table.counts * costs).sum())
            information -= float((expectation.table.item_counts * item_costs).sum())
            cost = expectation.cost - information_weight * information
            previous, last = last, Clustering(labels, table, cost, -expectation.cost)
            # Shrinkage can lower the likelihood on the way to the fixed point.
            if previous and abs(previous.cost - last.cost) <= tolerance:
                break
            table = expectation.table
        return last

    def agglomerate(
        self, table: CountTable, k: int, cannot_link: np.ndarray | None = None
    ) -> np.ndarray:
        return agglomerate_components(table, k, cannot_link)
