"""Reading and writing DataFrames. Uses only the DataFrame API, so that Spark Connect works."""

from functools import cached_property
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkclust.backends.spark.dataset import FileScan
from sparkclust.backends.spark.files import (
    csv_reader,
    driver_files,
    json_reader,
    line_reader,
    parquet_reader,
)
from sparkclust.backends.spark.parquet_scan import ParquetScan
from sparkclust.backends.spark.row_packing import VECTOR_TYPE
from sparkclust.errors import FileError
from sparkclust.io import formats
from sparkclust.io.csv.formula_escaping import escape_formula, escape_formulas
from sparkclust.io.delta import DeltaSelection
from sparkclust.io.options import ReadOptions
from sparkclust.io.spark_errors import translate_spark_errors
from sparkclust.io.spark_filesystem import list_files
from sparkclust.utils.spark_escaping import escape_glob, quote_identifier
from sparkclust.utils.uris import to_local_path


class SparkInput(NamedTuple):
    """The arguments of a `SparkDataset`."""

    df: DataFrame
    is_untyped: bool
    file_scan: FileScan | None


def read_dataframe(session: SparkSession, path: str, options: ReadOptions) -> SparkInput:
    """Read a path, a glob or a catalog table.

    Text formats are scanned once, so that a malformed row raises FileError before any other work.
    """
    with translate_spark_errors():
        source = _SparkSource(session, path, options)
        format = formats.resolve_format(source)
        df = formats.read_source(source, format)
        _ = df.schema  # Spark Connect is lazy, and would report a missing source only later.
    return SparkInput(df, format.is_untyped, source.file_scan)


class _SparkSource:
    """The `formats.Source` of a path, a glob or a catalog table on Spark."""

    def __init__(self, session: SparkSession, path: str, options: ReadOptions) -> None:
        local_path = None if formats.is_catalog_table(options) else to_local_path(path)
        if local_path is not None and local_path.exists():
            if local_path.is_file() and formats.is_hidden_file(local_path.name):
                raise FileError(f"Spark skips names that start with _ or a dot. Rename {path}.")
            path = escape_glob(path)
        self._session, self.path, self.options = session, path, options
        self.file_scan: FileScan | None = None  # Set by the reader of a format that has one.

    @cached_property
    def files(self) -> list[str]:
        files = list_files(self._session, self.path)
        if not files:
            raise formats.make_no_data_error(self.path)
        return files

    @cached_property
    def delta_selection(self) -> DeltaSelection | None:
        return parquet_reader.find_delta_table(self._session, self.path, self.files)

    def is_json_array(self) -> bool:
        return json_reader.is_json_array(self._session, escape_glob(self.files[0]))

    def has_subdirectories(self) -> bool:
        # Spark reads `key=value` subdirectories as partition columns, and silently skips others.
        file_count = len(self.files)
        lines = self._session.read.text(self.path)
        return len(lines.columns) > 1 or len(lines.inputFiles()) < file_count

    def read_delimited(self, default_separator: str) -> DataFrame:
        df, self.file_scan = csv_reader.read_delimited(
            self._session, self.path, self.files, self.options, default_separator
        )
        return df

    def read_line_format(self, format: formats.Format) -> DataFrame:
        return line_reader.read_line_format(
            self._session, self.path, self.files, format, self.options
        )

    def read_json_lines(self) -> DataFrame:
        return json_reader.read_json_lines(self._session, self.path, self.files, self.options)

    def read_whole_files(self, format: formats.Format) -> DataFrame:
        return driver_files.read_on_driver(self._session, self.path, format, self.options)

    def read_native(self, format: formats.Format) -> DataFrame:
        if format == formats.CATALOG_TABLE:
            return self._session.table(self.path)
        if format in (formats.PARQUET, formats.ORC):
            df = parquet_reader.read_columnar(self._session, self.path, self.files, format)
            if format == formats.ORC:
                return df
            indexed_df = parquet_reader.restore_index(self._session, df, self.files)
            if indexed_df is df:
                self.file_scan = ParquetScan(df, self.path)
            return indexed_df
        # With --format delta, the path is passed on unlisted, since it may name a version.
        is_requested = (self.options.format or "").lower() == format.name
        if format == formats.DELTA and not is_requested and self.delta_selection:
            return parquet_reader.read_delta(self._session, self.delta_selection)
        return self._session.read.load(self.path, format.name)


def write_dataframe(df: DataFrame, directory: str, format_name: str) -> None:
    """Write `df` as part files in the new `directory`, in one of `formats.OUTPUT_FORMATS`."""
    formats.check_output_format(format_name)
    with translate_spark_errors():
        _WRITERS[format_name](df, directory)


def _write_parquet(df: DataFrame, directory: str) -> None:
    df.write.parquet(directory)


def _write_csv(df: DataFrame, directory: str) -> None:
    columns = [_to_csv_column(field).alias(escape_formula(field.name)) for field in df.schema]
    df.select(*columns).write.csv(
        directory,
        header=True,
        escape='"',
        # By default Spark trims whitespace and truncates timestamps to milliseconds.
        ignoreLeadingWhiteSpace=False,
        ignoreTrailingWhiteSpace=False,
        timestampFormat="yyyy-MM-dd HH:mm:ss.SSSSSSXXX",
    )


def _to_csv_column(field: T.StructField) -> Column:
    """Convert nested values to JSON and binary values to hexadecimal, and escape formulas."""
    column, data_type = F.col(quote_identifier(field.name)), field.dataType
    if data_type.simpleString() == VECTOR_TYPE:
        # The string of a dense vector would be read back as a list of its values.
        return F.to_json(F.unwrap_udt(column), {"ignoreNullFields": "false"})
    if isinstance(data_type, T.StructType | T.ArrayType | T.MapType):
        return F.to_json(column, {"ignoreNullFields": "false"})
    if isinstance(data_type, T.BinaryType):
        return F.hex(column)
    if isinstance(data_type, T.TimestampType):
        return column
    if isinstance(data_type, T.StringType | T.CharType | T.VarcharType):
        return escape_formulas(column, _SparkStringOperations())
    return column.cast("string")


class _SparkStringOperations:
    """`StringOperations` on Spark column expressions."""

    def match(self, strings: Column, pattern: str) -> Column:
        return strings.rlike(pattern)

    def exclude_matches(self, mask: Column, strings: Column, pattern: str) -> Column:
        return mask & ~strings.rlike(pattern)

    def add_prefix(self, mask: Column, strings: Column, prefix: str) -> Column:
        return F.when(mask, F.concat(F.lit(prefix), strings)).otherwise(strings)


_WRITERS = {formats.PARQUET.name: _write_parquet, formats.CSV.name: _write_csv}
