"""Finding values that mark the same rows. This needs the sample: count tables do not show it."""

import numpy as np

from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.jit import compile_kernel
from sparkclust.preprocessing.table_encoder import TableEncoder

# A value rarer than this, or whose absence is, cannot dominate a clustering.
_MIN_FREQUENCY = 0.05
_MIN_CORRELATION = 0.95
_MIN_ROWS = 30
_MAX_OPERATIONS = 2e9
_MAX_VALUES = 2000

# Values of different features that mark nearly the same rows: feature name to value label.
RedundantValueGroup = dict[str, str]


def find_redundant_values(
    distinct_rows: EncodedRows, encoder: TableEncoder, seed: int
) -> list[RedundantValueGroup]:
    """Return the groups of `find_correlated_codes`, by name."""
    features = encoder.features
    return [
        {features[index].name: features[index].labels[code] for index, code in group}
        for group in find_correlated_codes(distinct_rows, encoder, seed)
    ]


def find_correlated_codes(
    distinct_rows: EncodedRows, encoder: TableEncoder, seed: int
) -> list[list[tuple[int, int]]]:
    """Return groups of (feature, code) whose indicators correlate highly, the largest first."""
    index, total = encoder.category_index, distinct_rows.weights.sum()
    if total < _MIN_ROWS:
        return []
    frequencies = (
        distinct_rows.count(np.zeros(len(distinct_rows), np.int32), 1, index).counts[:, 0] / total
    )
    balance = np.minimum(frequencies, 1 - frequencies)
    values = np.sort(np.argsort(-balance, kind="stable")[:_MAX_VALUES])
    values = values[balance[values] >= _MIN_FREQUENCY]
    features = np.searchsorted(index.offsets, values, side="right") - 1
    codes = values - index.offsets[features]

    rows = distinct_rows
    n_draws = int(min(3000, _MAX_OPERATIONS / max(len(values), 1) ** 2))
    if len(rows) > n_draws:
        rows = rows.resample(n_draws, np.random.default_rng(seed))
    indicators = np.ascontiguousarray(rows.codes[:, features] == codes)
    joint = np.zeros((len(values), len(values)))
    _count_cooccurrences(indicators, rows.weights / rows.weights.sum(), joint)
    marginal = joint.diagonal()
    deviations = np.sqrt(np.maximum(marginal * (1 - marginal), 1e-9))
    is_correlated = joint - np.outer(marginal, marginal) >= _MIN_CORRELATION * np.outer(
        deviations, deviations
    )

    groups = []
    is_grouped = np.zeros(len(values), bool)
    for value in np.lexsort((frequencies[values], -is_correlated.sum(axis=1))):
        group = np.flatnonzero(is_correlated[value] & ~is_grouped)
        if len(group) > 1:
            is_grouped[group] = True
            groups.append([(int(features[member]), int(codes[member])) for member in group])
    return groups


@compile_kernel
def _count_cooccurrences(
    indicators: np.ndarray, frequencies: np.ndarray, joint: np.ndarray
) -> None:
    """Accumulate a Gram matrix. BLAS threads would keep spinning on the cores afterwards."""
    for row in range(len(indicators)):
        frequency = frequencies[row]
        for a in range(indicators.shape[1]):
            if indicators[row, a]:
                for b in range(indicators.shape[1]):
                    joint[a, b] += frequency * indicators[row, b]
