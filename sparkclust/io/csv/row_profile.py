"""The shape of a file's data rows, and the tests of whether one row departs from it."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sparkclust.io.csv.column_profile import ColumnProfile, profile_columns, starts_with_digit
from sparkclust.io.csv.rows import Row, count_trimmed_fields, is_blank, resize_fields
from sparkclust.parsing.scalars import parse_number

_TOTALS_LABEL = re.compile(r"\b(?:sub)?total[es]?\b", re.IGNORECASE)
_MAX_LABEL_WORD_COUNT = 5
_MAX_SUMMED_COLUMNS = 50
_TYPE_SAMPLE_SIZE = 20
_MAX_SHORT_ROW_FRACTION = 0.05
_MIN_ROW_COUNT = 5
_MIN_COUNTER_LENGTH = 100


class NumericColumn(NamedTuple):
    """A column with one decimal mark. A column that fits both marks has two instances."""

    column_index: int
    decimal_mark: str
    min_total: float
    """A magnitude that a sum of the column reaches, and that its values rarely do."""


@dataclass(frozen=True)
class RowProfile:
    """What the first data rows of a file have in common."""

    column_count: int
    numeric_columns: tuple[NumericColumn, ...]
    required_text_indices: frozenset[int]
    has_full_rows: bool
    """Whether short rows are rare."""
    max_first_column_words: int

    @classmethod
    def from_rows(cls, rows: Sequence[Row], column_count: int) -> "RowProfile":
        rows = [row for row in rows if find_totals_label(row.fields) is None]
        while rows and (
            _is_short(rows[-1].fields, column_count) or len(rows[-1].fields) < column_count
        ):
            rows.pop()  # It may be part of a footer.
        columns = profile_columns(rows, column_count)
        marks_by_index = dict(enumerate(map(_find_decimal_marks, columns)))
        numeric_indices = (index for index, marks in marks_by_index.items() if marks)
        short_row_count = sum(_is_short(row.fields, column_count) for row in rows)
        return cls(
            column_count,
            numeric_columns=tuple(
                NumericColumn(index, mark, _estimate_min_total(columns[index], mark))
                for index in islice(numeric_indices, _MAX_SUMMED_COLUMNS)
                for mark in marks_by_index[index]
            ),
            required_text_indices=frozenset(
                index
                for index, marks in marks_by_index.items()
                if not marks and columns[index].is_required
            ),
            has_full_rows=len(rows) >= _MIN_ROW_COUNT
            and short_row_count < _MAX_SHORT_ROW_FRACTION * len(rows),
            max_first_column_words=columns[0].max_word_count,
        )

    def may_be_footer(self, fields: Sequence[str]) -> bool:
        """Return whether `fields` is short, and either that is rare or it starts with a phrase."""
        is_phrase = 0 < self.max_first_column_words < len(fields[0].split()) - 1
        return _is_short(fields, self.column_count) and (self.has_full_rows or is_phrase)

    def is_note(self, fields: Sequence[str]) -> bool:
        """Return whether the first of `fields` is text that is too long for its column."""
        return len(fields[0].split()) > self.max_first_column_words

    def lacks_text(self, fields: Sequence[str]) -> bool:
        """Return whether `fields` is blank in half of the text columns that data rows fill."""
        fields = resize_fields(fields, self.column_count)
        label_index = find_totals_label(fields)
        if any(column.column_index == label_index for column in self.numeric_columns):
            return True
        indices = self.required_text_indices - {label_index}
        return 2 * sum(is_blank(fields[index]) for index in indices) >= max(1, len(indices))

    def has_large_numbers(self, fields: Sequence[str]) -> bool:
        """Return whether most numbers in `fields` are as large as the sums of their columns."""
        fields = resize_fields(fields, self.column_count)
        filled_indices, large_indices = set(), set()
        for index, decimal_mark, min_total in self.numeric_columns:
            magnitude = abs(parse_addend(fields[index], decimal_mark))
            if magnitude and math.isfinite(min_total):
                filled_indices.add(index)
                if magnitude >= min_total:
                    large_indices.add(index)
        return 2 * len(large_indices) > len(filled_indices)

    def may_be_totals(self, fields: Sequence[str]) -> bool:
        has_label = find_totals_label(fields) is not None
        return has_label or self.lacks_text(fields) or self.has_large_numbers(fields)


def find_totals_label(fields: Sequence[str]) -> int | None:
    """Return the index of the first field like "Total" or "North subtotal", or None."""
    if "total" not in "".join(fields).lower():
        return None
    for index, field in enumerate(fields):
        if _TOTALS_LABEL.search(field) and len(field.split()) <= _MAX_LABEL_WORD_COUNT:
            return index
    return None


def parse_addend(field: str, decimal_mark: str) -> float:
    """Parse `field` as a finite number. Return 0 for anything else, as a spreadsheet's sum does."""
    number = parse_number(field.strip(), decimal_mark) if field else None
    return number if number is not None and math.isfinite(number) else 0.0


def _is_short(fields: Sequence[str], column_count: int) -> bool:
    """Return whether `fields` has values in at most the first half of the columns."""
    return 2 * count_trimmed_fields(fields) <= column_count


def _find_decimal_marks(column: ColumnProfile) -> list[str]:
    """Return the decimal marks that parse the most values, or none if `column` is not numeric."""
    sample = column.sample_present_values(_TYPE_SAMPLE_SIZE)
    candidates = list(filter(starts_with_digit, sample))
    counts = {
        mark: sum(parse_number(value, mark) is not None for value in candidates) for mark in ".,"
    }
    max_count = max(counts.values())
    return [mark for mark in counts if counts[mark] == max_count and 2 * max_count > len(sample)]


def _estimate_min_total(column: ColumnProfile, decimal_mark: str) -> float:
    numbers = [parse_addend(value, decimal_mark) for value in column.values[:-1]]
    magnitudes = [abs(number) for number in numbers if number]
    is_counter = len(set(numbers)) >= _MIN_COUNTER_LENGTH and numbers == sorted(numbers)
    if not magnitudes or is_counter:  # A row number outgrows the sum of its first values.
        return math.inf
    # Only a fraction of the sum, because subtotals may be among the values.
    return max(sum(magnitudes) / 4, 3 * statistics.median(magnitudes))
