import pytest

from sparkclust.io.local import read_table, write_table
from sparkclust.io.options import ReadOptions


class LocalFiles:
    def read_rows(self, path, **options):
        """Return the column names, and the rows as lists."""
        table, _ = read_table(str(path), ReadOptions(**options))
        return table.column_names, [list(row.values()) for row in table.to_pylist()]

    def convert_file(self, source, target, format_name):
        write_table(read_table(str(source), ReadOptions())[0], str(target), format_name)


class SparkFiles:
    def __init__(self, session):
        from sparkclust.backends.spark.files import dataframes

        self.session, self._dataframes = session, dataframes

    def read_dataframe(self, path, **options):
        return self._dataframes.read_dataframe(self.session, str(path), ReadOptions(**options))[0]

    def write_dataframe(self, df, path, format_name):
        self._dataframes.write_dataframe(df, str(path), format_name)

    def read_rows(self, path, **options):
        """Return the column names, and the rows as lists."""
        df = self.read_dataframe(path, **options)
        return df.columns, [list(row.asDict(True).values()) for row in df.collect()]

    def convert_file(self, source, target, format_name):
        self.write_dataframe(self.read_dataframe(source), target, format_name)


@pytest.fixture
def local_backend():
    return LocalFiles()


@pytest.fixture
def spark_backend(spark):
    return SparkFiles(spark)


@pytest.fixture(params=["local_backend", "spark_backend"])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def write_file(tmp_path):
    """A function that writes a string or bytes to a file in `tmp_path` and returns its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
