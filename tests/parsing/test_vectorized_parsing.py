"""Vectorized parsing and sampled type inference of high-cardinality string columns.

Both must give the same results as the scalar parser applied to every string.
"""

import re
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkclust.data.string_array import LazyStringArray
from sparkclust.errors import DataError
from sparkclust.parsing import type_inference
from sparkclust.parsing.column_parser import ColumnParser
from sparkclust.parsing.digit_patterns import parse_numbers_by_pattern, parse_timestamps_by_pattern
from tests.tables import fit_column_encoder

RNG = np.random.default_rng(0)
AMOUNTS = (RNG.integers(-50_000, 5_000_000, 9000) / 100).tolist()
CODES = [*map(str, RNG.integers(10_000, 99_999, 9000))]
TIMESTAMPS = [
    datetime(2024, 1, 1) + timedelta(seconds=int(seconds))
    for seconds in RNG.integers(0, 10**6, 9000)
]

NUMBER_STRINGS = (
    st.floats().map(repr)
    | st.from_regex(r"-?[0-9]{1,25}([.,][0-9]{0,25})?([eE][-+]?[0-9]{1,3})?\n?", fullmatch=True)
    | st.text("019-+.,e_ $١", max_size=6)
    | st.sampled_from(
        ["NA", "-inf", "-nan", "0x1p3", "1e999", "5.", "9" * 400, "0." + "0" * 400 + "1", None]
    )
)
DATETIMES = st.datetimes(datetime(1850, 1, 1), datetime(2150, 1, 1))
TIMESTAMP_STRINGS = (
    st.builds(datetime.isoformat, DATETIMES, st.sampled_from(" T"))
    | st.builds("{:%Y-%m-%dT%H:%M:%S}{}".format, DATETIMES, st.sampled_from(["Z", ".5Z", "+02:00"]))
    | st.builds("{:%Y-%m-%d}".format, DATETIMES)
    | st.sampled_from(["2023-02-30", "2023-01-01 24:00:00", "2016-12-31 23:59:60", "?", None])
)

# Inputs of `fill_templates`.
NUMBER_TEMPLATES = st.from_regex(
    r"[-+(−]?[$€]? ?(#{0,3}[.,' \u202f]){0,3}[#１²]{0,6}([eE]-?#)? ?[%€]?[)-]?", fullmatch=True
)
TIMESTAMP_TEMPLATES = st.builds(
    "{}{}{}{}{}".format,
    st.sampled_from(
        ["20##-0#-1#", "1#/0#/20##", "#/#/##", "0#.0#.####", "Fri,\xa0# Mar 19##", "May 2#, 2###"]
    ),
    st.sampled_from([" ", "T", ", ", "\xa0"]),
    st.from_regex(r"[12#]?#:[5#]#(:[5#]#(\.#{0,8})?|\.#)?", fullmatch=True),
    st.sampled_from(["", "", " PM", "am", "\u202fAM"]),
    st.sampled_from(["", "", "Z", " UTC", "+0#:30", " -0#00", " x"]),
)


def fill_templates(templates, seed):
    """Return 25 strings per template, with each # replaced by a random digit."""
    rng, digits = np.random.default_rng(seed), [*"001123456789"]
    return [re.sub("#", lambda _: rng.choice(digits), template) for template in templates * 25]


def make_amount_strings(unparsable_interval):
    """Format `AMOUNTS`, making one string in every `unparsable_interval` unparsable."""
    return [
        f"{amount}" if index % unparsable_interval else f"ask {index}"
        for index, amount in enumerate(AMOUNTS)
    ]


def assert_matches_scalar_parser(parser, strings):
    sliced = pa.array(["12345", *strings], pa.large_string())[1:]
    numbers, unparsable_indices = parser.parse_dictionary(LazyStringArray(sliced))
    expected = [parser.parse_number(string) for string in strings]
    np.testing.assert_array_equal(numbers, np.array(expected, float))
    expected_indices = [index for index, number in enumerate(expected) if number is None]
    assert unparsable_indices.tolist() == expected_indices


@given(st.lists(NUMBER_STRINGS, min_size=1), st.sampled_from(".,"))
def test_numbers_match_scalar_parser(strings, decimal_mark):
    assert_matches_scalar_parser(ColumnParser("x", "number", decimal_mark), strings)


@given(st.lists(TIMESTAMP_STRINGS, min_size=1))
def test_timestamps_match_scalar_parser(strings):
    assert_matches_scalar_parser(ColumnParser("x", "time"), strings)


