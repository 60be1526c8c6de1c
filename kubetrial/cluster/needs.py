"""Working out, from a survey, every request that a run will make."""

from kubetrial.cluster import workloads
from kubetrial.cluster.lease import lease_in
from kubetrial.cluster.permissions import Needs
from kubetrial.cluster.rollout import history_of
from kubetrial.cluster.surroundings import target_ref
from kubetrial.cluster.survey import Survey
from kubetrial.cluster.targets import autoscalers_in
from kubetrial.cluster.tenure import namespace_ref
from kubetrial.objects import Object, Ref, dig
from kubetrial.spec import Metric


def needs_of(surveys: list[Survey]) -> Needs:
    coming = (obj for survey in surveys for obj in survey.missing)
    needs = Needs(
        surveys[0].api, {o["metadata"]["name"] for o in coming if o["kind"] == "Namespace"}
    )
    needs.add(Ref("v1", "Node"), "list", required=False)
    for survey in surveys:
        _for_places(needs, survey)
        _for_setup(needs, survey)
        _for_patches(needs, survey)
        for metric in survey.experiment.spec.metrics:
            _for_metric(needs, survey, metric)
    return needs


def _for_places(needs: Needs, survey: Survey) -> None:
    trial, spec = survey.trial, survey.experiment.spec
    if spec.namespace_selector:
        needs.add(namespace_ref(""), "get list")
    if spec.namespace_template:
        needs.add(namespace_ref(""), "get")
    if spec.placement.properties:
        needs.add(Ref("v1", "ResourceQuota", trial.namespace), "list", required=False)
    for namespace in survey.place.namespaces:
        needs.add(namespace_ref(namespace), "get", required=False)
        needs.add(lease_in(namespace), "get create patch delete")
        needs.add(workloads.pods_in(namespace), "list watch delete")
        needs.add(workloads.pods_in(namespace), "get", "log")
        needs.add(Ref("v1", "Event", namespace), "list watch")
    if trial.idle_seconds is None or survey.setup_jobs:
        needs.add(Ref.of(trial.job), "get list watch create patch delete")
    else:
        needs.add(Ref.of(trial.job), "get")
    for obj in survey.place.documents:
        needs.add(Ref.of(obj), "get")
    for obj in survey.ours:
        _for_creating(needs, obj)


def _for_creating(needs: Needs, obj: Object, verbs: str = "get create delete") -> None:
    ref = Ref.of(obj)
    needs.add(ref, verbs)
    if ref.kind in ("Role", "ClusterRole"):
        needs.add(ref, "escalate", required=False)  # unless we hold all that it grants
    if kind := dig(obj, "roleRef", "kind"):
        needs.add(ref._replace(kind=kind), "bind", required=False)
    if ref.kind == "PersistentVolumeClaim" or dig(obj, "spec", "volumeClaimTemplates"):
        needs.add(Ref("v1", "PersistentVolumeClaim", ref.namespace), "get list delete")


def _for_setup(needs: Needs, survey: Survey) -> None:
    trial = survey.trial
    charted = [obj for objects in survey.charted.values() for obj in objects]
    for obj in survey.manifests:
        _for_creating(needs, obj)
    for obj in charted:
        _for_creating(needs, obj, "get list watch create patch delete")
    for ref in filter(workloads.is_workload, map(Ref.of, survey.manifests + charted)):
        _for_workload(needs, ref)
    if survey.charted:  # where Helm keeps its releases
        needs.add(Ref("v1", "Secret", trial.target_namespace), "get list create update delete")
    for task in survey.experiment.trial.setup_tasks:
        if task.helm_values_from or (task.volume_mounts and not task.image):
            needs.add(Ref("v1", "ConfigMap", trial.namespace), "get")
        if task.builtin_prometheus:
            _for_services(needs, trial.target_namespace)
    if survey.manifests and any("secret" in v for v in survey.experiment.trial.setup_volumes):
        needs.add(Ref("v1", "Secret", trial.namespace), "get")


def _for_patches(needs: Needs, survey: Survey) -> None:
    declared = [patch.target for patch in survey.trial.patches if not patch.for_job]
    for ref in [*declared, *survey.targets]:
        needs.add(ref, "get patch" if ref.name else "get list patch")
        if workloads.is_workload(ref):
            _for_workload(needs, ref)
        elif ref.kind not in ("ConfigMap", "Secret"):
            needs.add(ref, "list watch")
        else:
            for kind in workloads.KINDS:
                needs.add(Ref("apps/v1", kind, ref.namespace), "list")
        if ref.kind == "Secret":
            needs.add(ref, "list create delete")  # for its undo
    for ref, target in survey.targets.items():
        if target.conditions:
            needs.add(ref, "list watch")
    for gate in survey.experiment.trial.readiness_gates:
        if gate.kind:
            needs.add(Ref(gate.api_version, gate.kind, survey.trial.target_namespace), "list watch")


def _for_workload(needs: Needs, ref: Ref) -> None:
    needs.add(ref, "get list watch patch")
    needs.add(history_of(ref), "list watch")
    needs.add(history_of(ref), "delete", required=False)
    needs.add(autoscalers_in(ref.namespace), "list", required=False)
    if ref.kind == "Deployment":
        needs.add(history_of(ref), "patch")


def _for_metric(needs: Needs, survey: Survey, metric: Metric) -> None:
    trial = survey.trial
    if metric.target:
        ref = target_ref(metric.target, trial)
        needs.add(ref, "get" if ref.name else "list watch")
    sources = [metric.bearer_token, *(header.value_from for header in metric.headers)]
    if any(source and source.secret_key_ref for source in sources):
        needs.add(Ref("v1", "Secret", trial.namespace), "get")
    if metric.type not in ("prometheus", "jsonpath"):
        return
    host = metric.url.partition("//")[2].partition("/")[0].rpartition("@")[2].partition(":")[0]
    _, *rest = host.split(".")
    built_in = any(task.builtin_prometheus for task in survey.experiment.trial.setup_tasks)
    if not rest or "{{" in host or (built_in and "-prometheus" in host):
        namespace = trial.target_namespace
    elif rest[1:2] == ["svc"] or (len(rest) == 1 and _is_namespace(survey, rest[0])):
        namespace = rest[0]
    else:
        return
    if host != "localhost":
        _for_services(needs, namespace)
        if metric.bearer_token or any(h.name.lower() == "authorization" for h in metric.headers):
            needs.add(workloads.pods_in(namespace), "list")
            needs.add(workloads.pods_in(namespace), "get create", "portforward")


def _for_services(needs: Needs, namespace: str) -> None:
    needs.add(Ref("v1", "Service", namespace), "get list")
    outside = not needs.api.transport.kubeconfig.in_cluster
    needs.add(Ref("v1", "Service", namespace), "get", "proxy", required=outside)


def _is_namespace(survey: Survey, name: str) -> bool:
    known = survey.api.find_if_allowed(namespace_ref("")) or ()
    return name in (*survey.place.namespaces, *(obj["metadata"]["name"] for obj in known))
