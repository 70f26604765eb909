"""Inputs that the local backend streams, compared with the same rows in memory."""

import json
from itertools import count, islice

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from examples.make_customers import generate_customers
from sparkclust import LocalModel
from sparkclust.backends import row_reservoir
from sparkclust.backends.local_stream import StreamDataset
from sparkclust.cli import local_backend, main
from sparkclust.data import record_batches
from sparkclust.data.dataset import ScanRequest, scan_and_reduce
from sparkclust.io.table_stream import InMemoryStream
from sparkclust.utils.parallel import map_in_threads
from tests.tables import fit_local, read_csv_as_strings

ROW_COUNT = 3000
BATCH_ROWS = 200


@pytest.fixture(autouse=True)
def stream_small_inputs(monkeypatch):
    monkeypatch.setattr(local_backend, "_MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(record_batches, "_TARGET_BATCH_VALUES", 0)
    monkeypatch.setattr(record_batches, "_MIN_BATCH_ROWS", BATCH_ROWS)


@pytest.fixture(scope="module")
def customers():
    return generate_customers(ROW_COUNT)


@pytest.fixture(scope="module")
def model_path(customers, tmp_path_factory):
    path = tmp_path_factory.mktemp("streaming") / "model"
    fit_local(customers, k=3, exclude_cols=["churn"], effort=0.1).save(path)
    return path


def run_command(*arguments):
    main([*map(str, arguments), "--quiet"])


def write_csv_parts(table, directory):
    """Write one file for each batch, since a reader may decode a small file as one batch."""
    directory.mkdir()
    for start in range(0, len(table), BATCH_ROWS):
        pa.csv.write_csv(table[start : start + BATCH_ROWS], directory / f"{start:05}.csv")
    return directory


@pytest.mark.parametrize("sample_rows", [500, ROW_COUNT])
@pytest.mark.parametrize("input_format", ["csv", "parquet"])
def test_fit_counts_and_labels_every_row(customers, tmp_path, input_format, sample_rows):
    source, output = tmp_path / f"input.{input_format}", tmp_path / "output"
    if input_format == "csv":
        write_csv_parts(customers, source)
    else:
        pq.write_table(customers, source, row_group_size=700)
    options = ["--k", 3, "--effort", 0.1, "--sample-rows", sample_rows, "--outcome", "churn"]
    run_command("fit", source, *options, "--output", output)
    assignments = pq.read_table(output / "assignments")
    labels = LocalModel.load(output / "model").predict(customers)
    assert assignments["customer_id"].to_pylist() == customers["customer_id"].to_pylist()
    assert assignments["prediction"].to_pylist() == labels.tolist()
    summary = json.loads((output / "summary.json").read_text())
    assert summary["cluster_sizes"] == np.bincount(labels).tolist()


def test_predict_writes_one_part_file_equal_to_transform(customers, model_path, tmp_path):
    pq.write_table(customers, tmp_path / "input.parquet")
    arguments = ["predict", tmp_path / "input.parquet", "--model", model_path]
    run_command(*arguments, "--membership-col", "shares", "--output", tmp_path / "parquet")
    (part_file,) = (tmp_path / "parquet").glob("part-*")
    expected = LocalModel.load(model_path).withSettings(membershipCol="shares").transform(customers)
    assert pq.read_table(part_file).equals(expected)

    run_command(*arguments, "--output-format", "csv", "--output", tmp_path / "csv")
    (part_file,) = (tmp_path / "csv").glob("part-*")
    labels = read_csv_as_strings(part_file)["prediction"].to_pylist()
    assert list(map(int, labels)) == expected["prediction"].to_pylist()


def test_predict_of_no_rows_writes_the_schema(customers, model_path, tmp_path):
    pq.write_table(customers[:0], tmp_path / "input.parquet")
    output = tmp_path / "output"
    run_command("predict", tmp_path / "input.parquet", "--model", model_path, "--output", output)
    assert pq.read_table(output).column_names == [*customers.column_names, "prediction"]


def test_malformed_last_line_leaves_no_output(customers, model_path, tmp_path, capsys):
    source = write_csv_parts(customers, tmp_path / "input")
    with max(source.iterdir()).open("a") as stream:
        stream.write("x," * 20 + "x\n")
    with pytest.raises(SystemExit):
        run_command("predict", source, "--model", model_path, "--output", tmp_path / "output")
    assert f"line {BATCH_ROWS + 2}" in capsys.readouterr().err
    assert not (tmp_path / "output").exists()


def test_input_is_validated_as_a_whole(customers, model_path, tmp_path, capsys):
    def run_predict(unparsable_count):
        hours = ["1.5"] * (ROW_COUNT - unparsable_count) + ["many"] * unparsable_count
        table = customers.drop(["hours_a_week"]).append_column("hours_a_week", pa.array(hours))
        source = write_csv_parts(table, tmp_path / f"input{unparsable_count}")
        output = tmp_path / f"output{unparsable_count}"
        run_command("predict", source, "--model", model_path, "--output", output)

    run_predict(2 * BATCH_ROWS)
    with pytest.raises(SystemExit):
        run_predict(2000)
    assert "2,000 of 3,000 values" in capsys.readouterr().err
    assert not (tmp_path / "output2000").exists()


def test_fit_reads_partitions_nested_fields_and_merged_schemas(tmp_path):
    for name in ("shop=a", "shop=b"):
        (tmp_path / "input" / name).mkdir(parents=True)
    first = {
        "size": np.ones(500, np.int32),
        "s": [{"x": "p", "y": None}] * 500,
        "Tag": ["upper"] * 500,
    }
    index = pd.RangeIndex(0, 1000, 2, name="row")
    pd.DataFrame(first, index).to_parquet(tmp_path / "input/shop=a/0.parquet")
    second = {"size": [2.5] * 300, "s": [{"x": "q", "y": True}] * 300, "tag": ["lower"] * 300}
    pq.write_table(pa.table(second), tmp_path / "input/shop=b/0.parquet")
    output = tmp_path / "output"
    run_command("fit", tmp_path / "input", "--k", 2, "--sample-rows", 200, "--output", output)
    first_row = {"size": 1.0, "s": {"x": "p", "y": None}, "Tag": "upper", "tag": None, "shop": "a"}
    last_row = {"size": 2.5, "s": {"x": "q", "y": True}, "Tag": None, "tag": "lower", "shop": "b"}
    assignments = pq.read_table(output / "assignments")
    assert assignments.to_pylist() == [
        *(first_row | {"row": row, "prediction": 0} for row in index),
        *[last_row | {"row": None, "prediction": 1}] * 300,
    ]
    model = LocalModel.load(output / "model")
    assert {"size", "s.x", "s.y", "Tag", "tag", "shop"} <= set(model.inputColumns)
    # A value that the scans read differently from the output would be unseen.
    unseen_counts = model.outputs(assignments, ["unseen"])["unseen"]
    assert set(unseen_counts.to_pylist()) == {0}


def test_nanosecond_timestamps_are_downcast_by_whole_column(customers, model_path, tmp_path):
    nanoseconds = np.arange(ROW_COUNT) * 1000
    table = customers.append_column("coarse", pa.array(nanoseconds, pa.timestamp("ns")))
    table = table.append_column("fine", pa.array(np.append(nanoseconds[1:], 1), pa.timestamp("ns")))
    pq.write_table(table, tmp_path / "input.parquet")
    output = tmp_path / "output"
    run_command("predict", tmp_path / "input.parquet", "--model", model_path, "--output", output)
    result = pq.read_table(output)
    assert result["coarse"].equals(table["coarse"].cast(pa.timestamp("us")))
    assert result["fine"].equals(table["fine"])


class UncountedStream(InMemoryStream):
    """A stream without a row count, like a CSV file, that counts its iterations."""

    def __init__(self, table):
        super().__init__(table)
        self.row_count, self.iteration_count = None, 0

    def iter_batches(self, columns=None):
        self.iteration_count += 1
        return super().iter_batches(columns)


@pytest.mark.parametrize(("fraction", "expected_iterations"), [(0.1, 1), (0.5, 2)])
def test_counting_scan_also_draws_a_uniform_sample(monkeypatch, fraction, expected_iterations):
    monkeypatch.setattr(row_reservoir, "_MAX_ROWS", 5000)
    stream = UncountedStream(pa.table({"id": np.arange(40_000)}))
    dataset = StreamDataset(stream, sample_seed=0)
    assert dataset.count() == 40_000
    request = ScanRequest(["id"], lambda batch: batch.columns["id"], fraction)
    ids = scan_and_reduce(dataset, request, np.append, "sample", 0)
    assert stream.iteration_count == expected_iterations
    assert (np.diff(ids) > 0).all()
    assert np.bincount(ids // 10_000) == pytest.approx([10_000 * fraction] * 4, rel=0.12)


def test_map_in_threads_has_bounded_read_ahead():
    items = count()
    assert list(islice(map_in_threads(str, items), 3)) == ["0", "1", "2"]
    assert next(items) <= 3 + 3 * numba.config.NUMBA_NUM_THREADS
