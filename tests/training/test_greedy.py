"""Seeding, assignment and refinement with `algorithm="greedy"`."""

import numpy as np
import pyarrow as pa
import pytest

from sparkclust.errors import SettingError
from sparkclust.training.greedy_seeding import Dissimilarity
from tests import reference
from tests.tables import (
    ENTROPY_LABELS,
    ENTROPY_ROWS,
    OBJECTIVE_NAMES,
    UTILITY_LABELS,
    UTILITY_ROWS,
    fit_local,
    get_model_state,
    make_planted_table,
    to_rows,
    to_table,
)

SINGLE_PASS = {"algorithm": "greedy", "move_trials": 0, "restarts": 1}
# The seed rows of the published entropy example.
ENTROPY_SEED_ROWS = [ENTROPY_ROWS[index] for index in (1, 4, 7)]


def get_cluster_counts(model):
    """Return each cluster's final assignment counts, sorted to ignore the cluster order."""
    return sorted(get_model_state(model).assignment_counts.counts.T.tolist())


def compute_cluster_counts(model, table, labels):
    """Count the encoded values of `table` by `labels`, in the format of `get_cluster_counts`."""
    encoder = get_model_state(model).encoder
    codes = np.vstack([encoder.encode_row(list(row)).codes for row in to_rows(table)])
    value_indices = codes + encoder.category_index.offsets[:-1]
    n_values = encoder.category_index.n_values
    return sorted(
        np.bincount(value_indices[np.array(labels) == cluster].ravel(), minlength=n_values).tolist()
        for cluster in set(labels)
    )


def test_first_row_seeding_reproduces_category_utility_example():
    table = to_table(UTILITY_ROWS)
    model = fit_local(table, k=2, objective="category_utility", seeding="first", **SINGLE_PASS)
    assert reference.canonicalize_labels(model.predict(table)) == UTILITY_LABELS


def test_entropy_example_requires_refinement():
    table = to_table(ENTROPY_ROWS)
    unrefined = fit_local(table, k=3, seed_rows=ENTROPY_SEED_ROWS, **SINGLE_PASS)
    assert unrefined.summary.entropy == pytest.approx(1.75)
    for seed in range(30):
        settings = SINGLE_PASS | {"move_trials": 300, "seed": seed}
        refined = fit_local(table, k=3, seed_rows=ENTROPY_SEED_ROWS, **settings)
        assert reference.canonicalize_labels(
            refined.predict(table)
        ) == reference.canonicalize_labels(ENTROPY_LABELS)


def test_default_settings_reproduce_entropy_example():
    for seed in range(10):
        model = fit_local(to_table(ENTROPY_ROWS), k=3, algorithm="greedy", seed=seed)
        assert model.summary.entropy == pytest.approx(1.5331, abs=5e-5)


def test_dissimilarity_sums_hamming_and_ordinal_distances():
    def compute_total_dissimilarity(**settings):
        state = get_model_state(fit_local(to_table(ENTROPY_ROWS), **settings))
        codes = np.vstack([state.encoder.encode_row(list(row)).codes for row in ENTROPY_ROWS[:3]])
        return Dissimilarity(state.encoder, state.settings).sum_distances(codes)

    # The Hamming distance is 2 for the row pairs (0, 1) and (0, 2), and 3 for (1, 2).
    assert compute_total_dissimilarity() == reference.sum_hamming_distances(ENTROPY_ROWS[:3]) == 7
    assert compute_total_dissimilarity(ordinal_cols={"c1": ["Small", "Medium", "Large"]}) == 8


def test_seeding_uses_ordinal_distances():
    sizes = ["XS", "S", "M", "L", "XL"]
    table = pa.table({"size": sizes})
    for seed in range(5):
        settings = {"ordinal_cols": {"size": sizes}, "seed_trials": 200, "seed": seed}
        labels = fit_local(table, **settings, **SINGLE_PASS).predict(table)
        assert labels[0] != labels[-1]


