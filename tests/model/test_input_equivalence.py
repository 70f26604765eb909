"""A row gets the same outputs in every file format and table library, or a DataError."""

import csv
import io
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkclust import LocalModel
from sparkclust.errors import DataError
from sparkclust.io.local import write_table
from tests.tables import fit_local, get_model_state, read_csv_as_strings

DAYS = [date(2024, 3, 1), date(2024, 3, 14), date(2024, 12, 3)]
FRACTIONS = np.array([0.1, 0.7, 2.3], np.float32)
# Each entry lists equivalent spellings of the same two or three values.
SPELLINGS = {
    "code": [["001", "002", "010"], [1, 2, 10], ["1", "2", "10"], ["1.0", "2.0", "10.0"]],
    "null": [["a", "b", "NA"], ["a", "b", None], ["a", "b", "None"]],
    "boolean": [["Yes", "No"], ["TRUE", "FALSE"], ["Y", "N"], ["1", "0"], [1, 0], [True, False]],
    "fraction": [FRACTIONS, FRACTIONS.tolist(), ["0.1", "0.7", "2.3"], [0.1, 0.7, 2.3]],
    "formula": [["=x", "-a", "@b"], ["'=x", "'-a", "'@b"]],
    "date": [DAYS, [*map(str, DAYS)], [f"{day:%d/%m/%Y}" for day in DAYS]],
}


def to_csv_text(table):
    stream = io.StringIO()
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    csv.writer(stream).writerows([table.column_names, *rows])
    return stream.getvalue()


def convert_to_csv(table):
    with TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        path.write_text(to_csv_text(table))
        return read_csv_as_strings(path)


def convert_to_csv_output(table):
    with TemporaryDirectory() as directory:
        write_table(table, directory, "csv")
        return read_csv_as_strings(next(Path(directory).iterdir()))


def convert_to_parquet(table):
    stream = io.BytesIO()
    pq.write_table(table, stream)
    return pq.read_table(stream)


CONVERTERS = {
    "csv": convert_to_csv,
    "csv output": convert_to_csv_output,
    "parquet": convert_to_parquet,
    "pandas": lambda table: table.to_pandas(),
    "pandas csv": lambda table: pd.read_csv(io.StringIO(to_csv_text(table))),
    "polars": pl.from_arrow,
    "polars csv": lambda table: pl.read_csv(to_csv_text(table).encode(), try_parse_dates=True),
    "dicts": lambda table: table.to_pylist(),
}


def make_table(values, repeat_count=10):
    """Return a table in which only "x" varies, and row i has `values[i % len(values)]`."""
    column = pa.concat_arrays([pa.array(values)] * repeat_count)
    return pa.table({"x": column, "constant": ["c"] * len(column)})


def fit_one_cluster_per_value(values, **options):
    """Return the model, and the label of each of `values`."""
    model = fit_local(make_table(values), k=len(values), objective="entropy", **options)
    labels = model.predict(make_table(values, 1)).tolist()
    assert sorted(labels) == list(range(len(values)))
    return model, labels


def predict_values(model, values):
    labels = model.predict(make_table(values, 1)).tolist()
    assert [model.predictOne({"x": value, "constant": "c"}) for value in values] == [
        None if label == -1 else label for label in labels
    ]
    return labels


@pytest.mark.parametrize("name", SPELLINGS)
@settings(max_examples=25)
@given(data=st.data())
def test_labels_are_independent_of_spelling_and_format(name, data):
    spellings, formats = st.sampled_from(SPELLINGS[name]), st.sampled_from(list(CONVERTERS))
    fit_values, later_values = data.draw(spellings), data.draw(spellings)
    if name == "null" and None not in fit_values + later_values:
        later_values = fit_values  # The strings "NA" and "None" are distinct.
    fit_format, later_format = data.draw(formats), data.draw(formats)
    training, later = make_table(fit_values), make_table(later_values)
    model = fit_local(
        CONVERTERS[fit_format](training),
        untyped=fit_format.startswith("csv"),
        k=len(fit_values),
        objective="entropy",
        categorical_cols=["x"] if name == "date" or data.draw(st.booleans()) else None,
        date_order="dmy",
    )
    expected = model.predict(CONVERTERS[fit_format](training)).tolist()
    assert sorted(expected[: len(fit_values)]) == list(range(len(fit_values)))
    converted = CONVERTERS[later_format](later)
    assert model.predict(converted).tolist() == expected
    assert [model.predictOne(row) for row in later.to_pylist()] == expected
    for new_model in (model.refit(converted), model.update(converted)):
        encoder = get_model_state(new_model).encoder
        assert encoder.features[0].values == get_model_state(model).encoder.features[0].values
        assert new_model.predict(converted).tolist() == expected


