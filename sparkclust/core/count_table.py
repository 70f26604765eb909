"""Count tables: the weight of the rows that hold each value, in each cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from sparkclust.core.feature_model import FeatureModel
from sparkclust.core.item_rows import NO_SETS, ItemIndex

# Counts are float64 multiples of this step, so their sums are exact in any order.
WEIGHT_STEP = 2.0**-20
MAX_TOTAL_WEIGHT = 2.0**53


def to_fixed_point(weights: np.ndarray) -> np.ndarray:
    """Round to multiples of WEIGHT_STEP. Positive weights stay positive."""
    return np.maximum(np.rint(weights / WEIGHT_STEP), weights > 0) * WEIGHT_STEP


def is_integral(counts: np.ndarray) -> bool:
    return bool((counts == np.rint(counts)).all())


def to_number_list(counts: np.ndarray) -> list[Any]:
    """Return nested lists of int, or of float if any count is fractional."""
    return (counts.astype(np.int64) if is_integral(counts) else counts).tolist()


@dataclass(frozen=True)
class CategoryIndex:
    """The rows of a count table that belong to each feature, and how the feature is modelled."""

    offsets: np.ndarray  # int64, (features + 1,): code c of feature j is value offsets[j] + c
    feature_weights: np.ndarray  # float64, (features,): as the user gave them, or 1
    feature_model: FeatureModel
    item_index: ItemIndex = NO_SETS

    @classmethod
    def from_cardinalities(
        cls,
        cardinalities: np.ndarray | list[int],
        weights: np.ndarray | list[float],
        feature_model: FeatureModel | None = None,
        item_index: ItemIndex = NO_SETS,
    ) -> Self:
        offsets, weights = np.cumsum([0, *cardinalities], dtype=np.int64), np.array(weights, float)
        feature_model = feature_model or FeatureModel.from_weights(weights, offsets[-1])
        return cls(offsets, weights, feature_model, item_index)

    @property
    def n_features(self) -> int:
        return len(self.feature_weights)

    @property
    def n_values(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_counts(self) -> int:
        """The number of counts in each cluster: one for each value and each item."""
        return self.n_values + self.item_index.n_items

    @cached_property
    def cardinalities(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def weights_by_value(self) -> np.ndarray:
        """Shape (values,): the presence weight if absent, and otherwise the value weight."""
        model = self.feature_model
        presence_weights = self.repeat_by_value(model.presence_weights)
        return np.where(
            model.is_absent, presence_weights, self.repeat_by_value(model.value_weights)
        )

    def merge_features(self, groups: list[list[int]]) -> Self:
        """Return an index of the first feature of each group, with the summed weights."""
        features, model = [group[0] for group in groups], self.feature_model
        values = np.concatenate([np.arange(self.offsets[f], self.offsets[f + 1]) for f in features])
        weights, value_weights, presence_weights = (
            np.array([by_feature[group].sum() for group in groups])
            for by_feature in (self.feature_weights, model.value_weights, model.presence_weights)
        )
        by_value = model.is_absent[values], model.positions[values], model.widths[values]
        model = FeatureModel(value_weights, presence_weights, *by_value)
        return self.from_cardinalities(
            self.cardinalities[features], weights, model, self.item_index
        )

    def get_slice(self, feature: int) -> slice:
        return slice(self.offsets[feature], self.offsets[feature + 1])

    def sum_by_feature(self, by_value: np.ndarray) -> np.ndarray:
        """Reduce an array of shape (values, ...) to (features, ...)."""
        return np.add.reduceat(by_value, self.offsets[:-1], axis=0)

    def repeat_by_value(self, by_feature: np.ndarray) -> np.ndarray:
        """Expand an array of shape (features, ...) to (values, ...)."""
        return np.repeat(by_feature, self.cardinalities, axis=0)


@dataclass(frozen=True)
class CountTable:
    """Weighted counts of each value and item in each cluster, and each cluster's weighted size.

    Operators and methods return new tables. Only kernels modify the arrays in place.
    """

    counts: np.ndarray  # float64, (values, clusters), C order
    sizes: np.ndarray  # float64, (clusters,)
    category_index: CategoryIndex
    # float64, (items, clusters), C order: the rows that hold each item. Zeros if omitted.
    item_counts: np.ndarray = field(default=None)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        if self.item_counts is None:
            shape = self.category_index.item_index.n_items, len(self.sizes)
            object.__setattr__(self, "item_counts", np.zeros(shape))

    @classmethod
    def create_empty(cls, category_index: CategoryIndex, k: int) -> Self:
        return cls(np.zeros((category_index.n_values, k)), np.zeros(k), category_index)

    @classmethod
    def from_value_counts(
        cls,
        counts: np.ndarray,
        category_index: CategoryIndex,
        item_counts: np.ndarray | None = None,
    ) -> Self:
        """Derive the sizes from the first feature, of which each row must hold one value."""
        counts = np.ascontiguousarray(counts)
        sizes = counts[category_index.get_slice(0)].sum(axis=0)
        return cls(counts, sizes, category_index, item_counts)  # type: ignore[arg-type]

    @property
    def k(self) -> int:
        return len(self.sizes)

    @property
    def total(self) -> float:
        """The total weight of the counted rows."""
        return float(self.sizes.sum())

    def get_feature_counts(self, feature: int) -> np.ndarray:
        """Return a view of shape (the feature's cardinality, clusters)."""
        return self.counts[self.category_index.get_slice(feature)]

    def __add__(self, other: "CountTable") -> Self:
        return self._apply(np.add, other)

    def __sub__(self, other: "CountTable") -> Self:
        return self._apply(np.subtract, other)

    def scale(self, factor: float | np.ndarray) -> Self:
        """Multiply by a scalar, or by one factor for each cluster."""
        return self._apply(lambda array: array * factor)

    def copy(self) -> Self:
        return self._apply(np.copy)

    def select_clusters(self, clusters: np.ndarray) -> Self:
        return self._apply(lambda array: array[..., clusters])

    def append_clusters(self, other: "CountTable") -> Self:
        return self._apply(lambda *arrays: np.concatenate(arrays, axis=-1), other)

    def merge_clusters(self, cluster_mapping: np.ndarray) -> Self:
        """Add each cluster `c` into cluster `cluster_mapping[c]` of a new table."""
        indicator = np.eye(cluster_mapping.max() + 1)[cluster_mapping]
        return self._apply(lambda array: array @ indicator)

    def merge_all_clusters(self) -> Self:
        return self._apply(lambda array: array.sum(axis=-1, keepdims=True))

    def _apply(self, function: Callable[..., np.ndarray], *others: "CountTable") -> Self:
        """Apply `function` to each array, together with the same array of `others`."""
        tables: list[CountTable] = [self, *others]
        arrays = ((each.counts, each.sizes, each.item_counts) for each in tables)
        counts, sizes, item_counts = map(np.ascontiguousarray, map(function, *arrays))
        return type(self)(counts, sizes, self.category_index, item_counts)
