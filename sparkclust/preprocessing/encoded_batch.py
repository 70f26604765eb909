"""Batches of encoded rows, which backends cache and passes aggregate."""

import zlib
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.item_rows import ItemRows
from sparkclust.data.batch import Batch
from sparkclust.data.dataset import ScanRequest
from sparkclust.preprocessing.column_encoder import ColumnEncoder, UnknownCategories
from sparkclust.preprocessing.sample_weights import SampleWeightReader
from sparkclust.preprocessing.table_encoder import TableEncoder


@dataclass(frozen=True)
class EncodedBatch:
    """The rows of positive weight of one batch. Unknown categories have the code OTHER."""

    codes: np.ndarray
    weights: np.ndarray | None = None
    unknown_categories: dict[int, UnknownCategories] = field(default_factory=dict)  # by feature
    location: tuple[int, int] = (0, 0)  # the partition, and the first row's index in it
    checksum: int = 0
    items: ItemRows | None = None

    @property
    def rows(self) -> EncodedRows:
        if self.weights is None:
            return EncodedRows.from_codes(self.codes, self.items)
        return EncodedRows(self.codes, self.weights, self.items)

    def recode(self, extended_features: dict[int, ColumnEncoder]) -> "EncodedBatch":
        """Return a copy whose unknown categories have their codes in the extended vocabularies."""
        feature_indices = extended_features.keys() & self.unknown_categories.keys()
        if not feature_indices:
            return self
        codes = self.codes.copy()
        for index in feature_indices:
            unknown = self.unknown_categories[index]
            new_codes = np.array([*map(extended_features[index].encode_category, unknown.values)])
            codes[unknown.rows, index] = new_codes[unknown.indices]
        return replace(self, codes=codes, unknown_categories={})


def encode_batch(
    encoder: TableEncoder, weight_reader: SampleWeightReader, batch: Batch
) -> EncodedBatch:
    batch, weights = weight_reader.drop_zero_weight_rows(batch)
    rows, unknown_categories = encoder.encode_with_unknown(batch)
    location = batch.partition, batch.start
    encoded = EncodedBatch(rows.codes, weights, unknown_categories, location, items=rows.items)
    return replace(encoded, checksum=_compute_checksum(encoded))


def create_encoding_request(
    encoder: TableEncoder, weight_reader: SampleWeightReader, persist: bool = False
) -> ScanRequest:
    """Return the request for a scan that yields an EncodedBatch for each batch."""
    columns = [*encoder.input_columns, *weight_reader.input_columns]
    return ScanRequest(columns, partial(encode_batch, encoder, weight_reader), persist=persist)


def _compute_checksum(batch: EncodedBatch) -> int:
    """Return a sum over the rows, which depends on neither their order nor their partitioning."""
    hashes = batch.rows.compute_hashes()
    for unknown in batch.unknown_categories.values():
        by_value = np.array([zlib.crc32(value.encode()) for value in unknown.values], np.uint64)
        hashes[unknown.rows] ^= by_value[unknown.indices]
    if batch.weights is not None:
        hashes ^= batch.weights.view(np.uint64)
    return int(hashes.sum())
