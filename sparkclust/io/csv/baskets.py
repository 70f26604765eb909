"""The format "baskets": one list of items on each line, with the quoting rules of CSV."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.io.csv.block_decoder import is_splittable
from sparkclust.io.csv.python_reader import build_string_array
from sparkclust.io.csv.rows import BLANK_CHARACTERS, iter_rows
from sparkclust.io.csv.separator import parse_separator_declaration
from sparkclust.io.formats import BASKETS
from sparkclust.io.line_decoder import LineDecoder, skip_lines, split_block
from sparkclust.io.text import count_lines, split_lines

log = logging.getLogger("sparkclust")

# In order of preference, since items that are joined by the first may contain the last.
_SEPARATORS = "\t;|,"
_QUOTED_TEXT = re.compile(r'"[^"]*"')
_LETTER = re.compile(r"[^\W\d]")
_ROWS_PER_BATCH = 10_000
# If more of the other baskets have only unique items, the first is no exception.
_MAX_UNIQUE_BASKET_FRACTION = 0.05
_MIN_BASKETS_FOR_HEADER = 20


def detect_item_separator(lines: Sequence[str], path: str) -> str:
    """Return the separator of the baskets `lines`: a space if they have none of `_SEPARATORS`."""
    unquoted_lines = [_QUOTED_TEXT.sub("", line) for line in lines]
    counts = {each: sum(each in line for line in unquoted_lines) for each in _SEPARATORS}
    if max_count := max(counts.values()):
        separator = next(each for each in _SEPARATORS if 2 * counts[each] > max_count)
        log.info("Splitting the baskets at %r", separator)
        return separator
    if any(" " in line.strip() and _LETTER.search(line) for line in unquoted_lines):
        log.warning(
            "%s has no comma, semicolon, tab or bar in its first lines, so its items are split at "
            "spaces. Pass --separator , if each line is one item, or --separator ' ' to confirm.",
            path,
        )
    return " "


def warn_about_header(lines: Sequence[str], separator: str, path: str) -> None:
    """Warn if the first of `lines`, unlike the others, shares no item with another line."""
    rows = iter_rows(lines, path, separator, 0, 0, strict=False)
    baskets = [set(map(str.strip, row.fields)) - {""} for row in rows]
    if len(baskets) < _MIN_BASKETS_FOR_HEADER:
        return
    counts = Counter(chain.from_iterable(baskets))
    is_unique = [all(counts[item] == 1 for item in basket) for basket in baskets]
    if is_unique[0] and sum(is_unique[1:]) <= _MAX_UNIQUE_BASKET_FRACTION * len(baskets):
        log.warning(
            "%s: %r is read as a basket, but none of its items recurs in the first lines. If it is "
            "a title or header, pass --skip-rows with the number of lines above the baskets.",
            path,
            lines[0].strip()[:60],
        )


@dataclass(frozen=True)
class BasketDecoder(LineDecoder):
    """Decodes each line to the list of its trimmed, non-blank fields."""

    schema = pa.schema([(BASKETS.set_column, pa.list_(pa.string()))])
    separator: str

    def is_splittable(self, block: bytes) -> bool:
        has_declaration = b"sep=" in block.lower()
        return not has_declaration and is_splittable(block, self.separator)

    def decode_file(self, blocks: Iterator[bytes], file_name: str) -> Iterator[pa.RecordBatch]:
        first_block = next(blocks, b"")
        first_line = re.split(rb"[\r\n]", first_block, maxsplit=1)[0].decode()
        line_count = max(self.skipped_line_count, bool(parse_separator_declaration(first_line)))
        blocks = skip_lines(chain([first_block], blocks), line_count)
        for block in blocks:
            if b'"' in block:
                lines = split_lines(chain([block], blocks))
                yield from self._decode_quoted_lines(lines, file_name, line_count)
                return
            fields = pc.split_pattern(split_block(block), self.separator)
            if len(batch := self._build_batch(fields.flatten(), fields.offsets.to_numpy())):
                yield batch
            line_count += count_lines(block)

    def _decode_quoted_lines(
        self, lines: Iterator[str], file_name: str, skipped_line_count: int
    ) -> Iterator[pa.RecordBatch]:
        rows = iter_rows(lines, file_name, self.separator, 0, skipped_line_count, strict=True)
        while baskets := [row.fields for row in islice(rows, _ROWS_PER_BATCH)]:
            fields = build_string_array(list(chain.from_iterable(baskets)))
            yield self._build_batch(fields, np.cumsum([0, *map(len, baskets)]))

    def _build_batch(self, fields: pa.Array, offsets: np.ndarray) -> pa.RecordBatch:
        """Return one list for each range of `offsets` that has a non-blank field in `fields`."""
        items = pc.ascii_trim(fields, BLANK_CHARACTERS)
        is_item = pc.binary_length(items).fill_null(0).to_numpy() > 0
        item_offsets = np.unique(np.concatenate([[0], np.cumsum(is_item)])[offsets])
        baskets = pa.ListArray.from_arrays(
            item_offsets.astype(np.int32), items.filter(pa.array(is_item))
        )
        return pa.RecordBatch.from_arrays([baskets], schema=self.schema)
