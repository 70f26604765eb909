"""Checkbox columns, which hold one text where a box is ticked and are blank otherwise.

Adjacent checkboxes form one question. A blank means "not ticked" if the row ticks another box of
that question, and otherwise that the question was skipped.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from sparkclust.preprocessing.column_encoder import FIRST_VALUE_CODE, MISSING, ColumnEncoder

UNTICKED = FIRST_VALUE_CODE + 1
UNTICKED_LABEL = "(not ticked)"


def is_checkbox(feature: ColumnEncoder) -> bool:
    return feature.role == "category" and len(feature.values) == 1 and not feature.pooled


def find_checkbox_groups(
    features: Sequence[ColumnEncoder], codes: np.ndarray
) -> tuple[tuple[int, ...], ...]:
    """Return the indices of each run of two or more checkboxes. `codes` is (rows, features)."""

    def has_blank_boxes(index: int) -> bool:
        return is_checkbox(features[index]) and bool((codes[:, index] == MISSING).any())

    runs = (tuple(run) for is_box, run in groupby(range(len(features)), has_blank_boxes) if is_box)
    return tuple(run for run in runs if len(run) > 1)


def mark_unticked(by_feature: np.ndarray, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """Recode the blanks of answered questions in `by_feature`, (features, rows), in place."""
    for group in map(list, groups):
        is_blank = by_feature[group] == MISSING
        by_feature[group] = np.where(is_blank & ~is_blank.all(axis=0), UNTICKED, by_feature[group])
    return by_feature
