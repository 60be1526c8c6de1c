"""What a copy is made of: nothing selects it, it writes nowhere shared, and nothing counts it."""

import pytest

from kubetrial.errors import InputError
from kubetrial.spec.objects import Ref, labels_of
from kubetrial.spec.sandbox import Sandbox
from kubetrial.trials.cluster.changes.targets import PatchTarget
from kubetrial.trials.cluster.copies import CopyBuilder, patched_targets
from tests.workloads.support import Drafted, service, workload

LABELS = {"app": "web", "tier": "front", "team": "a", "app.kubernetes.io/instance": "argo"}


def placed(kind, api_version, name="other", **spec):
    metadata = {"name": name, "namespace": "shop"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def budget(selector):
    return placed("PodDisruptionBudget", "policy/v1", selector=selector)


def copied(
    *neighbours, kind="Deployment", spec=None, container=None, annotations=None, allow=(), **pod
):
    obj = workload(kind=kind, spec=spec, **container or {})
    obj["spec"]["template"]["metadata"] = {"labels": LABELS, "annotations": annotations}
    obj["spec"]["template"]["spec"] |= pod
    trial = Drafted().trial()
    targets = {Ref.of(obj): PatchTarget([trial.patches[0]])}

    def listed(ref):
        return [each for each in neighbours if each["kind"] == ref.kind]

    builder = CopyBuilder(trial, Sandbox(allow=allow), listed, "us")
    builder.add_targets(patched_targets(targets, lambda _: obj, None))
    return builder.copies, builder.copies.members[0].copy["spec"]["template"]


def test_it_loses_just_the_labels_by_which_anything_would_select_it():
    by_tier = {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}

    _, template = copied(budget(by_tier), budget(None))

    assert labels_of(template).keys() & LABELS.keys() == {"team"}
    with pytest.raises(InputError, match="PodDisruptionBudget shop/other would select"):
        copied(budget({}))


def test_it_gets_an_empty_volume_for_each_shared_one_that_it_would_write_to():
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "node", "hostPath": {"path": "/var/cache"}},
        {"name": "models", "nfs": {"server": "nas", "path": "/"}},
        {"name": "daemon", "hostPath": {"path": "/var/run/docker.sock"}},
        {"name": "settings", "configMap": {"name": "settings"}},
    ]
    names = ["data", "node", "models", "daemon", "settings", "own"]
    read_only = ("models", "daemon")
    mounts = [{"name": n, "mountPath": f"/{n}", "readOnly": n in read_only} for n in names]
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "own"}}]}

    copies, template = copied(
        kind="StatefulSet", spec=claims, container={"volumeMounts": mounts}, volumes=volumes
    )

    empty = {volume["name"] for volume in template["spec"]["volumes"] if "emptyDir" in volume}
    assert empty == {"data", "node", "daemon", "own"}
    assert "volumeClaimTemplates" not in copies.members[0].copy["spec"]


def test_it_preempts_nothing_and_spreads_among_its_own_pods():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "zone"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    from_label = {"name": "APP", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}}

    copies, template = copied(
        affinity=apart, priorityClassName="high", container={"env": [from_label]}
    )

    (rule,) = template["spec"]["affinity"]["podAntiAffinity"].popitem()[1]
    assert rule["labelSelector"] == copies.members[0].copy["spec"]["selector"]
    assert "priorityClassName" not in template["spec"]
    assert template["spec"]["containers"][0]["env"] == [{"name": "APP", "value": "web"}]


def test_a_load_balancer_is_not_copied_and_its_names_lead_to_the_copy():
    public = service(
        "web", {"port": 80, "targetPort": 8080, "nodePort": 30080}, type="LoadBalancer"
    )
    public["metadata"]["namespace"] = "shop"

    copies, _ = copied(public)

    (own,) = copies.others
    assert own["spec"].keys() == {"selector", "ports"}
    assert own["spec"]["ports"] == [{"port": 80, "targetPort": 8080}]
    assert copies.names == {Ref.of(public): Ref.of(own)}


def test_it_joins_no_registry_or_mesh_and_is_not_scraped():
    annotations = {
        "dapr.io/enabled": "true",
        "dapr.io/app-id": "web",
        "consul.hashicorp.com/connect-inject": "true",
        "linkerd.io/inject": "enabled",
        "prometheus.io/scrape": "true",
        "k8s.v1.cni.cncf.io/networks": "storage",
        "example.com/owner": "a",
    }
    by_team = {"matchLabels": {"team": "a"}}
    monitor = placed("PodMonitor", "monitoring.coreos.com/v1", selector=by_team)

    _, template = copied(monitor, annotations=annotations)

    assert template["metadata"]["annotations"] == {
        "consul.hashicorp.com/connect-inject": "false",
        "linkerd.io/inject": "disabled",
        "example.com/owner": "a",
    }
    assert labels_of(template)["sidecar.istio.io/inject"] == "false"
    assert "team" not in labels_of(template)


def test_a_downward_api_volume_shows_the_originals_labels():
    paths = ["metadata.labels['app']", "metadata.labels", "metadata.name"]
    items = [{"path": str(n), "fieldRef": {"fieldPath": path}} for n, path in enumerate(paths)]

    _, template = copied(volumes=[{"name": "pod", "downwardAPI": {"items": items}}])

    one, every, name = (
        item["fieldRef"]["fieldPath"]
        for item in template["spec"]["volumes"][0]["downwardAPI"]["items"]
    )
    annotations = template["metadata"]["annotations"]
    assert annotations[one.split("'")[1]] == "web"
    assert annotations[every.split("'")[1]].splitlines()[::2] == ['app="web"', 'team="a"']
    assert name == "metadata.name"


@pytest.mark.parametrize(("allow", "seconds"), [((), 2), (("mail",), 60), (("all",), 60)])
def test_it_keeps_its_grace_period_if_it_may_reach_anything_real(allow, seconds):
    _, template = copied(allow=allow, terminationGracePeriodSeconds=60)

    assert template["spec"]["terminationGracePeriodSeconds"] == seconds


@pytest.mark.parametrize("field", ["hostNetwork", "hostPID", "hostIPC"])
def test_a_pod_that_shares_the_node_is_refused(field):
    with pytest.raises(InputError, match=field):
        copied(**{field: True})


def test_a_job_is_made_harmless_too_and_one_with_a_raw_block_volume_is_refused():
    trial = Drafted().trial()
    pod = trial.job["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "tmp", "persistentVolumeClaim": {"claimName": "reports"}}]
    builder = CopyBuilder(trial, Sandbox(), lambda kind: [], "us")

    builder.add_load(trial.job)

    copy = builder.copies.members[0].copy["spec"]["template"]["spec"]
    assert copy["volumes"] == [{"name": "tmp", "emptyDir": {}}]
    pod["containers"][0]["volumeDevices"] = [{"name": "disk", "devicePath": "/dev/disk"}]
    with pytest.raises(InputError, match="raw block volume"):
        builder.add_load(trial.job)


def test_its_hpa_does_not_follow_productions_queue():
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}

    def metrics_of_the_copy(*types):
        metrics = [{"type": name} for name in types]
        hpa = placed(
            "HorizontalPodAutoscaler", "autoscaling/v2", scaleTargetRef=target, metrics=metrics
        )
        return [obj["spec"]["metrics"] for obj in copied(hpa)[0].others]

    assert metrics_of_the_copy("External", "Resource") == [[{"type": "Resource"}]]
    assert metrics_of_the_copy("External", "Object") == []
