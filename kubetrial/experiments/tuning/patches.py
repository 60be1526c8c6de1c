"""The patches that carry a trial's values into a workload, its ConfigMaps and its HPA."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubetrial.spec.objects import Object, Ref
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import SUFFIXES, is_sidecar
from kubetrial.workloads.scaling import Scaling
from kubetrial.workloads.settings import RuntimeSettings
from kubetrial.workloads.sizing import POD, PodSizing, Size


@dataclass(frozen=True)
class DraftPatch:
    """A patch as the experiment's file will have it. Its strings may be templates."""

    target: Ref
    data: Object
    condition: str = ""
    """Jinja2 for when it applies, if not always."""
    trial_only: bool = False
    comment: str = ""


def patches_for(
    found: Workload, sizing: PodSizing, settings: RuntimeSettings, scaling: Scaling
) -> Iterator[DraftPatch]:
    changes = {name: dict(fields) for name, fields in settings.containers.items() if fields}
    for size in sizing.sizes.values():
        resources = changes.setdefault(size.container, {}).setdefault("resources", {})
        resources.setdefault("requests", {})[size.resource] = _quantity(size, size.expression)
        if size.limit:
            resources.setdefault("limits", {})[size.resource] = _quantity(
                size, size.limit_expression
            )
    count = scaling.pods.count
    spec = {"replicas": f"{{{{ values.{count} }}}}"} if isinstance(count, str) else {}
    on_pods = [_on_pods(found, changes, spec), *_holding_patches(found, sizing)]
    yield from on_pods
    if found.ref.kind == "CronJob":  # trials run its Job, and `promote` changes the CronJob
        yield DraftPatch(found.ref, {"spec": {"jobTemplate": on_pods[0].data}})
    for name, data in settings.config_maps.items():
        yield DraftPatch(Ref("v1", "ConfigMap", name=name), {"data": data})
    if found.autoscaler and scaling.autoscaler_spec:
        yield DraftPatch(Ref.of(found.autoscaler), {"spec": scaling.autoscaler_spec})


def _holding_patches(found: Workload, sizing: PodSizing) -> Iterator[DraftPatch]:
    starting = {c["name"] for c in sizing.spec["initContainers"] if not is_sidecar(c)}
    for size in sizing.sizes.values():
        if not size.limit and size.container not in starting:
            limit = {"resources": {"limits": {size.resource: _quantity(size, size.expression)}}}
            yield replace(
                _on_pods(found, {size.container: limit}, {}),
                condition=f"{size.expression} != {size.today}",
                trial_only=True,
                comment=(
                    f"With no {size.resource} limit, a pod borrows from an idle node, and any "
                    "request seems enough. So trials are held to theirs. The answer has no limit."
                ),
            )


def _on_pods(found: Workload, changes: dict[str, Object], spec: Object) -> DraftPatch:
    pod = dict(changes.get(POD, {}))
    for field in ("initContainers", "containers"):
        names = [c["name"] for c in found.template["spec"].get(field, ()) if c["name"] in changes]
        if names:
            pod[field] = [{"name": name, **changes[name]} for name in names]
    target = found.ref._replace(kind="Job") if found.ref.kind == "CronJob" else found.ref
    return DraftPatch(target, {"spec": spec | {"template": {"spec": pod}}})


def _quantity(size: Size, expression: str) -> str:
    return f"{{{{ {expression} }}}}{SUFFIXES[size.resource]}"
