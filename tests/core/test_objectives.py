"""The objectives, and the scoring, Hartigan and agglomeration kernels that optimize them."""

import math
from decimal import Decimal, getcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkclust.core import impurity
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.hartigan import run_hartigan
from sparkclust.core.objectives import CATEGORY_UTILITY, ENTROPY, OBJECTIVES
from sparkclust.core.scoring import Scorer
from tests import reference
from tests.tables import (
    ENTROPY_LABELS,
    ENTROPY_ROWS,
    OBJECTIVE_NAMES,
    UTILITY_LABELS,
    UTILITY_ROWS,
    encode_rows,
)


def build_count_table(rows, labels):
    encoded, category_index = encode_rows(rows)
    return encoded.count(np.array(labels, np.int32), max(labels) + 1, category_index)


@st.composite
def labelled_rows(draw):
    """Generate `(rows, labels)`, with labels numbered consecutively from 0."""
    row = st.tuples(*[st.integers(0, 3)] * draw(st.integers(1, 4)))
    rows = draw(st.lists(row, min_size=3, max_size=25))
    labels = draw(st.lists(st.integers(0, 3), min_size=len(rows), max_size=len(rows)))
    return rows, reference.canonicalize_labels(labels)


def test_entropy_matches_published_example():
    single_column = build_count_table([[color] for color in "rrbggg"], [0] * 6)
    assert ENTROPY.compute_value(single_column) == pytest.approx(1.46, abs=0.005)
    count_table = build_count_table(ENTROPY_ROWS, ENTROPY_LABELS)
    cluster_costs = impurity.compute_cluster_costs(impurity.SHANNON_PER_ROW, count_table)
    assert cluster_costs == pytest.approx([1.84, 1.58, 1.00], abs=0.005)
    assert ENTROPY.compute_value(count_table) == pytest.approx(1.5331, abs=5e-5)


def test_category_utility_matches_published_example():
    def compute_sums_of_squares(count_table):
        costs = impurity.compute_cluster_costs(impurity.GINI, count_table)
        return 3 - costs / count_table.sizes

    count_table = build_count_table(UTILITY_ROWS, UTILITY_LABELS)
    single_cluster = count_table.merge_all_clusters()
    assert compute_sums_of_squares(single_cluster) == pytest.approx([1.320], abs=5e-4)
    assert compute_sums_of_squares(count_table) == pytest.approx([2.000, 2.111], abs=5e-4)
    assert CATEGORY_UTILITY.compute_value(count_table) == pytest.approx(0.3733, abs=5e-5)


@pytest.mark.parametrize("objective_name", OBJECTIVE_NAMES)
@given(labelled_rows())
def test_objective_value_matches_reference(objective_name, case):
    value = OBJECTIVES[objective_name].compute_value(build_count_table(*case))
    assert value == pytest.approx(reference.OBJECTIVES[objective_name](*case), abs=1e-9)


@pytest.mark.parametrize("objective_name", OBJECTIVE_NAMES)
@given(labelled_rows())
def test_scorer_predicts_cluster_with_minimum_assignment_cost(objective_name, case):
    rows, labels = case
    compute_loss = reference.LOSSES[objective_name]
    scorer = Scorer(OBJECTIVES[objective_name], build_count_table(rows, labels))
    predictions = scorer.predict(encode_rows(rows)[0])
    for row, prediction in zip(rows, predictions, strict=True):
        losses = [compute_loss([*rows, row], [*labels, cluster]) for cluster in set(labels)]
        assert losses[prediction] == pytest.approx(min(losses), abs=1e-6)


@pytest.mark.parametrize("k", [15, 16, 17, 70])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_simd_costs_match_numpy(k, dtype):
    rng = np.random.default_rng(k)
    encoded, category_index = encode_rows(rng.integers(6, size=(2000, 9)).tolist())
    encoded = EncodedRows.from_codes(encoded.codes.astype(dtype))
    count_table = encoded.count(rng.integers(k, size=2000, dtype=np.int32), k, category_index)
    value_costs = ENTROPY.compute_assignment_costs(count_table)
    expected = value_costs[encoded.codes + category_index.offsets[:-1]].sum(axis=1)
    actual = Scorer(ENTROPY, count_table).compute_costs(encoded)
    assert np.allclose(actual - actual[:, :1], expected - expected[:, :1], atol=1e-4)


def test_tie_breaking_is_invariant_to_cluster_order():
    count_table = build_count_table([(0, 0), (1, 1)], [0, 1])
    swapped_table = count_table.select_clusters(np.array([1, 0]))
    tied_rows = encode_rows([(0, 1), (1, 0)])[0]
    labels = Scorer(ENTROPY, count_table).predict(tied_rows)
    swapped_labels = Scorer(ENTROPY, swapped_table).predict(tied_rows)
    assert labels.tolist() == (1 - swapped_labels).tolist()


def test_term_increment_is_precise_for_large_counts():
    getcontext().prec = 60
    count = Decimal(10**13)
    expected = float(((count + 1) * (count + 1).ln() - count * count.ln()) / Decimal(2).ln())
    actual = impurity.compute_term_increment(impurity.SHANNON, np.array(1e13))
    assert math.isclose(actual, expected, rel_tol=1e-14)


@pytest.mark.parametrize("objective_name", OBJECTIVE_NAMES)
@given(labelled_rows())
def test_hartigan_converges_to_local_optimum(objective_name, case):
    rows, initial_labels = case
    compute_loss = reference.LOSSES[objective_name]
    labels = np.array(initial_labels, np.int32)
    count_table = build_count_table(rows, initial_labels)
    run_hartigan(
        OBJECTIVES[objective_name].measure, encode_rows(rows)[0], labels, count_table, 100, 0.0
    )
    assert np.array_equal(count_table.counts, build_count_table(rows, labels.tolist()).counts)
    assert count_table.sizes.tolist() == np.bincount(labels).tolist()
    assert set(labels) == set(initial_labels)
    assert compute_loss(rows, labels) <= compute_loss(rows, initial_labels) + 1e-12
    for row_index in range(len(rows)):
        for cluster in set(initial_labels):
            moved_labels = labels.tolist()
            moved_labels[row_index] = cluster
            if set(moved_labels) == set(initial_labels):
                assert compute_loss(rows, moved_labels) >= compute_loss(rows, labels) - 1e-5


@pytest.mark.parametrize("objective_name", OBJECTIVE_NAMES)
@given(labelled_rows().filter(lambda case: max(case[1]) > 1))
def test_agglomeration_merges_pair_with_minimum_cost(objective_name, case):
    rows, labels = case
    k, compute_loss = max(labels) + 1, reference.LOSSES[objective_name]
    count_table = build_count_table(rows, labels)
    merged_labels = OBJECTIVES[objective_name].agglomerate(count_table, k - 1)[labels]
    assert count_table.sizes.tolist() == np.bincount(labels).tolist()  # It is not modified.
    candidates = (
        [target if label == source else label for label in labels]
        for source in range(k)
        for target in range(source)
    )
    min_loss = min(compute_loss(rows, candidate) for candidate in candidates)
    assert compute_loss(rows, merged_labels) == pytest.approx(min_loss, abs=1e-9)
