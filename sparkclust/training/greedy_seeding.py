"""Choosing and locating the seed rows of the greedy method."""

from dataclasses import dataclass

import numpy as np

from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.data.schema import Field, Schema
from sparkclust.errors import SettingError
from sparkclust.preprocessing.column_encoder import OTHER
from sparkclust.preprocessing.encoded_batch import EncodedBatch
from sparkclust.preprocessing.table_encoder import TableEncoder
from sparkclust.settings import Settings, suggest_name
from sparkclust.training.aggregators import Aggregator

# The location of a row's batch, then the row's index in it.
RowLocation = tuple[tuple[int, int], int]


class Dissimilarity:
    """Hamming distance, except that ordinal features count the rank difference."""

    def __init__(self, encoder: TableEncoder, settings: Settings) -> None:
        self._features = {feature.name: feature for feature in encoder.features}
        schema = Schema(Field((name,), "text", "string") for name in self._features)
        orders = schema.resolve_mapping(settings.ordinal_cols or {}, "ordinalCols")
        self._ranks = {name: self._features[name].rank_codes(each) for name, each in orders.items()}

    def sum_distances(self, codes: np.ndarray) -> float:
        """Return the sum of the weighted distances over all pairs of rows."""
        total = 0.0
        for feature, feature_codes in zip(self._features.values(), codes.T, strict=True):
            distinct_codes, counts = np.unique(feature_codes, return_counts=True)
            distances = 1 - np.eye(len(distinct_codes))
            if feature.name in self._ranks:
                ranks = self._ranks[feature.name][distinct_codes]
                distances = np.fmax(distances, np.abs(ranks[:, None] - ranks))
            total += feature.weight * float(counts @ distances @ counts) / 2
        return total


def draw_dissimilar_seeds(
    distinct_rows: EncodedRows,
    k: int,
    n_trials: int,
    dissimilarity: Dissimilarity,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the codes of the most dissimilar of `n_trials` random sets of up to `k` rows."""
    n_rows = len(distinct_rows)
    draws = (rng.choice(n_rows, min(k, n_rows), replace=False) for _ in range(n_trials))
    return max((distinct_rows.codes[rows] for rows in draws), key=dissimilarity.sum_distances)


def encode_seed_rows(
    encoder: TableEncoder, seed_rows: list[dict[str, object] | list[object]]
) -> np.ndarray:
    """Return the codes of `seedRows`. Raise SettingError for unknown values and duplicates."""
    names, seeds = encoder.input_columns, []
    for row in seed_rows:
        values = [row[name] for name in names if name in row] if isinstance(row, dict) else row
        if len(values) != len(names):
            raise SettingError(f"Each of seedRows needs a value for each of {names}, unlike {row}.")
        seeds.append(encoder.encode_row(values).codes[0])
        for feature, code in zip(encoder.features, seeds[-1], strict=True):
            if code == OTHER and not feature.pooled:
                value = values[names.index(feature.parser.name)]
                raise SettingError(
                    f"seedRows has {value!r} for {feature.name!r}, which the table never holds. "
                    + suggest_name(str(value), feature.values)
                )
    if len({seed.tobytes() for seed in seeds}) < len(seeds):
        raise SettingError("Two of seedRows are the same once encoded. Give k distinct rows.")
    return np.array(seeds)


@dataclass(frozen=True, order=True)
class FirstOccurrence:
    location: RowLocation
    weight: float


# By the bytes of a row's codes, in the order of the rows.
_Occurrences = dict[bytes, FirstOccurrence]


class FirstOccurrenceAggregator(Aggregator):
    """Finds the first occurrence of each of `seed_codes`, or of the first `k` distinct rows."""

    def __init__(self, k: int, seed_codes: np.ndarray | None = None) -> None:
        self.k, self.seed_codes = k, seed_codes

    def __call__(self, batch: EncodedBatch) -> _Occurrences:
        rows = batch.rows
        hashes, candidates = rows.compute_hashes(), np.arange(len(rows))
        if self.seed_codes is not None:
            seed_hashes = EncodedRows.from_codes(self.seed_codes).compute_hashes()
            candidates = np.flatnonzero(np.isin(hashes, seed_hashes))
        first = np.sort(candidates[np.unique(hashes[candidates], return_index=True)[1]])[: self.k]
        return {
            rows.codes[row].tobytes(): FirstOccurrence((batch.location, row), rows.weights[row])
            for row in first.tolist()
        }

    def merge(self, left: _Occurrences, right: _Occurrences) -> _Occurrences:
        first: _Occurrences = {}
        for row, occurrence in sorted([*left.items(), *right.items()], key=lambda item: item[1]):
            first.setdefault(row, occurrence)
        return dict(list(first.items())[: self.k])
