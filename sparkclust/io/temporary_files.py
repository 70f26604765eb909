"""Temporary files that messages call by the name of the input they were made from."""

from pathlib import Path


class _TemporaryPath(str):
    """A path that opens a temporary file, but is formatted as `display_name`."""

    display_name: str

    def __str__(self) -> str:
        return self.display_name

    def __format__(self, format_spec: str) -> str:
        return format(self.display_name, format_spec)


def write_temporary_file(path: Path, content: bytes, display_name: str) -> str:
    """Write `content` to `path`. Return `path` as a string that messages show as `display_name`."""
    path.write_bytes(content)
    result = _TemporaryPath(path)
    result.display_name = display_name
    return result
