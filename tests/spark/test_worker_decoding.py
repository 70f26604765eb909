"""Decoding of packed strings in the workers. No session is needed."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkclust.backends.spark.string_decoder import decode_packed_strings
from sparkclust.errors import DataError


def assert_round_trip(batches):
    """Pack and decode `batches` of string rows, assert equality, and return the dictionaries."""
    packed_batches = [
        [b"".join(string.encode() + b"\xff" for string in row) for row in batch]
        for batch in batches
    ]
    column_names = list("abcdef"[: len(batches[0][0])])
    arrays = [pa.array(rows, pa.binary()) for rows in packed_batches]
    columns = decode_packed_strings(arrays, column_names)
    for column_index, column in enumerate(columns):
        expected = [row[column_index] for batch in batches for row in batch]
        assert [column.dictionary[index] for index in column.indices] == expected
    return [list(column.dictionary) for column in columns]


STRINGS = st.text(max_size=40) | st.sampled_from(["", "a", "a\0"])


@given(st.lists(st.lists(st.tuples(STRINGS, STRINGS), min_size=1), min_size=1, max_size=4))
def test_decodes_packed_strings_into_deduplicated_dictionaries(batches):
    dictionaries = assert_round_trip(batches)
    assert all(len(dictionary) == len(set(dictionary)) for dictionary in dictionaries)


def test_resizes_hash_table_when_later_batch_fills_it():
    batches = [[("x", "y")], [(str(index // 4), "y") for index in range(20_000)], [("7", "z")]]
    assert [len(dictionary) for dictionary in assert_round_trip(batches)] == [5001, 2]


def test_deduplicates_only_columns_with_many_duplicates():
    def make_row(index):
        amount, cyclic_value = f"{index}.5 €" if index % 5 else "", str(index % 9000)
        return amount, cyclic_value, "x", f"id{index}", "" if index % 20 else str(index)

    rows = list(map(make_row, range(90_000)))
    dictionaries = assert_round_trip([rows[:7], rows[7:]])
    assert [len(dictionary) for dictionary in dictionaries] == [90_000, 9000, 1, 90_000, 4501]


@pytest.mark.parametrize("invalid_bytes", [b"\xc3(", b"a\xffb"])
def test_invalid_utf8_error_names_high_cardinality_column(invalid_bytes):
    rows = [b"%d\xff" % index for index in range(50_000)] + [invalid_bytes + b"\xff"]
    with pytest.raises(DataError, match=r"\['ids'\] is not valid UTF-8"):
        decode_packed_strings([pa.array(rows, pa.binary())], ["ids"])
