"""The scan that brings a sample of raw rows to the driver, within bounded memory."""

import operator
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sparkclust.data.batch import Batch, ColumnData, DictionaryColumn, drop_unreferenced_entries
from sparkclust.data.dataset import Dataset, ScanRequest, scan_and_reduce
from sparkclust.data.string_array import LazyStringArray
from sparkclust.preprocessing.sample_weights import SampleWeightReader
from sparkclust.settings import MAX_STRING_LENGTH, Settings
from sparkclust.training.pass_runner import check_same_rows

# The sample holds about this much text of set-valued columns at most.
_MAX_SET_BYTES = 200_000_000


def collect_rows(
    dataset: Dataset,
    columns: list[str],
    set_columns: Collection[str],
    weight_reader: SampleWeightReader,
    size: int,
    n_rows: int,
    settings: Settings,
) -> Batch:
    """Collect about `size` of the `n_rows` rows, and at least one, in proportion to weight."""
    while True:
        fraction, accepted_weight = min(size / n_rows, 1.0), 0.0
        if weight_reader.parser and size < n_rows:
            # The backend samples at the heaviest row's rate, and lighter rows are then thinned.
            fraction = min(size * weight_reader.max_weight / weight_reader.total_weight, 1.0)
            accepted_weight = fraction * weight_reader.total_weight / size
        request = ScanRequest(
            [*columns, *weight_reader.input_columns],
            partial(
                _prepare_batch,
                weight_reader,
                accepted_weight,
                set_columns,
                _MAX_SET_BYTES / min(size, n_rows),
                settings.unsigned_seed,
            ),
            fraction=fraction,
            seed=settings.unsigned_seed,
        )
        if batches := scan_and_reduce(dataset, request, operator.iadd, "sample", 0):
            return Batch.concatenate(batches)
        check_same_rows(0, 0, has_same_values=size < n_rows)
        size *= 4  # A very small sample can be empty.


def _prepare_batch(
    weight_reader: SampleWeightReader,
    accepted_weight: float,
    set_columns: Collection[str],
    max_row_bytes: float,
    seed: int,
    batch: Batch,
) -> list[Batch]:
    """Keep each row with the probability of its weight over `accepted_weight`.

    If `set_columns` average more than `max_row_bytes`, the rows are thinned in proportion.
    """
    batch, weights = weight_reader.drop_zero_weight_rows(batch)
    row_bytes = sum(_measure_row_bytes(batch.columns[name]) for name in set_columns)
    probabilities: Any = (
        1.0 if weights is None or not accepted_weight else weights / accepted_weight
    )
    probabilities *= min(max_row_bytes / max(row_bytes, 1), 1)
    is_thinned = bool(np.any(probabilities < 1))
    if is_thinned:
        draws = np.random.default_rng([seed, batch.partition, batch.start]).random(batch.n_rows)
        batch = batch.take(np.flatnonzero(draws < probabilities))
    columns = {
        name: column if name in set_columns else _truncate_strings(column)
        for name, column in batch.columns.items()
    }
    if is_thinned:
        # The values of the rows that were not sampled must not reach the driver.
        columns = {
            name: drop_unreferenced_entries(each) if isinstance(each, DictionaryColumn) else each
            for name, each in columns.items()
        }
    return [replace(batch, columns=columns)] if batch.n_rows else []


def _measure_strings(column: ColumnData) -> np.ndarray:
    """Return the length of each row's string, or nothing for a column of other values."""
    if not isinstance(column, DictionaryColumn):
        return np.zeros(0)
    if isinstance(column.dictionary, LazyStringArray):
        lengths = pc.utf8_length(column.dictionary.array).fill_null(0).to_numpy()
    else:
        lengths = np.array(
            [len(each) if isinstance(each, str) else 0 for each in column.dictionary]
        )
    return lengths[column.indices]


def _measure_row_bytes(column: ColumnData) -> float:
    lengths = _measure_strings(column)
    return float(lengths.mean()) if len(lengths) else 0.0


def may_be_truncated(column: ColumnData) -> bool:
    return bool((_measure_strings(column) >= MAX_STRING_LENGTH).any())


def _truncate_strings(column: ColumnData) -> ColumnData:
    """Cut strings to MAX_STRING_LENGTH, so that documents cannot exhaust the driver's memory."""
    if not isinstance(column, DictionaryColumn):
        return column
    if isinstance(column.dictionary, LazyStringArray):
        truncated = pc.utf8_slice_codeunits(column.dictionary.array, 0, MAX_STRING_LENGTH)
        return DictionaryColumn(LazyStringArray(truncated), column.indices)
    values = [v[:MAX_STRING_LENGTH] if isinstance(v, str) else v for v in column.dictionary]
    return DictionaryColumn(values, column.indices)
