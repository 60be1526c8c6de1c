"""As whom we act: impersonation and credential plugins, judged by the real API server."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.kube.client import services
from kubetrial.kube.client.kubeconfig import Kubeconfig, NoKubeconfig
from kubetrial.kube.client.transport import ApiError
from kubetrial.spec.objects import Ref
from tests.support import manifests as m
from tests.support.command import kubetrial
from tests.support.proxy import write_kubeconfig

VERSION = "client.authentication.k8s.io/v1"


def who(api):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return api.call("POST", path, body=review)["status"]["userInfo"]


class Plugin:
    """A script that prints its replies in turn, repeats the last, and fails on an empty one."""

    def __init__(self, folder):
        self.folder = folder
        (script := folder / "login").write_text(
            f'#!/bin/sh\ncd "{folder}"; echo "$KUBERNETES_EXEC_INFO" >> runs\n'
            'reply=$(head -n 1 replies); [ "$(wc -l < replies)" -gt 1 ] && sed -i.old 1d replies\n'
            '[ -n "$reply" ] || { echo "The SSO session has expired" >&2; exit 255; }\n'
            'echo "$reply"\n'
        )
        script.chmod(0o755)
        self.user = {"exec": {"apiVersion": VERSION, "command": "./login"}}

    def replies(self, *statuses):
        credential = {"apiVersion": VERSION, "kind": "ExecCredential"}
        lines = (json.dumps(credential | {"status": s}) if s else "" for s in statuses)
        (self.folder / "replies").write_text("".join(f"{line}\n" for line in lines))

    @property
    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def token(web):
    """A plugin's reply with a token of the namespace's default account."""
    issued = web("create", "token", "default").strip()

    def reply(seconds):
        expiry = datetime.now(UTC) + timedelta(seconds=seconds)
        return {"token": issued, "expirationTimestamp": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}

    return reply


def test_we_act_as_whom_the_kubeconfig_says(kubeconfig, connect, web):
    extra = {"example.com/reason": ["tuning", "a test"]}
    more = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    api = connect(kubeconfig(more=more))

    groups = ["a", "b", "system:authenticated"]
    assert who(api) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    with pytest.raises(ApiError) as refusal:
        api.get(Ref("v1", "Service", web.namespace, "web"))
    assert refusal.value.denied


def test_a_port_forward_has_no_more_rights_than_other_requests(kubeconfig, connect, web):
    web("create", "role", "look", "--verb=get,list", "--resource=services,pods")
    web("create", "rolebinding", "look", "--role=look", "--user=looker")
    api = connect(kubeconfig(more={"as": "looker"}))

    with pytest.raises(InputError, match=r'"looker" cannot \w+ resource "pods/portforward"'):
        services.get(api, [web.namespace], "http://web/", {"Authorization": "Bearer x"}, 5)


def test_groups_without_a_user_are_refused_rather_than_ignored(kubeconfig, connect):
    with pytest.raises(InputError, match="need `as`"):
        connect(kubeconfig(more={"as-groups": ["viewers"]}))


def test_a_plugin_that_fails_once_is_run_again(kubeconfig, connect, plugin, token):
    plugin.replies(None, token(600))

    assert who(connect(kubeconfig(plugin.user)))["username"].endswith(":default")


def test_a_plugins_own_message_is_shown_and_roles_are_not_blamed(kubeconfig, plugin, web):
    plugin.replies(None)
    source, paths = m.experiment(web.namespace), kubeconfig(plugin.user)

    said = kubetrial("plan", "-", stdin=source, code=1, KUBECONFIG=paths).stderr

    assert "login exited with 255: The SSO session has expired" in said
    assert "rbac" not in said


def test_a_token_is_kept_until_it_expires(kubeconfig, connect, plugin, token):
    plugin.replies(token(120))
    paths = kubeconfig(plugin.user)

    for api in (connect(paths), connect(paths)):
        for _ in range(3):
            who(api)

    assert len(plugin.runs) == 1


def test_an_expired_or_rejected_token_is_replaced(kubeconfig, connect, plugin, token):
    plugin.replies(token(-1), {"token": "revoked"}, None, token(600))

    assert who(connect(kubeconfig(plugin.user), 10))["username"].endswith(":default")
    assert len(plugin.runs) == 4


def test_a_plugin_is_told_about_the_cluster_if_it_asks(kubeconfig, connect, plugin, token):
    plugin.replies(token(600))
    plugin.user["exec"]["provideClusterInfo"] = True
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    api = connect(kubeconfig(plugin.user, extensions=[extension]))

    who(api)

    told = plugin.runs[0]["spec"]["cluster"]
    assert (told["server"], told["config"]) == (api.transport.kubeconfig.server, {"audience": "a"})


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": "no-such-plugin", "installHint": "Install it."}, "cannot be run .*Install it"),
        ({"command": "echo", "args": ["hunter2222"]}, "printed no ExecCredential$"),
        ({"command": "echo", "args": ['{"status": {}}']}, "gave neither a token nor"),
    ],
)
def test_a_plugin_that_gives_nothing_is_explained(kubeconfig, connect, settings, said):
    api = connect(kubeconfig({"exec": {"apiVersion": VERSION, **settings}}), 0)

    with pytest.raises(InfrastructureFault, match=said):
        api.clock()


def test_having_no_credentials_is_not_blamed_on_roles(kubeconfig, connect):
    with pytest.raises(InfrastructureFault, match="log in again"):
        connect(kubeconfig({}), 0).clock()


@pytest.mark.parametrize("content", ["", "\n# nothing yet\n", "\ufeff", "{}"])
def test_an_empty_file_among_the_kubeconfigs_is_skipped(tmp_path, connect, content):
    (empty := tmp_path / "empty").write_text(content)
    real = write_kubeconfig(tmp_path / "real", "https://127.0.0.1:1")

    api = connect(os.pathsep.join([str(empty), real, os.devnull]))

    assert api.transport.kubeconfig.context == "other"
    with pytest.raises(NoKubeconfig):
        Kubeconfig.load("other", str(empty))
