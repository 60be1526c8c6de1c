"""Isolation from the user's own settings, and the real servers that tests share.

One cluster and one embedded Prefect server serve a whole test run, across its workers. Each test
has its own store and its own namespaces.
"""

import fcntl
import gc
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.kube import Kube

ROOT = Path(__file__).parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("CLUSTER_TOOLS") or CACHE / "test-cluster")
LONG_TIMEOUT = 3600
"""Seconds. It includes a long test's wait for its turn with Prefect's server or the metrics API."""


def pytest_configure(config):
    gc.set_threshold(50_000)  # by default, a tenth of the unit tests' time goes to collecting
    if hasattr(config, "workerinput"):
        return
    shared = Path(tempfile.mkdtemp(prefix="kubetrial-tests-"))
    for name in list(os.environ):
        if name.startswith(("PREFECT_", "KUBERNETES_", "HELM_", "DATADOG_", "DD_", "NEW_RELIC_")):
            del os.environ[name]
    os.environ.update(
        CLUSTER_STATE=str(shared / "cluster"),
        DO_NOT_TRACK="1",
        KUBECONFIG=str(shared / "no-kubeconfig"),
        KUBETRIAL_HOME=os.environ.get("KUBETRIAL_TEST_HOME") or str(shared / "home"),
        OMP_NUM_THREADS="1",
        PATH=f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}",  # the pinned versions come first
        PREFECT_HOME=str(shared / "prefect"),
    )

    def clean_up():
        if (shared / "cluster").exists():
            subprocess.run([ROOT / "tools/cluster.sh", "down"], check=True)
        shutil.rmtree(shared, ignore_errors=True)

    config.add_cleanup(clean_up)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--long", action="store_true", help="run the long tests too")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker("cluster")
        if "prefect" in item.fixturenames:
            item.add_marker("service")
        if item.get_closest_marker("long"):
            item.add_marker(pytest.mark.timeout(LONG_TIMEOUT))
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    items.sort(key=lambda item: not item.get_closest_marker("early"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped under --no-skips: {report.longrepr[2]}",
        )
    return report


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBETRIAL_STORE", f"sqlite:///{tmp_path}/store.db")


@pytest.fixture
def call(capsys):
    """Runs a `kubetrial` command in this process, checks its exit code, and returns its output."""
    from kubetrial.cli import main

    def call(*arguments, code=0):
        capsys.readouterr()
        exited, said = main(list(map(str, arguments))), capsys.readouterr()
        assert exited == code, said
        return said

    return call


@pytest.fixture(scope="session")
def prefect():
    """The embedded server, kept alive from here to the end of the test run."""
    from kubetrial.server import embedded_server
    from kubetrial.waiting import Stop

    server = embedded_server()
    server.wait(Stop())
    os.environ["PREFECT_API_AUTH_STRING"] = server.password  # for those who reach it by its URL
    return server


@pytest.fixture(scope="session")
def cluster():
    """The path of a kubeconfig. It is never the default one."""
    if given := os.environ.get("KUBETRIAL_TEST_KUBECONFIG"):
        return given
    state = Path(os.environ["CLUSTER_STATE"])
    outcome = state.with_name("cluster-problem")
    with state.with_name("cluster.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not outcome.exists():
            script = "tools/cluster.sh up && tools/provision.sh images"
            booted = subprocess.run(script, shell=True, cwd=ROOT, capture_output=True, text=True)
            outcome.write_text(f"{booted.stderr[-500:]} " if booted.returncode else "")
    if problem := outcome.read_text():
        pytest.skip(
            f"no cluster ({problem.strip()}); set KUBETRIAL_TEST_KUBECONFIG to use your own"
        )
    return str(state / "kubeconfig")


@pytest.fixture
def kube(cluster, monkeypatch):
    """A namespace of the test's own, seen through kubectl."""
    monkeypatch.setenv("KUBECONFIG", cluster)
    own = Kube.create(cluster)
    yield own
    own.dispose()
