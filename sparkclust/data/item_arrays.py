"""The Arrow types that hold sets of items, and their conversion to the strings of `item_lists`.

These are lists of strings or integers, maps from those to counts, and Spark ML vectors.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.data.item_lists import ITEM_MARKER, VECTOR_FIELDS
from sparkclust.errors import DataError

_LIST_TYPE_PREFIXES = ("list<", "large_list<", "fixed_size_list<", "list_view<", "large_list_view<")
_STRING_TYPE_NAMES = ("string", "large_string", "string_view")


def get_item_type(data_type: pa.DataType) -> pa.DataType | None:
    """Return the type of the items of a set, without dictionary encoding. None for other types."""
    if not data_type.num_fields:
        return None
    if pa.types.is_struct(data_type):
        return pa.int32() if _is_vector_type(data_type) else None
    if pa.types.is_map(data_type) and _is_count_type(data_type.item_type):
        item_type = _get_decoded_type(data_type.key_type)
    elif _is_list_type(data_type):
        item_type = _get_decoded_type(data_type.value_type)
    else:
        return None
    is_integer = pa.types.is_integer(item_type) or getattr(item_type, "scale", None) == 0
    return item_type if is_integer or str(item_type) in (*_STRING_TYPE_NAMES, "null") else None


def is_set_type(data_type: pa.DataType) -> bool:
    return get_item_type(data_type) is not None


def _is_list_type(data_type: pa.DataType) -> bool:
    # Older releases of pyarrow have no predicates for the view types.
    return str(data_type).startswith(_LIST_TYPE_PREFIXES)


def _get_decoded_type(data_type: pa.DataType) -> pa.DataType:
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def _is_count_type(data_type: pa.DataType) -> bool:
    types = pa.types
    checks = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return types.is_null(data_type) or any(check(data_type) for check in checks)


def _is_vector_type(struct: pa.StructType) -> bool:
    """Return whether `struct` stores a Spark ML vector. pandas changes its exact field types."""
    if sorted(field.name for field in struct) != sorted(VECTOR_FIELDS):
        return False
    indices, values = struct.field("indices").type, struct.field("values").type
    has_indices = _is_list_type(indices) and _is_count_type(indices.value_type)
    has_values = _is_list_type(values) and _is_count_type(values.value_type)
    return has_values and (has_indices or pa.types.is_null(indices))


def count_entries(sets: pa.Array | pa.ChunkedArray) -> int:
    """Return the number of entries that `sets` stores, including null and zero ones."""
    return sum(int(_get_lengths(_get_entry_lists(chunk)).sum()) for chunk in _get_chunks(sets))


def join_items(sets: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return each set as a `large_string` with ITEM_MARKER before each item, or "" if it has none.

    Chunks are joined separately, because their concatenation could overflow 32-bit offsets.
    """
    chunks = [_join_lists(to_item_lists(chunk)) for chunk in _get_chunks(sets)]
    if len(chunks) == 1:
        return chunks[0]
    return pa.concat_arrays([pa.array([], pa.large_string()), *chunks])


def to_item_lists(sets: pa.Array) -> pa.LargeListArray:
    """Return the items that are present in each set. A null set becomes an empty list."""
    lists = _get_entry_lists(sets)
    lengths, entries = _get_lengths(lists), pc.list_flatten(lists)
    offsets = np.append(0, np.cumsum(lengths))
    if pa.types.is_struct(sets.type):
        return select_items(offsets, _get_vector_indices(sets, offsets), entries)
    if pa.types.is_map(sets.type):
        keys, counts = entries.flatten()
        return select_items(offsets, _cast_string_views(keys), counts)
    return pa.LargeListArray.from_arrays(offsets, _cast_string_views(entries))


def select_items(offsets: np.ndarray, items: pa.Array, counts: pa.Array) -> pa.LargeListArray:
    """Return the lists of `items` at `offsets`, without those whose count is 0, NaN or null."""
    numbers = counts.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    is_present = (numbers > 0) | (numbers < 0)
    if not is_present.all():
        offsets = np.searchsorted(np.flatnonzero(is_present), offsets)
        items = items.filter(pa.array(is_present))
    return pa.LargeListArray.from_arrays(offsets.astype(np.int64), items)


def _get_chunks(array: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return [chunk for chunk in getattr(array, "chunks", [array]) if len(chunk)]


def _get_lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).cast(pa.int64()).fill_null(0).to_numpy()


def _get_entry_lists(sets: pa.Array) -> pa.Array:
    """Return the lists of a vector's values, of a map's entries, or `sets` itself."""
    if pa.types.is_struct(sets.type):
        return pc.struct_field(sets, [sets.type.get_field_index("values")])
    if pa.types.is_map(sets.type):
        # Arrow's list kernels reject maps, and `from_arrays` rejects a mask with sliced offsets.
        offsets = pa.array(sets.offsets.to_numpy())
        return pa.ListArray.from_arrays(offsets, sets.values, mask=sets.is_null())
    return sets


def _get_vector_indices(vectors: pa.StructArray, offsets: np.ndarray) -> pa.Array:
    """Return the index of each stored value. A dense vector has null for its `indices`."""
    index_lists = pc.struct_field(vectors, [vectors.type.get_field_index("indices")])
    lengths, is_sparse = np.diff(offsets), index_lists.is_valid().to_numpy(zero_copy_only=False)
    stored_indices = pa.array([], pa.int64())
    if is_sparse.any():
        if (_get_lengths(index_lists) != lengths)[is_sparse].any():
            raise DataError(
                "A sparse vector has different numbers of indices and values. Correct or exclude "
                "its column."
            )
        stored_indices = pc.list_flatten(index_lists).cast(pa.int64())
    if len(stored_indices) == offsets[-1]:
        return stored_indices
    indices = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    indices[np.repeat(is_sparse, lengths)] = stored_indices.to_numpy(zero_copy_only=False)
    return pa.array(indices)


def _cast_string_views(items: pa.Array) -> pa.Array:
    """Cast `string_view`, which few of Arrow's kernels support."""
    return items.cast(pa.large_string()) if str(items.type) == "string_view" else items


def _join_lists(lists: pa.LargeListArray) -> pa.Array:
    """Consecutive items are adjacent in their buffer, so joining them only selects offsets."""
    marked = _mark_items(lists.values)
    if not len(marked):
        return pa.repeat(pa.scalar("", pa.large_string()), len(lists))
    _, item_offsets, data = marked.buffers()
    starts = np.frombuffer(item_offsets, np.int64, len(marked) + 1, 8 * marked.offset)
    buffers = [None, pa.py_buffer(starts[lists.offsets.to_numpy()]), data]
    return pa.Array.from_buffers(pa.large_string(), len(lists), buffers)


def _mark_items(items: pa.Array) -> pa.Array:
    """Return ITEM_MARKER followed by each item, or "" for null, as `large_string`."""
    if pa.types.is_dictionary(items.type):
        return _mark_items(items.dictionary).take(items.indices).fill_null("")
    blank, marker = (pa.scalar(each, pa.large_string()) for each in ("", ITEM_MARKER))
    return pc.binary_join_element_wise(blank, items.cast(pa.large_string()), marker).fill_null("")
