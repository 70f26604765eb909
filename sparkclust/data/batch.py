"""Batches of raw values, passed from a backend to the encoder.

A column of a batch is either a `DictionaryColumn` or a numeric numpy array with NaN for null.
Dates and timestamps are numeric too: seconds since the Unix epoch, in UTC. Sets are strings, as
`item_lists` describes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkclust.data.item_arrays import is_set_type, join_items
from sparkclust.data.string_array import LazyStringArray, to_arrow_strings, to_dictionary_values

SECONDS_PER_DAY = 86_400.0
# float64 represents every integer of this many decimal digits exactly.
EXACT_DIGITS = 15
# Integer columns whose max - min is below this are dictionary-encoded by subtracting the minimum.
_MAX_DENSE_RANGE = 1024


@dataclass(frozen=True)
class DictionaryColumn:
    """A dictionary-encoded column: the value of row i is `dictionary[indices[i]]`.

    `dictionary` may contain duplicates and unreferenced entries.
    """

    dictionary: Sequence[Any]
    indices: np.ndarray


ColumnData = DictionaryColumn | np.ndarray


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one partition. `start` is the first row's index in that partition."""

    columns: dict[str, ColumnData]
    n_rows: int
    partition: int = 0
    start: int = 0

    def take(self, row_indices: np.ndarray) -> "Batch":
        """Select the rows at `row_indices`, keeping `partition` and `start`."""
        columns = {name: take_rows(column, row_indices) for name, column in self.columns.items()}
        return Batch(columns, len(row_indices), self.partition, self.start)

    @classmethod
    def concatenate(cls, batches: list["Batch"]) -> "Batch":
        """Concatenate a non-empty list of batches, ordered by `partition` and then `start`."""
        batches = sorted(batches, key=lambda batch: (batch.partition, batch.start))
        columns = {
            name: _concatenate_columns([batch.columns[name] for batch in batches])
            for name in batches[0].columns
        }
        return cls(columns, sum(batch.n_rows for batch in batches))


def take_rows(column: ColumnData, row_indices: np.ndarray) -> ColumnData:
    """Select the rows at `row_indices`. A dictionary is shared, not copied."""
    if isinstance(column, DictionaryColumn):
        return replace(column, indices=column.indices[row_indices])
    return column[row_indices]


def drop_unreferenced_entries(column: DictionaryColumn) -> DictionaryColumn:
    """Return `column` with only the dictionary entries that some row has."""
    entries, indices = np.unique(column.indices, return_inverse=True)
    if isinstance(column.dictionary, LazyStringArray):
        return DictionaryColumn(LazyStringArray(column.dictionary.array.take(entries)), indices)
    return DictionaryColumn([column.dictionary[entry] for entry in entries], indices)


def _concatenate_columns(chunks: list[Any]) -> ColumnData:
    """Concatenate the chunks of one column.

    Numeric chunks stay numeric unless promotion to a common dtype could round large integers.
    """
    if len(chunks) == 1:
        return chunks[0]
    if not any(isinstance(chunk, DictionaryColumn) for chunk in chunks):
        concatenated = np.concatenate(chunks)
        if len({chunk.dtype for chunk in chunks}) == 1 or is_exact_in_float64(concatenated):
            return concatenated
    if any(
        isinstance(chunk, DictionaryColumn) and isinstance(chunk.dictionary, LazyStringArray)
        for chunk in chunks
    ):
        return _concatenate_string_columns(chunks)
    index_by_value: dict[Any, int] = {}
    indices = []
    for chunk in map(to_dictionary_column, chunks):
        index_map = [
            index_by_value.setdefault(value, len(index_by_value)) for value in chunk.dictionary
        ]
        indices.append(np.array(index_map, np.int32)[chunk.indices])
    return DictionaryColumn(list(index_by_value), np.concatenate(indices))


def _concatenate_string_columns(chunks: list[DictionaryColumn]) -> DictionaryColumn:
    """Concatenate string chunks, unifying their dictionaries in Arrow."""
    all_entries = pa.concat_arrays([to_arrow_strings(chunk.dictionary) for chunk in chunks])
    unified = to_dictionary_column(from_arrow(all_entries))
    offsets = np.cumsum([len(chunk.dictionary) for chunk in chunks[:-1]])
    index_maps = np.split(unified.indices, offsets)
    indices = [
        index_map[chunk.indices] for index_map, chunk in zip(index_maps, chunks, strict=True)
    ]
    return DictionaryColumn(unified.dictionary, np.concatenate(indices))


def is_exact_in_float64(integers: np.ndarray) -> bool:
    """Return whether no magnitude reaches 2**53, where float64 merges adjacent integers."""
    return not (np.abs(integers) >= 2**53).any()


