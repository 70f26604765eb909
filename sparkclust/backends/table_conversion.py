"""Conversion between callers' in-memory tables and Arrow or numpy columns.

pandas and Polars are optional, so they are recognized by attributes and imported only on use.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sparkclust.backends.python_collections import (
    NO_HINTS,
    ColumnHints,
    convert_values,
    format_values,
    infer_array,
)
from sparkclust.backends.sparse_matrices import (
    SPARSE_COLUMN,
    is_sparse_matrix,
    list_nonzero_indices,
)
from sparkclust.data.item_arrays import get_item_type, to_item_lists
from sparkclust.data.schema import get_arrow_kind
from sparkclust.errors import DataError

# Numeric numpy columns are not converted to Arrow, so a 2-D array is never copied in full.
ColumnArray: TypeAlias = pa.Array | pa.ChunkedArray | np.ndarray
NamedColumns: TypeAlias = list[tuple[Any, Any]]


def _is_pandas_frame(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def _is_polars_frame(data: Any) -> bool:
    return hasattr(data, "get_columns")


def _is_row_list(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)


def get_named_columns(data: Any) -> NamedColumns:
    """Return the `(name, values)` pair of each column of `data`, without a pandas index.

    `data` is a pandas, Polars or Arrow table, a mapping of columns, a list of row mappings, a
    2-D array, whose columns are named x0, x1 and so on, or a SciPy sparse matrix, which is one
    column of sets. Raise `DataError` for anything else.
    """
    if is_sparse_matrix(data):
        return [(SPARSE_COLUMN, list_nonzero_indices(data))]
    if _is_pandas_frame(data) or isinstance(data, Mapping):
        return list(data.items())
    if _is_polars_frame(data):
        return [(series.name, series) for series in data.get_columns()]
    if hasattr(data, "to_arrow"):
        data = data.to_arrow()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return list(zip(data.schema.names, data.columns, strict=True))
    if _is_row_list(data):
        names = dict.fromkeys(name for row in data for name in row)
        return [(name, [row.get(name) for row in data]) for name in names]
    array = np.asarray(data, object if isinstance(data, list | tuple) else None)
    if array.ndim != 2:
        raise DataError(
            f"Expected a pandas, Polars or Arrow table, or a 2-D array, not a "
            f"{type(data).__name__} of shape {array.shape}."
        )
    return list(zip(list_array_column_names(array.shape[1]), array.T, strict=True))


def list_array_column_names(column_count: int) -> list[str]:
    return [f"x{index}" for index in range(column_count)]


def get_index_columns(data: Any) -> NamedColumns:
    """Return the named levels of a pandas index, except those with the name of a column."""
    if not _is_pandas_frame(data):
        return []
    column_names = set(map(str, data.columns))
    # `get_level_values` would take a level's number for the name of another level.
    unnamed_index = data.index.set_names([None] * data.index.nlevels)
    return [
        (name, unnamed_index.get_level_values(level))
        for level, name in enumerate(data.index.names)
        if name is not None and str(name) not in column_names
    ]


def has_category_dtype(values: Any) -> bool:
    """Return whether `values` is a pandas category, or a Polars Enum or Categorical.

    An Arrow dictionary is not: file readers use that type to compress any column.
    """
    dtype_name = type(getattr(values, "dtype", None)).__name__
    return dtype_name in ("CategoricalDtype", "Enum", "Categorical")


def to_column_array(values: Any, name: str = "", hints: ColumnHints = NO_HINTS) -> ColumnArray:
    """Convert the column `name` to Arrow, unless its numpy dtype is integer, float32 or float64."""
    if hasattr(values, "to_arrow"):
        values = _convert_polars_series(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _normalize_arrow_array(values)
    if has_category_dtype(values):
        return _convert_pandas_category(getattr(values, "array", values))
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and (dtype.kind in "iu" or dtype in (np.float32, np.float64)):
        return np.asarray(values)
    return convert_values(values, name, hints)


def _convert_pandas_category(categorical: Any) -> pa.DictionaryArray:
    """Convert a `pandas.Categorical`. Intervals and periods become strings such as "(0, 5]"."""
    dictionary = infer_array(categorical.categories)
    if isinstance(dictionary, pa.ChunkedArray):
        dictionary = dictionary.combine_chunks()
    if dictionary is None or get_arrow_kind(dictionary.type) in ("set", "unusable"):
        dictionary = format_values(categorical.categories)
    indices = pa.array(categorical.codes, mask=categorical.codes < 0)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=bool(categorical.ordered))


def _normalize_arrow_array(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast string views, and format the intervals and periods of a converted pandas category."""
    if str(array.type) == "string_view":
        return array.cast(pa.large_string())
    if str(get_item_type(array.type)) == "string_view" and len(array):
        chunks = filter(len, getattr(array, "chunks", [array]))
        return pa.chunked_array(list(map(to_item_lists, chunks)))
    if str(array.type).startswith("dictionary<values=extension<pandas."):
        formatted = [
            format_values(chunk.dictionary.to_pandas()).take(chunk.indices)
            for chunk in getattr(array, "chunks", [array])
        ]
        return pa.chunked_array(formatted, pa.string())
    return array


def _convert_polars_series(series: Any) -> pa.Array:
    """Convert to Arrow. 128-bit integers become int64 or, if any is out of range, strings."""
    if "Int128" not in str(series.dtype):
        return series.to_arrow()
    import polars as pl

    def replace_int128(dtype: Any, replacement: Any) -> Any:
        if isinstance(dtype, pl.Struct):
            return pl.Struct({f.name: replace_int128(f.dtype, replacement) for f in dtype.fields})
        if isinstance(dtype, pl.List | pl.Array):
            return pl.List(replace_int128(dtype.inner, replacement))
        return replacement if str(dtype).endswith("Int128") else dtype

    try:
        return series.cast(replace_int128(series.dtype, pl.Int64)).to_arrow()
    except pl.exceptions.InvalidOperationError:
        return series.cast(replace_int128(series.dtype, pl.String)).to_arrow()


def to_row_value(value: Any) -> Any:
    """Convert one value as `to_column_array` converts the categories of a pandas column."""
    return str(value) if type(value).__name__ in ("Interval", "Period") else value


def append_columns(data: Any, columns: pa.Table) -> Any:
    """Return a copy of `data`, of the same type, with `columns` appended by row position.

    A 2-D array or sparse matrix has no column names, so it is returned as an Arrow table.
    """
    if _is_pandas_frame(data):
        import pandas as pd

        frame = columns.to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)
        return data.assign(**{name: series.array for name, series in frame.items()})
    if _is_polars_frame(data):
        import polars as pl

        return data.hstack(pl.DataFrame(columns))
    if isinstance(data, Mapping) and not is_sparse_matrix(data):  # A DOK matrix is a dict.
        return {**data, **columns.to_pydict()}
    if _is_row_list(data):
        return [{**row, **added} for row, added in zip(data, columns.to_pylist(), strict=True)]
    if isinstance(data, pa.RecordBatch):
        arrays = [*data.columns, *(column.combine_chunks() for column in columns.columns)]
        schema = pa.schema([*data.schema, *columns.schema], data.schema.metadata)
        return pa.RecordBatch.from_arrays(arrays, schema=schema)
    if not isinstance(data, pa.Table):
        data = pa.table({name: to_column_array(each) for name, each in get_named_columns(data)})
    for name, column in zip(columns.column_names, columns.columns, strict=True):
        data = data.append_column(name, column)
    return data
