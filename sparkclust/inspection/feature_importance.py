"""Feature importance: mutual information with the cluster labels, adjusted for chance."""

import math
from functools import cache

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.impurity import SHANNON, compute_count_term, compute_feature_impurities
from sparkclust.core.item_rows import UNKNOWN_ITEM
from sparkclust.inspection.bin_ranges import supports_ranges
from sparkclust.model.state import ModelState
from sparkclust.preprocessing.column_encoder import FIRST_VALUE_CODE

# Counts up to this limit use the exact binomial sum; larger ones use the Poisson approximation.
_MAX_EXACT_COUNT = 30
_BASELINE_STANDARD_DEVIATIONS = 2


def compute_feature_importance(model: ModelState) -> dict[str, float]:
    """Return the fraction of the label entropy that each feature explains, in descending order.

    The baseline of a randomly permuted feature is subtracted: its mean mutual information with
    the labels, plus two standard deviations. In a tie, the lower cardinality ranks first.
    Ordered bins are also scored as merged ranges, because the baseline of many bins would
    understate a strong dependence. A set is scored by `_estimate_set_importance`.
    """
    counts = model.training_counts.select_clusters(np.flatnonzero(model.training_counts.sizes))
    if counts.k == 1:
        return dict.fromkeys(model.encoder.feature_names, 0.0)
    # Entropies and mutual information are in bits, summed over the rows.
    feature_entropy = compute_feature_impurities(SHANNON, counts.merge_all_clusters())[:, 0]
    mutual_information = feature_entropy - compute_feature_impurities(SHANNON, counts).sum(axis=1)
    label_entropy = (
        compute_count_term(SHANNON, counts.total) - compute_count_term(SHANNON, counts.sizes).sum()
    )
    nats_by_value = _compute_expected_nats(counts.counts.sum(axis=1), counts.sizes / counts.total)
    null_mean = counts.category_index.sum_by_feature(nats_by_value) - (counts.k - 1) / 2
    adjusted_information = mutual_information - _compute_baseline(null_mean)
    for index, feature in enumerate(model.encoder.features):
        if supports_ranges(feature):
            merged_information = label_entropy - _compute_partition_cost(
                counts.get_feature_counts(index)
            )
            adjusted_information[index] = max(adjusted_information[index], merged_information)
    importance = adjusted_information / label_entropy
    for set_index, index in enumerate(model.encoder.sets):
        if np.flatnonzero(model.observed_cardinalities > 1).tolist() == [index]:
            importance[index] = 1  # The labels are a function of the only varying feature.
        else:
            estimate = _estimate_set_importance(counts, set_index, label_entropy)
            importance[index] = max(importance[index], estimate)
    importance = np.clip(importance, 0, 1).round(9)
    feature_names = model.encoder.feature_names
    return {
        feature_names[index]: float(importance[index])
        for index in np.lexsort((model.observed_cardinalities, -importance))
    }


def _compute_baseline(null_mean: np.ndarray | float) -> np.ndarray:
    """Return the bits that chance can reach, given its mean mutual information in nats."""
    # Under the null hypothesis the statistic is half a chi-squared variable, so its variance
    # equals its mean.
    null_mean = np.maximum(null_mean, 0)
    return (null_mean + _BASELINE_STANDARD_DEVIATIONS * np.sqrt(null_mean)) / math.log(2)


def _compute_label_entropy(by_cluster: np.ndarray) -> np.ndarray:
    """Return the bits that encode the labels counted in each row of `by_cluster`, (n, k)."""
    total_terms = compute_count_term(SHANNON, by_cluster.sum(axis=1))
    return total_terms - compute_count_term(SHANNON, by_cluster).sum(axis=1)


