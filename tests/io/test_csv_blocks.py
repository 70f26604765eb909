"""CSV decoding does not depend on the boundaries of blocks, Spark's batches or Spark's splits."""

import csv
import io
import random

import pytest

from sparkclust.data.dataset import ScanRequest, scan_and_reduce
from sparkclust.errors import FileError
from sparkclust.io.csv.arrow_reader import decode_file, open_delimited
from sparkclust.io.csv.dialect import detect_first_dialect
from sparkclust.io.options import ReadOptions
from sparkclust.io.text import transcode_blocks

# More lines than dialect detection reads, so that later lines arrive in blocks of their own.
HEAD_ROWS = [[f"k{index % 7}", f"v{index % 3}"] for index in range(510)]


def format_head(separator=",", terminator="\n"):
    return "".join(separator.join(row) + terminator for row in [["a", "b"], *HEAD_ROWS])


def decode_rows(content, block_size, columns=("a", "b"), separator=","):
    options = ReadOptions(separator=separator)
    head = iter(format_head(separator).splitlines(keepends=True))
    dialect = detect_first_dialect("t.csv", [("t.csv", head)], options, separator)
    stream = io.BytesIO(content.encode(errors="surrogateescape"))
    blocks = transcode_blocks(stream, "t.csv", "utf-8", block_size)
    batches = decode_file(blocks, "t.csv", options, dialect, columns)
    return [list(row.values()) for batch in batches for row in batch.to_pylist()]


@pytest.mark.parametrize("seed", range(20))
def test_random_rows_match_csv_module(seed):
    rng = random.Random(seed)
    values = ["", " ", "x", "é", '"', "p,q", "\ufeffx", "\x1c\x85\u2028"] * 4 + ["1\n2", "1\r\n"]
    terminator = rng.choice(["\n", "\r\n"])
    rows = [rng.choices(values, k=2) for _ in range(30)]
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator=terminator).writerows(rows)
    content = format_head(terminator=terminator) + buffer.getvalue()
    expected = HEAD_ROWS + [[a or None, b or None] for a, b in rows if (a + b).strip(" ")]
    assert decode_rows(content, rng.randint(1, 30)) == expected
    assert decode_rows(content, rng.randint(1, 30), ["b"]) == [[b] for _, b in expected]


@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("line", "message"),
    [("1", "expected 2 fields"), ('1,"2', "a quote"), ("1,\udce9", "byte 0xe9"), ("\0,", "byte")],
)
def test_error_in_later_block_has_line_number(terminator, line, message):
    lines = ["x,y", "", " ", "x,y", "x,y", line, "x,y", ""]
    with pytest.raises(FileError, match=f"line 517: {message}"):
        decode_rows(format_head(terminator=terminator) + terminator.join(lines), 4)


def test_quoted_tab_in_earlier_block_resolves_open_quote():
    content = format_head("\t") + '"p\tq"\tx\nx\t"1\n2\t3"\n'
    assert decode_rows(content, 1, separator="\t")[-2:] == [["p\tq", "x"], ["x", "1\n2\t3"]]


def test_iterates_repeatedly_and_warns_once(write_file, caplog):
    path = str(write_file(format_head() + "a,b\nx,y\n"))
    files = open_delimited(path, [path], ReadOptions(), ",")
    for columns in (None, ["b"], []):
        batches = list(files.iter_batches(columns))
        assert sum(map(len, batches)) == len(HEAD_ROWS) + 1
        assert batches[0].schema.names == (["a", "b"] if columns is None else columns)
    assert caplog.text.count("line 512 is excluded as a repeated header") == 1


@pytest.fixture
def small_splits(spark):
    settings = {
        "spark.sql.files.maxPartitionBytes": "2500",
        "spark.sql.files.openCostInBytes": "0",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
    }
    previous_settings = {key: spark.conf.get(key) for key in settings}
    for key, value in settings.items():
        spark.conf.set(key, value)
    yield
    for key, value in previous_settings.items():
        spark.conf.set(key, value)


def read_input(session, path, **options):
    from sparkclust.backends.spark.files.dataframes import read_dataframe

    return read_dataframe(session, str(path), ReadOptions(**options))


def scan_column(spark_input, name, fraction=1.0):
    from sparkclust.backends.spark.dataset import SparkDataset

    def list_values(batch):
        column = batch.columns[name]
        return [column.dictionary[index] for index in column.indices]

    request = ScanRequest([name], list_values, fraction)
    return scan_and_reduce(SparkDataset(*spark_input), request, list.__add__, "test", 1000)


def test_spark_scan_splits_files_with_title_and_footer(spark, small_splits, write_file):
    title = "Survey of customers\n\n"
    write_file(title + 'a,b\r\n\r\n \n,\n"x, ""y""",é\r\n,z', "parts/1.csv")
    footer = "\nSource: the annual survey of all customers\n"
    directory = write_file(title + format_head() + footer, "parts/2.csv").parent
    expected = [['x, "y"', "é"], [None, "z"], *HEAD_ROWS]
    spark_input = read_input(spark, directory)
    assert spark_input.file_scan.task_count > 1
    assert spark_input.file_scan.count() == len(expected)
    assert sorted(map(list, spark_input.df.collect()), key=str) == sorted(expected, key=str)
    assert sorted(scan_column(spark_input, "b")) == sorted(b for _, b in expected)
    assert 60 < len(scan_column(spark_input, "b", 0.2)) < 150


def test_spark_head_excludes_blank_rows(spark, write_file):
    scan = read_input(spark, write_file("a,b\n\n,\n1,x\n2,y\n3,z\n")).file_scan
    assert scan.read_head(2).to_pydict() == {"a": ["1", "2"], "b": ["x", "y"]}


def test_spark_keeps_data_row_equal_to_header(spark, write_file):
    df = read_input(spark, write_file("a,b\nx,y\na,b\n"), extra_rows="keep").df
    assert list(map(list, df.collect())) == [["x", "y"], ["a", "b"]]
