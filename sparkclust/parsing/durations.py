"""Parsing and formatting of durations and times of day, both as seconds."""

import re

from sparkclust.parsing.units import MICROSECONDS_BY_UNIT, normalize_unit

# The `unit` of a duration column that contains two-field values, such as 45:30.
MINUTES_AND_SECONDS = "m:ss"

# A comma before exactly three digits could be a thousands separator.
_AMOUNT = r"\d+(?:\.\d+|,(?!\d{3}\D)\d+)?"
_TERM = re.compile(rf"({_AMOUNT})\s*([a-z]+)\.?", re.ASCII)
_TERMS = re.compile(rf"{_TERM.pattern}(?:,?\s*(?:and )?{_TERM.pattern})*", re.ASCII)
_ISO_DURATION = re.compile(
    rf"p(?=.*\d)(?:(?P<y>{_AMOUNT})y)?(?:(?P<mo>{_AMOUNT})m)?(?:(?P<w>{_AMOUNT})w)?"
    rf"(?:(?P<d>{_AMOUNT})d)?"
    rf"(?:t(?:(?P<h>{_AMOUNT})h)?(?:(?P<min>{_AMOUNT})m)?(?:(?P<s>{_AMOUNT})s)?)?",
    re.ASCII,
)
_THREE_FIELDS = re.compile(
    r"(?:(?P<d>\d+) days?,? \+?)?(?P<h>\d+):(?P<min>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)", re.ASCII
)
_TWO_FIELDS = re.compile(r"(?P<min>\d+):(?P<s>[0-5]\d(?:\.\d+)?)", re.ASCII)
_TIME_OF_DAY = re.compile(
    r"(?P<h>\d\d?)(?::(?P<min>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?)?(?:\s?(?P<am_pm>[ap])\.?m\.?)?"
)
_MAX_DURATION_LENGTH = 100
_LABEL_UNITS = {"y": "y", "d": "d", "h": "h", "min": "m"}


def parse_duration(string: str, allow_two_fields: bool = True) -> float | None:
    """Parse 1:30:00, 1h 30m, PT1H30M or 0 days 01:30:00 as seconds. Return None on failure.

    With `allow_two_fields`, 45:30 is minutes and seconds.
    """
    if len(string) > _MAX_DURATION_LENGTH:
        return None
    sign = -1 if string.startswith("-") else 1
    string = string.removeprefix("-").lower()
    match = _THREE_FIELDS.fullmatch(string) or _ISO_DURATION.fullmatch(string)
    if match := match or (_TWO_FIELDS.fullmatch(string) if allow_two_fields else None):
        terms = [(amount, unit) for unit, amount in match.groupdict().items() if amount]
    elif _TERMS.fullmatch(string):
        terms = [
            (amount, "min" if unit == "m" else normalize_unit(unit))
            for amount, unit in _TERM.findall(string)
        ]
    else:
        return None
    if any(unit not in MICROSECONDS_BY_UNIT for _, unit in terms):
        return None
    first, *others = (_to_microseconds(*term) for term in terms)
    # In Python's "-1 day, 23:00:00", the sign applies to the days only.
    is_time_positive = ":" in string and "day" in string
    return (sign * first + (1 if is_time_positive else sign) * sum(others)) / 10**6


def has_two_fields(string: str) -> bool:
    """Return whether `string` has the form 45:30."""
    return bool(_TWO_FIELDS.fullmatch(string))


def parse_time_of_day(string: str) -> float | None:
    """Parse 17:28, 17:28:35 or 5:28 PM as seconds since midnight. Return None on failure."""
    match = _TIME_OF_DAY.fullmatch(string.lower())
    if not match or not (match["min"] or match["am_pm"]):
        return None
    hour = int(match["h"])
    if hour not in (range(1, 13) if match["am_pm"] else range(24)):
        return None
    if match["am_pm"]:
        hour = hour % 12 + (12 if match["am_pm"] == "p" else 0)
    terms = ((str(hour), "h"), (match["min"] or "0", "min"), (match["s"] or "0", "s"))
    return sum(_to_microseconds(*term) for term in terms) / 10**6


def _to_microseconds(amount: str, unit: str) -> int:
    """Convert the decimal string `amount` of `unit`, truncated to six decimal places."""
    whole, _, fraction = amount.replace(",", ".").partition(".")
    return int(whole + fraction[:6].ljust(6, "0")) * MICROSECONDS_BY_UNIT[unit] // 10**6


def format_duration(seconds: float) -> str:
    """Format `seconds` as in "1h 30m"."""
    remainder, terms = round(abs(seconds) * 10**6), []
    for unit, label in _LABEL_UNITS.items():
        amount, remainder = divmod(remainder, MICROSECONDS_BY_UNIT[unit])
        if amount:
            terms.append(f"{amount}{label}")
    if remainder or not terms:
        terms.append(f"{remainder // 10**6}{_format_fraction(remainder)}s")
    return "-" * (seconds < 0) + " ".join(terms)


def format_two_fields(seconds: float) -> str:
    """Format `seconds` as in "75:30", which is also correct for hours and minutes."""
    microseconds = round(abs(seconds) * 10**6)
    minutes, second = divmod(microseconds // 10**6, 60)
    return f"{'-' * (seconds < 0)}{minutes}:{second:02}{_format_fraction(microseconds)}"


def format_time_of_day(seconds: float) -> str:
    """Format `seconds` since midnight as "17:28", or as "17:28:35" if the second is not 0."""
    microseconds = round(seconds * 10**6)
    minutes, second = divmod(microseconds // 10**6, 60)
    suffix = f":{second:02}{_format_fraction(microseconds)}"
    return f"{minutes // 60:02}:{minutes % 60:02}{suffix.removesuffix(':00')}"


def _format_fraction(microseconds: int) -> str:
    return f".{microseconds % 10**6:06}".rstrip("0").rstrip(".")
