"""The impurity measures behind entropy and category utility, in the form that kernels take.

With `term` either x log2 x or x squared, a cluster of `n` rows has

    impurity = sum over features of weight * (term(n) - sum over values of term(count))

and its cost is that impurity, or that impurity divided by `n`.
"""

from typing import Any, NamedTuple

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.jit import compile_inline

_TINY = 1e-300


class Impurity(NamedTuple):
    is_squared: bool  # whether the term is x squared (Gini) rather than x log2 x (Shannon)
    is_per_row: bool  # whether a cluster's cost is divided by its size


SHANNON = Impurity(is_squared=False, is_per_row=False)
SHANNON_PER_ROW = Impurity(is_squared=False, is_per_row=True)
GINI = Impurity(is_squared=True, is_per_row=True)


@compile_inline
def compute_count_term(measure: Impurity, count: Any) -> Any:
    return count * count if measure.is_squared else count * np.log2(count + _TINY)


@compile_inline
def normalize_impurity(measure: Impurity, impurity: Any, size: Any) -> Any:
    """Return the cost of a cluster with the given `impurity` and `size`."""
    return impurity / (size + _TINY) if measure.is_per_row else impurity


def compute_term_increment(measure: Impurity, count: np.ndarray) -> np.ndarray:
    """Return term(count + 1) - term(count), without cancellation at large counts."""
    if measure.is_squared:
        return 2 * count + 1
    return np.log2(count + 1) + count * np.log1p(1 / (count + _TINY)) / np.log(2)


def compute_feature_impurities(measure: Impurity, table: CountTable) -> np.ndarray:
    """Return shape (features, clusters), before feature weights."""
    value_terms = table.category_index.sum_by_feature(compute_count_term(measure, table.counts))
    return compute_count_term(measure, table.sizes) - value_terms


def compute_cluster_impurities(measure: Impurity, table: CountTable) -> np.ndarray:
    """Return shape (clusters,): the weighted sum of the feature impurities."""
    weights = table.category_index.feature_weights[:, None]
    return (weights * compute_feature_impurities(measure, table)).sum(axis=0)


def compute_cluster_costs(measure: Impurity, table: CountTable) -> np.ndarray:
    return normalize_impurity(measure, compute_cluster_impurities(measure, table), table.sizes)
