"""The Spark readers of Parquet, ORC and Delta, which keep every column and no deleted row."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from sparkclust.backends.spark.files.driver_files import MAX_INPUT_BYTES
from sparkclust.errors import FileError
from sparkclust.io import delta, formats
from sparkclust.io.parquet import find_range_index
from sparkclust.io.partitions import infer_partition_type, parse_partition_values
from sparkclust.io.spark_filesystem import find_files, list_files
from sparkclust.utils.spark_escaping import escape_glob, quote_identifier
from sparkclust.utils.uris import to_local_path


def read_columnar(
    session: SparkSession, path: str, files: Sequence[str], format: formats.Format
) -> DataFrame:
    """Read the Parquet or ORC `files` under `path`, with the columns of all of them."""
    # With an explicit schema, Spark lists the files and appends only the partition columns.
    listing = session.read.load(path, format.name, "`_sparkclust_unused` int")
    partition_keys = listing.columns[1:]
    if partition_keys and len(listing.inputFiles()) < len(files):
        raise FileError(
            f"{path} has data files outside its partition directories, which Spark would skip. "
            "Move them into a partition."
        )
    options = {"mergeSchema": len(files) > 1, "recursiveFileLookup": not partition_keys}
    df = session.read.load(path, format.name, None, **options)
    if partition_keys:
        partitions = list(map(parse_partition_values, files))
        types = {
            key: from_arrow_type(infer_partition_type(values.get(key) for values in partitions))
            for key in partition_keys
        }
        fields = [
            StructField(field.name, types.get(field.name, field.dataType), True, field.metadata)
            for field in df.schema
        ]
        df = session.read.load(path, format.name, StructType(fields))
    return df


def restore_index(session: SparkSession, df: DataFrame, files: Sequence[str]) -> DataFrame:
    """Add the named pandas RangeIndex of the Parquet `files`. Return `df` itself without one."""
    first_index = _read_range_index(session, files[0])
    if first_index is None or first_index[0] in df.columns:
        return df
    name, ranges = first_index[0], []
    for file in files:
        index = first_index if file == files[0] else _read_range_index(session, file)
        if index is not None and index[0] == name:
            ranges += [
                F.lit(_strip_scheme(file)),
                F.array(F.lit(index[1].start), F.lit(index[1].step)),
            ]
    # `url_decode` would turn a plus sign into a space.
    file_path = F.url_decode(F.regexp_replace("_metadata.file_path", r"\+", "%2B"))
    key = F.regexp_replace(file_path, "^[^/]*/+", "")
    start_and_step = F.try_element_at(F.create_map(*ranges), key)
    column = start_and_step[0] + start_and_step[1] * F.col("_metadata.row_index")
    return df.select("*", column.alias(name))


def _strip_scheme(uri: str) -> str:
    return uri.partition("/")[2].lstrip("/")


def _read_range_index(session: SparkSession, file: str) -> tuple[str, range] | None:
    source = to_local_path(file)
    if source is None or not source.is_file():
        # Spark can only fetch a whole file, which is not worthwhile for its own part files.
        if PurePosixPath(file).name.startswith("part-"):
            return None
        binary_file = session.read.load(escape_glob(file), "binaryFile")
        rows = binary_file.where(F.col("length") <= MAX_INPUT_BYTES).select("content").collect()
        if not rows:
            return None
        source = pa.BufferReader(rows[0].content)
    try:
        metadata = pq.read_metadata(source)
        return find_range_index(metadata.schema.to_arrow_schema(), metadata.num_rows)
    except (OSError, pa.ArrowException):
        return None  # Spark reports a corrupt file when it reads it.


def find_delta_table(
    session: SparkSession, path: str, files: Sequence[str]
) -> delta.DeltaSelection | None:
    """Return the Delta table that the `files` under `path` belong to, if any."""
    patterns = {path.rstrip("/"), *_merge_into_globs(delta.list_candidate_roots(files))}
    roots = {
        file.rpartition(f"/{delta.LOG_DIRECTORY}/")[0]
        for pattern in patterns
        for file in find_files(session, f"{pattern}/{delta.LOG_DIRECTORY}/*.json")
    }
    return delta.select_partitions(
        path, files, roots, lambda root: list_files(session, escape_glob(root))
    )


def _merge_into_globs(directories: Iterable[str]) -> list[str]:
    """Return one glob for each depth of `directories`, since each query costs a round trip."""
    by_depth = defaultdict(list)
    for directory in directories:
        by_depth[directory.count("/")].append(directory.split("/"))
    return [
        "/".join(
            escape_glob(names[0]) if len(set(names)) == 1 else "*"
            for names in zip(*group, strict=True)
        )
        for group in by_depth.values()
    ]


def read_delta(session: SparkSession, selection: delta.DeltaSelection) -> DataFrame:
    """Read `selection` with the session's Delta source."""
    df = session.read.load(selection.root, formats.DELTA.name)
    for key, values in selection.partition_values.items():
        column = F.col(quote_identifier(key))
        is_selected = column.isin([value for value in values if value is not None])
        df = df.where(is_selected | column.isNull() if None in values else is_selected)
    return df
