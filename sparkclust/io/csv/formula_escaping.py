"""Escaping of CSV strings that a spreadsheet would evaluate as formulas.

`escape_formulas` is the only definition of the rule. Each writer passes it the `StringOperations`
of its column type.
"""

import re
from typing import Protocol, TypeVar

# These patterns use syntax that Arrow (RE2) and Spark (Java) share. They avoid `$`, which also
# matches before a final line terminator in Java and Python, but not in RE2.
_FORMULA_PATTERN = r"^(?:[\t\r]|[ \t\r\n]*[=+@-])"
# A signed number, or a single sign, which is a common null marker.
_SIGNED_NUMBER_PATTERN = r"^ *[+-](?:[0-9.,]*[0-9][.,]?(?:[eE][+-]?[0-9]+)?%?)? *\z"
_ESCAPE_PREFIX = "'"

Strings = TypeVar("Strings")
Mask = TypeVar("Mask")


class StringOperations(Protocol[Strings, Mask]):
    """Element-wise operations on one representation of strings."""

    def match(self, strings: Strings, pattern: str, /) -> Mask:
        """Return a mask that is true where the regular expression `pattern` is found."""

    def exclude_matches(self, mask: Mask, strings: Strings, pattern: str, /) -> Mask:
        """Return `mask`, set to false where `pattern` is found."""

    def add_prefix(self, mask: Mask, strings: Strings, prefix: str, /) -> Strings:
        """Return `strings`, with `prefix` prepended where `mask` is true."""


def escape_formulas(strings: Strings, operations: StringOperations[Strings, Mask]) -> Strings:
    """Prepend an apostrophe to each string that starts like a formula and is not a number."""
    is_candidate = operations.match(strings, _FORMULA_PATTERN)
    is_formula = operations.exclude_matches(is_candidate, strings, _SIGNED_NUMBER_PATTERN)
    return operations.add_prefix(is_formula, strings, _ESCAPE_PREFIX)


def escape_formula(string: str) -> str:
    """Apply `escape_formulas` to one Python string, such as a column name."""
    return escape_formulas(string, _ScalarStringOperations())


class _ScalarStringOperations:
    def match(self, string: str, pattern: str) -> bool:
        # Before version 3.14, Python spells the end of the string only as \Z.
        return re.search(pattern.replace(r"\z", r"\Z"), string) is not None

    def exclude_matches(self, mask: bool, string: str, pattern: str) -> bool:
        return mask and not self.match(string, pattern)

    def add_prefix(self, mask: bool, string: str, prefix: str) -> str:
        return prefix + string if mask else string
