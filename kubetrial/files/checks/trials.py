"""Where trials run and what they do: namespaces, patches' targets, gates and setup tasks."""

from collections.abc import Iterator

from kubetrial.files.checks.names import check_labels, check_name, check_selector, check_unique
from kubetrial.files.hosting import KIND as HOSTING
from kubetrial.files.problems import Finding, warning
from kubetrial.files.resources import check_mounts
from kubetrial.files.syntax import Path, current_version, known_kinds, suggestion
from kubetrial.files.templates.scope import trial_labels
from kubetrial.spec import Experiment, ReadinessGate, SetupTask
from kubetrial.spec.objects import dig

TEMPLATE = ("spec", "trialTemplate")
TRIAL = (*TEMPLATE, "spec")
_HELM_FIELDS = ("helmChartVersion", "helmRepository", "helmValues", "helmValuesFrom")
_JOB_FIELDS = ("image", "command", "args", "env", "volumeMounts")


def check_identity(experiment: Experiment) -> Iterator[Finding]:
    spec = experiment.spec
    if not experiment.name:
        yield Finding(("metadata", "name"), "the experiment has no `metadata.name`; add it")
    yield from check_name(experiment.name, ("metadata", "name"), dots=True)
    yield from check_name(experiment.trial.target_namespace, (*TRIAL, "targetNamespace"))
    owners = {(): experiment.metadata, TEMPLATE: spec.trial_template.metadata}
    if spec.namespace_template:
        owners["spec", "namespaceTemplate"] = spec.namespace_template.metadata
    for path, metadata in owners.items():
        yield from check_name(metadata.namespace, (*path, "metadata", "namespace"))
        yield from check_labels(metadata.labels, (*path, "metadata", "labels"))
    yield from check_selector(spec.selector, ("spec", "selector"))
    implied = {"experiment": experiment.name} | trial_labels(experiment)
    if spec.selector and not spec.selector.matches(implied):
        fix = "add its labels to the trial template's metadata"
        yield Finding(("spec", "selector"), f"`selector` does not match the trials; {fix}")


def check_namespaces(experiment: Experiment) -> Iterator[Finding]:
    spec, trial = experiment.spec, experiment.trial
    yield from check_selector(spec.namespace_selector, ("spec", "namespaceSelector"))
    if spec.replicas == 0:
        yield warning(("spec", "replicas"), "`replicas` is 0, so no trial starts; raise it to run")
    elif (spec.parallelism or 0) > spec.replicas:
        problem = (
            f"`parallelism` is {spec.parallelism}, but `replicas` allows {spec.replicas} at once"
        )
        yield warning(("spec", "parallelism"), f"{problem}; raise `replicas`")
    several = spec.namespace_selector is not None or spec.namespace_template is not None
    if (
        experiment.at_once > 1
        and trial.run_on != "copy"
        and (trial.target_namespace or not several)
    ):
        fix = (
            "remove `targetNamespace`"
            if several
            else "add a `namespaceSelector` or `namespaceTemplate`"
        )
        problem = "trials have only one namespace, so on a cluster they run one at a time"
        yield warning(("spec", "replicas"), f"{problem}; {fix}")
    if trial.run_on != "copy" and trial.sandbox.to_object():
        problem = "`sandbox` is for copies, and these trials would run on the real workload"
        yield Finding((*TRIAL, "sandbox"), f"{problem}; set `runOn: copy`")
    for field in ("setupDefaultClusterRole", "setupDefaultRules"):
        if field in trial.to_object() and spec.namespace_template is None:
            yield warning(
                (*TRIAL, field), f"`{field}` has no effect without `namespaceTemplate`; remove it"
            )


def check_patches(experiment: Experiment) -> Iterator[Finding]:
    for index, patch in enumerate(experiment.spec.patches):
        path, target = ("spec", "patches", index), patch.target_ref
        yield from check_selector(patch.selector, (*path, "selector"))
        if target:
            yield from _check_kind(target.api_version, target.kind, (*path, "targetRef"))
        if target and target.name and patch.selector:
            yield warning((*path, "selector"), "`selector` has no effect beside a name; keep one")


def _check_kind(version: str, kind: str, path: Path) -> Iterator[Finding]:
    current = current_version(version, kind)
    if version and current != version:
        yield warning(
            (*path, "apiVersion"),
            f"{version} is no longer served, so {current} is used; write that",
        )
    elif kind not in ("", HOSTING, *known_kinds()) and "." not in version.partition("/")[0]:
        fix = suggestion(kind, known_kinds(), "give its `apiVersion`")
        yield warning((*path, "kind"), f"`{kind}` is not a built-in kind; {fix}")


