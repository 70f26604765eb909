"""Splitting of packed rows of strings into dictionary-encoded columns, in a single pass."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparkclust.core.jit import compile_inline, compile_kernel
from sparkclust.data.batch import DictionaryColumn
from sparkclust.data.string_array import make_invalid_utf8_error, to_dictionary_values

# Follows each string. Valid UTF-8 never contains this byte, so no escaping is needed.
TERMINATOR = 0xFF

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_VECTOR_BYTES = 64  # compared with the terminator in one SIMD operation
_TABLE_GROWTH_BITS = 2  # added to the size of a hash table that is full
_SLICE_CELLS = 250_000  # rows x columns per kernel call, so that their copy fits in the CPU cache
# Shape (17, 2). Row n masks two 64-bit words to their first n bytes, for a string of n bytes
# including its terminator.
_WORD_MASKS = np.array(
    [[256 ** min(n, 8) - 1, 256 ** max(n - 8, 0) - 1] for n in range(17)], np.uint64
)
# Error codes of `_intern_strings`.
_TABLE_FULL, _INVALID_UTF8 = -1, -2
# Sentinel dictionary size of a plain column: one that is not deduplicated.
_PLAIN_COLUMN = -1


def decode_packed_strings(
    arrays: list[pa.Array], column_names: list[str]
) -> list[DictionaryColumn]:
    """Decode binary `arrays`, in which each row has one terminated string per column.

    Dictionaries are deduplicated, except that a column with few duplicates may get one entry per
    row. Raise `DataError` if a string is not valid UTF-8.
    """
    table_bits = _compute_initial_table_bits(column_names)
    if columns := _try_decode(arrays, column_names, [], table_bits):
        return columns
    plain_columns = _find_high_cardinality_columns(arrays, column_names)
    if not plain_columns:
        table_bits += _TABLE_GROWTH_BITS
    return _decode_with_resizing(arrays, column_names, plain_columns, table_bits)


def _compute_initial_table_bits(column_names: list[str]) -> int:
    """Return log2 of the initial slot count of the hash table, which all columns share."""
    return 9 + len(column_names).bit_length()


def _find_high_cardinality_columns(arrays: list[pa.Array], column_names: list[str]) -> list[int]:
    """Return the indices of the columns, such as amounts, that are too costly to deduplicate.

    The random sample is sized so that a column in which every string occurs twice has about 32
    duplicated strings in it.
    """
    fraction, rng = 8 / math.sqrt(sum(map(len, arrays))), np.random.default_rng(0)
    sample = [array.filter(pa.array(rng.random(len(array)) < fraction)) for array in arrays]
    table_bits = _compute_initial_table_bits(column_names)
    sample_columns = _decode_with_resizing(sample, column_names, [], table_bits)
    counts_by_column = (np.bincount(column.indices) for column in sample_columns)
    return [
        column_index
        for column_index, counts in enumerate(counts_by_column)
        if (counts > 1).sum() <= 16 and 2 * len(counts) >= counts.sum()
    ]


def _decode_with_resizing(
    arrays: list[pa.Array], column_names: list[str], plain_columns: list[int], table_bits: int
) -> list[DictionaryColumn]:
    """Call `_try_decode` with a growing hash table until it succeeds."""
    while (columns := _try_decode(arrays, column_names, plain_columns, table_bits)) is None:
        table_bits += _TABLE_GROWTH_BITS
    return columns


def _try_decode(
    arrays: list[pa.Array], column_names: list[str], plain_columns: list[int], table_bits: int
) -> list[DictionaryColumn] | None:
    """Decode with a hash table of `2**table_bits` slots. Return None if over half are needed.

    The columns whose indices are in `plain_columns` get one dictionary entry per row.
    """
    n_columns, n_slots = len(column_names), 2**table_bits
    indices = np.empty((n_columns, sum(map(len, arrays))), np.int32)
    slot_hashes, slot_values = np.zeros(n_slots, np.uint64), np.empty(n_slots, np.int32)
    entries = np.empty((n_slots // 2, 3), np.int64)
    dictionary_sizes = np.zeros(n_columns, np.int32)
    dictionary_sizes[plain_columns] = _PLAIN_COLUMN
    slice_rows = max(1, _SLICE_CELLS // n_columns)
    slices = (
        array[start : start + slice_rows]
        for array in arrays
        for start in range(0, len(array), slice_rows)
    )
    interned_by_slice, plain_by_slice, first_row, n_entries = [], [], 0, 0
    for rows in slices:
        # The kernel loads full words and vectors, so the data is padded with zeros.
        data = b"".join([_get_value_bytes(rows), bytes(_VECTOR_BYTES)])
        free_entries = entries[n_entries:]
        plain_spans = np.empty((len(rows) * len(plain_columns), 2), np.int64)
        n_new_entries = _intern_strings(
            np.frombuffer(data, np.uint8),
            table_bits,
            slot_hashes,
            slot_values,
            free_entries,
            dictionary_sizes,
            plain_spans,
            indices,
            first_row,
            len(rows),
        )
        if n_new_entries == _TABLE_FULL:
            return None
        if n_new_entries == _INVALID_UTF8:
            raise make_invalid_utf8_error(column_names)
        interned_by_slice.append(_extract_strings(data, free_entries[:n_new_entries, 1:], 1)[0])
        plain_by_slice.append(_extract_strings(data, plain_spans, len(plain_columns)))
        first_row, n_entries = first_row + len(rows), n_entries + n_new_entries
    interned = pa.concat_arrays(interned_by_slice)
    dictionaries = _group_by_column(interned, entries[:n_entries, 0], n_columns)
    for column_index, chunks in zip(plain_columns, zip(*plain_by_slice, strict=True), strict=True):
        dictionaries[column_index] = pa.concat_arrays(chunks)
    return list(map(DictionaryColumn, map(_decode_utf8, dictionaries, column_names), indices))


def _extract_strings(data: bytes, spans: np.ndarray, n_columns: int) -> list[pa.Array]:
    """Extract the strings at `spans` from `data`, and assign them round-robin to `n_columns`.

    `spans` has shape (n_strings, 2), and contains ascending (start, end) byte offsets.
    """
    offsets = np.append(0, spans)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    # The even elements are the gaps between the spans.
    gaps_and_strings = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
    string_indices = np.arange(1, len(gaps_and_strings), 2)
    return [gaps_and_strings.take(string_indices[column::n_columns]) for column in range(n_columns)]


def _group_by_column(
    strings: pa.Array, column_indices: np.ndarray, n_columns: int
) -> list[pa.Array]:
    """Split `strings` into one array per column, preserving their order."""
    # numpy uses radix sort for narrow integer types.
    order = np.argsort(column_indices.astype(np.min_scalar_type(n_columns)), kind="stable")
    strings = strings.take(order)
    ends = np.bincount(column_indices, minlength=n_columns).cumsum().tolist()
    return [strings[start:end] for start, end in pairwise([0, *ends])]


def _decode_utf8(strings: pa.Array, column_name: str) -> Sequence[str]:
    """Return `strings` as dictionary values. Raise `DataError` on invalid UTF-8."""
    try:
        return to_dictionary_values(strings)
    except UnicodeError:
        raise make_invalid_utf8_error([column_name]) from None


def _get_value_bytes(array: pa.Array) -> pa.Buffer:
    """Return the concatenated values of a binary array or array slice, without copying."""
    _, offset_buffer, data = array.buffers()
    offsets = np.frombuffer(
        offset_buffer, np.int64 if array.type == pa.large_binary() else np.int32
    )
    return data[int(offsets[array.offset]) : int(offsets[array.offset + len(array)])]


@intrinsic
def _count_trailing_zeros(_: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, which must not be zero."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 1))

    return word(word), generate_code


def _emit_unaligned_load(
    llvm_type: Any, context: Any, builder: Any, signature: Any, arguments: Any
) -> Any:
    """Emit a load of `llvm_type` from the array `arguments[0]` at byte offset `arguments[1]`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.load(
        builder.bitcast(builder.gep(data, [arguments[1]]), llvm_type.as_pointer()), align=1
    )


