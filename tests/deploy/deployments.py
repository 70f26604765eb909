"""A standalone cluster, a Connect server, and drivers for them, each in a separate process."""

import json
import shutil
import sysconfig
import venv
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Listener, wait
from pathlib import Path
from threading import Thread
from urllib.request import ProxyHandler, build_opener

import pyspark
import pytest
from pyspark import cloudpickle

import tests
from tests.deploy.processes import (
    TIMEOUT_SECONDS,
    build_env,
    find_free_port,
    is_listening,
    read_log_tail,
    start_process,
    wait_until,
)

ROOT = Path(__file__).resolve().parents[2]
DRIVER_SCRIPT = Path(__file__).with_name("driver.py")
SPARK_HOME = Path(pyspark.__file__).parent
SPARK_SUBMIT = SPARK_HOME / "bin" / "spark-submit"
# Two names for the loopback address, since Spark only speculates on another host.
_HOSTS = ("127.0.0.1", "localhost")
_SHARED_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": 2,
    "spark.ui.showConsoleProgress": "false",
    "spark.ui.port": 0,
}


def build_conf_flags(conf):
    settings = (f"{name}={value}" for name, value in (_SHARED_CONF | conf).items())
    return [flag for setting in settings for flag in ("--conf", setting)]


def fetch_json(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return json.load(response)


def create_python_without_sparkclust(directory):
    """Create an environment with the dependencies but not sparkclust. Return its interpreter."""
    venv.create(directory, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "sparkclust" not in entry.name:
            (site_packages / entry.name).symlink_to(entry)
    return directory / "bin" / "python"


@dataclass(frozen=True)
class Cluster:
    url: str
    env: dict
    worker_pids: list

    def build_submit_command(self, conf, *arguments):
        """Return the spark-submit command for an application with one executor per worker."""
        resources = {"spark.cores.max": 2, "spark.executor.cores": 1, "spark.executor.memory": "1g"}
        return [SPARK_SUBMIT, "--master", self.url, *build_conf_flags(resources | conf), *arguments]


@contextmanager
def start_standalone_cluster(directory):
    """Yield a running cluster of two workers that do not have sparkclust installed.

    Their HOME is a regular file, so that not even root can create a cache directory in it.
    """
    python = create_python_without_sparkclust(directory / "venv")
    (directory / "home").touch()
    scala_version = next(SPARK_HOME.glob("jars/spark-core_*")).name.split("_")[1].split("-")[0]
    env = build_env(
        HOME=directory / "home",
        PYSPARK_PYTHON=python,
        SPARK_HOME=SPARK_HOME,
        SPARK_SCALA_VERSION=scala_version,
        SPARK_LOCAL_DIRS=directory / "scratch",
        SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
    )
    port, ui_port = find_free_port(), find_free_port()
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start_daemon(class_name, log_name, *arguments):
            command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{class_name}"]
            return stack.enter_context(
                start_process([*command, *arguments], directory, env, log_name)
            )

        port_flags = ["--port", port, "--webui-port", ui_port]
        master = start_daemon("master.Master", "master.log", "--host", "127.0.0.1", *port_flags)
        wait_until(lambda: is_listening(ui_port), master)
        worker_pids = []
        for host in _HOSTS:
            resources = ["--cores", 2, "--memory", "2g", "--work-dir", directory / host]
            flags = ["--host", host, "--webui-port", 0, *resources, url]
            worker_pids.append(start_daemon("worker.Worker", f"{host}.log", *flags).pid)
        wait_until(lambda: master.log_path.read_text().count("Registering worker") >= 2, master)
        yield Cluster(url, env, worker_pids)
    for host in _HOSTS:  # The work directories hold unpacked environments.
        shutil.rmtree(directory / host, ignore_errors=True)


@dataclass(frozen=True)
class ConnectServer:
    port: int
    ui_url: str

    @property
    def url(self):
        return f"sc://127.0.0.1:{self.port}"


@contextmanager
def start_connect_server(directory):
    if not any(SPARK_HOME.glob("jars/spark-connect_*")):
        pytest.skip(f"pyspark {pyspark.__version__} does not include the Connect server")
    port, ui_port = find_free_port(), find_free_port()
    conf = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.port": ui_port,
    }
    server_class = "org.apache.spark.sql.connect.service.SparkConnectServer"
    command = [
        SPARK_SUBMIT,
        "--master",
        "local[3]",
        "--class",
        server_class,
        *build_conf_flags(conf),
    ]
    with start_process(command, directory, build_env(SPARK_HOME=SPARK_HOME)) as server:
        wait_until(lambda: is_listening(port), server)
        yield ConnectServer(port, f"http://127.0.0.1:{ui_port}")


@dataclass(frozen=True)
class RemoteDriver:
    """A proxy for a Spark session in another process. A test that takes one runs there."""

    process: object
    connection: object

    def run_test(self, test, session_parameter, arguments):
        """Call `test` remotely with `arguments`, and with the session as `session_parameter`."""
        # Pickle by value, because neither the driver nor its executors can import the tests.
        cloudpickle.register_pickle_by_value(tests)
        try:
            payload = cloudpickle.dumps((partial(test, **arguments), session_parameter))
        finally:
            cloudpickle.unregister_pickle_by_value(tests)
        self.connection.send_bytes(payload)
        if not wait([self.connection], 4 * TIMEOUT_SECONDS):
            self.connection.close()  # Otherwise the next test would receive this test's reply.
            pytest.fail(f"Timed out waiting for the driver:\n{read_log_tail(self.process)}")
        if remote_traceback := self.connection.recv_bytes():
            pytest.fail(remote_traceback.decode(), pytrace=False)


@contextmanager
def start_driver(directory, launcher, env):
    """Run driver.py with the `launcher` command, and yield a RemoteDriver connected to it."""
    with Listener(("127.0.0.1", 0)) as listener:
        connections = []
        Thread(target=lambda: connections.append(listener.accept()), daemon=True).start()
        with (
            start_process(
                [*launcher, DRIVER_SCRIPT, listener.address[1]], directory, env
            ) as process,
            wait_until(lambda: connections, process)[0] as connection,
        ):
            yield RemoteDriver(process, connection)
