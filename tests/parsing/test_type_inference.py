"""Inference of number and date formats in string columns."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from sparkclust.errors import DataError
from tests.tables import fit_column_encoder, fit_local, read_csv_as_strings

RNG = np.random.default_rng(0)
AMOUNTS = (RNG.integers(-50_000, 500_000_000, 200) // RNG.choice([1, 1000], 200) / 100).tolist()
DATES = [date(2023, 1, 1) + timedelta(int(days)) for days in RNG.integers(700, size=200)]


def assert_same_encoding(strings, typed_values):
    """Assert that a column of `strings` has the vocabulary and codes of `typed_values`."""
    string_encoder, typed_encoder = fit_column_encoder(strings), fit_column_encoder(typed_values)
    assert string_encoder.values == typed_encoder.values
    expected = list(map(typed_encoder.encode_value, typed_values))
    assert list(map(string_encoder.encode_value, strings)) == expected


@pytest.mark.parametrize(
    "format_amount",
    [
        str,
        " {:.2f} ".format,
        "{:,.2f}".format,
        "${:,.2f}".format,
        "{:.10e}".format,
        lambda x: f"{x:.2f}".replace(".", ","),
        lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")) + " €",
        lambda x: f"{x:,.2f}".translate(str.maketrans(",.-", "\u00a0,−")),
        lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f}",
    ],
)
def test_infers_number_format(format_amount):
    strings = [*map(format_amount, AMOUNTS), " ", "NA", "?", ""]
    assert_same_encoding(strings, [*AMOUNTS, *[None] * 4])


@pytest.mark.parametrize("separator", [",", "."])
def test_infers_thousands_separator_in_integers(separator):
    values = RNG.integers(1, 20_000, 200).tolist()
    assert_same_encoding([f"{value:,}".replace(",", separator) for value in values], values)


def test_rejects_ambiguous_decimal_mark():
    strings = [*map(str, range(900, 920)), "1,234"] * 2
    with pytest.raises(DataError, match=r"'1,234' could.*decimalMark"):
        fit_column_encoder(strings)
    assert fit_column_encoder(strings, decimal_mark=",").parser.parse_number("1,234") == 1.234


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d-%b-%Y",
        "%d %B %Y",
        "%b %d, %Y",
        "%Y-%m-%dT00:00:00Z",
        "%m/%d/%Y 12:00 AM",
        "%a, %d %b %Y",
    ],
)
def test_infers_date_format(date_format):
    assert_same_encoding([day.strftime(date_format) for day in DATES] + ["n/a"], [*DATES, None])


def test_rejects_ambiguous_or_conflicting_date_order():
    strings = ["01/02/2024", "03/04/2024", "05/06/2024"]
    with pytest.raises(DataError, match=r"01/02/2024.*--date-order"):
        fit_column_encoder(strings)
    assert fit_column_encoder(strings, date_order="dmy").values[0] == "2024-02-01"
    with pytest.raises(DataError, match="day first"):
        fit_column_encoder(["13/02/2024", "02/13/2024"])


def test_preserves_category_codes():
    zero_padded_codes = [f"{code:05}" for code in range(495, 535)]
    assert fit_column_encoder(zero_padded_codes * 3).values[6] == "00501"
    assert fit_column_encoder(["NA", "US", "DE"] * 3).values == ("DE", "NA", "US")
    assert fit_column_encoder(["1D", "2F", "1"] * 3).values == ("1", "1D", "2F")
    long_codes = ["9007199254740992", "9007199254740993"]
    assert fit_column_encoder(long_codes * 3).values == tuple(long_codes)


def test_integer_strings_are_categorical_in_typed_table_without_null_markers():
    strings = [str(number) for number in range(30)] * 3
    assert not fit_column_encoder(strings, untyped=False).is_binned
    assert fit_column_encoder(strings, untyped=True).is_binned
    assert fit_column_encoder([*strings, "?"], untyped=False).is_binned


def test_predict_uses_fitted_parsers():
    table = pa.table({"x": ["1.000,5", "2,5", "3.000"] * 10, "kind": ["Yes", "No", "No"] * 10})
    model = fit_local(table, untyped=True, k=3)
    new_table = pa.table({"X ": ["3.000", "2,50"], "Kind": ["NO", " no"]})
    assert model.predict(new_table).tolist() == model.predict(table)[[2, 1]].tolist()


def test_fitted_parser_accepts_other_date_formats():
    encode = fit_column_encoder([day.isoformat() for day in DATES]).encode_value
    expected = list(map(encode, DATES))
    assert [encode(np.datetime64(day, "ns")) for day in DATES] == expected
    assert [encode(day.strftime("%d.%m.%Y")) for day in DATES] == expected
    serial_dates = [str((day - date(1899, 12, 30)).days) for day in DATES]
    assert list(map(encode, serial_dates)) == expected


def test_infers_column_roles_of_telco_dataset(public_data_directory):
    roles = fit_local(
        read_csv_as_strings(public_data_directory / "clean" / "telco_churn.csv")
    ).columnRoles
    assert roles["TotalCharges"][0] == "binned"
    assert roles["customerID"][0] == "left out"
