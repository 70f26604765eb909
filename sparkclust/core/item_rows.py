"""The items of set-valued features, stored sparsely: memory follows the items present."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparkclust.core.jit import compile_kernel

# Each set's first item stands for all that are not in its vocabulary. It never affects a label.
UNKNOWN_ITEM = 0


@dataclass(frozen=True)
class ItemIndex:
    """The rows of a table of item counts that belong to each set, and each set's weight."""

    offsets: np.ndarray  # int64, (sets + 1,): code c of set s is item offsets[s] + c
    weights: np.ndarray  # float64, (sets,)

    @classmethod
    def from_cardinalities(cls, cardinalities: Sequence[int], weights: Sequence[float]) -> Self:
        return cls(np.cumsum([0, *cardinalities], dtype=np.int64), np.array(weights, float))

    @property
    def n_items(self) -> int:
        return int(self.offsets[-1])

    @property
    def is_known(self) -> np.ndarray:
        """Shape (items,): False for each set's UNKNOWN_ITEM."""
        is_known = np.ones(self.n_items, bool)
        is_known[self.offsets[:-1] + UNKNOWN_ITEM] = False
        return is_known

    def get_slice(self, set_index: int) -> slice:
        return slice(self.offsets[set_index], self.offsets[set_index + 1])

    def sum_by_set(self, by_item: np.ndarray) -> np.ndarray:
        """Reduce an array of shape (items, ...) to (sets, ...)."""
        return np.add.reduceat(by_item, self.offsets[:-1], axis=0)

    def repeat_by_item(self, by_set: np.ndarray) -> np.ndarray:
        """Expand an array of shape (sets, ...) to (items, ...)."""
        return np.repeat(by_set, np.diff(self.offsets), axis=0)


NO_SETS = ItemIndex.from_cardinalities([], [])


@dataclass(frozen=True)
class ItemRows:
    """Row r holds `items[starts[r]:starts[r + 1]]`, ascending. Only unknown items repeat."""

    starts: np.ndarray  # int64, (rows + 1,)
    items: np.ndarray  # uint32

    @classmethod
    def from_sizes(cls, sizes: np.ndarray, items: np.ndarray) -> Self:
        return cls(np.append(0, np.cumsum(sizes, dtype=np.int64)), items)

    @classmethod
    def from_unordered(cls, starts: np.ndarray, codes: np.ndarray) -> Self:
        """Sort each row's int32 `codes`, and drop the repeated ones and -1.

        Each distinct code below -1 becomes one UNKNOWN_ITEM.
        """
        new_starts, items = np.zeros(len(starts), np.int64), np.empty(len(codes), np.uint32)
        _sort_and_deduplicate(starts, codes.copy(), new_starts, items)
        return cls(new_starts, items[: new_starts[-1]])

    @classmethod
    def concatenate(cls, parts: Sequence["ItemRows"]) -> Self:
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.from_sizes(sizes, np.concatenate([part.items for part in parts]))

    @classmethod
    def join_sets(cls, parts: Sequence["ItemRows"], index: ItemIndex) -> "ItemRows":
        """Combine the codes that the same rows have in each set of `index`."""
        if len(parts) == 1:
            return parts[0]
        offsets = index.offsets.tolist()
        stacked = cls.concatenate(
            [cls(part.starts, part.items + np.uint32(offsets[i])) for i, part in enumerate(parts)]
        )
        by_row = stacked.take(np.arange(len(stacked)).reshape(len(parts), -1).T.ravel())
        return cls(by_row.starts[:: len(parts)].copy(), by_row.items)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def get_row(self, row: int) -> np.ndarray:
        return self.items[self.starts[row] : self.starts[row + 1]]

    def take(self, indices: np.ndarray) -> "ItemRows":
        sources = self.starts[indices]
        sizes = self.starts[indices + 1] - sources
        taken = ItemRows.from_sizes(sizes, np.empty(sizes.sum(), np.uint32))
        _copy_rows(self.items, sources, taken.starts, taken.items)
        return taken

    def count(self, weights: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> None:
        """Add each row's weight to `counts`, of shape (items, clusters), in its cluster."""
        _count_items(self.starts, self.items, weights, labels, counts)

    def sum_lookups(self, by_item: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """Sum a table of shape (items, clusters), or (items,) without `labels`, over each row."""
        if labels is None:
            by_item, labels = by_item[:, None], np.zeros(len(self), np.int32)
        sums = np.zeros(len(self))
        _sum_lookups(self.starts, self.items, np.ascontiguousarray(by_item, float), labels, sums)
        return sums

    def mix_into_hashes(self, hashes: np.ndarray) -> None:
        _hash_items(self.starts, self.items, hashes)


@compile_kernel
def _sort_and_deduplicate(
    starts: np.ndarray, codes: np.ndarray, new_starts: np.ndarray, items: np.ndarray
) -> None:
    count = 0
    for row in range(len(starts) - 1):
        start, stop = starts[row], starts[row + 1]
        if stop - start > 32:
            codes[start:stop].sort()
        else:  # Insertion sort, since numba's own allocates for each call.
            for index in range(start + 1, stop):
                code, target = codes[index], index
                while target > start and codes[target - 1] > code:
                    codes[target] = codes[target - 1]
                    target -= 1
                codes[target] = code
        for index in range(start, stop):
            if codes[index] != -1 and (index == start or codes[index] != codes[index - 1]):
                items[count] = max(codes[index], UNKNOWN_ITEM)
                count += 1
        new_starts[row + 1] = count


@compile_kernel
def _copy_rows(items: np.ndarray, sources: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(sources)):
        for index in range(starts[row + 1] - starts[row]):
            out[starts[row] + index] = items[sources[row] + index]


@compile_kernel
def _count_items(
    starts: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(weights)):
        for index in range(starts[row], starts[row + 1]):
            counts[items[index], labels[row]] += weights[row]


@compile_kernel
def _sum_lookups(
    starts: np.ndarray, items: np.ndarray, table: np.ndarray, labels: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(sums)):
        for index in range(starts[row], starts[row + 1]):
            sums[row] += table[items[index], labels[row]]


@compile_kernel
def _hash_items(starts: np.ndarray, items: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        state = hashes[row]
        for index in range(starts[row], starts[row + 1]):
            state = (state + np.uint64(items[index])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[row] = state
