"""Splitting the lines of a delimited file into rows of fields."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from sparkclust.errors import FileError

# A field that contains only these characters is blank.
BLANK_CHARACTERS = " \t"

_QUOTED_FIELD = re.compile(r'"(?:[^"]|"")*"')
_CLOSED_TSV_FIELD = r'(?:"(?:[^"]|"")*"|(?!")[^\t]*)'
# A line that ends inside a quoted field.
_OPEN_TSV_ROW = re.compile(rf'(?:{_CLOSED_TSV_FIELD}\t)*"(?:[^"]|"")*')
# In concatenated files, a byte-order mark precedes a repeated header and its opening quote.
_HEADER_PADDING = ' \t"\ufeff'
_MAX_EXCERPT_LENGTH = 60

csv.field_size_limit(max(csv.field_size_limit(), 2**26))  # The default rejects long free text.


class Row(NamedTuple):
    """A parsed row. Line numbers start at 1, and differ if a quoted field has a line break."""

    first_line: int
    last_line: int
    fields: list[str]

    @property
    def trimmed_length(self) -> int:
        """The number of fields, excluding trailing blank fields."""
        return count_trimmed_fields(self.fields)

    def format_excerpt(self) -> str:
        """Return the start of the non-blank fields, quoted, for a message."""
        text = ", ".join(filter(None, map(str.strip, self.fields)))
        return repr(text[:_MAX_EXCERPT_LENGTH] + "..." * (len(text) > _MAX_EXCERPT_LENGTH))


def is_blank(fields: Iterable[str]) -> bool:
    return not "".join(fields).strip(BLANK_CHARACTERS)


def count_trimmed_fields(fields: Sequence[str]) -> int:
    """Return the number of `fields`, excluding trailing blank fields."""
    count = len(fields)
    while count and not fields[count - 1].strip(BLANK_CHARACTERS):
        count -= 1
    return count


def resize_fields(fields: Sequence[str], count: int) -> list[str]:
    """Return `fields`, truncated or padded with empty strings to the length `count`."""
    return [*fields[:count], *[""] * (count - len(fields))]


def normalize_header_fields(fields: Sequence[str]) -> tuple[str, ...]:
    """Return `fields` in the form in which header rows are compared."""
    trimmed_fields = fields[: count_trimmed_fields(fields)]
    return tuple(field.strip(_HEADER_PADDING) for field in trimmed_fields)


def is_header_copy(row: Row, header: Row) -> bool:
    """Return whether `row` repeats `header`, apart from padding."""
    if row.fields[0].strip(_HEADER_PADDING) != header.fields[0].strip(_HEADER_PADDING):
        return False
    return normalize_header_fields(row.fields) == normalize_header_fields(header.fields)


def iter_rows(
    lines: Iterable[str],
    file_name: str,
    separator: str,
    field_count: int,
    skipped_line_count: int,
    strict: bool,
    is_quoted_file: bool = False,
) -> Iterator[Row]:
    """Yield the non-blank rows of `lines`, which follow `skipped_line_count` lines of a file.

    If `strict`, a malformed quoted field raises FileError. Quotes in TSV are resolved by
    `field_count`, and by `is_quoted_file`: whether a skipped row has a tab in a quoted field.
    """
    records = (
        _parse_tsv_records(iter(lines), field_count, strict, is_quoted_file)
        if separator == "\t"
        else _parse_csv_records(lines, separator, strict)
    )
    last_line = skipped_line_count
    try:
        for fields, consumed_line_count in records:
            first_line, last_line = last_line + 1, skipped_line_count + consumed_line_count
            if not is_blank(fields):
                yield Row(first_line, last_line, fields)
    except csv.Error as error:
        raise FileError(
            f"{file_name}, line {last_line + 1}: a quote in this row is not closed at the end of "
            f'its field ({error}). Close it, and write a quote inside a quoted field as "".'
        ) from None


def _parse_csv_records(
    lines: Iterable[str], separator: str, strict: bool
) -> Iterator[tuple[list[str], int]]:
    """Yield the fields of each record, and the number of lines consumed so far."""
    reader = csv.reader(lines, delimiter=separator, strict=strict)
    for fields in reader:
        yield fields, reader.line_num


def _parse_tsv_records(
    lines: Iterator[str], field_count: int, strict: bool, is_quoted_file: bool
) -> Iterator[tuple[list[str], int]]:
    """Like `_parse_csv_records`, for TSV, which some programs write without any quoting.

    A line with `field_count` tab-separated fields is one record, unless quoting explains it better.
    """
    lookahead: deque[str] = deque()

    def read_line() -> str | None:
        return lookahead.popleft() if lookahead else next(lines, None)

    def is_next_line_complete() -> bool:
        if not lookahead:
            for line in lines:
                lookahead.append(line)
                if line.strip():
                    break
        if not lookahead or not lookahead[-1].strip():
            return True
        return field_count > 1 and lookahead[-1].count("\t") + 1 == field_count

    remaining_lines = iter(read_line, None)
    line_count = 0
    for line in remaining_lines:
        text = line.rstrip("\r\n")
        fields = text.split("\t")
        if '"' not in text:
            line_count += 1
        elif len(fields) == field_count and (
            not _OPEN_TSV_ROW.fullmatch(text) or (not is_quoted_file and is_next_line_complete())
        ):
            fields = list(map(_unquote_field, fields))
            line_count += 1
        else:
            fields, record_line_count = next(
                _parse_csv_records(chain([line], remaining_lines), "\t", strict)
            )
            line_count += record_line_count
            is_quoted_file |= len(fields) == field_count  # Only quoting explains this record.
        yield fields, line_count


def _unquote_field(field: str) -> str:
    return field[1:-1].replace('""', '"') if _QUOTED_FIELD.fullmatch(field) else field
