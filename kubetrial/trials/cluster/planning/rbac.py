"""Working out, from its footprints, every request that a run will make."""

from urllib.parse import urlsplit

from kubetrial.kube import namespace_policy
from kubetrial.kube.client.permissions import Permission, Permissions
from kubetrial.kube.rollout import history_of
from kubetrial.kube.status import workloads
from kubetrial.kube.usage.metrics_server import GROUP as METRICS_GROUP
from kubetrial.spec import Metric
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.trials.cluster.changes.targets import autoscalers_in, serves
from kubetrial.trials.cluster.copies import NEIGHBOURS
from kubetrial.trials.cluster.copies.builder import POD_MONITORS
from kubetrial.trials.cluster.namespaces.lease import lease_in
from kubetrial.trials.cluster.namespaces.lease_manager import namespace_ref
from kubetrial.trials.cluster.planning.controllers import vertical_autoscalers_in
from kubetrial.trials.cluster.planning.footprint import Footprint
from kubetrial.trials.cluster.sandbox.hub import has_store
from kubetrial.trials.cluster.sandbox.openings import ENDPOINT_SLICES
from kubetrial.trials.cluster.sandbox.plan import MESH_RULES, SandboxPlan
from kubetrial.trials.cluster.sandbox.volumes import SNAPSHOT_CLASSES, STORAGE_CLASSES
from kubetrial.trials.cluster.trial.environment import target_ref
from kubetrial.trials.cluster.trial.usage import sized_job


def permissions_for(footprints: list[Footprint]) -> Permissions:
    coming = (obj for footprint in footprints for obj in footprint.missing)
    permissions = Permissions(
        footprints[0].api, {o["metadata"]["name"] for o in coming if o["kind"] == "Namespace"}
    )
    permissions.add(Ref("v1", "Node"), "list", required=False)
    for footprint in footprints:
        _for_places(permissions, footprint)
        _for_setup(permissions, footprint)
        if footprint.experiment.trial.run_on == "copy":
            _for_copies(permissions, footprint)
        else:
            _for_patches(permissions, footprint)
        _for_gates(permissions, footprint)
        _for_usage(permissions, footprint)
        for metric in footprint.experiment.spec.metrics:
            _for_metric(permissions, footprint, metric)
    return permissions


def _for_places(permissions: Permissions, footprint: Footprint) -> None:
    trial, spec = footprint.trial, footprint.experiment.spec
    if spec.namespace_selector:
        permissions.add(namespace_ref(""), "get list")
    if spec.namespace_template:
        permissions.add(namespace_ref(""), "get")
    if spec.placement.properties:
        permissions.add(Ref("v1", "ResourceQuota", trial.namespace), "list", required=False)
    for namespace in footprint.place.namespaces:
        permissions.add(namespace_ref(namespace), "get", required=False)
        permissions.add(lease_in(namespace), "get create patch delete")
        permissions.add(workloads.pods_in(namespace), "list watch delete")
        permissions.add(workloads.pods_in(namespace), "get", "log")
        permissions.add(workloads.pods_in(namespace), "create", required=False)  # as a dry run
        permissions.add(Ref("v1", "Event", namespace), "list watch")
    if trial.idle_seconds is None or footprint.setup_jobs:
        permissions.add(Ref.of(trial.job), "get list watch create patch delete")
    else:
        permissions.add(Ref.of(trial.job), "get")
    for obj in footprint.place.documents:
        permissions.add(Ref.of(obj), "get")
    for obj in footprint.ours:
        _for_creating(permissions, obj)


def _for_creating(permissions: Permissions, obj: Object, verbs: str = "get create delete") -> None:
    ref = Ref.of(obj)
    permissions.add(ref, verbs)
    if ref.kind in ("Role", "ClusterRole"):
        permissions.add(ref, "escalate", required=False)  # unless we hold all that it grants
    if kind := dig(obj, "roleRef", "kind"):
        permissions.add(ref._replace(kind=kind), "bind", required=False)
    if ref.kind == "PersistentVolumeClaim" or dig(obj, "spec", "volumeClaimTemplates"):
        permissions.add(Ref("v1", "PersistentVolumeClaim", ref.namespace), "get list delete")


