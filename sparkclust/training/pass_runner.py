"""Running passes over all rows. Coroutines share passes, and each pass verifies the input."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from sparkclust.core.count_table import CountTable
from sparkclust.core.objectives import Objective
from sparkclust.data.dataset import BatchCollection
from sparkclust.errors import DataError, InputChangedError
from sparkclust.preprocessing.column_encoder import ColumnEncoder
from sparkclust.preprocessing.encoded_batch import EncodedBatch
from sparkclust.preprocessing.table_encoder import TableEncoder
from sparkclust.settings import MAX_COUNT_TABLE_SIZE
from sparkclust.training.aggregators import Aggregator, IterationState, VocabularyCountAggregator
from sparkclust.utils.progress import describe_step

Result = TypeVar("Result")
# Yields the aggregator that it needs next, and is sent that aggregator's result over all rows.
PassCoroutine = Generator[Aggregator, Any, Result]
# The row count, the checksum, and one result for each aggregator.
_PartialResult = tuple[int, int, list[Any]]


class PassRunner:
    def __init__(self, batches: BatchCollection, encoder: TableEncoder, n_rows: int) -> None:
        self.encoder = encoder
        self.n_rows = n_rows
        self.pass_count = 0
        self._batches = batches
        self._checksum: int | None = None
        self._extended_features: dict[int, ColumnEncoder] = {}

    def run_initial_pass(
        self, objective: Objective, starts: Sequence[CountTable]
    ) -> list[IterationState]:
        """Count all rows under each of `starts`, and complete the vocabularies of `encoder`."""
        results = self.run([VocabularyCountAggregator(objective, s, self.encoder) for s in starts])
        encoder = self.encoder = results[0].extend_vocabulary(self.encoder)
        self._extended_features = {i: encoder.features[i] for i in results[0].unknown_counts}
        check_table_size(encoder, max(start.k for start in starts))
        return [
            IterationState.from_pass(
                objective,
                encoder.reindex_counts(start),
                counts.to_count_table(encoder),
                counts.to_expectation(encoder),
            )
            for start, counts in zip(starts, results, strict=True)
        ]

    def run_coroutines(self, coroutines: Sequence[PassCoroutine[Result]]) -> list[Result]:
        """Run `coroutines` to completion in lockstep, so that they share each pass."""
        return_values: dict[int, Result] = {}
        results: dict[int, Any] = dict.fromkeys(range(len(coroutines)))
        while results:
            aggregators = {}
            for index, result in results.items():
                try:
                    aggregators[index] = coroutines[index].send(result)
                except StopIteration as stop:
                    return_values[index] = stop.value
            results = dict(zip(aggregators, self.run(list(aggregators.values())), strict=True))
        return [return_values[index] for index in range(len(coroutines))]

    def run(self, aggregators: Sequence[Aggregator]) -> list[Any]:
        """Return each aggregator's result over all rows, in as few passes as memory allows."""
        groups = _group_by_payload(aggregators)
        return [result for group in groups for result in self._run_pass(group)]

    def _run_pass(self, aggregators: list[Aggregator]) -> list[Any]:
        self.pass_count += 1
        describe_step(f"Pass {self.pass_count} over {self.n_rows:,} rows")
        merged = self._batches.reduce(
            partial(_aggregate_batch, aggregators, self._extended_features),
            partial(_merge_results, aggregators),
            f"pass {self.pass_count}",
            8 * sum(aggregator.payload_size for aggregator in aggregators),
        )
        n_rows, checksum, results = merged or (0, 0, [])
        check_same_rows(self.n_rows, n_rows, self._checksum in (None, checksum))
        self._checksum = checksum
        return results


def _group_by_payload(aggregators: Sequence[Aggregator]) -> Iterator[list[Aggregator]]:
    group: list[Aggregator] = []
    for aggregator in aggregators:
        if group and sum(a.payload_size for a in [*group, aggregator]) > MAX_COUNT_TABLE_SIZE:
            yield group
            group = []
        group.append(aggregator)
    if group:
        yield group


def _aggregate_batch(
    aggregators: list[Aggregator], extended_features: dict[int, ColumnEncoder], batch: EncodedBatch
) -> _PartialResult:
    batch = batch.recode(extended_features)
    return len(batch.codes), batch.checksum % 2**64, [each(batch) for each in aggregators]


def _merge_results(
    aggregators: list[Aggregator], left: _PartialResult, right: _PartialResult
) -> _PartialResult:
    results = [each.merge(a, b) for each, a, b in zip(aggregators, left[2], right[2], strict=True)]
    return left[0] + right[0], (left[1] + right[1]) % 2**64, results


def check_same_rows(expected_count: int, actual_count: int, has_same_values: bool = True) -> None:
    """Raise InputChangedError if a scan returned other rows than an earlier one."""
    if expected_count == actual_count and has_same_values:
        return
    change = "other values"
    if expected_count != actual_count:
        change = f"{actual_count:,} rows, not {expected_count:,}"
    raise InputChangedError(
        f"The input changed during the fit: reading it again gave {change}. Fit on a snapshot: "
        "write the table out, or checkpoint it, if it is being updated or is random."
    )


def check_table_size(encoder: TableEncoder, k: int) -> None:
    n_values = encoder.category_index.n_counts
    if n_values * k > MAX_COUNT_TABLE_SIZE:
        raise DataError(
            f"{n_values:,} values in {k} clusters need {n_values * k:,} counts, and the limit is "
            f"{MAX_COUNT_TABLE_SIZE:,}. Lower k or maxCategories, or use fewer columns."
        )
