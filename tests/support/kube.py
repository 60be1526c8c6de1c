"""The cluster through kubectl, so that tests do not check the product with the product."""

import json
import re
import secrets
import subprocess
import time
from functools import partial

from tests.support.node import is_test_cluster, on_node

KINDS = (
    "deployments,statefulsets,daemonsets,replicasets,controllerrevisions,jobs,pods,services,"
    "configmaps,secrets,serviceaccounts,roles,rolebindings,persistentvolumeclaims,leases,"
    "horizontalpodautoscalers"
)
PATIENCE = 90
"""Seconds. A wait ends as soon as it can, so only a test that fails takes this long."""


def eventually(probe, seconds=PATIENCE, every=0.1):
    """The first true thing that `probe` returns."""
    end = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < end, f"still waiting for {probe} after {seconds} s"
        time.sleep(every)
    return found


class Kube:
    def __init__(self, kubeconfig, namespace):
        self.kubeconfig, self.namespace = kubeconfig, namespace
        self._cluster_wide = []

    @classmethod
    def create(cls, kubeconfig, namespace=None, **labels):
        kube = cls(kubeconfig, namespace or f"test-{secrets.token_hex(4)}")
        metadata = {"name": kube.namespace, "labels": labels}
        kube.apply_cluster_wide({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        eventually(lambda: kube.get("serviceaccount/default") and kube.get("cm/kube-root-ca.crt"))
        return kube

    def sibling(self, suffix, **labels):
        """Another namespace, which goes with this one."""
        other = Kube.create(self.kubeconfig, f"{self.namespace}-{suffix}", **labels)
        self._cluster_wide.append(f"namespace/{other.namespace}")
        return other

    def dispose(self):
        self("delete", "--wait=false", "--ignore-not-found", *self._cluster_wide)

    def __call__(self, *arguments, stdin=None):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "-n", self.namespace, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{arguments}: {done.stderr}"
        return done.stdout

    def apply(self, *objects):
        """Create the objects, and wait for the workloads and the Services among them."""
        self(
            "create",
            "-f",
            "-",
            stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}),
        )
        for obj in objects:
            rolls = obj.get("spec", {}).get("updateStrategy", {}).get("type") != "OnDelete"
            if obj["kind"] in ("Deployment", "StatefulSet", "DaemonSet") and rolls:
                self(
                    "rollout",
                    "status",
                    f"{obj['kind']}/{obj['metadata']['name']}",
                    "--timeout=120s",
                )
        for obj in objects:
            if obj["kind"] == "Service" and is_test_cluster(self):
                eventually(partial(self.is_routed, obj))

    def is_routed(self, service):
        """Whether kube-proxy leads a Service to its ready pods, which it does a moment later."""
        spec = service["spec"]
        if not spec.get("selector") or spec.get("clusterIP") == "None":
            return True
        selector = ",".join(f"{key}={value}" for key, value in spec["selector"].items())
        ready = {
            pod["status"]["podIP"]
            for pod in self.list("pods", "-l", selector)
            for condition in pod["status"].get("conditions", ())
            if (condition["type"], condition["status"]) == ("Ready", "True")
        }
        if not ready:
            return True
        return ready <= self.routed_addresses(service)

    def routed_addresses(self, service):
        """The pods' addresses to which kube-proxy leads a Service now."""
        rule = rf'"{self.namespace}/{service["metadata"]["name"]}(?::\S+)? -> ([\d.]+):'
        return set(re.findall(rule, on_node(self, "iptables-save", "-t", "nat")))

    def apply_cluster_wide(self, *objects):
        self._cluster_wide += [f"{obj['kind']}/{obj['metadata']['name']}" for obj in objects]
        self.apply(*objects)

    def await_new_pod(self, name, timeout=120):
        """Wait until a Deployment of one pod has rolled out, and its old pod has gone."""
        self("rollout", "status", f"deployment/{name}", f"--timeout={timeout}s")
        eventually(lambda: len(self.list("pods", "-l", f"app={name}")) == 1, every=0.5)

    def get(self, name):
        return json.loads(self("get", name, "-o", "json", "--ignore-not-found") or "null")

    def list(self, kinds, *options):
        return json.loads(self("get", kinds, "-o", "json", *options))["items"]

    def owners(self, name):
        """The fields of an object that each manager owns, but for those of its controller."""
        found = json.loads(self("get", name, "-o", "json", "--show-managed-fields"))
        return {
            (entry["manager"], entry["operation"]): entry["fieldsV1"]
            for entry in found["metadata"].get("managedFields", ())
            if entry.get("subresource") != "status"
        }

    def assert_back_to(self, before):
        """Kubernetes collects what deleted objects owned in its own time, so this waits for it."""
        end = time.monotonic() + PATIENCE
        while (now := self.snapshot()) != before and time.monotonic() < end:
            time.sleep(0.1)
        changed = [key for key in now | before if now.get(key) != before.get(key)]
        assert not changed, {key: (before.get(key), now.get(key)) for key in changed}

    def snapshot(self):
        """All that a run must leave as it found it. Pods count by their settings, not names."""
        found = {}
        for obj in self.list(KINDS):
            metadata = obj["metadata"]
            if obj["kind"] == "Pod":
                kept = [obj["spec"]["containers"][0].get(f) for f in ("env", "resources")]
                key = ("Pod", metadata.get("generateName", metadata["name"]))
                found.setdefault(key, []).append([*kept, metadata.get("annotations")])
                continue
            notes = {
                key: value
                for key, value in metadata.get("annotations", {}).items()
                if not key.startswith(("deployment.kubernetes.io/", "deprecated.daemonset"))
            }
            content = [obj.get(field) for field in ("spec", "data", "rules")]
            found[obj["kind"], metadata["name"]] = [metadata.get("labels"), notes, *content]
        return found
