"""The patches that carry a trial's values into a workload, its ConfigMaps and its HPA.

A trial's pods get no change that `promote` would not write. A limit of the trial's own would change
the program: a JVM picks its collector by it, and a cache its size.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.week import PEAK_PODS
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import SUFFIXES
from kubetrial.workloads.scaling import Scaling, most_replicas
from kubetrial.workloads.settings import RuntimeSettings
from kubetrial.workloads.sizing import POD, PodSizing, Size


@dataclass(frozen=True)
class DraftPatch:
    """A patch as the experiment's file will have it. Its strings may be templates."""

    target: Ref
    data: Object
    trial_only: bool = False


def patches_for(
    workload: Workload, sizing: PodSizing, settings: RuntimeSettings, scaling: Scaling
) -> Iterator[DraftPatch]:
    changes = {name: dict(fields) for name, fields in settings.containers.items() if fields}
    for size in sizing.sizes.values():
        resources = changes.setdefault(size.container, {}).setdefault("resources", {})
        resources.setdefault("requests", {})[size.resource] = _quantity(size, size.expression)
        if size.sets_limit:
            resources.setdefault("limits", {})[size.resource] = _quantity(
                size, size.limit_expression
            )
    count = None if workload.autoscaler else scaling.pods.count
    spec = {"replicas": f"{{{{ values.{count} }}}}"} if isinstance(count, str) else {}
    on_pods = _on_pods(workload, changes, spec)
    yield on_pods
    if workload.ref.kind == "CronJob":  # trials run its Job, and `promote` changes the CronJob
        yield DraftPatch(workload.ref, {"spec": {"jobTemplate": on_pods.data}})
    for name, data in settings.config_maps.items():
        yield DraftPatch(Ref("v1", "ConfigMap", name=name), {"data": data})
    if workload.autoscaler:
        yield from _on_autoscaler(workload.autoscaler, sizing, scaling)


def _on_autoscaler(autoscaler: Object, sizing: PodSizing, scaling: Scaling) -> Iterator[DraftPatch]:
    if scaling.autoscaler_spec:
        most = {"maxReplicas": most_replicas(autoscaler, sizing)}
        yield DraftPatch(Ref.of(autoscaler), {"spec": most | scaling.autoscaler_spec})
    if scaling.is_pinned:
        held = dict.fromkeys(("minReplicas", "maxReplicas"), f"{{{{ values.{PEAK_PODS} }}}}")
        yield DraftPatch(Ref.of(autoscaler), {"spec": held}, trial_only=True)


def _on_pods(workload: Workload, changes: dict[str, Object], spec: Object) -> DraftPatch:
    pod = dict(changes.get(POD, {}))
    for field in ("initContainers", "containers"):
        names = [
            c["name"] for c in workload.template["spec"].get(field, ()) if c["name"] in changes
        ]
        if names:
            pod[field] = [{"name": name, **changes[name]} for name in names]
    target = workload.ref._replace(kind="Job") if workload.ref.kind == "CronJob" else workload.ref
    return DraftPatch(target, {"spec": spec | {"template": {"spec": pod}}})


def _quantity(size: Size, expression: str) -> str:
    return f"{{{{ {expression} }}}}{SUFFIXES[size.resource]}"
