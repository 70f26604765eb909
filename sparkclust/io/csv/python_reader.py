"""The reference reader of delimited files: Python's csv module, with line numbers in errors.

Both backends use it for the lines that Arrow might parse differently.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice

import numpy as np
import pyarrow as pa

from sparkclust.errors import FileError
from sparkclust.io.csv.dialect import CsvDialect, detect_part_dialect, read_head
from sparkclust.io.csv.rows import Row, is_blank, iter_rows
from sparkclust.io.options import ReadOptions

_FIELDS_PER_BATCH = 100_000


def build_batches(
    rows: Iterator[Row], file_name: str, dialect: CsvDialect, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Yield the `columns` of the data `rows` as strings. Raises FileError for a ragged row."""
    names = list(dialect.column_names)
    records = _iter_included_fields(rows, file_name, dialect)
    while batch := list(islice(records, _FIELDS_PER_BATCH // dialect.field_count + 1)):
        arrays = map(build_string_array, islice(zip(*batch, strict=True), len(names)))
        yield pa.RecordBatch.from_arrays(list(arrays), names).select(columns)


def build_string_array(strings: Sequence[str]) -> pa.Array:
    """Convert `strings` to Arrow, with null for "". Avoids `pa.array`, which imports pandas."""
    encoded = list(map(str.encode, strings))
    lengths = np.fromiter(map(len, encoded), np.int32, len(encoded))
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    buffers = [np.packbits(lengths > 0, bitorder="little"), offsets, b"".join(encoded)]
    return pa.Array.from_buffers(pa.string(), len(strings), list(map(pa.py_buffer, buffers)))


def parse_data_rows(
    lines: Iterator[str], file_name: str, options: ReadOptions, expected: CsvDialect
) -> tuple[CsvDialect, Iterator[Row]]:
    """Return the dialect of one file, and its non-blank rows below the header."""
    head = read_head(lines, options)
    dialect = detect_part_dialect(head, file_name, options, expected)
    # The header is parsed again, because dialect detection does not validate quotes.
    offset = dialect.lines_before_header
    lines = islice(chain(head, lines), offset, None)
    return dialect, parse_remaining_rows(lines, file_name, dialect, offset)


def parse_remaining_rows(
    lines: Iterator[str],
    file_name: str,
    dialect: CsvDialect,
    skipped_line_count: int,
    is_quoted_file: bool = False,
) -> Iterator[Row]:
    """Return the non-blank rows of `lines` below the header. See `iter_rows` for the arguments."""
    rows = iter_rows(
        lines,
        file_name,
        dialect.separator,
        dialect.field_count,
        skipped_line_count,
        strict=True,
        is_quoted_file=is_quoted_file,
    )
    return dropwhile(lambda row: row.first_line <= dialect.lines_before_data, rows)


def _iter_included_fields(
    rows: Iterator[Row], file_name: str, dialect: CsvDialect
) -> Iterator[list[str]]:
    excluded_keys = dialect.excluded_row_keys
    for row in rows:
        if not excluded_keys or dialect.make_row_key(row.fields) not in excluded_keys:
            if is_ragged(row.fields, dialect):
                raise make_ragged_row_error(file_name, row, dialect)
            yield row.fields


def is_ragged(fields: Sequence[str], dialect: CsvDialect) -> bool:
    return len(fields) != dialect.field_count or not is_blank(fields[len(dialect.column_names) :])


def make_ragged_row_error(file_name: str, row: Row, dialect: CsvDialect) -> FileError:
    location = f"{file_name}, line {row.first_line}"
    if len(row.fields) == dialect.field_count:
        return FileError(
            f"{location}: there is a value after the last column. Add its column to the header."
        )
    return FileError(
        f"{location}: expected {dialect.field_count} fields separated by {dialect.separator!r}, "
        f"found {len(row.fields)}. Fix the row, quoting fields that contain the separator, or "
        "pass --separator or --skip-rows if they were detected incorrectly. If each line is a "
        "list of items, pass --format baskets."
    )
