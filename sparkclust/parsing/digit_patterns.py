"""Vectorized parsing of strings that differ only in their digits, such as $1,204.50 and $9,999.00.

The digit pattern of a string replaces each ASCII digit with 1, so it gives the digits' offsets.
The meaning of the other characters is derived by calling the scalar parser on examples, so that
each format is implemented only once.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from sparkclust.data.batch import EXACT_DIGITS
from sparkclust.data.string_array import to_python_strings
from sparkclust.errors import DataError

# Returns NaN for a missing value and None for an unparsable string.
ScalarParser = Callable[[str], float | None]

_DIGITS_TO_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_ASCII_ZERO, _ASCII_ONE = b"01"
# Below this group size, scalar parsing costs less than the fixed overhead of a pattern.
_MIN_STRINGS_PER_PATTERN = 20
# Below this magnitude, epoch microseconds are exact in float64.
_MAX_EXACT_SECONDS = 2**32
# The largest power of ten that is exact in float64.
_MAX_EXACT_DIVISOR = 1e22
# Matches the time of day within a digit pattern.
_TIME_OF_DAY = re.compile(
    r"(?:^|[\st]|(?<=1111):)(?P<hour>11?):(?P<minute>11)"
    r"(?::(?P<second>11)(?:[.,](?P<fraction>1{1,6})1*)?)?"
    r"(?![\d:.])(?P<am_pm>\s?[ap]\.?m)?",
    re.IGNORECASE,
)


def parse_numbers_by_pattern(strings: pa.Array, parse_scalar: ScalarParser) -> np.ndarray:
    """Parse `strings` as float64. Return NaN where the scalar parser is required."""
    numbers = np.full(len(strings), np.nan)
    for pattern, indices, byte_matrix in _group_by_pattern(strings):
        digits = byte_matrix[:, _is_digit(byte_matrix[0])]
        has_exponent = re.search(r"[eEｅＥ](?![^\W\d]|\)?$)", pattern)
        if has_exponent or not 0 < digits.shape[1] <= EXACT_DIGITS:
            continue
        # Only a leading zero can change the format: "0,125" has no thousands separator.
        divisors = [
            _infer_divisor(pattern.replace("1", first_digit, 1), parse_scalar)
            for first_digit in "01"
        ]
        has_leading_zero = digits[:, 0] == _ASCII_ZERO
        numbers[indices] = _parse_digits(digits) / np.where(has_leading_zero, *divisors)
    return numbers


def _infer_divisor(example: str, parse_scalar: ScalarParser) -> float:
    """Return the signed power of ten that divides the digits of `example` to give its value.

    The digits of `example` must be 0 or 1. Return NaN if there is no exact divisor.
    """
    significand, number = int(re.sub("[^01]", "", example)), parse_scalar(example)
    if not significand or not number or not math.isfinite(number):
        return math.nan
    divisor = math.copysign(10 ** round(math.log10(significand / abs(number))), number)
    is_exact = 1 <= abs(divisor) <= _MAX_EXACT_DIVISOR and significand / divisor == number
    return divisor if is_exact else math.nan


def parse_timestamps_by_pattern(strings: pa.Array, parse_scalar: ScalarParser) -> np.ndarray:
    """Parse `strings` as epoch seconds. Return NaN where the scalar parser is required.

    The time of day is replaced with 1:00 and added back arithmetically, so `parse_scalar` is
    called per distinct date rather than per timestamp.
    """
    seconds = np.full(len(strings), np.nan)
    for pattern, indices, byte_matrix in _group_by_pattern(strings):
        if time_match := _TIME_OF_DAY.search(pattern):
            offset_microseconds = _reset_time_of_day(byte_matrix, time_match)
            base_seconds = _parse_distinct_timestamps(byte_matrix, parse_scalar)
            seconds[indices] = (base_seconds * 1e6 + offset_microseconds) / 1e6
    return seconds


def parse_durations_by_pattern(strings: pa.Array, parse_scalar: ScalarParser) -> np.ndarray:
    """Parse `strings` as seconds. Return NaN where the scalar parser is required.

    A duration is the sum of its digits' contributions. Each contribution is the value of an
    example in which all other digits are 0.
    """
    seconds = np.full(len(strings), np.nan)
    for pattern, indices, byte_matrix in _group_by_pattern(strings):
        zeros = pattern.replace("1", "0")
        digit_offsets = [offset for offset, character in enumerate(pattern) if character == "1"]
        if len(indices) < 10 * len(digit_offsets) or parse_scalar(zeros) != 0:
            continue
        digits = byte_matrix[:, _is_digit(byte_matrix[0])] - _ASCII_ZERO
        microseconds = np.zeros(len(indices))
        for offset, digit_column in zip(digit_offsets, digits.T, strict=True):
            examples = (f"{zeros[:offset]}{digit}{zeros[offset + 1 :]}" for digit in range(10))
            contributions = np.array([*map(parse_scalar, examples)], np.float64)
            contributions[abs(contributions) >= _MAX_EXACT_SECONDS / len(digit_offsets)] = np.nan
            microseconds += (contributions * 1e6).round()[digit_column]
        seconds[indices] = microseconds / 1e6
    return seconds


def _reset_time_of_day(byte_matrix: np.ndarray, time_match: re.Match[str]) -> np.ndarray:
    """Overwrite the time in each row of `byte_matrix` with 1:00, valid in 12- and 24-hour formats.

    Return each row's original time minus its new time in microseconds, or NaN if the original
    time is invalid.
    """

    def to_byte_offset(character_offset: int) -> int:
        return len(time_match.string[:character_offset].encode())

    def parse_group(group_name: str) -> np.ndarray:
        start, end = map(to_byte_offset, time_match.span(group_name))
        return _parse_digits(byte_matrix[:, start:end])

    hour, minute, second, fraction = map(parse_group, ("hour", "minute", "second", "fraction"))
    is_valid = (minute < 60) & (second < 60) & (hour <= (12 if time_match["am_pm"] else 23))
    if time_match["am_pm"]:
        is_valid, hour = is_valid & (hour > 0), hour % 12
    time_start, time_end = map(to_byte_offset, time_match.span())
    time_bytes = byte_matrix[:, time_start:time_end]
    time_bytes[:, _is_digit(time_bytes[0])] = _ASCII_ZERO
    byte_matrix[:, to_byte_offset(time_match.end("hour")) - 1] = _ASCII_ONE
    microseconds = fraction * 10 ** (6 - len(time_match["fraction"] or ""))
    offset_seconds = (hour - 1) * 3600 + minute * 60 + second
    return np.where(is_valid, offset_seconds * 1e6 + microseconds, np.nan)


def _parse_distinct_timestamps(byte_matrix: np.ndarray, parse_scalar: ScalarParser) -> np.ndarray:
    """Return each row's epoch seconds or NaN, calling `parse_scalar` once per distinct row."""
    n_rows, byte_length = byte_matrix.shape
    buffers = [None, pa.py_buffer(byte_matrix)]
    encoded = pa.Array.from_buffers(pa.binary(byte_length), n_rows, buffers).dictionary_encode()
    seconds = np.full(len(encoded.dictionary), np.nan)
    # The scalar fallback raises the error again, quoting the unmodified string.
    with suppress(DataError):
        seconds[:] = [parse_scalar(row.decode()) for row in to_python_strings(encoded.dictionary)]
    return np.where(abs(seconds) < _MAX_EXACT_SECONDS, seconds, np.nan)[encoded.indices.to_numpy()]


