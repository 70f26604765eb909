import csv
import gzip
import io
import itertools
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkclust.errors import FileError
from sparkclust.io.local import read_table
from sparkclust.io.options import ReadOptions

PUBLIC_SEPARATORS = {
    "Telco-Customer-Churn.csv": ",",
    "adult.data": ",",
    "bank-additional-full.csv": ";",
    "bank.csv": ";",
    "flying-etiquette.csv": ",",
    "penguins-raw.csv": ",",
}


def replace_nulls(rows):
    return [[value or "" for value in row] for row in rows]


def format_csv(rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("name", PUBLIC_SEPARATORS)
@pytest.mark.slow
def test_public_files_match_csv_module(backend, public_data_directory, name):
    path, has_header = public_data_directory / "raw" / name, name != "adult.data"
    with path.open(newline="", encoding="utf-8") as file:
        expected = [row for row in csv.reader(file, delimiter=PUBLIC_SEPARATORS[name]) if row]
    names, rows = backend.read_rows(path, header=has_header)
    if has_header:
        assert names == [field.strip() for field in expected.pop(0)]
    assert replace_nulls(rows) == expected


@pytest.mark.parametrize("alphabet", ['a", \\é#', 'a",\r\n'], ids=["one line", "line breaks"])
def test_round_trips_all_short_strings(backend, write_file, alphabet):
    values = [
        "".join(characters)
        for length in range(5)
        for characters in itertools.product(alphabet, repeat=length)
    ]
    expected = [[value, "x", value] for value in [*values, "00501", "null", "NA", "y" * 200_000]]
    names, rows = backend.read_rows(write_file(format_csv([["a.b", "`c`", "d e"], *expected])))
    assert names == ["a.b", "`c`", "d e"]
    assert replace_nulls(rows) == expected


def test_drops_blank_rows_and_preserves_bare_quotes(backend, write_file):
    content = '\ufeffa.b,c\r\n5\'6",x\n\n,\r"", \n "y",z""\n'
    path = write_file(gzip.compress(content.encode()), "my [1] 100%.csv.gz")
    assert backend.read_rows(path) == (["a.b", "c"], [["5'6\"", "x"], [' "y"', 'z""']])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_skips_title_in_non_utf8_file(backend, write_file, encoding):
    path = write_file("Café\r\n\r\na;b;\r\n€;1,5;\r\n".encode(encoding), "my table.csv")
    assert backend.read_rows(path, encoding=encoding) == (["a", "b"], [["€", "1,5"]])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"1\n", "line 1002: expected 2 fields separated by ',', found 1"),
        (b'1,"2\n3,4\n', "line 1002: a quote in this row is not closed"),
        (b"1,caf\xe9\n", "line 1002: byte 0xe9 is not utf-8 text.*--encoding"),
    ],
)
def test_malformed_csv_error_has_line_number(backend, write_file, row, message):
    path = write_file(b"a,b\n" + b"x,y\n" * 1000 + row + b"x,y\n")
    with pytest.raises(FileError, match=f"^{path}, {message}"):
        backend.read_rows(path)


def test_reads_directory_of_part_files(backend, write_file):
    write_file("", "parts/part-0.csv")
    write_file("", "parts/_SUCCESS")
    write_file("a,b\n1,2\n", "parts/part-1.csv")
    directory = write_file("a,b\n3,4\n", "parts/part-2.csv").parent
    assert sorted(backend.read_rows(directory)[1]) == [["1", "2"], ["3", "4"]]
    write_file("b,a\n5,6\n", "parts/part-3.csv")
    with pytest.raises(FileError, match=r"part-3\.csv has the columns \['b', 'a'\]"):
        backend.read_rows(directory)
    write_file("a,b\n7,8\n", "parts/more/part-1.csv")
    with pytest.raises(FileError, match="has subdirectories"):
        backend.read_rows(directory)


