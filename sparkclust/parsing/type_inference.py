"""Inferring whether a string column contains numbers, times or durations, and their format."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.data.batch import DictionaryColumn
from sparkclust.data.string_array import to_arrow_strings, to_python_strings
from sparkclust.errors import DataError
from sparkclust.parsing.column_parser import ColumnParser
from sparkclust.parsing.durations import (
    MINUTES_AND_SECONDS,
    has_two_fields,
    parse_time_of_day,
)
from sparkclust.parsing.scalars import (
    NULL_MARKERS,
    find_date_orders,
    parse_number,
    parse_time_of_year,
    parse_timestamp,
    remove_formula_escape,
)
from sparkclust.parsing.units import is_unit_symbol, normalize_unit, split_unit
from sparkclust.settings import Settings

# A numeric column with at most this many distinct values is categorical.
MAX_DISCRETE_VALUES = 12
# The fraction of a column's rows that may be unparsable, such as "over 100".
_MAX_UNPARSABLE_FRACTION = 0.05
# If a column of integers below 1000 also has this many strings with exactly three digits after a
# separator, that separator is a thousands separator.
_MIN_THOUSANDS_SEPARATOR_COUNT = 30
# A systematic sample of this many distinct strings determines the format as well as all of them.
_SAMPLE_SIZE = 2000
_MAX_DATE_LENGTH = len("31. 12. 2024")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)(\.0)?")
_ZERO_PADDED = re.compile(r"0\d+")
_LETTER_CODE = re.compile(r"[A-Z]\d+(\.\d+)?")
# This many distinct strings with the form of a code are not typing errors.
_MIN_CODE_COUNT = 3
# In a column of a fixed width of at least this many digits, one zero-padded value denotes codes.
_MIN_CODE_WIDTH = 4
_DURATION_NAME = re.compile("duration|elapsed|length|runtime", re.IGNORECASE)
# A column of values such as 1:30:00 that are all below this contains durations.
_MAX_SHORT_DURATION = 6 * 3600

# Maps stripped, non-blank strings to their row counts.
StringCounts = Mapping[str, float]


def infer_column_parser(
    name: str, counts: StringCounts, settings: Settings, untyped: bool
) -> ColumnParser:
    """Infer the type and format of the string column `name`.

    `untyped` is `Schema.is_untyped`. Raise `DataError` for conflicting date orders or an ambiguous
    decimal mark.
    """
    has_null_markers = any(map(_is_null_marker, counts))
    counts = _drop_null_markers(counts)
    has_many_values = len(counts) > MAX_DISCRETE_VALUES
    is_timestamp = _count_failures(counts, partial(parse_timestamp, date_order="dmy")) < math.inf
    if is_timestamp and (untyped or has_many_values):
        return infer_timestamp_parser(name, [*counts], settings)
    if has_many_values and (clock_parser := _infer_clock_parser(name, counts)):
        return clock_parser
    # In a typed table, "1,2" is more likely a list of two values than one number.
    decimal_marks = settings.decimal_mark or (".," if untyped else ".")
    if not _is_numeric(counts, decimal_marks) or _has_codes(counts):
        return ColumnParser(name, "text")
    # Integers declared as strings are category codes, unless null markers forced the string type
    # or the cardinality is too high for a categorical column.
    if (
        not untyped
        and not has_null_markers
        and all(map(str.isdigit, counts))
        and len(counts) <= max(MAX_DISCRETE_VALUES, sum(counts.values()) / 2)
    ):
        return ColumnParser(name, "text")
    return _infer_number_parser(name, counts, settings)


def infer_quantity_parser(name: str, counts: StringCounts, settings: Settings) -> ColumnParser:
    """Build the parser of a column that is known to contain neither categories nor dates."""
    counts = _drop_null_markers(counts)
    return _infer_clock_parser(name, counts) or _infer_number_parser(name, counts, settings)


def _is_null_marker(string: str) -> bool:
    return remove_formula_escape(string).casefold() in NULL_MARKERS


def _drop_null_markers(counts: StringCounts) -> StringCounts:
    """Return `counts` without null markers, sorted by string."""
    return {string: counts[string] for string in sorted(counts) if not _is_null_marker(string)}


def _count_failures(counts: StringCounts, parse: Callable[[str], float | None]) -> float:
    """Return the number of rows that `parse` fails for, or infinity if that is too many.

    Up to `_MAX_UNPARSABLE_FRACTION` of the rows may fail. So may that fraction of the distinct
    strings, such as "refused" among amounts, if they are one string or a minority of the rows.
    """
    row_count, failed_rows, failed_strings = sum(counts.values()), 0.0, 0
    for string, count in counts.items():
        if parse(string) is not None:
            continue
        failed_rows, failed_strings = failed_rows + count, failed_strings + 1
        if failed_rows > _MAX_UNPARSABLE_FRACTION * row_count and (
            failed_strings > _MAX_UNPARSABLE_FRACTION * len(counts)
            or (failed_strings > 1 and failed_rows > row_count / 2)
        ):
            return math.inf
    # One parsable string among others, such as a default of "0", does not determine the type.
    return failed_rows if len(counts) - failed_strings > bool(failed_strings) else math.inf


def _is_numeric(counts: StringCounts, decimal_marks: str) -> bool:
    """Return whether the strings are numbers of one unit, under one of `decimal_marks`."""
    # A systematic sample suffices to find the commonest unit, and is cheap for text columns.
    strings = [*counts][:: len(counts) // (2 * _SAMPLE_SIZE) + 1]
    unit = _infer_unit({string: counts[string] for string in strings})
    parsers = (partial(parse_number, decimal_mark=mark, unit=unit) for mark in decimal_marks)
    return any(_count_failures(counts, parse) < math.inf for parse in parsers)


def _infer_unit(counts: StringCounts) -> str | None:
    """Return the commonest unit, None if no string has one, or "" if it is only sporadic."""
    row_counts: defaultdict[str, float] = defaultdict(float)
    spellings: dict[str, list[str]] = {}
    for string, count in counts.items():
        number, unit = split_unit(remove_formula_escape(string))
        if unit and any(parse_number(number, mark) is not None for mark in ".,"):
            row_counts[normalize_unit(unit)] += count
            spellings.setdefault(normalize_unit(unit), []).append(unit)
    if not row_counts:
        return None
    key, row_count = max(row_counts.items(), key=lambda item: item[1])
    unit = Counter(spellings[key]).most_common(1)[0][0]
    is_frequent = row_count > _MAX_UNPARSABLE_FRACTION * sum(counts.values())
    # A few values with a one-letter suffix are names, such as 4G and 5G, or 20s and 30s.
    min_string_count = 2 if len(unit) > 1 else MAX_DISCRETE_VALUES + 1
    is_constant = is_frequent and len(spellings[key]) >= min_string_count
    return unit if is_constant or is_unit_symbol(unit) else ""


def _has_codes(counts: StringCounts) -> bool:
    """Return whether mostly numeric strings are codes, as 00501 and V57 are."""
    if sum(bool(_LETTER_CODE.fullmatch(string)) for string in counts) >= _MIN_CODE_COUNT:
        return True
    padded = [*filter(_ZERO_PADDED.fullmatch, counts)]
    max_exceptions = _MAX_UNPARSABLE_FRACTION * sum(counts.values())
    if sum(counts[string] for string in padded) > max_exceptions:
        return True
    # Infrequent padding denotes codes only if the other values confirm the width.
    widths = [len(string) for string in padded if string.strip("0")]
    if not widths:
        return False
    width = min(widths)
    if len(widths) >= _MIN_CODE_COUNT:
        return sum(n for string, n in counts.items() if len(string) < width) <= max_exceptions
    exceptions = sum(n for string, n in counts.items() if len(string) != width)
    return width >= _MIN_CODE_WIDTH and exceptions <= max_exceptions


def _infer_clock_parser(name: str, counts: StringCounts) -> ColumnParser | None:
    """Return a parser of one of `CLOCK_KINDS`, or None if none applies."""
    if _count_failures(counts, parse_time_of_year) < math.inf:
        return ColumnParser(name, "time_of_year")
    duration_unit = MINUTES_AND_SECONDS if any(map(has_two_fields, counts)) else None
    duration_parser = ColumnParser(name, "duration", unit=duration_unit)
    duration_failures = _count_failures(counts, duration_parser.parse_number)
    time_failures = _count_failures(counts, parse_time_of_day)
    if time_failures < duration_failures:
        return ColumnParser(name, "time_of_day")
    if duration_failures == math.inf:
        return None
    if time_failures == duration_failures:
        is_short = all((parse_time_of_day(string) or 0) < _MAX_SHORT_DURATION for string in counts)
        is_duration = is_short or _DURATION_NAME.search(name)
        return duration_parser if is_duration else ColumnParser(name, "time_of_day")
    # With one unit throughout, as in "90 min", the values are numbers.
    number_parser = ColumnParser(name, "number", unit=_infer_unit(counts))
    is_mixed = duration_failures < _count_failures(counts, number_parser.parse_number)
    return duration_parser if is_mixed else None


def sample_distinct_strings(column: DictionaryColumn) -> dict[str, float] | None:
    """Sample a high-cardinality column, as smaller `counts` for `infer_column_parser`.

    Each sampled string maps to the number of rows that it represents. Return None if the column
    has too few distinct strings to sample.
    """
    if len(column.dictionary) < 2 * _SAMPLE_SIZE:
        return None
    distinct, row_counts = _count_distinct_strings(column)
    if len(distinct) < 2 * _SAMPLE_SIZE:
        return None
    interval = len(distinct) // _SAMPLE_SIZE
    weights = np.zeros(len(distinct))
    weights[::interval] = row_counts[::interval] * interval
    # Frequent strings represent only themselves. So do a few examples of each form that can change
    # the inferred type or format: codes, separators, units and colons.
    is_certain = row_counts * _SAMPLE_SIZE > row_counts.sum()
    code_patterns = (f"^{code.pattern}$" for code in (_ZERO_PADDED, _LETTER_CODE))
    for pattern in (*code_patterns, "[.,]", r"\d ?\pL+$", r"^\d+:\d\d$"):
        is_match = pc.match_substring_regex(distinct, pattern).to_numpy(zero_copy_only=False)
        is_certain[np.flatnonzero(is_match)[:_MIN_CODE_COUNT]] = True
    weights[is_certain] = row_counts[is_certain]
    indices = np.flatnonzero(weights)
    strings = to_python_strings(distinct.take(indices))
    return dict(zip(strings, weights[indices].tolist(), strict=True))


def select_one_string_per_day(column: DictionaryColumn) -> list[str]:
    """Return the first string, in sorted order, for each distinct date prefix."""
    distinct, _ = _count_distinct_strings(column)
    prefixes = pc.utf8_slice_codeunits(distinct, 0, _MAX_DATE_LENGTH)
    return to_python_strings(distinct.take(pc.index_in(prefixes.unique(), prefixes)))


def _count_distinct_strings(column: DictionaryColumn) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct non-blank strings, stripped and sorted, and the row count of each."""
    strings = pc.utf8_trim_whitespace(to_arrow_strings(column.dictionary))
    is_nonblank = pc.not_equal(strings, "").fill_null(False).to_numpy(zero_copy_only=False)
    row_counts = np.bincount(column.indices, minlength=len(strings)) * is_nonblank
    used_indices = np.flatnonzero(row_counts)
    encoded = strings.take(used_indices).dictionary_encode()
    totals = np.bincount(encoded.indices.to_numpy(), row_counts[used_indices])
    sort_order = pc.array_sort_indices(encoded.dictionary).to_numpy()
    return encoded.dictionary.take(sort_order), totals[sort_order]


