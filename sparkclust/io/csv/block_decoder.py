"""The Arrow decoder of CSV and TSV on both backends. A block is whole lines of data, as UTF-8."""

import codecs
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparkclust.io.csv.dialect import ROW_KEY_SEPARATOR, CsvDialect
from sparkclust.io.csv.python_reader import build_string_array
from sparkclust.io.csv.rows import BLANK_CHARACTERS, iter_rows

_DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())


def is_splittable(block: bytes, separator: str) -> bool:
    """Return whether Arrow splits `block` as the reference reader does, with one row on each line.

    Arrow would silently merge the rows after an unclosed quote into one field.
    """
    if not separator.isascii():
        return False
    terminators = rf"\x{ord(separator):02x}\r\n"
    field = rf'(?:"(?:[^"\r\n]|"")*"|[^"{terminators}][^{terminators}]*|)'
    return b'"' not in block or _contains_match(block, rf"\A(?:{field}[{terminators}])*{field}\z")


def decode_block(
    block: bytes, dialect: CsvDialect, columns: Sequence[str], as_dictionary: bool = False
) -> pa.Table | None:
    """Return the `columns` of the data rows in `block`, or None if one of those rows is ragged.

    `block` must be valid UTF-8 for which `is_splittable` holds. Empty fields become null. With
    `as_dictionary`, strings are dictionary-encoded, unless rows have to be dropped.
    """
    names = list(dialect.column_names)
    # Names are never blank or padded, so these cannot collide with them.
    trailing_names = [f" {index}" for index in range(len(names), dialect.field_count)]
    parse = partial(_parse_block, block, dialect, names + trailing_names)
    try:
        selected_names = list(dict.fromkeys(columns)) or names[:1]
        data_type = _DICTIONARY_TYPE if as_dictionary else pa.string()
        table = parse(selected_names + trailing_names, data_type)
        if trailing_names and pc.any(_find_non_blank_rows(table.select(trailing_names))).as_py():
            return None
        if dialect.excluded_row_keys or _may_have_blank_rows(table, block, dialect.separator):
            table = _drop_non_data_rows(parse(names, pa.string()), dialect)
    except pa.ArrowInvalid:
        return None
    return table.select(columns)


def has_suspect_line(block: bytes, dialect: CsvDialect) -> bool:
    """Return whether a line of `block` may be a repeated header or totals."""
    return _has_matching_line(block, dialect.suspect_line_pattern)


def has_quoted_tab(block: bytes) -> bool:
    """Return whether a quoted field of the splittable TSV `block` contains a tab."""
    return b'"' in block and _contains_match(block, r'(?:\A|[\t\r\n])"(?:[^"\t\r\n]|"")*\t')


def find_last_line(block: bytes, separator: str) -> str | None:
    """Return the last line of `block` that has more than quotes, separators and blanks."""
    end = len(block.rstrip(f'"{separator}{BLANK_CHARACTERS}\r\n'.encode()))
    if not end:
        return None
    start = block.rfind(b"\n", 0, end) + 1
    start = max(start, block.rfind(b"\r", start, end) + 1)
    return block[start:].splitlines()[0].decode()


def _parse_block(
    block: bytes,
    dialect: CsvDialect,
    field_names: list[str],
    columns: list[str],
    data_type: pa.DataType,
) -> pa.Table:
    # Arrow rejects empty input, and drops a leading byte-order mark, which here is part of a value.
    if not block or block.startswith(codecs.BOM_UTF8):
        block = b"\n" + block
    return pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(
            column_names=field_names, use_threads=False, block_size=len(block) + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, invalid_row_handler=partial(_handle_ragged_row, dialect)
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(columns, data_type),
            include_columns=columns,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _handle_ragged_row(dialect: CsvDialect, ragged_row: pyarrow.csv.InvalidRow) -> str:
    """Tell Arrow to skip a row that is blank or excluded, and to fail on any other."""
    rows = iter_rows([ragged_row.text], "", dialect.separator, dialect.field_count, 0, strict=False)
    is_data = any(dialect.make_row_key(row.fields) not in dialect.excluded_row_keys for row in rows)
    return "error" if is_data else "skip"


def _may_have_blank_rows(table: pa.Table, block: bytes, separator: str) -> bool:
    """`table` has some of the columns of `block`. Its first column usually rules blank rows out."""
    if pc.all(_find_non_blank_rows(table.select([0])), min_count=0).as_py():
        return False
    blank_line = rf'["\x{ord(separator):02x}{BLANK_CHARACTERS}]+(?:[\r\n]|\z)'
    return _has_matching_line(block, blank_line)


def _drop_non_data_rows(table: pa.Table, dialect: CsvDialect) -> pa.Table:
    """Drop the blank rows of `table`, and those in `dialect.excluded_row_keys`."""
    row_mask = _find_non_blank_rows(table)
    if dialect.excluded_row_keys:
        separator = build_string_array([ROW_KEY_SEPARATOR])[0]
        keys = pc.binary_join_element_wise(*table.columns, separator, null_handling="replace")
        excluded_keys = build_string_array(sorted(dialect.excluded_row_keys))
        row_mask = pc.and_not(row_mask, pc.is_in(keys, excluded_keys))
    return table.filter(row_mask)


def _find_non_blank_rows(table: pa.Table) -> pa.ChunkedArray:
    row_mask = None
    for column in table.columns:
        lengths = pc.binary_length(pc.ascii_ltrim(column.cast(pa.string()), BLANK_CHARACTERS))
        has_value = pc.and_kleene(column.is_valid(), lengths.cast(pa.bool_()))
        row_mask = has_value if row_mask is None else pc.or_(row_mask, has_value)
        if pc.all(row_mask, min_count=0).as_py():
            break
    return row_mask


def _has_matching_line(block: bytes, pattern: str) -> bool:
    """Return whether a line of `block` starts with a match of `pattern`."""
    # With one literal prefix, RE2 skips between lines with memchr. An alternation would prevent it.
    return any(_contains_match(block, start + pattern) for start in (r"\A", r"\n", r"\r"))


def _contains_match(content: bytes, pattern: str) -> bool:
    """Search `content` for `pattern` with RE2, which takes linear time."""
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    array = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(content)])
    return bool(pc.match_substring_regex(array, pattern)[0].as_py())
