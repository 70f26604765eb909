"""Both backends share dialect detection, so these cases run only on the local backend."""

import pytest

from sparkclust.errors import FileError, SettingError
from sparkclust.io.options import ReadOptions

BASE_CSV = "name,city,plan\nAna,Oslo,basic\nBo,Rome,plus\n"
EXPECTED_TABLE = (["name", "city", "plan"], [["Ana", "Oslo", "basic"], ["Bo", "Rome", "plus"]])
DIALECT_VARIANTS = {
    "tabs": BASE_CSV.replace(",", "\t"),
    "pipes": BASE_CSV.replace(",", "|"),
    "sep line": "sep=;\r\n" + BASE_CSV.replace(",", ";"),
    "bom": "\ufeff" + BASE_CSV,
    "cr": BASE_CSV.replace("\n", "\r"),
    "cr cr lf": BASE_CSV.replace("\n", "\r\r\n"),
    "title": "Customers\n" + BASE_CSV,
    "padded title": "Customers,,\n,,\n" + BASE_CSV,
    "title with a comma": "Customers, 2024\n\n" + BASE_CSV.replace(",", ";"),
    "empty rows": "\n\n" + BASE_CSV.replace("\nBo", '\n\n,,\n \n,,,,\n"","",""\nBo'),
    "trailing separators": BASE_CSV.replace("\n", ",\n"),
    "trailing in the header": BASE_CSV.replace("plan", "plan,"),
    "trailing in the rows": BASE_CSV.replace("basic", "basic,").replace("plus", "plus,"),
    "padded names": BASE_CSV.replace("city", " city\t"),
}


@pytest.mark.parametrize("variant", DIALECT_VARIANTS)
def test_dialect_variants_parse_to_same_table(local_backend, write_file, variant):
    assert local_backend.read_rows(write_file(DIALECT_VARIANTS[variant])) == EXPECTED_TABLE


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("city\nNew York\nRome\nOslo\n", ["city"], [["New York"], ["Rome"], ["Oslo"]]),
        ("tags\na;b\nc\nd\n", ["tags"], [["a;b"], ["c"], ["d"]]),
        ("a;b,c\n1,5;2\n3;4\n", ["a", "b,c"], [["1,5", "2"], ["3", "4"]]),
        (",b\n0,x\n", ["c1", "b"], [["0", "x"]]),
        ("a,A,,a_2,a\n1,2,3,4,5\n", ["a", "A_3", "c3", "a_2", "a_4"], [list("12345")]),
        ("a,b,c\n#x,,\n1,2,3\n", list("abc"), [["#x", None, None], list("123")]),
        ("a,b\n", ["a", "b"], []),
    ],
)
def test_parses_edge_case_tables(local_backend, write_file, content, names, rows):
    assert local_backend.read_rows(write_file(content)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7,8\n9,10,11\n", "line 1 fills 2 of 3 columns"),
        ("name\nSmith, J\nDoe, A\n", "--skip-rows 1 .* --separator"),
        ("Made on,Monday\n" + BASE_CSV, "--skip-rows 1"),
        ("a,b,c\n1,2,3\nSmith, J,x,\n4,5,6\n", "line 3: expected 3 fields .* found 4"),
        ("a;b\n1,5;2\n3,5;4;5\n", "line 3: expected 2 fields separated by ';'"),
        ("\n,,\n", "is empty"),
    ],
)
def test_rejects_ambiguous_header_or_ragged_rows(local_backend, write_file, content, message):
    with pytest.raises(FileError, match=message):
        local_backend.read_rows(write_file(content))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Customers\n" + BASE_CSV, "line 2 is read as the header"),
        ("x,y\nx,z\nw,y\n", "--no-header"),
        ("Who,,,Price,\na,b,c,d,e\n1,2,3,4,5\n", "--skip-rows 1"),
    ],
)
def test_warns_about_uncertain_header(local_backend, write_file, caplog, content, warning):
    local_backend.read_rows(write_file(content))
    assert warning in caplog.text


def test_options_override_detection(local_backend, write_file):
    path = write_file('A "title\n\nx:y\nz:w\n')
    assert local_backend.read_rows(path, skip_rows=2, separator=":", header=False) == (
        ["c1", "c2"],
        [["x", "y"], ["z", "w"]],
    )


@pytest.mark.parametrize("option", [{"separator": ";;"}, {"skip_rows": -1}, {"encoding": "hex"}])
def test_rejects_invalid_read_options(option):
    with pytest.raises(SettingError, match="expected"):
        ReadOptions(**option)
