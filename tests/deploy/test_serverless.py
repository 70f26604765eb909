"""Two limits of serverless compute: caching is unsupported, and a Python worker has 1 GB."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from pyspark import TaskContext

from sparkclust import CategoricalClustering
from tests.deploy.fault_injection import fit_with_hooks
from tests.deploy.helpers import DISTRIBUTED_PARAMS, serialize_state

PERSIST_UNSUPPORTED_MESSAGE = (
    "[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported on serverless compute."
)


@contextmanager
def open_no_cache_session(connect_server, rejected_call):
    """Yield a session whose gRPC proxy rejects caching, and the list of rejected gRPC methods.

    `rejected_call` is "persist", "unpersist", or "action" for any query after a persist.
    """
    import grpc
    from pyspark.sql.connect.proto import AnalyzePlanRequest
    from pyspark.sql.connect.session import SparkSession

    rejected_methods, is_persisted = [], False

    def should_reject(method, request):
        nonlocal is_persisted
        call = method.rpartition("/")[2]
        if call == "AnalyzePlan":
            call = AnalyzePlanRequest.FromString(request).WhichOneof("analyze")
        if call in ("persist", "unpersist"):
            is_persisted = call == "persist"
        return call == rejected_call or (
            rejected_call == "action" and call == "ExecutePlan" and is_persisted
        )

    class Proxy(grpc.GenericRpcHandler):
        def service(self, details):
            def forward_requests(requests, context):
                requests = list(requests)
                if should_reject(details.method, requests[0]):
                    rejected_methods.append(details.method)
                    context.abort(grpc.StatusCode.INTERNAL, PERSIST_UNSUPPORTED_MESSAGE)
                try:
                    yield from channel.stream_stream(details.method)(iter(requests))
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())

            return grpc.stream_stream_rpc_method_handler(forward_requests)

    proxy = grpc.server(ThreadPoolExecutor(8), [Proxy()])
    port = proxy.add_insecure_port("127.0.0.1:0")
    with grpc.insecure_channel(f"127.0.0.1:{connect_server.port}") as channel:
        proxy.start()
        session = SparkSession(f"sc://127.0.0.1:{port}")
        try:
            yield session, rejected_methods
        finally:
            session.catalog.clearCache()
            # session.stop() would also turn off Connect mode for the other session.
            session.client.close()
            proxy.stop(None)


@pytest.mark.parametrize("rejected_call", ["persist", "action", "unpersist"])
def test_rejected_caching_gives_same_model(
    connect_session, connect_server, customers_path, rejected_call
):
    expected = fit_with_hooks(connect_session.read.parquet(customers_path))
    with open_no_cache_session(connect_server, rejected_call) as (session, rejected_methods):
        model = CategoricalClustering(**DISTRIBUTED_PARAMS).fit(
            session.read.parquet(customers_path)
        )
    assert len(rejected_methods) == 1
    assert serialize_state(model) == serialize_state(expected)


def test_persist_false_requests_no_caching(connect_session, connect_server, customers_path):
    with open_no_cache_session(connect_server, "persist") as (session, rejected_methods):
        fit_with_hooks(session.read.parquet(customers_path), persist=False, maxIter=2)
    assert not rejected_methods


def test_task_failure_does_not_trigger_cache_fallback(connect_session, customers_path, tmp_path):
    def raise_permanent_error():
        (tmp_path / f"attempt {TaskContext.get().stageId()}").touch()
        raise OSError("permanent fault")

    with pytest.raises(Exception, match="permanent fault"):
        fit_with_hooks(
            connect_session.read.parquet(customers_path), task_hook=raise_permanent_error
        )
    assert len(list(tmp_path.iterdir())) == 1


@contextmanager
def track_worker_memory(cluster):
    """Yield a dict from each Python worker's PID to its peak RSS in bytes (Linux's VmHWM)."""
    peak_bytes, finished = {}, threading.Event()

    def record_peaks():
        for worker_pid in cluster.worker_pids:
            for process in psutil.Process(worker_pid).children(recursive=True):
                with suppress(psutil.Error, OSError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    match = re.search(r"VmHWM:\s*(\d+) kB", status)
                    if match and process.name().startswith("python"):
                        peak_bytes[process.pid] = int(match[1]) * 1024

    def record_until_finished():
        while not finished.wait(0.5):
            record_peaks()

    monitor = threading.Thread(target=record_until_finished)
    monitor.start()
    try:
        yield peak_bytes
    finally:
        finished.set()
        monitor.join()
        record_peaks()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_worker_memory_stays_under_1_gb_on_2_gb_partition(classic_session, cluster):
    n_rows, padding = 2_000_000, "x" * 100
    expressions = [
        f"concat('{padding}', pmod(hash(id % 97, {index}), 6)) as c{index}" for index in range(10)
    ]
    df = classic_session.range(n_rows, numPartitions=1).selectExpr(*expressions)
    with track_worker_memory(cluster) as peak_bytes:
        model = CategoricalClustering(k=3, effort=0.2, maxIter=3).fit(df)
        sizes = model.transform(df).groupBy("prediction").count().orderBy("prediction").collect()
    assert [size for _, size in sizes] == model.summary.clusterSizes
    assert model.summary.numRows == n_rows
    print(f"Peak RSS of a Python worker: {max(peak_bytes.values()) / 1e6:.0f} MB", flush=True)
    assert 100e6 < max(peak_bytes.values()) < 1e9
