"""What the tests of sandboxes set up: strict namespaces, a user with few rights, and servers."""

import json

from tests.support import manifests as m
from tests.support.command import kubetrial

ON_A_COPY = {"runOn": "copy"}


def server(name):
    """A web server that answers with its name, and logs each request."""
    script = (
        f"mkdir /tmp/www; echo {name} >/tmp/www/index.html; exec httpd -f -vv -p 8080 -h /tmp/www"
    )
    return m.workload(name=name, container={"command": ["sh", "-c", script]})


def restrict(kube):
    kube("label", "namespace", kube.namespace, "pod-security.kubernetes.io/enforce=restricted")


def restricted(obj, user=1000):
    """The workload or Job, as the `restricted` level of Pod Security admits it."""
    pod = obj["spec"]["template"]["spec"]
    profile = {"type": "RuntimeDefault"}
    pod["securityContext"] = {"runAsNonRoot": True, "runAsUser": user, "seccompProfile": profile}
    for container in pod["containers"]:
        container["securityContext"] = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }
    return obj


def as_tuner(kube, experiment, folder):
    """The path of a kubeconfig whose user has only the roles that `rbac` prints."""
    kube.apply(m.core("ServiceAccount", "tuner"))
    roles = kubetrial("rbac", "-", "--service-account=tuner", stdin=experiment).stdout
    kube("apply", "-f", "-", stdin=roles)
    config = json.loads(kube("config", "view", "--raw", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {"token": kube("create", "token", "tuner").strip()}
    (folder / "config").write_text(json.dumps(config))
    return str(folder / "config")


def sandboxed(kube):
    """The pods that run in sandboxes."""
    return kube.list("pods", "-l", "kubetrial.dev/sandbox", "--field-selector=status.phase=Running")
