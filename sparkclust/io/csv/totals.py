"""Verification of suspected totals rows against the sums of the rows that they summarize."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sparkclust.io.csv.row_class import RowClass
from sparkclust.io.csv.row_profile import RowProfile, find_totals_label, parse_addend
from sparkclust.io.csv.rows import Row, resize_fields

# A spreadsheet sums unrounded values, and exports rounded ones.
_ROUNDING_TOLERANCE = 1e-3
_EXACT_TOLERANCE = 1e-9
# A match with this many significant digits, or this many addends, is not a coincidence.
_MIN_DIGIT_COUNT = 4
_MIN_ADDEND_COUNT = 5
# A subtotal may cover the rows since any of this many preceding subtotals.
_MAX_GROUP_STARTS = 200


class Candidate(NamedTuple):
    """A row that may contain totals."""

    row: Row
    preceding_sums: np.ndarray
    """The sum of `compute_addends` over all preceding rows."""
    is_trailing: bool
    """Whether no ordinary row follows it."""


class _Evidence(IntEnum):
    NONE = 0
    WEAK = 1  # A match that could be a coincidence, such as 1 + 1 = 2.
    STRONG = 2


def compute_addends(rows: Sequence[Row], profile: RowProfile) -> np.ndarray:
    """Return an array of shape (rows, 4, numeric columns + 1) for summing over rows.

    Axis 1 holds the number, its magnitude, whether it is non-zero, and 1. The extra column is 0.
    """
    numbers = np.zeros((len(rows), len(profile.numeric_columns) + 1))
    for position, (index, decimal_mark, _) in enumerate(profile.numeric_columns):
        fields = [row.fields[index] if index < len(row.fields) else "" for row in rows]
        number_by_field = {field: parse_addend(field, decimal_mark) for field in set(fields)}
        numbers[:, position] = list(map(number_by_field.__getitem__, fields))
    return np.stack([numbers, np.abs(numbers), numbers != 0, np.ones_like(numbers)], axis=1)


def classify_totals(
    candidates: Sequence[Candidate], file_sums: np.ndarray, profile: RowProfile
) -> list[RowClass]:
    """Classify `candidates`, in file order. `file_sums` sums `compute_addends` over all rows."""
    # Weak matches support each other if most candidates have one.
    row_classes = _classify_in_order(candidates, file_sums, profile, _Evidence.WEAK)
    if row_classes.count(RowClass.EXTRA) > max(2, len(candidates) / 2):
        return row_classes
    return _classify_in_order(candidates, file_sums, profile, _Evidence.STRONG)


def _classify_in_order(
    candidates: Sequence[Candidate],
    file_sums: np.ndarray,
    profile: RowProfile,
    sufficient_evidence: _Evidence,
) -> list[RowClass]:
    excluded_sums = np.zeros_like(file_sums)
    group_starts = [excluded_sums]  # The sums of the data rows above each totals row.
    row_classes: list[RowClass] = []
    category_labels = set()
    for row, preceding_sums, is_trailing in candidates:
        addends = compute_addends([row], profile)[0]
        data_sums = preceding_sums - excluded_sums
        if preceding_sums.any():
            groups = data_sums - np.array([group_starts[0], *group_starts[-_MAX_GROUP_STARTS:]])
        else:  # Totals in the first row summarize the rows below.
            groups = (file_sums - addends)[np.newaxis]
        evidence = _compare_with_sums(row, addends[0], groups, profile)
        label = _get_label(row)
        lacks_text = profile.lacks_text(row.fields)
        follows_totals = len(group_starts) > 1 and (data_sums - group_starts[-1])[3, 0] == 0
        is_unusual = is_trailing and (follows_totals or profile.has_large_numbers(row.fields))
        hint_count = (label is not None) + lacks_text + is_unusual
        if evidence >= (sufficient_evidence if label else _Evidence.STRONG) or (
            hint_count > 1 and (evidence or _matches_means(addends[0], groups[0], profile))
        ):
            row_classes.append(RowClass.EXTRA)
            excluded_sums = excluded_sums + addends
            group_starts.append(data_sums)
        elif (hint_count > 1 and (label or addends[2].any())) or (
            label and evidence and is_trailing
        ):
            row_classes.append(RowClass.AMBIGUOUS)
        else:
            row_classes.append(RowClass.DATA)
            category_labels.add(label)
    # A label that ordinary rows have in the same column is a category, and so not a hint.
    category_labels.discard(None)
    return [
        RowClass.DATA
        if row_class is RowClass.AMBIGUOUS
        and _get_label(candidate.row) in category_labels
        and not profile.has_large_numbers(candidate.row.fields)
        else row_class
        for candidate, row_class in zip(candidates, row_classes, strict=True)
    ]


def _get_label(row: Row) -> tuple[int, str] | None:
    index = find_totals_label(row.fields)
    return None if index is None else (index, row.fields[index])


def _compare_with_sums(
    row: Row, numbers: np.ndarray, groups: np.ndarray, profile: RowProfile
) -> _Evidence:
    """Compare the `numbers` of `row` with `groups`, each a sum of `compute_addends`."""
    sums, magnitudes, addend_counts, row_counts = groups.transpose(1, 0, 2)
    fields = resize_fields(row.fields, profile.column_count)
    digit_counts = [_count_digits(fields[index]) for index, _, _ in profile.numeric_columns]
    is_match = _is_close(numbers, sums, _ROUNDING_TOLERANCE)
    is_precise = (
        _is_close(numbers, sums, _EXACT_TOLERANCE)
        & (np.array([*digit_counts, 0]) >= _MIN_DIGIT_COUNT)
        & (addend_counts > 1)
    )
    # A sum of signed values can be as small as one value, and then equals it by chance.
    is_large = (addend_counts >= _MIN_ADDEND_COUNT) & (
        np.abs(numbers) * addend_counts >= 3 * magnitudes
    )
    if (is_precise | (is_match & is_large)).any():
        return _Evidence.STRONG
    # A count of a text column's values. In a numeric column, it could be a row number.
    numeric_indices = {column.column_index for column in profile.numeric_columns}
    texts = [field.strip() for index, field in enumerate(fields) if index not in numeric_indices]
    if _get_label(row) and str(int(row_counts[0, 0])) in texts:
        return _Evidence.STRONG
    is_weak = _covers_most_columns(is_match.any(axis=0), numbers, profile)
    return _Evidence.WEAK if is_weak else _Evidence.NONE


def _matches_means(numbers: np.ndarray, group: np.ndarray, profile: RowProfile) -> bool:
    sums, _, addend_counts, row_counts = group
    is_match = np.zeros(len(numbers), bool)
    for counts in (addend_counts, row_counts):  # A zero may be a value or a blank.
        is_match |= _is_close(numbers, sums / np.maximum(counts, 1), _ROUNDING_TOLERANCE)
    return _covers_most_columns(is_match & (numbers % 1 != 0), numbers, profile)


def _is_close(numbers: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
    return (numbers != 0) & (np.abs(numbers - expected) <= tolerance * np.abs(numbers))


def _covers_most_columns(is_match: np.ndarray, numbers: np.ndarray, profile: RowProfile) -> bool:
    def count_columns(mask: np.ndarray) -> int:
        return len({profile.numeric_columns[i].column_index for i in np.flatnonzero(mask)})

    return 2 * count_columns(is_match) > count_columns(numbers != 0)


def _count_digits(field: str) -> int:
    """Count the significant digits of the number in `field`."""
    return len(re.sub(r"\D", "", field).strip("0"))
