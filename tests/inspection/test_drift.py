import json

import numpy as np
import pytest
from scipy import stats

from sparkclust.errors import DataError
from sparkclust.inspection.statistics import (
    compute_distribution_p_value,
    compute_proportion_p_values,
)
from tests.inspection.tables import make_planted_frame
from tests.tables import fit_local


def make_high_cardinality_frame(n_rows, seed):
    """Return a planted frame with a Zipf-distributed `town` and a uniform `shop`."""
    rng = np.random.default_rng([seed, 1])
    return make_planted_frame(n_rows, seed).assign(
        town=np.char.add("t", (rng.zipf(1.5, n_rows) % 5000).astype(str)),
        shop=np.char.add("s", rng.integers(600, size=n_rows).astype(str)),
    )


def replace_values(frame, column, fraction, values):
    """Overwrite `column` in the first `fraction` of the rows, cycling through `values`."""
    is_replaced = np.arange(len(frame)) < fraction * len(frame)
    return frame.assign(**{column: frame[column].mask(is_replaced, np.resize(values, len(frame)))})


@pytest.mark.parametrize("n_training_rows", [150, 2000, 20_000])
def test_reports_no_drift_on_samples_from_training_distribution(n_training_rows):
    frame = make_high_cardinality_frame(n_training_rows, 0)
    model = fit_local(frame, k=3, categorical_cols=["town", "shop"])
    for seed, n_rows in enumerate([1, 20, 200, 200, 200, 5000, 100_000], 1):
        drift = model.drift(make_high_cardinality_frame(n_rows, seed))
        assert not drift.drifted, str(drift)


def test_ignores_significant_change_below_minimum_effect_size():
    model = fit_local(make_planted_frame(50_000), k=3)
    new_frame = replace_values(make_planted_frame(50_000, 1), "payment", 0.01, ["crypto"])
    assert not model.drift(new_frame).drifted


@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_detects_new_and_missing_values(training_frame, model, n_rows):
    new_frame = make_planted_frame(n_rows, 1)
    new_frame = replace_values(new_frame, "payment", 0.3, ["crypto", "crypto", "voucher"])
    new_frame = replace_values(new_frame, "age", 0.1, [np.nan])
    drift = model.drift(new_frame)
    payment, age = drift.columns[:2]
    assert (drift.driftedColumns, drift.clustersDrifted) == (["payment", "age"], False)
    assert (payment.newValues, payment.newShare) == (["crypto", "voucher"], pytest.approx(0.3))
    assert (age.missingBefore, age.missingAfter) == (0, 0.1)
    before = training_frame.payment.value_counts(normalize=True)
    after = new_frame.payment.value_counts(normalize=True)
    assert payment.shift == pytest.approx(before.sub(after, fill_value=0).abs().sum() / 2)
    assert "payment: new values in 30% (crypto and voucher)" in str(drift)
    record = json.loads(json.dumps(drift.toDict(), allow_nan=False))
    assert (record["drifted"], record["columns"][1]["missing_after"]) == (True, 0.1)


def test_detects_new_values_above_vocabulary_limit_and_in_pooled_column():
    model = fit_local(make_high_cardinality_frame(20_000, 0), k=3)
    new_values = [f"new{index}" for index in range(5000)]
    new_frame = make_high_cardinality_frame(5000, 1)
    new_frame = replace_values(new_frame, "town", 0.3, new_values)
    new_frame = replace_values(new_frame, "payment", 0.3, new_values)
    drift = model.drift(new_frame)
    assert set(drift.driftedColumns) == {"town", "payment"}
    assert "payment: new values in 30% (too many to list)" in str(drift)
    assert "town: new or rare values in 3" in str(drift)


def test_detects_shift_in_value_and_cluster_distributions(model):
    new_frame = make_planted_frame(3000, 1)
    shifted_frame = replace_values(new_frame, "payment", 0.3, ["cash"])
    assert model.drift(shifted_frame).driftedColumns == ["payment"]
    labels = model.predict(new_frame)
    is_selected = (labels != 0) | (new_frame.index % 2 == 0)
    drift = model.drift(new_frame[is_selected])
    assert drift.clustersDrifted
    expected = np.bincount(labels[is_selected]) / is_selected.sum()
    assert [cluster.shareAfter for cluster in drift.clusters] == pytest.approx(expected)


def test_uses_effective_sample_size_and_accepts_absent_weight_column(training_frame, caplog):
    rng = np.random.default_rng(0)
    weights = rng.lognormal(0, 1.5, len(training_frame))
    model = fit_local(training_frame.assign(weight=weights), k=3, weight_col="weight")
    for seed in range(1, 6):
        new_frame = make_planted_frame(300, seed).assign(weight=rng.lognormal(3, 1.5, 300))
        assert not model.drift(new_frame).drifted
    assert model.drift(training_frame).numRows == len(training_frame)
    assert "lacks the weight column 'weight'" in caplog.text


def test_rejects_empty_input_and_flags_unlabelled_rows(training_frame, model):
    with pytest.raises(DataError, match="no rows"):
        model.drift(training_frame[:0])
    drift = model.drift({column: ["strange"] * 100 for column in training_frame})
    assert (drift.drifted, drift.unlabelledShare) == (True, 1)
    assert "age: unreadable values in 100%" in str(drift)


def test_p_values_match_scipy():
    counts, sample_sizes = np.array([[300, 500, 200], [75, 85, 40]]), (1000, 200)
    before, after = counts / counts.sum(axis=1, keepdims=True)
    expected_pearson = stats.chi2_contingency(counts)[1]
    actual_pearson = compute_distribution_p_value(before, after, sample_sizes)
    assert actual_pearson == pytest.approx(expected_pearson, rel=0.05)
    expected_g_test = stats.chi2_contingency([[300, 700], [75, 125]], False, "log-likelihood")[1]
    actual_g_test = compute_proportion_p_values(before, after, sample_sizes)[0]
    assert actual_g_test == pytest.approx(expected_g_test)
