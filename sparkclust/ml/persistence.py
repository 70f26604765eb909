"""MLWriter and MLReader for sparkclust's format. Spark's default ones require a SparkContext."""

import os
from typing import Any, Self

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter

from sparkclust.ml.params import SharedParams
from sparkclust.persistence.format import read_document, write_document
from sparkclust.persistence.spark_storage import read_through_spark, write_through_spark


class JsonPersistenceMixin(SharedParams, MLWritable, MLReadable[Any]):
    """Saves the explicitly set Params, unless a subclass overrides the serialization."""

    def _serialize(self) -> dict[str, Any]:
        return {param.name: self.getOrDefault(param) for param in self.params if self.isSet(param)}

    @classmethod
    def _deserialize(cls, content: dict[str, Any]) -> Self:
        return cls(**content)

    @classmethod
    def _get_public_class_name(cls) -> str:
        """Return the class name to save: the public import path, so that modules can move."""
        library_class = next(
            base for base in cls.__mro__ if base.__module__.startswith("sparkclust.")
        )
        return f"sparkclust.{library_class.__name__}"

    def write(self) -> MLWriter:
        """Return a writer, whose `save(path)` accepts any path that Spark can write."""
        return _JsonWriter(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        """Return a reader, whose `load(path)` accepts any path that Spark can read."""
        return _JsonReader(cls)


class _JsonWriter(MLWriter):
    def __init__(self, instance: JsonPersistenceMixin) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: str) -> None:
        instance = self._instance
        document = write_document(
            instance._get_public_class_name(), instance.uid, instance._serialize()
        )
        write_through_spark(self.sparkSession, os.fspath(path), document, self.shouldOverwrite)


class _JsonReader(MLReader[Any]):
    def __init__(self, saved_class: type[JsonPersistenceMixin]) -> None:
        super().__init__()
        self._saved_class = saved_class

    def load(self, path: str) -> JsonPersistenceMixin:
        document = read_through_spark(self.sparkSession, os.fspath(path))
        uid, content = read_document(document, self._saved_class._get_public_class_name(), path)
        return self._saved_class._deserialize(content)._resetUid(uid)