def upcast_float32(numbers: np.ndarray) -> np.ndarray:
    """Cast to float64. float32 goes through its repr, so 0.1 becomes 0.1, not 0.10000000149."""
    return (numbers.astype(str) if numbers.dtype == np.float32 else numbers).astype(np.float64)


def to_dictionary_column(column: ColumnData) -> DictionaryColumn:
    """Dictionary-encode a numeric array. Return a `DictionaryColumn` unchanged."""
    if isinstance(column, DictionaryColumn):
        return column
    if not len(column):
        return DictionaryColumn([], np.empty(0, np.intp))
    column = np.ascontiguousarray(column)
    minimum, maximum = column.min().item(), column.max().item()
    if maximum - minimum < _MAX_DENSE_RANGE and abs(minimum) < 2**31:
        # Integer codes and flags need no hashing: the index is the offset from the minimum.
        integers = column.astype(np.intp, copy=False)
        if column.dtype.kind != "f" or (integers == column).all():
            return DictionaryColumn(
                list(range(int(minimum), int(maximum) + 1)),
                integers - int(minimum) if minimum else integers,
            )
    encoded = pa.array(column).dictionary_encode()
    dictionary = encoded.dictionary.to_numpy()
    if dictionary.dtype.kind == "f":
        dictionary = upcast_float32(dictionary)
    return DictionaryColumn(dictionary.tolist(), encoded.indices.to_numpy())


def from_arrow(array: pa.Array | pa.ChunkedArray) -> ColumnData:
    """Convert an Arrow array to a batch column. Raise `UnicodeError` for invalid UTF-8.

    Numbers, dates and timestamps become numeric arrays. Other types, and integer arrays that
    contain both nulls and values inexact in float64, become a `DictionaryColumn`.
    """
    if is_set_type(array.type):
        # Most sets are distinct, so hashing them would cost more than it saves.
        return DictionaryColumn(to_dictionary_values(join_items(array)), np.arange(len(array)))
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    types, data_type = pa.types, array.type
    if types.is_dictionary(data_type):
        if not len(array.dictionary):
            return from_arrow(pa.nulls(len(array)))
        if data_type.value_type in (pa.string(), pa.large_string()):
            # A null index maps to a null entry appended to the dictionary.
            strings, indices = array.dictionary, array.indices
            if indices.null_count:
                indices = indices.cast(pa.int32()).fill_null(len(strings))
                strings = pa.concat_arrays([strings, pa.nulls(1, strings.type)])
            return DictionaryColumn(to_dictionary_values(strings), indices.to_numpy())
        entries = to_dictionary_column(from_arrow(array.dictionary))
        # Null indices map to a None entry appended to the dictionary.
        index_map = np.append(entries.indices, len(entries.dictionary))
        indices = array.indices.cast(pa.int32()).fill_null(len(array.dictionary)).to_numpy()
        return DictionaryColumn([*entries.dictionary, None], index_map.take(indices))
    if types.is_date(data_type):
        days = array.cast(pa.date32()).cast(pa.int32())
        return days.to_numpy(zero_copy_only=False) * SECONDS_PER_DAY
    if types.is_timestamp(data_type):
        # Cast to Spark's unit first, so that every backend and unit rounds to the same float.
        microseconds = array.cast(pa.timestamp("us", data_type.tz), safe=False).cast(pa.int64())
        return microseconds.to_numpy(zero_copy_only=False) / 10**6
    if types.is_boolean(data_type):
        indices = array.cast(pa.int8()).fill_null(2).to_numpy()
        return DictionaryColumn(["false", "true", None], indices)
    if types.is_decimal(data_type):
        # Arrow's direct cast does not round to the nearest float64.
        numbers = array.cast(pa.large_string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
        if data_type.scale or is_exact_in_float64(numbers):
            return numbers
        strings = array.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
        integers = [string and int(string) for string in strings.dictionary.to_pylist()]
        return DictionaryColumn(integers, strings.indices.to_numpy())
    if types.is_integer(data_type) or types.is_floating(data_type):
        numbers = array.to_numpy(zero_copy_only=False)
        # `to_numpy` converts an integer array with nulls to float64.
        if types.is_floating(data_type) or not array.null_count or is_exact_in_float64(numbers):
            return numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers
    elif data_type not in (pa.string(), pa.large_string()):
        array = array.cast(pa.large_string())
    encoded = array.dictionary_encode(null_encoding="encode")
    if types.is_integer(data_type):
        dictionary = encoded.dictionary.to_pylist()
    else:
        dictionary = to_dictionary_values(encoded.dictionary)
    return DictionaryColumn(dictionary, encoded.indices.to_numpy())
