"""The row count below which a value is withheld from what is shared."""

from typing import Any

# A value that occurs in fewer rows than this could identify those rows.
DEFAULT_MIN_ROWS = 5


def has_min_rows(counts: Any, min_rows: float) -> Any:
    """Return whether a weighted count, or each in an array, reaches `min_rows`."""
    # Not `>= min_rows`: with fractional weights, the count of a single row can be below 1.
    return counts > min_rows - 1
