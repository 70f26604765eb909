"""Units, log timestamps, times of day, durations and two-digit years in string columns."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkclust.errors import SettingError
from sparkclust.io.csv.formula_escaping import escape_formula
from sparkclust.parsing.column_parser import ColumnParser
from sparkclust.parsing.digit_patterns import (
    parse_durations_by_pattern,
    parse_numbers_by_pattern,
    parse_timestamps_by_pattern,
)
from sparkclust.parsing.durations import MINUTES_AND_SECONDS
from sparkclust.persistence.format import deserialize_model, serialize_model
from sparkclust.preprocessing.column_encoder import OTHER
from tests.parsing.test_vectorized_parsing import assert_matches_scalar_parser, fill_templates
from tests.tables import fit_column_encoder, fit_local, get_model_state

RNG = np.random.default_rng(0)
AMOUNTS = (RNG.integers(-5000, 50_000, 300) / 100).tolist()
SECONDS = RNG.integers(86_400, size=300).tolist()
TIMESTAMPS = [
    datetime(2024, 2, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    for seconds in RNG.integers(40 * 86_400, size=300).tolist()
]


def make_dates(first_year, last_year):
    years = range(first_year, last_year + 1)
    return [date(year, month, 13 + month) for year in years for month in (1, 6, 12)]


def parse_strings(parser, strings):
    return [parser.parse_number(string) for string in strings]


@pytest.mark.parametrize(
    ("name", "first_year", "last_year"),
    [
        ("x", 1940, 2004),
        ("x", 1915, 2010),
        ("x", 1920, 1999),
        ("x", 1955, 1963),
        ("x", 2025, 2035),
        ("x", 1998, 2045),
        ("x", 1928, 2027),
        ("DateOfBirth", 1930, 1945),
        ("maturity_date", 2040, 2070),
    ],
)
def test_infers_century_from_column_and_saves_it(name, first_year, last_year):
    dates = make_dates(first_year, last_year)
    strings = [f"{day:%m/%d/%y}" for day in dates]
    expected = [(day - date(1970, 1, 1)).total_seconds() for day in dates]
    edges = []
    for values in (strings, dates, [*map(str, dates)]):
        state = get_model_state(fit_local(pa.table({name: values}), untyped=True, k=1))
        feature = deserialize_model(serialize_model(state)).encoder.features[0]
        assert parse_strings(feature.parser, strings) == expected
        edges.append(feature.edges)
    assert edges[0] == edges[1] == edges[2]


@pytest.mark.parametrize(
    "template", ["{} USD", "USD {}", "{}kg", "{} min", "{} m²", "{} km/h", "{} °C", "R$ {}"]
)
def test_constant_unit_is_interchangeable_with_bare_numbers(template):
    strings = [*map(template.format, AMOUNTS)]
    unit_encoder, bare_encoder = fit_column_encoder(strings), fit_column_encoder(AMOUNTS)
    assert unit_encoder.edges == bare_encoder.edges
    for parser in (unit_encoder.parser, bare_encoder.parser):
        assert parse_strings(parser, strings) == parse_strings(parser, map(str, AMOUNTS)) == AMOUNTS
        numbers = parse_numbers_by_pattern(
            pa.array([template.format(12.5)] * 30), parser.parse_number
        )
        assert numbers.tolist() == [12.5] * 30


def test_other_unit_is_unparsable():
    dollars = fit_column_encoder([f"${amount}" for amount in AMOUNTS]).parser
    assert parse_strings(dollars, ["5 USD", "€5", "5 EUR", "5%"]) == [5, None, None, None]
    minutes = fit_column_encoder([f"{amount} min" for amount in AMOUNTS]).parser
    assert parse_strings(minutes, ["5 Minutes", "5 h"]) == [5, None]
    assert fit_column_encoder([*map(str, AMOUNTS), "2 hours"]).encode_value("2 hours") == OTHER
    mixed = [f"{amount} {unit}" for amount in range(20) for unit in ("kg", "lb")]
    assert fit_column_encoder(mixed * 3).parser.kind == "text"


@pytest.mark.parametrize("string", ["5k", "5m", "5 million", "5 or more", "5th", "5 Mar", "SKU 5"])
def test_multipliers_and_codes_are_not_units(string):
    assert ColumnParser("x", "number").parse_number(string) is None


def test_few_values_with_unit_are_labelled_with_it():
    encoder = fit_column_encoder(["36 months", "60 months"] * 20)
    assert encoder.values == ("36 months", "60 months")
    assert encoder.encode_value(60) == encoder.encode_value("60.0") == encoder.encode_value("60 mo")
    assert fit_column_encoder(["3G", "4G", "5G"] * 20).values == ("3G", "4G", "5G")


@pytest.mark.parametrize(
    ("offset_hours", "template"),
    [
        (0, "{:%a %b %d %H:%M:%S %Y}"),
        (0, "{0:%a %b} {0.day:2} {0:%H:%M:%S} UTC {0.year}"),
        (-7, "[{:%d/%b/%Y:%H:%M:%S %z}]"),
        (1, "{:%Y/%m/%d %I:%M:%S %p} GMT+1"),
        (5.5, "{:%Y/%m/%d %I:%M:%S %p} GMT+5:30"),
        (-5, "{:%Y/%m/%d %I:%M:%S %p} EST"),
        (-3, "{:%a %b %d %Y %H:%M:%S} GMT-0300 (Brasilia Standard Time)"),
        (0, "{:%Y-%m-%d %H:%M:%S},000"),
    ],
)
def test_parses_log_timestamps(offset_hours, template):
    zone = timezone(timedelta(hours=offset_hours))
    strings = [template.format(timestamp.astimezone(zone)) for timestamp in TIMESTAMPS]
    parser = fit_column_encoder(strings).parser
    expected = [timestamp.timestamp() for timestamp in TIMESTAMPS]
    assert parse_strings(parser, strings) == expected
    seconds = parse_timestamps_by_pattern(pa.array(strings[:1] * 30), parser.parse_number)
    assert seconds.tolist() == expected[:1] * 30


def test_syslog_timestamps_are_not_comparable_with_dates():
    strings = [f"{each:%b} {each.day:2} {each:%H:%M:%S}" for each in TIMESTAMPS]
    parser = fit_column_encoder(strings).parser
    expected = [(timestamp - TIMESTAMPS[0]).total_seconds() for timestamp in TIMESTAMPS]
    seconds = parse_strings(parser, strings)
    assert [each - seconds[0] for each in seconds] == expected
    assert parser.parse_number("2024-03-05 17:28:35") is None
    assert ColumnParser("x", "time").parse_number(strings[0]) is None


@pytest.mark.parametrize(
    ("expected_kind", "format_seconds"),
    [
        ("time_of_day", lambda s: f"{datetime.fromtimestamp(s, UTC):%H:%M:%S}"),
        ("time_of_day", lambda s: f"{datetime.fromtimestamp(s, UTC):%I:%M:%S %p}"),
        ("duration", lambda s: f"{s // 3600}h {s // 60 % 60}m {s % 60}s"),
        ("duration", lambda s: f"PT{s // 60}M{s % 60}S"),
        ("duration", lambda s: f"0 days {timedelta(seconds=s)}"),
        ("duration", lambda s: f"{s // 60}:{s % 60:02}"),
        ("duration", lambda s: f"{s} sec" if s % 30 else f"{s / 60} minutes"),
    ],
)
def test_parses_times_of_day_and_durations(expected_kind, format_seconds):
    strings = [*map(format_seconds, SECONDS)]
    parser = fit_column_encoder([*strings, "n/a", "skipped"]).parser
    assert parser.kind == expected_kind
    assert parse_strings(parser, strings) == SECONDS
    assert parse_strings(parser, map(parser.format_value, SECONDS)) == SECONDS
    assert parser.parse_number("90") is parser.parse_number(90) is None
    is_duration = expected_kind == "duration"
    parse_by_pattern = parse_durations_by_pattern if is_duration else parse_timestamps_by_pattern
    seconds = parse_by_pattern(pa.array(strings[:1] * 100), parser.parse_number)
    assert seconds.tolist() == SECONDS[:1] * 100


@given(st.timedeltas(timedelta(days=-999), timedelta(days=999)))
def test_parses_python_timedelta_strings(duration):
    parser = ColumnParser("x", "duration")
    assert parser.parse_number(escape_formula(str(duration))) == duration.total_seconds()


@pytest.mark.parametrize(
    ("parser", "templates"),
    [
        (
            ColumnParser("x", "duration", unit=MINUTES_AND_SECONDS),
            ["#:##:##.#######", "-# days +##:##:##", "#.#h ##m", "P#DT#,#S", "##:##", "#.#### ms"],
        ),
        (ColumnParser("x", "time_of_day"), ["##:##", "#:##:##.## p.m.", "1#:##am", "#:##:##,#"]),
        (ColumnParser("x", "time_of_year"), ["Feb 2# ##:##:##", "Mar  # 1#:##:##.###"]),
        (ColumnParser("x", "number", unit="m2"), ["## m#", "#.# m²", "## EUR", "#e# m2"]),
        (ColumnParser("x", "number"), ["## m#", "'-$#.##", "EUR #,##", "#e#€", "#.#E-# sec"]),
    ],
)
def test_vectorized_parsing_matches_scalar_parser(parser, templates):
    assert_matches_scalar_parser(parser, [*fill_templates(templates * 6, 0), None, "NA"])


@pytest.mark.parametrize(
    ("format_index", "expected_labels"),
    [
        ("{} kg".format, ("under 10 kg", "10 to 19 kg", "20 kg or more")),
        (lambda i: f"{9 + i // 6}:{i % 6}0", ("before 10:40", "10:40 to 12:19", "12:20 or later")),
        (lambda i: f"{i // 6}:{i % 6}0:00", ("under 1h 40m", "1h 40m to 3h 19m", "3h 20m or more")),
        (
            lambda i: f"Mar {i + 1} 00:00:00",
            ("before Mar 11 00:00", "Mar 11 00:00 to Mar 21 00:00", "Mar 21 00:00 or later"),
        ),
    ],
)
def test_bin_labels(format_index, expected_labels):
    strings = [*map(format_index, range(30))] * 2
    assert fit_column_encoder(strings, num_bins=3).values == expected_labels


def test_duration_bin_edges_require_units():
    strings = [f"{minutes // 60}h {minutes % 60}m" for minutes in range(200)]
    assert fit_column_encoder(strings, bin_edges={"x": ["30m", "2h"]}).edges == (1800, 7200)
    with pytest.raises(SettingError, match="durations"):
        fit_column_encoder(strings, bin_edges={"x": [30, 120]})


def test_parses_escaped_formulas():
    strings = [escape_formula(f"{'-' * (amount < 0)}${abs(amount)}") for amount in AMOUNTS]
    parser = fit_column_encoder(strings).parser
    assert parse_strings(parser, strings) == AMOUNTS
    assert parser.parse_category(escape_formula("--")) is None
    assert ColumnParser("x", "time").parse_number(escape_formula("\t1970-01-02")) == 86_400
