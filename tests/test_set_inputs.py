"""A set gets the same outputs in every in-memory form, and from a SciPy sparse matrix."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from sparkclust.backends.local import LocalDataset
from sparkclust.cli import main
from sparkclust.errors import DataError, SettingError
from sparkclust.sklearn import CategoricalClusterer
from tests.set_forms import ITEM_COUNT, VECTOR_TYPE, make_baskets, make_vector_struct, to_dense
from tests.tables import fit_local, read_csv_as_strings

BASKETS, LABELS = make_baskets()
MATRIX = sparse.csr_matrix([to_dense(basket) for basket in BASKETS])
OUTPUTS = ["prediction", "surprise", "unseen"]
PYTHON_FORMS = {
    "list": lambda basket: basket[::-1],
    "strings": lambda basket: [*map(str, basket), None],
    "mixed_elements": lambda basket: [str(basket[0]), *basket, np.nan],
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "array": np.array,
    "float_array": lambda basket: np.array([*basket, np.nan]),
    "counter": lambda basket: Counter(map(str, basket * 2)),
    "dict": lambda basket: {"98": 0, "99": None} | {str(item): 1.5 for item in basket},
    "flags": lambda basket: {index: index in basket for index in range(ITEM_COUNT)},
    "pairs": lambda basket: [(99, 0), *((item, 3) for item in basket)],
    "dense_vector": lambda basket: Vectors.dense(to_dense(basket)),
    "sparse_vector": lambda basket: Vectors.sparse(2**31 - 1, dict.fromkeys(basket, 1) | {99: 0}),
    "vector_struct": lambda basket: make_vector_struct(to_dense(basket), len(basket) % 2),
    "mixed_rows": lambda basket: [list, Counter, set][len(basket) % 3](basket),
    "delimited": lambda basket: "; ".join(map(str, sorted(basket))),
}


@pytest.fixture(scope="module")
def model():
    texts = [";".join(map(str, basket)) for basket in BASKETS]
    return fit_local({"items": texts}, k=3, effort=0.1, set_cols=["items"])


def get_kinds(values):
    return [field.kind for field in LocalDataset.from_data({"x": values}).schema.fields]


@pytest.mark.parametrize("form", PYTHON_FORMS)
def test_python_forms_have_equal_outputs(model, form):
    expected = model.outputs(pa.table({"items": [None, *BASKETS]}), OUTPUTS)
    assert adjusted_rand_score(LABELS, expected["prediction"].to_pylist()[1:]) == 1
    rows = [{"items": value} for value in [None, *map(PYTHON_FORMS[form], BASKETS)]]
    assert model.outputs(rows, OUTPUTS) == expected
    assert model.outputs(pd.DataFrame(rows), OUTPUTS) == expected
    labels = expected["prediction"].to_pylist()[:12]
    assert list(map(model.predictOne, rows[:12])) == labels
    assert [model.predictOne({"ITEMS": row["items"]}) for row in rows[:12]] == labels


def test_columnar_forms_have_equal_outputs(model):
    expected = model.outputs(pa.table({"items": BASKETS}), OUTPUTS)
    maps = pa.array([[(str(i), 1) for i in b] for b in BASKETS], pa.map_(pa.string(), pa.int8()))
    vectors = pa.array(map(PYTHON_FORMS["vector_struct"], BASKETS), VECTOR_TYPE)
    strings = pl.Series([list(map(str, basket)) for basket in BASKETS])
    for values in (
        *(maps, maps.to_pandas(), vectors, vectors.to_pandas()),
        *(pl.Series(BASKETS), strings, strings.cast(pl.List(pl.Categorical))),
    ):
        assert model.outputs({"items": values}, OUTPUTS) == expected


@pytest.mark.parametrize("empty", [[], {}, (), np.array([])], ids=repr)
def test_empty_collections_equal_null(model, empty):
    expected = model.outputs({"items": [None, None]}, OUTPUTS)
    assert model.outputs({"items": [empty, None]}, OUTPUTS) == expected
    assert model.predictOne({"items": empty}) == expected["prediction"][0].as_py()


@pytest.mark.parametrize("form", ["list", "map", "vector"])
def test_parquet_input_and_csv_output_have_equal_labels(model, tmp_path, form):
    values = {
        "list": pa.array([list(map(str, basket)) for basket in BASKETS]),
        "map": pa.array([[(i, 1) for i in b] for b in BASKETS], pa.map_(pa.int32(), pa.int8())),
        "vector": pa.array(map(PYTHON_FORMS["vector_struct"], BASKETS), VECTOR_TYPE),
    }[form]
    pq.write_table(pa.table({"items": values}), tmp_path / "in.parquet")
    model.save(tmp_path / "model")
    paths = ["--model", str(tmp_path / "model"), "--output", str(tmp_path / "out")]
    main(["predict", str(tmp_path / "in.parquet"), *paths, "--output-format", "csv", "--quiet"])
    [part] = (tmp_path / "out").glob("*.csv")
    output, expected = read_csv_as_strings(part), model.outputs({"items": BASKETS}, OUTPUTS)
    assert output["prediction"].cast(pa.int32()) == expected["prediction"]
    assert model.outputs(output.select(["items"]), OUTPUTS) == expected


def test_infers_maps_and_structs_from_dicts():
    assert get_kinds([dict.fromkeys(map(str, basket), 1) for basket in BASKETS]) == ["set"]
    assert get_kinds([Counter("ab"), Counter("ab")]) == ["set"]
    assert get_kinds([{"a": 1, "b": 2}, {"a": 3}]) == ["number"] * 2
    assert get_kinds([{f"key{index}": "text"} for index in range(20)]) == ["text"] * 20


def test_set_features_and_model_decide_between_map_and_struct():
    flags = [{str(index): index in basket for index in range(ITEM_COUNT)} for basket in BASKETS]
    frame = pd.DataFrame({"items": flags, "order": [{"items": each} for each in flags]})
    clusterer = CategoricalClusterer(3, effort=0.1, set_features=["item*", "order.items"])
    assert clusterer.fit(frame).model_.inputColumns == ["items", "order.items"]
    assert clusterer.model_.predictOne(frame.iloc[0].to_dict()) == clusterer.labels_[0]
    struct_model = fit_local(frame[["items"]], k=3, effort=0.1)
    rows = [{"items": {str(index): True}} for index in range(ITEM_COUNT)]
    assert len(struct_model.predict(rows)) == ITEM_COUNT


@pytest.mark.parametrize("values", [[["ab"], "cd", 1], ["cd", ["ab"], 1]])
def test_scalar_among_lists_is_one_item(values):
    column = LocalDataset.from_data({"x": values}).read_batch(["x"]).columns["x"]
    assert sorted(column.dictionary) == ["\x1f1", "\x1fab", "\x1fcd"]


@pytest.mark.parametrize("values", [[[0.5]], [[["a"]]], [["a", ["b"]]], [[{"a": 1}, "b"]]])
def test_lists_of_floats_or_collections_are_unusable(values):
    assert get_kinds(values) == ["unusable"]


def test_category_column_rejects_lists():
    with pytest.raises(DataError, match="fitted as text"):
        fit_local({"x": ["a", "b"] * 5}, effort=0.1).predict({"x": [["a"]]})


def test_sklearn_parameters_select_sets_and_texts():
    texts = [" ".join("w" + "x" * item for item in basket) for basket in BASKETS]
    frame = pd.DataFrame({"items": BASKETS, "text": texts, "code": LABELS})
    for parameters in ({"text_features": [1]}, {"text_cols": ["text"], "set_cols": ["items"]}):
        clusterer = CategoricalClusterer(3, effort=0.1, categorical_features="all", **parameters)
        roles = clusterer.fit(frame).model_.columnRoles
        assert [role for role, _ in roles.values()] == ["set", "set", "category"]
    with pytest.raises(SettingError, match="alias"):
        CategoricalClusterer(set_cols=[0], set_features=[0]).fit(frame)


def test_sparse_matrix_is_one_set_column(tmp_path):
    clusterer = CategoricalClusterer(3, effort=0.1).fit(MATRIX, sample_weight=2)
    assert adjusted_rand_score(LABELS, clusterer.labels_) == 1
    assert clusterer.score(MATRIX) == clusterer.score(pd.DataFrame({"features": BASKETS}))
    assert clusterer.model_.transform(MATRIX.todok()).column_names == ["features", "prediction"]
    clusterer.partial_fit(MATRIX[:20]).save(tmp_path)
    loaded = CategoricalClusterer.load(tmp_path)
    assert loaded.get_params() == clusterer.get_params()
    assert loaded.n_features_in_ == clusterer.n_features_in_ == ITEM_COUNT
    assert not hasattr(loaded, "feature_names_in_")
    for X in (MATRIX.tocsc(), sparse.coo_array(MATRIX), MATRIX.toarray()):
        assert adjusted_rand_score(LABELS, loaded.predict(X)) == 1
    with pytest.raises(ValueError, match="29 features"):
        loaded.predict(MATRIX[:, 1:])


def test_wide_sparse_matrix_ignores_stored_zeros():
    values = np.where(MATRIX.indices % 10 == 0, 0, MATRIX.data)
    indices = MATRIX.indices.astype(np.int64) * 10**9
    X = sparse.csr_matrix((values, indices, MATRIX.indptr), (len(BASKETS), ITEM_COUNT * 10**9))
    column = LocalDataset.from_data(X).read_batch(["features"]).columns["features"]
    expected = ["".join(f"\x1f{i * 10**9}" for i in sorted(b) if i % 10) for b in BASKETS]
    assert list(column.dictionary) == expected
    assert CategoricalClusterer(3, effort=0.1).fit(X).n_features_in_ == X.shape[1]


def test_rejects_sparse_matrix_where_it_does_not_apply():
    for parameters in ({"objective": "entropy"}, {"exclude_features": [0]}):
        with pytest.raises(SettingError, match="sparse X"):
            CategoricalClusterer(**parameters).fit(MATRIX)
    with pytest.raises(DataError, match="dense columns"):
        CategoricalClusterer(effort=0.1).fit(MATRIX.toarray()).predict(MATRIX)
