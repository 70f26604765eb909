"""Header rows, totals and footers. Both backends share the rules, so most cases run locally."""

import random

import pytest

from sparkclust.errors import FileError, SettingError
from sparkclust.io.local import read_table
from sparkclust.io.options import ReadOptions

NAMES = ["region", "plan", "spend"]
LONG_ROW_COUNT = 700  # More than dialect detection reads.


def generate_rows(row_count=40, seed=0):
    generator = random.Random(seed)
    return [
        [
            generator.choice(["North", "South", "East"]),
            generator.choice(["basic", "plus"]),
            f"{generator.uniform(10, 99):.2f}",
        ]
        for _ in range(row_count)
    ]


def sum_spend(rows):
    return f"{sum(float(row[2]) for row in rows):.2f}"


def format_lines(*rows, separator=","):
    return "".join((row if isinstance(row, str) else separator.join(row)) + "\n" for row in rows)


def replace_blanks(rows):
    return [[value or None for value in row] for row in rows]


def read_labels(path):
    schema = read_table(str(path), ReadOptions())[0].schema
    return [(field.metadata or {}).get(b"label", b"").decode() for field in schema]


ROWS = generate_rows()
QUESTIONS = ["Where do you live?", "Which plan do you have?", "Monthly spend"]
IMPORT_IDS = [f'"{{""ImportId"":""QID{index}""}}"' for index in range(3)]


@pytest.mark.parametrize(
    ("subheader_rows", "expected_labels"),
    [
        ([QUESTIONS, IMPORT_IDS], QUESTIONS),
        ([QUESTIONS], QUESTIONS),
        ([",,EUR"], ["", "", "EUR"]),
        ([QUESTIONS, ",,$"], [*QUESTIONS[:2], "Monthly spend - $"]),
    ],
)
def test_subheader_rows_become_labels(
    local_backend, write_file, caplog, subheader_rows, expected_labels
):
    path = write_file(format_lines(NAMES, *subheader_rows, *ROWS))
    assert local_backend.read_rows(path) == (NAMES, ROWS)
    assert f"a header of {len(subheader_rows) + 1} rows" in caplog.text
    assert read_labels(path) == expected_labels


def test_descriptions_above_categories_become_labels(write_file):
    rows = [row[:2] for row in generate_rows(200)]
    assert read_labels(write_file(format_lines(NAMES[:2], QUESTIONS[:2], *rows))) == QUESTIONS[:2]


@pytest.mark.parametrize("has_last_question", [True, False])
def test_joins_surveymonkey_header_rows(local_backend, write_file, has_last_question):
    rows = [
        ["Id", "Owns", "", "", "Region"],
        ["", "Bike", "Car", "Boat", "Response"],
        *(
            [str(900 + i), "Bike" * (i % 2), "Car" * (i % 3 > 0), "Boat" * (i % 5 > 0), "NS"[i % 2]]
            for i in range(20)
        ),
    ]
    rows = [row[: 4 + has_last_question] for row in rows]
    names = ["Id", "Owns - Bike", "Owns - Car", "Owns - Boat", "Region"][: len(rows[0])]
    path = write_file(format_lines(*rows))
    assert local_backend.read_rows(path) == (names, replace_blanks(rows[2:]))


def test_reads_public_surveymonkey_export(local_backend, public_data_directory):
    path = public_data_directory / "surveys" / "star_wars.csv"
    names, rows = local_backend.read_rows(path, encoding="cp1252")
    assert (len(rows), names[-5]) == (1186, "Gender")
    assert names[16].endswith("unfamiliar with him/her. - Luke Skywalker")


@pytest.mark.parametrize("row", [["", "", "-"], ["West", "", "NA"], ["West", "trial", "refused"]])
def test_header_rows_option_overrides_detection(local_backend, write_file, row):
    path = write_file(format_lines(NAMES, row, *ROWS))
    assert local_backend.read_rows(path, header_rows=2) == (NAMES, ROWS)
    assert local_backend.read_rows(path, header_rows=1)[1] == replace_blanks([row, *ROWS])


