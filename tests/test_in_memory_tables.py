"""pandas, Polars, Arrow and dict inputs of the in-process backend."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sparkclust.backends.local import LocalDataset
from sparkclust.errors import DataError
from sparkclust.settings import Settings
from sparkclust.sklearn import CategoricalClusterer
from sparkclust.training.label_evaluation import evaluate_labels
from tests.tables import fit_local, get_model_state, make_planted_table

TABLE = make_planted_table(200, k=3, columns=4)[0]
UNSEEN_ROW = dict.fromkeys(TABLE.column_names, "new")


@pytest.fixture(scope="module")
def model():
    return fit_local(TABLE, k=3, effort=0.1, membership_col="shares", surprise_col="bits")


def make_indexed_frame():
    frame = TABLE.to_pandas().assign(store=["007", "008"] * 100, revenue=np.arange(200.0)[::-1])
    return frame.set_index(["store", "revenue"])


def get_positions(model, column):
    features = get_model_state(model).encoder.features
    [feature] = [feature for feature in features if feature.name == column]
    return dict(zip(feature.values, feature.positions, strict=True))


@pytest.mark.parametrize(
    ("from_arrow", "to_arrow"),
    [
        (pa.Table.to_pandas, pa.table),
        (pl.from_arrow, pl.DataFrame.to_arrow),
        (pa.Table.to_pylist, pa.Table.from_pylist),
        (pa.Table.to_pydict, pa.table),
        (lambda table: table.to_batches()[0], lambda batch: pa.Table.from_batches([batch])),
    ],
    ids=["pandas", "polars", "rows", "columns", "record_batch"],
)
def test_transform_returns_input_type(model, from_arrow, to_arrow):
    table = pa.Table.from_pylist([*TABLE.to_pylist(), UNSEEN_ROW])
    data = from_arrow(table)
    result = model.transform(data)
    assert type(result) is type(data)
    assert to_arrow(result).to_pylist() == model.transform(table).to_pylist()
    assert to_arrow(result)["prediction"].to_pylist() == [*model.predict(TABLE), None]
    assert to_arrow(data).column_names == TABLE.column_names


def test_transform_keeps_pandas_index(model):
    for frame in (make_indexed_frame(), TABLE.to_pandas().set_axis([7, 3] * 100)):
        result = model.transform(frame)
        pd.testing.assert_frame_equal(result[TABLE.column_names], frame)
        assert result["prediction"].tolist() == model.predict(TABLE).tolist()


def test_index_levels_are_ids_and_outcomes(model):
    frame = make_indexed_frame()
    flat_frame, names = frame.reset_index(), ["store", "revenue"]
    assert model.surprisingRows(frame, 3, names) == model.surprisingRows(flat_frame, 3, names)
    [mean] = model.profile(frame, ["revenue"]).outcomes["revenue"].measures
    assert mean.overall == pytest.approx(99.5)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(200),
        pd.Index([f"{number:03}" for number in range(200)]),
        pd.date_range("2024", periods=200, tz="UTC"),
        pd.CategoricalIndex(range(200)),
    ],
    ids=["range", "string", "timestamp", "category"],
)
def test_single_index_identifies_rows(model, index):
    frame = TABLE.to_pandas().set_axis(index.rename("key"))
    [row] = model.surprisingRows(frame, 1, ["key"])
    assert frame.loc[row.ids["key"]].to_dict() == row.cells


def test_index_level_is_feature_only_if_named():
    frame = make_indexed_frame()
    for settings in ({}, {"input_cols": ["*"]}, {"categorical_cols": ["*"]}):
        assert fit_local(frame, k=1, **settings).inputColumns == TABLE.column_names
    assert fit_local(frame, k=1, input_cols=["store", "c0"]).inputColumns == ["store", "c0"]
    assert fit_local(frame.set_index("c0", drop=False), k=1).inputColumns == TABLE.column_names
    clusterer = CategoricalClusterer(1, categorical_features="all").fit(frame)
    assert clusterer.model_.inputColumns == list(clusterer.feature_names_in_) == TABLE.column_names


@pytest.mark.parametrize("null_struct", [None, {"address": None}])
def test_null_struct_has_missing_fields(null_struct):
    present = {"plan": "a", "home": {"address": {"city": "Oslo", "street": "High"}}}
    rows = [present] * 6 + [{"plan": "b", "home": None}] * 4
    model = fit_local(rows, effort=0.1)
    row = {"plan": "b", "home": null_struct}
    assert model.predictOne(row) == model.predict([row])[0] == model.predict(rows)[-1] == 1
    with pytest.raises(DataError, match=r"home\.address\.city"):
        model.predictOne({"plan": "b"})


def test_category_of_numbers_is_not_binned():
    codes = np.random.default_rng(0).integers(30, size=300)
    frame = pd.DataFrame({"plain": codes, "code": pd.Categorical(codes)})
    strings = pl.Series((codes + 0.5).astype(str))
    for data in (frame, pl.DataFrame({"plain": codes, "code": strings.cast(pl.Categorical)})):
        roles = fit_local(data, k=1).columnRoles
        assert (roles["plain"][0], roles["code"][0]) == ("binned", "category")
    assert fit_local(frame, k=1, bin_edges={"code": [10]}).columnRoles["code"][0] == "binned"
    outcome = fit_local(frame, k=1, exclude_cols=["code"]).profile(frame, "code").outcomes["code"]
    assert outcome.measures[0].value is not None


def test_ordered_category_is_ordinal():
    order = ["low", "mid", "high", "top"]
    values = ["high", "low", "mid"] * 20
    frame = pd.DataFrame({"level": pd.Categorical(values, order, ordered=True)})
    frame["empty"] = pd.Categorical([None] * 60, order, ordered=True)
    for data in (frame, pl.DataFrame({"level": pl.Series(values, dtype=pl.Enum(order))})):
        positions = get_positions(fit_local(data, k=1), "level")
        assert sorted(positions, key=positions.get) == order
    positions = get_positions(fit_local(frame, k=1, ordinal_cols={"level": order[::-1]}), "level")
    assert sorted(positions, key=positions.get) == order[::-1]


def test_cut_intervals_are_ordinal_and_score_from_any_source():
    ages = np.append(np.random.default_rng(0).integers(1, 120, 200), np.nan)
    frame = pd.DataFrame({"age": pd.cut(ages, [0, 5, 18, 100, 120])})
    model = fit_local(frame, effort=0.1)
    positions = get_positions(model, "age")
    assert sorted(positions, key=positions.get) == ["(0, 5]", "(5, 18]", "(18, 100]", "(100, 120]"]
    expected = model.predict(frame).tolist()
    rows = frame.to_dict("records")
    assert set(expected) == {0, 1}
    assert [model.predictOne(row) for row in rows] == expected
    for data in (pa.table(frame), frame.astype("string"), rows):
        assert model.predict(data).tolist() == expected


def test_polars_int128_is_exact():
    frame = pl.DataFrame(
        {"small": [1, 2] * 5, "large": [2**126, 2**126 + 1] * 5},
        {"small": pl.Int128, "large": pl.Int128},
    ).with_columns(nested=pl.struct("large"), items=pl.concat_list("small"))
    model = fit_local(frame, effort=0.1)
    assert model.inputColumns == ["small", "large", "nested.large", "items"]
    assert {cluster.typicalRow["large"] for cluster in model.profile().clusters} == {
        str(2**126),
        str(2**126 + 1),
    }
    assert model.transform(frame).drop("prediction").equals(frame)


def test_evaluator_skips_batch_of_zero_weights():
    rows = np.arange(400_000)
    columns = {"a": rows % 4, "prediction": rows % 2, "weight": (rows >= 399_000).astype(int)}
    metrics = evaluate_labels(LocalDataset.from_data(columns), Settings(weight_col="weight"))
    assert (metrics.clusterSizes, metrics.entropy) == ([500, 500], pytest.approx(1))
