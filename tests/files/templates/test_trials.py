"""A trial's name, labels, patches, Helm values and Job."""

import pytest
import yaml

from kubetrial.files.templates import HelmSetting, TemplateError, render_trial
from kubetrial.files.templates.trial import prometheus_service
from kubetrial.spec.objects import Ref
from tests.files.support import JINJA, job_with
from tests.files.templates.support import experiment_of, trial_of

ASSIGNED = {"CPU": "500", "RATIO": "0.00001", "GC_MODE": "on"}


def container_of(trial):
    [container] = trial.job["spec"]["template"]["spec"]["containers"]
    return container


def env_of(container):
    return [(entry["name"], entry["value"]) for entry in container["env"]]


def patch(kind, text, name="web", **fields):
    return {"targetRef": {"kind": kind, "name": name}, "patch": text, **fields}


def in_pod(text):
    return f"spec: {{template: {{spec: {{containers: [{{name: load, {text} }}]}}}}}}"


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [({}, "shop-007"), ({"generateName": "try-"}, "try-007"), ({"name": "V1.2"}, "v1-2-007")],
)
def test_names(metadata, expected):
    assert trial_of(trialTemplate={"metadata": metadata}).name == expected


def test_long_names_are_cut_but_stay_distinct():
    names = {trial_of(trialTemplate={"metadata": {"name": "x" * 60 + end}}).name for end in "ab"}
    assert [len(name) for name in names] == [52, 52]


def test_the_job_is_complete():
    spec = {"jobTemplate": job_with(), "selector": {"matchLabels": {"s": "1"}}}
    template = {"metadata": {"labels": {"l": "2"}, "annotations": {"a": "3"}}, "spec": spec}
    trial = trial_of(version=JINJA, trialTemplate=template)
    ours = {"experiment": "shop", "trial": "shop-007", "trial-role": "trialRun"}
    labels = {"s": "1", "l": "2"} | {f"kubetrial.dev/{key}": value for key, value in ours.items()}
    metadata = {"labels": labels, "annotations": {"a": "3"}}
    env = [{"name": name, "value": value} for name, value in ASSIGNED.items()]
    pod = {"restartPolicy": "Never", "containers": [{"name": "load", "image": "wrk", "env": env}]}
    assert trial.job == {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "shop-007", "namespace": "lab", **metadata},
        "spec": {"backoffLimit": 0, "template": {"metadata": metadata, "spec": pod}},
    }
    assert (trial.environment, trial.idle_seconds) == (ASSIGNED, None)


def test_old_files_keep_their_labels():
    labels = trial_of(version="redskyops.dev/v1beta1").labels["trialResource"]
    assert (
        labels["redskyops.dev/trial-role"] == labels["kubetrial.dev/trial-role"] == "trialResource"
    )


@pytest.mark.parametrize(
    ("spec", "seconds"), [({}, 120), ({"approximateRuntime": "1m", "startTimeOffset": "5s"}, 65)]
)
def test_with_no_containers_the_job_sleeps(spec, seconds):
    trial = trial_of(trial=spec)
    assert trial.idle_seconds == seconds
    assert container_of(trial) == {
        "name": "default-trial-run",
        "image": "busybox",
        "command": ["sleep", str(seconds)],
    }


def test_a_patch_can_supply_the_only_container():
    trial = trial_of(patches=[patch("Job", in_pod("image: wrk"), name="")])
    assert (dict(env_of(container_of(trial))), trial.idle_seconds) == (ASSIGNED, None)


def test_variables_come_once_and_before_their_first_mention():
    env = [{"name": "CPU", "value": "old"}, {"name": "OWN", "value": "$(RATIO)"}]
    added = in_pod("env: [{name: NEW, value: '$(OWN) $(CPU)'}]")
    trial = trial_of(
        trial={"jobTemplate": job_with(env=env)}, patches=[patch("Job", added, "shop")]
    )
    assert [name for name, _ in env_of(container_of(trial))] == [
        "RATIO",
        "OWN",
        "CPU",
        "GC_MODE",
        "NEW",
    ]
    assert dict(env_of(container_of(trial)))["CPU"] == "500"


@pytest.mark.parametrize(
    ("target", "host"), [("", "optimize-lab-prometheus"), ("app", "optimize-app-prometheus.app")]
)
def test_the_built_in_prometheus_adds_the_pushgateway(target, host):
    tasks = [{"name": "monitoring", "args": ["prometheus", "$(MODE)"]}]
    trial = trial_of(
        trial={"jobTemplate": job_with(), "setupTasks": tasks, "targetNamespace": target}
    )
    url = f"http://{host}:9091/metrics/job/trialRun/instance/shop-007"
    assert env_of(container_of(trial))[-1] == ("PUSHGATEWAY_URL", url)


