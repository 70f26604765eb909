"""Fixtures for real Spark deployments, each started once per test session.

A process can hold a classic session or a Connect one, not both. A test that takes
`classic_session`, `connect_session` or `session` therefore runs in a separate driver process, where
that argument is the SparkSession.
"""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.deploy import deployments
from tests.deploy.deployments import ROOT, RemoteDriver
from tests.deploy.helpers import write_customers
from tests.deploy.processes import build_env, run_command


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a test that takes a RemoteDriver in that driver's process."""
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    for name, value in arguments.items():
        if isinstance(value, RemoteDriver):
            del arguments[name]
            value.run_test(pyfuncitem.obj, name, arguments)
            return True
    return None


@pytest.fixture(scope="session")
def customers_path(tmp_path_factory):
    return write_customers(tmp_path_factory.mktemp("customers"))


@pytest.fixture(scope="session")
def source_directory(tmp_path_factory):
    """A copy of the build inputs, so that a build leaves no artifacts in the repository."""
    directory = tmp_path_factory.mktemp("source")
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "sparkclust", directory / "sparkclust", ignore=ignore_caches)
    for file in (ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")):
        shutil.copy(file, directory)
    return directory


@pytest.fixture(scope="session")
def wheel(source_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    shutil.copytree(source_directory, directory / "source")
    run_command([sys.executable, "-m", "pip", "wheel", "--no-deps", "./source"], directory)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="session")
def package_zip(wheel):
    """The wheel renamed to .zip, because Spark does not add a .whl to the executors' path."""
    return shutil.copy(wheel, wheel.with_name("sparkclust.zip"))


@pytest.fixture(scope="session")
def create_virtualenv(tmp_path_factory):
    """A factory that installs a requirement in a new virtualenv, pinned to the tested versions."""

    def create_with_requirement(requirement):
        directory = tmp_path_factory.mktemp("environment")
        directories.append(directory)
        pins = [f"{name}=={version(name)}" for name in ("numpy", "pyarrow", "pandas", "pyspark")]
        (directory / "pins.txt").write_text("\n".join(pins))
        run_command([sys.executable, "-m", "venv", "--without-pip", "venv"], directory)
        pip = [sys.executable, "-m", "pip", "--python", directory / "venv" / "bin" / "python"]
        run_command([*pip, "install", "--no-compile", "-c", "pins.txt", requirement], directory)
        return directory / "venv"

    directories = []
    yield create_with_requirement
    for directory in directories:
        shutil.rmtree(directory)


@pytest.fixture(scope="session")
def spark_virtualenv(source_directory, create_virtualenv, tmp_path_factory):
    """A virtualenv with sparkclust and its `spark` extra, installed from a git URL."""
    repository = shutil.copytree(source_directory, tmp_path_factory.mktemp("git") / "repository")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for git_arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run_command([*git, *git_arguments], repository.parent)
    # Older versions of pip reject a URL without a host.
    return create_virtualenv(f"sparkclust[spark] @ git+file://localhost{repository}")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with deployments.start_standalone_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def classic_session(cluster, package_zip, tmp_path_factory):
    conf = {
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.locality.wait": 0,
        "spark.ui.liveUpdate.period": 0,
        # Speculate on any task that exceeds minTaskRuntime, once another in its stage has finished.
        "spark.speculation": "true",
        "spark.speculation.quantile": 0.1,
        "spark.speculation.multiplier": 1,
        "spark.speculation.minTaskRuntime": "15s",
        "spark.speculation.efficiency.enabled": "false",
    }
    submit_command = cluster.build_submit_command(conf, "--py-files", package_zip)
    with deployments.start_driver(
        tmp_path_factory.mktemp("classic"), submit_command, cluster.env
    ) as driver:
        yield driver


@pytest.fixture(scope="session")
def connect_server(tmp_path_factory):
    with deployments.start_connect_server(tmp_path_factory.mktemp("server")) as connect_server:
        yield connect_server


@pytest.fixture(scope="session")
def connect_session(connect_server, tmp_path_factory):
    env = build_env(SPARK_REMOTE=connect_server.url)
    with deployments.start_driver(
        tmp_path_factory.mktemp("connect"), [sys.executable], env
    ) as driver:
        yield driver


@pytest.fixture(params=["classic", "connect"])
def session(request):
    return request.getfixturevalue(f"{request.param}_session")


@pytest.fixture
def ui_url(request, session):
    """The URL of the Connect server's UI. None for a classic session, which reports its own."""
    is_connect = request.node.callspec.params["session"] == "connect"
    return request.getfixturevalue("connect_server").ui_url if is_connect else None
