"""What a change means for the canary that tries it."""

import pytest

from kubetrial.delivery.canary.proposal import may_need_less_memory
from kubetrial.experiments.checking.change import ProposedChange
from kubetrial.workloads.discovery import Workload
from tests.workloads.support import service, workload

SIDECAR = {"name": "proxy", "image": "proxy"}
BY_THE_LIMIT = [{"name": "JAVA_TOOL_OPTIONS", "value": "-XX:MaxRAMPercentage=75"}]
FIXED = [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx200m"}]


@pytest.mark.parametrize(
    ("before", "after", "containers"),
    [
        ([], [], set()),
        (FIXED, FIXED, set()),
        (BY_THE_LIMIT, BY_THE_LIMIT, {"", "web"}),
        ([], [{"name": "WORKERS", "value": "1"}], {"", "web", "proxy"}),
    ],
    ids=["limit alone", "fixed heap", "heap by the limit", "setting"],
)
def test_a_lower_limit_makes_a_container_thriftier_only_through_a_heap(before, after, containers):
    today = workload(SIDECAR, env=before, resources={"limits": {"memory": "1Gi"}})
    proposed = workload(SIDECAR, env=after, resources={"limits": {"memory": "512Mi"}})

    change = ProposedChange(Workload(today, [service()]), proposed)

    assert may_need_less_memory(change) == containers
