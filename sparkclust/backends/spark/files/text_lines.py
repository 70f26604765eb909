"""Adapters that run the package's Python text readers on files accessed through Spark."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sparkclust.backends.spark.aggregation import map_in_arrow
from sparkclust.io.csv.dialect import HEAD_LINE_COUNT
from sparkclust.io.options import ReadOptions
from sparkclust.io.text import decode_lines, transcode_blocks
from sparkclust.utils.spark_escaping import escape_glob

# Takes the `transcode_blocks` and the name of one file.
FileReader = Callable[[Iterator[bytes], str], Iterable[pa.RecordBatch]]


def read_head_lines(session: SparkSession, file: str, options: ReadOptions) -> Iterator[str]:
    """Return at least the lines of `file` that dialect detection requires. Collects only those."""
    segment_count = (options.skip_rows or 0) + HEAD_LINE_COUNT + 1
    if not options.is_utf8:
        segment_count *= 50  # In UTF-16, the byte 0x0A also occurs inside many characters.
    rows = _read_segments(session, escape_glob(file)).select("segment").take(segment_count)
    stream = _open_segments(row.segment for row in rows)
    return decode_lines(stream, get_display_name(file), options.encoding)


def map_files(
    session: SparkSession,
    path: str,
    files: Sequence[str],
    reader: FileReader,
    encoding: str,
    schema: StructType,
) -> DataFrame:
    """Apply `reader` to each of the `files` under `path`. Each file streams through one task."""

    def read_files(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (
            row
            for batch in batches
            for row in zip(batch["file"].to_pylist(), batch["segment"].to_pylist(), strict=True)
        )
        for file, file_rows in groupby(rows, itemgetter(0)):
            file_name = get_display_name(unquote(file))
            stream = _open_segments(map(itemgetter(1), file_rows))
            yield from reader(transcode_blocks(stream, file_name, encoding), file_name)

    segments = (
        _read_segments(session, path)
        .repartition(len(files), "file")
        .sortWithinPartitions("file", "split_offset", "position")
        .select("file", "segment")
    )
    return map_in_arrow(segments, read_files, schema)


def get_display_name(file: str) -> str:
    """Return a `file:` URI as a plain path, and any other URI unchanged."""
    return "/" + file.removeprefix("file:").lstrip("/") if file.startswith("file:") else file


def _read_segments(session: SparkSession, path: str) -> DataFrame:
    """Read the bytes between line feeds, which the text source neither validates nor modifies.

    `file`, `split_offset` and `position` sort them into file order.
    """
    return session.read.text(path, lineSep="\n").selectExpr(
        "cast(value as binary) as segment",
        "_metadata.file_path as file",
        "_metadata.file_block_start as split_offset",
        "monotonically_increasing_id() as position",
    )


def _open_segments(segments: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_ChunkStream(_restore_line_feeds(segments)))


def _restore_line_feeds(segments: Iterable[bytes]) -> Iterator[bytes]:
    byte_count, chunk = 0, b""
    for index, segment in enumerate(segments):
        chunk = b"\n" + segment if index else segment
        byte_count += len(chunk)
        yield chunk
    # Spark drops a file's last line feed, which in big-endian UTF-16 is half of a code unit.
    if byte_count % 2 and chunk.endswith(b"\0"):
        yield b"\n"


class _ChunkStream(io.RawIOBase):
    """A readable binary stream over an iterator of byte strings."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._pending = bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._pending) < len(buffer) and (chunk := next(self._chunks, None)) is not None:
            self._pending += chunk
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        del self._pending[:size]
        return size
