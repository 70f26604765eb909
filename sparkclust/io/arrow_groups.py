"""`Groups` over an Arrow table in memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.data.schema import Field
from sparkclust.io.groups import (
    NULL_KEY_SPELLINGS,
    GroupPlan,
    GroupSummary,
    is_fractional_field,
    is_list_field,
)

_NULL_CODE = -1


class ArrowGroups:
    """Numbers the groups in the order of their `keys`, and aggregates codes of sorted values."""

    def __init__(self, table: pa.Table, keys: Sequence[Field], is_untyped: bool) -> None:
        self._table, self._is_untyped = table, is_untyped
        null_spellings = NULL_KEY_SPELLINGS if is_untyped else []
        key_codes = [self._encode(self._get_column(key), null_spellings)[1] for key in keys]
        has_key = np.logical_and.reduce([codes != _NULL_CODE for codes in key_codes])
        group_ids = np.zeros(np.count_nonzero(has_key), np.int64)
        for codes in key_codes:
            pairs = group_ids * (codes.max(initial=0) + 1) + codes[has_key]
            group_ids = np.unique(pairs, return_inverse=True)[1]
        self._group_ids, self._group_count = group_ids, int(group_ids.max(initial=-1)) + 1
        self._null_key_count = len(table) - len(group_ids)
        if self._null_key_count:
            self._table = table.filter(pa.array(has_key))

    def summarize(self, fields: Sequence[Field]) -> GroupSummary:
        varying_columns = []
        for field in fields:
            _, codes = self._encode(self._get_column(field))
            is_different = self._select_group_codes(codes)[self._group_ids] != codes
            if (is_different & (codes != _NULL_CODE)).any():
                varying_columns.append(field.name)
        return GroupSummary(len(self._group_ids), self._null_key_count, varying_columns)

    def aggregate(self, plan: GroupPlan) -> pa.Table:
        columns = []
        for field in plan.fields:
            if field.name not in plan.separators:
                values, codes = self._encode(self._get_column(field))
                group_codes = self._select_group_codes(codes)
                columns.append(values.take(pa.array(group_codes, mask=group_codes == _NULL_CODE)))
            elif (separator := plan.separators[field.name]) is None:
                columns.append(self._collect_values(field))
            else:
                lists = self._collect_values(field).cast(pa.list_(pa.string()))
                columns.append(pc.binary_join(lists, separator))
        return pa.Table.from_arrays(columns, [field.name for field in plan.fields])

    def _collect_values(self, field: Field) -> pa.Array:
        """Return the sorted distinct values of each group, or the items of its lists."""
        column, group_ids = self._get_column(field), self._group_ids
        if is_list_field(field):
            group_ids = np.repeat(group_ids, pc.list_value_length(column).fill_null(0).to_numpy())
            column = pc.list_flatten(column)
        values, codes = self._encode(column)
        if is_fractional_field(field):
            numbers = values.to_pylist()
            values = pa.array([str(n) if n % 1 else str(int(n)) for n in numbers], pa.string())
        value_count = max(len(values), 1)
        pairs = np.unique((group_ids * value_count + codes)[codes != _NULL_CODE])
        offsets = np.searchsorted(pairs, np.arange(self._group_count + 1) * value_count)
        return pa.ListArray.from_arrays(offsets.astype(np.int32), values.take(pairs % value_count))

    def _select_group_codes(self, codes: np.ndarray) -> np.ndarray:
        """Return any non-null code of each group, or `_NULL_CODE` if it has none."""
        group_codes, is_valid = np.full(self._group_count, _NULL_CODE), codes != _NULL_CODE
        group_codes[self._group_ids[is_valid]] = codes[is_valid]
        return group_codes

    def _get_column(self, field: Field) -> pa.ChunkedArray:
        column = self._table[field.path[0]]
        for name in field.path[1:]:
            column = pc.struct_field(column, [column.type.get_field_index(name)])
        return column

    def _encode(
        self, column: pa.ChunkedArray, null_spellings: Sequence[str] = ()
    ) -> tuple[pa.Array, np.ndarray]:
        """Return the sorted distinct non-null values of `column`, and each row's index in them."""
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if is_string := "string" in str(column.type) or pa.types.is_null(column.type):
            column = column.cast(pa.string())
            column = pc.ascii_trim(column, " ") if self._is_untyped else column
        values = pc.unique(column).drop_null()
        if is_string:
            null_strings = pa.array(["", *null_spellings])
            values = values.filter(pc.invert(pc.is_in(pc.ascii_trim(values, " "), null_strings)))
        elif pa.types.is_floating(column.type):
            values = values.filter(pc.invert(pc.is_nan(values)))
        values = values.take(pc.sort_indices(values))
        codes = pc.index_in(column, values).fill_null(_NULL_CODE)
        return values, codes.to_numpy().astype(np.int64)
