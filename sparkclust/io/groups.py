"""The operations on a long table that each backend implements for --group-by.

In all of them, a blank string and NaN are null, and strings of an untyped input are trimmed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from sparkclust.data.schema import Field
from sparkclust.preprocessing.category_lookup import NULL_SPELLINGS

Data_co = TypeVar("Data_co", covariant=True)

# In an untyped input, these keys are null too. They would otherwise form one large group.
NULL_KEY_SPELLINGS = sorted({*NULL_SPELLINGS, "\\N"})


class GroupSummary(NamedTuple):
    row_count: int
    """The number of rows that have a key."""
    null_key_count: int
    """The number of rows in which any key column is null. They belong to no group."""
    varying_columns: Collection[str]
    """The columns that have two distinct non-null values in some group."""


@dataclass(frozen=True)
class GroupPlan:
    """The columns of the grouped table. A struct's leaf becomes a top-level column."""

    fields: Sequence[Field]
    """Keys included. Each has its one value in the group, unless it is in `separators`."""
    separators: Mapping[str, str | None]
    """The columns whose distinct values are sorted into a list, or joined by this string."""
    row_count: int


class Groups(Protocol[Data_co]):
    """The rows of a table, grouped by some key columns."""

    def summarize(self, fields: Sequence[Field]) -> GroupSummary:
        """Count the rows, and test which of the scalar `fields` vary."""

    def aggregate(self, plan: GroupPlan) -> Data_co:
        """Return one row for each key, in an order that does not depend on the input's."""


def is_fractional_field(field: Field) -> bool:
    """Return whether `field` has floats or decimals, which become strings in a list of items.

    pandas stores integers among nulls as floats, so a whole number is written without a fraction.
    """
    return field.type_name.startswith(("float", "double", "decimal"))


def is_list_field(field: Field) -> bool:
    """Return whether `field` is an Arrow list or a Spark array of items."""
    container = field.type_name.partition("<")[0]
    return field.kind == "set" and (container == "array" or container.endswith("list"))
