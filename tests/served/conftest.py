import fcntl
import os
import secrets
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from kubetrial.deployments import definitions, schedules
from tests.hosting.conftest import (  # noqa: F401
    kubernetes,
    load_images,
    no_real_aws,
    requests,
    sagemaker,
)
from tests.support.command import background
from tests.support.kube import eventually
from tests.support.prefect import Api


@pytest.fixture
def name():
    return f"tune-{secrets.token_hex(3)}"


@pytest.fixture
def api(prefect):
    """The shared server's deployments, for this test alone and with no schedule or waiting run.

    Another test's `serve` would take our runs, and a scheduled sweep would tidy up after any test.
    """

    def clear():
        with definitions.connected() as client:
            ids = [schedules.ensure_deployed(client, flow) for flow in definitions.EXPORTS]
            for schedule in schedules.listed(client):
                schedules.remove(client, schedule.name)
        for each in ids:
            for run in api.runs_of({"id": str(each)}, "Scheduled", "Late"):
                api.set_state(run, "CANCELLED")

    api = Api(prefect.url)
    with Path(os.environ["KUBETRIAL_HOME"], "serving.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        clear()
        yield api
        clear()


@pytest.fixture
def serving(api):
    @contextmanager
    def serving(*options):
        with background("serve", *options) as server:
            eventually(lambda: "Serving" in server.output or server.process.poll(), 180)
            try:
                yield server
                assert "Traceback" not in server.output
            finally:
                with suppress(ProcessLookupError):
                    server.signal(signal.SIGINT)
            assert server.process.wait(120) in (0, 130)

    return serving
