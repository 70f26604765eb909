"""The role "binned": one code for each range of numbers, times or durations."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sparkclust.data.batch import ColumnData, DictionaryColumn, upcast_float32
from sparkclust.errors import SettingError
from sparkclust.preprocessing.column_encoder import FIRST_VALUE_CODE, MISSING, OTHER, ColumnEncoder
from sparkclust.preprocessing.column_sample import ColumnSample
from sparkclust.preprocessing.discretization import (
    Bins,
    compute_adaptive_bins,
    compute_quantile_bins,
    format_range_labels,
)
from sparkclust.preprocessing.float32_aliases import find_float32_aliases
from sparkclust.preprocessing.scaling import standardize_values

_REASONS = {
    "time": "dates",
    "time_of_day": "times of day",
    "time_of_year": "dates without a year",
    "duration": "durations",
}


@dataclass(frozen=True)
class BinnedEncoder(ColumnEncoder):
    """Unparseable values get the code OTHER."""

    role = "binned"

    edges: tuple[float, ...] = ()  # between the bins; a bin includes its lower edge
    step: float | None = None  # if every sampled value was a multiple of it, such as 1 or one day

    @classmethod
    def supports_column(cls, sample: ColumnSample) -> bool:
        return bool(sample.spec.bins) or sample.is_continuous

    @classmethod
    def fit(cls, sample: ColumnSample) -> list[Self]:
        spec, parser = sample.spec, sample.parser
        values, _, weights = sample.histogram
        values, weights = values[np.isfinite(values)], weights[np.isfinite(values)]
        positions = standardize_values(values, weights) if sample.keeps_order else values
        reason = _REASONS.get(parser.kind, "numbers")
        if spec.bins:
            reason, edges = "edges given", _parse_edges(sample, spec.bins["edges"])
            labels = spec.bins.get("labels") or format_range_labels(edges, parser)
            bins = Bins(edges, [str(label) for label in labels])
        elif sample.settings.num_bins:
            bins = compute_quantile_bins(values, weights, sample.settings.num_bins, parser)
        else:
            bins = compute_adaptive_bins(values, weights, positions, parser)
        encoder = cls(
            parser,
            reason,
            tuple(bins.labels),
            spec.weight or 1.0,
            edges=tuple(bins.edges),
            step=bins.step,
        )
        if not sample.keeps_order or not len(values):
            return [encoder]
        # A bin stands at the mean of its values, and an empty one between its neighbours.
        indices, n_bins = np.searchsorted(bins.edges, values, side="right"), len(bins.labels)
        totals, sums = (
            np.bincount(indices, each, n_bins) for each in (weights, weights * positions)
        )
        nonempty = np.flatnonzero(totals)
        means = np.interp(np.arange(n_bins), nonempty, sums[nonempty] / totals[nonempty])
        return [replace(encoder, positions=tuple(means.round(6).tolist()))]

    def format_range(self, first_code: int, last_code: int) -> str:
        """Return the label of the bins from `first_code` to `last_code`, both included."""
        first, last = first_code - FIRST_VALUE_CODE, last_code - FIRST_VALUE_CODE
        if first == last:
            return self.values[first]
        edges = [*self.edges[max(first - 1, 0) : first], *self.edges[last : last + 1]]
        return format_range_labels(edges, self.parser, self.step)[min(first, 1)]

    def describe_role(self, observed_cardinality: int) -> str:
        return f"{self.reason}, in {len(self.values)} bins"

    @property
    def is_binned(self) -> bool:
        return True

    @cached_property
    def _aliases(self) -> dict[float, float]:
        return find_float32_aliases(self.edges)

    def encode_value(self, value: Any) -> int:
        number = self.parser.parse_number(value)
        if number is None:
            return OTHER
        if number != number:
            return MISSING
        return self._find_bin_code(self._aliases.get(number, number))

    def _find_bin_code(self, number: float) -> int:
        return FIRST_VALUE_CODE + sum(number >= edge for edge in self.edges)

    def encode(self, column: ColumnData, out: np.ndarray) -> None:
        if not isinstance(column, DictionaryColumn):
            self._encode_numbers(self.parser.mask_missing_values(column), out)
            return
        numbers, unparseable = self.parser.parse_dictionary(column.dictionary)
        codes = np.empty(len(numbers), out.dtype)
        self._encode_numbers(numbers, codes)
        codes[unparseable] = OTHER
        codes.take(column.indices, out=out, mode="clip")

    def _encode_numbers(self, numbers: np.ndarray, out: np.ndarray) -> None:
        numbers, edges = np.ascontiguousarray(numbers), np.array(self.edges, np.float64)
        if numbers.dtype == np.float32:
            rounded = edges.astype(np.float32)
            above = np.nextafter(rounded, np.float32(np.inf))
            edges = np.where(upcast_float32(rounded) < edges, above, rounded)
        out[:] = FIRST_VALUE_CODE
        for edge in edges:  # For a few edges, several times faster than a binary search.
            out += numbers >= edge
        for alias, number in self._aliases.items():
            out[numbers == alias] = self._find_bin_code(number)
        out *= numbers == numbers


def _parse_edges(sample: ColumnSample, raw_edges: list[Any]) -> list[float]:
    parser = sample.parser
    edges = np.array([parser.parse_number(edge) for edge in raw_edges], np.float64).tolist()
    is_increasing = np.isfinite(edges).all() and all(low < high for low, high in pairwise(edges))
    if parser.kind == "text" or not is_increasing:
        raise SettingError(
            f"binEdges for {parser.name!r} ({sample.spec.field.type_name}) must be finite numbers, "
            f"dates, times or durations, like the column's values, in rising order, "
            f"not {raw_edges}. The end bins are open, so give only the edges between bins."
        )
    return edges
