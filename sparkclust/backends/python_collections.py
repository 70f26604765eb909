"""Conversion of columns of Python lists, sets, arrays, dicts and vectors to Arrow."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, filterfalse
from operator import is_not
from typing import Any

import numpy as np
import pyarrow as pa

from sparkclust.data.item_arrays import select_items
from sparkclust.data.item_lists import (
    is_collection,
    is_count,
    is_map_entry,
    is_vector_struct,
    list_items,
)
from sparkclust.data.null_values import is_null
from sparkclust.data.schema import Field, Schema

# Dicts are maps if they have at least this many distinct keys, and the mean dict has at most this
# fraction of them.
_MIN_MAP_KEYS = 10
_MAX_MAP_DENSITY = 0.25
_SEQUENCE_TYPES = {list, tuple, set, np.ndarray}


@dataclass(frozen=True)
class ColumnHints:
    """What settings or a model say about columns, since a dict can be either a map or a struct.

    Attributes:
        set_columns: Names or patterns of the columns that hold sets.
        model_columns: The input columns of a fitted model.
    """

    set_columns: Sequence[str] = ()
    model_columns: Sequence[str] = ()

    def is_set(self, name: str) -> bool:
        schema = Schema([Field((name,), "set", "")])
        return any(map(schema.find_fields, self.set_columns))

    def is_struct(self, name: str) -> bool:
        return name in self._struct_schema

    def has_nested_set(self, name: str) -> bool:
        return name in _build_parent_schema(self.set_columns)

    @cached_property
    def _struct_schema(self) -> Schema:
        return _build_parent_schema([*self.set_columns, *self.model_columns])


NO_HINTS = ColumnHints()


def _build_parent_schema(names: Iterable[str]) -> Schema:
    """Return a schema that contains each struct above the dotted `names`."""
    return Schema(Field(tuple(name.split(".")[:-1]), "unusable", "struct") for name in names)


def convert_values(values: Any, name: str, hints: ColumnHints) -> pa.Array | pa.ChunkedArray:
    """Convert the column `name` to Arrow, inferring its type."""
    if _starts_with_collection(values):
        return _convert_collections(values, name, hints)
    if (array := infer_array(values)) is not None:
        return array
    if any(map(is_collection, _select_one_per_type(values))):
        return _convert_collections(values, name, hints)
    return format_values(values)


def _starts_with_collection(values: Any) -> bool:
    if str(getattr(values, "dtype", "object")) != "object":
        return False
    return is_collection(next(filterfalse(is_null, filter(partial(is_not, None), values)), None))


def _select_one_per_type(values: Any) -> Iterable[Any]:
    return dict(zip(map(type, values), values, strict=True)).values()


def infer_array(values: Any) -> pa.Array | pa.ChunkedArray | None:
    """Return `values` with the type that Arrow infers, or None if they have no common type."""
    try:
        return pa.array(values, from_pandas=True)
    except MemoryError:  # ArrowMemoryError is also an ArrowException.
        raise
    except (pa.ArrowException, OverflowError, TypeError):
        return None


def format_values(values: Any) -> pa.Array:
    """Convert mixed types, such as numbers among strings, to the strings that a file would hold."""
    return pa.array([None if is_null(value) else str(value) for value in values], pa.string())


def _convert_collections(values: Any, name: str, hints: ColumnHints) -> pa.Array | pa.ChunkedArray:
    rows = [None if is_null(value) else value for value in values]
    present_rows = [row for row in rows if row is not None]
    row_types, array = set(map(type, present_rows)), None
    is_mapping = [issubclass(each, Mapping) for each in row_types]
    if any(is_mapping) and not _is_map_column(present_rows, name, hints):
        return _convert_structs(rows, name, hints)
    if all(is_mapping):
        array = infer_array(rows) if is_vector_struct(present_rows[0]) else _convert_maps(rows)
    elif row_types <= _SEQUENCE_TYPES and not is_map_entry(_get_first_element(present_rows)):
        # Checking the types first stops Arrow from reading a string as a list of characters.
        array = infer_array(rows)
    if array is None:
        array = _convert_item_by_item(rows)
    return _restore_integer_items(array) if hints.is_set(name) else array


def _get_first_element(rows: list[Any]) -> Any:
    return next(chain.from_iterable(filter(is_collection, rows)), None)


def _is_map_column(rows: list[Any], name: str, hints: ColumnHints) -> bool:
    """Return whether the dicts among the non-null `rows` hold sets, and are no structs."""
    mappings = [row for row in rows if isinstance(row, Mapping)]
    if is_vector_struct(mappings[0]):
        return True
    if not (is_set := hints.is_set(name)) and hints.is_struct(name):
        return False
    keys = set(chain.from_iterable(mappings))
    density = sum(map(len, mappings)) / max(len(mappings) * len(keys), 1)
    has_varying_keys = len(keys) >= _MIN_MAP_KEYS and density <= _MAX_MAP_DENSITY
    has_field_names = bool(keys) and all(isinstance(key, str) for key in keys)
    is_counter = hasattr(mappings[0], "most_common")
    if not (is_set or is_counter or has_varying_keys) and has_field_names:
        return False
    counts = list(chain.from_iterable(mapping.values() for mapping in mappings))
    return all(map(is_count, _select_one_per_type(counts)))


def _convert_structs(rows: list[Any], name: str, hints: ColumnHints) -> pa.Array | pa.ChunkedArray:
    if hints.has_nested_set(name) and all(isinstance(row, Mapping | None) for row in rows):
        keys = list(dict.fromkeys(chain.from_iterable(filter(None, rows))))
        children = [
            convert_values([row.get(key) if row else None for row in rows], f"{name}.{key}", hints)
            for key in keys
        ]
        names = list(map(str, keys))
        return pa.StructArray.from_arrays(children, names) if keys else pa.nulls(len(rows))
    array = infer_array(rows)
    return format_values(rows) if array is None else array


def _convert_maps(rows: list[Mapping[Any, Any] | None]) -> pa.Array | None:
    """Return the lists of the keys that are present, or None for keys or counts of mixed types."""
    mappings = [row or {} for row in rows]
    keys = infer_array(list(chain.from_iterable(mappings)))
    counts = infer_array(list(chain.from_iterable(mapping.values() for mapping in mappings)))
    if not isinstance(keys, pa.Array) or counts is None:
        return None
    return select_items(np.cumsum([0, *map(len, mappings)]), keys, counts)


def _convert_item_by_item(rows: list[Any]) -> pa.Array | pa.ChunkedArray:
    """Convert any mix of collections. A scalar among them is a set of one item."""
    lists = [list_items(row if is_collection(row) else [row]) for row in rows]
    if not any(map(is_collection, _select_one_per_type(list(chain.from_iterable(lists))))):
        if (array := infer_array(lists)) is not None:
            return array
        return _format_items(lists, str, pa.large_string())
    # Nested collections are no items, and a list of binary values has the kind "unusable".
    return _format_items(lists, ascii, pa.large_binary())


def _format_items(
    lists: list[list[Any]], format_item: Callable[[Any], str], item_type: pa.DataType
) -> pa.Array:
    return pa.array([list(map(format_item, items)) for items in lists], pa.large_list(item_type))


def _restore_integer_items(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast lists of whole floats, which pandas makes of integers if one element is null."""
    if pa.types.is_list(array.type) and pa.types.is_floating(array.type.value_type):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.list_(pa.int64()))
    return array
