"""The effective sample size of weighted rows."""

import numpy as np


def sum_weight_moments(weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Sum the `weights`, their squares and their fractional parts by label. Shape (3, k)."""
    return np.array([np.bincount(labels, terms, k) for terms in (weights, weights**2, weights % 1)])


def compute_effective_sample_size(weight_moments: np.ndarray) -> np.ndarray:
    """Return the effective sample size for `weight_moments` from `sum_weight_moments`.

    Integer weights are frequency weights, so the result is their sum. If any weight is
    fractional, all weights are relative and Kish's formula applies.
    """
    weight_sums, squared_sums, fractional_sums = weight_moments
    if not fractional_sums.any():
        return weight_sums
    return weight_sums**2 / np.where(squared_sums, squared_sums, 1)
