"""Statistics of a column's first values, against which a suspected non-data row is compared."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import filterfalse, islice

from sparkclust.io.csv.rows import Row, resize_fields
from sparkclust.parsing.scalars import NULL_MARKERS

# Numbers, dates, times and amounts all start with a digit, after any signs and symbols.
_LEADING_DIGIT = re.compile(r"\W*\d")
_MIN_VALUE_COUNT = 3
# The fraction of a column's values that may contradict a property of the column.
_MAX_EXCEPTION_FRACTION = 0.05
_MAX_CATEGORICAL_NOVELTY = 0.2


def starts_with_digit(value: str) -> bool:
    return _LEADING_DIGIT.match(value) is not None


def is_missing(value: str) -> bool:
    """Return whether the stripped `value` is empty or a null marker."""
    return not value or value.casefold() in NULL_MARKERS


class ColumnProfile:
    """The stripped values of one column. Each statistic is computed on first use."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = list(map(str.strip, values))

    @cached_property
    def counts(self) -> Counter[str]:
        """The frequency of each non-empty value."""
        return Counter(filter(None, self.values))

    @cached_property
    def is_quantitative(self) -> bool:
        """Whether the values are numbers, dates or amounts, apart from a few exceptions."""
        counts = {value: count for value, count in self.counts.items() if not is_missing(value)}
        digit_count = sum(count for value, count in counts.items() if starts_with_digit(value))
        text_count = sum(counts.values()) - digit_count
        # Further header rows and a footer may be among the values, even in a short file.
        max_text_count = max(3, _MAX_EXCEPTION_FRACTION * digit_count)
        return digit_count >= _MIN_VALUE_COUNT * max(1, text_count) and text_count <= max_text_count

    @property
    def is_required(self) -> bool:
        """Whether nearly every row has a value."""
        filled_count = self.counts.total()
        max_blank_count = max(1, _MAX_EXCEPTION_FRACTION * len(self.values))
        return (
            filled_count >= _MIN_VALUE_COUNT and len(self.values) - filled_count <= max_blank_count
        )

    @property
    def novelty(self) -> float:
        """The Good-Turing estimate of the probability that another value is a new one."""
        singleton_count = sum(count == 1 for count in self.counts.values())
        return (singleton_count + 1) / (self.counts.total() + 1)

    @property
    def is_categorical(self) -> bool:
        return self.novelty <= _MAX_CATEGORICAL_NOVELTY

    @property
    def max_word_count(self) -> int:
        return max((len(value.split()) for value in self.counts), default=0)

    def sample_present_values(self, size: int) -> list[str]:
        """Return the first `size` values that are not missing."""
        return list(islice(filterfalse(is_missing, self.values), size))

    def is_typical(self, value: str) -> bool:
        """Return whether `value` occurs in the column, or is a quantity like its other values."""
        return value in self.counts or (starts_with_digit(value) and self.is_quantitative)

    def is_type_mismatch(self, value: str) -> bool:
        """Return whether `value` is new text in a column of quantities."""
        return not is_missing(value) and not self.is_typical(value) and self.is_quantitative


def profile_columns(rows: Sequence[Row], column_count: int) -> list[ColumnProfile]:
    resized_rows = [resize_fields(row.fields, column_count) for row in rows]
    columns = zip(*resized_rows, strict=True) if rows else [()] * column_count
    return list(map(ColumnProfile, columns))
