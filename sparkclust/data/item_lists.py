"""How a batch holds a list of items: as one string, with ITEM_MARKER before each item.

Sets therefore pass through the same packing, sampling and dictionaries as other strings.
"""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from sparkclust.data.null_values import is_null

ITEM_MARKER = "\x1f"
# The fields of the struct in which Spark stores an ML vector. A dense one has null `indices`.
VECTOR_FIELDS = ("type", "size", "indices", "values")


def is_collection(value: Any) -> bool:
    """Return whether one row's `value` is a list, set, array, map or vector of items."""
    if isinstance(value, str | bytes | bytearray):
        return False
    is_array = getattr(value, "ndim", 1) == 1
    return hasattr(value, "toArray") or (isinstance(value, Iterable) and is_array)


def is_vector_struct(value: Any) -> bool:
    """Return whether `value` is a Spark ML vector as pandas and Arrow read it from Parquet."""
    has_fields = isinstance(value, Mapping) and value.keys() == set(VECTOR_FIELDS)
    return has_fields and is_collection(value["values"])


def is_map_entry(element: Any) -> bool:
    """Return whether a list's `element` is an `(item, count)` tuple, as Arrow converts maps."""
    return isinstance(element, tuple) and len(element) == 2 and is_count(element[1])


def is_count(value: Any) -> bool:
    """Return whether `value` is a number, a Boolean or null."""
    return isinstance(value, Number | np.bool_) or is_null(value)


def list_items(collection: Any) -> list[Any]:
    """Return the non-null items of a value for which `is_collection` holds.

    A map holds its keys, and a Spark ML vector its indices, where the value is not 0 or null.
    """
    if hasattr(collection, "toArray"):
        return _list_vector_items(getattr(collection, "indices", None), collection.values)
    if is_vector_struct(collection):
        return _list_vector_items(collection["indices"], collection["values"])
    if isinstance(collection, Mapping):
        entries: Iterable[tuple[Any, Any]] = collection.items()
    else:
        entries = (each if is_map_entry(each) else (each, 1) for each in collection)
    return [item for item, count in entries if not (is_null(item) or is_null(count)) and count]


def _list_vector_items(indices: Any, values: Any) -> list[int]:
    is_present = np.abs(np.asarray(values, np.float64)) > 0
    if is_null(indices):
        return np.flatnonzero(is_present).tolist()
    return np.asarray(indices, np.int64)[is_present].tolist()


def join_collection(collection: Any) -> str:
    """Return the batch form of a value for which `is_collection` holds. It is never blank."""
    return ITEM_MARKER + ITEM_MARKER.join(map(str, list_items(collection)))


def split_joined_items(joined: str) -> list[str]:
    """Invert `join_collection`."""
    return [item for item in joined.split(ITEM_MARKER) if item]