@pytest.mark.parametrize("row", ["Ann,refused", ",-"])
def test_rejects_ambiguous_subheader(local_backend, write_file, row):
    path = write_file(format_lines("name,age", row, *(f"p{i},{20 + i}" for i in range(30))))
    with pytest.raises(FileError, match=r"line 2: .*--header-rows 2 .*--header-rows 1"):
        local_backend.read_rows(path)


@pytest.mark.parametrize("index", [0, 20, 40])
@pytest.mark.parametrize(
    "row",
    [
        ["North", "plus", ""],
        ["North", "plus", "refused"],
        ["West", "trial", "55"],
        ["", "", "55"],
        ["North", "", ""],
        ["NA", "NA", "NA"],
        ["Total", "plus", "55.10"],
        ["Total Wine", "basic", "12"],
        ["North", "plus", "99999"],
    ],
    ids=",".join,
)
def test_keeps_unusual_data_rows(local_backend, write_file, caplog, row, index):
    rows = [*ROWS[:index], row, *ROWS[index:]]
    assert local_backend.read_rows(write_file(format_lines(NAMES, *rows)))[1] == replace_blanks(
        rows
    )
    assert not caplog.text


def test_keeps_random_tables_intact(local_backend, write_file, caplog):
    generator = random.Random(0)
    for _ in range(150):
        rows = [
            [
                generator.choice(["Total", "Partial", "None"]),
                generator.choice(["a", "b", "b", ""]),
                *(str(generator.randint(-2, 3)) for _ in range(3)),
            ]
            for _ in range(generator.randint(30, 60))
        ]
        path = write_file(format_lines("cover,group,x,y,z", *rows))
        assert local_backend.read_rows(path)[1] == replace_blanks(rows)
    assert not caplog.text


@pytest.mark.parametrize("row_count", [6, LONG_ROW_COUNT])
@pytest.mark.parametrize(
    "ending",
    [
        "Total,,{sum}",
        ",,{sum}",
        "Summe,alle,{sum}",
        "\nGrand total:,,${sum}\n,,",
        "Total,,{sum}\nAverage,,{mean}",
        "Total,,{sum}\nSource: billing system,,",
        "Total,{count},",
        "\nSource: billing system\nConfidential",
        "({count} rows)",
    ],
)
def test_excludes_totals_and_footers(local_backend, write_file, caplog, ending, row_count):
    rows = generate_rows(row_count)
    total = sum_spend(rows)
    ending = ending.format(sum=total, mean=f"{float(total) / row_count:.2f}", count=row_count)
    assert local_backend.read_rows(write_file(format_lines(NAMES, *rows, ending))) == (NAMES, rows)
    assert "excluded as" in caplog.text


def test_excludes_totals_in_first_row(local_backend, write_file):
    path = write_file(format_lines(NAMES, f"Total,,{sum_spend(ROWS)}", *ROWS))
    assert local_backend.read_rows(path)[1] == ROWS


def test_excludes_unlabelled_totals_with_decimal_commas(local_backend, write_file):
    rows = [[str(index % 7), f"{index % 9}00,5"] for index in range(90)]
    path = write_file(format_lines("n;amount", *rows, "267;36.045,0", separator=";"))
    assert local_backend.read_rows(path)[1] == rows


def test_excludes_subtotals_and_keeps_customer_named_total(backend, write_file, caplog):
    groups = [generate_rows(size, seed=size) for size in (LONG_ROW_COUNT, 1, 3)]
    groups[0][600][0] = "Total"
    rows = [row for group in groups for row in group]
    lines = [line for group in groups for line in [*group, f"Subtotal,,{sum_spend(group)}"]]
    path = write_file(format_lines(NAMES, *lines, f"Grand Total,,{sum_spend(rows)}"))
    assert backend.read_rows(path) == (NAMES, rows)
    assert "lines 702, 704, 708, 709 are excluded as totals" in caplog.text


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        (["Total", "", "55"], "totals"),
        (["Total", "all", "9000"], "totals"),
        (["Summe", "", "9000"], "totals"),
        (["Exported on Monday", "", ""], "a footer"),
    ],
)
def test_extra_rows_option_resolves_ambiguous_row(local_backend, write_file, row, kind):
    path = write_file(format_lines(NAMES, *ROWS, row))
    with pytest.raises(FileError, match=f"line 42: '{row[0]}.* may be {kind} .*--extra-rows"):
        local_backend.read_rows(path)
    assert local_backend.read_rows(path, extra_rows="drop")[1] == ROWS
    expected = replace_blanks([*ROWS, row])
    assert local_backend.read_rows(path, extra_rows="keep-ambiguous")[1] == expected


