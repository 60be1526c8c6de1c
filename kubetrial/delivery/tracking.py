"""Records a promotion, so that `verify` can follow it and `promote --revert` can take it back."""

import logging
from collections.abc import Iterable, Sequence
from statistics import fmean

from kubetrial.delivery.promotion import Pair, Promotion
from kubetrial.errors import KubetrialError, Stopped
from kubetrial.kube.client.api import Api
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref, all_containers, dig
from kubetrial.spec.objects.changes import editable
from kubetrial.spec.objects.fields import differences
from kubetrial.spec.usage import ContainerUsage
from kubetrial.store import Database, TrialRecord, now
from kubetrial.store.deliveries import (
    ContainerFigures,
    Deliveries,
    DeliveryRecord,
    FollowedWorkload,
    Standing,
    WrittenFile,
)
from kubetrial.trials.cluster.changes.targets import find_targets
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.observation import observe
from kubetrial.workloads.production import Production
from kubetrial.workloads.scan.options import HistoryOptions

log = logging.getLogger(__name__)

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def delivery_of(promotion: Promotion, api: Api | None) -> DeliveryRecord:
    """What is to be stored, from before anything is changed. Helm values need no cluster.

    Promoting the same result again, as with `--write` after `--apply`, continues its record.
    """
    findings, earlier = promotion.findings, promotion.earlier
    record, saving = findings.record, findings.saving
    delivery = DeliveryRecord(
        **record.identity._asdict(),
        round=record.round,
        trial=promotion.trial.number,
        context=record.settings.context,
        promoted_at=now(),
        saving=saving.mean if saving and promotion.is_proven else None,
        standing=Standing(since=api.clock() if api else now()),
    )
    if earlier and not earlier.standing.deployed:  # The files may still hold that one's settings.
        delivery = delivery.but(files=earlier.files)
    if api is None:
        return delivery

    pairs = _pairs_to_keep(promotion.changed_objects(api))
    followed = _affected_workloads(api, promotion, pairs)
    refs = [Ref.of(workload) for workload in followed]
    if earlier and _is_continued(earlier, delivery, refs):
        return earlier
    before = [figures for workload in followed for figures in _usage_today(api, workload)]
    return delivery.but(
        pairs=tuple(pairs),
        workloads=tuple(
            FollowedWorkload(ref=Ref.of(workload), images=images_of(workload))
            for workload in followed
        ),
        predicted=tuple(_predicted(promotion, followed)),
        standing=delivery.standing.but(before=tuple(before)),
    )


def save(delivery: DeliveryRecord, written: Sequence[WrittenFile] = ()) -> DeliveryRecord:
    """A file that is written a second time keeps the text that it had before the first."""
    files = {file.name: file for file in delivery.files}
    for file in written:
        earlier = files.get(file.name)
        is_next_step = earlier is not None and earlier.after == file.before
        files[file.name] = file.but(before=earlier.before) if earlier and is_next_step else file
    delivery = delivery.but(files=tuple(files.values()))
    Deliveries(Database()).put(delivery)
    return delivery


def has_pods(obj: Object) -> bool:
    return workloads.is_workload(Ref.of(obj)) or obj["kind"] == "CronJob"


def images_of(workload: Object) -> dict[str, str]:
    pod_spec = dig(Workload(workload).controller_spec, "template", "spec", default={})
    containers = all_containers(pod_spec)
    return {container["name"]: container.get("image", "") for container in containers}


def figures_of(ref: Ref, production: Production) -> list[ContainerFigures]:
    return [
        ContainerFigures(
            workload=ref,
            container=name,
            cpu_millicores=production.total_cpu_millicores.get(name),
            peak_memory_mib=reading.peak_memory_mib,
            throttled_share=reading.throttled_share,
            oom_killed=reading.oom_killed,
        )
        for name, reading in production.containers.items()
    ]


def _is_continued(earlier: DeliveryRecord, delivery: DeliveryRecord, refs: list[Ref]) -> bool:
    same_result = (earlier.round, earlier.trial) == (delivery.round, delivery.trial)
    same_place = [workload.ref for workload in earlier.workloads] == refs
    starts_afresh = earlier.standing.state == "regressed" and not earlier.standing.deployed
    return same_result and same_place and not starts_afresh


def _pairs_to_keep(pairs: Iterable[Pair]) -> list[Pair]:
    def trimmed(obj: Object) -> Object:
        obj = editable(obj)
        obj["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
        return obj

    return [
        (trimmed(before), trimmed(after))
        for before, after in pairs
        if before["kind"] != "Secret" and differences(before, after)
    ]


def _affected_workloads(api: Api, promotion: Promotion, pairs: Sequence[Pair]) -> list[Object]:
    """Those that are patched, read a patched ConfigMap or have a patched HPA, after the change."""
    changed = {Ref.of(after): after for _, after in pairs}
    affected = []
    for ref in find_targets(api, promotion.rendered, api.find, api.get):
        obj = changed.get(ref) or api.get(ref)
        if obj and has_pods(obj):
            affected.append(obj)
    return affected


def _usage_today(api: Api, workload: Object) -> list[ContainerFigures]:
    """It is only for comparison later, so a promotion does not fail for want of it."""
    ref = Ref.of(workload)
    try:
        return figures_of(ref, observe(api, api.get(ref) or workload, HistoryOptions()))
    except Stopped:
        raise
    except KubetrialError as error:
        log.debug("cannot read the usage of %s: %s", ref, error)
        return []


def _predicted(promotion: Promotion, followed: Sequence[Object]) -> list[ContainerFigures]:
    """What the containers used in the runs of these very settings."""
    assignments = promotion.trial.assignments
    runs = [trial for trial in promotion.findings.measured if trial.assignments == assignments]
    predicted = []
    for workload in followed:
        ref = Ref.of(workload)
        usages = [used for run in runs for used in run.usage or () if used.workload == ref.name]
        for container in dict.fromkeys(used.container for used in usages):
            own = [used for used in usages if used.container == container]
            predicted.append(_summed_up(ref, own, _pods_in_runs(workload, runs)))
    return predicted


def _summed_up(ref: Ref, usages: Sequence[ContainerUsage], pods: float) -> ContainerFigures:
    cpu = [used.cpu_millicores for used in usages if used.cpu_millicores is not None]
    peaks = [used.peak_memory_mib for used in usages if used.peak_memory_mib is not None]
    throttled = [used.throttled_share for used in usages if used.throttled_share is not None]
    return ContainerFigures(
        workload=ref,
        container=usages[0].container,
        cpu_millicores=fmean(cpu) * pods if cpu else None,
        peak_memory_mib=max(peaks, default=None),
        throttled_share=max(throttled, default=None),
    )


def _pods_in_runs(workload: Object, runs: Sequence[TrialRecord]) -> float:
    name = Ref.of(workload).name
    counts = [
        count.mean for run in runs for count in run.pod_counts or () if count.workload == name
    ]
    return fmean(counts) if counts else max(workloads.desired_pods(workload), 1)
