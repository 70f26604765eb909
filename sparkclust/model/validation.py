"""Rejecting a table that a model can no longer read, before its labels or counts are used."""

import logging
from dataclasses import dataclass

import numpy as np

from sparkclust.errors import DataError
from sparkclust.model.state import ModelState
from sparkclust.preprocessing.column_encoder import MISSING, OTHER, ColumnEncoder
from sparkclust.preprocessing.encoded_batch import EncodedBatch
from sparkclust.preprocessing.table_encoder import TableEncoder

log = logging.getLogger("sparkclust")

# A smaller table, such as a request to a service, may be unusual by chance.
_MIN_ROWS = 100
_MIN_VALUES = 20
_KIND_NAMES = {"number": "numbers", "time": "dates", "duration": "durations"}
_OVERRIDE = "To go on regardless, set validateInput to false (--no-validate-input)."


@dataclass(frozen=True)
class InputCounts:
    """Unweighted counts of what a model could not read. The arrays have shape (features,)."""

    n_rows: int
    n_unlabelled: int
    present_counts: np.ndarray  # only exact where one of the next two is not 0
    unparsable_counts: np.ndarray
    unknown_counts: np.ndarray  # of new categories
    examples: dict[int, str]  # by feature index, an unparsable value or a new category

    @classmethod
    def from_batch(
        cls, encoder: TableEncoder, batch: EncodedBatch, n_unlabelled: int
    ) -> "InputCounts":
        present, unparsable, unknown = np.zeros((3, len(encoder.features)), np.int64)
        examples = {}
        for index, feature in enumerate(encoder.features):
            if feature.is_binned:
                unparsable[index] = np.count_nonzero(batch.codes[:, index] == OTHER)
            elif index in encoder.sets:
                unknown[index] = np.count_nonzero(batch.codes[:, index] == OTHER)
            elif categories := batch.unknown_categories.get(index):
                examples[index] = categories.values[0]
                is_unparsable = _find_unparsable(feature, categories.values)
                unparsable[index] = is_unparsable[categories.indices].sum()
                unknown[index] = len(categories.rows) - unparsable[index]
            if feature.parser.kind != "text" or unknown[index]:
                present[index] = np.count_nonzero(batch.codes[:, index] != MISSING)
            else:  # This upper bound saves reading the column.
                present[index] = len(batch.codes)
        return cls(len(batch.codes), n_unlabelled, present, unparsable, unknown, examples)

    def __add__(self, other: "InputCounts") -> "InputCounts":
        return InputCounts(
            self.n_rows + other.n_rows,
            self.n_unlabelled + other.n_unlabelled,
            self.present_counts + other.present_counts,
            self.unparsable_counts + other.unparsable_counts,
            self.unknown_counts + other.unknown_counts,
            other.examples | self.examples,
        )


class InputValidator:
    """Checks `InputCounts` against a model, unless its `validate_input` setting is false."""

    def __init__(self, model: ModelState) -> None:
        self._is_enabled, self._features = model.settings.validate_input, model.encoder.features
        table = model.training_counts.merge_all_clusters()
        self._training_unparsable_counts = np.zeros(len(self._features))
        for index, feature in enumerate(self._features):
            if feature.is_binned:
                self._training_unparsable_counts[index] = table.get_feature_counts(index)[OTHER, 0]
        self._training_total = table.total

    def check_table(self, counts: InputCounts | None) -> None:
        """Raise DataError for the counts of a whole table, and warn of mostly new categories."""
        if counts is None or not self._is_enabled or counts.n_rows < _MIN_ROWS:
            return
        is_usual = 2 * self._training_unparsable_counts > self._training_total
        self._check_counts(counts, is_usual)
        is_mostly_new = 2 * counts.unknown_counts > counts.present_counts
        for index in np.flatnonzero(
            is_mostly_new & (counts.unknown_counts >= _MIN_VALUES)
        ).tolist():
            log.warning(
                "%s of the values of %r%s were never seen in fitting.",
                f"{counts.unknown_counts[index] / counts.present_counts[index]:.0%}",
                self._features[index].name,
                f", such as {counts.examples[index]!r}," if index in counts.examples else "",
            )

    def check_batch(self, counts: InputCounts) -> None:
        """Raise DataError for the counts of one batch of a table that cannot be inspected."""
        if self._is_enabled and counts.n_rows >= _MIN_ROWS:
            # A sorted copy of the training rows may have all its unparsable values in one batch.
            self._check_counts(counts, counts.unparsable_counts <= self._training_unparsable_counts)

    def _check_counts(self, counts: InputCounts, is_exempt: np.ndarray) -> None:
        is_broken = (2 * counts.unparsable_counts > counts.present_counts) & ~is_exempt
        for index in np.flatnonzero(is_broken & (counts.unparsable_counts >= _MIN_VALUES)):
            feature = self._features[index]
            kind = _KIND_NAMES.get(feature.parser.kind, "times")
            raise DataError(
                f"The column {feature.name!r} held {kind} in fitting, but "
                f"{counts.unparsable_counts[index]:,} of {counts.present_counts[index]:,} values "
                f"here cannot be parsed as {kind}. Check its format and units. {_OVERRIDE}"
            )
        if 2 * counts.n_unlabelled > counts.n_rows:
            new_values = "; ".join(
                f"{self._features[index].name!r} holds {value!r}"
                for index, value in list(counts.examples.items())[:3]
            )
            raise DataError(
                f"{counts.n_unlabelled:,} of {counts.n_rows:,} rows have no value that was seen in "
                f"fitting, so they would have no label ({new_values or 'missing or new'})"
                f". Check that the columns hold what they held then. {_OVERRIDE}"
            )


def _find_unparsable(feature: ColumnEncoder, categories: list[str]) -> np.ndarray:
    """Return which of the new `categories` of a feature of numbers or dates are neither."""
    if feature.parser.kind == "text":
        return np.zeros(len(categories), bool)
    return np.array([feature.parser.parse_number(each) is None for each in categories], bool)
