"""Set-valued columns: their model against a slow reference, and every kind of training."""

import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from sparkclust import DataError, LocalModel, SettingError
from sparkclust.core.item_rows import ItemIndex, ItemRows
from sparkclust.training import sample_scan
from tests.tables import (
    choose_k_local,
    fit_local,
    get_model_state,
    make_planted_baskets,
    make_planted_table,
)

BASKETS, GROUPS = make_planted_baskets(1500)
TABLE = pa.table({"items": BASKETS})
OUTPUTS = ["prediction", "membership", "surprise", "unseen"]


@pytest.fixture(scope="module")
def model():
    return fit_local(TABLE, k=4)


def to_item_rows(rows):
    starts = np.cumsum([0, *map(len, rows)])
    return ItemRows.from_unordered(starts, np.array([i for row in rows for i in row], np.int32))


def to_lists(item_rows):
    return [item_rows.get_row(row).tolist() for row in range(len(item_rows))]


@given(st.lists(st.tuples(*[st.lists(st.integers(-1, 49), max_size=40)] * 2), min_size=1))
def test_item_rows_are_sorted_sets(pairs):
    joined = ItemRows.join_sets(
        [to_item_rows(rows) for rows in zip(*pairs, strict=True)],
        ItemIndex.from_cardinalities([50, 50], [1, 1]),
    )
    expected = [sorted({*a} - {-1}) + sorted(i + 50 for i in {*b} - {-1}) for a, b in pairs]
    assert to_lists(joined) == expected
    assert to_lists(joined.take(np.arange(len(pairs))[::-1])) == expected[::-1]


def test_recovers_groups_and_counts_each_item_once(model):
    labels = model.predict(TABLE)
    assert adjusted_rand_score(GROUPS, labels) > 0.85
    assert model.summary.clusterSizes == np.bincount(labels).tolist()
    expected = Counter(
        (item, label)
        for row, label in zip(BASKETS.to_pylist(), labels, strict=True)
        for item in {*row}
    )
    state = get_model_state(model)
    names, counts = state.encoder.sets[0].item_labels, state.training_counts.item_counts
    assert {(names[i], c): counts[i, c] for i, c in zip(*counts.nonzero(), strict=True)} == expected


def test_memberships_and_likelihood_match_the_documented_multinomial(model):
    state = get_model_state(model)
    table, items = state.assignment_counts, state.encoder.sets[0].items
    counts = dict(zip(items, table.item_counts[1:].tolist(), strict=True))
    mean_count = table.item_counts.sum() / len(items)
    smoothed = {
        item: [count + 0.5 + 0.5 * sum(row) / mean_count for count in row]
        for item, row in counts.items()
    }
    totals = [sum(row[cluster] for row in smoothed.values()) for cluster in range(4)]
    joint = np.array(
        [
            [
                (table.sizes[cluster] + 5)
                / (table.total + 20)
                * math.prod(smoothed[item][cluster] / totals[cluster] for item in {*basket})
                for cluster in range(4)
            ]
            for basket in BASKETS.to_pylist()
        ]
    )
    memberships = model.outputs(TABLE, ["membership"])["membership"].to_pylist()
    assert np.allclose(memberships, joint / joint.sum(axis=1, keepdims=True), atol=1e-4)
    expected = np.log2(joint.sum(axis=1)).mean()
    assert model.summary.logLikelihood == pytest.approx(expected, abs=1e-3)


def test_order_and_repeats_of_items_and_order_of_rows_do_not_matter(model):
    reordered = pa.table({"items": [row[::-1] + row[:1] for row in BASKETS.to_pylist()]})
    assert model.outputs(reordered, OUTPUTS) == model.outputs(TABLE, OUTPUTS)
    refitted = fit_local(reordered.take(np.arange(len(TABLE))[::-1]), k=4)
    assert refitted.summary == model.summary


def test_empty_null_and_unseen_items(model):
    basket = BASKETS[0].as_py()
    rows = [[], None, ["new", "newer"], basket, [*basket, "new", None, " "]]
    outputs = model.outputs({"items": rows}, OUTPUTS).to_pydict()
    label = model.predictOne({"items": set(basket)})
    assert outputs["prediction"] == [None, None, None, label, label]
    assert outputs["unseen"] == [0, 0, 2, 0, 1]
    assert outputs["membership"][3] == outputs["membership"][4]
    assert outputs["surprise"][3] < outputs["surprise"][4]


def test_empty_training_rows_get_a_label_and_no_cluster_of_their_own():
    table = pa.table({"items": [*BASKETS.to_pylist(), *[[], None] * 150]})
    fitted = fit_local(table, k=4)
    labels = fitted.predict(table)
    assert fitted.summary.clusterSizes == np.bincount(labels).tolist()
    assert len(set(labels[len(GROUPS) :])) == 1
    assert adjusted_rand_score(GROUPS, labels[: len(GROUPS)]) > 0.85


