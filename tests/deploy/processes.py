"""Start, poll and terminate subprocesses."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

# The timeout only stops a broken test from hanging. It is not an assertion about speed.
TIMEOUT_SECONDS = 300


def build_env(**overrides):
    """Return `os.environ` plus `overrides`, without paths to the repository or other installs."""
    excluded_prefixes = ("PYTHONPATH", "SPARK_", "PYSPARK_", "NUMBA_", "XDG_CACHE_HOME", "MLFLOW_")
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    }
    env |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        # Many short-lived JVMs share a few cores.
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    return env | {name: str(value) for name, value in overrides.items()}


@contextmanager
def start_process(command, directory, env=None, log_name="log"):
    """Yield a running process with output in `log_path`. On exit, kill it and its descendants."""
    with (directory / log_name).open("w") as log_file:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=directory,
            env=env or build_env(),
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=subprocess.STDOUT,
        )
    process.log_path = directory / log_name
    try:
        yield process
    finally:
        if process.poll() is None:
            for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def run_command(command, directory, env=None):
    """Run `command` in `directory`, assert that it exits with status 0, and return its output."""
    with start_process(command, directory, env) as process:
        assert process.wait(3 * TIMEOUT_SECONDS) == 0, read_log_tail(process)
    return process.log_path.read_text()


def read_log_tail(process):
    return process.log_path.read_text(errors="replace")[-6000:]


def wait_until(condition, process=None):
    """Poll `condition` and return its first truthy result. Fail on timeout or `process` exit."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert process is None or process.poll() is None, read_log_tail(process)
        assert time.monotonic() < deadline, f"{condition} still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.1)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
