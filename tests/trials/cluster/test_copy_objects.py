"""What a copy is made of: nothing selects it, it writes nowhere shared, and it can connect."""

import pytest

from kubetrial.errors import InputError
from kubetrial.spec.objects import Ref, labels_of, matches
from kubetrial.trials.cluster.changes.targets import PatchTarget
from kubetrial.trials.cluster.copies import build_copies
from tests.workloads.support import Drafted, service, workload

LABELS = {"app": "web", "tier": "front", "team": "a", "app.kubernetes.io/instance": "argo"}


def placed(kind, api_version, name="other", **spec):
    metadata = {"name": name, "namespace": "shop"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def policy(name, selector, *types, **rules):
    spec = {"podSelector": {"matchLabels": selector}, "policyTypes": list(types), **rules}
    return placed("NetworkPolicy", "networking.k8s.io/v1", name, **spec)


def budget(selector):
    return placed("PodDisruptionBudget", "policy/v1", selector=selector)


def copied(*neighbours, kind="Deployment", spec=None, container=None, **pod):
    obj = workload(kind=kind, spec=spec, **container or {})
    obj["spec"]["template"]["metadata"]["labels"] = LABELS
    obj["spec"]["template"]["spec"] |= pod
    trial = Drafted().trial()
    targets = {Ref.of(obj): PatchTarget([trial.patches[0]])}

    def listed(ref):
        return [each for each in neighbours if each["kind"] == ref.kind]

    copies = build_copies(trial, targets, lambda _: obj, listed, owner="us")
    return copies, copies.objects[-1]["spec"]["template"], trial.job


def test_it_loses_just_the_labels_by_which_anything_would_select_it():
    by_tier = {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}

    _, template, _ = copied(budget(by_tier), budget(None))

    assert labels_of(template).keys() & LABELS.keys() == {"team"}
    with pytest.raises(InputError, match="PodDisruptionBudget shop/other would select"):
        copied(budget({}))


def test_it_gets_an_empty_volume_for_each_shared_one_that_it_would_write_to():
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "node", "hostPath": {"path": "/var/cache"}},
        {"name": "models", "nfs": {"server": "nas", "path": "/"}},
        {"name": "settings", "configMap": {"name": "settings"}},
    ]
    names = ["data", "node", "models", "settings", "own"]
    mounts = [{"name": n, "mountPath": f"/{n}", "readOnly": n == "models"} for n in names]
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "own"}}]}

    copies, template, _ = copied(
        kind="StatefulSet", spec=claims, container={"volumeMounts": mounts}, volumes=volumes
    )

    empty = {volume["name"] for volume in template["spec"]["volumes"] if "emptyDir" in volume}
    assert empty == {"data", "node", "own"}
    assert "volumeClaimTemplates" not in copies.objects[-1]["spec"]
    assert "emptyDir in place of volume data, node, own" in copies.notes[-1]


def test_it_preempts_nothing_and_spreads_among_its_own_pods():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "zone"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    from_label = {"name": "APP", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}}

    copies, template, _ = copied(
        affinity=apart, priorityClassName="high", container={"env": [from_label]}
    )

    (rule,) = template["spec"]["affinity"]["podAntiAffinity"].popitem()[1]
    assert rule["labelSelector"] == copies.objects[-1]["spec"]["selector"]
    assert "priorityClassName" not in template["spec"]
    assert template["spec"]["containers"][0]["env"] == [{"name": "APP", "value": "web"}]


def test_a_load_balancer_is_not_copied_and_its_names_lead_to_the_copy():
    public = service(
        "web", {"port": 80, "targetPort": 8080, "nodePort": 30080}, type="LoadBalancer"
    )
    public["metadata"]["namespace"] = "shop"

    copies, _, job = copied(public)
    pod = copies.redirected(job, {Ref.of(public): "10.0.0.9"})["spec"]["template"]["spec"]

    assert copies.objects[0]["spec"].keys() == {"selector", "ports"}
    assert copies.objects[0]["spec"]["ports"] == [{"port": 80, "targetPort": 8080}]
    names = ["web", "web.shop", "web.shop.svc", "web.shop.svc.cluster.local"]
    assert pod["hostAliases"] == [{"ip": "10.0.0.9", "hostnames": names}]


def connects(policies, source, target):
    """Kubernetes' rule, for peers that are pods of one namespace."""

    def allows(direction, key, pod, peer):
        specs = [p["spec"] for p in policies if direction in p["spec"]["policyTypes"]]
        specs = [spec for spec in specs if matches(spec["podSelector"], pod)]
        rules = (rule for spec in specs for rule in spec.get(direction.lower(), ()))
        peers = (each["podSelector"] for rule in rules for each in rule.get(key, ()))
        return not specs or any(matches(selector, peer) for selector in peers)

    return allows("Egress", "to", source, target) and allows("Ingress", "from", target, source)


def test_under_default_deny_it_reaches_what_the_original_does_and_only_the_load_is_added():
    web, database, vault = ({"app": name} for name in ("web", "database", "vault"))
    existing = [
        policy("deny", {}, "Ingress", "Egress"),
        policy("out", web, "Egress", egress=[{"to": [{"podSelector": {"matchLabels": database}}]}]),
        policy(
            "in", database, "Ingress", ingress=[{"from": [{"podSelector": {"matchLabels": web}}]}]
        ),
    ]

    copies, template, job = copied(*existing)

    policies = existing + [obj for obj in copies.objects if obj["kind"] == "NetworkPolicy"]
    pods = {"copy": labels_of(template), "load": labels_of(job["spec"]["template"])}
    pods |= {"web": LABELS, "database": database, "vault": vault}
    allowed = {(a, b) for a in pods for b in pods if connects(policies, pods[a], pods[b])}
    assert allowed == {("web", "database"), ("copy", "database"), ("load", "copy")}
    own = [obj["spec"] for obj in policies if matches(obj["spec"]["podSelector"], pods["load"])]
    ports = [p for spec in own for rule in spec.get("egress", ()) for p in rule.get("ports", ())]
    assert {("UDP", 53), ("TCP", 53)} <= {(each["protocol"], each["port"]) for each in ports}
    assert [obj["kind"] for obj in copied()[0].objects] == ["Deployment"]
