"""Detection of the title and the header rows of a delimited file, and the names that they give."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from sparkclust.errors import FileError
from sparkclust.io.csv.column_profile import ColumnProfile, is_missing, profile_columns
from sparkclust.io.csv.row_class import RowClass
from sparkclust.io.csv.rows import Row, is_blank, is_header_copy, resize_fields

_MAX_DETECTED_HEADER_ROWS = 5
# Below this probability, a row of only new categories is not accepted as data.
_MIN_DATA_ROW_PROBABILITY = 1e-4
_MAX_HEADER_COPY_FRACTION = 0.2
_NAME_PART_SEPARATOR = " - "
_NUMBER_PATTERN = re.compile(r"\s*[-+]?[\d.,]+\s*")
_QUALTRICS_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:""")
# SurveyMonkey writes these below a question that has one column.
_SURVEYMONKEY_PLACEHOLDERS = ("Response", "Open-Ended Response")


def find_most_common_field_count(rows: Sequence[Row]) -> int:
    return Counter(len(row.fields) for row in rows).most_common(1)[0][0]


def count_title_rows(rows: Sequence[Row], file_name: str, header_row_count: int | None) -> int:
    """Return the number of `rows` before the header. Raises FileError if they could be data."""
    field_count = find_most_common_field_count(rows)
    column_count = max(row.trimmed_length for row in rows if len(row.fields) == field_count)

    def is_short(row: Row) -> bool:
        return 2 * row.trimmed_length <= column_count or (
            len(row.fields) != field_count and row.trimmed_length < column_count
        )

    titles = list(takewhile(is_short, rows))
    if not titles:
        return 0
    header, *data_rows = rows[len(titles) :]
    has_blank_row_before_header = header.first_line > titles[-1].last_line + 1
    if not has_blank_row_before_header and len(titles[-1].fields) == field_count:
        # A group name that spans the last columns makes the first of two header rows short.
        lacks_first_name = titles[-1].trimmed_length > 1 and is_blank(header.fields[:1])
        if len(titles) == 1 and (lacks_first_name or (header_row_count or 1) > 1):
            return 0
    has_single_field_titles = column_count > 2 and all(row.trimmed_length == 1 for row in titles)
    is_plausible_header = not _count_recurring_fields(header, data_rows) and not any(
        _NUMBER_PATTERN.fullmatch(field) for field in header.fields
    )
    if is_plausible_header and (has_blank_row_before_header or has_single_field_titles):
        return len(titles)
    raise FileError(
        f"{file_name}: line {titles[0].first_line} fills {titles[0].trimmed_length} of "
        f"{column_count} columns, so the header is ambiguous. Pass --skip-rows "
        f"{header.first_line - 1} if the table starts on line {header.first_line}, --skip-rows 0 "
        "if it starts on line 1, or --separator if the fields are split incorrectly."
    )


def count_header_rows(rows: Sequence[Row], file_name: str) -> int:
    """Return how many of `rows` form the header. Raises FileError if one could also be data."""
    for index, row in enumerate(rows[1:_MAX_DETECTED_HEADER_ROWS], 1):
        if all(map(_QUALTRICS_IMPORT_ID.match, filter(None, map(str.strip, row.fields)))):
            return index + 1
    names = [field.strip() for field in rows[0].fields]
    all_rows, rows = rows, _drop_repeated_headers(rows)
    count = 1
    while count < min(len(rows), _MAX_DETECTED_HEADER_ROWS):
        row = rows[count]
        values = [field.strip() for field in resize_fields(row.fields, len(names))]
        row_class = _classify_subheader(
            names, values, profile_columns(rows[count + 1 :], len(names))
        )
        is_adjacent = row is all_rows[count]
        if row_class is RowClass.DATA or row.trimmed_length > len(names) or not is_adjacent:
            break
        if row_class is RowClass.AMBIGUOUS:
            raise FileError(
                f"{file_name}, line {row.first_line}: {row.format_excerpt()} is unlike the rows "
                f"below it, and may be units or descriptions. Pass --header-rows {count + 1} if "
                f"it is part of the header, or --header-rows {count} if it is data."
            )
        count += 1
    return count


