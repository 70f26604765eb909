"""McCaffrey's greedy method as pass coroutines: exact on one batch, and in stages over many."""

import logging
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sparkclust.core.count_table import CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.greedy import UNASSIGNED, assign_greedily, try_moves, try_swaps
from sparkclust.core.objectives import IMPURITY_OBJECTIVES, ImpurityObjective
from sparkclust.preprocessing.encoded_batch import EncodedBatch
from sparkclust.preprocessing.table_encoder import TableEncoder
from sparkclust.settings import Settings
from sparkclust.training.aggregators import Aggregator, IterationState, StatefulAggregator
from sparkclust.training.greedy_seeding import (
    Dissimilarity,
    FirstOccurrenceAggregator,
    RowLocation,
    draw_dissimilar_seeds,
    encode_seed_rows,
)
from sparkclust.training.lloyd import count_assignments
from sparkclust.training.pass_runner import PassCoroutine, PassRunner
from sparkclust.training.sampling import Sample

log = logging.getLogger("sparkclust")

# The fraction of each batch that is assigned by the end of each stage. The first stages are small,
# so that the batches agree on the clusters before most rows are assigned.
_STAGE_FRACTIONS = (0.0, 0.0005, 0.01, 0.1, 1.0)
_TRIAL_CHUNK_SIZE = 1_000_000


@dataclass(frozen=True)
class _GreedyRestart:
    """One restart. Its random draws depend on the batch, never on the task that processes it."""

    settings: Settings
    index: int

    @property
    def objective(self) -> ImpurityObjective:
        return IMPURITY_OBJECTIVES[self.settings.objective]

    def create_rng(self, *stream_key: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.unsigned_seed, self.index, *stream_key])

    def refine(
        self, batch: EncodedBatch, labels: np.ndarray, table: CountTable, fraction: float
    ) -> None:
        """Try `fraction` of the random moves and swaps on `batch`, in place."""
        rows, rng = batch.rows, self.create_rng(2, *batch.location)
        for try_changes, n_trials, low, high in (
            (try_moves, self.settings.move_trials, 1, max(table.k, 2)),
            (try_swaps, self.settings.swap_trials, 0, len(rows)),
        ):
            for remaining in range(int(np.ceil(n_trials * fraction)), 0, -_TRIAL_CHUNK_SIZE):
                shape = (min(remaining, _TRIAL_CHUNK_SIZE), 2)
                trials = rng.integers([0, low], [len(rows), high], shape)
                try_changes(self.objective.measure, rows, labels, table, trials)


@dataclass(frozen=True)
class _Seeds:
    table: CountTable  # each seed row in its own cluster
    locations: dict[int, RowLocation]  # by cluster, the dataset row that is its seed
    synthetic_counts: CountTable  # of the given seeds that are not rows of the dataset


class _GreedyStageAggregator(Aggregator):
    """Assigns a range of each batch greedily, starting from `table`; returns the added counts."""

    def __init__(
        self,
        restart: _GreedyRestart,
        seeds: _Seeds,
        table: CountTable,
        fraction_range: tuple[float, float],
    ) -> None:
        self.restart, self.seed_locations = restart, seeds.locations
        self.table, self.fraction_range = table, fraction_range
        self.payload_size = table.counts.size

    def assign(self, batch: EncodedBatch) -> tuple[np.ndarray, CountTable]:
        """Return the labels, UNASSIGNED outside the range, and `table` with those rows added."""
        settings, n_rows = self.restart.settings, len(batch.codes)
        rng = self.restart.create_rng(1, *batch.location)
        order = rng.permutation(n_rows) if settings.row_order == "shuffled" else np.arange(n_rows)
        forced_labels = np.full(n_rows, UNASSIGNED)
        if settings.epsilon:
            random_rows = np.flatnonzero(rng.random(n_rows) < settings.epsilon)
            forced_labels[random_rows] = rng.integers(self.table.k, size=len(random_rows))
        labels = np.full(n_rows, UNASSIGNED, np.int32)
        for cluster, (batch_location, row) in self.seed_locations.items():
            if batch_location == batch.location:
                labels[row] = cluster
        order = order[slice(*(int(np.ceil(each * n_rows)) for each in self.fraction_range))]
        order = order[labels[order] == UNASSIGNED]
        table, measure = self.table.copy(), self.restart.objective.measure
        labels[order] = assign_greedily(
            measure, batch.rows.take(order), table, forced_labels[order]
        )
        return labels, table

    def __call__(self, batch: EncodedBatch) -> CountTable:
        return self.assign(batch)[1] - self.table


