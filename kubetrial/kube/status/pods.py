"""Pure judgements about one pod: is it running, has it crashed, and could it ever be scheduled?"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from kubetrial.spec.objects import (
    Object,
    all_containers,
    dig,
    labels_of,
    lasting_containers,
    matches,
    parse_quantity,
    parse_time,
)

_QUOTA = re.compile(r"exceeded quota: .*?requested: (\S+), used: \S+, limited: (\S+)")
_NEVER_ADMITTED = ("usage per", "limit to request ratio", "must specify", "is invalid")


@dataclass(frozen=True)
class Crash:
    """One container's latest unwanted ending."""

    pod: Object
    container: str
    ending: Object
    """The container's `terminated` state."""
    count: int
    """How often this container has ended so far."""
    restarted: bool
    """Whether it is running again, so that the crash is in its previous log."""

    @property
    def out_of_memory(self) -> bool:
        said = self.ending.get("message", "") if self.ending.get("reason") == "StartError" else ""
        return self.ending.get("reason") == "OOMKilled" or blames_memory(said)

    @property
    def time(self) -> datetime | None:
        return parse_time(at) if (at := self.ending.get("finishedAt")) else None

    def __str__(self) -> str:
        subject = f"container {self.container} of pod {self.pod['metadata']['name']}"
        if not self.out_of_memory:
            detail = f": {self.ending['message'].strip()}" if self.ending.get("message") else ""
            return f"{subject} exited with code {self.ending.get('exitCode')}{detail}"
        spec = self.pod["spec"]
        containers = {c["name"]: c for c in all_containers(spec)}
        limit = dig(containers[self.container], "resources", "limits", "memory")
        return f"{subject} ran out of memory" + (f" (limit {limit})" if limit else "")


def statuses(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def condition(obj: Object, name: str) -> Object:
    conditions = dig(obj, "status", "conditions", default=())
    return next((item for item in conditions if item.get("type") == name), {})


def is_ready(pod: Object) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def is_leaving(obj: Object) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def left_before(pod: Object, moment: datetime) -> bool:
    """Whether it was told to stop by then. Its `deletionTimestamp` is when it must have stopped."""
    metadata = pod["metadata"]
    grace = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
    return is_leaving(pod) and parse_time(metadata["deletionTimestamp"]) - grace < moment


def is_over(pod: Object) -> bool:
    """Whether nothing in the pod runs, or ever will again."""
    if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return True
    return is_leaving(pod) and not any("running" in s.get("state", {}) for s in statuses(pod))


def has_ended(pod: Object) -> bool:
    """Whether every container has terminated, which shows a moment before the pod's phase does."""
    states = [status["state"] for status in dig(pod, "status", "containerStatuses", default=())]
    return bool(states) and all("terminated" in state for state in states)


def created(obj: Object) -> datetime:
    return parse_time(obj["metadata"]["creationTimestamp"])


def crashes(pod: Object) -> list[Crash]:
    """The latest unwanted ending of each container."""
    serving = {status["name"] for status in dig(pod, "status", "containerStatuses", default=())}
    must_last = serving if pod["spec"].get("restartPolicy", "Always") == "Always" else set()
    found = []
    for status in statuses(pod):
        state, name = status.get("state", {}), status["name"]
        ending = state.get("terminated") or dig(status, "lastState", "terminated")
        if ending and (ending.get("exitCode") or name in must_last):
            restarted = "running" in state
            count = status.get("restartCount", 0) + (not restarted)
            found.append(Crash(pod, name, ending, count, restarted))
    return found


def disruption(pod: Object) -> str | None:
    """What took the pod away, if that was an eviction, a preemption or its node."""
    if (target := condition(pod, "DisruptionTarget")).get("status") == "True":
        return str(target.get("message") or target.get("reason"))
    status = pod.get("status", {})
    if status.get("phase") == "Failed" and status.get("reason") not in (None, "DeadlineExceeded"):
        return str(status.get("message") or status["reason"])
    return None


def blames_memory(message: str) -> bool:
    """Whether the runtime's error means that a limit was too low even to start."""
    return bool(re.search(r"OOM-killed|memory limit too low|cannot allocate memory", message))


def requests(pod: Object) -> dict[str, Decimal]:
    """What the scheduler must find room for."""
    spec = pod["spec"]
    lasting = lasting_containers(spec)
    total: dict[str, Decimal] = {}
    for container in lasting:
        for name, amount in _requested(container).items():
            total[name] = total.get(name, Decimal(0)) + amount
    for container in spec.get("initContainers", ()):
        for name, amount in _requested(container).items():
            total[name] = max(total.get(name, Decimal(0)), amount)
    return total


def fits_no_node(pod: Object, nodes: list[Object] | None) -> bool:
    """Whether the unschedulable pod would not fit even if every node were empty."""
    said = condition(pod, "PodScheduled").get("message", "")
    if re.match(r"0/(\d+) nodes are available: \1 node\(s\) didn't match Pod's node aff", said):
        return True
    if nodes is None:  # we may not list them, so go by whether the scheduler sees any hope
        hopeless = re.search(r"0/(\d+) nodes are available: \1 Preemption is not helpful", said)
        return bool(hopeless and "Insufficient" in said)
    selector = {"matchLabels": pod["spec"].get("nodeSelector")}
    candidates = [node for node in nodes if matches(selector, labels_of(node))]
    return bool(candidates) and not any(_could_hold(node, pod) for node in candidates)


def is_never_admitted(refusal: str, replicas: int) -> bool:
    """Whether this reason for not creating a pod would hold even in an empty namespace."""
    if quota := _QUOTA.search(refusal):
        wanted, limits = (_amounts(group.split(",")) for group in quota.groups())
        return any(amount * replicas > limits[name] for name, amount in wanted.items())
    return any(phrase in refusal for phrase in _NEVER_ADMITTED)


def _requested(container: Object) -> dict[str, Decimal]:
    given = dig(container, "resources", "requests", default={})
    return {name: parse_quantity(amount) for name, amount in given.items()}


def _could_hold(node: Object, pod: Object) -> bool:
    room = dig(node, "status", "allocatable", default={})
    return all(parse_quantity(room.get(name, 0)) >= need for name, need in requests(pod).items())


def _amounts(pairs: Iterable[str]) -> dict[str, Decimal]:
    return {pair.split("=")[0]: parse_quantity(pair.split("=")[1]) for pair in pairs}
