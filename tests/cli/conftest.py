import pyarrow as pa
import pyarrow.csv
import pytest

from examples.make_customers import generate_customers
from sparkclust.cli import main


@pytest.fixture
def customers_csv(tmp_path):
    path = tmp_path / "customers.csv"
    pa.csv.write_csv(generate_customers(1500), path)
    return path


@pytest.fixture(params=["local", "spark"])
def run_cli(request, capsys):
    """A function that runs a command on each backend and returns the captured output."""
    use_spark = request.param == "spark"
    if use_spark:
        request.getfixturevalue("spark")

    def run(*arguments):
        main([*map(str, arguments), *["--spark"] * use_spark])
        return capsys.readouterr()

    return run
