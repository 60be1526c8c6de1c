"""Decides what has become of a promoted change, from one look at the cluster. It is pure.

    not deployed → watching → held
                       ↘        ↓
                 regressed or outdated

The last two are final for a promotion, except that an outdated one may still regress.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from kubetrial.delivery.tracking import images_of
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, dig, lasting_containers
from kubetrial.spec.objects.fields import ORDER, at, describe, differences, equal
from kubetrial.store.deliveries import ContainerFigures, DeliveryRecord, Standing
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import Resource, amount

HOURS_TO_HOLD = 24.0
"""A whole day, so that the busy hours and the nightly work are part of it."""

_LOOKS_IN_A_ROW = 3  # a sample of a few seconds may fall on a start-up or a burst
_MOST_RESTARTS = 1
_MOST_THROTTLED = 0.25
_CLEARLY_MORE_THROTTLED = 0.15
_MOST_OF_MEMORY_LIMIT = 0.95
_MOST_OF_PROVEN_CPU = 1.5
_NEGLIGIBLE_MILLICORES = 20


@dataclass(frozen=True)
class Look:
    """What the cluster shows of one delivery at one moment."""

    at: datetime
    objects: dict[Ref, Object]
    """The changed objects and the followed workloads that exist, by their names in the record."""
    pods: Sequence[Object] = ()
    """Those of the followed workloads' pods that have the new settings."""
    usage: Sequence[ContainerFigures] = ()
    is_history: bool = False
    """Whether the usage is that of the busy hours, and not a sample of this moment."""


@dataclass(frozen=True)
class Arrival:
    """How many of a change's fields the cluster has."""

    arrived: int
    waiting: int
    """How many still have their old value."""
    overruled: list[str]
    """Those that somebody has given a third value, in words."""

    @classmethod
    def of(cls, record: DeliveryRecord, objects: dict[Ref, Object]) -> "Arrival":
        arrived, waiting, overruled = 0, 0, []
        for before, after in record.pairs:
            ref = Ref.of(after)
            if ref not in objects:
                overruled.append(f"{ref} is gone")
                continue
            for path, (was, now) in differences(before, after).items():
                if path[-1] == ORDER:
                    continue
                value = at(objects[ref], path)
                if equal(path, value, now):
                    arrived += 1
                elif equal(path, value, was):
                    waiting += 1
                else:
                    overruled.append(f"somebody has changed {describe(path)} of {ref}")
        return cls(arrived, waiting, overruled)

    @property
    def is_complete(self) -> bool:
        return not (self.waiting or self.overruled)


def judge(record: DeliveryRecord, look: Look, hours: float = HOURS_TO_HOLD) -> Standing:
    """The new standing. A change has held once it has run that many hours with nothing wrong."""
    last, arrival = record.standing, Arrival.of(record, look.objects)
    standing = last.but(checked_at=look.at, deployed=arrival.is_complete)
    if last.state == "regressed":
        return standing

    moved_on = [*_new_images(record, look), *arrival.overruled]
    if not arrival.arrived:
        standing = standing.but(since=look.at, arrived_at=None, now=(), strains={})
        if moved_on:
            return standing.but(state="outdated", reason=moved_on[0])
        before = tuple(look.usage) or last.before
        reason = "the cluster has the old settings"
        return standing.but(state="not deployed", reason=reason, before=before)

    starved, outgrown = dict(_starved(record, look)), dict(_outgrown(record, look))
    strains = {name: last.strains.get(name, 0) + 1 for name in starved | outgrown}
    lasting = [name for name in strains if look.is_history or strains[name] >= _LOOKS_IN_A_ROW]
    arrived_at = last.arrived_at or look.at
    standing = standing.but(arrived_at=arrived_at, strains=strains)
    standing = standing.but(now=tuple(look.usage) or last.now)

    failures = list(_memory_failures(record, look))
    if not moved_on:  # Otherwise the new image or settings are the likelier cause.
        failures += _other_failures(record, look)
        failures += [starved[name] for name in lasting if name in starved]
    if failures:
        return standing.but(state="regressed", reason=failures[0])
    moved_on += [outgrown[name] for name in lasting if name in outgrown]
    if moved_on or last.state == "outdated":
        return standing.but(state="outdated", reason=next(iter(moved_on), last.reason))

    watched = look.at - arrived_at
    if last.state != "held" and (missing := _still_missing(record, look, arrival)):
        return standing.but(state="watching", reason=missing)
    so_far = f"nothing has gone wrong in {watched / timedelta(hours=1):.1f} hours"
    if last.state != "held" and (strains or watched < timedelta(hours=hours)):
        return standing.but(state="watching", reason=f"{so_far}, of {hours:g}")
    return standing.but(state="held", reason=so_far)


def _still_missing(record: DeliveryRecord, look: Look, arrival: Arrival) -> str | None:
    if arrival.waiting:
        return "only some of the settings have arrived"
    for workload in _live_workloads(record, look):
        if workloads.is_workload(Ref.of(workload)) and (
            remaining := workloads.rollout_remaining(workload)
        ):
            return f"{Ref.of(workload)} waits for {remaining}"
    return None if look.pods else "no pod has the new settings yet"


