"""How strongly pairs of features depend on each other, on the rows in which both are present."""

import numpy as np

from sparkclust.core.jit import compile_kernel
from sparkclust.utils.parallel import map_in_threads

_MIN_COMMON_ROWS = 10


def compute_dependence(codes: np.ndarray, is_ordered: np.ndarray, threshold: float) -> np.ndarray:
    """Return shape (features, features), with 1 on the diagonal.

    `codes` is int32 of shape (features, rows), with -1 for absent values, and ascends with the
    value where `is_ordered`. Dependence is the mutual information over the smaller entropy, both
    less the information of shuffled rows. Between ordered features it is the squared rank
    correlation. Values below `threshold` are not corrected for chance.
    """
    n_features, n_rows = codes.shape
    ranks = np.stack([_rank_codes(each) for each in codes])
    permutation = np.random.default_rng(0).permutation(n_rows)
    counts = np.arange(n_rows + 1.0)
    terms = counts * np.log2(np.maximum(counts, 1))
    dependence = np.zeros((n_features, n_features))

    def fill_row(feature: int) -> None:
        order = np.argsort(codes[feature], kind="stable")
        order = order[codes[feature, order] >= 0]
        _compare_with_earlier(
            codes,
            ranks,
            is_ordered,
            feature,
            order,
            permutation,
            terms,
            threshold,
            dependence[feature],
        )

    list(map_in_threads(fill_row, range(1, n_features)))
    return dependence + dependence.T + np.eye(n_features)


def _rank_codes(codes: np.ndarray) -> np.ndarray:
    """Return each row's midrank among the present values, which is arbitrary where absent."""
    counts = np.bincount(codes + 1)
    return (np.cumsum(counts) - counts / 2)[codes + 1]


@compile_kernel
def _compare_with_earlier(
    codes: np.ndarray,
    ranks: np.ndarray,
    is_ordered: np.ndarray,
    feature: int,
    order: np.ndarray,
    permutation: np.ndarray,
    terms: np.ndarray,
    threshold: float,
    out: np.ndarray,
) -> None:
    """`order` has the rows in which `feature` is present, sorted by its code."""
    first, second, shuffled = np.empty((3, len(order)), np.int32)
    counts = np.zeros(codes[: feature + 1].max() + 1, np.int32)
    for other in range(feature):
        n_rows = 0
        for row in order:
            first[n_rows], second[n_rows] = codes[feature, row], codes[other, row]
            n_rows += codes[other, row] >= 0
        if n_rows < _MIN_COMMON_ROWS:
            continue
        if is_ordered[feature] and is_ordered[other]:
            out[other] = _compute_squared_correlation(
                ranks[feature], ranks[other], codes[other], order
            )
            continue
        first_entropy = terms[n_rows] - _sum_terms(first, 0, n_rows, counts, terms)
        second_entropy = terms[n_rows] - _sum_terms(second, 0, n_rows, counts, terms)
        min_entropy = min(first_entropy, second_entropy)
        information = second_entropy - _compute_conditional_entropy(
            first, second, n_rows, counts, terms
        )
        if min_entropy < 1e-6 or information < threshold * min_entropy:
            continue
        n_shuffled = 0
        for index in permutation:
            if index < n_rows:
                shuffled[n_shuffled] = second[index]
                n_shuffled += 1
        chance = second_entropy - _compute_conditional_entropy(
            first, shuffled, n_rows, counts, terms
        )
        if min_entropy - chance > 1e-6:
            out[other] = (information - chance) / (min_entropy - chance)


@compile_kernel
def _sum_terms(
    codes: np.ndarray, start: int, stop: int, counts: np.ndarray, terms: np.ndarray
) -> float:
    """Return the sum of n log2 n over the values of `codes[start:stop]`. `counts` stays zero."""
    total = 0.0
    for index in range(start, stop):
        counts[codes[index]] += 1
    for index in range(start, stop):
        total += terms[counts[codes[index]]]
        counts[codes[index]] = 0
    return total


@compile_kernel
def _compute_conditional_entropy(
    given: np.ndarray, codes: np.ndarray, n_rows: int, counts: np.ndarray, terms: np.ndarray
) -> float:
    """Return the bits, summed over the rows, of `codes` given the sorted codes `given`."""
    entropy, start = 0.0, int(np.int64(0))
    for stop in range(1, n_rows + 1):
        if stop == n_rows or given[stop] != given[start]:
            entropy += terms[stop - start] - _sum_terms(codes, start, stop, counts, terms)
            start = stop
    return entropy


@compile_kernel
def _compute_squared_correlation(
    x: np.ndarray, y: np.ndarray, y_codes: np.ndarray, rows: np.ndarray
) -> float:
    n, sum_x, sum_y, sum_xx, sum_yy, sum_xy = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for row in rows:
        if y_codes[row] >= 0:
            n, sum_x, sum_y = n + 1, sum_x + x[row], sum_y + y[row]
            sum_xx, sum_yy, sum_xy = (
                sum_xx + x[row] ** 2,
                sum_yy + y[row] ** 2,
                sum_xy + x[row] * y[row],
            )
    variances = (n * sum_xx - sum_x**2) * (n * sum_yy - sum_y**2)
    return (n * sum_xy - sum_x * sum_y) ** 2 / variances if variances > 0 else 0.0
