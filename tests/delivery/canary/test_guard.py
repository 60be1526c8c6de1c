"""What the guard calls harm, from pods' statuses and containers' counters."""

import pytest

from kubetrial.delivery.canary.guard import (
    Strain,
    bytes_a_second,
    harm_in_counters,
    harm_in_status,
    usage_between,
)
from kubetrial.kube.usage.cgroup import Sample

MIB = 2**20


def container(cpu="100m", memory="100Mi"):
    return {"name": "web", "resources": {"limits": {"cpu": cpu, "memory": memory}}}


def samples(seconds, *, throttled=0, mib=10, oom_kills=0):
    """One a second. `throttled` is how many of each second's ten periods were."""
    return [
        Sample(t, t, 0, throttled * t, throttled * t, mib * MIB, 0, 0, oom_kills=oom_kills)
        for t in range(seconds + 1)
    ]


def kind(seen, control=None, *, cpu="100m", ready_at=0):
    strain = Strain()
    if control:
        strain.include(container(cpu="500m"), control)
    harm = harm_in_counters("web-1", container(cpu), seen, strain, ready_at)
    return harm and harm.kind


def test_memory_close_to_its_limit_is_harm_unless_the_controls_are_as_close():
    assert kind(samples(1, mib=89)) is None
    assert kind(samples(1, mib=91)) == "memory"
    assert kind(samples(1, mib=94), control=samples(1, mib=93)) is None
    assert kind(samples(1, mib=98), control=samples(1, mib=93)) == "memory"


def test_a_worker_process_that_is_killed_is_harm_although_its_container_lives():
    assert kind(samples(1, oom_kills=1)) == "out of memory"


def test_throttling_is_harm_once_it_has_lasted_and_the_controls_are_spared():
    assert kind(samples(4, throttled=10)) is None
    assert kind(samples(5, throttled=10)) == "throttling"
    assert kind(samples(5, throttled=10), control=samples(5, throttled=9)) is None


def test_a_nearly_idle_container_may_be_throttled_whenever_it_runs():
    assert kind(samples(60, throttled=1)) is None


def test_throttling_before_the_pod_is_ready_does_not_count():
    assert kind(samples(30, throttled=10), ready_at=None) is None
    assert kind(samples(30, throttled=10), ready_at=28) is None


def test_under_an_unchanged_limit_one_long_job_is_no_harm():
    assert kind(samples(20, throttled=10), control=samples(20), cpu="500m") is None
    assert kind(samples(60, throttled=10), control=samples(60), cpu="500m") == "throttling"


def test_what_a_pod_received_to_start_is_no_part_of_its_chatter():
    seen = [Sample(t, t, 0, 0, 0, MIB, 0, 0, received=min(t, 1) * MIB + 100 * t) for t in range(8)]

    assert (bytes_a_second(seen, since=1.5), bytes_a_second(seen, since=9)) == (100, None)


def test_what_a_pod_received_is_known_although_no_sample_follows_the_end():
    seen = [Sample(t, t, 0, 0, 0, MIB, 0, 0, received=100 * t) for t in range(11)]

    assert usage_between(seen, 2.5, 10.4).received_bytes == 800


@pytest.mark.parametrize(
    ("group", "status", "expected"),
    [
        ("containerStatuses", {"state": {"running": {"startedAt": "now"}}}, None),
        ("containerStatuses", {"state": {"terminated": {"exitCode": 0}}}, "crash"),
        ("containerStatuses", {"lastState": {"terminated": {"exitCode": 1}}}, "crash"),
        (
            "containerStatuses",
            {"state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}},
            "out of memory",
        ),
        ("initContainerStatuses", {"state": {"terminated": {"exitCode": 0}}}, None),
        ("initContainerStatuses", {"lastState": {"terminated": {"exitCode": 1}}}, None),
    ],
)
def test_a_container_that_should_last_must_not_end(group, status, expected):
    name = "web" if group == "containerStatuses" else "wait"
    spec = {"containers": [container()], "initContainers": [{"name": "wait"}]}
    pod = {
        "metadata": {"name": "web-1"},
        "spec": spec | {"restartPolicy": "Never"},
        "status": {group: [{"name": name, **status}]},
    }

    harm = harm_in_status(pod)

    assert (harm and harm.kind) == expected
