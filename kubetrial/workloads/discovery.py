"""Reads a workload and the objects around it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from kubetrial.backends.cluster.changes.targets import autoscalers_in, scale_target
from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import UNDO
from kubetrial.kube.status import pods, workloads
from kubetrial.objects import Object, Ref, annotations_of, dig, labels_of, matches

_KINDS = {
    **dict.fromkeys(("deployment", "deployments", "deploy"), "Deployment"),
    **dict.fromkeys(("statefulset", "statefulsets", "sts"), "StatefulSet"),
}


@dataclass(frozen=True)
class Workload:
    workload: Object
    services: Sequence[Object] = ()
    """Those that select its pods."""
    autoscaler: Object | None = None
    pod: Object | None = None
    """One of its pods, which shows what admission adds: default resources and sidecars."""
    config_maps: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The data of those that its pods read, by name."""

    @property
    def ref(self) -> Ref:
        return Ref.of(self.workload)

    @property
    def template(self) -> Object:
        return dict(self.workload["spec"]["template"])


def workload_named(text: str, namespace: str) -> Ref:
    kind, _, name = text.partition("/")
    known = _KINDS.get(kind.lower().removesuffix(".apps"))
    if not known or not name:
        raise InputError(f"name the workload as deployment/NAME or statefulset/NAME, not {text!r}")
    return Ref("apps/v1", known, namespace, name)


def discover(api: Api, ref: Ref) -> Workload:
    workload = _tunable(api, ref)
    template = workload["spec"]["template"]
    services = [
        service
        for service in api.find(Ref("v1", "Service", ref.namespace))
        if (selector := dig(service, "spec", "selector"))
        and matches({"matchLabels": selector}, labels_of(template))
    ]
    autoscalers = api.find(autoscalers_in(ref.namespace))
    own = workloads.pods_of(workload, api.find_if_allowed(workloads.pods_in(ref.namespace)) or ())
    return Workload(
        workload,
        services,
        next((each for each in autoscalers if scale_target(each) == ref), None),
        max(own, key=pods.created, default=None),
        _config_maps(api, ref.namespace, template["spec"]),
    )


def _tunable(api: Api, ref: Ref) -> Object:
    if (workload := api.get(ref)) is None:
        others = [obj["metadata"]["name"] for obj in api.find_if_allowed(ref) or ()]
        hint = f"the namespace has {', '.join(others[:10])}" if others else "is -n right?"
        raise InputError(f"there is no {ref} in {api.transport.kubeconfig}; {hint}")
    if UNDO in annotations_of(workload):
        raise InputError(
            f"{ref} has a trial's settings, not its own; "
            "wait for that run, or run `kubetrial sweep` if it has died"
        )
    if not workloads.desired_pods(workload):
        raise InputError(f"{ref} has no replicas, and so no baseline; scale it up first")
    return workload


def _config_maps(api: Api, namespace: str, pod_spec: Object) -> dict[str, Mapping[str, str]]:
    found = {}
    for name in workloads.used_by(pod_spec, "ConfigMap"):
        with suppress(ApiError):  # one that we may not read is no reason to give up
            found[name] = dig(api.get(Ref("v1", "ConfigMap", namespace, name)), "data", default={})
    return found
