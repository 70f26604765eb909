"""Edge cases of types, values, names and shapes. The local and Spark backends must agree."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sparkclust import CategoricalClustering
from sparkclust.backends.local import LocalDataset
from sparkclust.backends.spark.dataset import SparkDataset
from sparkclust.backends.spark.row_packing import RowPacker
from sparkclust.data.batch import Batch
from sparkclust.data.schema import Field
from sparkclust.errors import DataError
from sparkclust.parsing.column_parser import ColumnParser
from sparkclust.settings import Settings, to_camel_case
from sparkclust.training.sampling import draw_sample
from tests.reference import canonicalize_labels
from tests.tables import fit_local

EXPECTED_LABELS = [0] * 30 + [1] * 30
CATEGORIES = ["a"] * 30 + ["b"] * 30
BIMODAL_NUMBERS = [*range(30), *range(100, 130)]


class BackendComparison:
    """Fits `columns` on both backends, and asserts that the models are equal."""

    def __init__(self, create_dataframe, columns, **options):
        self.create_dataframe, self.table = create_dataframe, pa.table(columns)
        self.local_model = fit_local(self.table, **options)
        params = {to_camel_case(name): value for name, value in options.items()}
        self.spark_model = CategoricalClustering(**params).fit(create_dataframe(self.table))
        assert self.spark_model._state.encoder.features == self.local_model._state.encoder.features
        assert self.spark_model.summary == self.local_model.summary
        self.roles = {name: role for name, (role, _) in self.spark_model.columnRoles.items()}
        assert self.roles == {
            name: role for name, (role, _) in self.local_model.columnRoles.items()
        }

    def predict(self, columns=None):
        """Return the labels of `columns` or the training table, asserting that backends agree."""
        table = self.table if columns is None else pa.table(columns)
        predictions = self.spark_model.transform(self.create_dataframe(table))
        assert predictions.columns == [*table.column_names, "prediction"]
        labels = [row.prediction for row in predictions.select("prediction").collect()]
        assert labels == self.local_model.transform(table)["prediction"].to_pylist()
        return labels


@pytest.fixture
def fit_both_backends(create_dataframe):
    return lambda columns, **options: BackendComparison(create_dataframe, columns, **options)


def test_supports_all_column_types(fit_both_backends):
    start = datetime(2024, 3, 30, 22)
    timestamps = [start + timedelta(hours=number) for number in BIMODAL_NUMBERS]
    columns = {
        **{
            f"int{bits}": pa.array([number - 5 for number in BIMODAL_NUMBERS], f"int{bits}")
            for bits in (8, 16, 32, 64)
        },
        **{
            dtype: pa.array([number / 10 for number in BIMODAL_NUMBERS], dtype)
            for dtype in ("float32", "float64")
        },
        "decimal": pa.array(
            [Decimal(number) / 8 for number in BIMODAL_NUMBERS], pa.decimal128(30, 10)
        ),
        "date": [date(2024, 1, 1) + timedelta(number) for number in BIMODAL_NUMBERS],
        "timestamp": pa.array(
            [value.replace(tzinfo=UTC) for value in timestamps], pa.timestamp("us", "UTC")
        ),
        "wall_clock": pa.array(timestamps, pa.timestamp("us")),
    }
    other_columns = {"text": CATEGORIES, "flag": [bool(label) for label in EXPECTED_LABELS]}
    fitted = fit_both_backends(
        columns | other_columns, num_bins=2, input_cols=[*columns, *other_columns]
    )
    assert fitted.roles == dict.fromkeys(columns, "binned") | dict.fromkeys(
        other_columns, "category"
    )
    assert canonicalize_labels(fitted.predict()) == EXPECTED_LABELS
    assert fitted.spark_model.summary.entropy == 0


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Pacific/Kiritimati"])
@pytest.mark.parametrize(
    ("ansi_enabled", "max_cast_columns"), [("true", 0), ("true", 3), ("false", 3)]
)
def test_is_independent_of_time_zone_and_ansi_mode(
    fit_both_backends, set_spark_conf, monkeypatch, zone, ansi_enabled, max_cast_columns
):
    monkeypatch.setattr("sparkclust.backends.spark.row_packing._MAX_CAST_COLUMNS", max_cast_columns)
    set_spark_conf("spark.sql.session.timeZone", zone)
    set_spark_conf("spark.sql.ansi.enabled", ansi_enabled)
    test_supports_all_column_types(fit_both_backends)


@pytest.mark.parametrize("max_cast_columns", [0, 3])
def test_bins_doubles_strings_and_decimals_identically(
    fit_both_backends, monkeypatch, max_cast_columns
):
    monkeypatch.setattr("sparkclust.backends.spark.row_packing._MAX_CAST_COLUMNS", max_cast_columns)
    cents = np.random.default_rng(0).integers(-(10**5), 10**7, 5000).tolist()
    amounts = [*(Decimal(cent) / 100 for cent in cents), None]
    columns = {
        "double": [*(cent / 100 for cent in cents), None],
        "text": [*map(str, amounts[:-1]), "NA"],
        "short": pa.array(amounts, pa.decimal128(12, 2)),
        "long": pa.array(amounts, pa.decimal128(38, 18)),
    }
    fitted = fit_both_backends(columns, k=6)
    assert len({column.edges for column in fitted.spark_model._state.encoder.features}) == 1
    counts = fitted.spark_model._state.training_counts
    for feature in range(1, len(columns)):
        assert np.array_equal(counts.get_feature_counts(feature), counts.get_feature_counts(0))
    assert len(set(fitted.predict())) == 6


@pytest.mark.parametrize("max_cast_columns", [0, 3])
def test_preserves_distinct_long_decimal_categories(
    fit_both_backends, monkeypatch, max_cast_columns
):
    monkeypatch.setattr("sparkclust.backends.spark.row_packing._MAX_CAST_COLUMNS", max_cast_columns)
    codes = pa.array([Decimal(10**17 + index) for index in range(240)] * 2, pa.decimal128(18, 0))
    fitted = fit_both_backends({"x": codes}, k=1, categorical_cols=["x"], max_categories=240)
    assert fitted.spark_model.summary.entropy == pytest.approx(np.log2(240))


@given(
    st.integers(0, 18).flatmap(
        lambda scale: st.lists(st.none() | st.decimals(-(10**15), 10**15, places=scale))
    )
)
def test_long_decimals_round_like_their_strings(amounts):
    amounts = [Decimal("0.1")] * 100 + amounts
    field = Field(("x",), "number", "decimal(38,18)")
    rows = pa.array([[amount] for amount in amounts], pa.list_(pa.decimal128(38, 18)))
    packer = RowPacker({field.type_name: {"x": field}})
    column = packer.unpack({field.type_name: [rows]})["x"]
    expected = np.array([amount if amount is None else float(amount) for amount in amounts], float)
    np.testing.assert_array_equal(ColumnParser("x", "number").parse_numbers(column), expected)


def test_flattens_structs_and_excludes_unsupported_types(fit_both_backends, create_dataframe):
    columns = {
        "home": [{"city": group, "geo": {"zone": group}} for group in CATEGORIES[:-1]] + [None],
        "tags": [[1.5]] * 60,
        "pairs": pa.array([[("k", "v")]] * 60, pa.map_(pa.string(), pa.string())),
        "blob": [b"x"] * 60,
    }
    fitted = fit_both_backends(columns, k=3)
    assert fitted.roles == {"home.city": "category", "home.geo.zone": "category"} | dict.fromkeys(
        ["tags", "pairs", "blob"], "left out"
    )
    assert canonicalize_labels(fitted.predict()) == [*EXPECTED_LABELS[:-1], 2]
    assert fitted.local_model.predictOne(fitted.table.to_pylist()[0]) == 0
    assert fit_both_backends(columns, input_cols=["home.geo.zone"]).roles["home.city"] == "left out"
    with pytest.raises(DataError, match=r"'tags' of type array.*cannot be clustered"):
        CategoricalClustering(inputCols=["tags"]).fit(create_dataframe(fitted.table))


def test_handles_null_nan_signed_zero_and_infinity(fit_both_backends):
    fitted = fit_both_backends({"x": [None, np.nan, 0.0, -0.0, 7.0, 7.0] * 5}, k=5)
    assert canonicalize_labels(fitted.predict())[:6] == [0, 0, 1, 1, 2, 2]
    fitted = fit_both_backends(
        {"x": [-np.inf, *(number / 3 for number in BIMODAL_NUMBERS), np.inf]}, num_bins=2
    )
    assert canonicalize_labels(fitted.predict()) == [0, *EXPECTED_LABELS, 1]


def test_equal_numbers_match_across_types(fit_both_backends):
    fitted = fit_both_backends({"x": pa.array([1, 2, 3] * 5, pa.int32())}, k=3)
    expected = fitted.predict()[:3]
    for values in (
        [1, 2, 3],
        [1.0, 2.0, 3.0],
        ["1", "2.0", " 3"],
        [*map(Decimal, ("1.0", "2", "3"))],
    ):
        assert fitted.predict({"x": values}) == expected
    with pytest.raises(DataError, match="fitted as number"):
        fitted.predict({"x": [date(2024, 1, 1)]})


def test_preserves_large_integers_when_another_partition_has_nulls(create_dataframe):
    partitions = [[2**60, 2**60 + 1] * 5, [None, 7] * 5]
    first, second = (
        create_dataframe(pa.table({"x": pa.array(values, pa.int64())})) for values in partitions
    )
    model = CategoricalClustering(k=4, categoricalCols=["x"]).fit(first.union(second))
    assert model.summary.clusterSizes == [5, 5, 5, 5]


def test_float32_matches_its_shortest_decimal_representation(fit_both_backends):
    fitted = fit_both_backends({"x": [0.6, 0.7], "y": [0.1, 0.7]}, bin_edges={"x": [0.7]})
    float32_columns = {
        "x": pa.array([0.6, 0.7, None], "float32"),
        "y": pa.array([0.1, None, 0.7], "float32"),
    }
    low_label, high_label = fitted.predict()
    assert fitted.predict(float32_columns) == [low_label, high_label, high_label]


def test_preserves_distinct_large_integers(fit_both_backends):
    fitted = fit_both_backends({"code": [2**60 + label for label in EXPECTED_LABELS] + [None]}, k=3)
    assert canonicalize_labels(fitted.predict()) == [*EXPECTED_LABELS, 2]


def test_constant_and_all_null_columns_have_no_effect(fit_both_backends):
    constant_columns = {"same": ["x"] * 60, "none": pa.nulls(60, pa.string()), "nan": [np.nan] * 60}
    fitted = fit_both_backends({"group": CATEGORIES} | constant_columns)
    assert canonicalize_labels(fitted.predict()) == EXPECTED_LABELS
    assert fitted.roles == {"group": "category"} | dict.fromkeys(constant_columns, "constant")


def test_excludes_identifiers_and_free_text_but_bins_amounts(fit_both_backends):
    rng = np.random.default_rng(0)
    excluded_columns = {
        "customer": [f"C-{index}" for index in range(60)],
        "n": rng.permutation(60),
        "accountId": rng.choice(10**8, 60, replace=False),
        "remark": [
            f"rang about order {index} twice" if index % 2 else "none" for index in range(60)
        ],
    }
    amounts = {"income": rng.choice(10**5, 60, replace=False), "score": rng.random(60)}
    fitted = fit_both_backends({"group": CATEGORIES} | excluded_columns | amounts)
    expected = dict.fromkeys(excluded_columns, "left out") | dict.fromkeys(amounts, "binned")
    assert fitted.roles == {"group": "category"} | expected
    assert (
        fit_both_backends(excluded_columns, input_cols=["customer"]).roles["customer"] == "category"
    )
    assert (
        fit_both_backends({"name": ["Ann", "Bo", "Cy"], "n": [1, 2, 3]}).roles["name"] == "category"
    )


def test_pools_infrequent_and_unseen_values(fit_both_backends):
    values = ["common"] * 40 + [f"rare{index}" for index in range(20)]
    fitted = fit_both_backends({"x": values}, max_categories=1)
    assert fitted.predict() == [0] * 40 + [1] * 20
    assert fitted.predict({"x": ["never seen", None]}) == [1, None]


def test_unseen_values_add_no_assignment_cost(fit_both_backends):
    # A cost for the unseen values would assign the row to the small cluster.
    columns = {name: ["big"] * 57 + ["small"] * 3 for name in "abcdef"}
    fitted = fit_both_backends(columns)
    new_columns = {name: ["new", "new"] for name in "bcdef"} | {"a": ["big", "new"]}
    assert fitted.predict(new_columns) == [0, None]
    assert fitted.predict({name: ["small"] for name in columns}) == [1]


def test_supports_special_characters_in_names_and_values(fit_both_backends):
    names = [
        "a.b",
        "two words",
        "tick`s",
        'it\'s "so"',
        "Do you recline? (yes/no), ever",
        "${x}",
        "年",
    ]
    values = ["'; drop\x00\x1f,\n😀"] * 30 + ["ÿ" * 300] * 30
    fitted = fit_both_backends(dict.fromkeys(names, values))
    assert list(fitted.roles.items()) == [(name, "category") for name in names]
    assert canonicalize_labels(fitted.predict()) == EXPECTED_LABELS


def test_existing_prediction_column_is_excluded_and_not_overwritten(
    fit_both_backends, create_dataframe
):
    fitted = fit_both_backends({"group": CATEGORIES, "Prediction": [0, 1] * 30})
    assert fitted.roles["Prediction"] == "left out"
    with pytest.raises(DataError, match="already has a column 'prediction'"):
        fitted.predict()
    predictions = fitted.spark_model.setPredictionCol("new `one`").transform(
        create_dataframe(fitted.table)
    )
    assert predictions.columns == ["group", "Prediction", "new `one`"]


@pytest.mark.slow
def test_supports_single_row_excess_k_and_1000_columns(fit_both_backends):
    assert fit_both_backends({"x": ["only"]}, k=3).predict() == [0]
    assert fit_both_backends({"x": CATEGORIES}, k=10).spark_model.summary.clusterSizes == [30, 30]
    wide_columns = {
        f"c{index}": CATEGORIES if index % 2 else EXPECTED_LABELS for index in range(1000)
    }
    assert canonicalize_labels(fit_both_backends(wide_columns).predict()) == EXPECTED_LABELS


def test_rejects_invalid_utf8(spark):
    for invalid_hex in ("FF", "C328"):
        df = spark.range(3).selectExpr(f"cast(X'{invalid_hex}' as string) as bad", "'x' as good")
        with pytest.raises(DataError, match=r"'bad'.*not valid UTF-8"):
            CategoricalClustering().fit(df)


def make_column(values, arrow_type):
    """Return a strategy for Arrow arrays of 25 elements, each null or drawn from `values`."""
    lists = st.lists(st.none() | values, min_size=25, max_size=25)
    return lists.map(lambda elements: pa.array(elements, arrow_type))


@pytest.mark.parametrize("n_copies", [1, 4])
@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(
    columns=st.fixed_dictionaries(
        {
            "text": make_column(
                st.text(max_size=20) | st.sampled_from(["a", "A", " a"]), pa.string()
            ),
            "long": make_column(st.integers(-(2**63), 2**63 - 1), pa.int64()),
            "code": make_column(st.integers(-3, 3), pa.int16()),
            "flag": make_column(st.booleans(), pa.bool_()),
            "count": make_column(st.integers(0, 99), pa.int64()),
            "double": make_column(st.floats(), pa.float64()),
            "float": make_column(st.floats(width=32), pa.float32()),
            "decimal": make_column(st.decimals(-999, 999, places=9), pa.decimal128(20, 9)),
            "price": make_column(st.decimals(-(10**11), 10**11, places=6), pa.decimal128(18, 6)),
            "ratio": make_column(st.decimals(-(10**9), 10**9, places=18), pa.decimal128(38, 18)),
            "account": make_column(st.integers(0, 10**18 - 1).map(Decimal), pa.decimal128(18, 0)),
            "date": make_column(st.dates(date(1600, 1, 1)), pa.date32()),
            "time": make_column(st.datetimes(datetime(1901, 1, 1)), pa.timestamp("us", "UTC")),
            "clock": make_column(st.datetimes(datetime(1901, 1, 1)), pa.timestamp("us")),
        }
    )
)
def test_backends_encode_identically(create_dataframe, n_copies, columns):
    # A type with many columns is transferred in its own array, without a cast.
    columns = {
        f"{name}{copy_index}": values
        for name, values in columns.items()
        for copy_index in range(n_copies)
    }
    table, options = pa.table(columns), Settings(input_cols=list(columns))
    df = create_dataframe(table)
    local_dataset, spark_dataset = LocalDataset.from_data(table), SparkDataset(df)
    expected, actual = draw_sample(local_dataset, options), draw_sample(spark_dataset, options)
    assert actual.encoder == expected.encoder
    assert np.array_equal(actual.rows.codes, expected.rows.codes)
    # Before Spark 4.1, transform uses the packer for pandas UDFs.
    packer = RowPacker.from_schema_for_pandas(
        spark_dataset.schema, list(columns), actual.encoder.binned_columns
    )
    source_df, expressions = packer.pack(df)
    packed_rows = source_df.selectExpr(*expressions.values()).collect()
    arrays = {
        transfer_type: [pa.array([row[index] for row in packed_rows])]
        for index, transfer_type in enumerate(expressions)
    }
    batch = Batch(packer.unpack(arrays), len(packed_rows))
    assert np.array_equal(actual.encoder.encode(batch).codes, expected.rows.codes)
