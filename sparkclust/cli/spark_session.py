"""The lifecycle of the SparkSession that a command runs on."""

import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkclust.backends.spark.job_tags import get_spark_context
from sparkclust.cli.arguments import CommandOptions
from sparkclust.errors import SettingError

log = logging.getLogger("sparkclust")

_DEFAULT_CONNECT_PORT = 15002
_CONNECT_TIMEOUT_SECONDS = 5


@contextmanager
def open_session(options: CommandOptions) -> Iterator[SparkSession]:
    """Yield the active session unmodified, or else start one.

    Only a session started for --master or --remote is stopped on exit.
    """
    try:
        session = SparkSession.active()
    except PySparkException:
        session = None
    if session is not None:
        yield session
        return
    # With only --spark, the platform may own a session that is not yet visible from Python.
    is_owned = bool(options.master or options.remote or options.as_job)
    should_disable_logging = is_owned and not options.spark_log
    if should_disable_logging:
        warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
    session = _start_session(options)
    if should_disable_logging:
        _disable_spark_logging(session)
    try:
        yield session
    finally:
        if options.master or options.remote:
            session.stop()


def _start_session(options: CommandOptions) -> SparkSession:
    builder = SparkSession.builder
    if options.remote:
        _warn_if_unreachable(options.remote)
        builder = builder.remote(options.remote)
    elif options.master:
        builder = builder.appName("sparkclust").master(options.master)
        builder = builder.config("spark.ui.showConsoleProgress", "false")
    if (options.master or options.remote or "").startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        return builder.getOrCreate()
    except Exception as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:2])
        raise SettingError(
            f"Spark did not start: {cause} Check --master or --remote, and that Java 17 or later "
            "is installed."
        ) from None


def _warn_if_unreachable(remote: str) -> None:
    """Log a warning if a TCP connection to `remote` fails, since Spark's client retries silently.

    This is not an error, because the server may be reachable only through a proxy.
    """
    try:
        url = urlsplit(remote)
        if url.scheme == "sc" and url.hostname:
            address = (url.hostname, url.port or _DEFAULT_CONNECT_PORT)
            socket.create_connection(address, _CONNECT_TIMEOUT_SECONDS).close()
    except ValueError:
        pass  # Spark reports a malformed address.
    except OSError as error:
        log.warning(
            "Nothing answers at %s (%s). Spark will retry for several minutes; check --remote.",
            url.hostname,
            error,
        )


def _disable_spark_logging(session: SparkSession) -> None:
    """Suppress the stack traces that Spark logs for user errors, which `main` reports itself."""
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    if context := get_spark_context(session):
        context.setLogLevel("OFF")
