"""Compare every feature, on the standalone cluster and over Connect, with the local backend."""

import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel

from sparkclust import (
    CategoricalClustering,
    CategoricalClusteringEvaluator,
    CategoricalClusteringModel,
    LocalModel,
    choose_k,
)
from sparkclust.backends.local import LocalDataset
from sparkclust.errors import DataError, FileError, ModelFileError
from sparkclust.settings import Settings
from sparkclust.training.label_evaluation import evaluate_labels
from tests.deploy.helpers import (
    DISTRIBUTED_PARAMS,
    FIT_FLAGS,
    assert_exact_summary,
    assert_fit_output,
    collect_labels,
    fit_reference_model,
    serialize_state,
)
from tests.deploy.processes import find_free_port, run_command, start_process, wait_until
from tests.scans import read_as_rows, read_with_arrow
from tests.tables import choose_k_local

# The default sample holds every row, so a fit runs on the driver.
DRIVER_ONLY_PARAMS = {"k": 4, "excludeCols": ["id", "churn"], "effort": 0.2}
OUTPUT_PARAMS = {"membershipCol": "membership", "surpriseCol": "surprise", "unseenCol": "unseen"}


def fit_spark_and_local_models(customers_path):
    """Return one fitted state as a Spark model and as a LocalModel."""
    local_model = fit_reference_model(customers_path)
    return CategoricalClusteringModel(local_model._state), local_model


def test_small_table_matches_local_backend(session, customers_path):
    model = CategoricalClustering(**DRIVER_ONLY_PARAMS).fit(session.read.parquet(customers_path))
    assert serialize_state(model) == serialize_state(fit_reference_model(customers_path))


def test_distributed_fit_matches_between_cluster_and_connect(
    classic_model_path, connect_session, customers_path
):
    model = CategoricalClustering(**DISTRIBUTED_PARAMS).fit(
        connect_session.read.parquet(customers_path)
    )
    assert model.summary.numIter > 1
    assert_exact_summary(model.toLocal(), customers_path)
    assert serialize_state(model) == serialize_state(
        CategoricalClusteringModel.load(classic_model_path)
    )


def test_plain_scan_is_decoded_by_arrow(session, customers_path):
    df = session.read.parquet(customers_path).drop("id")
    assert read_with_arrow(df) == read_as_rows(df)


def _fit_and_save(classic_session, customers_path, path):
    CategoricalClustering(**DISTRIBUTED_PARAMS).fit(
        classic_session.read.parquet(customers_path)
    ).save(path)


@pytest.fixture
def classic_model_path(connect_server, classic_session, customers_path, tmp_path):
    """A model saved by the cluster. `connect_server` skips the test first if it is unavailable."""
    path = str(tmp_path / "model")
    classic_session.run_test(
        _fit_and_save, "classic_session", {"customers_path": customers_path, "path": path}
    )
    return path


def test_transform_and_evaluate_match_local_backend(session, customers_path):
    df, table = session.read.parquet(customers_path), pq.read_table(customers_path)
    model, local_model = fit_spark_and_local_models(customers_path)
    assert model.evaluate(df) == local_model.evaluate(table)
    labelled = model.setParams(**OUTPUT_PARAMS).transform(df)
    rows = [row.asDict() for row in labelled.orderBy("id").collect()]
    assert rows == model.toLocal().transform(table).to_pylist()
    evaluator = CategoricalClusteringEvaluator(excludeCols=["id", "churn", *OUTPUT_PARAMS.values()])
    settings = Settings(exclude_cols=evaluator.getExcludeCols())
    expected = evaluate_labels(LocalDataset.from_data(model.toLocal().transform(table)), settings)
    assert expected.entropy == pytest.approx(local_model.summary.entropy)
    assert evaluator.evaluate(labelled) == pytest.approx(expected.logLikelihood)


def test_profile_report_and_outliers_match_local_backend(session, customers_path):
    df, table = session.read.parquet(customers_path), pq.read_table(customers_path)
    model, local_model = fit_spark_and_local_models(customers_path)
    assert str(model.profile(df, ["churn"])) == str(local_model.profile(table, ["churn"]))
    assert model.report(None, df, ["churn"]).html == local_model.report(None, table, ["churn"]).html
    actual, expected = (
        model.surprisingRows(df, 3, ["id"]),
        local_model.surprisingRows(table, 3, ["id"]),
    )
    assert list(map(str, actual)) == list(map(str, expected))


def test_drift_update_and_refit_match_local_backend(session, customers_path, tmp_path):
    table = pq.read_table(customers_path)[:2000]
    table = table.set_column(0, "c0", pa.array(["new"] * 800 + table["c0"][800:].to_pylist()))
    pq.write_table(table, tmp_path / "later.parquet")
    df = session.read.parquet(str(tmp_path / "later.parquet"))
    model, local_model = fit_spark_and_local_models(customers_path)
    assert model.drift(df).driftedColumns == ["c0"]
    assert model.drift(df).toDict() == local_model.drift(table).toDict()
    assert serialize_state(model.update(df, 0.9)) == serialize_state(local_model.update(table, 0.9))
    assert serialize_state(model.refit(df)) == serialize_state(local_model.refit(table))