class _SequentialGreedyAggregator(_GreedyStageAggregator):
    """Runs the sequential method on a dataset of one batch, and returns its counts."""

    def __init__(self, restart: _GreedyRestart, seeds: _Seeds) -> None:
        super().__init__(restart, seeds, seeds.table, (0.0, 1.0))
        self.synthetic_counts = seeds.synthetic_counts

    def __call__(self, batch: EncodedBatch) -> CountTable:
        labels, table = self.assign(batch)
        table -= self.synthetic_counts
        self.restart.refine(batch, labels, table, 1.0)
        return table


class _RefinementAggregator(StatefulAggregator):
    """Tries random moves and swaps within each batch, and returns the change in its counts."""

    def __init__(self, restart: _GreedyRestart, state: IterationState, n_rows: int) -> None:
        super().__init__(restart.objective, state)
        self.restart, self.n_rows = restart, n_rows

    def __call__(self, batch: EncodedBatch) -> CountTable:
        table, labels = self.table.copy(), self.scorer.predict(batch.rows)
        self.restart.refine(batch, labels, table, len(labels) / self.n_rows)
        return table - self.table


def run_greedy(sample: Sample, runner: PassRunner, settings: Settings) -> IterationState:
    """Run the initial pass and all restarts, and return the best restart's state."""
    log.info("Assigning rows greedily, with %d restarts", settings.restarts)
    objective, distinct_rows = IMPURITY_OBJECTIVES[settings.objective], sample.rows.deduplicate()[0]
    labels = np.zeros(len(distinct_rows), np.int32)
    single_cluster = distinct_rows.count(labels, 1, sample.encoder.category_index)
    runner.run_initial_pass(objective, [single_cluster])
    dissimilarity = Dissimilarity(runner.encoder, settings)
    coroutines = []
    for index in range(settings.restarts):
        restart, seed_codes = _GreedyRestart(settings, index), None
        if settings.seed_rows is not None:
            seed_codes = encode_seed_rows(runner.encoder, settings.seed_rows)
        elif settings.seeding == "dissimilar":
            seed_codes = draw_dissimilar_seeds(
                distinct_rows,
                settings.k,
                settings.seed_trials,
                dissimilarity,
                restart.create_rng(0),
            )
        coroutines.append(_run_restart(restart, seed_codes, runner.encoder, sample))
    return min(runner.run_coroutines(coroutines), key=lambda state: state.rank)


def _run_restart(
    restart: _GreedyRestart, seed_codes: np.ndarray | None, encoder: TableEncoder, sample: Sample
) -> PassCoroutine[IterationState]:
    settings, objective = restart.settings, restart.objective
    seeds = yield from _locate_seeds(settings.k, seed_codes, encoder)
    if sample.is_complete:
        table = yield _SequentialGreedyAggregator(restart, seeds)
        return (yield from count_assignments(objective, table))

    table = seeds.table
    for fraction_range in pairwise(_STAGE_FRACTIONS):
        table += yield _GreedyStageAggregator(restart, seeds, table, fraction_range)
    state = yield from count_assignments(objective, table - seeds.synthetic_counts)
    if settings.move_trials or settings.swap_trials:
        delta = yield _RefinementAggregator(restart, state, sample.dataset_row_count)
        refined = yield from count_assignments(objective, state.training_counts + delta)
        return min(state, refined, key=lambda state: state.rank)
    return state


def _locate_seeds(
    k: int, seed_codes: np.ndarray | None, encoder: TableEncoder
) -> PassCoroutine[_Seeds]:
    """Find each seed's row in the dataset, so that it is counted once and not assigned again."""
    first_occurrences = yield FirstOccurrenceAggregator(k, seed_codes)
    if seed_codes is None:
        seed_codes = np.array([np.frombuffer(row, encoder.dtype) for row in first_occurrences])
    occurrences = [first_occurrences.get(seed.tobytes()) for seed in seed_codes]
    weights = np.array([occurrence.weight if occurrence else 1.0 for occurrence in occurrences])
    labels = np.arange(len(seed_codes), dtype=np.int32)
    table = EncodedRows(seed_codes, weights).count(labels, k, encoder.category_index)
    locations = {cluster: each.location for cluster, each in enumerate(occurrences) if each}
    is_synthetic = np.array([cluster not in locations for cluster in range(k)])
    return _Seeds(table, locations, table.scale(is_synthetic))
