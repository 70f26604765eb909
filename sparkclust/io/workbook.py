"""The reader of workbooks. A sheet becomes CSV text, so that it follows CSV's header rules."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkclust.errors import FileError
from sparkclust.io.csv import arrow_reader
from sparkclust.io.extras import import_extra
from sparkclust.io.formats import make_no_data_error
from sparkclust.io.options import ReadOptions
from sparkclust.io.temporary_files import write_temporary_file

_Rows = list[list[Any]]

# In text, the point of such a number could also be a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbooks(path: str, files: Sequence[str], options: ReadOptions) -> pa.Table:
    """Read one sheet of each of the `files` under `path` as one table.

    Columns are strings, as in CSV, except that numeric cells with fractions make a float column.
    """
    csv_options = replace(options, format=None, separator=",", encoding="utf-8")
    numbers: set[float] = set()
    with TemporaryDirectory() as directory:
        csv_files = []
        for index, file in enumerate(files):
            sheet_name, rows = _read_sheet(file, options.sheet)
            numbers.update(cell for row in rows for cell in row if type(cell) in (int, float))
            csv_path, display_name = Path(directory, f"{index}.csv"), f"{file} [{sheet_name}]"
            csv_files.append(write_temporary_file(csv_path, _format_csv(rows), display_name))
        sheets = arrow_reader.open_delimited(path, csv_files, csv_options, ",")
        table = pa.Table.from_batches(sheets.iter_batches(), sheets.schema)
    return _restore_float_columns(table, set(map(_format_cell, numbers)))


def _read_sheet(file: str, sheet_name: str | None) -> tuple[str, _Rows]:
    """Return the name and rows of the sheet `sheet_name`, or else of the only non-empty sheet."""
    calamine = import_extra("python_calamine", "excel", file)
    has_merged_ranges = not file.lower().endswith(".ods")  # calamine cannot list those of ODS.
    try:
        with open(file, "rb") as stream:
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
        names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        if sheet_name is not None and sheet_name not in names:
            raise FileError(f"--sheet is {sheet_name!r}, but the sheets of {file} are {names}.")
        rows_by_sheet = {
            name: rows
            for name in (names if sheet_name is None else [sheet_name])
            if (rows := _read_rows(workbook, name, has_merged_ranges))
        }
    except calamine.CalamineError as error:
        raise FileError(
            f"{file} cannot be read as a workbook: {error}. Check that it is complete and has no "
            "password, or pass its --format."
        ) from error
    if not rows_by_sheet:
        raise make_no_data_error(file if sheet_name is None else f"{file} [{sheet_name}]")
    if len(rows_by_sheet) > 1:
        raise FileError(
            f"{file} has several sheets with data: {list(rows_by_sheet)}. Choose one with --sheet."
        )
    return rows_by_sheet.popitem()


def _read_rows(workbook: Any, sheet_name: str, has_merged_ranges: bool) -> _Rows:
    """Return the used range, below empty rows that make line numbers equal row numbers."""
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=has_merged_ranges)
    rows = sheet.to_python()
    if all(cell == "" for row in rows for cell in row):
        return []
    if has_merged_ranges:
        _fill_merged_rows(rows, sheet)
    return [[]] * sheet.start[0] + rows


def _fill_merged_rows(rows: _Rows, sheet: Any) -> None:
    """Copy the value of each merged range below the header to the other rows that it spans."""
    row_offset, column_offset = sheet.start
    header_index = next((i for i, row in enumerate(rows) if len(row) - row.count("") > 1), 0)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        first, column = top - row_offset, left - column_offset
        if header_index < first < len(rows) and 0 <= column < len(rows[first]):
            for row in rows[first + 1 : bottom - row_offset + 1]:
                if row.count("") < len(row):
                    row[column] = rows[first][column]


def _format_csv(rows: _Rows) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue().encode()


def _format_cell(cell: Any) -> str:
    """Return the value of `cell` as text that has one meaning in every notation."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        text = repr(cell + 0.0).removesuffix(".0")
        return text + "0" if _AMBIGUOUS_NUMBER.fullmatch(text) else text
    if isinstance(cell, timedelta):  # `str` would write "1 day, 2:00:00".
        hours, remainder = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell < timedelta())}{hours}{str(remainder).removeprefix('0')}"
    return str(cell)


def _restore_float_columns(table: pa.Table, number_strings: set[str]) -> pa.Table:
    """Cast the columns that have fractions and only `number_strings`, which need no notation."""
    value_set = pa.array(number_strings, pa.string())
    for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        strings = column.unique().drop_null()
        has_fraction = pc.any(pc.match_substring(strings, ".")).as_py()
        if has_fraction and pc.all(pc.is_in(strings, value_set)).as_py():
            table = table.set_column(index, field.with_type(pa.float64()), column.cast("float64"))
    return table
