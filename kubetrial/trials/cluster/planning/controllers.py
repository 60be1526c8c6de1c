"""Finding the controllers that would undo a trial's patch, and saying how to stop each."""

from collections.abc import Iterator, Sequence

from kubetrial.kube.client.api import Api
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, labels_of
from kubetrial.spec.objects.changes import Change
from kubetrial.trials.cluster.changes.targets import PatchTarget, autoscaled, serves

_FLUX_KINDS = {"kustomize": "kustomization", "helm": "helmrelease"}
_ARGO_MANAGERS = {"argocd-controller", "argocd-application-controller"}


def vertical_autoscalers_in(namespace: str) -> Ref:
    return Ref("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", namespace)


def controller_warnings(
    api: Api, obj: Object, target: PatchTarget, changes: Sequence[Change]
) -> list[str]:
    """Warnings about whatever else sets the fields of an object that trials patch."""
    ref = Ref.of(obj)
    warnings = [
        f"{ref} is managed by {tool}, which may undo each trial's patch; "
        f"run `{command}` first, or tune a copy"
        for tool, command in (*_argo_cd(obj), *_flux(obj))
    ]
    if not workloads.is_workload(ref):
        return warnings
    sets_replicas = any(change["path"] == ["spec", "replicas"] for change in changes)
    sets_replicas |= any(dig(p.data, "spec", "replicas") is not None for p in target.patches)
    if sets_replicas and ref in autoscaled(api, ref.namespace):
        warnings.append(
            f"an HPA scales {ref} and will undo the patch to its replicas; tune the HPA instead"
        )
    return warnings + [
        f"{Ref.of(vpa)} sets the resources of the pods of {ref}, which voids trials of them; "
        'set its `updateMode` to "Off" first, or tune a copy'
        for vpa in _active_vpas(api, ref)
    ]


def _argo_cd(obj: Object) -> Iterator[tuple[str, str]]:
    """An application outside Argo CD's own namespace is tracked as `namespace_name`."""
    labels = labels_of(obj)
    tracked = annotations_of(obj).get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    application = tracked or labels.get("argocd.argoproj.io/instance")
    if {
        entry.get("manager") for entry in obj["metadata"].get("managedFields", ())
    } & _ARGO_MANAGERS:
        application = application or labels.get("app.kubernetes.io/instance", "APPLICATION")
    if application:
        yield "Argo CD", f"argocd app set {application.replace('_', '/')} --sync-policy none"


def _flux(obj: Object) -> Iterator[tuple[str, str]]:
    marks = labels_of(obj) | annotations_of(obj)
    for controller, kind in _FLUX_KINDS.items():
        prefix = f"{controller}.toolkit.fluxcd.io"
        exempt = "disabled" in (marks.get(f"{prefix}/{k}") for k in ("reconcile", "driftDetection"))
        if (name := marks.get(f"{prefix}/name")) and not exempt:
            namespace = marks.get(f"{prefix}/namespace", "flux-system")
            yield "Flux", f"flux suspend {kind} {name} -n {namespace}"


def _active_vpas(api: Api, workload: Ref) -> Iterator[Object]:
    kind = vertical_autoscalers_in(workload.namespace)
    for vpa in (serves(api, kind) and api.find_if_allowed(kind)) or ():
        target = dig(vpa, "spec", "targetRef", default={})
        aimed = (target.get("kind"), target.get("name")) == (workload.kind, workload.name)
        if aimed and dig(vpa, "spec", "updatePolicy", "updateMode") != "Off":
            yield vpa
