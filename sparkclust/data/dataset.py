"""The interface that a backend implements: count rows, scan them in batches, and map-reduce."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

from sparkclust.data.batch import Batch
from sparkclust.data.schema import Schema
from sparkclust.utils.parallel import map_in_threads


@dataclass(frozen=True)
class ScanRequest:
    """The parameters of a scan.

    Attributes:
        columns: Names of the columns to read.
        convert: Applied to each raw `Batch`. Its results form the `BatchCollection`.
        fraction: Probability that a row is sampled.
        seed: Random seed of the sampling.
        persist: Whether the batches will be reduced more than once.
    """

    columns: Sequence[str]
    convert: Callable[[Batch], Any]
    fraction: float = 1.0
    seed: int = 0
    persist: bool = False


class BatchCollection(Protocol):
    """The converted batches of a scan."""

    def reduce(
        self,
        map_batch: Callable[[Any], Any],
        merge: Callable[[Any, Any], Any],
        name: str,
        result_bytes: int,
    ) -> Any:
        """Merge `map_batch(batch)` over all batches, in any order. Return None if there are none.

        `map_batch` must be pure, because it may be retried. `name` describes the job to the user,
        and `result_bytes` estimates the size of one result.
        """


class Dataset(Protocol):
    """A table in a backend."""

    schema: Schema

    def count(self) -> int:
        """Return the number of rows."""

    def open(self, request: ScanRequest) -> AbstractContextManager[BatchCollection]:
        """Open a scan. Exiting the context releases any persisted batches."""


@dataclass(frozen=True)
class InMemoryBatches:
    """A `BatchCollection` in the memory of this process, mapped in threads."""

    batches: Sequence[Any]

    def reduce(
        self,
        map_batch: Callable[[Any], Any],
        merge: Callable[[Any, Any], Any],
        name: str,
        result_bytes: int,
    ) -> Any:
        return reduce(merge, map_in_threads(map_batch, self.batches)) if self.batches else None


def scan_and_reduce(
    dataset: Dataset,
    request: ScanRequest,
    merge: Callable[[Any, Any], Any],
    name: str,
    result_bytes: int,
) -> Any:
    """Scan `dataset` once and merge the results of `request.convert`, or return None if empty.

    `name` and `result_bytes` are passed to `BatchCollection.reduce`.
    """
    with dataset.open(request) as batches:
        return batches.reduce(_identity, merge, name, result_bytes)


def _identity(batch: Any) -> Any:
    return batch