def _drop_repeated_headers(rows: Sequence[Row]) -> list[Row]:
    """Drop later copies of the first `rows`, which would make header fields look like values."""
    remaining_rows, matched_count = [rows[0]], 0
    for row in rows[1:]:
        if is_header_copy(row, rows[0]):
            matched_count = 1
        elif 0 < matched_count < len(remaining_rows) and (
            row.fields == remaining_rows[matched_count].fields
        ):
            matched_count += 1
        else:
            matched_count = 0
            remaining_rows.append(row)
    return remaining_rows


def _classify_subheader(
    names: Sequence[str], values: Sequence[str], columns: Sequence[ColumnProfile]
) -> RowClass:
    """Classify the row of `values` below the header `names`, given the `columns` below it."""
    unnamed = {index for index, name in enumerate(names) if index and not name}
    unnamed = {index for index in unnamed if values[index] or columns[index].counts}
    fills_groups = bool(unnamed) and all(values[index] for index in unnamed)
    grouped = unnamed | {index - 1 for index in unnamed} if fills_groups else set()
    # A checkbox column has its own name as its only value, so a recurrence there proves nothing.
    cells = [
        (value, column)
        for index, (value, column) in enumerate(zip(values, columns, strict=True))
        if value and not (index in grouped and set(column.counts) == {value})
    ]
    lacks_required_value = any(
        not value and column.is_required for value, column in zip(values, columns, strict=True)
    )
    mismatches = {value for value, column in cells if column.is_type_mismatch(value)}
    if typical_count := sum(column.is_typical(value) for value, column in cells):
        has_only_grouped_values = all(index in grouped for index, v in enumerate(values) if v)
        may_be_names = len(mismatches) > max(1, typical_count) or (
            has_only_grouped_values and lacks_required_value
        )
        return RowClass.AMBIGUOUS if may_be_names else RowClass.DATA

    new_categories = [
        (value, column)
        for value, column in cells
        if not is_missing(value) and not column.is_quantitative and column.is_categorical
    ]
    has_unexplained_text = any(
        not column.is_quantitative and not column.is_categorical for _, column in cells
    )
    if any(value in _SURVEYMONKEY_PLACEHOLDERS for value in values) and lacks_required_value:
        return RowClass.EXTRA
    if fills_groups and (mismatches or lacks_required_value or len(new_categories) > 1):
        return RowClass.EXTRA
    if mismatches:
        is_clear = len(mismatches) > 1 or (
            not has_unexplained_text and (new_categories or lacks_required_value)
        )
        return RowClass.EXTRA if is_clear else RowClass.AMBIGUOUS
    if len({value for value, _ in new_categories}) > 1 and (
        math.prod(column.novelty for _, column in new_categories) < _MIN_DATA_ROW_PROBABILITY
    ):
        is_prose = all(len(v.split()) > column.max_word_count for v, column in new_categories)
        return RowClass.EXTRA if is_prose else RowClass.AMBIGUOUS
    has_only_dashes = bool(cells) and all(_is_dash(value) for value, _ in cells)
    return RowClass.AMBIGUOUS if has_only_dashes and lacks_required_value else RowClass.DATA


def _is_dash(value: str) -> bool:
    return not value.strip("-–—")


def classify_header_copies(header: Row, rows: Sequence[Row]) -> RowClass:
    """Classify any row that equals `header`, given the first `rows` below it."""
    other_rows = [row for row in rows if not is_header_copy(row, header)]
    columns = profile_columns(other_rows, len(header.fields))
    names = map(str.strip, header.fields)
    cells = [(name, column) for name, column in zip(names, columns, strict=True) if name]
    if any(column.is_type_mismatch(name) for name, column in cells):
        return RowClass.EXTRA
    value_count = sum(
        column.is_typical(name) or _is_named_after_value(name, column) for name, column in cells
    )
    if 2 * value_count > len(cells):
        return RowClass.DATA
    is_rare = len(rows) - len(other_rows) <= max(1, _MAX_HEADER_COPY_FRACTION * len(rows))
    return RowClass.EXTRA if is_rare and len(cells) - value_count > 1 else RowClass.AMBIGUOUS


