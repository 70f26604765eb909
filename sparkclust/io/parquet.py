"""The local reader of Feather, and the pandas index that Feather and Parquet can record."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def read_feather(file: str) -> pa.Table:
    import pyarrow.feather

    with open(file, "rb") as stream:
        return _restore_index(pyarrow.feather.read_table(stream))


def find_range_index(schema: pa.Schema, row_count: int) -> tuple[str, range] | None:
    """Return the name and values of a named RangeIndex, which pandas stores as metadata only."""
    indexes: Sequence[object] = (schema.pandas_metadata or {}).get("index_columns", ())
    for index in indexes:
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == row_count:  # Otherwise the rows were filtered after pandas.
                return str(index["name"]), values
    return None


def build_index_array(values: range) -> pa.Array:
    return pa.array(np.arange(values.start, values.stop, values.step, dtype=np.int64))


def _restore_index(table: pa.Table) -> pa.Table:
    if index := find_range_index(table.schema, table.num_rows):
        name, values = index
        return table.append_column(name, build_index_array(values))
    return table
