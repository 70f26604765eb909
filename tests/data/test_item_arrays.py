"""Each Arrow type of sets becomes the same marked strings, in batches of bounded size."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkclust.backends.local import LocalDataset
from sparkclust.backends.local_stream import StreamDataset
from sparkclust.data import record_batches
from sparkclust.data.batch import from_arrow
from sparkclust.data.dataset import ScanRequest
from sparkclust.data.schema import flatten_arrow_field
from sparkclust.errors import DataError
from sparkclust.io.parquet_stream import ParquetStream
from sparkclust.io.table_stream import InMemoryStream
from tests.set_forms import VECTOR_TYPE, make_vector_struct

STRINGS = st.sampled_from(["a", "b c", "é", "", "longer than twelve bytes"])
LIST_TYPES = [pa.list_(pa.string()), pa.large_list(pa.large_string())]
LIST_TYPES += [pa.list_(pa.dictionary(pa.int32(), pa.string()))]
if hasattr(pa, "list_view"):
    LIST_TYPES += [pa.list_view(pa.string()), pa.large_list(pa.string_view())]


def to_strings(column):
    return [column.dictionary[index] or "" for index in column.indices]


def assert_converts_to(array, item_lists):
    """Check `array` whole, sliced, chunked and sampled."""
    expected = ["".join(f"\x1f{item}" for item in items) for items in item_lists]
    assert [field.kind for field in flatten_arrow_field("x", array.type)] == ["set"]
    assert to_strings(from_arrow(array)) == expected
    assert to_strings(from_arrow(array[1:-1])) == expected[1:-1]
    chunked = pa.chunked_array([array[:2], array[:0], array[2:]])
    assert to_strings(from_arrow(chunked)) == expected
    if expected:
        request = ScanRequest(["x"], lambda batch: to_strings(batch.columns["x"]), fraction=0.99)
        with LocalDataset([("x", chunked)]).open(request) as scan:
            assert scan.reduce(list, list.__add__, "test", 0) == expected


@pytest.mark.parametrize("data_type", LIST_TYPES, ids=str)
@given(st.lists(st.none() | st.lists(st.none() | STRINGS, max_size=3), max_size=6))
def test_list_drops_null_elements(data_type, rows):
    expected = [[item for item in row or () if item is not None] for row in rows]
    assert_converts_to(pa.array(rows, data_type), expected)


@given(
    st.lists(
        st.none() | st.dictionaries(STRINGS, st.sampled_from([None, 0, 2, -0.5, np.nan])),
        max_size=6,
    )
)
def test_map_has_keys_of_nonzero_values(rows):
    pairs = [row if row is None else list(row.items()) for row in rows]
    expected = [[key for key, count in row or () if count in (2, -0.5)] for row in pairs]
    assert_converts_to(pa.array(pairs, pa.map_(pa.string(), pa.float64())), expected)


@given(st.lists(st.none() | st.tuples(st.lists(st.sampled_from([0.0, 1.5])), st.booleans())))
def test_vector_has_nonzero_indices(rows):
    structs = pa.array([row and make_vector_struct(*row) for row in rows[:9]], VECTOR_TYPE)
    assert_converts_to(structs, [np.flatnonzero(row[0]) if row else [] for row in rows[:9]])


@pytest.mark.parametrize(
    ("rows", "data_type", "expected"),
    [
        ([[1, 2], None, [3, None]], pa.list_(pa.int8(), 2), [[1, 2], [], [3]]),
        ([[2**64 - 1]], pa.list_(pa.uint64()), [[2**64 - 1]]),
        ([[Decimal(10**30)]], pa.list_(pa.decimal128(38)), [[10**30]]),
        ([[], None, [None]], pa.list_(pa.null()), [[], [], []]),
        ([[(7, True), (8, False)]], pa.map_(pa.int64(), pa.bool_()), [[7]]),
        ([[("a", Decimal("0.1")), ("b", 0)]], pa.map_(pa.string(), pa.decimal128(3, 1)), [["a"]]),
        ([[("a", None)]], pa.map_(pa.string(), pa.null()), [[]]),
    ],
)
def test_other_item_and_count_types(rows, data_type, expected):
    assert_converts_to(pa.array(rows, data_type), expected)


@pytest.mark.parametrize(
    "data_type",
    [
        pa.list_(pa.float32()),
        pa.list_(pa.list_(pa.string())),
        pa.list_(pa.struct([("a", pa.int32())])),
        pa.map_(pa.string(), pa.string()),
        pa.map_(pa.float64(), pa.int32()),
    ],
)
def test_other_nested_types_are_unusable(data_type):
    assert [field.kind for field in flatten_arrow_field("x", data_type)] == ["unusable"]


def test_rejects_vector_with_unequal_lengths():
    vector = {"type": 0, "size": 3, "indices": [0], "values": [1.0, 1.0]}
    with pytest.raises(DataError, match="indices and values"):
        from_arrow(pa.array([vector], VECTOR_TYPE))


@pytest.mark.parametrize("fraction", [1, 0.5])
def test_batch_size_follows_item_count(tmp_path, monkeypatch, fraction):
    monkeypatch.setattr(record_batches, "_MAX_BATCH_ITEMS", 1000)
    table = pa.table({"x": [[f"i{row + index}" for index in range(100)] for row in range(100)]})
    path = str(tmp_path / "table.parquet")
    pq.write_table(table, path, row_group_size=60)
    stream = ParquetStream(path, {path: "table.parquet"})
    assert max(map(len, stream.iter_batches())) == 10
    assert max(map(len, stream.iter_leaf_batches({"x": ("x",)}))) == 10
    assert pa.types.is_dictionary(
        next(stream.iter_leaf_batches({"x": ("x",)}))["x"].type.value_type
    )
    request = ScanRequest(["x"], lambda batch: [batch.n_rows], fraction)
    for dataset in (
        LocalDataset.from_data(table),
        StreamDataset(stream),
        StreamDataset(InMemoryStream(table)),
    ):
        with dataset.open(request) as scan:
            row_counts = scan.reduce(list, list.__add__, "test", 0)
        assert max(row_counts) <= 10
        assert sum(row_counts) == pytest.approx(100 * fraction, abs=40 * (1 - fraction))
