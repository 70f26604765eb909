"""Queries about Spark's file systems, using only the DataFrame API."""

import os
import tempfile
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from sparkclust.errors import FileError
from sparkclust.io.spark_errors import translate_spark_errors
from sparkclust.utils.spark_escaping import escape_glob


def list_files(session: SparkSession, path: str) -> list[str]:
    """Return the sorted URIs of the data files under the path or glob `path`."""
    return sorted(map(unquote, _load_binary_files(session, path).inputFiles()))


def find_files(session: SparkSession, path: str) -> list[str]:
    """Return `list_files(session, path)`, or an empty list if `path` does not exist."""
    return list_files(session, path) if is_existing_path(session, path) else []


def is_existing_path(session: SparkSession, path: str) -> bool:
    with translate_spark_errors():
        try:
            list_files(session, path)
        except Exception as error:
            if "Path does not exist" in str(error):
                return False
            raise
    return True


def _load_binary_files(session: SparkSession, path: str) -> DataFrame:
    return session.read.load(path, "binaryFile", recursiveFileLookup=True)


def is_shared_directory(session: SparkSession, directory: Path, scheme: str) -> bool:
    """Return whether Spark resolves `scheme` + `directory` to the same local directory.

    Writes a probe file in `directory` or its nearest existing parent. Raises FileError if the
    driver can read the probe file but the executors cannot.
    """
    nearest_existing = next(path for path in (directory, *directory.parents) if os.path.isdir(path))
    probe_parent = nearest_existing if os.access(nearest_existing, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".sparkclust-probe-", dir=probe_parent) as probe_root:
        Path(probe_root, "probe").write_text("probe")
        probe_path = scheme + escape_glob(f"{probe_root}/probe")
        if not is_existing_path(session, probe_path):
            return False
        try:
            with translate_spark_errors():
                session.read.text(probe_path).collect()
        except FileError as error:
            raise FileError(
                f"Spark's executors cannot access {directory}. Write to shared storage."
            ) from error
    return True