def check_trial(experiment: Experiment) -> Iterator[Finding]:
    trial = experiment.trial
    yield from check_selector(trial.selector, (*TRIAL, "selector"))
    if (
        trial.timeout is not None
        and trial.timeout <= trial.initial_delay_seconds + trial.start_time_offset
    ):
        yield Finding(
            (*TRIAL, "timeout"), "`timeout` ends a trial before it measures anything; raise it"
        )
    for index, gate in enumerate(trial.readiness_gates):
        yield from _check_gate(gate, (*TRIAL, "readinessGates", index))
    metadata = (*TRIAL, "jobTemplate", "metadata")
    yield from check_name(
        dig(trial.job_template, "metadata", "name", default=""), (*metadata, "name"), dots=True
    )
    for field in ("generateName", "namespace"):
        if dig(trial.job_template, "metadata", field):
            yield warning(
                (*metadata, field),
                f"the Job's `{field}` comes from its trial; set it in the trial template",
            )


def _check_gate(gate: ReadinessGate, path: Path) -> Iterator[Finding]:
    yield from check_selector(gate.selector, (*path, "selector"))
    yield from _check_kind(gate.api_version, gate.kind, path)
    if not gate.kind and (gate.name or gate.selector or gate.condition_types):
        yield Finding(path, "the gate has no `kind`, so it would check nothing; add it")
    elif gate.name and gate.selector:
        yield warning((*path, "selector"), "`selector` has no effect beside a name; keep one")


def check_setup(experiment: Experiment) -> Iterator[Finding]:
    trial = experiment.trial
    volumes = [volume.get("name", "") for volume in trial.setup_volumes]
    yield from check_unique(volumes, (*TRIAL, "setupVolumes"), "volume")
    yield from check_unique(
        [t.name for t in trial.setup_tasks], (*TRIAL, "setupTasks"), "setup task"
    )
    for index, task in enumerate(trial.setup_tasks):
        path = (*TRIAL, "setupTasks", index)
        yield from check_name(task.name, (*path, "name"), most=53)  # Helm's limit for a release
        yield from check_labels(task.labels, (*path, "labels"))
        yield from check_mounts(task.volume_mounts, volumes, path, "setupVolumes")
        yield from _check_form(task, experiment, path)
        yield from _check_helm_values(task, path)
        if task.builtin_prometheus and any(t.builtin_prometheus for t in trial.setup_tasks[:index]):
            yield Finding(path, "the built-in Prometheus is asked for twice; remove this task")


def _check_form(task: SetupTask, experiment: Experiment, path: Path) -> Iterator[Finding]:
    if task.builtin_prometheus:
        unused = (*_HELM_FIELDS, *(f for f in _JOB_FIELDS if task.helm_chart or f != "args"))
        yield from _unused(task, unused, "on the built-in Prometheus", path)
    elif task.helm_chart:
        yield from _unused(task, _JOB_FIELDS, "beside `helmChart`", path)
    elif given := [field for field in _HELM_FIELDS if field in task.to_object()]:
        yield Finding((*path, given[0]), f"`{given[0]}` needs a chart; add `helmChart`")
    elif task.command and not task.image:
        yield from _unused(task, ("volumeMounts",), "on a command with no `image`", path)
        if experiment.dialect == "go":
            yield warning(
                (*path, "command"), "with no `image` this runs only with --local; add one"
            )
    elif task.volume_mounts and not task.image:
        yield from _unused(task, ("args", "env"), "with no `image`", path)
        mounted = {mount.get("name") for mount in task.volume_mounts}
        for volume in experiment.trial.setup_volumes:
            if volume.get("name") in mounted and not {"configMap", "secret"} & volume.keys():
                problem = f"volume `{volume['name']}` is no ConfigMap or Secret of manifests"
                yield Finding((*path, "volumeMounts"), f"{problem}; use one, or give an `image`")
    elif not task.image:
        fix = "give it `helmChart`, `image`, `command` or `volumeMounts` with manifests"
        yield Finding(path, f"setup task `{task.name}` does nothing; {fix}")


def _unused(task: SetupTask, fields: tuple[str, ...], where: str, path: Path) -> Iterator[Finding]:
    for field in task.to_object():
        if field in fields:
            yield warning((*path, field), f"`{field}` has no effect {where}; remove it")


def _check_helm_values(task: SetupTask, path: Path) -> Iterator[Finding]:
    for index, value in enumerate(task.helm_values):
        if value.value and value.value_from:
            here = (*path, "helmValues", index, "value")
            yield warning(here, "`value` has no effect beside `valueFrom`; keep one")
