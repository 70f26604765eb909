"""Evaluating a fitted model on new rows."""

import pyarrow as pa
import pytest

from tests.tables import fit_local


def test_distinguishes_unseen_values_and_excludes_unlabelled_rows():
    model = fit_local(pa.table({"a": ["x", "x", "y", "y"], "b": ["p", "p", "q", "q"]}), k=2)
    new_table = pa.table({"a": ["x", "x", "y", "new"], "b": ["new", "newer", "q", "new"]})
    metrics = model.evaluate(new_table)
    assert (metrics.numRows, metrics.numUnlabelled, sorted(metrics.clusterSizes)) == (4, 1, [1, 2])
    assert metrics.entropy == pytest.approx(2 / 3)
