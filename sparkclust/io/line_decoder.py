"""Decoding of formats that have one value on each line and no header, on both backends."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.io.csv.rows import BLANK_CHARACTERS
from sparkclust.io.formats import TEXT


@dataclass(frozen=True)
class LineDecoder(ABC):
    """Decodes UTF-8 blocks of whole lines to one column. A blank line is not a row."""

    schema: ClassVar[pa.Schema]
    skipped_line_count: int
    """The number of lines at the start of each file that are not data."""

    @abstractmethod
    def decode_file(self, blocks: Iterator[bytes], file_name: str) -> Iterator[pa.RecordBatch]:
        """Yield the rows of one file. `blocks` come from `transcode_blocks`."""

    def is_splittable(self, block: bytes) -> bool:
        """Return whether each line of `block` can be decoded without the lines above it."""
        return True


class TextDecoder(LineDecoder):
    """Decodes each line to an unmodified string."""

    schema = pa.schema([(TEXT.text_column, pa.string())])

    def decode_file(self, blocks: Iterator[bytes], file_name: str) -> Iterator[pa.RecordBatch]:
        for lines in map(split_block, skip_lines(blocks, self.skipped_line_count)):
            lengths = pc.binary_length(pc.ascii_ltrim(lines, BLANK_CHARACTERS))
            if len(lines := lines.filter(lengths.cast(pa.bool_()))):
                yield pa.RecordBatch.from_arrays([lines], schema=self.schema)


def split_block(block: bytes) -> pa.Array:
    """Return the lines of `block` without terminators. CRLF adds an empty line."""
    buffers = [np.array([0, len(block)], np.int32), block.replace(b"\r", b"\n")]
    text = pa.Array.from_buffers(pa.string(), 1, [None, *map(pa.py_buffer, buffers)])
    return pc.split_pattern(text, "\n").flatten()


def skip_lines(blocks: Iterable[bytes], line_count: int) -> Iterator[bytes]:
    """Yield `blocks` without their first `line_count` lines."""
    for block in blocks:
        if line_count:
            lines = block.splitlines(keepends=True)
            block, line_count = b"".join(lines[line_count:]), max(line_count - len(lines), 0)
        yield block
