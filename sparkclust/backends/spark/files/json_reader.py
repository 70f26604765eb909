"""The Spark reader of JSON Lines, with the local reader's column order and exact integers."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkclust.backends.spark.files.text_lines import get_display_name, map_files, read_head_lines
from sparkclust.errors import FileError
from sparkclust.io import json_lines
from sparkclust.io.formats import make_no_data_error
from sparkclust.io.options import ReadOptions
from sparkclust.io.spark_errors import translate_spark_errors
from sparkclust.io.text import split_lines
from sparkclust.utils.spark_escaping import quote_identifier

_FieldPath = tuple[str, ...]


def is_json_array(session: SparkSession, path: str) -> bool:
    """Return whether the first character under `path`, after white space, opens an array."""
    characters = session.read.text(path).select(F.regexp_extract("value", r"[^\s\uFEFF]", 0))
    rows = characters.toDF("character").where("character != ''").take(1)
    return bool(rows) and rows[0].character == "["


def read_json_lines(
    session: SparkSession, path: str, files: Sequence[str], options: ReadOptions
) -> DataFrame:
    """Read the `files` under `path`. Raises FileError, with its number, for a malformed line."""

    def read_json(schema: T.StructType | None = None) -> DataFrame:
        return session.read.json(path, schema, mode="FAILFAST", allowSingleQuotes=False)

    head = read_head_lines(session, files[0], options)
    head_keys = json_lines.list_head_keys(head, get_display_name(files[0]))
    try:
        with translate_spark_errors():
            schema = read_json().schema
    except (FileError, RecursionError):
        # Spark's error has no line number. This scan raises an error that has one.
        unused_schema = T.StructType([T.StructField("unused", T.StringType())])
        map_files(session, path, files, _validate_json, "utf-8", unused_schema).count()
        raise
    # Spark infers no column for a key whose value is always an empty object.
    dropped = [T.StructField(key, T.StringType()) for key in head_keys if key not in schema.names]
    schema = T.StructType([*schema, *dropped])
    if not schema.names:
        raise make_no_data_error(path)
    if doubles := list(_find_doubles(schema)):
        strings = read_json(_replace_with_strings(schema, doubles))
        schema = _replace_with_strings(schema, _find_large_integers(strings, doubles))
    columns = json_lines.sort_in_file_order(schema.names, head_keys)
    return read_json(schema).select(*map(quote_identifier, columns))


def _validate_json(blocks: Iterator[bytes], file_name: str) -> list[pa.RecordBatch]:
    """A `FileReader` that returns no rows, and raises FileError for a malformed line."""
    for _ in json_lines.parse_json_objects(split_lines(blocks), file_name):
        pass
    return []


def _find_doubles(schema: T.StructType) -> Iterator[_FieldPath]:
    for field in schema:
        if isinstance(field.dataType, T.StructType):
            yield from ((field.name, *path) for path in _find_doubles(field.dataType))
        elif isinstance(field.dataType, T.DoubleType):
            yield (field.name,)


def _replace_with_strings(schema: T.StructType, paths: Collection[_FieldPath]) -> T.StructType:
    fields = []
    for field in schema:
        data_type = T.StringType() if (field.name,) in paths else field.dataType
        if isinstance(data_type, T.StructType):
            children = [path[1:] for path in paths if path[0] == field.name]
            data_type = _replace_with_strings(data_type, children)
        fields.append(T.StructField(field.name, data_type))
    return T.StructType(fields)


def _find_large_integers(strings: DataFrame, paths: Sequence[_FieldPath]) -> list[_FieldPath]:
    """Return those of `paths` whose strings include an integer that a double may round."""
    columns = (F.col(quote_identifier(*path)) for path in paths)
    magnitudes = strings.agg(
        *(
            F.max(F.abs(F.when(column.rlike(r"\A-?\d+\z"), column).cast("double")))
            for column in columns
        )
    ).collect()[0]
    return [
        path
        for path, magnitude in zip(paths, magnitudes, strict=True)
        if (magnitude or 0) >= json_lines.MIN_INEXACT_INTEGER
    ]
