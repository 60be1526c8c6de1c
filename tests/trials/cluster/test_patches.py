"""Each kind of patch and of target, and what is left of them afterwards."""

import base64
import json

import pytest

from kubetrial import InputError
from kubetrial.spec.objects import apply_patch
from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner, run

CONTAINER = "/spec/template/spec/containers/0"


def test_each_trial_starts_from_the_original_whatever_the_type_of_patch(kube):
    kube.apply(m.workload(replicas=0), m.workload(name="api", replicas=0))
    before = kube.snapshot()
    appended = [
        {
            "op": "add",
            "path": f"{CONTAINER}/env/-",
            "value": {"name": "N{{ values.size }}", "value": "1"},
        }
    ]
    patches = [
        {
            "type": "json",
            "targetRef": {"kind": "Deployment", "name": "web"},
            "patch": json.dumps(appended),
        },
        {
            "type": "merge",
            "targetRef": {"kind": "Deployment"},
            "selector": {"matchLabels": {"tier": "front"}},
            "patch": "{% if values.size == '1' %}spec: {minReadySeconds: 7}{% endif %}",
        },
    ]
    runner, seen = (
        Runner(m.experiment(kube.namespace, patches=patches, metrics=m.SIZE, trial=m.IDLE)),
        [],
    )

    def look(_):
        api, web = (deployment["spec"] for deployment in kube.list("deployments"))
        variables = [v["name"] for v in web["template"]["spec"]["containers"][0]["env"]]
        seen.append((variables, web.get("minReadySeconds"), api.get("minReadySeconds")))

    runner.hooks["run"] = look
    runner.go()

    assert seen == [(["SIZE", "N1"], 7, 7), (["SIZE", "N2"], None, None)]
    assert kube.snapshot() == before


STRATEGIC = [
    {"env": [{"name": "NEW", "value": "$(B)"}, {"name": "B", "value": "changed"}]},
    {"env": [{"name": "C", "value": "x"}, {"name": "A", "value": "y"}]},
    {"env": [{"name": "B", "$patch": "delete"}]},
    {"env": [{"name": "Z", "value": "1"}, {"$patch": "replace"}]},
    {
        "$setElementOrder/env": [{"name": "C"}, {"name": "B"}, {"name": "A"}],
        "env": [{"name": "B", "value": "2"}],
    },
    {"ports": [{"containerPort": 81, "protocol": "TCP"}], "command": ["true"]},
    {"resources": {"limits": None, "requests": {"memory": "1Mi"}}},
    {"resources": {"$patch": "replace", "requests": {"memory": "1Mi"}}},
]


def test_strategic_merges_come_out_as_the_servers_do(kube):
    fields = {"env": [{"name": n, "value": "0"} for n in "ABC"], "ports": [{"containerPort": 80}]}
    kube.apply(m.workload(container=fields, replicas=0))
    live = kube.get("deployment/web")
    for change in STRATEGIC:
        patch = {"spec": {"template": {"spec": {"containers": [{"name": "web", **change}]}}}}
        theirs = kube(
            "patch", "deployment/web", "--dry-run=server", "-o=json", "-p", json.dumps(patch)
        )

        assert apply_patch(live, "strategic", patch)["spec"] == json.loads(theirs)["spec"], change


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"])
def test_pods_restart_when_only_their_settings_change(kube, kind):
    field, ref = ("data", "configMapRef") if kind == "ConfigMap" else ("stringData", "secretRef")
    reader = m.workload(container={"env": [], "envFrom": [{ref: {"name": "settings"}}]})
    kube.apply(m.core(kind, "settings", **{field: {"SIZE": "770077"}}), reader, m.service())
    before = kube.snapshot()
    patch = {
        "targetRef": {"kind": kind, "name": "settings"},
        "patch": field + ': {SIZE: "{{ values.size }}"}',
    }
    runner, notes = Runner(m.experiment(kube.namespace, patches=[patch])), []
    runner.hooks["run"] = lambda _: notes.append(
        json.dumps(kube.get(f"{kind}/settings")["metadata"])
    )

    assert [t.measured["served"] for t in runner.go().trials] == [1, 2]
    shown = any(
        value in "".join(notes) for value in ("770077", base64.b64encode(b"770077").decode())
    )
    assert shown == (kind == "ConfigMap")
    kube.assert_back_to(before)