@pytest.mark.parametrize(("age", "expected_ages"), [("4.5", [3.0, 4.5]), ('"NA"', ["3", "NA"])])
def test_reads_json_lines(backend, write_file, age, expected_ages):
    lines = '{"on":"2024-01-02","age":3,"s":{"y":1,"x":"p"}}\n\n{"age":' + age + "}\n"
    assert backend.read_rows(write_file(lines, "table.jsonl")) == (
        ["on", "age", "s"],
        [["2024-01-02", expected_ages[0], {"x": "p", "y": 1}], [None, expected_ages[1], None]],
    )


@pytest.mark.parametrize("line", [b'{"a":', b'{"a":"caf\xe9"}'])
def test_malformed_json_error_has_line_number(backend, write_file, line):
    with pytest.raises(FileError, match=r"table\.jsonl, line 1001: "):
        backend.read_rows(write_file(b'{"a":"x"}\n' * 1000 + line, "table.jsonl"))


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("table.csv", None, {}, "table.csv does not exist"),
        ("table.csv", "", {}, "is empty"),
        ("table.parquet", "a,b\n1,2\n3,4\n", {}, "table.parquet.*--format"),
        ("table.csv.gz", gzip.compress(b"a,b\n" * 99)[:-12], {}, "complete"),
        ("table.xlsx", "PK", {}, "table.xlsx cannot be read as a workbook"),
        ("table.csv", "a\n", {"format": "nonsense"}, "'nonsense'"),
    ],
)
def test_invalid_input_raises_one_line_error(
    backend, write_file, tmp_path, name, content, options, message
):
    with pytest.raises(FileError, match=message) as error_info:
        backend.read_rows(
            tmp_path / name if content is None else write_file(content, name), **options
        )
    assert "\n" not in str(error_info.value)


def test_reads_partitioned_parquet(backend, tmp_path):
    pq.write_to_dataset(pa.table({"a": [1, 2], "p": ["x", "y"]}), tmp_path / "t", ["p"])
    assert sorted(backend.read_rows(tmp_path / "t")[1]) == [[1, "x"], [2, "y"]]


def test_only_delimited_files_are_untyped(write_file):
    assert read_table(str(write_file("a\n1\n")), ReadOptions())[1] is True
    assert read_table(str(write_file('{"a":1}', "t.json")), ReadOptions())[1] is False


def test_spark_reads_orc_catalog_tables_and_globs(spark, spark_backend, write_file, tmp_path):
    spark.range(2).write.orc(str(tmp_path / "orc"))
    spark.range(2).createOrReplaceTempView("two_rows")
    assert sorted(spark_backend.read_rows(tmp_path / "orc")[1]) == [[0], [1]]
    assert spark_backend.read_rows("two_rows", format="table") == (["id"], [[0], [1]])
    with pytest.raises(FileError, match="`no_such` does not exist"):
        spark_backend.read_rows("no_such", format="table")
    write_file("a\nx\n", "1.csv")
    assert spark_backend.read_rows(f"file://{tmp_path}/*.csv") == (["a"], [["x"]])


@pytest.mark.parametrize("name", ["_table.csv", "12:30.csv"])
def test_spark_rejects_unsupported_file_names(spark_backend, write_file, name):
    with pytest.raises(FileError, match=f"Rename .*{name}"):
        spark_backend.read_rows(write_file("a\nx\n", name))


def test_local_io_imports_neither_pandas_nor_pyspark(write_file, tmp_path, pytestconfig):
    paths = [write_file('Title\n\na;b\n"=x\ny";2\n'), write_file("a,b\n,\n1,2\n", "plain.csv")]
    paths.append(write_file('{"a":"2024-01-02"}', "t.jsonl"))
    script = """
import sys
from sparkclust.io import local, options, output_directory
for path in sys.argv[1:]:
    for format in ("csv", "parquet"):
        with output_directory.OutputDirectory(path + "-out", inputs=[path], overwrite=True) as out:
            table, _ = local.read_table(path, options.ReadOptions())
            local.write_table(table, out.get_path(), format)
        local.read_table(path + "-out", options.ReadOptions())
print({"pandas", "pyspark"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script, *paths]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True) == "set()\n"
