"""Solution quality, determinism and weights of `fit` on tables that fit in the sample."""

import csv
import logging

import numba
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkclust.errors import DataError
from tests import reference
from tests.tables import (
    ALL_OBJECTIVE_NAMES,
    ENTROPY_LABELS,
    ENTROPY_ROWS,
    OBJECTIVE_NAMES,
    UTILITY_LABELS,
    UTILITY_ROWS,
    fit_local,
    make_planted_table,
    read_csv_as_strings,
    to_rows,
    to_table,
)


def make_mixed_table(n_rows):
    """Return a planted table with an additional numeric column that depends on the label."""
    table, labels = make_planted_table(n_rows, signal=0.3)
    return table.append_column("amount", [np.random.default_rng(0).normal(labels)])


@pytest.mark.parametrize(
    ("rows", "labels", "objective", "expected_value"),
    [
        (ENTROPY_ROWS, ENTROPY_LABELS, "entropy", 1.5331),
        (UTILITY_ROWS, UTILITY_LABELS, "category_utility", 0.3733),
    ],
)
def test_finds_unique_optimum_of_published_examples(rows, labels, objective, expected_value):
    k, expected = len(set(labels)), reference.canonicalize_labels(labels)
    assert reference.find_optima(rows, k, objective)[1] == [expected]
    for seed in range(10):
        model = fit_local(to_table(rows), k=k, objective=objective, seed=seed)
        assert reference.canonicalize_labels(model.predict(to_table(rows))) == expected
        value = model.summary.get_objective_value(objective)
        assert value == pytest.approx(expected_value, abs=5e-5)


@pytest.mark.parametrize("objective", OBJECTIVE_NAMES)
@given(st.lists(st.tuples(*[st.sampled_from("abc")] * 3), min_size=4, max_size=7, unique=True))
def test_matches_brute_force_optimum_on_small_tables(objective, rows):
    labels = fit_local(to_table(rows), k=3, objective=objective).predict(to_table(rows))
    min_loss = reference.find_optima(rows, 3, objective)[0]
    assert reference.LOSSES[objective](rows, labels) == pytest.approx(min_loss, abs=1e-9)


@pytest.mark.parametrize("algorithm", ["auto", "greedy"])
def test_unweighted_entropy_isolates_outliers(algorithm):
    inliers = [(size, color, "soft") for size in "SM" for color in ("red", "blue")] * 5
    table = to_table([*inliers, ("XL", "gold", "hard"), ("XS", "pink", "wet")])
    model = fit_local(table, k=3, objective="unweighted_entropy", algorithm=algorithm, restarts=20)
    assert reference.canonicalize_labels(model.predict(table)) == [0] * 20 + [1, 2]
    assert fit_local(table, k=3, objective="entropy").summary.clusterSizes[0] < 20


@pytest.mark.slow
def test_labels_are_invariant_to_row_order_and_thread_count(monkeypatch):
    table, _ = make_planted_table(30_000, k=6, signal=0.3)
    expected = fit_local(table, k=9).predict(table)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    shuffled = table.take(np.random.default_rng(1).permutation(len(table)))
    assert np.array_equal(fit_local(shuffled, k=9).predict(table), expected)


def test_clusters_are_sorted_by_descending_size():
    sizes = fit_local(make_planted_table(2000)[0], k=6).summary.clusterSizes
    assert sizes == sorted(sizes, reverse=True)
    assert len(sizes) == 6
    assert sizes[-1] > 0


def test_warns_if_k_exceeds_distinct_row_count(caplog):
    with caplog.at_level(logging.WARNING, "sparkclust"):
        model = fit_local(to_table([("a", "x"), ("b", "y")] * 4), k=5)
    assert model.summary.clusterSizes == [4, 4]
    assert "only 2 distinct encoded rows" in caplog.text


@pytest.mark.parametrize("objective", ALL_OBJECTIVE_NAMES)
def test_integer_weights_equal_repeated_rows(objective):
    table = make_mixed_table(400)
    weights = np.random.default_rng(1).integers(0, 4, len(table))
    weighted = fit_local(
        table.append_column("w", [weights]), k=5, weight_col="w", objective=objective
    )
    repeated = fit_local(table.take(np.repeat(np.arange(400), weights)), k=5, objective=objective)
    assert np.array_equal(weighted.predict(table), repeated.predict(table))
    assert weighted.summary.clusterSizes == repeated.summary.clusterSizes
    assert weighted.summary.entropy == repeated.summary.entropy
    assert weighted.summary.logLikelihood == pytest.approx(repeated.summary.logLikelihood)
    assert (weighted.predict(table)[weights == 0] >= 0).all()


def test_fractional_weights_are_scale_invariant():
    table = make_mixed_table(400)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(table))
    scaled_up, scaled_down = (
        fit_local(table.append_column("w", [weights * scale]), k=4, weight_col="w")
        for scale in (1000.0, 1 / weights.sum())
    )
    assert np.array_equal(scaled_up.predict(table), scaled_down.predict(table))
    expected_fractions = np.bincount(scaled_up.predict(table), weights) / weights.sum()
    fractions = np.array(scaled_down.summary.clusterSizes) / 400
    assert fractions == pytest.approx(expected_fractions, abs=1e-6)


@pytest.mark.parametrize("objective", ALL_OBJECTIVE_NAMES)
def test_column_weight_of_two_equals_duplicated_column(objective):
    table = make_mixed_table(400)
    with_duplicate = table.append_column("again", table["c2"])
    weighted = fit_local(table, k=5, column_weights={"c2": 2}, objective=objective)
    # Explicit weights replace the lower ones that likelihood would learn for the two copies.
    unit_weights = {"c2": 1, "again": 1} if objective == "likelihood" else None
    duplicated = fit_local(with_duplicate, k=5, column_weights=unit_weights, objective=objective)
    assert np.array_equal(weighted.predict(table), duplicated.predict(with_duplicate))
    assert weighted.summary.entropy == pytest.approx(duplicated.summary.entropy)
    assert weighted.summary.categoryUtility == pytest.approx(duplicated.summary.categoryUtility)


@pytest.mark.parametrize("weight", [-1.0, float("nan"), float("inf"), None])
def test_rejects_invalid_weight(weight):
    with pytest.raises(DataError, match="weight column 'w' holds"):
        fit_local(pa.table({"a": ["x", "y"], "w": [1.0, weight]}), weight_col="w")


@pytest.mark.slow
def test_reaches_best_known_objective_on_public_datasets(public_data_directory):
    relative_gains = []
    with open(public_data_directory / "best_known.csv") as file:
        for case in csv.DictReader(file):
            table = read_csv_as_strings(
                next((public_data_directory / "clean").glob(case["table"] + ".csv*"))
            )
            table = table.drop(case["left_out"].split())
            objective = case["objective"]
            model = fit_local(table, k=int(case["k"]), objective=objective)
            value = model.summary.get_objective_value(objective)
            if len(table) < 1000:
                expected = reference.OBJECTIVES[objective](to_rows(table), model.predict(table))
                assert value == pytest.approx(expected)
            baseline = float(case["entropy_at_k1"]) if objective == "entropy" else 0
            relative_gains.append((value - baseline) / (float(case["best_known"]) - baseline))
    assert min(relative_gains) >= 0.99
    assert np.mean(relative_gains) >= 0.998
