import numpy as np
import pyarrow as pa
import pytest

from sparkclust.errors import DataError, SettingError
from tests.inspection.tables import make_planted_frame
from tests.tables import fit_local


def test_ranking_matches_surprise_column(training_frame):
    model = fit_local(training_frame, k=3, surprise_col="surprise")
    frame = make_planted_frame(260_000, seed=1).reset_index()
    outputs = model.transform(pa.table(frame)).select(["prediction", "surprise"]).to_pandas()
    expected = outputs.sort_values("surprise", ascending=False, kind="stable")[:25]
    outliers = model.surprisingRows(frame, 25, idCols=["index"])
    actual = [(row.ids["index"], row.cluster, row.bits) for row in outliers]
    assert actual == [*expected.itertuples(name=None)]
    assert all(row.ids | row.cells == frame.loc[row.ids["index"]].to_dict() for row in outliers)


def test_reasons_contain_unmodified_input_values(training_frame, model):
    frame = training_frame[:50].copy()
    frame.loc[7, ["c1", "payment"]] = " Gold bars", None
    [row] = model.surprisingRows(frame, 1)
    reasons = {(reason.column, reason.value, reason.share) for reason in row.reasons[:2]}
    assert reasons == {("c1", " Gold bars", 0), ("payment", None, 0)}
    assert "c1 = Gold bars (0% of the cluster)" in str(row)


def test_skips_unlabelled_rows_and_does_not_require_weight_column(training_frame):
    model = fit_local(training_frame.assign(weight=2), k=3, weight_col="weight")
    frame = training_frame[:3].copy()
    frame.loc[0] = ["?"] * 7 + [np.nan]
    assert len(model.surprisingRows(frame)) == 2
    assert model.surprisingRows(training_frame[:0]) == []


def test_rejects_invalid_n_and_unknown_id_column(training_frame, model):
    with pytest.raises(SettingError, match="from 1 to 10,000"):
        model.surprisingRows(training_frame, 0)
    with pytest.raises(DataError, match="idCols"):
        model.surprisingRows(training_frame, idCols=["customer"])
