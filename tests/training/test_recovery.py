"""The default settings find planted clusters, and no artefacts in public tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from benchmarks.nuisances import KINDS, classify_with_labels, generate_rare_cluster, generate_table
from tests.tables import choose_k_local, fit_local


@pytest.mark.parametrize("sample_rows", [None, 1500])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_recovery_is_near_that_of_a_classifier_that_knows_the_labels(kind, sample_rows):
    table, labels = generate_table(kind, 3000, 0)
    predictions = fit_local(table, k=labels.max() + 1, sample_rows=sample_rows).predict(table)
    reachable = adjusted_rand_score(labels, classify_with_labels(table, labels))
    assert adjusted_rand_score(labels, predictions) > 0.9 * reachable


def test_a_distinct_cluster_of_one_row_in_a_thousand_is_found():
    table, labels = generate_rare_cluster(150_000, 0.001, 0)
    assert adjusted_rand_score(labels == 4, fit_local(table, k=5).predict(table) == 4) > 0.9


def test_a_range_of_k_finds_a_small_group_of_large_amounts():
    rng = np.random.default_rng(0)
    is_large = np.arange(400) < 25
    table = pd.DataFrame(rng.lognormal(4 + 4 * is_large[:, None], 0.4, (400, 3))).add_prefix("x")
    assert choose_k_local(table, range(1, 7)).predict(table).tolist() == is_large.tolist()


def test_a_range_of_k_finds_clusters_on_which_all_columns_agree():
    table = pd.DataFrame(dict.fromkeys("xyz", ["a"] * 40 + ["b"] * 30 + ["c"] * 20))
    assert choose_k_local(table, range(1, 5)).summary.clusterSizes == [40, 30, 20]


def test_surprise_rises_with_the_distance_from_the_mean():
    table = pd.DataFrame({"x": np.sort(np.random.default_rng(0).normal(size=5000))})
    bits = fit_local(table, k=1).outputs(table, ["surprise"])["surprise"].to_numpy()
    assert (np.diff(bits[:2300]) <= 0).all()
    assert (np.diff(bits[2700:]) >= 0).all()
    assert min(bits[0], bits[-1]) > bits[2500] + 4


@pytest.mark.parametrize("kind", ["clean", "gaussian", "likert", "dropout"])
@pytest.mark.slow
def test_memberships_are_calibrated(kind):
    table, labels = generate_table(kind, 20_000, 2)
    memberships = fit_local(table, k=4).outputs(table, ["membership"])["membership"]
    memberships = np.array(memberships.to_pylist())
    predictions, confidences = memberships.argmax(axis=1), memberships.max(axis=1)
    true_labels = linear_sum_assignment(pd.crosstab(predictions, labels), maximize=True)[1]
    errors = (true_labels[predictions] == labels) - confidences
    calibration_error = np.abs(np.bincount((confidences * 10).astype(int), errors)).sum() / 20_000
    assert calibration_error < 0.025


def test_updates_follow_a_fit_of_all_rows():
    table, labels = generate_table("gaussian", 20_000, 2)
    model = fit_local(table[:2000], k=4)
    for start in range(2000, 20_000, 2000):
        model = model.update(table[start : start + 2000])
    expected = adjusted_rand_score(labels, fit_local(table, k=4).predict(table))
    assert adjusted_rand_score(labels, model.predict(table)) > expected - 0.02
    assert model.summary.logLikelihood == pytest.approx(
        model.evaluate(table).logLikelihood, abs=0.05
    )


@pytest.mark.parametrize("k", [2, 7, 20])
@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=(500, 2)),
        np.random.default_rng(0).choice(list("abcd"), (500, 5)),
    ],
)
def test_a_table_without_structure_still_gets_k_clusters(k, values):
    model = fit_local(values, k=k)
    assert model.summary.clusterSizes == np.bincount(model.predict(values), minlength=k).tolist()


def read_strings(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding_errors="replace", **options)


@pytest.mark.parametrize("k", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("name", "options", "skipped_column"),
    [
        ("surveys/masculinity.csv", {"usecols": range(1, 97)}, 35),
        ("surveys/star_wars.csv", {"skiprows": [1]}, 15),
        ("raw/flying-etiquette.csv", {}, 10),
    ],
)
@pytest.mark.slow
def test_no_survey_segment_is_just_the_rows_that_skipped_a_block(
    public_data_directory, name, options, skipped_column, k
):
    table = read_strings(public_data_directory / name, **options)
    is_skipped = table.iloc[:, skipped_column].isin(["", "NA"])
    assert 0.15 < is_skipped.mean() < 0.5
    assert is_skipped.groupby(fit_local(table, True, k=k).predict(table)).mean().max() < 0.8


@pytest.mark.parametrize("k", [2, 3])
def test_telco_is_not_split_by_internet_service_alone(public_data_directory, k):
    table = read_strings(public_data_directory / "clean" / "telco_churn.csv").drop(columns="class")
    predictions = fit_local(table, True, k=k).predict(table)
    assert (table.InternetService == "No").groupby(predictions).mean().max() < 0.8
