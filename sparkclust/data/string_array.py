"""High-cardinality string dictionaries, kept in Arrow for vectorized parsing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.errors import DataError

# Below this length, scalar parsing costs less than the fixed overhead of the Arrow calls.
_MIN_LAZY_LENGTH = 200
_MAX_REPORTED_COLUMNS = 20
# Numbers without thousands separators or units, keyed by decimal mark.
_PLAIN_NUMBER_PATTERNS = {".": r"^-?\d+(\.\d+)?([eE][-+]?\d\d?)?$", ",": r"^-?\d+(,\d+)?$"}
# For the years 1900 to 2099, epoch microseconds are exact in float64, so the seconds are rounded
# as by `datetime.timestamp`.
_ISO_TIMESTAMP_PATTERN = r"^(19|20)\d\d-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?Z?)?$"


class LazyStringArray(Sequence[Any]):
    """An Arrow string array that is converted to Python strings on first element access."""

    def __init__(self, array: pa.Array) -> None:
        # Copy, because a slice is pickled with its parent's buffers and some Arrow kernels
        # mishandle slices.
        self.array = pa.concat_arrays([array])

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyStringArray, (self.array,)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self._strings[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._strings)

    @cached_property
    def _strings(self) -> list[str | None]:
        return to_python_strings(self.array)

    def parse_plain_numbers(self, decimal_mark: str) -> np.ndarray:
        """Parse the strings as float64. Return NaN where another parser is required."""
        if decimal_mark == ".":
            # Try the cast first: matching the regex takes three times as long.
            with suppress(pa.ArrowInvalid):
                # In ASCII, "-", "." and the digits sort before ":".
                has_numeric_prefix = pc.and_(pc.greater(self.array, "-"), pc.less(self.array, ":"))
                return _cast_to_float64(pc.if_else(has_numeric_prefix, self.array, None))
        plain_numbers = self._mask_mismatches(_PLAIN_NUMBER_PATTERNS[decimal_mark])
        return _cast_to_float64(pc.replace_substring(plain_numbers, ",", "."))

    def parse_iso_timestamps(self) -> np.ndarray:
        """Parse ISO 8601 UTC timestamps as epoch seconds. Return NaN for other strings.

        One invalid date, such as 30 February, makes the entire result NaN.
        """
        with suppress(pa.ArrowInvalid):
            strings = pc.ascii_rtrim(self._mask_mismatches(_ISO_TIMESTAMP_PATTERN), "Z")
            microseconds = strings.cast(pa.timestamp("us")).cast(pa.int64())
            return microseconds.to_numpy(zero_copy_only=False) / 10**6
        return np.full(len(self), np.nan)

    def _mask_mismatches(self, pattern: str) -> pa.Array:
        """Return the array with null for each string that does not match the regex `pattern`."""
        return pc.if_else(pc.match_substring_regex(self.array, pattern), self.array, None)


def _cast_to_float64(strings: pa.Array) -> np.ndarray:
    return strings.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def to_dictionary_values(strings: pa.Array) -> Sequence[Any]:
    """Convert `strings` to the dictionary of a `DictionaryColumn`: a list, or lazy if long.

    Raise `UnicodeError` for invalid UTF-8, which neither Spark nor Parquet checks for.
    """
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid as error:
        raise UnicodeError from error
    if len(strings) >= _MIN_LAZY_LENGTH:
        return LazyStringArray(strings)
    return to_python_strings(strings)


def make_invalid_utf8_error(column_names: list[str]) -> DataError:
    """Build the error for invalid UTF-8 in at least one of `column_names`."""
    return DataError(
        f"A string in the columns {column_names[:_MAX_REPORTED_COLUMNS]} is not valid UTF-8. "
        "Read the source with its actual character encoding, or exclude that column."
    )


def to_python_strings(strings: pa.Array) -> list[Any]:
    """Return the same list as `strings.to_pylist()`, faster."""
    return strings.to_numpy(zero_copy_only=False).tolist()


def to_arrow_strings(strings: Sequence[Any]) -> pa.Array:
    """Convert to a `large_string` array, without materializing a `LazyStringArray`."""
    if isinstance(strings, LazyStringArray):
        return strings.array.cast(pa.large_string())
    return pa.array(strings, pa.large_string())
