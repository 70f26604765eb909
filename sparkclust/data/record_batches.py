"""Turning a stream of decoded Arrow batches into the results of a scan, on either backend."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparkclust.data.batch import Batch, from_arrow
from sparkclust.data.dataset import ScanRequest
from sparkclust.data.item_arrays import count_entries, is_set_type
from sparkclust.data.string_array import make_invalid_utf8_error

# Large enough to amortize Python's overhead for each column, and small enough to limit memory.
_TARGET_BATCH_VALUES = 2_000_000
_MIN_BATCH_ROWS = 8_192
# Encoding takes about 100 bytes for each item of a set.
_MAX_BATCH_ITEMS = 2_000_000
# Strings of a greater mean length may be delimited items or words, of about _ITEM_BYTES each.
_MAX_SCALAR_BYTES = 64
_ITEM_BYTES = 8


def compute_batch_rows(n_columns: int) -> int:
    """Return the number of rows that a reader should decode at once."""
    return max(_MIN_BATCH_ROWS, _TARGET_BATCH_VALUES // max(n_columns, 1))


def limit_batch_rows(row_count: int, item_count: int) -> int:
    """Return the batch size that splits `row_count` rows evenly, within _MAX_BATCH_ITEMS each."""
    batch_count = max(1, -(-item_count // _MAX_BATCH_ITEMS))
    return max(1, -(-row_count // batch_count))


def estimate_text_items(string_count: int, byte_count: int) -> int:
    """Estimate the items in strings of `byte_count` bytes in all. Short strings count as none."""
    return byte_count // _ITEM_BYTES if byte_count > _MAX_SCALAR_BYTES * string_count else 0


def estimate_items(columns: Iterable[Any]) -> int:
    """Estimate the items in the sets and long strings of `columns`, ignoring numpy arrays."""
    item_count = 0
    for column in columns:
        if isinstance(column, np.ndarray):
            continue
        if is_set_type(column.type):
            item_count += count_entries(column)
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            item_count += estimate_text_items(len(column), column.nbytes)
    return item_count


def split_by_items(tables: Iterable[Any]) -> Iterator[Any]:
    """Slice each Arrow table or record batch that has more than about _MAX_BATCH_ITEMS items."""
    for table in tables:
        step = limit_batch_rows(len(table), estimate_items(table.columns))
        if step >= len(table):
            yield table
        else:
            yield from (table.slice(start, step) for start in range(0, len(table), step))


def convert_record_batches(
    record_batches: Iterable[pa.RecordBatch], request: ScanRequest, partition: int = 0
) -> Iterator[Any]:
    """Yield `request.convert` of the sampled rows of one partition.

    The columns of `record_batches` have the names in `request.columns`.
    """
    start = 0
    for batch in split_by_items(sample_record_batches(record_batches, request, partition)):
        yield request.convert(to_batch(batch, partition, start))
        start += len(batch)


def to_batch(record_batch: pa.RecordBatch | pa.Table, partition: int, start: int) -> Batch:
    """Raise `DataError` for a string that is not UTF-8."""
    columns = {}
    for name, array in zip(record_batch.schema.names, record_batch.columns, strict=True):
        try:
            columns[name] = from_arrow(array)
        except UnicodeError:
            raise make_invalid_utf8_error([name]) from None
    return Batch(columns, len(record_batch), partition, start)


def sample_record_batches(
    record_batches: Iterable[pa.RecordBatch], request: ScanRequest, partition: int = 0
) -> Iterator[pa.RecordBatch | pa.Table]:
    """Keep each row with the probability `request.fraction`, and merge the small results."""
    if request.fraction >= 1:
        yield from filter(len, record_batches)
        return
    rng, target_rows = (
        np.random.default_rng([request.seed, partition]),
        compute_batch_rows(len(request.columns)),
    )
    pending: list[pa.RecordBatch] = []
    n_pending = item_count = 0
    for batch in record_batches:
        if not (n_rows := rng.binomial(len(batch), request.fraction)):
            continue
        batch = _decode_dictionaries(batch.take(np.sort(rng.choice(len(batch), n_rows, False))))
        is_full = n_pending >= target_rows or item_count >= _MAX_BATCH_ITEMS
        if pending and (is_full or batch.schema != pending[0].schema):
            yield pa.Table.from_batches(pending)
            pending, n_pending, item_count = [], 0, 0
        pending.append(batch)
        n_pending, item_count = n_pending + n_rows, item_count + estimate_items(batch.columns)
    if pending:
        yield pa.Table.from_batches(pending)


def _decode_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the dictionary entries of the rows that were not sampled."""
    arrays = [a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for a in batch.columns]
    return pa.RecordBatch.from_arrays(arrays, batch.schema.names)
