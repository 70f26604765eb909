"""Deciding whether a column holds sets of items, and what separates them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import islice

import numpy as np

from sparkclust.data.batch import to_dictionary_column
from sparkclust.data.item_lists import ITEM_MARKER
from sparkclust.parsing.item_splitting import WORDS, SplitColumn, parse_list_literal
from sparkclust.preprocessing.column_sample import ColumnSample

# In order of preference, since options that are joined by the first may contain the last.
_SEPARATORS = (";", "|", "\n", "\t", ",")
_MIN_ROWS = 20
_MAX_STRINGS = 5_000
# Delimited text needs this fraction of rows with a separator, and at least one and a half
# combinations for each part, within these bounds.
_MIN_DELIMITED_FRACTION = 0.05
_MIN_COMBINATION_RANGE = (6, 30)
# Upper bounds on the fraction of occurrences whose item occurs only once.
_MAX_UNIQUE_PART_FRACTION = 0.25
_MAX_UNIQUE_ITEM_FRACTION = 0.5
# Parts that keep their position this reliably are fields, as in a name or an address. The first
# bound applies where nearly all values have one length.
_FIXED_LENGTH_FRACTION = 0.9
_MAX_POSITION_AGREEMENT = (0.75, 0.95)
_MIN_EMBEDDING_LENGTH = 16


def infer_separator(sample: ColumnSample) -> str | None:
    """Return the `separator` of a SetEncoder for the column, or None if it holds no sets."""
    spec = sample.spec
    if spec.is_text:
        return WORDS
    if spec.field.kind == "set":
        return ITEM_MARKER
    has_other_role = spec.is_categorical or spec.bins or spec.ordinal_values is not None
    is_text = spec.field.kind == "text" and sample.keeps_order and not has_other_role
    if not spec.is_set and not (is_text and sample.parser.kind == "text"):
        return None
    counts = _count_strings(sample)
    literal_count = sum(n for s, n in counts.items() if s[0] in "[{" and parse_list_literal(s))
    if literal_count > _FIXED_LENGTH_FRACTION * counts.total():
        return ITEM_MARKER
    for separator in _SEPARATORS:
        if _is_delimited(counts, separator):
            return separator
    if not spec.is_set:
        return None
    frequencies = {each: _count_containing(counts, each) for each in _SEPARATORS}
    min_frequency = max(1, max(frequencies.values()) / 2)
    return next((each for each in _SEPARATORS if frequencies[each] >= min_frequency), " ")


def _count_strings(sample: ColumnSample) -> Counter[str]:
    """Count the rows of up to _MAX_STRINGS strings, chosen regardless of the rows' order."""
    column = to_dictionary_column(sample.column)
    totals = np.bincount(column.indices, minlength=len(column.dictionary)).tolist()
    counts: Counter[str] = Counter()
    for value, total in zip(column.dictionary, totals, strict=True):
        if total and isinstance(value, str) and value.strip():
            counts[value.strip()] += total
    step = len(counts) // _MAX_STRINGS + 1
    return Counter({string: counts[string] for string in islice(sorted(counts), 0, None, step)})


def _count_containing(counts: Mapping[str, int], separator: str) -> int:
    return sum(count for string, count in counts.items() if separator in string)


def _is_delimited(counts: Counter[str], separator: str) -> bool:
    """Return whether a small vocabulary of parts, in varying positions, explains `counts`."""
    row_count = counts.total()
    if _count_containing(counts, separator) < max(_MIN_DELIMITED_FRACTION * row_count, 2):
        return False
    # By part, its number of rows at each position, from the start and from the end.
    positions: dict[str, tuple[Counter[int], Counter[int]]] = defaultdict(
        lambda: (Counter(), Counter())
    )
    lengths: Counter[int] = Counter()
    for string, count in counts.items():
        parts = [part for part in map(str.strip, string.split(separator)) if part]
        lengths[len(parts)] += count
        for index, part in enumerate(parts):
            positions[part][0][index] += count
            positions[part][1][len(parts) - index] += count
    totals = np.array([from_start.total() for from_start, _ in positions.values()])
    if len(counts) < np.clip(1.5 * len(totals), *_MIN_COMBINATION_RANGE):
        return False
    is_repeated = totals > 1
    if not is_repeated.any() or (~is_repeated).sum() > _MAX_UNIQUE_PART_FRACTION * totals.sum():
        return False
    agreeing_pairs = np.array(
        [max(sum(n * (n - 1) for n in end.values()) for end in ends) for ends in positions.values()]
    )
    totals, agreeing_pairs = totals[is_repeated], agreeing_pairs[is_repeated]
    agreement = (agreeing_pairs / (totals - 1)).sum() / totals.sum()
    has_varying_length = max(lengths.values()) < _FIXED_LENGTH_FRACTION * row_count
    return bool(agreement < _MAX_POSITION_AGREEMENT[has_varying_length])


def find_list_exclusion_reason(split: SplitColumn, item_counts: Mapping[str, float]) -> str | None:
    """Return why a column of lists is no set of discrete items. `item_counts` are unweighted."""
    counts = np.array(list(item_counts.values()))
    if not len(counts):
        return "its lists are empty"
    lengths = np.diff(split.starts)[split.value_indices]
    lengths = lengths[lengths > 1]  # A list starts with a blank part.
    if len(lengths) < _MIN_ROWS:
        return None
    if counts.sum() >= _FIXED_LENGTH_FRACTION * len(counts) * len(lengths):
        return "nearly every row has the same items, as in a dense vector"
    numbers = [item for item in item_counts if item.replace(".", "", 1).lstrip("-").isdigit()]
    is_vector = (
        2 * len(numbers) > len(counts) and lengths.min() == lengths.max() > _MIN_EMBEDDING_LENGTH
    )
    if is_vector and any("-" in number or "." in number for number in numbers):
        return "an embedding: its lists hold measurements"
    if (counts == 1).sum() > _MAX_UNIQUE_ITEM_FRACTION * counts.sum():
        return "lists of identifiers: most items occur only once"
    return None
