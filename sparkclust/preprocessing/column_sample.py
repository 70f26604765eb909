"""The sampled values of one column, with the statistics that decide its role."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparkclust.data.batch import ColumnData, DictionaryColumn, to_dictionary_column, upcast_float32
from sparkclust.parsing.centuries import choose_century_start
from sparkclust.parsing.column_parser import ColumnParser
from sparkclust.parsing.scalars import has_two_digit_year, parse_timestamp
from sparkclust.parsing.type_inference import (
    MAX_DISCRETE_VALUES,
    has_only_integers,
    infer_column_parser,
    infer_quantity_parser,
    infer_timestamp_parser,
    sample_distinct_strings,
    select_one_string_per_day,
)
from sparkclust.preprocessing.column_selection import ColumnSpec
from sparkclust.settings import DEFAULT_NUM_BINS, Settings


class Histogram(NamedTuple):
    values: np.ndarray  # sorted and distinct, without NaN
    row_counts: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """Every statistic is computed on first use, and none depends on the order of the rows."""

    spec: ColumnSpec
    column: ColumnData
    weights: np.ndarray  # of the sampled rows
    settings: Settings
    is_untyped: bool
    dataset_row_count: int

    @cached_property
    def parser(self) -> ColumnParser:
        parser = self._initial_parser
        if parser.kind != "time":
            return parser
        start = choose_century_start(parser.name, self._initial_numbers, self._has_two_digit_years)
        return replace(parser, century_start=start)

    @cached_property
    def _initial_parser(self) -> ColumnParser:
        """The parser with the default window for two-digit years."""
        field = self.spec.field
        if field.kind == "number" or field.kind == "time":
            parser = ColumnParser(field.name, field.kind)
        else:
            parser = self._infer_parser_from_subset() or self._infer_parser(self.string_counts)
        return replace(parser, missing_values=self.spec.missing_values)

    @cached_property
    def _initial_numbers(self) -> np.ndarray:
        return self._parse_numbers(self._initial_parser)

    @cached_property
    def _has_two_digit_years(self) -> bool:
        if self._initial_parser.kind != "time" or self.spec.field.kind == "time":
            return False
        return any(map(has_two_digit_year, self._one_string_per_day))

    @cached_property
    def _one_string_per_day(self) -> list[str]:
        return select_one_string_per_day(to_dictionary_column(self.column))

    def _parse_numbers(self, parser: ColumnParser) -> np.ndarray:
        numbers = self.column
        if isinstance(numbers, DictionaryColumn):
            numbers = parser.parse_numbers(numbers)
        return parser.mask_missing_values(numbers)

    @cached_property
    def string_counts(self) -> Counter[str]:
        """The number of rows that hold each trimmed, non-blank string."""
        parser = ColumnParser(self.spec.field.name, "text", missing_values=self.spec.missing_values)
        return self._count_values(parser, None)

    @cached_property
    def histogram(self) -> Histogram:
        """The distinct parsed numbers. Times and durations are in seconds."""
        numbers = self._initial_numbers
        if self._has_two_digit_years:
            numbers = self._parse_numbers(self.parser)
        is_present = numbers == numbers
        values, inverse, row_counts = np.unique(
            numbers[is_present], return_inverse=True, return_counts=True
        )
        weights = np.bincount(inverse, self.weights[is_present], len(values))
        return Histogram(upcast_float32(values), row_counts, weights)

    @property
    def is_continuous(self) -> bool:
        """Whether the column holds times, durations, or too many numbers to be categories."""
        if self.spec.is_categorical or (self.keeps_order and self.spec.ordinal_values):
            return False
        if self.parser.kind != "number":
            return self.parser.kind != "text"
        values, _, weights = self.histogram
        is_discrete = len(values) <= MAX_DISCRETE_VALUES and weights.sum() >= 2 * len(values)
        return not is_discrete and len(values) > (self.settings.num_bins or DEFAULT_NUM_BINS)

    @property
    def keeps_order(self) -> bool:
        """Whether the objective uses the order of values, and the distances between them."""
        return self.settings.objective == "likelihood"

    def count_categories(self) -> Counter[str]:
        """Return the weight of each non-missing value, in its standard spelling."""
        return self._count_values(self.parser, self.weights)

    def _count_values(self, parser: ColumnParser, weights: np.ndarray | None) -> Counter[str]:
        column = to_dictionary_column(self.column)
        totals: list[Any] = np.bincount(column.indices, weights, len(column.dictionary)).tolist()
        counts: Counter[str] = Counter()
        for value, count in zip(column.dictionary, totals, strict=True):
            if count and (category := parser.parse_category(value)) is not None:
                counts[category] += count
        return counts

    def _infer_parser_from_subset(self) -> ColumnParser | None:
        """Fast path for strings that hold amounts or timestamps, of which few repeat."""
        column = to_dictionary_column(self.column)
        subset = None if self.spec.is_categorical else sample_distinct_strings(column)
        parser = self._infer_parser(subset) if subset else None
        if parser and parser.kind == "time":  # One date, however rare, can determine the order.
            return infer_timestamp_parser(parser.name, self._one_string_per_day, self.settings)
        return parser if parser and parser.kind != "text" else None

    def _infer_parser(self, string_counts: Mapping[str, float]) -> ColumnParser:
        spec, name = self.spec, self.spec.field.name
        if spec.is_categorical and self.is_untyped and has_only_integers(string_counts):
            return ColumnParser(name, "number")  # So that a later file's 7.0 equals this file's 7.
        if spec.field.kind == "boolean" or spec.is_categorical:
            return ColumnParser(name, "text")
        if spec.bins:
            if parse_timestamp(str(spec.bins["edges"][0]), "dmy") is not None:
                return infer_timestamp_parser(name, [*string_counts], self.settings)
            return infer_quantity_parser(name, string_counts, self.settings)
        return infer_column_parser(name, string_counts, self.settings, self.is_untyped)
