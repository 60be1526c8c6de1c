"""The seal on a real cluster: what a copy and its load can reach, and what reaches them.

`ledger` is production. It is a web server of the test's own that logs every request.
"""

import pytest

from kubetrial.errors import InputError
from tests.support import manifests as m
from tests.support.network_policies import enforced
from tests.support.runs import Runner, run
from tests.trials.cluster.sandbox.support import (
    ON_A_COPY,
    as_tuner,
    restrict,
    restricted,
    server,
)

_TRY = """
try() { if timeout 3 wget -qO /dev/null "$2" 2>/dev/null; then echo "$1=1"; else echo "$1=0"; fi; }
tries() {
  try $1_name http://ledger/
  try $1_other_port http://ledger:81/
  try $1_address "http://${ADDRESS:-ledger}/"
  echo "$1_token=$(ls /var/run/secrets/kubernetes.io/serviceaccount/token 2>/dev/null | wc -l)"
}
"""
_SERVE = (
    f"{_TRY}\nmkdir /tmp/www; tries copy >/tmp/www/index.html; exec httpd -f -p 8080 -h /tmp/www"
)
WAYS = [
    f"{who}_{way}" for who in ("copy", "load") for way in ("name", "other_port", "address", "token")
]
ALLOW_ALL_EGRESS = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]}


class Shop:
    """An application, and a load, that try every way to the ledger and say which worked."""

    def __init__(self, kube, *, by_address=False, strict=False):
        self.kube, fit = kube, restricted if strict else lambda obj: obj
        if strict:
            restrict(kube)
        ledger = m.service("ledger")
        ledger["spec"]["ports"].append({"name": "other", "port": 81, "targetPort": 8080})
        kube.apply(ledger, fit(server("ledger")))
        address = kube.get("service/ledger")["spec"]["clusterIP"] if by_address else ""
        env = [{"name": "ADDRESS", "value": address}]
        kube.apply(
            fit(m.workload(container={"command": ["sh", "-c", _SERVE], "env": env})), m.service()
        )
        self.job = fit(m.job(f"{_TRY}\ntries load; {m.FETCH}"))
        self.job["spec"]["template"]["spec"]["containers"][0]["env"] = env
        self._before = self._requests()

    def experiment(self, **sandbox):
        metrics = [
            {"name": way, "type": "log", "query": rf"{way}=(\d)", "optimize": False} for way in WAYS
        ]
        trial = ON_A_COPY | {"sandbox": sandbox, "jobTemplate": self.job}
        return m.experiment(self.kube.namespace, [1], trial=trial, metrics=[*m.SIZE, *metrics])

    @property
    def requests_to_production(self):
        return self._requests() - self._before

    def _requests(self):
        return self.kube("logs", "deploy/ledger").count("url:")


def open_ways(runner):
    (trial,) = runner.trials
    return {way for way in WAYS if trial.measured[way]}


def policy(spec):
    return m.core("NetworkPolicy", "existing", spec=spec) | {"apiVersion": "networking.k8s.io/v1"}


def test_with_no_policy_enforced_neither_names_nor_addresses_nor_a_token_lead_out(kube):
    shop = Shop(kube, by_address=True)
    assert kube("exec", "deploy/web", "--", "cat", "/tmp/www/index.html").count("=1") == 4

    done = run(shop.experiment())

    assert open_ways(done) == set()
    assert shop.requests_to_production == 0
    assert "asked for ledger, which is blocked" in done.warnings
    assert done.trials[0].sandbox.to_object() == {"blocked": ["ledger"]}


@pytest.mark.long
def test_an_address_is_refused_where_only_names_can_be_sealed_and_nothing_starts(kube):
    shop = Shop(kube, by_address=True, strict=True)
    before, runner = kube.snapshot(), Runner(shop.experiment())

    with pytest.raises(InputError, match=r"cannot be sealed.*IP address \S+ in variable ADDRESS"):
        runner.go()

    assert "will be refused unless NetworkPolicies hold" in runner.warnings
    assert shop.requests_to_production == 0
    assert kube.snapshot() == before


@pytest.mark.long
def test_names_are_sealed_under_restricted_pod_security_with_only_its_roles(
    kube, tmp_path, monkeypatch
):
    shop = Shop(kube, strict=True)
    monkeypatch.setenv("KUBECONFIG", as_tuner(kube, shop.experiment(), tmp_path))

    done = run(shop.experiment())

    assert open_ways(done) == set()
    assert shop.requests_to_production == 0
    assert "sealed by names only" in done.warnings


@pytest.mark.long
def test_enforced_policies_stop_addresses_and_keep_production_out_of_the_sandbox(kube):
    shop = Shop(kube, by_address=True, strict=True)
    runner, answers = Runner(shop.experiment()), []

    def call_the_copy_from_production(_):
        (copy,) = kube.list("pods", "-l", "kubetrial.dev/sandbox")
        (original,) = kube.list("pods", "-l", "app=web")
        for pod in (original, copy):
            call = f"nc -w 2 {pod['status']['podIP']} 8080 -e true 2>/dev/null; echo $?"
            answers.append(kube("exec", "deploy/ledger", "--", "sh", "-c", call).strip())

    runner.hooks["run"] = call_the_copy_from_production
    with enforced(kube):
        runner.go()

    assert open_ways(runner) == set()
    assert shop.requests_to_production == 0
    assert answers == ["0", "1"]