def _is_named_after_value(name: str, column: ColumnProfile) -> bool:
    """Return whether `column` contains only `name` and its opposite: a blank, or "not `name`"."""
    alternatives = set(column.counts) - {name}
    if len(alternatives) > 1 or _NUMBER_PATTERN.fullmatch(name):
        return False
    if alternatives:
        return name.casefold() in alternatives.pop().casefold()
    return name in column.counts and "" in column.values


def describe_header_problem(header: Row, data_rows: Sequence[Row]) -> str | None:
    """Return a clause that says why `header` may not be the header, or None."""
    if 2 * _count_recurring_fields(header, data_rows) > header.trimmed_length:
        return "looks like data. Pass --no-header if it is"
    column_count = data_rows[0].trimmed_length if data_rows else 0
    unnamed_count = sum(is_blank(field) for field in header.fields[:column_count])
    if unnamed_count > 1:  # One is common: pandas writes its index without a name.
        return (
            f"leaves {unnamed_count} columns without a name. Pass --skip-rows {header.last_line} "
            "if the names are on the next line, or --header-rows 2 if they are on both"
        )
    return None


def _count_recurring_fields(header: Row, data_rows: Sequence[Row]) -> int:
    """Count the fields of `header` that recur in their column, which suggests they are data."""
    other_rows = [row for row in data_rows if not is_header_copy(row, header)]
    names = [field.strip() for field in header.fields]
    name_counts = Counter(names)
    return sum(
        bool(name)
        and name in column.values
        and not (name_counts[name] == 1 and _is_named_after_value(name, column))
        for name, column in zip(names, profile_columns(other_rows, len(names)), strict=True)
    )


def merge_header_rows(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Return the raw name and the label of each column. Either may be empty.

    While names are blank or repeated, the next row completes them. Later rows are labels.
    """
    field_count = max(len(row.fields) for row in rows)
    names, *lower_rows = (
        [field.strip() for field in resize_fields(row.fields, field_count)] for row in rows
    )
    has_import_ids = any(_QUALTRICS_IMPORT_ID.match(part) for row in lower_rows for part in row)
    labels = [""] * field_count
    for row in lower_rows:
        parts = ["" if _is_placeholder(part) else part for part in row]
        described_names = [name for name, part in zip(names, parts, strict=True) if part]
        is_incomplete = "" in described_names or len(set(described_names)) < len(described_names)
        if is_incomplete and not has_import_ids:
            names = list(map(_join_parts, _fill_group_names(names, parts), parts))
        else:
            labels = list(map(_join_parts, labels, parts))
    return names, labels


def _is_placeholder(part: str) -> bool:
    is_import_id = _QUALTRICS_IMPORT_ID.match(part) is not None
    return is_import_id or _is_dash(part) or part in _SURVEYMONKEY_PLACEHOLDERS


def _fill_group_names(names: Sequence[str], parts: Sequence[str]) -> list[str]:
    """Copy each name into the unnamed columns to its right that have one of `parts`."""
    filled_names, group_name = [], ""
    for name, part in zip(names, parts, strict=True):
        group_name = name or group_name
        filled_names.append(group_name if part else name)
    return filled_names


def _join_parts(*parts: str) -> str:
    return _NAME_PART_SEPARATOR.join(dict.fromkeys(filter(None, parts)))


def deduplicate_names(raw_names: Sequence[str]) -> tuple[str, ...]:
    """Return non-empty names that are unique ignoring case, as Spark requires."""
    reserved = {raw_name.lower() for raw_name in raw_names}
    names: dict[str, str] = {}  # Keyed by the lowercase name.
    for position, raw_name in enumerate(raw_names, 1):
        name = stem = raw_name or f"c{position}"
        suffix = 1
        while name.lower() in names or (name != raw_name and name.lower() in reserved):
            suffix += 1
            name = f"{stem}_{suffix}"
        names[name.lower()] = name
    return tuple(names.values())
