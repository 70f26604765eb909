"""Failures that end in one line on standard error, and not in a traceback."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from sparkclust.cli import main
from sparkclust.cli.main import _exit_on_error
from tests.conftest import ROOT


def run_failing_command(capsys, *arguments):
    """Return the exit status and standard error of a fit whose input does not exist."""
    with pytest.raises(SystemExit) as exit_info:
        main(["fit", "absent.csv", "--output", "absent", *map(str, arguments)])
    return exit_info.value.code, capsys.readouterr().err


@pytest.mark.parametrize(
    "script",
    [
        "from sparkclust.cli import main; main(['fit', '--help'])",
        "from sparkclust.cli.formatting import print_text; print_text('a'); print_text('b')",
    ],
    ids=["help", "result"],
)
def test_closed_pipe_is_not_an_error(script):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with open(write_descriptor, "wb") as pipe:
        command = [sys.executable, "-c", script]
        result = subprocess.run(command, cwd=ROOT, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("depth", [3_000, 200_000])
def test_rejects_deeply_nested_option(capsys, tmp_path, depth):
    nested = "[" * depth + "]" * depth
    config_path = tmp_path / "config.toml"
    config_path.write_text(f"seed_rows = {nested}")
    for arguments in (["--bin-edges", nested], ["--config", config_path]):
        status, stderr = run_failing_command(capsys, *arguments)
        assert status == 2
        assert "error: " in stderr


@pytest.mark.parametrize("allocate", [np.empty, pa.allocate_buffer])
def test_reports_memory_error(capsys, allocate):
    with pytest.raises(SystemExit, match="1"), _exit_on_error():
        allocate(2**56)
    assert capsys.readouterr().err.startswith("sparkclust: error: Out of memory.")


@pytest.mark.parametrize("flag", ["--columns", "--weight-col"])
def test_rejects_outcome_with_another_use(capsys, customers_csv, tmp_path, flag):
    arguments = [customers_csv, "--output", tmp_path / "out", "--outcome", "churn", flag, "churn"]
    with pytest.raises(SystemExit, match="2"):
        main(["fit", *map(str, arguments)])
    assert "names 'churn', which is" in capsys.readouterr().err


def test_rejects_invalid_min_rows_before_reading(capsys, tmp_path):
    config_path = tmp_path / "config.toml"
    config_path.write_text("min_rows = true")
    assert "--min-rows must be" in run_failing_command(capsys, "--min-rows", 0)[1]
    assert "min_rows in" in run_failing_command(capsys, "--config", config_path)[1]
