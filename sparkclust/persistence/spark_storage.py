"""Reading and writing a saved document on any file system that Spark can access."""

from functools import partial

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sparkclust.errors import ModelFileError
from sparkclust.persistence.local_storage import (
    BACKUP_DIRECTORY,
    METADATA_DIRECTORY,
    check_overwrite,
    read_saved_document,
)
from sparkclust.utils.spark_escaping import escape_glob


def read_through_spark(session: SparkSession, path: str) -> str:
    """Return the document saved in the directory `path`."""
    return read_saved_document(partial(_read_subdirectory, session, path), path)


def write_through_spark(session: SparkSession, path: str, text: str, overwrite: bool) -> None:
    """Save the document `text` in `path`. Either the old or the new document is always readable."""
    is_replacement = check_overwrite(partial(_read_subdirectory, session, path), path, overwrite)
    if is_replacement:
        write_text_directory(session, f"{path}/{BACKUP_DIRECTORY}", text, "overwrite")
    write_text_directory(session, f"{path}/{METADATA_DIRECTORY}", text, "overwrite")
    if is_replacement:
        write_text_directory(session, f"{path}/{BACKUP_DIRECTORY}", "", "overwrite")


def write_text_directory(
    session: SparkSession, directory: str, text: str, mode: str = "error"
) -> None:
    """Write `text` as the only part file of `directory`, since Spark cannot write a plain file."""
    df = session.range(1, numPartitions=1).select(F.lit(text.removesuffix("\n")))
    df.write.mode(mode).text(directory)


def _read_subdirectory(session: SparkSession, path: str, name: str) -> str:
    try:
        # With a glob, Spark logs no stack trace for a missing directory. A document is one line.
        rows = session.read.text(f"{escape_glob(path)}/{name}/[^_.]*").limit(2).collect()
    except Exception as error:
        if isinstance(error, AnalysisException) and "does not exist" in str(error):
            return ""
        if "ChecksumException" in str(error) or "FAILED_READ_FILE" in str(error):
            raise ModelFileError(
                f"The model in {path} is damaged or cannot be read. Restore it from a copy, "
                "or fit again."
            ) from error
        raise
    return "".join(row[0] for row in rows)