def test_choose_k_matches_local_backend(session, customers_path):
    df, estimator = (
        session.read.parquet(customers_path),
        CategoricalClustering(**DRIVER_ONLY_PARAMS),
    )
    expected = choose_k_local(
        pq.read_table(customers_path), range(3, 6), exclude_cols=["id", "churn"], effort=0.2
    )
    assert serialize_state(choose_k(estimator, df, range(3, 6)).model) == serialize_state(expected)
    distributed_selection = choose_k(CategoricalClustering(**DISTRIBUTED_PARAMS), df, range(3, 6))
    assert_exact_summary(distributed_selection.model.toLocal(), customers_path)


def test_save_requires_overwrite_to_replace_model(session, customers_path, tmp_path):
    model, path = fit_spark_and_local_models(customers_path)[0], str(tmp_path / "model")
    with pytest.raises(ModelFileError):
        CategoricalClusteringModel.load(path)
    model.save(path)
    renamed = model.withNames({0: "renamed"})
    with pytest.raises(FileError, match="overwrite"):
        renamed.save(path)
    renamed.write().overwrite().save(path)
    assert serialize_state(CategoricalClusteringModel.load(path)) == serialize_state(renamed)
    assert serialize_state(LocalModel.load(path)) == serialize_state(renamed)


def test_pipeline_save_load_round_trip(session, customers_path, tmp_path):
    df, path = session.read.parquet(customers_path), str(tmp_path / "pipeline")
    fitted = Pipeline(stages=[CategoricalClustering(**DRIVER_ONLY_PARAMS)]).fit(df)
    fitted.save(path)
    expected = fit_reference_model(customers_path).predict(pq.read_table(customers_path))
    assert collect_labels(PipelineModel.load(path).transform(df)) == expected.tolist()


def test_task_data_error_is_reraised_on_driver(session, customers_path):
    df = session.read.parquet(customers_path).selectExpr("c0", "c1", "id - 1 as weight")
    with pytest.raises(DataError, match="weight"):
        CategoricalClustering(weightCol="weight").fit(df)


def test_ansi_mode_gives_same_model_and_labels(session, customers_path):
    edge_case_sql = {
        "dirty": "if(id % 7 = 0, 'n/a', string(id % 90))",
        "huge": "if(id % 2 = 0, 9223372036854775807L, -9223372036854775807L)",
        "non_finite": (
            "double(element_at(array('NaN', 'Infinity', '1e308', '-0.0'), int(id % 4) + 1))"
        ),
        "long_decimal": "cast(id % 50 as decimal(38, 10)) / 4",
        "basket": "array(id % 5, id % 7, null)",
        "counts": "map('a', id % 2, 'b', id % 3)",
        "instant": "timestamp_seconds(id * 40000000)",
        "local_time": "cast(timestamp_seconds(id * 1000) as timestamp_ntz)",
    }
    columns = [f"{sql} as {name}" for name, sql in edge_case_sql.items()]
    ansi_key, results = "spark.sql.ansi.enabled", []
    try:
        for ansi_enabled in ("true", "false"):
            session.conf.set(ansi_key, ansi_enabled)
            df = session.read.parquet(customers_path).selectExpr("id", "c0", "joined", *columns)
            names = ["c0", "joined", *edge_case_sql]
            params = DISTRIBUTED_PARAMS | {"inputCols": names, "excludeCols": None, "maxIter": 2}
            model = CategoricalClustering(**params).fit(df)
            results.append((serialize_state(model), collect_labels(model.transform(df))))
    finally:
        session.conf.unset(ansi_key)
    assert results[0] == results[1]


def test_cli_runs_over_connect(connect_server, customers_path, tmp_path):
    command, remote_flag = [sys.executable, "-m", "sparkclust"], ["--remote", connect_server.url]
    run_command(
        [*command, "fit", customers_path, *FIT_FLAGS, "--output", "out", *remote_flag], tmp_path
    )
    model = assert_fit_output(tmp_path / "out", customers_path)
    assert model.summary == fit_reference_model(customers_path).summary

    # These paths are relative to the CLI's working directory, which differs from the server's.
    shutil.copytree(customers_path, tmp_path / "rows")
    run_command(
        [*command, "predict", "rows", "--model=out/model", "--output=scored", *remote_flag],
        tmp_path,
    )
    labels = pq.read_table(tmp_path / "scored").sort_by("id")["prediction"]
    assert labels.to_pylist() == model.predict(pq.read_table(customers_path)).tolist()


def test_cli_warns_when_connect_server_is_unreachable(customers_path, tmp_path):
    remote_flag = f"--remote=sc://127.0.0.1:{find_free_port()}"
    command = [
        sys.executable,
        "-m",
        "sparkclust",
        "fit",
        customers_path,
        "--output=out",
        remote_flag,
    ]
    with start_process(command, tmp_path) as process:
        wait_until(lambda: "Nothing answers at 127.0.0.1" in process.log_path.read_text(), process)
