"""The protocol through which the search, the passes and prediction use an objective."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows


@dataclass(frozen=True)
class Clustering:
    """A local optimum on some rows. `cost` is lower for a better one."""

    labels: np.ndarray  # int32, (rows,)
    table: CountTable  # of the labels or, if the objective is soft, the counts that give them
    cost: float
    log_likelihood: float | None = None  # of the mixture, if the objective is soft


class Objective(Protocol):
    """A stateless cost function of count tables, with a local search that lowers it."""

    name: str
    is_larger_better: bool  # of `compute_value`
    # Whether rows are divided among the clusters by EM, in which case costs are in bits.
    is_soft: bool
    is_monotonic_in_k: bool  # whether the optimal cost never rises with k
    favours_singletons: bool  # whether the search should try one outlier as a cluster

    def compute_cost(self, table: CountTable) -> float:
        """Return the quantity to minimise, summed over the clusters."""

    def compute_value(self, table: CountTable) -> float:
        """Return the metric that users know the objective by."""

    def compute_assignment_costs(self, table: CountTable) -> np.ndarray:
        """Return shape (values, clusters): each value's term in the cost of assigning one row.

        A value with no count in any cluster must cost 0 in all of them.
        """

    def compute_cluster_offsets(self, table: CountTable) -> np.ndarray:
        """Return shape (clusters,): the term of the assignment cost that no value affects."""

    def compute_temperature(self, table: CountTable) -> float:
        """Return T such that memberships are proportional to exp(-assignment cost / T)."""

    def sharpen_counts(self, table: CountTable) -> CountTable:
        """Return `table` rescaled so that a tiny cluster attracts just the rows like its own."""

    def refine(
        self,
        rows: EncodedRows,
        labels: np.ndarray,
        table: CountTable,
        max_iter: int,
        tolerance: float,
    ) -> Clustering:
        """Run a local search from `labels` and their `table`, which it may modify.

        Stops after an iteration that lowers the cost by at most `tolerance`.
        """

    def agglomerate(
        self, table: CountTable, k: int, cannot_link: np.ndarray | None = None
    ) -> np.ndarray:
        """Merge the cheapest pairs until `k` clusters remain; return each cluster's new label.

        The pairs in `cannot_link`, of shape (pairs, 2), are not merged directly.
        """


def compute_gain(objective: Objective, table: CountTable) -> float:
    """Return the cost's distance from that of one cluster, the scale of all tolerances."""
    return abs(objective.compute_cost(table.merge_all_clusters()) - objective.compute_cost(table))
