"""How the likelihood objective models each feature, and the costs that a count table gives."""

from typing import NamedTuple

import numpy as np

from sparkclust.core.jit import compile_inline, compile_kernel

# Each estimate for a cluster is smoothed by this many rows of the overall distribution.
PRIOR_ROWS = 5.0
# Each variance grows by the square of half a bin's mean width, within these bounds on the
# standardized scale, so that the gain of a narrow cluster is bounded.
MIN_VARIANCE_FLOOR = 0.02
_MAX_VARIANCE_FLOOR = 0.05
# The rest of a cluster's variance is always the pooled one, which also bounds that gain.
_MAX_OWN_FRACTION = 0.8


class FeatureModel(NamedTuple):
    """A feature splits into whether it is present, and its value given that it is present.

    The values that have a position share one Gaussian. Every other value has its own frequency.
    """

    value_weights: np.ndarray  # float64, (features,)
    presence_weights: np.ndarray  # float64, (features,)
    is_absent: np.ndarray  # bool, (values,): whether the value stands for "no answer"
    positions: np.ndarray  # float64, (values,): on a standardized scale, or NaN
    widths: np.ndarray  # float64, (values,): the interval of that scale that the value covers

    @classmethod
    def from_weights(cls, weights: np.ndarray, n_values: int) -> "FeatureModel":
        """Model every feature as categorical and always present."""
        undefined = np.full(n_values, np.nan)
        return cls(weights, weights, np.zeros(n_values, bool), undefined, undefined)