def _is_digit(byte_values: np.ndarray) -> np.ndarray:
    """Return a mask of the ASCII digits in a uint8 array. Bytes below "0" wrap around."""
    return byte_values - _ASCII_ZERO < 10


def _parse_digits(digits: np.ndarray) -> np.ndarray:
    """Parse ASCII digits of shape (n_rows, n_digits) as one integer-valued float64 per row."""
    integers = np.zeros(len(digits))
    for digit in digits.T:
        integers = integers * 10 + (digit - _ASCII_ZERO)
    return integers


def _group_by_pattern(strings: pa.Array) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield `(pattern, indices, byte_matrix)` for each frequent, non-empty digit pattern.

    `byte_matrix` is a writable uint8 copy of the UTF-8 bytes of `strings[indices]`, with shape
    (len(indices), byte length of the pattern).
    """
    if len(strings) < _MIN_STRINGS_PER_PATTERN:
        return
    strings = strings.fill_null("")
    _, offsets, data = strings.buffers()
    buffers = [None, offsets, pa.py_buffer(data.to_pybytes().translate(_DIGITS_TO_ONES))]
    patterns = pa.Array.from_buffers(strings.type, len(strings), buffers, offset=strings.offset)
    encoded = patterns.dictionary_encode()
    pattern_ids = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
    sort_order, group_sizes = np.argsort(pattern_ids, kind="stable"), np.bincount(pattern_ids)
    group_ends = group_sizes.cumsum()
    for pattern_id in np.flatnonzero(group_sizes >= _MIN_STRINGS_PER_PATTERN):
        if pattern := encoded.dictionary[pattern_id].as_py():
            group_end = group_ends[pattern_id]
            indices = sort_order[group_end - group_sizes[pattern_id] : group_end]
            byte_length = len(pattern.encode())
            group_data = strings.take(indices).buffers()[2]
            group_bytes = np.frombuffer(group_data, np.uint8, len(indices) * byte_length)
            yield pattern, indices, group_bytes.reshape(-1, byte_length).copy()
