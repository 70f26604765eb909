"""The Spark reader of the formats with one value on each line, with the local decoders."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from sparkclust.backends.spark import worker
from sparkclust.backends.spark.aggregation import map_in_arrow
from sparkclust.backends.spark.files.csv_scan import iter_blocks
from sparkclust.backends.spark.files.text_lines import map_files, read_head_lines
from sparkclust.backends.spark.job_tags import describe_job
from sparkclust.io.formats import Format
from sparkclust.io.line_decoder import LineDecoder
from sparkclust.io.line_formats import create_line_decoder
from sparkclust.io.options import ReadOptions
from sparkclust.io.text import is_utf8_text


def read_line_format(
    session: SparkSession, path: str, files: Sequence[str], format: Format, options: ReadOptions
) -> DataFrame:
    """Validate and read the `files` under `path`. Well-formed UTF-8 is split between tasks."""
    heads = (read_head_lines(session, file, options) for file in files)
    decoder = create_line_decoder(path, heads, format, options)
    schema, lines = from_arrow_schema(decoder.schema), session.read.text(path)
    with describe_job(session, "validate the lines"):
        if options.is_utf8 and not decoder.skipped_line_count:
            results = map_in_arrow(lines, partial(_validate_lines, decoder), "is_valid boolean")
            if all(row.is_valid for row in results.collect()):
                return map_in_arrow(lines, partial(_decode_lines, decoder, path), schema)
        df = map_files(session, path, files, decoder.decode_file, options.encoding, schema)
        df.count()  # Raises for a malformed line, with its number.
    return df


def _validate_lines(
    decoder: LineDecoder, line_batches: worker.RecordBatches
) -> Iterator[pa.RecordBatch]:
    # A list consumes the whole input, without which Spark cannot reuse the worker.
    results = [is_utf8_text(b) and decoder.is_splittable(b) for b in iter_blocks(line_batches)]
    yield pa.RecordBatch.from_pydict({"is_valid": [all(results)]})


def _decode_lines(
    decoder: LineDecoder, path: str, line_batches: worker.RecordBatches
) -> Iterator[pa.RecordBatch]:
    worker.retain_freed_memory()
    for block in iter_blocks(line_batches):
        yield from decoder.decode_file(iter([block]), path)
