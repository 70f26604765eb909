"""Parsing and formatting of single numbers and timestamps in locale-specific formats."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache

from dateutil import parser as dateutil_parser

from sparkclust.data.batch import SECONDS_PER_DAY
from sparkclust.parsing.centuries import DEFAULT_CENTURY_START
from sparkclust.parsing.durations import format_time_of_day
from sparkclust.parsing.units import normalize_unit, split_unit

# Casefolded strings that represent a missing number or timestamp.
NULL_MARKERS = (
    *("?", "-", "--", "–", "—", ".", "\\n", "#n/a", "<na>", "na", "n/a", "n.a."),
    *("nan", "nat", "none", "null", "nil", "missing", "unknown"),
)
_EPOCH = datetime(1970, 1, 1)
# The spreadsheet serial date of `_EPOCH`.
_EPOCH_SERIAL_DATE = 25569

# A leap year, which is assigned to timestamps that have no year.
_PLACEHOLDER_YEAR = 1972

# The apostrophe that CSV output prepends to a string that a spreadsheet would evaluate.
_FORMULA_ESCAPE = re.compile(r"^'(?:[\t\r]\s*|\s*(?=[=+@-]))")
# In 5m and 12A, the letter could be a multiplier or part of a code.
_AMBIGUOUS_SUFFIX = re.compile(r"\d[mA-Z]$")
# Keyed by decimal mark, like the next two tables.
_THOUSANDS_SEPARATORS = {".": ", '’", ",": ". '’"}
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{separators}]\d{{2,3}})*[{separators}]\d{{3}}|\d*)"
        rf"([{decimal_mark}]\d*)?([eE][+-]?\d+)?"
    )
    for decimal_mark, separators in _THOUSANDS_SEPARATORS.items()
}
_TO_FLOAT_LITERAL = {
    decimal_mark: str.maketrans(decimal_mark, ".", separators)
    for decimal_mark, separators in _THOUSANDS_SEPARATORS.items()
}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)")
_SERIAL_DATE = re.compile(r"\d{5}(\.\d+)?")
_TWO_DIGIT_YEAR = re.compile(r"(?!\d{4}).*\D\d\d")
# The zones of RFC 2822, and others whose abbreviation is unambiguous.
_ZONE_OFFSETS = {
    **{"z": "+0", "utc": "+0", "gmt": "+0", "est": "-5", "edt": "-4", "cst": "-6", "cdt": "-5"},
    **{"mst": "-7", "mdt": "-6", "pst": "-8", "pdt": "-7", "cet": "+1", "cest": "+2", "eet": "+2"},
    **{"eest": "+3", "jst": "+9", "aest": "+10", "aedt": "+11"},
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
_TIME = rf"""(?P<time>\d\d?:\d\d[\d:.]*(?:(?<=:\d\d:\d\d),\d+)?\s?(?:[ap]m)?)\s?
    (?: (?:utc|gmt)?(?P<offset>[+-]\d\d?(?::?\d\d)?)(?:\s\([a-z\s]+\))?
      | (?P<zone>{"|".join(_ZONE_OFFSETS)}) )?"""
_TIMESTAMP = re.compile(
    rf"""\[?{_WEEKDAY}
    (?P<date> \d{{4}}[-/.]\d\d?[-/.]\d\d?
      | \d\d?[-/]\d\d?[-/](?:\d{{4}}|\d\d) | \d\d?\.\s?\d\d?\.\s?\d{{4}} | \d\d\.\d\d\.\d\d
      | \d\d?(?:st|nd|rd|th|\.)?[-\s/]?{_MONTH},?[-\s/]?(?:\d{{4}}|\d\d)
      | {_MONTH}\s\d\d?(?:st|nd|rd|th)?,?\s\d{{4}} )
    (?:(?:,?[\st]\s*|(?<=\d{{4}}):){_TIME})?\]?""",
    re.IGNORECASE | re.VERBOSE,
)
# The formats of ctime and, without the year, of syslog.
_CTIME = re.compile(
    rf"{_WEEKDAY}(?P<month>{_MONTH})\s+(?P<day>\d\d?)\s{_TIME}(?:\s(?P<year>\d{{4}}))?",
    re.IGNORECASE | re.VERBOSE,
)


def remove_formula_escape(string: str) -> str:
    """Remove the apostrophe that CSV output prepends to -$64.67, and any padding after it."""
    return _FORMULA_ESCAPE.sub("", string) if string.startswith("'") else string


def parse_number(string: str, decimal_mark: str, unit: str | None = None) -> float | None:
    """Parse `string` as a number with `decimal_mark` ("." or ","). Return None on failure.

    Thousands separators are ignored. Enclosing parentheses or a trailing minus sign denote a
    negative number. If `string` has a unit, it must be `unit`; None accepts any.
    """
    if (decimal_mark == "." or "." not in string) and "_" not in string:
        try:
            return float(string)
        except ValueError:
            pass
    if unit is None and _AMBIGUOUS_SUFFIX.search(string):
        return None
    string, found_unit = split_unit(remove_formula_escape(string).replace("−", "-"))
    if found_unit and unit is not None and normalize_unit(found_unit) != normalize_unit(unit):
        return None
    if string[:1] + string[-1:] == "()":
        string = "-" + string[1:-1]
    elif string.endswith("-"):
        string = "-" + string[:-1]
    try:
        is_number = _NUMBER_PATTERNS[decimal_mark].fullmatch(string)
        return float(string.translate(_TO_FLOAT_LITERAL[decimal_mark])) if is_number else None
    except ValueError:
        return None


def format_number(number: float) -> str:
    """Format `number` canonically: 1 and 1.0 give "1", and 0.0 and -0.0 give "0"."""
    return str(int(number)) if math.isfinite(number) and number % 1 == 0 else repr(float(number))


def find_date_orders(string: str) -> set[str]:
    """Return the orders ("dmy", "mdy") that are possible for a date such as 01/02/2024.

    The result is empty if `string` does not start with such a date, or if its day equals its
    month. An ambiguous date with periods as separators is treated as "dmy".
    """
    match = _YEAR_LAST_DATE.match(remove_formula_escape(string).removeprefix("["))
    if not match or match[1].zfill(2) == match[3].zfill(2):
        return set()
    first, separator, second = int(match[1]), match[2], int(match[3])
    if first > 12 or (separator == "." and second <= 12):
        return {"dmy"}
    return {"mdy"} if second > 12 else {"dmy", "mdy"}


def parse_timestamp(
    string: str, date_order: str, century_start: int = DEFAULT_CENTURY_START
) -> float | None:
    """Parse `string` as epoch seconds, in UTC if it has no time zone. Return None on failure.

    A two-digit year is read in the 100 years that begin with `century_start`.
    """
    string = remove_formula_escape(string)
    match = _TIMESTAMP.fullmatch(string)
    if not match:
        ctime = _CTIME.fullmatch(string)
        return _parse_ctime(ctime, ctime["year"]) if ctime and ctime["year"] else None
    try:
        return to_epoch_seconds(datetime.fromisoformat(string))
    except ValueError:
        day_first = date_order == "dmy" and bool(_YEAR_LAST_DATE.match(match["date"]))
    return _combine_date_and_time(match["date"], match, day_first, century_start)


def parse_time_of_year(string: str) -> float | None:
    """Parse a timestamp without a year, such as syslog's Mar 5 17:28:35. Return None on failure."""
    match = _CTIME.fullmatch(string)
    return _parse_ctime(match, str(_PLACEHOLDER_YEAR)) if match and not match["year"] else None


