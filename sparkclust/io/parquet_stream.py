"""The local reader of a Parquet table, with its partition columns and its merged schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparkclust.data.item_arrays import is_set_type
from sparkclust.data.record_batches import compute_batch_rows
from sparkclust.io.parquet import build_index_array, find_range_index
from sparkclust.io.parquet_columns import (
    READ_BUFFER_BYTES,
    compute_max_batch_rows,
    read_parquet_columns,
)
from sparkclust.io.partitions import infer_partition_type, parse_partition_values
from sparkclust.io.table_stream import LeafPaths, TableStream, concatenate_tables


@dataclass(frozen=True)
class _PartFile:
    """One file of a table. Its virtual columns are a pandas RangeIndex and the partition values."""

    path: str
    row_count: int
    schema: pa.Schema  # of the stored and the virtual columns
    virtual_columns: dict[str, range | pa.Scalar]

    @classmethod
    def read_footer(cls, path: str, partition_values: Mapping[str, pa.Scalar]) -> "_PartFile":
        with _open_file(path) as file:
            schema, row_count = _read_schema(file), file.metadata.num_rows
        virtual_columns: dict[str, range | pa.Scalar] = {}
        if index := find_range_index(schema, row_count):
            name, virtual_columns[name] = index
            schema = schema.append(pa.field(name, pa.int64()))
        for key, value in partition_values.items():
            field, virtual_columns[key] = pa.field(key, value.type), value
            if key in schema.names:  # As in Spark, the directory name takes priority.
                schema = schema.set(schema.names.index(key), field)
            else:
                schema = schema.append(field)
        return cls(path, row_count, schema, virtual_columns)

    def iter_columns(
        self, stored_batches: Iterable[pa.RecordBatch] | None, names: Sequence[str]
    ) -> Iterator[tuple[int, dict[str, pa.Array], dict[str, pa.Array]]]:
        """Yield each batch's row count, its stored columns, and the virtual columns in `names`.

        `stored_batches` is None if no stored column is read.
        """
        if stored_batches is None:
            step = compute_batch_rows(len(names))
            sizes = (min(step, self.row_count - row) for row in range(0, self.row_count, step))
            batches: Iterable[tuple[int, dict[str, pa.Array]]] = ((size, {}) for size in sizes)
        else:
            batches = (
                (len(batch), dict(zip(batch.schema.names, batch.columns, strict=True)))
                for batch in stored_batches
            )
        start = 0
        for size, stored in batches:
            virtual = {
                name: build_index_array(values[start : start + size])
                if isinstance(values, range)
                else pa.repeat(values, size)
                for name, values in self.virtual_columns.items()
                if name in names
            }
            yield size, stored, virtual
            start += size


class ParquetStream(TableStream):
    """The files of the input `path`. `relative_paths` gives each one's partition directories."""

    def __init__(self, path: str, relative_paths: Mapping[str, str]) -> None:
        partitions = {file: parse_partition_values(each) for file, each in relative_paths.items()}
        partition_types = {
            key: infer_partition_type(values.get(key) for values in partitions.values())
            for key in {key for values in partitions.values() for key in values}
        }
        self._path, self._files = path, []
        for file, values in partitions.items():
            scalars = {
                key: pa.scalar(value, pa.string()).cast(partition_types[key])
                for key, value in values.items()
            }
            self._files.append(_PartFile.read_footer(file, scalars))
        empty_tables = [pa.Table.from_batches([], file.schema) for file in self._files]
        self.schema = concatenate_tables(path, empty_tables).schema
        self.row_count = sum(file.row_count for file in self._files)

    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        empty_table, selected_names = pa.Table.from_batches([], schema), set(schema.names)
        for file in self._files:
            file_schema = pa.schema(field for field in file.schema if field.name in selected_names)
            names = file_schema.names
            stored_names = [name for name in names if name not in file.virtual_columns]
            stored_batches = _read_columns(file.path, stored_names) if stored_names else None
            for size, stored, virtual in file.iter_columns(stored_batches, names):
                arrays = list(map((stored | virtual).get, names))
                if not arrays:
                    nulls = [pa.nulls(size, field.type) for field in schema]
                    yield pa.RecordBatch.from_arrays(nulls, schema=schema)
                    continue
                table = pa.Table.from_arrays(arrays, schema=file_schema)
                if file_schema != schema:
                    table = concatenate_tables(self._path, [empty_table, table])
                yield from table.to_batches()

    def iter_leaf_batches(self, paths: LeafPaths) -> Iterator[pa.RecordBatch]:
        leaf_types = dict(_iter_leaf_types(self.schema))
        for file in self._files:
            # Names that differ in case are distinct columns here, unlike in `read_parquet_columns`.
            file_leaves = dict(_iter_leaf_types(file.schema))
            stored_paths = {
                name: path
                for name, path in paths.items()
                if path in file_leaves and path[0] not in file.virtual_columns
            }
            stored_batches = read_parquet_columns(file.path, stored_paths) if stored_paths else None
            root_names = [path[0] for path in paths.values()]
            for size, stored, virtual in file.iter_columns(stored_batches, root_names):
                arrays = [
                    _cast_leaf(stored.get(name, virtual.get(path[0])), leaf_types.get(path), size)
                    for name, path in paths.items()
                ]
                yield pa.RecordBatch.from_arrays(arrays, list(paths))