def test_extra_rows_keep_reads_clear_totals_as_data(local_backend, write_file):
    path = write_file(format_lines(NAMES, *ROWS, f"Total,,{sum_spend(ROWS)}"))
    assert len(local_backend.read_rows(path, extra_rows="keep")[1]) == len(ROWS) + 1


def test_distinguishes_footer_from_rows_with_only_an_identifier(local_backend, write_file):
    rows = [[f"R_{index}", *(["", ""] if index % 3 == 0 else ["yes", "no"])] for index in range(31)]
    for ending in ("", "\nExported by the survey tool,,"):
        path = write_file(format_lines("id,q1,q2", *rows, ending))
        assert local_backend.read_rows(path)[1] == replace_blanks(rows)


def test_truncated_last_row_is_not_a_footer(local_backend, write_file):
    with pytest.raises(FileError, match="line 42: expected 3 fields"):
        local_backend.read_rows(write_file(format_lines(NAMES, *ROWS, "Nor")))


@pytest.mark.parametrize("header", [[NAMES], ['\ufeff"region","plan","spend"'], [NAMES, ",,EUR"]])
@pytest.mark.parametrize("row_count", [20, LONG_ROW_COUNT])
def test_excludes_repeated_header(local_backend, write_file, caplog, header, row_count):
    rows = generate_rows(row_count)
    path = write_file(format_lines(*header, *rows, *header, *ROWS))
    assert local_backend.read_rows(path) == (NAMES, rows + ROWS)
    assert "excluded as a repeated header" in caplog.text


def test_columns_named_after_values_are_data(backend, write_file, caplog):
    names = ["home", "work", "bar"]
    rows = [
        [name if index >> bit & 1 else f"Not.{name}" for bit, name in enumerate(names)]
        for index in range(24)
    ]
    assert backend.read_rows(write_file(format_lines(names, *rows))) == (names, rows)
    assert not caplog.text


def test_part_files_share_subheader_and_have_their_own_totals(backend, write_file):
    write_file(format_lines(NAMES, ",,EUR", *ROWS, f",,{sum_spend(ROWS)}"), "parts/1.csv")
    write_file(format_lines(NAMES, ",,EUR", ROWS[0]), "parts/2.csv")
    directory = write_file(format_lines(NAMES, ROWS[1]), "parts/3.csv").parent
    assert sorted(backend.read_rows(directory)[1]) == sorted([*ROWS, *ROWS[:2]])


def test_spark_keeps_labels_as_field_metadata(spark_backend, write_file):
    path = write_file(format_lines(NAMES, QUESTIONS, IMPORT_IDS, *ROWS))
    schema = spark_backend.read_dataframe(path).schema
    assert [field.metadata["label"] for field in schema] == QUESTIONS


def test_spark_finds_repeated_header_and_ambiguous_last_row(spark_backend, write_file):
    path = write_file(format_lines(NAMES, *ROWS, NAMES, *ROWS))
    assert spark_backend.read_rows(path)[1] == ROWS + ROWS
    with pytest.raises(FileError, match="line 42: 'Summe, 9000' may be totals"):
        spark_backend.read_rows(write_file(format_lines(NAMES, *ROWS, "Summe,,9000", ""), "b.csv"))


@pytest.mark.parametrize(
    "options", [{"header_rows": 0}, {"header_rows": 2, "header": False}, {"extra_rows": "skip"}]
)
def test_rejects_invalid_row_options(options):
    with pytest.raises(SettingError, match="expected"):
        ReadOptions(**options)
