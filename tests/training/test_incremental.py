"""Incremental training with `refit` and `update`."""

import numpy as np
import pytest

from sparkclust.errors import SettingError
from tests import reference
from tests.tables import (
    fit_local,
    get_model_state,
    make_planted_table,
    read_csv_as_strings,
    to_rows,
)


def with_unseen_values(table, n_rows):
    """Replace the first `n_rows` values of column c0 with a new category."""
    values = ["brand new"] * n_rows + table["c0"].to_pylist()[n_rows:]
    return table.set_column(0, "c0", [values])


def count_unseen_values(model, table):
    """Return, for each row, the number of values that are not in the model's vocabulary."""
    return model.outputs(table, ["unseen"])["unseen"].to_numpy()


def test_refit_preserves_labels_names_and_bins_and_counts_moves():
    table, labels = make_planted_table(4000, signal=0.45)
    table = table.append_column("amount", [np.random.default_rng(0).normal(labels)])
    original = fit_local(table[:500], k=4).withNames({2: "Regulars"})
    original_summary = original.summary
    new_table = with_unseen_values(table, 200)
    refitted = original.refit(new_table)

    expected_moves = np.zeros((4, 4), int)
    np.add.at(expected_moves, (original.predict(new_table), refitted.predict(new_table)), 1)
    assert refitted.summary.moves == expected_moves.tolist()
    assert 0 < refitted.summary.numMoved == 4000 - np.trace(expected_moves) < 600
    assert refitted.summary.clusterSizes == expected_moves.sum(axis=0).tolist()
    assert refitted.clusterNames == original.clusterNames
    amount_encoder = get_model_state(original).encoder.features[-1]
    assert get_model_state(refitted).encoder.features[-1] == amount_encoder
    assert count_unseen_values(refitted, new_table).max() == 0
    assert count_unseen_values(original, new_table).sum() == 200
    assert original.summary == original_summary


@pytest.mark.parametrize("k", [4, 6])
@pytest.mark.slow
def test_refit_with_25_percent_more_telco_rows_preserves_labels(public_data_directory, k):
    table = read_csv_as_strings(public_data_directory / "clean" / "telco_churn.csv")
    initial_table = table[: len(table) * 4 // 5]
    model = fit_local(initial_table, untyped=True, k=k, exclude_cols=["class"])
    is_unchanged = model.refit(table).predict(initial_table) == model.predict(initial_table)
    assert np.mean(is_unchanged) >= 0.98


def test_sequential_updates_approximate_full_fit():
    table, _ = make_planted_table(30_000, k=6, columns=12, signal=0.45)
    model = fit_local(table[:3000], k=6)
    for start in range(3000, 30_000, 3000):
        model = model.update(table[start : start + 3000])
    assert model.summary.accumulated
    assert sum(model.summary.clusterSizes) == model.summary.numRows == 30_000
    baseline_entropy = reference.compute_cluster_entropy(to_rows(table))
    full_fit_gain = baseline_entropy - fit_local(table, k=6).summary.entropy
    assert baseline_entropy - model.evaluate(table).entropy >= 0.995 * full_fit_gain


def test_update_decays_counts_and_extends_vocabulary():
    table, _ = make_planted_table(1000)
    original, batch = fit_local(table, k=4), with_unseen_values(table[:100], 30)
    updated = original.update(batch, decay=0.5)
    batch_sizes = np.bincount(original.predict(batch), minlength=4)
    expected = 0.5 * np.array(original.summary.clusterSizes) + batch_sizes
    assert updated.summary.clusterSizes == pytest.approx(expected)
    assert count_unseen_values(updated, batch).max() == 0
    with pytest.raises(SettingError, match="decay"):
        original.update(batch, decay=2)


def test_update_ignores_replayed_and_empty_batches():
    table, _ = make_planted_table(600)
    model = fit_local(table, k=3).update(table[:100], batchId=0)
    assert model.update(table[:100], batchId=0).summary == model.summary
    assert model.update(table[:0]).summary == model.summary
    assert model.update(table[:100], batchId=1).summary.numRows == 800
