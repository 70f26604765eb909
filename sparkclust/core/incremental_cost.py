"""A count table that kernels update one row at a time, with the exact cost of each update."""

from functools import cache
from typing import NamedTuple

import numpy as np

from sparkclust.core.count_table import CountTable, is_integral
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.impurity import (
    Impurity,
    compute_cluster_impurities,
    compute_count_term,
    normalize_impurity,
)
from sparkclust.core.jit import compile_inline

# A move must gain more than this fraction of its magnitude, or rounding could cycle for ever.
RELATIVE_TOLERANCE = 1e-9


class IncrementalCostState(NamedTuple):
    measure: Impurity
    codes: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    feature_weights: np.ndarray
    total_feature_weight: float
    counts: np.ndarray
    sizes: np.ndarray
    impurities: np.ndarray
    terms: np.ndarray  # term(0), term(1), ...; empty where counts are fractional


@cache
def build_term_table(measure: Impurity) -> np.ndarray:
    return compute_count_term(measure, np.arange(2.0**17))


def get_term_table(
    measure: Impurity, table: CountTable, has_integer_updates: bool = True
) -> np.ndarray:
    """Return the table for `lookup_count_term`. It is empty unless the counts stay integers."""
    is_usable = not measure.is_squared and has_integer_updates and is_integral(table.counts)
    return build_term_table(measure) if is_usable else np.empty(0)


def create_cost_state(
    measure: Impurity, rows: EncodedRows, table: CountTable
) -> IncrementalCostState:
    """Return a state that shares its counts and sizes with `table`, so updates modify both."""
    index = table.category_index
    return IncrementalCostState(
        measure,
        rows.codes,
        rows.weights,
        index.offsets,
        index.feature_weights,
        float(index.feature_weights.sum()),
        table.counts,
        table.sizes,
        compute_cluster_impurities(measure, table),
        get_term_table(measure, table, rows.has_integer_weights),
    )


@compile_inline
def lookup_count_term(measure: Impurity, terms: np.ndarray, count: float) -> float:
    # abs() covers the count of -1 that the screening tables request and never use.
    count = abs(count)
    if count < len(terms):
        return terms[np.uint64(np.int64(count))]
    return compute_count_term(measure, count)


@compile_inline
def compute_term_delta(state: IncrementalCostState, count: float, delta: float) -> float:
    after = lookup_count_term(state.measure, state.terms, count + delta)
    return after - lookup_count_term(state.measure, state.terms, count)


@compile_inline
def get_value_index(state: IncrementalCostState, row: int, feature: int) -> np.uint64:
    return np.uint64(state.offsets[feature] + state.codes[row, feature])


@compile_inline
def compute_impurity_delta(
    state: IncrementalCostState, row: int, cluster: int, weight: float
) -> float:
    """Return the change in impurity from adding `row` with `weight`, which may be negative."""
    delta = state.total_feature_weight * compute_term_delta(state, state.sizes[cluster], weight)
    for feature in range(state.codes.shape[1]):
        count = state.counts[get_value_index(state, row, feature), np.uint64(cluster)]
        delta -= state.feature_weights[feature] * compute_term_delta(state, count, weight)
    return delta


@compile_inline
def compute_cost_delta(
    state: IncrementalCostState, cluster: int, weight: float, impurity_delta: float
) -> float:
    """Return the change in cost when the size changes by `weight`, with `impurity_delta`."""
    if not state.measure.is_per_row:
        return impurity_delta
    size = state.sizes[cluster]
    current = normalize_impurity(state.measure, state.impurities[cluster], size)
    return (impurity_delta - weight * current) / (size + weight)


@compile_inline
def apply_row_update(
    state: IncrementalCostState, row: int, cluster: int, weight: float, impurity_delta: float
) -> None:
    """Add `row` to `cluster` with `weight`, given the result of `compute_impurity_delta`."""
    state.impurities[cluster] += impurity_delta
    state.sizes[cluster] += weight
    for feature in range(state.codes.shape[1]):
        state.counts[get_value_index(state, row, feature), np.uint64(cluster)] += weight
