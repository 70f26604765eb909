"""What strings prove about the decimal mark and the date order that they are written in."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sparkclust.data.batch import ColumnData, DictionaryColumn
from sparkclust.data.string_array import LazyStringArray, to_python_strings
from sparkclust.errors import DataError
from sparkclust.parsing.column_parser import ColumnParser
from sparkclust.parsing.scalars import NULL_MARKERS, find_date_orders, parse_number, parse_timestamp

NotationSetting = Literal["decimal_mark", "date_order"]

_OPTIONS = {
    "decimal_mark": "decimalMark (--decimal-mark) to '.' or ','",
    "date_order": "dateOrder (--date-order) to dmy or mdy",
}
_DESCRIPTIONS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
}
# The strings of each batch and column that `check_notation` examines.
_BATCH_SAMPLE_SIZE = 40
# A smaller fraction of the examined strings may be typing errors.
_MIN_PROOF_FRACTION = 0.05


@dataclass
class NotationEvidence:
    """What the strings of one column show about one setting."""

    setting: NotationSetting
    string_count: int = 0  # without null markers
    parsable_count: int = 0
    proof_counts: Counter[str] = field(default_factory=Counter)  # by the value that they prove
    examples: dict[str, str] = field(default_factory=dict)  # by the value that they prove
    ambiguous_example: str | None = None  # a string whose meaning depends on the setting

    def __add__(self, other: "NotationEvidence") -> "NotationEvidence":
        return NotationEvidence(
            self.setting,
            self.string_count + other.string_count,
            self.parsable_count + other.parsable_count,
            self.proof_counts + other.proof_counts,
            other.examples | self.examples,
            self.ambiguous_example or other.ambiguous_example,
        )

    @property
    def proven_values(self) -> set[str]:
        """The values of the setting that more than a few stray strings require."""
        min_count = _MIN_PROOF_FRACTION * self.proof_counts.total()
        return {value for value, count in self.proof_counts.items() if count >= min_count}

    def describe_proof(self, value: str) -> str:
        return f"{self.examples[value]!r} has {_DESCRIPTIONS[value]}"

    def describe_remedy(self) -> str:
        return f"Set {_OPTIONS[self.setting]}."


def collect_evidence(
    column: ColumnData, setting: NotationSetting, max_strings: int
) -> NotationEvidence:
    """Examine up to `max_strings` evenly spaced distinct strings of `column`."""
    evidence = NotationEvidence(setting)
    for string in _sample_strings(column, max_strings):
        if not string or string.casefold() in NULL_MARKERS:
            continue
        evidence.string_count += 1
        candidates = (
            _find_decimal_marks(string) if setting == "decimal_mark" else _find_orders(string)
        )
        if candidates is None:
            continue
        evidence.parsable_count += 1
        if len(candidates) > 1:
            evidence.ambiguous_example = string
        elif candidates:
            evidence.proof_counts.update(candidates)
            evidence.examples[min(candidates)] = string
    return evidence


def check_notation(parser: ColumnParser, column: ColumnData) -> None:
    """Raise DataError if `parser` would misread `column`, which is in another notation."""
    if parser.kind == "text" or not isinstance(column, DictionaryColumn):
        return
    setting: NotationSetting = "date_order" if parser.kind == "time" else "decimal_mark"
    if (expected := getattr(parser, setting)) is None:  # An ambiguous date then raises by itself.
        return
    evidence = collect_evidence(column, setting, _BATCH_SAMPLE_SIZE)
    min_count = max(evidence.proof_counts[expected], _MIN_PROOF_FRACTION * evidence.string_count)
    for value, count in evidence.proof_counts.items():
        if evidence.ambiguous_example and count > min_count:
            raise DataError(
                f"The column {parser.name!r} is read with {_DESCRIPTIONS[expected]}, but "
                f"{evidence.describe_proof(value)}, so {evidence.ambiguous_example!r} would be "
                f"misread. {evidence.describe_remedy()}"
            )


def _sample_strings(column: ColumnData, max_strings: int) -> list[str]:
    if not isinstance(column, DictionaryColumn):
        return []
    dictionary = column.dictionary
    entries = np.flatnonzero(np.bincount(column.indices))  # Other entries are of other batches.
    entries = entries[:: max(1, -(-len(entries) // max_strings))]
    if isinstance(dictionary, LazyStringArray):
        values = to_python_strings(dictionary.array.take(entries))
    else:
        values = [dictionary[entry] for entry in entries.tolist()]
    return [value.strip() for value in values if isinstance(value, str)]


def _find_decimal_marks(string: str) -> set[str] | None:
    """Return the marks that give distinct numbers: none if both agree. None if neither parses."""
    numbers = {mark: parse_number(string, mark) for mark in ".,"}
    marks = {mark for mark, number in numbers.items() if number is not None}
    if not marks:
        return None
    return set() if numbers["."] == numbers[","] else marks


def _find_orders(string: str) -> set[str] | None:
    """Return the date orders that `string` allows: none if it needs none. None if it is no date."""
    orders = find_date_orders(string)
    return None if parse_timestamp(string, min(orders, default="dmy")) is None else orders