def _new_images(record: DeliveryRecord, look: Look) -> Iterator[str]:
    for followed in record.workloads:
        images = images_of(look.objects[followed.ref]) if followed.ref in look.objects else {}
        for container, image in images.items():
            if image != followed.images.get(container):
                yield f"{followed.ref} now runs {image}, which was not tried"


def _memory_failures(record: DeliveryRecord, look: Look) -> Iterator[str]:
    for crash in _crashes(record, look):
        if crash.out_of_memory:
            yield str(crash)
    for pod in look.pods:
        status = pod.get("status", {})
        if status.get("reason") == "Evicted" and "resource: memory" in status.get("message", ""):
            yield f"pod {pod['metadata']['name']} was evicted for the memory that it used"
    for used in look.usage:
        # History covers only the time since the change, but a pod's status may be older.
        if used.oom_killed and look.is_history and not _was_killed_earlier(record, look):
            yield f"{_named(used)} has run out of memory"
        limit = _lowered(record, used, "limits", "memory")
        if limit and (used.peak_memory_mib or 0) > _MOST_OF_MEMORY_LIMIT * limit:
            yield f"{_named(used)} has used {used.peak_memory_mib:.0f} MiB of its limit of {limit}"


def _other_failures(record: DeliveryRecord, look: Look) -> Iterator[str]:
    for crash in _crashes(record, look):
        is_new_pod = pods.created(crash.pod) >= record.standing.since
        if is_new_pod and crash.count > _MOST_RESTARTS:
            yield f"{crash}, and has ended {crash.count} times"
    for workload in _live_workloads(record, look):
        progress = pods.condition(workload, "Progressing")
        if workloads.is_observed(workload) and progress.get("reason") == "ProgressDeadlineExceeded":
            yield f"the new pods of {Ref.of(workload)} did not become ready in time"


def _starved(record: DeliveryRecord, look: Look) -> Iterator[tuple[str, str]]:
    """Containers that wait for CPU far more than before, each under a key that lasts."""
    for used in look.usage:
        before = _counterpart(used, record.standing.before)
        earlier_share = (before and before.throttled_share) or 0
        most = max(_MOST_THROTTLED, earlier_share + _CLEARLY_MORE_THROTTLED)
        if used.throttled_share and used.throttled_share > most:
            yield (
                f"throttling of {_named(used)}",
                f"{_named(used)} is throttled in {used.throttled_share:.0%} of its periods, "
                f"against {earlier_share:.0%} before",
            )


def _outgrown(record: DeliveryRecord, look: Look) -> Iterator[tuple[str, str]]:
    """Containers that do more work than the trials gave them."""
    for used in look.usage:
        predicted = _counterpart(used, record.predicted)
        proven_cpu = predicted.cpu_millicores if predicted else None
        if proven_cpu is not None and used.cpu_millicores:
            most = max(_MOST_OF_PROVEN_CPU * proven_cpu, proven_cpu + _NEGLIGIBLE_MILLICORES)
            if used.cpu_millicores > most:
                yield (
                    f"CPU of {_named(used)}",
                    f"traffic is past what was proven: {_named(used)} uses "
                    f"{used.cpu_millicores:.0f}m of CPU, and used {proven_cpu:.0f}m in the trials",
                )
        request = _lowered(record, used, "requests", "memory")
        if request and (used.peak_memory_mib or 0) > request:
            yield (
                f"memory of {_named(used)}",
                f"{_named(used)} has used {used.peak_memory_mib:.0f} MiB, and requests {request}",
            )


def _crashes(record: DeliveryRecord, look: Look) -> list[pods.Crash]:
    """A pod that is told to stop ends too, but that is no crash."""
    crashes = [
        crash for pod in look.pods if not pods.is_leaving(pod) for crash in pods.crashes(pod)
    ]
    return [crash for crash in crashes if crash.time and crash.time >= record.standing.since]


def _was_killed_earlier(record: DeliveryRecord, look: Look) -> bool:
    kills = [crash for pod in look.pods for crash in pods.crashes(pod) if crash.out_of_memory]
    return any(kill.time and kill.time < record.standing.since for kill in kills)


def _lowered(
    record: DeliveryRecord, used: ContainerFigures, side: str, resource: Resource
) -> int | None:
    """The container's new request or limit, if the change lowered it or gave it its first."""

    def value_in(workload: Object) -> int | None:
        for container in lasting_containers(Workload(workload).template["spec"]):
            if container["name"] == used.container:
                return amount(resource, dig(container, "resources", side, resource))
        return None

    for before, after in record.pairs:
        if Ref.of(after) == used.workload:
            was, now = value_in(before), value_in(after)
            return now if now and (not was or now < was) else None
    return None


def _live_workloads(record: DeliveryRecord, look: Look) -> list[Object]:
    return [look.objects[each.ref] for each in record.workloads if each.ref in look.objects]


def _counterpart(
    used: ContainerFigures, others: Sequence[ContainerFigures]
) -> ContainerFigures | None:
    key = (used.workload, used.container)
    return next((other for other in others if (other.workload, other.container) == key), None)


def _named(used: ContainerFigures) -> str:
    return f"container {used.container} of {used.workload}"
