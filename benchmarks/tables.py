"""Seeded synthetic tables with planted clusters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

_MAX_CHUNK_CELLS = 10_000_000

NumberType = Literal["double", "integer", "decimal", "long decimal", "dollars", "timestamp"]


@dataclass(frozen=True)
class PlantedTable:
    """A mixture of `k` clusters with independent columns. The defaults give the reference table."""

    n_rows: int = 10_000_000
    n_columns: int = 20
    k: int = 8
    # Cardinalities rise linearly over this range, from the first column to the last.
    cardinality_range: tuple[int, int] = (2, 30)
    # The probability that a value is its cluster's mode instead of a uniform random draw.
    signal: float = 0.5
    # This many leading columns hold numbers of `number_type`. The others hold strings.
    n_numeric_columns: int = 0
    number_type: NumberType = "double"
    seed: int = 0

    @property
    def max_cardinality(self) -> int:
        return self.cardinality_range[1]

    def iter_code_chunks(self, min_chunks: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield codes (chunk_rows, n_columns) and planted labels, in chunks of bounded size."""
        rng = np.random.default_rng(self.seed)
        cardinalities = np.linspace(*self.cardinality_range, self.n_columns).round().astype(int)
        modes = rng.integers(0, cardinalities, (self.k, self.n_columns))
        relative_sizes = np.linspace(0.2, 1.8, self.k)
        max_chunk_rows = min(_MAX_CHUNK_CELLS // self.n_columns, -(-self.n_rows // min_chunks))
        for start in range(0, self.n_rows, max_chunk_rows):
            chunk_rows = min(max_chunk_rows, self.n_rows - start)
            shape = (chunk_rows, self.n_columns)
            labels = rng.choice(self.k, chunk_rows, p=relative_sizes / relative_sizes.sum())
            is_mode = rng.random(shape, np.float32) < self.signal
            noise = (rng.random(shape, np.float32) * cardinalities).astype(np.int32)
            yield np.where(is_mode, modes[labels], noise).astype(np.int32), labels

    def generate_codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all codes (n_rows, n_columns) and the planted labels (n_rows,)."""
        codes, labels = zip(*self.iter_code_chunks(), strict=True)
        return np.concatenate(codes), np.concatenate(labels)

    def compute_entropy(self, predict: Callable[[np.ndarray], np.ndarray] | None = None) -> float:
        """Return the entropy in bits a row under `predict(codes)`, or under the planted labels."""
        cardinality = self.max_cardinality
        counts = np.zeros((self.n_columns, self.k * cardinality))
        for codes, planted_labels in self.iter_code_chunks():
            labels = predict(codes) if predict else planted_labels
            for column_index, column in enumerate(codes.T):
                counts[column_index] += np.bincount(
                    labels * cardinality + column, minlength=self.k * cardinality
                )
        counts = counts.reshape(self.n_columns, self.k, cardinality)
        proportions = counts / counts.sum(axis=2, keepdims=True)
        return float(-(counts * np.log2(np.where(counts, proportions, 1))).sum() / self.n_rows)

    def iter_arrow_chunks(self, min_chunks: int = 1) -> Iterator[pa.Table]:
        """Yield each chunk of codes as an Arrow table of strings and numbers."""
        rng = np.random.default_rng(self.seed + 1)
        categories = pa.array([f"level_{code}" for code in range(self.max_cardinality + 1)])

        def decode_column(column_index: int, codes: np.ndarray) -> np.ndarray | pa.Array:
            if column_index >= self.n_numeric_columns:
                return categories.take(codes)
            if self.number_type == "integer":
                return codes
            return _convert_numbers(codes + rng.random(len(codes)), self.number_type)

        for codes, _ in self.iter_code_chunks(min_chunks):
            columns = enumerate(np.ascontiguousarray(codes.T))
            yield pa.table({f"c{index}": decode_column(index, column) for index, column in columns})

    def to_arrow(self) -> pa.Table:
        return pa.concat_tables(self.iter_arrow_chunks())

    def write_files(
        self, output_directory: Path, file_format: str = "parquet", min_files: int = 1
    ) -> None:
        """Create `output_directory`, and write the table to at least `min_files` files in it."""
        output_directory.mkdir(parents=True)
        write_file = pa.parquet.write_table if file_format == "parquet" else pa.csv.write_csv
        for index, chunk in enumerate(self.iter_arrow_chunks(min_files)):
            write_file(chunk, output_directory / f"part-{index:05}.{file_format}")


def _convert_numbers(numbers: np.ndarray, number_type: NumberType) -> np.ndarray | pa.Array:
    """Scale float64 `numbers` to a realistic range, and represent them as `number_type`."""
    if number_type in ("decimal", "long decimal"):
        amounts = pa.array(numbers * 100).cast(pa.decimal128(12, 2))
        return amounts if number_type == "decimal" else amounts.cast(pa.decimal128(38, 18))
    if number_type == "dollars":
        return pa.array([f"${number:,.2f}" for number in (numbers * 1000).tolist()])
    if number_type == "timestamp":
        timestamps = pa.array((1.6e9 + numbers * 1e7).astype("datetime64[s]"))
        return pa.compute.strftime(timestamps, "%d/%m/%Y %H:%M:%S")
    return numbers
