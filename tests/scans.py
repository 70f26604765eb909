"""The raw values that the two scans of a Spark DataFrame give to the encoder."""

import operator
from collections import Counter

from sparkclust.backends.spark.dataset import convert_spark_schema, scan_full_rows
from sparkclust.backends.spark.parquet_scan import ParquetScan
from sparkclust.backends.spark.row_packing import RowPacker
from sparkclust.backends.spark.scan import Scan
from sparkclust.data.batch import Batch, to_dictionary_column
from sparkclust.data.dataset import ScanRequest


def read_with_arrow(df):
    """Count the rows that Arrow decodes from the files of `df`, or raise ScanFallbackError."""
    schema, request = _build_request(df)
    return _count_rows(ParquetScan(df).select_batches(schema, request), request)


def read_as_rows(df):
    """Count the rows that Spark decodes."""
    schema, request = _build_request(df)
    packer = RowPacker.from_schema(schema, request.columns)
    return _count_rows(scan_full_rows(Scan(df), packer, request), request)


def _build_request(df):
    schema = convert_spark_schema(df)
    names = [field.name for field in schema.fields if field.kind != "unusable"]
    return schema, ScanRequest(names, lambda batch: [batch])


def _count_rows(batches, request):
    batch = Batch.concatenate(batches.reduce(lambda batch: batch, operator.add, "test", 0))
    columns = [to_dictionary_column(batch.columns[name]) for name in request.columns]
    values = [[_normalize_missing(c.dictionary[index]) for index in c.indices] for c in columns]
    return Counter(zip(*values, strict=True))


def _normalize_missing(value):
    return None if value == "" or value != value else value
