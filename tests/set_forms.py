"""Baskets with planted clusters, and the struct in which Spark stores a vector."""

import numpy as np
import pyarrow as pa

ITEM_COUNT = 30
VECTOR_TYPE = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


def make_baskets(row_count=150, seed=0):
    """Return lists of distinct integers below ITEM_COUNT, and their 3 planted clusters."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=row_count)
    baskets = [
        (10 * label + rng.choice(10, rng.integers(2, 6), replace=False)).tolist()
        for label in labels
    ]
    return baskets, labels


def to_dense(basket):
    return [2.0 * (index in basket) for index in range(ITEM_COUNT)]


def make_vector_struct(values, is_sparse):
    """Return the struct of the vector `values`. A sparse one stores the zero at index 0 too."""
    if not is_sparse:
        return {"type": 1, "size": None, "indices": None, "values": values}
    indices = [index for index, value in enumerate(values) if value or not index]
    stored = [values[index] for index in indices]
    return {"type": 0, "size": len(values), "indices": indices, "values": stored}
