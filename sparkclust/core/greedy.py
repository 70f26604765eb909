"""McCaffrey's greedy method, exactly: one pass over the rows, then random moves and swaps.

Random choices are drawn by the caller, so a reference implementation can replay them.
"""

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.impurity import Impurity, compute_term_increment
from sparkclust.core.incremental_cost import (
    RELATIVE_TOLERANCE,
    IncrementalCostState,
    apply_row_update,
    compute_cost_delta,
    compute_impurity_delta,
    compute_term_delta,
    create_cost_state,
    get_value_index,
)
from sparkclust.core.jit import compile_kernel

UNASSIGNED = -1


def assign_greedily(
    measure: Impurity, rows: EncodedRows, table: CountTable, forced_labels: np.ndarray
) -> np.ndarray:
    """Add each row in turn to the cluster of `table` that gives the lowest cost.

    Updates `table` and returns the labels. Ties go to the lowest cluster number. A row whose
    entry in `forced_labels` is not UNASSIGNED goes to that cluster instead.
    """
    labels = forced_labels.astype(np.int32)
    increments = compute_term_increment(measure, table.counts)
    _assign_rows(create_cost_state(measure, rows, table), increments, np.empty(table.k), labels)
    return labels


def try_moves(
    measure: Impurity,
    rows: EncodedRows,
    labels: np.ndarray,
    table: CountTable,
    trials: np.ndarray,
) -> None:
    """For each (row, shift), add `shift` to the row's label if that lowers the cost. In place."""
    _try_moves(create_cost_state(measure, rows, table), labels, trials)


def try_swaps(
    measure: Impurity,
    rows: EncodedRows,
    labels: np.ndarray,
    table: CountTable,
    trials: np.ndarray,
) -> None:
    """For each (row, row), exchange their labels if that lowers the cost. In place."""
    _try_swaps(create_cost_state(measure, rows, table), labels, trials)


@compile_kernel
def _assign_rows(
    state: IncrementalCostState, increments: np.ndarray, sums: np.ndarray, labels: np.ndarray
) -> None:
    n_rows, n_features = state.codes.shape
    k = len(state.sizes)
    for row in range(n_rows):
        if labels[row] == UNASSIGNED:
            sums[:] = 0.0
            for feature in range(n_features):
                value, weight = get_value_index(state, row, feature), state.feature_weights[feature]
                for cluster in range(k):
                    sums[cluster] += weight * increments[value, cluster]
            min_cost = 0.0
            for cluster in range(k):
                size_term = state.total_feature_weight * compute_term_delta(
                    state, state.sizes[cluster], 1.0
                )
                cost_delta = compute_cost_delta(state, cluster, 1.0, size_term - sums[cluster])
                if cluster == 0 or cost_delta < min_cost - RELATIVE_TOLERANCE:
                    labels[row], min_cost = cluster, cost_delta
        target = np.int64(labels[row])
        _add_row(state, row, target, state.weights[row])
        for feature in range(n_features):
            value = get_value_index(state, row, feature)
            increments[value, target] = compute_term_delta(state, state.counts[value, target], 1.0)


@compile_kernel
def _add_row(state: IncrementalCostState, row: int, cluster: int, weight: float) -> float:
    """Add or, with a negative weight, remove a row; return the change in cost."""
    impurity_delta = compute_impurity_delta(state, row, cluster, weight)
    cost_delta = compute_cost_delta(state, cluster, weight, impurity_delta)
    apply_row_update(state, row, cluster, weight, impurity_delta)
    return cost_delta


@compile_kernel
def _move_row(state: IncrementalCostState, row: int, source: int, target: int) -> float:
    weight = state.weights[row]
    return _add_row(state, row, target, weight) + _add_row(state, row, source, -weight)


@compile_kernel
def _try_moves(state: IncrementalCostState, labels: np.ndarray, trials: np.ndarray) -> None:
    for trial in range(len(trials)):
        row = trials[trial, 0]
        source = np.int64(labels[row])
        target = (source + trials[trial, 1]) % len(state.sizes)
        if target == source or state.sizes[source] <= state.weights[row]:
            continue
        if _move_row(state, row, source, target) < -RELATIVE_TOLERANCE:
            labels[row] = target
        else:
            _move_row(state, row, target, source)


@compile_kernel
def _try_swaps(state: IncrementalCostState, labels: np.ndarray, trials: np.ndarray) -> None:
    for trial in range(len(trials)):
        first, second = trials[trial, 0], trials[trial, 1]
        a, b = np.int64(labels[first]), np.int64(labels[second])
        if a == b:
            continue
        # Both rows join before either leaves, so that no cluster is ever empty.
        cost_delta = _add_row(state, first, b, state.weights[first]) + _move_row(
            state, second, b, a
        )
        if cost_delta + _add_row(state, first, a, -state.weights[first]) < -RELATIVE_TOLERANCE:
            labels[first], labels[second] = b, a
        else:
            _move_row(state, first, b, a)
            _move_row(state, second, a, b)
