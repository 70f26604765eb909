"""The search below the header for rows that are not data: totals, repeated headers and a footer.

A reader first applies two cheap tests, `CsvDialect.suspect_line_pattern` and
`is_suspect_last_line`. Only if one is positive does it need `find_extra_rows`, which parses the
whole file. The result goes into `CsvDialect.excluded_row_keys`, which every reader applies.
"""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from sparkclust.errors import FileError
from sparkclust.io.csv.dialect import CsvDialect
from sparkclust.io.csv.python_reader import is_ragged, make_ragged_row_error, parse_data_rows
from sparkclust.io.csv.row_class import RowClass
from sparkclust.io.csv.row_profile import find_totals_label
from sparkclust.io.csv.rows import Row, normalize_header_fields
from sparkclust.io.csv.totals import Candidate, classify_totals, compute_addends
from sparkclust.io.options import ReadOptions

log = logging.getLogger("sparkclust")

_ROWS_PER_BATCH = 2000
_MAX_TRAILING_ROWS = 20
# With more labelled rows than this, the label is a category, and only trailing rows are checked.
_MAX_CANDIDATES = 20_000
_MAX_LISTED_LINES = 5
_MAX_GAP_FRACTION = 0.1
_TOTALS, _HEADER, _FOOTER = "totals", "a repeated header", "a footer"


class ExtraRows(NamedTuple):
    """The rows of one kind that are excluded from one file."""

    warning: str
    row_keys: list[str]


class _Finding(NamedTuple):
    row: Row
    kind: str
    row_class: RowClass


@dataclass
class _FileSummary:
    """What one pass over the rows of a file retains."""

    sums: np.ndarray
    row_count: int = 0
    gap_count: int = 0
    """The number of rows that follow a blank row."""
    has_suspect_line: bool = False
    header_copies: list[Row] = field(default_factory=list)
    ragged_rows: list[Row] = field(default_factory=list)
    labelled_rows: list[Candidate] = field(default_factory=list)
    last_rows: deque[Candidate] = field(default_factory=lambda: deque(maxlen=_MAX_TRAILING_ROWS))


def is_suspect_last_line(line: str, dialect: CsvDialect) -> bool:
    """Return whether a file's last non-blank `line` may be totals or a footer."""
    return _is_suspect_last_row(next(csv.reader([line], delimiter=dialect.separator)), dialect)


def _is_suspect_last_row(fields: Sequence[str], dialect: CsvDialect) -> bool:
    return _may_be_footer(fields, dialect) or dialect.row_profile.may_be_totals(fields)


def _may_be_footer(fields: Sequence[str], dialect: CsvDialect) -> bool:
    return is_ragged(fields, dialect) or dialect.row_profile.may_be_footer(fields)


def exclude_extra_rows(dialect: CsvDialect, extra_rows: Iterable[ExtraRows]) -> CsvDialect:
    """Return `dialect` with `extra_rows` excluded, and log their warnings."""
    row_keys = set(dialect.excluded_row_keys)
    for group in sorted(extra_rows):
        log.warning(group.warning)
        row_keys.update(group.row_keys)
    return replace(dialect, excluded_row_keys=frozenset(row_keys))


def find_extra_rows(
    lines: Iterator[str], file_name: str, options: ReadOptions, expected: CsvDialect
) -> list[ExtraRows]:
    """Parse one file in bounded memory, and return the rows to exclude.

    Raises FileError for a malformed row, and for an ambiguous one unless `options` resolves it.
    """
    dialect, rows = parse_data_rows(lines, file_name, options, expected)
    summary = _summarize_rows(rows, dialect)
    findings = [] if options.extra_rows == "keep" else _classify_rows(summary, dialect)
    excluded = []
    for finding in sorted(findings, key=lambda finding: finding.row.first_line):
        row, kind, row_class = finding
        if row_class is RowClass.AMBIGUOUS and options.extra_rows is None:
            raise FileError(
                f"{file_name}, line {row.first_line}: {row.format_excerpt()} may be {kind} or "
                "data. Pass --extra-rows drop to exclude such rows, or --extra-rows "
                "keep-ambiguous to read them as data."
            )
        if row_class is RowClass.EXTRA or options.extra_rows == "drop":
            excluded.append(finding)
    row_keys = {dialect.make_row_key(finding.row.fields) for finding in excluded}
    for row in summary.ragged_rows:
        if dialect.make_row_key(row.fields) not in row_keys:
            raise make_ragged_row_error(file_name, row, dialect)
    return [
        ExtraRows(
            _format_warning(file_name, kind, group),
            sorted({dialect.make_row_key(row.fields) for row in group}),
        )
        for kind in (_HEADER, _TOTALS, _FOOTER)
        if (group := [finding.row for finding in excluded if finding.kind == kind])
    ]


def _format_warning(file_name: str, kind: str, rows: Sequence[Row]) -> str:
    lines = ", ".join(str(row.first_line) for row in rows[:_MAX_LISTED_LINES])
    if len(rows) > _MAX_LISTED_LINES:
        lines += f" and {len(rows) - _MAX_LISTED_LINES:,} more"
    subject = f"line {lines} is" if len(rows) == 1 else f"lines {lines} are"
    return (
        f"{file_name}: {subject} excluded as {kind} ({rows[0].format_excerpt()}). "
        "Pass --extra-rows keep to read every row as data."
    )


