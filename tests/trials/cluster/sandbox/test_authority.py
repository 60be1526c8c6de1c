"""Whoever can edit a workload cannot use its sandbox to get at more than the workload may."""

import pytest

from kubetrial.errors import InputError
from kubetrial.trials.cluster.sandbox.policies import are_opened, let_in
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.saved_options import SavedOptions
from tests.workloads.support import workload

WEB = {"matchLabels": {"app": "web"}}


def policy(direction, *rules):
    return {"spec": {"podSelector": {}, "policyTypes": [direction], direction.lower(): list(rules)}}


@pytest.mark.parametrize(
    ("policies", "admitted"),
    [
        ([], True),
        ([policy("Egress")], True),
        ([policy("Ingress")], False),
        ([policy("Ingress"), policy("Ingress", {})], True),
        ([policy("Ingress", {"from": [{"podSelector": WEB}]})], False),
        ([policy("Ingress", {"from": [{"namespaceSelector": {}, "podSelector": WEB}]})], True),
        ([policy("Ingress", {"from": [{"namespaceSelector": WEB}]})], False),
    ],
)
def test_another_namespaces_policies_decide_whether_its_service_is_a_dependency(policies, admitted):
    server = {"metadata": {"namespace": "billing", "labels": {"app": "redis"}}}
    client, namespace = {"metadata": {"labels": {"app": "web"}}}, {"metadata": {"name": "shop"}}

    assert let_in(policies, server, client, namespace) == admitted


def test_policies_are_not_relied_on_if_one_lets_the_pod_reach_more_than_dns():
    dns, database = ({"ports": [{"port": port}]} for port in (53, 5432))

    assert not are_opened([policy("Egress", dns), policy("Ingress", {})], {})
    assert are_opened([policy("Egress", dns, database)], {})


def test_a_file_of_loads_may_open_the_seal_and_an_annotation_may_not(tmp_path):
    text, obj = "{allow: mail:587, stand-in: {db: restored}, block: [api]}", workload()
    obj["metadata"]["annotations"] = {"kubetrial.dev/load": text}
    (tmp_path / "loads.yaml").write_text(f"deployment/web: {text}\n")
    from_file = SavedOptions.read(tmp_path / "loads.yaml")

    options = from_file.under(Workload(obj), WorkloadOptions(allow=("login",)))

    assert options.sandbox().to_object() == {
        "allow": ["mail:587", "login"],
        "standIns": [{"name": "db", "host": "restored"}],
        "blocked": ["api"],
    }
    with pytest.raises(InputError, match="`allow` would act with the rights"):
        SavedOptions().of(Workload(obj))
