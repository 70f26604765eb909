"""Choosing the `LineDecoder` of an input from its format, its options and its first lines."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from sparkclust.errors import SettingError
from sparkclust.io import formats
from sparkclust.io.csv.baskets import BasketDecoder, detect_item_separator, warn_about_header
from sparkclust.io.csv.dialect import HEAD_LINE_COUNT, read_head
from sparkclust.io.csv.separator import parse_separator_declaration
from sparkclust.io.line_decoder import LineDecoder, TextDecoder
from sparkclust.io.options import ReadOptions


def create_line_decoder(
    path: str, files: Iterable[Iterator[str]], format: formats.Format, options: ReadOptions
) -> LineDecoder:
    """Return the decoder of `path`. `files` yields the lines of each of its files.

    Raises SettingError for an option that does not apply, and FileError if all lines are blank.
    """
    unsupported = {"--header-rows": options.header_rows, "--extra-rows": options.extra_rows}
    if format == formats.TEXT:
        unsupported["--separator"] = options.separator
    for flag, value in unsupported.items():
        if value is not None:
            raise SettingError(
                f"{flag} is {value!r}, but it does not apply to --format {format.name}, which "
                "reads each line as one row. Remove it, and skip a header with --skip-rows."
            )
    skipped_line_count = options.skip_rows or 0
    heads = (read_head(lines, options)[skipped_line_count:] for lines in files)
    head = list(islice(filter(str.strip, chain.from_iterable(heads)), HEAD_LINE_COUNT))
    if not head:
        raise formats.make_no_data_error(path)
    if format == formats.TEXT:
        return TextDecoder(skipped_line_count)
    declared_separator = parse_separator_declaration(head[0])
    separator = options.separator or declared_separator or detect_item_separator(head, path)
    if options.skip_rows is None:
        warn_about_header(head[1:] if declared_separator else head, separator, path)
    return BasketDecoder(skipped_line_count, separator)