@pytest.mark.parametrize("mini_rounds", [0, 4])
def test_passes_complete_the_vocabulary_and_give_an_exact_summary(mini_rounds):
    baskets, groups = make_planted_baskets(12_000, n_items=3000)
    table = pa.table({"items": baskets, "tags": make_planted_baskets(12_000, 1, 20, 2)[0]})
    fitted = fit_local(table, k=4, sample_rows=2000, mini_rounds=mini_rounds, tol=1e-7, effort=0.3)
    outputs = fitted.outputs(table, ["prediction", "unseen"])
    assert fitted.summary.numIter > 2
    assert fitted.summary.history == sorted(fitted.summary.history)
    assert fitted.summary.clusterSizes == np.bincount(outputs["prediction"]).tolist()
    assert not any(outputs["unseen"].to_pylist())
    assert adjusted_rand_score(groups, outputs["prediction"].to_numpy()) > 0.85


def test_long_delimited_sets_are_not_truncated_and_the_sample_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(sample_scan, "_MAX_SET_BYTES", 300_000)
    baskets, groups = make_planted_baskets(200, 2, 2000, 400)
    table = pa.table({"items": [";".join(row) for row in baskets.to_pylist()]})
    with caplog.at_level("INFO", "sparkclust"):
        fitted = fit_local(table, k=2, effort=0.1)
    assert "Searching 200 " not in caplog.text
    assert adjusted_rand_score(groups, fitted.predict(table)) == 1
    expected_count = sum(len({*row}) for row in baskets.to_pylist())
    assert get_model_state(fitted).training_counts.item_counts.sum() == expected_count


def test_long_sets_of_noise_do_not_drown_other_columns():
    table, labels = make_planted_table(1500, signal=0.7)
    noise = make_planted_baskets(1500, 1, 1000, 100)[0]
    fitted = fit_local(table.append_column("items", noise), k=4, effort=0.3)
    score = adjusted_rand_score(labels, fitted.predict(table.append_column("items", noise)))
    assert score > adjusted_rand_score(labels, fit_local(table, k=4).predict(table)) - 0.05
    assert fitted.featureWeights["items"] < 0.5


def test_row_weights_equal_repeated_rows():
    weights = np.arange(len(TABLE)) % 3
    weighted = fit_local(TABLE.append_column("w", pa.array(weights)), k=4, weight_col="w")
    repeated = fit_local(TABLE.take(np.repeat(np.arange(len(TABLE)), weights)), k=4)
    assert weighted.summary.clusterSizes == repeated.summary.clusterSizes


def test_chooses_k_and_finds_no_structure_in_noise():
    assert choose_k_local(TABLE, range(1, 7), effort=0.3).summary.k == 4
    noise = {"items": make_planted_baskets(1500, 1, 500)[0]}
    assert choose_k_local(noise, range(1, 4), effort=0.3).summary.k == 1


@pytest.mark.parametrize("method", ["refit", "update"])
def test_refit_and_update_learn_new_items(model, method, tmp_path):
    labels = model.predict(TABLE)
    rows = [
        [*row, "new"] if label == 2 else row
        for row, label in zip(BASKETS.to_pylist(), labels, strict=True)
    ]
    getattr(model, method)({"items": rows}).save(tmp_path / "model")
    later = LocalModel.load(tmp_path / "model")
    assert model.predictOne({"items": ["new"]}) is None
    assert later.predictOne({"items": ["new"]}) == 2
    assert (later.predict(TABLE) == labels).mean() > 0.95
    with pytest.raises(DataError, match="no label"):
        getattr(model, method)({"items": [[f"other {i % 9}"] for i in range(200)]})


def test_saved_model_gives_the_same_outputs(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = LocalModel.load(tmp_path / "model")
    assert loaded.outputs(TABLE, OUTPUTS) == model.outputs(TABLE, OUTPUTS)
    assert loaded.summary == model.summary


def test_articles_objectives_reject_sets():
    with pytest.raises(DataError, match="sets need objective='likelihood'"):
        fit_local(TABLE, objective="entropy")
    with pytest.raises(SettingError, match="require objective='likelihood'"):
        fit_local(TABLE, algorithm="greedy", set_cols=["items"])


@pytest.mark.parametrize(("name", "min_score"), [("classic3", 0.967), ("cstr", 0.792)])
@pytest.mark.slow
def test_recovers_classes_of_public_abstracts(public_data_directory, name, min_score):
    sets, classes = pq.read_table(public_data_directory / "sets" / f"{name}.parquet").columns
    data, k = {"words": sets}, len(classes.unique())
    labels = [fit_local(data, k=k, seed=seed).predict(data) for seed in range(3)]
    assert np.mean([adjusted_rand_score(classes.to_pylist(), each) for each in labels]) > min_score
