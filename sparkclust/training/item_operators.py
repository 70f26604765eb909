"""The search operators for rows with sets, which start from annealed EM."""

from dataclasses import dataclass

import numpy as np

from sparkclust.core.cost_table import CostTable
from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.item_model import compute_item_costs, compute_mean_set_sizes
from sparkclust.training.mixture_operators import MixtureOperators

# Annealing starts at a random scale, from that at which a row counts as this many items. A low one
# finds a few broad clusters, and erases the seeds of many narrow ones.
_MIN_INITIAL_ITEMS = 2.0
_MAX_INITIAL_SCALE = 0.8
_ANNEALING_STEPS = 10
# The weight of its seed row in a new cluster, relative to the overall distribution.
_SEED_FRACTION = 0.2


@dataclass(frozen=True)
class ItemOperators(MixtureOperators):
    """With many items in a row, plain EM is certain of its first labels and never leaves them."""

    def _label_by_random_seeds(self, n_seeds: int, rng: np.random.Generator) -> np.ndarray:
        if self._has_varying_codes(self.rows) and rng.random() < 0.5:
            labels = super()._label_by_random_seeds(n_seeds, rng)
            return self._anneal(self.rows, self._count(labels), rng)
        return self._anneal(self.rows, self._count_random_seeds(self.rows, n_seeds, rng), rng)

    def _select_split(
        self, members: np.ndarray, labels: np.ndarray, table: CountTable, rng: np.random.Generator
    ) -> np.ndarray:
        rows = self.rows.take(members)
        if self._has_varying_codes(rows) and rng.random() < 0.3:
            return super()._select_split(members, labels, table, rng)
        is_selected = self._anneal(rows, self._count_random_seeds(rows, 2, rng), rng) == 1
        if 0 < is_selected.sum() < len(rows):
            return is_selected
        return self._split_by_value(rows, rng)

    def _split_by_value(self, rows: EncodedRows, rng: np.random.Generator) -> np.ndarray:
        """Select the rows that hold an item in which two of `rows` differ."""
        assert rows.items is not None
        first, second = rng.choice(len(rows), 2, replace=False)
        differences = np.setxor1d(rows.items.get_row(first), rows.items.get_row(second))
        if not len(differences):
            return np.arange(len(rows)) == first
        is_item = np.arange(self.category_index.item_index.n_items) == rng.choice(differences)
        return rows.items.sum_lookups(is_item) > 0

    @staticmethod
    def _has_varying_codes(rows: EncodedRows) -> bool:
        return bool((rows.codes != rows.codes[0]).any())

    def _count_random_seeds(
        self, rows: EncodedRows, n_seeds: int, rng: np.random.Generator
    ) -> CountTable:
        """Return equal clusters, each the overall distribution mixed with one random row."""
        index = self.category_index
        overall = rows.count(np.zeros(len(rows), np.int32), 1, index)
        n_seeds = min(n_seeds, len(rows))
        seeds = rng.choice(len(rows), n_seeds, replace=False, p=rows.weights / overall.total)
        table = self._count_seeds(rows.take(seeds)).scale(overall.total * _SEED_FRACTION / n_seeds)
        return table + overall.select_clusters(np.zeros(n_seeds, int)).scale(1 / n_seeds)

    def _anneal(self, rows: EncodedRows, table: CountTable, rng: np.random.Generator) -> np.ndarray:
        """Run EM while the costs rise to their full scale, and return the labels."""
        index, clusters = self.category_index, np.arange(table.k)
        mean_size = float(compute_mean_set_sizes(table) @ index.item_index.weights)
        min_scale = min(_MIN_INITIAL_ITEMS / max(mean_size, 1), _MAX_INITIAL_SCALE)
        initial_scale = rng.uniform(min_scale, _MAX_INITIAL_SCALE)
        for scale in np.geomspace(initial_scale, 1, _ANNEALING_STEPS):
            value_costs = self.objective.compute_assignment_costs(table)
            item_costs = scale * compute_item_costs(table)
            # Without the cost of its size, no cluster vanishes while the rows are undecided.
            costs = CostTable(value_costs, np.zeros(table.k), index, clusters, table.k, item_costs)
            labels, expectation = costs.run_e_step(rows, index)
            table = expectation.table
        return labels