@pytest.mark.parametrize(
    ("values", "merged", "message"),
    [
        (["01", "001", "2"], 1, "value 1, which could be '001' or '01'"),
        (["01", "001", "2"], "1.0", "'001' or '01'"),
        (["1", "01", "2"], 1.0, "'01' or '1'"),
        (["NA", "None", "a"], None, "a null, which could be 'NA' or 'None'"),
        (["Y", "Yes", "No"], True, "'Y' or 'Yes'"),
        (["01/02/2024", "03/04/2024"], date(2024, 2, 1), "Set dateOrder"),
        (["2024-02-01", "2024-04-03"], "01/02/2024", "Set dateOrder"),
    ],
)
def test_rejects_merged_values(values, merged, message):
    model, _ = fit_one_cluster_per_value(values)
    for method in (model.predict, model.refit, model.update):
        with pytest.raises(DataError, match=f"'x'.*{message}"):
            method(make_table([merged]))
    with pytest.raises(DataError, match=message):
        model.predictOne({"x": merged, "constant": "c"})


def test_ignores_ambiguous_values_that_no_row_has():
    model, labels = fit_one_cluster_per_value(["00", "01", "001", "02"])
    assert predict_values(model, [0, 2]) == [labels[0], labels[3]]
    assert predict_values(model, ["0001", "2"]) == [-1, labels[3]]


def test_single_characters_are_booleans_only_in_boolean_columns():
    model, _ = fit_one_cluster_per_value(["y", "n", "w"])
    assert predict_values(model, ["t", "1", "no"]) == [-1] * 3
    model, labels = fit_one_cluster_per_value(["Yes", "No", "Maybe"])
    assert predict_values(model, ["TRUE", "FALSE", "1"]) == [*labels[:2], -1]


def test_saved_model_keeps_boolean_spellings_after_update_adds_a_category(tmp_path):
    model, labels = fit_one_cluster_per_value(["Yes", "No"])
    model.update(make_table(["Y", "N", "U"])).save(tmp_path)
    assert predict_values(LocalModel.load(tmp_path), ["Y", "N"]) == labels


def test_fit_keeps_unsampled_null_apart_from_null_spellings():
    table = pa.table({"x": ["NA", "None"] * 2000 + [None]})
    model = fit_local(table, objective="entropy", sample_rows=200)
    assert np.bincount(model.predict(table)).tolist() == model.summary.clusterSizes


def test_blank_checkbox_is_not_its_null_spelling():
    table = pa.table({"a": ["Tea", None] * 20, "b": [None, "None"] * 20})
    encoder = get_model_state(fit_local(table)).encoder
    assert (
        encoder.features[1].labels[encoder.encode_row(["Tea", None]).codes[0, 1]] == "(not ticked)"
    )


def test_decimal_comma_does_not_apply_to_typed_or_listed_numbers():
    model, labels = fit_one_cluster_per_value(["1,125", "2,5"], untyped=True, decimal_mark=",")
    assert predict_values(model, [Decimal("1.125"), Decimal("2.500")]) == labels
    refitted = model.refit(make_table(["1,125", "2,5", "3,125"]))
    assert refitted.outputs(make_table(["3,125"], 1), ["unseen"])["unseen"].to_pylist() == [0]


@pytest.mark.parametrize("edges", [None, [0.1, 0.7, 1.3]])
@pytest.mark.parametrize("fit_index", range(3))
def test_float32_forms_share_a_bin(fit_index, edges):
    tenths = np.array([*range(40), *[1, 7] * 30]) / 10
    forms = [tenths, tenths.astype(np.float32), tenths.astype(np.float32).astype(np.float64)]
    options = {"bin_edges": {"x": edges}} if edges else {"num_bins": 5}
    model = fit_local({"x": forms[fit_index]}, k=4, objective="entropy", **options)
    expected = model.predict({"x": forms[fit_index]}).tolist()
    assert edges is None or sorted(np.bincount(expected)) == [1, 27, 36, 36]
    for form in forms:
        assert model.predict({"x": form}).tolist() == expected
        assert model.predict({"x": [*map(str, form)]}).tolist() == expected
        assert [model.predictOne({"x": value}) for value in form] == expected


@pytest.mark.parametrize("later_type", [lambda value: value, str], ids=["typed", "text"])
@pytest.mark.parametrize("fit_type", [lambda value: value, str], ids=["typed", "text"])
def test_rejects_timestamps_that_lost_or_gained_a_time_zone(fit_type, later_type, tmp_path):
    zone = timezone(timedelta(hours=-8))
    zoned = [datetime(2024, 1, 1, hour, tzinfo=zone) for hour in range(24)]
    naive = [value.replace(tzinfo=None) for value in zoned]
    in_utc = [value.astimezone(UTC) for value in zoned]
    for training, same, changed in ((zoned, in_utc, naive), (naive, naive, zoned)):
        fit_local(make_table([*map(fit_type, training)]), k=3).save(tmp_path, overwrite=True)
        model = LocalModel.load(tmp_path)
        assert predict_values(model, [*map(later_type, same)]) == predict_values(model, training)
        assert predict_values(model, [later_type(date(2024, 1, 1))]) != [-1]
        table = make_table([*map(later_type, changed)])
        with pytest.raises(DataError, match=r"'x' was fitted on timestamps with.* a time zone"):
            model.predict(table)
        with pytest.raises(DataError, match="time zone"):
            model.predictOne(table.to_pylist()[0])
        assert len(model.withSettings(validateInput=False).predict(table)) == len(table)
