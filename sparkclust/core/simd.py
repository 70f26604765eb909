"""The inner loops of scoring and of EM: sum, or add to, the table rows that a row's codes index.

numba does not vectorise a loop over a handful of clusters, so the vector adds are explicit.
LLVM lowers them to whatever the processor has, and each lane adds in feature order, so the sums
are the same on every machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparkclust.core.jit import compile_inline

LANES = 16  # float32 costs in one vector
COUNT_LANES = 8  # float64 counts in one vector


def allocate_aligned_table(n_values: int, n_clusters: int) -> np.ndarray:
    """Return cache-aligned float32 zeros of shape (values, clusters rounded up to LANES)."""
    padded_cluster_count = -(-n_clusters // LANES) * LANES
    buffer = np.zeros(n_values * padded_cluster_count + LANES, np.float32)
    start = -buffer.ctypes.data % (4 * LANES) // 4
    return buffer[start : start + n_values * padded_cluster_count].reshape(
        n_values, padded_cluster_count
    )


def _get_vector_pointer(builder: Any, vector: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())


@contextmanager
def _iterate_lookups(
    builder: Any, vector: Any, table: Any, codes: Any, row: Any, offsets: Any, lane: Any
) -> Iterator[Any]:
    """Emit a loop over the features, and yield a pointer to the table entry of each code."""
    n_features = builder.extract_value(codes.shape, 1)
    row_stride = builder.extract_value(table.shape, 1)
    row_codes = builder.gep(codes.data, [builder.mul(row, n_features)])
    with cgutils.for_range(builder, n_features) as feature:
        code = builder.zext(builder.load(builder.gep(row_codes, [feature.index])), row.type)
        value = builder.add(code, builder.load(builder.gep(offsets.data, [feature.index])))
        index = builder.add(builder.mul(value, row_stride), lane)
        yield _get_vector_pointer(builder, vector, table, index)


@intrinsic
def _sum_lanes(_: Any, table: Any, codes: Any, row: Any, offsets: Any, lane: Any, sums: Any) -> Any:
    if any(array.layout != "C" for array in (table, codes, offsets, sums)):
        return None
    signature = types.void(table, codes, types.int64, offsets, types.int64, sums)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, codes, offsets, sums = (
            context.make_array(signature.args[index])(context, builder, arguments[index])
            for index in (0, 1, 3, 5)
        )
        row, lane = arguments[2], arguments[4]
        vector = ir.VectorType(ir.FloatType(), LANES)
        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with _iterate_lookups(builder, vector, table, codes, row, offsets, lane) as entries:
            builder.store(builder.fadd(builder.load(total), builder.load(entries, align=4)), total)
        builder.store(
            builder.load(total), _get_vector_pointer(builder, vector, sums, lane), align=4
        )

    return signature, emit_code


@compile_inline
def sum_lookups(
    table: np.ndarray, codes: np.ndarray, row: int, offsets: np.ndarray, sums: np.ndarray
) -> None:
    """Set `sums` to `table[offsets[:-1] + codes[row]].sum(axis=0)`. For kernels only."""
    for lane in range(0, table.shape[1], LANES):
        _sum_lanes(table, codes, row, offsets, lane, sums)


@intrinsic
def _add_lanes(
    _: Any, table: Any, sizes: Any, codes: Any, row: Any, offsets: Any, lane: Any, addends: Any
) -> Any:
    if any(array.layout != "C" for array in (table, sizes, codes, offsets, addends)):
        return None
    signature = types.void(table, sizes, codes, types.int64, offsets, types.int64, addends)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, sizes, codes, offsets, addends = (
            context.make_array(signature.args[index])(context, builder, arguments[index])
            for index in (0, 1, 2, 4, 6)
        )
        row, lane = arguments[3], arguments[5]
        vector = ir.VectorType(ir.DoubleType(), COUNT_LANES)
        addend = builder.load(_get_vector_pointer(builder, vector, addends, lane), align=8)

        def add_into(pointer: Any) -> None:
            builder.store(builder.fadd(builder.load(pointer, align=8), addend), pointer, align=8)

        is_nonzero = builder.fcmp_ordered("!=", addend, ir.Constant(vector, None))
        mask = builder.bitcast(is_nonzero, ir.IntType(COUNT_LANES))
        with builder.if_then(builder.icmp_unsigned("!=", mask, mask.type(0))):
            add_into(_get_vector_pointer(builder, vector, sizes, lane))
            with _iterate_lookups(builder, vector, table, codes, row, offsets, lane) as entries:
                add_into(entries)

    return signature, emit_code


@compile_inline
def add_to_lookups(
    table: np.ndarray,
    sizes: np.ndarray,
    codes: np.ndarray,
    row: int,
    offsets: np.ndarray,
    addends: np.ndarray,
) -> None:
    """Add `addends` to `sizes` and to `table[offsets[:-1] + codes[row]]`. For kernels only.

    The arrays are float64, and their width is a multiple of COUNT_LANES.
    """
    for lane in range(0, table.shape[1], COUNT_LANES):
        _add_lanes(table, sizes, codes, row, offsets, lane, addends)


def _define_vector_addition(element_type: Any, n_lanes: int, alignment: int) -> Any:
    """Return an intrinsic that adds `n_lanes` elements of one array to another, by flat index."""

    @intrinsic
    def add_vector(_: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
        if target.layout != "C" or source.layout != "C":
            return None

        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            vector = ir.VectorType(element_type, n_lanes)
            pointers = [
                _get_vector_pointer(
                    builder,
                    vector,
                    context.make_array(signature.args[index])(context, builder, arguments[index]),
                    arguments[index + 1],
                )
                for index in (0, 2)
            ]
            total = builder.fadd(*(builder.load(each, align=alignment) for each in pointers))
            builder.store(total, pointers[0], align=alignment)

        return types.void(target, types.int64, source, types.int64), emit_code

    return add_vector


_add_cost_vector = _define_vector_addition(ir.FloatType(), LANES, 4)
_add_count_vector = _define_vector_addition(ir.DoubleType(), COUNT_LANES, 8)


@compile_inline
def sum_item_lookups(
    table: np.ndarray, offset: int, items: np.ndarray, start: int, stop: int, sums: np.ndarray
) -> None:
    """Add `table[offset + items[start:stop]].sum(axis=0)` to `sums`. For kernels only."""
    width = table.shape[1]
    for index in range(start, stop):
        for lane in range(0, width, LANES):
            _add_cost_vector(sums, lane, table, (offset + items[index]) * width + lane)


@compile_inline
def add_to_item_lookups(
    table: np.ndarray, offset: int, items: np.ndarray, start: int, stop: int, addends: np.ndarray
) -> None:
    """Add `addends` to `table[offset + items[start:stop]]`, as `add_to_lookups` does."""
    width = table.shape[1]
    for lane in range(0, width, COUNT_LANES):
        total = 0.0
        for index in range(lane, lane + COUNT_LANES):
            total += addends[index]
        for index in range(start, stop if total else start):
            _add_count_vector(table, (offset + items[index]) * width + lane, addends, lane)