@intrinsic
def _load_word(_: Any, data: Any, offset: Any) -> Any:
    """Return the 8 bytes of `data` from `offset` as a uint64, without a bounds check."""
    return types.uint64(data, types.uint64), partial(_emit_unaligned_load, ir.IntType(64))


@intrinsic
def _find_terminators(_: Any, data: Any, offset: Any) -> Any:
    """Return a uint64 in which bit i is set if `data[offset + i]` is the terminator."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.IntType(8), _VECTOR_BYTES)
        vector = _emit_unaligned_load(vector_type, context, builder, signature, arguments)
        terminators = ir.Constant(vector_type, [TERMINATOR] * _VECTOR_BYTES)
        return builder.bitcast(builder.icmp_unsigned("==", vector, terminators), ir.IntType(64))

    return types.uint64(data, types.uint64), generate_code


@compile_inline
def _update_hash(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * _HASH_MULTIPLIER
    return state ^ (state >> np.uint64(32))


@compile_kernel
def _intern_strings(
    data: np.ndarray,
    table_bits: int,
    slot_hashes: np.ndarray,
    slot_values: np.ndarray,
    entries: np.ndarray,
    dictionary_sizes: np.ndarray,
    plain_spans: np.ndarray,
    indices: np.ndarray,
    first_row: int,
    n_rows: int,
) -> int:
    """Assign a dictionary index to each string of the `n_rows` packed rows in `data`.

    Strings are compared by 64-bit hash only, in a hash table with linear probing. Hashing a string
    of up to 15 bytes takes no branch that depends on its length. `data` must end with
    `_VECTOR_BYTES` zero bytes. These arrays are updated in place:

    - `slot_hashes`, `slot_values`, shape (2**table_bits,): each slot's hash and dictionary index.
    - `entries`, shape (capacity, 3): (column, start, end) of each new string.
    - `dictionary_sizes`, shape (n_columns,): the count of distinct strings, or `_PLAIN_COLUMN`.
    - `plain_spans`, shape (n_rows * n_plain_columns, 2): (start, end) of each plain string.
    - `indices`, shape (n_columns, total_rows): the dictionary indices, from `first_row` on.

    Return the number of new entries, `_TABLE_FULL` or `_INVALID_UTF8`.
    """
    zero, one, word_bytes = np.uint64(0), np.uint64(1), np.uint64(8)
    slot_shift, slot_mask = np.uint64(64 - table_bits), np.uint64(len(slot_hashes) - 1)
    vector_offset, terminator_bits, end = zero, _find_terminators(data, zero), zero
    n_entries = n_spans = 0
    for row in range(np.uint64(first_row), np.uint64(first_row + n_rows)):
        for column in range(indices.shape[0]):
            while not terminator_bits:
                vector_offset += np.uint64(_VECTOR_BYTES)
                terminator_bits = _find_terminators(data, vector_offset)
            start, end = end, vector_offset + _count_trailing_zeros(terminator_bits) + one
            terminator_bits &= terminator_bits - one
            if dictionary_sizes[column] == _PLAIN_COLUMN:
                plain_spans[n_spans, 0], plain_spans[n_spans, 1] = start, end - one
                indices[column, row] = row
                n_spans += 1
                continue

            offset, digest = start, np.uint64(column + 1) * _HASH_MULTIPLIER
            while end - offset > word_bytes + word_bytes:
                digest = _update_hash(_update_hash(digest, _load_word(data, offset)), zero)
                offset += word_bytes
            low_word = _load_word(data, offset) & _WORD_MASKS[end - offset, 0]
            high_word = _load_word(data, offset + word_bytes) & _WORD_MASKS[end - offset, 1]
            digest = _update_hash(_update_hash(_update_hash(digest, low_word), zero), high_word)
            digest = max(digest, one)  # Zero marks an empty slot.

            slot = digest >> slot_shift
            while slot_hashes[slot] != digest:
                if slot_hashes[slot]:
                    slot = (slot + one) & slot_mask
                    continue
                if n_entries == len(entries):
                    return _TABLE_FULL
                slot_hashes[slot], slot_values[slot] = digest, dictionary_sizes[column]
                dictionary_sizes[column] += 1
                entries[n_entries, 0], entries[n_entries, 1] = column, start
                entries[n_entries, 2] = end - one
                n_entries += 1
            indices[column, row] = slot_values[slot]
    # If a string contains the terminator byte, some of `data` remains unconsumed.
    return n_entries if end == len(data) - _VECTOR_BYTES else _INVALID_UTF8
