"""Decompression and decoding of text files."""

import bz2
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, cast

import numpy as np

from sparkclust.errors import FileError

# "surrogateescape" decodes an invalid byte to a lone surrogate, so the error can name its line.
_INVALID_CHARACTER = re.compile("[\0\udc80-\udcff]")
# Large enough to amortize Python's overhead for each column, and small enough to limit memory.
BLOCK_SIZE = 4 * 2**20
# A reader of lines often needs only the first ones.
_LINE_BUFFER_SIZE = 4096
_ENCODING_HINT = (
    "Pass the file's encoding with --encoding, such as cp1252 or utf-16, or its --format."
)


def open_bytes(file: str) -> IO[bytes]:
    """Open the local `file`, decompressing it according to its extension, as Spark does."""
    if file.endswith(".gz"):
        return cast(IO[bytes], gzip.open(file))
    return bz2.open(file) if file.endswith(".bz2") else open(file, "rb")


def read_lines(file: str, encoding: str) -> Iterator[str]:
    """Return the lines of the local `file`, as `decode_lines` yields them."""
    return decode_lines(open_bytes(file), file, encoding)


def read_blocks(file: str, encoding: str) -> Iterator[bytes]:
    """Return the blocks of the local `file`, as `transcode_blocks` yields them."""
    return transcode_blocks(open_bytes(file), file, encoding)


def decode_lines(stream: IO[bytes], file_name: str, encoding: str) -> Iterator[str]:
    """Return the lines of `stream`. Raises as `transcode_blocks` does."""
    return split_lines(transcode_blocks(stream, file_name, encoding, _LINE_BUFFER_SIZE))


def transcode_blocks(
    stream: IO[bytes], file_name: str, encoding: str, block_size: int = BLOCK_SIZE
) -> Iterator[bytes]:
    """Yield `stream` as UTF-8 without a byte-order mark, in blocks of whole lines.

    A block has `block_size` characters and the rest of its last line. Raises FileError for a NUL
    character or a byte that is invalid in `encoding`, after yielding the lines above it.
    """
    line_count = 0
    with io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="") as reader:
        try:
            while text := reader.read(block_size) + reader.readline():
                if not line_count:
                    text = text.removeprefix("\ufeff")
                block, invalid_byte = _encode_valid_lines(text)
                yield block
                line_count += count_lines(block)
                if invalid_byte is not None:
                    raise FileError(
                        f"{file_name}, line {line_count + 1}: byte 0x{invalid_byte:02x} "
                        f"is not {encoding} text. {_ENCODING_HINT}"
                    )
        except UnicodeError as error:
            raise FileError(
                f"{file_name} is not {encoding} text ({error}). {_ENCODING_HINT}"
            ) from None


def split_lines(blocks: Iterable[bytes]) -> Iterator[str]:
    """Yield the lines of the UTF-8 `blocks`, with their original terminators."""
    for block in blocks:
        yield from map(bytes.decode, block.splitlines(keepends=True))


def count_lines(block: bytes) -> int:
    """Return the number of line terminators in `block`: LF, CR or CRLF."""
    codes = np.frombuffer(block, np.uint8)  # Several times faster than `bytes.count`.
    is_line_feed = codes == ord("\n")
    line_count = np.count_nonzero(is_line_feed)
    if b"\r" in block:
        is_return = codes == ord("\r")
        line_count += np.count_nonzero(is_return)
        line_count -= np.count_nonzero(is_return[:-1] & is_line_feed[1:])
    return int(line_count)


def is_utf8_text(block: bytes) -> bool:
    """Return whether `transcode_blocks` accepts `block` as UTF-8."""
    try:
        block.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in block


def _encode_valid_lines(text: str) -> tuple[bytes, int | None]:
    """Return the lines above the first invalid byte of `text` as UTF-8, and that byte or None."""
    if "\0" not in text:
        with suppress(UnicodeEncodeError):
            return text.encode(), None
    if (match := _INVALID_CHARACTER.search(text)) is None:
        return text.encode(), None  # Raises UnicodeEncodeError for any other lone surrogate.
    line_start = max(text.rfind(terminator, 0, match.start()) for terminator in "\r\n") + 1
    return text[:line_start].encode(), ord(match[0]) & 0xFF
