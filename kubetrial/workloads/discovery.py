"""Reads a workload and the objects around it."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.exec import ExecError, RemoteCommand
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER, UNDO
from kubetrial.kube.namespace_policy import assigned_user_id
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, labels_of, lasting_containers
from kubetrial.trials.cluster.changes.targets import autoscalers_in, scale_target
from kubetrial.trials.cluster.copies.labels import selecting
from kubetrial.workloads.runtimes import Process, process

_KINDS = {
    Ref("apps/v1", "Deployment"): "deploy",
    Ref("apps/v1", "StatefulSet"): "sts",
    Ref("apps/v1", "DaemonSet"): "ds",
    workloads.ROLLOUT: "ro",
    Ref("batch/v1", "Job"): "job",
    Ref("batch/v1", "CronJob"): "cj",
}
"""The kinds that can be tuned, each with its short name in kubectl."""
BATCH_KINDS = ("Job", "CronJob")


@dataclass(frozen=True)
class Workload:
    """A workload as the cluster has it, with the objects that bear on how it may be sized."""

    workload: Object
    services: Sequence[Object] = ()
    """Those that select its pods."""
    autoscaler: Object | None = None
    pod: Object | None = None
    """One of its pods, which shows what admission adds: default resources and sidecars."""
    config_maps: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The data of those that its pods read, by name."""
    disruption_budgets: Sequence[Object] = ()
    """Those that select its pods."""
    limit_ranges: Sequence[Object] = ()
    quotas: Sequence[Object] = ()
    user_id: int | None = None
    """The user that our pods must run as, where OpenShift has assigned one to the namespace."""
    shared_config_maps: Mapping[str, str] = field(default_factory=dict)
    """For each of its ConfigMaps that other pods read too, the name of one such pod."""
    processes: Mapping[str, Process] = field(default_factory=dict)
    """What each container really runs, and with which variables, where that can be read."""
    unshared_claims: Sequence[str] = ()
    """Those of its PersistentVolumeClaims that only one node can mount."""

    @property
    def ref(self) -> Ref:
        return Ref.of(self.workload)

    @property
    def template(self) -> Object:
        return dict(self.controller_spec["template"])

    @property
    def digest(self) -> str:
        """It changes with the image, the settings, and the ConfigMaps that the pods read."""
        content = json.dumps([self.template["spec"], self.config_maps], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    @property
    def controller_spec(self) -> Object:
        """The spec that has the pod template: the workload's own, or that of a CronJob's Jobs."""
        spec = self.workload["spec"]
        return dict(dig(spec, "jobTemplate", "spec", default=spec))


def workload_named(text: str, namespace: str) -> Ref:
    spelling, _, name = text.partition("/")
    word, _, group = spelling.lower().partition(".")
    for kind, short in _KINDS.items():
        known = word in (kind.kind.lower(), f"{kind.kind.lower()}s", short)
        if name and known and group in ("", kind.api_version.partition("/")[0]):
            return kind._replace(namespace=namespace, name=name)
    raise InputError(
        f"name the workload as deployment/NAME, not {text!r}; "
        "statefulset, daemonset, rollout, job and cronjob are kinds too"
    )


def discover(api: Api, ref: Ref) -> Workload:
    def listed(api_version: str, kind: str) -> list[Object]:
        return api.find_if_allowed(Ref(api_version, kind, ref.namespace)) or []

    workload = _tunable(api, ref)
    template = Workload(workload).template
    autoscalers = api.find(autoscalers_in(ref.namespace))
    all_pods = listed("v1", "Pod")
    own_pods = workloads.pods_of(workload, all_pods)
    pod = max(own_pods, key=lambda pod: (pods.is_ready(pod), pods.created(pod)), default=None)
    config_maps = config_maps_of(api, ref.namespace, template["spec"])
    return Workload(
        workload,
        list(selecting(labels_of(template), api.find(Ref("v1", "Service", ref.namespace)))),
        next((each for each in autoscalers if scale_target(each) == ref), None),
        pod,
        config_maps,
        list(selecting(labels_of(template), listed("policy/v1", "PodDisruptionBudget"))),
        listed("v1", "LimitRange"),
        listed("v1", "ResourceQuota"),
        assigned_user_id(api, ref.namespace),
        _read_by_others(config_maps, [each for each in all_pods if each not in own_pods]),
        _processes(api, pod) if pod else {},
        _unshared_claims(api, ref.namespace, template["spec"]),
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
    if problem := workloads.missing_template(workload):
        raise InputError(f"{ref} {problem}")
    if not workloads.desired_pods(workload):
        raise InputError(f"{ref} has no replicas, and so no baseline; scale it up first")
    return workload


def config_maps_of(api: Api, namespace: str, pod_spec: Object) -> dict[str, Mapping[str, str]]:
    found = {}
    for name in workloads.used_by(pod_spec, "ConfigMap"):
        with suppress(ApiError):  # one that we may not read is no reason to give up
            found[name] = dig(api.get(Ref("v1", "ConfigMap", namespace, name)), "data", default={})
    return found


def _read_by_others(config_maps: Collection[str], others: Sequence[Object]) -> dict[str, str]:
    return {
        name: pod["metadata"]["name"]
        for pod in others
        if OWNER not in labels_of(pod) and not pods.is_over(pod)
        for name in workloads.used_by(pod["spec"], "ConfigMap")
        if name in config_maps
    }


def _processes(api: Api, pod: Object) -> dict[str, Process]:
    """With no shell in the image, or no right to `pods/exec`, there are none."""
    processes = {}
    for container in lasting_containers(pod["spec"]):
        command = ("sh", "-c", process.SCRIPT)
        with (
            suppress(ExecError),
            closing(RemoteCommand(api, pod, container["name"], command)) as shell,
        ):
            if seen := process.parse(shell.ask(process.END)):
                processes[container["name"]] = seen
    return processes


def _unshared_claims(api: Api, namespace: str, pod_spec: Object) -> list[str]:
    """A claim that we may not read is taken to be of the usual kind, `ReadWriteOnce`."""
    names = []
    for volume in pod_spec.get("volumes") or ():
        if name := dig(volume, "persistentVolumeClaim", "claimName"):
            claim = None
            with suppress(ApiError):
                claim = api.get(Ref("v1", "PersistentVolumeClaim", namespace, name))
            modes = dig(claim, "spec", "accessModes", default=())
            if not {"ReadWriteMany", "ReadOnlyMany"} & set(modes):
                names.append(name)
    return names
