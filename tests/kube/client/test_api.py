"""What the client makes of a server that refuses, warns, goes away or is partly broken."""

import itertools
import json
import time
from pathlib import Path

import pytest

from kubetrial.errors import InfrastructureFault, InputError, KubetrialError
from kubetrial.kube.client import services
from kubetrial.kube.client.api import UnknownKind
from kubetrial.kube.client.helm import Helm, HelmError, HelmValues
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Watches
from kubetrial.metrics import Unreachable
from kubetrial.spec.objects import Ref
from kubetrial.waiting import Stop
from tests.support import manifests as m
from tests.support.command import kubetrial
from tests.support.kube import eventually
from tests.support.proxy import status


def policy(kube, resource, action, message):
    """Has an admission policy deny, or warn of, every such object in the namespace."""
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": kube.namespace}}
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"]}
    match = {
        "resourceRules": [rule | {"resources": [resource]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
    }
    check = {"expression": "false", "message": message, "reason": "Forbidden"}
    spec = {"matchConstraints": match, "validations": [check]}
    binding = {"policyName": kube.namespace, "validationActions": [action]}
    kube.apply_cluster_wide(
        common | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )


def test_an_admission_policy_is_not_taken_for_missing_roles(kube, connect):
    policy(kube, "secrets", "Deny", 'User "you" cannot create resource "secrets" on a Friday')
    api, secret = connect(kube.kubeconfig), m.core("Secret", "new")
    secret["metadata"]["namespace"] = kube.namespace

    def refusal():
        try:
            api.create(secret, dry_run=True)
        except ApiError as error:
            return error

    error = eventually(refusal)

    assert (error.status, error.denied, error.rejected) == (403, False, True)


def test_granting_more_than_we_hold_is_a_matter_of_roles(kubeconfig, connect, web):
    web("create", "role", "maker", "--verb=create", "--resource=roles")
    web("create", "rolebinding", "maker", "--role=maker", "--user=maker")
    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    role = m.core("Role", "more", apiVersion="rbac.authorization.k8s.io/v1", rules=rules)
    role["metadata"]["namespace"] = web.namespace

    with pytest.raises(ApiError, match="attempting to grant") as refusal:
        connect(kubeconfig(more={"as": "maker"})).create(role, dry_run=True)
    assert refusal.value.denied


def test_the_servers_warnings_are_shown_once(kube):
    policy(kube, "jobs", "Warn", 'résumé: "team" label, please')
    kube.apply(m.workload(replicas=0))

    def said():
        stderr = kubetrial("plan", "-", stdin=m.experiment(kube.namespace)).stderr
        return [line for line in stderr.splitlines() if "label, please" in line]

    (line,) = eventually(said)

    assert line.startswith("warning: the API server warns: ")
    assert line.endswith('résumé: "team" label, please')


def test_an_outage_is_mentioned_and_so_is_its_end(proxy, connect, caplog, monkeypatch):
    monkeypatch.setattr("kubetrial.kube.client.transport._MENTION_AFTER", 0.5)
    api = connect(proxy.kubeconfig, 1)
    proxy.down = True
    with pytest.raises(InfrastructureFault):
        api.clock()
    proxy.down = False
    api.clock()

    away, back = caplog.messages
    assert away.startswith("cannot reach context other")
    assert back.endswith("answers again")


def test_one_broken_api_does_not_hide_the_others(proxy, connect):
    """A real broken APIService would keep every namespace of the cluster from being deleted."""
    broken = "apiregistration.k8s.io/v1"
    proxy.rule = lambda head: status(503) if f"/apis/{broken} " in head else None
    api = connect(proxy.kubeconfig, 5)

    assert api.resolve(Ref("", "Deployment", "a", "b")).api_version == "apps/v1"
    with pytest.raises(UnknownKind, match=f"{broken} did not"):
        api.resolve(Ref("", "APIService", "", "b"))


def test_a_passing_error_does_not_make_a_kind_unknown(proxy, connect):
    asked = itertools.count()
    proxy.rule = lambda head: status(503) if "/networking." in head and next(asked) < 2 else None

    assert connect(proxy.kubeconfig).resource(Ref("", "Ingress")).group == "networking.k8s.io"


def test_a_watch_that_keeps_failing_backs_off_and_recovers(proxy, connect, kube, monkeypatch):
    pauses, sleep = [], Stop.sleep

    def noted(stop, seconds):
        pauses.append(seconds)
        sleep(stop, 0.01)

    monkeypatch.setattr(Stop, "sleep", noted)
    proxy.rule = lambda head: status(500) if "watch=true" in head and len(pauses) < 7 else None
    api, ref = connect(proxy.kubeconfig), Ref("v1", "Secret", kube.namespace, "late")
    watches = Watches(api)
    try:
        watches.all(api, ref)
        eventually(lambda: len(pauses) == 7)
        kube.apply(m.core("Secret", "late"))
        eventually(lambda: watches.one(api, ref))
    finally:
        watches.close()

    assert pauses[:5] == sorted(pauses[:5])
    assert pauses[0] <= 0.5 < 5 < pauses[6] <= 10


@pytest.mark.parametrize("silent", [False, True])
def test_a_firewalled_service_proxy_gives_way_to_a_port_forward(proxy, connect, web, silent):
    tried = []

    def firewall(head):
        if "/proxy/" not in head:
            return None
        tried.append(head)
        time.sleep(4 * silent)
        return status(503, "error trying to reach service: dial tcp 10.0.0.9:8080: i/o timeout")

    proxy.rule, api = firewall, connect(proxy.kubeconfig)

    replies = [services.get(api, [web.namespace], "http://web/", {}, 3) for _ in range(2)]

    assert [reply.body[:6] for reply in replies] == [b"size=0"] * 2
    assert len(tried) == 1


def test_a_service_that_neither_way_reaches_is_explained(kube, connect):
    kube.apply(m.service())

    with pytest.raises(Unreachable, match=r"proxy \(no endpoints.*port-forward \(no ready pod"):
        services.get(connect(kube.kubeconfig), [kube.namespace], "http://web/", {}, 3)


def test_one_permitted_way_to_a_service_is_enough(kubeconfig, connect, web):
    web("create", "role", "see", "--verb=get,list", "--resource=services,pods")
    web("create", "rolebinding", "see", "--role=see", "--user=ann", "--user=bob")
    web("create", "role", "forward", "--verb=get,create", "--resource=pods/portforward")
    web("create", "rolebinding", "forward", "--role=forward", "--user=ann")

    def get(user):
        api = connect(kubeconfig(more={"as": user}))
        return services.get(api, [web.namespace], "http://web/", {}, 5)

    assert get("ann").status == 200
    with pytest.raises(InputError, match=r"services/proxy.*kubetrial rbac"):
        get("bob")


def test_a_chart_that_brings_its_own_definitions_is_rendered(web, connect, tmp_path):
    names = {"kind": "Widget", "plural": "widgets"}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.never-installed.example"},
        "spec": {"group": "never-installed.example", "names": names},
    }
    files = {
        "Chart.yaml": "{apiVersion: v2, name: widgets, version: 1.0.0}",
        "crds/widget.yaml": json.dumps(definition),
        "templates/widget.yaml": "apiVersion: never-installed.example/v1\nkind: Widget\n"
        "metadata: {name: w}\nmajor: '{{ .Capabilities.KubeVersion.Major }}'\n"
        "minor: '{{ .Capabilities.KubeVersion.Minor }}'\n"
        "{{ if .Values.bad }}{{ fail `bad` }}{{ end }}",
    }
    for name, text in files.items():
        (tmp_path / "chart" / name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, "chart", name).write_text(text)
    api = connect(web.kubeconfig)
    helm = Helm(api.transport.kubeconfig, Stop())

    crd, widget = helm.template("w", web.namespace, tmp_path / "chart", HelmValues([], []))

    assert (crd["kind"], widget["kind"]) == ("CustomResourceDefinition", "Widget")
    version = api.call("GET", "/version")["gitVersion"]
    assert version.startswith(f"v{widget['major']}.{widget['minor']}.")
    with pytest.raises(HelmError, match="bad"):
        helm.template("w", web.namespace, tmp_path / "chart", HelmValues(["bad: true"], []))


def test_a_clock_that_stands_still_is_not_taken_for_a_new_second(proxy, connect):
    api = connect(proxy.kubeconfig)
    earlier = api.clock()
    assert api.await_next_second() > earlier

    proxy.rule = lambda head: (200, {}, "Date: Thu, 01 Jan 2026 12:00:00 GMT")
    with pytest.raises(KubetrialError, match="clock stands still at 12:00:00"):
        api.await_next_second()
