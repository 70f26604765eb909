"""Options for reading an input file."""

import codecs
import io
from dataclasses import dataclass

from sparkclust.errors import SettingError

_EXTRA_ROWS_CHOICES = ("drop", "keep-ambiguous", "keep")


@dataclass(frozen=True)
class ReadOptions:
    """The flags that control how an input is read. Each field has the name of its flag.

    `None` means that the value is detected from the input. `skip_rows` counts physical lines,
    including empty ones, and `header_rows` counts non-blank rows. Raises SettingError for an
    invalid value.
    """

    format: str | None = None
    separator: str | None = None
    header: bool = True
    skip_rows: int | None = None
    encoding: str = "utf-8"
    header_rows: int | None = None
    extra_rows: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):  # A literal tab is hard to type in a shell.
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SettingError(
                f"--separator is {self.separator!r}; expected one character, such as ';', or 'tab'."
            )
        if self.skip_rows is not None and self.skip_rows < 0:
            raise SettingError(f"--skip-rows is {self.skip_rows}; expected 0 or more.")
        if self.header_rows is not None and self.header_rows < 1:
            raise SettingError(
                f"--header-rows is {self.header_rows}; expected 1 or more, or --no-header."
            )
        if self.header_rows is not None and not self.header:
            raise SettingError(
                f"--header-rows is {self.header_rows}, but --no-header is set; expected only one."
            )
        if self.extra_rows not in (None, *_EXTRA_ROWS_CHOICES):
            raise SettingError(
                f"--extra-rows is {self.extra_rows!r}; expected one of {_EXTRA_ROWS_CHOICES}."
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise SettingError(
                f"--encoding is {self.encoding!r}; expected a name such as utf-8, cp1252 or utf-16."
            ) from None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
