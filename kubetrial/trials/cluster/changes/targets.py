"""Which objects a trial changes, and what it makes of each."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field

from kubetrial.errors import InputError
from kubetrial.files.templates import RenderedPatch, RenderedTrial
from kubetrial.kube.client.api import Api, UnknownKind
from kubetrial.kube.labels import ATTEMPT, COPY, STOP_FIRST, with_metadata
from kubetrial.kube.node_autoscalers import undisrupted
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref, apply_patch, dig, labels_of

Lister = Callable[[Ref], list[Object]]


class NoMatch(InputError):
    """A patch's selector matches nothing."""


@dataclass
class PatchTarget:
    """What a trial does to one object: patch it, restart its pods, or both."""

    patches: list[RenderedPatch] = field(default_factory=list)
    """Empty for a workload that is only restarted."""
    reads_patched: bool = False
    """Whether its pods read a ConfigMap or Secret that is patched."""

    @property
    def changes_pods(self) -> bool:
        return self.reads_patched or any(patch.data is not None for patch in self.patches)

    @property
    def conditions(self) -> tuple[str, ...] | None:
        """The patches' own readiness gates, or None if any of them wants the usual check."""
        given = [patch.conditions for patch in self.patches]
        if not given or None in given:
            return None
        return tuple(condition for conditions in given for condition in conditions or ())

    def edit(self, original: Object, token: str | None, *, stop_first: bool = False) -> Object:
        """The patched object, with the attempt stamped on its pods if a token is given."""
        obj = deepcopy(original)
        for patch in self.patches:
            if patch.data is not None:
                obj = apply_patch(obj, patch.type, patch.data)
        # A patch may name the object in passing, for one namespace or API version of several.
        obj |= {key: original[key] for key in ("apiVersion", "kind")}
        named = {
            key: original["metadata"][key]
            for key in ("name", "namespace")
            if key in original["metadata"]
        }
        obj["metadata"] = (obj.get("metadata") or {}) | named
        if token and workloads.is_workload(Ref.of(obj)):
            template = dig(obj, "spec", "template", default={})
            marks = {ATTEMPT: token} | ({STOP_FIRST: "true"} if stop_first else {})
            stamped = with_metadata(template, "annotations", marks)
            obj = undisrupted(obj | {"spec": dig(obj, "spec", default={}) | {"template": stamped}})
        return obj


def find_targets(
    api: Api, trial: RenderedTrial, listed: Lister, get: Callable[[Ref], Object | None]
) -> dict[Ref, PatchTarget]:
    """The patches' own targets, and then the workloads that must restart to pick them up."""
    targets: dict[Ref, PatchTarget] = {}
    listed = _outside_sandboxes(listed)
    for patch in trial.patches:
        if not patch.for_job:
            for ref in _matching(api.resolve(patch.target), patch, listed):
                targets.setdefault(ref, PatchTarget()).patches.append(patch)
    for ref in list(targets):
        if ref.api_version == "v1" and ref.kind in ("ConfigMap", "Secret"):
            for obj in _workloads_in(api, ref.namespace, listed):
                if workloads.uses(obj, ref):
                    targets.setdefault(Ref.of(obj), PatchTarget()).reads_patched = True
        autoscaler = get(ref) if ref.kind == "HorizontalPodAutoscaler" else None
        if autoscaler and workloads.is_workload(scaled := scale_target(autoscaler)):
            targets.setdefault(scaled, PatchTarget())
    return targets


def _outside_sandboxes(listed: Lister) -> Lister:
    """Another run's copies may have the labels, and read the ConfigMaps, that a patch goes by."""
    return lambda kind: [obj for obj in listed(kind) if COPY not in labels_of(obj)]


def serves(api: Api, ref: Ref) -> bool:
    """Whether the cluster has this kind, which for a custom resource it may not."""
    try:
        api.resource(ref)
    except UnknownKind:
        return False
    return True


def scale_target(autoscaler: Object) -> Ref:
    scaled, namespace = autoscaler["spec"]["scaleTargetRef"], autoscaler["metadata"]["namespace"]
    version = "apps/v1" if scaled["kind"] in workloads.KINDS else scaled.get("apiVersion", "")
    return Ref(version, scaled["kind"], namespace, scaled["name"])


def autoscalers_in(namespace: str) -> Ref:
    return Ref("autoscaling/v2", "HorizontalPodAutoscaler", namespace)


def autoscaled(api: Api, namespace: str) -> set[Ref]:
    return set(map(scale_target, api.find_if_allowed(autoscalers_in(namespace)) or ()))


def _workloads_in(api: Api, namespace: str, listed: Lister) -> list[Object]:
    found = [obj for kind in workloads.KINDS for obj in listed(Ref("apps/v1", kind, namespace))]
    if serves(api, workloads.ROLLOUT):
        found += api.find_if_allowed(workloads.ROLLOUT._replace(namespace=namespace)) or ()
    return found


def _matching(ref: Ref, patch: RenderedPatch, listed: Lister) -> list[Ref]:
    if ref.name:
        return [ref]
    selector = patch.selector
    found = [Ref.of(obj) for obj in listed(ref) if not selector or selector.matches(labels_of(obj))]
    if not found:
        raise NoMatch(f"a patch's selector matches no {ref.kind} in namespace {ref.namespace}")
    return found
