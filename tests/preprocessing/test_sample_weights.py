"""Sampling by weight, and the policy for a weight column that a later table lacks."""

import numpy as np
import pyarrow as pa
import pytest

from sparkclust import DataError
from sparkclust.backends.local import LocalDataset
from sparkclust.settings import Settings
from sparkclust.training.sampling import draw_sample
from tests.tables import fit_local, make_planted_table

TABLE = make_planted_table(300)[0]


@pytest.fixture(scope="module")
def weighted_model():
    return fit_local(TABLE.append_column("weight", [np.full(300, 3)]), k=2, weight_col="weight")


def test_evaluate_counts_each_row_once_and_warns(weighted_model, caplog):
    assert sum(weighted_model.summary.clusterSizes) == 900
    assert sum(weighted_model.evaluate(TABLE).clusterSizes) == 300
    assert "lacks the weight column 'weight'" in caplog.text


@pytest.mark.parametrize("method", ["refit", "update"])
def test_training_requires_the_weight_column(weighted_model, method):
    with pytest.raises(DataError, match="weightCol names the column 'weight'"):
        getattr(weighted_model, method)(TABLE)


@pytest.mark.parametrize("objective", ["likelihood", "entropy"])
def test_the_sample_includes_a_row_that_holds_half_the_weight(objective):
    table, _ = make_planted_table(30_000, k=3)
    heavy_row = pa.table({name: [f"only in {name}"] for name in table.column_names})
    weighted = pa.concat_tables([table, heavy_row]).append_column(
        "weight", [[1] * 30_000 + [30_000]]
    )
    repeated = pa.concat_tables([table, heavy_row.take([0] * 30_000)])
    settings = {"k": 4, "objective": objective, "sample_rows": 3000}
    actual = fit_local(weighted, weight_col="weight", **settings).summary
    assert actual.entropy == pytest.approx(
        fit_local(repeated, **settings).summary.entropy, rel=0.01
    )
    assert actual.clusterSizes[0] == 30_000


def test_the_sample_estimates_weighted_frequencies():
    kinds = np.arange(50_000) % 2
    table = pa.table({"kind": kinds.astype(str), "weight": 0.5 + 4 * kinds})
    sample = draw_sample(
        LocalDataset.from_data(table), Settings(weight_col="weight", sample_rows=4000)
    )
    assert len(sample.rows) == pytest.approx(4000, rel=0.05)
    is_heavy = sample.rows.codes[:, 0] == sample.encoder.features[0].encode_value("1")
    assert np.average(is_heavy, weights=sample.rows.weights) == pytest.approx(0.9, abs=0.015)
