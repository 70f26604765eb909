"""Streaming whole CSV and TSV files through the Arrow decoder, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from sparkclust.io.csv.block_decoder import (
    decode_block,
    find_last_line,
    has_quoted_tab,
    has_suspect_line,
    is_splittable,
)
from sparkclust.io.csv.dialect import (
    CsvDialect,
    detect_first_dialect,
    detect_part_dialect,
    read_head,
)
from sparkclust.io.csv.extra_rows import exclude_extra_rows, find_extra_rows, is_suspect_last_line
from sparkclust.io.csv.python_reader import build_batches, parse_remaining_rows
from sparkclust.io.options import ReadOptions
from sparkclust.io.text import count_lines, read_blocks, read_lines, split_lines


@dataclass(frozen=True)
class DelimitedFiles:
    """Local delimited files, as one table of string columns with null for empty fields."""

    schema: pa.Schema
    options: ReadOptions
    dialect_by_file: dict[str, CsvDialect]

    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the data rows in file order. Raises FileError on reaching a malformed row."""
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        for file, dialect in self.dialect_by_file.items():
            blocks = read_blocks(file, self.options.encoding)
            for batch in decode_file(blocks, file, self.options, dialect, schema.names):
                # Without columns, `from_arrays` would lose the row count.
                yield pa.RecordBatch.from_arrays(batch.columns, schema=schema) if schema else batch


def open_delimited(
    path: str, files: Sequence[str], options: ReadOptions, default_separator: str
) -> DelimitedFiles:
    """Detect the dialect and the extra rows of the `files` under `path`, and log the warnings."""
    lines_by_file = ((file, read_lines(file, options.encoding)) for file in files)
    dialect = detect_first_dialect(path, lines_by_file, options, default_separator)
    schema = pa.schema(
        pa.field(name, pa.string(), metadata=metadata)
        for name, metadata in dialect.column_metadata.items()
    )
    dialect_by_file = dict.fromkeys(files, dialect)
    for file in files:
        if options.extra_rows != "keep" and _may_have_extra_rows(file, options, dialect):
            extra_rows = find_extra_rows(read_lines(file, options.encoding), file, options, dialect)
            dialect_by_file[file] = exclude_extra_rows(dialect, extra_rows)
    return DelimitedFiles(schema, options, dialect_by_file)


def decode_file(
    blocks: Iterator[bytes],
    file_name: str,
    options: ReadOptions,
    expected: CsvDialect,
    columns: Sequence[str],
) -> Iterator[pa.RecordBatch]:
    """Yield the `columns` of one file's data rows. `blocks` come from `transcode_blocks`.

    The reference reader continues from the first block that Arrow cannot decode. Raises FileError
    for a malformed row, or if the column names differ from those of `expected`.
    """
    dialect, header, blocks = _split_header(blocks, file_name, options, expected)
    block, line_count, is_quoted_file = header, dialect.lines_before_header, False
    if is_splittable(header, dialect.separator):
        for next_block in blocks:
            line_count += count_lines(block)
            if dialect.separator == "\t" and not is_quoted_file:
                is_quoted_file = has_quoted_tab(block)
            block = next_block
            if not is_splittable(block, dialect.separator):
                break
            if (table := decode_block(block, dialect, columns)) is None:
                break
            yield from filter(len, table.to_batches())
        else:
            return
    lines = split_lines(chain([block], blocks))
    rows = parse_remaining_rows(lines, file_name, dialect, line_count, is_quoted_file)
    yield from build_batches(rows, file_name, dialect, columns)


def _split_header(
    blocks: Iterator[bytes], file_name: str, options: ReadOptions, expected: CsvDialect
) -> tuple[CsvDialect, bytes, Iterator[bytes]]:
    """Return the dialect of one file, the lines of its header, and the blocks below them."""
    head_blocks = []

    def record_blocks() -> Iterator[bytes]:
        for block in blocks:
            head_blocks.append(block)
            yield block

    head = read_head(split_lines(record_blocks()), options)
    dialect = detect_part_dialect(head, file_name, options, expected)
    header_start, data_start = (
        len("".join(head[:line_count]).encode())
        for line_count in (dialect.lines_before_header, dialect.lines_before_data)
    )
    content = b"".join(head_blocks)
    return dialect, content[header_start:data_start], chain([content[data_start:]], blocks)


def _may_have_extra_rows(file: str, options: ReadOptions, expected: CsvDialect) -> bool:
    dialect, _, blocks = _split_header(read_blocks(file, options.encoding), file, options, expected)
    last_line = None
    for block in blocks:
        if has_suspect_line(block, dialect):
            return True
        last_line = find_last_line(block, dialect.separator) or last_line
    return last_line is not None and is_suspect_last_line(last_line, dialect)
