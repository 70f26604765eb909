"""The number of passes that mini-rounds save: python -m benchmarks.mini_rounds

The passes are those that the Spark backend runs. Only their number is measured, so they run on
in-memory batches.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from benchmarks.harness import print_header, print_row, run_benchmarks
from benchmarks.tables import PlantedTable
from sparkclust.core.count_table import CategoryIndex, CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.objectives import OBJECTIVES, compute_gain
from sparkclust.data.dataset import InMemoryBatches
from sparkclust.parsing.column_parser import ColumnParser
from sparkclust.preprocessing.categorical_encoder import CategoricalEncoder
from sparkclust.preprocessing.column_encoder import FIRST_VALUE_CODE
from sparkclust.preprocessing.encoded_batch import EncodedBatch
from sparkclust.preprocessing.table_encoder import TableEncoder
from sparkclust.settings import Settings
from sparkclust.training.aggregators import CountAggregator
from sparkclust.training.evolutionary_search import SearchSpace, search_clusterings
from sparkclust.training.lloyd import run_lloyd
from sparkclust.training.pass_runner import PassRunner

_MINI_ROUND_COUNTS = (0, 1, 2, 4, 8, 16)
_MAX_PASSES = 20
# Too small for clusters with heavy overlap, so that the passes converge slowly.
_SAMPLE_ROWS = 5000


def measure_passes_needed(quick: bool) -> None:
    """Passes to reach the entropy of 20 passes without mini-rounds: heavy overlap, 16 batches"""
    print_header("row order", "seed", *(f"{n_rounds} rounds" for n_rounds in _MINI_ROUND_COUNTS))
    for seed in range(1 if quick else 3):
        table = PlantedTable(n_rows=80_000 if quick else 800_000, signal=0.15, seed=seed)
        codes, labels = table.generate_codes()
        codes = (codes + FIRST_VALUE_CODE).astype(np.uint8)
        categories = tuple(map(str, range(table.max_cardinality)))
        features = (
            CategoricalEncoder(ColumnParser(f"c{index}", "text"), "", categories)
            for index in range(table.n_columns)
        )
        encoder = TableEncoder(tuple(features), {}, len(categories))
        settings = Settings(k=table.k, objective="entropy")
        sample = EncodedRows.from_codes(codes[:_SAMPLE_ROWS])
        for row_order, rows in [("shuffled", codes), ("sorted", codes[np.argsort(labels)])]:
            batches = InMemoryBatches([EncodedBatch(chunk) for chunk in np.array_split(rows, 16)])
            initial_counts = _fit_sample(sample, encoder.category_index, settings)
            runner = PassRunner(batches, encoder, table.n_rows)
            print_row(row_order, seed, *_count_passes(runner, initial_counts, settings))


def _fit_sample(
    sample: EncodedRows, category_index: CategoryIndex, settings: Settings
) -> CountTable:
    """Return the count table of the best clustering of `sample`."""
    space = SearchSpace.from_sample(sample, category_index)
    clusterings = search_clusterings(space, OBJECTIVES[settings.objective], settings.k, 1.0, 0)
    return space.expand_counts(clusterings[0].table, settings.k)


def _count_passes(
    runner: PassRunner, initial_counts: CountTable, settings: Settings
) -> list[int | str]:
    """Return, for each of `_MINI_ROUND_COUNTS`, the first pass that reaches the target gain.

    The target is the final gain without mini-rounds. A run that does not reach it gives "never".
    """
    objective = OBJECTIVES[settings.objective]
    [state] = runner.run_initial_pass(objective, [initial_counts])

    def compute_gain_history(n_rounds: int) -> list[float]:
        """Return the best gain of any exact count table so far, after each pass."""
        coroutine = run_lloyd(state, replace(settings, mini_rounds=n_rounds, tol=0), _MAX_PASSES)
        gains, result = [compute_gain(objective, state.training_counts)], None
        with suppress(StopIteration):
            while aggregator := coroutine.send(result):
                [result] = runner.run([aggregator])
                is_exact = type(aggregator) is CountAggregator
                gain = compute_gain(objective, result.table) if is_exact else 0
                gains.append(max(gains[-1], gain))
        return gains

    histories = [compute_gain_history(n_rounds) for n_rounds in _MINI_ROUND_COUNTS]
    target_gain = histories[0][-1]
    return [
        next((n_passes for n_passes, gain in enumerate(gains, 1) if gain >= target_gain), "never")
        for gains in histories
    ]


if __name__ == "__main__":
    run_benchmarks(measure_passes_needed)
