"""Proving that a DataFrame only selects columns of Parquet files, through Spark's public API."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from pyspark.sql import DataFrame

from sparkclust.utils.spark_escaping import escape_glob, quote_identifier


def list_input_files(df: DataFrame) -> list[str]:
    """Return the unescaped URIs of the files of `df`. Empty if the platform does not give them."""
    with suppress(Exception):
        return sorted(map(unquote, df.inputFiles()))
    return []


def find_scan_root(df: DataFrame, files: list[str]) -> str | None:
    """Return the path of which `df` is `spark.read.parquet(path).select(...)`, or None.

    Equal plans rule out filters, changed columns, transaction logs and a catalog's row filters.
    Plans hold a path as the user spelled it, so the usual spellings are tried.
    """
    if not files or not all(file.lower().endswith((".parquet", ".parq", ".pq")) for file in files):
        return None
    columns = [quote_identifier(name) for name in df.columns]
    for root in _iter_roots(files):
        with suppress(Exception):  # The session may have no right to read the files by their path.
            schema = df.sparkSession.read.parquet(escape_glob(root)).schema
            for spelling in _iter_spellings(root, is_directory=root not in files):
                for reader in (
                    df.sparkSession.read.schema(schema),
                    df.sparkSession.read.schema(df.schema).option("mergeSchema", "true"),
                ):
                    scan = reader.parquet(escape_glob(spelling))
                    with suppress(Exception):  # It may lack a column that `df` computes.
                        if _is_equal(df, scan) or _is_equal(df, scan.select(*columns)):
                            return root
    return None


def _is_equal(df: DataFrame, other: DataFrame) -> bool:
    """Compare plans and schemas, because `sameSemantics` ignores that columns were renamed."""
    return df.sameSemantics(other) and df.schema == other.schema


def _iter_roots(files: list[str]) -> Iterator[str]:
    """Yield a lone file, the files' common directory, and those above its partition names."""
    is_part_file = posixpath.basename(files[0]).startswith("part-")
    if len(files) == 1 and not is_part_file:
        yield files[0]
    directory = posixpath.dirname(files[0])
    while directory and not files[-1].startswith(directory + "/"):  # The files are sorted.
        directory = directory.rpartition("/")[0]
    yield directory
    while "=" in posixpath.basename(directory):
        directory = posixpath.dirname(directory)
        yield directory
    if len(files) == 1 and is_part_file:
        yield files[0]


def _iter_spellings(uri: str, is_directory: bool) -> Iterator[str]:
    scheme, authority = urlsplit(uri)[:2]
    spellings = [uri]
    if not authority:
        path = "/" + uri.partition(":")[2].lstrip("/")
        spellings = [path, f"{scheme}://{path}", f"{scheme}:{path}"]
        if scheme == "file" and path.startswith(os.getcwd() + "/"):
            spellings.insert(1, os.path.relpath(path))
    for spelling in spellings:
        yield spelling
        if is_directory:
            yield spelling + "/"
