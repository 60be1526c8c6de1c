"""Trials whose settings something else in the cluster changes."""

import json

import pytest

from kubetrial import KubetrialError
from tests.support import manifests as m
from tests.support.runs import Runner, run
from tests.support.webhook import mutating_webhook

MEMORY = m.container_patch(resources={"limits": {"memory": "{{ values.size }}Mi"}})


def memory_trial(kube, **trial):
    return m.experiment(
        kube.namespace, (20,), patches=[MEMORY], metrics=m.SIZE, trial=m.IDLE | trial
    )


@pytest.mark.parametrize(
    ("resource", "pod"),
    [pytest.param("pods", "", marks=pytest.mark.long), ("deployments", "/spec/template")],
)
def test_settings_that_a_webhook_overrides_are_never_reported_as_tried(kube, resource, pod):
    kube.apply(m.workload(replicas=int(resource == "pods")))
    path = f"{pod}/spec/containers/0/resources/limits/memory"

    with mutating_webhook(kube, resource, [{"op": "add", "path": path, "value": "32Mi"}]):
        runner = Runner(memory_trial(kube))
        with pytest.raises(KubetrialError, match="memory limit of container web is 32Mi, not 20Mi"):
            runner.go()

    assert [(t.reason, t.fault, t.measured) for t in runner.trials] == [
        ("PodAltered", "infrastructure", {})
    ]


@pytest.mark.long
def test_a_webhook_that_changes_only_what_is_not_tuned_is_no_obstacle(kube):
    kube.apply(m.workload())
    path = "/spec/containers/0/resources/requests/cpu"

    with mutating_webhook(kube, "pods", [{"op": "add", "path": path, "value": "11m"}]):
        runner = run(memory_trial(kube))

    assert (runner.trials[0].measured, runner.retries) == ({"size": 20}, [])
    assert "a webhook changes the pods" in runner.warnings


@pytest.mark.long
def test_a_pod_that_is_resized_in_place_voids_the_measurement(kube):
    kube.apply(m.workload())
    runner = Runner(memory_trial(kube))

    def resize(trial):
        if trial.attempt == 1:
            (pod,) = (p for p in kube.list("pods") if "deletionTimestamp" not in p["metadata"])
            larger = {"name": "web", "resources": {"limits": {"memory": "40Mi"}}}
            patch = json.dumps({"spec": {"containers": [larger]}})
            kube("patch", "pod", pod["metadata"]["name"], "--subresource=resize", "-p", patch)
            kube.get("deployment/web")  # by when the watch has seen it

    runner.hooks["run"] = resize
    runner.go()

    assert (runner.retries, runner.trials[0].measured) == (["PodAltered"], {"size": 20})


def test_the_plan_names_each_controller_that_would_fight_a_patch_and_the_way_out(kube):
    managed = m.workload(replicas=0)
    managed["metadata"]["labels"] |= {
        "helm.toolkit.fluxcd.io/name": "shop",
        "helm.toolkit.fluxcd.io/namespace": "apps",
    }
    managed["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": "team_shop:apps/D:a/b"}
    kube.apply_cluster_wide(m.definition("autoscaling.k8s.io", "VerticalPodAutoscaler"))
    kube("wait", "crd/verticalpodautoscalers.autoscaling.k8s.io", "--for=condition=Established")

    def vpa(name, target, **spec):
        spec["targetRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}
        return m.core("VerticalPodAutoscaler", name, spec=spec, apiVersion="autoscaling.k8s.io/v1")

    advising = vpa("advising", "web", updatePolicy={"updateMode": "Off"})
    kube.apply(managed, vpa("acting", "web"), advising, vpa("elsewhere", "api"))

    argo, flux, vertical = Runner(memory_trial(kube)).warnings.splitlines()[:3]

    assert "`argocd app set team/shop --sync-policy none`" in argo
    assert "`flux suspend helmrelease shop -n apps`" in flux
    assert f"VerticalPodAutoscaler {kube.namespace}/acting" in vertical
