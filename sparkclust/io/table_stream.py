"""A table as a repeatable stream of record batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from sparkclust.data.record_batches import compute_batch_rows
from sparkclust.errors import FileError

# By output name, the name of a column and of each nested field down to a leaf.
LeafPaths = Mapping[str, tuple[str, ...]]

# Limits a merged batch of long strings or of very many columns.
_MAX_MERGED_BYTES = 32 * 2**20


class TableStream(ABC):
    """The rows of a table in order. Each iteration starts again at the first row."""

    schema: pa.Schema
    row_count: int | None = None
    """The number of rows, if it is known without an iteration."""

    @abstractmethod
    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield `columns`, by default all, with their types in `schema`."""

    def iter_leaf_batches(self, paths: LeafPaths) -> Iterator[pa.RecordBatch]:
        """Yield one column for each name in `paths`. Strings may be dictionary-encoded.

        A stream that has struct columns must override this.
        """
        columns = list(dict.fromkeys(path[0] for path in paths.values()))
        return select_columns(self.iter_batches(columns), paths)

    def read_head(self, row_count: int) -> pa.Table:
        """Return the first `row_count` rows, without decoding the batches after them."""
        batches, remaining_rows = [], row_count
        for batch in self.iter_batches():
            batches.append(batch.slice(0, remaining_rows))
            if (remaining_rows := remaining_rows - len(batch)) <= 0:
                break
        return pa.Table.from_batches(batches, self.schema)

    def read_table(self, max_bytes: float) -> pa.Table | None:
        """Return all rows, or None as soon as their decoded size exceeds `max_bytes`."""
        batches, byte_count = [], 0
        for batch in self.iter_batches():
            if (byte_count := byte_count + batch.nbytes) > max_bytes:
                return None
            batches.append(batch)
        return pa.Table.from_batches(batches, self.schema)


class InMemoryStream(TableStream):
    """The stream of a decoded `table`."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self.schema, self.row_count = table, table.schema, table.num_rows

    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        table = self._table if columns is None else self._table.select(columns)
        return iter(table.to_batches(compute_batch_rows(table.num_columns)))


def to_stream(data: pa.Table | TableStream) -> TableStream:
    return data if isinstance(data, TableStream) else InMemoryStream(data)


def select_columns(batches: Iterable[pa.RecordBatch], paths: LeafPaths) -> Iterator[pa.RecordBatch]:
    """Yield the top-level columns in `paths`, renamed to its keys."""
    for batch in batches:
        yield pa.RecordBatch.from_arrays([batch[name] for (name,) in paths.values()], list(paths))


def merge_small_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Group consecutive batches of one schema, up to `compute_batch_rows`. Skip empty ones."""
    pending: list[pa.RecordBatch] = []
    row_count = byte_count = 0
    for batch in filter(len, batches):
        batch_bytes = batch.nbytes
        if pending and (
            row_count + len(batch) > compute_batch_rows(batch.num_columns)
            or byte_count + batch_bytes > _MAX_MERGED_BYTES
            or batch.schema != pending[0].schema
        ):
            yield pa.Table.from_batches(pending)
            pending, row_count, byte_count = [], 0, 0
        pending.append(batch)
        row_count, byte_count = row_count + len(batch), byte_count + batch_bytes
    if pending:
        yield pa.Table.from_batches(pending)


def concatenate_tables(path: str, tables: Sequence[pa.Table]) -> pa.Table:
    """Return the rows of `tables`, with the union of their columns and the widest types.

    Raises FileError, which names the input `path`, if the types of a column are incompatible.
    """
    if any(table.schema != tables[0].schema for table in tables):
        tables = list(map(_decode_dictionaries, tables))
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise FileError(
            f"The files of {path} have different types for one column ({error}). "
            "Write them with the same types."
        ) from error


def _decode_dictionaries(table: pa.Table) -> pa.Table:
    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))
