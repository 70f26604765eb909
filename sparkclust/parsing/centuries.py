"""Choosing the 100-year window in which a column's two-digit years are read.

The choice depends on the column only, never on the system clock.
"""

import re

import numpy as np

from sparkclust.data.batch import SECONDS_PER_DAY
from sparkclust.settings import to_snake_case

# The year near which a column's latest date is expected.
_REFERENCE_YEAR = 2027
DEFAULT_CENTURY_START = _REFERENCE_YEAR - 50
_BIRTH_NAME = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])")
_EXPIRY_NAME = re.compile(r"expir|matur|until|(?<![a-z])(exp|due)(?![a-z])")
# The epoch seconds of 1900 and 2100. Dates outside them are usually sentinels, like 9999-12-31.
_MIN_SECONDS, _MAX_SECONDS = -25_567 * SECONDS_PER_DAY, 47_482 * SECONDS_PER_DAY


def choose_century_start(name: str, seconds: np.ndarray, has_two_digit_years: bool) -> int:
    """Return the first year of the window for the column `name`, given its epoch `seconds`.

    If `has_two_digit_years`, the centuries of `seconds` are ignored. The window contains the
    column's years, with equal margins on both sides, shifted towards `_REFERENCE_YEAR`.
    """
    seconds = seconds[(seconds > _MIN_SECONDS) & (seconds < _MAX_SECONDS)]
    if not len(seconds):
        return DEFAULT_CENTURY_START
    days = np.unique(seconds // SECONDS_PER_DAY).astype(np.int64).astype("datetime64[D]")
    years = np.unique(days.astype("datetime64[Y]").astype(np.int64)) + 1970
    earliest, latest = int(years[0]), int(years[-1])
    if has_two_digit_years:
        earliest, latest = _infer_year_range(name, np.unique(years % 100).tolist())
    centered_start = (earliest + latest) // 2 - 49
    return max(min(max(centered_start, _REFERENCE_YEAR - 99), earliest), latest - 99)


def _infer_year_range(name: str, years: list[int]) -> tuple[int, int]:
    """Return the earliest and the latest full year for the sorted, distinct two-digit `years`.

    Modulo 100, the range ends at a wide gap. Among those gaps and the two centuries, the end
    nearest to `_REFERENCE_YEAR` is chosen, with a higher cost for future years than for past ones.
    """
    name = to_snake_case(name).lower()
    future_cost = 10 if _BIRTH_NAME.search(name) else 0.5 if _EXPIRY_NAME.search(name) else 2
    gaps = np.diff([*years, years[0] + 100]).tolist()
    min_gap = max(gaps) // 2 + 1
    ranges = [
        (century + year + gap - 100, century + year)
        for year, gap in zip(years, gaps, strict=True)
        for century in (1900, 2000)
        if gap >= min_gap
    ]

    def compute_cost(year_range: tuple[int, int]) -> float:
        offset = year_range[1] - _REFERENCE_YEAR
        return max(-offset, future_cost * offset)

    return min(ranges, key=compute_cost)
