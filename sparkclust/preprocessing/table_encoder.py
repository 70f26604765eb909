"""The encoders of all features, which turn a batch of raw values into rows of codes."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sparkclust.core.count_table import CategoryIndex, CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.feature_model import FeatureModel
from sparkclust.core.item_rows import ItemIndex, ItemRows
from sparkclust.data.batch import Batch
from sparkclust.data.schema import Schema
from sparkclust.errors import DataError
from sparkclust.parsing.notation import check_notation
from sparkclust.preprocessing.checkboxes import mark_unticked
from sparkclust.preprocessing.column_encoder import (
    FIRST_VALUE_CODE,
    MISSING,
    ColumnEncoder,
    UnknownCategories,
)
from sparkclust.preprocessing.set_encoder import SetEncoder
from sparkclust.preprocessing.time_zones import (
    check_column_time_zone,
    check_field_time_zone,
    check_value_time_zone,
    infer_has_time_zone,
)


@dataclass(frozen=True)
class TableEncoder:
    features: tuple[ColumnEncoder, ...]
    excluded_columns: dict[str, str]  # column name to reason
    max_categories: int
    # The indices of adjacent checkbox features, which form one question. See `checkboxes.py`.
    checkbox_groups: tuple[tuple[int, ...], ...] = ()
    # The names of the features that were given less weight for repeating each other, and of those
    # whose missing values count as one block.
    dependent_groups: tuple[tuple[str, ...], ...] = ()
    missing_blocks: tuple[tuple[str, ...], ...] = ()
    checks_notation: bool = True  # from the `validate_input` setting
    # By column of timestamps, whether they had a time zone in fitting. See `time_zones.py`.
    has_time_zone: dict[str, bool] = field(default_factory=dict, compare=False)

    @cached_property
    def category_index(self) -> CategoryIndex:
        models = [feature.build_feature_model() for feature in self.features]
        return CategoryIndex.from_cardinalities(
            [feature.cardinality for feature in self.features],
            [feature.weight for feature in self.features],
            FeatureModel(*map(np.concatenate, zip(*models, strict=True))),
            ItemIndex.from_cardinalities(
                [len(each.item_labels) for each in self.sets.values()],
                [each.item_weight for each in self.sets.values()],
            ),
        )

    @cached_property
    def sets(self) -> dict[int, SetEncoder]:
        """The set-valued features by their index, in the order of the `ItemIndex`."""
        return {i: each for i, each in enumerate(self.features) if isinstance(each, SetEncoder)}

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def input_columns(self) -> list[str]:
        """The columns that the features are computed from, each once."""
        return list(dict.fromkeys(feature.parser.name for feature in self.features))

    @property
    def binned_columns(self) -> set[str]:
        """The input columns that are only compared with bin edges."""
        others = {feature.parser.name for feature in self.features if not feature.is_binned}
        return set(self.input_columns) - others

    @cached_property
    def dtype(self) -> type[np.unsignedinteger]:
        """The type of the codes. It also holds those that a vocabulary may still gain."""
        cardinalities = self.category_index.cardinalities
        max_cardinality = max(FIRST_VALUE_CODE + self.max_categories, *cardinalities)
        return np.uint8 if max_cardinality <= 256 else np.uint16

    def check_schema(self, schema: Schema) -> None:
        """Raise DataError if an input column is absent or has an incompatible type."""
        for feature in self.features:
            parser, input_field = feature.parser, schema.get_field(feature.parser.name)
            if not feature.accepts_kind(input_field.kind):
                raise DataError(
                    f"The column {parser.name!r} was fitted as {parser.kind}, but here "
                    f"its type is {input_field.type_name}. Cast it to the type it had in fitting."
                )
        for name, has_time_zone in self._time_zone_checks:
            check_field_time_zone(schema.get_field(name), has_time_zone)

    @property
    def _time_zone_checks(self) -> Iterable[tuple[str, bool]]:
        return self.has_time_zone.items() if self.checks_notation else ()

    def encode(self, batch: Batch) -> EncodedRows:
        """Return the rows of `batch`, each of weight 1."""
        by_feature, items = self._encode_by_feature(batch)
        return EncodedRows.from_codes(np.ascontiguousarray(by_feature.T), items)

    def encode_with_unknown(self, batch: Batch) -> tuple[EncodedRows, dict[int, UnknownCategories]]:
        """Return the encoded rows and, by feature index, the rows that hold unknown categories."""
        (by_feature, items), unknown_by_feature = self._encode_by_feature(batch), {}
        for index, feature in enumerate(self.features if batch.n_rows else ()):
            column = batch.columns[feature.parser.name]
            if unknown := feature.find_unknown_categories(column, by_feature[index]):
                unknown_by_feature[index] = unknown
        return EncodedRows.from_codes(np.ascontiguousarray(by_feature.T), items), unknown_by_feature

    def _encode_by_feature(self, batch: Batch) -> tuple[np.ndarray, ItemRows | None]:
        by_feature, items = np.empty((len(self.features), batch.n_rows), self.dtype), []
        for name, has_time_zone in self._time_zone_checks if batch.n_rows else ():
            check_column_time_zone(name, batch.columns[name], has_time_zone)
        for index, feature in enumerate(self.features if batch.n_rows else ()):
            column = batch.columns[feature.parser.name]
            if self.checks_notation:
                check_notation(feature.parser, column)
            if isinstance(feature, SetEncoder):
                items.append(feature.encode_items(column, by_feature[index]))
            else:
                feature.encode(column, by_feature[index])
        return mark_unticked(by_feature, self.checkbox_groups), self._join_sets(items)

    def _join_sets(self, items: list[ItemRows]) -> ItemRows | None:
        return ItemRows.join_sets(items, self.category_index.item_index) if items else None

    def encode_row(self, values: list[Any]) -> EncodedRows:
        """Return one row, for one value of each of `input_columns`."""
        row = dict(zip(self.input_columns, values, strict=True))
        for name, has_time_zone in self._time_zone_checks:
            check_value_time_zone(name, row[name], has_time_zone)
        codes = np.array([[f.encode_value(row[f.parser.name]) for f in self.features]], self.dtype)
        items = [
            each.encode_items(each.to_column(row[each.parser.name]), codes[:, index])
            for index, each in self.sets.items()
        ]
        codes = mark_unticked(codes.T, self.checkbox_groups).T
        return EncodedRows.from_codes(codes, self._join_sets(items))

    def reindex_counts(self, table: CountTable) -> CountTable:
        """Convert a table counted under smaller vocabularies. The added values get zeros."""
        old, new = table.category_index, self.category_index
        counts = np.zeros((new.n_values, table.k))
        shifts = old.repeat_by_value(new.offsets[:-1] - old.offsets[:-1])
        counts[np.arange(old.n_values) + shifts] = table.counts
        reindexed = CountTable(counts, table.sizes.copy(), new)
        for index, start in enumerate(new.item_index.offsets[:-1]):
            item_counts = table.item_counts[old.item_index.get_slice(index)]
            reindexed.item_counts[start:][: len(item_counts)] = item_counts
        return reindexed

    def with_time_zones(self, schema: Schema, sample: Batch) -> "TableEncoder":
        """Return a copy that records which columns of `sample` have timestamps with a zone."""
        names = (feature.parser.name for feature in self.features if feature.accepts_kind("time"))
        found = {n: infer_has_time_zone(schema.get_field(n), sample.columns[n]) for n in names}
        return replace(self, has_time_zone={n: has for n, has in found.items() if has is not None})

    def with_seen_values(self, is_seen: np.ndarray) -> "TableEncoder":
        """Return the encoder of a fitted model. `is_seen`, (values,), marks the training values."""
        checkboxes = {index for group in self.checkbox_groups for index in group}
        features, start = [], 0
        for index, feature in enumerate(self.features):
            unseen_codes = set(np.flatnonzero(~is_seen[start:][: feature.cardinality]).tolist())
            if index in checkboxes:  # Its blanks may all be counted as unticked.
                unseen_codes.discard(MISSING)
            features.append(feature.with_unseen_codes(frozenset(unseen_codes)))
            start += feature.cardinality
        is_current = all(map(operator.is_, features, self.features))
        return self if is_current else replace(self, features=tuple(features))

    def with_parse_options(
        self, decimal_mark: str | None, date_order: str | None
    ) -> "TableEncoder":
        """Return a copy whose parsers use the options that are not None."""
        options: dict[str, Any] = {"decimal_mark": decimal_mark, "date_order": date_order}
        options = {name: value for name, value in options.items() if value}
        features = (replace(f, parser=replace(f.parser, **options)) for f in self.features)
        return replace(self, features=tuple(features))
