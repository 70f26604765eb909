"""Groups of redundant columns, and the column weights that count each group once."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sparkclust.inspection.formatting import format_list, format_percent, truncate_text
from sparkclust.inspection.value_frequencies import ValueFrequencies
from sparkclust.model.state import ModelState

# A value coincides with a cluster if its precision and recall both exceed this threshold.
_MIN_CLUSTER_OVERLAP = 0.95
_MIN_DECIDING_IMPORTANCE = 0.95
_MAX_NAME_LENGTH = 50
_MAX_LISTED_COLUMNS = 4


@dataclass(frozen=True)
class RedundantGroup:
    """Values in different columns that occur in nearly the same rows.

    Attributes
    ----------
    values : dict of str to str
        The redundant value of each column in the group.
    share : float
        Fraction of the training rows that have the first of these values.
    cluster : int or None
        Index of the cluster that coincides with those rows, with precision and recall above
        0.95. None if no cluster does.
    discounted : bool
        Whether the fit has already reduced the weight of these values, as dependent columns or
        as missing values. Always False unless the objective is `likelihood`.
    """

    values: dict[str, str]
    share: float
    cluster: int | None
    discounted: bool = field(default=False, repr=False)

    def __str__(self) -> str:
        (column, value), *other_items = self.values.items()
        other_columns = format_list([truncate_text(name, 60) for name, _ in other_items])
        description = (
            f"{truncate_text(column, 60)} = {truncate_text(value, 40)} "
            f"({format_percent(self.share)} of rows) "
            f"is repeated by {other_columns}."
        )
        if self.cluster is not None:
            description += f" Cluster {self.cluster} is just those rows."
        return description


def find_redundant_groups(model: ModelState, frequencies: ValueFrequencies) -> list[RedundantGroup]:
    """Return one group for each maximal set of redundant columns.

    If several groups of values span the same columns, prefer one that coincides with a cluster.
    """
    groups: dict[frozenset[str], RedundantGroup] = {}
    for values in frequencies.list_redundant_values():
        value_index = frequencies.find_value_index(*next(iter(values.items())))
        counts = model.training_counts.counts[value_index]
        cluster = int(counts.argmax())
        matches_cluster = counts[cluster] > _MIN_CLUSTER_OVERLAP * max(
            counts.sum(), model.training_counts.sizes[cluster]
        )
        columns = frozenset(values)
        existing_group = groups.get(columns)
        if existing_group is None or (matches_cluster and existing_group.cluster is None):
            frequency = float(frequencies.overall[value_index])
            groups[columns] = RedundantGroup(
                values,
                frequency,
                cluster if matches_cluster else None,
                discounted=len(_find_undiscounted_columns(model, values)) < 2,
            )
    return [
        group
        for columns, group in groups.items()
        if not any(columns < other_columns for other_columns in groups)
    ]


def _find_undiscounted_columns(model: ModelState, values: dict[str, str]) -> list[str]:
    """Return the columns of `values` that are in no dependent group and whose value is present."""
    discounted = {name for group in model.encoder.dependent_groups for name in group}
    for feature in model.encoder.features:
        if feature.learned and feature.name in values:
            absent_labels = [feature.labels[code] for code in feature.learned.absent_codes]
            if values[feature.name] in absent_labels:
                discounted.add(feature.name)
    return [column for column in values if column not in discounted]


def select_notable_groups(groups: list[RedundantGroup]) -> list[RedundantGroup]:
    """Return the groups to display: those that are not discounted, or coincide with a cluster."""
    return [group for group in groups if not group.discounted or group.cluster is not None]


def get_dependent_groups(model: ModelState) -> list[dict[str, float]]:
    """Return the learned weight of each column, for each group of dependent columns."""
    weights = model.feature_weights
    return [{name: weights[name] for name in group} for group in model.encoder.dependent_groups]


def format_dependent_group(weights: dict[str, float]) -> str:
    """Format a group as "a and b (weight 0.62 each)", or with the range of unequal weights."""
    low, high = (f"{weight:.2g}" for weight in (min(weights.values()), max(weights.values())))
    weight_text = f"weight {low} each" if low == high else f"weights {low} to {high}"
    return f"{format_column_group(list(weights))} ({weight_text})"


def format_column_group(columns: list[str]) -> str:
    """Join the truncated names of `columns`, listing fewer of them if they are long."""
    names = [truncate_text(column, _MAX_NAME_LENGTH) for column in columns]
    is_short = sum(map(len, names[:_MAX_LISTED_COLUMNS])) <= 2 * _MAX_NAME_LENGTH
    return format_list(names, _MAX_LISTED_COLUMNS if is_short else 2)


def propose_column_weights(model: ModelState, groups: list[RedundantGroup]) -> dict[str, float]:
    """Return the model's `columnWeights`, scaled so that each group has the weight of one column.

    Columns that the fit has discounted are skipped. Return an empty dict if no group weighs more.
    """
    current_weights = {feature.name: feature.weight for feature in model.encoder.features}
    reduced_weights: dict[str, float] = {}
    for group in groups:
        if group.discounted:
            continue
        columns = _find_undiscounted_columns(model, group.values)
        group_weights = [current_weights[column] for column in columns]
        scale = max(1, *group_weights) / sum(group_weights)
        if scale < 0.99:  # The tolerance leaves the rounded weights of an earlier call unchanged.
            for column in columns:
                weight = float(f"{current_weights[column] * scale:.3g}")
                reduced_weights[column] = min(weight, reduced_weights.get(column, weight))
    return {**(model.settings.column_weights or {}), **reduced_weights} if reduced_weights else {}


def find_deciding_column(importance: dict[str, float], set_columns: Collection[str]) -> str | None:
    """Return the column that alone determines nearly every label, or None.

    `importance` must be in descending order. A model with a single column has no deciding column,
    and a set is never one, because its clusters are combinations of items.
    """
    deciding_columns = (
        column
        for column, score in importance.items()
        if score >= _MIN_DECIDING_IMPORTANCE and column not in set_columns
    )
    return next(deciding_columns, None) if len(importance) > 1 else None
