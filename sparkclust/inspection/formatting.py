"""Formatting of numbers, labels and lists for display."""

from collections.abc import Sequence


def format_percent(fraction: float) -> str:
    """Format `fraction` as an integer percentage, or with one decimal below 1%.

    "0%" and "100%" are reserved for 0 and 1. Values that would round to them are formatted as
    "<0.1%" and ">99%".
    """
    if 0 < fraction < 0.0095:
        return f"{fraction:.1%}" if fraction >= 0.0005 else "<0.1%"
    return ">99%" if 0.995 <= fraction < 1 - 1e-12 else f"{fraction:.0%}"


def format_lift(lift: float) -> str:
    """Format `lift` with one decimal, with two below 1.1, or as an integer from 10."""
    return f"{lift:,.{2 if lift < 1.1 else 1 if lift < 9.95 else 0}f}"


def format_amount(number: float) -> str:
    """Format `number` with four significant digits, or as an integer from 1,000 up to 1e15."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def format_count(count: float, noun: str) -> str:
    """Format `count` followed by `noun`, which is pluralized unless `count` is 1."""
    return f"{format_amount(count)} {noun}{'' if count == 1 else 's'}"


def truncate_text(text: str, max_length: int, prefix_fraction: float = 0.4) -> str:
    """Collapse whitespace in `text`, and truncate it to `max_length` characters.

    An ellipsis replaces the middle, because survey questions tend to differ at their ends. The
    prefix before it takes at most `prefix_fraction` of `max_length`.
    """
    text = " ".join(text.split())
    if len(text) <= max_length:
        return text
    # Truncate at word boundaries, if there are any.
    prefix = text[: int(prefix_fraction * max_length)].rsplit(" ", 1)[0]
    suffix = text[len(prefix) + 1 - max_length :].split(" ", 1)[-1]
    return f"{prefix}…{suffix}"


def get_label_separator(column: str) -> str:
    """Return ": ", or a space if `column` already ends in a question mark or a colon."""
    return " " if column.endswith(("?", ":", "？")) else ": "


def format_label(column: str, value: str) -> str:
    """Join `column` and `value`, as in "Contract: Two year"."""
    return column + get_label_separator(column) + value


def format_list(items: Sequence[str], max_items: int = 8) -> str:
    """Join `items` as "a, b and c", or as "a, b and 5 more" if they exceed `max_items`."""
    if len(items) > max_items:
        items = [*items[: max_items - 1], f"{len(items) - max_items + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
