"""Telling local paths from the URIs of other file systems."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

URI_PATTERN = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):(?://(?P<authority>[^/]*)|(?=/))(?P<path>.*)", re.DOTALL
)


def to_local_path(location: str) -> Path | None:
    """Return `location` as a local path, or None if it is a URI of another file system or host."""
    uri = URI_PATTERN.fullmatch(location)
    if uri is None:
        return Path(os.path.expanduser(location))
    if uri["scheme"].lower() != "file" or uri["authority"] not in (None, "", "localhost"):
        return None
    # Hadoop treats a percent sign in a URI as a literal; other programs treat it as an escape.
    return Path(uri["path"] if os.path.exists(uri["path"]) else unquote(uri["path"]))
