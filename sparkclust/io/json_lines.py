"""JSON Lines and JSON arrays: the rules that both backends share, and the local readers."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from sparkclust.errors import FileError
from sparkclust.io.csv.dialect import HEAD_LINE_COUNT
from sparkclust.io.formats import make_no_data_error
from sparkclust.io.text import open_bytes, read_lines

# A double may round an integer of this magnitude.
MIN_INEXACT_INTEGER = 2**53
# Arrow cannot read a Parquet file with more levels of lists.
MAX_NESTING_DEPTH = 48

_MIN_DECIMAL_DIGITS, _MAX_DECIMAL_DIGITS = 20, 38


def parse_json_objects(lines: Iterable[str], file_name: str) -> Iterator[dict[str, Any]]:
    """Yield the object on each non-blank line. Raises FileError for any other content."""
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = _parse_json(line, f"{file_name}, line {line_number}")
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise FileError(
                f"{file_name}, line {line_number}: {line.strip()[:40]!r} is not a JSON object. "
                "Write one complete object on each line, or one array of objects."
            )
        yield record


def _parse_json(text: str, location: str) -> Any:
    """Parse `text`. Raises FileError if its depth exceeds `MAX_NESTING_DEPTH`."""
    with suppress(RecursionError):
        value = json.loads(text)
        if text.count("[") + text.count("{") <= MAX_NESTING_DEPTH or not _is_too_deep(value):
            return value
    raise FileError(
        f"{location}: values are nested more than {MAX_NESTING_DEPTH} levels deep. Flatten them."
    )


def _is_too_deep(value: Any) -> bool:
    containers = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING_DEPTH):
        containers = [
            child
            for parent in containers
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(containers)


def list_head_keys(lines: Iterable[str], file_name: str) -> list[str]:
    """Return the keys in the head of `lines`, in order of first occurrence."""
    return _list_keys(parse_json_objects(islice(lines, HEAD_LINE_COUNT), file_name))


def _list_keys(records: Iterable[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def sort_in_file_order(columns: Iterable[str], head_keys: Sequence[str]) -> list[str]:
    """Sort `columns` as in `head_keys`, and the rest alphabetically."""
    names = set(columns)
    return [key for key in head_keys if key in names] + sorted(names.difference(head_keys))


def is_json_array(file: str) -> bool:
    """Return whether the first character of the local `file`, after white space, is "["."""
    with open_bytes(file) as stream:
        return stream.read(2**16).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")


def read_json_arrays(path: str, files: Sequence[str]) -> pa.Table:
    """Read the local `files` under `path`, each one array of objects, as one table."""
    records = [record for file in files for record in _parse_json_array(file)]
    if not (columns := _build_columns(records)):
        raise make_no_data_error(path)
    return pa.table(columns).select(_list_keys(records))


def _parse_json_array(file: str) -> list[dict[str, Any]]:
    try:
        records = _parse_json("".join(read_lines(file, "utf-8")), f"{file}")
    except ValueError as error:
        raise FileError(f"{file} is not one JSON array: {error}. Fix the file.") from None
    if not isinstance(records, list):
        raise FileError(f"{file} is not a JSON array, but the first file is. Pass one of them.")
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise FileError(
                f"{file}, element {number}: {json.dumps(record)[:40]} is not a JSON object. "
                "Write each row as an object."
            )
    return records


def read_json_lines(path: str, files: Sequence[str]) -> pa.Table:
    """Read the local `files` under `path` as one table, with the types that Spark infers."""
    head_keys = list_head_keys(read_lines(files[0], "utf-8"), files[0])
    try:
        table = _read_with_arrow(files)
    except (pa.ArrowInvalid, UnicodeError):
        table = _read_with_python(files)
    if not table.num_columns:
        raise make_no_data_error(path)
    return table.select(sort_in_file_order(table.column_names, head_keys))


def _read_with_arrow(files: Sequence[str]) -> pa.Table:
    """Raises ArrowInvalid if the files need `_read_with_python`."""
    content = io.BytesIO()
    for file in files:
        with open_bytes(file) as stream:
            content.writelines([stream.read(), b"\n"])
    buffer = pa.py_buffer(content.getbuffer())
    table = pyarrow.json.read_json(pa.BufferReader(buffer))
    if not all(_is_lossless(chunk) for column in table.columns for chunk in column.chunks):
        raise pa.ArrowInvalid("the inferred types do not preserve the values")
    schema = pa.schema([(field.name, _to_spark_compatible(field.type)) for field in table.schema])
    if schema != table.schema:
        parse_options = pyarrow.json.ParseOptions(explicit_schema=schema)
        table = pyarrow.json.read_json(pa.BufferReader(buffer), parse_options=parse_options)
    table.validate(full=True)  # The parser does not validate UTF-8.
    return table


def _is_lossless(array: pa.Array, depth: int = 1) -> bool:
    """Return whether `array` has no rounded integer, and a type that Parquet can store."""
    if pa.types.is_floating(array.type):
        return (pc.max(pc.abs(array)).as_py() or 0) < MIN_INEXACT_INTEGER
    if not pa.types.is_nested(array.type):
        return True
    children = array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]
    return (
        depth < MAX_NESTING_DEPTH
        and bool(children)
        and all(_is_lossless(child, depth + 1) for child in children)
    )


def _to_spark_compatible(data_type: pa.DataType) -> pa.DataType:
    """Return the type that Spark infers: strings for timestamps and nulls, and sorted fields."""
    if pa.types.is_struct(data_type):
        fields = ((field.name, _to_spark_compatible(field.type)) for field in data_type)
        return pa.struct(sorted(fields))
    if pa.types.is_list(data_type):
        return pa.list_(_to_spark_compatible(data_type.value_type))
    if pa.types.is_timestamp(data_type) or pa.types.is_null(data_type):
        return pa.string()
    return data_type


def _read_with_python(files: Sequence[str]) -> pa.Table:
    """Read columns of mixed types, which Arrow rejects, or raise for the first malformed line."""
    records = [
        record for file in files for record in parse_json_objects(read_lines(file, "utf-8"), file)
    ]
    return pa.table(_build_columns(records))


def _build_columns(records: Sequence[dict[str, Any] | None]) -> dict[str, pa.Array]:
    names = sorted({name for record in records for name in record or ()})
    return {name: _build_column([(record or {}).get(name) for record in records]) for name in names}


def _build_column(values: list[Any]) -> pa.Array:
    """Convert `values` to an array of their common type, or to strings if they have none."""
    value_types = {type(value) for value in values if value is not None}
    if value_types == {dict} and (fields := _build_columns(values)):
        null_mask = pa.array([value is None for value in values])
        return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=null_mask)
    if value_types == {float}:
        return pa.array(values, pa.float64())
    if len(value_types) == 1 or value_types == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            array = pa.array(values, pa.int64() if value_types == {int} else None)
            if _is_lossless(array) or (float in value_types and not _has_large_integer(values)):
                return array
    if value_types == {int}:
        digit_count = len(str(max(abs(value or 0) for value in values)))
        if digit_count <= _MAX_DECIMAL_DIGITS:
            return pa.array(values, pa.decimal128(max(digit_count, _MIN_DECIMAL_DIGITS)))
    return pa.array([format_json_value(value) for value in values], pa.string())


def _has_large_integer(values: list[Any]) -> bool:
    return any(isinstance(value, int) and abs(value) >= MIN_INEXACT_INTEGER for value in values)


def format_json_value(value: Any) -> str | None:
    """Return a string or None unchanged, and any other value as compact JSON."""
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
