"""Hartigan's method: move single rows between clusters until no move lowers the cost."""

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.impurity import Impurity, normalize_impurity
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
from sparkclust.core.jit import compile_inline, compile_kernel
from sparkclust.core.simd import allocate_aligned_table, sum_lookups

# Above this fraction of the total weight, unit-weight costs do not approximate a row's cost.
_HEAVY_ROW_FRACTION = 0.001


def run_hartigan(
    measure: Impurity,
    rows: EncodedRows,
    labels: np.ndarray,
    table: CountTable,
    max_sweeps: int,
    tolerance: float,
) -> float:
    """Improve `labels` and their `table` in place, and return the final cost.

    Stops after a sweep over the rows that improves by at most `tolerance`. Every move lowers the
    exact cost, and none empties a cluster.
    """
    state = create_cost_state(measure, rows, table)
    addition_terms = allocate_aligned_table(*table.counts.shape)
    removal_terms = np.empty(table.counts.shape[::-1], np.float32)
    sums = np.empty(addition_terms.shape[1], np.float32)
    coefficients = np.empty((2, table.k))
    _run_sweeps(
        state, labels, max_sweeps, tolerance, addition_terms, removal_terms, sums, coefficients
    )
    return float(normalize_impurity(measure, state.impurities, state.sizes).sum())


@compile_inline
def _refresh_value(
    state: IncrementalCostState,
    feature: int,
    value: np.uint64,
    cluster: int,
    addition_terms: np.ndarray,
    removal_terms: np.ndarray,
) -> None:
    count, weight = state.counts[value, cluster], state.feature_weights[feature]
    addition_terms[value, cluster] = weight * compute_term_delta(state, count, 1.0)
    removal_terms[cluster, value] = weight * compute_term_delta(state, count, -1.0)


@compile_inline
def _refresh_coefficients(
    state: IncrementalCostState, cluster: int, coefficients: np.ndarray
) -> None:
    """Adding a row costs `coefficients[0] - coefficients[1] * its sum of addition terms`."""
    size = state.sizes[cluster]
    size_term = state.total_feature_weight * compute_term_delta(state, size, 1.0)
    coefficients[0, cluster] = compute_cost_delta(state, cluster, 1.0, size_term)
    coefficients[1, cluster] = 1 / (size + 1) if state.measure.is_per_row else 1.0


@compile_kernel
def _run_sweeps(
    state: IncrementalCostState,
    labels: np.ndarray,
    max_sweeps: int,
    tolerance: float,
    addition_terms: np.ndarray,
    removal_terms: np.ndarray,
    sums: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    n_rows, n_features = state.codes.shape
    k, heavy_weight = len(state.sizes), _HEAVY_ROW_FRACTION * state.sizes.sum()
    for cluster in range(k):
        _refresh_coefficients(state, cluster, coefficients)
        for feature in range(n_features):
            for value in range(state.offsets[feature], state.offsets[feature + 1]):
                _refresh_value(
                    state, feature, np.uint64(value), cluster, addition_terms, removal_terms
                )

    for _ in range(max_sweeps):
        improvement = 0.0
        for row in range(n_rows):
            source, weight = int(np.int64(labels[row])), state.weights[row]
            size = state.sizes[source]
            if size <= weight:
                continue

            # The float32 tables only screen moves; float64 cost deltas decide them.
            sum_lookups(addition_terms, state.codes, row, state.offsets, sums)
            sums[source] = -np.inf
            target, min_cost = source, np.inf
            for cluster in range(k):
                addition_cost = coefficients[0, cluster] - coefficients[1, cluster] * sums[cluster]
                if addition_cost < min_cost:
                    target, min_cost = cluster, addition_cost
            is_heavy = weight != 1 and weight > heavy_weight
            if not is_heavy:
                source_delta = state.total_feature_weight * compute_term_delta(state, size, -1.0)
                for feature in range(n_features):
                    source_delta -= removal_terms[
                        np.uint64(source), get_value_index(state, row, feature)
                    ]
                # Under entropy, copies of a row move more cheaply together than one does alone.
                discount = 0.0 if state.measure.is_squared else max(weight - 1, 0.0)
                if min_cost + compute_cost_delta(state, source, -1.0, source_delta) > discount:
                    continue

            source_delta = compute_impurity_delta(state, row, source, -weight)
            removal_gain = -compute_cost_delta(state, source, -weight, source_delta)
            candidates = range(k) if is_heavy else range(target, target + 1)
            target, min_cost, target_delta = (
                source,
                removal_gain - RELATIVE_TOLERANCE * (abs(removal_gain) + 1 / size),
                0.0,
            )
            for cluster in candidates:
                impurity_delta = compute_impurity_delta(state, row, cluster, weight)
                addition_cost = compute_cost_delta(state, cluster, weight, impurity_delta)
                if cluster != source and addition_cost < min_cost:
                    target, min_cost, target_delta = cluster, addition_cost, impurity_delta
            if target == source:
                continue

            improvement += removal_gain - min_cost
            labels[row] = target
            for cluster, weight_delta, impurity_delta in (
                (source, -weight, source_delta),
                (target, weight, target_delta),
            ):
                apply_row_update(state, row, cluster, weight_delta, impurity_delta)
                _refresh_coefficients(state, cluster, coefficients)
                for feature in range(n_features):
                    value_index = get_value_index(state, row, feature)
                    _refresh_value(
                        state, feature, value_index, cluster, addition_terms, removal_terms
                    )
        if improvement <= tolerance:
            return
