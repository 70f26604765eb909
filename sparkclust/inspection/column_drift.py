"""The drift tests, and their application to a column with one value per row."""

from dataclasses import dataclass

import numpy as np

from sparkclust.inspection.formatting import format_list, format_percent, truncate_text
from sparkclust.inspection.statistics import (
    compute_distribution_p_value,
    compute_expected_distance,
    compute_proportion_p_values,
    compute_total_variation_distance,
)
from sparkclust.preprocessing.column_encoder import FIRST_VALUE_CODE, MISSING, OTHER, ColumnEncoder

MAX_NEW_VALUES = 10
_MIN_DISTRIBUTION_SHIFT = 0.05
_MIN_RATE_CHANGE = 0.02  # For the rates of new values, missing values and items.


@dataclass(frozen=True)
class ColumnDrift:
    """The change in one column's distribution between the training data and new data.

    For a set, the values are its items and "missing" means no items. `shift`, `newShare` and
    `expectedNewShare` are then fractions of all item occurrences instead of rows.

    Attributes
    ----------
    column : str
        Column name.
    drifted : bool
        Whether any change in the column was flagged.
    findings : list of str
        A description of each flagged change.
    shift : float
        Total variation distance between the two distributions: the fraction of rows whose value
        would have to change to make them equal. Adaptive bins are merged into about five ranges.
    missingBefore, missingAfter : float
        Fraction of missing values in the training data and in the new data.
    newShare : float
        Fraction of new rows whose value is outside the model's vocabulary, including pooled
        infrequent values.
    expectedNewShare : float
        The `newShare` that another sample from the training distribution could have.
    newValues : list of str
        Up to 10 new values, most frequent first. Empty if they cannot be distinguished from
        pooled values, or are too many to count individually.
    """

    column: str
    drifted: bool
    findings: list[str]
    shift: float
    missingBefore: float
    missingAfter: float
    newShare: float
    expectedNewShare: float
    newValues: list[str]


