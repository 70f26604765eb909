"""Per-row outputs: prediction, membership, surprise and the count of unseen values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sparkclust.errors import DataError
from tests.tables import ALL_OBJECTIVE_NAMES, fit_local, make_planted_table

ALL_OUTPUTS = ["prediction", "membership", "surprise", "unseen"]


@pytest.mark.parametrize("objective", ALL_OBJECTIVE_NAMES)
def test_memberships_sum_to_one_and_argmax_equals_prediction(objective):
    table, _ = make_planted_table(2000, columns=3, levels=3)
    outputs = fit_local(table, k=5, objective=objective).outputs(table, ALL_OUTPUTS)
    memberships = np.array(outputs["membership"].to_pylist())
    assert memberships.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(memberships.argmax(axis=1), outputs["prediction"])


def test_surprise_equals_negative_log2_likelihood_in_assigned_cluster():
    table, _ = make_planted_table(5000)
    model = fit_local(table, k=4)
    frame = table.to_pandas().assign(label=model.predict(table))
    cluster_sizes = frame.groupby("label").label.transform("size")
    probabilities = [
        frame.groupby(["label", name]).label.transform("size") / cluster_sizes
        for name in table.column_names
    ]
    surprise = model.outputs(table, ["surprise"])["surprise"].to_numpy()
    assert surprise == pytest.approx(-np.log2(probabilities).sum(axis=0), rel=0.01)


def test_row_without_known_values_has_null_outputs():
    model = fit_local(pa.table({"a": list("xxyy"), "b": list("ppqq"), "same": list("cccc")}))
    table = pa.table({"a": ["?", "y"], "b": [None, "?"], "same": ["c", "c"]})
    unknown, partially_known = model.outputs(table, ALL_OUTPUTS).to_pylist()
    assert unknown == {"prediction": None, "membership": None, "surprise": None, "unseen": 2}
    assert partially_known["prediction"] == model.predictOne({"a": "y", "b": "q", "same": "c"})
    assert partially_known["unseen"] == 1
    assert model.predict(table)[0] == -1
    assert model.predictOne(table.to_pylist()[0]) is None
    assert model.outputs(table[:0], ALL_OUTPUTS).num_rows == 0


def test_labels_are_identical_for_all_input_types():
    rng = np.random.default_rng(0)
    frame = (
        make_planted_table(300)[0]
        .to_pandas()
        .assign(
            amount=np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
            count=pd.array(rng.choice([1, 2, 3, None], 300), "Int64"),
            flag=rng.random(300) < 0.5,
            day=pd.to_datetime(rng.choice([*range(400), None], 300), unit="D"),
            c1=lambda frame: frame.c1.astype("category"),
        )
    )
    model = fit_local(frame, k=5)
    expected = model.predict(frame).tolist()
    table = pa.Table.from_pandas(frame)
    for data in (table, pl.from_arrow(table), table.to_pylist(), frame.astype(object)):
        assert model.predict(data).tolist() == expected
    for records in (table.to_pylist(), frame.to_dict("records")):
        assert [model.predictOne(row) for row in records] == expected
    with pytest.raises(DataError, match="'c0', which the table lacks"):
        model.predictOne({"c1": "v0"})