def _summarize_rows(rows: Iterator[Row], dialect: CsvDialect) -> _FileSummary:
    profile = dialect.row_profile
    summary = _FileSummary(compute_addends([], profile).sum(axis=0))
    suspect_line = re.compile(dialect.suspect_line_pattern)
    header_rows = set(dialect.repeatable_rows)
    first_header_fields = {fields[0] for fields in header_rows}
    previous_line = dialect.lines_before_data
    while batch := list(islice(rows, _ROWS_PER_BATCH)):
        body_rows = []
        for row in batch:
            summary.gap_count += row.first_line > previous_line + 1
            previous_line = row.last_line
            if suspect_line.match(dialect.separator.join(row.fields)):
                summary.has_suspect_line = True
            if is_ragged(row.fields, dialect) and len(summary.ragged_rows) < _MAX_CANDIDATES:
                summary.ragged_rows.append(row)
            if (
                "".join(normalize_header_fields(row.fields[:1])) in first_header_fields
                and normalize_header_fields(row.fields) in header_rows
            ):
                summary.header_copies.append(row)
            else:
                body_rows.append(row)
        addends = compute_addends(body_rows, profile)
        sums = np.cumsum(np.concatenate([summary.sums[np.newaxis], addends]), axis=0)
        for index, row in enumerate(body_rows):
            has_label = find_totals_label(row.fields) is not None
            if has_label and len(summary.labelled_rows) <= _MAX_CANDIDATES:
                summary.labelled_rows.append(Candidate(row, sums[index].copy(), False))
            if index >= len(body_rows) - _MAX_TRAILING_ROWS:
                summary.last_rows.append(Candidate(row, sums[index], True))
        summary.sums = sums[-1]
        summary.row_count += len(batch)
    return summary


def _classify_rows(summary: _FileSummary, dialect: CsvDialect) -> list[_Finding]:
    """Return a finding for each row that is not clearly data."""
    trailing = list(
        takewhile(
            lambda candidate: _is_suspect_last_row(candidate.row.fields, dialect),
            reversed(summary.last_rows),
        )
    )[::-1]
    if not trailing and not summary.has_suspect_line:  # As if the cheap tests had been applied.
        return []
    labelled = summary.labelled_rows if len(summary.labelled_rows) <= _MAX_CANDIDATES else []
    candidates = list({c.row.first_line: c for c in [*labelled, *trailing]}.values())
    candidates.sort(key=lambda candidate: candidate.row.first_line)
    row_classes = classify_totals(candidates, summary.sums, dialect.row_profile)
    findings = [
        _Finding(candidate.row, _TOTALS, row_class)
        for candidate, row_class in zip(candidates, row_classes, strict=True)
    ]
    totals_lines = {f.row.first_line for f in findings if f.row_class is RowClass.EXTRA}
    footer = _classify_footer(summary, totals_lines, dialect)
    footer_lines = {finding.row.first_line for finding in footer}
    findings = [finding for finding in findings if finding.row.first_line not in footer_lines]
    # Rows are excluded by value, so a row cannot be excluded if it has an identical data row.
    data_rows = {tuple(f.row.fields) for f in findings if f.row_class is RowClass.DATA}
    findings = [
        finding._replace(row_class=RowClass.AMBIGUOUS)
        if tuple(finding.row.fields) in data_rows
        else finding
        for finding in findings
        if finding.row_class is not RowClass.DATA
    ]
    copies = summary.header_copies
    if any(normalize_header_fields(row.fields) == dialect.repeatable_rows[0] for row in copies):
        findings += [_Finding(row, _HEADER, dialect.header_copy_class) for row in copies]
    return findings + footer


def _classify_footer(
    summary: _FileSummary, totals_lines: set[int], dialect: CsvDialect
) -> list[_Finding]:
    """Classify the short rows that end the file, from the first that is not clearly data."""
    rows = [candidate.row for candidate in summary.last_rows]
    start = len(rows)
    while (
        start > 1
        and rows[start - 1].first_line not in totals_lines
        and _may_be_footer(rows[start - 1].fields, dialect)
    ):
        start -= 1
    has_few_gaps = summary.gap_count <= max(2, _MAX_GAP_FRACTION * summary.row_count)
    for index in range(start, len(rows)):
        previous_row, row = rows[index - 1], rows[index]
        is_detached = previous_row.first_line in totals_lines or (
            has_few_gaps and row.first_line > previous_row.last_line + 1
        )
        is_note = dialect.row_profile.is_note(row.fields)
        if is_note or is_detached:
            is_clear = is_note and (is_detached or len(row.fields) == 1)
            row_class = RowClass.EXTRA if is_clear else RowClass.AMBIGUOUS
            return [_Finding(footer_row, _FOOTER, row_class) for footer_row in rows[index:]]
    return []
