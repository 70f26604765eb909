"""The directory layout of a saved document, and reading and writing it without Spark."""

import os
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sparkclust.errors import ModelFileError
from sparkclust.utils.uris import to_local_path

# The subdirectory from which PipelineModel reads each stage's class name.
METADATA_DIRECTORY = "metadata"
# Spark overwrites by deleting first, so a copy of the new document is kept here during the write.
BACKUP_DIRECTORY = "spare"

# Returns the text in the named subdirectory of a saved model, or "" if there is none.
SubdirectoryReader = Callable[[str], str]


def read_saved_document(read_subdirectory: SubdirectoryReader, path: str) -> str:
    """Return the document saved at `path`, or its backup. Raises ModelFileError if it has none."""
    if document := read_subdirectory(METADATA_DIRECTORY) or read_subdirectory(BACKUP_DIRECTORY):
        return document
    raise ModelFileError(
        f"There is no model in {path}. Pass the directory that `save` wrote, or the `model` "
        "directory in the output of a fit."
    )


def check_overwrite(read_subdirectory: SubdirectoryReader, path: str, overwrite: bool) -> bool:
    """Return whether `path` contains a model.

    Raises ModelFileError if it does and `overwrite` is false, or if it contains another document.
    """
    existing = read_subdirectory(METADATA_DIRECTORY)
    if existing and not overwrite:
        raise ModelFileError(f"{path} already holds a model. Enable overwrite, or use a new path.")
    documents = filter(None, (existing, read_subdirectory(BACKUP_DIRECTORY)))
    if not all(document.startswith('{"class"') for document in documents):
        raise ModelFileError(f"{path} contains metadata that is not a model. Use a new path.")
    return bool(existing)


def read_local(path: str) -> str:
    """Return the document saved in the local directory `path`."""
    return read_saved_document(partial(_read_subdirectory, path), path)


def write_local(path: str, text: str, overwrite: bool) -> None:
    """Save the document `text` in the local directory `path`, replacing a model atomically."""
    check_overwrite(partial(_read_subdirectory, path), path, overwrite)
    directory = _resolve_directory(path) / METADATA_DIRECTORY
    target = next(iter(_list_part_files(directory)), directory / "part-00000.txt")
    temporary_file = directory / f"_{uuid.uuid4().hex}"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        temporary_file.write_text(text + "\n", "utf-8")
        # Hadoop's checksum of the previous document would be stale.
        (directory / f".{target.name}.crc").unlink(missing_ok=True)
        os.replace(temporary_file, target)
    except OSError as error:
        raise ModelFileError(f"The model cannot be written to {path}: {error}") from None


def _resolve_directory(path: str) -> Path:
    directory = to_local_path(path)
    if directory is None:
        raise ModelFileError(
            f"{path} is not a local directory. Use a local path or a file:/// URI, or save and "
            "load through Spark, with CategoricalClusteringModel, --master or --remote."
        )
    return directory


def _read_subdirectory(path: str, name: str) -> str:
    try:
        files = _list_part_files(_resolve_directory(path) / name)
        return "".join(file.read_text("utf-8") for file in files).strip()
    except (OSError, UnicodeError) as error:
        raise ModelFileError(f"The model in {path} cannot be read: {error}") from None


def _list_part_files(directory: Path) -> list[Path]:
    return sorted(file for file in directory.glob("[!_.]*") if file.is_file())
