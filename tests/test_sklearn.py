import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sparkclust.errors import DataError
from sparkclust.sklearn import CategoricalClusterer
from tests import reference
from tests.tables import fit_local, make_planted_table, to_rows

TABLE = make_planted_table(500, k=3)[0]


@parametrize_with_checks([CategoricalClusterer(effort=0.1)])
def test_passes_estimator_checks(estimator, check):
    check(estimator)


def test_matches_local_backend(tmp_path):
    df = TABLE.to_pandas()
    clusterer = CategoricalClusterer(3)
    labels = clusterer.fit_predict(df)
    assert np.array_equal(labels, fit_local(TABLE, k=3).predict(TABLE))
    assert clusterer.score(df) == pytest.approx(clusterer.model_.summary.logLikelihood)
    assert np.array_equal(clusterer.predict(df[df.columns[::-1]]), labels)
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(clusterer.predict(df.to_numpy()), labels)
    clusterer.save(tmp_path / "model")
    assert np.array_equal(CategoricalClusterer.load(tmp_path / "model").predict(df), labels)


@pytest.mark.parametrize("parameters", [{"objective": "entropy"}, {"algorithm": "greedy"}])
def test_entropy_score_is_negated(parameters):
    clusterer = CategoricalClusterer(3, **parameters).fit(TABLE)
    assert clusterer.model_.settings["objective"] == "entropy"
    entropy = reference.compute_entropy(to_rows(TABLE), clusterer.labels_)
    assert clusterer.score(TABLE) == pytest.approx(-entropy)


def test_load_restores_missing_and_ordinal_parameters(tmp_path):
    clusterer = CategoricalClusterer(
        handle_missing="ignore",
        missing_values={"c?": ["v4"]},
        ordinal_features={"c0": ["v0", "v1", "v2", "v3"]},
    ).fit(TABLE)
    assert clusterer.model_.columnRoles["c0"][1].startswith("ordinal")
    clusterer.save(tmp_path)
    loaded = CategoricalClusterer.load(tmp_path)
    assert loaded.get_params() == clusterer.get_params()
    row = dict.fromkeys(TABLE.column_names, "v0")
    with_code, with_null = (
        loaded.model_.outputs([row | {"c1": value}], ["surprise"]) for value in ("v4", None)
    )
    assert with_code == with_null


def test_categorical_features_disables_binning():
    codes = np.random.default_rng(0).integers(30, size=(400, 3))
    for features, expected_initials in [("all", "ccc"), ([1], "bcb"), (None, "bbb")]:
        roles = CategoricalClusterer(categorical_features=features).fit(codes).model_.columnRoles
        assert "".join(role[0] for role, _ in roles.values()) == expected_initials


def test_partial_fit_applies_sample_weight():
    clusterer = CategoricalClusterer(3).partial_fit(TABLE[:300])
    clusterer.partial_fit(TABLE[300:], sample_weight=np.full(200, 2))
    assert sum(clusterer.model_.summary.clusterSizes) == 700
    assert len(clusterer.labels_) == 200


def test_grid_search_over_pipeline():
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), CategoricalClusterer())
    pipeline.set_params(categoricalclusterer__objective="category_utility")
    search = GridSearchCV(pipeline, {"categoricalclusterer__n_clusters": [1, 2, 12]}, cv=2)
    search.fit(TABLE.to_pandas().astype(object))
    assert search.best_params_ == {"categoricalclusterer__n_clusters": 2}


def test_load_accepts_training_array_with_excluded_column(tmp_path):
    X = np.array([[f"id{index}", *row] for index, row in enumerate(to_rows(TABLE))], object)
    clusterer = CategoricalClusterer(3, effort=0.1, exclude_features=[3])
    clusterer.fit(X, sample_weight=2).save(tmp_path)
    loaded = CategoricalClusterer.load(tmp_path)
    assert loaded.n_features_in_ == X.shape[1]
    assert not hasattr(loaded, "feature_names_in_")
    assert np.array_equal(loaded.predict(X), clusterer.labels_)
    assert np.array_equal(loaded.predict(np.delete(X, [0, 3], axis=1)), clusterer.labels_)


@pytest.mark.parametrize("weights", [[1, 3], [0, 0.25]])
def test_model_accepts_unweighted_rows_after_weighted_fit(weights, caplog):
    model = CategoricalClusterer(3, effort=0.1).fit(TABLE, sample_weight=weights * 250).model_
    assert list(model.columnRoles) == TABLE.column_names
    assert model.evaluate(TABLE).clusterSizes == np.bincount(model.predict(TABLE)).tolist()
    assert sum(model.refit(TABLE).summary.clusterSizes) == 500
    expected_total = sum(model.summary.clusterSizes) + 500
    assert sum(model.update(TABLE).summary.clusterSizes) == pytest.approx(expected_total)
    assert not model.drift(TABLE).drifted
    assert not caplog.records


def test_input_parameters_apply_after_fit():
    rng = np.random.default_rng(0)
    amounts = (rng.choice([2, 7], 200) + rng.random(200)).tolist()
    months, days = rng.choice([1, 11], 200), rng.integers(1, 13, 200)
    rows = list(zip(amounts, months, days, strict=True))
    us_rows = [[f"{amount:.3f}", f"{month}/{day}/2024"] for amount, month, day in rows]
    german_rows = [[f"{a:.3f}".replace(".", ","), f"{day}/{month}/2024"] for a, month, day in rows]
    clusterer = CategoricalClusterer(4, effort=0.1, decimal_mark=".", date_order="mdy").fit(us_rows)
    clusterer.set_params(decimal_mark=",", date_order="dmy")
    assert np.array_equal(clusterer.predict(german_rows), clusterer.labels_)
    unparsable_rows = [["many", "soon"]] * 200
    with pytest.raises(DataError, match="cannot be parsed"):
        clusterer.predict(unparsable_rows)
    assert set(clusterer.set_params(validate_input=False).predict(unparsable_rows)) == {-1}


def test_load_restores_order_of_training_columns(tmp_path):
    df = TABLE.to_pandas().rename_axis("row")
    clusterer = CategoricalClusterer(3, effort=0.1, exclude_features=["c2"])
    clusterer.fit(df, sample_weight=2).save(tmp_path)
    loaded = CategoricalClusterer.load(tmp_path)
    assert list(loaded.feature_names_in_) == TABLE.column_names
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(loaded.predict(df.to_numpy()), clusterer.labels_)
