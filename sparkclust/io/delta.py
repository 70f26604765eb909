"""Finding the Delta table that an input's files belong to, and reading it in process.

A table's directory also holds the files of deleted rows, so only its log can say what to read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.errors import FileError
from sparkclust.io.extras import import_extra
from sparkclust.io.partitions import parse_partition_values

LOG_DIRECTORY = "_delta_log"

# Some writers put data files in directories with random names of this length.
_RANDOM_PREFIX_LENGTH = 2


@dataclass(frozen=True)
class DeltaSelection:
    """A Delta table, and the values of the partition columns that the input is restricted to."""

    root: str
    partition_values: Mapping[str, set[str | None]] = field(default_factory=dict)


def list_candidate_roots(files: Iterable[str]) -> set[str]:
    """Return the directories that could be the root of a Delta table with one of `files`."""
    candidates = set()
    for directory in {file.rpartition("/")[0] for file in files}:
        while directory not in candidates:
            candidates.add(directory)
            parent, _, name = directory.rpartition("/")
            if "=" in name or len(name) == _RANDOM_PREFIX_LENGTH:
                directory = parent
    return candidates


def select_partitions(
    path: str,
    files: Sequence[str],
    roots: Iterable[str],
    list_files: Callable[[str], Sequence[str]],
) -> DeltaSelection | None:
    """Return what the `files` under `path` select of the table at one of `roots`, if any has them.

    Raises FileError unless they are a whole table, or whole partitions of one.
    """
    root = min(
        (root for root in roots if any(file.startswith(f"{root}/") for file in files)), default=None
    )
    if root is None:
        return None
    if not all(file.startswith(f"{root}/") for file in files):
        raise FileError(f"{path} contains the Delta table {root} and other files. Pass one table.")
    partitions = {
        file: parse_partition_values(file.removeprefix(root))
        for file in list_files(root)
        if file.endswith(".parquet")
    }
    selected_files = partitions.keys() & files
    if len(selected_files) == len(partitions):
        return DeltaSelection(root)
    selected_values = defaultdict(set)
    for file in selected_files:
        for key, value in partitions[file].items():
            selected_values[key].add(value)
    if selected_files != {
        file
        for file, values in partitions.items()
        if all(key in values and values[key] in each for key, each in selected_values.items())
    }:
        raise FileError(
            f"{path} is only some files of the Delta table {root}, and they may hold deleted rows. "
            "Pass the table's directory, or a partition directory."
        )
    return DeltaSelection(root, dict(selected_values))


def read_delta(selection: DeltaSelection) -> pa.Table:
    """Read the current version of a local table, applying its deletion vectors."""
    deltalake = import_extra("deltalake", "delta", f"the Delta table {selection.root}")
    try:
        delta_table = deltalake.DeltaTable(selection.root)
        query = deltalake.QueryBuilder().register("source", delta_table)
        # A parallel scan returns the rows in a different order each time.
        query.execute("SET datafusion.execution.target_partitions = 1").read_all()
        # The scan's own schema has string views, which pyarrow 14 lacks.
        schema = pa.schema(delta_table.schema().to_arrow())
        table = pa.table(query.execute("SELECT * FROM source"), schema=schema)
    except deltalake.exceptions.DeltaError as error:
        reason = " ".join(str(error).split())
        raise FileError(f"{selection.root} cannot be read as a Delta table: {reason}") from error
    for key, values in selection.partition_values.items():
        column = table[key] if key in table.column_names else None
        if column is None:
            raise FileError(
                f"The Delta table {selection.root} has no column {key!r}. Pass it whole."
            )
        value_set = pa.array(list(values), pa.string()).cast(column.type)
        table = table.filter(pc.is_in(column, value_set))
    return table
