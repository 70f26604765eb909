"""Parsing the values of one column as categories, numbers, times or durations."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sparkclust.data.batch import ColumnData, DictionaryColumn, from_arrow, to_dictionary_column
from sparkclust.data.string_array import LazyStringArray
from sparkclust.errors import DataError
from sparkclust.parsing.centuries import DEFAULT_CENTURY_START
from sparkclust.parsing.digit_patterns import (
    parse_durations_by_pattern,
    parse_numbers_by_pattern,
    parse_timestamps_by_pattern,
)
from sparkclust.parsing.durations import (
    MINUTES_AND_SECONDS,
    format_duration,
    format_time_of_day,
    format_two_fields,
    parse_duration,
    parse_time_of_day,
)
from sparkclust.parsing.scalars import (
    NULL_MARKERS,
    find_date_orders,
    format_number,
    format_time_of_year,
    format_timestamp,
    parse_number,
    parse_serial_date,
    parse_time_of_year,
    parse_timestamp,
    remove_formula_escape,
    to_epoch_seconds,
)
from sparkclust.parsing.units import is_unit_symbol
from sparkclust.settings import MAX_STRING_LENGTH

ParserKind = Literal["text", "number", "time", "time_of_day", "time_of_year", "duration"]
# The kinds whose values are seconds, and for which a number without a unit has no meaning.
CLOCK_KINDS = ("time_of_day", "time_of_year", "duration")


def normalize_category(category: str) -> str:
    """Return a key that ignores case, Unicode form, extra whitespace and a trailing period."""
    key = " ".join(unicodedata.normalize("NFKC", category).casefold().split()).removesuffix(".")
    if key.startswith(("(", "[")):  # pandas prints (0, 5] as (0.0, 5.0] in a column with nulls.
        return key.replace(".0,", ",").replace(".0]", "]").replace(".0)", ")")
    return key


@dataclass(frozen=True)
class ColumnParser:
    """The type and format of a column, inferred during fitting and saved with the model.

    Attributes:
        name: The column's name.
        kind: The type that values are parsed as. "time" is a date or timestamp, and
            "time_of_year" is a timestamp without a year.
        decimal_mark: "." or ",".
        date_order: "dmy" or "mdy". If None, parsing an ambiguous date raises `DataError`.
        null_markers: Casefolded strings that represent a missing number or timestamp.
        missing_values: The user's codes for a missing value, of any kind.
        unit: The only unit that a number may have: "" for none, and None for any. For durations,
            `MINUTES_AND_SECONDS` if values such as 45:30 are accepted.
        century_start: The first of the 100 years in which a two-digit year is read.
    """

    name: str
    kind: ParserKind
    decimal_mark: str = "."
    date_order: str | None = None
    null_markers: tuple[str, ...] = NULL_MARKERS
    missing_values: tuple[Any, ...] = ()
    unit: str | None = None
    century_start: int = DEFAULT_CENTURY_START

    @cached_property
    def unit_suffix(self) -> str:
        """The string that follows a number in a label, such as " kg". Symbols are omitted."""
        is_shown = self.kind == "number" and self.unit and not is_unit_symbol(self.unit)
        return f" {self.unit}" if is_shown else ""

    def format_value(self, number: float) -> str:
        """Format a result of `parse_number` as a string that parses to the same value."""
        if self.kind == "duration":
            is_two_fields = self.unit == MINUTES_AND_SECONDS
            return format_two_fields(number) if is_two_fields else format_duration(number)
        if self.kind == "time_of_day":
            return format_time_of_day(number)
        if self.kind == "time_of_year":
            return format_time_of_year(number)
        if self.kind == "time":
            return format_timestamp(number)
        return format_number(number) + self.unit_suffix

    @cached_property
    def _missing_categories(self) -> set[str]:
        categories = map(self._format_category, self.missing_values)
        return {normalize_category(category) for category in categories if category is not None}

    @cached_property
    def _missing_numbers(self) -> list[float]:
        numbers = map(self._convert_to_number, self.missing_values)
        return [number for number in numbers if number is not None]

    def parse_category(self, value: Any) -> str | None:
        """Return the canonical category string of `value`, or None if it is missing."""
        category = self._format_category(value)
        if self.missing_values and normalize_category(category or "") in self._missing_categories:
            return None
        return category

    def _format_category(self, value: Any) -> str | None:
        if isinstance(value, str):
            value = value[:MAX_STRING_LENGTH].strip()
            if self.kind == "text" or not value:
                return value or None
            if self.kind == "number" and value.isascii() and value.removeprefix("-").isdigit():
                # Parsing as float would merge long integer codes.
                return str(int(value)) + self.unit_suffix
        elif isinstance(value, bool | np.bool_):
            return str(value).lower()
        elif isinstance(value, int | np.integer) and self.kind != "time":
            return str(value) + self.unit_suffix
        number = self._convert_to_number(value)
        if number is None:
            return str(value)
        if math.isnan(number):
            return None
        return format_timestamp(number) if isinstance(value, date) else self.format_value(number)

    def parse_number(self, value: Any) -> float | None:
        """Parse `value` as a number or as seconds: NaN if missing, None if unparsable."""
        number = self._convert_to_number(value)
        if not self.missing_values:
            return number
        if number is None:
            return math.nan if self.parse_category(value) is None else None
        return math.nan if number in self._missing_numbers else number

    def mask_missing_values(self, numbers: np.ndarray) -> np.ndarray:
        """Return `numbers` with NaN for each of `missing_values`."""
        if not self.missing_values:
            return numbers
        codes = np.array(
            self._missing_numbers, numbers.dtype if numbers.dtype.kind == "f" else None
        )
        return np.where(np.isin(numbers, codes), np.nan, numbers)

    def _convert_to_number(self, value: Any) -> float | None:
        if isinstance(value, str):
            return self._parse_string(remove_formula_escape(value.strip()))
        if self.kind in CLOCK_KINDS:
            return self._convert_clock_value(value)
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        if isinstance(value, date):
            return to_epoch_seconds(value) if value == value else math.nan  # pd.NaT != pd.NaT
        try:
            return float(str(value) if isinstance(value, np.float32) else value)
        except TypeError:  # None or pd.NA.
            return math.nan

    def _convert_clock_value(self, value: Any) -> float | None:
        """Convert a non-string `value` for one of `CLOCK_KINDS`."""
        if isinstance(value, timedelta) and self.kind == "duration":
            return value.total_seconds()
        if isinstance(value, time) and self.kind == "time_of_day":
            return parse_time_of_day(value.isoformat())
        return math.nan if str(value).casefold() in self.null_markers else None

    def parse_numbers(self, column: ColumnData) -> np.ndarray:
        """Return float64 of shape (n_rows,), with NaN for missing and unparsable values."""
        if isinstance(column, DictionaryColumn):
            return self.parse_dictionary(column.dictionary)[0][column.indices]
        return column.astype(np.float64, copy=False)

    def parse_dictionary(self, dictionary: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Parse each entry of `dictionary` as `parse_number` does.

        Return the float64 values, with NaN for missing and unparsable entries, and the indices
        of the unparsable entries.
        """
        numbers, pending_indices = np.empty(len(dictionary)), np.arange(len(dictionary))
        pending = DictionaryColumn(dictionary, pending_indices)
        if isinstance(dictionary, LazyStringArray):
            numbers = self._parse_vectorized(dictionary)
            pending_indices = np.flatnonzero(np.isnan(numbers))
            # Deduplicate before scalar parsing, because blank entries may repeat.
            pending = to_dictionary_column(from_arrow(dictionary.array.take(pending_indices)))
        parsed = [self.parse_number(value) for value in pending.dictionary]
        numbers[pending_indices] = np.array(parsed, np.float64)[pending.indices]
        is_unparsable = np.array([number is None for number in parsed], bool)[pending.indices]
        return self.mask_missing_values(numbers), pending_indices[is_unparsable]

    def _parse_vectorized(self, strings: LazyStringArray) -> np.ndarray:
        """Parse `strings` as float64. Return NaN where the scalar parser is required."""
        if self.kind == "duration":
            return parse_durations_by_pattern(strings.array, self._convert_to_number)
        if self.kind in CLOCK_KINDS:
            return parse_timestamps_by_pattern(strings.array, self._convert_to_number)
        if self.kind == "time":
            numbers = strings.parse_iso_timestamps()
            parse_by_pattern = parse_timestamps_by_pattern
        else:
            numbers = strings.parse_plain_numbers(self.decimal_mark)
            parse_by_pattern = parse_numbers_by_pattern
        pending_indices = np.flatnonzero(np.isnan(numbers))
        pending = strings.array.take(pending_indices)
        numbers[pending_indices] = parse_by_pattern(pending, self._convert_to_number)
        return numbers

    def _parse_string(self, string: str) -> float | None:
        """Parse a stripped string. Return NaN if it is missing and None if it is unparsable."""
        if self.kind == "time":
            date_order, *other_orders = (
                [self.date_order] if self.date_order else find_date_orders(string) or ["mdy"]
            )
            if other_orders:
                raise DataError(
                    f"The date {string!r} in column {self.name!r} could have the day or the month "
                    "first. Set dateOrder (--date-order) to dmy or mdy."
                )
            number = parse_timestamp(string, date_order, self.century_start)
            if number is None:
                number = parse_serial_date(string)
        elif self.kind == "time_of_day":
            number = parse_time_of_day(string)
        elif self.kind == "time_of_year":
            number = parse_time_of_year(string)
        elif self.kind == "duration":
            number = parse_duration(string, self.unit == MINUTES_AND_SECONDS)
        else:
            number = parse_number(string, self.decimal_mark, self.unit)
            if number is None:  # A string such as "2,5" is unambiguous under either decimal_mark.
                number = parse_number(string, "," if self.decimal_mark == "." else ".", self.unit)
        if number is None and (not string or string.casefold() in self.null_markers):
            return math.nan
        return number
