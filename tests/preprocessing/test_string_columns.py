"""Vocabularies, column roles and warnings for string columns."""

import pyarrow as pa
import pytest

from sparkclust.errors import DataError
from tests.tables import fit_column_encoder, fit_local


def test_merges_rare_spelling_variants_and_keeps_frequent_variants():
    encoder = fit_column_encoder(["Yes"] * 30 + ["No"] * 30 + ["yes", "YES ", " No", "No.", "Ｎｏ"])
    assert encoder.values == ("No", "Yes")
    assert encoder.encode_value("yES") == encoder.encode_value("Yes")
    assert fit_column_encoder(["AA"] * 81 + ["Aa"] * 18 + ["aa"]).values == ("AA", "Aa", "aa")


def test_truncates_long_strings():
    encoder = fit_column_encoder(["a" * 5000, "b" * 5000] * 3)
    assert encoder.values == ("a" * 1000, "b" * 1000)
    assert encoder.encode_value("b" * 5000) == encoder.encode_value("b" * 1000)
    assert encoder.encode_value("b" * 1000) != encoder.encode_value("b" * 999)


def test_declared_categorical_column_normalizes_only_integer_codes():
    strings = [f"{code}.0" for code in range(40)] + ["NA"]
    encoder = fit_column_encoder(strings, categorical_cols=["x"])
    assert [encoder.labels[encoder.encode_value(value)] for value in ("7", "7.0", 7)] == ["7"] * 3
    encoder = fit_column_encoder(["1.1", "1.10"], categorical_cols=["x"])
    assert set(encoder.values) == {"1.1", "1.10"}


def test_unique_values_with_frequency_weights_are_not_identifiers():
    table = pa.table({"word": [f"w{index}" for index in range(30)], "count": [2] * 30})
    model = fit_local(table, weight_col="count")
    assert model.columnRoles["word"][0] == "category"
    assert (model.summary.k, sum(model.summary.clusterSizes)) == (2, 60)
    with pytest.raises(DataError, match="word is an identifier"):
        fit_local(table.drop(["count"]))
