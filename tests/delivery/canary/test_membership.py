"""How the added pods join the Services, and stay unseen by what would count them."""

import pytest

from kubetrial.delivery.canary.membership import endpoint_slice, membership_of, twin_specs
from kubetrial.errors import InputError
from kubetrial.workloads.discovery import Workload
from tests.support import manifests as m
from tests.workloads.support import service, workload

LABELS = {"app": "web", "track": "stable", "team": "shop"}
OURS = {"matchLabels": {"ours": "yes"}}


def named(api_version, kind, spec, namespace="shop"):
    metadata = {"name": "rule", "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def selector(*keys):
    return {"matchLabels": {key: LABELS[key] for key in keys}}


def budget(*keys):
    return named("policy/v1", "PodDisruptionBudget", {"selector": selector(*keys)})


def network_policy(spec, namespace="shop"):
    spec = {"podSelector": {}, "policyTypes": ["Ingress"]} | spec
    return named("networking.k8s.io/v1", "NetworkPolicy", spec, namespace)


def membership(*policies, budgets=(), autoscaled=False, selects=("app",)):
    deployment = workload()
    deployment["spec"]["selector"] = selector(*selects)
    deployment["spec"]["template"]["metadata"]["labels"] = LABELS
    autoscaler = named("autoscaling/v2", "HorizontalPodAutoscaler", {}) if autoscaled else None
    live = Workload(deployment, [service()], autoscaler, disruption_budgets=budgets)
    return membership_of(live, policies)


def test_with_nothing_to_mislead_the_pods_keep_every_label():
    way = membership(network_policy({"podSelector": selector("app")}))

    assert way.labels == LABELS
    assert (len(way.selecting_services), way.sliced_services, way.network_policies) == (1, [], [])


@pytest.mark.parametrize("counting", [{"budgets": [budget("app")]}, {"autoscaled": True}])
def test_pods_that_hide_from_the_services_own_selector_get_endpoint_slices(counting):
    way = membership(**counting)

    assert way.labels == {"track": "stable", "team": "shop"}
    assert (way.selecting_services, len(way.sliced_services)) == ([], 1)


def test_a_label_that_no_service_needs_is_the_one_to_go():
    way = membership(budgets=[budget("app", "track")], autoscaled=True, selects=("app", "track"))

    assert way.labels == {"app": "web", "team": "shop"}
    assert way.sliced_services == []


def test_a_budget_for_every_pod_is_refused():
    with pytest.raises(InputError, match="PodDisruptionBudget shop/rule would count"):
        membership(budgets=[budget()])


FROM_WEB = {"ingress": [{"from": [{"namespaceSelector": {}, "podSelector": selector("app")}]}]}


@pytest.mark.parametrize(
    "policy",
    [
        named("security.istio.io/v1beta1", "AuthorizationPolicy", {"selector": selector("app")}),
        named(
            "networking.istio.io/v1", "Sidecar", {"workloadSelector": {"labels": {"app": "web"}}}
        ),
        named(
            "cilium.io/v2",
            "CiliumNetworkPolicy",
            {"endpointSelector": {"matchLabels": {"k8s:app": "web"}}},
        ),
        named("crd.projectcalico.org/v1", "NetworkPolicy", {"selector": "app == 'web'"}),
        network_policy(FROM_WEB, namespace="data"),
    ],
    ids=lambda policy: policy["apiVersion"],
)
def test_pods_that_a_policy_would_miss_get_no_real_requests(policy):
    assert membership(policy).labels == LABELS
    with pytest.raises(InputError, match=r"lack the label app, .*rule would not apply"):
        membership(policy, autoscaled=True)


def test_another_namespaces_policy_for_its_own_pods_is_no_obstacle():
    theirs = network_policy({"podSelector": selector("app")}, namespace="other")

    assert membership(theirs, autoscaled=True).network_policies == []


def test_a_twin_protects_the_pods_alike_and_lets_them_into_the_database():
    own = network_policy({"podSelector": selector("app"), "ingress": [{"ports": [{"port": 80}]}]})
    database = {"matchLabels": {"app": "db"}}
    rule = {"from": [{"podSelector": selector("app")}, {"ipBlock": {}}], "ports": [{"port": 5432}]}
    theirs = network_policy({"podSelector": database, "ingress": [rule]})

    assert membership(own, theirs, autoscaled=True).network_policies == [own, theirs]
    assert list(twin_specs(own, LABELS, OURS)) == [own["spec"] | {"podSelector": OURS}]
    assert list(twin_specs(theirs, LABELS, OURS)) == [
        theirs["spec"] | {"ingress": [rule | {"from": [{"podSelector": OURS}]}]}
    ]


def test_a_slice_has_the_pods_own_port_and_the_services_family_of_addresses():
    ports = [{"name": "web", "containerPort": 8080}]
    pod = m.core("Pod", "web-1", spec={"nodeName": "a", "containers": [{"ports": ports}]})
    pod["metadata"] |= {"namespace": "shop", "uid": "1"}
    pod["status"] = {"podIPs": [{"ip": "10.0.0.5"}, {"ip": "fd00::5"}]}
    port = {"name": "http", "port": 80, "targetPort": "web", "nodePort": 30080}

    made = endpoint_slice(service("web", port, ipFamilies=["IPv6"]), pod)

    assert made["ports"] == [{"name": "http", "port": 8080}]
    assert (made["addressType"], made["endpoints"][0]["addresses"]) == ("IPv6", ["fd00::5"])
