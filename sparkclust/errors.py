"""Exception classes. Each message names the value received and the values accepted."""


class SparkclustError(Exception):
    """Base class of every error that sparkclust raises explicitly."""


class SettingError(SparkclustError, ValueError):
    """A parameter, flag or configuration entry is unknown or out of range."""


class DataError(SparkclustError, ValueError):
    """The input data is invalid, for example a missing column, no rows or a negative weight."""


class InputChangedError(DataError):
    """Two scans of the same input returned different rows."""


class FileError(SparkclustError):
    """A file cannot be read, or an output cannot be written safely."""


class ModelFileError(FileError):
    """A saved model is missing, corrupt or in a newer format, or its path cannot be overwritten."""
