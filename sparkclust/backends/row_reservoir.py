"""A uniform sample of a stream of unknown length, collected while its rows are counted."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

# A quarter more than the default sample of `training.sampling.compute_sample_size`.
_MAX_ROWS = 125_000
_MAX_VALUES = 25_000_000
_MAX_BYTES = 192 * 2**20
# The reservoir is thinned to its capacity when it exceeds this multiple of it.
_MAX_LOAD = 1.25


@dataclass(frozen=True)
class RowReservoir:
    """`batches` hold each of the `source_row_count` rows with the probability `fraction`."""

    batches: list[pa.RecordBatch]
    fraction: float
    source_row_count: int

    @classmethod
    def from_batches(cls, source: Iterable[pa.RecordBatch], seed: int) -> "RowReservoir":
        # A child sequence is independent of the generator that later samples the reservoir.
        rng = np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])

        def sample_rows(batch: pa.RecordBatch, probability: float) -> pa.RecordBatch:
            return batch.take(np.flatnonzero(rng.random(len(batch)) < probability))

        batches: list[pa.RecordBatch] = []
        fraction, source_row_count, load = 1.0, 0, 0.0
        for batch in source:
            source_row_count += len(batch)
            batches.append(sample_rows(batch, fraction))
            load += _compute_load(batches[-1])
            if load > _MAX_LOAD:
                batches = [sample_rows(each, 1 / load) for each in batches]
                fraction, load = fraction / load, sum(map(_compute_load, batches))
        return cls(batches, fraction, source_row_count)


def _compute_load(batch: pa.RecordBatch) -> float:
    """Return the fraction of the reservoir's capacity that `batch` takes."""
    value_count = len(batch) * batch.num_columns
    return max(len(batch) / _MAX_ROWS, value_count / _MAX_VALUES, batch.nbytes / _MAX_BYTES)