def _parse_ctime(match: re.Match[str], year: str) -> float | None:
    date_string = f"{match['month']} {match['day']} {year}"
    return _combine_date_and_time(date_string, match, False, DEFAULT_CENTURY_START)


def _combine_date_and_time(
    date_string: str, time_match: re.Match[str], day_first: bool, century_start: int
) -> float | None:
    """Return the epoch seconds of `date_string` at the time in the groups of `_TIME`, or None."""
    # dateutil receives only the offset, because it inverts the sign of "GMT+1" as POSIX does.
    offset = time_match["offset"] or _ZONE_OFFSETS[(time_match["zone"] or "z").casefold()]
    time_string = f"{time_match['time'] or '0:00'} {offset}"
    try:
        date_seconds = _parse_date_or_time(date_string, day_first, century_start)
        time_seconds = _parse_date_or_time(time_string, False, DEFAULT_CENTURY_START)
    except (ValueError, OverflowError):
        return None
    # Round to microseconds, so that every format of a timestamp gives the same float.
    return round(date_seconds + time_seconds, 6)


def has_two_digit_year(string: str) -> bool:
    """Return whether `string` is a date or timestamp whose year has no century."""
    match = _TIMESTAMP.fullmatch(remove_formula_escape(string))
    return bool(match and _TWO_DIGIT_YEAR.fullmatch(match["date"]))


def parse_serial_date(string: str) -> float | None:
    """Parse a spreadsheet serial date, such as 45000, as epoch seconds. Return None on failure."""
    if not _SERIAL_DATE.fullmatch(string):
        return None
    return (float(string) - _EPOCH_SERIAL_DATE) * SECONDS_PER_DAY


class _FixedCenturyParserInfo(dateutil_parser.parserinfo):
    """Replaces dateutil's window for two-digit years, which depends on the system clock."""

    def __init__(self, century_start: int) -> None:
        super().__init__()
        self._century_start = century_start

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if century_specified or year >= 100:
            return year
        return self._century_start + (year - self._century_start) % 100


@cache
def _create_dateutil_parser(century_start: int) -> dateutil_parser.parser:
    return dateutil_parser.parser(_FixedCenturyParserInfo(century_start))


@lru_cache(maxsize=100_000)
def _parse_date_or_time(string: str, day_first: bool, century_start: int) -> float:
    """Parse a date, or a time of day on 1970-01-01, as epoch seconds.

    dateutil is slow. The two parts are cached separately because a table has far fewer distinct
    dates and times of day than distinct timestamps.
    """
    parser = _create_dateutil_parser(century_start)
    return to_epoch_seconds(parser.parse(string, dayfirst=day_first, default=_EPOCH))


def to_epoch_seconds(timestamp: date) -> float:
    """Convert to seconds since the Unix epoch, treating dates and naive datetimes as UTC."""
    if not isinstance(timestamp, datetime):
        timestamp = datetime(timestamp.year, timestamp.month, timestamp.day)
    return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()


def format_timestamp(seconds: float) -> str:
    """Format epoch `seconds` as an ISO date, followed by the time unless it is midnight UTC.

    Values outside the range of `datetime` are formatted as "year N".
    """
    try:
        timestamp = _EPOCH + timedelta(seconds=seconds)
    except OverflowError:
        return f"year {1970 + seconds / SECONDS_PER_DAY / 365.2425:.0f}"
    return timestamp.isoformat(" ") if seconds % SECONDS_PER_DAY else timestamp.date().isoformat()


def format_time_of_year(seconds: float) -> str:
    """Format a result of `parse_time_of_year` as in "Mar 5 17:28"."""
    timestamp = _EPOCH + timedelta(seconds=seconds)
    month = dateutil_parser.parserinfo.MONTHS[timestamp.month - 1][0]
    return f"{month} {timestamp.day} {format_time_of_day(seconds % SECONDS_PER_DAY)}"