def _open_file(path: str) -> Any:
    import pyarrow.parquet as pq

    # Spark's INT96 timestamps overflow Arrow's default unit, ns, outside the years 1677-2262.
    return pq.ParquetFile(
        path, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=READ_BUFFER_BYTES
    )


def _read_schema(file: Any) -> pa.Schema:
    """Return the schema of `file`. INT96 timestamps get the zone UTC, as Spark writes them."""
    instant_paths = {
        tuple(path)
        for index, path in enumerate(file.reader.column_paths)
        if file.schema.column(index).physical_type == "INT96"
    }

    def add_zone(field: pa.Field, path: tuple[str, ...]) -> pa.Field:
        if pa.types.is_struct(field.type):
            children = [add_zone(child, (*path, child.name)) for child in field.type]
            return field.with_type(pa.struct(children))
        if path in instant_paths and field.type.tz is None:
            return field.with_type(pa.timestamp("us", "UTC"))
        return field

    schema = file.schema_arrow
    return pa.schema([add_zone(field, (field.name,)) for field in schema], schema.metadata)


def _read_columns(path: str, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    with _open_file(path) as file:
        selected_names = set(names)
        repeated_indices = [
            index
            for index, column_path in enumerate(file.reader.column_paths)
            if column_path[0] in selected_names and file.schema.column(index).max_repetition_level
        ]
        for row_group in range(file.num_row_groups):
            batch_size = compute_batch_rows(len(names))
            max_rows = compute_max_batch_rows(file.metadata.row_group(row_group), repeated_indices)
            yield from file.iter_batches(min(batch_size, max_rows), [row_group], names)


def _iter_leaf_types(
    fields: Iterable[pa.Field], parent_path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    for field in fields:
        if pa.types.is_struct(field.type) and not is_set_type(field.type):
            yield from _iter_leaf_types(field.type, (*parent_path, field.name))
        else:
            yield (*parent_path, field.name), field.type


def _cast_leaf(array: pa.Array | None, merged_type: pa.DataType | None, size: int) -> pa.Array:
    """Cast `array` to `merged_type`, except strings and sets. An absent leaf becomes nulls."""
    if merged_type is None:  # A field of a struct column that has the type null.
        return pa.nulls(size)
    if is_set_type(merged_type):
        return pa.nulls(size) if array is None else array
    if str(merged_type) == "string_view":  # Arrow cannot `take` from this type.
        merged_type = pa.large_string()
    if array is None:
        return pa.nulls(size, merged_type)
    is_encoded_string = pa.types.is_dictionary(array.type) and "string" in str(array.type)
    return array if is_encoded_string else array.cast(merged_type)