@pytest.mark.parametrize("objective", OBJECTIVE_NAMES)
@pytest.mark.parametrize("sample_rows", [None, 10])
def test_single_batch_matches_reference_and_counts_seeds_once(objective, sample_rows):
    table, _ = make_planted_table(60, k=3, columns=4)
    rows = to_rows(table)
    seed_rows = [rows[index] for index in (7, 30, 52)]
    seed_indices = [rows.index(row) for row in seed_rows]
    settings = {"objective": objective, "sample_rows": sample_rows, "max_iter": 1}
    model = fit_local(table, k=3, seed_rows=seed_rows, **settings, **SINGLE_PASS)
    expected_labels = reference.assign_greedily(rows, seed_indices, objective)
    assert get_cluster_counts(model) == compute_cluster_counts(model, table, expected_labels)


def test_seed_row_absent_from_table_affects_labels_but_not_counts():
    table = to_table(ENTROPY_ROWS)
    seed_rows = [{"c0": "Blue", "c1": "Small", "c2": "Soft"}, ENTROPY_ROWS[0]]
    model = fit_local(table, k=2, seed_rows=seed_rows, **SINGLE_PASS)
    assert get_model_state(model).assignment_counts.total == 8
    assert reference.canonicalize_labels(model.predict(table)) == [0, 1, 0, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("random_setting", [{"row_order": "shuffled"}, {"epsilon": 0.3}])
def test_randomized_settings_are_determined_by_seed(random_setting):
    table = make_planted_table(300, signal=0.3)[0]

    def fit_counts(**settings):
        return get_cluster_counts(fit_local(table, k=4, seeding="first", **SINGLE_PASS, **settings))

    assert fit_counts(seed=1) == fit_counts(seed=2)
    counts = fit_counts(seed=1, **random_setting)
    assert fit_counts(seed=1, **random_setting) == counts
    assert fit_counts(seed=2, **random_setting) != counts


@pytest.mark.parametrize(
    "overrides", [{"move_trials": 5000}, {"swap_trials": 9000}, {"restarts": 12}]
)
@pytest.mark.parametrize("sample_rows", [None, 50])
def test_refinement_and_restarts_reduce_entropy(overrides, sample_rows):
    table = make_planted_table(400, signal=0.35)[0]
    settings = SINGLE_PASS | {"k": 4, "sample_rows": sample_rows, "max_iter": 1}
    baseline_entropy = fit_local(table, **settings).summary.entropy
    assert fit_local(table, **settings | overrides).summary.entropy < baseline_entropy


def test_recovers_planted_clusters_from_multiple_batches():
    table, labels = make_planted_table(60_000, k=3, columns=120, signal=0.5)
    model = fit_local(table, k=3, algorithm="greedy", sample_rows=500)
    assert reference.canonicalize_labels(model.predict(table)) == reference.canonicalize_labels(
        labels
    )


def test_uses_custom_bin_edges_and_labels():
    table = pa.table({"height": [55.0, 59.9, 60.0, 70.0, 74.5, 80.0]})
    bin_edges = {"height": {"edges": [60, 74], "labels": ["short", "medium", "tall"]}}
    model = fit_local(table, k=3, algorithm="greedy", bin_edges=bin_edges)
    assert reference.canonicalize_labels(model.predict(table)) == [0, 0, 1, 1, 2, 2]
    assert get_model_state(model).encoder.features[0].values == ("short", "medium", "tall")


@pytest.mark.parametrize(
    ("seed_rows", "message"),
    [
        ([ENTROPY_ROWS[0]], "k is 2"),
        ([ENTROPY_ROWS[0], ENTROPY_ROWS[0]], "are the same"),
        ([ENTROPY_ROWS[0], ("Red", "Small")], "needs a value for each"),
        ([ENTROPY_ROWS[0], ("Rde", "Small", "Soft")], "Did you mean 'Red'"),
    ],
)
def test_rejects_invalid_seed_rows(seed_rows, message):
    with pytest.raises(SettingError, match=message):
        fit_local(to_table(ENTROPY_ROWS), k=2, algorithm="greedy", seed_rows=seed_rows)