def has_only_integers(strings: Iterable[str]) -> bool:
    """Return whether each string is a null marker or an unpadded integer, such as 7 or 7.0."""
    return all(_INTEGER.fullmatch(string) or _is_null_marker(string) for string in strings)


def infer_timestamp_parser(name: str, strings: list[str], settings: Settings) -> ColumnParser:
    """Build a timestamp parser, inferring the date order from `strings` unless it is set.

    Raise `DataError` if `strings` contains unambiguous dates of both orders.
    """
    if settings.date_order:
        return ColumnParser(name, "time", date_order=settings.date_order)
    example_by_order = {
        orders.pop(): string for string in strings if len(orders := find_date_orders(string)) == 1
    }
    if len(example_by_order) > 1:
        raise DataError(
            f"The column {name!r} has dates with the day first ({example_by_order['dmy']!r}) and "
            f"with the month first ({example_by_order['mdy']!r}). Use one format, or set "
            "dateOrder (--date-order) to dmy or mdy for the ambiguous dates."
        )
    # Without an unambiguous date, date_order is None and the first ambiguous date raises an error.
    return ColumnParser(name, "time", date_order=next(iter(example_by_order), None))


def _infer_number_parser(name: str, counts: StringCounts, settings: Settings) -> ColumnParser:
    """Build a number parser, inferring the unit, and the decimal mark unless it is set."""
    parser = ColumnParser(name, "number", unit=_infer_unit(counts))
    strings = [split_unit(string)[0] for string in counts] if parser.unit_suffix else [*counts]
    return replace(parser, decimal_mark=settings.decimal_mark or _infer_decimal_mark(name, strings))


