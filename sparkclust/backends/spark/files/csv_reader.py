"""The Spark reader of CSV and TSV files, with the decoder of the local backend.

Spark's own reader does not report unclosed quotes, invalid bytes or, when columns are pruned,
ragged rows. Files that have one well-formed row on each line are split between tasks. Any other
file streams through one task.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from sparkclust.backends.spark.files.csv_scan import CsvScan
from sparkclust.backends.spark.files.csv_validation import Validation, validate_lines
from sparkclust.backends.spark.files.text_lines import get_display_name, map_files, read_head_lines
from sparkclust.io.csv.arrow_reader import decode_file
from sparkclust.io.csv.block_decoder import is_splittable
from sparkclust.io.csv.dialect import CsvDialect, detect_first_dialect
from sparkclust.io.csv.extra_rows import ExtraRows, exclude_extra_rows, find_extra_rows
from sparkclust.io.options import ReadOptions
from sparkclust.io.text import split_lines

_EXTRA_ROWS_SCHEMA = StructType(
    [StructField("warning", StringType()), StructField("row_keys", ArrayType(StringType()))]
)


def read_delimited(
    session: SparkSession,
    path: str,
    files: Sequence[str],
    options: ReadOptions,
    default_separator: str,
) -> tuple[DataFrame, CsvScan | None]:
    """Validate the `files` under `path`, and return their rows as string columns.

    The scan gives the same rows. It is None if the files cannot be split between tasks.
    """
    lines_by_file = (
        (get_display_name(file), read_head_lines(session, file, options)) for file in files
    )
    dialect = detect_first_dialect(path, lines_by_file, options, default_separator)
    fields = [
        StructField(name, StringType(), metadata=metadata)
        for name, metadata in dialect.column_metadata.items()
    ]
    schema = StructType(fields)
    scan, may_have_extra_rows = _validate_files(session, path, options, dialect)
    # Without a scan, this pass also reports a malformed row before any fit.
    if scan is None or (may_have_extra_rows and options.extra_rows != "keep"):
        finder = partial(_find_extra_rows_as_batches, options=options, expected=dialect)
        rows = map_files(session, path, files, finder, options.encoding, _EXTRA_ROWS_SCHEMA)
        dialect = exclude_extra_rows(dialect, (ExtraRows(*row) for row in rows.collect()))
        if dialect.excluded_row_keys:  # The count changes, and a footer is no longer malformed.
            scan = _validate_files(session, path, options, dialect).scan
    if scan is not None:
        return scan.to_dataframe(schema), scan
    reader = partial(decode_file, options=options, expected=dialect, columns=dialect.column_names)
    return map_files(session, path, files, reader, options.encoding, schema), None


def _validate_files(
    session: SparkSession, path: str, options: ReadOptions, dialect: CsvDialect
) -> Validation:
    header = "\n".join(dialect.leading_lines[dialect.lines_before_header :]).encode()
    if options.is_utf8 and is_splittable(header, dialect.separator):
        return validate_lines(session.read.text(path), dialect)
    return Validation(None, may_have_extra_rows=True)


def _find_extra_rows_as_batches(
    blocks: Iterator[bytes], file_name: str, options: ReadOptions, expected: CsvDialect
) -> Iterator[pa.RecordBatch]:
    """A `FileReader` that returns the result of `find_extra_rows`, in `_EXTRA_ROWS_SCHEMA`."""
    if extra_rows := find_extra_rows(split_lines(blocks), file_name, options, expected):
        yield pa.RecordBatch.from_pylist([group._asdict() for group in extra_rows])