def _for_setup(permissions: Permissions, footprint: Footprint) -> None:
    trial = footprint.trial
    charted = [obj for objects in footprint.charted.values() for obj in objects]
    for obj in footprint.manifests:
        _for_creating(permissions, obj)
    for obj in footprint.setup_jobs + [obj for obj in footprint.manifests if obj["kind"] == "Pod"]:
        for kind in namespace_policy.KINDS:
            permissions.add(Ref("v1", kind, Ref.of(obj).namespace), "list", required=False)
    for obj in charted:
        _for_creating(permissions, obj, "get list watch create patch delete")
    for ref in filter(workloads.is_workload, map(Ref.of, footprint.manifests + charted)):
        _for_workload(permissions, ref)
    if footprint.charted:  # where Helm keeps its releases
        permissions.add(
            Ref("v1", "Secret", trial.target_namespace), "get list create update delete"
        )
    for task in footprint.experiment.trial.setup_tasks:
        if task.helm_values_from or (task.volume_mounts and not task.image):
            permissions.add(Ref("v1", "ConfigMap", trial.namespace), "get")
        if task.builtin_prometheus:
            _for_services(permissions, trial.target_namespace)
    if footprint.manifests and any("secret" in v for v in footprint.experiment.trial.setup_volumes):
        permissions.add(Ref("v1", "Secret", trial.namespace), "get")


def _for_patches(permissions: Permissions, footprint: Footprint) -> None:
    declared = [patch.target for patch in footprint.trial.patches if not patch.for_job]
    for ref in [*declared, *footprint.targets]:
        permissions.add(ref, "get patch" if ref.name else "get list patch")
        if workloads.is_workload(ref):
            _for_workload(permissions, ref)
            permissions.add(workloads.pods_in(ref.namespace), "patch", "resize", required=False)
        elif ref.kind not in ("ConfigMap", "Secret"):
            permissions.add(ref, "list watch")
        else:
            _for_finding_readers(permissions, ref.namespace)
        if ref.kind == "Secret":
            permissions.add(ref, "list create delete")  # for its undo
    for ref, target in footprint.targets.items():
        if target.conditions:
            permissions.add(ref, "list watch")


def _for_copies(permissions: Permissions, footprint: Footprint) -> None:
    """No right to patch anything: the originals are only read."""
    for ref in footprint.copied:
        permissions.add(ref, "get list")
        if ref.kind in ("ConfigMap", "Secret"):
            _for_finding_readers(permissions, ref.namespace)
    assert footprint.sandbox
    plan = footprint.sandbox.plan
    for namespace in dict.fromkeys((footprint.trial.target_namespace, *plan.namespaces)):
        _for_sandboxes_in(permissions, namespace)
    for obj, _ in footprint.sandbox.objects:
        _for_creating(permissions, obj)
        if workloads.is_workload(ref := Ref.of(obj)):
            permissions.add(ref, "list watch")
            permissions.add(history_of(ref), "list watch")
    _for_dependencies(permissions, plan)


def _for_sandboxes_in(permissions: Permissions, namespace: str) -> None:
    def here(kind: str) -> Ref:
        return Ref("v1", kind, namespace)

    for kind in NEIGHBOURS:
        permissions.add(kind._replace(namespace=namespace), "list")
    permissions.add(Ref("batch/v1", "Job", namespace), "get create patch delete")  # the anchor
    permissions.add(lease_in(namespace), "get create patch delete")
    permissions.add(here("Pod"), "list watch delete")
    permissions.add(here("Pod"), "get", "log")
    permissions.add(here("Pod"), "create", required=False)  # as a dry run
    permissions.add(here("Event"), "list watch")
    permissions.add(namespace_ref(namespace), "get", required=False)
    for kind_name in namespace_policy.KINDS:
        permissions.add(here(kind_name), "list", required=False)
    permissions.add(here("ConfigMap"), "get", required=False)
    for kind in (POD_MONITORS, *MESH_RULES):
        if serves(permissions.api, kind):
            permissions.add(kind._replace(namespace=namespace), "list", required=False)


def _for_dependencies(permissions: Permissions, plan: SandboxPlan) -> None:
    """To find them in the pods' settings, and to read their data."""
    for member in plan.copies.members:
        namespace = member.ref.namespace
        if workloads.used_by(member.original["spec"]["template"]["spec"], "Secret"):
            permissions.add(Ref("v1", "Secret", namespace), "get", required=False)
        if plan.volumes[member.ref]:
            permissions.add(Ref("v1", "PersistentVolumeClaim", namespace), "get")
            for kind in (
                (STORAGE_CLASSES, SNAPSHOT_CLASSES)
                if serves(permissions.api, SNAPSHOT_CLASSES)
                else ()
            ):
                permissions.add(kind, "list", required=False)
        if plan.seeds(member):
            permissions.add(workloads.pods_in(namespace), "get create", "exec")
    if has_store(plan):
        permissions.add(workloads.pods_in(plan.trial.namespace), "get create", "exec")
    for source in plan.surroundings.clones:
        permissions.add(Ref.of(source.service), "get")
        _for_finding_readers(permissions, source.ref.namespace)
    for opening in plan.openings:
        if opening.service:
            permissions.add(Ref.of(opening.service), "get")
        if opening.endpoints:
            permissions.add(ENDPOINT_SLICES._replace(namespace=opening.target.namespace), "list")


