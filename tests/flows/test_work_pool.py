"""Submitting to a work pool under a rate limit, as Prefect Cloud documents its own."""

import pytest
from prefect import flow
from prefect.settings import PREFECT_API_URL, temporary_settings

from kubetrial.deployments import pools
from kubetrial.flows.public import prefect_api
from kubetrial.flows.work_pool import WorkPool
from kubetrial.spec.scheduling import Endpoint, Forwarding
from kubetrial.store import TrialRecord
from kubetrial.waiting import Stop
from tests.support.proxy import faulty


class Waits(Stop):
    """Notes each wait, and skips it."""

    def __init__(self):
        super().__init__()
        self.asked = []

    def sleep(self, seconds):
        self.asked.append(seconds)


def test_a_429_is_waited_out_as_asked_with_no_retries_configured(prefect):
    forwarding = Forwarding(endpoint=Endpoint(address=pools.deploy("limited", None, {})))
    trial, waits = TrialRecord(number=1, role="search", assignments={}), Waits()

    def limit(head):
        refused = "create_flow_run" in head and len(proxy.injected) < 3
        return (429, {"detail": "rate limit exceeded"}, "Retry-After: 20") if refused else None

    @flow
    def submitting():
        with (
            temporary_settings({PREFECT_API_URL: f"{proxy.url}/api"}),
            WorkPool("tune", forwarding, None, waits) as pool,
        ):
            handle = pool.submit(trial, str(id(waits)), waits)
            return pool.progress(handle).said

    with faulty(int(prefect.url.rpartition(":")[2])) as proxy, prefect_api(Stop()):
        proxy.rule = limit
        assert submitting() == "Scheduled"

    assert waits.asked == pytest.approx([22.5] * 3, abs=2.5)
