"""A model rejects a table that it can no longer read."""

import numpy as np
import pyarrow as pa
import pytest

from sparkclust import CategoricalClustering, DataError
from tests.tables import fit_local


def generate_table(n_rows=300, **columns):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n_rows)
    table = {
        "plan": np.array(["basic", "plus"])[groups],
        "spend": [f"{value:.2f}" for value in rng.normal(20 + 30 * groups, 5)],
        "seats": (1 + groups + rng.integers(3, size=n_rows)).astype(str),
        "joined": [f"{1 + i % 12:02}/{1 + i % 28:02}/2024" for i in range(n_rows)],
    }
    return pa.table(table | {name: (values * n_rows)[:n_rows] for name, values in columns.items()})


@pytest.fixture(scope="module")
def model():
    return fit_local(generate_table(), True, k=2)


@pytest.mark.parametrize("method", ["predict", "refit", "update"])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"spend": ["high", "low", "3.5"]}, "'spend' held numbers.* 200 of 300 values"),
        ({"seats": ["one", "two"]}, "'seats' held numbers.* 300 of 300 values"),
        ({"joined": ["last week", None]}, "'joined' held dates.* 150 of 150 values"),
        ({"plan": ["P1"], "spend": [""], "seats": [""], "joined": [""]}, "no label.*'P1'"),
        ({"spend": ["20,5", "49,75", "21,125"]}, "'spend'.*decimal comma.*decimalMark"),
        ({"joined": ["24/11/2024", "03/04/2024"]}, "'joined'.*day first.*dateOrder"),
    ],
)
def test_a_changed_table_stops_unless_overridden(model, method, columns, message):
    table = generate_table(**columns)
    with pytest.raises(DataError, match=message):
        getattr(model, method)(table)
    assert len(model.withSettings(validateInput=False).predict(table)) == 300


def test_a_small_table_and_a_few_unparsable_values_are_scored(model):
    assert (model.predict(generate_table(50, spend=["high"])) >= 0).all()
    assert (model.predict(generate_table(spend=["high", "20", "50"])) >= 0).all()


def test_mostly_new_categories_are_legal_and_reported(model, caplog):
    assert (model.predict(generate_table(plan=["gold", "gold", "basic"])) >= 0).all()
    assert "67% of the values of 'plan', such as 'gold'" in caplog.text


def test_drift_diagnoses_a_table_that_predict_rejects(model):
    assert "spend" in model.drift(generate_table(spend=["high"])).driftedColumns


def test_weights_in_another_notation_are_not_misread():
    table = generate_table(weight=["0,74", "1,194"])
    with pytest.raises(DataError, match=r"'weight'.*'1,194' would be misread"):
        fit_local(table, k=2, weight_col="weight")


def test_lazy_transform_fails_on_evaluation_of_a_changed_column(spark):
    def to_frame(table):
        return spark.createDataFrame(table.to_pylist()).coalesce(1)

    model = CategoricalClustering(k=2).fit(to_frame(generate_table()))
    changed = to_frame(generate_table(spend=["high"]))
    labelled = model.transform(changed)
    with pytest.raises(Exception, match="'spend' held numbers"):
        labelled.collect()
    assert len(model.setValidateInput(False).transform(changed).collect()) == 300