def _for_finding_readers(permissions: Permissions, namespace: str) -> None:
    """Any workload may read a patched ConfigMap or Secret."""
    for kind in workloads.KINDS:
        permissions.add(Ref("apps/v1", kind, namespace), "list")
    if serves(permissions.api, rollouts := workloads.ROLLOUT._replace(namespace=namespace)):
        permissions.add(rollouts, "list", required=False)


def _for_gates(permissions: Permissions, footprint: Footprint) -> None:
    for gate in footprint.experiment.trial.readiness_gates:
        if gate.kind:
            permissions.add(
                Ref(gate.api_version, gate.kind, footprint.trial.target_namespace), "list watch"
            )


def _for_workload(permissions: Permissions, ref: Ref) -> None:
    permissions.add(ref, "get list watch patch")
    permissions.add(history_of(ref), "list watch")
    permissions.add(history_of(ref), "delete", required=False)
    permissions.add(autoscalers_in(ref.namespace), "list", required=False)
    if serves(permissions.api, vertical := vertical_autoscalers_in(ref.namespace)):
        permissions.add(vertical, "list", required=False)
    permissions.add(Ref("v1", "Service", ref.namespace), "list", required=False)
    if ref.kind == "Deployment":  # for `stopOldPodsFirst`
        permissions.add(history_of(ref), "patch")


def _for_usage(permissions: Permissions, footprint: Footprint) -> None:
    """None of these is required: without them, usage is unknown."""
    settings = footprint.experiment.trial.usage
    involved = (*footprint.targets, *footprint.copied, *map(Ref.of, footprint.expected))
    namespaces = {ref.namespace for ref in involved if workloads.is_workload(ref)}
    if sized_job(footprint.trial):
        namespaces.add(footprint.trial.namespace)
    for namespace in namespaces:
        pods = workloads.pods_in(namespace)
        if {"exec", "ephemeral"} & set(settings.sources):
            permissions.add(pods, "get create", "exec", required=False)
        if "ephemeral" in settings.sources:
            permissions.add(pods, "get", required=False)
            permissions.add(pods, "patch", "ephemeralcontainers", required=False)
        if "metrics-server" in settings.sources:  # by name, as it may not be installed
            need = Permission(permissions.scope(namespace), METRICS_GROUP, "pods", "list")
            permissions.required.setdefault(need, False)
    name, *rest = (urlsplit(settings.prometheus_url).hostname or "").split(".")
    if name and "prometheus" in settings.sources and rest[1:2] in ([], ["svc"]):
        namespace = rest[0] if rest else footprint.trial.target_namespace
        if name != "localhost" and (len(rest) != 1 or _is_namespace(footprint, namespace)):
            for subresource in ("", "proxy"):
                permissions.add(Ref("v1", "Service", namespace), "get", subresource, required=False)


def _for_metric(permissions: Permissions, footprint: Footprint, metric: Metric) -> None:
    trial = footprint.trial
    if metric.target:
        ref = target_ref(metric.target, trial)
        permissions.add(ref, "get" if ref.name else "list watch")
    sources = [metric.bearer_token, *(header.value_from for header in metric.headers)]
    if any(source and source.secret_key_ref for source in sources):
        permissions.add(Ref("v1", "Secret", trial.namespace), "get")
    if metric.type not in ("prometheus", "jsonpath"):
        return
    host = metric.url.partition("//")[2].partition("/")[0].rpartition("@")[2].partition(":")[0]
    _, *rest = host.split(".")
    built_in = any(task.builtin_prometheus for task in footprint.experiment.trial.setup_tasks)
    if not rest or "{{" in host or (built_in and "-prometheus" in host):
        namespace = trial.target_namespace
    elif rest[1:2] == ["svc"] or (len(rest) == 1 and _is_namespace(footprint, rest[0])):
        namespace = rest[0]
    else:
        return
    if host != "localhost":
        _for_services(permissions, namespace)
        if metric.bearer_token or any(h.name.lower() == "authorization" for h in metric.headers):
            permissions.add(workloads.pods_in(namespace), "list")
            permissions.add(workloads.pods_in(namespace), "get create", "portforward")


def _for_services(permissions: Permissions, namespace: str) -> None:
    permissions.add(Ref("v1", "Service", namespace), "get list")
    outside = not permissions.api.transport.kubeconfig.in_cluster
    permissions.add(Ref("v1", "Service", namespace), "get", "proxy", required=outside)
    # For where a firewall stands between the API server and the pods.
    permissions.add(workloads.pods_in(namespace), "list", required=False)
    permissions.add(workloads.pods_in(namespace), "get create", "portforward", required=False)


def _is_namespace(footprint: Footprint, name: str) -> bool:
    known = footprint.api.find_if_allowed(namespace_ref("")) or ()
    return name in (*footprint.place.namespaces, *(obj["metadata"]["name"] for obj in known))
