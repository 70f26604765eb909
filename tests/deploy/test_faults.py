"""Fault tolerance during a fit. Each test also asserts that its fault occurred."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JError

from sparkclust.errors import InputChangedError
from tests.deploy.fault_injection import SparkUi, find_executor_process, fit_with_hooks, inject_once
from tests.deploy.helpers import assert_exact_summary, serialize_state
from tests.deploy.processes import wait_until


def kill_executor():
    find_executor_process().kill()
    kill_python_worker()


def kill_python_worker():
    os.kill(os.getpid(), signal.SIGKILL)


def raise_transient_error():
    raise OSError("transient fault")


@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [
        (raise_transient_error, "transient fault"),
        (kill_python_worker, "Python worker exited unexpectedly"),
        (kill_executor, "ExecutorLostFailure"),
    ],
)
def test_task_retry_gives_same_model(
    classic_session, customers_path, tmp_path, fault, expected_error
):
    df = classic_session.read.parquet(customers_path)
    expected, ui = fit_with_hooks(df), SparkUi(classic_session)
    model = fit_with_hooks(df, task_hook=inject_once(tmp_path / "fault_injected", fault))
    assert (tmp_path / "fault_injected").exists()
    wait_until(
        lambda: any(
            expected_error in task.get("errorMessage", "") for task in ui.list_tasks("pass 2")
        )
    )
    assert serialize_state(model) == serialize_state(expected)
    # The next test needs both executors. The UI lists the driver as a third.
    wait_until(lambda: len(ui.fetch_resource("executors")) == 3)


def test_speculative_task_gives_same_model(classic_session, customers_path, tmp_path):
    df = classic_session.read.parquet(customers_path)
    expected, ui = fit_with_hooks(df), SparkUi(classic_session)
    model = fit_with_hooks(
        df,
        task_hook=inject_once(
            tmp_path / "fault_injected", lambda: wait_until((tmp_path / "resume").exists)
        ),
    )
    (tmp_path / "resume").touch()
    wait_until(
        lambda: any(
            task["speculative"] and task["status"] == "SUCCESS" for task in ui.list_tasks("pass 2")
        )
    )
    assert serialize_state(model) == serialize_state(expected)


def evict_cache(session):
    """Drop the cached RDDs, as memory pressure would. The DataFrames stay marked as cached."""
    spark_context = session.sparkContext._jsc.sc()
    rdd_ids = [rdd.id() for rdd in spark_context.getRDDStorageInfo()]
    assert rdd_ids
    for rdd_id in rdd_ids:
        spark_context.unpersistRDD(rdd_id, True)
    wait_until(lambda: not len(spark_context.getRDDStorageInfo()))


def test_cache_eviction_gives_same_model(classic_session, customers_path):
    # The filter makes Spark read rows, which its metrics count.
    df, ui = classic_session.read.parquet(customers_path).where("id >= 0"), SparkUi(classic_session)
    model = fit_with_hooks(df, driver_hook=lambda: evict_cache(classic_session))
    # A pass reads one input record per row only if it reads the files instead of the cache.
    wait_until(lambda: ui.list_jobs("pass 3"))
    records_read = sum(
        task["taskMetrics"]["inputMetrics"]["recordsRead"] for task in ui.list_tasks("pass 2")
    )
    assert records_read >= model.summary.numRows
    assert serialize_state(model) == serialize_state(fit_with_hooks(df))


@pytest.mark.parametrize("persist", [True, False])
def test_recomputed_shuffle_gives_valid_model(classic_session, customers_path, tmp_path, persist):
    df = classic_session.read.parquet(customers_path).repartition(2, "id")
    df = df.selectExpr("*", "reflect('java.lang.Math', 'random') as sort_key")
    df = df.sortWithinPartitions("sort_key").drop("sort_key")
    assert df.select("id").collect() != df.select("id").collect()
    ui = SparkUi(classic_session)
    fault = inject_once(tmp_path / "fault_injected", kill_executor if persist else lambda: None)
    model = fit_with_hooks(df, task_hook=fault, persist=persist)
    wait_until(
        lambda: any(
            task["taskMetrics"]["shuffleWriteMetrics"]["recordsWritten"]
            for task in ui.list_tasks("pass 2")
            if task["status"] == "SUCCESS"
        )
    )
    assert model.summary.k == 4
    assert_exact_summary(model.toLocal(), customers_path)
    wait_until(lambda: len(ui.fetch_resource("executors")) == 3)


@pytest.mark.parametrize(
    ("modify_lines", "expected_message"),
    [
        (lambda lines: lines[:-1], "5,999 rows, not 6,000"),
        (lambda lines: [lines[0], lines[0], *lines[2:]], "other values"),
    ],
    ids=["row deleted", "row modified"],
)
def test_rejects_input_modified_between_passes(
    classic_session, customers_path, tmp_path, modify_lines, expected_message
):
    table = pq.read_table(customers_path, columns=["c0", "c1", "c2"])
    csv_path = tmp_path / "rows.csv"
    lines = [",".join(row.values()) + "\n" for row in table.to_pylist()]
    csv_path.write_text("".join(lines))
    df = classic_session.read.csv(str(csv_path), "c0 string, c1 string, c2 string")

    def modify_input():
        csv_path.write_text("".join(modify_lines(lines)))
        evict_cache(classic_session)

    with pytest.raises(InputChangedError, match=expected_message):
        fit_with_hooks(df, driver_hook=modify_input, excludeCols=None)
    wait_until(lambda: not SparkUi(classic_session).get_cached_rdd_ids())


@pytest.mark.parametrize("use_default_handler", [True, False], ids=["notebook", "script"])
def test_interrupt_cancels_jobs_and_releases_only_own_cache(
    session, ui_url, customers_path, tmp_path, use_default_handler
):
    ui, df = SparkUi(session, ui_url), session.read.parquet(customers_path).cache()
    df.count()
    user_rdd_ids, original_conf = wait_until(ui.get_cached_rdd_ids), session.sql("set").collect()

    def send_interrupt():
        wait_until((tmp_path / "fault_injected").exists)
        wait_until(lambda: ui.get_cached_rdd_ids() > user_rdd_ids)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def wait_for_resume():
        (tmp_path / "fault_injected").touch()
        wait_until((tmp_path / "resume").exists)

    # A classic script has PySpark's SIGINT handler, which in Spark 3.5 raises and cancels nothing.
    expected = KeyboardInterrupt if use_default_handler or session.version >= "4" else Py4JError
    original_handler = signal.getsignal(signal.SIGINT)
    signal.signal(
        signal.SIGINT, signal.default_int_handler if use_default_handler else original_handler
    )
    threading.Thread(target=send_interrupt, daemon=True).start()
    try:
        with pytest.raises(expected):
            fit_with_hooks(df, task_hook=wait_for_resume)
        wait_until(lambda: {job["status"] for job in ui.list_jobs("pass 2")} == {"FAILED"})
        wait_until(lambda: ui.get_cached_rdd_ids() == user_rdd_ids)
        assert df.storageLevel.useMemory
        assert session.sql("set").collect() == original_conf
    finally:
        (tmp_path / "resume").touch()
        signal.signal(signal.SIGINT, original_handler)
        df.unpersist(blocking=True)


def test_concurrent_fits_use_separate_caches(session, ui_url, customers_path):
    """The fits are identical, so they would share a cache entry if their plans compared equal."""
    ui, df = SparkUi(session, ui_url), session.read.parquet(customers_path)
    barrier = threading.Barrier(2)

    def wait_for_both_caches():
        wait_until(lambda: len(ui.get_cached_rdd_ids()) == 2)
        barrier.wait()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(
            lambda _: fit_with_hooks(df, driver_hook=wait_for_both_caches), range(2)
        )
    assert serialize_state(first) == serialize_state(second) == serialize_state(fit_with_hooks(df))
    wait_until(lambda: not ui.get_cached_rdd_ids())


def test_jobs_are_tagged_in_spark_ui(session, ui_url, customers_path):
    df = session.read.parquet(customers_path)
    ui = SparkUi(session, ui_url)
    fit_with_hooks(df)
    session.range(10).collect()
    # The newest job is the caller's, and must not have a sparkclust tag.
    wait_until(lambda: "sparkclust " not in str(ui.list_jobs()[0]["jobTags"]))
    assert all(
        ui.list_jobs(f"sparkclust {name}") for name in ("count", "sample", "pass 1", "pass 2")
    )


def test_restores_caller_job_description(classic_session, customers_path):
    classic_session.sparkContext.setJobDescription("user job")
    ui = SparkUi(classic_session)
    fit_with_hooks(classic_session.read.parquet(customers_path))
    assert classic_session.sparkContext.getLocalProperty("spark.job.description") == "user job"
    assert ui.list_jobs("sparkclust: pass 1")
    classic_session.sparkContext.setJobDescription(None)
