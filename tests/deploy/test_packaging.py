"""Install the package, and distribute it to executors that do not have it."""

import subprocess
import sys
import zipfile

import pyarrow.parquet as pq

from tests.deploy.deployments import ROOT
from tests.deploy.helpers import FIT_FLAGS, assert_fit_output, fit_reference_model
from tests.deploy.processes import build_env, run_command

DISTRIBUTED_FIT_FLAGS = [*FIT_FLAGS, "--sample-rows", 300, "--max-iter", 2]


def can_import(python, module, directory):
    command = [python, "-c", f"import {module}"]
    return not subprocess.run(
        command, cwd=directory, env=build_env(), capture_output=True
    ).returncode


def test_wheel_contains_all_package_files(source_directory, wheel):
    files = {
        path.relative_to(source_directory).as_posix()
        for path in source_directory.glob("sparkclust/**/*.*")
    }
    assert {"sparkclust/py.typed", "sparkclust/report/templates/report.html"} <= files
    assert files <= set(zipfile.ZipFile(wheel).namelist())


def test_read_only_wheel_install_runs_without_spark(
    wheel, create_virtualenv, customers_path, tmp_path
):
    venv = create_virtualenv(wheel)
    assert not can_import(venv / "bin" / "python", "pyspark", tmp_path)
    assert not can_import(venv / "bin" / "python", "pandas", tmp_path)
    # Root ignores permissions, so a regular file blocks the creation of each cache directory.
    for init_file in venv.glob("lib/*/site-packages/sparkclust/**/__init__.py"):
        init_file.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    env_without_java = {"PATH": str(venv / "bin"), "HOME": str(tmp_path / "home")}

    command = [venv / "bin" / "sparkclust", "fit", customers_path, *FIT_FLAGS, "--output", "out"]
    run_command(command, tmp_path, env_without_java)
    model = assert_fit_output(tmp_path / "out", customers_path)
    assert model.summary == fit_reference_model(customers_path).summary
    assert not list(venv.glob("lib/*/site-packages/sparkclust/**/*.nbi"))


def test_git_install_with_spark_extra_runs_on_spark(spark_virtualenv, customers_path, tmp_path):
    env = build_env()
    del env["PYSPARK_PYTHON"]
    command = [
        spark_virtualenv / "bin" / "sparkclust",
        "fit",
        customers_path,
        *DISTRIBUTED_FIT_FLAGS,
    ]
    run_command([*command, "--master", "local[2]", "--output", "out"], tmp_path, env)
    assert_fit_output(tmp_path / "out", customers_path)


def test_jobs_run_on_cluster_with_py_files(cluster, package_zip, customers_path, tmp_path):
    assert not can_import(cluster.env["PYSPARK_PYTHON"], "sparkclust", tmp_path)

    def submit_job(job, *flags):
        arguments = ["--py-files", package_zip, ROOT / "jobs" / job, customers_path, *flags]
        run_command(cluster.build_submit_command({}, *arguments), tmp_path, cluster.env)

    submit_job("fit.py", *DISTRIBUTED_FIT_FLAGS, "--output", "out")
    model = assert_fit_output(tmp_path / "out", customers_path)
    submit_job("predict.py", "--model", "out/model", "--output", "scored")
    labels = pq.read_table(tmp_path / "scored").sort_by("id")["prediction"]
    assert labels.to_pylist() == model.predict(pq.read_table(customers_path)).tolist()


def test_job_runs_on_cluster_with_packed_virtualenv(
    cluster, spark_virtualenv, customers_path, tmp_path
):
    archive = tmp_path / "environment.tar.gz"
    pack_command = [
        sys.executable,
        "-m",
        "venv_pack",
        "--prefix",
        spark_virtualenv,
        "--output",
        archive,
    ]
    run_command(
        [*pack_command, "--compress-level", 1, "--exclude", "lib/*/site-packages/pyspark/*"],
        tmp_path,
    )
    env = cluster.env | {
        "PYSPARK_DRIVER_PYTHON": str(spark_virtualenv / "bin" / "python"),
        "PYSPARK_PYTHON": "./environment/bin/python",
    }
    job = [ROOT / "jobs" / "fit.py", customers_path, *DISTRIBUTED_FIT_FLAGS, "--output", "out"]
    run_command(
        cluster.build_submit_command({}, "--archives", f"{archive}#environment", *job),
        tmp_path,
        env,
    )
    archive.unlink()
    assert_fit_output(tmp_path / "out", customers_path)