@pytest.mark.long
@pytest.mark.parametrize("strict", [False, True])
def test_a_policy_that_allows_all_egress_does_not_open_the_seal(kube, strict):
    shop = Shop(kube, by_address=True, strict=strict)
    kube.apply(policy(ALLOW_ALL_EGRESS))

    with enforced(kube):
        if strict:
            with pytest.raises(InputError, match="cannot be sealed"):
                run(shop.experiment())
        else:
            assert open_ways(run(shop.experiment())) == set()

    assert shop.requests_to_production == 0


@pytest.mark.long
def test_an_allowed_port_is_reached_for_real_and_no_other(kube):
    shop = Shop(kube, by_address=True)

    done = run(shop.experiment(allow=["ledger:80"]))

    assert open_ways(done) == {"copy_name", "load_name", "copy_token", "load_token"}
    assert shop.requests_to_production == 2


@pytest.mark.long
@pytest.mark.parametrize("allowed", ["ledger", "all"])
def test_what_is_allowed_is_reached_through_the_policies_that_let_the_original_in(kube, allowed):
    shop = Shop(kube)
    web, ledger = ({"podSelector": {"matchLabels": {"app": name}}} for name in ("web", "ledger"))
    kube.apply(policy(ledger | {"policyTypes": ["Ingress"], "ingress": [{"from": [web]}]}))
    runner = Runner(shop.experiment(allow=[allowed]))
    answers = []

    def call_production_from_the_copy(_):
        (copy,) = kube.list("pods", "-l", "kubetrial.dev/sandbox")
        call = ("wget", "-qO-", "http://ledger/")
        answers.append(kube("exec", copy["metadata"]["name"], "-c", "web", "--", *call))

    runner.hooks["run"] = call_production_from_the_copy
    with enforced(kube):
        runner.go()

    assert answers == ["ledger\n"]
    assert "load_name" not in open_ways(runner)


@pytest.mark.long
def test_a_stand_in_answers_to_the_name_of_the_real_thing(kube):
    shop, headless = Shop(kube), m.service("restored")
    headless["spec"]["clusterIP"] = "None"  # so that it has to be looked up, as an outside host is
    kube.apply(server("restored"), headless)
    shop.job = m.job(
        f"wget -qO- http://ledger:8080/ | grep restored && {_TRY}\ntries load; {m.FETCH}"
    )

    (trial,) = run(shop.experiment(standIns=[{"name": "ledger", "host": "restored"}])).trials

    assert trial.phase == "Completed"
    assert kube("logs", "deploy/restored").count("url:") == 1
    assert shop.requests_to_production == 0


@pytest.mark.long
def test_a_baseline_that_fails_for_want_of_a_dependency_names_it_and_the_options(kube):
    kube.apply(server("ledger"), m.service("ledger"), m.workload(), m.service())
    needy = ON_A_COPY | {"jobTemplate": m.job("wget -qO- http://ledger/")}

    (trial,) = run(m.experiment(kube.namespace, [1], trial=needy)).trials

    assert trial.reason == "JobFailed"
    assert "It asked for ledger, which the sandbox blocks; --clone SERVICE" in trial.message


@pytest.mark.long
def test_two_experiments_open_sandboxes_in_one_namespace_at_once(kube):
    kube.apply(m.workload(), m.service())
    before = kube.snapshot()
    first, second = (
        Runner(m.experiment(kube.namespace, [size], trial=ON_A_COPY, name=f"tune-{size}"))
        for size in (1, 2)
    )
    first.hooks["run"] = lambda _: second.go()

    first.go()

    assert [runner.trials[0].measured["served"] for runner in (first, second)] == [1, 2]
    assert kube.snapshot() == before


def test_a_sandbox_that_cannot_fit_is_refused_by_the_plan(kube):
    large = m.workload(container={"resources": {"requests": {"cpu": "900"}}}, replicas=0)
    kube.apply(large, m.service())
    patch = {
        "targetRef": {"kind": "Deployment", "name": "web"},
        "patch": "spec: {replicas: {{ values.size }}}",
    }
    experiment = m.experiment(kube.namespace, [2], trial=ON_A_COPY, patches=[patch])

    with pytest.raises(
        InputError, match=r"sandbox needs 1800005m of CPU, and the cluster has \d+m"
    ):
        _ = Runner(experiment).plan.changes
    kube.apply(m.core("ResourceQuota", "team", spec={"hard": {"pods": "3"}}))
    with pytest.raises(InputError, match=r"needs 4 pods, and ResourceQuota \S+ has 3 pods left"):
        _ = Runner(experiment).plan.changes


def test_sandboxes_side_by_side_leave_room_for_productions_next_pod(kube):
    kube.apply(m.workload(replicas=0), m.service())
    patch = {
        "targetRef": {"kind": "Deployment", "name": "web"},
        "patch": "spec: {replicas: {{ values.size }}}",
    }
    experiment = m.experiment(kube.namespace, [2], trial=ON_A_COPY, patches=[patch], replicas=4)
    hub_and_four_sandboxes = 1 + 4 * 3
    kube.apply(m.core("ResourceQuota", "team", spec={"hard": {"pods": hub_and_four_sandboxes}}))

    assert Runner(experiment).plan.changes.sandboxes_that_fit == 3
