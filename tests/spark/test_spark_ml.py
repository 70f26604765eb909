"""Integration with Spark ML: Params, transform, persistence, evaluation and tuning."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from sparkclust import (
    CategoricalClustering,
    CategoricalClusteringEvaluator,
    CategoricalClusteringModel,
    LocalModel,
)
from sparkclust.errors import ModelFileError, SettingError
from sparkclust.settings import SETTINGS, to_camel_case
from tests import reference
from tests.tables import OBJECTIVE_NAMES, fit_local, make_planted_table, to_rows

TABLE, PLANTED_LABELS = make_planted_table(600, k=3, signal=0.7)


def test_params_are_declared_copied_and_validated():
    estimator = CategoricalClustering(k=3).setObjective("category_utility")
    assert {param.name for param in estimator.params} == set(map(to_camel_case, SETTINGS))
    assert "k: number of clusters (default: 2, current: 3)" in estimator.explainParams()
    copied = estimator.copy({estimator.k: 5})
    assert (copied.getK(), copied.getObjective(), estimator.getK()) == (5, "category_utility", 3)
    with pytest.raises(SettingError, match="numBins"):
        estimator.setNumBins(1)


def test_transform_preserves_rows_and_order_and_adds_typed_columns(create_dataframe):
    outputs = {"membership_col": "membership", "surprise_col": "bits", "unseen_col": "unseen"}
    params = {to_camel_case(name): value for name, value in outputs.items()}
    model = CategoricalClustering(k=3, **params).fit(create_dataframe(TABLE))
    new_table = make_planted_table(300, levels=30)[0]
    expected = fit_local(TABLE, k=3, **outputs).transform(new_table)
    assert expected["prediction"].null_count
    assert_df_equality(
        model.transform(create_dataframe(new_table)),
        create_dataframe(expected),
        ignore_nullable=True,
    )
    renamed = model.transform(create_dataframe(new_table), {model.predictionCol: "segment"})
    assert renamed.columns[-4] == "segment"
    assert model.getPredictionCol() == "prediction"
    assert model.transform(create_dataframe(new_table[:0])).collect() == []


def test_saves_and_loads_pipeline(create_dataframe, tmp_path):
    df = create_dataframe(TABLE)
    stages = [SQLTransformer(statement="select *, upper(c0) as c0_upper from __THIS__")]
    stages.append(CategoricalClustering(k=3, columnWeights={"c1": 2}))
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    pipeline = Pipeline.load(str(tmp_path / "pipeline"))
    assert pipeline.getStages()[1].getColumnWeights() == {"c1": 2}
    fitted = pipeline.fit(df)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert_df_equality(loaded.transform(df), fitted.transform(df))
    assert loaded.stages[1].summary == fitted.stages[1].summary


def test_backends_load_and_overwrite_each_others_models(create_dataframe, tmp_path):
    path = str(tmp_path / "model [1]")
    model = CategoricalClustering(k=3).fit(create_dataframe(TABLE)).withNames(["a", "b", "ü"])
    model.save(path)
    with pytest.raises(ModelFileError, match="already holds a model"):
        model.save(path)
    assert LocalModel.load(path).clusterNames == ["a", "b", "ü"]
    fit_local(TABLE, k=5).save(path, overwrite=True)
    assert CategoricalClusteringModel.load(path).getK() == 5
    model.write().overwrite().save(path)
    assert LocalModel.load(path).summary == model.summary
    with pytest.raises(ModelFileError, match="no model in"):
        CategoricalClusteringModel.load(str(tmp_path / "missing"))


@pytest.mark.parametrize("objective", OBJECTIVE_NAMES)
def test_evaluator_scores_external_labels(create_dataframe, objective):
    labels = [
        None if index < 50 else f"group {label}" for index, label in enumerate(PLANTED_LABELS)
    ]
    evaluator = CategoricalClusteringEvaluator(objective=objective, predictionCol="external_label")
    expected = reference.OBJECTIVES[objective](to_rows(TABLE)[50:], labels[50:])
    df = create_dataframe(TABLE.append_column("external_label", [labels]))
    assert evaluator.evaluate(df) == pytest.approx(expected)
    assert evaluator.isLargerBetter() == (objective == "category_utility")


def test_default_evaluator_is_bounded_by_mixture_log_likelihood(create_dataframe):
    df, evaluator = create_dataframe(TABLE), CategoricalClusteringEvaluator()
    model = CategoricalClustering(k=3).fit(df)
    baseline = fit_local(TABLE, k=1).summary.logLikelihood
    assert baseline < evaluator.evaluate(model.transform(df)) <= model.summary.logLikelihood
    assert evaluator.isLargerBetter()


@pytest.mark.slow
def test_cross_validator_selects_planted_k(create_dataframe):
    estimator = CategoricalClustering()
    grid = ParamGridBuilder().addGrid(estimator.k, [1, 3]).build()
    evaluator = CategoricalClusteringEvaluator()
    validator = CrossValidator(
        estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2
    )
    assert validator.fit(create_dataframe(TABLE)).bestModel.summary.k == 3


def test_transforms_streaming_dataframe(create_dataframe, spark, tmp_path):
    df = create_dataframe(TABLE)
    model = CategoricalClustering(k=3).fit(df)
    (tmp_path / "input").mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(TABLE)), 2)):
        pq.write_table(TABLE.take(rows), tmp_path / "input" / f"{index}.parquet")
    source = spark.readStream.schema(df.schema).option("maxFilesPerTrigger", 1)
    predictions = model.transform(source.parquet(str(tmp_path / "input")))
    query = (
        predictions.writeStream.format("memory").queryName("predictions").trigger(availableNow=True)
    )
    query.start().awaitTermination()
    assert_df_equality(spark.table("predictions"), model.transform(df), ignore_row_order=True)
