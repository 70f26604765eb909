"""Recognizing baskets in a file that is read as CSV, whose columns would be mere positions."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from sparkclust.errors import FileError
from sparkclust.io.csv.rows import Row

log = logging.getLogger("sparkclust")

_MIN_ROWS = 10
_MIN_LENGTH_COUNT = 3
# The rows of a table, apart from titles and footers, have one length.
_MAX_MODAL_LENGTH_FRACTION = 0.8
# Of the rows, those with neither a blank nor a repeated value before their last value.
_MIN_SET_FRACTION = 0.9
_LETTER = re.compile(r"[^\W\d]")


def check_for_baskets(rows: Sequence[Row], file_name: str, has_header: bool) -> None:
    """Raise FileError if the first `rows` of a file are baskets. Warn if they may be a table."""
    if not _has_varying_lengths([row.trimmed_length for row in rows]):
        return
    baskets = [[field.strip() for field in row.fields[: row.trimmed_length]] for row in rows]
    if not _has_unordered_items(baskets):
        return
    message = (
        f"{file_name} looks like baskets: its rows differ in length, and their values do not keep "
        "to one column. Read a text file of baskets with --format baskets"
    )
    if _has_varying_lengths([len(row.fields) for row in rows]):
        raise FileError(f"{message}, and skip a header with --skip-rows 1.")
    first_basket, other_items = baskets[0], {item for basket in baskets[1:] for item in basket}
    if has_header and 2 * len(other_items.intersection(first_basket)) >= len(first_basket):
        raise FileError(f"{message}, or pass --no-header to read each position as a column.")
    # Repeated measurements with dropout have the same shape as baskets of numbers.
    if 2 * sum(bool(_LETTER.search(item)) for item in other_items) > len(other_items):
        log.warning("%s. As it is read now, each position is a column.", message)


def _has_varying_lengths(lengths: Sequence[int]) -> bool:
    counts = Counter(lengths)
    return (
        len(lengths) >= _MIN_ROWS
        and len(counts) >= _MIN_LENGTH_COUNT
        and max(counts.values()) <= _MAX_MODAL_LENGTH_FRACTION * len(lengths)
    )


def _has_unordered_items(baskets: Sequence[list[str]]) -> bool:
    """Return whether `baskets` are sets, whose repeated items mostly occur at several indices."""
    set_count = sum(len(set(basket) - {""}) == len(basket) for basket in baskets)
    if set_count < _MIN_SET_FRACTION * len(baskets):
        return False
    indices_by_item: dict[str, list[int]] = defaultdict(list)
    for basket in baskets:
        for index, item in enumerate(basket):
            indices_by_item[item].append(index)
    repeated = [indices for indices in indices_by_item.values() if len(indices) > 1]
    unordered_count = sum(len(indices) for indices in repeated if len(set(indices)) > 1)
    return 2 * unordered_count > sum(map(len, repeated))
