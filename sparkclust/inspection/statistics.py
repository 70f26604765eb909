"""Two-sample tests and distances for categorical distributions.

`before` and `after` hold the proportions observed in the two samples, and `sample_sizes` their
effective sizes. The null hypothesis is that both samples come from one population.
"""

import math

import numpy as np

_MIN_EXPECTED_COUNT = 5
_erfc = np.vectorize(math.erfc, otypes=[float])


def compute_proportion_p_values(
    before: np.ndarray | float, after: np.ndarray | float, sample_sizes: tuple[float, float]
) -> np.ndarray:
    """Return the p-value of the G-test for each pair of proportions."""
    size_before, size_after = sample_sizes
    pooled = (before * size_before + after * size_after) / sum(sample_sizes)
    divergence_before = _compute_bernoulli_divergence(before, pooled)
    divergence_after = _compute_bernoulli_divergence(after, pooled)
    half_statistic = size_before * divergence_before + size_after * divergence_after
    return _erfc(np.sqrt(np.maximum(half_statistic, 0)))


def _compute_bernoulli_divergence(p: np.ndarray | float, q: np.ndarray | float) -> np.ndarray:
    """Return the Kullback-Leibler divergence of Bernoulli(p) from Bernoulli(q), in nats."""
    return _compute_divergence_term(p, q) + _compute_divergence_term(1 - p, 1 - q)


def _compute_divergence_term(p: np.ndarray | float, q: np.ndarray | float) -> np.ndarray:
    return p * np.log(np.maximum(p, 1e-15) / np.maximum(q, 1e-15))


def compute_distribution_p_value(
    before: np.ndarray, after: np.ndarray, sample_sizes: tuple[float, float]
) -> float:
    """Return the p-value of Pearson's chi-squared test, by the Wilson-Hilferty approximation.

    Values with an expected count below `_MIN_EXPECTED_COUNT` in either sample are excluded.
    Return 1 if no degree of freedom remains.
    """
    size_before, size_after = sample_sizes
    pooled = (before * size_before + after * size_after) / sum(sample_sizes)
    is_included = pooled * min(sample_sizes) >= _MIN_EXPECTED_COUNT
    degrees_of_freedom = int(is_included.sum() - (not pooled[~is_included].any()))
    if degrees_of_freedom < 1:
        return 1.0
    terms = (after - before)[is_included] ** 2 / pooled[is_included]
    statistic = terms.sum() / (1 / size_before + 1 / size_after)
    variance = 2 / (9 * degrees_of_freedom)
    deviation = (statistic / degrees_of_freedom) ** (1 / 3) - 1 + variance
    return math.erfc(deviation / (2 * variance) ** 0.5) / 2


def compute_total_variation_distance(before: np.ndarray, after: np.ndarray) -> float:
    """Return half the L1 distance between the two distributions."""
    return float(np.abs(after - before).sum() / 2)


def compute_expected_distance(
    before: np.ndarray, after: np.ndarray, sample_sizes: tuple[float, float]
) -> float:
    """Return the expected total variation distance under the null hypothesis."""
    size_before, size_after = sample_sizes
    pooled = (before * size_before + after * size_after) / sum(sample_sizes)
    variances = np.maximum(pooled * (1 - pooled), 0) * (1 / size_before + 1 / size_after)
    return float(np.sqrt(variances / (2 * math.pi)).sum())
