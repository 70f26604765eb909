"""The values and types of partition columns, which are stored in `key=value` directory names."""

import math
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import date
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"

# Each type, with its parser and the test of its range.
_PARTITION_TYPES: list[tuple[pa.DataType, Callable[[str], Any], Callable[[Any], bool]]] = [
    (pa.int32(), int, lambda value: abs(value) < 2**31),
    (pa.int64(), int, lambda value: abs(value) < 2**63),
    (pa.float64(), float, math.isfinite),
    (pa.date32(), date.fromisoformat, lambda _: True),
]


def parse_partition_values(file: str) -> dict[str, str | None]:
    """Return the value of each `key=value` directory in the path `file`."""
    pairs = (name.split("=", 1) for name in file.split("/")[:-1] if "=" in name)
    return {unquote(key): None if value == _NULL_VALUE else unquote(value) for key, value in pairs}


def infer_partition_type(values: Iterable[str | None]) -> pa.DataType:
    """Return the first type that prints all `values` as they are written, so "007" is a string."""
    strings: Collection[str] = {value for value in values if value is not None}
    for data_type, parse, is_in_range in _PARTITION_TYPES:
        with suppress(ValueError):
            if strings and all(str(parse(s)) == s and is_in_range(parse(s)) for s in strings):
                return data_type
    return pa.string()
