"""The greedy assignment and refinement kernels, compared with the reference implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkclust.core.greedy import UNASSIGNED, assign_greedily, try_moves, try_swaps
from sparkclust.core.objectives import OBJECTIVES
from tests import reference
from tests.tables import OBJECTIVE_NAMES, encode_rows


@pytest.mark.parametrize("objective_name", OBJECTIVE_NAMES)
@given(seed=st.integers(0, 10**6), k=st.integers(2, 4), epsilon=st.sampled_from([0, 0.3]))
def test_labels_match_reference(objective_name, seed, k, epsilon):
    rng, measure, n_rows = np.random.default_rng(seed), OBJECTIVES[objective_name].measure, 18
    rows = rng.integers(3, size=(n_rows, 3)).tolist()
    encoded, category_index = encode_rows(rows)
    seed_indices = rng.choice(n_rows, k, replace=False)
    other_indices = np.setdiff1d(np.arange(n_rows), seed_indices)
    forced_labels = np.where(rng.random(n_rows) < epsilon, rng.integers(k, size=n_rows), UNASSIGNED)

    labels = np.empty(n_rows, np.int32)
    labels[seed_indices] = np.arange(k)
    count_table = encoded.take(seed_indices).count(labels[seed_indices], k, category_index)
    labels[other_indices] = assign_greedily(
        measure, encoded.take(other_indices), count_table, forced_labels[other_indices]
    )
    expected = reference.assign_greedily(
        rows, seed_indices.tolist(), objective_name, forced_labels.tolist()
    )
    assert labels.tolist() == expected

    moves, swaps = rng.integers([0, 1], [n_rows, k], (15, 2)), rng.integers(n_rows, size=(15, 2))
    try_moves(measure, encoded, labels, count_table, moves)
    try_swaps(measure, encoded, labels, count_table, swaps)
    expected = reference.refine_labels(
        rows, expected, objective_name, moves.tolist(), swaps.tolist()
    )
    assert labels.tolist() == expected
    assert np.array_equal(count_table.counts, encoded.count(labels, k, category_index).counts)
