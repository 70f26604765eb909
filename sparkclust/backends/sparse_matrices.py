"""SciPy sparse matrices as one column of sets. SciPy is optional, and is never imported here."""

from typing import Any

import pyarrow as pa

from sparkclust.data.item_arrays import select_items
from sparkclust.errors import DataError

# Spark ML's name for a column of vectors, so that a saved model also scores those.
SPARSE_COLUMN = "features"


def is_sparse_matrix(data: Any) -> bool:
    return type(data).__module__.startswith("scipy.sparse")


def list_nonzero_indices(matrix: Any) -> pa.LargeListArray:
    """Return the column indices at which each row of `matrix` is neither 0 nor NaN."""
    if matrix.ndim != 2:
        raise DataError(f"Expected a 2-D sparse matrix, not one of shape {matrix.shape}.")
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values, size = matrix.data[: matrix.nnz], matrix.nnz
    is_present = pa.array((values != 0) & (values == values))
    return select_items(matrix.indptr, pa.array(matrix.indices[:size]), is_present)
