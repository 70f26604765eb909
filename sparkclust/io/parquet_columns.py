"""Decoding the requested columns of one Parquet file, for both backends."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.data.record_batches import compute_batch_rows, limit_batch_rows
from sparkclust.data.schema import flatten_arrow_field
from sparkclust.errors import FileError

# Without a read buffer, Arrow loads each column chunk of a row group whole.
READ_BUFFER_BYTES = 65_536


def read_parquet_columns(
    source: Any, paths: Mapping[str, tuple[str, ...]]
) -> Iterator[pa.RecordBatch]:
    """Yield batches with one column for each name in `paths`, which gives its leaf in the file.

    `source` is a path or a buffer. A leaf matches exactly or else ignoring case, and is null if the
    file lacks it. Strings stay dictionary-encoded, which avoids most of the cost of reading them.
    A list, map or vector of items is one leaf, which has several of the file's columns.
    """
    import pyarrow.parquet as pq

    footer = pq.ParquetFile(source)
    columns_by_leaf = _group_columns(footer)
    leaves = list(columns_by_leaf)
    leaf_by_name = _match_leaves(paths, leaves)
    selected = [leaves[index] for index in leaf_by_name.values() if index is not None]
    indices = sorted({index for leaf in selected for index in columns_by_leaf[leaf]})
    descriptors = {index: footer.schema.column(index) for index in indices}
    repeated_indices = [index for index in indices if descriptors[index].max_repetition_level]
    top_level_indices = {columns_by_leaf[leaf][0] for leaf in selected if len(leaf) == 1}
    string_indices = [
        index
        for index in sorted(top_level_indices)
        if descriptors[index].logical_type.type == "STRING"
    ]
    # Spark's INT96 timestamps overflow Arrow's default unit, ns, outside the years 1677-2262.
    file = pq.ParquetFile(
        source,
        metadata=footer.metadata,
        read_dictionary=string_indices,
        coerce_int96_timestamp_unit="us",
        pre_buffer=False,
        buffer_size=0 if isinstance(source, pa.Buffer) else READ_BUFFER_BYTES,
    )
    batch_rows = compute_batch_rows(len(paths))
    for row_group in range(file.num_row_groups):
        metadata = file.metadata.row_group(row_group)
        n_rows = metadata.num_rows
        # Equal batches, so that no small remainder pays the overhead of a batch.
        batch_size = max(1, -(-n_rows // max(1, round(n_rows / batch_rows))))
        batch_size = min(batch_size, compute_max_batch_rows(metadata, repeated_indices))
        for batch in file.reader.iter_batches(batch_size, [row_group], indices, use_threads=False):
            arrays = [
                pa.nulls(len(batch)) if index is None else _get_leaf(batch, leaves[index])
                for index in leaf_by_name.values()
            ]
            yield pa.RecordBatch.from_arrays(arrays, list(leaf_by_name))


def compute_max_batch_rows(row_group: Any, repeated_indices: Sequence[int]) -> int:
    """Return the batch size that limits the values of the list columns at `repeated_indices`."""
    item_count = sum(row_group.column(index).num_values for index in repeated_indices)
    return limit_batch_rows(row_group.num_rows, item_count)


def _group_columns(file: Any) -> dict[tuple[str, ...], list[int]]:
    """Return the indices of the Parquet columns of each leaf: one, unless it holds sets."""
    column_paths = [tuple(path) for path in file.reader.column_paths]
    set_paths = set()
    if any(len(path) > 1 for path in column_paths):
        nested_fields = (field for field in file.schema_arrow if field.type.num_fields)
        leaves = (leaf for f in nested_fields for leaf in flatten_arrow_field(f.name, f.type))
        set_paths = {leaf.path for leaf in leaves if leaf.kind == "set"}
    columns_by_leaf: dict[tuple[str, ...], list[int]] = {}
    for index, path in enumerate(column_paths):
        prefixes = (path[:depth] for depth in range(1, len(path)))
        if set_path := next(filter(set_paths.__contains__, prefixes), None):
            columns_by_leaf.setdefault(set_path, []).append(index)
        else:
            columns_by_leaf[path] = [index]
    return columns_by_leaf


def _match_leaves(
    paths: Mapping[str, tuple[str, ...]], leaves: list[tuple[str, ...]]
) -> dict[str, int | None]:
    """Return each name's index in `leaves`. Raise FileError if the match is ambiguous."""
    exact = {leaf: index for index, leaf in enumerate(leaves)}
    by_lowercase: dict[tuple[str, ...], list[int]] = {}
    for leaf, index in exact.items():
        by_lowercase.setdefault(tuple(map(str.lower, leaf)), []).append(index)
    matches: dict[str, int | None] = {}
    for name, path in paths.items():
        candidates = (
            [exact[path]] if path in exact else by_lowercase.get(tuple(map(str.lower, path)), [])
        )
        if len(candidates) > 1:
            raise FileError(f"A Parquet file has several columns named {name!r}, ignoring case.")
        if not candidates and _has_other_nesting(tuple(map(str.lower, path)), by_lowercase):
            raise FileError(f"The Parquet files nest the column {name!r} differently.")
        matches[name] = candidates[0] if candidates else None
    return matches


def _has_other_nesting(path: tuple[str, ...], leaves: Iterable[tuple[str, ...]]) -> bool:
    return any(leaf[: len(path)] == path[: len(leaf)] for leaf in leaves)


def _get_leaf(batch: pa.RecordBatch, path: tuple[str, ...]) -> pa.Array:
    array = batch.column(path[0])
    for name in path[1:]:
        array = pc.struct_field(array, [array.type.get_field_index(name)])
    return array
