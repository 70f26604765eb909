"""Escaping of column names and paths that Spark would otherwise parse as syntax."""

import re


def quote_identifier(*path: str) -> str:
    """Return the SQL identifier of a column, or of a struct field if `path` has several parts."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in path)


def escape_glob(path: str) -> str:
    """Escape the characters of `path` that Spark interprets as glob metacharacters."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)