def test_every_job_patch_of_every_type_applies():
    patches = [
        patch("Job", in_pod("args: [{{ .Values.cpu }}]"), "sh"),
        patch("Job", "spec: {parallelism: 2}", "", type="merge"),
        patch("Job", "[{op: replace, path: /spec/backoffLimit, value: 3}]", "shop", type="json"),
        patch("Job", "spec: {suspend: true}", "other"),
    ]
    trial = trial_of(trial={"jobTemplate": job_with()}, patches=patches)
    assert [rendered.for_job for rendered in trial.patches] == [True, True, True, False]
    assert container_of(trial)["args"] == ["500"]
    assert [trial.job["spec"].get(key) for key in ("parallelism", "backoffLimit", "suspend")] == [
        2,
        3,
        None,
    ]


def test_targets_are_completed_and_configuration_goes_first():
    own = {"patch": "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: x}}"}
    patches = [patch("Deployment", "", readinessGates=[]), own, patch("ConfigMap", "data: {}")]
    rendered = trial_of(patches=patches, trial={"targetNamespace": "app"}).patches
    assert [p.target for p in rendered] == [
        Ref("v1", "Secret", "x", "s"),
        Ref("v1", "ConfigMap", "app", "web"),
        Ref("apps/v1", "Deployment", "app", "web"),
    ]
    assert (rendered[2].data, rendered[2].conditions, rendered[1].conditions) == (None, (), None)


MODE = '{{ index .Values "gc.mode" }}'


@pytest.mark.parametrize(
    ("kind", "patch_type", "text", "expected"),
    [
        (
            "ConfigMap",
            "merge",
            f"data: {{a: {MODE}, b: on, c: null}}",
            "data: {a: '1.10', b: 'on', c: null}",
        ),
        (
            "ConfigMap",
            "json",
            f"[{{op: add, path: /data/a, value: {MODE} }}]",
            "[{op: add, path: /data/a, value: '1.10'}]",
        ),
        ("Deployment", "strategic", "spec: {Replicas: '2'}", "spec: {replicas: 2}"),
        (
            "Deployment",
            "strategic",
            "spec: {containers: [{name: load, $patch: delete}]}",
            in_pod("$patch: delete"),
        ),
        (
            "Deployment",
            "strategic",
            in_pod("limits: {cpu: 0.5}"),
            in_pod("resources: {limits: {cpu: 0.5}}"),
        ),
        (
            "Widget",
            "merge",
            "spec: {n: 1, env: [{name: A, value: 1}]}",
            "spec: {n: 1, env: [{name: A, value: '1'}]}",
        ),
        ("Widget", "merge", "metadata: {labels: {a: true}}", "metadata: {labels: {a: 'true'}}"),
    ],
)
def test_rendered_values_get_the_types_that_kubernetes_needs(kind, patch_type, text, expected):
    [rendered] = trial_of("gc.mode=1.10", patches=[patch(kind, text, type=patch_type)]).patches
    assert rendered.data == yaml.safe_load(expected)


def test_helm_values():
    values = [
        {"name": "a", "value": "{{ .Values.cpu }}m-{{ .Trial.Name }}"},
        {"name": "b", "valueFrom": {"parameterRef": {"name": "ratio"}}, "forceString": True},
    ]
    [setup] = trial_of(trial={"setupTasks": [{"name": "t", "helmValues": values}]}).setup
    assert setup.helm_values == (
        HelmSetting("a", "500m-shop-007", False),
        HelmSetting("b", "0.00001", True),
    )


def test_an_error_names_the_patch_and_the_line():
    with pytest.raises(TemplateError, match=r"^patch 1, line 2: `replicas` must be a whole number"):
        trial_of(patches=[patch("Deployment", "spec:\n  replicas: {{ .Values.ratio }}")])


@pytest.mark.parametrize("assignments", [{"cpu": 500}, {"cpu": 1, "ratio": 1, "gc.mode": "on"}])
def test_invalid_assignments_are_refused(assignments):
    with pytest.raises(TemplateError):
        render_trial(experiment_of(), assignments, number=1, namespace="lab")


@pytest.mark.parametrize("length", [1, 43, 44, 63])
def test_the_built_in_prometheus_has_a_name_that_a_service_may_have(length):
    name = prometheus_service("n" * length)

    assert len(name) <= 63
    assert name == f"optimize-{'n' * min(length, 43)}-prometheus"
