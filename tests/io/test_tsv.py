import csv
import io
import itertools

import pytest

UNQUOTED_ROWS = [
    ["red", "L", '"Big" is relative'],
    ["red", "S", '"unclosed'],
    ["blue", "M", "plain"],
    ["blue", "M", 'a pipe of 5"'],
    ['"first', 'second"', "x"],
    ["red", "S", '"'],
]


@pytest.mark.parametrize("leading_row_count", [0, 600])
def test_unquoted_field_may_start_with_quote(local_backend, write_file, leading_row_count):
    rows = [["red", "S", "fine"]] * leading_row_count + UNQUOTED_ROWS
    content = "".join("\t".join(row) + "\n" for row in [["a", "b", "c"], *rows])
    assert local_backend.read_rows(write_file(content, "table.tsv"))[1] == rows


def test_spark_reads_unquoted_field_that_starts_with_quote(spark_backend, write_file):
    content = "".join("\t".join(row) + "\n" for row in [["a", "b", "c"], *UNQUOTED_ROWS])
    assert spark_backend.read_rows(write_file(content, "table.tsv"))[1] == UNQUOTED_ROWS


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_round_trips_quoted_fields(local_backend, write_file, quoting):
    values = ["x", '"Big" is relative', "a\tb", "a\nb", "a\n\nb\nc", 'a"\n"b', "a\tb\nc"]
    rows = [list(row) for row in itertools.product(values, repeat=3)]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", quoting=quoting).writerows([["p", "q", "r"], *rows])
    assert local_backend.read_rows(write_file(buffer.getvalue(), "table.tsv"))[1] == rows