def _estimate_set_importance(table: CountTable, set_index: int, label_entropy: float) -> float:
    """Estimate the fraction of `label_entropy` that a set's items explain beyond chance.

    `table` has no joint counts of items. Each item is therefore assumed to explain the same
    fraction of the entropy that the others leave as it does of all of `label_entropy`.
    """
    item_slice = table.category_index.item_index.get_slice(set_index)
    present = table.item_counts[item_slice][UNKNOWN_ITEM + 1 :]
    present = present[present.any(axis=1)]
    absent = np.maximum(table.sizes - present, 0)
    remaining_entropy = _compute_label_entropy(present) + _compute_label_entropy(absent)
    log_remainder = np.log(np.clip(remaining_entropy / label_entropy, 1e-300, 1)).sum()
    value_counts = np.append(present.sum(axis=1), absent.sum(axis=1))
    expected_nats = _compute_expected_nats(value_counts, table.sizes / table.total)
    baseline = _compute_baseline(expected_nats.sum() - len(present) * (table.k - 1) / 2)
    return -math.expm1(min(log_remainder + baseline / label_entropy, 0))


def _compute_partition_cost(counts: np.ndarray) -> float:
    """Return the lowest penalised label entropy given a partition of the bins into ranges, in bits.

    `counts` has shape (cardinality, k). Each additional range costs the baseline of one category,
    plus the bits that select its edge. MISSING and OTHER are categories.
    """
    null_mean = (counts.shape[1] - 1) / 2
    category_bits = float(_compute_baseline(null_mean))
    unordered, bins = counts[:FIRST_VALUE_CODE], counts[FIRST_VALUE_CODE:]
    range_bits = category_bits + math.log2(max(len(bins) - 1, 1))
    # costs[end] is the optimum for bins[:end]. The first range has no penalty.
    costs = np.full(len(bins) + 1, -range_bits)
    for end in range(1, len(bins) + 1):
        counts_by_start = bins[:end][::-1].cumsum(axis=0)[::-1]
        costs[end] = (costs[:end] + _compute_label_entropy(counts_by_start)).min() + range_bits
    unordered_bits = _compute_label_entropy(unordered) + category_bits * unordered.any(axis=1)
    return float(costs[-1] + unordered_bits.sum())


def _compute_expected_nats(value_counts: np.ndarray, cluster_fractions: np.ndarray) -> np.ndarray:
    """Return the sum over clusters of E[x log(x / E[x])] for each value. Shape (n_values,).

    x is the value's count in a cluster when rows are assigned at random with the probabilities
    `cluster_fractions`.
    """
    unique_counts, inverse_indices = np.unique(np.ceil(value_counts), return_inverse=True)
    small_counts = unique_counts[unique_counts <= _MAX_EXACT_COUNT]
    exact_nats = [_compute_binomial_nats(int(count), cluster_fractions) for count in small_counts]
    means = unique_counts[len(small_counts) :, None] * cluster_fractions
    approximate_nats = np.interp(np.log(means), *_build_poisson_nats_table()).sum(axis=1) - 0.5
    return np.concatenate([exact_nats, approximate_nats])[inverse_indices]


def _compute_binomial_nats(count: int, cluster_fractions: np.ndarray) -> float:
    """Sum E[x log(x / E[x])] over the clusters, for x ~ Binomial(count, cluster fraction)."""
    x = np.arange(1, count + 1)[:, None]
    coefficients = np.array([math.comb(count, size) for size in range(1, count + 1)])[:, None]
    probabilities = coefficients * cluster_fractions**x * (1 - cluster_fractions) ** (count - x)
    return float((probabilities * x * np.log(x / (count * cluster_fractions))).sum())


@cache
def _build_poisson_nats_table() -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of log(mean), and E[x log(x / mean)] on it for x ~ Poisson(mean).

    The expectation converges to 0.5 as the mean grows.
    """
    log_means, x = np.linspace(-14, 5, 200), np.arange(1, 300)[:, None]
    probabilities = np.exp(x * log_means - np.exp(log_means) - np.cumsum(np.log(x), axis=0))
    return log_means, (probabilities * x * (np.log(x) - log_means)).sum(axis=0)
