"""Detection of the field separator of a delimited file."""

import csv
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

_CANDIDATE_SEPARATORS = ",;\t|"
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def parse_separator_declaration(line: str) -> str | None:
    """Return the separator that a first `line` such as "sep=;" declares, or None."""
    match = _SEPARATOR_DECLARATION.fullmatch(line)
    return match[1] if match else None


def detect_separator(lines: Sequence[str], default: str) -> str:
    """Return the separator of a file that starts with `lines`, or `default` for one column."""
    lines = [line for line in lines if line.strip()]
    if not lines:
        return default
    first_line_separators = [
        separator
        for separator in _CANDIDATE_SEPARATORS
        if _count_fields(lines[:1], separator)[0] > 1
    ]
    # Most files are unambiguous, and importing DuckDB takes longer than reading them.
    if len(first_line_separators) == 1:
        field_counts = _count_fields(lines, first_line_separators[0])
        if 2 * field_counts.count(field_counts[0]) > len(field_counts):
            return first_line_separators[0]
    # A malformed row makes the sniffer fail. The most frequent candidate then lets the reader
    # report that row's line number.
    by_frequency = sorted(_CANDIDATE_SEPARATORS, key="".join(lines).count, reverse=True)
    for separator in [*_detect_with_duckdb(lines), *by_frequency]:
        field_counts = _count_fields(lines, separator)
        if 2 * field_counts.count(1) < len(field_counts):
            return separator
    return first_line_separators[0] if first_line_separators else default


def _count_fields(lines: Sequence[str], separator: str) -> list[int]:
    return [len(fields) for fields in csv.reader(lines, delimiter=separator)]


def _detect_with_duckdb(lines: Sequence[str]) -> list[str]:
    """Return the separator that DuckDB's sniffer detects, as a list of zero or one elements.

    Its header and preamble detection is not used, because it can drop rows.
    """
    import duckdb

    with tempfile.TemporaryDirectory() as directory, duckdb.connect() as connection:
        sample_path = Path(directory, "sample.csv")
        sample_path.write_bytes("".join(line.rstrip("\r\n") + "\n" for line in lines).encode())
        literal = str(sample_path).replace("'", "''")  # Binding a parameter would import pandas.
        try:
            rows = connection.execute(
                f"SELECT Delimiter FROM sniff_csv('{literal}', all_varchar=true, header=false, "
                """quote='"', escape='"', comment='')"""
            ).fetchall()
        except duckdb.Error:
            return []
    return [separator for (separator,) in rows if separator in _CANDIDATE_SEPARATORS]
