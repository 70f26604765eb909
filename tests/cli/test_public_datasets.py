import json
import math
import os
import subprocess
import sys
from bisect import bisect_right
from datetime import datetime
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests import reference
from tests.conftest import ROOT


def encode_column(values, column):
    """Encode `values` with the saved vocabulary or bin edges of `column`, without sparkclust."""
    null_markers = ("", "NA", None) if column["reading"]["kind"] != "text" else ("", None)
    if column["role"] == "category":
        vocabulary = set(column["values"])
        return [
            None if value in null_markers else value if value in vocabulary else "pool"
            for value in values
        ]
    is_timestamp = column["reading"]["kind"] == "time"
    parse = (lambda value: datetime.fromisoformat(value).timestamp()) if is_timestamp else float
    return [
        None if value in null_markers else bisect_right(column["edges"], parse(value))
        for value in values
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mushroom.csv", "adult.csv.gz", "flights.csv.gz"])
def test_job_summary_matches_reference_implementation(public_data_directory, tmp_path, name):
    def submit_job(job, *arguments):
        launcher = Path(sys.executable).with_name("spark-submit")
        command = [launcher, "--master", "local[2]", "--conf", "spark.ui.enabled=false"]
        path = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"
        command += [ROOT / "jobs" / job, public_data_directory / "clean" / name, *arguments]
        subprocess.run(command, check=True, env=os.environ | {"PATH": path})

    output = tmp_path / "out"
    # `encode_column` implements only the encoding of the articles' objectives.
    submit_job("fit.py", "--k", "6", "--objective", "entropy", "--output", output)
    submit_job("predict.py", "--model", output / "model", "--output", tmp_path / "scored")
    assignments = pq.read_table(output / "assignments")
    summary = json.loads((output / "summary.json").read_text())
    document = json.loads(next((output / "model" / "metadata").glob("part-*")).read_text())
    columns = document["content"]["encoding"]["columns"]
    encoded = [
        encode_column(assignments[column["reading"]["name"]].to_pylist(), column)
        for column in columns
    ]
    rows, labels = list(zip(*encoded, strict=True)), assignments["prediction"].to_pylist()
    assert summary["cluster_sizes"] == [labels.count(cluster) for cluster in range(6)]
    assert math.isclose(summary["entropy"], reference.compute_entropy(rows, labels))
    assert math.isclose(
        summary["category_utility"], reference.compute_category_utility(rows, labels)
    )
    assert pq.read_table(tmp_path / "scored")["prediction"].to_pylist() == labels
