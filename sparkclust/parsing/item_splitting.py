"""Splitting the values of a column into items: lists, delimited text, or the words of a text."""

import ast
import json
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.data.batch import ColumnData, to_dictionary_column
from sparkclust.data.item_lists import ITEM_MARKER, is_count, is_vector_struct, join_collection
from sparkclust.data.string_array import LazyStringArray, to_arrow_strings, to_python_strings
from sparkclust.parsing.scalars import format_number

# The `separator` of a column whose items are its words.
WORDS = "words"

_WORD_BOUNDARY = r"[^\pL\pN\pM_.@'+-]+"
_WORD_PADDING = "_.'+-"
# Numbers, times, addresses and identifiers.
_MASKED_WORD = r"[\pN@]"
_DATE_WORDS = (
    r"\b((mon|tue|wed|thu|fri|sat|sun),? +)?(\d+[ /-])?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[ /-]+\d+"
)
_LITERAL_PATTERN = r"(?s)^\s*(\[.*\]|\{.*\})\s*$"


class SplitColumn(NamedTuple):
    """A column's distinct values as lists of distinct parts.

    Row r has the value `v = value_indices[r]`, whose parts are `parts[i]` for each i in
    `part_indices[starts[v]:starts[v + 1]]`. Parts may be blank or padded, and may repeat.
    """

    value_indices: np.ndarray
    starts: np.ndarray
    part_indices: np.ndarray
    parts: list[str]


def split_column(column: ColumnData, separator: str) -> SplitColumn:
    """Split text at `separator`, or into words for WORDS. A list keeps its own items."""
    column = to_dictionary_column(column)
    dictionary = column.dictionary
    if not isinstance(dictionary, LazyStringArray):
        dictionary = [*map(_format_value, dictionary)]
    strings = to_arrow_strings(dictionary).fill_null("")
    lists = _split_words(strings) if separator == WORDS else _split_items(strings, separator)
    encoded = lists.flatten().dictionary_encode()
    parts = encoded.dictionary
    if separator == WORDS:
        is_masked = pc.match_substring_regex(parts, _MASKED_WORD)
        parts = pc.utf8_trim(pc.if_else(is_masked, "", parts), _WORD_PADDING)
    starts = lists.offsets.to_numpy().astype(np.int64)
    return SplitColumn(column.indices, starts, encoded.indices.to_numpy(), to_python_strings(parts))


def _format_value(value: Any) -> str | None:
    if isinstance(value, float):
        return format_number(value) if value == value else None
    return None if value is None else str(value)


def _split_words(strings: pa.Array) -> pa.Array:
    undated = pc.replace_substring_regex(pc.utf8_lower(strings), _DATE_WORDS, " ")
    return pc.split_pattern(pc.replace_substring_regex(undated, _WORD_BOUNDARY, " "), " ")


def _split_items(strings: pa.Array, separator: str) -> pa.Array:
    is_list = pc.starts_with(strings, ITEM_MARKER)
    if not pc.all(pc.or_(is_list, pc.equal(strings, "")), min_count=0).as_py():
        is_literal = pc.match_substring_regex(strings, _LITERAL_PATTERN)
        if len(literals := strings.filter(is_literal)):
            joined = [parse_list_literal(each) or each for each in to_python_strings(literals)]
            strings = pc.replace_with_mask(strings, is_literal, to_arrow_strings(joined))
            is_list = pc.starts_with(strings, ITEM_MARKER)
        delimited = pc.replace_substring(strings, separator, ITEM_MARKER)
        strings = pc.if_else(is_list, strings, delimited)
    return pc.split_pattern(strings, ITEM_MARKER)


def parse_list_literal(string: str) -> str | None:
    """Return the batch form of a list, map or vector that JSON or Python wrote, or None."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, IndexError, RecursionError, MemoryError):
            collection = parse(string.strip())
            if not isinstance(collection, list | set | dict):
                return None
            if is_vector_struct(collection):
                return join_collection(collection)
            if isinstance(collection, dict) and not all(map(is_count, collection.values())):
                return None
            if not any(isinstance(item, list | tuple | dict) for item in collection):
                return join_collection(collection)
    return None
