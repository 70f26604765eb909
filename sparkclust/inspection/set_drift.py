"""Drift in a set-valued column: the rates of empty sets, of each item, and of new items.

The sampling unit is the row. The items of one row are dependent, so tests over item occurrences
count each row as at most one observation.
"""

from dataclasses import replace

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.item_rows import UNKNOWN_ITEM
from sparkclust.inspection.column_drift import (
    MAX_NEW_VALUES,
    ColumnDrift,
    DriftTest,
    estimate_unknown_count,
)
from sparkclust.inspection.formatting import (
    format_count,
    format_list,
    format_percent,
    truncate_text,
)
from sparkclust.inspection.item_frequencies import select_largest
from sparkclust.inspection.statistics import compute_total_variation_distance
from sparkclust.preprocessing.column_encoder import MISSING
from sparkclust.preprocessing.table_encoder import TableEncoder

_MAX_DESCRIBED_ITEMS = 3
_KNOWN_ITEMS = slice(UNKNOWN_ITEM + 1, None)


def sum_set_size_moments(rows: EncodedRows, encoder: TableEncoder) -> np.ndarray:
    """Return the weighted sums of each set's sizes and of their squares. Shape (2, sets)."""
    moments = np.zeros((2, len(encoder.sets)))
    if rows.items is not None:
        set_indices = encoder.category_index.item_index.repeat_by_item(np.arange(len(encoder.sets)))
        for set_index in range(len(encoder.sets)):
            sizes = rows.items.sum_lookups(set_indices == set_index)
            moments[:, set_index] = (rows.weights * sizes).sum(), (rows.weights * sizes**2).sum()
    return moments


def measure_set_drift(
    encoder: TableEncoder,
    set_index: int,
    table_before: CountTable,
    table_after: CountTable,
    size_moments: np.ndarray,
    row_test: DriftTest,
) -> ColumnDrift:
    """Test one set. Both tables have one cluster, and `encoder` includes the new items.

    `size_moments` is the set's column of `sum_set_size_moments` for the new rows.
    """
    feature_index, feature = [*encoder.sets.items()][set_index]
    item_slice, tables = (
        encoder.category_index.item_index.get_slice(set_index),
        (table_before, table_after),
    )
    empty_before, empty_after = (
        table.get_feature_counts(feature_index).item(MISSING) / table.total for table in tables
    )
    # Fractions of the rows, and then of the item occurrences.
    rates_before, rates_after = (table.item_counts[item_slice, 0] / table.total for table in tables)
    before, after = (rates / (rates.sum() or 1) for rates in (rates_before, rates_after))
    is_new = rates_before == 0
    is_new[UNKNOWN_ITEM] = True
    new_share = float(after[is_new].sum())
    expected_new_share = _estimate_new_share(rates_before * row_test.sample_sizes[0])
    labels = feature.item_labels[_KNOWN_ITEMS]
    new_items = [labels[i] for i in select_largest((after * is_new)[_KNOWN_ITEMS], MAX_NEW_VALUES)]

    findings = []
    if row_test.has_rate_changed(empty_before, empty_after):
        findings.append(
            f"no items in {format_percent(empty_after)}, was {format_percent(empty_before)}"
        )
    changed_items = row_test.find_changed_rates(
        rates_before[_KNOWN_ITEMS], rates_after[_KNOWN_ITEMS]
    )
    changes = np.abs(rates_after - rates_before)[_KNOWN_ITEMS]
    if after.any() and before.any():
        occurrence_test = _adjust_for_set_sizes(row_test, size_moments, table_after.total)
        if new_share > expected_new_share and occurrence_test.has_rate_changed(
            expected_new_share, new_share
        ):
            examples = format_list([truncate_text(item, 40) for item in new_items], 4)
            findings.append(
                f"{format_percent(new_share)} of the items are new, against an expected "
                f"{format_percent(expected_new_share)} ({examples or 'too many to list'})"
            )
        # A full vocabulary was selected by training frequency, which biases the omnibus test.
        elif not len(changed_items) and occurrence_test.has_distribution_shifted(
            before[_KNOWN_ITEMS], after[_KNOWN_ITEMS], use_omnibus_test=not before[UNKNOWN_ITEM]
        ):
            changed_items = select_largest(changes, _MAX_DESCRIBED_ITEMS)
    for index in changed_items[select_largest(changes[changed_items], _MAX_DESCRIBED_ITEMS)]:
        old, new = (
            format_percent(each[_KNOWN_ITEMS][index]) for each in (rates_before, rates_after)
        )
        findings.append(f"{truncate_text(labels[index], 40)} in {new}, was {old}")
    if (omitted_count := len(changed_items) - _MAX_DESCRIBED_ITEMS) > 0:
        findings.append(f"{format_count(omitted_count, 'more item')} changed")
    return ColumnDrift(
        column=feature.name,
        drifted=bool(findings),
        findings=findings,
        shift=compute_total_variation_distance(before, after),
        missingBefore=empty_before,
        missingAfter=empty_after,
        newShare=new_share,
        expectedNewShare=expected_new_share,
        newValues=new_items,
    )


def _estimate_new_share(counts: np.ndarray) -> float:
    """Estimate the fraction of new item occurrences in another sample like `counts`."""
    unknown_count = estimate_unknown_count(counts[_KNOWN_ITEMS], counts[UNKNOWN_ITEM])
    return float(unknown_count / (counts.sum() or 1))


def _adjust_for_set_sizes(
    row_test: DriftTest, size_moments: np.ndarray, total_weight: float
) -> DriftTest:
    """Return the test for fractions of item occurrences, in which a row weighs as its set's size.

    Both sample sizes are divided by Kish's design effect for the sizes in the new rows.
    """
    size_sum, squared_sum = size_moments
    design_effect = total_weight * squared_sum / size_sum**2
    size_before, size_after = (size / design_effect for size in row_test.sample_sizes)
    return replace(row_test, sample_sizes=(size_before, size_after))
