"""The result of comparing a row with the data rows of its file."""

from enum import Enum, auto


class RowClass(Enum):
    DATA = auto()
    AMBIGUOUS = auto()
    """The row may be data, so only an option can decide."""
    EXTRA = auto()
    """The row is not data: it belongs to a header or a footer, or contains totals."""
