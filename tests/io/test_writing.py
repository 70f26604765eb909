import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkclust.io.csv.formula_escaping import escape_formula

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1", "-5\n=1", "-5\n"]
NON_FORMULAS = [
    "-5",
    "+1.5",
    "-1,5",
    "-1e-3",
    "-5%",
    "-",
    " padded ",
    'a"b\\',
    "a\r\nb",
    "a=b",
    "é",
]


@pytest.fixture
def source(tmp_path):
    values = FORMULAS + NON_FORMULAS
    table = pa.table({"=name": values, "a.b": [-1] * len(values), "list": [[1, 2]] * len(values)})
    pq.write_table(table, tmp_path / "source.parquet")
    return tmp_path / "source.parquet"


def test_csv_output_escapes_formulas(backend, source, tmp_path):
    backend.convert_file(source, tmp_path / "out", "csv")
    (part_file,) = (tmp_path / "out").glob("part-*.csv")
    with part_file.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "a.b", "list"]
    assert rows == [
        [value, "-1", "[1,2]"] for value in ["'" + formula for formula in FORMULAS] + NON_FORMULAS
    ]


def test_parquet_output_preserves_values(backend, local_backend, source, tmp_path):
    backend.convert_file(source, tmp_path / "out", "parquet")
    assert local_backend.read_rows(tmp_path / "out") == local_backend.read_rows(source)


def test_spark_reads_locally_written_nanosecond_timestamps(local_backend, spark_backend, tmp_path):
    timestamps = pa.array([10**9], pa.timestamp("ns"))
    pq.write_table(pa.table({"time": timestamps}), tmp_path / "source.parquet")
    local_backend.convert_file(tmp_path / "source.parquet", tmp_path / "out", "parquet")
    assert str(spark_backend.read_rows(tmp_path / "out")[1][0][0]) == "1970-01-01 00:00:01"


def test_column_names_are_escaped_like_values():
    assert list(map(escape_formula, FORMULAS)) == ["'" + formula for formula in FORMULAS]
    assert list(map(escape_formula, NON_FORMULAS)) == NON_FORMULAS
