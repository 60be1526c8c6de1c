"""`kubetrial scan` of 2,000 workloads, beside 200 and beside `kubectl get` of the same objects.

Run it as `tools/with-cluster.sh python -m benchmarks.scan`. Each workload is a Deployment with a
Service and one pod, which a scheduling gate keeps off the node. Prometheus holds two hours of usage
for each.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import COMMAND, machine, namespace
from tests.support import manifests
from tests.support.history import Container, prometheus_with
from tests.support.kube import Kube, eventually

_SIZES = (200, 2000)
_BATCH = 300
_KINDS = "deployments,statefulsets,daemonsets,jobs,cronjobs,services,pods"


def add_workloads(kube: Kube, numbers: range) -> None:
    """The pods are made here, as the controllers would take many minutes over so many."""
    items = []
    for number in numbers:
        name = f"web-{number}"
        resources = {"requests": {"cpu": "500m", "memory": "512Mi"}}
        deployment = manifests.workload(name=name, container={"resources": resources}, paused=True)
        template = deployment["spec"]["template"]
        template["spec"]["schedulingGates"] = [{"name": "example.com/never"}]
        pod = manifests.core("Pod", f"{name}-5d4f7c8b9d-x2x7k", spec=template["spec"])
        # The garbage collector leaves alone what is owned by a kind that it does not know.
        owner = {"apiVersion": "example.com/v1", "kind": "ReplicaSet", "controller": True}
        pod["metadata"] |= {
            "labels": {"app": name, "pod-template-hash": "5d4f7c8b9d"},
            "ownerReferences": [owner | {"name": f"{name}-5d4f7c8b9d", "uid": name}],
        }
        service = manifests.service(name)
        # The endpoint controllers pass over this type, and so keep up with their other work.
        service["spec"] |= {"type": "ExternalName", "externalName": "web.invalid"}
        items += [deployment, service, pod]
    for start in range(0, len(items), _BATCH):
        batch = {"apiVersion": "v1", "kind": "List", "items": items[start : start + _BATCH]}
        kube("create", "--validate=false", "-f-", stdin=json.dumps(batch))
        # Go no faster than the Deployment controller, whose queue others share.
        eventually(lambda last=batch["items"][-3]: is_observed(kube, last), every=0.5)


def is_observed(kube: Kube, deployment: dict) -> bool:
    return bool(kube.get(f"deployment/{deployment['metadata']['name']}")["status"])


def measure(*command: str) -> tuple[str, str, str]:
    """Its output, its log, and what it took."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        began = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
        output.seek(0)
        log.seek(0)
        if status:
            sys.exit(log.read())
        took = f"{seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"
        return output.read(), log.read(), took


def main() -> None:
    with namespace() as kube, tempfile.TemporaryDirectory() as folder:
        history = [
            Container(kube.namespace, f"web-{n}-5d4f7c8b9d-x2x7k", n / 1e4, 100, hours_ago=(2, 0))
            for n in range(_SIZES[-1])
        ]
        with prometheus_with(history) as url:
            for done, size in zip((0, *_SIZES), _SIZES, strict=False):
                add_workloads(kube, range(done, size))
                options = ["-n", kube.namespace, "--prometheus", url, "-o", f"{folder}/scan.html"]
                output, log, took = measure(*COMMAND, "scan", "--json", "-v", *options)
                saving = sum(row["estimatedSaving"] > 0 for row in json.loads(output))
                print(
                    f"{size} workloads, {saving} with a saving: {took}, {log.count(': GET ')} "
                    f"requests and {log.count(': asking Prometheus')} queries; {machine()}"
                )
                listing = ["kubectl", "get", _KINDS, "-n", kube.namespace, "-ojson"]
                print(f"  kubectl get: {measure(*listing)[2]}", flush=True)


if __name__ == "__main__":
    main()