@given(
    st.lists(NUMBER_TEMPLATES, min_size=1, max_size=4), st.sampled_from(".,"), st.integers(0, 99)
)
def test_numbers_with_shared_digit_patterns_match_scalar_parser(templates, decimal_mark, seed):
    parser = ColumnParser("x", "number", decimal_mark)
    assert_matches_scalar_parser(parser, [*fill_templates(templates, seed), None])


@given(
    st.lists(TIMESTAMP_TEMPLATES, min_size=1, max_size=4),
    st.sampled_from(["dmy", "mdy"]),
    st.integers(0, 99),
)
def test_timestamps_with_shared_digit_patterns_match_scalar_parser(templates, date_order, seed):
    parser = ColumnParser("x", "time", date_order=date_order)
    assert_matches_scalar_parser(parser, [*fill_templates(templates, seed), None])


@pytest.mark.parametrize(
    ("string", "decimal_mark", "expected"),
    [
        ("$1,204.50", ".", 1204.5),
        ("(0.07)", ".", -0.07),
        ("1.204,50\xa0€", ",", 1204.5),
        ("1,125", ".", 1125),
        ("0,125", ".", 0.125),
        ("12.5%", ".", 12.5),
    ],
)
def test_parses_numbers_by_pattern(string, decimal_mark, expected):
    parse_scalar = ColumnParser("x", "number", decimal_mark).parse_number
    numbers = parse_numbers_by_pattern(pa.array([string] * 30), parse_scalar)
    assert numbers.tolist() == [expected] * 30


@pytest.mark.parametrize(
    ("string", "expected_seconds"),
    [
        ("02/01/1970 0:01", 86460),
        ("2 Jan 1970 12:00:07 AM", 86407),
        ("Jan 1, 1970 12:30\u202fpm", 45000),
        ("1/1/1970 2:00 PMZ", 50400),
        ("1970-01-01T23:00:00.25+01:00", 79200.25),
    ],
)
def test_parses_timestamps_by_pattern(string, expected_seconds):
    parse_scalar = ColumnParser("x", "time", date_order="dmy").parse_number
    seconds = parse_timestamps_by_pattern(pa.array([string] * 30), parse_scalar)
    assert seconds.tolist() == [expected_seconds] * 30


def test_ambiguous_date_error_quotes_original_string():
    strings = LazyStringArray(pa.array(["03/04/2024 17:45"] * 30))
    with pytest.raises(DataError, match="'03/04/2024 17:45' in column 'x'"):
        ColumnParser("x", "time").parse_dictionary(strings)


@pytest.mark.parametrize(
    ("unambiguous_date", "expected_order"), [("1/13/2024 9:00", "mdy"), ("13/1/2024 9:00", "dmy")]
)
def test_single_unambiguous_date_determines_date_order(unambiguous_date, expected_order):
    strings = [f"{timestamp:%d/%m/%Y %H:%M:%S}" for timestamp in TIMESTAMPS]
    encoder = fit_column_encoder([*strings, unambiguous_date], untyped=True)
    assert encoder.parser.date_order == expected_order


@pytest.mark.parametrize(
    ("strings", "untyped", "expected_kind"),
    [
        ([*map(str, AMOUNTS), "", None, "NA", "n/a"], True, "number"),
        ([f" {amount:.2f}".replace(".", ",") for amount in AMOUNTS], True, "number"),
        ([f"${amount:,.2f}" for amount in AMOUNTS], False, "number"),
        (make_amount_strings(unparsable_interval=30), True, "number"),
        (make_amount_strings(unparsable_interval=12), True, "text"),
        ([*CODES, "-1", "00501"], True, "text"),
        ([*CODES, "5,125"], True, "number"),
        ([f"{timestamp:%d.%m.%Y %H:%M:%S}" for timestamp in TIMESTAMPS] + ["?"], False, "time"),
        (
            [
                f"{timestamp:day %j, %X}" if index % 12 else f"{timestamp}"
                for index, timestamp in enumerate(TIMESTAMPS)
            ],
            True,
            "text",
        ),
        (CODES, False, "number"),
        (CODES + CODES[:1] * 9000, False, "text"),
        (CODES * 3 + ["NA"], False, "number"),
    ],
)
def test_sampled_inference_matches_full_inference(monkeypatch, strings, untyped, expected_kind):
    encoder = fit_column_encoder(strings, untyped, input_cols=["x"])
    assert encoder.parser.kind == expected_kind
    monkeypatch.setattr(type_inference, "_SAMPLE_SIZE", len(strings))
    assert encoder == fit_column_encoder(strings, untyped, input_cols=["x"])
