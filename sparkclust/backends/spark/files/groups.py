"""`Groups` over a Spark DataFrame."""

import math
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkclust.backends.spark.job_tags import describe_job
from sparkclust.data.schema import Field
from sparkclust.io.groups import (
    NULL_KEY_SPELLINGS,
    GroupPlan,
    GroupSummary,
    is_fractional_field,
    is_list_field,
)
from sparkclust.utils.spark_escaping import quote_identifier

_ROWS_PER_PARTITION = 500_000


class SparkGroups:
    """Groups `df` by `keys`. Intermediate columns are named by index, so no name collides."""

    def __init__(self, df: DataFrame, keys: Sequence[Field], is_untyped: bool) -> None:
        self._df, self._keys, self._is_untyped = df, list(keys), is_untyped
        self._key_names = [f"key{index}" for index in range(len(keys))]
        self._has_key = " and ".join(f"{name} is not null" for name in self._key_names)

    def summarize(self, fields: Sequence[Field]) -> GroupSummary:
        names = [f"value{index}" for index in range(len(fields))]
        groups = (
            self._select_columns(fields)
            .groupBy(*self._key_names)
            .agg(F.expr("count(1) as size"), *(F.expr(f"min({n}) != max({n}) {n}") for n in names))
        )
        totals = groups.selectExpr(
            f"sum(if({self._has_key}, size, 0))",
            f"sum(if({self._has_key}, 0, size))",
            *(f"max({name} and {self._has_key})" for name in names),
        )
        with describe_job(self._df.sparkSession, "examine the groups"):
            row_count, null_key_count, *flags = totals.collect()[0]
        varying_columns = [field.name for field, flag in zip(fields, flags, strict=True) if flag]
        return GroupSummary(row_count or 0, null_key_count or 0, varying_columns)

    def aggregate(self, plan: GroupPlan) -> DataFrame:
        fields = [field for field in plan.fields if field not in self._keys]
        names = {field: f"value{index}" for index, field in enumerate(fields)}
        aggregates = [_aggregate_column(name, f, plan).alias(name) for f, name in names.items()]
        names |= dict(zip(self._keys, self._key_names, strict=True))
        # `orderBy` samples its boundaries, and adaptive coalescing depends on compressed sizes.
        # An explicit hash partitioning gives the same partitions for any order of the input.
        return (
            self._select_columns(fields)
            .where(self._has_key)
            .repartition(math.ceil(plan.row_count / _ROWS_PER_PARTITION), *self._key_names)
            .groupBy(*self._key_names)
            .agg(*aggregates)
            .sortWithinPartitions(*self._key_names)
            .select(*(F.col(names[field]).alias(field.name) for field in plan.fields))
        )

    def _select_columns(self, fields: Sequence[Field]) -> DataFrame:
        null_spellings = NULL_KEY_SPELLINGS if self._is_untyped else []
        keys = (self._normalize_column(key, null_spellings) for key in self._keys)
        return self._df.select(
            *(key.alias(name) for key, name in zip(keys, self._key_names, strict=True)),
            *(self._normalize_column(f).alias(f"value{index}") for index, f in enumerate(fields)),
        )

    def _normalize_column(self, field: Field, null_spellings: Sequence[str] = ()) -> Column:
        column = F.col(quote_identifier(*field.path))
        if field.kind == "text":
            column = column.cast("string")
            is_null = F.trim(column).isin("", *null_spellings)
            return F.when(~is_null, F.trim(column) if self._is_untyped else column)
        is_float = field.type_name in ("float", "double")
        return F.when(~F.isnan(column), column) if is_float else column


def _aggregate_column(name: str, field: Field, plan: GroupPlan) -> Column:
    if field.name not in plan.separators:
        return F.min(name)
    values = F.collect_set(name)
    if is_list_field(field):
        items = F.array_distinct(F.flatten(F.collect_list(name)))
        values = F.filter(items, lambda item: F.trim(item.cast("string")) != "")
    values, separator = F.sort_array(values), plan.separators[field.name]
    if is_fractional_field(field):
        values = F.transform(values, _format_number)
    return values if separator is None else F.array_join(values.cast("array<string>"), separator)


def _format_number(number: Column) -> Column:
    whole_number = number.cast("decimal(38, 0)").cast("string")
    return F.when(number % 1 == 0, whole_number).otherwise(number.cast("string"))
