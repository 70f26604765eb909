"""Weighted rows of integer codes, one code for each feature, and the items of any sets."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparkclust.core.count_table import CategoryIndex, CountTable, is_integral
from sparkclust.core.item_rows import ItemRows
from sparkclust.core.jit import compile_kernel


@dataclass(frozen=True)
class EncodedRows:
    codes: np.ndarray  # uint8 or uint16, (rows, features), C order
    weights: np.ndarray  # float64, (rows,), multiples of WEIGHT_STEP
    items: ItemRows | None = None

    @classmethod
    def from_codes(cls, codes: np.ndarray, items: ItemRows | None = None) -> "EncodedRows":
        """Give every row the weight 1."""
        return cls(codes, np.ones(len(codes)), items)

    @classmethod
    def concatenate(cls, parts: list["EncodedRows"]) -> "EncodedRows":
        if len(parts) == 1:
            return parts[0]
        codes = np.concatenate([part.codes for part in parts])
        item_parts = [part.items for part in parts if part.items is not None]
        items = ItemRows.concatenate(item_parts) if item_parts else None
        return cls(codes, np.concatenate([part.weights for part in parts]), items)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def has_integer_weights(self) -> bool:
        return is_integral(self.weights)

    def take(self, indices: np.ndarray) -> "EncodedRows":
        items = None if self.items is None else self.items.take(indices)
        return EncodedRows(self.codes.take(indices, axis=0), self.weights[indices], items)

    def with_weights(self, weights: np.ndarray) -> "EncodedRows":
        return replace(self, weights=weights)

    def count(self, labels: np.ndarray, k: int, category_index: CategoryIndex) -> CountTable:
        """Return the count table of the int32 `labels`, each in range(k)."""
        by_cluster, sizes = np.zeros((k, category_index.n_values)), np.zeros(k)
        _count_values(self.codes, self.weights, labels, category_index.offsets, by_cluster, sizes)
        table = CountTable(np.ascontiguousarray(by_cluster.T), sizes, category_index)
        if self.items is not None:
            self.items.count(self.weights, labels, table.item_counts)
        return table

    def compute_hashes(self) -> np.ndarray:
        """Return a 64-bit hash of each row's codes and items."""
        hashes = np.empty(len(self), np.uint64)
        _hash_rows(self.codes, np.random.PCG64(0).random_raw(self.codes.shape[1]), hashes)
        if self.items is not None:
            self.items.mix_into_hashes(hashes)
        return hashes

    def deduplicate(self) -> tuple["EncodedRows", np.ndarray]:
        """Return the distinct rows with summed weights, and the index of each one's first copy.

        The rows are sorted by hash, so their order does not depend on the input's.
        """
        _, first, inverse = np.unique(self.compute_hashes(), return_index=True, return_inverse=True)
        return self.take(first).with_weights(np.bincount(inverse, self.weights)), first

    def resample(self, n_draws: int, rng: np.random.Generator) -> "EncodedRows":
        """Draw rows with replacement by weight. A row's new weight is its number of draws."""
        draws = rng.multinomial(n_draws, self.weights / self.weights.sum())
        return self.take(np.flatnonzero(draws)).with_weights(draws[draws > 0].astype(np.float64))


@compile_kernel
def _count_values(
    codes: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    offsets: np.ndarray,
    by_cluster: np.ndarray,
    sizes: np.ndarray,
) -> None:
    for row in range(codes.shape[0]):
        # Unsigned indices skip numba's check for negative ones, here and in other hot loops.
        cluster, weight = np.uint64(labels[row]), weights[row]
        sizes[cluster] += weight
        for feature in range(codes.shape[1]):
            by_cluster[cluster, np.uint64(offsets[feature] + codes[row, feature])] += weight


@compile_kernel
def _hash_rows(codes: np.ndarray, multipliers: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(codes.shape[0]):
        state = np.uint64(1)
        for feature in range(codes.shape[1]):
            state += multipliers[feature] * codes[row, feature]
        hashes[row] = (state ^ (state >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
