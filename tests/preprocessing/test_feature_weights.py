"""How the likelihood objective reads columns: scales, missing values and learned weights."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from benchmarks.nuisances import generate_table
from sparkclust.preprocessing.dependence import compute_dependence
from tests.tables import fit_column_encoder, fit_local, get_model_state


def compute_recovery(table, labels, **settings):
    model = fit_local(table, k=labels.max() + 1, **settings)
    return adjusted_rand_score(labels, model.predict(table))


def get_features(table, **settings):
    encoder = get_model_state(fit_local(table, k=1, **settings)).encoder
    return {feature.name: feature for feature in encoder.features}


def get_absent_labels(feature):
    return {feature.labels[code] for code in feature.learned.absent_codes} - {"missing"}


def test_dependence_matches_scikit_learn_and_scipy_on_rows_that_have_both_values():
    rng = np.random.default_rng(0)
    first = rng.integers(40, size=2000)
    coarse = np.where(rng.random(2000) < 0.9, first // 4, rng.integers(10, size=2000))
    codes = np.array([first, np.where(rng.random(2000) < 0.2, -1, coarse)], np.int32)
    both = codes[:, codes[1] >= 0]
    unordered, ordered = (compute_dependence(codes, np.full(2, x), 0)[0, 1] for x in (False, True))
    assert unordered == pytest.approx(
        adjusted_mutual_info_score(*both, average_method="min"), abs=0.01
    )
    assert ordered == pytest.approx(stats.spearmanr(*both)[0] ** 2, abs=0.01)


@pytest.mark.parametrize(("kind", "first_name"), [("copies", "amount0"), ("nested", "city")])
def test_repeated_columns_are_counted_together_and_logged(kind, first_name, caplog):
    table, _ = generate_table(kind, 2000, 0)
    with caplog.at_level(logging.INFO, "sparkclust"):
        weights = list(fit_local(table, k=1).featureWeights.values())
    assert weights == pytest.approx([1] * 14 + [5**-0.7] * 5, abs=0.01)
    assert f"repeat each other: {first_name}, " in caplog.text


def test_unrelated_columns_of_many_values_keep_their_weight():
    codes = np.random.default_rng(0).integers(60, size=(120, 4))
    weights = fit_local(pd.DataFrame(codes).astype(str), k=1).featureWeights
    assert set(weights.values()) == {1}


def test_a_given_weight_replaces_the_learned_one():
    table, _ = generate_table("copies", 500, 0)
    weights = fit_local(table, k=1, column_weights={"amount0": 1, "c0": 2}).featureWeights
    assert (weights["amount0"], weights["c0"]) == (1, 2)
    assert weights["amount1"] < 0.4


@pytest.mark.parametrize("filler", [None, "NA", "Not asked"])
def test_a_skipped_block_makes_no_cluster_however_it_is_written(filler):
    table, labels = generate_table("skip", 2000, 0)
    table = table.astype(object).where(table.notna(), filler)
    assert compute_recovery(table, labels) > 0.9
    features = get_features(table)
    assert get_absent_labels(features["gate"]) == {"no"}
    assert sum(features[f"c{index}"].learned.presence_weight for index in range(10)) <= 1


def test_a_gate_answer_joins_a_block_that_others_skip_too():
    table, _ = generate_table("skip", 2000, 0)
    table.iloc[:300, :10] = None
    assert get_absent_labels(get_features(table)["gate"]) == {"no"}


def test_equal_values_of_copied_columns_are_not_skip_codes():
    values = np.random.default_rng(0).choice(list("abc"), 300)
    features = get_features(pd.DataFrame(dict.fromkeys("wxyz", values)))
    assert not any(map(get_absent_labels, features.values()))


def test_handle_missing_decides_whether_absence_is_evidence():
    table, _ = generate_table("skip", 2000, 0)
    is_skipped = (table.pop("gate") == "no").to_numpy().astype(int)
    assert compute_recovery(table, is_skipped, handle_missing="category") > 0.99
    assert compute_recovery(table, is_skipped) < 0.05

    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    table = pd.DataFrame(rng.normal(3 * labels[:, None], size=(600, 3))).add_prefix("x")
    table["optional"] = np.where(labels, None, rng.choice(["a", "b"], 600))
    probe = pd.DataFrame({"x0": 1.5, "x1": 1.5, "x2": 1.5, "optional": [None, "a"]})
    for handle_missing, is_evidence in [("auto", True), ("ignore", False)]:
        model = fit_local(table, k=2, handle_missing=handle_missing)
        absent, present = model.outputs(probe, ["membership"])["membership"].to_pylist()
        assert (abs(absent[0] - present[0]) > 0.5) == is_evidence


def test_a_blank_checkbox_means_no_unless_the_whole_question_is_blank():
    rng = np.random.default_rng(0)
    labels, is_skipped = rng.integers(2, size=1500), rng.random(1500) < 0.3
    rates = np.where(labels[:, None] == np.arange(10) % 2, 0.85, 0.2)
    is_ticked = (rng.random((1500, 10)) < rates) & ~is_skipped[:, None]
    table = pd.DataFrame(
        {f"box{i}": np.where(is_ticked[:, i], f"Option {i}", None) for i in range(10)}
    )
    model = fit_local(table, k=2)
    predictions = model.predict(table)
    assert adjusted_rand_score(labels[~is_skipped], predictions[~is_skipped]) > 0.9
    assert [model.predictOne(row) for row in table[:50].to_dict("records")] == [*predictions[:50]]


@pytest.mark.parametrize("objective", ["likelihood", "entropy"])
@pytest.mark.parametrize("dtype", [np.int64, np.float32, str])
@pytest.mark.parametrize("missing_values", [[-1, 99], {"age": [-1], "score": ["99"]}])
@pytest.mark.slow
def test_missing_values_give_the_model_of_nulls(objective, dtype, missing_values):
    rng = np.random.default_rng(0)
    values = {"age": rng.integers(18, 80, 400), "score": rng.integers(1, 6, 400)}
    masks = {name: rng.random(400) < 0.2 for name in values}
    codes = {"age": -1, "score": 99}
    coded = pa.table({n: np.where(masks[n], codes[n], v).astype(dtype) for n, v in values.items()})
    nulls = pa.table({n: pa.array(v.astype(dtype), mask=masks[n]) for n, v in values.items()})
    actual = fit_local(coded, True, k=3, objective=objective, missing_values=missing_values)
    expected = fit_local(nulls, True, k=3, objective=objective)
    assert actual.summary == expected.summary
    assert actual.predict(coded).tolist() == expected.predict(nulls).tolist()
    assert [actual.predictOne(row) for row in coded.to_pylist()] == actual.predict(coded).tolist()


def test_a_text_among_missing_values_leaves_a_column_numeric():
    values = [str(value) for value in range(1, 6)] * 20 + ["Refused"] * 20
    encoder = fit_column_encoder(values, missing_values=["refused"])
    assert (encoder.parser.kind, encoder.values) == ("number", tuple("12345"))


def test_ordinal_texts_give_the_clusters_of_their_numbers():
    table, _ = generate_table("likert", 600, 0)
    order = ["never", "rarely", "at times", "half", "often", "mostly", "always"]
    texts = pd.DataFrame(np.array(order)[table.to_numpy(int) - 1], columns=table.columns)
    expected = fit_local(table, k=4).predict(table)
    assert compute_recovery(texts, expected, ordinal_cols=dict.fromkeys(texts, order)) > 0.95
    assert compute_recovery(texts, expected) < 0.9


def test_values_that_the_sample_lacks_get_ordered_positions():
    table = pa.table({"x": [1, 2, 5] * 20, "size": ["S", "M", "XL", "?"] * 15})
    model = fit_local(table, k=1, ordinal_cols={"size": ["S", "M", "L", "XL"]})
    updated = model.update(pa.table({"x": [3, 1], "size": ["S", "L"]}))
    for feature, order in zip(
        get_model_state(updated).encoder.features, ["1 2 3 5", "S M L XL"], strict=True
    ):
        positions = dict(zip(feature.values, feature.positions, strict=True))
        assert (np.diff([positions[value] for value in order.split()]) > 0).all()
    assert positions["?"] is None


def test_adaptive_bins_separate_a_small_distant_group():
    rng = np.random.default_rng(0)
    edges = np.array(fit_column_encoder([*rng.normal(50, 10, 990), *rng.normal(500, 9, 10)]).edges)
    assert 16 <= len(edges) < 32
    assert ((edges > 75) & (edges < 470)).any()


def test_num_bins_and_bin_edges_are_honoured():
    values = np.random.default_rng(0).random(500)
    assert len(fit_column_encoder(values, num_bins=4).values) == 4
    encoder = fit_column_encoder(values, bin_edges={"x": [0.2, 0.7, 5]})
    assert encoder.edges == (0.2, 0.7, 5)
    assert encoder.positions == tuple(sorted(encoder.positions))


def test_units_and_one_extreme_row_change_nothing():
    table, labels = generate_table("gaussian", 2000, 1)
    expected = fit_local(table, k=4).predict(table)
    assert compute_recovery(table * [1e-200, 1e200, 1, 7, 0.1], expected) > 0.95
    table.iloc[0] = [1e9, -1e9, 9999, -999, np.inf]
    assert compute_recovery(table, labels) > adjusted_rand_score(labels, expected) - 0.03


def test_zero_inflated_noise_does_no_harm():
    table, labels = generate_table("gaussian", 2000, 1)
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(3, 1, (2000, 4)) * (rng.random((2000, 4)) < 0.3)
    noisy = table.join(pd.DataFrame(amounts).add_prefix("amount"))
    assert compute_recovery(noisy, labels) > compute_recovery(table, labels) - 0.03
