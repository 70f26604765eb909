"""Detecting timestamps that have lost or gained a time zone since the fit.

A timestamp without a zone is a local time in an unknown zone, so it cannot be compared with one
that has a zone. In this module `has_time_zone` is None for a column that is compatible with both.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sparkclust.data.batch import ColumnData, DictionaryColumn
from sparkclust.data.schema import Field
from sparkclust.data.string_array import to_arrow_strings
from sparkclust.errors import DataError

# These patterns use only syntax that Python and Arrow (RE2) share.
_TIME_PATTERN = r"\d:\d\d"
_ZONED_TIME_PATTERN = r"(?i)\d:\d\d[\d:.,]*\s*(?:[ap]m)?\s*(?:[+-]\d\d|(?:z|utc|[a-z]{2,3}t)\b)"
_OVERRIDE = "If the local times are in UTC, set validateInput to false (--no-validate-input)."


def infer_has_time_zone(field: Field, column: ColumnData) -> bool | None:
    """Return whether the timestamps in `column` have a zone, or None for dates or a mixture."""
    if field.kind != "text" or not isinstance(column, DictionaryColumn):
        return field.has_time_zone
    has_zoned, has_naive = (_find_string(column, each) is not None for each in (True, False))
    return None if has_zoned == has_naive else has_zoned


def check_field_time_zone(field: Field, has_time_zone: bool) -> None:
    """Raise DataError if the type of `field` contradicts the fit's `has_time_zone`."""
    if field.has_time_zone is (not has_time_zone):
        raise _create_error(field.name, f"the type {field.type_name}", has_time_zone)


def check_column_time_zone(name: str, column: ColumnData, has_time_zone: bool) -> None:
    """Raise DataError if a string in `column` contradicts the fit's `has_time_zone`."""
    if isinstance(column, DictionaryColumn) and (string := _find_string(column, not has_time_zone)):
        raise _create_error(name, f"the value {string!r}", has_time_zone)


def check_value_time_zone(name: str, value: Any, has_time_zone: bool) -> None:
    """Raise DataError if `value` contradicts the fit's `has_time_zone`."""
    string = str(value) if isinstance(value, str | datetime | np.datetime64) else ""
    is_zoned = re.search(_ZONED_TIME_PATTERN, string) is not None
    if is_zoned != has_time_zone and re.search(_TIME_PATTERN, string):
        raise _create_error(name, f"the value {string!r}", has_time_zone)


def _find_string(column: DictionaryColumn, has_time_zone: bool) -> str | None:
    """Return a row's string that has a time of day, with or without a zone as specified."""
    dictionary: Sequence[Any] = column.dictionary
    if isinstance(dictionary, list):  # A typed dictionary holds epoch seconds.
        dictionary = [value if isinstance(value, str) else None for value in dictionary]
    if not len(dictionary):
        return None
    strings = to_arrow_strings(dictionary)
    is_match = pc.match_substring_regex(strings, _ZONED_TIME_PATTERN)
    if not has_time_zone:
        is_match = pc.match_substring_regex(pc.if_else(is_match, None, strings), _TIME_PATTERN)
    is_match = is_match.fill_null(False).to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(is_match[column.indices] if is_match.any() else False)
    return strings[int(column.indices[rows[0]])].as_py() if len(rows) else None


def _create_error(name: str, found: str, has_time_zone: bool) -> DataError:
    if has_time_zone:
        return DataError(
            f"The column {name!r} was fitted on timestamps with a time zone, but here it has "
            f"{found}, without one. Add the zone, with an offset in text or with "
            "`.dt.tz_localize(zone)` in pandas. toPandas() gives local times in "
            f"spark.sql.session.timeZone. {_OVERRIDE}"
        )
    return DataError(
        f"The column {name!r} was fitted on timestamps without a time zone, but here it has "
        f"{found}, with one. Convert it to the local time of the fit, with a cast to timestamp_ntz "
        f"in Spark or `.dt.tz_convert(zone).dt.tz_localize(None)` in pandas. {_OVERRIDE}"
    )