def _infer_decimal_mark(name: str, strings: list[str]) -> str:
    """Return "." or ",". Raise `DataError` if the mark is ambiguous and affects the sort order."""
    with_separator = [string for string in strings if "." in string or "," in string]
    with_separator = with_separator[:: len(with_separator) // _SAMPLE_SIZE + 1]
    failure_counts = {
        decimal_mark: sum(parse_number(string, decimal_mark) is None for string in with_separator)
        for decimal_mark in ".,"
    }
    if failure_counts["."] != failure_counts[","]:
        return min(failure_counts, key=failure_counts.__getitem__)
    # All have the form 1.234 or 1,234. The choice affects their sort order only if the column
    # also contains integers without a separator.
    integers = [int(string) for string in strings if string.isdecimal()]
    if not with_separator or not integers or len(strings) <= MAX_DISCRETE_VALUES:
        return "."
    separator = "," if "," in with_separator[0] else "."
    if max(integers) >= 1000:
        return separator
    if len(with_separator) >= _MIN_THOUSANDS_SEPARATOR_COUNT:
        return "." if separator == "," else ","
    if separator == "." and max(integers) < 100:
        return "."
    raise DataError(
        f"In the column {name!r}, {with_separator[0]!r} could contain a decimal mark or a "
        "thousands separator. Set decimalMark (--decimal-mark) to '.' or ','."
    )