def compute_moments(model: FeatureModel, counts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return shape (features, clusters, 3): the count, sum and sum of squares of the positions."""
    is_ordered = ~model.is_absent & ~np.isnan(model.positions)
    powers = np.nan_to_num(model.positions)[:, None] ** np.arange(3) * is_ordered[:, None]
    return np.add.reduceat(counts[:, :, None] * powers[:, None, :], offsets[:-1], axis=0)


def compute_value_costs(model: FeatureModel, counts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return shape (values, clusters): the weighted bits that encode each value in each cluster.

    A value with no count in any cluster costs 0.
    """
    costs = np.zeros_like(counts)
    _compute_value_costs(model, counts, offsets, costs)
    return costs


@compile_inline
def _compute_shrinkage(chi_squared: float, degrees_of_freedom: float) -> float:
    """Return the fraction of the clusters' differences that chance explains (James and Stein).

    Estimates move that far to the overall ones, so a feature that is only noise has no effect.
    """
    return degrees_of_freedom / chi_squared if chi_squared > degrees_of_freedom else 1.0


@compile_kernel
def _compute_value_costs(
    model: FeatureModel, counts: np.ndarray, offsets: np.ndarray, costs: np.ndarray
) -> None:
    k = counts.shape[1]
    # By value, the count in all clusters. `present_totals` is 0 for absent values.
    totals, present_totals = np.zeros(len(counts)), np.zeros(len(counts))
    sizes, present_sizes = np.empty(k), np.empty(k)
    for feature in range(len(offsets) - 1):
        values = range(offsets[feature], offsets[feature + 1])
        total, present_total, is_ordered = 0.0, 0.0, False
        sizes[:], present_sizes[:] = 0.0, 0.0
        for value in values:
            for cluster in range(k):
                totals[value] += counts[value, cluster]
                sizes[cluster] += counts[value, cluster]
                present_sizes[cluster] += 0.0 if model.is_absent[value] else counts[value, cluster]
            present_totals[value] = 0.0 if model.is_absent[value] else totals[value]
            total, present_total = total + totals[value], present_total + present_totals[value]
            is_ordered |= present_totals[value] > 0 and not np.isnan(model.positions[value])
        if total == 0:
            continue
        start, stop = offsets[feature], offsets[feature + 1]
        if is_ordered:
            _set_gaussian_costs(model, counts, present_totals, present_sizes, start, stop, costs)
        else:
            _set_categorical_costs(counts, present_totals, present_sizes, start, stop, costs)

        value_weight, presence_weight = (
            model.value_weights[feature],
            model.presence_weights[feature],
        )
        for cluster in range(k):
            size = sizes[cluster] + PRIOR_ROWS
            present_size = present_sizes[cluster] + PRIOR_ROWS * present_total / total
            presence_cost = presence_weight * np.log2(size / present_size)
            for value in values:
                if present_totals[value] > 0:
                    costs[value, cluster] = presence_cost + value_weight * costs[value, cluster]
                elif totals[value] > 0:
                    count = counts[value, cluster] + PRIOR_ROWS * totals[value] / total
                    costs[value, cluster] = presence_weight * np.log2(size / count)


@compile_kernel
def _set_categorical_costs(
    counts: np.ndarray,
    totals: np.ndarray,
    sizes: np.ndarray,
    start: int,
    stop: int,
    costs: np.ndarray,
) -> None:
    """Set the cost of each value in range(start, stop) with a total, from smoothed frequencies."""
    total, n_clusters, n_values, chi_squared = 0.0, 0, 0, 0.0
    for size in sizes:
        total, n_clusters = total + size, n_clusters + (size > 0)
    for value in range(start, stop):
        n_values += totals[value] > 0
        for cluster in range(len(sizes)):
            expected = sizes[cluster] * totals[value] / total
            if expected > 0:
                chi_squared += (counts[value, cluster] - expected) ** 2 / expected
    shrinkage = _compute_shrinkage(chi_squared, (n_values - 1) * (n_clusters - 1))
    for value in range(start, stop):
        if totals[value] > 0:
            overall = totals[value] / total
            for cluster in range(len(sizes)):
                count = counts[value, cluster] + PRIOR_ROWS * overall
                frequency = count / (sizes[cluster] + PRIOR_ROWS)
                costs[value, cluster] = -np.log2(frequency + shrinkage * (overall - frequency))


@compile_kernel
def _set_gaussian_costs(
    model: FeatureModel,
    counts: np.ndarray,
    totals: np.ndarray,
    sizes: np.ndarray,
    start: int,
    stop: int,
    costs: np.ndarray,
) -> None:
    """Like `_set_categorical_costs`, with one Gaussian for the values that have a position."""
    k = len(sizes)
    moments = np.zeros((k + 1, 3))  # The last row is of all clusters.
    total, width_sum = 0.0, 0.0
    for value in range(start, stop):
        total += totals[value]
        position = model.positions[value]
        if totals[value] > 0 and not np.isnan(position):
            width_sum += totals[value] * model.widths[value]
            for cluster in range(k + 1):
                count = counts[value, cluster] if cluster < k else totals[value]
                moments[cluster, 0] += count
                moments[cluster, 1] += count * position
                moments[cluster, 2] += count * position**2
    half_width = width_sum / moments[k, 0] / 2
    floor = min(max(half_width**2, MIN_VARIANCE_FLOOR), _MAX_VARIANCE_FLOOR)
    means, variances = _estimate_gaussians(moments, floor)
    for cluster in range(k):
        size = sizes[cluster] + PRIOR_ROWS
        on_scale = (moments[cluster, 0] + PRIOR_ROWS * moments[k, 0] / total) / size
        peak_density = on_scale / np.sqrt(2 * np.pi * variances[cluster])
        for value in range(start, stop):
            if totals[value] == 0:
                continue
            if np.isnan(model.positions[value]):
                count = counts[value, cluster] + PRIOR_ROWS * totals[value] / total
                costs[value, cluster] = np.log2(size / count)
            else:
                distance = (model.positions[value] - means[cluster]) ** 2 / variances[cluster]
                peak_cost = -np.log2(peak_density * model.widths[value])
                costs[value, cluster] = peak_cost + distance / (2 * np.log(2))


@compile_kernel
def _estimate_gaussians(moments: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's mean and variance. The last row of `moments` is of all clusters.

    A variance is the pooled one, moved towards the cluster's own where that differs beyond chance.
    """
    k = len(moments) - 1
    means, variances = np.empty(k + 1), np.empty(k + 1)
    for cluster in range(k + 1):
        source = cluster if moments[cluster, 0] > 0 else k
        means[cluster] = moments[source, 1] / moments[source, 0]
        variances[cluster] = max(moments[source, 2] / moments[source, 0] - means[cluster] ** 2, 0.0)
    pooled, n_clusters = floor, 0
    for cluster in range(k):
        pooled += moments[cluster, 0] * variances[cluster] / moments[k, 0]
        n_clusters += moments[cluster, 0] > 0
    # Smoothed on a logarithmic scale, so that the variance of tight clusters stays small.
    prior_fraction = PRIOR_ROWS * n_clusters / (moments[k, 0] + PRIOR_ROWS * n_clusters)
    smoothed = pooled * ((variances[k] + floor) / pooled) ** prior_fraction
    chi_squared = 0.0
    for cluster in range(k):
        chi_squared += moments[cluster, 0] * ((variances[cluster] + floor) / pooled - 1) ** 2 / 2
    own_fraction = _MAX_OWN_FRACTION * (1 - _compute_shrinkage(chi_squared, n_clusters - 1))
    for cluster in range(k):
        variances[cluster] = smoothed + own_fraction * (variances[cluster] + floor - pooled)
    return means, variances
