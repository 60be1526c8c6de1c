"""What an experiment may not ask for when there is no cluster."""

import re
from collections.abc import Iterator

from kubetrial.files.templates import RenderedTrial
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, all_containers, dig
from kubetrial.trials.local.variables import FIELDS

_POD_HELPERS = re.compile(r"(cpu|memory)_?(requests|utilization)", re.IGNORECASE)
_CLUSTER_HOST = re.compile(r"//[^/]*\.svc\b")


def needs_cluster(experiment: Experiment, trial: RenderedTrial) -> Iterator[str]:
    """Name each part of the experiment that only a cluster can do."""
    spec = experiment.spec
    fields = {
        "namespaceSelector": spec.namespace_selector,
        "namespaceTemplate": spec.namespace_template,
        "targetNamespace": experiment.trial.target_namespace,
        "setupVolumes": experiment.trial.setup_volumes,
        "setupServiceAccountName": experiment.trial.setup_service_account_name,
        "ttlSecondsAfterFinished": experiment.trial.ttl_seconds_after_finished,
        "ttlSecondsAfterFailure": experiment.trial.ttl_seconds_after_failure,
        "readinessGates": any(gate.kind for gate in experiment.trial.readiness_gates),
    }
    yield from (name for name, value in fields.items() if value)
    for obj in experiment.resources:
        if obj["kind"] not in ("ConfigMap", "Secret"):
            yield f"the document {obj['kind']} {obj['metadata']['name']}"
    for task in experiment.trial.setup_tasks:
        if not task.command:
            lack = "a helmChart" if task.helm_chart else "no command"
            yield f"setup task {task.name}, which has {lack}"
        yield from _of_variables(f"setup task {task.name}", list(task.env))
    yield from _of_patches(experiment, trial)
    yield from _of_metrics(experiment)
    if trial.idle_seconds is None:
        yield from _of_job(trial.job["spec"])


def _of_patches(experiment: Experiment, trial: RenderedTrial) -> Iterator[str]:
    documents = {(obj["kind"], obj["metadata"]["name"]) for obj in experiment.resources}
    for patch in trial.patches:
        target = f"{patch.target.kind} {patch.target.name}".strip()
        if patch.for_job:
            if "resources" in str(patch.data):
                yield "the patch to the Job's resources, which nothing here would enforce"
        elif (patch.target.kind, patch.target.name) not in documents:
            yield f"the patch to {target}: only the file's own ConfigMaps can be patched"
        if patch.conditions:
            yield f"the readinessGates of the patch to {target}"


def _of_metrics(experiment: Experiment) -> Iterator[str]:
    for metric in experiment.spec.metrics:
        fetched = metric.type in ("prometheus", "jsonpath")
        if metric.target or _POD_HELPERS.search("".join(re.findall("{{.*?}}", metric.query))):
            yield f"metric {metric.name}, which reads Kubernetes objects"
        elif fetched and (not metric.url or _CLUSTER_HOST.search(metric.url)):
            yield f"metric {metric.name}, which asks a Service: give it a url"


def _of_job(job: Object) -> Iterator[str]:
    pod = job["template"]["spec"]
    yield from (f"the Job's {n}" for n in ("completions", "parallelism") if job.get(n, 1) != 1)
    if pod.get("volumes"):
        yield "the Job's volumes"
    for container in all_containers(pod):
        subject = f"container {container['name']}"
        if not container.get("command"):
            yield f"{subject}, which has no command: images are not run"
        yield from _of_variables(subject, container.get("env", []))


def _of_variables(subject: str, variables: list[Object]) -> Iterator[str]:
    for variable in variables:
        source = variable.get("valueFrom", {})
        path = dig(source, "fieldRef", "fieldPath")
        if "resourceFieldRef" in source or (path and path not in FIELDS):
            yield f"variable {variable['name']} of {subject}"