@dataclass(frozen=True)
class DriftTest:
    """Two-sample tests that require both statistical significance and a minimum effect size."""

    sample_sizes: tuple[float, float]  # Effective sizes of the training data and the new data.
    significance_level: float  # For a single test.

    def has_rate_changed(self, before: float, after: float) -> bool:
        """Test whether the proportions `before` and `after` differ."""
        return bool(len(self.find_changed_rates(np.array([before]), np.array([after]))))

    def find_changed_rates(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return the indices at which the proportions differ, with the Bonferroni correction."""
        indices = np.flatnonzero(np.abs(after - before) >= _MIN_RATE_CHANGE)
        p_values = compute_proportion_p_values(before[indices], after[indices], self.sample_sizes)
        return indices[p_values * len(before) < self.significance_level]

    def has_distribution_shifted(
        self, before: np.ndarray, after: np.ndarray, use_omnibus_test: bool = True
    ) -> bool:
        """Test whether the distributions `before` and `after`, of shape (n_values,), differ.

        Per-value G-tests detect large changes in a few values. With `use_omnibus_test`, Pearson's
        test also detects small changes in many values.
        """
        changes = after - before
        if np.abs(changes).sum() < _MIN_DISTRIBUTION_SHIFT:
            return False
        p_values = compute_proportion_p_values(before, after, self.sample_sizes)
        significant_changes = changes[p_values < self.significance_level / len(changes)]
        total_increase = significant_changes[significant_changes > 0].sum()
        total_decrease = -significant_changes[significant_changes < 0].sum()
        if max(total_increase, total_decrease) >= _MIN_DISTRIBUTION_SHIFT:
            return True
        distance = compute_total_variation_distance(before, after)
        excess_distance = distance - compute_expected_distance(before, after, self.sample_sizes)
        return (
            use_omnibus_test
            and excess_distance >= _MIN_DISTRIBUTION_SHIFT
            and compute_distribution_p_value(before, after, self.sample_sizes)
            < self.significance_level
        )


def measure_column_drift(
    feature: ColumnEncoder,
    counts_before: np.ndarray,
    counts_after: np.ndarray,
    drift_test: DriftTest,
) -> ColumnDrift:
    """Test one feature for new values, a change in missing values and a distribution shift.

    Both count arrays have shape (feature.cardinality,).
    """
    before, after = counts_before / counts_before.sum(), counts_after / counts_after.sum()
    is_unknown = counts_before == 0
    is_unknown[[MISSING, OTHER]] = False, True
    unknown_rate = float(after[is_unknown].sum())
    expected_unknown_rate = float(before[OTHER])
    if not feature.is_binned:
        unknown_count = estimate_unknown_count(
            counts_before[FIRST_VALUE_CODE:], counts_before[OTHER]
        )
        expected_unknown_rate = float(unknown_count / counts_before.sum())
    new_values = [
        feature.labels[code]
        for code in np.argsort(-after, kind="stable")
        if is_unknown[code] and after[code] and code != OTHER
    ]

    findings = []
    if unknown_rate > expected_unknown_rate and drift_test.has_rate_changed(
        expected_unknown_rate, unknown_rate
    ):
        findings.append(_describe_new_values(feature, unknown_rate, before[OTHER], new_values))
    if drift_test.has_rate_changed(before[MISSING], after[MISSING]):
        findings.append(
            f"missing in {format_percent(after[MISSING])}, was {format_percent(before[MISSING])}"
        )
    # The vocabulary was selected by training frequency, so OTHER is always slightly more frequent
    # in new data. It is excluded here, and covered by the test for new values.
    is_observed = counts_before + counts_after > 0
    codes = np.flatnonzero(is_observed & (np.arange(len(before)) != OTHER))
    if not findings and drift_test.has_distribution_shifted(
        before[codes], after[codes], use_omnibus_test=not feature.pooled
    ):
        findings = [
            f"{truncate_text(feature.labels[code], 40)} in {format_percent(after[code])}, "
            f"was {format_percent(before[code])}"
            for code in codes[np.argsort(-np.abs(after - before)[codes], kind="stable")[:2]]
        ]
    return ColumnDrift(
        column=feature.name,
        drifted=bool(findings),
        findings=findings,
        shift=compute_total_variation_distance(before, after),
        missingBefore=float(before[MISSING]),
        missingAfter=float(after[MISSING]),
        newShare=unknown_rate,
        expectedNewShare=expected_unknown_rate,
        newValues=new_values[:MAX_NEW_VALUES],
    )


def estimate_unknown_count(known_counts: np.ndarray, pooled_count: float) -> float:
    """Estimate the out-of-vocabulary count in another sample like the training data.

    This is `pooled_count`, plus a correction for the values that entered the vocabulary through
    sampling noise.
    """
    known_counts = known_counts[known_counts > 0]
    if pooled_count and len(known_counts):
        # Counts near the vocabulary's frequency cutoff are inflated by selection bias.
        cutoff = known_counts.min()
        marginal_counts = known_counts[known_counts <= cutoff + 4 * np.sqrt(cutoff)]
        correction = np.minimum(marginal_counts, 1.5 * np.sqrt(marginal_counts)).sum()
    else:
        # Good-Turing: unseen values have the same total mass as the values seen once.
        correction = known_counts[known_counts < 1.5].sum()
    return float(pooled_count + correction)


def _describe_new_values(
    feature: ColumnEncoder, unknown_rate: float, other_rate_before: float, new_values: list[str]
) -> str:
    """Format the finding for an increase in out-of-vocabulary values."""
    percent = format_percent(unknown_rate)
    if other_rate_before and not feature.is_binned:
        return f"new or rare values in {percent}, was {format_percent(other_rate_before)}"
    if feature.is_binned and not new_values:
        return f"unreadable values in {percent}"
    examples = format_list([truncate_text(value, 40) for value in new_values], 4)
    return f"new values in {percent} ({examples or 'too many to list'})"
