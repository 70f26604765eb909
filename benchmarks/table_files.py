"""Files of synthetic tables, and a cache that keeps them between runs."""

import hashlib
import inspect
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import tables
from benchmarks.harness import GENERATED_DATA_DIRECTORY
from benchmarks.tables import PlantedTable


def write_in_subprocess(
    table: PlantedTable, output_directory: Path, file_format: str, min_files: int
) -> None:
    """Call `table.write_files` in a subprocess, to keep it out of the driver's peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(table.write_files, output_directory, file_format, min_files).result()


def get_cached_files(table: PlantedTable, file_format: str = "parquet", min_files: int = 2) -> Path:
    """Return a directory of `table`'s files in `GENERATED_DATA_DIRECTORY`, written on first use."""
    key = f"{table!r} {min_files} {inspect.getsource(tables)}"
    digest = hashlib.sha256(key.encode()).hexdigest()[:12]
    name = f"{table.n_rows}x{table.n_columns}-{file_format}-{digest}"
    cached_directory = GENERATED_DATA_DIRECTORY.absolute() / name
    if not cached_directory.exists():
        GENERATED_DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
        # The rename keeps an interrupted write out of the cache.
        with tempfile.TemporaryDirectory(dir=GENERATED_DATA_DIRECTORY) as staging_directory:
            write_in_subprocess(table, Path(staging_directory, name), file_format, min_files)
            Path(staging_directory, name).rename(cached_directory)
    return cached_directory
