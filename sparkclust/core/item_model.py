"""A set as a multinomial over its items: each item present costs bits, and absent ones nothing."""

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.impurity import SHANNON, compute_count_term
from sparkclust.core.item_rows import UNKNOWN_ITEM
from sparkclust.core.jit import compile_kernel

# Each item gets this pseudocount in every cluster, and as much again in proportion to its overall
# frequency, so that a cluster with few rows resembles the whole table.
_PSEUDOCOUNT = 0.5


def compute_item_costs(table: CountTable) -> np.ndarray:
    """Return shape (items, clusters): the weighted bits that encode each item in each cluster.

    An unknown item, and one with no count in any cluster, costs 0.
    """
    index, costs = table.category_index.item_index, np.zeros_like(table.item_counts)
    for set_index, weight in enumerate(index.weights):
        known = slice(index.offsets[set_index] + UNKNOWN_ITEM + 1, index.offsets[set_index + 1])
        _compute_costs(table.item_counts[known], weight, costs[known])
    return costs


@compile_kernel
def _compute_costs(counts: np.ndarray, weight: float, costs: np.ndarray) -> None:
    n_items, k = counts.shape
    totals, sizes, seen_count = np.zeros(n_items), np.zeros(k), 0
    for item in range(n_items):
        for cluster in range(k):
            totals[item] += counts[item, cluster]
            sizes[cluster] += counts[item, cluster]
        seen_count += totals[item] > 0
    mean_total = totals.sum() / max(seen_count, 1)
    size_bits = np.log2(sizes + 2 * _PSEUDOCOUNT * seen_count)
    for item in range(n_items):
        if totals[item] > 0:
            pseudocount = _PSEUDOCOUNT * (1 + totals[item] / mean_total)
            pseudocount_bits = np.log2(np.float32(pseudocount))
            for cluster in range(k):
                count = counts[item, cluster]
                bits = np.log2(np.float32(count + pseudocount)) if count else pseudocount_bits
                costs[item, cluster] = weight * (size_bits[cluster] - bits)


def compute_item_entropies(table: CountTable) -> np.ndarray:
    """Return shape (sets, clusters): the unweighted bits that encode all counted items."""
    index = table.category_index.item_index
    counts = table.item_counts * index.is_known[:, None]
    item_terms = index.sum_by_set(compute_count_term(SHANNON, counts))
    return compute_count_term(SHANNON, index.sum_by_set(counts)) - item_terms


def compute_unseen_item_cost(table: CountTable, parameters: CountTable) -> float:
    """Return the bits for the items of `table` that `parameters` lacks, by overall frequency."""
    is_unseen = ~parameters.item_counts.any(axis=1)
    overall = table.merge_all_clusters()
    return float((overall.item_counts * compute_item_costs(overall))[is_unseen].sum())


def compute_mean_set_sizes(table: CountTable) -> np.ndarray:
    """Return shape (sets,): the mean number of items in a row."""
    return table.category_index.item_index.sum_by_set(table.item_counts.sum(axis=1)) / table.total


class ItemSurprisal:
    """A set's surprisal is that of its items, as if it had the mean size.

    A larger set is scaled down, and a smaller one is filled with its cluster's average item.

    Attributes:
        bits: Shape (items, clusters), weighted. An unseen item costs a bit more than the rarest.
        mean_sizes: Shape (sets,), the mean number of items in a row.
        mean_bits: Shape (sets, clusters), the mean of `bits` over the counted items.
    """

    def __init__(self, table: CountTable) -> None:
        self._index = index = table.category_index.item_index
        self.bits = compute_item_costs(table)
        is_unseen = ~(index.is_known & table.item_counts.any(axis=1))
        rarest_bits = np.maximum.reduceat(self.bits, index.offsets[:-1]) + index.weights[:, None]
        self.bits[is_unseen] = index.repeat_by_item(rarest_bits)[is_unseen]
        self.mean_sizes = compute_mean_set_sizes(table)
        item_totals = np.maximum(index.sum_by_set(table.item_counts), 1e-300)
        self.mean_bits = index.sum_by_set(table.item_counts * self.bits) / item_totals

    def compute_row_bits(self, rows: EncodedRows, labels: np.ndarray) -> np.ndarray:
        """Return shape (rows,): the surprisal of each row's sets, in its cluster."""
        bits = np.zeros(len(rows))
        if rows.items is None:
            return bits
        set_indices = self._index.repeat_by_item(np.arange(len(self.mean_sizes)))
        for set_index, mean_size in enumerate(self.mean_sizes):
            is_in_set = set_indices == set_index
            sums = rows.items.sum_lookups(self.bits * is_in_set[:, None], labels)
            sizes = rows.items.sum_lookups(is_in_set)
            padding = np.maximum(mean_size - sizes, 0) * (sizes > 0)
            sums += padding * self.mean_bits[set_index, labels]
            bits += sums * mean_size / np.maximum(sizes, max(mean_size, 1e-300))
        return bits