def test_custom_resources_are_patched_and_both_kinds_of_gate_are_awaited(kube):
    group = f"{kube.namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [
        {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": schema,
            "subresources": {"status": {}},
        }
    ]
    definition = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Cache", "plural": "caches"},
        "versions": versions,
    }
    kube.apply_cluster_wide(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"caches.{group}"},
            "spec": definition,
        }
    )
    kube("wait", f"crd/caches.{group}", "--for=condition=Established")
    named = {"apiVersion": f"{group}/v1", "kind": "Cache"}
    kube.apply(named | {"metadata": {"name": "hot"}, "spec": {"size": 0, "mode": "lru"}})
    patch = {
        "targetRef": named | {"name": "hot"},
        "patch": "spec: {size: {{ values.size }} }",
        "readinessGates": [{"conditionType": "Warm"}],
    }
    gate = named | {"name": "hot", "conditionTypes": ["stormforge.io/status-phase-serving"]}
    metric = {"name": "size", "query": "{{ target.spec.size }}", "target": named | {"name": "hot"}}
    runner = Runner(
        m.experiment(
            kube.namespace,
            (8,),
            patches=[patch],
            metrics=[metric],
            trial=m.IDLE | {"readinessGates": [gate]},
        )
    )

    def report(awaited, status):
        eventually(lambda: any(awaited in getattr(event, "what", "") for event in runner.events))
        kube(
            "patch",
            f"caches.{group}/hot",
            "--subresource=status",
            "--type=merge",
            "-p",
            json.dumps({"status": status}),
        )

    with runner.in_background():
        report("to be Warm", {"conditions": [{"type": "Warm", "status": "True"}]})
        report("status-phase-serving", {"phase": "Serving"})

    assert runner.trials[0].measured == {"size": 8}
    assert kube.get(f"caches.{group}/hot")["spec"] == {"size": 0, "mode": "lru"}


def autoscaler():
    scaled = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": scaled, "minReplicas": 1, "maxReplicas": 1}
    return m.core("HorizontalPodAutoscaler", "web", spec=spec) | {"apiVersion": "autoscaling/v2"}


def test_an_autoscaler_is_tuned_like_any_object(kube):
    kube.apply(m.workload(), autoscaler())
    target = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "name": "web"}
    patch = {"targetRef": target, "patch": "spec: {maxReplicas: {{ values.size }} }"}
    metric = {"name": "most", "query": "{{ target.spec.maxReplicas }}", "target": target}

    (trial,) = run(
        m.experiment(kube.namespace, (5,), patches=[patch], metrics=[metric], trial=m.IDLE)
    ).trials

    assert trial.measured == {"most": 5}
    assert kube.get("hpa/web")["spec"]["maxReplicas"] == 1


def test_controllers_that_would_undo_a_patch_are_warned_of(kube):
    managed = m.workload(replicas=0)
    managed["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "apps"
    managed["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": "apps"}
    kube.apply(managed, autoscaler())
    patch = {
        "targetRef": {"kind": "Deployment", "name": "web"},
        "patch": "spec: {replicas: {{ values.size }} }",
    }

    warnings = Runner(m.experiment(kube.namespace, patches=[patch])).warnings

    assert all(rival in warnings for rival in ("Argo CD", "Flux", "an HPA"))


def test_a_patch_undone_mid_trial_voids_the_measurement_and_costs_no_budget(kube):
    kube.apply(m.workload(), m.service())
    runner = Runner(m.experiment(kube.namespace, (6,)))
    runner.hooks["collect"] = lambda t: (
        t.attempt == 1 and kube("set", "env", "deployment/web", "SIZE=0")
    )

    (trial,) = runner.go().trials

    assert runner.retries == ["PatchUndone"]
    assert (trial.attempt, trial.measured) == (2, {"served": 6})


def test_restoring_keeps_what_others_changed_meanwhile_and_says_so(kube):
    kube.apply(m.workload(replicas=0))
    variables = [{"name": "SIZE", "value": "{{ values.size }}"}, {"name": "OURS", "value": "1"}]
    runner = Runner(
        m.experiment(
            kube.namespace,
            (6,),
            patches=[m.container_patch(env=variables)],
            metrics=m.SIZE,
            trial=m.IDLE,
        )
    )
    runner.run.events.listeners.append(
        lambda event: (
            getattr(event, "phase", "") == "Restoring"
            and kube("set", "env", "deployment/web", "SIZE=42", "THEIRS=1")
        )
    )

    runner.go()

    restored = kube.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["env"]
    assert restored == [{"name": "SIZE", "value": "42"}, {"name": "THEIRS", "value": "1"}]
    assert "env[SIZE].value; their change is kept" in runner.warnings


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (m.container_patch(name="absent"), "there is no Deployment .*absent to patch"),
        (m.container_patch(colour="red"), "unknown field"),
        (
            m.container_patch(resources={"requests": {"memory": "1{{ values.size }}Gi"}}),
            "less than or equal to memory limit",
        ),
    ],
    ids=["no such target", "unknown field", "invalid value"],
)
def test_a_patch_that_can_never_apply_is_refused_before_any_change(kube, patch, message):
    kube.apply(m.workload(replicas=0))
    before = kube.snapshot()

    with pytest.raises(InputError, match=message):
        run(m.experiment(kube.namespace, patches=[patch]))

    assert kube.snapshot() == before


def test_a_gate_with_a_selector_and_no_kind_waits_for_pods(kube):
    gate = {"selector": {"matchLabels": {"app": "db"}}, "conditionTypes": ["PodScheduled"]}
    trial = m.IDLE | {"readinessGates": [gate]}
    runner = Runner(m.experiment(kube.namespace, (1,), patches=[], metrics=m.SIZE, trial=trial))

    with runner.in_background():
        awaited = f"Pod {kube.namespace} to exist"
        eventually(lambda: any(awaited in getattr(event, "what", "") for event in runner.events))
        kube(
            "run", "db", f"--image={m.BUSYBOX}", "--labels=app=db", "--restart=Never", "--", "true"
        )

    assert runner.trials[0].measured == {"size": 1}
