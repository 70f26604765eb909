"""Putting numbers on the scale on which the likelihood objective measures distance."""

import numpy as np

_MAX_SKEWNESS = 1.0
# Positive values that keep this skew after a square root are taken as log-normal, even if their
# clusters give the logarithms a skew to the left.
_MAX_ROOT_SKEWNESS = 0.3
_MAX_POSITION = 3.0
# Values further outside these quantiles than the quantiles are apart do not set the scale.
_FENCE_QUANTILES = np.array([0.01, 0.99])


def standardize_values(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the position of each of the sorted, distinct, finite `values`.

    Skewed values take a square root or a logarithm. All are then standardized and clipped, so
    that neither their unit nor a few extreme ones matter.
    """
    if len(values) < 2:
        return np.zeros(len(values))
    values = values / np.abs(values).max()  # So that no difference overflows.
    cumulative = np.cumsum(weights)
    low, high = values[np.searchsorted(cumulative, _FENCE_QUANTILES * cumulative[-1])]
    if low < high:
        values = np.clip(values, 2 * low - high, 2 * high - low)
    positions = _standardize(values, weights)
    skewness = _compute_skewness(positions, weights)
    if skewness > _MAX_SKEWNESS:
        positions = _reduce_skewness(values, weights)
    elif skewness < -_MAX_SKEWNESS:  # Such as dates, whose distance from the latest is skewed.
        positions = -_reduce_skewness(values[-1] - values, weights)
    return np.clip(positions, -_MAX_POSITION, _MAX_POSITION)


def _reduce_skewness(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the standardized square roots or logarithms of `values`, unless neither helps."""
    # arcsinh is a logarithm above its scale and linear below it, so 0 and negatives are valid.
    if values.min() < 0:  # A steep transform would open a false gap between the two signs.
        scale = max(np.average(np.abs(values), weights=weights), 1e-300)
        return _standardize(np.arcsinh(values / scale), weights)
    magnitudes, is_positive = np.sort(values[values > 0]), values.min() > 0
    scale = max(magnitudes[len(magnitudes) // 100] / (10 if is_positive else 1), 1e-300)
    roots = _standardize(np.sqrt(values), weights)
    logarithms = _standardize(np.arcsinh(values / scale), weights)
    if is_positive and _compute_skewness(roots, weights) > _MAX_ROOT_SKEWNESS:
        return logarithms
    candidates = (_standardize(values, weights), roots, logarithms)
    return min(candidates, key=lambda each: abs(_compute_skewness(each, weights)))


def _standardize(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    deviations = values - np.average(values, weights=weights)
    deviations /= max(np.abs(deviations).max(), 1e-300)  # So that no square underflows.
    return deviations / max(np.sqrt(np.average(deviations**2, weights=weights)), 1e-100)


def _compute_skewness(standardized: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(standardized**2 * standardized, weights=weights))


def compute_widths(positions: np.ndarray) -> np.ndarray:
    """Return the interval that each position covers: half the distance between its neighbours.

    Equal positions divide one interval.
    """
    distinct, inverse, counts = np.unique(positions, return_inverse=True, return_counts=True)
    widths = np.gradient(distinct) if len(distinct) > 1 else np.ones(len(distinct))
    return (np.clip(widths, 1e-3, 1.0) / counts)[inverse]
