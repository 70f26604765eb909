"""H2O's KMeans, which takes categorical columns directly, on a private single-node server."""

import os
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

_HOST = "127.0.0.1"
_STARTUP_TIMEOUT_SECONDS = 120


def time_h2o_fit(input_directory: Path, k: int) -> tuple[float, float]:
    """Return the seconds to import the Parquet files of `input_directory`, and to fit KMeans.

    The settings are H2O's defaults, and the server's startup is not timed.
    """
    os.environ["DO_NOT_TRACK"] = "1"  # Disables telemetry in the client and in the server.
    import h2o
    from h2o.estimators import H2OKMeansEstimator

    # Unlike h2o.init, this never starts a server. Its version check makes no request.
    with _run_server() as port, h2o.connect(ip=_HOST, port=port, verbose=False, telemetry=False):
        h2o.no_progress()
        start_time = time.perf_counter()
        frame = h2o.import_file(str(input_directory))
        import_end_time = time.perf_counter()
        H2OKMeansEstimator(k=k, seed=0).train(x=frame.columns, training_frame=frame)
        fit_end_time = time.perf_counter()
        if (column_types := set(frame.types.values())) != {"enum"}:
            raise RuntimeError(f"H2O imported columns as {column_types}, not only as enum.")
    return import_end_time - start_time, fit_end_time - import_end_time


@contextmanager
def _run_server() -> Iterator[int]:
    """Start a server on `_HOST`, yield its port, and kill its process on exit.

    To validate `-ip`, H2O pings each address of this machine's own network interfaces once.
    """
    jar_path = Path(find_spec("h2o").origin).parent / "backend" / "bin" / "h2o.jar"
    port = _find_port_pair()
    with tempfile.TemporaryDirectory() as directory:
        flatfile, ready_file, log_file = (
            Path(directory, name) for name in ("flatfile", "ready", "log")
        )
        flatfile.write_text(f"{_HOST}:{port}\n")  # Without one, H2O finds peers by multicast.
        command = [
            *("java", f"-Xmx{os.environ.get('BENCH_MEMORY', '8g')}"),
            *("-Dsys.ai.h2o.telemetry.disabled=true", "-jar", jar_path),
            *("-ip", _HOST, "-web_ip", _HOST, "-port", str(port), "-flatfile", flatfile),
            *("-name", uuid.uuid4().hex, "-ice_root", directory, "-flow_dir", directory),
            *("-notify_local", ready_file, "-allow_unsupported_java"),
        ]
        with (
            log_file.open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log, cwd=directory) as process,
        ):
            try:
                deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
                while not ready_file.exists():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"H2O did not start:\n{log_file.read_text()[-2000:]}")
                    time.sleep(0.1)
                yield port
            finally:
                process.kill()


def _find_port_pair() -> int:
    """Return an unused port of `_HOST` whose successor, H2O's internal port, is also unused."""
    while True:
        with socket.create_server((_HOST, 0)) as listener, suppress(OSError, OverflowError):
            port = listener.getsockname()[1]
            socket.create_server((_HOST, port + 1)).close()
            return port
