"""Which workloads of a fleet are tuned together."""

from concurrent.futures import Future

import pytest

from kubetrial.experiments.fleet.run import in_turns
from kubetrial.spec.objects import Ref
from kubetrial.store.fleets import FleetMember


@pytest.mark.parametrize(
    ("at_once", "expected"),
    [
        (1, ["a/web", "a/api", "b/web", "c/web"]),
        (2, ["a/web", "b/web", "a/api", "c/web"]),
        (9, ["a/web", "b/web", "c/web", "a/api"]),
    ],
)
def test_workloads_start_in_order_but_those_of_a_namespace_take_turns(at_once, expected):
    names, started = ("a/web", "a/api", "b/web", "c/web"), []
    refs = [Ref("apps/v1", "Deployment", *name.split("/")) for name in names]

    def start(member):
        started.append(f"{member.ref.namespace}/{member.ref.name}")
        ended = Future()
        ended.set_result(None)
        return ended

    in_turns([FleetMember(ref=ref, estimated_saving=1) for ref in refs], at_once, start)

    assert started == expected
